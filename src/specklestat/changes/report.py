"""The tables, the figure and the report of a comparison."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.changes.baseline import fit_rows
from specklestat.changes.comparison import SHADOW_COLOUR, TUMOUR_COLOUR, Comparison
from specklestat.changes.measures import measure_regions, tabulate_regions
from specklestat.changes.methods import describe_comparison
from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import OUTLINE, Fields, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.runner import Outcome
from specklestat.io.tables import write_table
from specklestat.report import charts, maps
from specklestat.report.document import Report
from specklestat.report.greys import find_white_amplitude, make_grey_scale
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.report.style import get_current_style
from specklestat.scan.coordinates import compute_frame_times
from specklestat.scan.geometry import compute_frame_thickness

_MAPS, _FIGURE, _FRAMES, _ZONES = "change.nc", "change.png", "change.csv", "zones.csv"
FILES = (_MAPS, _FIGURE, _FRAMES, _ZONES, REPORT)
# The columns of change.csv that are shown on the screen and in the report.
HEADLINE = (
    *("frame", "time_s", "zone_count", "zone_samples", "zone_area_mm2", "zone_volume_mm3"),
    *("zone_m_ratio", "zone_contrast_db", "zone_contrast_grey", "shadow_area_mm2", "margin_mm"),
    *("tumour_covered", "gain_db", "gain_grey", "reason"),
)
_COUNTS = ("zone_count", "zone_samples", "shadow_samples")
_UNITS = {"s": "s", "db": "dB", "grey": "grey levels", "deg": "degrees", "mm": "mm"}
_UNITS |= {"mm2": "mm\u00b2", "mm3": "mm\u00b3"}
_OUTLINES = {
    "shadow": ("shadow", SHADOW_COLOUR),
    "changed": ("zone", OUTLINE),
    "tumour": ("tumour", TUMOUR_COLOUR),
}
_COURSES = {
    "zone_m_ratio": "m, after / before",
    "zone_contrast_db": "change in brightness (dB)",
    "zone_contrast_grey": "change in grey level",
    "margin_mm": "minimal margin (mm)",
    "gain_db": "change of gain (dB)",
    "gain_grey": "change of gain (grey levels)",
}
NOT_VALIDATED = (
    "A zone is a change in the echo. It has not been validated as a measure of the tissue that a "
    "treatment has destroyed."
)


class ChangeTables(NamedTuple):
    """The contents of change.csv and zones.csv."""

    frames: pd.DataFrame
    zones: pd.DataFrame


def tabulate_outcomes(outcomes: Iterable[Outcome[Fields]], analysis: Comparison) -> ChangeTables:
    """Collect a row for each frame, and a row for each of its zones and shadows."""
    frames, frame_rows, zone_rows = analysis.after, [], []
    assert frames.scan is not None
    numbers = [name for name, each in analysis.outputs.items() if not each.dims]
    for outcome in outcomes:
        row: Row = {"frame": outcome.frame.number}
        if (fields := outcome.found) is not None:
            zone_rows += [row | each for each in measure_regions(fields, frames.geometry)]
            row |= {name: fields[name] for name in numbers}
        frame_rows.append(row | {"reason": outcome.reason})
    table = pd.DataFrame(frame_rows, columns=["frame", "time_s", *numbers, "reason"])
    table = table.astype(dict.fromkeys(_COUNTS, "Int64")).assign(
        time_s=compute_frame_times(frames.scan)
    )
    if analysis.by_slice:
        table["zone_volume_mm3"] = table["zone_area_mm2"] * compute_frame_thickness(frames.scan)
    zones = tabulate_regions(zone_rows, list(analysis.outputs))
    return ChangeTables(frames.marked(table), frames.marked(zones))


def write_comparison(recording: Recording, analysis: Comparison) -> ChangeTables:
    """Compare every frame, and write `FILES`. The figure shows the frame with the largest zone."""
    main_map, output = next(iter(analysis.outputs.items()))
    overview = Overview(
        recording.frames, output.scale and get_current_style().applied_to(output.scale)
    )

    def keep_for_figures(outcome: Outcome[Fields]) -> Outcome[Fields]:
        if (fields := outcome.found) is not None:
            overview.add(outcome.frame, fields[main_map], fields["changed"])
            if fields["zone_samples"] >= recording.result["zone_samples"]:
                recording.show(outcome.frame, fields)
        return outcome

    tables = tabulate_outcomes(map(keep_for_figures, recording.stream(analysis, _MAPS)), analysis)
    write_table(tables.frames, recording.folder / _FRAMES)
    write_table(tables.zones, recording.folder / _ZONES)

    report = recording.report("Change")
    finding = "" if recording.result["changed"].any() else "No zone changed significantly. "
    caption = f"{finding}Light grey areas of the maps were not seen in both scans."
    report.figure(_draw_comparison(recording, analysis), caption, recording.folder / _FIGURE)
    _describe_zones(report, recording, tables.zones)
    overview.describe(report)
    _describe_frames(report, recording, tables.frames)
    recording.finish(report, *describe_comparison(analysis))
    return tables


def format_table(table: pd.DataFrame, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A table for people to read, without empty columns and with units in its headings."""
    shown = table if columns is None else table.filter(columns)
    is_filled = (shown.notna() & (shown.astype(str) != "")).any()
    return shown.loc[:, is_filled].rename(columns=_format_heading)


def _format_heading(column: str) -> str:
    *words, last = column.split("_")
    return " ".join([*words, f"({_UNITS[last]})" if last in _UNITS else last])


def _describe_zones(report: Report, recording: Recording, zones: pd.DataFrame) -> None:
    result, zones = recording.result, zones[zones["frame"] == recording.shown.number]
    report.heading(recording.titled("Zones and shadows"))
    report.text(
        "A zone is a region whose echo changed significantly, once the motion and the change of "
        "gain have been removed. A shadow hides the tissue within it, and belongs to no zone. "
        + NOT_VALIDATED
    )
    if len(zones):
        report.frame(format_table(zones.drop(columns=["frame", "sample", "line"])))
    if zones.loc[zones["kind"] == "zone", "truncated"].any():
        report.warning(
            "A zone reaches the border of the echo or of the search region, so it may be larger."
        )
    if "tumour_covered" not in result:
        return
    margin, hidden = float(result["margin_mm"]), float(result["tumour_hidden"])
    report.text(f"The zone covers {float(result['tumour_covered']):.0%} of the tumour.")
    if np.isfinite(margin):
        report.text(
            f"The minimal margin in this plane is {margin:.1f} mm. A negative margin is the "
            "distance by which the tumour extends beyond the zone."
        )
    if hidden > 0:
        report.warning(
            f"A shadow or a lack of echo hides {hidden:.0%} of the tumour. That part counts as not "
            "covered, although it may have been treated."
        )


def _describe_frames(report: Report, recording: Recording, table: pd.DataFrame) -> None:
    report.heading("Measures of each frame")
    report.text("Areas are sums over all zones. The contrast and the ratio describe the largest.")
    if "zone_volume_mm3" in table and (volume := table["zone_volume_mm3"].sum()):
        report.text(f"The zones of the compared slices have a volume of {volume:,.0f} mm\u00b3.")
        if missing := table["zone_volume_mm3"].isna().sum():
            report.warning(
                f"{missing} of the {len(table)} slices could not be compared, so the volume may "
                "be larger."
            )
    if recording.frames.stacked:
        report.figure(draw_courses(table), "The zone from frame to frame.", name="zone")
    report.frame(format_table(table, HEADLINE))


def draw_courses(table: pd.DataFrame) -> Figure:
    """Plot the zone's size and its other measures against time."""
    size = {"zone_samples": "size of the zones (samples)"}
    if table["zone_area_mm2"].notna().any():
        size = {"zone_area_mm2": "area of the zones (mm\u00b2)"}
    others = {name: label for name, label in _COURSES.items() if name in table}
    return charts.draw_time_courses(table, size | others)


def _draw_comparison(recording: Recording, analysis: Comparison) -> Figure:
    result, after = recording.result, recording.shown
    earlier = analysis.before[after.position if analysis.by_slice else 0]
    before = fit_rows(earlier.amplitude, analysis.rows)
    names = maps.list_drawable_maps(result)
    panels = Panels(recording.frames.geometry, *((3, 1) if analysis.is_bmode else (2, 2)))

    def draw_scan(title: str, amplitude: Array) -> Axes:
        if analysis.is_bmode:
            grey = make_grey_scale(recording.frames)(amplitude)
            return panels.map(title, grey, Scale("grey level", 0, 1, "gray"), bar=False)
        return panels.bmode(title, amplitude, find_white_amplitude(after.amplitude))

    if analysis.is_bmode:
        draw_scan("Before", before)
    else:
        draw_scan("Before, at the later gain", before * 10 ** (float(result["gain_db"]) / 20))
    outlined = [draw_scan(recording.titled("After"), after.amplitude)]
    for name in names:
        title = maps.make_map_title(result, result[name].long_name)
        outlined.append(panels.map(title, *maps.prepare_colours(result, name)))
    key = {}
    for name, (label, colour) in _OUTLINES.items():
        if name in result and result[name].any():
            key[label] = colour
            for axes in outlined:
                panels.outline(axes, result[name].values, colour)
    panels.footer(key)
    return panels.figure
