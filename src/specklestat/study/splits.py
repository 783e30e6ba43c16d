"""The ways in which a study divides its subjects, and which of them are paired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.study.design import Design, varies_within

MOST_GROUPS = 8


class Contrast(NamedTuple):
    """Some levels against others."""

    title: str
    positives: list[str]
    negatives: list[str]


@dataclass(frozen=True)
class Split:
    """One region's subjects, divided by group or by visit."""

    region: object
    within: str  # the part of the study that it is of; empty for the whole
    role: str  # "group" or "visit"
    levels: list[str]
    paired: bool
    values: pd.DataFrame  # a row for each subject and level, a column for each measure
    left_out: int  # subjects that an independent design finds in two levels
    grades: list[int]  # the rank of each level, if they are grades of different subjects
    is_change: bool = False  # whether the values are changes from the first visit

    @property
    def place(self) -> Row:
        """The columns that tell it from the others."""
        return {"region": self.region, "within": self.within}

    @property
    def design(self) -> str:
        """As tables name it."""
        return "paired" if self.paired else "independent"

    @property
    def contrasts(self) -> list[Contrast]:
        """Each grade and above against those below; visits against the first; groups in pairs."""
        names = self.levels
        if self.grades:
            steps = [at for at in range(1, len(names)) if self.grades[at] > self.grades[at - 1]]
            return [Contrast(f"{names[at]} and above", names[at:], names[:at]) for at in steps]
        pairs = [(a, b) for a, b in combinations(names, 2) if self.role == "group" or a == names[0]]
        return [Contrast(f"{b} against {a}", [b], [a]) for a, b in pairs]

    def table(self, measure: str) -> pd.DataFrame:
        """A row for each subject, and a column for each level."""
        return self.values[measure].unstack("level").reindex(columns=self.levels)

    def sides(self, contrast: Contrast, measure: str) -> tuple[Array, Array]:
        """The negatives' values and the positives'. If paired, of the subjects that have both."""
        table = self.table(measure)[contrast.negatives + contrast.positives]
        table = table.dropna() if self.paired else table
        first, second = (
            table[names].mean(axis=1).dropna().to_numpy()
            for names in (contrast.negatives, contrast.positives)
        )
        return first, second


def splits(scans: pd.DataFrame, measures: Sequence[str], design: Design) -> Iterator[Split]:
    """Groups at each visit, visits in each group, and the groups' changes between visits."""
    scans = scans.dropna(subset=["subject", "group", "visit"])
    for _, rows in scans.groupby("region", sort=False):
        visits = design.visits.among(rows["visit"])
        found = [_split(rows[rows["visit"] == at], at, "group", measures, design) for at in visits]
        if varies_within(rows, "group"):  # such as a grade that changed between the visits
            found.append(_split(rows, "", "visit", measures, design))
        else:
            for group in design.groups.among(rows["group"]):
                found.append(_split(rows[rows["group"] == group], group, "visit", measures, design))
            for visit in visits[1:]:
                within = f"change from {visits[0]} to {visit}"
                changes = _changes(rows, visits[0], visit, measures)
                if split := _split(changes, within, "group", measures, design):
                    found.append(replace(split, is_change=True))
        yield from filter(None, found)


def _split(
    rows: pd.DataFrame, within: str, role: str, measures: Sequence[str], design: Design
) -> Split | None:
    levels = design.groups if role == "group" else design.visits
    rows = rows.assign(level=rows[role])
    repeated = rows.groupby("subject")["level"].transform("nunique") > 1
    paired = bool(repeated.any()) if design.said_paired else _is_paired(rows, repeated)
    kept = rows if paired else rows[~repeated]
    names = levels.among(kept["level"])
    if len(names) < 2 or (role == "group" and len(names) > MOST_GROUPS):
        return None
    values = kept.groupby(["subject", "level"])[list(measures)].mean()
    left_out = rows["subject"].nunique() - kept["subject"].nunique()
    grades = [levels.grades[name] for name in names] if levels.grades and not paired else []
    return Split(rows["region"].iloc[0], within, role, names, paired, values, left_out, grades)


def _is_paired(rows: pd.DataFrame, repeated: pd.Series) -> bool:
    """Subjects that dropped out do not undo a pairing, and one stray name does not make one."""
    once = rows[~repeated].groupby("level")["subject"].nunique().sort_values()
    unexplained = once.iloc[:-1].sum()  # drop-outs leave lone subjects in one level only
    return bool(repeated.any() and rows.loc[repeated, "subject"].nunique() >= unexplained)


def _changes(rows: pd.DataFrame, first: str, later: str, measures: Sequence[str]) -> pd.DataFrame:
    before, after = (
        rows[rows["visit"] == visit].groupby(["region", "subject", "group"])[list(measures)].mean()
        for visit in (first, later)
    )
    return (after - before).dropna(how="all").reset_index()
