"""The decorrelation of speckle from frame to frame.

In a sweep, each slice has partly new speckle. A probe that is held still, or translated within its
own plane, records the same speckle again, which adds no information.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, average_locally
from specklestat.signal.samples import Envelope

_BANDS = 3  # There are several depth bands, because tilting a probe moves its far field most.
_PATCH_CELLS = 32  # the side of a patch, in resolution cells
_SAMPLES_PER_CELL = 2.2  # A patch is subsampled to this density.
_TREND = 5  # the blur, in subsampled samples, that estimates anatomy and gain
_BRIGHTEST = 2.5  # Log intensity above the trend is clipped here, to limit reflectors.
_SIGNIFICANT = 5.0  # standard deviations by which the best of many shifts must stand out
_INDEPENDENT = 0.1  # Frames whose intensities correlate less than this are independent for m.
# If this fraction of the correlation at one frame remains at `LONG_LAG`, the probe is still.
_STILL = 0.94
LONG_LAG = 3


@dataclass(frozen=True)
class Fingerprint:
    """The spectrum of one patch of speckle in each depth band, for cross-correlating frames."""

    spectra: Array
    shape: tuple[int, ...]  # of a patch
    null_deviation: float  # the standard deviation of the correlation of independent patches

    @classmethod
    def of(cls, frame: Envelope, cell: tuple[float, float]) -> "Fingerprint":
        """Take the patches of a frame. `cell` must be the same for all frames that are compared."""
        steps = np.maximum(np.array(cell) / _SAMPLES_PER_CELL, 1).astype(int)
        sides = np.minimum(_PATCH_CELLS * np.maximum(cell, 1), np.divide(frame.shape, (_BANDS, 1)))
        rows, columns = (np.maximum(sides // steps // 2 * 2, 2) * steps).astype(int)
        tops = (np.arange(_BANDS) + 0.5) * frame.shape[0] // _BANDS - rows // 2
        left = max(frame.shape[1] - columns, 0) // 2
        logs = np.array(
            [
                frame.logs[top : top + rows : steps[0], left : left + columns : steps[1]]
                for top in np.maximum(tops, 0).astype(int)
            ]
        )
        present = np.isfinite(logs)
        logs = np.where(present, logs, f32(0))
        # Divide the intensity by its local mean, so that anatomy and gain do not count.
        relative = 2 * (logs - average_locally(logs, present, _TREND))
        relative = np.exp(np.minimum(relative, _BRIGHTEST)) * present
        relative = (relative - average_locally(relative, present, _TREND)) * present
        relative /= np.sqrt((relative**2).sum(axis=(1, 2), keepdims=True)) + TINY
        cells = relative[0].size * steps.prod() / np.maximum(cell, 1).prod()
        return cls(fft.rfft2(relative), relative.shape[1:], cells**-0.5)

    def correlation(self, other: "Fingerprint") -> Array:
        """Return the intensity correlation in each band, at the shift that matches best."""
        shifted = fft.irfft2(self.spectra * other.spectra.conj(), self.shape)
        best, in_place = shifted.max(axis=(1, 2)), shifted[:, 0, 0]
        found = np.where(best > _SIGNIFICANT * self.null_deviation, best, in_place)
        has_echo = self.spectra.any(axis=(1, 2)) & other.spectra.any(axis=(1, 2))
        return np.clip(np.where(has_echo, found, found.max()), 0, 1)


@dataclass(frozen=True)
class Decorrelation:
    """A model of the correlation between frames in each band: `kept * exp(-(speed * lag)**2)`."""

    kept: Array  # below 1 if frames with the same speckle differ in their noise
    speed: Array

    @classmethod
    def of(cls, near: Array, far: Array | None) -> "Decorrelation":
        """Fit the model to the correlation at a lag of 1 and, if available, at `LONG_LAG`."""
        near = np.maximum(near, 1e-3)
        if far is None:
            far = np.where(near > 0.5, near, 0)  # Without a distant frame, assume that it persists.
        decay = np.log(near / np.clip(far, 1e-3, near)) / (LONG_LAG**2 - 1)
        decay = np.where(far > _STILL * near, 0, np.minimum(decay, -np.log(near)))
        decay = np.where(far < _INDEPENDENT, -np.log(near), decay)
        return cls(np.minimum(near * np.exp(decay), 1), np.sqrt(decay))

    def at(self, lags: Array) -> Array:
        """Return the correlation at these lags, shaped (lag, band)."""
        lags = np.abs(lags)[:, None]
        return np.where(lags == 0, 1, self.kept * np.exp(-((self.speed * lags) ** 2)))


def to_gap_correlation(correlation: Array) -> Array:
    """Convert the correlation of two intensities to that of their log-moment gaps."""
    return (special.spence(1 - correlation) - correlation) / (np.pi**2 / 6 - 1)
