"""What every reader returns, and the checks that they share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import EllipsisType
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.coordinates import Placement
from specklestat.scan.acquisition import Acquisition

# The most that is ever unpacked into memory at once. Streamed formats may be larger.
MAX_BYTES = 16 * 2**30
# Stacks above this size are read frame by frame, where the format allows it.
EAGER_BYTES = 128 * 2**20
_DEFLATE_RATIO = 1040  # no deflate stream unpacks to more than this times its size
MAX_FRAMES = 1_000_000  # over nine hours at 30 frames a second
SMALLEST_SIDE = 8  # of an array that may be an image

Key: TypeAlias = tuple[int | slice, ...] | EllipsisType  # an entry for every axis, or all
CONVERTED = Acquisition(converted=True)
CHANNEL_DATA = (
    "holds channel data, which has not been beamformed, so no map of it means anything. "
    "Beamform it first."
)


@dataclass(frozen=True)
class Stored:
    """An array that stays in its file until it is indexed."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    fetch: Callable[[Key], Array]

    def __getitem__(self, key: Key) -> Array:
        return self.fetch(key)


Values: TypeAlias = Array | Stored


def frame_by_frame(
    frame: Callable[[int], Array], shape: tuple[int, ...], dtype: np.dtype[np.generic]
) -> Stored:
    """A stack whose frames can only be read whole."""

    def fetch(key: Key) -> Array:
        along, within = (slice(None), ()) if key is ... else (key[0], key[1:])
        if isinstance(along, slice):
            return np.array([frame(at)[within] for at in range(shape[0])[along]])
        return frame(range(shape[0])[along])[within]

    return Stored(shape, dtype, fetch)


class Segment(NamedTuple):
    """One region of a segmentation file. Segments may overlap."""

    number: int
    name: str
    read_mask: Callable[[], Array]  # returns booleans in the shape of the candidate's values


@dataclass(frozen=True)
class Candidate:
    """An array in a file that may be the scan, with whatever the file says about it."""

    name: str
    values: Values
    kind: str | None = None
    axes: tuple[str, ...] | None = None  # as the format defines them
    stated: Acquisition = field(default_factory=Acquisition)  # unchecked: it may hold placeholders
    frames_last: bool = False  # the format's habit, where it does not define its axes
    in_slices: bool = False  # the format takes its first axis for slices, though users may not
    spacings: tuple[float, ...] | None = None  # mm along each axis
    placement: Placement | None = None
    refusal: str | None = None  # why this array cannot be analysed
    preferred: bool = False  # the format's main product, chosen over any other
    hidden: bool = False  # offered only by name
    gain: Array | None = None  # in dB, by (frame, depth)
    sweep: range | None = None  # the frames in which the probe moved, if it rested in others
    timing: dict[str, Array] = field(default_factory=dict)  # coordinates of uneven frames
    segments: tuple[Segment, ...] = ()  # if the file is a segmentation

    def part(self, axis: int, index: int) -> Self:
        """One entry along an axis."""
        placement = self.placement and self.placement.along(axis, index, 1)
        return replace(
            self,
            values=taken(self.values, axis, index),
            spacings=self.spacings and self.spacings[:axis] + self.spacings[axis + 1 :],
            placement=placement and replace(placement, steps=np.delete(placement.steps, axis, 0)),
        )


def byte_count(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """The size of an array, without overflow."""
    if min(shape, default=0) < 1:
        raise InputError(f"its header gives an impossible size, {shape}. The file is damaged.")
    return math.prod(map(int, shape)) * np.dtype(dtype).itemsize


def require_bytes(promised: int, held: int, *, deflated: bool = False) -> None:
    """Refuse a header that promises more than the file holds, before anything is allocated."""
    if promised > held * (_DEFLATE_RATIO if deflated else 1):
        raise InputError(
            f"its header promises {promised:,} bytes but the file holds {max(held, 0):,}. It is "
            "truncated or damaged; copy or export it again."
        )
    if deflated:
        require_room(promised)


def require_room(size: int) -> None:
    """Refuse to unpack more than the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"it unpacks to {size / 2**30:,.0f} GiB, over the limit of {MAX_BYTES // 2**30} GiB. "
            "Save it in parts, or uncompressed as .npy, which is read frame by frame."
        )


def raw_array(
    path: Path, dtype: DTypeLike, shape: tuple[int, ...], offset: int = 0, frame_header: int = 0
) -> Values:
    """A C-ordered array in a file. Each entry of the first axis may follow a header of its own."""
    dtype = np.dtype(dtype)
    stride = frame_header + byte_count(shape, dtype) // shape[0]
    size = stride * shape[0]
    require_bytes(offset + size, path.stat().st_size)
    if size <= EAGER_BYTES:
        return framed(np.fromfile(path, np.uint8, size, offset=offset), dtype, shape, frame_header)

    def fetch(key: Key) -> Array:
        # Mapped anew each time, so that pages already read do not pile up in this process.
        mapped = np.memmap(path, np.uint8, "r", offset, (size,))
        return np.array(framed(mapped, dtype, shape, frame_header)[key])

    return Stored(shape, dtype, fetch)


def framed(data: Array, dtype: DTypeLike, shape: tuple[int, ...], frame_header: int = 0) -> Array:
    """Bytes viewed as an array, without the header before each entry of its first axis."""
    return data.reshape(shape[0], -1)[:, frame_header:].view(dtype).reshape(shape)


def transposed(values: Values) -> Values:
    """An array or a stored array with its axes reversed."""
    if not isinstance(values, Stored):
        return values.T

    def fetch(key: Key) -> Array:
        return values[key if key is ... else key[::-1]].T

    return Stored(values.shape[::-1], values.dtype, fetch)


def taken(values: Values, axis: int, index: int) -> Values:
    """One entry along an axis. A stored array stays stored."""
    shape = values.shape[:axis] + values.shape[axis + 1 :]

    def fetch(key: Key) -> Array:
        key = (slice(None),) * len(shape) if key is ... else key
        return np.asarray(values[(*key[:axis], index, *key[axis:])])

    return Stored(shape, values.dtype, fetch) if isinstance(values, Stored) else fetch(...)


def complex_of(real: Values, imaginary: Values) -> Values:
    """Two arrays, or two stored arrays, as one of complex numbers."""
    dtype = np.complex128 if real.dtype.itemsize > 4 else np.complex64
    if isinstance(real, Stored):
        return Stored(
            real.shape, np.dtype(dtype), lambda key: complex_of(real[key], imaginary[key])[...]
        )
    values = np.empty(real.shape, dtype)
    values.real, values.imag = real, imaginary[...]
    return values


def per_frame(values: Values, convert: Callable[[Array], Array]) -> Stored:
    """A stack whose frames, along its first axis, are converted as they are read."""
    require_room(byte_count((1, *values.shape[1:]), values.dtype))

    def frame(position: int) -> Array:
        return convert(taken(values, 0, position)[...])

    first = frame(0)
    singly = frame_by_frame(frame, (values.shape[0], *first.shape), first.dtype)

    def fetch(key: Key) -> Array:
        if key is not ...:
            return singly[key]
        whole = np.empty(singly.shape, singly.dtype)
        for position, stored in enumerate(values[...]):  # one read is quicker than many
            whole[position] = convert(stored)
        return whole

    return replace(singly, fetch=fetch)
