"""Work off the interface's thread."""

from collections.abc import Callable
from typing import Any

from napari.qt.threading import create_worker

_Request = tuple[Callable[[], Any], Callable[[Any], object], Callable[[Exception], object]]


class Latest:
    """Runs one call at a time, and answers only the latest that was asked for."""

    def __init__(self) -> None:
        self._wanted: _Request | None = None
        self.busy = False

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

    def forget(self) -> None:
        """Drop the answer that is awaited."""
        self._wanted = None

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

        self.busy = True
        self._worker = create_worker(attempt, _connect={"returned": answer})
