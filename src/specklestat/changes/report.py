"""What changed between two scans, or along one recording."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from specklestat.changes.comparing import Comparing
from specklestat.changes.methods import of_change
from specklestat.core.arrays import Row
from specklestat.engine.folder import REPORT
from specklestat.io.tables import write_table
from specklestat.report import charts, maps
from specklestat.report.greys import brightest
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.report.style import current_style
from specklestat.scan.geometry import frame_thickness
from specklestat.scan.history import recorded_settings

_MAPS, _FIGURE, _TABLE = "change.nc", "change.png", "change.csv"
FILES = (_MAPS, _FIGURE, _TABLE, REPORT)

_UNITS = {"s": "s", "db": "dB", "mm": "mm", "mm2": "mm\u00b2", "mm3": "mm\u00b3"}
_NOTE = (
    "The zone is where m or brightness changed by more than chance allows, once the slide of the "
    "probe and the change of gain are taken out. Ratios are after over before. The zone is a "
    "change in the echo, and has not been validated as a measure of treatment."
)


def compare_recording(recording: Recording, analysis: Comparing) -> pd.DataFrame:
    """Write `FILES`, and return the table: a row for each frame of the later scan."""
    frames, rows = recording.frames, []
    numbers = [name for name, each in analysis.outputs.items() if not each.dims]
    scale = analysis.OUTPUTS["m_ratio"].scale
    overview = Overview(frames, scale and current_style().applied_to(scale))
    for outcome in recording.stream(analysis, _MAPS):
        row: Row = {"frame": outcome.frame.number, "reason": outcome.reason}
        if (fields := outcome.found) is not None:
            row |= {name: fields[name] for name in numbers}
            overview.add(outcome.frame, fields["m_ratio"], fields["changed"])
            if fields["zone_samples"] >= recording.result["zone_samples"]:
                recording.show(outcome.frame, fields)
        rows.append(row)
    table = pd.DataFrame(rows, columns=["frame", "time_s", *numbers, "reason"])
    table["zone_samples"] = table["zone_samples"].astype(float).round().astype("Int64")
    table["time_s"] = table["frame"] / (frames.facts.frame_rate or np.nan)
    if analysis.by_slice:
        table["zone_volume_mm3"] = table["zone_area_mm2"] * frame_thickness(recording.scan)
    table = frames.marked(table)
    write_table(table, recording.folder / _TABLE)

    report = recording.report("Change")
    has_zone = recording.result["changed"].any()
    zone = "The zone that changed is outlined." if has_zone else "No zone changed beyond chance."
    report.figure(
        _figure(recording, analysis),
        f"{zone} Light grey was not seen in both scans.",
        recording.folder / _FIGURE,
    )
    overview.describe(report)
    report.heading("The zone")
    report.text(_NOTE)
    if analysis.by_slice and (volume := table["zone_volume_mm3"].sum()):
        report.text(f"Through all slices, it holds {volume:,.0f} mm\u00b3.")
    if frames.stacked:
        size = "zone_area_mm2" if frames.geometry.calibrated else "zone_samples"
        labels = {
            size: "area (mm\u00b2)" if frames.geometry.calibrated else "samples",
            "zone_m_ratio": "m, after / before",
            "zone_contrast_db": "change in brightness (dB)",
            "gain_db": "change of gain (dB)",
        }
        report.figure(
            charts.time_courses(table, labels), "The zone from frame to frame.", name="zone"
        )
    report.frame(summary(table))
    recording.finish(report, of_change(recorded_settings(recording.result)))
    return table


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """The table without its empty columns."""
    shown = table.replace("", np.nan).dropna(axis=1, how="all")
    return shown.rename(columns=_heading)


def _heading(column: str) -> str:
    *words, last = column.split("_")
    return " ".join([*words, f"({_UNITS[last]})" if last in _UNITS else last])


def _figure(recording: Recording, analysis: Comparing) -> Figure:
    result, after = recording.result, recording.shown
    before = analysis.before[after.position if analysis.by_slice else 0].amplitude
    peak = brightest(after.amplitude)
    panels = Panels(recording.frames.geometry, 2, 2)
    panels.bmode("Before, at the later gain", before * 10 ** (float(result["gain_db"]) / 20), peak)
    outlined = [panels.bmode(recording.titled("After"), after.amplitude, peak)]
    for name in maps.drawable(result):
        title = maps.title_of(result, result[name].long_name)
        outlined.append(panels.map(title, *maps.coloured(result, name)))
    for axes in outlined:
        panels.outline(axes, result["changed"].values)
    return panels.figure
