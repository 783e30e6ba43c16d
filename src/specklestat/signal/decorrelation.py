"""How much of one frame's speckle is still there in another.

A sweep brings new speckle with each slice. A probe that is held still, or slides within its own
plane, shows the same speckle again, and that is no new evidence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import TINY, local_mean
from specklestat.signal.samples import Envelope

_BANDS = 3  # of depth: a probe that is tilted moves its far field most
_PATCH_CELLS = 32  # a side
_SAMPLES_A_CELL = 2.2  # to which a patch is thinned
_TREND = 5  # of those samples: the blur that leaves anatomy and gain
_BRIGHTEST = 2.5  # in log intensity over that; a reflector counts for no more
_BEYOND_CHANCE = 5.0  # standard deviations, for the best of many shifts
_UNRELATED = 0.1  # an intensity correlation under which nothing is shared that matters to m
_STILL = 0.94  # of the correlation at one frame, left at `LONG_LAG`: what is lost is only noise
LONG_LAG = 3


@dataclass(frozen=True)
class Fingerprint:
    """The spectrum of a patch of speckle in each band of depth."""

    spectra: Array
    shape: tuple[int, ...]  # of a patch
    chance: float  # the standard deviation of the correlation of two unrelated ones

    @classmethod
    def of(cls, frame: Envelope, cell: tuple[float, float]) -> "Fingerprint":
        """`cell` must be the same for all frames that are compared."""
        steps = np.maximum(np.array(cell) / _SAMPLES_A_CELL, 1).astype(int)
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
        # Intensity over its own surroundings, so that anatomy and gain do not count.
        relative = 2 * (logs - local_mean(logs, present, _TREND))
        relative = np.exp(np.minimum(relative, _BRIGHTEST)) * present
        relative = (relative - local_mean(relative, present, _TREND)) * present
        relative /= np.sqrt((relative**2).sum(axis=(1, 2), keepdims=True)) + TINY
        cells = relative[0].size * steps.prod() / np.maximum(cell, 1).prod()
        return cls(fft.rfft2(relative), relative.shape[1:], cells**-0.5)

    def correlation(self, other: "Fingerprint") -> Array:
        """The intensity correlation in each band, at the shift that matches best."""
        shifted = fft.irfft2(self.spectra * other.spectra.conj(), self.shape)
        best, in_place = shifted.max(axis=(1, 2)), shifted[:, 0, 0]
        found = np.where(best > _BEYOND_CHANCE * self.chance, best, in_place)
        has_echo = self.spectra.any(axis=(1, 2)) & other.spectra.any(axis=(1, 2))
        return np.clip(np.where(has_echo, found, found.max()), 0, 1)


@dataclass(frozen=True)
class Decorrelation:
    """Frames' intensity correlation, `kept * exp(-(speed * lag)**2)`, in each band of depth."""

    kept: Array  # under 1 where noise differs between frames of the same speckle
    speed: Array

    @classmethod
    def of(cls, near: Array, far: Array | None) -> "Decorrelation":
        """From the correlation at a lag of one frame, and at `LONG_LAG` if one is that far."""
        near = np.maximum(near, 1e-3)
        if far is None:
            far = np.where(near > 0.5, near, 0)  # it cannot be known, so it is taken to last
        loss = np.log(near / np.clip(far, 1e-3, near)) / (LONG_LAG**2 - 1)
        loss = np.where(far > _STILL * near, 0, np.minimum(loss, -np.log(near)))
        loss = np.where(far < _UNRELATED, -np.log(near), loss)
        return cls(np.minimum(near * np.exp(loss), 1), np.sqrt(loss))

    def at(self, lags: Array) -> Array:
        """By (lag, band)."""
        lags = np.abs(lags)[:, None]
        return np.where(lags == 0, 1, self.kept * np.exp(-((self.speed * lags) ** 2)))


def gap_correlation(correlation: Array) -> Array:
    """How the log-moment gaps of two samples correlate, if their intensities do by so much."""
    return (special.spence(1 - correlation) - correlation) / (np.pi**2 / 6 - 1)
