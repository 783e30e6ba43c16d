"""Which axis of a stored array is depth, which is lines and which is frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.contents import Candidate, Values, byte_count, require_room
from specklestat.io.frame_axis import frame_axis
from specklestat.scan.acquisition import GIVEN, STATED, Origin, Source
from specklestat.scan.guess import OSCILLATES, autocorrelation, guess_kind, oscillation
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE

Axes: TypeAlias = str | Sequence[str]  # as users name them
_LONGER = 1.5  # the least ratio of samples to lines that counts as a sign
_WIDEST_PICTURE = 8  # times its height; B-mode that is wider was not scan-converted


@dataclass(frozen=True)
class Layout:
    """The meaning of each stored axis. None marks an axis of length 1 that is dropped."""

    axes: tuple[str | None, ...]
    source: Source

    @property
    def named(self) -> tuple[str, ...]:
        """The axes that are kept, in their stored order."""
        return tuple(filter(None, self.axes))

    def place_of(self, candidate: Candidate) -> tuple[float, ...]:
        """The place of the kept axes. A lone frame is the one slice of a volume."""
        if candidate.placement is None:
            return ()
        axes: list[int | None] = [at for at, axis in enumerate(self.axes) if axis]
        if len(axes) == 2:
            dropped = [at for at, axis in enumerate(self.axes) if not axis]
            axes.insert(0, dropped[-1] if dropped else None)
        placement = candidate.placement.of_axes(axes)
        return placement.flat if placement else ()

    def frame_count(self, values: Values) -> int:
        """How many frames the stored array holds."""
        return values.shape[self.axes.index(FRAME)] if FRAME in self.axes else 1

    def frame(self, values: Values, position: int) -> Array:
        """One frame, as (depth, line)."""
        picks: dict[str | None, int | slice] = {None: 0, FRAME: position}
        require_room(byte_count(values.shape, values.dtype) // self.frame_count(values))
        frame = values[tuple(picks.get(axis, slice(None)) for axis in self.axes)]
        return frame if self.axes.index(DEPTH) < self.axes.index(LINE) else frame.T

    def middle(self, values: Values) -> Array:
        """The middle frame, by which the values are judged."""
        return self.frame(values, self.frame_count(values) // 2)

    def whole(self, values: Values) -> Array:
        """Everything, as ([frame,] depth, line)."""
        array = values[...][tuple(slice(None) if axis else 0 for axis in self.axes)]
        return array.transpose([self.named.index(dim) for dim in DIMS if dim in self.named])


def layout_of(candidate: Candidate, given: Axes | None = None, kind: str | None = None) -> Layout:
    """The layout as given, else as the format defines it, else as the values suggest."""
    shape = candidate.values.shape
    if given is not None:
        return _placed(_parsed(given, shape), shape, GIVEN)
    if candidate.axes:
        return _placed(candidate.axes, shape, STATED)
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long) not in (2, 3):
        raise InputError(
            f"{candidate.name} is {shape_text(shape)}, which is neither a frame nor a stack of "
            "frames. It may be channel data or a Doppler ensemble; save one image series."
        )
    names = [DEPTH, LINE]
    if len(long) == 3:
        names.insert(long.index(_frames_of(candidate, long)), FRAME)
    upright = _placed(tuple(names), shape, Source(Origin.GUESSED))
    turned, reason = _depth_runs_across(candidate, upright, kind or candidate.kind)
    if turned:
        names = [{DEPTH: LINE, LINE: DEPTH}.get(name, name) for name in names]
    return _placed(tuple(names), shape, Source(Origin.GUESSED, reason))


def _frames_of(candidate: Candidate, long: list[int]) -> int:
    usual = long[-1] if candidate.frames_last else long[0]
    found = frame_axis(candidate.values, long, usual)
    if found is None and not candidate.in_slices:
        raise InputError(
            f"{candidate.name} is {shape_text(candidate.values.shape)}, and its values do not show "
            "which axis counts the frames. Name the axes in order, such as `axes=frame,depth,line` "
            "or `axes=depth,line,frame`."
        )
    return usual if found is None else found


def _depth_runs_across(candidate: Candidate, upright: Layout, kind: str | None) -> tuple[bool, str]:
    frame = upright.middle(candidate.values)
    if frame.dtype.kind == "c" and not frame.imag.any():
        frame = frame.real  # it is only stored as complex
    if frame.dtype.kind != "c" and kind != "bmode":
        down, across = oscillation(frame), oscillation(frame.T)
        if max(down, across) > OSCILLATES:
            return across > down, "RF oscillates along depth"
    if candidate.spacings:
        down, across = (candidate.spacings[upright.axes.index(dim)] for dim in (DEPTH, LINE))
        if down == across and down != 1:  # writers put 1 where they know nothing
            return False, "the pixels are square, as a picture's are"
    rows, columns = frame.shape
    if columns < _LONGER * rows or not _is_finer_across(frame):
        return False, "depth usually runs down the rows"
    if columns < _WIDEST_PICTURE * rows and _may_be_picture(frame, kind):
        return False, "B-mode is taken as it is stored"
    return True, "depth is the longer, more finely sampled axis"


def _is_finer_across(frame: Array) -> bool:
    """Whether neighbours are more alike along the rows than down them."""
    return bool(autocorrelation(frame.T)[1] > autocorrelation(frame)[1])


def _may_be_picture(frame: Array, kind: str | None) -> bool:
    """A picture's speckle is wider than it is deep, so the finer axis is not its depth."""
    try:
        return (kind or guess_kind(frame.T)[0]) == "bmode"
    except InputError:
        return True


def _parsed(given: Axes, shape: tuple[int, ...]) -> tuple[str, ...]:
    words = given.replace(",", " ").split() if isinstance(given, str) else given
    names = tuple(str(word).lower().rstrip("s").replace("sample", DEPTH) for word in words)
    counts = (len(shape), sum(length > 1 for length in shape))
    if sorted(names) not in (sorted(DIMS), sorted(DIMS[1:])) or len(names) not in counts:
        raise InputError(
            f"`axes=` names each axis of the stored array ({shape_text(shape)}) in order, such as "
            f"`axes=line,depth` or `axes=depth,line,frame`; got {given!r}."
        )
    return names


def _placed(names: tuple[str, ...], shape: tuple[int, ...], source: Source) -> Layout:
    """Names for all axes, or for all that are longer than 1. A lone frame is no stack."""
    if len(names) == len(shape):
        sized = zip(names, shape, strict=True)
        axes = [None if (name, length) == (FRAME, 1) else name for name, length in sized]
        return Layout(tuple(axes), source)
    waiting = iter(names)
    return Layout(tuple(next(waiting) if length > 1 else None for length in shape), source)
