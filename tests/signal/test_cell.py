"""Samples per independent sample, against plain sums over lags."""

import numpy as np
import pytest

from specklestat.signal.cell import FWHM, Cell


def correlations(width, window):
    apart = np.subtract.outer(np.arange(window), np.arange(window))
    return np.exp(-0.5 * (apart * FWHM / width) ** 2)


@pytest.mark.parametrize("size", [(0.8, 0.8), (4, 1.5), (9, 3)])
@pytest.mark.parametrize("window", [(33, 9), (121, 41)])
def test_it_is_the_summed_correlation_within_a_window(size, window):
    along, across = map(correlations, size, window)
    orders = np.arange(1, 3000)
    areas = np.array([(along**k).sum() * (across**k).sum() for k in orders]) / np.prod(window)
    for_omega, for_gap = Cell.uniform(size, 5).redundancy(window)
    assert for_omega == pytest.approx(areas[0], rel=0.05)
    assert for_gap == pytest.approx(np.average(areas[1:], weights=orders[1:] ** -2.0), rel=0.05)


def test_it_follows_the_cell_with_depth():
    axial, lateral = np.linspace(4, 8, 500), np.linspace(1.5, 4, 500)
    found = Cell(axial, lateral, np.ones(500)).redundancy()
    for row in (0, 123, 499):
        expected = Cell.uniform((axial[row], lateral[row]), 1).redundancy()
        assert np.array(found)[:, row] == pytest.approx(np.ravel(expected), rel=1e-3)
