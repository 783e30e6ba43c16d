import pytest
from scipy import stats

from specklestat.papers.claims import PairedDifference, combine_verdicts


def test_a_difference_has_the_paired_t_interval():
    first, second = [1.0, 2.5, 2.0, 4.0], [2.0, 3.0, 3.5, 5.5]
    gap = PairedDifference.of(first, second)
    assert (gap.low, gap.high) == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval()
    )
    assert (gap.is_negative, gap.is_positive) == (True, False)


@pytest.mark.parametrize("first", [[-5.0], [-5.0, 1.0, -2.0]])
def test_without_an_interval_clear_of_zero_there_is_no_verdict(first):
    assert PairedDifference.of(first, 0).is_negative is None


def test_a_claim_of_several_parts_is_as_weak_as_its_weakest():
    parts = [True, True], [True, None], [None, False]
    assert [combine_verdicts(each) for each in parts] == [True, None, False]
