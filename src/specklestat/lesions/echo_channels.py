"""The input channels of the speckle network, and the specks and the gain that they show."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.smoothing import average_locally
from specklestat.maps.detrending import BlockStatistics

_MIN_USABLE = 0.3  # The fraction of a block's samples that must be usable for it to count as echo.
# A speck is a small bright reflector. Its peak is 4.8 dB above the local median, and its area at
# 2.2 dB is smaller than any lesion's. These levels are natural logs, and sizes are in blocks.
_SPECK_PEAK, _SPECK_FOOT, _LARGEST_SPECK = 1.1, 0.5, 45
_SPECK_SURROUNDINGS = (11, 9)
_SPECK_BLUR, _SPECKLE_BLUR, _FILLING_BLUR = 0.9, 1, 4
_CONTRAST_WITH_SPECKS, _CONTRAST_WITHOUT_SPECKS = np.float32(1.4), np.float32(2)


@dataclass(frozen=True)
class EchoChannels:
    """The channels of one frame. Each has one value for each block."""

    level: Array  # The log of the mean intensity.
    gap: Array  # The log-moment gap of the block's samples, which falls as m rises.
    present: Array  # Whether the block holds usable echo.

    @classmethod
    def of(cls, cells: BlockStatistics) -> Self:
        """Take the channels from a frame's block statistics."""
        present = cells.count > _MIN_USABLE * cells.blocks.areas
        return cls(np.log(cells.intensity), cells.spread, present)

    def stack(self, prompts: Array | None = None) -> Array:
        """Stack the network's input. Without prompt channels, those are 0."""
        own = np.array([self.level, self.gap, self.present], np.float32)
        return np.concatenate([own, np.zeros_like(own) if prompts is None else prompts])

    def pool(self, rows: int, columns: int) -> "EchoChannels":
        """Merge groups of so many rows and columns into larger blocks."""
        if rows == columns == 1:
            return self

        def mean(channel: Array) -> Array:
            height, width = channel.shape
            channel = np.pad(channel, [(0, -height % rows), (0, -width % columns)], "edge")
            return channel.reshape(-1, rows, channel.shape[1] // columns, columns).mean(axis=(1, 3))

        level = np.log(mean(np.exp(self.level, dtype=float)))
        return EchoChannels(level, level - mean(self.level - self.gap), mean(self.present) > 0.5)

    def flatten(self) -> "EchoChannels":
        """Remove the gain and raise the contrast, which brings faint lesions out."""
        return replace(self, level=_CONTRAST_WITH_SPECKS * remove_gain(self.level, self.present))

    def flatten_without_specks(self) -> "EchoChannels":
        """Also lower specks to their surroundings, since they distract from a faint lesion."""
        specks, present = self.specks, self.present
        around = average_locally(self.level, present & ~specks, _FILLING_BLUR)
        speckle = np.clip(self.level - average_locally(self.level, present, _SPECKLE_BLUR), -1, 1)
        level = remove_gain(np.where(specks, around + speckle, self.level), present)
        gap = np.where(specks, np.minimum(self.gap, 2 * np.median(self.gap)), self.gap)
        return EchoChannels(_CONTRAST_WITHOUT_SPECKS * level, gap, present)

    @lazy
    def specks(self) -> Array:
        """The mask of small bright reflectors, such as wires and the walls of portal branches."""
        level = average_locally(self.level, self.present, _SPECK_BLUR)
        foot, peak = (_exceeds_median(level, rise) for rise in (_SPECK_FOOT, _SPECK_PEAK))
        parts, count = ndimage.label(foot & self.present)
        is_speck = np.bincount(parts[peak], minlength=count + 1) > 0
        is_speck &= np.bincount(parts.ravel()) < _LARGEST_SPECK
        return ndimage.binary_dilation(is_speck[parts] & (parts > 0))


def _exceeds_median(level: Array, rise: float) -> Array:
    """Test where a level exceeds the median of its surroundings by more than `rise`.

    Counting the neighbours that are lower takes a twentieth of the time of a median filter.
    """
    padded = np.pad(level, [(side // 2,) * 2 for side in _SPECK_SURROUNDINGS], "symmetric")
    shifted, limit = sliding_window_view(padded, level.shape), level - np.float32(rise)
    lower = np.zeros(level.shape, np.uint8)
    for shift in np.ndindex(_SPECK_SURROUNDINGS):
        lower += (shifted[shift] < limit).view(np.uint8)
    return lower > math.prod(_SPECK_SURROUNDINGS) // 2


def remove_gain(level: Array, present: Array) -> Array:
    """Subtract an axial and a lateral gain profile from log intensity.

    Each profile is the integral of the median gradient. A lesion's edge crosses only a few lines at
    any depth, so it barely moves that median.
    """
    smoothed = np.where(present, average_locally(level, present, 2), np.nan)
    for axis in (0, 1):
        slopes = np.ma.masked_invalid(np.diff(smoothed, axis=axis, prepend=np.nan))
        typical = np.ma.median(slopes, axis=1 - axis, keepdims=True).filled(0)
        level = level - np.cumsum(typical, axis=axis)
    return level.astype(np.float32)
