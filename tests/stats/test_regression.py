"""Regression with covariates and clusters, against R."""

import numpy as np
import pytest
from published import ends

from specklestat.stats.regression import regress

ROW = np.arange(40)
GROUP = (ROW % 5 < 2).astype(float)
AGE = 40 + ROW * 13 % 29 + 5 * GROUP
SITES = np.column_stack([ROW % 3 == 1, ROW % 3 == 2]).astype(float)
MEASURE = ROW * 7 % 11 + 4 * GROUP + ROW / 100 + 0.2 * AGE
CLUSTERS = np.floor(ROW**0.8 + 1e-9)


@pytest.mark.parametrize(
    ("subjects", "interval", "degrees", "p", "f"),
    [
        (ROW, [1.14038803, 7.15582832], 20.9810605, 0.00920733643, 0.119909193),
        (CLUSTERS, [0.719306541, 7.57690981], 12.6109016, 0.0215544692, 0.0952284341),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_against_r(subjects, interval, degrees, p, f, unit):
    """The expected values are from lm, with CR3 errors from clubSandwich 0.5.8."""
    row = regress(unit * MEASURE, GROUP[:, None], np.column_stack([AGE, SITES]), subjects)
    assert np.divide(ends(row, "estimate"), unit) == pytest.approx([4.14810818, *interval])
    assert [row["degrees_of_freedom"], row["p"]] == pytest.approx([degrees, p])
    several = regress(MEASURE, SITES, np.column_stack([AGE, GROUP]), subjects)
    assert several["statistic"] == pytest.approx(f)


def test_a_covariate_that_fixes_the_group_gives_no_result():
    assert "p" not in regress(MEASURE, GROUP[:, None], 3 * GROUP[:, None], ROW)


def test_a_group_of_one_subject_gives_no_result():
    assert "p" not in regress(MEASURE, (CLUSTERS == 4)[:, None] * 1.0, AGE[:, None], CLUSTERS)


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_too_few_subjects_give_no_result(count):
    assert "p" not in regress(MEASURE[:count], GROUP[:count, None], AGE[:count, None], ROW[:count])


def test_redundant_covariates_and_uninformative_subjects_change_nothing():
    expected = regress(MEASURE[2:], GROUP[2:, None], AGE[2:, None], ROW[2:])
    covariates = np.column_stack([np.where(ROW == 0, np.nan, AGE), 12 * AGE, ROW == 1, 0 * ROW])
    row = regress(MEASURE, GROUP[:, None], covariates, ROW)
    assert (row["subjects"], row["p"]) == (38, pytest.approx(expected["p"]))
