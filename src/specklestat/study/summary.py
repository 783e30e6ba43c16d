"""A study's report."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from specklestat.core.settings import Given
from specklestat.report import methods
from specklestat.report.document import Report
from specklestat.report.facts import BURNT_IN, setting_row
from specklestat.signal.clipping import NOTABLY_CLIPPED
from specklestat.stats.cohorts import robust_scores
from specklestat.study.findings import Findings
from specklestat.study.records import ScanRecord, notes_on
from specklestat.study.sections import describe_findings
from specklestat.study.settings import StudySettings
from specklestat.study.tables import OK
from specklestat.toolkit.study_step import (
    StudyResults,
)

_OUTLYING = 3.5  # robust standard deviations
_LEAST_SPREADS = {"m": 0.02, "usable_fraction": 0.05}  # so that a tight group has no outliers
_MOST_THUMBNAILS, _MOST_NAMED = 1000, 10


def summarise(
    study: StudyResults,
    records: Sequence[ScanRecord],
    findings: Findings | None,
    settings: StudySettings,
) -> Report:
    """Write the report. There are no `findings` if no scan has an estimate."""
    results, steps = study.results, settings.steps.values()
    report = Report(f"A study of {len(records)} {'scan' if len(records) == 1 else 'scans'}")
    for note in notes_on(records):
        report.warning(note)
    _cautions(report, results)
    _repeats(report, results, records)
    if analysed := [record for record in records if not record.error]:
        report.methods(methods.of_scans(record.acquisition for record in analysed))
        report.methods(*(sentence for record in analysed for sentence in record.steps))
        report.methods(*(sentence for step in steps for sentence in step.describe_methods(study)))
    if findings:
        describe_findings(report, findings)
    for step in steps:
        step.describe(report, study)
    outlying = _outliers(report, findings.scans) if findings else set()
    _thumbnails(report, results, records, outlying)
    report.heading("Settings")
    report.table(setting_row(*each) for each in _shown_settings(settings).items())
    return report


def _shown_settings(settings: StudySettings) -> Given:
    """Those that are set. Files go by their names, since a folder's may identify someone."""
    given = {name: getattr(settings, name) for name in settings.options()}
    given |= settings.hints
    for step in settings.steps.values():
        given |= step.stated
    for name, value in given.items():
        if isinstance(value, Path):
            given[name] = value.name
    return {name: value for name, value in given.items() if value not in (None, "", [], ())}


def _cautions(report: Report, results: pd.DataFrame) -> None:
    report.text("results.csv has a row for each file, frame and region.")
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
    failed = results.loc[results["status"] != OK, ["file", "status", "reason"]].drop_duplicates()
    if len(failed):
        report.warning(f"Files with a row that has no estimate: {failed['file'].nunique()}.")
        report.frame(failed)


def _repeats(report: Report, results: pd.DataFrame, records: Sequence[ScanRecord]) -> None:
    keys = pd.Series([record.key for record in records]).dropna()
    if len(repeated := keys.index[keys.duplicated(keep=False)]):
        files = ", ".join(results.loc[repeated, "file"].unique()[:_MOST_NAMED])
        report.warning(f"Some rows have the same scan and mask, and count more than once: {files}.")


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
