"""The step of a study that despeckles each scan."""

from dataclasses import dataclass

from specklestat.core.errors import check_option
from specklestat.core.settings import setting
from specklestat.despeckling.filters import METHODS, Despeckling, prepare_despeckling
from specklestat.despeckling.methods import describe_despeckling
from specklestat.toolkit.study_step import (
    StepResult,
    StudyResults,
    StudyScan,
    StudyStep,
)


@dataclass(kw_only=True)
class DespecklingStep(StudyStep):
    """The despeckled scan and its quality scores. No measure is taken from it."""

    TABLES = ("despeckling",)
    READS_BMODE = True
    filter: str = setting(Despeckling.method, "The despeckling method to use.", "NAME")

    def __post_init__(self) -> None:
        check_option("filter", self.filter, METHODS)

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.despeckling.report import FILES, despeckle_recording

        frames = prepare_despeckling(scan.scan, band=scan.preparation["band"])
        with scan.recording("despeckle", FILES, frames, scan.roi) as recording:
            table = despeckle_recording(recording, Despeckling(method=self.filter), scan.roi.labels)
        return StepResult(tables={"despeckling": table})

    def describe_methods(self, study: StudyResults) -> list[str]:
        sentence = describe_despeckling(Despeckling(method=self.filter).recorded)
        return [sentence, "The despeckled images were not used for any measure."]
