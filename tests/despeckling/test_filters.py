import re

import numpy as np
import pytest
import scenes
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import specklestat as sst
from specklestat.despeckling.bmode import Grain
from specklestat.despeckling.diffusion_filters import srad
from specklestat.despeckling.filters import METHODS
from specklestat.despeckling.quality import choose_measuring_regions, measure_anatomy_lost
from specklestat.signal.samples import Envelope

SHAPE = (160, 128)
BRIGHT = scenes.rounded_square(SHAPE, half=0.25)
SPECKLED = scenes.speckle(1, 14.0 * BRIGHT, SHAPE, (2.5, 2.5))
DIFFUSIONS = METHODS[1:]


def literal_srad(u, q0, steps, time):
    u = u.astype(float)
    for _ in range(steps):
        wide = np.pad(u, 1, mode="edge")
        north, south, west, east = (
            wide[:-2, 1:-1] - u,
            wide[2:, 1:-1] - u,
            wide[1:-1, :-2] - u,
            wide[1:-1, 2:] - u,
        )
        gradient, laplacian = (
            (north**2 + south**2 + west**2 + east**2) / u**2,
            (north + south + west + east) / u,
        )
        q = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
        c = np.pad(
            np.clip(1 / (1 + (q - q0**2) / (q0**2 * (1 + q0**2))), 0, 1), (0, 1), mode="edge"
        )
        u = u + time / 4 * (c[1:, :-1] * south + c[:-1, :-1] * (north + west) + c[:-1, 1:] * east)
    return u


def test_srad_equals_the_literal_version():
    np.testing.assert_allclose(
        srad(Envelope.of(SPECKLED), 30, 0.2, q0=0.4),
        literal_srad(SPECKLED, 0.4, 30, 0.2),
        rtol=1e-3,
    )


@pytest.mark.parametrize(("m", "cell"), [(1, (1, 1)), (1, (12, 3)), (0.6, (3, 3)), (3, (3, 3))])
def test_the_default_gives_the_rms_amplitude_without_bias(m, cell):
    filtered = sst.despeckle(scenes.speckle(m, 20, (600, 300), cell))
    assert float(filtered.mean()) == pytest.approx(10, rel=0.02)
    assert filtered.std() < 0.8


def test_the_default_leaves_no_steps_on_a_slope():
    decibels = 20 * scenes.grid((300, 300))[0]
    filtered = sst.despeckle(scenes.speckle(1, decibels, (300, 300), (2.5, 2.5))).values
    assert np.std(20 * np.log10(filtered) - decibels) < 0.4


def test_the_default_keeps_edges_and_thin_lines():
    decibels = 10.0 * scenes.rounded_square((300, 300))
    decibels[40:44] = 12
    error = (
        20 * np.log10(sst.despeckle(scenes.speckle(1, decibels, (300, 300), (2.5, 2.5))).values)
        - decibels
    )
    assert np.sqrt(np.mean(error**2)) < 1.1 and abs(error[41:43].mean()) < 1.5


@given(st.sampled_from(DIFFUSIONS), st.floats(0.01, 8), st.sampled_from(["linear", "ivus"]))
def test_diffusion_keeps_the_mean_and_the_range_at_any_time_step(method, time, geometry):
    values = SPECKLED[50:110, 20:70].copy()
    values[10:14, :5] = np.nan
    filtered = sst.despeckle(
        sst.as_scan(values, kind="envelope", geometry=geometry),
        method=method,
        steps=3,
        time_step=time,
    )
    assert float(filtered.mean()) == pytest.approx(np.nanmean(values), rel=1e-4)
    assert np.nanmin(values) <= filtered.min() and filtered.max() <= np.nanmax(values)


def test_admss_smooths_blood_and_keeps_tissue():
    maps = np.array([~BRIGHT, BRIGHT])
    for given_maps, kept in ((None, 0.9), (maps, 0.95)):
        filtered = sst.despeckle(SPECKLED, method="admss", maps=given_maps).values
        assert filtered[:25].std() < 0.5 * SPECKLED[:25].std()
        assert filtered[60:100, 40:75].std() > kept * SPECKLED[60:100, 40:75].std()


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    def test_units_are_kept(self, method):
        plain, tiny = (
            sst.despeckle(SPECKLED.astype(float) * scale, method=method) for scale in (1, 2.0**-70)
        )
        assert np.quantile(abs(tiny * 2.0**70 / plain - 1), 0.9) < 0.02
        assert plain[:25].std() < 0.5 * SPECKLED[:25].std()

    def test_zeros_and_masks_do_not_bleed_in(self, method):
        inside = scenes.grid(SHAPE)[1] < 0.8
        zeros = sst.despeckle(SPECKLED * inside, method=method).values
        masked = sst.despeckle(
            np.where(inside, SPECKLED, 50 * SPECKLED), mask=inside, method=method
        ).values
        assert (zeros[~inside] == 0).all() and np.isnan(masked[~inside]).all()
        np.testing.assert_allclose(zeros[inside], masked[inside], rtol=1e-3)
        assert zeros[:30, 99:102].mean() == pytest.approx(0.94, abs=0.2)

    @pytest.mark.parametrize(
        "grade", [lambda g: g.astype(np.uint8), lambda g: g / 255, lambda g: g / 4 - 70]
    )
    def test_pictures_keep_their_levels(self, method, grade):
        grey = np.clip(130 + 4 * 20 * np.log10(SPECKLED), 1, 255).round()
        grey[:, :20] = 0
        picture = grade(grey)
        filtered = sst.despeckle(picture, method=method, kind="bmode").values
        np.testing.assert_array_equal(filtered[:, :20], picture[:, :20].astype(filtered.dtype))
        assert filtered[:, 20:].mean() == pytest.approx(picture[:, 20:].mean(), rel=0.005)
        assert filtered[:25, 20:].std() < 0.6 * picture[:25, 20:].std()

    def test_the_angle_wraps_round(self, method):
        def filtered(turn):
            scan = sst.as_scan(np.roll(SPECKLED, turn, 1), kind="envelope", geometry="ivus")
            return np.roll(sst.despeckle(scan, method=method).values, -turn, 1)

        assert np.mean(abs(filtered(70) / filtered(0) - 1)[:, 56:60]) < 0.04

    def test_a_stack_of_rf_comes_back_as_envelopes_that_statistics_refuse(self, method):
        filtered = sst.despeckle(
            sst.as_scan([scenes.rf((256, 48), seed) for seed in (0, 1)]), method=method
        )
        assert (filtered.kind, filtered.shape) == ("envelope", (2, 256, 48)) and filtered.min() > 0
        for statistic in (
            sst.nakagami,
            sst.region_statistics,
            lambda x: sst.fit_distribution(x, "k"),
        ):
            with pytest.raises(sst.InputError, match="despeckled"):
                statistic(filtered)


def test_the_command(run, tmp_path):
    np.save(tmp_path / "scan.npy", SPECKLED)
    printed = run("despeckle", tmp_path / "scan.npy", "-o", tmp_path)
    assert "equivalent number of looks" in printed and "contrast-to-noise ratio" in printed
    np.testing.assert_allclose(
        sst.read(tmp_path / "despeckled.nc"), sst.despeckle(SPECKLED), rtol=1e-5
    )
    assert "despeckled" in run("map", tmp_path / "despeckled.nc", "-o", tmp_path / "maps", status=1)


def picture(decibels, cell, shape=(300, 300)):
    levels = 20 * np.log10(scenes.speckle(1, decibels, shape, cell)) + 2.507
    return np.clip(120 + 3 * levels, 1, 255).round().astype(np.uint8)


@pytest.mark.parametrize("cell", [(2, 2), (3, 7)])
def test_a_pictures_grain_is_measured_under_its_anatomy(cell):
    grain = Grain.of(picture(12 * np.sin(9 * scenes.grid((300, 300))[0]), cell).astype(float))
    assert grain.deviation == pytest.approx(3 * 5.57, rel=0.1)
    assert grain.size[1] / grain.size[0] == pytest.approx(cell[1] / cell[0], rel=0.15)


def test_a_picture_keeps_a_thin_leaflet_and_a_small_vessel():
    decibels = np.zeros((300, 300))
    decibels[100:106, 100:160], decibels[200:214, 200:214] = 18, -18
    filtered = sst.despeckle(picture(decibels, (2.5, 3.5))).values
    assert filtered[102:104, 110:150].mean() > 120 + 0.75 * 54
    assert filtered[204:210, 204:210].mean() < 120 - 0.75 * 54
    assert filtered[:80].std() < 3


def test_a_real_bmode_image_keeps_its_anatomy(data):
    scan = sst.read(data / "aul/test/malignant-283.jpg")
    before, after = (np.squeeze(each.values) * 1.0 for each in (scan, sst.despeckle(scan)))
    assert measure_anatomy_lost(before, after) < 3


def test_the_layers_of_a_real_artery_wall_are_kept(data):
    scan = sst.read(data / "ivus/rfEnv.mat")
    columns = np.arange(166, 190)
    bright = np.rint(np.interp(columns, [166, 175, 190], [76, 58, 42])).astype(int)

    def contrast(image):
        """Return the level of a bright layer above that of the dark layer behind it, in dB."""
        layers = [
            image.values[bright[:, None] + np.arange(-2, 3) + lag, columns[:, None]]
            for lag in (0, 22)
        ]
        return 10 * np.log10(np.mean(layers[0] ** 2) / np.mean(layers[1] ** 2))

    assert contrast(sst.despeckle(scan)) > 0.6 * contrast(scan) > 3


def test_a_layer_little_thicker_than_a_cell_is_kept():
    z, x = np.mgrid[:300, :300]
    distance = abs((z + 0.5 * x) % 50 - 25)
    filtered = sst.despeckle(scenes.speckle(1, -9.0 * (distance < 4), z.shape, (4, 4))).values
    assert 20 * np.log10(filtered[distance > 10].mean() / filtered[distance < 2].mean()) > 4


def test_every_method_is_scored_on_the_same_speckled_tiles(run, tmp_path):
    grey = picture(10 * scenes.rounded_square((300, 300)), (2, 2))
    grey[:, :60], grey[130:190, 130:190] = 30, 0  # a banner, and a cyst that is clipped to black
    tiles = choose_measuring_regions(grey * 1.0)
    assert min(grey[tiles == label].std() for label in (1, 2)) > 12
    pages = [Image.fromarray(grey), Image.fromarray(0 * grey)]
    pages[0].save(tmp_path / "scan.tif", save_all=True, append_images=pages[1:])
    printed = [
        run("despeckle", tmp_path / "scan.tif", "-o", tmp_path / method, "--method", method)
        for method in ("nonlocal", "srad")
    ]
    first, second = (re.search(r"noise ratio +(\S+)", text)[1] for text in printed)
    assert first == second
    filtered = sst.despeckle(grey).values.round()
    np.testing.assert_allclose(Image.open(tmp_path / "nonlocal/result.png"), filtered, atol=1)
    stack = tifffile.imread(tmp_path / "nonlocal/result.tif")
    np.testing.assert_allclose(stack, [filtered, 0 * grey], atol=1)
