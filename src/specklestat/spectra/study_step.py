"""The step of a study that measures spectra, and compares speckle with a reference phantom's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.settings import Given, Option, setting
from specklestat.engine.frames import Frames
from specklestat.io.manifest import Entry
from specklestat.io.reader import read
from specklestat.maps.adaptive import map_adaptive_m
from specklestat.maps.regions.summaries import RegionSummaries, validate_percentiles
from specklestat.report import charts
from specklestat.report.document import Report
from specklestat.spectra import relative_speckle
from specklestat.spectra.analysis import REASON
from specklestat.spectra.calibrated import record_settings, reporting_frequency
from specklestat.spectra.figures import NO_PHANTOM
from specklestat.spectra.measures import ATTENUATION_UNIT, RELATIVE
from specklestat.spectra.methods import describe_spectra
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.region_columns import SpectralColumns
from specklestat.spectra.relative_speckle import PhantomSpeckle
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.spectral import create_analysis
from specklestat.toolkit.study_step import (
    Measure,
    StepResult,
    StudyResults,
    StudyScan,
    StudyStep,
    list_untested,
)

DEPTH_BINS = 24
_MAX_PROFILES = 200
_UNITS = {
    "attenuation": ATTENUATION_UNIT,
    "attenuation_exponent": "",
    "backscatter": "dB over the phantom",
    "backscatter_coefficient": "1/(cm sr)",
    "backscatter_exponent": "",
    "spectral_slope": "dB/MHz",
    "spectral_intercept": "dB",
    "midband_fit": "dB",
    "scatterer_diameter": "\u00b5m",
    "hscan": "",
    "mean_frequency_scanner": "MHz",
    "hscan_scanner": "",
}
# Each quantity is tested only once, and most other measures are functions of these. The attenuation
# exponent is too imprecise to be worth its cost in the correction for multiple tests.
_TESTED = (
    "attenuation",
    "backscatter",
    "backscatter_coefficient",
    "backscatter_exponent",
    "mean_frequency_scanner",
)
_WITH_TRUE_ZERO = (
    "attenuation",
    "backscatter_coefficient",
    "scatterer_diameter",
    "mean_frequency_scanner",
)


@dataclass(frozen=True)
class StudyPhantom:
    """A uniform phantom's speckle by depth, and its spectra if its attenuation was stated."""

    speckle: PhantomSpeckle
    spectra: PhantomSpectra | None
    m: Array  # the median of its map in bins of depth, as the report draws that of each scan
    rows: int
    spacing: float | None
    start: float
    kind: str | None

    @classmethod
    def of(cls, frames: Frames, settings: SpectralSettings) -> Self:
        """Average over all frames and lines of the phantom."""
        spectra = None
        if settings.reference_attenuation is not None:
            spectra = PhantomSpectra.of(frames)
            reporting_frequency(spectra, settings)  # refuse a wrong one once, not for every scan
        profiles = frames.found(lambda frame: depth_profile(map_adaptive_m(frame.envelope)))
        m, geometry = np.ma.masked_invalid(profiles).mean(axis=0).filled(np.nan), frames.geometry
        return cls(
            speckle=PhantomSpeckle.of(frames),
            spectra=spectra,
            m=m,
            rows=geometry.shape[0],
            spacing=geometry.spacing,
            start=geometry.start,
            kind=frames.recipe.acquisition.kind,
        )

    @property
    def fingerprint(self) -> list[object]:
        """The values on which a scan's results depend."""
        slabs = [np.asarray(each, str).tolist() for each in vars(self.speckle).values()]
        return [slabs, self.spectra and self.spectra.echo.tolist()]

    def require_like(self, frames: Frames) -> None:
        """Refuse a scan whose rows are not the phantom's. Spectra have a check of their own."""
        geometry, theirs = frames.geometry, (self.rows, self.spacing or 0, self.start)
        same_rows = np.allclose((geometry.shape[0], geometry.spacing or 0, geometry.start), theirs)
        if self.spectra is None and not (same_rows and frames.recipe.acquisition.kind == self.kind):
            raise InputError(
                "The scan's signal kind, depth or sampling differs from the reference phantom's.",
                "Scan the phantom with the same probe and settings.",
            )


def depth_profile(m: Array) -> Array:
    """Return the median of a map in each bin of depth."""
    parts = [part[np.isfinite(part)] for part in np.array_split(m[:, ::4], DEPTH_BINS)]
    return np.array([np.median(part) if part.size else np.nan for part in parts])


@dataclass(kw_only=True)
class SpectralStep(StudyStep):
    """Spectral measures, and speckle statistics against a phantom, for each region."""

    HEADING = "Attenuation and backscatter"
    phantom: Path | None = setting(None, "A scan of a reference phantom.", "FILE", Path)
    spectral: SpectralSettings = field(default_factory=SpectralSettings)
    percentiles: Sequence[float] = ()
    reference: StudyPhantom | None = None  # `prepare` reads it.

    @classmethod
    def options(cls) -> dict[str, Option]:  # type: ignore[override]
        return super().options() | SpectralSettings.options() | RegionSummaries.options()

    @classmethod
    def given(cls, **values: object) -> Self:
        spectral = {name: values.pop(name) for name in SpectralSettings.options() if name in values}
        return super().given(spectral=SpectralSettings.given(**spectral), **values)

    def __post_init__(self) -> None:
        self.percentiles = validate_percentiles(self.percentiles)
        if self.wants_spectra:
            self.spectral.require_phantom(self.phantom is not None)

    @property
    def wants_spectra(self) -> bool:
        """Whether spectra are measured. A phantom on its own serves only m and homodyned K."""
        return self.requested or bool(self.spectral.stated)

    def is_active(self, entries: Sequence[Entry]) -> bool:
        return self.wants_spectra or self.phantom is not None

    def prepare(self, entries: Sequence[Entry], hints: Given, preparation: Given) -> None:
        if self.phantom:
            phantom = read(self.phantom, **hints | {"frames": None})
            self.reference = StudyPhantom.of(Frames.of(phantom, **preparation), self.spectral)

    @property
    def stated(self) -> Given:
        return self.spectral.stated | {"phantom": self.phantom, "percentiles": self.percentiles}

    @property
    def fingerprint(self) -> object:
        return self.reference and self.reference.fingerprint

    def analyse(self, scan: StudyScan) -> StepResult:
        frames, roi, reference, analysis = scan.frames, scan.roi, self.reference, None
        if reference:
            reference.require_like(frames)
        if self.wants_spectra:
            analysis = create_analysis(
                frames, reference.spectra if reference else None, self.spectral
            )
        against = reference.speckle if reference else None
        columns, result = SpectralColumns(analysis, against, self.percentiles), StepResult()
        if self.requested:
            from specklestat.spectra.report import FILES, write_spectral_report

            with scan.recording("spectral", FILES, frames, roi) as recording:
                write_spectral_report(recording, columns, roi.labels)
        for outcome in frames.each(lambda frame: columns.measure_regions(frame, roi.labels)):
            for label, row in (outcome.found or {}).items():
                result.rows.append(
                    {"frame": outcome.frame.number, "region": roi.name_of(label)} | row
                )
            if reference and outcome.found and result.details is None:
                result.details = depth_profile(map_adaptive_m(outcome.frame.envelope)).tolist()
        return result

    def list_measures(self) -> list[Measure]:
        measures = []
        for name, unit in _UNITS.items():
            title, has_zero = name.replace("_", " "), name in _WITH_TRUE_ZERO
            tested = name in _TESTED
            if name == "backscatter" and self.spectral.known_backscatter is not None:
                tested = False  # The backscatter coefficient is the same quantity.
            for column in (name, name + RELATIVE):
                measures.append(Measure(column, title, unit, tested, has_zero))
                measures += [
                    Measure(
                        f"{column}_p{level:g}",
                        f"{title}, percentile {level:g}",
                        unit,
                        tested,
                        has_zero,
                    )
                    for level in self.percentiles
                ]
        return measures + list_untested(
            *relative_speckle.COLUMNS, "frequency_mhz", "spectral_fraction"
        )

    def describe_methods(self, study: StudyResults) -> list[str]:
        settings = self.spectral.stated
        if self.reference and self.reference.spectra:
            settings = record_settings(self.reference.spectra, self.spectral)
        return describe_spectra(settings, study.results)

    def describe(self, report: Report, study: StudyResults) -> None:
        _describe_missing(report, study.results)
        if self.reference:
            report.heading("Reference phantom")
            if not self.reference.spectra:
                report.text(
                    "For attenuation and backscatter from RF or IQ, give `reference_attenuation=`."
                )
            report.figure(
                _draw_depth_profiles(self.reference, list(study.details["spectral"].values())),
                "The median m of each scan and of the phantom, by depth. A phantom is uniform, so "
                "any change of its m with depth is caused by the scanner.",
            )


def _describe_missing(report: Report, results: pd.DataFrame) -> None:
    """Say which spectral measures are missing, and why."""
    if REASON not in results:
        return
    lacking = results.loc[results[REASON].fillna("") != "", ["file", "region", REASON]]
    if len(lacking) or "attenuation" not in results:
        report.heading("Spectra")
    if len(lacking):
        report.warning(
            f"In {lacking['file'].nunique()} of the files, a region lacks a spectral measure."
        )
        report.frame(lacking.drop_duplicates())
    if "attenuation" not in results:
        report.warning(NO_PHANTOM)


def _draw_depth_profiles(reference: StudyPhantom, profiles: Sequence[Sequence[float]]) -> Figure:
    figure, (axes,) = charts.create_chart(size=(7, 3.2))
    rows = (np.arange(DEPTH_BINS) + 0.5) * reference.rows / DEPTH_BINS
    depths = reference.start + rows * (reference.spacing or 1)
    for number, profile in enumerate(profiles[:_MAX_PROFILES]):
        axes.plot(
            depths,
            profile,
            color="grey",
            alpha=0.4,
            linewidth=0.8,
            label=None if number else "scans",
        )
    axes.plot(depths, reference.m, color="C3", linewidth=2, label="phantom")
    axes.set(xlabel="depth (mm)" if reference.spacing else "depth (sample)", ylabel="median m")
    axes.legend(frameon=False)
    return figure
