"""Each statistic of a study, against a published example or another library."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from specklestat.stats import agreement, combination, correlation, cutoffs, differences

# Student (1908): hours of sleep gained by ten patients under each of two drugs.
SLEEP = np.array(
    [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ]
)
# Bland and Altman (1986): peak flow, twice by a Wright meter and once by a mini meter.
WRIGHT, WRIGHT_AGAIN, MINI = np.array(
    [
        [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427],
        [490, 397, 512, 401, 470, 611, 415, 431, 638, 429, 420, 633, 275, 492, 165, 372, 421],
        [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451],
    ],
    float,
)
# Shrout and Fleiss (1979): six targets and four judges.
JUDGED = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def ends(row, name):
    return [row[name + end] for end in ("", "_low", "_high")]


def test_students_sleep_data():
    paired = differences.paired_difference(*SLEEP)
    assert ends(paired, "difference") == pytest.approx([1.58, 0.7001, 2.4599], abs=1e-4)
    assert paired["p"] == pytest.approx(0.002833, abs=1e-6)
    assert paired["p_rank"] == pytest.approx(2 / 2**9)  # all nine that changed slept longer
    apart = differences.independent_difference(*SLEEP)
    assert ends(apart, "difference") == pytest.approx([1.58, -0.2055, 3.3655], abs=1e-4)
    # The exact p value with ties is that of wilcox_test in R's package coin.
    assert [apart["p"], apart["p_rank"]] == pytest.approx([0.07939, 0.06582], abs=1e-5)


def test_tests_of_several_groups():
    # Hollander and Wolfe (1973), p. 116: clearance of dust in three groups.
    dust = [2.9, 3.0, 2.5, 2.6, 3.2], [3.8, 2.7, 4.0, 2.4], [2.8, 3.4, 3.7, 2.2, 2.0]
    found = differences.any_difference(list(map(np.array, dust)), paired=False)
    assert found["statistic"] == pytest.approx(0.7714, abs=1e-3)
    rising = list(np.arange(18.0).reshape(3, 6))  # in perfect order, Friedman's is n (k - 1)
    assert differences.any_difference(rising, paired=True)["statistic"] == pytest.approx(12)


@settings(deadline=None, max_examples=15)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_is_that_of_statsmodels(p):
    adjusted = differences.holm(np.array([np.nan, *p]))
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p, method="holm")[1])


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


def test_regression_is_that_of_statsmodels():
    found, fit = correlation.regression(WRIGHT, MINI), sm.OLS(MINI, sm.add_constant(WRIGHT)).fit()
    for at, name in enumerate(["intercept", "slope"]):
        assert ends(found, name) == pytest.approx([fit.params[at], *fit.conf_int()[at]])
    assert [found["r_squared"], found["p"], found["residual_sd"] ** 2] == pytest.approx(
        [fit.rsquared, fit.f_pvalue, fit.mse_resid]
    )
    assert found["pearson"] == pytest.approx(0.94, abs=0.005)  # as Bland and Altman give it
    ranked = correlation.rank_correlation(WRIGHT, MINI)
    assert [ranked["spearman"], ranked["p_rank"]] == pytest.approx(stats.spearmanr(WRIGHT, MINI))


def test_four_subjects_in_order_are_no_evidence():
    found = correlation.rank_correlation(np.arange(4.0), np.arange(4.0) ** 2)
    assert found["p_rank"] == pytest.approx(2 / 24) and np.isnan(found["spearman_low"])


@pytest.mark.parametrize("sign", [1, -1])
def test_cutoffs_are_those_of_scikit_learn(sign):
    rng, truth = np.random.default_rng(1), np.repeat([False, True], [23, 17])
    scores = rng.normal(1.2 * truth, 1)

    def cutoff(kept):
        false, true, levels = roc_curve(truth[kept], scores[kept], drop_intermediate=False)
        best = np.argmax(true - false)
        return levels[best : best + 2].mean(), true[best], 1 - false[best]

    found = cutoffs.discrimination(sign * scores[~truth], sign * scores[truth])
    assert found["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert found["positive_if"] == ("higher" if sign > 0 else "lower")
    apparent = sign * found["cutoff"], found["sensitivity_apparent"], found["specificity_apparent"]
    assert apparent == pytest.approx(cutoff(slice(None)))
    called = np.array([scores[n] > cutoff(np.arange(40) != n)[0] for n in range(40)])
    for name, right in (("sensitivity_cv", called[truth]), ("specificity_cv", ~called[~truth])):
        wilson = proportion_confint(right.sum(), len(right), method="wilson")
        assert ends(found, name) == pytest.approx([right.mean(), *wilson])


def test_cross_validation_takes_the_flattery_out_of_a_cutoff():
    rng = np.random.default_rng(0)
    mean = pd.DataFrame([cutoffs.discrimination(*rng.normal(size=(2, 12))) for _ in range(100)])
    assert (mean.sensitivity_apparent + mean.specificity_apparent).mean() > 1.25
    assert (mean.sensitivity_cv + mean.specificity_cv).mean() < 1.05


def test_combinations_are_those_of_scikit_learns_pipelines():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2 == 0
    shared = rng.normal(0, 2, 80)  # it hides the effect in a, and b reveals it
    values = pd.DataFrame({"a": rng.normal(2 * truth + shared, 0.5), "b": shared})
    found = combination.combined_classifier(values, truth)
    folds = {"n_splits": 5, "n_repeats": 10, "random_state": 0}
    model = make_pipeline(StandardScaler(), LogisticRegression())
    scoring = {"cv": RepeatedStratifiedKFold(**folds), "scoring": "roc_auc"}
    together = cross_val_score(model, values, truth, **scoring)
    alone = cross_val_score(model, values[["a"]], truth, **scoring)
    assert [found["combined"], found["best_single"]] == pytest.approx(
        [together.mean(), alone.mean()]
    )
    assert found["most_often_best"] == "a" and found["difference_low"] > 0
    reference = values.a - values.b + rng.normal(0, 0.3, 80)
    model = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-2, 1e3, 11)))
    scoring = {"cv": RepeatedKFold(**folds), "scoring": "neg_root_mean_squared_error"}
    found = combination.combined_regression(values, reference.to_numpy())
    errors = -cross_val_score(model, values, reference, **scoring)
    assert found["combined"] == pytest.approx(errors.mean()) and found["difference_high"] < 0


@pytest.mark.slow
def test_the_best_of_many_useless_measures_is_useless():
    rng, truth = np.random.default_rng(0), np.arange(30) % 2 == 0
    found = pd.DataFrame(
        combination.combined_classifier(pd.DataFrame(rng.normal(size=(30, 20))), truth)
        for _ in range(12)
    )
    assert found[["combined", "best_single"]].mean().tolist() == pytest.approx([0.5] * 2, abs=0.1)


@pytest.mark.parametrize("size", [1, 2, 6])
def test_values_that_do_not_vary_give_no_finding(size):
    flat, other = np.full(size, 80.0), np.full(size, 3.0)
    rows = [
        differences.independent_difference(flat, other),
        differences.paired_difference(flat, other),
        differences.any_difference([flat] * 3, paired=True),
        differences.any_difference([flat] * 3, paired=False),
        correlation.regression(np.arange(size), flat),
        cutoffs.discrimination(flat, flat),
        agreement.reproducibility(np.c_[flat, flat], relative=True),
    ]
    assert not {"p", "cutoff", "icc"} & {name for row in rows for name in row}
