"""The files and the report of the command `map`: the maps and region statistics of one scan."""

from collections.abc import Callable, Sequence

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Analysis, Fields, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.maps.methods import METHOD_NAMES, describe_map_result, describe_regions
from specklestat.maps.regions.display import (
    REGION_NOTE,
    SATURATION_NOTE,
    format_region_table,
    has_saturation,
    list_estimates,
)
from specklestat.maps.regions.table import build_region_table, measure_regions
from specklestat.report import charts, maps
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.report.style import get_current_style
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.labels import mask_at, validate_labels

FILES = ("maps.nc", "maps.png", "regions.csv", REPORT)


def map_recording(
    recording: Recording,
    analysis: Analysis,
    roi: ArrayLike | None = None,
    more: Callable[[Report], list[str]] | None = None,
    percentiles: Sequence[float] = (),
) -> pd.DataFrame:
    """Write `FILES`, and return the region statistics.

    If given, `more` adds sections to the report and returns their sentences for the methods.
    """
    frames = recording.frames
    labels = None if roi is None else validate_labels(roi, frames.shape)
    main_output = next(iter(analysis.outputs))
    scale = get_current_style().applied_to(
        analysis.outputs[main_output].scale or Scale(main_output)
    )
    overview = Overview(frames, scale, volume=analysis.pools_slices)

    def measure(frame: Frame, fields: Fields) -> list[Row]:
        overview.add(frame, fields[main_output])
        return measure_regions(frame, labels, fields, analysis, percentiles)

    rows = (each.then(measure) for each in recording.maps(analysis))
    table = build_region_table(frames, labels, rows, volume=analysis.pools_slices)
    table = recording.roi.completed(table)
    write_table(table, recording.folder / "regions.csv")
    shown = None if labels is None else mask_at(labels, recording.shown.position)
    report = recording.report("Speckle maps")
    report.figure(
        _draw_main_figure(recording, shown),
        maps.write_main_caption(recording.result),
        recording.folder / "maps.png",
    )
    if details := maps.draw_other_maps(recording.result, frames.geometry):
        caption = f"The other maps in maps.nc. {maps.describe_colours(recording.result)}"
        report.figure(details, caption.strip(), name="other-maps")
    overview.describe(report)
    report.heading("Regions")
    report.text(REGION_NOTE)
    if frames.stacked and not analysis.pools_slices:
        figure = charts.draw_time_courses(table, list_estimates(table))
        report.figure(figure, "Each region's estimates by frame, with 95% confidence intervals.")
    report.frame(format_region_table(table))
    if has_saturation(table):
        report.text(SATURATION_NOTE)
    further = more(report) if more else []
    recording.describe_samples(report)
    measured = describe_regions(table, volume=analysis.pools_slices)
    recording.finish(report, *describe_map_result(recording.result), *measured, *further)
    return table


def _draw_main_figure(recording: Recording, regions: Array | None) -> Figure:
    result, envelope = recording.result, recording.shown.amplitude
    panels = Panels(recording.frames.geometry, 3)
    bmode = panels.bmode(recording.titled("B-mode"), envelope)
    method = read_recorded_settings(result).get("method", "")
    maps.draw_main_map(
        panels, result, method if method == "adaptive" else METHOD_NAMES.get(method, "")
    )
    overlay = maps.draw_overlay(panels, result, envelope)
    if regions is not None:
        for axes in (bmode, overlay):
            panels.regions(axes, regions)
    return panels.figure
