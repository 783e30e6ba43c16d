"""The files and the report of one scan's spectral analysis."""

from itertools import islice

import pandas as pd
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.maps.regions.table import build_region_table
from specklestat.maps.report import FILES as FILES
from specklestat.report.document import Report
from specklestat.report.recording import Recording
from specklestat.report.sequences import Overview
from specklestat.report.style import get_current_style
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.labels import mask_at, split_regions, validate_labels
from specklestat.spectra import figures
from specklestat.spectra.analysis import SpectralAnalysis
from specklestat.spectra.calibrated import Calibrated
from specklestat.spectra.measures import SCALES
from specklestat.spectra.methods import describe_spectra
from specklestat.spectra.region_columns import SpectralColumns

_MAX_SPECTRA = 12  # regions whose spectra are plotted
_RELATIVE_NOTE = (
    "The phantom's backscatter was not given, so every measure but attenuation is relative to this "
    "phantom."
)
_SKIN_NOTE = (
    "The scan does not state the depth of its first sample, which was taken to lie at the skin. If "
    "the tops of the scan and the phantom were cropped, the backscatter lacks the attenuation of "
    "the missing tissue and is too low. In that case, give `start_depth=` and `attenuation_above=`."
)
_REGION_NOTE = (
    "These are means over each region, with 95% confidence intervals. The intervals do not include "
    "any error in the phantom's stated properties. regions.csv has every column."
)
_SPECTRA_CAPTION = (
    "The backscatter of each region, corrected for attenuation, with the fitted curve. The shaded "
    "band was used in most of the region, and open circles in only a part of it. Points that bend "
    "away from the curve at the edge of the band suggest noise or a phantom that does not match."
)


def write_spectral_report(
    recording: Recording, columns: SpectralColumns, roi: ArrayLike | None = None
) -> pd.DataFrame:
    """Analyse a scan, write `FILES`, and return the region table."""
    frames, analysis = recording.frames, columns.analysis
    labels = None if roi is None else validate_labels(roi, frames.shape)
    assert analysis is not None
    main = next(iter(analysis.outputs))
    overview = Overview(frames, get_current_style().applied_to(SCALES[main]))

    def measure(frame: Frame, fields: Fields) -> list[Row]:
        overview.add(frame, fields[main])
        return columns.rows(frame, labels)

    rows = (each.then(measure) for each in recording.maps(analysis))
    table = recording.roi.completed(build_region_table(frames, labels, rows))
    write_table(table, recording.folder / "regions.csv")

    report, result, shown = recording.report("Spectra"), recording.result, recording.shown
    _describe_assumptions(report, analysis)
    regions = None if labels is None else mask_at(labels, shown.position)
    title = recording.titled("B-mode")
    figure = figures.draw_main_maps(result, frames.geometry, shown.amplitude, title, regions)
    caption = figures.write_caption("The B-mode, beside the two main maps.", result)
    report.figure(figure, caption, recording.folder / "maps.png")
    overview.describe(report)
    report.heading("Regions")
    report.text(_REGION_NOTE)
    report.frame(figures.summarise_regions(table))
    if isinstance(analysis, Calibrated):
        _describe_spectra(report, recording, analysis, labels)
    if others := figures.draw_other_maps(result, frames.geometry):
        report.heading("Other maps")
        report.figure(others, figures.write_caption("All of these maps are in maps.nc.", result))
    recording.describe_samples(report)
    recording.finish(report, *describe_spectra(read_recorded_settings(result), table))
    return table


def _describe_assumptions(report: Report, analysis: SpectralAnalysis) -> None:
    if not isinstance(analysis, Calibrated):
        report.warning(figures.NO_PHANTOM)
        return
    if analysis.phantom.caution:
        report.warning(analysis.phantom.caution)
    if analysis.settings.known_backscatter is None:
        report.text(_RELATIVE_NOTE)
    if not analysis.gates.sampling.knows_start:
        report.text(_SKIN_NOTE)


def _describe_spectra(
    report: Report, recording: Recording, analysis: Calibrated, labels: Array | None
) -> None:
    """Plot the backscatter spectra of the regions in the frame that the report shows."""
    frame = recording.shown
    regions = split_regions(labels, frame.position, frame.geometry.shape)
    found = analysis.measure_spectra(frame, dict(islice(regions.items(), _MAX_SPECTRA)))
    if not found:
        return
    label = f"backscatter (dB over the phantom's\nat {analysis.frequency:.3g} MHz)"
    if analysis.settings.known_backscatter is None:
        label = "backscatter (dB over the phantom's)"
    spectra = {str(recording.roi.name_of(name)): each for name, each in found.items()}
    titled = {recording.titled(f"Region {name}"): each for name, each in spectra.items()}
    numbers = pd.concat(spectra, names=["region", None]).reset_index(level=0)
    report.heading("Backscatter spectra")
    report.figure(figures.draw_spectra(titled, label), _SPECTRA_CAPTION, numbers=numbers)
