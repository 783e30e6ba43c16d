"""Candidate lesions of one scan."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from specklestat.compiled import Array
from specklestat.io.masks import write_volume
from specklestat.io.tables import write_table
from specklestat.report import maps
from specklestat.report.document import Report
from specklestat.report.panels import OUTLINE, Panels
from specklestat.signal.analysis import checked_mask, mask_at
from specklestat.tissue.lesions import agreement, as_table, frame_lesions
from specklestat.tissue.localisation import locate_analysis
from specklestat.workflows.recording import REPORT, Recording

MASK_FORMATS = {"nrrd": "labels.nrrd", "nifti": "labels.nii.gz"}
FILES = (
    "maps.nc",
    "candidates.png",
    "candidates.csv",
    "agreement.csv",
    REPORT,
    *MASK_FORMATS.values(),
)
_LARGEST_VOLUME = 2**28  # bytes; a volume is built in memory
_REFERENCE = "#ff4fd8"


def locate_recording(
    recording: Recording, search: Any = None, seed: Any = None, reference: Any = None
) -> pd.DataFrame:
    """Write `FILES`, and return the table of candidate regions."""
    frames, folder = recording.frames, recording.folder
    reference = None if reference is None else checked_mask(reference, frames.values.shape)
    rows, scores, most = [], [], 0
    for frame, fields in recording.stream(locate_analysis(frames, search, seed), "maps.nc"):
        number, labels = {"frame": frames.number(frame.position)}, fields["labels"]
        rows += [number | row for row in frame_lesions(frame, labels)]
        if reference is not None:
            scores.append(number | agreement(labels, mask_at(reference, frame.position)))
        if (area := int(np.count_nonzero(labels))) > most:
            most = area
            recording.show(frame, fields)
    table = as_table(rows, frames)
    write_table(table, folder / "candidates.csv")
    with xr.open_dataset(folder / "maps.nc", engine="h5netcdf") as result:
        exported = result["labels"].nbytes <= _LARGEST_VOLUME
        for name in MASK_FORMATS.values() if exported else ():
            write_volume(result["labels"], folder / name)
    report = recording.report("Candidate regions")
    shown = None if reference is None else mask_at(reference, recording.shown.position)
    caption = "Outlines over the B-mode, the adaptive map of m, and the probability of each sample."
    report.figure(_figure(recording, shown), caption, folder / "candidates.png")
    _describe(report, table)
    if not exported:
        report.warning("The labels are too large for one volume. Export part with `frames=`.")
    if scores:
        write_table(pd.DataFrame(scores), folder / "agreement.csv")
        report.heading("Agreement with the reference")
        report.frame(pd.DataFrame(scores))
    recording.finish(report)
    return table


def _figure(recording: Recording, reference: Array | None) -> Figure:
    result = recording.result
    panels = Panels(recording.frames.geometry, 3)
    axes = panels.bmode(recording.titled("Candidate regions"), recording.shown_envelope, bar=False)
    panels.regions(axes, result["labels"].values)
    key = {"candidate": OUTLINE}
    if reference is not None:
        panels.outline(axes, reference > 0, _REFERENCE, linestyles="dashed")
        key["reference"] = _REFERENCE
    panels.key(key | maps.left_out(panels, axes, result))
    maps.main_map(panels, result)
    style: Any = {"cmap": "magma", "vmin": 0, "vmax": 1}
    maps.left_out(
        panels,
        panels.map("Probability", result["probability"].values, "probability", **style),
        result,
    )
    return panels.figure


def _describe(report: Report, table: pd.DataFrame) -> None:
    report.heading("Candidates")
    if table.empty:
        report.text("No region stands out from its surroundings. That does not rule out a lesion.")
        return
    report.text(
        "These are candidate regions, not diagnoses. Intervals are 95%, made after selection: the "
        "regions were chosen for standing out, so their differences are overstated."
    )
    shown = table[
        [
            "frame",
            "candidate",
            "sample",
            "line",
            "x_mm",
            "z_mm",
            "diameter_mm",
            "area_mm2",
            "volume_mm3",
        ]
    ]
    shown = shown.dropna(axis=1, how="all").assign(
        **{
            name: maps.with_interval(table, name)
            for name in ("m", "around_m", "omega", "around_omega")
        },
        contrast_db=table["contrast_db"],
    )
    report.frame(shown)
