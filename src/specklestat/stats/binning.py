"""Reduction of amplitudes to a few hundred logarithmic bins, on which EM runs quickly."""

import math
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.compilation import contiguous, kernel
from specklestat.signal.clipping import find_clipped

_MANTISSA_BITS = 52
_BINS_PER_DEVIATION = 40
_MAX_BINS = 2**18
# Quantisation matters below this many steps. There, each level is split into quadrature nodes.
_COARSE_LEVELS, _NODES = 48, 8


@dataclass(frozen=True)
class Binned:
    """Groups of samples, each represented by one or more quadrature nodes.

    An ordinary bin has one node. A quantised or clipped value is interval-censored. It has several
    nodes across its interval, and EM divides the group's samples among them.
    """

    counts: Array  # by group
    starts: Array  # each group's first node, and the end
    moments: Array  # by node: the mean of x, of x**2 and of log x, with x in units of `unit`
    log_widths: Array  # by node; 0 for an ordinary bin
    unit: float
    smallest: float  # the value that replaces zero
    samples: int


def bin_amplitudes(values: Array, weights: Array | None = None) -> Binned:
    """Bin amplitudes. NaN is missing, and so is zero unless it is a quantised value."""
    values = contiguous(values.ravel(), float)
    weights = np.ones(1) if weights is None else contiguous(weights.ravel(), float)
    least, most, at_most, usable = _find_extremes(values, weights)
    if least < 0:
        raise InputError(
            "Amplitudes are never negative.",
            "Take the envelope of RF first.",
        )
    if not usable:
        raise NoDataError("There are no usable samples: all are zero, missing or without weight.")
    repeated = _repeat_by_weight(values, weights)
    probe = repeated[:: 1 + len(repeated) // 4096]
    probe = probe[(probe > 0) & (probe < np.inf)]
    probe = probe if len(probe) > 64 else repeated[(repeated > 0) & (repeated < np.inf)]
    unit, step = float(np.median(probe)), _find_quantisation_step(probe)
    censored = (at_most > 1 or repeated is not values) and bool(find_clipped(repeated, (most,)))
    groups = _list_censored_intervals(values, weights, step, most if censored else None)
    low, high = (_COARSE_LEVELS - 0.5) * step, most if censored else np.inf
    bins = _fill_bins(values, weights, np.log2(probe).std(), max(least, low), most, high, unit)
    nodes = [_place_nodes(start / unit, stop / unit) for _, start, stop in groups]
    sizes = [1] * bins.shape[1] + [each.shape[1] for each in nodes]
    table = np.hstack([np.vstack([bins[1:], np.zeros(bins.shape[1])]), *nodes])
    counts = np.r_[bins[0], [count for count, *_ in groups]]
    starts = np.r_[0, np.cumsum(sizes)]
    return Binned(
        counts, starts, table[:3].copy(), table[3].copy(), unit, step / 4 or least, usable
    )


def _repeat_by_weight(values: Array, weights: Array) -> Array:
    """Repeat samples by their whole-number weights, so that quantisation and clipping show."""
    if len(weights) == 1 or weights.max() <= 1 or np.any(weights % 1):
        return values
    thinning = max(1, weights.sum() / max(len(values), 2**20))
    return np.repeat(values, np.ceil(weights / thinning).astype(int))


def _find_quantisation_step(probe: Array) -> float:
    """Return the step of coarsely quantised values, or 0 if they are not."""
    levels = np.unique(probe)
    if not 1 < len(levels) < len(probe) / 3:
        return 0.0
    step = float(np.diff(levels).min())
    on_lattice = np.allclose(levels / step, np.rint(levels / step), rtol=0, atol=0.02)
    return step if on_lattice and levels[0] < _COARSE_LEVELS * step else 0.0


def _list_censored_intervals(
    values: Array, weights: Array, step: float, limit: float | None
) -> list[tuple[float, float, float]]:
    """List (weight, start, stop) for each coarsely quantised level and for the clipped samples."""
    weights = np.broadcast_to(weights, values.shape)
    found: list[tuple[float, float, float]] = []
    if step:
        coarse = (values >= 0) & (values < (_COARSE_LEVELS - 0.5) * step) & (values != limit)
        counts = np.bincount(np.rint(values[coarse] / step).astype(int), weights[coarse], 2)
        if counts[0] > 2 * counts[1]:
            counts[0] = 0  # There are too many zeros for quantised echo, so they are padding.
            if counts[1] > 0.01 * weights[values > 0].sum():
                raise InputError(
                    "The values are so coarsely rounded that faint echo is 0, like the padding "
                    "among them.",
                    "Leave the padding out.",
                    "Set the padding to NaN.",
                )
        found = [
            (counts[n], max(n - 0.5, 0) * step, (n + 0.5) * step) for n in np.flatnonzero(counts)
        ]
    if limit is not None:
        found.append((weights[values == limit].sum(), limit - step / 2, np.inf))
    return found


def _place_nodes(start: float, stop: float) -> Array:
    """Return x, x**2, log x and log width of nodes across an interval, denser towards zero."""
    if start == 0:
        edges = np.r_[0, np.geomspace(stop / 4096, stop, 6 * _NODES)]
    elif stop == np.inf:
        edges = start * (1 + np.r_[0, np.geomspace(0.003, 60, 10 * _NODES)])
    else:
        edges = np.linspace(start, stop, _NODES + 1)
    x = (edges[1:] + edges[:-1]) / 2
    return np.array([x, x**2, np.log(x), np.log(np.diff(edges))])


def _fill_bins(
    values: Array,
    weights: Array,
    octaves: float,
    low: float,
    high: float,
    limit: float,
    unit: float,
) -> Array:
    """Return the weight and the means of x, x**2 and log x in each occupied bin.

    The leading bits of a float index bins of nearly equal ratio, so no sample's logarithm is
    needed. Within a bin, the mean logarithm comes from a Taylor series.
    """
    if low > high:
        return np.zeros((4, 0))
    span = max(math.log2(high) - math.log2(low), 1)
    bits = min(math.log2(_BINS_PER_DEVIATION / max(octaves, 1e-3)), math.log2(_MAX_BINS / span))
    shift = _MANTISSA_BITS - max(math.ceil(bits), 4)
    first, last = np.array([low, high]).view(np.int64) >> shift
    sums = np.zeros((last - first + 1, 3))
    _accumulate(values, weights, low, limit, shift, first, sums)
    occupied = np.flatnonzero(sums[:, 0])
    count, offset, square = sums[occupied].T
    floor = ((occupied + first) << shift).view(float)
    # Offsets were counted in units of the last place, which is the same throughout a bin.
    place = np.spacing(floor) / floor
    offset, square, floor = offset / count * place, square / count * place**2, floor / unit
    mean, variance = 1 + offset, square - offset**2
    mean_log = np.log(floor * mean) - variance / (2 * mean**2)
    return np.array([count, floor * mean, floor**2 * (mean**2 + variance), mean_log])


@kernel
def _find_extremes(values: Array, weights: Array) -> tuple[float, float, int, int]:
    """Return the minimum, maximum, repeats of the maximum, and count of the usable values."""
    least, most, at_most, count = np.inf, 0.0, 0, 0
    for i in range(len(values)):
        value = values[i]
        if value != 0 and abs(value) < np.inf and weights[min(i, len(weights) - 1)] > 0:
            least, count = min(least, value), count + 1
            if value >= most:
                at_most, most = 1 + at_most * (value == most), value
    return least, most, at_most, count


@kernel
def _accumulate(
    values: Array, weights: Array, low: float, limit: float, shift: int, first: int, sums: Array
) -> None:
    bits = values.view(np.int64)
    for i in range(len(values)):
        weight = weights[min(i, len(weights) - 1)]
        if low <= values[i] < limit and weight > 0:
            row, offset = (bits[i] >> shift) - first, float(bits[i] & ((1 << shift) - 1))
            sums[row, 0] += weight
            sums[row, 1] += weight * offset
            sums[row, 2] += weight * offset * offset
