"""Confidence intervals, and the checks on a sample that a study's statistics share."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from specklestat.core.arrays import MAD_TO_DEVIATION, Array

Z_95 = float(special.ndtri(0.975))  # The half-width of a 95% normal interval, in standard errors.
_ROUNDING_ERROR = 1e-9  # This is relative to the largest value.


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"

    def columns(self, name: str) -> dict[str, float]:
        """Return the three numbers as the columns `name`, `name_low` and `name_high`."""
        return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, self), strict=True))


def t_interval(value: float, standard_error: float, degrees_of_freedom: float) -> Interval:
    """Return Student's t interval of an estimate."""
    margin = special.stdtrit(degrees_of_freedom, 0.975) * standard_error
    return Interval(value, value - margin, value + margin)


def wilson_interval(proportion: float, size: int) -> Interval:
    """Return Wilson's score interval of a proportion in a sample of this size."""
    weight = Z_95**2 / size
    margin = np.sqrt(weight * proportion * (1 - proportion) + weight**2 / 4)
    ends = (proportion + weight / 2 + np.array([-margin, margin])) / (1 + weight)
    return Interval(proportion, *np.clip(ends, 0, 1))


def varies(values: Array) -> bool:
    """Return whether some of the values differ by more than their rounding error."""
    return len(values) > 1 and bool(np.ptp(values) > _ROUNDING_ERROR * np.abs(values).max())


def robust_scores(values: pd.Series, least_spread: float) -> pd.Series:
    """Return z scores that are based on the median and the median absolute deviation."""
    deviations = values - values.median()
    return deviations / max(MAD_TO_DEVIATION * deviations.abs().median(), least_spread)
