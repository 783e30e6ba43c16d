"""Which scans are true repeats, and the tables of repeatability and of operators' agreement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from specklestat.core.arrays import Row
from specklestat.stats.agreement import bland_altman, repeatability, reproducibility
from specklestat.study.design import varies_within
from specklestat.study.levels import natural_key
from specklestat.toolkit.study_step import Measure


@dataclass(frozen=True)
class Stratum:
    """One region's scans under one set of conditions, in which a subject stands once."""

    region: object
    within: str
    scans: pd.DataFrame

    @property
    def place(self) -> Row:
        """The columns that tell it from the others."""
        return {"region": self.region, "within": self.within}

    @property
    def operators(self) -> list[str]:
        """The operators in alphabetical order."""
        return sorted(set(self.scans["operator"].dropna()), key=natural_key)

    @property
    def pairs(self) -> dict[str, list[str]]:
        """Each two operators, by the title of their comparison."""
        names = self.operators
        return {f"{b} against {a}": [a, b] for a, b in combinations(names, 2)}

    def ratings(self, measure: str) -> pd.DataFrame:
        """A row for each subject, with each operator's first scan of it.

        Means of several scans would agree better than the single scans of practice do.
        """
        table = self.scans.groupby(["subject", "operator"])[measure].first().unstack("operator")
        return table.reindex(columns=self.operators)


def strata(scans: pd.DataFrame, conditions: Sequence[str]) -> Iterator[Stratum]:
    """Divided by those of the conditions that change within some subject."""
    scans = scans.dropna(subset="subject")
    changing: list[str] = []
    for name in conditions:
        known = scans.fillna({name: ""})  # a blank may stand for any other value
        if varies_within(known, name, *changing):
            changing.append(name)
    for (region, *names), rows in scans.groupby(["region", *changing], sort=False):
        yield Stratum(region, ", ".join(names), rows)


def repeated(scans: pd.DataFrame) -> list[Stratum]:
    """Repeats are scans of one subject that the manifest does not tell apart, but by number."""
    conditions = ["visit", "group", "operator", "setting"]
    scans = scans.drop_duplicates(["key", "region", "subject", *conditions])  # listed twice
    references = scans.groupby(["subject", *conditions], dropna=False)["reference"]
    unchanged = scans[references.transform("nunique") < 2]  # with two references, the tissue did
    return [each for each in strata(unchanged, conditions) if _rescanned_subjects(each) > 1]


def _rescanned_subjects(stratum: Stratum) -> int:
    return int((stratum.scans["subject"].value_counts() > 1).sum())


def shared(scans: pd.DataFrame) -> list[Stratum]:
    """Those in which operators scanned the same subjects."""
    scans = scans.dropna(subset="operator")
    found = strata(scans, ["visit", "group", "setting"])
    return [each for each in found if varies_within(each.scans, "operator")]


def repeatability_rows(stratum: Stratum, measures: Sequence[Measure]) -> Iterator[Row]:
    """The rows of repeatability.csv."""
    for measure in measures:
        scans = stratum.scans.dropna(subset=measure.name)
        row = stratum.place | {"measure": measure.name}
        row |= {"subjects": scans["subject"].nunique(), "scans": len(scans)}
        yield row | repeatability(scans[measure.name], scans["subject"], measure.has_zero)


def agreement_rows(stratum: Stratum, measures: Sequence[Measure]) -> Iterator[Row]:
    """The rows of agreement.csv: each pair of operators, and all of three or more."""
    for measure in measures:
        ratings = stratum.ratings(measure.name)
        teams = stratum.pairs
        if len(teams) > 1:
            teams["all"] = list(ratings)
        for title, team in teams.items():
            values = ratings[team].dropna().to_numpy()
            if len(values):
                row = stratum.place | {"operators": title, "measure": measure.name}
                row |= {"subjects": len(values)} | reproducibility(values, measure.has_zero)
                yield row | (bland_altman(*values.T) if len(team) == 2 else {})
