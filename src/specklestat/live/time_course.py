"""The time course of a stream, as a table that grows on the disk row by row, and its report."""

import csv
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from specklestat.changes.comparison import Comparison
from specklestat.changes.methods import describe_comparison
from specklestat.changes.report import NOT_VALIDATED, draw_courses
from specklestat.core.arrays import Row
from specklestat.core.errors import as_flags
from specklestat.engine.folder import REPORT, output_folder
from specklestat.io.tables import escape_formula
from specklestat.live.monitor import REGION, Monitor, StreamResult
from specklestat.maps.methods import describe_corrections, describe_map_result, describe_regions
from specklestat.maps.regions.estimates import ESTIMATES
from specklestat.maps.regions.table import list_corrections
from specklestat.report import charts, facts, methods
from specklestat.scan.labels import WHOLE_FRAME

TIME_COURSE = "time_course.csv"
_OF_CHANGE = [name for name, each in Comparison.OUTPUTS.items() if not each.dims]
_SAMPLES_FOR_MEDIAN = 10_000  # A map is smooth, so a few of its samples give its median.


def name_main_median(monitor: Monitor) -> str:
    """The column with the median of the main map, named as in a table of regions."""
    name = next(iter(monitor.analysis.outputs))
    return "m_map_median" if name == "m" else f"{name}_median"


def tabulate_result(result: StreamResult, monitor: Monitor) -> list[Row]:
    """A row for each region of a frame, or one for the whole frame if there are no regions."""
    found, rows = result.findings, result.findings.regions
    if not rows:
        rows = [{REGION: WHOLE_FRAME if monitor.roi is None else ""}]
        if found.maps and monitor.roi is None:
            values = found.maps[next(iter(monitor.analysis.outputs))]
            step = math.ceil(math.sqrt(values.size / _SAMPLES_FOR_MEDIAN))
            known = values[::step, ::step][np.isfinite(values[::step, ::step])]
            rows[0][name_main_median(monitor)] = float(np.median(known)) if known.size else np.nan
            rows[0]["corrections"] = _list_map_corrections(result, monitor)
    shared = {name: found.change[name] for name in _OF_CHANGE if name in found.change} | {
        "frame": result.frame.number,
        "time_s": result.delivery.time,
        "scanner_time_s": result.delivery.arrival.scanner_time,
        "skipped": result.skipped,
        "latency_s": result.latency,
        "note": result.note,
    }
    reasons = (f"{result.reason} {row.get('reason', '')}".strip() for row in rows)
    return [row | shared | {"reason": reason} for row, reason in zip(rows, reasons, strict=True)]


def _list_map_corrections(result: StreamResult, monitor: Monitor) -> str:
    """List the corrections that a frame's map includes. Only adaptive maps allow for noise."""
    envelope = result.frame.envelope
    if monitor.analysis.recorded.get("method") != "adaptive":
        envelope = replace(envelope, noise=None)
    return list_corrections(envelope, envelope)


class TimeCourseWriter:
    """Appends rows to a new CSV file. Each reaches the operating system at once."""

    def __init__(self, path: Path, monitor: Monitor) -> None:
        self.path, self.monitor = path, monitor
        self._file = path.open("x", encoding="utf-8-sig", errors="replace", newline="")
        # A baseline may be taken at any time, so the columns of a comparison are always there.
        columns = ["frame", "time_s", REGION, name_main_median(monitor), *ESTIMATES]
        columns += ["usable_fraction", "snr_db", "corrections", *_OF_CHANGE]
        columns += ["skipped", "latency_s", "scanner_time_s"]
        self._writer = csv.DictWriter(
            self._file, [*columns, "note", "reason"], extrasaction="ignore", lineterminator="\n"
        )
        self._writer.writeheader()

    def append(self, rows: list[Row]) -> None:
        """Write the rows of one frame."""
        for row in rows:
            self._writer.writerow({name: _format_cell(name, value) for name, value in row.items()})
        self._file.flush()

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def _format_cell(column: str, value: object) -> object:
    if isinstance(value, float | np.floating):
        # Times keep their milliseconds, however large they are.
        return "" if np.isnan(value) else format(value, ".3f" if column.endswith("_s") else ".6g")
    return escape_formula(as_flags(value) if isinstance(value, str) else value)


def write_report(
    folder: Path, monitor: Monitor, last: StreamResult, comparison: Comparison | None
) -> None:
    """Write the report of a stream that has ended.

    `last` is its last result with findings, and `comparison` is the last one that gave a result.
    """
    texts = dict.fromkeys([REGION, "corrections", "note", "reason"], str)
    table = pd.read_csv(folder / TIME_COURSE, dtype=texts)
    frames, format = table.drop_duplicates("frame"), last.delivery.format
    report = facts.start_report("Live stream", format.scan)
    skipped = table["skipped"].max()
    report.text(f"Frames analysed: {len(frames):,}. Frames skipped: {skipped:,}.")
    for note in frames["note"].dropna().unique():
        report.warning(note)
    for reason, count in frames["reason"].value_counts().head().items():
        report.warning(f"Frames with a missing result: {count}. {reason}")
    sentences = [methods.describe_scan(format.frames.recipe.acquisition)]
    if last.findings.maps:
        result = format.frames.dataset(monitor.analysis, last.findings.maps)
        sentences = methods.describe_result(format.scan, result) + describe_map_result(result)
        median = name_main_median(monitor)
        labels = {"m": "m, with its 95% interval", median: median.replace("_", " ")}
        report.figure(charts.draw_time_courses(table, labels), "The time course.", name="regions")
    if table["m"].notna().any():
        sentences += describe_regions(table)
    else:
        sentences += describe_corrections(table.assign(m=table[name_main_median(monitor)]))
    if skipped:
        sentences.append(
            f"Frames were analysed as they arrived, and {skipped:,} of {len(frames) + skipped:,} "
            "were skipped to keep up."
        )
    if comparison is not None:
        sentences += describe_comparison(comparison)
        report.figure(draw_courses(frames), NOT_VALIDATED, name="zone")
    facts.end_report(report, [], format.scan)
    report.methods(*sentences)
    with output_folder(folder, [REPORT], overwrite=False) as scratch:
        report.save(scratch / REPORT)
