"""What the command `locate` writes for one scan: its maps, tables, labels and report."""

from dataclasses import dataclass, field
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
from specklestat.lesions.features.measurement import TEXTURE_SPACING, LesionFeatures
from specklestat.lesions.methods import describe_features, describe_search
from specklestat.lesions.table import SET_ASIDE_COLUMNS, build_table, list_set_aside
from specklestat.maps.methods import describe_corrections, describe_map_result
from specklestat.report.document import Report
from specklestat.report.recording import MAPS, Recording
from specklestat.report.sequences import Overview
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.labels import mask_at, validate_mask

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
_LARGEST_VOLUME = 2**28  # In bytes. A volume is built in memory.


@dataclass
class _CandidateRows:
    """The rows of the tables, as they are collected from frame to frame."""

    candidates: list[Row] = field(default_factory=list)
    set_aside: list[Row] = field(default_factory=list)
    agreement: list[Row] = field(default_factory=list)
    frames_without_liver: int = 0


def locate_recording(
    recording: Recording,
    options: Given,
    search: Array | None = None,
    reference: Array | None = None,
) -> pd.DataFrame:
    """Write `FILES`, and return the table of candidates. `options` are those of `LesionDetection`.

    The table's attribute `without_liver` counts the frames that show no liver, and its attribute
    `places` says where the user's points were taken to lie.
    """
    frames, folder = recording.frames, recording.folder
    reference = None if reference is None else validate_mask(reference, frames.shape)
    analysis = LesionDetection(frames=frames, search=search, **options)
    scale = figures.choose_score_scale(has_m="m" in analysis.outputs)
    overview = Overview(frames, scale, volume=analysis.pools_slices)
    rows = _analyse_frames(recording, analysis, overview, reference)

    table = build_table(rows.candidates, frames)
    set_aside = pd.DataFrame(rows.set_aside, columns=SET_ASIDE_COLUMNS)
    write_table(table, folder / "candidates.csv")
    write_table(set_aside, folder / "set-aside.csv")

    report = _start_report(recording, analysis, reference, rows.frames_without_liver)
    figures.describe_candidates(report, table, set_aside, analysis)
    overview.describe(report)
    if not _export_volumes(folder):
        report.warning("The labels are too large for one volume. Export a part with `frames=`.")
    if rows.agreement:
        write_table(agreement := pd.DataFrame(rows.agreement), folder / "agreement.csv")
        report.heading("Agreement with the reference")
        report.frame(agreement)
    if analysis.uses_cell:
        recording.describe_samples(report)
    recording.finish(report, *_describe_methods(recording, table))
    table.attrs["without_liver"] = rows.frames_without_liver
    table.attrs["places"] = figures.describe_prompts(analysis.prompts, frames.geometry)
    return table


def describe_missing_liver(count: int, frames: int) -> str:
    """Tell the user that `count` of a scan's `frames` show no liver."""
    if count == frames:
        return describe_missing_organ("liver")
    return f"No liver was found in {count} of {frames} frames."


def _analyse_frames(
    recording: Recording, analysis: LesionDetection, overview: Overview, reference: Array | None
) -> _CandidateRows:
    """Find and measure the candidates of every frame, and choose the frame for the figure."""
    features, rows = LesionFeatures.of(recording.frames), _CandidateRows()
    largest_areas = 0, 0  # Of the candidates, and of the liver if those are equal.
    outcomes = recording.maps(analysis) if analysis.uses_cell else recording.stream(analysis, MAPS)
    for outcome in outcomes:
        frame, fields = outcome.frame, outcome.found
        if fields is None:
            continue  # maps.nc and the report give the reason why this frame has no result.
        labels, liver = fields["labels"], fields.get("liver", True)
        overview.add(frame, fields["probability"], labels > 0)
        rows.candidates += features.measure(frame, labels, fields["score"])
        rows.set_aside += list_set_aside(frame, fields["set_aside"])
        if not (analysis.prompts or np.any(liver)):
            rows.frames_without_liver += 1
        if reference is not None:
            scores = score_frame(labels, mask_at(reference, frame.position))
            rows.agreement.append({"frame": frame.number} | scores)
        areas = int(np.count_nonzero(labels)), int(np.count_nonzero(liver))
        if areas > largest_areas:
            largest_areas = areas
            recording.show(frame, fields)
    return rows


def _start_report(
    recording: Recording, analysis: LesionDetection, reference: Array | None, without_liver: int
) -> Report:
    """Create the report with its warnings and its figure."""
    title, shown, result = figures.choose_title(analysis.prompts), recording.shown, recording.result
    report = recording.report(title)
    if analysis.prompts:
        report.warning(figures.PLACED)
    if without_liver:
        report.warning(describe_missing_liver(without_liver, len(recording.frames)))
    reference = None if reference is None else mask_at(reference, shown.position)
    figure = figures.draw_candidates(recording.titled(title), shown, result, reference, analysis)
    caption = figures.write_caption(result, analysis.prompts)
    report.figure(figure, caption, recording.folder / "candidates.png")
    return report


def _describe_methods(recording: Recording, table: pd.DataFrame) -> list[str]:
    result, kind = recording.result, recording.frames.recipe.acquisition.kind
    has_liver = "liver" in result and bool(result["liver"].any())
    return [
        *describe_map_result(result),
        describe_search(read_recorded_settings(result), has_liver=has_liver),
        *describe_features(table.assign(kind=kind), TEXTURE_SPACING),
        *describe_corrections(table),
    ]


def _export_volumes(folder: Path) -> bool:
    """Write the labels for 3D Slicer and similar programs. Return False if they are too large."""
    with xr.open_dataset(folder / MAPS, engine="h5netcdf") as result:
        if result["labels"].nbytes > _LARGEST_VOLUME:
            return False
        for name in VOLUMES:
            write_volume(result["labels"], folder / name)
    return True
