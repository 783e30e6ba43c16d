"""Intervals, and the statistics that several analyses of a study share."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from specklestat.core.arrays import MAD_TO_DEVIATION, Array

_ROUNDING = 1e-9


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"

    def columns(self, name: str) -> dict[str, float]:
        """As the columns of a table."""
        return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, self), strict=True))


def t_interval(value: float, error: float, degrees: float) -> Interval:
    """Student's interval of an estimate with this standard error."""
    margin = stats.t.ppf(0.975, degrees) * error
    return Interval(value, value - margin, value + margin)


def varies(values: Array) -> bool:
    """Whether there are values that differ by more than their rounding."""
    return len(values) > 1 and bool(np.ptp(values) > _ROUNDING * np.abs(values).max())


def icc(values: pd.Series, subjects: pd.Series) -> Interval | None:
    """The one-way ICC(1, 1) of single scans, or None without repeats of two subjects or more."""
    groups = values.groupby(subjects.to_numpy())
    sizes = groups.size().to_numpy()
    degrees = len(sizes) - 1, len(values) - len(sizes)
    if (sizes > 1).sum() < 2:
        return None
    between = np.sum(sizes * (groups.mean().to_numpy() - values.mean()) ** 2) / degrees[0]
    within = np.sum((values - groups.transform("mean")) ** 2) / degrees[1]
    repeats = (len(values) - np.sum(sizes**2) / len(values)) / degrees[0]
    ratios = between / max(within, 1e-300) / np.r_[1, special.fdtri(*degrees, [0.975, 0.025])]
    return Interval(*map(float, (ratios - 1) / (ratios + repeats - 1)))


def auc(negative: Array, positive: Array) -> float:
    """Return the area under the ROC curve: the probability that a positive scores higher."""
    ordered = np.sort(negative)
    under, up_to = ordered.searchsorted(positive, "left"), ordered.searchsorted(positive, "right")
    return float((under + up_to).mean() / (2 * len(negative)))  # A tie counts as one half.


def roc_area(negative: Array, positive: Array) -> Interval:
    """The chance that a positive scores above a negative, with Newcombe's score interval.

    Unlike a bootstrap's, that interval does not vanish when two small groups happen not to overlap.
    """
    pairs = len(negative) * len(positive)
    area = auc(negative, positive)
    a, others = np.linspace(0, 1, 10_001), (len(negative) + len(positive)) / 2 - 1
    variance = a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a))) / pairs
    plausible = a[(a - area) ** 2 <= 1.96**2 * variance]
    return Interval(float(area), float(plausible.min()), float(plausible.max()))


def robust_scores(values: pd.Series, least_spread: float) -> pd.Series:
    """Distances from the median, in standard deviations as the median deviation estimates them."""
    deviations = values - values.median()
    return deviations / max(MAD_TO_DEVIATION * deviations.abs().median(), least_spread)
