"""A frame's spectra over the phantom's, reduced to a level and a tilt for each block.

In dB, the ratio is  b + n g(f) + bend g(f)^2 - 2 f A,  where g = 10 log10(f / centre). b is the
backscatter at the centre frequency, n its exponent, and A the loss down to the block, beyond the
phantom's, in dB/MHz.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.spectra.gates import BINS_PER_SAMPLE, Spectra
from specklestat.spectra.noise import TINY, Background, drowned, in_band, lines_per_sample
from specklestat.spectra.phantom import FEWEST_BINS, PhantomSpectra

DB = 10 / np.log(10)  # decibels in a neper of power
_DEEPEST_NULL = 30  # under its neighbours' power; subtracting the noise can leave a bin with none
_WIDEST_DB = 500  # keeps a model finite in blocks without data


@dataclass(frozen=True)
class Lines:
    """The straight line through each block's ratio in dB, as (row, column).

    `level` is its height at the block's mean frequency, so that the errors of the two are
    independent. A weight is an inverse variance.
    """

    level: Array
    tilt: Array  # dB/MHz
    level_weight: Array
    tilt_weight: Array
    frequency: Array  # the mean, in MHz
    g_level: Array  # what an exponent of 1 adds to the level
    g_tilt: Array  # and to the tilt
    bend: float = 0.0  # of the whole frame; already taken out of level and tilt

    @property
    def observed(self) -> Array:
        """The levels over the tilts."""
        return np.array([self.level, self.tilt])

    @property
    def weights(self) -> Array:
        """Their weights."""
        return np.array([self.level_weight, self.tilt_weight])

    def level_at(self, frequency: float) -> Array:
        """The lines' height at one frequency."""
        return self.level + self.tilt * (frequency - self.frequency)


@dataclass(frozen=True)
class Ratio:
    """A frame beside the phantom. Arrays broadcast to (row, column, frequency)."""

    echo: Array  # the frame's, with the noise subtracted
    system: Array  # what tissue with b = n = A = 0 would give
    background: Background
    samples: Array  # independent ones in each bin; zero outside the phantom's band
    frequencies: Array  # MHz
    centre: float
    smear: float
    phantom_share: Array  # (row, 1): the phantom's variance over that of one block

    @classmethod
    def of(cls, spectra: Spectra, phantom: PhantomSpectra, rows: slice, shape: Array) -> Self:
        """`shape` is the phantom's backscatter, by (row, frequency), and NaN where unknown."""
        background, coherence = Background.of(spectra), phantom.coherence[rows]
        band = phantom.band[rows] & np.isfinite(shape[rows])
        band &= ~drowned(background.coherence, coherence, band)
        used = np.flatnonzero(phantom.band.any(axis=0))
        bins = slice(used[0], used[-1] + 1)
        per_line = (band / (BINS_PER_SAMPLE * lines_per_sample(coherence)))[:, None, bins]
        frequencies = phantom.frequencies[rows, None, bins]
        system = phantom.echo / np.where(np.isfinite(shape), shape, 1)
        return cls(
            spectra.power[..., bins] - background.noise[..., None],
            system[rows, None, bins],
            background,
            spectra.count[..., None] * per_line,
            frequencies,
            phantom.centre,
            phantom.gates.smear,
            (spectra.count.max(axis=1) / np.maximum(phantom.count[rows], 1))[:, None],
        )

    @lazy
    def g(self) -> Array:
        """What an exponent of 1 adds to the ratio."""
        return DB * np.log(self.frequencies / self.centre)

    def weights(self, expected: Array) -> Array:
        """The information in each bin, judged by the power that is expected there.

        Judging by the observed power would keep the bins that chance made bright.
        """
        floor, noise = self.background.floor[..., None], self.background.noise[..., None]
        weight = (
            self.samples * in_band(expected, floor) * (expected / (expected + noise + TINY)) ** 2
        )
        return weight * (np.count_nonzero(weight, axis=2, keepdims=True) >= FEWEST_BINS)

    @lazy
    def first_lines(self) -> Lines:
        """By least squares on logarithms, which needs no first guess but is a little biased."""
        smooth = np.maximum(ndimage.uniform_filter(self.echo, (1, 3, 3)), TINY)
        fit = _Regression(self.weights(smooth), self.frequencies)
        decibels = DB * np.log(np.maximum(self.echo, smooth / _DEEPEST_NULL) / self.system)
        return self._lines(fit, *fit.line(decibels), 0.0)

    def lines(self, level: Array, exponent: Array, loss: Array, bend: float) -> Lines:
        """By one scoring step from a model, of Whittle's likelihood, which has no such bias."""
        model = level[..., None] + exponent[..., None] * self.g
        model -= 2 * loss[..., None] * self.frequencies
        curve = self.g**2
        expected = self.system * np.exp(np.clip(model + bend * curve, -_WIDEST_DB, _WIDEST_DB) / DB)
        fit = _Regression(self.weights(expected), self.frequencies)
        excess = np.divide(self.echo, expected, out=np.ones_like(model), where=fit.weight > 0)
        scale = np.maximum(fit.mean(excess), 1e-3)
        excess = DB * (excess / scale[..., None] - 1)
        curve_level, curve_tilt = fit.line(curve)
        change = fit.coefficient(
            excess, curve - curve_level[..., None] - curve_tilt[..., None] * fit.offset
        )
        level, tilt = fit.line(model)
        level += DB * (np.log(scale) + 0.5 / np.maximum(fit.total, 1)) - change * curve_level
        tilt += fit.line(excess)[1] - change * curve_tilt
        level -= self.smear * tilt**2 / (2 * DB)  # a gate's blur raises a sloping spectrum
        return self._lines(fit, level, tilt, bend + change)

    def _lines(self, fit: "_Regression", level: Array, tilt: Array, bend: float) -> Lines:
        weights = fit.total / DB**2, fit.spread / DB**2
        return Lines(level, tilt, *weights, fit.centre, *fit.line(self.g), bend)


class _Regression:
    """Weighted least squares along frequency, in every block."""

    def __init__(self, weight: Array, frequencies: Array) -> None:
        self.weight, self.total = weight, weight.sum(axis=2)
        self.centre = self.mean(frequencies)
        self.offset = frequencies - self.centre[..., None]
        self.lever = weight * self.offset
        self.spread = np.vecdot(self.lever, self.offset)

    def mean(self, values: Array) -> Array:
        return np.vecdot(self.weight, values) / (self.total + TINY)

    def line(self, values: Array) -> tuple[Array, Array]:
        return self.mean(values), np.vecdot(self.lever, values) / (self.spread + TINY)

    def coefficient(self, values: Array, term: Array) -> float:
        """Of a term that all blocks share."""
        weighted = self.weight * term
        return float(np.sum(weighted * values) / (np.sum(weighted * term) + TINY))
