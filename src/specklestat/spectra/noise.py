"""The electronic noise in a frame's spectra, and the band that stands above it at each depth.

Neighbouring lines share most of their echo but none of their noise, so the coherence between them
tells the two apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.spectra.gates import Spectra

TINY = 1e-100
_MIN_SNR = 2.0  # the least ratio of echo power to noise power in a usable bin
_MIN_PEAK_FRACTION = 10 ** (
    -22 / 10
)  # further below the peak, harmonics and leakage rival the echo
# White noise is flat within this factor over this many bins, in most of this many rows. The skirt
# of the echo's spectrum is not.
_FLAT_WITHIN, _FLAT_BINS, _FLAT_ROWS = 10 ** (2 / 10), 4, 9
_COHERENT = 0.3  # below this coherence, lines share too little to tell echo from noise
_COHERENCE_KEPT = 0.9  # noise that removes a tenth of the coherence adds 0.5 dB
_EXPECTED_KEPT = 0.8  # a phantom's bin with less of the expected coherence holds too much noise
_FADED = 0.6  # so does one with less of the best coherence that its frequency has at any depth
# Noise is recognised if it affects this fraction of the rows below, and at least this many.
_NOISY_FRACTION, _MIN_NOISY_ROWS = 0.8, 2
_MARGIN = 2  # the rows and bins next to noisy ones, where noise still adds a little


@dataclass(frozen=True)
class Background:
    """The noise and the coherence in each row of a frame, which all its columns share."""

    floor: Array  # (row, 1): an upper bound on the power of white noise
    noise: Array  # (row, 1): the floor where it is clearly white noise, and otherwise zero
    coherence: Array  # (row, frequency): between neighbouring lines, after subtracting that noise

    @classmethod
    def of(cls, spectra: Spectra) -> Self:
        """Measure the noise as the least power that neighbouring lines do not share."""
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
        # Each block has the same weight, however bright it is.
        weight = count / (spectra.power.sum(axis=2, keepdims=True) + TINY)
        weight /= weight.sum(axis=1, keepdims=True) + TINY
        echo, shared = (
            ndimage.uniform_filter((each * weight).sum(axis=1), 3)
            for each in (spectra.power - noise[..., None], spectra.cross)
        )
        coherence = np.clip(shared / np.maximum(echo, TINY), 0, 1)
        return cls(floor, noise, coherence)


def in_band(echo: Array, floor: Array) -> Array:
    """Return the bins in which an echo's expected power can be used. Frequency comes last."""
    return (echo > _MIN_SNR * floor) & (
        echo > _MIN_PEAK_FRACTION * echo.max(axis=-1, keepdims=True)
    )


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
    """Return how many lines hold one independent sample of power, in a Gaussian beam."""
    return np.maximum(np.sqrt(np.pi / -np.log(np.clip(coherence, 0.01, 0.99) ** 2)), 1)


def noise_dominated(own: Array, phantom: Array, band: Array) -> Array:
    """Return the bins, by (row, frequency), that hold noise which the floor does not show.

    A receive filter hides noise from the floor, but that noise still lowers the coherence. It
    makes the scan's `own` coherence differ from the `phantom`'s, or takes both towards zero. A
    focus and some tissues do that too, but only noise does it all the way to the bottom.
    """
    own, phantom = (ndimage.uniform_filter(each, 3, mode="nearest") for each in (own, phantom))
    best = np.max(phantom * band, axis=0)
    informative, kept = band & (phantom > _COHERENT), own / np.maximum(phantom, 0.01)
    shallow = kept[: len(kept) // 2][informative[: len(kept) // 2]]
    usual = min(np.median(shallow), 1) if shallow.size else 1  # tissue widens the beam
    unequal = (kept < _COHERENCE_KEPT * usual) | (kept > 1 / _COHERENCE_KEPT)
    faded = (best > 2 * _COHERENT) & (phantom < _FADED * best)
    suspect = band & ((informative & unequal) | faded)
    below, suspect_below = (np.cumsum(each[::-1], axis=0)[::-1] for each in (band, suspect))
    found = (
        suspect & (suspect_below >= _NOISY_FRACTION * below) & (suspect_below >= _MIN_NOISY_ROWS)
    )
    # Attenuation grows with depth and frequency, so all that lies beyond a noisy bin is noisy too.
    middle = round(np.average(np.arange(band.shape[1]), weights=band.sum(axis=0) + TINY))
    upper = np.arange(band.shape[1]) >= middle
    found = np.logical_or.accumulate(found | np.logical_or.accumulate(found & upper, axis=1))
    return ndimage.maximum_filter(found, 2 * _MARGIN + 1)
