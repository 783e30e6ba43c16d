"""Compilation of Numba kernels, and elementary functions that vectorise inside them.

Two rules keep a loop vectorised. Offset an index by slicing or with ``u64``, because a signed
offset adds a check for negative indices. Write constants as ``f32(...)``, because a plain float has
64 bits.
"""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import typeof_impl
from numpy.typing import DTypeLike

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy

f32: Any = np.float32
i32: Any = np.int32
u32: Any = np.uint32
u64: Any = np.uint64
NAN = f32(np.nan)
INF = f32(np.inf)
INFINITY_BITS = 0x7F800000  # The bit pattern of infinity in float32.

# All of the fast-math flags except the two that assume there is no NaN or infinity.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}


def contiguous(values: Array, dtype: DTypeLike = np.float32) -> Array:
    """Return a writable C-ordered array, so that a kernel is compiled for only one array type."""
    return np.array(values, dtype, order="C", copy=not values.flags.writeable or None)


def when_compiling(notify: Callable[[], object]) -> None:
    """Call `notify` once, when a kernel is first found missing from the cache."""
    waiting = [notify]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            while waiting:
                waiting.pop()()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


class kernel:
    """A function that is compiled on first use and releases the GIL.

    Its machine code is cached on disk where possible. A corrupt cache is rebuilt.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *args: object, **options: object) -> Any:
        compiled = self.compiled  # Another thread may replace it in the meantime.
        try:
            return compiled(*args, **options)
        except Exception as error:  # Unpickling a corrupt cache can raise any type of error.
            if _is_compiled_for(compiled, args) and not isinstance(error, OSError):
                raise  # The error came from the kernel itself.
        try:
            fresh = self._cached()
            fresh.recompile()  # This clears its cache.
            self.compiled = fresh
            return fresh(*args, **options)
        except OSError:  # The cache cannot be written, for example on a full disk.
            self.compiled = self.uncached
            return self.compiled(*args, **options)

    def __reduce__(self) -> str:
        return self.function.__qualname__  # A kernel is pickled by name, like a function.

    @lazy
    def compiled(self) -> Any:
        """The compiled function that calls from Python use."""
        return self._cached()

    @lazy
    def uncached(self) -> Any:
        """The compiled function that other kernels call. Their own caches include its code."""
        return numba.njit(**_KERNEL_OPTIONS)(self.function)

    def _cached(self) -> Any:
        try:
            return numba.njit(cache=True, **_KERNEL_OPTIONS)(self.function)
        except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
            return self.uncached


@typeof_impl.register(kernel)
def _type_inside_kernels(called: kernel, _: object) -> object:
    return numba.typeof(called.uncached)


def _is_compiled_for(compiled: Any, args: tuple[object, ...]) -> bool:
    return tuple(map(numba.typeof, args)) in compiled.signatures


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper so that LLVM inlines it into the kernels that call it."""
    return numba.njit(error_model="numpy", fastmath=_FAST_MATH, forceinline=True)(function)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have Numba inline a helper with loops before compiling, so that it is compiled only once."""
    return numba.njit(inline="always")(function)


@inline
def is_usable(amplitude: float) -> bool:
    """Return whether a sample is positive and finite. Comparing its bits tests both at once."""
    return u32(f32(amplitude).view(np.uint32) - u32(1)) < u32(INFINITY_BITS - 1)


@inline
def locate_in_table(value: float, first: float, last: float, entries: int) -> float:
    """Return a value's fractional index on a table's evenly spaced axis, clipped to the table."""
    place = (value - f32(first)) * f32((entries - 1) / (last - first))
    return min(place, f32(entries - 1.001)) if place > 0 else f32(0)


@inline
def fast_log(x: float) -> float:
    """Return the natural logarithm of a positive float32, accurate to about 1e-7."""
    bits = f32(x).view(np.int32)
    exponent = i32(i32(bits - 0x3F3504F3) >> 23)
    mantissa = i32(bits - (exponent << 23)).view(np.float32)  # in [sqrt(1/2), sqrt(2))
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return f32(exponent) * f32(0.6931471805599453) + ratio * series


@inline
def fast_exp(x: float) -> float:
    """Return the exponential of a float32 clipped to [-80, 80], accurate to about 4e-6."""
    power = min(max(f32(x), f32(-80)), f32(80)) * f32(1.4426950408889634)
    whole = np.floor(power + f32(0.5))
    rest = (power - whole) * f32(0.6931471805599453)
    tail = f32(1 / 6) + rest * (f32(1 / 24) + rest * f32(1 / 120))
    series = f32(1) + rest * (f32(1) + rest * (f32(0.5) + rest * tail))
    return series * i32((i32(whole) + 127) << 23).view(np.float32)


@inline
def precise_exp(x: float) -> float:
    """Return the exponential of a float64 clipped to [-700, 700], to about 1e-16 (1 + |x|)."""
    power = min(max(x, -700.0), 700.0) * 1.4426950408889634
    whole = np.floor(power + 0.5)
    rest, series = (power - whole) * 0.6931471805599453, 1.0
    for order in range(13, 0, -1):
        series = 1 + series * rest * (1 / order)
    return series * np.int64((np.int64(whole) + 1023) << 52).view(np.float64)
