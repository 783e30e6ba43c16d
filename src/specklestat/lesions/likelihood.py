"""The likeliest outline between two tissues, each with its own m and its own level."""

import math

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, Box
from specklestat.core.kernels.parts import box_round, filled, largest_part
from specklestat.core.kernels.smoothing import blur, potts_sides, smooth
from specklestat.lesions.level_sets import GAP_STEP, SMALLEST_AREA
from specklestat.maps.cells import Detrended
from specklestat.stats.shape import MIN_GAP, shape_of_gap

BAND = 7  # blocks to either side of an outline that are compared
_ROUNDS = 4
_VOTE_LIMIT = 3.0  # no single block, such as a bright speck, may argue more than this
_SOFT_EDGE = 4  # blocks beyond the outline that keep some chance
_ON_EDGE_WEIGHT = 0.05  # the beam blurs an edge, so blocks on it describe neither side
_SCORING_STEPS, _BRIGHTEST = 4, 10  # of the regression, and the ratio to which it limits a block
_VOTE_BLUR, _NEIGHBOURHOOD, _SHARPENING = 0.8, 1.6, 0.7  # blocks, blocks, and a share


def fitted_outline(speckle: Detrended, start: Array, allowed: Array) -> Array | None:
    """The chance that each block lies in the region that grows from `start`; None if it vanishes.

    It alternates between modelling both sides and moving the outline. Blocks outside `allowed`
    are ignored.
    """
    box = box_round(start, 2 * BAND)
    inside, weight = start[box], (speckle.cells.count / speckle.cells.per_gap * allowed)[box]
    for _ in range(_ROUNDS):
        distance = signed_distance(inside)
        if min(np.count_nonzero(weight[part]) for part in (inside, ~inside)) < SMALLEST_AREA / 2:
            return None
        votes = _votes(speckle, box, distance, weight)
        side = _settled(np.where(np.abs(distance) < BAND, votes, -np.sign(distance)), inside)
        inside = filled(largest_part(side > 0, inside))
        if not inside.any():
            return None
    if inside.all():
        return None
    soft = smooth(np.where(inside, np.abs(side), -np.abs(side)), 1.0)
    chance = np.zeros(start.shape, np.float32)
    chance[box] = (1 + soft) / 2 * (signed_distance(inside) < _SOFT_EDGE)
    return chance


def outline_in_map(log_gap: Array, start: Array) -> Array | None:
    """The same chance, from where a map is midway between the sides of `start`, if they differ."""
    distance = signed_distance(start)
    ring = (distance > 2) & (distance < BAND)
    if not ring.any():
        return None
    within, around = np.median(log_gap[start]), np.median(log_gap[ring])
    if abs(within - around) < GAP_STEP:
        return None
    share = np.clip((log_gap - around) / (within - around), 0, 1) * (distance < BAND)
    inside = filled(largest_part(share > 0.5, start))
    return np.where(inside, np.maximum(share, 0.6), np.minimum(share, 0.4) * (distance < BAND))


def signed_distance(inside: Array) -> Array:
    """In blocks from the outline, negative inside."""
    edt = ndimage.distance_transform_edt
    return np.where(inside, 0.5 - edt(inside), edt(~inside) - 0.5)


def _votes(speckle: Detrended, box: Box, distance: Array, weight: Array) -> Array:
    """Each block's log-likelihood for inside against outside."""
    intensity, spread = speckle.cells.intensity[box], speckle.cells.spread[box]
    away = np.abs(distance)
    trusted = weight * (away < BAND) * np.where(away < 1, _ON_EDGE_WEIGHT, 1) + 1e-9
    inside = distance < 0
    outside_level, contrast = _brightness_model(intensity, trusted, inside)
    gaps = speckle.gap[box]
    off_edge = trusted * speckle.off_edge[box]
    shapes = shape_of_gap(
        [max(np.average(gaps[p], weights=off_edge[p]), MIN_GAP) for p in (inside, ~inside)]
    )
    likelihoods = []
    for m, level in zip(shapes, (outside_level + contrast, outside_level), strict=True):
        log_ratio = np.log(intensity) - level
        likelihoods.append(
            m * (math.log(m) + log_ratio - spread - np.exp(log_ratio)) - special.gammaln(m)
        )
    return np.clip(weight * (likelihoods[0] - likelihoods[1]), -_VOTE_LIMIT, _VOTE_LIMIT)


def _brightness_model(intensity: Array, weight: Array, inside: Array) -> tuple[Array, float]:
    """Log omega as a quadratic surface plus a step, by Gamma regression: the surface, the step."""
    z, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in inside.shape), indexing="ij")
    design = np.array([np.ones_like(z), z, x, z * z, x * x, z * x, inside]).reshape(7, -1)
    used = np.flatnonzero(weight > 1e-6)
    terms, values, weights = design[:, used], intensity.ravel()[used], weight.ravel()[used]
    solve = np.linalg.pinv((terms * weights) @ terms.T) @ (terms * weights)
    fit = solve @ np.log(values)
    for _ in range(_SCORING_STEPS):
        fit += solve @ (np.minimum(values * np.exp(-fit @ terms), _BRIGHTEST) - 1)
    level = np.log(values)
    surface = np.clip(fit[:-1] @ design[:-1], level.min() - 5, level.max() + 5)
    return surface.reshape(inside.shape), float(fit[-1])


def _settled(votes: Array, inside: Array) -> Array:
    """Each block's side, from -1 to 1, in the mean field of a Potts model.

    Neighbours weigh through a Gaussian less a wider one, which smooths an outline without
    shrinking a small region as a cost on its length would.
    """

    def neighbours(side: Array) -> Array:
        near = smooth(side, _NEIGHBOURHOOD)
        return (1 + _SHARPENING) * near - _SHARPENING * smooth(near, _NEIGHBOURHOOD)

    return potts_sides(blur(votes, _VOTE_BLUR), np.where(inside, 1.0, -1.0), neighbours)
