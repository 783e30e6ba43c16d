"""Homodyned-K and entropy without a window."""

import numpy as np
import pytest

import specklestat as sst
from specklestat.simulate import backscatter
from tests import scenes

DEPTH, _ = scenes.grid()


def test_entropy_rises_with_m_whatever_the_brightness():
    found = [
        float(sst.entropy_map(scenes.speckle(m, -30 * DEPTH)).entropy.median())
        for m in (0.26, 0.46, 0.7, 1)
    ]
    assert np.all(np.diff(found) > 0.1)
    assert sst.entropy_map(scenes.speckle()).entropy.median() == pytest.approx(found[-1], abs=0.02)


def test_entropy_keeps_an_edge():
    inside = scenes.rounded_square(half=0.25)
    entropy = sst.entropy_map(scenes.speckle(np.where(inside, 0.4, 1))).entropy
    assert scenes.dice(entropy < 4, inside) > 0.9


def test_alpha_does_not_follow_gain():
    envelope = np.abs(backscatter(np.full(scenes.SHAPE, 2.0), 1, scenes.CELL, rng=0))
    plain = sst.homodyned_k(envelope).alpha
    banded = sst.homodyned_k(envelope * 10 ** (0.4 * np.sin(9 * DEPTH))).alpha
    assert np.abs(np.log(banded / plain)).median() < 0.1


@pytest.mark.parametrize(("model", "name"), [("entropy", "entropy"), ("homodyned-k", "alpha")])
def test_intervals_of_regions_match_the_scatter_between_scans(model, name):
    density = np.full((400, 120), 2.0)
    scans = np.array([np.abs(backscatter(density, 1, scenes.CELL, rng=n)) for n in range(16)])
    table = sst.region_statistics(scans, model=model)
    covered = (table[f"{name}_low"] < table[name].median()) & (
        table[name].median() < table[f"{name}_high"]
    )
    assert covered.mean() > 0.8
    assert (table[f"{name}_high"] - table[f"{name}_low"]).median() < 8 * table[name].std()


@pytest.mark.parametrize("limits", [None, (0, 3)])
def test_windowed_entropy_has_no_seams_between_its_bands(limits):
    speckle = np.random.default_rng(0).rayleigh(size=(500, 256))
    whole, part = (
        sst.entropy_map(each, window=(16, 9), limits=limits).entropy.values
        for each in (speckle, speckle[100:])
    )
    np.testing.assert_allclose(whole[120:], part[20:], atol=1e-3)
