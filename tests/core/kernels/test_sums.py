import multiprocessing

import numpy as np
import oracles
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st

import specklestat as sst
from specklestat.core.kernels.smoothing import blur
from specklestat.core.kernels.sums import Window, make_fixed_window, sum_in_windows
from specklestat.core.threads import run_each


@given(st.data(), st.integers(1, 30), st.integers(1, 45), st.booleans())
def test_sums_equal_the_oracle(data, rows, columns, wraps):
    size = data.draw(st.tuples(st.integers(1, rows), st.integers(1, columns)))
    values = np.random.default_rng(rows).lognormal(0, 6, (rows, 2, columns)).astype(np.float32)
    sums = sum_in_windows(values, make_fixed_window(size, wraps))
    for plane in range(2):
        expected = oracles.window_map(values[:, plane].astype(float), size, np.sum, wraps)
        np.testing.assert_allclose(sums[:, plane], expected, rtol=1e-5)


def test_width_may_change_with_depth():
    lines = np.arange(1, 41, 2)
    sums = sum_in_windows(np.ones((20, 1, 60)), Window(1, lines, False))
    np.testing.assert_array_equal(sums[:, 0, 30], lines)


def test_nan_spoils_only_its_own_windows():
    values = np.ones((40, 1, 30))
    values[20, 0, 15] = np.nan
    assert np.isnan(sum_in_windows(values, make_fixed_window((5, 3)))).sum() == 15


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0.5, 4))
def test_blur_is_gaussian(rows, columns, sigma):
    from scipy import ndimage

    values = np.random.default_rng(0).random((rows, columns))
    radius = int(np.ceil(2.7 * sigma))
    expected = ndimage.gaussian_filter(values, sigma, mode="constant", radius=radius)
    np.testing.assert_allclose(blur(values, sigma), expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["adaptive", "mkl", "window"])
def test_results_do_not_depend_on_threads(method):
    envelope, maps = scenes.speckle(), []
    for count in (1, 3):
        sst.set_threads(count)
        maps.append(sst.nakagami(envelope, method=method).m)
    sst.set_threads(None)
    np.testing.assert_array_equal(*maps)


def test_errors_in_threads_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_each(lambda n: 1 / (n - 5), range(10))


def median_m(seed):
    return float(sst.nakagami(scenes.speckle(seed=seed), window=(33, 9)).m.median())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_child_can_use_the_pool():
    expected = median_m(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(median_m, (1,)).get(120) == expected
