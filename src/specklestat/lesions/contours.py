"""Statistical contours in raw echo, on the grid of blocks.

Level sets of m or of intensity give first guesses at lesions. A maximum-likelihood fit then moves
an outline to the most likely border between two Nakagami tissues.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, Box
from specklestat.core.kernels.morphology import (
    fill_holes,
    find_bounding_box,
    keep_largest_component,
)
from specklestat.core.kernels.smoothing import (
    assign_sides,
    average_locally,
    blur,
    measure_step_height,
    smooth,
)
from specklestat.lesions.echo_channels import remove_gain
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.stats.shape import MIN_GAP, shape_of_gap

# Lengths and areas are in blocks.
MIN_AREA = 30
_MAX_AREA_FRACTION = 0.6
_MAX_LEVEL_SETS = 20
# The smallest steps worth following: in the log of the gap (12% in m), and in log intensity (1 dB).
_GAP_STEP, _INTENSITY_STEP = 0.13, 0.24
_LEVEL_SPACING, _MAX_LEVELS = 0.6, 40  # The spacing is in units of those steps.
_STEEPNESS_BLUR, _RIM_BLUR = 1.3, 0.6
_NO_RIM = 1e-6  # Rounding leaves this much of the blur far from any rim.

BAND = 7  # The width of the bands on either side of an outline that are compared.
_ROUNDS = 4
_VOTE_LIMIT = 3.0  # The largest log-likelihood ratio of one block, such as a bright reflector.
_SOFT_EDGE = 4  # The distance beyond the outline at which the probability becomes 0.
_ON_EDGE_WEIGHT = 0.05  # The beam blurs an edge, so the blocks on it describe neither side.
_SCORING_STEPS = 4  # The iterations of Fisher scoring in the regression.
_MAX_RATIO = 10  # The regression limits a block's intensity to this multiple of the fitted value.
_VOTE_BLUR, _NEIGHBOURHOOD, _SHARPENING = 0.8, 1.6, 0.7


def find_level_sets(log_gap: Array, brightness: Array, present: Array) -> Iterator[Array]:
    """Yield closed level sets with a steep rim, the most distinct first and without repeats."""
    fields = log_gap / _GAP_STEP, remove_gain(brightness, present) / _INTENSITY_STEP
    found = [entry for field in fields for entry in _find_steep_sets(field, present)]
    given: list[Array] = []
    for _, labels, label in sorted(found, key=lambda entry: -entry[0]):
        inside = labels == label
        if not any(_is_repeat(inside, other) for other in given):
            given.append(inside)
            yield fill_holes(inside)
            if len(given) == _MAX_LEVEL_SETS:
                return


def _is_repeat(first: Array, second: Array) -> bool:
    return bool(2 * np.count_nonzero(first & second) >= np.count_nonzero(first | second))


def _find_steep_sets(field: Array, present: Array) -> Iterator[tuple[float, Array, int]]:
    """Yield (score, labels, label) for each connected level set whose rim rises by at least 1."""
    field = np.where(present, field, average_locally(field, present, 2))
    steepness = np.sqrt(measure_step_height(field, _STEEPNESS_BLUR))
    low, high = np.quantile(field[present], [0.001, 0.999])
    levels = int(np.clip((high - low) / _LEVEL_SPACING, 2, _MAX_LEVELS))
    largest = _MAX_AREA_FRACTION * np.count_nonzero(present)
    for threshold in np.linspace(low, high, levels + 1)[1:-1]:
        side = field > threshold
        labels, count = _label_both_sides(side, present)
        rim = np.abs(blur(side, _RIM_BLUR) - side)
        on_rim = np.flatnonzero(rim > _NO_RIM)
        owners, rim, steep = (each.ravel()[on_rim] for each in (labels, rim, steepness))
        length, rise = (np.bincount(owners, each, count + 1) for each in (rim, rim * steep))
        area, height = np.bincount(labels.ravel()), (rise / np.maximum(length, 1e-9)) ** 2
        fit = (area >= MIN_AREA) & (area <= largest) & (height > 1)
        for label in np.flatnonzero(fit[1:]) + 1:
            yield height[label] * area[label] ** 0.25, labels, int(label)


def _label_both_sides(side: Array, present: Array) -> tuple[Array, int]:
    """Label the connected parts on both sides of a level, and count them."""
    (above, first), (below, second) = (ndimage.label(each & present) for each in (side, ~side))
    return above + below + first * (below > 0), first + second


def fit_outline(speckle: DetrendedSpeckle, start: Array, allowed: Array) -> Array | None:
    """Compute the probability that each block lies in the region that evolves from `start`.

    The fit alternates between modelling the two sides and moving the outline. It ignores blocks
    outside `allowed`, and returns None if the region vanishes.
    """
    box = find_bounding_box(start, 2 * BAND)
    inside, weight = start[box], (speckle.cells.count / speckle.cells.per_gap * allowed)[box]
    for _ in range(_ROUNDS):
        distance = signed_distance(inside)
        if min(np.count_nonzero(weight[part]) for part in (inside, ~inside)) < MIN_AREA / 2:
            return None
        votes = _compute_votes(speckle, box, distance, weight)
        side = _smooth_sides(np.where(np.abs(distance) < BAND, votes, -np.sign(distance)), inside)
        inside = fill_holes(keep_largest_component(side > 0, inside))
        if not inside.any():
            return None
    if inside.all():
        return None
    soft = smooth(np.where(inside, np.abs(side), -np.abs(side)), 1.0)
    probability = np.zeros(start.shape, np.float32)
    probability[box] = (1 + soft) / 2 * (signed_distance(inside) < _SOFT_EDGE)
    return probability


def outline_in_map(log_gap: Array, start: Array) -> Array | None:
    """Outline a region where a map is midway between the two sides of `start`, if they differ."""
    distance = signed_distance(start)
    ring = (distance > 2) & (distance < BAND)
    if not ring.any():
        return None
    within, around = np.median(log_gap[start]), np.median(log_gap[ring])
    if abs(within - around) < _GAP_STEP:
        return None
    share = np.clip((log_gap - around) / (within - around), 0, 1) * (distance < BAND)
    inside = fill_holes(keep_largest_component(share > 0.5, start))
    return np.where(inside, np.maximum(share, 0.6), np.minimum(share, 0.4) * (distance < BAND))


def signed_distance(inside: Array) -> Array:
    """Compute the distance of each element from the outline. It is negative inside."""
    edt = ndimage.distance_transform_edt
    return np.where(inside, 0.5 - edt(inside), edt(~inside) - 0.5)


def _compute_votes(speckle: DetrendedSpeckle, box: Box, distance: Array, weight: Array) -> Array:
    """Compute each block's log-likelihood ratio of lying inside to lying outside."""
    intensity, spread = speckle.cells.intensity[box], speckle.cells.spread[box]
    away = np.abs(distance)
    trusted = weight * (away < BAND) * np.where(away < 1, _ON_EDGE_WEIGHT, 1) + 1e-9
    inside = distance < 0
    outside_level, contrast = _fit_intensity(intensity, trusted, inside)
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


def _fit_intensity(intensity: Array, weight: Array, inside: Array) -> tuple[Array, float]:
    """Fit log omega as a quadratic surface plus a step, by Gamma regression. Return the two."""
    z, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in inside.shape), indexing="ij")
    design = np.array([np.ones_like(z), z, x, z * z, x * x, z * x, inside]).reshape(7, -1)
    used = np.flatnonzero(weight > 1e-6)
    terms, values, weights = design[:, used], intensity.ravel()[used], weight.ravel()[used]
    solve = np.linalg.pinv((terms * weights) @ terms.T) @ (terms * weights)
    fit = solve @ np.log(values)
    for _ in range(_SCORING_STEPS):
        fit += solve @ (np.minimum(values * np.exp(-fit @ terms), _MAX_RATIO) - 1)
    level = np.log(values)
    surface = np.clip(fit[:-1] @ design[:-1], level.min() - 5, level.max() + 5)
    return surface.reshape(inside.shape), float(fit[-1])


def _smooth_sides(votes: Array, inside: Array) -> Array:
    """Compute each block's side, from -1 to 1, by the mean-field approximation of a Potts model.

    Neighbours are weighted by a difference of Gaussians. That smooths the outline without shrinking
    a small region, as a penalty on the outline's length would.
    """

    def neighbours(side: Array) -> Array:
        near = smooth(side, _NEIGHBOURHOOD)
        return (1 + _SHARPENING) * near - _SHARPENING * smooth(near, _NEIGHBOURHOOD)

    return assign_sides(blur(votes, _VOTE_BLUR), np.where(inside, 1.0, -1.0), neighbours)
