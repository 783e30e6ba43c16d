"""The steps of a study that measure each region's speckle, and that rank its models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.core.settings import Given, Option
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.runner import CELL
from specklestat.io.manifest import Entry
from specklestat.maps.goodness_of_fit import GoodnessOfFit
from specklestat.maps.methods import describe_maps, describe_ranking, describe_regions
from specklestat.maps.models import MODELS, create_map_analysis, list_map_options, map_outputs
from specklestat.maps.pooled_statistics import PooledMap
from specklestat.maps.regions.display import (
    SATURATION_NOTE,
    format_region_table,
    has_saturation,
    is_at_bound,
)
from specklestat.maps.regions.summaries import RegionSummaries, validate_percentiles
from specklestat.maps.regions.table import COLUMNS, build_region_table, measure_regions
from specklestat.report.document import Report
from specklestat.report.sequences import draw_thumbnail
from specklestat.scan.labels import mask_at
from specklestat.toolkit.study_step import (
    Measure,
    StepResult,
    StudyResults,
    StudyScan,
    StudyStep,
    list_untested,
)

_DETAILS = ("saturated_fraction", "volume_mm3", "slices")


@dataclass(kw_only=True)
class RegionStatisticsStep(StudyStep):
    """The region statistics, which every study makes. If requested, it also writes the maps."""

    HEADING = "Maps"
    mapping: Given = field(default_factory=dict)  # The options of the map.
    percentiles: Sequence[float] = ()

    @classmethod
    def options(cls) -> dict[str, Option]:  # type: ignore[override]
        return list_map_options() | RegionSummaries.options()

    @classmethod
    def given(cls, **values: object) -> Self:
        own = {name: values.pop(name) for name in ("requested", "percentiles") if name in values}
        return super().given(mapping=values, **own)

    def __post_init__(self) -> None:
        self.percentiles = validate_percentiles(self.percentiles)
        self.analysis = create_map_analysis(**self.mapping)

    def is_active(self, entries: Sequence[Entry]) -> bool:
        return True

    @property
    def stated(self) -> Given:
        return self.mapping | {"percentiles": self.percentiles}

    def analyse(self, scan: StudyScan) -> StepResult:
        frames, roi, analysis, result = scan.frames, scan.roi, self.analysis, StepResult()
        cells: dict[int, Row] = {}

        def watch(frame: Frame, _: Fields) -> None:
            cells[frame.number] = dict(zip(CELL, frame.envelope.cell.size, strict=True))
            if result.thumbnail is None:
                regions = None if roi.labels is None else mask_at(roi.labels, frame.position)
                result.thumbnail = draw_thumbnail(frame.amplitude, frame.envelope.no_echo, regions)

        def measure(frame: Frame, fields: Fields) -> list[Row]:
            watch(frame, fields)
            return measure_regions(frame, roi.labels, fields, analysis, self.percentiles)

        if self.requested:
            from specklestat.maps.report import FILES, map_recording

            with scan.recording("map", FILES, frames, roi) as recording:
                recording.watch = watch
                table = map_recording(recording, analysis, roi.labels, percentiles=self.percentiles)
        else:
            rows = (outcome.then(measure) for outcome in frames.outcomes(analysis))
            table = build_region_table(frames, roi.labels, rows, volume=analysis.pools_slices)
            table = roi.completed(table)
        by_frame = pd.DataFrame.from_dict(cells, orient="index")
        table = (
            table.assign(**by_frame.mean())
            if analysis.pools_slices
            else table.join(by_frame, on="frame")
        )
        result.rows = table.to_dict("records")
        return result

    def list_measures(self) -> list[Measure]:
        outputs = map_outputs()
        # A region's pooled estimate is tested. The map's median repeats it, so that is tested only
        # if the user chose the map's method or if there is no pooled estimate.
        chose_method = bool(self.mapping.keys() & {"method", "window", "limits"})
        pooling = [model for model in MODELS.values() if issubclass(model, PooledMap)]
        measures = []
        for name, output in outputs.items():
            if name != "m" and not output.summarised:
                continue
            title, unit = output.long_name, "" if output.units == "1" else output.units
            stem = "m_map" if name == "m" else name
            is_pooled = name == "m" or any(name in model.OUTPUTS for model in pooling)
            measures += [Measure(name, title, unit)] if is_pooled else []
            tested = chose_method or not is_pooled
            measures.append(Measure(f"{stem}_median", f"{title}, map's median", unit, tested))
            measures += [
                Measure(f"{stem}_p{level:g}", f"{title}, map's p{level:g}", unit)
                for level in self.percentiles
            ]
        declared = {measure.name for measure in measures}
        others = (*COLUMNS, *CELL, *_DETAILS)
        return measures + list_untested(*(name for name in others if name not in declared))

    def describe_methods(self, study: StudyResults) -> list[str]:
        if study.results["m"].isna().all():
            return []
        sentences = describe_maps(self.analysis.recorded)
        # The percentiles of m are taken from the default map.
        if self.percentiles and "m" not in self.analysis.outputs:
            sentences += describe_maps(create_map_analysis().recorded)
        sentences += describe_regions(study.results, volume=self.analysis.pools_slices)
        if self.percentiles:
            levels = ", ".join(f"{level:g}" for level in self.percentiles)
            sentences.append(
                f"These percentiles of each map were taken over each region: {levels}."
            )
        return sentences

    def describe(self, report: Report, study: StudyResults) -> None:
        measured = study.results.dropna(subset="m").reset_index(drop=True)
        if measured.empty:
            return
        report.heading("Each scan")
        report.text(
            "Intervals are 95% and allow for correlated speckle. Omega is uncalibrated: it follows "
            "the scanner's gain and the tissue's attenuation."
        )
        report.frame(measured[["file"]].join(format_region_table(measured)))
        if has_saturation(measured):
            report.text(SATURATION_NOTE)
        if "alpha" in measured and (bounded := is_at_bound(measured["alpha"]).sum()):
            report.warning(
                f"Regions whose alpha is at its bound: {bounded}. The statistics use the bound as "
                "their value, so rely on the rank tests of alpha and not on its means."
            )


@dataclass(kw_only=True)
class ModelRankingStep(StudyStep):
    """The ranking of distributions that ``specklestat fit`` makes."""

    TABLES = ("models",)

    def analyse(self, scan: StudyScan) -> StepResult:
        from specklestat.maps.fit_report import FILES, fit_scan

        with scan.recording("fit", FILES, scan.frames, scan.roi) as recording:
            ranking = fit_scan(recording, scan.roi.labels, GoodnessOfFit())
        return StepResult(
            tables={"models": ranking.table.assign(speckle_class=ranking.speckle_class)}
        )

    def describe_methods(self, study: StudyResults) -> list[str]:
        return [describe_ranking()]
