"""Candidate lesions of one scan."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array, Row
from specklestat.core.settings import Given
from specklestat.engine.folder import REPORT
from specklestat.io.masks import write_volume
from specklestat.io.tables import write_table
from specklestat.lesions import figures
from specklestat.lesions.agreement import score_frame
from specklestat.lesions.detection import LesionDetection, describe_missing_organ
from specklestat.lesions.features import LesionFeatures
from specklestat.lesions.methods import describe_search
from specklestat.lesions.table import SET_ASIDE_COLUMNS, build_table, list_set_aside
from specklestat.maps.methods import describe_map_result
from specklestat.report.recording import MAPS, Recording
from specklestat.report.sequences import Overview
from specklestat.scan.history import recorded_settings
from specklestat.scan.labels import checked_mask, mask_at

VOLUMES = ("labels.nrrd", "labels.nii.gz")
FILES = (
    MAPS,
    "candidates.png",
    "candidates.csv",
    "set-aside.csv",
    "agreement.csv",
    REPORT,
    *VOLUMES,
)
_LARGEST_VOLUME = 2**28  # bytes; a volume is built in memory


def locate_recording(
    recording: Recording, how: Given, search: Array | None = None, reference: Array | None = None
) -> pd.DataFrame:
    """Write `FILES`, and return the table of candidates. `how` holds options of `LesionDetection`.

    The table's attribute `without_liver` counts the frames that show none, and `places` says where
    any of the user's points lie.
    """
    frames, folder = recording.frames, recording.folder
    reference = None if reference is None else checked_mask(reference, frames.shape)
    analysis = LesionDetection(frames=frames, search=search, **how)
    scale = figures.probability_scale(has_m="m" in analysis.outputs)
    overview = Overview(frames, scale, volume=analysis.pools_slices)
    features = LesionFeatures.of(frames)
    rows: list[Row] = []
    aside, scores, without_liver = [], [], 0
    most = 0, 0  # samples of candidates, and then of liver: the frame with most is shown
    outcomes = recording.maps(analysis) if analysis.uses_cell else recording.stream(analysis, MAPS)
    for outcome in outcomes:
        frame, fields = outcome.frame, outcome.found
        if fields is None:
            continue  # it has no candidates; maps.nc and the report give its reason
        labels, liver = fields["labels"], fields.get("liver", True)
        rows += features.measure(frame, labels, fields["score"])
        overview.add(frame, fields["probability"], labels > 0)
        aside += list_set_aside(frame, fields["set_aside"])
        if not (analysis.prompts or np.any(liver)):
            without_liver += 1
        if reference is not None:
            scores.append(
                {"frame": frame.number} | score_frame(labels, mask_at(reference, frame.position))
            )
        if (areas := (int(np.count_nonzero(labels)), int(np.count_nonzero(liver)))) > most:
            most = areas
            recording.show(frame, fields)
    table, set_aside = build_table(rows, frames), pd.DataFrame(aside, columns=SET_ASIDE_COLUMNS)
    write_table(table, folder / "candidates.csv")
    write_table(set_aside, folder / "set-aside.csv")
    hints = analysis.prompts
    report = recording.report(figures.subject(hints))
    if hints:
        report.warning(figures.PLACED)
    if without_liver:
        report.warning(without_liver_text(without_liver, len(frames)))
    shown = None if reference is None else mask_at(reference, recording.shown.position)
    title = recording.titled(figures.subject(hints))
    figure = figures.figure(title, recording.shown, recording.result, shown, analysis)
    report.figure(figure, figures.caption(recording.result, hints), folder / "candidates.png")
    figures.describe(report, table, set_aside, analysis)
    overview.describe(report)
    if not _export_volumes(folder):
        report.warning("The labels are too large for one volume. Export part with `frames=`.")
    if scores:
        write_table(pd.DataFrame(scores), folder / "agreement.csv")
        report.heading("Agreement with the reference")
        report.frame(pd.DataFrame(scores))
    if analysis.uses_cell:
        recording.describe_samples(report)
    result = recording.result
    has_liver = "liver" in result and bool(result["liver"].any())
    located = describe_search(recorded_settings(result), has_liver=has_liver)
    recording.finish(report, *describe_map_result(result), located)
    table.attrs["without_liver"] = without_liver
    table.attrs["places"] = figures.describe_prompts(hints, frames.geometry)
    return table


def without_liver_text(count: int, frames: int) -> str:
    """What to tell a user of frames that show no liver."""
    return (
        describe_missing_organ("liver")
        if count == frames
        else f"No liver was found in {count} of {frames} frames."
    )


def _export_volumes(folder: Path) -> bool:
    with xr.open_dataset(folder / MAPS, engine="h5netcdf") as result:
        if result["labels"].nbytes > _LARGEST_VOLUME:
            return False
        for name in VOLUMES:
            write_volume(result["labels"], folder / name)
    return True
