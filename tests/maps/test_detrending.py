import numpy as np
import pytest

import specklestat as sst
from specklestat.simulate import backscatter
from specklestat.simulate.speckle import blurred
from tests import scenes

POINTS = np.meshgrid(np.arange(200, 560, 70), np.arange(70, 180, 25))


def wires(decibels):
    points = np.zeros(scenes.SHAPE, complex)
    points[tuple(POINTS)] = 1
    peaks = blurred(points, scenes.CELL)
    echo = backscatter(np.full(scenes.SHAPE, 40.0), 1, scenes.CELL, rng=3)
    return np.abs(echo + peaks * np.std(echo) * 10 ** (decibels / 20) / np.abs(peaks).max())


@pytest.mark.parametrize("decibels", [22, 40])
def test_speckle_between_wires_keeps_its_m(decibels):
    envelope = wires(decibels)
    maps = sst.nakagami(envelope)
    assert maps.reflector.values[tuple(POINTS)].mean() > 0.9
    assert maps.m[200:500, 70:170].median() == pytest.approx(0.97, abs=0.08)
    region = sst.region_statistics(envelope, scenes.rounded_square(half=0.25)).iloc[0]
    assert region.m == pytest.approx(0.97, abs=0.06)
    assert 0.01 < region.reflector_fraction < 0.3


@pytest.mark.parametrize(("rows", "lines"), [(10, 3), (6, 6), (8, 8)])
def test_a_small_bright_target_is_no_reflector(rows, lines):
    down, across = np.ogrid[-300:300, -100:100]
    target = np.hypot(down / scenes.CELL[0] / rows, across / scenes.CELL[1] / lines) < 0.6
    for seed in range(3):
        maps = sst.nakagami(scenes.speckle(1, 14.0 * target, target.shape, seed=seed))
        assert not maps.reflector.any()


def test_rf_that_is_given_as_an_envelope_of_whole_numbers_is_refused_for_its_sign():
    rf = np.random.default_rng(0).normal(0, 300, (256, 64)).astype(np.int16)
    with pytest.raises(sst.InputError, match="never negative"):
        sst.nakagami(rf)


def test_sparse_scatterers_are_no_reflectors():
    maps = sst.nakagami(np.abs(backscatter(np.full(scenes.SHAPE, 1.0), 1, scenes.CELL, rng=0)))
    assert maps.reflector.mean() < 0.01
    assert maps.m.median() < 0.6


def test_rayleigh_speckle_has_none():
    assert not sst.nakagami(scenes.speckle()).reflector.any()


def test_wires_of_a_real_phantom_are_marked(data):
    scan = sst.read(data / "ultrasonix/phant1.rf")
    maps = sst.nakagami(scan[0] if scan.ndim == 3 else scan)
    assert maps.reflector.any()
    assert (maps.m < 0.6).sum() < 0.02 * maps.m.count()
