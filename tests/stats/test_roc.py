"""ROC analysis, against scikit-learn and R."""

import numpy as np
import pandas as pd
import pytest
from published import ends
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.stats.proportion import proportion_confint

from specklestat.stats.roc import Outcomes, analyse_roc, auc_interval, delong_test


def independent(truth):
    return Outcomes(truth, np.arange(len(truth)))


@pytest.mark.parametrize("sign", [1, -1])
def test_cutoffs_are_those_of_scikit_learn(sign):
    rng, truth = np.random.default_rng(1), np.repeat([False, True], [23, 17])
    scores = rng.normal(1.2 * truth, 1)

    def cutoff(kept):
        false, true, levels = roc_curve(truth[kept], scores[kept], drop_intermediate=False)
        best = np.argmax(true - false)
        return levels[best : best + 2].mean(), true[best], 1 - false[best]

    found = analyse_roc(sign * scores, independent(truth))
    assert found["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert found["positive_if"] == ("higher" if sign > 0 else "lower")
    apparent = sign * found["cutoff"], found["sensitivity_apparent"], found["specificity_apparent"]
    assert apparent == pytest.approx(cutoff(slice(None)))
    called = np.array([scores[n] > cutoff(np.arange(40) != n)[0] for n in range(40)])
    for name, right in (("sensitivity_cv", called[truth]), ("specificity_cv", ~called[~truth])):
        wilson = proportion_confint(right.sum(), len(right), method="wilson")
        assert ends(found, name) == pytest.approx([right.mean(), *wilson])


def test_cross_validation_removes_the_optimism_of_a_cutoff():
    rng, outcomes = np.random.default_rng(0), independent(np.arange(24) < 12)
    rows = pd.DataFrame([analyse_roc(rng.normal(size=24), outcomes) for _ in range(100)])
    assert (rows.sensitivity_apparent + rows.specificity_apparent).mean() > 1.25
    assert (rows.sensitivity_cv + rows.specificity_cv).mean() < 1.05


def test_a_fixed_direction_can_give_an_auc_under_one_half():
    row = analyse_roc(np.array([4.0, 5, 2, 1, 3, 0]), independent(np.arange(6) > 2), sign=1)
    assert (row["auc"], row["positive_if"]) == (pytest.approx(1 / 9), "higher")


def test_constant_scores_give_no_cutoff():
    assert "cutoff" not in analyse_roc(np.ones(8), independent(np.arange(8) < 4))


def test_the_interval_of_an_auc_covers():
    rng, truth = np.random.default_rng(0), np.arange(25) < 10
    areas = [
        auc_interval(rng.normal(1.19 * truth).round(1), independent(truth)) for _ in range(1000)
    ]
    assert np.mean([low < 0.8 < high for _, low, high in areas]) == pytest.approx(0.95, abs=0.03)


def test_delongs_test_matches_r():
    """The expected values are from roc.test in pROC 1.18.0. The second score has many ties."""
    i = np.arange(40)
    truth = i % 5 < 2
    first, second = i * 7 % 11 + 4 * truth + i / 100, np.minimum(i * 3 % 7 // 2 + truth, 4)
    row = delong_test(first, second, independent(truth))
    assert ends(row, "difference") == pytest.approx([0.10677083, -0.10128546, 0.31482713])
    assert row["p"] == pytest.approx(0.31450262)
    copies = np.repeat(i, 3)  # Copies of a subject's lesion add no information.
    assert delong_test(
        first[copies], second[copies], Outcomes(truth[copies], copies)
    ) == pytest.approx(row)
    assert "p" not in delong_test(first, 2 * first, independent(truth))


def test_delongs_test_keeps_its_level_when_subjects_have_several_lesions():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    p = []
    for _ in range(600):
        truth = rng.normal(size=60)[subjects] + rng.normal(0, 0.5, 180) > 0
        scores = truth + rng.normal(size=(2, 60))[:, subjects] + rng.normal(0, 0.4, (2, 180))
        p.append(delong_test(*scores, Outcomes(truth, subjects))["p"])
    assert np.mean(np.array(p) < 0.05) == pytest.approx(0.05, abs=0.03)
