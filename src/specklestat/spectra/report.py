"""Spectral maps and region statistics of one scan."""

import pandas as pd
from numpy.typing import ArrayLike

from specklestat.core.arrays import Row
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.maps.regions.table import region_table
from specklestat.maps.report import FILES as FILES
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.report.style import current_style
from specklestat.scan.history import recorded_settings
from specklestat.scan.labels import checked_labels, mask_at
from specklestat.spectra import figures
from specklestat.spectra.calibrated import Calibrated
from specklestat.spectra.methods import of_spectra
from specklestat.spectra.scales import SCALES
from specklestat.spectra.table import SpectralColumns


def spectral_recording(
    recording: Recording, columns: SpectralColumns, roi: ArrayLike | None = None
) -> pd.DataFrame:
    """Write `FILES`, and return the region statistics."""
    frames = recording.frames
    labels = None if roi is None else checked_labels(roi, frames.shape)
    assert columns.analysis is not None
    chief = next(iter(columns.analysis.outputs))
    overview = Overview(frames, current_style().applied_to(SCALES[chief]))

    def measure(frame: Frame, fields: Fields) -> list[Row]:
        overview.add(frame, fields[chief])
        return columns.rows(frame, labels)

    rows = (each.then(measure) for each in recording.maps(columns.analysis))
    table = recording.roi.completed(region_table(frames, labels, rows))
    write_table(table, recording.folder / "regions.csv")
    report, result, shown = recording.report("Spectra"), recording.result, recording.shown
    if "attenuation" not in result:
        report.warning(figures.NO_PHANTOM)
    elif "backscatter_coefficient" not in result:
        report.text(figures.RELATIVE)
    if isinstance(columns.analysis, Calibrated) and columns.analysis.phantom.caution:
        report.warning(columns.analysis.phantom.caution)
    regions = None if labels is None else mask_at(labels, shown.position)
    title = recording.titled("B-mode")
    figure = figures.main_figure(result, frames.geometry, shown.amplitude, title, regions)
    caption = figures.caption("The B-mode, beside the two chief maps.", result)
    report.figure(figure, caption, recording.folder / "maps.png")
    overview.describe(report)
    report.heading("Regions")
    report.text(figures.REGION_NOTE)
    report.frame(figures.region_summary(table))
    if details := figures.details(result, frames.geometry):
        report.heading("Other maps")
        report.figure(details, figures.caption("All are in maps.nc.", result))
    recording.describe_samples(report)
    recording.finish(report, *of_spectra(recorded_settings(result)))
    return table
