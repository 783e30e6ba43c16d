"""Edges of m as surfaces through a few slices.

Near its poles a lesion is too small to be found in one slice. The slices beside it say what its m
is, and where it must lie. Surfaces are smooth, so lengths here are in squares of 2 x 2 blocks.
The constants were fitted on simulated ellipsoids, slabs, ramps and lesions side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import (
    blur,
    doubled,
    gate,
    halved,
    local_mean,
    potts_sides,
    smooth,
)
from specklestat.maps.cells import Detrended
from specklestat.stats.shape import quick_shapes, shape_likelihood

_REACH = 6  # within which the two sides of an edge are looked for
_LEAST_STEP = 0.15  # in log gap
_LOPSIDED = 0.36  # of the step: how far off its middle the usual level lies at an edge
_VOTE_LIMIT, _VOTE_BLUR = 8, 0.45
_IN_PLANE, _ACROSS = 2.2, 1.05  # the blur of the neighbours that sway a square; across, in slices
_FOR_THE_RARER = 0.1  # added to each vote, since the sway of neighbours wears a small lesion down
_UNSHRINK = 2.2  # a blur shrinks what is convex, so this much of a second blur's loss is given back


@dataclass(frozen=True)
class CrossSection:
    """What one slice knows about the surfaces through it."""

    guide: Array  # its own log gap with edges, on blocks
    weight: Array
    total: Array  # of the weighted gap
    level: Array  # the guide
    around: Array  # the least, the median and the greatest level within reach

    @classmethod
    def of(cls, speckle: Detrended, guide: Array) -> "CrossSection":
        """From a slice's own speckle, and a first guide."""
        planes = np.array([speckle.weight, speckle.weight * speckle.gap, guide])
        weight, total, level = halved(planes)
        level, side = level / halved(np.ones_like(guide)), 2 * _REACH + 1
        filled = np.where(weight > 0, level, local_mean(level, weight, _REACH))
        windows = sliding_window_view(np.pad(filled, _REACH, "edge"), (side, side))
        spread = np.sort(windows[..., ::3, ::3].reshape(*level.shape, -1))
        around = (
            ndimage.minimum_filter(filled, side),
            spread[..., spread.shape[-1] // 2],
            ndimage.maximum_filter(filled, side),
        )
        return cls(guide, weight, total, level, np.array(around))


def surface_guides(sections: Sequence[CrossSection], redundancy: float) -> Array:
    """The guides of a run of slices, with each square beside an edge given to its likelier side.

    `redundancy` is how many slices are worth one independent slice.
    """
    weight, total, level, around, guides = (
        np.array([getattr(each, name) for each in sections])
        for name in ("weight", "total", "level", "around", "guide")
    )
    lows, medians, highs = around.swapaxes(0, 1)
    usual = np.sort(medians, axis=0)[len(around) // 2]
    low, usual, high = smooth(np.array([lows.min(axis=0), usual, highs.max(axis=0)]), 1.5)
    step = np.maximum(high - low, f32(1e-3))
    # At an edge the usual level is that of one side. On a slope, or among three tissues, it is not.
    off_middle = smooth(np.abs(high + low - 2 * usual) / step, 2)
    is_edge = gate(step / f32(_LEAST_STEP)) * gate(off_middle / f32(_LOPSIDED))
    m_low, m_high = quick_shapes(np.exp(low)), quick_shapes(np.exp(high))
    votes = weight * (shape_likelihood(m_high) - shape_likelihood(m_low)) - total * (m_high - m_low)
    votes = blur(np.clip(votes / f32(redundancy), -_VOTE_LIMIT, _VOTE_LIMIT), _VOTE_BLUR)
    votes += f32(_FOR_THE_RARER) * is_edge * np.sign(high + low - 2 * usual)
    sides = potts_sides(votes, np.clip(2 * (level - low) / step - 1, -1, 1), _neighbours)
    *fine, low, step, is_edge = doubled(np.array([*sides, low, step, is_edge]), guides.shape[1:])
    sharp = low + step * np.clip(f32(0.5) + 4 * np.array(fine), 0, 1)
    return guides + is_edge * (sharp - guides)


def _neighbours(sides: Array) -> Array:
    lags = np.arange(len(sides))
    across = np.exp(-0.5 * ((lags[:, None] - lags) / _ACROSS) ** 2).astype(f32)
    across /= across.sum(axis=1, keepdims=True)

    def blurred(planes: Array) -> Array:
        return np.einsum("ij,jkl->ikl", across, smooth(planes, _IN_PLANE))

    once = blurred(sides)
    return once + f32(_UNSHRINK) * (once - blurred(once))
