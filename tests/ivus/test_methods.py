import pytest

from specklestat.ivus.methods import describe_contours, merge_descriptions
from specklestat.ivus.review import ContourOrigin
from tests.ivus.reviews import make_review


@pytest.mark.parametrize(
    ("origins", "source"),
    [
        ("network accepted", "was found by a network"),
        ("interpolated interpolated", "was supplied,"),
        ("imported interpolated", "was supplied,"),
        ("edited interpolated", "was supplied in some frames"),
        ("imported network", "was supplied in some frames"),
    ],
)
def test_the_network_is_named_only_for_its_own_contours(origins, source):
    review = make_review(2)
    review.origins[:, 0] = [ContourOrigin[name.upper()] for name in origins.split()]
    assert source in describe_contours(review.recorded)[0].split(" and the vessel's")[0]


def test_a_sentence_that_holds_for_some_pullbacks_says_for_how_many():
    merged = merge_descriptions([["Traced."], ["Traced.", "Gated."]])
    assert merged == ["Traced.", "Gated (in 1 of the 2 pullbacks)."]
