"""A reference phantom's spectra, prepared once for every scan of a study."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.signal.validity import find_padding
from specklestat.spectra.aperture import NORMAL_MAD, FullAperture, median_where
from specklestat.spectra.gates import MIN_ROWS, Gates, Spectra
from specklestat.spectra.noise import TINY, Background, in_band, phantom_band
from specklestat.spectra.sampling import Sampling

# A block this far from the median of its row holds a wire, an inclusion or a bubble.
_TARGET_DB = 6.0
_UNCOUPLED_DB = 4.0  # a frame this far from the others has poor contact
# Speckle alone gives the first value of `unevenness`, and real livers exceed the second.
_SPECKLE_DB, _UNIFORM_DB = 0.6, 1.1
_NO_ECHO = (
    "The phantom has too little echo above its noise.",
    "Check its coupling, and that the file holds beamformed RF or IQ.",
)
_MAX_FREQUENCY_RISE = 1.03  # a deep focus can raise the mean frequency with depth by this factor
# A shorter scan starts where the phantom does if that fits this much better than ending where the
# phantom does, and within this factor of the best shift.
_CLEARLY_BETTER, _PLAUSIBLE_MISFIT = 1.25, 2.0
_ALIGNMENT_SNR = 10  # that comparison uses bins this far above the noise, and this near the peak
MIN_BINS = 4  # the fewest frequency bins from which a spectral slope is taken


@dataclass(frozen=True)
class PhantomSpectra:
    """The mean power spectra of a uniform phantom, by (row, frequency)."""

    gates: Gates
    aperture: FullAperture
    centre: float  # MHz
    echo: Array  # the power, with the noise subtracted
    band: Array  # the bins that can be used
    coherence: Array  # between neighbouring lines
    count: Array  # (row,): the number of gates that were averaged
    unevenness: float  # the median deviation in dB of a block from the level of its row and column

    @classmethod
    def of(cls, frames: Frames) -> Self:
        """Average all frames and lines, except for targets, the cut aperture and missing echo."""
        sampling = Sampling.of(frames, "phantom")
        centre = sampling.centre(frames, "phantom")
        gates, aperture = Gates.of(sampling, centre), FullAperture.of(frames)
        echoing = _find_echo(frames) & aperture.lines_of(frames.geometry)

        def sum_speckle(frame: Frame) -> tuple[Array, float]:
            usable = echoing & ~find_padding(np.real(frame.values).astype(np.float32))
            spectra = gates.spectra(
                sampling.echo(frame), usable if frame.mask is None else usable & frame.mask
            )
            count = (spectra.count * _is_near_median(spectra.power, spectra.count, _TARGET_DB))[
                ..., None
            ]
            planes = spectra.power, spectra.cross, np.ones_like(spectra.power)
            sums = np.array([(each * count).sum(axis=1, keepdims=True) for each in planes])
            return sums, _measure_unevenness(spectra)

        by_frame, unevenness = zip(*frames.found(sum_speckle), strict=True)
        sums = np.concatenate(by_frame, axis=2)  # with a column for each frame
        coupled = _is_near_median(sums[0] / np.maximum(sums[2], 1), sums[2, ..., 0], _UNCOUPLED_DB)
        power, cross, count = np.sum(sums * coupled[..., None], axis=2, keepdims=True)
        mean = Spectra(power / np.maximum(count, 1), cross / np.maximum(count, 1), count[..., 0])
        background = Background.of(mean)
        echo = np.maximum(mean.power[:, 0] - background.noise, TINY)
        band = phantom_band(echo, background, gates.frequencies) & (mean.count > 0)
        band &= band.sum(axis=1, keepdims=True) >= MIN_BINS
        if band.any(axis=1).sum() < MIN_ROWS:
            raise InputError(*_NO_ECHO)
        if sampling.facts.kind == "iq":
            _require_falling_frequency(gates.frequencies, (echo * band)[band.any(axis=1)])
        count, uneven = mean.count[:, 0], float(np.median(unevenness))
        phantom = cls(gates, aperture, centre, echo, band, background.coherence, count, uneven)
        if phantom.caution:
            warnings.warn(phantom.caution, stacklevel=3)
        return phantom

    def require_aligned(self, spectra: Spectra) -> None:
        """Refuse a shorter scan unless its beam shows that it starts where the phantom does.

        A plain array does not record whether its top or its bottom was cropped. But the beam's
        width changes with depth in the same way in both, and sets the coherence between lines.
        """
        background = Background.of(spectra)
        own, theirs = (
            np.log(-np.log(np.clip(coherence, 0.01, 0.99)))
            for coherence in (background.coherence, self.coherence)
        )
        # Noise lowers the coherence too, so only bins far above it are compared.
        power = np.median(spectra.power, axis=1)
        band = in_band(power, _ALIGNMENT_SNR * background.floor)
        band &= power > power.max(axis=1, keepdims=True) / _ALIGNMENT_SNR
        misfits = []
        for shift in range(len(theirs) - len(own) + 1):
            rows = slice(shift, shift + len(own))
            difference = np.ma.masked_array(own - theirs[rows], ~(band & self.band[rows]))
            by_row = np.ma.median(difference, axis=1).compressed()
            spread = np.mean(np.abs(by_row - np.median(by_row))) if len(by_row) >= MIN_ROWS else 1e9
            misfits.append(spread)
        beats_cropped_top = _CLEARLY_BETTER * misfits[0] < misfits[-1]
        if not (beats_cropped_top and misfits[0] < _PLAUSIBLE_MISFIT * min(misfits)):
            raise NoDataError(
                "The scan has fewer samples than the phantom, and its beam does not confirm that "
                "both start at the same depth. Its top may have been cropped.",
                "Give the whole scan, from the skin down.",
                "State the depth of its first sample with `start_depth=`, which may be 0.",
            )

    @property
    def mottle(self) -> float:
        """The standard deviation of the blocks' levels in dB, beyond that which speckle causes."""
        return float(np.sqrt(max(self.unevenness**2 - _SPECKLE_DB**2, 0)) / NORMAL_MAD)

    @property
    def caution(self) -> str | None:
        """A warning if the scan looks more like tissue than like a phantom."""
        if self.unevenness <= _UNIFORM_DB:
            return None
        return (
            f"The phantom is not uniform: its brightness varies by {self.unevenness:.1f} dB from "
            "place to place, as tissue's does. Every value is measured against it, so check that "
            "this is a scan of a uniform phantom."
        )

    @property
    def frequencies(self) -> Array:
        """The effective frequency of each bin, which leakage shifts towards the stronger side."""
        nominal = self.gates.frequencies
        slope = np.gradient(np.log(self.echo), nominal, axis=1)
        bin_width = nominal[1] - nominal[0]
        return nominal + np.clip(self.gates.blur * slope, -bin_width, bin_width) * self.band

    @property
    def typical_band(self) -> tuple[float, float]:
        """The frequencies in MHz that can be used at half of the depths or more."""
        rows = self.band.sum(axis=0)
        low, high = self.gates.frequencies[rows >= rows.max() / 2][[0, -1]]
        return float(low), float(high)


def _find_echo(frames: Frames) -> Array:
    """Return where the first usable frame has echo. The other frames are alike in this."""
    for frame in frames:
        with suppress(NoDataError):
            return frame.envelope.usable
    raise InputError(*_NO_ECHO)


def _measure_unevenness(spectra: Spectra) -> float:
    """Return the median deviation in dB, after removing the level of each row and column."""
    present = spectra.count > 0
    level = 10 * np.log10(spectra.power.sum(axis=2) + TINY)
    for axis in (1, 0):
        level = level - median_where(level, present, axis)
    return float(np.median(np.abs(level[present]))) if present.any() else 0.0


def _is_near_median(power: Array, count: Array, decibels: float) -> Array:
    """Return the blocks whose level is within this many decibels of the median of their row."""
    level = 10 * np.log10(power.sum(axis=2) + TINY)
    return np.abs(level - median_where(level, count > 0, 1)) < decibels


def _require_falling_frequency(frequencies: Array, echo: Array) -> None:
    """Refuse IQ whose frequency rises with depth, which means that Q has the other sign."""
    shallow, _, deep = np.array_split(echo @ frequencies / echo.sum(axis=1), 3)
    if deep.mean() > _MAX_FREQUENCY_RISE * shallow.mean():
        raise InputError(
            "The phantom's frequency rises with depth, so its IQ seems to be stored as I - jQ.",
            "Take the complex conjugate of the phantom and of the scans.",
        )
