"""Refinement of the edges of m as smooth surfaces through several slices.

Near its poles, a lesion is too small to be detected in one slice. The neighbouring slices show what
its m is and where it must lie. Surfaces are smooth, so lengths here are in squares of 2 x 2 blocks.
The constants were fitted on simulated ellipsoids, slabs, ramps and adjacent lesions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import (
    assign_sides,
    average_locally,
    blur,
    double_grid,
    gate,
    halve_grid,
    smooth,
)
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.stats.shape import approximate_shapes, shape_likelihood

_REACH = 6  # The two sides of an edge are sought within this distance.
_MIN_STEP = 0.15  # in log gap
# At an edge, the median lies this fraction of the step from the step's midpoint.
_MEDIAN_OFFSET = 0.36
_VOTE_LIMIT, _VOTE_BLUR = 8, 0.45
# the blur of the Potts neighbourhood, in the plane and across slices
_IN_PLANE, _ACROSS = 2.2, 1.05
# This favours the rarer side, because the Potts prior erodes small lesions.
_RARER_SIDE_BONUS = 0.1
# A blur shrinks convex shapes. This multiple of a second blur's change is subtracted to compensate.
_SHRINKAGE_COMPENSATION = 2.2


@dataclass(frozen=True)
class CrossSection:
    """One slice's evidence about the surfaces that pass through it."""

    guide: Array  # the slice's own log gap with sharp edges, on blocks
    weight: Array
    total: Array  # the sum of the weighted gap
    level: Array  # the guide, on squares
    around: Array  # the local minimum, median and maximum of the level

    @classmethod
    def of(cls, speckle: DetrendedSpeckle, guide: Array) -> "CrossSection":
        """Summarise a slice's speckle and its initial guide."""
        planes = np.array([speckle.weight, speckle.weight * speckle.gap, guide])
        weight, total, level = halve_grid(planes)
        level, side = level / halve_grid(np.ones_like(guide)), 2 * _REACH + 1
        filled = np.where(weight > 0, level, average_locally(level, weight, _REACH))
        windows = sliding_window_view(np.pad(filled, _REACH, "edge"), (side, side))
        spread = np.sort(windows[..., ::3, ::3].reshape(*level.shape, -1))
        around = (
            ndimage.minimum_filter(filled, side),
            spread[..., spread.shape[-1] // 2],
            ndimage.maximum_filter(filled, side),
        )
        return cls(guide, weight, total, level, np.array(around))


def refine_guides(sections: Sequence[CrossSection], redundancy: float) -> Array:
    """Refine the guides of consecutive slices, assigning squares near an edge to the likelier side.

    `redundancy` is the number of slices that are equivalent to one independent slice.
    """
    weight, total, level, around, guides = (
        np.array([getattr(each, name) for each in sections])
        for name in ("weight", "total", "level", "around", "guide")
    )
    lows, medians, highs = around.swapaxes(0, 1)
    median = np.sort(medians, axis=0)[len(around) // 2]
    low, median, high = smooth(np.array([lows.min(axis=0), median, highs.max(axis=0)]), 1.5)
    step = np.maximum(high - low, f32(1e-3))
    # At an edge, the median is the level of one side. On a gradient or among three tissues, it is
    # not.
    off_middle = smooth(np.abs(high + low - 2 * median) / step, 2)
    is_edge = gate(step / f32(_MIN_STEP)) * gate(off_middle / f32(_MEDIAN_OFFSET))
    m_low, m_high = approximate_shapes(np.exp(low)), approximate_shapes(np.exp(high))
    votes = weight * (shape_likelihood(m_high) - shape_likelihood(m_low)) - total * (m_high - m_low)
    votes = blur(np.clip(votes / f32(redundancy), -_VOTE_LIMIT, _VOTE_LIMIT), _VOTE_BLUR)
    votes += f32(_RARER_SIDE_BONUS) * is_edge * np.sign(high + low - 2 * median)
    sides = assign_sides(votes, np.clip(2 * (level - low) / step - 1, -1, 1), _average_neighbours)
    *fine, low, step, is_edge = double_grid(
        np.array([*sides, low, step, is_edge]), guides.shape[1:]
    )
    sharp = low + step * np.clip(f32(0.5) + 4 * np.array(fine), 0, 1)
    return guides + is_edge * (sharp - guides)


def _average_neighbours(sides: Array) -> Array:
    lags = np.arange(len(sides))
    across = np.exp(-0.5 * ((lags[:, None] - lags) / _ACROSS) ** 2).astype(f32)
    across /= across.sum(axis=1, keepdims=True)

    def blurred(planes: Array) -> Array:
        return np.einsum("ij,jkl->ikl", across, smooth(planes, _IN_PLANE))

    once = blurred(sides)
    return once + f32(_SHRINKAGE_COMPENSATION) * (once - blurred(once))
