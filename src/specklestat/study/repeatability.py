"""Which scans are true repeats, and the tables of repeatability and of operators' agreement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.stats.agreement import bland_altman, repeatability, reproducibility
from specklestat.study.design import varies_within
from specklestat.study.levels import natural_key
from specklestat.study.observations import UNIT, has_several_lesions
from specklestat.toolkit.study_step import Measure


@dataclass(frozen=True)
class Stratum:
    """One region's scans under one set of conditions, such as at one visit."""

    region: object
    within: str
    scans: pd.DataFrame

    @property
    def place(self) -> Row:
        """The columns that tell its rows from those of other strata."""
        return {"region": self.region, "within": self.within}

    @property
    def units(self) -> pd.Series:
        """What each scan measured: its subject, or one of that subject's lesions."""
        if not has_several_lesions(self.scans):
            return self.scans["subject"]
        return (self.scans["subject"] + ", " + self.scans["lesion"]).rename("subject")

    @property
    def operators(self) -> list[str]:
        """The operators in alphabetical order."""
        return sorted(set(self.scans["operator"].dropna()), key=natural_key)

    @property
    def operator_pairs(self) -> dict[str, list[str]]:
        """Each pair of operators, by the title of their comparison."""
        return {f"{b} against {a}": [a, b] for a, b in combinations(self.operators, 2)}

    def tabulate_ratings(self, measure: str) -> pd.DataFrame:
        """Return a row for each subject or lesion, with each operator's first scan of it.

        Means of several scans would agree better than the single scans of clinical practice do.
        """
        firsts = self.scans.groupby([self.units, "operator"])[measure].first()
        return firsts.unstack("operator").reindex(columns=self.operators)


def stratify(scans: pd.DataFrame, conditions: Sequence[str]) -> Iterator[Stratum]:
    """Divide the scans by region, and by the conditions that change within a subject or lesion."""
    scans = scans.dropna(subset="subject")
    changing: list[str] = []
    for name in conditions:
        known = scans.fillna({name: ""})  # A blank may stand for any other value.
        if varies_within(known, name, *UNIT, *changing):
            changing.append(name)
    for (region, *names), rows in scans.groupby(["region", *changing], sort=False):
        yield Stratum(region, ", ".join(names), rows)


def find_repeats(scans: pd.DataFrame) -> list[Stratum]:
    """Find the scans of one subject or lesion that the manifest tells apart only by a number."""
    conditions = ["visit", "group", "operator", "setting"]
    scans = scans.drop_duplicates(["key", "region", *UNIT, *conditions])  # It was listed twice.
    references = scans.groupby([*UNIT, *conditions], dropna=False)["reference"]
    unchanged = scans[references.transform("nunique") < 2]  # Two references mean a real change.
    strata = stratify(unchanged, conditions)
    return [each for each in strata if (each.units.value_counts() > 1).sum() > 1]


def find_operator_strata(scans: pd.DataFrame) -> list[Stratum]:
    """Find the strata in which several operators scanned the same subjects or lesions."""
    strata = stratify(scans.dropna(subset="operator"), ["visit", "group", "setting"])
    return [each for each in strata if varies_within(each.scans, "operator", *UNIT)]


def assess_repeatability(stratum: Stratum, measure: Measure) -> Row:
    """Return a row of repeatability.csv."""
    scans = stratum.scans.dropna(subset=measure.name)
    row = stratum.place | {"measure": measure.name}
    row |= {"subjects": scans["subject"].nunique(), "scans": len(scans)}
    return row | repeatability(scans[measure.name], stratum.units[scans.index], measure.has_zero)


def assess_agreement(stratum: Stratum, measure: Measure) -> Iterator[Row]:
    """Yield the rows of agreement.csv: each pair of operators, and all of three or more."""
    ratings, teams = stratum.tabulate_ratings(measure.name), stratum.operator_pairs
    if len(teams) > 1:
        teams["all"] = stratum.operators
    for title, team in teams.items():
        if len(complete := ratings[team].dropna()):
            values = complete.to_numpy()
            subjects = stratum.scans.loc[stratum.units.isin(complete.index), "subject"].nunique()
            row = stratum.place | {"operators": title, "measure": measure.name}
            row |= {"subjects": subjects} | reproducibility(values, measure.has_zero)
            yield row | (bland_altman(*values.T) if len(team) == 2 else {})
