"""The step of a study that measures IVUS pullbacks, and matches the visits of each subject."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.core.settings import setting
from specklestat.io.manifest import Entry
from specklestat.report.document import Report
from specklestat.toolkit.study_step import (
    Measure,
    StepResult,
    StudyResults,
    StudyScan,
    StudyStep,
    list_untested,
)

if TYPE_CHECKING:  # Every study loads this module, so the methods are imported only on use.
    from specklestat.ivus.sampling import FrameSampling

_FRAME_COLUMNS = ("first_frame", "last_frame", "distal_reference", "proximal_reference")
_NORMALISED = "normalised_tav_mm3"
_AREA, _VOLUME = "mm\u00b2", "mm\u00b3"
_TESTED = [
    Measure("percent_atheroma_volume", "percent atheroma volume", "%"),
    Measure("plaque_volume_mm3", "total atheroma volume", _VOLUME),
    Measure(_NORMALISED, "normalised total atheroma volume", _VOLUME),
    Measure("minimal_lumen_area", "minimal lumen area", _AREA),
    Measure("max_plaque_burden", "greatest plaque burden"),
    Measure("area_stenosis", "area stenosis"),
    Measure("remodelling_index", "remodelling index"),
    Measure("minimal_stent_area", "minimal stent area", _AREA),
    Measure("stent_expansion", "stent expansion"),
    Measure("percent_neointima_volume", "percent neointima volume", "%"),
]
_UNTESTED = """lumen_volume_mm3 vessel_volume_mm3 mean_plaque_area mla_plaque_burden
reference_lumen_area lesion_length_mm length_mm coverage max_calcium_arc_deg stent_volume_mm3
neointima_volume_mm3 malapposition_volume_mm3 max_neointima_area max_malapposition_area
hypoechogenic_volume_mm3 hyperechogenic_volume_mm3 calcium_volume_mm3 unknown_volume_mm3
lipidic_volume_mm3 fibrotic_volume_mm3 calcified_volume_mm3 indeterminate_volume_mm3"""


@dataclass(kw_only=True)
class PullbackStep(StudyStep):
    """The contours and the summary of each pullback, and the change between visits."""

    HEADING = "IVUS pullbacks (the analysis ivus)"
    TABLES = ("pullbacks", "vessels", "follow_up")
    COLUMNS = (*_FRAME_COLUMNS, "landmarks", "artery")
    FILE_COLUMNS = ("contours",)
    READS_BMODE = True
    classifier: Path | None = setting(None, "The plaque model of the analysis ivus.", "FILE", Path)
    interval: float | None = setting(None, "Measure one frame every so many mm.", "MM", float)
    reviewed_only: bool = setting(False, "Use only the contours that a reader checked.", type=bool)
    gate: bool = setting(True, "Use only end diastole, if the artery pulsates.", type=bool)

    @property
    def _sampling(self) -> "FrameSampling":
        from specklestat.ivus.sampling import FrameSampling

        return FrameSampling(interval=self.interval, reviewed_only=self.reviewed_only)

    def list_measures(self) -> list[Measure]:
        return [*_TESTED, *list_untested(*_UNTESTED.split())]

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.ivus.model import PlaqueModel
        from specklestat.ivus.pullback import Pullback
        from specklestat.ivus.registration import map_artery
        from specklestat.ivus.report import CONTOUR_FILES, MAP_FILES, write_results
        from specklestat.ivus.segmentation import ContourMasks, build_review
        from specklestat.ivus.tissue_maps import create_map_analysis

        pullback = Pullback.of(scan.scan, scan.preparation["band"])
        model = PlaqueModel.load(self.classifier) if self.classifier else None
        choices = [_read_frame_number(scan.entry, name) for name in _FRAME_COLUMNS]
        review = build_review(pullback, review=scan.entry.path("contours"), gate=self.gate)
        review.choose_frames(*choices)
        review.require_lumen()
        # A mixture that is fitted to B-mode would describe the console, and not the tissue.
        with_maps = pullback.is_raw or model is not None
        analysis = (
            create_map_analysis(pullback, review, model)
            if with_maps
            else ContourMasks(review=review)
        )
        files = MAP_FILES if with_maps else CONTOUR_FILES
        with scan.recording("ivus", files, pullback.frames, scan.roi) as recording:
            found = write_results(recording, pullback, analysis, self._sampling)
        try:
            details: Row = {"artery": map_artery(review).to_lists()}
        except InputError as error:  # This matters only if the pullback has to be matched.
            details = {"error": str(error)}
        summary = found.summary.to_dict()
        measures = self._pick_measures(summary)
        # Raw echo already has rows of speckle statistics, to which the measures are added.
        rows = [] if pullback.is_raw else [{"frame": None, "region": "all"}]
        tables = {"pullbacks": pd.DataFrame([summary]), "vessels": found.frames}
        details["methods"] = found.methods
        return StepResult(rows, measures, tables=tables, details=details)

    def _pick_measures(self, summary: Row) -> Row:
        """Areas in square samples must not be pooled with areas in square mm."""
        names = [measure.name for measure in self.list_measures() if measure.name in summary]
        has_scale = summary["area_unit"] == "mm2"
        return {name: summary[name] for name in names if has_scale or not name.endswith("_area")}

    def complete(self, study: StudyResults) -> None:
        if "pullbacks" not in study.tables:
            return
        from specklestat.ivus.trial import match_visits

        match_visits(study, self._sampling, [measure.name for measure in self.list_measures()])
        for table in (study.results, study.tables["pullbacks"]):
            if "mean_plaque_area" in table:
                table[_NORMALISED] = (
                    table["mean_plaque_area"] * table["length_mm"].dropna().median()
                )

    def describe_methods(self, study: StudyResults) -> list[str]:
        from specklestat.ivus.methods import describe_follow_up, merge_descriptions

        details = study.details.get("ivus", {}).values()
        sentences = [
            *merge_descriptions(each["methods"] for each in details if each),
            "Normalised total atheroma volume was the mean plaque area times the median length.",
        ]
        return [*sentences, *describe_follow_up()] if "follow_up" in study.tables else sentences

    def describe(self, report: Report, study: StudyResults) -> None:
        if "pullbacks" not in study.tables:
            return
        report.heading("IVUS pullbacks")
        table = study.tables["pullbacks"]
        if unchecked := int((table["frames_reviewed"] < table["frames_used"]).sum()):
            report.warning(
                f"{unchecked} of {len(table)} pullbacks use contours that no reader has checked. "
                "Review them in the viewer, and name each saved file in the column contours."
            )
        columns = [
            "percent_atheroma_volume",
            "minimal_lumen_area",
            "length_mm",
            "coverage",
            "frames_used",
        ]
        report.frame(_name_rows(study, table[[*columns, "frames_reviewed"]]))
        if (changes := study.tables.get("follow_up")) is not None:
            report.text(
                "The statistics of an artery with several visits use only the stretch that all its "
                "visits share. This table compares each later pullback with the first."
            )
            if failed := int((changes["reason"] != "").sum()):
                report.warning(f"Pullbacks that could not be matched, and are left out: {failed}.")
            columns = [
                "pav_change",
                "tav_change_mm3",
                "length_mm",
                "coverage",
                "similarity",
                "reason",
            ]
            report.frame(_name_rows(study, changes.filter(columns)))


def _read_frame_number(entry: Entry, column: str) -> int | None:
    if (cell := entry.get(column)) is None:
        return None
    with suppress(ValueError):
        return int(cell.removesuffix(".0"))  # pandas adds ".0" in a column that has gaps.
    raise InputError(f"The column {column} must hold the number of a frame; got {cell!r}.")


def _name_rows(study: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    files = pd.DataFrame(
        {"file": [study.entries[row].get("file") for row in table.index]}, table.index
    )
    return pd.concat([files, table], axis=1)
