"""The analysis of a scan against a reference phantom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.spectra.analysis import (
    REASON,
    SIGNS,
    TOO_LITTLE_ECHO,
    SpectralAnalysis,
    interval_columns,
)
from specklestat.spectra.differences import fit_differences
from specklestat.spectra.fit import (
    ATTENUATION,
    ATTENUATION_EXPONENT,
    BACKSCATTER,
    BACKSCATTER_EXPONENT,
    DRAWS,
    BlockGrid,
    SpectralFit,
    unit_draws,
)
from specklestat.spectra.gates import MIN_ROWS, single_threaded
from specklestat.spectra.joint import fit_jointly
from specklestat.spectra.measures import (
    ATTENUATION_ERROR,
    SpectralMeasure,
    attenuation_measures,
    backscatter_measures,
)
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.ratio import DB, SpectralRatio
from specklestat.spectra.region_spectra import measure_spectrum
from specklestat.spectra.sampling import Sampling
from specklestat.spectra.settings import JOINT, SpectralSettings

_T_95 = special.stdtrit(DRAWS, 0.975)
# Over this many rows without echo at the top, the attenuation below them is assumed to hold, with
# this standard deviation in dB/cm/MHz. Skin, fat and muscle span about 0.5 to 2.
_MAX_UNSEEN_ROWS, _UNSEEN_DEVIATION = 4, 0.5
_FIRST_ROW_FRACTION = 0.25  # a row has echo if it has this fraction of the fullest row's blocks
# Backscatter exponents lie between 0 and 4, so no two media differ by this much, but two pulses do.
_MAX_EXPONENT_DIFFERENCE = 7
_SHORT_PATH = 5.0  # cm MHz, over which attenuation hardly changes the spectrum
# Soft tissues and phantoms lie within about 25 dB of each other.
_MAX_BACKSCATTER_DB = 30
_AT_THE_SIDE = (
    "The region lies at the side of the frame, where the phantom shows that the aperture is cut "
    "off. Draw it nearer to the middle."
)
_UNSEEN_TOP = (
    "No echo was measured in the first {:.0f} mm, so the attenuation there is unknown, and with it "
    "the backscatter. Give the scan from the skin down, or `attenuation_above=`."
)


@dataclass(kw_only=True)
class Calibrated(SpectralAnalysis):
    """Attenuation, backscatter and the measures that follow from them."""

    phantom: PhantomSpectra
    rows: slice  # those of the phantom's blocks that the scan has
    frequency: float  # MHz

    @classmethod
    def of(cls, frames: Frames, phantom: PhantomSpectra, settings: SpectralSettings) -> Self:
        """Refuse a phantom that does not match, and a frequency that it does not cover."""
        sampling = Sampling.of(frames)
        sampling.require_covered_by(phantom.gates.sampling)
        gates, rows = phantom.gates.transfer_to(sampling)
        frequency = reporting_frequency(phantom, settings)
        return cls(settings=settings, gates=gates, phantom=phantom, rows=rows, frequency=frequency)

    @lazy
    def of_attenuation(self) -> dict[str, SpectralMeasure]:
        """The measures that do not depend on the tissue above the first echo."""
        settings = self.settings
        is_estimated = settings.attenuation_method == JOINT and not settings.attenuation_exponent
        return attenuation_measures(self.frequency, is_estimated)

    @lazy
    def measures(self) -> dict[str, SpectralMeasure]:
        """All measures, by the names of their maps and columns."""
        settings, coefficient = self.settings, None
        if settings.known_backscatter is not None:
            coefficient = float(settings.phantom_backscatter(self.frequency))
        return self.of_attenuation | backscatter_measures(self.phantom, self.frequency, coefficient)

    @property
    def outputs(self) -> Mapping[str, Output]:
        outputs = {name: each.output for name, each in self.measures.items()}
        first = {"attenuation": outputs["attenuation"], "attenuation_se": ATTENUATION_ERROR}
        return first | outputs

    @property
    def recorded(self) -> dict[str, object]:
        return record_settings(self.phantom, self.settings)

    @property
    def columns(self) -> list[str]:
        return list(self.measures)

    def usable(self, frame: Frame) -> Array:
        return frame.envelope.usable & self.phantom.aperture.lines_of(frame.geometry)

    @single_threaded()
    def run(self, frame: Frame) -> Fields:
        _, fit, unseen = self._fit(frame)
        known = self.of_attenuation if unseen else self.measures
        blocks = {name: each.transform(each.linear(fit.maps)) for name, each in known.items()}
        variance = np.mean(fit.errors[ATTENUATION] ** 2, axis=-1) + fit.model_error**2
        maps = self.expand_blocks(blocks | {"attenuation_se": np.sqrt(variance)}, fit.used, frame)
        missing = self.measures.keys() - maps.keys()
        return maps | {name: np.full_like(maps["attenuation"], np.nan) for name in missing}

    @single_threaded()
    def region_rows(self, frame: Frame, regions: Mapping[int | str, Array]) -> dict[int | str, Row]:
        _, fit, unseen = self._fit(frame)
        fit = replace(fit, errors=fit.errors + fit.smoothing_errors())
        lines = self.phantom.aperture.lines_of(frame.geometry)
        return {name: self._row(fit, unseen, inside, lines) for name, inside in regions.items()}

    @single_threaded()
    def measure_spectra(
        self, frame: Frame, regions: Mapping[int | str, Array]
    ) -> dict[int | str, pd.DataFrame]:
        """Return the backscatter spectrum of each region that has one, as in `measure_spectrum`."""
        ratio, fit, unseen = self._fit(frame)
        lines = self.phantom.aperture.lines_of(frame.geometry)
        weights = {
            name: self.gates.coverage(each & lines) * fit.used for name, each in regions.items()
        }
        return {
            name: measure_spectrum(ratio, fit, each)
            for name, each in weights.items()
            if each.sum() >= 1 and not unseen
        }

    def _row(self, fit: SpectralFit, unseen: str, inside: Array, lines: Array) -> Row:
        weights = self.gates.coverage(inside & lines) * fit.used
        if weights.sum() < 1:
            is_at_side = inside[:, ~lines].sum() > inside[:, lines].sum()
            return {REASON: _AT_THE_SIDE if is_at_side else TOO_LITTLE_ECHO}
        row: Row = {"frequency_mhz": self.frequency, REASON: unseen}
        row["spectral_fraction"] = float(weights.sum() / self.gates.coverage(inside).sum())
        names = list(self.of_attenuation if unseen else self.measures)
        if (depth := weights.max(axis=1).sum()) < MIN_ROWS:
            names = [name for name in names if name not in self.of_attenuation]
            row[REASON] = unseen or (
                f"The region has {10 * depth * self.gates.step:.1f} mm of usable depth, which is "
                f"too short for a slope. Attenuation needs {10 * MIN_ROWS * self.gates.step:.1f} "
                "mm, so draw the region deeper."
            )
        weights /= weights.sum()
        means = np.tensordot(fit.maps, weights)
        errors = np.tensordot(fit.errors, weights, ([1, 2], [0, 1]))
        for name in names:
            measure = self.measures[name]
            half_width = _T_95 * np.sqrt(np.mean(measure.change(errors) ** 2))
            row |= interval_columns(
                name, measure.transform(measure.linear(means) + half_width * SIGNS)
            )
        return row

    def _fit(self, frame: Frame) -> tuple[SpectralRatio, SpectralFit, str]:
        """Return the spectral ratio, its fit, and the reason if backscatter cannot be given."""
        settings, phantom, spectra = self.settings, self.phantom, self.spectra(frame)
        shortfall = phantom.gates.sampling.shape[0] - self.gates.sampling.shape[0]
        if shortfall > self.gates.stride and not self.gates.sampling.knows_start:
            phantom.require_aligned(spectra)
        ratio = SpectralRatio.of(spectra, phantom, self.rows, settings, self.frequency)
        grid = BlockGrid.of(self.gates, frame.geometry)
        _require_same_pulse(ratio, self.gates.depths[1:])
        if settings.attenuation_method == JOINT:
            fit = fit_jointly(ratio, grid, settings.attenuation_exponent)
        else:
            fit = fit_differences(ratio, grid, settings)
        _require_same_scale(fit)
        blocks = fit.used.sum(axis=1)
        first = int(np.argmax(blocks >= _FIRST_ROW_FRACTION * blocks.max()))
        unseen = grid.top + first * grid.step  # cm
        fit = _allow_for_unseen_top(fit, ratio, grid, first, settings.attenuation_above)
        if settings.attenuation_above is None and unseen > _MAX_UNSEEN_ROWS * grid.step:
            return ratio, fit, _UNSEEN_TOP.format(10 * unseen)
        return ratio, fit, ""


def record_settings(phantom: PhantomSpectra, settings: SpectralSettings) -> dict[str, object]:
    """Return the settings of an analysis as its result records them."""
    return settings.stated | {
        "attenuation_method": settings.attenuation_method,
        "frequency": reporting_frequency(phantom, settings) * 1e6,
        "phantom": phantom.gates.sampling.facts.file,
        "band_mhz": [round(edge, 3) for edge in phantom.typical_band],
        "sides_left_out": phantom.aperture.is_cut,
    }


def reporting_frequency(phantom: PhantomSpectra, settings: SpectralSettings) -> float:
    """Return the stated frequency in MHz, or else the phantom's centre frequency to two digits."""
    frequency = settings.megahertz or float(f"{phantom.centre:.2g}")
    low, high = phantom.typical_band
    if not low <= frequency <= high:
        raise InputError(
            f"The phantom's echo is usable from {low:.3g} to {high:.3g} MHz, and not at "
            f"{frequency:.3g} MHz.",
            "Give a `frequency=` in that band.",
            "Check `fs=`.",
        )
    if not np.isfinite(settings.phantom_backscatter([frequency, phantom.centre])).all():
        raise InputError(
            f"`reference_table=` must cover the phantom's echo, from {low:.3g} to {high:.3g} MHz."
        )
    return frequency


def _require_same_pulse(ratio: SpectralRatio, depths: Array) -> None:
    """Compare the spectra near the probe, where attenuation has not yet changed them."""
    lines = ratio.initial_lines
    shallow = (lines.weights[1] > 0) & (depths * ratio.centre < _SHORT_PATH)[:, None]
    slopes = lines.observed[1] + lines.regression.line(ratio.phantom_attenuation)[1]
    exponents = slopes[shallow] / lines.regression.line(ratio.exponent_term)[1][shallow]
    if exponents.size and abs(np.median(exponents)) > _MAX_EXPONENT_DIFFERENCE:
        raise NoDataError(
            "The scan's echo lies at other frequencies than the phantom's, by more than tissue "
            "can cause.",
            "Scan the phantom with the same probe and transmit frequency.",
        )


def _require_same_scale(fit: SpectralFit) -> None:
    """Refuse a backscatter that only another gain or another unit of the samples can explain."""
    decibels = np.median(fit.maps[BACKSCATTER][fit.used]) if fit.used.any() else 0
    if abs(decibels) > _MAX_BACKSCATTER_DB:
        raise NoDataError(
            f"The scan's backscatter would lie {abs(decibels):.0f} dB "
            f"{'above' if decibels > 0 else 'below'} the phantom's, which no tissue does.",
            "Record both with the same gain and power, and save both without rescaling them.",
        )


def _allow_for_unseen_top(
    fit: SpectralFit, ratio: SpectralRatio, grid: BlockGrid, first: int, stated: float | None
) -> SpectralFit:
    """Account for the tissue above `first`, which is the first row that has echo.

    Its attenuation is the `stated` one. Otherwise the fit's extrapolation is kept, and its
    uncertainty is added to the errors.
    """
    depth = grid.top + first * grid.step
    exponent = float(np.median(fit.maps[ATTENUATION_EXPONENT, first]))
    # These are the changes of the parameters that 1 dB/MHz more of cumulative attenuation causes.
    effect = np.zeros((len(fit.maps), 1, 1))
    effect[BACKSCATTER] = 2 * ratio.frequency * (ratio.centre / ratio.frequency) ** exponent
    effect[BACKSCATTER_EXPONENT] = effect[BACKSCATTER] * exponent / DB
    if stated is None:
        # The first gate always begins half a row above the first row, and sees that tissue.
        deviation = _UNSEEN_DEVIATION * max(depth - grid.step / 2, 0)
        draws = deviation * unit_draws(np.random.default_rng(3))
        return replace(fit, errors=fit.errors + effect[..., None] * draws)

    def fitted_above(parameters: Array) -> Array:
        attenuation = parameters[ATTENUATION]
        return grid.integrate(attenuation)[first] - attenuation[first] * grid.step / 2

    def without_fitted(errors: Array | float) -> Array:
        errors = np.broadcast_to(errors, fit.errors.shape)
        return errors - effect[..., None] * fitted_above(errors)

    change = stated * depth - fitted_above(fit.maps)
    return replace(
        fit,
        maps=fit.maps + effect * change,
        errors=without_fitted(fit.errors),
        cumulative=fit.cumulative - change[:, None] * ratio.attenuation_term(exponent),
        smoothing_errors=lambda: without_fitted(fit.smoothing_errors()),
    )
