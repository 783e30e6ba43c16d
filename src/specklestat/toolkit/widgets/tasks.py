"""Running work in the background, so that the window stays responsive."""

from collections.abc import Callable
from typing import Any

from napari.qt.threading import create_worker
from qtpy.QtCore import QCoreApplication, QObject, Signal

_Request = tuple[Callable[[], Any], Callable[[Any], object], Callable[[Exception], object]]


class _UnwantedError(Exception):
    """The signal that ends a long call whose result is no longer wanted."""


class LatestTaskRunner(QObject):
    """A runner of one call at a time, which delivers only the result of the latest request."""

    progressed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._wanted: _Request | None = None
        self._running: _Request | None = None
        self.busy = False
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.forget)

    def ask(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object],
    ) -> None:
        """Call `work` on another thread, and then `done` or `failed` on this one."""
        self._wanted = work, done, failed
        if not self.busy:
            self._start(self._wanted)

    @property
    def awaited(self) -> bool:
        """Whether the running call's answer is still wanted."""
        return self.busy and self._wanted is self._running

    def forget(self) -> None:
        """Discard the result of the running call."""
        self._wanted = None

    def report(self, progress: str) -> None:
        """Show the running call's progress.

        If its result is no longer wanted, the call ends here.
        """
        if self._wanted is not self._running:
            raise _UnwantedError
        self.progressed.emit(progress)

    def _start(self, request: _Request) -> None:
        work, done, failed = request

        def attempt() -> tuple[Callable[[Any], object], Any]:
            try:
                return done, work()
            except Exception as error:
                return failed, error

        def answer(outcome: tuple[Callable[[Any], object], Any]) -> None:
            self.busy = False
            if self._wanted is request:
                outcome[0](outcome[1])
            elif self._wanted:
                self._start(self._wanted)

        self.busy, self._running = True, request
        self._worker = create_worker(attempt, _connect={"returned": answer})
