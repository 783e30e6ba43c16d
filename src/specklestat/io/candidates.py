"""The candidate arrays that every reader returns, lazy arrays, and the limits on their size."""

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

# No more than this is decompressed into memory at once. Streamed formats may be larger.
MAX_BYTES = 16 * 2**30
# Stacks above this size are read frame by frame, where the format allows it.
EAGER_BYTES = 128 * 2**20
_DEFLATE_RATIO = 1040  # This is the highest compression ratio that deflate can reach.
MAX_FRAMES = 1_000_000  # This is over nine hours at 30 frames a second.
SMALLEST_SIDE = 8  # An array with a shorter side is not an image.

# An index has an entry for every axis, or selects everything.
Key: TypeAlias = tuple[int | slice, ...] | EllipsisType
CONVERTED = Acquisition(converted=True)
CHANNEL_DATA = (
    "holds channel data, which has not been beamformed, so no map of it means anything.",
    "Beamform it first.",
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


def stack_frames(
    frame: Callable[[int], Array], shape: tuple[int, ...], dtype: np.dtype[np.generic]
) -> Stored:
    """Return a lazy stack whose frames can only be read whole."""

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
    read_mask: Callable[[], Array]  # It returns booleans in the shape of the segmentation.


@dataclass(frozen=True)
class Candidate:
    """An array in a file that may be the scan, with whatever the file says about it."""

    name: str
    values: Values
    kind: str | None = None
    axes: tuple[str, ...] | None = None  # These are set if the format defines them.
    # The acquisition that the file states. It is unchecked, and may hold placeholders.
    stated: Acquisition = field(default_factory=Acquisition)
    frames_last: bool = False  # The format usually puts frames last, but does not require it.
    in_slices: bool = False  # The format treats its first axis as slices, though users may not.
    spacings: tuple[float, ...] | None = None  # These are in mm, along each axis.
    placement: Placement | None = None
    refusal: tuple[str, ...] = ()  # If it cannot be analysed, these are the cause and the fixes.
    preferred: bool = False  # It is the format's main product, and is chosen over any other.
    hidden: bool = False  # It is read only if the user names it.
    gain: Array | None = None  # It is in dB, as (frame, depth).
    sweep: range | None = None  # The probe moved in these frames, and rested in the others.
    # These are the coordinates of unevenly timed frames.
    timing: dict[str, Array] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()  # These are set if the file is a segmentation.

    def part(self, axis: int, index: int) -> Self:
        """Return the candidate at one index along an axis."""
        placement = self.placement and self.placement.along(axis, index, 1)
        return replace(
            self,
            values=take_index(self.values, axis, index),
            spacings=self.spacings and self.spacings[:axis] + self.spacings[axis + 1 :],
            placement=placement and replace(placement, steps=np.delete(placement.steps, axis, 0)),
        )


def count_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    """Return the size of an array in bytes, without integer overflow."""
    if min(shape, default=0) < 1:
        raise InputError(f"its header gives an impossible size, {shape}. The file is damaged.")
    return math.prod(map(int, shape)) * np.dtype(dtype).itemsize


def require_bytes(promised: int, held: int, *, deflated: bool = False) -> None:
    """Refuse a header that promises more than the file holds, before anything is allocated."""
    if promised > held * (_DEFLATE_RATIO if deflated else 1):
        raise InputError(
            f"its header declares {promised:,} bytes but the file holds {max(held, 0):,}. It is "
            "truncated or damaged.",
            "Copy or export it again.",
        )
    if deflated:
        require_room(promised)


def require_room(size: int) -> None:
    """Refuse to decompress more than `MAX_BYTES` into memory."""
    if size > MAX_BYTES:
        raise InputError(
            f"it needs {size / 2**30:,.0f} GiB of memory, which is over the limit of "
            f"{MAX_BYTES // 2**30} GiB.",
            "Save it in parts.",
            "Save it uncompressed as .npy, which is read frame by frame.",
        )


def read_raw_array(
    path: Path, dtype: DTypeLike, shape: tuple[int, ...], offset: int = 0, frame_header: int = 0
) -> Values:
    """Read a C-ordered array from a file. Each frame may follow a header of its own."""
    dtype = np.dtype(dtype)
    stride = frame_header + count_bytes(shape, dtype) // shape[0]
    size = stride * shape[0]
    require_bytes(offset + size, path.stat().st_size)
    if size <= EAGER_BYTES:
        return view_frames(
            np.fromfile(path, np.uint8, size, offset=offset), dtype, shape, frame_header
        )

    def fetch(key: Key) -> Array:
        # The file is mapped each time, so that pages that were read do not accumulate in memory.
        mapped = np.memmap(path, np.uint8, "r", offset, (size,))
        return np.array(view_frames(mapped, dtype, shape, frame_header)[key])

    return Stored(shape, dtype, fetch)


def view_frames(
    data: Array, dtype: DTypeLike, shape: tuple[int, ...], frame_header: int = 0
) -> Array:
    """View bytes as an array, and skip the header before each frame."""
    return data.reshape(shape[0], -1)[:, frame_header:].view(dtype).reshape(shape)


def reverse_axes(values: Values) -> Values:
    """Reverse the axes of an array. A stored array stays in its file."""
    if not isinstance(values, Stored):
        return values.T

    def fetch(key: Key) -> Array:
        return values[key if key is ... else key[::-1]].T

    return Stored(values.shape[::-1], values.dtype, fetch)


def take_index(values: Values, axis: int, index: int) -> Values:
    """Select one index along an axis. A stored array stays in its file."""
    shape = values.shape[:axis] + values.shape[axis + 1 :]

    def fetch(key: Key) -> Array:
        key = (slice(None),) * len(shape) if key is ... else key
        return np.asarray(values[(*key[:axis], index, *key[axis:])])

    return Stored(shape, values.dtype, fetch) if isinstance(values, Stored) else fetch(...)


def join_complex(real: Values, imaginary: Values) -> Values:
    """Combine a real and an imaginary part. Stored arrays stay in their file."""
    dtype = np.complex128 if real.dtype.itemsize > 4 else np.complex64
    if isinstance(real, Stored):
        return Stored(
            real.shape, np.dtype(dtype), lambda key: join_complex(real[key], imaginary[key])[...]
        )
    values = np.empty(real.shape, dtype)
    values.real, values.imag = real, imaginary[...]
    return values


def map_frames(values: Values, convert: Callable[[Array], Array]) -> Stored:
    """Return a lazy stack whose frames are converted as they are read."""
    require_room(count_bytes((1, *values.shape[1:]), values.dtype))

    def frame(position: int) -> Array:
        return convert(take_index(values, 0, position)[...])

    first = frame(0)
    singly = stack_frames(frame, (values.shape[0], *first.shape), first.dtype)

    def fetch(key: Key) -> Array:
        if key is not ...:
            return singly[key]
        whole = np.empty(singly.shape, singly.dtype)
        # One large read is faster than many small ones.
        for position, stored in enumerate(values[...]):
            whole[position] = convert(stored)
        return whole

    return replace(singly, fetch=fetch)
