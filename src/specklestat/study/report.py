"""A study's report: its cautions, its statistics, each step's sections and its quality control."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from specklestat.core.settings import Given
from specklestat.report import methods
from specklestat.report.document import Report
from specklestat.report.facts import BURNT_IN, format_setting
from specklestat.signal.clipping import NOTABLY_CLIPPED
from specklestat.stats.intervals import robust_scores
from specklestat.study.findings import Findings
from specklestat.study.methods import describe_statistics
from specklestat.study.records import ScanRecord, collect_notes
from specklestat.study.results import OK
from specklestat.study.settings import StudySettings
from specklestat.study.statistics_report import describe_findings
from specklestat.toolkit.study_step import StudyResults

_OUTLIER_Z = 3.5  # Robust standard deviations.
_MIN_SPREADS = {
    "m": 0.02,
    "usable_fraction": 0.05,
}  # These keep a tight group from having outliers.
_MAX_THUMBNAILS, _MAX_NAMED = 1000, 10


def build_report(
    study: StudyResults,
    records: Sequence[ScanRecord],
    findings: Findings | None,
    settings: StudySettings,
) -> Report:
    """Build the report. There are no `findings` if no scan has an estimate."""
    results, steps = study.results, settings.steps.values()
    report = Report(f"A study of {len(records)} {'scan' if len(records) == 1 else 'scans'}")
    for note in collect_notes(records):
        report.warning(note)
    _add_cautions(report, results)
    _warn_of_duplicates(report, results, records)
    for warning in (each for step in steps for each in step.list_warnings(study)):
        report.warning(warning)
    if analysed := [record for record in records if not record.error]:
        # Scans may differ in their sentences, whose order must not follow the manifest's.
        analysed.sort(key=lambda record: (-len(record.steps), record.steps, record.acquisition))
        report.methods(methods.describe_scans(record.acquisition for record in analysed))
        report.methods(*(sentence for record in analysed for sentence in record.steps))
        report.methods(*(sentence for step in steps for sentence in step.describe_methods(study)))
    if findings:
        report.methods(*describe_statistics(findings))
        describe_findings(report, findings)
    for step in steps:
        step.describe(report, study)
    outliers = _add_outliers(report, findings.scans) if findings else set()
    _add_thumbnails(report, results, records, outliers)
    report.heading("Settings")
    report.table(format_setting(*each) for each in _list_settings(settings).items())
    return report


def _list_settings(settings: StudySettings) -> Given:
    """List the settings that have a value. A file's folder is left out, as it may name someone."""
    given = {name: getattr(settings, name) for name in settings.options()}
    given |= settings.hints
    for step in settings.steps.values():
        given |= step.stated
    for name, value in given.items():
        if isinstance(value, Path):
            given[name] = value.name
    return {name: value for name, value in given.items() if value not in (None, "", [], ())}


def _add_cautions(report: Report, results: pd.DataFrame) -> None:
    report.text("results.csv has a row for each file, frame and region.")
    if "simulated" in results:
        report.warning(f"Rows from simulated data: {results['simulated'].count()}.")
    if "approximate" in results and results["approximate"].notna().any():
        report.warning(
            "Some results are approximate, because they come from B-mode images whose log "
            "compression was inverted."
        )
    if clipped := results.loc[results["clipped_fraction"] > NOTABLY_CLIPPED, "file"].nunique():
        report.warning(
            f"Files that are clipped, which can raise m: {clipped}. See clipped_fraction."
        )
    failed = results.loc[results["status"] != OK, ["file", "status", "reason"]].drop_duplicates()
    if len(failed):
        report.warning(f"Files with a row that has no estimate: {failed['file'].nunique()}.")
        report.frame(failed)


def _warn_of_duplicates(
    report: Report, results: pd.DataFrame, records: Sequence[ScanRecord]
) -> None:
    keys = pd.Series([record.key for record in records]).dropna()
    if len(repeated := keys.index[keys.duplicated(keep=False)]):
        files = ", ".join(results.loc[repeated, "file"].unique()[:_MAX_NAMED])
        report.warning(f"Some rows have the same scan and mask, and count more than once: {files}.")


def _add_outliers(report: Report, scans: pd.DataFrame) -> set[int]:
    """List the regions whose speckle is unlike their group's, and return their manifest rows."""
    scans = scans.dropna(subset="m")
    if scans.empty:
        return set()
    peers = scans.groupby([scans[name].map(str) for name in ("region", "group", "visit")])
    z_of_m, z_of_usable = (
        peers[name].transform(robust_scores, spread) for name, spread in _MIN_SPREADS.items()
    )
    outliers = scans[(z_of_m.abs() > _OUTLIER_Z) | (z_of_usable < -_OUTLIER_Z)]
    report.heading("Outliers")
    report.text(
        f"Regions over {_OUTLIER_Z} robust standard deviations from their group, in m or in usable "
        f"fraction: {len(outliers)}. None is removed."
    )
    if len(outliers):
        report.frame(outliers[["file", "region", "m", "usable_fraction"]])
    return set(outliers["scan"])


def _add_thumbnails(
    report: Report, results: pd.DataFrame, records: Sequence[ScanRecord], outliers: set[int]
) -> None:
    files = results["file"].groupby(level=0).first()
    mean_m = results["m"].astype(float).groupby(level=0).mean()

    def write_caption(row: int) -> str:
        value = f": m {mean_m[row]:.2f}" if pd.notna(mean_m[row]) else ""
        return files[row] + value + (" (outlier)" if row in outliers else "")

    rows = [row for row, record in enumerate(records) if record.thumbnail]
    if not rows:
        return
    rows = sorted(rows, key=lambda row: row not in outliers)[:_MAX_THUMBNAILS]
    report.heading("Quality control")
    report.text(
        f"These are the first usable frames of up to {_MAX_THUMBNAILS} scans, outliers first. They "
        "are not to scale. Regions are outlined in green, and areas without echo are purple."
    )
    if (results["geometry"] == "picture").any():
        report.text(BURNT_IN)
    report.gallery((str(records[row].thumbnail), write_caption(row)) for row in rows)
