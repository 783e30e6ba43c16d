"""Exact rank tests, against a count of every arrangement."""

from itertools import permutations, product
from math import comb, factorial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from specklestat.stats import rank_tests

SIX_WITH_TIES = st.lists(st.integers(0, 5), min_size=6, max_size=6).map(np.array)
ORDERS = np.array(list(permutations(range(6))))


def share_as_extreme(statistics):
    """The first arrangement is the observed one."""
    return pytest.approx(np.mean(np.abs(statistics) >= abs(statistics[0]) - 1e-9))


@settings(max_examples=12)
@given(SIX_WITH_TIES, SIX_WITH_TIES)
def test_independent_samples_with_ties(values, grades):
    assume(np.ptp(values) and np.ptp(grades))
    arranged = values[ORDERS]
    ranks = stats.rankdata(arranged, axis=1) - 3.5
    assert rank_tests.spearman(grades, values).p == share_as_extreme(ranks @ stats.rankdata(grades))
    assert rank_tests.mann_whitney(values[:2], values[2:]).p == share_as_extreme(
        ranks[:, :2].sum(1)
    )
    h = stats.kruskal(*np.split(arranged, [2, 4], axis=1), axis=1).statistic
    assert rank_tests.kruskal_wallis(np.split(values, [2, 4])).p == share_as_extreme(h)
    h = stats.kruskal(*np.split(arranged, [1, 4], axis=1), axis=1).statistic
    assert rank_tests.kruskal_wallis(np.split(values, [1, 4])).p == share_as_extreme(h)


@settings(max_examples=12)
@given(SIX_WITH_TIES, SIX_WITH_TIES)
def test_paired_samples_with_ties(first, second):
    changes = (second - first)[second != first]
    table = np.r_[first, second].reshape(4, 3)
    assume(len(changes) > 1 and np.ptp(table, axis=1).any())
    signs = np.array(list(product([1, -1], repeat=len(changes))))
    signed_ranks = np.sign(changes) * stats.rankdata(abs(changes))
    assert rank_tests.wilcoxon(0.1 * second - 0.1 * first).p == share_as_extreme(
        signs @ signed_ranks
    )
    arranged = np.array(list(product(*map(permutations, stats.rankdata(table, axis=1)))))
    assert rank_tests.friedman(list(table.T)).p == share_as_extreme((arranged.sum(1) ** 2).sum(1))


def test_perfect_order_has_the_smallest_possible_p():
    values = np.arange(100.0)
    cases = [
        (rank_tests.spearman(values[:12], values[:12]), 2 / factorial(12)),
        (rank_tests.spearman(values[:20] // 5, values[:20]), 2 * 120**4 / factorial(20)),
        (rank_tests.mann_whitney(values[:25], values[25:50]), 2 / comb(50, 25)),
        (rank_tests.mann_whitney(values[:3], values[3:]), 2 / comb(100, 3)),
        (rank_tests.wilcoxon(1 + values[:50] // 2), 2 / 2**50),
        (rank_tests.kruskal_wallis(np.split(values[:15], 3)), 6 * 120**3 / factorial(15)),
        (rank_tests.friedman(np.split(values[:40], 4)), 24 / 24**10),
    ]
    for result, p in cases:
        assert (result.p, result.method) == (pytest.approx(p, abs=0, rel=1e-9), "exact")


def test_large_samples_match_scipy():
    a, b, c = np.random.default_rng(0).normal(size=(3, 60)).round(1)
    cases = [
        (rank_tests.mann_whitney(a, b), stats.mannwhitneyu(b, a)),
        (rank_tests.spearman(a, b), stats.spearmanr(a, b)),
        (rank_tests.wilcoxon(a), stats.wilcoxon(a)),
        (rank_tests.kruskal_wallis([a, b, c]), stats.kruskal(a, b, c)),
        (rank_tests.friedman([a, b, c]), stats.friedmanchisquare(a, b, c)),
    ]
    for result, expected in cases:
        assert result[:2] == pytest.approx(tuple(expected)) and result.method == "asymptotic"
