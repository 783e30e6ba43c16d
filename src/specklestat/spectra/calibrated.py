"""The analysis of a scan against a reference phantom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.spectra.analysis import REASON, SIGNS, TOO_LITTLE, SpectralAnalysis, interval
from specklestat.spectra.blas import single_threaded
from specklestat.spectra.differences import difference_fit
from specklestat.spectra.fit import DRAWS, Fit, Grid
from specklestat.spectra.gates import FEWEST_ROWS
from specklestat.spectra.joint import joint_fit
from specklestat.spectra.measures import Measure, attenuation_measure, backscatter_measures
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.ratio import DB, Lines, Ratio
from specklestat.spectra.sampling import Sampling
from specklestat.spectra.scales import ATTENUATION_UNIT
from specklestat.spectra.settings import JOINT, SpectralSettings

ATTENUATION = "attenuation"
_ERROR = Output("Standard error of attenuation", units=ATTENUATION_UNIT)
_T_95 = special.stdtrit(DRAWS, 0.975)
_MOST_UNSEEN_ROWS = 4  # 16 wavelengths, over which the first echo's attenuation may be assumed
# Exponents lie between 0 and 4, so no two media differ by this much, and two pulses do.
_MOST_EXPONENT = 7
_FIRST_ROW_SHARE = 0.25  # of the fullest row's blocks; a row with as many has echo
_SHORT_PATH = 5.0  # cm MHz
UNSEEN = (
    "No echo was measured in the first {:.0f} mm, so the loss there is unknown, and with it the "
    "backscatter. Give the scan from the skin down, or `attenuation_above=`."
)


@dataclass(kw_only=True)
class Calibrated(SpectralAnalysis):
    """Attenuation, and backscatter with all that follows from it."""

    phantom: PhantomSpectra
    rows: slice  # those of the phantom's blocks that the scan has
    frequency: float  # MHz

    @classmethod
    def of(cls, frames: Frames, phantom: PhantomSpectra, settings: SpectralSettings) -> Self:
        """Refuse a phantom that does not match, and a frequency that it does not cover."""
        sampling = Sampling.of(frames)
        sampling.require_covered_by(phantom.gates.sampling)
        gates, rows = phantom.gates.carried_to(sampling)
        frequency = reporting_frequency(phantom, settings)
        return cls(settings=settings, gates=gates, phantom=phantom, rows=rows, frequency=frequency)

    @lazy
    def measures(self) -> dict[str, Measure]:
        """By the names of their maps and columns."""
        settings, coefficient = self.settings, None
        if settings.known_backscatter is not None:
            coefficient = float(settings.phantom_backscatter(self.frequency))
        first = {ATTENUATION: attenuation_measure(settings.reference_attenuation or 0)}
        return first | backscatter_measures(self.phantom, self.frequency, coefficient)

    @property
    def outputs(self) -> Mapping[str, Output]:
        outputs = {name: each.output for name, each in self.measures.items()}
        return {ATTENUATION: outputs[ATTENUATION], "attenuation_se": _ERROR} | outputs

    @property
    def recorded(self) -> dict[str, object]:
        return self.settings.stated | {
            "attenuation_method": self.settings.attenuation_method,
            "frequency": self.frequency * 1e6,
            "phantom": self.phantom.gates.sampling.facts.file,
            "band_mhz": [round(edge, 3) for edge in self.phantom.usual_band],
        }

    @property
    def columns(self) -> list[str]:
        return list(self.measures)

    @single_threaded()
    def run(self, frame: Frame) -> Fields:
        fit, unseen = self._fit(frame)
        blocks = {
            n: each.finish(each.linear(fit.maps, fit.bend)) for n, each in self.measures.items()
        }
        blocks["attenuation_se"] = np.sqrt(np.mean(fit.errors[0] ** 2, axis=-1) + fit.edge_error**2)
        maps = self.enlarged(blocks, fit.used, frame)
        if unseen:
            for name in maps.keys() - {ATTENUATION, "attenuation_se"}:
                maps[name][:] = np.nan
        return maps

    @single_threaded()
    def region_rows(self, frame: Frame, regions: Mapping[int | str, Array]) -> dict[int | str, Row]:
        fit, unseen = self._fit(frame)
        fit = replace(fit, errors=fit.errors + fit.smoothing_errors())
        return {name: self._row(fit, unseen, inside) for name, inside in regions.items()}

    def _row(self, fit: Fit, unseen: str, inside: Array) -> Row:
        covered = self.gates.shares(inside)
        shares = covered * fit.used
        if shares.sum() < 1:
            return {REASON: TOO_LITTLE}
        row: Row = {"frequency_mhz": self.frequency, REASON: unseen}
        row["spectral_fraction"] = float(shares.sum() / covered.sum())
        names = [ATTENUATION] if unseen else list(self.measures)
        if (deep := shares.max(axis=1).sum()) < FEWEST_ROWS:
            names.remove(ATTENUATION)
            row[REASON] = unseen or (
                f"The region has {10 * deep * self.gates.step:.1f} mm of usable depth, too short "
                f"for a slope. Attenuation needs {10 * FEWEST_ROWS * self.gates.step:.1f} mm: "
                "draw it deeper."
            )
        shares /= shares.sum()
        means = np.tensordot(fit.maps, shares)
        errors = np.tensordot(fit.errors, shares, ([1, 2], [0, 1]))
        for name in names:
            measure = self.measures[name]
            half = _T_95 * np.sqrt(np.mean(measure.change(errors) ** 2))
            row |= interval(name, measure.finish(measure.linear(means, fit.bend) + half * SIGNS))
        return row

    def _fit(self, frame: Frame) -> tuple[Fit, str]:
        """The fit, and why its backscatter cannot be given, if so."""
        settings, phantom = self.settings, self.phantom
        shape = settings.phantom_backscatter(phantom.frequencies)
        shape /= settings.phantom_backscatter(self.frequency)
        ratio = Ratio.of(self.spectra(frame), phantom, self.rows, shape)
        grid = Grid.of(self.gates, frame.geometry)
        _require_same_pulse(ratio.first_lines, self.gates.depths[1:] * phantom.centre)
        if settings.attenuation_method == JOINT:
            fit = joint_fit(ratio, grid)
        else:
            fit = difference_fit(
                ratio, grid, settings.attenuation_method, settings.attenuation_window
            )
        seen = fit.used.sum(axis=1)
        first = int(np.argmax(seen >= _FIRST_ROW_SHARE * seen.max()))
        gap = grid.top + first * grid.step
        if settings.attenuation_above is not None:
            stated = (settings.attenuation_above - (settings.reference_attenuation or 0)) * gap
            return _with_loss_above(fit, grid, first, stated, phantom.centre), ""
        if gap > _MOST_UNSEEN_ROWS * grid.step:
            return fit, UNSEEN.format(10 * gap)
        return fit, ""


def reporting_frequency(phantom: PhantomSpectra, settings: SpectralSettings) -> float:
    """In MHz: the stated one, or the centre of the phantom's echo to two digits."""
    frequency = settings.megahertz or float(f"{phantom.centre:.2g}")
    low, high = phantom.usual_band
    if not low <= frequency <= high:
        raise InputError(
            f"The phantom's echo is usable from {low:.3g} to {high:.3g} MHz, and not at "
            f"{frequency:.3g}. Give a `frequency=` in that band, and check `fs=`."
        )
    if not np.isfinite(settings.phantom_backscatter([frequency, phantom.centre])).all():
        raise InputError(
            f"`reference_table=` must cover the phantom's echo, from {low:.3g} to {high:.3g} MHz."
        )
    return frequency


def _require_same_pulse(lines: Lines, paths: Array) -> None:
    """Judged near the probe, where little is yet lost. `paths` are the rows' depths in cm MHz."""
    shallow = (lines.tilt_weight > 0) & (paths < _SHORT_PATH)[:, None]
    exponents = lines.tilt[shallow] / lines.g_tilt[shallow]
    if exponents.size and abs(np.median(exponents)) > _MOST_EXPONENT:
        raise NoDataError(
            "The scan's echo lies at other frequencies than the phantom's, by more than tissue "
            "can cause. Scan the phantom with the same probe and transmit frequency."
        )


def _with_loss_above(fit: Fit, grid: Grid, first: int, loss: float, centre: float) -> Fit:
    """With a stated loss in dB/MHz, beyond the phantom's, down to the first row that has echo."""

    def corrected(maps: Array, stated: float) -> Array:
        decibels = 2 * centre * (stated - grid.loss_above(maps[0])[first])
        return np.array([maps[0], maps[1] + decibels, maps[2] + decibels / DB])

    return replace(
        fit,
        maps=corrected(fit.maps, loss),
        errors=corrected(fit.errors, 0),
        smoothing_errors=lambda: corrected(
            np.broadcast_to(fit.smoothing_errors(), fit.errors.shape), 0
        ),
    )
