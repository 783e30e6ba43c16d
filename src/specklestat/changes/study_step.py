"""The step of a study that compares each scan with an earlier one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from specklestat.changes.comparison import Comparison, read_frames
from specklestat.changes.methods import describe_comparison
from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.engine.roi import Roi
from specklestat.io.manifest import Entry
from specklestat.io.reader import read_whole
from specklestat.report.document import Report
from specklestat.toolkit.study_step import (
    Measure,
    StepResult,
    StudyResults,
    StudyScan,
    StudyStep,
    list_untested,
)

_MEASURES = [
    Measure("zone_area_mm2", "zone area", "mm\u00b2"),
    Measure("zone_area_samples", "zone area", "samples"),  # Only for a scan without a scale.
    Measure("zone_volume_mm3", "zone volume", "mm\u00b3"),
    Measure("zone_long_axis_mm", "long axis of the zone", "mm"),
    Measure("zone_short_axis_mm", "short axis of the zone", "mm"),
    Measure("zone_m_ratio", "ratio of m in the zone"),
    Measure("zone_contrast_db", "zone contrast", "dB", has_zero=False),
    Measure("zone_contrast_grey", "zone contrast", "grey levels", has_zero=False),
    Measure("margin_mm", "minimal ablation margin", "mm", has_zero=False),
    Measure("tumour_covered", "covered share of the tumour"),
]
_UNTESTED = (
    *(
        "zone_count",
        "zone_samples",
        "shadow_samples",
        "shadow_area_mm2",
        "tumour_hidden",
        "gain_db",
        "gain_grey",
    ),
    *("shift_samples", "shift_lines", "compared_frame"),
)


@dataclass(kw_only=True)
class ComparisonStep(StudyStep):
    """The zones of each scan that has an earlier scan or baseline frames in the manifest."""

    TABLES = ("zones",)
    COLUMNS = ("baseline_frames",)
    FILE_COLUMNS = ("before", "search", "tumour_roi")
    READS_BMODE = True

    def is_active(self, entries: Sequence[Entry]) -> bool:
        # A column "before" may also be the user's own, so it counts only if it names a file.
        files = (entry.path("before") for entry in entries)
        has_baseline = any(entry.get("baseline_frames") for entry in entries)
        return self.requested or has_baseline or any(path and path.exists() for path in files)

    def prepare(self, entries: Sequence[Entry], hints: Given, preparation: Given) -> None:
        if not any(entry.get("before") or entry.get("baseline_frames") for entry in entries):
            raise InputError(
                "No row of the manifest says what its scan should be compared with.",
                "Add a column before that names the earlier scan.",
                "Add a column baseline_frames with frames of the same recording, such as 0:5.",
            )

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.changes import report  # It loads Matplotlib, which --help does not need.

        entry = scan.entry
        file, baseline = entry.path("before"), entry.get("baseline_frames")
        if file is None and baseline is None:
            return StepResult()
        hints = {name: value for name, value in scan.hints.items() if name != "frames"}
        whole = read_whole(file or entry.required_path("file"), **hints)
        earlier = whole.picked(baseline or scan.hints.get("frames"), "baseline_frames")
        analysis = Comparison(
            before=read_frames(earlier, **scan.preparation),
            after=read_frames(scan.scan, **scan.preparation),
            search=entry.path("search"),
            tumour=entry.path("tumour_roi"),
        )
        if self.requested:
            with scan.recording("compare", report.FILES, analysis.after, Roi()) as recording:
                tables = report.write_comparison(recording, analysis)
        else:
            tables = report.tabulate_outcomes(analysis.after.outcomes(analysis), analysis)
        return StepResult(
            every_row=_summarise_scan(tables.frames, analysis.by_slice),
            tables={"zones": tables.zones},
            methods=describe_comparison(analysis) + _describe_summary(analysis),
        )

    def list_measures(self) -> list[Measure]:
        return [*_MEASURES, *list_untested(*_UNTESTED)]

    def describe(self, report: Report, study: StudyResults) -> None:
        from specklestat.changes.report import NOT_VALIDATED

        report.heading("Change")
        report.text(
            "The file zones.csv lists each zone and shadow. A scan without a zone has an area of "
            "zero, and has no contrast, axes or margin, so the tests of those measures leave it "
            f"out. {NOT_VALIDATED}"
        )


def _summarise_scan(frames: pd.DataFrame, is_sweep: bool) -> Row:
    """The measures of a recording's last compared frame, or of a sweep's largest slice."""
    compared = frames[frames["reason"] == ""]
    chosen = compared["zone_samples"].idxmax() if is_sweep else compared.index[-1]
    row = compared.drop(columns=["time_s", "reason", "approximate"], errors="ignore").loc[chosen]
    summary = row.astype(float).rename({"frame": "compared_frame"}).to_dict()
    if math.isnan(summary["zone_area_mm2"]):
        summary["zone_area_samples"] = summary["zone_samples"]
    if not is_sweep:
        return summary
    # A slice that was not compared leaves the volume unknown. The worst slice sets the margin.
    summary["zone_volume_mm3"] = frames["zone_volume_mm3"].sum(skipna=False)
    for name in {"margin_mm", "tumour_covered"} & set(frames):
        summary[name] = compared[name].min()
    if "margin_mm" in summary and (compared["tumour_covered"] == 0).any():
        summary["margin_mm"] = math.nan  # A slice of the tumour has no zone to measure from.
    return summary


def _describe_summary(analysis: Comparison) -> list[str]:
    if analysis.by_slice:
        return [
            "A sweep was summarised by the volume of its zones, by the slice with the largest "
            "zone, and by the least margin and coverage of any slice."
        ]
    is_recording = len(analysis.after) > 1
    return ["A recording was summarised by the last frame that could be compared."] * is_recording
