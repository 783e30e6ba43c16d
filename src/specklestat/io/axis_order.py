"""Which axis of a stored array is depth, which is lines and which is frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.candidates import SMALLEST_SIDE, Candidate, Values, byte_count, require_room
from specklestat.scan.acquisition import GIVEN, STATED, Origin, Source
from specklestat.scan.guess import OSCILLATES, autocorrelation, guess_kind, oscillation
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE

Axes: TypeAlias = str | Sequence[str]  # as users name them
_LONGER = 1.5  # the least ratio of samples to lines that counts as a sign
_WIDEST_PICTURE = 8  # times its height; B-mode that is wider was not scan-converted

_FEW_FRAMES = 32  # scans have more lines than this
_USUAL_LINES = 64  # and nearly always as many as this
_BLOCK = 96  # samples along each axis by which speckle is judged
_OVERVIEW = 32  # and brightness
# Correlations of signs. 0.25 is about 0.4 between the values themselves.
_LASTS, _INDEPENDENT, _RELATED = 0.25, 0.02, 0.06
_CLEARLY = 4  # the ratio by which one axis must stand out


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


def frame_axis(values: Values, axes: list[int], usual: int) -> int | None:
    """One of these three axes, or None if the values do not tell."""
    lengths = [values.shape[axis] for axis in axes]
    shortest, second = np.argsort(lengths, kind="stable")[:2]
    if lengths[shortest] < SMALLEST_SIDE:
        return usual if values.shape[usual] == lengths[shortest] else axes[shortest]
    few = axes[shortest] if lengths[shortest] < _FEW_FRAMES <= lengths[second] else None

    block = _magnitudes(values, [_middle(length) for length in values.shape])
    near, far, swings = np.transpose([_correlations(signs) for signs in _details(block)])
    lasting = far > _LASTS
    if lasting.sum() == 1 and far.max() > _CLEARLY * np.sort(far)[1]:
        return axes[int(far.argmax())]
    # RF at four samples a period is unrelated to its neighbour, but swings.
    related = np.maximum(np.abs(near), swings)
    if related.min() < _INDEPENDENT and np.sort(related)[1] > _RELATED:
        found = axes[int(related.argmin())]
        # Lines that lie far apart are independent too, so a short, usual axis leaves it open.
        return None if few == usual and found != usual else found
    if few is not None:
        return few
    if (steady := _steady_axis(values)) is not None:
        return axes[steady]
    is_usual = axes[shortest] == usual and lengths[shortest] < _USUAL_LINES <= lengths[second]
    return usual if is_usual else None


def _middle(length: int) -> slice:
    start = max(0, (length - _BLOCK) // 2)
    return slice(start, start + _BLOCK)


def _magnitudes(values: Values, key: list[slice]) -> Array:
    block = np.squeeze(values[tuple(key)])
    block = np.abs(block) if block.dtype.kind == "c" else block
    if block.dtype.kind == "f":
        block = np.nan_to_num(block, posinf=0, neginf=0)
    return block.astype(np.result_type(block, np.float32))


def _details(block: Array) -> Iterator[Array]:
    """For each axis, the signs of fine detail about their mean, with a row for each step along it.

    The detail is taken across the axis, so that anatomy and gain have no say.
    """
    steps = [np.diff(block, axis=axis) for axis in range(3)]
    roughness = [np.abs(each).mean() for each in steps]
    for axis in range(3):
        across = max((other for other in range(3) if other != axis), key=lambda at: roughness[at])
        detail = np.moveaxis(steps[across], axis, 0)
        signs = ((detail > 0).astype(np.int8) - (detail < 0)).astype(np.float32, order="C")
        signs -= signs.mean()
        yield signs.reshape(len(signs), -1)


def _correlations(signs: Array) -> tuple[float, float, float]:
    """How alike rows are one step apart, half the block apart, and two steps apart."""

    def product(lag: int) -> float:
        return float(np.vecdot(signs[lag:], signs[: len(signs) - lag]).mean())

    power = product(0) or 1.0
    return product(1) / power, product(len(signs) // 2) / power, abs(product(2)) / power


def _steady_axis(values: Values) -> int | None:
    """The axis along which the echo keeps its brightness, as it does not down or across a body."""
    levels = np.abs(
        _magnitudes(values, [slice(None, None, n // _OVERVIEW or 1) for n in values.shape])
    )
    if not levels.any():
        return None
    levels = np.log(levels + levels.mean() / 100)
    spreads = np.zeros(3)
    for axis in range(3):
        profile = np.moveaxis(levels, axis, 0).mean(axis=(1, 2))
        spreads[axis] = np.ptp(np.percentile(profile, [10, 90]))
    least, second, _ = np.sort(spreads)
    return int(spreads.argmin()) if _CLEARLY * least < second else None
