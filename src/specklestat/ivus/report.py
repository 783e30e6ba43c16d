"""From an IVUS pullback to a folder: contours, results and a report, with or without maps."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError, as_flags
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.folder import REPORT
from specklestat.engine.runner import Outcome, analyse_frame
from specklestat.io.tables import write_table
from specklestat.ivus import contour_figures as figures
from specklestat.ivus import tissue_figures as map_figures
from specklestat.ivus.burden import Tables
from specklestat.ivus.contouring import Contouring
from specklestat.ivus.drawn import write_xml, xml_radii
from specklestat.ivus.methods import of_vessel
from specklestat.ivus.outlines import Outlines
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.sections import WIDEST_HIDDEN_ARC, agreement
from specklestat.ivus.summary import summarise
from specklestat.ivus.vessel import Bands, Tissues
from specklestat.report.document import Report
from specklestat.report.recording import MAPS, Recording
from specklestat.scan.history import recorded_settings

_SHARED = ("contours.xml", "frames.csv", "pullback.csv", "agreement.csv", "pullback.png", REPORT)
CONTOUR_FILES = ("contours.nc", "contours.png", *_SHARED)
MAP_FILES = (MAPS, "maps.png", "probabilities.png", "plaques.csv", *_SHARED)
_MANY_FRAMES = 600  # beyond these, pages are smaller; each still adds about 20 kB to the report
_PAGE_SIZES = (400, 256)


@dataclass(frozen=True)
class Findings:
    """The tables that were written."""

    frames: pd.DataFrame
    results: pd.Series  # empty if no frame has a lumen
    agreement: pd.DataFrame | None  # its means, by contour


class _Survey:
    """What is kept of each frame as it goes by."""

    def __init__(self, pullback: Pullback, outlines: Outlines, analysis: Analysis) -> None:
        self.pullback, self.outlines = pullback, outlines
        count = len(pullback.frames)
        self.viewport = figures.Viewport(outlines.view, _PAGE_SIZES[count > _MANY_FRAMES])
        self.cuts = np.zeros((count, 2, self.viewport.size), np.float32)
        classes = analysis.model.classes if isinstance(analysis, Tissues) else []
        self.tissues = np.full_like(self.cuts, np.nan) if classes else None
        self.tables = Tables(pullback, classes)
        self.pages: list[dict[str, Any]] = [{"lines": []} for _ in range(count)]

    def add(self, outcome: Outcome[Fields]) -> None:
        frame, at = outcome.frame, outcome.frame.position
        self.tables.add(frame.number, outcome.found, outcome.reason, frame)
        with suppress(NoDataError):
            grey = self.pullback.display_grey(frame)
            self.cuts[at] = self.viewport.cuts(grey)
            self.pages[at] = figures.page(self.viewport, grey, self.outlines, at)
        if self.tissues is not None and outcome.found is not None:
            labels = figures.painted(outcome.found["labels"], self.outlines, at)
            self.tissues[at] = self.viewport.cuts(labels, nearest=True)


def analyse_pullback(
    recording: Recording,
    pullback: Pullback,
    analysis: Contouring | Bands | Tissues,
    truth: Path | None = None,
) -> Findings:
    """Write `CONTOUR_FILES`, or for an analysis with maps `MAP_FILES`."""
    frames, folder, outlines = recording.frames, recording.folder, analysis.outlines
    yours = None if truth is None else xml_radii(truth, outlines.view, frames.numbers)
    with_maps = not isinstance(analysis, Contouring)
    stored, figure, *_ = MAP_FILES if with_maps else CONTOUR_FILES
    survey = _Survey(pullback, outlines, analysis)
    for outcome in recording.stream(analysis, stored):
        survey.add(outcome)
    table = frames.marked(survey.tables.frames)
    write_table(table, folder / "frames.csv")
    write_xml(folder / "contours.xml", outlines.radii, outlines.view, frames.numbers, frames.facts)
    report, results = recording.report("IVUS maps" if with_maps else "IVUS contours"), pd.Series()
    if isinstance(analysis, Tissues) and analysis.model.simulated:
        report.warning(
            "The model was trained on simulated data. It says nothing about real tissue."
        )
    if "lumen_area" in table:
        results = summarise(table)
        write_table(pd.DataFrame([results.to_dict()]), folder / "pullback.csv")
        narrowest = frames[list(frames.numbers).index(results["mla_frame"])]
        recording.show(narrowest, analyse_frame(analysis, narrowest))
        _describe_results(report, table, results)
    shown = recording.shown
    labels = recording.result["labels"].values if isinstance(analysis, Tissues) else None
    title = recording.titled("B-mode")
    section = figures.section(outlines, shown.position, pullback.display_grey(shown), title, labels)
    caption = "The frame with the narrowest lumen." if len(frames) > 1 else "The frame's contours."
    report.figure(section, caption, folder / figure)
    if frames.stacked:
        _describe_frames(report, recording, survey, table, results)
    means = None if yours is None else _describe_agreement(report, recording, outlines, yours)
    if with_maps:
        _describe_maps(report, recording, survey.tables.plaques)
    report.heading("Areas")
    report.text("Plaque is all between the lumen and the wall; burden is its share of the vessel.")
    report.frame(table.dropna(axis=1, how="all"))
    recording.finish(report, *of_vessel(recorded_settings(recording.result)))
    return Findings(table, results, means)


def _describe_results(report: Report, table: pd.DataFrame, results: pd.Series) -> None:
    if unseen := int((table["lumen_area"].notna() & table["vessel_area"].isna()).sum()):
        where = f"{unseen} of {len(table)} frames" if len(table) > 1 else "this frame"
        report.warning(
            f"In {where} the vessel's wall does not show, or is hidden over more than "
            f"{WIDEST_HIDDEN_ARC} degrees, so the plaque burden is not measured there. "
            "Give your own outline with `wall=`."
        )
    report.heading("Results")
    report.text(
        "Contours that you did not give come from a network that learnt on simulated arteries. "
        "Check them below before you use these numbers."
    )
    if len(table) == 1:  # it has no narrowest lumen and no volume; its areas follow
        return
    if results["gated"]:
        report.text("The pullback pulsates, so only frames at end diastole count (`gate=False`).")
    if table["position_mm"].isna().all():
        report.text(
            "Without `frame_spacing=` there are no lengths or volumes, and the reference is the "
            "largest lumen of all."
        )
    report.table((str(name).replace("_", " "), value) for name, value in results.dropna().items())


def _describe_frames(
    report: Report, recording: Recording, survey: _Survey, table: pd.DataFrame, results: pd.Series
) -> None:
    if not results.empty:
        figure = figures.longitudinal(survey.outlines, survey.cuts, survey.tissues, table, results)
        caption = "The pullback cut through the catheter. Contours are dotted where inferred."
        report.figure(figure, caption, recording.folder / "pullback.png")
    report.heading("Every frame")
    for page, row in zip(survey.pages, table.to_dict("records"), strict=True):
        page["caption"] = as_flags(figures.page_caption(row))
    report.flipbook(survey.pages, recording.shown.position)


def _describe_agreement(
    report: Report, recording: Recording, outlines: Outlines, yours: Array
) -> pd.DataFrame:
    scores = agreement(outlines.radii, yours, recording.frames.numbers)
    write_table(scores, recording.folder / "agreement.csv")
    means = scores.drop(columns="frame").groupby("contour").mean().reset_index()
    report.heading("Against your contours")
    report.text(f"Means over the frames that you drew. Distances are in {outlines.view.unit}.")
    report.frame(means)
    return means


def _describe_maps(report: Report, recording: Recording, plaques: pd.DataFrame) -> None:
    result = recording.result
    report.heading("Probability maps")
    bands = "" if "labels" in result else "Components are bands of brightness, not tissues. "
    caption = f"{bands}Grey is ring-down, shadow or missing."
    report.figure(
        map_figures.probabilities(result), caption, recording.folder / "probabilities.png"
    )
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
