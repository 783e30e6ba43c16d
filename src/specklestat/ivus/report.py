"""The folder of results for one pullback: its contours, its tables and its report."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from specklestat.core.errors import NoDataError, as_flags
from specklestat.engine.analysis import Analysis, Fields, Output
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.io.tables import write_table
from specklestat.ivus import contour_figures as figures
from specklestat.ivus import tissue_figures
from specklestat.ivus.borders import WALL_BORDER
from specklestat.ivus.composition import classify_echogenicity, to_scan_grid
from specklestat.ivus.cross_sections import WIDEST_HIDDEN_ARC
from specklestat.ivus.measurements import Tables
from specklestat.ivus.methods import describe_pullback
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.review import BORDERS, ContourOrigin, Review
from specklestat.ivus.review_files import write_review
from specklestat.ivus.sampling import FrameSampling, complete_table, select_frames
from specklestat.ivus.segmentation import ContourMasks, score_review
from specklestat.ivus.summary import summarise
from specklestat.ivus.tissue_figures import ECHO_PALETTE, TISSUE_PALETTE
from specklestat.ivus.tissue_maps import MixtureMaps, TissueMaps
from specklestat.report.document import Report
from specklestat.report.recording import MAPS, Recording
from specklestat.scan.history import read_recorded_settings

_SHARED = ("contours.xml", "frames.csv", "pullback.csv", "agreement.csv", "pullback.png", REPORT)
CONTOUR_FILES = ("contours.nc", "contours.png", *_SHARED)
MAP_FILES = (MAPS, "maps.png", "probabilities.png", "plaques.csv", *_SHARED)
_MANY_FRAMES = 600  # A longer pullback gets smaller pages, each of which still takes about 20 kB.
_PAGE_SIZES = (400, 256)
_FULL_COVERAGE = 0.995
PullbackAnalysis = ContourMasks | MixtureMaps | TissueMaps


@dataclass(frozen=True)
class PullbackResults:
    """The tables that were written."""

    frames: pd.DataFrame
    summary: pd.Series  # empty if no frame has a lumen
    agreement: pd.DataFrame | None  # with the user's contours: the means for each border
    methods: list[str]


@dataclass(kw_only=True)
class _ReportedAnalysis(Analysis):
    """An analysis that also measures and draws each frame, so that all this runs in parallel."""

    NAME = "ivus"
    pullback: Pullback
    analysis: PullbackAnalysis

    def __post_init__(self) -> None:
        self.review, count = self.analysis.review, len(self.pullback.frames)
        self.viewport = figures.Viewport(self.review.view, _PAGE_SIZES[count > _MANY_FRAMES])
        self.cuts = np.zeros((count, 2, self.viewport.size), np.float32)
        classes = self.analysis.model.classes if isinstance(self.analysis, TissueMaps) else []
        self.tissues = np.full_like(self.cuts, np.nan) if classes else None
        self.tables = Tables(self.pullback, self.review, classes)
        self.pages: list[dict[str, Any]] = [{"lines": []} for _ in range(count)]

    @property
    def outputs(self) -> Mapping[str, Output]:
        return self.analysis.outputs

    @property
    def recorded(self) -> dict[str, object]:
        return self.analysis.recorded

    def run(self, frame: Frame) -> Fields:
        at = frame.position
        with suppress(NoDataError):  # A blank frame has no page.
            grey = self.pullback.display_grey(frame)
            image = self.viewport.render(grey)
            self.cuts[at] = image[len(image) // 2], image[:, len(image) // 2]
            self.pages[at] = figures.make_page(self.viewport, image, self.review, at)
        fields = self.analysis.run(frame)
        self.tables.update(at, frame, fields.get("labels"))
        if self.tissues is not None:
            labels = figures.mask_outside_wall(fields["labels"], self.review, at)
            self.tissues[at] = self.viewport.cut(labels, nearest=True)
        return fields


def write_results(
    recording: Recording,
    pullback: Pullback,
    analysis: PullbackAnalysis,
    sampling: FrameSampling | None = None,
    truth: Path | None = None,
) -> PullbackResults:
    """Write `CONTOUR_FILES`, or `MAP_FILES` if the analysis makes maps."""
    frames, folder, review = recording.frames, recording.folder, analysis.review
    sampling = sampling or FrameSampling()
    scores = None if truth is None else score_review(review, truth)
    with_maps = not isinstance(analysis, ContourMasks)
    result_file, figure_file, *_ = MAP_FILES if with_maps else CONTOUR_FILES
    reported = _ReportedAnalysis(pullback=pullback, analysis=analysis)
    for _outcome in recording.stream(reported, result_file):
        pass
    table, summary = frames.marked(reported.tables.frames), pd.Series()
    report = recording.report("IVUS maps" if with_maps else "IVUS contours")
    if isinstance(analysis, TissueMaps) and analysis.model.simulated:
        report.warning(
            "The model was trained on simulated data, so it says nothing about real tissue."
        )
    if "lumen_area" in table:
        summary = summarise(table, **vars(sampling))
        used = select_frames(complete_table(table), sampling)
        table.insert(len(table.columns) - 1, "used", table["frame"].isin(used["frame"]))
        write_table(pd.DataFrame([summary.to_dict()]), folder / "pullback.csv")
        narrowest = frames[review.position_of(summary["mla_frame"])]
        recording.show(narrowest, analysis.run(narrowest))
        _report_summary(report, table, summary)
    write_table(table, folder / "frames.csv")
    write_review(review, folder / "contours.xml")
    _report_cross_section(report, recording, pullback, review, folder / figure_file)
    if frames.stacked:
        _report_frames(report, recording, reported, table, summary)
    means = None if scores is None else _report_agreement(report, folder, scores, review.view.unit)
    if with_maps:
        _report_maps(report, recording, reported.tables.plaques)
    report.heading("Areas")
    report.text(
        "Plaque is everything between the lumen and the wall. The plaque burden is its fraction of "
        "the vessel."
    )
    report.frame(
        table.filter(regex="^frame$|^position|_area$|burden|^wall$|unit").dropna(axis=1, how="all")
    )
    methods = describe_pullback(
        read_recorded_settings(recording.result), summary, sampling, pullback.is_raw
    )
    recording.finish(report, *methods)
    return PullbackResults(table, summary, means, methods)


def _report_summary(report: Report, table: pd.DataFrame, summary: pd.Series) -> None:
    used = table[table["used"]]
    _warn_of_missing_walls(report, used, summary)
    if len(doubtful := used["frame"][used["lumen"] == "uncertain"]):
        report.warning(
            f"The lumen is uncertain in {len(doubtful)} of the frames that count, first in frame "
            f"{doubtful.iloc[0]}. Check it in the viewer."
        )
    if summary["frames_in_guide"]:
        report.warning(
            f"Frames in the guide catheter, which are left out: {summary['frames_in_guide']}."
        )
    report.heading("Results")
    report_origins(report, {"": used})
    if len(table) == 1:  # A single frame has no narrowest lumen and no volume.
        return
    if table["position_mm"].isna().all():
        report.text(
            "Without `frame_spacing=` there are no lengths or volumes, and references may lie at "
            "any distance from the lesion."
        )
    if np.isnan(summary["reference_lumen_area"]):
        report.text(
            "There is no reference and no area stenosis, because no frame of the segment is known "
            "to lie outside the lesion. You can choose the references with `references=`."
        )
    report.table((str(name).replace("_", " "), value) for name, value in summary.dropna().items())


def _warn_of_missing_walls(report: Report, used: pd.DataFrame, summary: pd.Series) -> None:
    missing = used["wall"][used["vessel_area"].isna()].value_counts()
    if len(missing):
        counts = ", ".join(f"{status} in {count}" for status, count in missing.items())
        report.warning(
            f"The plaque is not measured in {missing.sum()} of {len(used)} frames: the wall is "
            f"{counts}. A wall is left out if it is inferred over more than {WIDEST_HIDDEN_ARC} "
            "degrees. Correct it in the viewer, or give your own contour with `wall=`."
        )
    if summary["length_mm"] > 0 and summary["coverage"] < _FULL_COVERAGE:
        report.warning(
            f"The volumes cover only {summary['length_mm']:.1f} mm of the segment's "
            f"{summary['segment_length_mm']:.1f} mm ({summary['coverage']:.0%})."
        )


def report_origins(report: Report, tables: Mapping[str, pd.DataFrame]) -> None:
    """Count the contours of each origin, in tables of frames that are named by their visit."""
    labels, rows = [origin.label for origin in ContourOrigin], []
    for visit, table in tables.items():
        for border in BORDERS:
            counts = (
                table.get(f"{border}_origin", pd.Series())
                .value_counts()
                .reindex(labels, fill_value=0)
            )
            if counts.any():
                rows.append((f"{visit} {border}".strip(), *counts))
    if any(row[1 + ContourOrigin.NETWORK] for row in rows):
        report.text(
            "Contours of the origin 'network' have not been checked by a reader. The network was "
            "trained on simulated arteries, so check them before you use these numbers."
        )
    report.table(rows, ("contours that count", *labels))


def _report_cross_section(
    report: Report, recording: Recording, pullback: Pullback, review: Review, path: Path
) -> None:
    frame, classes = recording.shown, None
    if "labels" in recording.result:
        labels = figures.mask_outside_wall(
            recording.result["labels"].values, review, frame.position
        )
        classes = labels, TISSUE_PALETTE
    elif review.present[frame.position, WALL_BORDER]:
        labels = to_scan_grid(classify_echogenicity(pullback, review, frame), review.view)
        classes = np.where(labels > 0, labels - 1.0, np.nan), ECHO_PALETTE
    grey, title = pullback.display_grey(frame), recording.titled("B-mode")
    figure = figures.plot_cross_section(review, frame.position, grey, title, classes)
    caption = "The frame with the narrowest lumen." if len(review) > 1 else "The frame's contours."
    report.figure(figure, caption, path)


def _report_frames(
    report: Report,
    recording: Recording,
    reported: _ReportedAnalysis,
    table: pd.DataFrame,
    summary: pd.Series,
) -> None:
    if not summary.empty:
        tissues = None if reported.tissues is None else (reported.tissues, TISSUE_PALETTE)
        figure = figures.plot_pullback(reported.review, reported.cuts, tissues, table, summary)
        caption = "The pullback, cut through the catheter. Contours are dotted where inferred."
        report.figure(figure, caption, recording.folder / "pullback.png")
    if table["end_diastole"].any():
        _report_gating(report, table, reported.review.heart_rate)
    report.heading("Every frame")
    for page, row in zip(reported.pages, table.to_dict("records"), strict=True):
        page["caption"] = as_flags(figures.describe_frame(row))
    report.flipbook(reported.pages, recording.shown.position)


def _report_gating(report: Report, table: pd.DataFrame, heart_rate: float) -> None:
    report.heading("Gating")
    rate = (
        "unknown without `frame_rate=`"
        if np.isnan(heart_rate)
        else f"{heart_rate:.0f} beats a minute"
    )
    report.text(
        f"The heart rate is {rate}. The summary uses the {table['end_diastole'].sum()} frames at "
        "end diastole, and any frames that a reader singled out. Give `gate=False` to use them all."
    )
    if table["gating_signal"].notna().any():
        caption = "The motion of the artery. Each dot should lie at the foot of a rise."
        report.figure(figures.plot_gating(table), caption, name="gating")


def _report_agreement(
    report: Report, folder: Path, scores: pd.DataFrame, unit: str
) -> pd.DataFrame:
    write_table(scores, folder / "agreement.csv")
    means = scores.drop(columns="frame").groupby("contour").mean().reset_index()
    report.heading("Agreement with your contours")
    report.text(f"These are means over the frames that you drew. Distances are in {unit}.")
    report.frame(means)
    return means


def _report_maps(report: Report, recording: Recording, plaques: pd.DataFrame) -> None:
    result = recording.result
    report.heading("Probability maps")
    bands = "" if "labels" in result else "Components are bands of brightness, and not tissues. "
    caption = f"{bands}Grey marks ring-down, shadow and missing samples."
    figure = tissue_figures.plot_probabilities(result)
    report.figure(figure, caption, recording.folder / "probabilities.png")
    if "labels" in result:
        write_table(plaques, recording.folder / "plaques.csv")
        report.heading("Plaques")
        report.frame(plaques.dropna(axis=1, how="all"))
    elif "weight_1" in result:
        report.heading("Mixture of the frame shown")
        count = sum(str(name).startswith("component_") for name in result)
        names = ("weight", "shape", "scale")
        rows = [(k, *(result[f"{n}_{k}"].item() for n in names)) for k in range(1, count + 1)]
        report.table(rows, ("component", *names))
