"""Differential echogenicity, on plaque whose brightness is known."""

import numpy as np
import pytest

import specklestat as sst
from specklestat import ivus


@pytest.mark.parametrize("kind", ["envelope", "bmode"])
def test_plaque_is_judged_against_the_adventitia_whatever_the_gain(kind):
    """A third of the plaque is brighter than the adventitia, and a vein lies outside the wall."""
    radius, line = np.arange(200)[:, None] * 0.02, np.arange(192)
    lumen, wall = (np.broadcast_to(radius < limit, (200, 192)) for limit in (1.2, 2.2))
    level = np.select(
        [lumen, wall, (line > 160) & (radius < 3)], [0.08, np.where(line < 64, 1.7, 0.55), 0.08], 1
    )
    echo = level * np.random.default_rng(0).rayleigh(size=level.shape)
    shares = []
    for gain in (1, 30):
        values = gain * echo if kind == "envelope" else 20 * np.log10(gain * echo) + 80
        scan = sst.as_scan(values, kind=kind, geometry="ivus", sample_spacing=0.02)
        found = ivus.contours(scan, lumen=lumen, wall=wall)
        found["wall_shadow"][:], found["calcium"][:] = False, 0
        [row] = ivus.measure(scan, found)[0].itertuples()
        assert row.hypoechogenic_area + row.hyperechogenic_area == pytest.approx(row.plaque_area)
        shares.append(row.hyperechogenic_area / row.plaque_area)
    assert shares == pytest.approx([1 / 3] * 2, abs=0.04)


def test_calcium_and_its_shadow():
    scan, truth = sst.simulate.artery(2, rng=0)
    labels = ivus.echogenicity(scan, found := ivus.contours(scan)).values
    calcified = truth.labels.values == 4
    shadow = np.logical_or.accumulate(calcified, axis=1) & ~calcified & (labels > 0)
    assert np.mean(labels[calcified] == 3) > 0.6 and np.mean(labels[shadow] == 4) > 0.8
    assert np.mean(labels[truth.labels.values == 2] == 1) > 0.9
    results = ivus.summarise(ivus.measure(scan, found)[0])
    volumes = results[[f"{name}_volume_mm3" for name in ivus.ECHO_CLASSES.values()]]
    assert volumes.sum() == pytest.approx(results.plaque_volume_mm3)
