"""Restoration of thin layers, such as those of an artery's wall, that a filter has smoothed away.

A layer about one resolution cell thick cannot be distinguished from speckle at any single point,
but it can be detected along its length. If a filter has removed only speckle, the ratio of the
image to the filtered image has a mean of 1 along every line segment. Where the mean along some
segment differs significantly from 1, that difference is anatomy, and it is put back.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from specklestat.core.arrays import MAD_TO_DEVIATION, Array, subsample
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, double_grid, gate, halve_grid

_ORIENTATIONS = 8
# The standard deviations of a segment's Gaussian kernel, in squares of 2 x 2 blocks.
_LENGTH, _THICKNESS = 6.0, 0.6
_SIGNIFICANT = 3.6  # The number of standard deviations at which half of a difference is restored.
_PEAK_OVER_MEAN = 2.2  # A segment's smoothed mean holds about half of a layer's peak.
_BRIGHTEST_RATIO = 6  # Clipping keeps one bright speckle from being taken for a layer.
_SAMPLED_SQUARES = 2000


def restore_layers(log_intensity: Array, intensity: Array, weight: Array) -> Array:
    """Return a filtered log intensity with the thin layers that the raw `intensity` shows."""
    coverage = halve_grid(weight) / 4
    ratio = halve_grid(weight * intensity * np.exp(-log_intensity)) / (4 * coverage + TINY)
    # The cube root of a Gamma variable is nearly normal, so dark and bright layers count alike.
    root = np.exp(np.log(np.clip(ratio, TINY, f32(_BRIGHTEST_RATIO))) / 3)
    mean = np.sum(root * coverage) / coverage.sum()
    means = _average_along_segments((root / mean - 1) * np.minimum(coverage, 1))
    sample = means.reshape(_ORIENTATIONS, -1)[
        :, subsample(np.flatnonzero(coverage), _SAMPLED_SQUARES)
    ]
    deviation = f32(MAD_TO_DEVIATION) * np.median(np.abs(sample)) + f32(1e-6)
    highest, lowest = means.max(axis=0), means.min(axis=0)
    strongest = np.where(highest > -lowest, highest, lowest)
    # The lower bound avoids subnormal numbers, which are slow.
    significance = gate(np.maximum((strongest / (f32(_SIGNIFICANT) * deviation)) ** 2, f32(0.01)))
    change = 3 * np.log1p(np.maximum(strongest, f32(-0.9))) * significance
    return log_intensity + double_grid(_PEAK_OVER_MEAN * change, log_intensity.shape)


def _average_along_segments(values: Array) -> Array:
    """Return the Gaussian mean along a segment of each orientation, with zeros beyond the grid."""
    rows, columns = values.shape
    padded = tuple(fft.next_fast_len(side + int(3 * _LENGTH), real=True) for side in values.shape)
    spectra = fft.rfft2(values, padded) * _compute_segment_responses(padded)
    return fft.irfft2(spectra, padded, overwrite_x=True)[:, :rows, :columns]


@lru_cache(maxsize=4)
def _compute_segment_responses(shape: tuple[int, int]) -> Array:
    """Return the frequency response of the segment's kernel at each orientation."""
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    angles = np.pi * np.arange(_ORIENTATIONS)[:, None, None] / _ORIENTATIONS
    along = down * np.cos(angles) + across * np.sin(angles)
    normal = across * np.cos(angles) - down * np.sin(angles)
    exponent = -2 * np.pi**2 * ((_LENGTH * along) ** 2 + (_THICKNESS * normal) ** 2)
    return np.exp(np.maximum(exponent, -30)).astype(f32)
