"""Where two registered views differ beyond chance."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from specklestat.changes.registration import UNRELATED, BlockView
from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.parts import box_round, filled, largest_part
from specklestat.core.kernels.smoothing import TINY, blur, local_mean, potts_sides, smooth
from specklestat.stats.shape import log_gap_variances

_SCALES = (2.5, 4.0, 7.0)  # blocks: the blurs under which a zone is looked for
_NEEDED, _KEPT = 4.7, 6.5  # standard errors: to look at a place, and to keep its outlined zone
_LEAST_CHANGE = np.array([0.15, 0.35])  # that is reported: of m by 13%, of brightness by 1.5 dB
_MOST_SPREAD = 4.5  # real frames of one breathing liver gave up to 3, and other anatomy 5 and more
_SMALLEST_ZONE, _MOST_ZONES = 25, 8
_ROUNDS = 4
_VOTE_LIMIT, _SWAY = 3.0, 2.2  # of one block's log-likelihood; the blur of the blocks that sway it
_VOTE_BLUR, _GAIN_BLUR = 0.8, 3  # blocks
_LEAST_VOTING = (
    2  # standard errors, for a zone's change in gap or in brightness to move its outline
)
_TRIED_MARGIN = 1.5  # blurs round a place that was looked at
_OUTLIER = 3  # median residuals, at which a block has no say in the gain


@dataclass(frozen=True)
class Difference:
    """The change of each block, in gap and in brightness, as a share of their mean level."""

    values: Array
    weights: Array  # the inverse of their variance where nothing changed
    against_map: Array  # the values with the first view's speckle smoothed away

    @classmethod
    def of(cls, before: BlockView, after: BlockView, gain: Array) -> "Difference":
        """`gain` is the second view's over the first's."""
        gap = (before.pooled_gap + after.pooled_gap) / 2
        levels = np.array([gap, (before.omega + after.omega / gain) / 2])
        second = np.array([after.gap, after.intensity / gain])
        of_gap = _in_series(before.gap_weight, after.gap_weight) / log_gap_variances(gap)
        # The least misregistration shows at an edge of the anatomy.
        of_brightness = (
            _in_series(before.intensity_weight, after.intensity_weight) * before.off_edge**2
        )
        return cls(
            (second - [before.gap, before.intensity]) / levels,
            np.array([of_gap, of_brightness]),
            (second - [before.pooled_gap, before.omega]) / levels,
        )


def _in_series(first: Array, second: Array) -> Array:
    return first * second / (first + second + TINY)


def gain_between(before: BlockView, after: BlockView, unchanged: Array) -> Array:
    """The gain at each row, as a gentle curve through most of the unchanged blocks."""
    weight = _in_series(before.intensity_weight, after.intensity_weight) * unchanged
    first, second = (
        local_mean(view.intensity, weight, _GAIN_BLUR) + TINY for view in (before, after)
    )
    used = np.nonzero(weight[::2, ::2] > 0)
    if len(used[0]) < _SMALLEST_ZONE:
        raise NoDataError(UNRELATED.format("they have hardly any echo in common"))
    rows, ratios = np.linspace(-1, 1, len(weight)), np.log(second / first)[::2, ::2][used]
    depths, off = rows[::2][used[0]], ratios - np.median(ratios)
    for _ in range(_ROUNDS):
        trust = np.maximum(1 - (off / (_OUTLIER * np.median(np.abs(off)) + 1e-6)) ** 2, 0)
        curve = np.linalg.lstsq(np.vander(depths, 3) * trust[:, None], ratios * trust)[0]
        off = ratios - np.polyval(curve, depths)
    return np.exp(np.polyval(curve, np.clip(rows, depths.min(), depths.max())))[:, None].astype(f32)


def changed_zones(difference: Difference) -> Array:
    """For each block, from -1 to 1, how surely it lies in a zone that changed."""
    sides = np.full(difference.values.shape[1:], -1, f32)
    by_scale, spreads = zip(*(_scores(difference, scale) for scale in _SCALES), strict=True)
    scores = np.array(by_scale)
    if np.max(spreads) > _MOST_SPREAD:
        raise NoDataError(UNRELATED.format("they differ everywhere"))
    for _ in range(_MOST_ZONES):
        which, row, column = np.unravel_index(scores.argmax(), scores.shape)
        if (peak := scores[which, row, column]) < _NEEDED:
            break
        parts = ndimage.label(scores[which] > peak / 2)[0]
        tried = parts == parts[row, column]
        zone = _outlined(difference, tried, sides < 0, np.max(spreads, axis=0))
        if zone is not None:
            sides, tried = np.maximum(sides, zone), tried | (zone > 0)
        scores[:, _near(tried, _TRIED_MARGIN * _SCALES[which])] = 0
    return sides


def _scores(difference: Difference, scale: float) -> tuple[Array, Array]:
    """The change under a blur in standard errors; and by how much those had to be widened.

    Tissue never returns exactly, so the scatter over the whole frame counts too.
    """
    weights = difference.weights
    total, weight = blur(difference.values * weights, scale), blur(weights, scale)
    errors = np.sqrt(blur(weights, scale / np.sqrt(2)) / (4 * np.pi * scale**2))
    z = total / (errors + TINY)
    seen = weights[1] > 0
    # The lower quartile, since a zone may fill much of the frame.
    scatter = np.quantile(np.abs(z[:, seen]), 0.25, axis=1) / special.ndtri((1 + 0.25) / 2)
    spread = np.sqrt(np.maximum(scatter**2 - scale / _SCALES[-1], 1))  # less its own uncertainty
    matters = np.abs(total) > 0.5 * _LEAST_CHANGE[:, None, None] * weight
    return np.linalg.norm(z * matters / spread[:, None, None], axis=0) * seen, spread


def _near(inside: Array, distance: float) -> Array:
    box, near = box_round(inside, math.ceil(distance)), np.zeros_like(inside)
    near[box] = ndimage.distance_transform_edt(~inside[box]) < distance
    return near


def _outlined(difference: Difference, inside: Array, free: Array, spread: Array) -> Array | None:
    """A zone's sides, by turns measuring its change and moving its outline; None if chance."""
    weights = difference.weights * free

    def change() -> tuple[Array, Array]:
        own = weights[:, inside]
        weight = own.sum(axis=1) + TINY
        mean = (difference.values[:, inside] * own).sum(axis=1) / weight
        return mean, np.abs(mean) * np.sqrt(weight) / spread

    for _ in range(_ROUNDS):
        mean, errors = change()
        step = (mean * (errors > _LEAST_VOTING))[:, None, None].astype(f32)
        votes = (2 * weights * step * (difference.against_map - step / 2)).sum(axis=0)
        votes = blur(np.clip(votes, -_VOTE_LIMIT, _VOTE_LIMIT), _VOTE_BLUR)
        sides = potts_sides(votes, np.where(inside, f32(1), f32(-1)), _neighbours)
        inside = filled(largest_part(sides > 0, inside))
        if inside.sum() < _SMALLEST_ZONE:
            return None
    mean, errors = change()
    if np.linalg.norm(errors * (np.abs(mean) > _LEAST_CHANGE)) < _KEPT:
        return None
    return np.where(inside, np.abs(sides), -np.abs(sides))


def _neighbours(sides: Array) -> Array:
    """A blur that does not shrink what is convex."""
    once = smooth(sides, _SWAY)
    return 2 * once - smooth(once, _SWAY)
