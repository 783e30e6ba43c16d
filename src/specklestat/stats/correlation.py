"""How a measure follows a reference, or a grade."""

import numpy as np
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats.cohorts import Interval, t_interval, varies
from specklestat.stats.rank_tests import spearman

_FEWEST = 4  # Fisher's interval needs them


def regression(reference: Array, measure: Array) -> Row:
    """Pearson's r, and the least-squares line of the measure on the reference."""
    if not _can_correlate(reference, measure):
        return {}
    line, r = stats.linregress(reference, measure), stats.pearsonr(reference, measure)
    degrees = len(measure) - 2
    residuals = measure - line.intercept - line.slope * reference
    return {
        **Interval(r.statistic, *r.confidence_interval()).columns("pearson"),
        "p": r.pvalue,
        **t_interval(line.slope, line.stderr, degrees).columns("slope"),
        **t_interval(line.intercept, line.intercept_stderr, degrees).columns("intercept"),
        "r_squared": r.statistic**2,
        "residual_sd": np.sqrt(residuals @ residuals / degrees),
    }


def rank_correlation(reference: Array, measure: Array) -> Row:
    """Spearman's rho, with the interval of Bonett and Wright (2000) unless it is perfect."""
    if not _can_correlate(reference, measure):
        return {}
    test = spearman(reference, measure)
    rho = test.statistic
    ends = np.full(2, np.nan)
    if not np.isclose(abs(rho), 1):
        error = np.sqrt((1 + rho**2 / 2) / (len(measure) - 3))
        ends = np.tanh(stats.norm.interval(0.95, np.arctanh(rho), error))
    return Interval(rho, *ends).columns("spearman") | test.columns


def _can_correlate(reference: Array, measure: Array) -> bool:
    return len(measure) >= _FEWEST and varies(reference) and varies(measure)
