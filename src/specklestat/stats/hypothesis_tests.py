"""Tests of differences between groups or visits, tests of correlation, and Holm's adjustment.

Each subject must count once. A function returns the columns of one row of a table, and leaves out
the columns that its data cannot give.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats import rank_tests
from specklestat.stats.intervals import Interval, t_interval, varies

_MIN_TO_CORRELATE = 4  # Fisher's interval needs this many subjects.


def compare_independent(first: Array, second: Array) -> Row:
    """Test the second mean minus the first by Welch's t test and by the Mann-Whitney test."""
    row: Row = {"test": "Welch t", "difference": second.mean() - first.mean()}
    if min(len(first), len(second)) < 2 or not (varies(first) or varies(second)):
        return row
    # SciPy warns if a group is constant, as when all its values are at an estimator's bound. The
    # test is still valid.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        row |= _list_t_test_columns(stats.ttest_ind(second, first, equal_var=False))
    return row | rank_tests.mann_whitney(first, second).columns


def compare_paired(first: Array, second: Array) -> Row:
    """Test the mean change by the paired t test and by Wilcoxon's signed-rank test."""
    changes = second - first
    row: Row = {"test": "paired t", "difference": changes.mean()}
    if not varies(changes):
        return row
    row |= _list_t_test_columns(stats.ttest_rel(second, first))
    return row | rank_tests.wilcoxon(changes).columns


def compare_several(groups: Sequence[Array], paired: bool) -> Row:
    """Test whether any of three or more groups differs. Paired groups list the same subjects."""
    row: Row = {"test": "Friedman" if paired else "Kruskal-Wallis"}
    if len(groups) < 3 or min(map(len, groups)) < 2:
        return row
    samples = np.transpose(groups) if paired else [np.concatenate(groups)]
    if not any(map(varies, samples)):
        return row
    test = rank_tests.friedman(groups) if paired else rank_tests.kruskal_wallis(groups)
    return row | {"statistic": test.statistic, "p": test.p, "rank_method": test.method}


def fit_line(reference: Array, measure: Array) -> Row:
    """Return Pearson's r, and the least-squares regression of the measure on the reference."""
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


def correlate_ranks(reference: Array, measure: Array) -> Row:
    """Return Spearman's rho, with the interval of Bonett and Wright (2000) unless it is perfect."""
    if not _can_correlate(reference, measure):
        return {}
    test = rank_tests.spearman(reference, measure)
    rho, ends = test.statistic, np.full(2, np.nan)
    if not np.isclose(abs(rho), 1):
        error = np.sqrt((1 + rho**2 / 2) / (len(measure) - 3))
        ends = np.tanh(stats.norm.interval(0.95, np.arctanh(rho), error))
    return Interval(rho, *ends).columns("spearman") | test.columns


def adjust_by_holm(p: Array) -> Array:
    """Adjust p values for multiple tests, to control the family-wise error rate.

    Missing p values stay missing, and do not count as tests.

    References
    ----------
    Holm (1979). A simple sequentially rejective multiple test procedure. Scand J Stat 6:65-70.
    """
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _list_t_test_columns(test: Any) -> Row:
    low, high = test.confidence_interval()
    return {"difference_low": low, "difference_high": high, "p": test.pvalue}


def _can_correlate(reference: Array, measure: Array) -> bool:
    return len(measure) >= _MIN_TO_CORRELATE and varies(reference) and varies(measure)
