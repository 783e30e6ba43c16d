"""A study's report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from specklestat.core.settings import Given
from specklestat.report import charts, maps
from specklestat.report.document import Report
from specklestat.report.facts import BURNT_IN, setting_row
from specklestat.signal.clipping import NOTABLY_CLIPPED
from specklestat.spectra.analysis import REASON
from specklestat.spectra.figures import NO_PHANTOM
from specklestat.stats.cohorts import robust_scores
from specklestat.study.findings import Findings
from specklestat.study.methods import measuring
from specklestat.study.records import ScanRecord, notes_on
from specklestat.study.reference import DEPTH_BINS, Reference
from specklestat.study.sections import describe_findings
from specklestat.study.settings import StudySettings
from specklestat.study.tables import OK

_OUTLYING = 3.5  # robust standard deviations
_LEAST_SPREADS = {"m": 0.02, "usable_fraction": 0.05}  # so that a tight group has no outliers
_MOST_THUMBNAILS, _MOST_PROFILES, _MOST_NAMED = 1000, 200, 10


def summarise(
    results: pd.DataFrame,
    records: Sequence[ScanRecord],
    findings: Findings | None,
    settings: StudySettings,
    reference: Reference | None,
) -> Report:
    """The report. There are no `findings` if no scan has an estimate."""
    report = Report(f"A study of {len(records)} {'scan' if len(records) == 1 else 'scans'}")
    for note in notes_on(records):
        report.warning(note)
    _cautions(report, results, reference)
    _repeats(report, results, records)
    outlying: set[int] = set()
    if findings:
        report.methods(*measuring(results, records, settings, reference))
        describe_findings(report, findings)
        _regions(report, results)
        _spectra(report, results)
        outlying = _outliers(report, findings.scans)
    if reference:
        report.heading("Reference phantom")
        report.figure(
            _depth_figure(reference, records),
            "A phantom's m should not change with depth; where it does, the scanner is the cause.",
        )
    _thumbnails(report, results, records, outlying)
    report.heading("Settings")
    report.table(setting_row(*each) for each in _shown_settings(settings).items())
    return report


def _shown_settings(settings: StudySettings) -> Given:
    """Those that are set. Files go by their names, since a folder's may identify someone."""
    given = {name: getattr(settings, name) for name in settings.options()}
    given |= settings.hints | settings.mapping | settings.spectral.stated
    if "despeckle" not in settings.analyses:
        del given["filter"]
    for name, value in given.items():
        if isinstance(value, Path):
            given[name] = value.name
    return {name: value for name, value in given.items() if value not in (None, "", [], ())}


def _cautions(report: Report, results: pd.DataFrame, reference: Reference | None) -> None:
    report.text("results.csv has a row for each file, frame and region.")
    report.text(
        "Omega is uncalibrated: it follows the scanner's gain and the tissue's attenuation."
    )
    if reference and not reference.spectra:
        report.text("For attenuation and backscatter from RF or IQ, give `reference_attenuation=`.")
    if "simulated" in results:
        report.warning(f"Rows from simulated data: {results['simulated'].count()}.")
    if "approximate" in results and results["approximate"].notna().any():
        report.warning(
            "Some results are approximate: they come from pictures, by undoing their compression."
        )
    if clipped := results.loc[results["clipped_fraction"] > NOTABLY_CLIPPED, "file"].nunique():
        report.warning(
            f"Files that are clipped, which can raise m: {clipped}. See clipped_fraction."
        )
    if "alpha" in results and (bounded := maps.at_bound(results["alpha"]).sum()):
        report.warning(
            f"Regions whose alpha is at its bound: {bounded}. Statistics take the bound for their "
            "value, so trust the rank tests of alpha and not its means."
        )
    failed = results.loc[results["status"] != OK, ["file", "status", "reason"]].drop_duplicates()
    if len(failed):
        report.warning(f"Files with a row that has no estimate: {failed['file'].nunique()}.")
        report.frame(failed)


def _repeats(report: Report, results: pd.DataFrame, records: Sequence[ScanRecord]) -> None:
    keys = pd.Series([record.key for record in records]).dropna()
    if len(repeated := keys.index[keys.duplicated(keep=False)]):
        files = ", ".join(results.loc[repeated, "file"].unique()[:_MOST_NAMED])
        report.warning(f"Some rows have the same scan and mask, and count more than once: {files}.")


def _regions(report: Report, results: pd.DataFrame) -> None:
    measured = results[results["status"] == OK].reset_index(drop=True)
    report.heading("Each scan")
    report.text("Intervals are 95% and allow for correlated speckle.")
    report.frame(measured[["file"]].join(maps.region_summary(measured)))
    if maps.has_saturation(measured):
        report.text(maps.SATURATION_NOTE)


def _spectra(report: Report, results: pd.DataFrame) -> None:
    """Say which spectral measures are missing, and why."""
    if REASON not in results:
        return
    lacking = results.loc[results[REASON].fillna("") != "", ["file", "region", REASON]]
    if len(lacking) or "attenuation" not in results:
        report.heading("Spectra")
    if len(lacking):
        report.warning(f"Files with a region that lacks a measure: {lacking['file'].nunique()}.")
        report.frame(lacking.drop_duplicates())
    if "attenuation" not in results:
        report.warning(NO_PHANTOM)


def _outliers(report: Report, scans: pd.DataFrame) -> set[int]:
    peers = scans.groupby([scans[name].map(str) for name in ("region", "group", "visit")])
    of_m, of_usable = (
        peers[name].transform(robust_scores, least) for name, least in _LEAST_SPREADS.items()
    )
    odd = scans[(of_m.abs() > _OUTLYING) | (of_usable < -_OUTLYING)]
    report.heading("Outliers")
    report.text(
        f"Regions over {_OUTLYING} robust standard deviations from their group, in m or in usable "
        f"fraction: {len(odd)}. None is removed."
    )
    if len(odd):
        report.frame(odd[["file", "region", "m", "usable_fraction"]])
    return set(odd["scan"])


def _depth_figure(reference: Reference, records: Sequence[ScanRecord]) -> Figure:
    figure, (axes,) = charts.chart(size=(7, 3.2))
    rows = (np.arange(DEPTH_BINS) + 0.5) * reference.rows / DEPTH_BINS
    depths = reference.start + rows * (reference.spacing or 1)
    profiles = [record.m_by_depth for record in records if record.m_by_depth]
    for number, profile in enumerate(profiles[:_MOST_PROFILES]):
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


def _thumbnails(
    report: Report, results: pd.DataFrame, records: Sequence[ScanRecord], outlying: set[int]
) -> None:
    files = results["file"].groupby(level=0).first()
    means = results["m"].astype(float).groupby(level=0).mean()
    numbers = sorted(
        (n for n, record in enumerate(records) if record.thumbnail),
        key=lambda n: n not in outlying,
    )
    report.heading("Quality control")
    report.text(
        f"The first usable frame of up to {_MOST_THUMBNAILS} scans, outliers first, not to scale. "
        "Regions are outlined in green; purple was left out for holding no echo."
    )
    if (results["geometry"] == "picture").any():
        report.text(BURNT_IN)
    report.gallery(
        (
            str(records[n].thumbnail),
            f"{files[n]}: m {means[n]:.2f}" + (" (outlier)" if n in outlying else ""),
        )
        for n in numbers[:_MOST_THUMBNAILS]
    )
