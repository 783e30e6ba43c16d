"""The step of a study that finds lesions."""

from collections.abc import Sequence
from dataclasses import dataclass

from specklestat.core.settings import setting
from specklestat.engine.roi import Roi, list_named_regions
from specklestat.io.manifest import Entry
from specklestat.lesions.bmode import picture_frames
from specklestat.lesions.detection import ORGAN_CHOICES
from specklestat.lesions.methods import of_lesions
from specklestat.lesions.organs import choose_organ
from specklestat.scan.acquisition import is_picture
from specklestat.scan.history import recorded_settings
from specklestat.toolkit.study_step import (
    Measure,
    StepResult,
    StudyScan,
    StudyStep,
    list_untested,
)

_NO_STATISTICS = "A B-mode picture has no speckle statistics. Its masses are in candidates.csv."


@dataclass(kw_only=True)
class LesionStep(StudyStep):
    """Candidate lesions, as ``specklestat locate`` finds them."""

    TABLES = ("candidates",)
    READS_BMODE = True
    organ: str | None = setting(
        None, "Locate this organ's lesions, or use a trained model.", f"{ORGAN_CHOICES}|DIR"
    )

    def __post_init__(self) -> None:
        self.organ_model = choose_organ(self.organ, None)

    @property
    def fingerprint(self) -> object:
        """A model that was trained again in the same folder makes the study analyse anew."""
        organ = self.organ_model
        return organ and repr((organ.networks, organ.postprocessing))

    def is_active(self, entries: Sequence[Entry]) -> bool:
        return self.requested or self.organ is not None

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.lesions.report import FILES, locate_recording

        frames = picture_frames(scan.scan, **scan.preparation)
        # The liver's parenchyma leaves masses out, so the whole liver is searched instead.
        in_parenchyma = scan.region in list_named_regions()
        organ, roi = (self.organ or "liver", Roi()) if in_parenchyma else (self.organ, scan.roi)
        with scan.recording("locate", FILES, frames, roi) as recording:
            table = locate_recording(recording, {"organ": organ}, roi.labels)
        result = StepResult(tables={"candidates": table})
        result.methods = [of_lesions(recorded_settings(recording.result), has_liver=True)]
        if self.organ == "liver":
            result.every_row = {"frames_without_liver": table.attrs["without_liver"]}
        if is_picture(frames.recipe.acquisition):
            result.rows = [{"reason": _NO_STATISTICS}]
        return result

    def list_measures(self) -> list[Measure]:
        return list_untested("frames_without_liver")
