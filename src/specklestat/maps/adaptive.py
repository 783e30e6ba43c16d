"""The adaptive Nakagami map: brightness taken out, then m pooled as widely as edges allow.

docs/adaptive.md derives it. Its constants were set on simulated scans, and scripts/calibrate.py
shows what each does to the error and to the coverage of the intervals. Lengths are in blocks.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import (
    TINY,
    blur,
    gate,
    guided_sums,
    level_variance,
    local_mean,
    potts_sides,
    slope,
    smooth,
)
from specklestat.maps.cells import Detrended
from specklestat.signal.samples import Envelope
from specklestat.stats.noise import correct_log_gap
from specklestat.stats.shape import (
    log_gap_variances,
    quick_shapes,
    shape_likelihood,
    shape_slopes,
)

# Differences beyond which two blocks are never pooled: in log gap, and in log intensity.
SAME_GAP, SAME_BRIGHTNESS = 0.24, 1.8
_WIDEST_LEVEL = 5  # a standard deviation of 18 blocks
_GUIDE_LEVEL, _EXCESS_LEVEL = 4, 3  # from which edges, and overdispersion, are judged
# A narrower level takes over where it differs from the wider by this many standard errors;
# short of that, this share of the difference counts as bias.
_TAKEOVER = {4: (3.0, 0.25), 3: (4.5, 0.04)}
# What each source adds to the variance of log gap, as `scripts/calibrate.py errors` fits it.
ERROR_WEIGHTS = {
    "sampling": 0.5,  # of a level's variance
    "edge": 0.65,  # of the variance of log gap within a block's reach, for an edge's place
    "rim": 0.015,  # of the same within `_RIM`, which the beam and the brightness mix
    "slope": 75.0,  # of a gentle slope's square, for its place
    "reflectors": 11.0,  # of their share, squared: in sparse tissue they may be its own scatterers
}
_REFLECTOR_REACH = 10
_EDGE, _RIM = 0.75, 2.5
_GENTLE_SLOPE = 0.03  # in log gap a block; a steeper one is an edge
_PRIOR_SAMPLES = 8  # of the plain local mean, which steady a neighbourhood with no others
_SHARP_EDGE = 0.2  # in log gap; smaller steps are left soft
_OUTLINE_COST = 1.2  # of a block of edge in the sketch, in standard deviations of one sample
_ON_BRIGHTNESS_EDGE = 0.4  # the share of that cost where the brightness has an edge too
_BORDER_COST = 0.7  # the power by which it rises at the frame's border, where a region saves rim
_CHANGE_VARIANCE = 0.6  # of the difference between two levels, as a share of the narrower's
_KERNEL_VARIANCE = 1.1  # of a pooled mean, over that under a Gaussian kernel of the same width
_SIDE_TILT, _MOST_TILT = 10, 0.35  # how strongly an edge's two sides favour extremes of log gap
_SIDE_REACH, _VOTE_BLUR, _NEIGHBOUR_BLUR = 1.8, 0.7, 0.9
_VOTE_LIMIT = 4  # in log-likelihood: no single block may argue more
_EXCESS_TILE, _EXCESS_REACH = 1.5, 10  # blurs: of the residuals, and of their variance


@dataclass(frozen=True)
class Pooled:
    """The log of the gap in each block, and its variance."""

    log_gap: Array
    variance: Array
    excess: Array  # the overdispersion that the variance includes
    guide: Array  # the log gap whose edges were kept


class _Level(NamedTuple):
    log_gap: Array
    variance: Array


def adaptive_m(frame: Envelope) -> Array:
    """The map of m alone."""
    speckle = Detrended.of_frame(frame)
    return speckle.cells.on_samples(_block_maps(speckle, pooled_gap(speckle))[:1], frame)[0]


def maps_on_frame(frame: Envelope, speckle: Detrended, pooled: Pooled) -> list[Array]:
    """m, omega (at the frame's unit scale) and the standard error of m."""
    # One by one, so that a map which is kept does not hold the others in memory.
    return [speckle.cells.on_samples([each], frame)[0] for each in _block_maps(speckle, pooled)]


def _block_maps(speckle: Detrended, pooled: Pooled) -> list[Array]:
    log_gap, spread, omega = pooled.log_gap, np.sqrt(pooled.variance), speckle.omega
    if speckle.cells.noise.any():
        fraction, (k_weight, tail_error) = speckle.noise_share, speckle.lower_tail
        corrected = correct_log_gap(log_gap, fraction, k_weight)
        sampling = correct_log_gap(log_gap + spread, fraction, k_weight) - corrected
        model = correct_log_gap(log_gap, fraction, k_weight + tail_error) - corrected
        log_gap, spread, omega = corrected, np.hypot(sampling, model), omega * (1 - fraction)
    gap = np.exp(log_gap)
    return [quick_shapes(gap), omega, shape_slopes(gap) * spread]


def edge_guide(speckle: Detrended) -> Array:
    """A log gap with sharp edges: sketch them, pool within them, and move them where likeliest."""
    [level] = _levels(speckle, _sketch(speckle), [_GUIDE_LEVEL]).values()
    return _sharpened(speckle, level.log_gap)


def pooled_gap(speckle: Detrended, guide: Array | None = None) -> Pooled:
    """The gap pooled as widely as the edges of a guide allow, by default the frame's own."""
    guide = edge_guide(speckle) if guide is None else guide
    levels = _levels(speckle, guide, [_EXCESS_LEVEL, *_TAKEOVER, _WIDEST_LEVEL])
    excess = _overdispersion(speckle, levels[_EXCESS_LEVEL].log_gap)
    log_gap, variance = levels[_WIDEST_LEVEL].log_gap, levels[_WIDEST_LEVEL].variance * excess
    bias = np.zeros_like(variance)
    for level, (threshold, counted) in _TAKEOVER.items():
        narrower = levels[level]
        own, change = narrower.variance * excess, narrower.log_gap - log_gap
        surprise = smooth(change**2 / (f32(_CHANGE_VARIANCE) * own), 2 ** (level - 2))
        share = gate(surprise / f32(threshold**2))
        log_gap = log_gap + share * change
        # What is left of a change beyond chance is bias, which belongs in the error.
        bias = (bias + np.maximum(surprise - 1, 0) * f32(counted) * own * (1 - share)) * (1 - share)
        variance = variance + share * (own - variance)
    # Overdispersion counts twice, since it reaches beyond the tiles in which it is measured.
    sources = {"sampling": variance * excess, **_placement(log_gap)}
    if (reflectors := speckle.cells.reflectors).any():
        sparseness = np.maximum(np.exp(log_gap) - f32(np.euler_gamma), 0)
        sources["reflectors"] = (smooth(reflectors.astype(f32), _REFLECTOR_REACH) * sparseness) ** 2
    total = sum((f32(ERROR_WEIGHTS[name]) * each for name, each in sources.items()), bias)
    return Pooled(log_gap, total, excess, guide)


def _sketch(speckle: Detrended) -> Array:
    """A first, piecewise flat log gap. Edges come cheaper where the brightness has one."""
    cells, off_edge = speckle.cells, speckle.off_edge
    # On the square root, outlines fall where the likelihoods of the two sides meet.
    root = 2 * np.sqrt(np.maximum(local_mean(speckle.gap, speckle.weight, 1.0), f32(1e-4)))
    discount = f32(_ON_BRIGHTNESS_EDGE) + f32(1 - _ON_BRIGHTNESS_EDGE) * off_edge
    cost = f32(_OUTLINE_COST) * discount * np.sqrt(speckle.broad_gap)
    cost *= np.maximum(blur(cells.count > 0, 2.5), f32(0.3)) ** f32(-_BORDER_COST)
    cost /= np.sqrt(speckle.slices)
    flat = cells.flattened(root, blur(cells.count * off_edge, 1.0), cells.per_gap, cost)
    return 2 * np.log(np.maximum(flat / 2, f32(1e-2)))


def pooling_guides(speckle: Detrended, guide: Array) -> Array:
    """Log gap and brightness, in units of the differences beyond which blocks are not pooled."""
    return np.array([guide / f32(SAME_GAP), speckle.brightness / f32(SAME_BRIGHTNESS)])


def _levels(speckle: Detrended, guide: Array, wanted: list[int]) -> dict[int, _Level]:
    """The gap pooled over ever wider neighbourhoods of similar blocks, at the wanted levels."""
    guides = pooling_guides(speckle, guide)
    one_sample = log_gap_variances(speckle.broad_gap)
    levels = {}
    sums = guided_sums(speckle.gap, speckle.weight, guides, max(wanted))
    for level, (total, weight) in enumerate(sums, 1):
        if level not in wanted:
            continue
        area = f32(4 * math.pi * level_variance(level))
        samples = weight * area + f32(_PRIOR_SAMPLES)
        gap = (total * area + f32(_PRIOR_SAMPLES) * speckle.broad_gap) / samples
        variance = f32(_KERNEL_VARIANCE) * one_sample / samples
        levels[level] = _Level(np.log(np.maximum(gap, f32(1e-4))), variance)
    return levels


def _sharpened(speckle: Detrended, log_gap: Array) -> Array:
    """Each block beside an edge given to the side that explains it best.

    The two sides are soft local extremes. Blocks vote by likelihood, and neighbours sway each
    other as in the mean field of a Potts model.
    """
    fields, weight = np.array([log_gap, np.log(speckle.omega)]), speckle.off_edge
    tilt = _SIDE_TILT * np.clip(log_gap - local_mean(log_gap, weight, 3), -_MOST_TILT, _MOST_TILT)
    low, high = (local_mean(fields, weight * np.exp(sign * tilt), _SIDE_REACH) for sign in (-1, 1))
    step = np.maximum(high[0] - low[0], f32(1e-6))
    vote = (_likelihood(speckle, high) - _likelihood(speckle, low)).clip(-_VOTE_LIMIT, _VOTE_LIMIT)
    before = np.clip(2 * (log_gap - low[0]) / step - 1, -1, 1)
    side = potts_sides(blur(vote, _VOTE_BLUR), before, partial(blur, sigma=_NEIGHBOUR_BLUR))
    return log_gap + gate(step / f32(_SHARP_EDGE)) * (side - before) * step / 2


def _placement(log_gap: Array) -> dict[str, Array]:
    """How much the log gap would change if an edge or a gentle slope lay elsewhere."""
    moments, sources = np.array([log_gap, log_gap**2]), {}
    for name, reach in (("edge", _EDGE), ("rim", _RIM)):
        mean, square = smooth(moments, reach)
        sources[name] = np.maximum(square - mean**2, 0)
    steepness = slope(log_gap, 1.5)
    gentle = local_mean(steepness, (steepness < _GENTLE_SLOPE).astype(f32), 5)
    return sources | {"slope": gentle**2}


def _likelihood(speckle: Detrended, model: Array) -> Array:
    """Each block's log-likelihood under a log gap and log omega, but for a constant."""
    cells, (log_gap, log_omega) = speckle.cells, model
    m = quick_shapes(np.exp(log_gap))
    of_shape = shape_likelihood(m) - m * speckle.gap
    own = cells.intensity / speckle.omega + np.log(speckle.omega)
    of_omega = m * (own - cells.intensity * np.exp(-log_omega) - log_omega)
    return cells.count * (speckle.slices * of_shape + of_omega) / cells.per_gap


def _overdispersion(speckle: Detrended, log_gap: Array) -> Array:
    """How much more the gap scatters than correlated Nakagami speckle would: at least 1.

    Texture and side lobes correlate samples over more than a cell.
    """
    gap, weight = np.exp(log_gap), speckle.weight
    residual = blur(weight * (speckle.gap / gap - 1), _EXCESS_TILE)
    expected = blur(weight * log_gap_variances(gap), 1.1) / f32(4 * math.pi * _EXCESS_TILE**2)
    observed, expected = blur(np.array([residual**2, expected]), _EXCESS_REACH)
    return np.clip(observed / (expected + TINY), f32(1), f32(100))
