"""The ratio of a frame's spectra to the phantom's, reduced to a straight line in each block.

Once the phantom's own attenuation and backscatter are taken out, the ratio in dB is

    b + n g(f) + c h(f) - 2 A fr (f / fr)^p

Here b is the backscatter at the centre frequency f0, n its exponent there, and c its curvature,
with g = 10 log10(f / f0) and h as in `curvature_term`. A is the cumulative attenuation down to the
block, in dB/MHz at the reporting frequency fr, and p is the attenuation exponent.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.spectra.gates import BINS_PER_SAMPLE, Spectra
from specklestat.spectra.noise import TINY, Background, in_band, lines_per_sample, noise_dominated
from specklestat.spectra.phantom import MIN_BINS, PhantomSpectra
from specklestat.spectra.settings import SpectralSettings

DB = 10 / np.log(10)  # converts the natural logarithm of a power ratio to decibels
# Subtracting the noise can leave a bin with no power, so keep this fraction of its neighbours'.
_MIN_RELATIVE_POWER = 1 / 30
_MAX_MODEL_DB = 500  # keeps the model finite in blocks that have no data


def exponent_term(relative_frequency: Array) -> Array:
    """Return g: the decibels that a backscatter exponent of 1 adds at the frequencies f / f0."""
    return DB * np.log(relative_frequency)


def curvature_term(relative_frequency: Array) -> Array:
    """Return h: the decibels that a curvature of 1 adds at the frequencies f / f0.

    Its value and slope are zero at f0. With this shape, the model is exact both for a power law
    and for a Gaussian form factor, so the exponent at f0 does not depend on the band.
    """
    return DB * (relative_frequency**2 - 1) / 2 - exponent_term(relative_frequency)


class FrequencyRegression:
    """Weighted least squares along frequency, in every block at once."""

    def __init__(self, weight: Array, frequencies: Array) -> None:
        self.weight, self.total = weight, weight.sum(axis=2)
        self.mean_frequency = self.mean(frequencies)
        self.offset = frequencies - self.mean_frequency[..., None]
        self.weighted_offset = weight * self.offset
        self.spread = np.vecdot(self.weighted_offset, self.offset)

    def mean(self, values: Array) -> Array:
        """Return the weighted mean of each block's values over frequency."""
        return np.vecdot(self.weight, values) / (self.total + TINY)

    def line(self, values: Array) -> Array:
        """Return the level and the slope of each block's line, as (2, row, column)."""
        slope = np.vecdot(self.weighted_offset, values) / (self.spread + TINY)
        return np.array([self.mean(values), slope])

    def residual(self, values: Array) -> Array:
        """Return the values minus each block's line through them."""
        level, slope = self.line(values)[..., None]
        return values - level - slope * self.offset


@dataclass(frozen=True)
class BlockLines:
    """The straight line through each block's ratio in dB.

    A line's level is its height at the block's mean frequency, which makes its error independent
    of the error of the spectral slope.
    """

    observed: Array  # (2, row, column): the levels in dB, and the spectral slopes in dB/MHz
    regression: FrequencyRegression  # gives the line through any term of the model
    curvature: float = 0.0  # shared by the whole frame, and already taken out of `observed`
    curvature_se: float = 0.0

    @lazy
    def weights(self) -> Array:
        """The inverse variances of `observed`."""
        return np.array([self.regression.total, self.regression.spread]) / DB**2

    @property
    def present(self) -> Array:
        """The blocks that have a usable band."""
        return self.regression.total > 0

    def level_at(self, frequency: float, lines: Array | None = None) -> Array:
        """Return the height at one frequency of the observed lines, or of other `lines`."""
        level, slope = self.observed if lines is None else lines
        return level + slope * (frequency - self.regression.mean_frequency)


@dataclass(frozen=True)
class SpectralRatio:
    """A frame's spectra beside the phantom's. Arrays broadcast to (row, column, frequency)."""

    echo: Array  # the frame's power, with the noise subtracted
    system: Array  # the phantom's power, as if its backscatter did not depend on frequency
    phantom_attenuation: Array  # its round-trip attenuation down to each row, in dB
    background: Background
    samples: Array  # the independent samples in each bin; zero outside the phantom's band
    frequencies: Array  # MHz
    centre: float  # f0 in MHz
    frequency: float  # fr in MHz
    blur: float  # the variance in MHz squared by which a gate blurs a spectrum
    phantom_variance: Array  # (row, 1): that of the phantom's spectrum over that of one block
    phantom_mottle: float  # the standard deviation of its level in dB, beyond that of speckle

    @classmethod
    def of(
        cls,
        spectra: Spectra,
        phantom: PhantomSpectra,
        rows: slice,
        settings: SpectralSettings,
        frequency: float,
    ) -> Self:
        """Pair a frame's spectra with those `rows` of the phantom that lie at the same depths."""
        backscatter = settings.phantom_backscatter(phantom.frequencies[rows])
        backscatter /= settings.phantom_backscatter(frequency)
        background, coherence = Background.of(spectra), phantom.coherence[rows]
        band = phantom.band[rows] & np.isfinite(backscatter)
        band &= ~noise_dominated(background.coherence, coherence, band)
        used = np.flatnonzero(phantom.band.any(axis=0))
        bins = slice(used[0], used[-1] + 1)
        per_line = (band / (BINS_PER_SAMPLE * lines_per_sample(coherence)))[:, None, bins]
        frequencies = phantom.frequencies[rows, None, bins]
        system = phantom.echo[rows] / np.where(np.isfinite(backscatter), backscatter, 1)
        depths = phantom.gates.row_depths[rows, None, None]
        return cls(
            echo=spectra.power[..., bins] - background.noise[..., None],
            system=system[:, None, bins],
            phantom_attenuation=2 * depths * settings.phantom_attenuation(frequencies),
            background=background,
            samples=spectra.count[..., None] * per_line,
            frequencies=frequencies,
            centre=phantom.centre,
            frequency=frequency,
            phantom_mottle=phantom.mottle,
            blur=phantom.gates.blur,
            phantom_variance=(spectra.count.max(1) / np.maximum(phantom.count[rows], 1))[:, None],
        )

    @lazy
    def exponent_term(self) -> Array:
        """The term g of the model, at the frequency of each bin."""
        return exponent_term(self.frequencies / self.centre)

    @lazy
    def curvature_term(self) -> Array:
        """The term h of the model, at the frequency of each bin."""
        return curvature_term(self.frequencies / self.centre)

    def attenuation_term(self, exponent: float) -> Array:
        """Return the decibels that a cumulative attenuation of 1 dB/MHz adds on the round trip."""
        return -2 * self.frequency * (self.frequencies / self.frequency) ** exponent

    def expected_power(self, model: Array) -> Array:
        """Return the power that the frame would have if its ratio in dB followed this model."""
        decibels = np.clip(model + self.phantom_attenuation, -_MAX_MODEL_DB, _MAX_MODEL_DB)
        return self.system * np.exp(decibels / DB)

    def regression(self, expected: Array) -> FrequencyRegression:
        """Weight each bin by its information, judged by the power that is expected there.

        Judging by the observed power would favour the bins that speckle happened to make bright.
        """
        floor, noise = self.background.floor[..., None], self.background.noise[..., None]
        echo_fraction = expected / (expected + noise + TINY)
        weight = self.samples * in_band(expected, floor) * echo_fraction**2
        weight *= np.count_nonzero(weight, axis=2, keepdims=True) >= MIN_BINS
        return FrequencyRegression(weight, self.frequencies)

    @lazy
    def initial_lines(self) -> BlockLines:
        """The lines by least squares on logarithms, which needs no model but is slightly biased."""
        smooth = np.maximum(ndimage.uniform_filter(self.echo, (1, 3, 3)), TINY)
        regression = self.regression(smooth)
        decibels = DB * np.log(np.maximum(self.echo, _MIN_RELATIVE_POWER * smooth) / self.system)
        return BlockLines(regression.line(decibels - self.phantom_attenuation), regression)

    def refine_lines(self, model: Array, curvature: float) -> BlockLines:
        """Take one Fisher scoring step of the Whittle likelihood, which has no such bias.

        `model` is the current fit in dB, by (row, column, frequency), without its `curvature`.
        """
        relative = model + self.phantom_attenuation
        expected = self.expected_power(model + curvature * self.curvature_term)
        fit = self.regression(expected)
        excess = np.divide(self.echo, expected, out=np.ones_like(expected), where=fit.weight > 0)
        scale = np.maximum(fit.mean(excess), 1e-3)
        excess = DB * (excess / scale[..., None] - 1)

        curve = fit.residual(self.curvature_term)
        weighted_curve = fit.weight * curve
        information = float(np.sum(weighted_curve * curve)) + TINY
        change = float(np.sum(weighted_curve * excess)) / information
        # The phantom's error is the same in every block of a row, so it does not average out.
        inflation = 1 + self.echo.shape[1] * float(np.median(self.phantom_variance))

        level, slope = fit.line(relative + excess - change * self.curvature_term)
        level += DB * (np.log(scale) + 0.5 / np.maximum(fit.total, 1))
        level -= self.blur * slope**2 / (2 * DB)  # the gate's blur raises a sloping spectrum
        observed = np.array([level, slope]) - fit.line(self.phantom_attenuation)
        return BlockLines(observed, fit, curvature + change, DB * np.sqrt(inflation / information))
