"""Blocks of raw echo as the speckle network takes them, and what is taken out of them first."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.smoothing import local_mean
from specklestat.maps.cells import Cells

_LEAST_FILLED = 0.3  # of a block's samples, for it to count as echo
# A speck rises 4.8 dB over the median round it, and is smaller at 2.2 dB than any lesion.
_SPECK_PEAK, _SPECK_FOOT, _LARGEST_SPECK = 1.1, 0.5, 45
_SPECK_SURROUNDINGS = (11, 9)  # blocks
_SPECK_BLUR, _SPECKLE_BLUR, _FILLING_BLUR = 0.9, 0.7, 2  # blocks


@dataclass(frozen=True)
class Planes:
    """One value for each block."""

    level: Array  # log intensity
    gap: Array  # the log-moment gap of its samples, which falls as m rises
    present: Array  # whether it holds echo

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """From a frame's blocks."""
        present = cells.count > _LEAST_FILLED * cells.blocks.areas
        return cls(np.log(cells.intensity), cells.spread, present)

    def stacked(self, hints: Array | None = None) -> Array:
        """The network's input."""
        own = np.array([self.level, self.gap, self.present], np.float32)
        return np.concatenate([own, np.zeros_like(own) if hints is None else hints])

    def pooled(self, rows: int, columns: int) -> "Planes":
        """In blocks that are so many times as large."""

        def mean(plane: Array) -> Array:
            height, width = plane.shape
            plane = np.pad(plane, [(0, -height % rows), (0, -width % columns)], "edge")
            return plane.reshape(-1, rows, plane.shape[1] // columns, columns).mean(axis=(1, 3))

        level = np.log(mean(np.exp(self.level, dtype=float)))
        return Planes(level, level - mean(self.level - self.gap), mean(self.present) > 0.5)

    def specks(self) -> Array:
        """Small bright reflectors, such as wires and the walls of portal branches."""
        level = local_mean(self.level, self.present, _SPECK_BLUR)
        foot, peak = (_over_median(level, rise) for rise in (_SPECK_FOOT, _SPECK_PEAK))
        parts, count = ndimage.label(foot & self.present)
        is_speck = np.bincount(parts[peak], minlength=count + 1) > 0
        is_speck &= np.bincount(parts.ravel()) < _LARGEST_SPECK
        return ndimage.binary_dilation(is_speck[parts] & (parts > 0))

    def without(self, specks: Array) -> "Planes":
        """With specks lowered to their surroundings. A cluster of them would pass for a lesion."""
        around = local_mean(self.level, self.present & ~specks, _FILLING_BLUR)
        speckle = np.clip(self.level - local_mean(self.level, self.present, _SPECKLE_BLUR), -1, 1)
        gap = np.where(specks, np.minimum(self.gap, 2 * np.median(self.gap)), self.gap)
        return Planes(np.where(specks, around + speckle, self.level), gap, self.present)

    def without_gain(self) -> "Planes":
        """Less a gain that depends on depth, times one that depends on the line."""
        return replace(self, level=without_gain(self.level, self.present))


def _over_median(level: Array, rise: float) -> Array:
    """Where a level is more than `rise` over the median of its surroundings.

    Counting the neighbours that are lower takes a twentieth of the time of a median filter.
    """
    padded = np.pad(level, [(side // 2,) * 2 for side in _SPECK_SURROUNDINGS], "symmetric")
    shifted, limit = sliding_window_view(padded, level.shape), level - np.float32(rise)
    lower = np.zeros(level.shape, np.uint8)
    for shift in np.ndindex(_SPECK_SURROUNDINGS):
        lower += (shifted[shift] < limit).view(np.uint8)
    return lower > math.prod(_SPECK_SURROUNDINGS) // 2


def without_gain(level: Array, present: Array) -> Array:
    """Log intensity less the profiles along depth and across the lines that its slopes share.

    A lesion's edge crosses only a few lines at any depth, so it barely moves the median slope.
    """
    smoothed = np.where(present, local_mean(level, present, 2), np.nan)
    for axis in (0, 1):
        slopes = np.ma.masked_invalid(np.diff(smoothed, axis=axis, prepend=np.nan))
        typical = np.ma.median(slopes, axis=1 - axis, keepdims=True).filled(0)
        level = level - np.cumsum(typical, axis=axis)
    return level.astype(np.float32)
