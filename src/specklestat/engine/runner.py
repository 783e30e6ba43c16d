"""The one loop over frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from specklestat.core.errors import NoDataError
from specklestat.core.threads import run_each, thread_count
from specklestat.engine.frame import Frame

Found = TypeVar("Found")
Next = TypeVar("Next")


@dataclass
class Outcome(Generic[Found]):
    """What was found in a frame, or why nothing was."""

    frame: Frame
    found: Found | None = None
    reason: str = ""

    def then(self, measure: Callable[[Frame, Found], Next]) -> "Outcome[Next]":
        """The outcome of a further step, which a frame without a result skips."""
        found = None if self.found is None else measure(self.frame, self.found)
        return Outcome(self.frame, found, self.reason)


def run(
    frames: Iterable[Frame],
    analyse: Callable[[Frame], Found],
    *,
    in_order: bool = False,
    reach: int = 0,
) -> Iterator[Outcome[Found]]:
    """Every frame's outcome, in order, with only a few frames in memory.

    Frames are analysed in parallel unless `in_order`. If none gives a result, the first one's
    `NoDataError` is raised at the end.
    """

    def attempt(outcome: Outcome[Found]) -> None:
        try:
            outcome.found = analyse(outcome.frame)
        except NoDataError as error:
            outcome.reason = str(error)
        outcome.frame.neighbours = ()  # or each frame would keep all before it in memory

    waiting, first_reason, any_found = _with_neighbours(frames, reach), "", False
    at_once = 1 if in_order else thread_count()
    batch: list[Outcome[Found]]
    while batch := [Outcome(frame) for frame in islice(waiting, at_once)]:
        run_each(attempt, batch)
        for outcome in batch:
            first_reason = first_reason or outcome.reason
            any_found = any_found or not outcome.reason
            yield outcome
    if not any_found:
        raise NoDataError(first_reason)


def _with_neighbours(frames: Iterable[Frame], reach: int) -> Iterator[Frame]:
    waiting = iter(frames)
    behind: deque[Frame] = deque(maxlen=reach)
    ahead = deque(islice(waiting, reach))
    while True:
        ahead.extend(islice(waiting, 1))
        if not ahead:
            return
        frame = ahead.popleft()
        frame.neighbours = (*behind, frame, *ahead)
        behind.append(frame)
        yield frame
