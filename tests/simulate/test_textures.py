import numpy as np
import oracles
import pytest

import specklestat as sst
from specklestat import simulate


@pytest.mark.parametrize("density", ["dense", "sparse"])
@pytest.mark.parametrize("arrangement", ["random", "periodic"])
def test_a_textures_true_m_is_true(density, arrangement):
    scan, truth = simulate.from_texture(
        np.zeros((1500, 400)), density=density, arrangement=arrangement, rng=0
    )
    amplitude = sst.envelope(scan).values[30:-30]
    assert oracles.ml_m(amplitude) == pytest.approx(float(truth.m[0, 0]), rel=0.02)
    assert np.nanmean(amplitude**2) == pytest.approx(float(truth.omega[0, 0]), rel=0.03)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sst.simulate.backscatter(np.zeros((20, 20)), 1, (4, 2)),
        lambda: sst.simulate.nakagami_speckle(np.zeros((20, 20)), 1, (4, 2)),
        lambda: sst.simulate.reference_phantom(0),
    ],
)
def test_what_cannot_be_simulated_is_refused(make):
    with pytest.raises(sst.InputError, match=r"above 0|at least 1"):
        make()
