"""Each test, against a published example or another library."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from published import MINI, SLEEP, WRIGHT, ends
from scipy import stats
from statsmodels.stats.multitest import multipletests

from specklestat.stats import hypothesis_tests


def test_students_sleep_data():
    paired = hypothesis_tests.compare_paired(*SLEEP)
    assert ends(paired, "difference") == pytest.approx([1.58, 0.7001, 2.4599], abs=1e-4)
    assert paired["p"] == pytest.approx(0.002833, abs=1e-6)
    assert paired["p_rank"] == pytest.approx(2 / 2**9)  # all nine that changed slept longer
    apart = hypothesis_tests.compare_independent(*SLEEP)
    assert ends(apart, "difference") == pytest.approx([1.58, -0.2055, 3.3655], abs=1e-4)
    # The exact p value with ties is that of wilcox_test in R's package coin.
    assert [apart["p"], apart["p_rank"]] == pytest.approx([0.07939, 0.06582], abs=1e-5)


def test_tests_of_several_groups():
    # Hollander and Wolfe (1973), p. 116: clearance of dust in three groups.
    dust = [2.9, 3.0, 2.5, 2.6, 3.2], [3.8, 2.7, 4.0, 2.4], [2.8, 3.4, 3.7, 2.2, 2.0]
    found = hypothesis_tests.compare_several(list(map(np.array, dust)), paired=False)
    assert found["statistic"] == pytest.approx(0.7714, abs=1e-3)
    rising = list(np.arange(18.0).reshape(3, 6))  # in perfect order, Friedman's is n (k - 1)
    assert hypothesis_tests.compare_several(rising, paired=True)["statistic"] == pytest.approx(12)


@settings(deadline=None, max_examples=15)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_is_that_of_statsmodels(p):
    adjusted = hypothesis_tests.adjust_by_holm(np.array([np.nan, *p]))
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p, method="holm")[1])


def test_regression_is_that_of_statsmodels():
    found, fit = (
        hypothesis_tests.fit_line(WRIGHT, MINI),
        sm.OLS(MINI, sm.add_constant(WRIGHT)).fit(),
    )
    for at, name in enumerate(["intercept", "slope"]):
        assert ends(found, name) == pytest.approx([fit.params[at], *fit.conf_int()[at]])
    assert [found["r_squared"], found["p"], found["residual_sd"] ** 2] == pytest.approx(
        [fit.rsquared, fit.f_pvalue, fit.mse_resid]
    )
    assert found["pearson"] == pytest.approx(0.94, abs=0.005)  # as Bland and Altman give it
    ranked = hypothesis_tests.correlate_ranks(WRIGHT, MINI)
    assert [ranked["spearman"], ranked["p_rank"]] == pytest.approx(stats.spearmanr(WRIGHT, MINI))


def test_four_subjects_in_order_are_no_evidence():
    found = hypothesis_tests.correlate_ranks(np.arange(4.0), np.arange(4.0) ** 2)
    assert found["p_rank"] == pytest.approx(2 / 24) and np.isnan(found["spearman_low"])


@pytest.mark.parametrize("size", [1, 2, 6])
def test_values_that_do_not_vary_give_no_finding(size):
    flat, other = np.full(size, 80.0), np.full(size, 3.0)
    rows = [
        hypothesis_tests.compare_independent(flat, other),
        hypothesis_tests.compare_paired(flat, other),
        hypothesis_tests.compare_several([flat] * 3, paired=True),
        hypothesis_tests.compare_several([flat] * 3, paired=False),
        hypothesis_tests.fit_line(np.arange(size), flat),
    ]
    assert not any("p" in row for row in rows)
