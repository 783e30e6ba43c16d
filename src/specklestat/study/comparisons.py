"""The comparisons of a study's groups, grades and visits, and the rows of their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.stats.hypothesis_tests import (
    compare_independent,
    compare_paired,
    compare_several,
    correlate_ranks,
)
from specklestat.stats.regression import regress
from specklestat.stats.roc import Outcomes, analyse_roc
from specklestat.study.design import Design, varies_within
from specklestat.study.observations import UNIT, average_scans, find_recurring, is_paired

MAX_GROUPS = 8


class Contrast(NamedTuple):
    """Some levels against others, such as F2 and above against F0 and F1."""

    title: str
    positives: list[str]
    negatives: list[str]


@dataclass(frozen=True)
class GroupComparison:
    """The observations of one region, divided by group or by visit."""

    region: object
    within: str  # The part of the study, such as one visit. It is empty for the whole study.
    role: str  # "group" or "visit"
    levels: list[str]
    paired: bool
    observations: pd.DataFrame  # A row for each subject or lesion in each level.
    left_out: int  # The number of subjects that an independent design finds in two levels.
    grades: list[int]  # The rank of each level, if the levels are grades of different subjects.
    is_change: bool = False  # Whether the measures are changes from the first visit.

    @property
    def place(self) -> Row:
        """The columns that tell its rows from those of other comparisons."""
        return {"region": self.region, "within": self.within}

    @property
    def design(self) -> str:
        """The design as the tables name it."""
        return "paired" if self.paired else "independent"

    @property
    def contrasts(self) -> list[Contrast]:
        """The thresholds between grades, visits against the first, or groups in pairs."""
        names = self.levels
        if self.grades:
            steps = np.flatnonzero(np.diff(self.grades)) + 1
            return [Contrast(f"{names[at]} and above", names[at:], names[:at]) for at in steps]
        pairs = [(a, b) for a, b in combinations(names, 2) if self.role == "group" or a == names[0]]
        return [Contrast(f"{b} against {a}", [b], [a]) for a, b in pairs]

    def tabulate(self, measure: str) -> pd.DataFrame:
        """Return a measure with a row for each subject or lesion, and a column for each level."""
        values = self.observations.set_index([*UNIT, self.role])[measure]
        return values.unstack(self.role).reindex(columns=self.levels).rename_axis(columns="level")

    def match_pairs(self, measure: str, levels: Sequence[str]) -> list[Array]:
        """Return the values at each level, in the subjects that have them all.

        A subject with several lesions has the mean over those that were measured at every level.
        """
        complete = self.tabulate(measure)[list(levels)].dropna()
        return list(complete.groupby("subject").mean().to_numpy().T)

    def select(self, contrast: Contrast, *measures: str) -> tuple[pd.DataFrame, Outcomes]:
        """Return the observations that have any of the measures, and their classes."""
        rows = self.observations
        rows = rows[rows[self.role].isin(contrast.positives + contrast.negatives)]
        rows = rows.dropna(subset=list(measures), how="all")
        is_positive = rows[self.role].isin(contrast.positives).to_numpy()
        return rows, Outcomes(is_positive, rows["subject"].to_numpy())

    def encode_levels(self, rows: pd.DataFrame) -> Array:
        """Return the terms of a regression across all levels: the grade, or a set of indicators."""
        if self.grades:
            ranks = dict(zip(self.levels, self.grades, strict=True))
            return rows[self.role].map(ranks).to_numpy(float)[:, None]
        return (rows[self.role].to_numpy()[:, None] == np.array(self.levels[1:])).astype(float)


def list_comparisons(
    scans: pd.DataFrame, measures: Sequence[str], design: Design
) -> Iterator[GroupComparison]:
    """Yield the groups at each visit, the visits in each group, and the groups' changes."""

    def compare(rows: pd.DataFrame, within: str, role: str) -> list[GroupComparison]:
        levels = design.groups if role == "group" else design.visits
        paired = is_paired(rows, role, design)
        kept = rows if paired else rows[~find_recurring(rows, role)]
        names = levels.among(kept[role])
        if len(names) < 2 or (role == "group" and len(names) > MAX_GROUPS):
            return []
        observations = average_scans(kept, [role], measures)
        left_out = rows.drop(kept.index)["subject"].nunique()
        grades = [levels.grades[name] for name in names] if levels.grades and not paired else []
        region = rows["region"].iloc[0]
        return [
            GroupComparison(region, within, role, names, paired, observations, left_out, grades)
        ]

    scans = scans.dropna(subset=["subject", "group", "visit"])
    for _, rows in scans.dropna(subset=list(measures), how="all").groupby("region", sort=False):
        visits = design.visits.among(rows["visit"])
        for visit in visits:
            yield from compare(rows[rows["visit"] == visit], visit, "group")
        if varies_within(rows, "group", *UNIT):  # For example, a grade changed between the visits.
            yield from compare(rows, "", "visit")
            continue
        for group in design.groups.among(rows["group"]):
            yield from compare(rows[rows["group"] == group], group, "visit")
        for visit in visits[1:]:
            changes = _subtract_baseline(rows, visits[0], visit, measures)
            for comparison in compare(changes, f"change from {visits[0]} to {visit}", "group"):
                yield replace(comparison, is_change=True)


def compare_contrast(
    comparison: GroupComparison, contrast: Contrast, measure: str, sign: int | None
) -> Row:
    """Return a row of groups.csv. `sign` fixes the direction of the ROC curve."""
    row = comparison.place | {"comparison": contrast.title, "measure": measure}
    if comparison.paired:
        negative, positive = comparison.match_pairs(
            measure, contrast.negatives + contrast.positives
        )
        row["subjects"] = len(positive)
    else:
        rows, outcomes = comparison.select(contrast, measure)
        values = rows[measure].to_numpy(float)
        negative, positive = outcomes.split(values)
        row["subjects"] = rows["subject"].nunique()
    row |= {"design": comparison.design, "positives": len(positive), "negatives": len(negative)}
    if not len(negative) or not len(positive):
        return row
    for side, sample in (("negative", pd.Series(negative)), ("positive", pd.Series(positive))):
        row |= {f"{side}_mean": sample.mean(), f"{side}_sd": sample.std()}
    if comparison.paired:  # An ROC curve needs different subjects on its two sides.
        return row | compare_paired(negative, positive)
    if row["subjects"] == len(rows):
        row |= compare_independent(negative, positive)
    else:
        fit = regress_measure(rows, measure, outcomes.is_positive[:, None], [])
        row |= {name.replace("estimate", "difference"): value for name, value in fit.items()}
        row["difference"] = positive.mean() - negative.mean()
    row |= analyse_roc(values, outcomes, sign)
    return row | {"positive_if": f"{row['positive_if']} {measure}"}


def compare_all_levels(comparison: GroupComparison, measure: str) -> Row:
    """Return a row of overall.csv: one test across three or more levels."""
    row: Row = comparison.place | {"levels": ", ".join(comparison.levels), "measure": measure}
    row["design"] = comparison.design
    if comparison.paired:
        samples = comparison.match_pairs(measure, comparison.levels)
        return row | {"subjects": len(samples[0])} | compare_several(samples, paired=True)
    rows = comparison.observations.dropna(subset=measure)
    row["subjects"], values = rows["subject"].nunique(), rows[measure].to_numpy(float)
    if rows["subject"].duplicated().any():
        return row | regress_measure(rows, measure, comparison.encode_levels(rows), [])
    if comparison.grades:
        trend = correlate_ranks(comparison.encode_levels(rows)[:, 0], values)
        return row | trend | {"test": "Spearman", "p": trend.get("p_rank")}
    samples = [values[rows[comparison.role] == level] for level in comparison.levels]
    return row | compare_several(samples, paired=False)


def adjust_comparison(
    comparison: GroupComparison, measure: str, covariates: Sequence[str]
) -> Iterator[Row]:
    """Yield the rows of adjusted.csv: each contrast, and the test across all levels."""
    place = comparison.place | {"measure": measure}
    for contrast in comparison.contrasts:
        rows, outcomes = comparison.select(contrast, measure)
        fit = regress_measure(rows, measure, outcomes.is_positive[:, None], covariates)
        yield place | {"comparison": contrast.title} | fit
    if len(comparison.levels) > 2:
        rows = comparison.observations
        title = "trend over grades" if comparison.grades else "all levels"
        fit = regress_measure(rows, measure, comparison.encode_levels(rows), covariates)
        yield place | {"comparison": title} | fit


def regress_measure(
    rows: pd.DataFrame, measure: str, terms: Array, covariates: Sequence[str]
) -> Row:
    """Regress a measure on some terms and on the covariates, with a row for each observation."""
    values, adjusted_for = rows[measure].to_numpy(float), rows[list(covariates)].to_numpy(float)
    return regress(values, terms.astype(float), adjusted_for, rows["subject"].to_numpy())


def _subtract_baseline(
    rows: pd.DataFrame, first: str, later: str, measures: Sequence[str]
) -> pd.DataFrame:
    """Return each observation's changes. Its covariates are those of the first visit."""
    columns = list(measures)
    before, after = (
        average_scans(rows[rows["visit"] == visit], [], measures).set_index(UNIT)
        for visit in (first, later)
    )
    changes = (after[columns].reindex(before.index) - before[columns]).dropna(how="all")
    return changes.join(before.drop(columns=columns)).reset_index()
