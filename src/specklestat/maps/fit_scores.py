"""Kernels that fit and score the Rayleigh, Nakagami and Gamma distributions in many windows.

All three are Gamma distributions of the amplitude or of its square. Their CDF is a power series,
which is summed for all of a window's samples at once so that it vectorises.
"""

import math

import numpy as np
from scipy import special

from specklestat.core.arrays import Array, round_up
from specklestat.core.kernels.compilation import (
    f32,
    fast_exp,
    fast_log,
    i32,
    inline,
    kernel,
    pasted,
    precise_exp,
)
from specklestat.stats.shape import MIN_PROBABILITY, shape_of_gap

# For each distribution, the power of the amplitude that is Gamma distributed, and whether its shape
# is fitted.
_GAMMA_FORMS = {"rayleigh": (2, False), "nakagami": (2, True), "gamma": (1, True)}
SCORED_DISTRIBUTIONS = tuple(_GAMMA_FORMS)
_CLASSES = 8  # equally probable classes for the chi-square statistic
# Arrays of single and of double precision are padded to multiples of these lengths, which
# vectorised loops process at once.
_SINGLES, _DOUBLES = 64, 32
_TERMS_PER_PASS = 6
_SINGLE_DIGITS, _DOUBLE_DIGITS = 13.0, 34.0  # A CDF is summed to an accuracy of exp(-digits).
_KL_DIGITS = 14.0  # A bin's probability has a relative accuracy of about exp(-14).


def score_windows(windows: Array, bins: int, out: Array) -> None:
    """Fill `out`, shaped (distribution, measure, window), for complete, non-constant windows.

    `windows` is shaped (row, column, sample). The measures are the Kolmogorov-Smirnov (KS) distance
    and the Kullback-Leibler (KL) divergence. If `out` has room for four, they are followed by the
    chi-square statistic and the fitted shape.
    """
    count = windows.shape[2]
    padded = np.empty((*windows.shape[:2], round_up(count, _SINGLES)), f32)
    padded[..., :count] = windows
    padded = padded.reshape(-1, padded.shape[2])
    padded[:, :count].sort(axis=1)  # NaN goes last
    least, most = padded[:, 0], padded[:, count - 1]
    is_valid = (least > 0) & (least < most) & (most < np.inf)
    padded[:, count:] = most[:, None]
    x = padded if is_valid.all() else padded[is_valid]
    edges, moments = np.empty((len(x), round_up(bins + 1, _DOUBLES))), np.empty((3, len(x)))
    fractions = np.zeros(edges.shape, f32)
    _fill_histograms(x, count, bins, np.empty(x.shape[1], np.uint32), edges, fractions)
    _fill_moments(x, count, moments)
    log_edges, ratios, cdf = np.log(edges), np.empty_like(edges), np.zeros(edges.size + 1)
    mean, power, mean_log = moments
    scores = np.empty((3, 4, len(x)), f32)
    for index, (exponent, shape_is_free) in enumerate(_GAMMA_FORMS.values()):
        level = power if exponent == 2 else mean
        log_level, shape, log_prefactor = np.log(level), np.ones(len(x)), -np.ones(len(x))
        if shape_is_free:
            shape = shape_of_gap(log_level - exponent * mean_log)
            log_prefactor = shape * (np.log(shape) - 1) - special.gammaln(shape + 1)
        # The kernels read these four rows by their index.
        fits = np.array([shape, level, log_level, log_prefactor])
        points = np.empty((3, x.shape[1]), f32)
        _fill_ks(x, count, exponent, fits, out.shape[1] > 2, points, scores[index])
        _fill_cdf_at_edges(edges, log_edges, exponent, fits, ratios, cdf[:-1].reshape(edges.shape))
        _fill_kl(fractions, cdf, scores[index, 1])
        scores[index, 3] = shape
    for target, found in zip(out, scores, strict=True):
        for measure, values in zip(target, found, strict=False):
            measure[is_valid] = values


@kernel
def _fill_histograms(
    x: Array, count: int, bins: int, numbers: Array, edges: Array, fractions: Array
) -> None:
    """Compute each sorted window's bin edges and the fraction of its samples in each bin."""
    for i in range(len(x)):
        low, span = np.float64(x[i, 0]), np.float64(x[i, -1]) - x[i, 0]
        for k in range(edges.shape[1]):
            edges[i, k] = low + min(k, bins) * span / bins
        for k in range(len(numbers)):
            numbers[k] = min(i32((x[i, k] - low) / span * bins), i32(bins - 1))
        for k in range(count):
            fractions[i, numbers[k]] = k + 1  # The last write to a bin leaves its cumulative count.
        below = f32(0)
        for k in range(bins):
            up_to = max(fractions[i, k], below)
            fractions[i, k], below = (up_to - below) / f32(count), up_to


@kernel
def _fill_moments(x: Array, count: int, moments: Array) -> None:
    """Compute each window's mean, mean square and mean logarithm."""
    for i in range(len(x)):
        total = power = total_log = 0.0
        middle = x[i, count // 2]  # Logarithms near zero lose less precision.
        for k in range(x.shape[1]):
            weight = np.float64(k < count)  # The padding has no weight.
            value = weight * x[i, k]
            total, power = total + value, power + value * value
            total_log += weight * fast_log(x[i, k] / middle)
        moments[0, i], moments[1, i] = total / count, power / count
        moments[2, i] = total_log / count + math.log(np.float64(middle))


@inline
def _find_cdf_limit(shape: float, digits: float) -> float:
    """Return the ratio to the mean above which the CDF is within exp(-digits) of 1."""
    return 1 + (digits + math.sqrt(2 * digits * shape)) / shape


@pasted
def _sum_series(ratios: Array, shape: float, digits: float, totals: Array) -> None:
    """Sum the CDF's series at increasing ratios to the mean, into `totals`, which start at 1.

    Term n is the previous term times ratio / (1 + n / shape). Each pass sums a few terms by
    Horner's rule, starting from the last. Their coefficients are relative to the pass's first term,
    so that none underflows.
    """
    real, y, inverse = ratios.dtype.type, shape * ratios[-1], 1 / shape
    terms = int(y - shape + math.sqrt(2 * digits * y) + digits / 3)
    for first in range((terms - 1) // _TERMS_PER_PASS * _TERMS_PER_PASS, -1, -_TERMS_PER_PASS):
        divisor = 1.0
        for k in range(_TERMS_PER_PASS):
            divisor *= 1 + (first + k + 1) * inverse
        for j in range(len(ratios)):
            coefficient = 1 / divisor
            total = totals[j] * real(coefficient)
            for k in range(_TERMS_PER_PASS):
                coefficient *= 1 + (first + _TERMS_PER_PASS - k) * inverse
                total = real(coefficient) + total * ratios[j]
            totals[j] = total


@kernel
def _fill_ks(
    x: Array, count: int, exponent: int, fits: Array, classes: bool, points: Array, out: Array
) -> None:
    """Compute the KS distance and, with `classes`, the chi-square statistic, in float32."""
    padded, digits = x.shape[1], _SINGLE_DIGITS
    for k in range(padded):  # The padding repeats the largest sample.
        points[2, k] = (min(k, count - 1) + 0.5) / count
    for i in range(len(x)):
        shape, scale, log_prefactor = fits[0, i], f32(1 / fits[1, i]), f32(fits[3, i])
        limit = f32(_find_cdf_limit(shape, digits))
        for k in range(padded):
            power = x[i, k] * (x[i, k] if exponent == 2 else f32(1))
            points[0, k], points[1, k] = min(power * scale, limit), 1
        if shape == 1:
            for k in range(padded):
                points[1, k] = f32(1) - fast_exp(-points[0, k])
        else:
            _sum_series(points[0], shape, digits, points[1])
            for k in range(padded):
                ratio = points[0, k]
                points[1, k] *= fast_exp(
                    log_prefactor + f32(shape) * (fast_log(ratio) - (ratio - f32(1)))
                )
        distance = i32(0)
        for k in range(padded):  # Comparing the bits as integers lets this loop vectorise.
            distance = i32(max(distance, f32(abs(points[1, k] - points[2, k])).view(np.int32)))
        out[0, i] = i32(distance).view(np.float32) + f32(0.5 / count)
        if classes:
            out[2, i] = _compute_chi_square(points[1, :count])


@inline
def _compute_chi_square(fitted: Array) -> float:
    statistic, below = -float(len(fitted)), 0
    for number in range(1, _CLASSES + 1):
        bound, under = f32(number / _CLASSES if number < _CLASSES else 2), 0
        for value in fitted:
            under += value < bound
        statistic, below = statistic + (under - below) ** 2 * _CLASSES / len(fitted), under
    return statistic


@kernel
def _fill_cdf_at_edges(
    edges: Array, log_edges: Array, exponent: int, fits: Array, ratios: Array, cdf: Array
) -> None:
    """Compute the CDF at the bin edges, in double precision for the improbable bins of the tail.

    Each step has its own loop over the windows, so that the processor can overlap several windows.
    """
    count, digits = edges.shape[1], _DOUBLE_DIGITS
    for i in range(len(edges)):
        scale, limit = 1 / fits[1, i], _find_cdf_limit(fits[0, i], digits)
        for k in range(count):
            power = edges[i, k] * (edges[i, k] if exponent == 2 else 1.0)
            ratios[i, k], cdf[i, k] = min(power * scale, limit), 1
    for i in range(len(edges)):
        # The nearer the last bin is to the mean, the fewer digits its probability needs.
        shape, last = fits[0, i], ratios[i, count - 1]
        if shape != 1:
            _sum_series(ratios[i], shape, min(_KL_DIGITS + shape * abs(last - 1), digits), cdf[i])
    for i in range(len(edges)):
        shape, log_mean, log_prefactor = fits[0, i], fits[2, i], fits[3, i]
        limit = _find_cdf_limit(shape, digits)
        for k in range(count):
            ratio, log_ratio = ratios[i, k], exponent * log_edges[i, k] - log_mean
            power = precise_exp(
                -ratio if shape == 1 else log_prefactor + shape * (log_ratio - (ratio - 1))
            )
            fitted = 1 - power if shape == 1 else cdf[i, k] * power
            cdf[i, k] = 1.0 if ratio >= limit else fitted


@kernel
def _fill_kl(fractions: Array, cdf: Array, out: Array) -> None:
    """Compute the KL divergence of each window.

    `cdf` is flattened, with one spare entry at its end. The bins that pad a window are empty.
    """
    count = fractions.shape[1]
    for i in range(len(fractions)):
        divergence, own = f32(0), cdf[i * count :]
        for k in range(count):
            expected = f32(max(own[k + 1] - own[k], MIN_PROBABILITY))
            divergence += fractions[i, k] * fast_log(
                max(fractions[i, k], f32(MIN_PROBABILITY)) / expected
            )
        out[i] = divergence
