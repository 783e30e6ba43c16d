"""Maps and region statistics of one scan."""

from collections.abc import Callable, Sequence

import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.maps.regions.table import region_rows, region_table
from specklestat.report import charts, maps, methods
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.recording import REPORT, Recording
from specklestat.report.sequences import Overview
from specklestat.scan.labels import checked_labels, mask_at

FILES = ("maps.nc", "maps.png", "regions.csv", REPORT)


def map_recording(
    recording: Recording,
    analysis: Analysis,
    roi: ArrayLike | None = None,
    more: Callable[[Report], list[str]] | None = None,
    percentiles: Sequence[float] = (),
) -> pd.DataFrame:
    """Write `FILES`, and return the region statistics.

    `more` adds to the report, and returns its sentences for the methods.
    """
    frames = recording.frames
    labels = None if roi is None else checked_labels(roi, frames.shape)
    chief = next(iter(analysis.outputs))
    overview = Overview(frames, maps.chief_scale(chief), volume=analysis.pools_slices)

    def measure(frame: Frame, fields: Fields) -> list[Row]:
        overview.add(frame, fields[chief])
        return region_rows(frame, labels, fields, analysis, percentiles)

    rows = (each.then(measure) for each in recording.maps(analysis))
    table = region_table(frames, labels, rows, volume=analysis.pools_slices)
    table = recording.roi.completed(table)
    write_table(table, recording.folder / "regions.csv")
    shown = None if labels is None else mask_at(labels, recording.shown.position)
    report = recording.report("Speckle maps")
    report.figure(
        _main_figure(recording, shown),
        maps.caption(recording.result),
        recording.folder / "maps.png",
    )
    if details := maps.details(recording.result, frames.geometry):
        caption = f"The other maps in maps.nc. {maps.colours_note(recording.result)}"
        report.figure(details, caption.strip(), name="other-maps")
    overview.describe(report)
    report.heading("Regions")
    report.text(maps.REGION_NOTE)
    if frames.stacked and not analysis.pools_slices:
        figure = charts.time_courses(table, maps.measures_of(table))
        report.figure(figure, "Each region from frame to frame. Bands are 95% intervals.")
    report.frame(maps.region_summary(table))
    if maps.has_saturation(table):
        report.text(maps.SATURATION_NOTE)
    further = more(report) if more else []
    recording.describe_samples(report)
    measured = methods.of_regions(table.columns, volume=analysis.pools_slices)
    recording.finish(report, *measured, *further)
    return table


def _main_figure(recording: Recording, regions: Array | None) -> Figure:
    result, envelope = recording.result, recording.shown.amplitude
    panels = Panels(recording.frames.geometry, 3)
    bmode = panels.bmode(recording.titled("B-mode"), envelope)
    maps.main_map(panels, result)
    overlay = maps.overlay(panels, result, envelope)
    if regions is not None:
        for axes in (bmode, overlay):
            panels.regions(axes, regions)
    return panels.figure
