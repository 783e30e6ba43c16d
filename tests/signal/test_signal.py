import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import specklestat as sst
from specklestat.scan.geometry import Geometry
from specklestat.signal.detection import compute_butterworth_response
from specklestat.signal.samples import Envelope
from specklestat.simulate import backscatter
from specklestat.simulate.speckle import modulated, white_noise
from tests.scenes import PROBES

BASEBAND = backscatter(np.full((1024, 32), 15.0), 1, (14, 2), rng=0)
RF = modulated(BASEBAND, 0.2)
INNER = np.s_[40:-40]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-22, 0), (500, 2048)])
def test_the_envelope_of_rf_is_its_modulus(scale, offset):
    envelope = sst.envelope(sst.as_scan(RF * scale + offset))
    np.testing.assert_allclose(envelope[INNER] / scale, np.abs(BASEBAND)[INNER], atol=5e-3)


def test_the_envelope_of_iq_is_its_modulus():
    np.testing.assert_allclose(sst.envelope(BASEBAND), np.abs(BASEBAND), rtol=1e-5)


def test_a_bright_start_does_not_leak_into_a_faint_end():
    fade = 10 ** (-4 * np.linspace(0, 1, 1024))[:, None]
    envelope = sst.envelope(sst.as_scan(RF * fade, kind="rf")) / fade
    np.testing.assert_allclose(envelope[800:960], np.abs(BASEBAND)[800:960], atol=0.2)


def test_the_band_pass_is_scipys():
    sections = signal.butter(4, (0.1, 0.3), "bandpass", fs=1, output="sos")
    frequency, gain = signal.sosfreqz(sections, fs=1)
    np.testing.assert_allclose(
        compute_butterworth_response(frequency, (0.1, 0.3)), abs(gain) ** 2, atol=1e-9
    )


@pytest.mark.parametrize("band", ["2-14MHz", (2e6, 14e6), ("2 MHz", 14)])
def test_the_band_pass_removes_a_tone(band):
    tone = 3 * np.sin(2 * np.pi * 0.45 * np.arange(1024))[:, None]
    envelope = sst.envelope(sst.as_scan(RF + tone, kind="rf", fs=40e6), band=band)
    np.testing.assert_allclose(envelope[INNER], np.abs(BASEBAND)[INNER], atol=0.03)


def test_padding_and_nan_become_missing():
    rf = RF.copy()
    rf[-100:], rf[300, 5] = 0, np.nan
    missing = sst.envelope(sst.as_scan(rf, kind="rf")).isnull().values
    near = ndimage.binary_dilation(~(np.abs(rf) > 0), np.ones((7, 1)))
    np.testing.assert_array_equal(missing, near)


def echo_as(kind, gain=1.0):
    baseband = gain * backscatter(np.full((1200, 200), 30.0), 1, (8, 2), rng=0)
    return {"rf": modulated(baseband, 0.2), "iq": baseband, "envelope": abs(baseband)}[kind]


def cut_off(values, limit):
    return values.copy().view(float).clip(-limit, limit).view(values.dtype)


@pytest.mark.parametrize("kind", ["rf", "iq", "envelope"])
class TestClipping:
    @pytest.mark.parametrize("share", [0.002, 0.05])
    def test_scattered_clipping_biases_neither_m_nor_omega(self, kind, share):
        values = echo_as(kind)
        cut = cut_off(values, np.quantile(abs(values.real), 1 - share))
        truth, found = (sst.region_statistics(sst.as_scan(v, kind=kind)) for v in (values, cut))
        np.testing.assert_allclose(found[["m", "omega"]], truth[["m", "omega"]], rtol=0.015)

    def test_saturated_areas_and_layers_are_missing(self, kind):
        gain = np.ones((1200, 200))
        gain[500:700, 50:100], gain[100:110] = 30, 3000
        missing = sst.envelope(sst.as_scan(cut_off(echo_as(kind, gain), 5), kind=kind)).isnull()
        assert missing[510:690, 53:97].all() and not missing[800:].any()
        assert missing[100:110].mean() > 0.99


def test_an_envelope_marked_as_rf_is_refused():
    with pytest.raises(sst.InputError, match="kind=envelope"):
        sst.envelope(sst.as_scan(scenes.speckle(), kind="rf"))


def test_coarse_quantisation_is_not_clipping():
    assert sst.envelope(sst.as_scan(np.rint(4 * RF), kind="rf")).isnull().mean() < 0.01


@given(st.floats(1.5, 25), st.floats(1.5, 8))
def test_the_cell_is_measured(axial, lateral):
    shape = int(100 * axial), int(60 * lateral)
    envelope = scenes.speckle(1, -30 * scenes.grid(shape)[0], shape, (axial, lateral))
    cell = sst.resolution_cell(envelope)
    assert (float(cell.cell_samples), float(cell.cell_lines)) == pytest.approx(
        (axial, lateral), rel=0.13
    )


def test_the_cell_follows_depth():
    envelope = np.vstack([scenes.speckle(cell=(6, width)) for width in (2, 5)])
    assert Envelope.of(envelope).cell.lateral[[200, -200]] == pytest.approx([2, 5], rel=0.12)


class TestEcho:
    def envelope(self, decibels, noise=-40, gain=0):
        rng = np.random.default_rng(0)
        echo = backscatter(
            15, 10 ** (np.broadcast_to(decibels, scenes.SHAPE) / 10), scenes.CELL, rng=rng
        )
        return np.abs(echo + 10 ** (noise / 20) * white_noise(scenes.SHAPE, rng)) * 10 ** (
            gain / 20
        )

    def test_noise_goes_and_weak_echo_stays(self):
        x = scenes.grid()[1]
        result = sst.nakagami(self.envelope(np.select([x < 0.3, x > 0.7], [-28, -90], 0)))
        assert not result.no_echo[:, :160].any()
        assert result.no_echo[:, 178:].all() and result.m[:, 178:].isnull().all()

    def test_noise_is_found_however_much_gain_it_has(self):
        deep = scenes.grid()[0] > 0.5
        no_echo = sst.nakagami(self.envelope(-90.0 * deep, gain=46.0 * deep)).no_echo
        assert no_echo[400:].mean() > 0.99 and not no_echo[:320].any()

    def test_interference_that_repeats_on_every_line_goes(self):
        envelope = self.envelope(0)
        envelope[500:] = envelope[500:, :1] + 0.05 * envelope[500:]
        assert sst.nakagami(envelope).no_echo[530:].mean() > 0.99

    def test_exclusion_can_be_switched_off(self):
        assert (
            sst.nakagami(self.envelope(-90.0 * (scenes.grid()[0] > 0.5)), exclude=False)
            .m.notnull()
            .all()
        )

    def test_a_silent_ivus_lumen_stays(self):
        z = scenes.grid()[0]
        scan = sst.as_scan(
            self.envelope(-90.0 * ((z < 0.35) | (z > 0.75))), kind="envelope", geometry="ivus"
        )
        no_echo = sst.nakagami(scan).no_echo
        assert not no_echo[:500].any() and no_echo[600:].all()

    def test_snr_is_measured_against_noise_at_the_same_depth(self):
        x = scenes.grid()[1]
        table = sst.region_statistics(self.envelope(np.where(x < 0.7, -25, -90)), x < 0.5)
        assert table.snr_db.item() == pytest.approx(15, abs=0.5)

    def test_real_scans(self, data):
        liver = sst.nakagami(sst.read(data / "terason/2.mat")).no_echo
        assert liver[:, 210:].mean() > 0.99 and not liver[300:, 20:170].any()
        phantom = sst.nakagami(sst.read(data / "ultrasonix/phant1.rf", frames=0)).no_echo
        assert phantom[2450:].all() and not phantom[200:1900].any()


@pytest.mark.parametrize("probe", PROBES)
def test_scan_conversion_keeps_a_disc_round(probe):
    scan = sst.as_scan(np.ones((600, 200)), kind="envelope", fs=8e6, **probe)
    geometry = Geometry.of(scan)
    x, z = geometry.positions(*np.indices(scan.shape))
    np.testing.assert_allclose(
        np.array(geometry.indices(x, z))[:, 1:, 1:], np.indices(scan.shape)[:, 1:, 1:], atol=1e-6
    )
    disc = np.hypot(x - 3, z - 30) < 10
    picture = sst.scan_convert(scan.copy(data=1.0 * disc)) > 0.5
    for axis, other, centre in (("x", "z", 3), ("z", "x", 30)):
        covered = picture[axis][picture.any(other)]
        assert [float(covered.min()), float(covered.max())] == pytest.approx(
            [centre - 10, centre + 10], abs=0.6
        )
    assert (disc.sum(axis=1) * geometry.sample_areas()).sum() == pytest.approx(
        100 * np.pi, rel=0.01
    )


def test_a_converted_picture_is_not_analysed():
    picture = sst.scan_convert(sst.as_scan(scenes.speckle(), kind="envelope", geometry="ivus"))
    with pytest.raises(sst.InputError, match="scan-converted"):
        sst.nakagami(picture)
