"""Known attenuation and backscatter come back, and what cannot be measured is refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from threadpoolctl import threadpool_info, threadpool_limits

import specklestat as sst
from specklestat.simulate.propagation import Beam, pulse_echo

SHAPE, FS, CARRIER = (1600, 144), 20e6, 4e6
BEAM = Beam(fs=FS, frequency=CARRIER, focus=30, focal_zone=20, width=1.5)
DOWN, ACROSS = np.meshgrid(*(np.linspace(0, 1, n) for n in SHAPE), indexing="ij")
SPOT, CORE = (np.hypot(DOWN - 0.5, ACROSS - 0.5) < radius for radius in (0.25, 0.17))
BOX = (abs(DOWN - 0.6) < 0.25) & (abs(ACROSS - 0.5) < 0.35)
KNOWN = {"reference_attenuation": 0.5, "frequency": CARRIER}


def echo(attenuation=0.5, decibels=0.0, exponent=0.0, seed=0, noise=1e-4, beam=BEAM, power=1.0):
    rng, ones = np.random.default_rng(seed), np.ones(SHAPE)
    scatterers = rng.standard_normal(SHAPE) * 10 ** (decibels / 20)
    rf = pulse_echo(scatterers, attenuation * ones, exponent * ones, beam, power)
    return (rf + noise * rng.standard_normal(SHAPE)) * 10**DOWN


def scan(rf, **facts):
    return sst.as_scan(rf, **{"kind": "rf", "fs": FS, "pitch": 0.3} | facts)


def mean(result, name="attenuation", where=BOX):
    return np.nanmean(result[name].values[where])


@pytest.fixture(scope="module")
def reference():
    return np.array([echo(seed=100 + n) for n in range(3)])


@pytest.fixture(scope="module")
def phantom(reference):
    return sst.ReferencePhantom.of(scan(reference))


@pytest.fixture(scope="module")
def tissue():
    return echo(0.8, 5, -1)


@settings(max_examples=6)
@given(st.floats(0.2, 1.0), st.floats(-10, 15), st.floats(-2.5, 1))
def test_a_uniform_tissue_comes_back(phantom, attenuation, decibels, exponent):
    found = sst.spectral(scan(echo(attenuation, decibels, exponent)), phantom, **KNOWN)
    assert mean(found) == pytest.approx(attenuation, abs=0.03)
    assert mean(found, "backscatter") == pytest.approx(decibels, abs=0.8)
    assert mean(found, "backscatter_exponent_relative") == pytest.approx(exponent, abs=0.25)


@pytest.mark.parametrize("power", [0.95, 1.2, 1.5])
def test_attenuation_that_follows_a_power_law(phantom, power):
    liver = scan(echo(0.7, 3, -1, power=power))
    for megahertz in (3, 4):
        options = KNOWN | {"frequency": megahertz}
        row = sst.spectral_statistics(liver, phantom, BOX, **options).iloc[0]
        assert row.attenuation == pytest.approx(0.7 * (megahertz / 4) ** (power - 1), abs=0.04)
        assert row.backscatter == pytest.approx(3 - 10 * np.log10(megahertz / 4), abs=1.2)
        assert row.attenuation_exponent_low < power < row.attenuation_exponent_high
        assert row.attenuation_exponent == pytest.approx(power, abs=0.06)
        # The interval reaches the exponent of 1 that a trend of backscatter would leave.
        assert 0.75 < row.attenuation_exponent_low < 1.1


def test_a_trend_of_backscatter_is_in_the_interval_unless_the_exponent_rules_it_out(phantom):
    brightening = scan(echo(0.7, 2 * DOWN))
    free, fixed = (
        sst.spectral_statistics(brightening, phantom, BOX, **KNOWN, attenuation_exponent=p).iloc[0]
        for p in (None, 1)
    )
    assert free.attenuation_low < 0.7 < free.attenuation_high
    assert fixed.attenuation_low < 0.7 < fixed.attenuation_high < fixed.attenuation_low + 0.1


@pytest.mark.parametrize("decibels", [-6, 5])
def test_errors_hold_a_steady_change_of_backscatter_that_reads_as_an_exponent(phantom, decibels):
    graded = scan(echo(0.7, decibels * DOWN))
    found = sst.spectral(graded, phantom, **KNOWN)
    assert 0.04 < abs(mean(found) - 0.7) < 1.96 * mean(found, "attenuation_se")
    row = sst.spectral_statistics(graded, phantom, BOX, **KNOWN).iloc[0]
    assert row.attenuation_low < 0.7 < row.attenuation_high
    assert row.backscatter_low < 0.6 * decibels < row.backscatter_high


def test_the_wall_has_an_attenuation_exponent_of_its_own(phantom):
    wall = DOWN < 0.25
    rf = echo(np.where(wall, 1.2, 0.6), 6 * wall, power=np.where(wall, 1.0, 1.4))
    found = sst.spectral(scan(rf), phantom, **KNOWN)
    assert mean(found) == pytest.approx(0.6, abs=0.04)
    assert mean(found, "backscatter") == pytest.approx(0, abs=1.5)
    assert mean(found, "attenuation_exponent", DOWN < 0.15) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", ["joint", "log-difference"])
def test_stated_attenuation_exponents(method):
    steep = scan([echo(0.2 * 4**0.5, seed=n, power=1.5) for n in (100, 101)])
    options = {"reference_attenuation": 0.2, "reference_attenuation_exponent": 1.5}
    options |= {"attenuation_exponent": 1.2, "attenuation_method": method}
    found = sst.spectral(scan(echo(0.7, power=1.2)), steep, **KNOWN | options)
    assert mean(found) == pytest.approx(0.7, abs=0.04)
    assert "attenuation_exponent" not in found


def test_the_sides_are_left_out_where_the_phantom_shows_a_cut_aperture(reference, tissue):
    gain = np.interp(np.arange(SHAPE[1]), [0, 14, SHAPE[1] - 15, SHAPE[1] - 1], [0.4, 1, 1, 0.4])
    labels = np.where(BOX, 1, 0)
    labels[400:1200, -8:] = 2
    own, theirs = scan(tissue * gain), sst.ReferencePhantom.of(scan(reference * gain))
    middle, side = sst.spectral_statistics(own, theirs, labels, **KNOWN).itertuples()
    assert middle.backscatter == pytest.approx(5, abs=0.7)
    assert middle.m_relative == pytest.approx(1, abs=0.04)
    assert np.isnan(side.backscatter) and "aperture is cut" in side.spectral_reason
    cropped = sst.spectral(own.isel(line=slice(60, None)), theirs, **KNOWN).backscatter[800]
    assert np.isfinite(cropped[:60]).all() and np.isnan(cropped[-8:]).all()


def test_an_array_that_is_shorter_than_the_phantom(phantom, tissue):
    shallow = sst.spectral(scan(tissue[:-300]), phantom, **KNOWN)
    assert mean(shallow, "backscatter", BOX[:-300]) == pytest.approx(5, abs=0.8)
    with pytest.raises(sst.InputError, match="top may have been cropped"):
        sst.spectral(scan(tissue[300:]), phantom, **KNOWN)


def test_the_interval_allows_for_a_thin_layer_that_was_cropped_off(phantom):
    rf = scan(echo(np.where(DOWN < 0.07, 1.4, 0.6))).isel(depth=slice(112, None))
    row = sst.spectral_statistics(rf, phantom, BOX[112:], **KNOWN).iloc[0]
    assert row.backscatter_low < 0 < row.backscatter_high


def test_a_phantom_whose_file_states_another_focus(reference, tissue, tmp_path):
    def saved(rf, focus):
        np.savez(tmp_path / "scan.npz", rf=rf, fs=FS, focal_depth=focus)
        return sst.read(tmp_path / "scan.npz", kind="rf", axes="depth, line")

    own = saved(tissue, 0.03)
    assert mean(sst.spectral(own, saved(reference[0], 30), **KNOWN)) == pytest.approx(0.8, abs=0.05)
    with pytest.raises(sst.InputError, match=r"focal depth \(30 mm and 45 mm\)"):
        sst.spectral(own, saved(reference[0], 0.045), **KNOWN)


def test_units_are_those_of_the_cf_conventions(phantom, tissue):
    stated = {"reference_backscatter": 2e-3, "reference_exponent": 3.5}
    found = sst.spectral(scan(tissue), phantom, **KNOWN, **stated)
    units = {each.units for each in found.data_vars.values() if "units" in each.attrs}
    assert units == {"1", "MHz-1", "cm-1 MHz-1", "cm-1 sr-1", "um"}
    assert "dB/cm/MHz" in found.attenuation.long_name


@pytest.mark.parametrize("decibels", [-8, 8])
def test_brightness_is_not_attenuation(phantom, decibels):
    found = sst.spectral(scan(echo(0.6, decibels * SPOT)), phantom, **KNOWN)
    assert np.nanquantile(abs(found.attenuation - 0.6), 0.95) < 0.08
    assert mean(found, "backscatter", CORE) == pytest.approx(decibels, abs=1)


def test_an_absorbing_lesion_is_found_and_casts_no_shadow(phantom):
    found = sst.spectral(scan(echo(0.4 + 0.5 * SPOT)), phantom, **KNOWN)
    behind = (DOWN > 0.82) & (abs(ACROSS - 0.5) < 0.15)
    assert mean(found, where=CORE) == pytest.approx(0.9, abs=0.08)
    assert mean(found, "backscatter", behind) == pytest.approx(0, abs=1)


def test_the_loss_in_the_wall_counts(phantom):
    wall = DOWN < 0.25
    found = sst.spectral(scan(echo(np.where(wall, 1.2, 0.6), 6 * wall)), phantom, **KNOWN)
    assert mean(found, "backscatter") == pytest.approx(0, abs=1.5)  # 7 dB were lost in it


def test_vessels_reflectors_and_a_void_do_not_bias(phantom):
    decibels = np.where(np.hypot(DOWN - 0.7, (ACROSS - 0.4) / 2) < 0.04, -35.0, 0)
    decibels[600:900:70, 50:110:25] = 40
    decibels[300:, :24] = -120
    found = sst.spectral(scan(echo(0.7, decibels)), phantom, **KNOWN)
    assert mean(found) == pytest.approx(0.7, abs=0.03)
    assert np.isnan(found.attenuation[600:, 10]).all() and np.isnan(found.backscatter[1120, 57])


@pytest.mark.parametrize("filtered", [False, True])
def test_the_band_stays_above_the_noise(filtered):
    def noisy(attenuation, seed):
        noise = 3e-3 * np.random.default_rng(seed).standard_normal(SHAPE) * 10**DOWN
        receiver = signal.butter(4, [2e6, 6e6], "band", fs=FS, output="sos")
        noise = signal.sosfilt(receiver, noise, axis=0) if filtered else noise
        return echo(attenuation, seed=seed + 50) + noise

    found = sst.spectral(scan(noisy(1.0, 0)), scan([noisy(0.5, 1), noisy(0.5, 2)]), **KNOWN)
    assert mean(found) == pytest.approx(1.0, abs=0.05)
    assert np.isnan(found.attenuation[-40]).all()


@pytest.mark.parametrize("method", ["spectral-difference", "log-difference", "regularised"])
def test_the_usual_methods(phantom, tissue, method):
    options = KNOWN | {"attenuation_method": method}
    row = sst.spectral_statistics(scan(tissue), phantom, BOX, **options).iloc[0]
    assert row.attenuation_low < 0.8 < row.attenuation_high < row.attenuation_low + 0.2
    assert row.backscatter == pytest.approx(5, abs=2)


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_the_unit_of_the_samples_does_not_matter(reference, phantom, tissue, unit):
    found = sst.spectral(scan(tissue * unit), scan(reference * unit), **KNOWN)
    wanted = sst.spectral(scan(tissue), phantom, **KNOWN)
    np.testing.assert_allclose(found.attenuation, wanted.attenuation, atol=1e-3)


def test_the_limit_on_blas_threads_is_lifted_again(phantom, tissue):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        sst.spectral(scan([tissue] * 3), phantom, **KNOWN)
        assert threadpool_info() == before


def test_iq_gives_what_rf_does(reference, phantom, tissue):
    def demodulated(rf):
        carrier = np.exp(-2j * np.pi * 3.8e6 / FS * np.arange(SHAPE[0]))[:, None]
        iq = (signal.hilbert(rf, axis=-2) * carrier)[..., ::3, :]
        return scan(iq, kind="iq", fs=FS / 3, demodulation_frequency="3.8 MHz")

    own, theirs = demodulated(tissue), demodulated(reference)
    found, wanted = sst.spectral(own, theirs, **KNOWN), sst.spectral(scan(tissue), phantom, **KNOWN)
    for name, slack in (("attenuation", 0.01), ("backscatter", 0.4)):
        assert mean(found, name, BOX[::3]) == pytest.approx(mean(wanted, name), abs=slack)
    with pytest.raises(sst.InputError, match="complex conjugate"):
        sst.spectral(own.conj(), theirs.conj(), **KNOWN)
    with pytest.raises(sst.InputError, match="demodulation_frequency="):
        sst.spectral(scan(own.values, kind="iq"))


def test_each_frames_recorded_gain_is_undone(reference, tissue):
    gains = np.outer([25, -10], DOWN[:, 0] ** 2)
    own = scan(tissue * 10 ** (gains[..., None] / 20))
    own.coords["gain_db"] = ("frame", "depth"), gains
    theirs = scan(reference).assign_coords(gain_db=("depth", np.zeros(SHAPE[0])))
    found = sst.spectral(own, theirs, **KNOWN)
    assert [mean(found.isel(frame=n)) for n in (0, 1)] == pytest.approx([0.8, 0.8], abs=0.03)
    with pytest.raises(sst.InputError, match="only the scan has one recorded"):
        sst.spectral(own, scan(reference), **KNOWN)


def test_a_phantoms_wires_and_uncoupled_frames_are_left_out(reference, tissue):
    wires = np.zeros(SHAPE)
    wires[700:1400:100, 70] = 45
    spoilt = [0 * tissue, *reference, echo(decibels=wires, seed=9), echo(decibels=-20, seed=10)]
    found = sst.spectral(scan(tissue), scan(spoilt), **KNOWN)
    assert mean(found) == pytest.approx(0.8, abs=0.02)
    assert mean(found, "backscatter") == pytest.approx(5, abs=0.5)


def test_a_known_phantom_gives_absolute_values(phantom, tissue, tmp_path):
    stated = {"reference_backscatter": 2e-3, "reference_exponent": 3.5}
    row = sst.spectral_statistics(scan(tissue), phantom, BOX, **KNOWN, **stated).iloc[0]
    assert row.backscatter_coefficient_low < 2e-3 * 10**0.5 < row.backscatter_coefficient_high
    assert row.backscatter_exponent == pytest.approx(2.5, abs=0.2)
    band = np.linspace(*phantom.spectra.typical_band, 100)
    slope, intercept = np.polyfit(band, 10 * np.log10(2e-3 * (band / 4) ** 2.5) + 5, 1)
    assert row.spectral_slope == pytest.approx(slope, abs=0.25)
    assert row.spectral_intercept == pytest.approx(intercept, abs=0.7)
    assert row.midband_fit == pytest.approx(intercept + slope * band.mean(), abs=0.7)
    assert 0 < row.hscan_low < row.hscan < row.hscan_high
    lines = [f"{f};{2e-3 * (f / 4) ** 3.5}".replace(".", ",") for f in (1.0, 3.0, 9.0)]
    (table := tmp_path / "sheet.csv").write_text("\n".join(["Frequency (MHz);BSC", *lines]))
    again = sst.spectral_statistics(scan(tissue), phantom, BOX, **KNOWN, reference_table=table)
    assert again.backscatter_coefficient[0] == pytest.approx(row.backscatter_coefficient)


@pytest.mark.parametrize("diameter", [120, 200])
def test_the_size_of_gaussian_scatterers(phantom, diameter):
    wavenumber = 2 * np.pi * np.fft.rfftfreq(2 * SHAPE[0], 1e6 / FS)[:, None] / 1540  # per um
    form = np.exp(-0.827 * (wavenumber * diameter / 2) ** 2 / 2)
    rf = np.fft.irfft(np.fft.rfft(echo(0.7), 2 * SHAPE[0], 0) * form, axis=0)[: SHAPE[0]]
    stated = {"reference_backscatter": 1e-3, "reference_exponent": 4}
    row = sst.spectral_statistics(scan(rf), phantom, BOX, **KNOWN, **stated).iloc[0]
    assert row.scatterer_diameter == pytest.approx(diameter, abs=4)
    assert row.scatterer_diameter_low < diameter < row.scatterer_diameter_high
    assert row.attenuation == pytest.approx(0.7, abs=0.03)


def test_a_scan_that_starts_deep_needs_the_loss_above(phantom, tissue):
    cropped = scan(tissue).isel(depth=slice(430, None))
    found = sst.spectral(cropped, phantom, **KNOWN)
    assert mean(found, where=BOX[430:]) == pytest.approx(0.8, abs=0.03)
    assert np.isnan(found.backscatter).all()
    assert (
        "attenuation_above="
        in sst.spectral_statistics(cropped, phantom, **KNOWN).spectral_reason[0]
    )
    found = sst.spectral(cropped, phantom, **KNOWN, attenuation_above=0.8)
    assert mean(found, "backscatter", BOX[430:]) == pytest.approx(5, abs=0.7)


def test_regions_of_a_stack(phantom, tissue):
    labels = np.where(BOX, 1, 0)
    labels[200:300] = 2
    table = sst.spectral_statistics(scan([tissue, 0 * tissue]), phantom, labels, **KNOWN)
    box, thin = table.iloc[0], table.iloc[1]
    assert box.attenuation_low < 0.8 < box.attenuation_high < box.attenuation_low + 0.2
    assert box.m_relative_low < 1 < box.m_relative_high
    assert abs(box.inverse_alpha_difference) < 0.1
    assert np.isnan(thin.attenuation) and "too short for a slope" in thin.spectral_reason
    assert thin.backscatter == pytest.approx(5, abs=1)
    assert table.attenuation[2:].isna().all() and table.reason[2:].str.len().all()


def test_without_a_phantom_there_is_only_what_depends_on_the_scanner():
    low, high = (sst.spectral(scan(echo(0, 0, n)), frequency=CARRIER) for n in (0, 3))
    assert "attenuation" not in low and "scanner" in low.hscan_scanner.long_name
    assert mean(low, "mean_frequency_scanner") == pytest.approx(4.1, abs=0.1)
    assert mean(high, "hscan_scanner") > mean(low, "hscan_scanner") + 0.05
    row = sst.spectral_statistics(scan(echo(0)), roi=BOX).iloc[0]
    assert 4 < row.mean_frequency_scanner_low < row.mean_frequency_scanner_high < 4.25


@pytest.mark.parametrize(
    ("changed", "options", "message"),
    [
        (sst.envelope, {}, "is an envelope.*Export RF or IQ"),
        (lambda s: scan(abs(s.values), kind="bmode"), {}, "B-mode image.*Export RF or IQ"),
        (lambda s: s.values, {}, "sampling rate is unknown"),
        (lambda s: scan(s.values, fs=25e6), {}, r"sampling rate \(25 MHz and 20 MHz\)"),
        (lambda s: scan(s.values, probe_radius=50), {}, r"geometry \(convex and linear\)"),
        (lambda s: scan(s.values, start_depth=5), {}, "phantom reaches from 0.0 to 61.6 mm"),
        (lambda s: s[:200], {}, "too short for a slope"),
        (lambda _: scan(echo(beam=Beam(fs=FS, frequency=2e6))), {}, "frequencies"),
        (lambda s: s * 300, {}, "dB above the phantom's"),
        (lambda s: s / 300, {}, "dB below the phantom's"),
        (scan, {"attenuation_exponent": 0}, "between 0.5 and 2.5"),
        (scan, {"reference_attenuation": None}, "reference_attenuation="),
        (scan, {"reference_attenuation": 50}, "dB/cm/MHz"),
        (scan, {"frequency": "9 MHz"}, "usable from"),
        (scan, {"reference_backscatter": 1e-3}, "three numbers"),
        (scan, {"reference_backscatter": -30, "reference_exponent": 3}, "not in dB"),
        (scan, {"reference_table": [[6, 1e-3], [9, 2e-3]]}, "must cover"),
        (scan, {"attenuation_window": 10}, "no window"),
    ],
)
def test_bad_input(phantom, tissue, changed, options, message):
    with pytest.raises(sst.InputError, match=message):
        sst.spectral(changed(scan(tissue)), phantom, **KNOWN | options)


def test_a_loss_put_on_a_real_phantom_comes_back(data):
    rf = sst.read(data / "ultrasonix" / "phant1.rf").isel(frame=0).values[:1500, 16:-16]
    own, theirs = (scan(half, fs=40e6, pitch=0.15) for half in np.array_split(rf * 1.0, 2, axis=1))
    # 0.3 dB/cm/MHz, by a Fourier sum whose terms fade with depth.
    samples, cycles = np.arange(1500)[:, None], np.fft.rfftfreq(3000)
    loss = 2 * 0.3 * (samples * 0.077 / 40) * (cycles * 40)
    fading = np.exp(2j * np.pi * samples * cycles) * 10 ** (-loss / 20)
    lossy = own.copy(data=(fading @ np.fft.rfft(own - own.mean("depth"), 3000, 0)).real / 1500)
    before, after = (
        float(sst.spectral(each, theirs, reference_attenuation=0.5).attenuation[450:1400].median())
        for each in (own, lossy)
    )
    assert after - before == pytest.approx(0.3, abs=0.04)
