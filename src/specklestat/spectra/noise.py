"""The noise under a frame's spectra, and the band that stands above it at each depth."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.spectra.gates import Spectra

TINY = 1e-100
_LEAST_SNR = 2.0  # of echo over noise, which is subtracted
_UNDER_PEAK = 10 ** (-22 / 10)  # further down, harmonics and leakage rival the echo
_FLAT_BINS, _FLAT_WITHIN = 4, 10 ** (2 / 10)  # a floor is level over several bins; a skirt is not
_FLAT_ROWS = 9
_COHERENT = 0.3  # under this, lines share too little to tell echo from noise by
_COHERENCE_KEPT = 0.9  # noise that takes a tenth of the coherence adds 0.5 dB
_EXPECTED_KEPT = 0.8  # a bin with less of the expected coherence holds too much noise
_FADED = 0.6  # of the best coherence that the phantom has at that frequency
_MOSTLY, _FEWEST_DROWNED = 0.8, 2  # of the rows below
_MARGIN = 2  # rows and bins beside drowned echo, in which noise still adds a little


@dataclass(frozen=True)
class Background:
    """What the columns of a frame share, by row."""

    floor: Array  # (row, 1): the most that white noise can be
    noise: Array  # (row, 1): the same where it is plainly noise, and otherwise zero
    coherence: Array  # (row, frequency): of neighbouring lines, with that noise allowed for

    @classmethod
    def of(cls, spectra: Spectra) -> Self:
        """Noise is what neighbouring lines do not share, at the frequency where that is least."""
        count = spectra.count[..., None]
        unshared = ((spectra.power - spectra.cross) * count).sum(axis=1)
        unshared = np.minimum(unshared, (spectra.power * count).sum(axis=1))
        unshared = ndimage.uniform_filter1d(unshared / np.maximum(count.sum(axis=1), 1), 3, axis=1)
        lowest = np.sort(np.maximum(unshared, 0), axis=1)[:, :_FLAT_BINS]
        flat = lowest[:, -1:] < _FLAT_WITHIN * lowest[:, :1]
        # A receiver's noise keeps its colour, so a majority of nearby rows decides.
        flat = ndimage.median_filter(flat, (_FLAT_ROWS, 1), mode="mirror")
        floor = np.where(flat, lowest[:, -1:], lowest[:, :1])
        noise = floor * flat
        # Each block counts alike, however bright it is.
        weight = count / (spectra.power.sum(axis=2, keepdims=True) + TINY)
        weight /= weight.sum(axis=1, keepdims=True) + TINY
        echo, shared = (
            ndimage.uniform_filter((each * weight).sum(axis=1), 3)
            for each in (spectra.power - noise[..., None], spectra.cross)
        )
        coherence = np.clip(shared / np.maximum(echo, TINY), 0, 1)
        return cls(floor, noise, coherence)


def in_band(echo: Array, floor: Array) -> Array:
    """Where an echo's expected power, with frequency last, can be used."""
    return (echo > _LEAST_SNR * floor) & (echo > _UNDER_PEAK * echo.max(axis=-1, keepdims=True))


def phantom_band(echo: Array, background: Background, frequencies: Array) -> Array:
    """Return the unbroken run of usable bins around the peak of each row of a phantom's spectrum.

    Coloured noise can stand above the floor, but lines do not share it. The beam's width is at
    most inversely proportional to frequency, which bounds how fast the echo's coherence can fall.
    """
    peak = np.argmax(echo * background.coherence, axis=1, keepdims=True)
    at_peak = np.take_along_axis(background.coherence, peak, axis=1)
    expected = at_peak ** np.maximum(frequencies / frequencies[peak], 1) ** 2
    is_noise = (expected > _COHERENT) & (background.coherence < _EXPECTED_KEPT * expected)
    band = in_band(echo, background.floor) & ~is_noise
    run = np.cumsum(~band, axis=1)
    return band & (run == np.take_along_axis(run, peak, axis=1))


def lines_per_sample(coherence: Array) -> Array:
    """How many lines hold one independent sample of power, in a Gaussian beam."""
    return np.maximum(np.sqrt(np.pi / -np.log(np.clip(coherence, 0.01, 0.99) ** 2)), 1)


def noise_dominated(own: Array, phantom: Array, band: Array) -> Array:
    """Where a receive filter hides noise from the floor, by (row, frequency).

    Such noise still lowers the coherence: one's against the other's, or both towards zero. So
    do a focus and some tissues, but only noise does so all the way to the bottom.
    """
    own, phantom = (ndimage.uniform_filter(each, 3, mode="nearest") for each in (own, phantom))
    best = np.max(phantom * band, axis=0)
    telling, kept = band & (phantom > _COHERENT), own / np.maximum(phantom, 0.01)
    shallow = kept[: len(kept) // 2][telling[: len(kept) // 2]]
    usual = min(np.median(shallow), 1) if shallow.size else 1  # tissue blurs the beam
    unequal = (kept < _COHERENCE_KEPT * usual) | (kept > 1 / _COHERENCE_KEPT)
    faded = (best > 2 * _COHERENT) & (phantom < _FADED * best)
    suspect = band & ((telling & unequal) | faded)
    below, suspect_below = (np.cumsum(each[::-1], axis=0)[::-1] for each in (band, suspect))
    found = suspect & (suspect_below >= _MOSTLY * below) & (suspect_below >= _FEWEST_DROWNED)
    # Loss grows with depth and frequency, so what lies beyond drowned echo is drowned too.
    middle = round(np.average(np.arange(band.shape[1]), weights=band.sum(axis=0) + TINY))
    upper = np.arange(band.shape[1]) >= middle
    found = np.logical_or.accumulate(found | np.logical_or.accumulate(found & upper, axis=1))
    return ndimage.maximum_filter(found, 2 * _MARGIN + 1)
