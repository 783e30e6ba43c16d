"""The step of a study that outlines and measures IVUS pullbacks."""

from dataclasses import dataclass
from pathlib import Path

from specklestat.core.settings import setting
from specklestat.scan.history import recorded_settings
from specklestat.toolkit.study_step import (
    StepResult,
    StudyScan,
    StudyStep,
)


@dataclass(kw_only=True)
class PullbackStep(StudyStep):
    """The contours and the maps of each pullback."""

    TABLES = ("vessels",)
    classifier: Path | None = setting(None, "The plaque model of the analysis ivus.", "FILE", Path)

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.ivus.contouring import outlined
        from specklestat.ivus.methods import of_vessel
        from specklestat.ivus.model import PlaqueModel
        from specklestat.ivus.pullback import Pullback
        from specklestat.ivus.report import MAP_FILES, analyse_pullback
        from specklestat.ivus.vessel import vessel_maps

        pullback = Pullback.of(scan.scan, scan.preparation["band"])
        model = PlaqueModel.load(self.classifier) if self.classifier else None
        analysis = vessel_maps(pullback, outlined(pullback), model)
        with scan.recording("ivus", MAP_FILES, pullback.frames, scan.roi) as recording:
            table = analyse_pullback(recording, pullback, analysis).frames
        methods = of_vessel(recorded_settings(recording.result))
        return StepResult(tables={"vessels": table}, methods=methods)
