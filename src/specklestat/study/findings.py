"""All of a study's statistics, as tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from specklestat.core.arrays import Row
from specklestat.stats.cohorts import varies
from specklestat.stats.combination import combined_classifier, combined_regression
from specklestat.stats.correlation import rank_correlation, regression
from specklestat.stats.differences import holm
from specklestat.study import groups, repeats
from specklestat.study.design import Design
from specklestat.study.repeats import Stratum
from specklestat.study.splits import Split, splits
from specklestat.study.subjects import by_subject, sort_scans
from specklestat.toolkit.study_step import Measure

LEVEL = 0.05
# The columns of each table. A name that ends in * has an interval: _low and _high follow it.
_COLUMNS = {
    "groups": "region comparison positive_if positives negatives auc* measure within design "
    "subjects negative_mean negative_sd positive_mean positive_sd difference* test p p_adjusted "
    "p_rank rank_method cutoff sensitivity_apparent specificity_apparent "
    "sensitivity_cv* specificity_cv*",
    "overall": "region within levels measure design subjects test statistic spearman* p "
    "p_adjusted rank_method",
    "correlation": "region within reference measure subjects pearson* p p_adjusted spearman* "
    "p_rank rank_method slope* intercept* r_squared residual_sd",
    "repeatability": "region within measure subjects scans icc* within_sd* within_cv_percent* "
    "repeatability_coefficient*",
    "agreement": "region within operators measure subjects icc* within_sd within_cv_percent "
    "reproducibility_coefficient bias* lower_limit* upper_limit*",
    "combination": "region within target measures subjects score combined best_single "
    "most_often_best difference*",
}
TABLES = ("subjects", *_COLUMNS)
_TESTED = ("groups", "overall", "correlation")
_COMPLETE = 0.9  # a measure is combined if this share of the subjects has it


@dataclass(frozen=True)
class Findings:
    """What a study's scans show."""

    scans: pd.DataFrame  # a row for each scan and region, with its labels and measures
    design: Design
    measures: Sequence[Measure]

    def __post_init__(self) -> None:
        object.__setattr__(self, "scans", sort_scans(self.scans))

    @property
    def names(self) -> list[str]:
        """Of the measures."""
        return [measure.name for measure in self.measures]

    @cached_property
    def splits(self) -> list[Split]:
        """The ways in which subjects are compared."""
        return list(splits(self.scans, self.names, self.design))

    @cached_property
    def repeated(self) -> list[Stratum]:
        """The sets of true repeats."""
        return repeats.repeated(self.scans)

    @cached_property
    def shared(self) -> list[Stratum]:
        """The sets of scans in which operators can be compared."""
        return repeats.shared(self.scans)

    @cached_property
    def referenced(self) -> list[Stratum]:
        """Each subject's means beside its reference, at each visit."""
        if not self.design.has("reference"):
            return []
        found = repeats.strata(self.scans.dropna(subset="reference"), ["visit", "group"])
        columns = ["reference", *self.names]
        return [
            Stratum(each.region, each.within, each.scans.groupby("subject")[columns].mean())
            for each in found
        ]

    @cached_property
    def tests(self) -> dict[str, pd.DataFrame]:
        """The tables with p values, which are adjusted as one family."""
        rows = {
            "groups": [r for each in self.splits for r in groups.contrast_rows(each, self.names)],
            "overall": [r for each in self.splits for r in groups.overall_rows(each, self.names)],
            "correlation": [r for each in self.referenced for r in self._correlations(each)],
        }
        family = [row for name in _TESTED for row in rows[name]]
        adjusted = holm(np.array([row.get("p") for row in family], float))
        for row, p in zip(family, adjusted, strict=True):
            row["p_adjusted"] = p
        return {name: _table(name, rows[name]) for name in _TESTED}

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Those of `TABLES` that the study has."""
        measures = self.measures
        rows = {
            "repeatability": [
                row for each in self.repeated for row in repeats.repeatability_rows(each, measures)
            ],
            "agreement": [
                row for each in self.shared for row in repeats.agreement_rows(each, measures)
            ],
            "combination": [row for row in self._combinations() if "score" in row],
        }
        tables = self.tests | {name: _table(name, each) for name, each in rows.items()}
        found = {name: table for name, table in tables.items() if len(table)}
        if self.design.has("group", "visit"):
            found["groups"] = tables["groups"]
        if self.design.has("subject"):
            found["subjects"] = by_subject(self.scans, self.design, self.names)
        return found

    @property
    def adjusted(self) -> pd.Series:
        """The adjusted p value of every test that was made."""
        return pd.Series([p for each in self.tests.values() for p in each["p_adjusted"].dropna()])

    def _correlations(self, stratum: Stratum) -> Iterator[Row]:
        for name in self.names:
            reference, values = stratum.scans[["reference", name]].dropna().to_numpy().T
            row = stratum.place | {"reference": self.design.columns["reference"], "measure": name}
            row["subjects"] = len(values)
            yield row | regression(reference, values) | rank_correlation(reference, values)

    def _combinations(self) -> Iterator[Row]:
        for split in (each for each in self.splits if not each.paired):
            for title, positives, negatives in split.contrasts:
                level = split.values.index.get_level_values("level")
                values = _combinable(split.values[level.isin(positives + negatives)])
                if values is not None:
                    positive = values.index.get_level_values("level").isin(positives)
                    row = split.place | _combined(title, values)
                    yield row | combined_classifier(values, positive)
        for stratum in self.referenced:
            if (values := _combinable(stratum.scans[self.names])) is not None:
                reference = stratum.scans.loc[values.index, "reference"].to_numpy()
                row = stratum.place | _combined(self.design.columns["reference"], values)
                yield row | combined_regression(values, reference)


def _combinable(values: pd.DataFrame) -> pd.DataFrame | None:
    """The measures that nearly all subjects have, and the subjects that have them all."""
    values = values.loc[:, values.notna().mean() >= _COMPLETE].dropna()
    values = values[[name for name in values if varies(values[name].to_numpy())]]
    return values if values.shape[1] > 1 else None


def _combined(target: str, values: pd.DataFrame) -> Row:
    return {"target": target, "measures": ", ".join(values), "subjects": len(values)}


def _table(name: str, rows: Iterable[Row]) -> pd.DataFrame:
    columns = [
        column.removesuffix("*") + ending
        for column in _COLUMNS[name].split()
        for ending in (("", "_low", "_high") if column.endswith("*") else ("",))
    ]
    return pd.DataFrame(list(rows), columns=columns)
