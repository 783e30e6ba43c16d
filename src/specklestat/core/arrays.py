"""Type aliases for arrays, and small helpers for allocating and subsampling them."""

import math
import os
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PathLike: TypeAlias = str | os.PathLike[str]
Pair: TypeAlias = tuple[float, float] | str  # Two numbers, which may also be text such as "8x2".
Row: TypeAlias = dict[str, Any]  # one row of a table, by column name
Box: TypeAlias = tuple[slice, slice]  # rows and columns
Seed: TypeAlias = int | list[int] | np.random.Generator | None
# the ratio of a Gaussian's standard deviation to its median absolute deviation
MAD_TO_DEVIATION = 1.4826
_CACHE_LINE = 64  # bytes


def choose_odd_stride(count: float, enough: int) -> int:
    """Return a stride that keeps about half of `enough` samples, or all if there are fewer.

    The stride is odd, so that in a flattened frame it does not keep returning to the same lines.
    """
    return 1 + 2 * int(count // enough)


def round_up(count: int, step: int) -> int:
    """Round up to a multiple of `step`."""
    return count + -count % step


def subsample(values: Array, enough: int) -> Array:
    """Return a flat, evenly spaced subsample with the stride that `choose_odd_stride` gives."""
    return values.ravel()[:: choose_odd_stride(values.size, enough)]


def allocate_aligned(shape: tuple[int, ...]) -> Array:
    """Allocate an uninitialised float32 array that starts on a cache line, for vector loads."""
    size = math.prod(shape) * 4
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    first = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[first : first + size].view(np.float32).reshape(shape)
