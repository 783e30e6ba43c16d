"""Quantisation, clipping and noise are corrected, or there is no estimate and a reason."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, ndimage, special, stats

import specklestat as sst
from specklestat.maps.methods import describe_regions
from specklestat.simulate import backscatter
from specklestat.simulate.speckle import modulated, white_noise
from specklestat.stats.noise import compute_noisy_nakagami_gap, correct_log_gap
from specklestat.stats.shape import gap_of_shape

SHAPE = 1200, 160
GAIN = np.linspace(1, 2.5, SHAPE[0])[:, None]


def echo(m=1.0, seed=0):
    """Baseband speckle of unit power whose modulus is Nakagami."""
    field = backscatter(np.full(SHAPE, 200.0), 1, (11, 2.3), rng=seed)
    return field / abs(field) * np.sqrt(special.gammainccinv(m, np.exp(-(abs(field) ** 2))) / m)


def as_kind(field, kind):
    return {"rf": modulated(field, 0.15), "iq": field, "envelope": abs(field)}[kind]


def row(values, kind, roi=None):
    return sst.region_statistics(sst.as_scan(values, kind=kind), roi).iloc[0]


@pytest.mark.parametrize("m", [0.5, 1])
@pytest.mark.parametrize("way", [np.rint, np.floor, np.ceil])
def test_a_rounded_envelope_keeps_its_m(way, m):
    levels = way(12 * abs(echo(m)))
    for values in (levels, levels / 255, levels * GAIN):
        assert row(values, "envelope").m == pytest.approx(m, rel=0.05)


@pytest.mark.parametrize("kind", ["rf", "iq", "envelope"])
class TestWithheld:
    def test_a_few_levels(self, kind):
        scan = sst.as_scan(np.round(as_kind(2 * echo(), kind)) / 255, kind=kind)
        for analyse in (sst.region_statistics, partial(sst.nakagami, window=(33, 9))):
            with pytest.raises(sst.InputError, match="rounded"):
                analyse(scan)
        assert sst.envelope(scan).notnull().mean() > 0.5
        assert sst.resolution_cell(scan).cell_samples > 0

    @pytest.mark.parametrize("gain", [1, GAIN], ids=["last", "before time gain"])
    def test_clipping_in_a_later_frame(self, kind, gain):
        def clipped(share):
            values = as_kind(echo(), kind)
            limit = np.quantile(abs(values.real), 1 - share)
            return values.copy().view(float).clip(-limit, limit).view(values.dtype) * gain

        table = sst.region_statistics(sst.as_scan([clipped(s) for s in (0, 0.04, 0.3)], kind=kind))
        assert table.m[1] == pytest.approx(table.m[0], abs=0.025)
        assert np.isnan(table.m[2]) and "clipped" in table.reason[2]


def test_clipping_does_not_raise_a_low_m():
    amplitude = abs(echo(0.5))
    assert row(amplitude.clip(max=np.quantile(amplitude, 0.95)), "envelope").m == pytest.approx(
        row(amplitude, "envelope").m, abs=0.01
    )


def test_white_rf_is_noise_in_python_the_command_and_batch(run, tmp_path):
    noise = np.random.default_rng(0).normal(size=SHAPE)
    np.save(tmp_path / "cine.npy", [as_kind(echo(), "rf"), noise])
    scan = sst.read(tmp_path / "cine.npy", kind="rf")
    run("map", tmp_path / "cine.npy", "--kind", "rf", "--window", "33x9", "-o", tmp_path / "out")
    tables = sst.region_statistics(scan), pd.read_csv(tmp_path / "out/regions.csv")
    for table in (*tables, sst.batch([tmp_path / "cine.npy"], kind="rf")):
        assert table.m.isna().tolist() == [False, True] and "only noise" in table.reason[1]
    assert (
        sst.envelope(scan).notnull().all() and sst.resolution_cell(scan).cell_lines.notnull().all()
    )


def test_independent_samples_of_iq_or_an_envelope_are_echo():
    field = white_noise(SHAPE, np.random.default_rng(0))
    for kind in ("iq", "envelope"):
        assert row(as_kind(field, kind), kind).m == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("m", [0.5, 1])
@pytest.mark.parametrize(
    ("kind", "decibels"),
    [*itertools.product(["rf", "iq"], [6, 10, 20]), ("envelope", 10), ("envelope", 20)],
)
def test_measured_noise_is_allowed_for(kind, decibels, m):
    noise = white_noise(SHAPE, np.random.default_rng(1)) * 10 ** (-decibels / 20)
    heard = np.arange(SHAPE[1]) < (
        120 if kind == "envelope" else SHAPE[1]
    )  # an envelope shows it aside
    values = as_kind(echo(m) * heard + noise, kind)
    if kind == "rf":  # half of real white noise's power lies at negative frequencies
        values = as_kind(echo(m), kind) + noise.real
    roi = np.broadcast_to(np.arange(SHAPE[1]) < 105, SHAPE)
    found, maps = row(values, kind, roi), sst.nakagami(sst.as_scan(values, kind=kind))
    assert (found.m, maps.m[:, :105].median()) == pytest.approx((m, m), rel=0.07)
    assert (found.omega, found.snr_db) == pytest.approx((1, decibels), rel=0.12)


@pytest.mark.parametrize(("m", "share"), [(0.3, 0.3), (0.5, 0.09), (1, 0.2), (2.5, 0.01)])
def test_the_gap_under_noise_is_its_integral(m, share):
    def lifted(s):
        return special.exp1(s / share) * stats.gamma.pdf(s, m, scale=(1 - share) / m)

    expected = gap_of_shape(m) - np.log(1 - share) - integrate.quad(lifted, 0, np.inf)[0]
    assert compute_noisy_nakagami_gap(m, share) == pytest.approx(expected, rel=1e-5)
    undone = correct_log_gap(np.log([expected]), np.array([share]), k_weight=0)
    assert np.exp(undone) == pytest.approx(gap_of_shape(m), rel=0.01)


@pytest.mark.parametrize(("alpha", "share"), [(0.7, 0.2), (2, 0.01), (5, 0.3)])
def test_the_correction_of_k_speckle_inverts_its_integral(alpha, share):
    power = stats.gamma(alpha, scale=(1 - share) / alpha)
    noisy = np.euler_gamma - power.expect(lambda s: np.log(s + share))
    undone = correct_log_gap(np.log([noisy]), np.array([share]), k_weight=1)
    assert np.exp(undone) == pytest.approx(np.euler_gamma + gap_of_shape(alpha), rel=0.01)


@pytest.mark.parametrize("density", [0.04, 0.15])
def test_noise_leaves_the_m_of_sparse_scatterers_within_its_interval(density):
    lags, errors, covered = np.arange(-24, 25), [], []
    for rng in map(np.random.default_rng, range(3)):
        points = rng.normal(size=SHAPE) * (rng.random(SHAPE) < density)
        rf = ndimage.convolve1d(points, np.exp(-(lags**2) / 72) * np.cos(0.8 * lags), axis=0)
        rf, noise = ndimage.gaussian_filter1d(rf, 0.7, axis=1), rng.normal(size=SHAPE)
        clean = row(rf, "rf").m
        for decibels in (20, 12, 7):
            noisy = row(rf + rf.std() * 10 ** (-decibels / 20) * noise, "rf")
            errors.append([noisy.m - clean, noisy.m_map_median - clean])
            covered.append(noisy.m_low < clean < noisy.m_high)
    assert np.mean(errors, axis=0) == pytest.approx([0, 0], abs=0.012)
    assert sum(covered) >= 8


@pytest.mark.parametrize(
    ("waist", "zone", "depth"), [(0.35, 120, 500), (0.7, 50, 800), (0.4, 150, 50)]
)
def test_a_focus_is_no_noise(waist, zone, depth):
    along = backscatter(np.full(SHAPE, 200.0), 1, (11, 0.1), rng=0)
    width = waist * np.hypot(1, (np.arange(SHAPE[0]) - depth) / zone)[:, None]
    beam = np.exp(-2 * (np.pi * np.fft.fftfreq(SHAPE[1]) * width) ** 2)
    field = np.fft.ifft(np.fft.fft(along) * beam / np.sqrt((beam**2).mean(axis=1, keepdims=True)))
    assert sst.nakagami(abs(field)).no_echo[max(depth - zone, 0) : depth + zone].mean() < 0.02


def test_filtered_noise_under_time_gain_is_still_noise():
    noise = backscatter(np.full(SHAPE, 200.0), 1, (11, 0.1), rng=1)
    wide = backscatter(np.full(SHAPE, 200.0), 1, (11, 6), rng=0)
    no_echo = sst.nakagami(abs(np.r_[wide[:800], noise[800:]])).no_echo
    assert no_echo[880:].mean() > 0.9 and no_echo[:700].mean() < 0.01


@pytest.mark.parametrize("correction", ["none", "noise", "clipping", "quantisation"])
def test_the_table_and_the_methods_name_only_the_corrections_that_were_made(correction):
    rf = as_kind(echo(), "rf")
    values, kind = {
        "none": (abs(echo()), "envelope"),
        "noise": (rf + 0.2 * np.random.default_rng(0).normal(size=SHAPE), "rf"),
        "clipping": (abs(echo()).clip(max=1.9), "envelope"),
        "quantisation": (np.rint(12 * abs(echo())), "envelope"),
    }[correction]
    table = sst.region_statistics(sst.as_scan(values, kind=kind))
    text = " ".join(describe_regions(table))
    assert table.corrections.item() == correction
    for name, word in {"noise": "noise", "clipping": "clipped", "quantisation": "quantis"}.items():
        assert (word in text) == (name == correction)


def test_info_mentions_clipping(run, tmp_path):
    np.save(tmp_path / "scan.npy", as_kind(echo(), "rf").clip(-1.5, 1.5))
    assert "clipped samples" in run("info", tmp_path / "scan.npy", "--kind", "rf")
