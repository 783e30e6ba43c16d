"""The types of arrays that go in and out, and how large ones are thinned."""

import math
import os
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PathLike: TypeAlias = str | os.PathLike[str]
Pair: TypeAlias = tuple[float, float] | str  # also as text, such as "8x2"
Row: TypeAlias = dict[str, Any]  # of a table, by column
Box: TypeAlias = tuple[slice, slice]  # rows and columns
Seed: TypeAlias = int | list[int] | np.random.Generator | None
MAD_TO_DEVIATION = 1.4826  # a Gaussian's standard deviation over its median absolute deviation
_CACHE_LINE, _HUGE_PAGE = 64, 2**21  # bytes


def odd_step(count: float, enough: int) -> int:
    """A step that leaves about half of `enough` of `count` samples, or all of fewer.

    It is odd, so that in a flattened frame it does not come back to the same few lines.
    """
    return 1 + 2 * int(count // enough)


def rounded_up(count: int, step: int) -> int:
    """To a multiple of `step`."""
    return count + -count % step


def thinned(values: Array, enough: int) -> Array:
    """Every `odd_step`-th value, flat."""
    return values.ravel()[:: odd_step(values.size, enough)]


def aligned_empty(shape: tuple[int, ...]) -> Array:
    """An unset float32 array that starts on a cache line or, if it is large, on a huge page.

    NumPy asks Linux for huge pages, but gets them only for the whole ones within an array. Faults
    on the small pages at its ends took as long as the sums of a window map.
    """
    size = math.prod(shape) * 4
    boundary = _HUGE_PAGE if size >= _HUGE_PAGE else _CACHE_LINE
    memory = np.empty(size + boundary, np.uint8)
    first = -memory.__array_interface__["data"][0] % boundary
    return memory[first : first + size].view(np.float32).reshape(shape)
