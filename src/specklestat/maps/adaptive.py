"""The adaptive Nakagami map, which pools m as widely as edges allow, independently of brightness.

docs/adaptive.md derives the method. Its constants were set on simulated scans, and
scripts/calibrate.py shows the effect of each on the error and on the coverage of the intervals.
Lengths are in blocks of about one resolution cell.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import (
    TINY,
    assign_sides,
    average_locally,
    blur,
    compute_level_variance,
    gate,
    slope,
    smooth,
    sum_under_guides,
)
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.signal.samples import Envelope
from specklestat.stats.noise import correct_log_gap
from specklestat.stats.shape import (
    approximate_shapes,
    log_gap_variances,
    shape_likelihood,
    shape_slopes,
)

# Two blocks are never pooled if their log gaps or log intensities differ by more than this.
SAME_GAP, SAME_BRIGHTNESS = 0.24, 1.8
_WIDEST_LEVEL = 5  # a standard deviation of 18 blocks
_GUIDE_LEVEL, _EXCESS_LEVEL = 4, 3  # the levels at which edges and overdispersion are estimated
# A narrower level replaces the wider one where they differ by this many standard errors. Where they
# differ by less, this fraction of the difference counts as bias.
_TAKEOVER = {4: (3.0, 0.25), 3: (4.5, 0.04)}
# The weight of each contribution to the variance of the log gap, as fitted by `scripts/calibrate.py
# errors`.
ERROR_WEIGHTS = {
    "sampling": 0.5,  # the sampling variance at the level in use
    "edge": 0.65,  # the variance of the log gap within `_EDGE`, since an edge may be misplaced
    "rim": 0.015,  # the same within `_RIM`, where the beam mixes two tissues
    "slope": 75.0,  # the square of a gentle gradient, which may also be misplaced
    "reflectors": 11.0,  # their squared fraction; in sparse tissue they may be its scatterers
}
_REFLECTOR_REACH = 10
_EDGE, _RIM = 0.75, 2.5
_GENTLE_SLOPE = 0.03  # in log gap per block; a steeper gradient is an edge
_PRIOR_SAMPLES = 8  # the weight of the unguided local mean, which stabilises isolated blocks
_SHARP_EDGE = 0.2  # in log gap; smaller steps are not sharpened
_EDGE_COST = 1.2  # the cost per block of edge length, in standard deviations of one sample
_ON_BRIGHTNESS_EDGE = 0.4  # the fraction of that cost where the brightness also has an edge
# The cost rises by this power near the frame's border, where a region needs less perimeter.
_BORDER_COST = 0.7
_CHANGE_VARIANCE = 0.6  # the variance of two levels' difference, relative to the narrower's
_KERNEL_VARIANCE = 1.1  # the variance of a pooled mean, relative to that of a Gaussian kernel
# The two sides of an edge are soft extremes of the log gap, with this sharpness and limit.
_SIDE_SHARPNESS, _MAX_SIDE_DEVIATION = 10, 0.35
_SIDE_REACH, _VOTE_BLUR, _NEIGHBOUR_BLUR = 1.8, 0.7, 0.9
_VOTE_LIMIT = 4  # the largest log-likelihood ratio that one block may contribute
_EXCESS_TILE, _EXCESS_REACH = 1.5, 10  # the blurs of the residuals and of their variance


@dataclass(frozen=True)
class PooledGap:
    """The pooled log gap of each block, and its variance."""

    log_gap: Array
    variance: Array
    excess: Array  # the overdispersion that the variance includes
    guide: Array  # the piecewise constant log gap that defined the edges


class _Level(NamedTuple):
    log_gap: Array
    variance: Array


def map_adaptive_m(frame: Envelope) -> Array:
    """Compute the adaptive map of m alone."""
    speckle = DetrendedSpeckle.of_frame(frame)
    return speckle.cells.on_samples(_compute_block_maps(speckle, pool_gap(speckle))[:1], frame)[0]


def interpolate_maps(
    frame: Envelope, speckle: DetrendedSpeckle, pooled: PooledGap, destinations: Mapping[str, Array]
) -> dict[str, Array]:
    """Return `m`, `omega` and `m_se` for each sample, in the `destinations` that suit them."""
    cells, maps = speckle.cells, {}
    # The maps are separate arrays, so that keeping one does not keep the others in memory.
    for name, values in zip(
        ("m", "omega", "m_se"), _compute_block_maps(speckle, pooled), strict=True
    ):
        out = destinations.get(name)
        out = out[None] if out is not None and out.dtype == np.float32 else None
        [maps[name]] = cells.blocks.interpolate(cells.margin.removed(values[None]), frame, out)
    return maps | {"omega": frame.rescaled(maps["omega"], 2)}


def _compute_block_maps(speckle: DetrendedSpeckle, pooled: PooledGap) -> list[Array]:
    log_gap, spread, omega = pooled.log_gap, np.sqrt(pooled.variance), speckle.omega
    if speckle.cells.noise.any():
        fraction, (k_weight, tail_error) = speckle.noise_share, speckle.lower_tail
        corrected = correct_log_gap(log_gap, fraction, k_weight)
        sampling = correct_log_gap(log_gap + spread, fraction, k_weight) - corrected
        model = correct_log_gap(log_gap, fraction, k_weight + tail_error) - corrected
        log_gap, spread, omega = corrected, np.hypot(sampling, model), omega * (1 - fraction)
    gap = np.exp(log_gap)
    return [approximate_shapes(gap), omega, shape_slopes(gap) * spread]


def estimate_edge_guide(speckle: DetrendedSpeckle) -> Array:
    """Estimate a log gap with sharp edges, which guides the pooling.

    The edges are first found roughly by total variation. The gap is pooled within them, and then
    each edge is moved to its most likely position.
    """
    [level] = _pool_levels(speckle, _estimate_rough_edges(speckle), [_GUIDE_LEVEL]).values()
    return _sharpen_edges(speckle, level.log_gap)


def pool_gap(speckle: DetrendedSpeckle, guide: Array | None = None) -> PooledGap:
    """Pool the gap as widely as the edges of a guide allow, by default the frame's own."""
    guide = estimate_edge_guide(speckle) if guide is None else guide
    levels = _pool_levels(speckle, guide, [_EXCESS_LEVEL, *_TAKEOVER, _WIDEST_LEVEL])
    excess = _measure_overdispersion(speckle, levels[_EXCESS_LEVEL].log_gap)
    log_gap, variance = levels[_WIDEST_LEVEL].log_gap, levels[_WIDEST_LEVEL].variance * excess
    bias = np.zeros_like(variance)
    for level, (threshold, counted) in _TAKEOVER.items():
        narrower = levels[level]
        own, change = narrower.variance * excess, narrower.log_gap - log_gap
        chi_square = smooth(change**2 / (f32(_CHANGE_VARIANCE) * own), 2 ** (level - 2))
        blend = gate(chi_square / f32(threshold**2))
        log_gap = log_gap + blend * change
        # The part of a significant difference that was not adopted is bias, which adds to the
        # error.
        bias = (bias + np.maximum(chi_square - 1, 0) * f32(counted) * own * (1 - blend)) * (
            1 - blend
        )
        variance = variance + blend * (own - variance)
    # Overdispersion is applied twice, because it extends beyond the tiles in which it is measured.
    sources = {"sampling": variance * excess, **_estimate_placement_errors(log_gap)}
    if (reflectors := speckle.cells.reflectors).any():
        sparseness = np.maximum(np.exp(log_gap) - f32(np.euler_gamma), 0)
        sources["reflectors"] = (smooth(reflectors.astype(f32), _REFLECTOR_REACH) * sparseness) ** 2
    total = sum((f32(ERROR_WEIGHTS[name]) * each for name, each in sources.items()), bias)
    return PooledGap(log_gap, total, excess, guide)


def _estimate_rough_edges(speckle: DetrendedSpeckle) -> Array:
    """Estimate a piecewise constant log gap. An edge costs less where the brightness has one."""
    cells, off_edge = speckle.cells, speckle.off_edge
    # On the square root of the gap, edges fall where the likelihoods of the two sides are equal.
    root = 2 * np.sqrt(np.maximum(average_locally(speckle.gap, speckle.weight, 1.0), f32(1e-4)))
    discount = f32(_ON_BRIGHTNESS_EDGE) + f32(1 - _ON_BRIGHTNESS_EDGE) * off_edge
    cost = f32(_EDGE_COST) * discount * np.sqrt(speckle.broad_gap)
    cost *= np.maximum(blur(cells.count > 0, 2.5), f32(0.3)) ** f32(-_BORDER_COST)
    cost /= np.sqrt(speckle.slices)
    flat = cells.flattened(root, blur(cells.count * off_edge, 1.0), cells.per_gap, cost)
    return 2 * np.log(np.maximum(flat / 2, f32(1e-2)))


def make_pooling_guides(speckle: DetrendedSpeckle, guide: Array) -> Array:
    """Return the log gap and the brightness, in units of the largest pooled differences."""
    return np.array([guide / f32(SAME_GAP), speckle.brightness / f32(SAME_BRIGHTNESS)])


def _pool_levels(speckle: DetrendedSpeckle, guide: Array, wanted: list[int]) -> dict[int, _Level]:
    """Pool the gap over successively wider neighbourhoods, and return the wanted levels."""
    guides = make_pooling_guides(speckle, guide)
    one_sample = log_gap_variances(speckle.broad_gap)
    levels = {}
    sums = sum_under_guides(speckle.gap, speckle.weight, guides, max(wanted))
    for level, (total, weight) in enumerate(sums, 1):
        if level not in wanted:
            continue
        area = f32(4 * math.pi * compute_level_variance(level))
        samples = weight * area + f32(_PRIOR_SAMPLES)
        gap = (total * area + f32(_PRIOR_SAMPLES) * speckle.broad_gap) / samples
        variance = f32(_KERNEL_VARIANCE) * one_sample / samples
        levels[level] = _Level(np.log(np.maximum(gap, f32(1e-4))), variance)
    return levels


def _sharpen_edges(speckle: DetrendedSpeckle, log_gap: Array) -> Array:
    """Sharpen the edges by assigning each nearby block to the side that explains it best.

    The values of the two sides are soft local extremes. Each block is assigned by its likelihood
    ratio, with a Potts prior that favours agreement between neighbours.
    """
    fields, weight = np.array([log_gap, np.log(speckle.omega)]), speckle.off_edge
    preference = _SIDE_SHARPNESS * np.clip(
        log_gap - average_locally(log_gap, weight, 3), -_MAX_SIDE_DEVIATION, _MAX_SIDE_DEVIATION
    )
    low, high = (
        average_locally(fields, weight * np.exp(sign * preference), _SIDE_REACH) for sign in (-1, 1)
    )
    step = np.maximum(high[0] - low[0], f32(1e-6))
    vote = _compute_likelihood_ratio(speckle, high, low).clip(-_VOTE_LIMIT, _VOTE_LIMIT)
    before = np.clip(2 * (log_gap - low[0]) / step - 1, -1, 1)
    side = assign_sides(blur(vote, _VOTE_BLUR), before, partial(blur, sigma=_NEIGHBOUR_BLUR))
    return log_gap + gate(step / f32(_SHARP_EDGE)) * (side - before) * step / 2


def _estimate_placement_errors(log_gap: Array) -> dict[str, Array]:
    """Return the variance of the log gap that a misplaced edge or gradient would cause."""
    moments, sources = np.array([log_gap, log_gap**2]), {}
    for name, reach in (("edge", _EDGE), ("rim", _RIM)):
        mean, square = smooth(moments, reach)
        sources[name] = np.maximum(square - mean**2, 0)
    steepness = slope(log_gap, 1.5)
    gentle = average_locally(steepness, (steepness < _GENTLE_SLOPE).astype(f32), 5)
    return sources | {"slope": gentle**2}


def _compute_likelihood_ratio(speckle: DetrendedSpeckle, first: Array, second: Array) -> Array:
    """Return each block's log-likelihood ratio of two models, each a log gap and a log omega."""
    cells, (log_gap, log_omega) = speckle.cells, np.stack([first, second], axis=1)
    m = approximate_shapes(np.exp(log_gap))
    of_shape = shape_likelihood(m) - m * speckle.gap
    own = cells.intensity / speckle.omega + np.log(speckle.omega)
    of_omega = m * (own - cells.intensity * np.exp(-log_omega) - log_omega)
    likelihoods = speckle.slices * of_shape + of_omega
    return cells.count * (likelihoods[0] - likelihoods[1]) / cells.per_gap


def _measure_overdispersion(speckle: DetrendedSpeckle, log_gap: Array) -> Array:
    """Return the ratio, at least 1, of the gap's observed variance to that of Nakagami speckle.

    It exceeds 1 where texture and side lobes correlate samples over more than a resolution cell.
    """
    gap, weight = np.exp(log_gap), speckle.weight
    residual = blur(weight * (speckle.gap / gap - 1), _EXCESS_TILE)
    expected = blur(weight * log_gap_variances(gap), 1.1) / f32(4 * math.pi * _EXCESS_TILE**2)
    observed, expected = blur(np.array([residual**2, expected]), _EXCESS_REACH)
    return np.clip(observed / (expected + TINY), f32(1), f32(100))
