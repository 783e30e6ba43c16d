"""A published claim, our measurement of it, and the verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

Verdict = bool | None  # None means inconclusive.
VERDICTS = {True: "holds", False: "FAILS", None: "inconclusive"}


def decide_verdict(*, holds: bool, refuted: bool) -> Verdict:
    """Decide a claim. One that does not hold fails only if the data are enough to refute it."""
    if holds:
        return True
    return False if refuted else None


@dataclass(frozen=True)
class PairedDifference:
    """The mean of paired differences, with Student's 95% interval if there are several pairs."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, first: ArrayLike, second: ArrayLike) -> Self:
        """Subtract `second` from `first`, and leave out the pairs that lack a value."""
        gaps = np.asarray(first, float) - np.asarray(second, float)
        gaps = gaps[np.isfinite(gaps)]
        mean = float(gaps.mean()) if len(gaps) else np.nan
        half = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps) if len(gaps) > 1 else np.nan
        return cls(mean, mean - half, mean + half)

    @property
    def is_negative(self) -> Verdict:
        """Whether it is below zero.

        That is inconclusive if the interval is missing or holds zero.
        """
        return decide_verdict(holds=self.high < 0, refuted=self.low > 0)

    @property
    def is_positive(self) -> Verdict:
        """Whether it is above zero.

        That is inconclusive if the interval is missing or holds zero.
        """
        return decide_verdict(holds=self.low > 0, refuted=self.high < 0)

    def __str__(self) -> str:
        ends = "no interval" if np.isnan(self.low) else f"{self.low:.2g} to {self.high:.2g}"
        return f"{self.mean:.2g} ({ends})"


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts of a claim's parts.

    It fails if one part fails, and holds if all hold.
    """
    found = set(verdicts)
    return decide_verdict(holds=found <= {True}, refuted=False in found)


def compare_pairs(table: pd.DataFrame, *pairs: tuple[str, str]) -> tuple[str, Verdict]:
    """Test whether the first column of each pair is below the second.

    Also return the differences.
    """
    gaps = {f"{a} minus {b}": PairedDifference.of(table[a], table[b]) for a, b in pairs}
    text = "; ".join(f"{name} {gap}" for name, gap in gaps.items())
    return text, combine_verdicts(gap.is_negative for gap in gaps.values())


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
        """The verdict as a word."""
        return VERDICTS[self.holds]


@dataclass
class Experiment:
    """The findings of one experiment."""

    title: str
    method: str
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: list[tuple[Figure, str]] = field(default_factory=list)

    def as_data(self) -> dict[str, Any]:
        """Return everything except the figures, for JSON."""
        tables = {
            name: t.astype(object).where(t.notna(), None).to_dict("records")
            for name, t in self.tables.items()
        }
        claims = [asdict(claim) | {"verdict": claim.verdict.lower()} for claim in self.claims]
        return {"method": self.method, "claims": claims, **tables}
