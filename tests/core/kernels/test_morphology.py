"""Parts of masks, against SciPy on the whole grid."""

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from specklestat.core.kernels.morphology import (
    dilate,
    dilate_by_rectangle,
    fill_holes,
    keep_large_components,
    keep_largest_component,
    keep_main_components,
)

MARKED = np.array([[1, 1, 0, 1, 0, 1, 1, 1]], bool)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_working_in_the_box_changes_nothing(inside):
    inside = np.pad(inside, ((0, 4), (3, 1)))
    np.testing.assert_array_equal(fill_holes(inside), ndimage.binary_fill_holes(inside))
    np.testing.assert_array_equal(dilate(inside, 2), ndimage.binary_dilation(inside, iterations=2))
    np.testing.assert_array_equal(
        dilate_by_rectangle(inside, (1, 2)), ndimage.maximum_filter(inside, (3, 5))
    )


def test_parts_are_chosen_by_size():
    assert np.flatnonzero(keep_largest_component(MARKED)).tolist() == [5, 6, 7]
    assert np.flatnonzero(keep_large_components(MARKED, 2)).tolist() == [0, 1, 5, 6, 7]
    assert np.flatnonzero(keep_main_components(MARKED, 0.7)).tolist() == [5, 6, 7]


def test_a_place_that_meets_no_part_chooses_none():
    assert np.flatnonzero(keep_largest_component(MARKED, np.arange(8) < 4)).tolist() == [0, 1]
    assert not keep_largest_component(MARKED, ~MARKED).any()
