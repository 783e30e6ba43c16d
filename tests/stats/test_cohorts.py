import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from specklestat.stats.cohorts import icc, roc_area


def test_icc_of_the_example_of_shrout_and_fleiss():
    ratings = pd.Series([9, 2, 5, 8, 6, 1, 3, 2, 8, 4, 6, 8, 7, 1, 2, 6, 10, 5, 6, 9, 6, 2, 4, 7])
    assert icc(ratings, pd.Series(np.arange(24) // 4)) == pytest.approx(
        (0.166, -0.133, 0.723), abs=1e-3
    )


def test_roc_areas_are_right_and_their_intervals_cover():
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        negative, positive = rng.normal(0, 1, 15).round(1), rng.normal(1.19, 1, 10).round(1)
        area = roc_area(negative, positive)
        covered.append(area.low < 0.8 < area.high)
    assert area.value == pytest.approx(
        roc_auc_score([0] * 15 + [1] * 10, np.r_[negative, positive])
    )
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
