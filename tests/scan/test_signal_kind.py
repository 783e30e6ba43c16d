"""What is not a raw envelope is read rightly or refused, and real envelopes of low m are read."""

from functools import partial

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import specklestat as sst
from specklestat.simulate import backscatter
from specklestat.simulate.speckle import modulated


def echo(cell=(10, 2.2), density=30.0, seed=0):
    return backscatter(np.full((900, 120), density), 1, cell, rng=seed)


def grey_curve(power):
    tissue = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(900, 120)), (40, 10))
    amplitude = abs(echo()) * np.exp(1.2 * tissue / tissue.std())
    return np.clip(1 + np.log10(amplitude / amplitude.max()) / 3, 0, 1) ** power


def converted(geometry):
    scan = sst.as_scan(abs(echo()), kind="envelope", fs=8e6, **geometry)
    return np.nan_to_num(sst.scan_convert(scan).values)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: abs(echo()) ** 2, "intensity"),
        (lambda: abs(echo((2, 1))) ** 2, "intensity"),
        (lambda: abs(modulated(echo(), 0.1)), "rectified"),
        (lambda: abs(modulated(echo(), 0.25)), "rectified"),
        (lambda: modulated(echo(), 0.2) ** 2, "rectified or squared"),
        (lambda: ndimage.zoom(abs(echo((10, 1))), (1, 3), order=1), "interpolated"),
        (lambda: abs(ndimage.zoom(abs(echo((1.5, 2))), (2.5, 1), order=3)), "interpolated"),
        (lambda: converted({"probe_radius": 30, "sector_angle": 70}), "scan-converted"),
        (lambda: converted({"geometry": "ivus"}), "scan-converted"),
        (lambda: grey_curve(2.2), "log-compressed"),
    ],
)
def test_a_misleading_look_is_questioned_unless_the_kind_is_stated(make, message):
    values = make()
    with pytest.raises(sst.InputError, match=message):
        sst.as_scan(values)
    assert sst.as_scan(values, kind="envelope").kind == "envelope"


@given(st.floats(0.35, 2.5), st.floats(4, 20), st.floats(1, 4), st.floats(0, 50))
def test_an_envelope_of_any_m_is_read(m, axial, lateral, loss):
    shape = 900, 120
    values = scenes.speckle(m, -loss * scenes.grid(shape)[0], shape, (axial, lateral))
    assert sst.as_scan(values).kind == "envelope"


@pytest.mark.parametrize("density", [0.3, 0.6, 1.5])
def test_sparse_scatterers_are_no_intensity(density):
    assert sst.as_scan(abs(echo(density=density))).kind == "envelope"


@pytest.mark.parametrize("white", [1, 65535, 4095.0])
def test_grey_levels_are_b_mode_at_any_scale(white):
    assert sst.as_scan(np.rint(255 * grey_curve(1.5)) * white / 255).kind == "bmode"


def test_real_values_stored_as_complex_are_real():
    rf = modulated(echo(), 0.2)
    for scan in (sst.as_scan(rf + 0j), sst.as_scan(rf + 0j, kind="rf")):
        assert scan.kind == "rf" and np.array_equal(scan, rf)
    with pytest.raises(sst.InputError, match="imaginary part is zero"):
        sst.as_scan(rf + 0j, kind="iq")


class TestArithmetic:
    AMPLITUDE = sst.envelope(sst.as_scan(1000 * modulated(echo(), 0.2), kind="rf"))

    @pytest.mark.parametrize(
        "change", [lambda a: 20 * np.log10(a + 1), np.square, np.log1p, lambda a: a**0.4]
    )
    @pytest.mark.parametrize(
        "analyse", [sst.nakagami, sst.region_statistics, partial(sst.fit_distribution, name="k")]
    )
    def test_a_label_does_not_survive_a_change_of_kind(self, change, analyse):
        with pytest.raises(sst.InputError, match=r"log-compressed|intensity"):
            analyse(change(self.AMPLITUDE))

    def test_it_survives_gain_a_crop_and_a_mask(self):
        amplitude = self.AMPLITUDE
        for same in (
            amplitude * 1e-3 * (1 + amplitude.depth / 300),
            amplitude.where(amplitude.line < 70)[100:],
        ):
            assert sst.region_statistics(same).m.item() == pytest.approx(1, abs=0.06)

    def test_what_was_stated_against_its_look_survives_gain(self):
        steady = sst.as_scan(scenes.speckle(20), kind="envelope")
        assert sst.nakagami(3 * steady, window=(99, 33)).m.median() == pytest.approx(20, rel=0.1)

    def test_the_modulus_of_iq_is_an_envelope(self):
        assert sst.as_scan(abs(sst.as_scan(echo()))).kind == "envelope"

    def test_a_map_is_no_envelope(self):
        with pytest.raises(sst.InputError, match="a map of estimates"):
            sst.nakagami(sst.nakagami(self.AMPLITUDE)["omega"] ** 0.5)


def test_rf_with_an_offset_is_no_amplitude():
    counts = np.rint(300 * modulated(echo(), 0.2) + 2048).astype(np.uint16)
    scan = sst.as_scan(counts, kind="rf")
    assert sst.fit_distribution(scan, "nakagami").parameters["m"] == pytest.approx(1, abs=0.06)
    with pytest.raises(sst.InputError, match=r"Take sst\.envelope"):
        sst.GammaMixture(2).fit(scan.stack(sample=scan.dims))
    for analyse in (sst.nakagami, partial(sst.fit_distribution, name="nakagami")):
        with pytest.raises(sst.InputError, match="offset"):
            analyse(counts)


def test_real_envelopes_are_read_and_their_squares_are_not(data):
    for name in ("terason/1.mat", "itk/MouseLiverRF.mha", "picmus/DAS_4.hdf5", "ivus/rfEnv.mat"):
        amplitude = sst.envelope(sst.read(data / name, frames=0)).values
        assert sst.as_scan(amplitude).kind == "envelope"
        with pytest.raises(sst.InputError, match="intensity"):
            sst.as_scan(amplitude**2)
