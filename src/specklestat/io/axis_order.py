"""Identification of the depth, line and frame axes of a stored array.

Speckle is a few samples wide, so along depth and lines it is neither independent between neighbours
nor correlated over a whole axis. From frame to frame it may be either. The thresholds below lie
between the correlations that simulated stacks give along their frames and along their lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.candidates import SMALLEST_SIDE, Candidate, Values, count_bytes, require_room
from specklestat.scan.acquisition import GIVEN, STATED, Origin, Source
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE
from specklestat.scan.signal_kind import (
    OSCILLATES,
    autocorrelate_signs,
    guess_kind,
    measure_oscillation,
)

Axes: TypeAlias = str | Sequence[str]  # Users name the axes in order, as in "line,depth".
_LONGER = 1.5  # This is the smallest ratio of samples to lines that indicates the depth axis.
_WIDEST_IMAGE = 8  # B-mode with a larger ratio of width to height was not scan-converted.

_FEW_FRAMES = 32  # Scans have more lines than this.
_USUAL_LINES = 64  # Scans nearly always have at least this many lines.
_CUBE_SIDE = 96  # Speckle is measured in a cube with this many samples along each axis.
_OVERVIEW = 32  # Brightness is measured at about this many positions along each axis.
# These are correlations of signs. A value of 0.25 corresponds to about 0.4 between the samples.
_PERSISTENT, _INDEPENDENT, _RELATED = 0.25, 0.02, 0.06
_CLEAR_RATIO = 4  # One axis must stand out from the others by this factor.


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
        """Return the spatial placement of the kept axes.

        A single frame is a volume of one slice.
        """
        if candidate.placement is None:
            return ()
        axes: list[int | None] = [at for at, axis in enumerate(self.axes) if axis]
        if len(axes) == 2:
            dropped = [at for at, axis in enumerate(self.axes) if not axis]
            axes.insert(0, dropped[-1] if dropped else None)
        placement = candidate.placement.of_axes(axes)
        return placement.flat if placement else ()

    def frame_count(self, values: Values) -> int:
        """Return the number of frames in the stored array."""
        return values.shape[self.axes.index(FRAME)] if FRAME in self.axes else 1

    def frame(self, values: Values, position: int) -> Array:
        """Return one frame, as (depth, line)."""
        picks: dict[str | None, int | slice] = {None: 0, FRAME: position}
        require_room(count_bytes(values.shape, values.dtype) // self.frame_count(values))
        frame = values[tuple(picks.get(axis, slice(None)) for axis in self.axes)]
        return frame if self.axes.index(DEPTH) < self.axes.index(LINE) else frame.T

    def middle(self, values: Values) -> Array:
        """Return the middle frame, which is used to guess the kind of signal."""
        return self.frame(values, self.frame_count(values) // 2)

    def whole(self, values: Values) -> Array:
        """Return all the values, as ([frame,] depth, line)."""
        array = values[...][tuple(slice(None) if axis else 0 for axis in self.axes)]
        return array.transpose([self.named.index(dim) for dim in DIMS if dim in self.named])


def find_layout(candidate: Candidate, given: Axes | None = None, kind: str | None = None) -> Layout:
    """Return the layout as the user gives it, the format defines it or the values suggest it."""
    shape = candidate.values.shape
    if given is not None:
        return _assign_axes(_parse_axes(given, shape), shape, GIVEN)
    if candidate.axes:
        return _assign_axes(candidate.axes, shape, STATED)
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long) not in (2, 3):
        raise InputError(
            f"{candidate.name} is {shape_text(shape)}, which is neither a frame nor a stack of "
            "frames. It may be channel data or a Doppler ensemble.",
            "Save one image series.",
        )
    names = [DEPTH, LINE]
    if len(long) == 3:
        names.insert(long.index(_choose_frame_axis(candidate, long)), FRAME)
    upright = _assign_axes(tuple(names), shape, Source(Origin.GUESSED))
    turned, reason = _depth_runs_across(candidate, upright, kind or candidate.kind)
    if turned:
        names = [{DEPTH: LINE, LINE: DEPTH}.get(name, name) for name in names]
    return _assign_axes(tuple(names), shape, Source(Origin.GUESSED, reason))


def _choose_frame_axis(candidate: Candidate, long: list[int]) -> int:
    usual = long[-1] if candidate.frames_last else long[0]
    found = guess_frame_axis(candidate.values, long, usual)
    if found is None and not candidate.in_slices:
        raise InputError(
            f"{candidate.name} is {shape_text(candidate.values.shape)}, and its values do not "
            "show which axis counts the frames.",
            "Name the axes in order, such as `axes=frame,depth,line` or `axes=depth,line,frame`.",
        )
    return usual if found is None else found


def _depth_runs_across(candidate: Candidate, upright: Layout, kind: str | None) -> tuple[bool, str]:
    frame = upright.middle(candidate.values)
    if frame.dtype.kind == "c" and not frame.imag.any():
        frame = frame.real  # The values are real, and only stored as complex.
    if frame.dtype.kind != "c" and kind != "bmode":
        down, across = measure_oscillation(frame), measure_oscillation(frame.T)
        if max(down, across) > OSCILLATES:
            return across > down, "RF oscillates along depth"
    if candidate.spacings:
        down, across = (candidate.spacings[upright.axes.index(dim)] for dim in (DEPTH, LINE))
        if down == across and down != 1:  # A spacing of 1 is a placeholder.
            return False, "the pixels are square, as an image's are"
    rows, columns = frame.shape
    if columns < _LONGER * rows or not _is_finer_across(frame):
        return False, "depth usually runs down the rows"
    if columns < _WIDEST_IMAGE * rows and _may_be_bmode(frame, kind):
        return False, "B-mode is taken as it is stored"
    return True, "depth is the longer, more finely sampled axis"


def _is_finer_across(frame: Array) -> bool:
    """Tell whether horizontal neighbours are more correlated than vertical ones."""
    return bool(autocorrelate_signs(frame.T)[1] > autocorrelate_signs(frame)[1])


def _may_be_bmode(frame: Array, kind: str | None) -> bool:
    """Tell whether this may be a B-mode image, whose speckle is wider than it is deep."""
    try:
        return (kind or guess_kind(frame.T)[0]) == "bmode"
    except InputError:
        return True


def _parse_axes(given: Axes, shape: tuple[int, ...]) -> tuple[str, ...]:
    words = given.replace(",", " ").split() if isinstance(given, str) else given
    names = tuple(str(word).lower().rstrip("s").replace("sample", DEPTH) for word in words)
    counts = (len(shape), sum(length > 1 for length in shape))
    if sorted(names) not in (sorted(DIMS), sorted(DIMS[1:])) or len(names) not in counts:
        raise InputError(
            f"`axes=` names each axis of the stored array ({shape_text(shape)}) in order, such as "
            f"`axes=line,depth` or `axes=depth,line,frame`; got {given!r}."
        )
    return names


def _assign_axes(names: tuple[str, ...], shape: tuple[int, ...], source: Source) -> Layout:
    """Assign the names to all axes, or to those longer than 1.

    A single frame loses its frame axis.
    """
    if len(names) == len(shape):
        sized = zip(names, shape, strict=True)
        axes = [None if (name, length) == (FRAME, 1) else name for name, length in sized]
        return Layout(tuple(axes), source)
    waiting = iter(names)
    return Layout(tuple(next(waiting) if length > 1 else None for length in shape), source)


def guess_frame_axis(values: Values, axes: list[int], usual: int) -> int | None:
    """Return the one of three axes that counts the frames, or None if the values do not show it."""
    lengths = [values.shape[axis] for axis in axes]
    shortest, second = np.argsort(lengths, kind="stable")[:2]
    if lengths[shortest] < SMALLEST_SIDE:
        return usual if values.shape[usual] == lengths[shortest] else axes[shortest]
    few = axes[shortest] if lengths[shortest] < _FEW_FRAMES <= lengths[second] else None

    block = _read_magnitudes(values, [_slice_middle(length) for length in values.shape])
    near, far, swings = np.transpose([_correlate_rows(signs) for signs in _extract_details(block)])
    lasting = far > _PERSISTENT
    if lasting.sum() == 1 and far.max() > _CLEAR_RATIO * np.sort(far)[1]:
        return axes[int(far.argmax())]
    # RF with four samples per period is uncorrelated at a lag of 1, but not at a lag of 2.
    related = np.maximum(np.abs(near), swings)
    if related.min() < _INDEPENDENT and np.sort(related)[1] > _RELATED:
        found = axes[int(related.argmin())]
        # Widely spaced lines are independent too, so a short axis in the usual place is ambiguous.
        return None if few == usual and found != usual else found
    if few is not None:
        return few
    if (steady := _find_steady_axis(values)) is not None:
        return axes[steady]
    is_usual = axes[shortest] == usual and lengths[shortest] < _USUAL_LINES <= lengths[second]
    return usual if is_usual else None


def _slice_middle(length: int) -> slice:
    start = max(0, (length - _CUBE_SIDE) // 2)
    return slice(start, start + _CUBE_SIDE)


def _read_magnitudes(values: Values, key: list[slice]) -> Array:
    block = np.squeeze(values[tuple(key)])
    block = np.abs(block) if block.dtype.kind == "c" else block
    if block.dtype.kind == "f":
        block = np.nan_to_num(block, posinf=0, neginf=0)
    return block.astype(np.result_type(block, np.float32))


def _extract_details(block: Array) -> Iterator[Array]:
    """Yield the centred signs of the fine detail for each axis, with one row per step along it.

    The detail is a difference across the axis, so that anatomy and gain do not affect it.
    """
    steps = [np.diff(block, axis=axis) for axis in range(3)]
    roughness = [np.abs(each).mean() for each in steps]
    for axis in range(3):
        across = max((other for other in range(3) if other != axis), key=lambda at: roughness[at])
        detail = np.moveaxis(steps[across], axis, 0)
        signs = ((detail > 0).astype(np.int8) - (detail < 0)).astype(np.float32, order="C")
        signs -= signs.mean()
        yield signs.reshape(len(signs), -1)


def _correlate_rows(signs: Array) -> tuple[float, float, float]:
    """Return the correlation between rows at lags of 1, half the cube's side, and 2."""

    def product(lag: int) -> float:
        return float(np.vecdot(signs[lag:], signs[: len(signs) - lag]).mean())

    power = product(0) or 1.0
    return product(1) / power, product(len(signs) // 2) / power, abs(product(2)) / power


def _find_steady_axis(values: Values) -> int | None:
    """Return the axis of constant brightness. Brightness varies with depth and across the body."""
    levels = np.abs(
        _read_magnitudes(values, [slice(None, None, n // _OVERVIEW or 1) for n in values.shape])
    )
    if not levels.any():
        return None
    levels = np.log(levels + levels.mean() / 100)
    spreads = np.zeros(3)
    for axis in range(3):
        profile = np.moveaxis(levels, axis, 0).mean(axis=(1, 2))
        spreads[axis] = np.ptp(np.percentile(profile, [10, 90]))
    least, second, _ = np.sort(spreads)
    return int(spreads.argmin()) if _CLEAR_RATIO * least < second else None
