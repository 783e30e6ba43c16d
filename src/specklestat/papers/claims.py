"""A published claim beside our measurement."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

Verdict = bool | None  # None is inconclusive
VERDICTS = {True: "holds", False: "FAILS", None: "inconclusive"}


def verdict(*, holds: bool, refuted: bool) -> Verdict:
    """A claim that does not hold fails only if the data are enough to refute it."""
    if holds:
        return True
    return False if refuted else None


@dataclass(frozen=True)
class Difference:
    """The mean of paired differences, with Student's 95% interval. One pair has none."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, first: ArrayLike, second: ArrayLike) -> Self:
        """`first` less `second`, without the pairs that lack a value."""
        gaps = np.asarray(first, float) - np.asarray(second, float)
        gaps = gaps[np.isfinite(gaps)]
        mean = float(gaps.mean()) if len(gaps) else np.nan
        half = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps) if len(gaps) > 1 else np.nan
        return cls(mean, mean - half, mean + half)

    @property
    def is_negative(self) -> Verdict:
        """Inconclusive if there is no interval, or it holds zero."""
        return verdict(holds=self.high < 0, refuted=self.low > 0)

    @property
    def is_positive(self) -> Verdict:
        """Likewise."""
        return verdict(holds=self.low > 0, refuted=self.high < 0)

    def __str__(self) -> str:
        ends = "no interval" if np.isnan(self.low) else f"{self.low:.2g} to {self.high:.2g}"
        return f"{self.mean:.2g} ({ends})"


def all_of(verdicts: Iterable[Verdict]) -> Verdict:
    """A claim of several parts fails if one does, and holds only if all do."""
    found = set(verdicts)
    return verdict(holds=found <= {True}, refuted=False in found)


def compared(table: pd.DataFrame, *pairs: tuple[str, str]) -> tuple[str, Verdict]:
    """Whether the first column of each pair is below the second, and the differences as text."""
    gaps = {f"{a} less {b}": Difference.of(table[a], table[b]) for a, b in pairs}
    text = "; ".join(f"{name} {gap}" for name, gap in gaps.items())
    return text, all_of(gap.is_negative for gap in gaps.values())


@dataclass(frozen=True)
class Claim:
    """What a paper says, what we found, and why they differ if they do."""

    claim: str
    published: str
    ours: str
    holds: Verdict
    note: str = ""

    @property
    def verdict(self) -> str:
        """In a word."""
        return VERDICTS[self.holds]


@dataclass
class Study:
    """One experiment's findings."""

    title: str
    method: str
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: list[tuple[Figure, str]] = field(default_factory=list)

    def as_data(self) -> dict[str, Any]:
        """Everything but the figures, for JSON."""
        tables = {
            name: t.astype(object).where(t.notna(), None).to_dict("records")
            for name, t in self.tables.items()
        }
        claims = [asdict(claim) | {"verdict": claim.verdict.lower()} for claim in self.claims]
        return {"method": self.method, "claims": claims, **tables}
