"""Segmentation of the regions in which two registered scans differ significantly.

A region is found as a peak of the smoothed difference, and is then segmented with a Potts model.
Lengths are in blocks.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, special

from specklestat.changes.block_image import DECIBELS, BlockImage, combine_weights
from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.morphology import (
    fill_holes,
    find_bounding_box,
    keep_largest_component,
)
from specklestat.core.kernels.smoothing import TINY, assign_sides, blur, smooth
from specklestat.stats.shape import log_gap_variances

GAP, BRIGHTNESS = 0, 1  # The two channels of a difference.
# Smaller changes are not reported: 13% in m, and 1.5 dB in brightness.
LEAST_CHANGE = np.array([0.15, 1.5 / DECIBELS])
_SCALES = (2.5, 4.0, 7.0)  # The Gaussian blurs under which a region is sought.
_CANDIDATE, _ACCEPTED = 4.7, 6.5  # Standard errors to examine a peak, and to accept its region.
_SMALLEST_REGION, _MOST_CANDIDATES = 25, 12
_MOTION_ERROR = 3  # How far a structure may move unnoticed, also through the plane of the scan.
_ROUNDS = 4
_UNSEEN_VOTE = 0.5  # Against a block without echo, so that a region does not spread into it.
_VOTE_LIMIT = 3.0  # The greatest log-likelihood ratio that one block may contribute.
_EDGE_VOTE = 0.4  # The least share of its weight that a block on an edge keeps.
_INERTIA = 0.2  # The mean log-likelihood ratio that moves a block to the other side at once.
_VOTE_BLUR, _NEIGHBOUR_BLUR = 0.8, 2.2
_LEAST_VOTING = 2  # Standard errors that a channel's change needs before it moves the boundary.
_LEAST_EVIDENCE = 1  # Standard errors under the finest blur, for a block to join a candidate.
_EXAMINED_MARGIN = 1.5  # In units of the blur, around a peak that has been examined.


@dataclass(frozen=True)
class BlockDifference:
    """The relative change of each block's gap, and the change of its brightness."""

    values: Array
    weights: Array  # The inverse of their variance where nothing has changed.
    vote_weights: Array  # The same for moving a boundary, where edges keep some weight.
    from_mean: Array  # The values with the speckle of the earlier scan smoothed away.
    anatomy: Array  # The log gap and the brightness of the earlier scan, without speckle.

    @classmethod
    def of(cls, before: BlockImage, after: BlockImage) -> Self:
        """The difference of two images that are registered and have the same gain."""
        gap = (before.mean_gap + after.mean_gap) / 2
        of_gap = combine_weights(before.gap_weight, after.gap_weight) / log_gap_variances(gap)
        # The slightest error of registration shows at an edge of the anatomy.
        of_brightness = combine_weights(before.brightness_weight, after.brightness_weight)
        return cls(
            np.array([(after.gap - before.gap) / gap, after.brightness - before.brightness]),
            np.array([of_gap, of_brightness * before.off_edge**2]),
            np.array([of_gap, of_brightness * np.maximum(before.off_edge**2, _EDGE_VOTE)]),
            np.array(
                [(after.gap - before.mean_gap) / gap, after.brightness - before.mean_brightness]
            ),
            np.array([np.log(before.mean_gap), before.anatomy]),
        )


@dataclass(frozen=True)
class ChangedRegion:
    """A connected region that differs between the scans. It may be a zone or a shadow."""

    membership: Array  # For each block, from -1 (outside) to 1 (inside).
    change: Array  # The mean of each channel of the difference.

    @property
    def inside(self) -> Array:
        """The blocks of the region."""
        return self.membership > 0


def measure_dispersion(difference: BlockDifference, unchanged: Array) -> Array:
    """For each scale and channel, the scatter of the difference over that of pure speckle.

    Living tissue never returns exactly to where it was, so standard errors are multiplied by this.
    """
    dispersions = []
    for scale in _SCALES:
        _, scores = _smooth_difference(difference.values, difference.weights * unchanged, scale)
        # The lower quartile is used because regions that are not yet known may fill half the frame.
        quartile = np.quantile(np.abs(scores[:, unchanged]), 0.25, axis=1)
        scatter = quartile / special.ndtri((1 + 0.25) / 2)
        own_uncertainty = scale / _SCALES[-1]
        dispersions.append(np.sqrt(np.maximum(scatter**2 - own_uncertainty, 1)))
    return np.array(dispersions)


def find_regions(difference: BlockDifference, dispersion: Array) -> list[ChangedRegion]:
    """The regions that have changed, starting with the most significant."""
    weights, regions = difference.weights, []
    free = np.ones(weights.shape[1:], bool)
    examined = weights[BRIGHTNESS] <= 0
    means, scores = _score_blocks(difference.values, weights, dispersion)
    for _ in range(_MOST_CANDIDATES):
        strength = np.linalg.norm(scores, axis=1) * ~examined
        which, row, column = np.unravel_index(strength.argmax(), strength.shape)
        if strength[which, row, column] < _CANDIDATE:
            break
        # The candidate is where the change is like that at the peak, and at least half as large.
        direction = (scores[which, :, row, column] ** 2)[:, None, None]
        relative = means[which] / (means[which, :, row, column, None, None] + 1e-9)
        is_alike = ((relative - 0.5) * direction).sum(axis=0) > 0
        is_evident = np.linalg.norm(scores[0], axis=0) > _LEAST_EVIDENCE
        is_alike &= is_evident & free
        is_alike[row, column] = True
        parts = ndimage.label(is_alike)[0]
        candidate = parts == parts[row, column]
        region = _segment(difference, candidate, free, dispersion.max(axis=0))
        if region is None:
            examined |= _dilate(candidate, _EXAMINED_MARGIN * _SCALES[which])
            continue
        regions.append(region)
        free &= ~region.inside
        examined |= _dilate(region.inside, _SCALES[0])
        examined[row, column] = True
        means, scores = _score_blocks(difference.values, weights * free, dispersion)
    return regions


def _smooth_difference(values: Array, weights: Array, scale: float) -> tuple[Array, Array]:
    """The weighted local mean of each channel, and that mean in standard errors of speckle."""
    total, weight = blur(values * weights, scale), blur(weights, scale)
    error = np.sqrt(blur(weights, scale / np.sqrt(2)) / (4 * np.pi * scale**2))
    return total / (weight + TINY), total / (error + 1e-6)


def _score_blocks(values: Array, weights: Array, dispersion: Array) -> tuple[Array, Array]:
    """The local means and their z scores, as (scale, channel, row, column)."""
    smoothed = np.array([_smooth_difference(values, weights, scale) for scale in _SCALES])
    means, scores = smoothed.swapaxes(0, 1)
    matters = np.abs(means) > 0.5 * LEAST_CHANGE[:, None, None]
    return means, scores * matters / dispersion[..., None, None].astype(f32)


def _dilate(inside: Array, distance: float) -> Array:
    box, near = find_bounding_box(inside, math.ceil(distance)), np.zeros_like(inside)
    near[box] = ndimage.distance_transform_edt(~inside[box]) < distance
    return near


def _segment(
    difference: BlockDifference, inside: Array, free: Array, dispersion: Array
) -> ChangedRegion | None:
    """Alternately measure a candidate's change and move its boundary, and then test it."""
    weights = difference.weights * free

    def measure() -> tuple[Array, Array]:
        own = weights[:, inside]
        weight = own.sum(axis=1) + TINY
        mean = (difference.values[:, inside] * own).sum(axis=1) / weight
        return mean, dispersion / np.sqrt(weight)

    for _ in range(_ROUNDS):
        mean, error = measure()
        step = (mean * (np.abs(mean) > _LEAST_VOTING * error))[:, None, None].astype(f32)
        votes = (2 * difference.vote_weights * step * (difference.from_mean - step / 2)).sum(axis=0)
        votes = blur(np.clip(votes, -_VOTE_LIMIT, _VOTE_LIMIT), _VOTE_BLUR)
        votes[difference.vote_weights[BRIGHTNESS] <= 0] = -_UNSEEN_VOTE
        votes[~free] = -_VOTE_LIMIT
        # The Potts model moves a boundary slowly, so clear evidence first overrules the start.
        start = np.sign(blur(votes, _SCALES[0]) + np.where(inside, _INERTIA, -_INERTIA))
        sides = assign_sides(votes, start.astype(f32), _average_neighbours)
        inside = fill_holes(keep_largest_component(sides > 0, inside)) & free
        if inside.sum() < _SMALLEST_REGION:
            return None
    mean, error = measure()
    beyond_motion = np.abs(mean) - _bound_motion_effect(difference.anatomy, weights, inside)
    significance = np.maximum(beyond_motion, 0) / error * (np.abs(mean) > LEAST_CHANGE)
    if np.linalg.norm(significance) < _ACCEPTED:
        return None
    return ChangedRegion(np.where(inside, np.abs(sides), -np.abs(sides)), mean)


def _bound_motion_effect(anatomy: Array, weights: Array, inside: Array) -> Array:
    """The most that a small movement of the anatomy could change each channel's mean in a region.

    It is large for a thin region on a strong edge, such as the surface of a bone, and small for a
    wide region.
    """
    rows, columns = np.nonzero(inside)
    padded = np.pad(anatomy, [(0, 0), (_MOTION_ERROR,) * 2, (_MOTION_ERROR,) * 2], "edge")
    offsets = range(0, 2 * _MOTION_ERROR + 1, _MOTION_ERROR)
    moved = np.array([padded[:, rows + i, columns + j] for i in offsets for j in offsets])
    shares = weights[:, inside] / (weights[:, inside].sum(axis=1, keepdims=True) + TINY)
    return np.abs(((moved - anatomy[:, inside]) * shares).sum(axis=2)).max(axis=0)


def _average_neighbours(sides: Array) -> Array:
    """A blur that does not shrink convex shapes."""
    once = smooth(sides, _NEIGHBOUR_BLUR)
    return 2 * once - smooth(once, _NEIGHBOUR_BLUR)
