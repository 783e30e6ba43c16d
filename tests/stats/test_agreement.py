"""Repeatability and agreement, against published examples."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from published import JUDGED, MINI, WRIGHT, WRIGHT_AGAIN, ends

from specklestat.stats import agreement


def test_bland_and_altmans_peak_flows():
    found = agreement.bland_altman(MINI, WRIGHT)
    assert ends(found, "bias") == pytest.approx([-2.1, -22.0, 17.8], abs=0.1)
    assert (found["upper_limit"] - found["lower_limit"]) / 3.92 == pytest.approx(38.8, abs=0.05)
    # They round the error of a limit to the root of 3 / n, and give 2.12 x 16.3 for its margin.
    assert found["upper_limit_high"] - found["upper_limit"] == pytest.approx(34.6, abs=0.3)
    flows = pd.Series(np.r_[WRIGHT, WRIGHT_AGAIN])
    again = agreement.repeatability(flows, pd.Series(np.arange(34) % 17), relative=True)
    assert again["repeatability_coefficient"] == pytest.approx(1.96 * 21.6, abs=0.1)
    shares = (WRIGHT - WRIGHT_AGAIN) / ((WRIGHT + WRIGHT_AGAIN) / 2)
    assert again["within_cv_percent"] == pytest.approx(100 * np.sqrt(np.mean(shares**2) / 2))


def test_the_spread_within_subjects_is_the_residual_of_an_anova_and_its_intervals_cover():
    rng, subjects = np.random.default_rng(0), pd.Series([0, 0, 0, 1, 1, 2, 3, 3, 3, 3, 4, 4])
    covered = []
    for _ in range(200):
        values = (1 + subjects) * (1 + rng.normal(0, 0.05, 12))
        found = agreement.repeatability(values, subjects, relative=True)
        covered.append(found["within_cv_percent_low"] < 5 < found["within_cv_percent_high"])
    fit = sm.OLS(values, pd.get_dummies(subjects, dtype=float)).fit()
    assert found["within_sd"] == pytest.approx(np.sqrt(fit.mse_resid))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)
    assert "within_cv_percent" not in agreement.repeatability(values, subjects, relative=False)


def test_shrout_and_fleisss_judges():
    found = agreement.reproducibility(JUDGED, relative=True)
    assert ends(found, "icc") == pytest.approx([0.290, 0.019, 0.761], abs=1e-3)
    assert found["within_sd"] ** 2 == pytest.approx(6.26, abs=0.005)  # their WMS


def test_the_one_way_icc_of_shrout_and_fleisss_judges():
    icc = agreement.one_way_icc(pd.Series(JUDGED.ravel()), pd.Series(np.arange(24) // 4))
    assert icc == pytest.approx((0.166, -0.133, 0.723), abs=1e-3)


def test_identical_ratings_give_no_icc():
    assert agreement.reproducibility(np.full((6, 2), 80.0), relative=True) == {}
