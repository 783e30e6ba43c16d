"""The adaptive Nakagami map: brightness taken out, then m pooled as widely as edges allow."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specklestat.compiled import Array, f32
from specklestat.distributions.shape import log_gap_variances, quick_shapes, shape_slopes
from specklestat.maps.cells import Cells, Detrended
from specklestat.signal.frame import Frame
from specklestat.signal.smoothing import (
    TINY,
    blur,
    gate,
    guided_sums,
    level_variance,
    local_mean,
    slope,
    smooth,
)

# Differences beyond which two blocks are never pooled: in log gap, and in log intensity.
_SAME_GAP, _SAME_BRIGHTNESS = 0.24, 1.8
_WIDEST_LEVEL = 5  # a standard deviation of 18 blocks
# A narrower level takes over where it differs from the wider by this many standard errors;
# short of that, this share of the difference counts as bias. Both were set on simulations.
_TAKEOVER = {4: (3.0, 0.25), 3: (4.5, 0.04)}
_CALIBRATION = 0.72  # of a level's variance; set so that errors cover on simulations
_GENTLE_SLOPE = 0.03  # in log gap a block; a steeper one is an edge
_PRIOR_SAMPLES = 8  # of the plain local mean, which steady a neighbourhood with no others
_SHARP_EDGE = 0.2  # in log gap; smaller steps are left soft


@dataclass(frozen=True)
class Pooled:
    """The log of the gap in each block, and its variance."""

    log_gap: Array
    variance: Array
    excess: Array  # the overdispersion that the variance includes


class _Level(NamedTuple):
    log_gap: Array
    variance: Array


def adaptive_maps(frame: Frame) -> Array:
    """m, omega (at the frame's unit scale) and the standard error of m, stacked."""
    speckle = Detrended.of(Cells.of(frame))
    return maps_on_frame(frame, speckle, pooled_gap(speckle))


def maps_on_frame(frame: Frame, speckle: Detrended, pooled: Pooled) -> Array:
    """The three maps, from blocks to samples."""
    gap = np.exp(pooled.log_gap)
    error = shape_slopes(gap) * np.sqrt(pooled.variance)
    planes = speckle.cells.trimmed(np.array([quick_shapes(gap), speckle.omega, error]))
    return speckle.cells.blocks.interpolate(planes, frame)


def pooled_gap(speckle: Detrended) -> Pooled:
    """Sketch the edges, pool within them, move them to their likeliest place, and pool again."""
    first = _levels(speckle, _sketch(speckle), _WIDEST_LEVEL - 1)[-1]
    levels = _levels(speckle, _sharpened(speckle, first.log_gap), _WIDEST_LEVEL)
    excess = _overdispersion(speckle, levels[2].log_gap)
    log_gap, variance = levels[-1].log_gap, levels[-1].variance * excess
    bias = np.zeros_like(variance)
    for level, (threshold, counted) in _TAKEOVER.items():
        narrower = levels[level - 1]
        own, change = narrower.variance * excess, narrower.log_gap - log_gap
        surprise = smooth(change**2 / (f32(0.6) * own), 2 ** (level - 2))
        share = gate(surprise / f32(threshold**2))
        log_gap = log_gap + share * change
        # What is left of a change beyond chance is bias, which belongs in the error.
        bias = (bias + np.maximum(surprise - 1, 0) * f32(counted) * own * (1 - share)) * (1 - share)
        variance = variance + share * (own - variance)
    return Pooled(log_gap, f32(_CALIBRATION) * variance + bias + _shift_doubt(log_gap), excess)


def _sketch(speckle: Detrended) -> Array:
    """A first, piecewise flat log gap. Edges come cheaper where the brightness has one."""
    cells, calm = speckle.cells, speckle.calm
    # On the square root, outlines fall where the likelihoods of the two sides meet.
    root = 2 * np.sqrt(np.maximum(local_mean(speckle.gap, speckle.weight, 1.0), f32(1e-4)))
    cost = f32(1.2) * (f32(0.4) + f32(0.6) * calm) * np.sqrt(speckle.broad_gap)
    cost *= np.maximum(blur(cells.count > 0, 2.5), f32(0.3)) ** f32(-0.7)  # a border saves rim
    flat = cells.flattened(root, blur(cells.count * calm, 1.0), cells.per_gap, cost)
    return 2 * np.log(np.maximum(flat / 2, f32(1e-2)))


def _levels(speckle: Detrended, guide: Array, count: int) -> list[_Level]:
    """The gap pooled over each of `count` ever wider neighbourhoods of similar blocks."""
    guides = np.array([guide / f32(_SAME_GAP), speckle.cartoon / f32(_SAME_BRIGHTNESS)])
    one_sample = log_gap_variances(speckle.broad_gap)
    levels = []
    for level, (total, weight) in enumerate(
        guided_sums(speckle.gap, speckle.weight, guides, count), 1
    ):
        area = f32(4 * math.pi * level_variance(level))
        samples = weight * area + f32(_PRIOR_SAMPLES)
        gap = (total * area + f32(_PRIOR_SAMPLES) * speckle.broad_gap) / samples
        levels.append(_Level(np.log(np.maximum(gap, f32(1e-4))), f32(1.1) * one_sample / samples))
    return levels


def _sharpened(speckle: Detrended, log_gap: Array) -> Array:
    """Each block beside an edge given to the side that explains it best.

    The two sides are soft local extremes. Blocks vote by likelihood, and neighbours sway each
    other as in the mean field of a Potts model.
    """
    fields = np.array([log_gap, np.log(speckle.omega)])
    tilt = 10 * np.clip(log_gap - local_mean(log_gap, speckle.calm, 3), -0.35, 0.35)
    low, high = (local_mean(fields, speckle.calm * np.exp(sign * tilt), 1.8) for sign in (-1, 1))
    step = np.maximum(high[0] - low[0], f32(1e-6))
    vote = blur(np.clip(_likelihood(speckle, high) - _likelihood(speckle, low), -4, 4), 0.7)
    before = side = np.clip(2 * (log_gap - low[0]) / step - 1, -1, 1)
    for _ in range(5):
        side = np.tanh((vote + 4 * blur(side, 0.9)) / 2)
    return log_gap + gate(step / f32(_SHARP_EDGE)) * (side - before) * step / 2


def _shift_doubt(log_gap: Array) -> Array:
    """The variance from misplacing an edge by part of a block, or a gentle slope by five."""
    mean, square = smooth(np.array([log_gap, log_gap**2]), 0.75)
    steepness = slope(log_gap, 1.5)
    gentle = local_mean(steepness, (steepness < _GENTLE_SLOPE).astype(f32), 5)
    return f32(0.4) * np.maximum(square - mean**2, 0) + (5 * gentle) ** 2


def _likelihood(speckle: Detrended, model: Array) -> Array:
    """Each block's log-likelihood under a log gap and log omega, but for a constant."""
    cells, (log_gap, log_omega) = speckle.cells, model
    m = quick_shapes(np.exp(log_gap))
    of_shape = f32(0.5) * np.log(m) - 1 / (12 * m + 1) - m * speckle.gap  # by Stirling's series
    own = cells.intensity / speckle.omega + np.log(speckle.omega)
    of_omega = m * (own - cells.intensity * np.exp(-log_omega) - log_omega)
    return cells.count * (of_shape + of_omega) / cells.per_gap


def _overdispersion(speckle: Detrended, log_gap: Array) -> Array:
    """How much more the gap scatters than correlated Nakagami speckle would: at least 1.

    Texture and side lobes correlate samples over more than a cell.
    """
    gap, weight = np.exp(log_gap), speckle.weight
    residual = blur(weight * (speckle.gap / gap - 1), 1.5)
    expected = blur(weight * log_gap_variances(gap), 1.1) / f32(4 * math.pi * 1.5**2)
    observed, expected = blur(np.array([residual**2, expected]), 10)
    return np.maximum(observed / (expected + TINY), f32(1))
