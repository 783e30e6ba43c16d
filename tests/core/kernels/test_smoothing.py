import math

import numpy as np
import pytest
from scipy import ndimage

from specklestat.core.kernels.compilation import precise_exp
from specklestat.core.kernels.smoothing import (
    blur,
    denoise_total_variation,
    sum_under_guides,
    weigh_up_to_edge,
)


@pytest.mark.parametrize("shape", [(1, 7), (9, 1), (150, 40), (5, 1100)])
def test_total_variation_equals_plain_steps(shape):
    rng = np.random.default_rng(0)
    values, weights, cost = rng.uniform(0.2, 2, (3, *shape)).astype(np.float32)
    result, ahead, dual, step = values, values, np.zeros((2, *shape)), 0.5
    for _ in range(20):
        rises = [np.diff(ahead, axis=n, append=ahead.take([-1], n)) for n in (0, 1)]
        dual += np.array(rises) / (8 * step)
        dual /= np.maximum(1, np.hypot(*dual) / cost)
        flow = sum(np.diff(dual[n], axis=n, prepend=0) for n in (0, 1))
        new = (result + step * (flow + weights * values)) / (1 + step * weights)
        inertia = 1 / np.sqrt(1 + 0.7 * step)
        result, ahead, step = new, new + inertia * (new - result), step * inertia
    np.testing.assert_allclose(
        denoise_total_variation(values, weights, cost, 20), result, rtol=1e-4
    )


def test_guided_sums_stop_at_an_edge_of_the_guide():
    sides = np.tile(np.arange(30) >= 12, (40, 1)).astype(np.float32)
    guides = np.array([sides, 0 * sides])
    for total, weight in sum_under_guides(1 + sides, np.ones_like(sides), guides, 4):
        np.testing.assert_allclose(total / weight, 1 + sides, rtol=1e-5)


def test_the_precise_exponential():
    powers = np.linspace(-40, 5, 91)
    np.testing.assert_allclose([precise_exp(x) for x in powers], np.exp(powers), rtol=2e-14)


@pytest.mark.parametrize("sigmas", [(0.6, 7.0), (12.0, 1.1)])
def test_a_blur_may_differ_between_the_axes(sigmas):
    planes = np.random.default_rng(0).random((2, 50, 37), np.float32)
    radius = [math.ceil(2.7 * sigma) for sigma in sigmas]
    expected = ndimage.gaussian_filter(planes, sigmas, mode="constant", radius=radius, axes=(1, 2))
    np.testing.assert_allclose(blur(planes, sigmas), expected, rtol=1e-5)


def test_a_slice_beyond_an_edge_or_a_gap_has_no_weight():
    apart = {-2: 0, -1: np.nan, 1: 1, 2: 0}
    apart = {lag: np.full(1, each, np.float32) for lag, each in apart.items()}
    weights = weigh_up_to_edge(apart, 1e6, (1,))
    assert [weights[lag].item() for lag in range(-2, 3)] == [0, 0, 1, 0.5, 0.5]
