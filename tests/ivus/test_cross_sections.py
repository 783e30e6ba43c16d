"""What is measured on one frame's contours, whose answers are known exactly."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specklestat.ivus.cross_sections import compare_contours, measure_frame
from tests.ivus.reviews import ANGLES, arc, circle, make_review


@given(st.floats(0, 1.1), st.floats(0, 6.28))
def test_measures_do_not_depend_on_where_the_catheter_lies(offset, towards):
    lumen = circle(1.5, offset, towards)
    review = make_review(1, lumen=lumen, wall=circle(2, offset, towards))
    about_lumen = np.angle(lumen * np.exp(1j * ANGLES) - offset * np.exp(1j * towards), deg=True)
    review.calcium[0] = (abs(about_lumen) < 45) | (abs(about_lumen) > 165)
    row = measure_frame(review, 0)
    assert row["plaque_burden"] == pytest.approx(1 - 1.5**2 / 2**2)
    assert [row["lumen_diameter_min"], row["lumen_diameter_max"]] == pytest.approx([3, 3], abs=0.01)
    assert [row["calcium_arc_deg"], row["calcium_total_deg"]] == pytest.approx([90, 120], abs=4)


@pytest.mark.parametrize(
    ("inferred", "shadow", "wall", "once_accepted"),
    [
        (arc(0, 85), arc(0, 85), "estimated", "estimated"),
        (arc(0, 70) | arc(100, 170), arc(0, 360), "estimated", "estimated"),
        (arc(310, 410), arc(310, 410), "hidden", "hidden"),
        (arc(310, 410), arc(0, 30), "uncertain", "estimated"),
    ],
)
def test_a_wall_that_is_inferred_over_one_wide_arc(inferred, shadow, wall, once_accepted):
    review = make_review(1)
    review.inferred[0, 1], review.shadow[0] = inferred, shadow
    row = measure_frame(review, 0)
    assert (row["wall"], row["lumen_area"]) == (wall, pytest.approx(np.pi))
    assert ("shadow" in row["reason"]) == (wall == "hidden")
    for name in ("vessel_area", "plaque_area", "plaque_burden", "vessel_diameter_max"):
        assert np.isnan(row[name]) == (wall != "estimated")
    review.accept(0)
    assert measure_frame(review, 0)["wall"] == once_accepted
    review.set_contour(0, 1, circle(2))
    assert measure_frame(review, 0)["vessel_area"] == pytest.approx(4 * np.pi)


def test_neointima_and_malapposition():
    review = make_review(1)
    review.set_contour(0, 2, np.where(arc(0, 90), 0.8, 1.5))
    row = measure_frame(review, 0)
    assert row["neointima_area"] == pytest.approx(0.75 * np.pi * (1.5**2 - 1))
    assert row["malapposition_area"] == pytest.approx(0.25 * np.pi * (1 - 0.8**2))
    assert row["stent_origin"] == "edited"


def test_agreement():
    found = np.array([[circle(1), circle(1) * np.nan]])
    scores = compare_contours(found, np.array([[circle(2), circle(3)]]), [7])
    assert scores.jaccard.tolist() == pytest.approx([0.25, 0])
    assert scores.hausdorff[0] == pytest.approx(1)
