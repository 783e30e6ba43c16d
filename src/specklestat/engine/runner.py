"""The loop that runs an analysis over frames. Its source may be any iterable, of any length."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from specklestat.core.errors import InputError, NoDataError
from specklestat.core.threads import map_in_parallel
from specklestat.engine.analysis import Analysis, Fields, Output, scalar_output
from specklestat.engine.frame import Frame, Recipe

Found = TypeVar("Found")
Next = TypeVar("Next")

CELL = {
    "cell_samples": scalar_output("resolution cell along the beam, in samples"),
    "cell_lines": scalar_output("resolution cell across the beam, in lines"),
}
_NO_ECHO = {"no_echo": Output("left out for holding no echo", dtype=bool)}


@dataclass
class Outcome(Generic[Found]):
    """The result for one frame, or the error that explains why it has none."""

    frame: Frame
    found: Found | None = None
    error: InputError | None = None

    @property
    def reason(self) -> str:
        """Why the frame has no result. It is empty if the frame has one."""
        return "" if self.error is None else str(self.error)

    def then(self, measure: Callable[[Frame, Found], Next]) -> "Outcome[Next]":
        """Apply a further step to the result. A frame without a result skips it."""
        found = None if self.found is None else measure(self.frame, self.found)
        return Outcome(self.frame, found, self.error)


def run_analysis(
    frames: Iterable[Frame], analysis: Analysis, *, one_by_one: bool = False
) -> Iterator[Outcome[Fields]]:
    """Yield the outcome of an analysis for every frame, after the passes that it asks for.

    With `one_by_one`, no frame is read before it is needed. That suits a live source, whose next
    frame may not exist yet.
    """
    for step, reach, in_order in analysis.passes():
        outcomes = _attempt_each(frames, step, in_order or one_by_one, reach)
        frames = (outcome.frame for outcome in outcomes)
    analyse = partial(analyse_frame, analysis)
    return run(frames, analyse, in_order=analysis.in_order or one_by_one, reach=analysis.reach)


def run(
    frames: Iterable[Frame],
    analyse: Callable[[Frame], Found],
    *,
    in_order: bool = False,
    reach: int = 0,
) -> Iterator[Outcome[Found]]:
    """Apply a function to every frame and yield the outcomes in order.

    Only a few frames are in memory at once. They are analysed in parallel unless `in_order` is
    true. A frame that cannot be used gets its `InputError` as its outcome, and the run continues.
    If no frame gives a result, the first error is raised at the end.
    """
    first_error, has_result = None, False
    for outcome in _attempt_each(frames, analyse, in_order, reach):
        first_error = first_error or outcome.error
        has_result = has_result or outcome.error is None
        yield outcome
    if not has_result:
        raise first_error or NoDataError("There are no frames to analyse.")


def _attempt_each(
    frames: Iterable[Frame], analyse: Callable[[Frame], Found], in_order: bool, reach: int
) -> Iterator[Outcome[Found]]:
    apply = map if in_order else map_in_parallel
    return apply(partial(attempt, analyse), _attach_neighbours(frames, reach))


def attempt(analyse: Callable[[Frame], Found], frame: Frame) -> Outcome[Found]:
    """Analyse one frame, and keep an `InputError` as its outcome."""
    try:
        if frame.fault is not None:
            return Outcome(frame, error=frame.fault)
        return Outcome(frame, analyse(frame))
    except InputError as error:
        # The traceback is dropped, because it would keep arrays in memory.
        return Outcome(frame, error=error.with_traceback(None))
    finally:
        frame.neighbours = ()  # Otherwise each frame would keep all earlier ones in memory.


def _attach_neighbours(frames: Iterable[Frame], reach: int) -> Iterator[Frame]:
    source = iter(frames)
    behind: deque[Frame] = deque(maxlen=reach)
    ahead = deque(islice(source, reach))
    while True:
        ahead.extend(islice(source, 1))
        if not ahead:
            return
        frame = ahead.popleft()
        frame.neighbours = (*behind, frame, *ahead)
        behind.append(frame)
        yield frame


def list_outputs(analysis: Analysis, recipe: Recipe) -> Mapping[str, Output]:
    """List an analysis's own outputs, and those that the runner adds to them."""
    if recipe.preparation.exclude:
        return {**analysis.outputs, **CELL, **_NO_ECHO}
    return {**analysis.outputs, **CELL} if analysis.uses_cell else analysis.outputs


def analyse_frame(analysis: Analysis, frame: Frame) -> Fields:
    """Run an analysis on one frame, and add the resolution cell and the samples without echo."""
    fields, outputs = analysis.run(frame), list_outputs(analysis, frame.recipe)
    if CELL.keys() <= outputs.keys():
        fields |= dict(zip(CELL, frame.envelope.cell.size, strict=True))
    return fields | {name: frame.envelope.no_echo for name in _NO_ECHO if name in outputs}
