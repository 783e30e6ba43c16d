"""The steps of a study that measure lesions, and that write each scan's report of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specklestat.core.settings import Given, parse_names, setting
from specklestat.engine.roi import Roi, list_named_regions
from specklestat.io.manifest import Entry
from specklestat.io.masks import Regions
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.detection import ORGAN_CHOICES
from specklestat.lesions.features import measures
from specklestat.lesions.features.measurement import (
    TEXTURE_SPACING,
    LesionFeatures,
    check_texture_spacing,
)
from specklestat.lesions.methods import describe_agreement, describe_features, describe_search
from specklestat.lesions.organs import choose_organ
from specklestat.lesions.placement import (
    ORGAN,
    PROMPT_COLUMNS,
    find_lesion_columns,
    place_lesions,
    read_truth,
)
from specklestat.lesions.study_report import describe_lesions, list_lesion_warnings
from specklestat.lesions.study_rows import LESION, NONE_FOUND, LesionRows
from specklestat.report.document import Report
from specklestat.scan.acquisition import Acquisition, is_grey_image
from specklestat.scan.history import read_recorded_settings
from specklestat.toolkit.study_step import Measure, StepResult, StudyResults, StudyScan, StudyStep

_NOT_PLACED = "This row has no mask, seed or box, so there was nothing to measure."
_NO_STATISTICS = "A B-mode image has no speckle statistics. Its masses are in candidates.csv."


@dataclass(kw_only=True)
class _OrganStep(StudyStep):
    """What the two steps share: the networks that find lesions."""

    HEADING = "Lesions"
    READS_BMODE = True
    organ: str | None = setting(
        None, "Find this organ's lesions, or use a trained model.", f"{ORGAN_CHOICES}|DIR"
    )

    def __post_init__(self) -> None:
        self.organ_model = choose_organ(self.organ, None)

    @property
    def fingerprint(self) -> object:
        """A model that was trained again in the same folder makes the study analyse anew."""
        organ = self.organ_model
        return organ and repr((organ.networks, organ.postprocessing))


@dataclass(kw_only=True)
class LesionStep(_OrganStep):
    """The features of each lesion, and the agreement of its outline with a reference."""

    TABLES = ("lesions", "candidates")
    COLUMNS = PROMPT_COLUMNS
    FILE_COLUMNS = ("truth",)
    PLACES_REGIONS = True
    texture_spacing: float | None = setting(
        None, f"The pixel size for texture; {TEXTURE_SPACING} by default.", "MM", float
    )
    region_names: Sequence[str] = setting(
        (), "Names for the labels 1, 2... of masks, such as liver,kidney.", "NAMES"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.region_names = [name.lower() for name in parse_names(self.region_names)]
        self.spacing = TEXTURE_SPACING if self.texture_spacing is None else self.texture_spacing
        check_texture_spacing(self.spacing)
        # A mask on raw echo holds tissue, unless something in the study says that it is a lesion.
        self.is_lesion_study = self.has_lesions = False
        self.columns: set[str] = set()

    def is_active(self, entries: Sequence[Entry]) -> bool:
        has_masks = any(entry.get("roi") for entry in entries)
        is_asked_for = self.requested or self.organ is not None
        columns = find_lesion_columns(entries)
        return is_asked_for or bool(columns - {"truth"}) or (has_masks and "truth" in columns)

    def is_default_for_bmode(self, entries: Sequence[Entry]) -> bool:
        return any(entry.get("roi") for entry in entries)

    def prepare(self, entries: Sequence[Entry], hints: Given, preparation: Given) -> None:
        self.is_lesion_study, self.columns = self.is_active(entries), find_lesion_columns(entries)

    @property
    def fingerprint(self) -> object:
        return super().fingerprint, self.is_lesion_study, sorted(self.columns)

    def analyse(self, scan: StudyScan) -> StepResult:
        known = Acquisition.of(scan.scan)
        if not (self.is_lesion_study or is_grey_image(known)):
            return StepResult()
        frames = prepare_images(scan.scan, **scan.preparation)
        placement = place_lesions(scan, frames, self.columns, self.organ, self.region_names)
        if placement is None:
            # Without this, the other steps would measure the whole frame.
            scan.replace_regions(Regions(np.zeros(frames.geometry.shape, np.uint8)))
            return StepResult(rows=[{"reason": _NOT_PLACED}])
        truth = read_truth(scan) if "truth" in self.columns else None
        rows = LesionRows(frames, LesionFeatures.of(frames, self.spacing), placement, truth)
        result = rows.measure()
        if placement.other_regions:
            result.methods.append(scan.describe_region())
        if not is_grey_image(known) and placement.placed_by != ORGAN:
            scan.replace_regions(rows.name_regions())
        return result

    def list_measures(self) -> list[Measure]:
        # Regions of tissue have an area and a volume too, but a study does not test those.
        sizes = measures.SIZE if self.has_lesions else measures.AXES
        features = measures.SHAPE + measures.ECHO + measures.TEXTURE + measures.SPECKLE
        return [*sizes, *features, measures.HEPATORENAL_INDEX, *measures.UNTESTED]

    def complete(self, study: StudyResults) -> None:
        """Put all lesions into one region, so that they are compared whatever their numbers."""
        if "lesions" not in study.tables:
            return
        results, self.has_lesions = study.results, True
        lesions = study.tables["lesions"]
        for flag in lesions.columns.intersection(["missed", "false_positive"]):
            # Joining a scan whose flags are all blank turns the others into numbers.
            lesions[flag] = lesions[flag].map(bool, na_action="ignore")
        names = results["region"].map(str)
        is_lesion = names.str.startswith(f"{LESION} ").to_numpy()
        results["lesion"] = names.str.removeprefix(f"{LESION} ").where(is_lesion)
        results.insert(list(results).index("region") + 1, "lesion", results.pop("lesion"))
        results.loc[is_lesion, "region"] = LESION

    def describe_methods(self, study: StudyResults) -> list[str]:
        scoring = describe_agreement(study.tables["lesions"]) if "lesions" in study.tables else []
        if count := study.results.index[study.results["reason"] == NONE_FOUND].nunique():
            scoring.append(f"No lesion was found in {count} of the {len(study.entries)} scans.")
        return describe_features(study.results, self.spacing) + scoring

    def list_warnings(self, study: StudyResults) -> list[str]:
        return list_lesion_warnings(study) if "lesions" in study.tables else []

    def describe(self, report: Report, study: StudyResults) -> None:
        if "lesions" in study.tables:
            describe_lesions(report, study)


@dataclass(kw_only=True)
class CandidateStep(_OrganStep):
    """Each scan's candidates, maps and report, as ``specklestat locate`` writes them."""

    TABLES = ("candidates",)

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.lesions.report import FILES, locate_recording

        frames = prepare_images(scan.scan, **scan.preparation)
        # The liver's parenchyma leaves masses out, so the whole liver is searched instead.
        in_parenchyma = scan.region in list_named_regions()
        organ, roi = (self.organ or "liver", Roi()) if in_parenchyma else (self.organ, scan.roi)
        with scan.recording("locate", FILES, frames, roi) as recording:
            table = locate_recording(recording, {"organ": organ}, roi.labels)
        result = StepResult(tables={"candidates": table})
        result.methods = [describe_search(read_recorded_settings(recording.result), has_liver=True)]
        if is_grey_image(frames.recipe.acquisition) and self.organ is None:
            result.rows = [{"reason": _NO_STATISTICS}]
        return result
