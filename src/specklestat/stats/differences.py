"""Whether a measure differs between groups of subjects, or between their visits.

Each function returns columns of a table, and leaves out those that its data cannot give.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats import rank_tests
from specklestat.stats.cohorts import varies


def independent_difference(first: Array, second: Array) -> Row:
    """The second mean less the first, by Welch's t test. `p_rank` is Mann and Whitney's."""
    row: Row = {"test": "Welch t", "difference": second.mean() - first.mean()}
    if min(len(first), len(second)) < 2 or not (varies(first) or varies(second)):
        return row
    # SciPy warns if one group is constant, as at a bound, but the test still holds.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        row |= _t_columns(stats.ttest_ind(second, first, equal_var=False))
    return row | rank_tests.mann_whitney(first, second).columns


def paired_difference(first: Array, second: Array) -> Row:
    """The mean change, by the paired t test. `p_rank` is of Wilcoxon's signed ranks."""
    changes = second - first
    row: Row = {"test": "paired t", "difference": changes.mean()}
    if not varies(changes):
        return row
    row |= _t_columns(stats.ttest_rel(second, first))
    return row | rank_tests.wilcoxon(changes).columns


def any_difference(groups: Sequence[Array], paired: bool) -> Row:
    """Whether any of three groups or more differs. Paired ones hold the same subjects in order."""
    row: Row = {"test": "Friedman" if paired else "Kruskal-Wallis"}
    if len(groups) < 3 or min(map(len, groups)) < 2:
        return row
    if not (any(map(varies, np.transpose(groups))) if paired else varies(np.concatenate(groups))):
        return row
    found = rank_tests.friedman(groups) if paired else rank_tests.kruskal_wallis(groups)
    return row | {"statistic": found.statistic, "p": found.p, "rank_method": found.method}


def holm(p: Array) -> Array:
    """P values adjusted so that the chance of any false finding is at most their level.

    Missing ones stay missing, and do not count.

    References
    ----------
    Holm (1979). A simple sequentially rejective multiple test procedure. Scand J Stat 6:65-70.
    """
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _t_columns(test: Any) -> Row:
    low, high = test.confidence_interval()
    return {"difference_low": low, "difference_high": high, "p": test.pvalue}
