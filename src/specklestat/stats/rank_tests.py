"""Rank tests whose p values are exact in small samples, with or without ties.

An exact p value is the fraction of all equally likely arrangements of the ranks whose statistic is
at least as extreme as the observed one. The arrangements are counted by dynamic programming: ranks
are assigned one at a time, and partial arrangements with the same rank sums are merged. Nothing is
drawn at random, so a p value does not depend on the order of the data.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from specklestat.core.arrays import Array, Row

EXACT, ASYMPTOTIC = "exact", "asymptotic"
_MAX_EXACT_SIZE = 50  # subjects
# The number of ways to fill the groups partly. 12 untied subjects have this many.
_MAX_ALLOCATIONS = 2**12
_MAX_STATES = 1_000_000  # partial arrangements that are held at once
_DIGITS = 12  # Values that agree to this many digits differ only by rounding, and are tied.

Integers = tuple[int, ...]
NullDistribution = tuple[Array, Array]  # the values of a statistic, and their relative frequencies


class RankTest(NamedTuple):
    """The statistic of a rank test, its two-sided p value, and how the p value was computed."""

    statistic: float
    p: float
    method: str

    @property
    def columns(self) -> Row:
        """The columns of a table in which this test accompanies a parametric one."""
        return {"p_rank": self.p, "rank_method": self.method}


def mann_whitney(first: Array, second: Array) -> RankTest:
    """Test whether two independent groups differ. The statistic is the U of the second group."""
    ranks = compute_doubled_ranks(np.concatenate([first, second]))
    membership = np.repeat([0, 1], [len(first), len(second)])
    result = stats.mannwhitneyu(ranks[len(first) :], ranks[: len(first)], method=ASYMPTOTIC)
    return _prefer_exact(result, _compute_exact_linear_p(membership, ranks))


def spearman(first: Array, second: Array) -> RankTest:
    """Test for a monotonic relation. The statistic is Spearman's rho."""
    ranks = sorted(map(compute_doubled_ranks, (first, second)), key=_count_allocations)
    return _prefer_exact(stats.spearmanr(*ranks), _compute_exact_linear_p(*ranks))


def wilcoxon(changes: Array) -> RankTest:
    """Test paired differences by their signed ranks. Differences of zero are left out."""
    changes = changes[changes != 0]
    ranks = compute_doubled_ranks(np.abs(changes))
    result = stats.wilcoxon(np.sign(changes) * ranks, method=ASYMPTOTIC)
    if len(changes) > _MAX_EXACT_SIZE:
        return _prefer_exact(result, None)
    frequencies = np.zeros(ranks.sum() + 1)  # of each sum of the positive ranks
    frequencies[0] = 1
    for rank in np.sort(ranks):
        frequencies = frequencies + np.roll(frequencies, rank)
    deviations = np.abs(2 * np.arange(len(frequencies)) - ranks.sum())
    observed = deviations[ranks[changes > 0].sum()]
    return _prefer_exact(result, _sum_upper_tail((deviations, frequencies), observed))


def kruskal_wallis(groups: Sequence[Array]) -> RankTest:
    """Test whether any of several independent groups differs from the others."""
    ranks, sizes = compute_doubled_ranks(np.concatenate(groups)), [len(group) for group in groups]
    ranked_groups = np.split(ranks, np.cumsum(sizes)[:-1])
    null = None
    if len(ranks) <= _MAX_EXACT_SIZE and math.prod(n + 1 for n in sizes) <= _MAX_ALLOCATIONS:
        null = _enumerate_kruskal_wallis_null(_sorted(sizes), _sorted(ranks))
    observed = sum(group.sum() ** 2 / len(group) for group in ranked_groups)
    return _prefer_exact(stats.kruskal(*ranked_groups), _sum_upper_tail(null, observed))


def friedman(conditions: Sequence[Array]) -> RankTest:
    """Test whether any of three or more conditions differs. All list the same subjects."""
    ranks = np.array([compute_doubled_ranks(subject) for subject in np.transpose(conditions)])
    null = None
    if len(ranks) <= _MAX_EXACT_SIZE and math.factorial(len(conditions)) <= _MAX_ALLOCATIONS:
        null = _enumerate_friedman_null(tuple(sorted(map(_sorted, ranks))))
    observed = np.sum(ranks.sum(axis=0) ** 2)
    return _prefer_exact(stats.friedmanchisquare(*ranks.T), _sum_upper_tail(null, observed))


def compute_doubled_ranks(values: Array) -> Array:
    """Return twice the ranks, so that the mean rank of tied values is an integer too."""
    rounded = [float(f"{value:.{_DIGITS}g}") for value in values]
    return np.rint(2 * stats.rankdata(rounded)).astype(np.int64)


def _prefer_exact(asymptotic: tuple[float, float], exact_p: float | None) -> RankTest:
    statistic, p = map(float, asymptotic)
    if exact_p is None:
        return RankTest(statistic, p, ASYMPTOTIC)
    return RankTest(statistic, exact_p, EXACT)


def _sum_upper_tail(null: NullDistribution | None, observed: float) -> float | None:
    """Return the probability of a statistic at least as large, if the distribution is known."""
    if null is None:
        return None
    values, frequencies = null
    as_large = values >= observed * (1 - 10.0**-_DIGITS)
    return min(float(frequencies[as_large].sum() / frequencies.sum()), 1.0)


def _compute_exact_linear_p(scores: Array, ranks: Array) -> float | None:
    """Return the exact p value of the sum of scores times ranks, or None for a large sample."""
    sizes = np.unique(scores, return_counts=True)[1]
    outside_largest_group = len(ranks) - sizes.max()
    # A few subjects against very many have few arrangements too, and a poor approximation.
    is_small = len(ranks) <= _MAX_EXACT_SIZE or outside_largest_group <= _MAX_EXACT_SIZE / 5
    if not is_small or _count_allocations(scores) > _MAX_ALLOCATIONS:
        return None
    observed = abs(len(ranks) * (scores @ ranks) - scores.sum() * ranks.sum())
    return _sum_upper_tail(_enumerate_linear_null(_sorted(scores), _sorted(ranks)), observed)


def _count_allocations(scores: Array) -> int:
    return math.prod(int(size) + 1 for size in np.unique(scores, return_counts=True)[1])


@lru_cache(maxsize=64)
def _enumerate_linear_null(scores: Integers, ranks: Integers) -> NullDistribution | None:
    """Return the distribution of the distance of the sum of scores times ranks from its mean.

    A state has two numbers. The first has a digit for each distinct score, which counts how often
    that score was used. The second is the sum so far.
    """
    values, sizes = np.unique(scores, return_counts=True)
    places = np.cumprod(np.r_[1, sizes[:-1] + 1])
    states, frequencies = np.zeros((1, 2), np.int64), np.ones(1)
    for rank in ranks:
        source, score = np.nonzero(states[:, :1] // places % (sizes + 1) < sizes)
        states = states[source] + np.column_stack([places[score], values[score] * rank])
        states, frequencies = _merge_equal_states(states, frequencies[source])
        if len(states) > _MAX_STATES:
            return None
    return np.abs(len(ranks) * states[:, 1] - sum(scores) * sum(ranks)), frequencies


@lru_cache(maxsize=64)
def _enumerate_kruskal_wallis_null(sizes: Integers, ranks: Integers) -> NullDistribution | None:
    """Return the distribution of the sum over groups of the squared rank sum over the size.

    A state has a number for each group, with three digits: its size, its free places, and its rank
    sum. The numbers are sorted, because groups of one size are interchangeable.
    """
    base = sum(ranks) + 1
    states, frequencies = np.array([sizes]) * (base**2 + base), np.ones(1)
    for rank in ranks:
        source, group = np.nonzero(states // base % base)
        if len(source) > _MAX_STATES:
            return None
        states = states[source]
        states[np.arange(len(source)), group] += rank - base
        states, frequencies = _merge_equal_states(np.sort(states), frequencies[source])
    return np.sum((states % base) ** 2 / (states // base**2), axis=1), frequencies


@lru_cache(maxsize=64)
def _enumerate_friedman_null(subjects: tuple[Integers, ...]) -> NullDistribution | None:
    """Return the distribution of the sum of squared rank sums. A state is the sorted rank sums."""
    states, frequencies = np.zeros((1, len(subjects[0])), np.int64), np.ones(1)
    for ranks in subjects:
        orders = np.array(sorted(set(permutations(ranks))))
        if len(states) * len(orders) > _MAX_STATES:
            return None
        states = np.sort((states[:, None] + orders).reshape(-1, len(ranks)))
        states, frequencies = _merge_equal_states(states, np.repeat(frequencies, len(orders)))
    return np.sum(states**2, axis=1), frequencies


def _merge_equal_states(states: Array, frequencies: Array) -> tuple[Array, Array]:
    merged = pd.Series(frequencies).groupby(list(states.T), sort=False).sum()
    return merged.index.to_frame().to_numpy(), merged.to_numpy()


def _sorted(values: Sequence[int] | Array) -> Integers:
    return tuple(sorted(map(int, values)))
