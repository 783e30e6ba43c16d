"""Whether a measure differs between groups of subjects, or between their visits.

Each function returns columns of a table, and leaves out those that its data cannot give.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats.cohorts import t_interval, varies


def independent_difference(first: Array, second: Array) -> Row:
    """The second mean less the first, by Welch's t test. `p_rank` is Mann and Whitney's."""
    row: Row = {"test": "Welch t", "difference": second.mean() - first.mean()}
    if min(len(first), len(second)) < 2 or not (varies(first) or varies(second)):
        return row
    shares = np.array([side.var(ddof=1) / len(side) for side in (first, second)])
    degrees = shares.sum() ** 2 / np.sum(shares**2 / [len(first) - 1, len(second) - 1])
    row |= _t_test(row["difference"], np.sqrt(shares.sum()), degrees)
    return row | {"p_rank": stats.mannwhitneyu(second, first).pvalue}


def paired_difference(first: Array, second: Array) -> Row:
    """The mean change, by the paired t test. `p_rank` is of Wilcoxon's signed ranks."""
    changes = second - first
    row: Row = {"test": "paired t", "difference": changes.mean()}
    if not varies(changes):
        return row
    row |= _t_test(changes.mean(), stats.sem(changes), len(changes) - 1)
    return row | {"p_rank": stats.wilcoxon(changes).pvalue}


def any_difference(groups: Sequence[Array], paired: bool) -> Row:
    """Whether any of three groups or more differs. Paired ones hold the same subjects in order."""
    row: Row = {"test": "Friedman" if paired else "Kruskal-Wallis"}
    if len(groups) < 3 or min(map(len, groups)) < 2:
        return row
    if not (any(map(varies, np.transpose(groups))) if paired else varies(np.concatenate(groups))):
        return row
    found = stats.friedmanchisquare(*groups) if paired else stats.kruskal(*groups)
    return row | {"statistic": found.statistic, "p": found.pvalue}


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


def _t_test(difference: float, error: float, degrees: float) -> Row:
    p = 2 * stats.t.sf(abs(difference) / error, degrees)
    return t_interval(difference, error, degrees).columns("difference") | {"p": p}
