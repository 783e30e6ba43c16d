"""The shape of a Gamma distribution from its log-moment gap, log(mean x) - mean(log x).

The Nakagami m is the Gamma shape of the intensity, so one solver serves both distributions.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.compilation import contiguous, f32, inline, kernel

BINS = 30  # the default number of histogram bins
MIN_PROBABILITY = 1e-12  # A smaller difference between two CDF values is rounding error.
MAX_SHAPE = 1000.0  # The shape of a constant patch is infinite, so it is capped.
MIN_GAP = 0.5 / MAX_SHAPE
_LOG_STEP = 0.1  # the step in log gap for numerical derivatives


def validate_bins(bins: int) -> int:
    """Validate a number of histogram bins."""
    if not 2 <= bins <= 1000:
        raise InputError(f"`bins=` lies between 2 and 1000; got {bins}.")
    return int(bins)


def gap_of_shape(shape: Array | float) -> Array:
    """Return the log-moment gap of a Gamma distribution with this shape."""
    return np.log(shape) - special.digamma(shape)


def shape_of_gap(gap: ArrayLike) -> Array:
    """Return the maximum-likelihood shape for this gap, to double precision."""
    gaps = np.array(gap, float, order="C")
    _solve_in_place(gaps.reshape(-1))
    return gaps[()]


@kernel
def _solve_in_place(gaps: Array) -> None:
    for i in range(len(gaps)):
        gaps[i] = solve_shape(gaps[i])


@inline
def solve_shape(gap: float) -> float:
    """Compute `shape_of_gap` inside a kernel, by Newton's method on the inverse of the shape."""
    if gap <= MIN_GAP:
        return MAX_SHAPE
    shape = (3 - gap + math.sqrt((gap - 3) * (gap - 3) + 24 * gap)) / (12 * gap)
    for _ in range(3):
        # The digamma function and its derivative, from their series at shape + 8 and their
        # recurrence.
        far = shape + 8
        r = 1 / (far * far)
        own = 0.5 / far + r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
        own += math.log(shape / far)
        variance = 1 / far + r * (0.5 + (1 / 6 - r * (1 / 30 - r / 42)) / far) - 1 / shape
        for k in range(8):
            step = 1 / (shape + k)
            own, variance = own + step, variance + step * step
        shape = 1 / (1 / shape - (own - gap) / (shape * shape * variance))
    return MAX_SHAPE if shape > MAX_SHAPE else shape


def gap_variance(shape: Array | float) -> Array:
    """Return the gap's variance for one independent sample, which is also -d gap / d shape."""
    return special.zeta(2, shape) - 1 / shape


@inline
def approximate_shape(gap: float) -> float:
    """Approximate `shape_of_gap` to 2e-4 by the rational fits of Greenwood and Durand (1960)."""
    s = max(gap, f32(MIN_GAP))
    low = f32(0.5000876) + s * (f32(0.1648852) - s * f32(0.0544274))
    high = f32(8.898919) + s * (f32(9.05995) + s * f32(0.9775373))
    divisor = f32(17.79728) + s * (f32(11.968477) + s)
    is_low = s <= f32(0.5772)
    return min((low if is_low else high) / (s * (f32(1) if is_low else divisor)), f32(MAX_SHAPE))


@inline
def remove_shape_bias(shape: float, inverse_count: float) -> float:
    """Remove the small-sample bias of a maximum-likelihood shape (Anderson and Ray, 1975)."""
    return shape * (f32(1) - f32(3) * inverse_count) + f32(2 / 3) * inverse_count


def approximate_shapes(gaps: Array) -> Array:
    """Apply `approximate_shape` to every entry, in single precision."""
    return _apply_approximation(gaps, slopes=False)


def shape_slopes(gaps: Array) -> Array:
    """Return -d shape / d log gap for every entry, in single precision."""
    return _apply_approximation(gaps, slopes=True)


def _apply_approximation(gaps: Array, *, slopes: bool) -> Array:
    out = np.empty(np.shape(gaps), np.float32)
    _fill_approximation(contiguous(gaps).reshape(-1), slopes, out.reshape(-1))
    return out


@kernel
def _fill_approximation(gaps: Array, slopes: bool, out: Array) -> None:
    for i in range(len(gaps)):
        if slopes:
            gap, factor = max(gaps[i], f32(2 * MIN_GAP)), f32(math.exp(_LOG_STEP / 2))
            fall = approximate_shape(gap / factor) - approximate_shape(gap * factor)
            out[i] = fall * f32(1 / _LOG_STEP)
        else:
            out[i] = approximate_shape(gaps[i])


def log_gap_variances(gaps: Array) -> Array:
    """Return the variance of the log gap for one independent sample, for a float32 grid."""
    return 1 / (np.maximum(gaps, f32(2 * MIN_GAP)) * shape_slopes(gaps))


def shape_likelihood(shapes: Array) -> Array:
    """Return the part of a sample's log-likelihood that depends on m alone.

    Up to a constant, the log-likelihood is this minus m times the sample's gap. The formula uses
    Stirling's approximation.
    """
    return f32(0.5) * np.log(shapes) - 1 / (12 * shapes + 1)
