import numpy as np
import pytest
from scipy.spatial.distance import directed_hausdorff

from specklestat.stats.overlap import dice, hausdorff, hausdorff_95


def square(top):
    mask = np.zeros((60, 60), bool)
    mask[top : top + 20, 10:30] = True
    return mask


def test_a_translated_square():
    assert dice(square(10), 7 * square(15)) == 0.75
    assert hausdorff_95(square(10), square(15), spacing=(0.2, 1)) == pytest.approx(1)
    tripled = hausdorff_95(square(10), square(15), positions=lambda row, line: (line, 3 * row))
    assert tripled == pytest.approx(15)


def test_one_stray_sample_does_not_move_the_percentile():
    stray = square(10)
    stray[55, 55] = True
    assert hausdorff_95(stray, square(10)) == 0


def test_empty_masks():
    empty = np.zeros((60, 60))
    assert dice(square(10), empty) == 0
    assert np.isnan([dice(empty, empty), hausdorff_95(square(10), empty)]).all()


def test_the_hausdorff_distance_matches_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 50, 3))
    expected = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
    assert hausdorff(a, b) == pytest.approx(expected)
