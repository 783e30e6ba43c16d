"""Spectral maps and region statistics of one scan."""

import pandas as pd
from numpy.typing import ArrayLike

from specklestat.core.arrays import Row
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.maps.regions.table import region_table
from specklestat.maps.report import FILES as FILES
from specklestat.report import maps
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.scan.labels import checked_labels, mask_at
from specklestat.spectra import figures as spectra
from specklestat.spectra.calibrated import Calibrated
from specklestat.spectra.table import SpectralColumns


def spectral_recording(
    recording: Recording, columns: SpectralColumns, roi: ArrayLike | None = None
) -> pd.DataFrame:
    """Write `FILES`, and return the region statistics."""
    frames = recording.frames
    labels = None if roi is None else checked_labels(roi, frames.shape)
    assert columns.analysis is not None
    chief = next(iter(columns.analysis.outputs))
    overview = Overview(frames, maps.chief_scale(chief))

    def measure(frame: Frame, fields: Fields) -> list[Row]:
        overview.add(frame, fields[chief])
        return columns.rows(frame, labels)

    rows = (each.then(measure) for each in recording.maps(columns.analysis))
    table = recording.roi.completed(region_table(frames, labels, rows))
    write_table(table, recording.folder / "regions.csv")
    report, result, shown = recording.report("Spectra"), recording.result, recording.shown
    if "attenuation" not in result:
        report.warning(spectra.NO_PHANTOM)
    elif "backscatter_coefficient" not in result:
        report.text(spectra.RELATIVE)
    if isinstance(columns.analysis, Calibrated) and columns.analysis.phantom.caution:
        report.warning(columns.analysis.phantom.caution)
    regions = None if labels is None else mask_at(labels, shown.position)
    title = recording.titled("B-mode")
    figure = spectra.main_figure(result, frames.geometry, shown.amplitude, title, regions)
    caption = spectra.caption("The B-mode, beside the two chief maps.", result)
    report.figure(figure, caption, recording.folder / "maps.png")
    overview.describe(report)
    report.heading("Regions")
    report.text(spectra.REGION_NOTE)
    report.frame(spectra.region_summary(table))
    if details := spectra.details(result, frames.geometry):
        report.heading("Other maps")
        report.figure(details, spectra.caption("All are in maps.nc.", result))
    recording.describe_samples(report)
    recording.finish(report)
    return table
