"""The classifier and its cross-validation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from published import ends
from scipy import special
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from specklestat.stats import logistic
from specklestat.stats.cross_validation import cross_validate_classifier, cross_validate_regression
from specklestat.stats.roc import Outcomes, auc


def independent(truth):
    return Outcomes(truth, np.arange(len(truth)))


@pytest.mark.parametrize("effect", [0.5, 20])
def test_the_solver_matches_scikit_learn(effect):
    rng, truth = np.random.default_rng(0), np.arange(60) < 20
    values = rng.normal(size=(60, 8)) + effect * truth[:, None] * rng.normal(size=8)
    fits = logistic.fit_logistic(np.c_[np.ones(60), values], truth, logistic.PENALTIES)
    for penalty, fit in zip(logistic.PENALTIES, fits, strict=True):
        model = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-12)
        model.fit(values, truth)
        assert fit == pytest.approx(np.r_[model.intercept_, model.coef_[0]], abs=1e-3)


def test_calibration_matches_r():
    """The expected values are from glm and confint.default."""
    i = np.arange(40)
    truth = i % 5 < 2
    row = logistic.assess_calibration(
        (i * 7 % 11 + 4 * truth + i / 100) / 2 - 4, independent(truth)
    )
    assert ends(row, "calibration_slope") == pytest.approx([0.70107, 0.21737, 1.18477], abs=1e-4)
    assert ends(row, "calibration_intercept") == pytest.approx([-0.0598, -0.8726, 0.7529], abs=1e-4)


def test_probabilities_are_calibrated_in_new_subjects():
    rng, rows = np.random.default_rng(0), []
    for _ in range(30):
        values = rng.normal(size=(1120, 20)) + rng.normal(size=(1120, 1))
        truth = rng.random(1120) < special.expit(values[:, :4].sum(axis=1) / 2 - 0.7)
        model = logistic.train_logistic(values[:120], independent(truth[:120]))
        log_odds = model.predict_log_odds(values[120:])
        rows.append(logistic.assess_calibration(log_odds, independent(truth[120:])))
    medians = pd.DataFrame(rows)[["calibration_slope", "calibration_intercept"]].median()
    assert medians.tolist() == pytest.approx([1, 0], abs=0.15)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30)), max_size=40))
def test_every_fold_has_both_classes_and_whole_subjects(extra):
    lesions = [(n < 5, n) for n in range(10)] + extra
    outcomes = Outcomes(*map(np.array, zip(*lesions, strict=True)))
    folds = pd.Series(logistic.assign_folds(outcomes, np.random.default_rng(0)))
    assert (folds.groupby(outcomes.subjects).nunique() == 1).all()
    assert (folds.groupby(outcomes.is_positive).nunique() == logistic.FOLDS).all()


def test_nothing_is_learnt_from_the_held_out_subjects():
    rng, outcomes = np.random.default_rng(0), independent(np.arange(20) < 10)
    values = pd.DataFrame(rng.normal(size=(20, 3))).mask(rng.random((20, 3)) < 0.1)
    before = cross_validate_classifier(values, outcomes)
    values[before.test_sets[0]] = 1000.0
    changed, original = cross_validate_classifier(values, outcomes).models[0], before.models[0]
    probe = np.array([[1, np.nan, -2.0]])
    assert changed.predict_log_odds(probe) == original.predict_log_odds(probe)


@pytest.mark.slow
def test_shuffled_labels_give_an_auc_of_one_half():
    """Each subject has two almost identical lesions, which would leak if they were separated."""
    rng, subjects, areas = np.random.default_rng(0), np.arange(60) // 2, []
    for _ in range(25):
        values = pd.DataFrame(rng.normal(size=(30, 10))[subjects] + rng.normal(0, 0.05, (60, 10)))
        outcomes = Outcomes(rng.permutation(np.arange(30) < 13)[subjects], subjects)
        result = cross_validate_classifier(values, outcomes)
        row = result.compare_with_best_measure(list(values))
        areas.append([auc(*outcomes.split(result.log_odds)), row["combined"], row["best_single"]])
    assert np.mean(areas, axis=0) == pytest.approx([0.5] * 3, abs=0.08)


def test_a_combination_reveals_what_no_single_measure_shows():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2 == 0
    shared = rng.normal(0, 2, 80)  # It hides the effect in a, and b reveals it.
    values = pd.DataFrame({"a": rng.normal(2 * truth + shared, 0.5), "b": shared})
    row = cross_validate_classifier(values, independent(truth)).compare_with_best_measure(
        ["a", "b"]
    )
    assert row["combined"] > 0.97 and row["most_often_best"] == "a" and row["difference_low"] > 0
    reference = values.a - values.b + rng.normal(0, 0.3, 80)
    model = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-2, 1e3, 11)))
    folds = RepeatedKFold(n_splits=5, n_repeats=10, random_state=0)
    errors = -cross_val_score(
        model, values, reference, cv=folds, scoring="neg_root_mean_squared_error"
    )
    row = cross_validate_regression(values, reference.to_numpy())
    assert row["combined"] == pytest.approx(errors.mean()) and row["difference_high"] < 0


def test_the_interval_is_widened_most_where_the_models_are_noise():
    noise, truth = np.random.default_rng(0).normal(size=(60, 8)), np.arange(60) < 25
    useless, strong = (
        cross_validate_classifier(pd.DataFrame(noise + effect * truth[:, None]), independent(truth))
        for effect in (0, 2)
    )
    assert 1 < strong.variance_factor < 1.2 and 1.4 < useless.variance_factor <= 2
