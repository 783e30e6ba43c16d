"""Lesion features on images whose right values are known."""

import numpy as np
import pandas as pd
import pytest
import scenes
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import specklestat as sst
from specklestat.lesions.features.texture import (
    estimate_fractal_dimension,
    estimate_lacunarity,
    measure_texture,
)
from specklestat.lesions.features.tissue_mask import TissueMask
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.geometry import Geometry

SHAPE = ["depth_to_width", "solidity", "circularity", "margin_roughness"]
COUNTS = ["lobulations", "corners"]
ECHO = ["echogenicity", "rim_echo", "halo", "posterior_echo", "margin_sharpness"]
ECHO += ["spiculation", "layering"]
TEXTURE = ["level_skewness", "level_kurtosis", "level_entropy", "glcm_contrast"]
TEXTURE += ["glcm_correlation", "glcm_inverse_difference"]
ROWS, COLUMNS = np.indices((240, 280))
PLANE = (COLUMNS - 135) + 1j * (ROWS - 100)
examples = settings(max_examples=4)


def ellipse(points=PLANE, long=45, short=30, degrees=0):
    turned = points * np.exp(-1j * np.radians(degrees))
    return np.hypot(turned.real / long, turned.imag / short) < 1


def star(lobes, height=0.25, stretch=1):
    points = PLANE.real / stretch + 1j * PLANE.imag
    return abs(points) < 40 * (1 + height * np.cos(lobes * np.angle(points) + 0.4))


def draw(mask, contrast=-50, blur=1, added=0, seed=0):
    speckle = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=mask.shape), 1.5)
    return 120 + ndimage.gaussian_filter(contrast * mask + added + 0.0, blur) + 50 * speckle


def measure(levels, mask, **facts):
    scan = amend_facts(sst.as_scan(levels, kind="bmode", **facts), converted=True)
    return sst.lesion_table(scan, mask).iloc[0]


def assert_same(first, second, names, tolerance):
    assert first[names].to_dict() == pytest.approx(second[names].to_dict(), abs=tolerance)


@st.composite
def lesions(draw_value):
    mask = star(draw_value(st.integers(2, 6)), draw_value(st.floats(0.1, 0.3)), stretch=1.2)
    behind = (abs(PLANE.real) < 40) & (PLANE.imag > 0) & ~mask
    added, seed = draw_value(st.integers(-30, 30)) * behind, draw_value(st.integers(0, 99))
    return draw(mask, draw_value(st.sampled_from([-50, -25, 30])), 2, added, seed), mask


class TestInvariance:
    @examples
    @given(lesions())
    def test_a_flip_changes_nothing(self, lesion):
        levels, mask = lesion
        plain, flipped = measure(levels, mask), measure(levels[:, ::-1], mask[:, ::-1])
        assert_same(plain, flipped, [*SHAPE, *ECHO, *TEXTURE, "short_axis_pixels"], 0.005)
        assert_same(plain, flipped, [*COUNTS, "orientation_deg"], 0.05)

    @examples
    @given(lesions(), st.floats(0.5, 1.1), st.floats(0, 20))
    def test_gain_and_dynamic_range_change_nothing(self, lesion, factor, offset):
        levels, mask = lesion
        changed = measure(factor * levels + offset, mask)
        assert_same(measure(levels, mask), changed, [*ECHO, *TEXTURE], 0.005)

    @examples
    @given(lesions(), st.sampled_from([0.75, 1.5, 2]))
    def test_a_zoom_changes_little(self, lesion, factor):
        levels, mask = lesion
        zoomed, larger = (ndimage.zoom(each + 0.0, factor, order=3) for each in (levels, mask))
        plain = measure(levels, mask, pitch=0.1, sample_spacing=0.1)
        changed = measure(zoomed, larger > 0.5, pitch=0.1 / factor, sample_spacing=0.1 / factor)
        assert_same(plain, changed, [*SHAPE, "glcm_correlation"], 0.03)
        assert changed[ECHO].to_dict() == pytest.approx(plain[ECHO].to_dict(), rel=0.1, abs=0.05)
        assert_same(plain, changed, [*COUNTS, "diameter_mm", "short_axis_mm"], 0.3)


class TestShape:
    @pytest.mark.parametrize(
        "probe",
        [{"pitch": 0.3}, {"probe_radius": 20, "sector_angle": 80}],
        ids=["linear", "convex"],
    )
    def test_an_ellipse_on_an_uneven_grid_has_its_true_axes(self, probe):
        scan = sst.as_scan(scenes.speckle(), kind="envelope", sample_spacing=0.1, **probe)
        x, z = Geometry.of(scan).positions(*np.indices(scan.shape))
        beam = np.degrees(np.arctan2(20, 35 + 20)) if "sector_angle" in probe else 0
        mask = ellipse(x - 20 + 1j * (z - 35), 10, 5, degrees=25 - beam)
        row = sst.lesion_table(scan, mask).iloc[0]
        assert (row.diameter_mm, row.short_axis_mm) == pytest.approx((20, 10), abs=0.3)
        assert row.orientation_deg == pytest.approx(25, abs=1)
        sine, cosine = np.sin(np.radians(25)), np.cos(np.radians(25))
        ratio = np.hypot(10 * sine, 5 * cosine) / np.hypot(10 * cosine, 5 * sine)
        assert row.depth_to_width == pytest.approx(ratio, abs=0.02)
        assert row.circularity == pytest.approx(0.841, abs=0.015)  # by Ramanujan's perimeter
        assert row.solidity > 0.995 and row.lobulations < 0.3

    @pytest.mark.parametrize("lobes", [4, 7])
    def test_lobes_are_counted(self, lobes):
        row = measure(draw(star(lobes)), star(lobes))
        assert row.lobulations == pytest.approx(lobes, abs=0.1) and row.solidity < 0.9

    def test_a_square_has_four_corners_and_a_disc_has_none(self):
        square, disc = (abs(PLANE.real) < 35) & (abs(PLANE.imag) < 35), abs(PLANE) < 40
        assert measure(draw(square), square).corners == pytest.approx(4, abs=0.1)
        row = measure(draw(disc), disc)
        assert (row.corners, row.margin_roughness) == pytest.approx((0, 0), abs=0.005)

    def test_without_proportions_only_what_needs_none_is_given(self):
        table = sst.lesion_table(sst.as_scan(draw(ellipse()), kind="bmode"), ellipse())
        assert table[["solidity", *ECHO]].notna().all(axis=None)
        assert not {"depth_to_width", "short_axis_mm", "core_m", "posterior_db"} & set(table)


class TestEcho:
    def test_each_feature_follows_what_it_is_named_for(self):
        mask = ellipse()
        plain = measure(draw(mask), mask)
        assert plain.echogenicity < -1 and measure(draw(mask, 50), mask).echogenicity > 1
        assert (plain.halo, plain.posterior_echo) == pytest.approx((0, 0), abs=0.15)
        assert measure(draw(mask, blur=6), mask).margin_sharpness < plain.margin_sharpness / 2
        behind = (abs(PLANE.real) < 45) & (PLANE.imag > 0) & ~mask
        ring = ellipse(long=60, short=45) & ~mask
        for name, area in {"posterior_echo": behind, "halo": ring}.items():
            assert measure(draw(mask, added=30 * area), mask)[name] > 0.5
            assert measure(draw(mask, added=-30 * area), mask)[name] < -0.5
        spokes = 25 * np.sin(20 * np.angle(PLANE)) * ~mask
        assert measure(draw(mask, added=spokes), mask).spiculation > plain.spiculation + 0.2
        layers = 25 * np.sin(ROWS / 2) * mask
        assert measure(draw(mask, added=layers), mask).layering > plain.layering + 0.2

    def test_attenuation_with_depth_is_no_shadow(self):
        row = measure(draw(ellipse(), added=-0.3 * ROWS), ellipse())
        assert row.posterior_echo == pytest.approx(0, abs=0.15)

    def test_a_shadow_follows_the_beams_of_a_convex_probe(self):
        facts = {"kind": "envelope", "sample_spacing": 0.1, "probe_radius": 20, "sector_angle": 80}
        x, z = Geometry.of(sst.as_scan(scenes.speckle(), **facts)).positions(
            *np.indices((720, 240))
        )
        mask = ellipse(x - 24 + 1j * (z - 30), 8, 8)
        scan = sst.as_scan(scenes.speckle(1, -8.0 * (mask.cumsum(axis=0) > 0)), **facts)
        assert sst.lesion_table(scan, mask).posterior_db.item() == pytest.approx(-8, abs=1)

    def test_the_apex_of_a_fan_is_found_and_a_rectangle_has_none(self):
        from_apex = (COLUMNS - 140) + 1j * (ROWS + 40)
        fan = (abs(np.angle(from_apex / 1j)) < 0.5) & (abs(from_apex) > 60) & (abs(from_apex) < 270)
        row, column = TissueMask.of(draw(fan, 0) * fan).find_apex()
        assert row == pytest.approx(-40, abs=20) and column == pytest.approx(140, abs=4)
        assert TissueMask.of(draw(fan, 0)).find_apex() is None
        for dark in (COLUMNS < 105, COLUMNS > 175):  # Only one side of the fan is left.
            row, column = TissueMask.of(draw(fan, 0) * (fan & ~dark)).find_apex()
            assert (row, column) == pytest.approx((-40, 140), abs=15)

    def test_calipers_and_doppler_are_left_out(self, tmp_path):
        mask = ellipse()
        clean = np.dstack([draw(mask, -60) * tint for tint in (0.92, 0.96, 1)]).astype(np.uint8)
        marked = clean.copy()
        marked[100, 100:121] = marked[90:111, 110] = 255
        marked[abs(PLANE - 15) < 9] = marked[abs(PLANE - 45j) < 7] = 255, 160, 0
        rows = []
        for name, colours in {"clean.png": clean, "marked.png": marked}.items():
            Image.fromarray(colours).save(tmp_path / name)
            rows.append(sst.lesion_table(sst.read(tmp_path / name), mask).iloc[0])
        assert_same(*rows, [*ECHO, "level_skewness"], 0.1)
        grey = sst.read(tmp_path / "marked.png").values
        tissue = TissueMask.of(grey.astype(np.float32)).crop(np.s_[:, :])
        assert not tissue[(marked != clean).any(axis=2)].any() and tissue[mask].mean() > 0.8
        assert rows[1].level_mean == pytest.approx(grey[tissue & mask].mean())

    @pytest.mark.parametrize("cell", [(1, 1), (4, 1.5)])
    def test_speckle_as_fine_as_the_pixels_is_no_annotation(self, cell):
        decibels = 20 * np.log10(scenes.speckle(1, -15.0 * ellipse(), ROWS.shape, cell))
        grey = np.clip(np.rint(255 * (1 + (decibels - 10) / 40)), 0, 255)
        assert TissueMask.of(grey).crop(np.s_[40:160, 60:210]).mean() > 0.97

    def test_another_lesion_is_not_part_of_the_surroundings(self):
        mask, other = ellipse(), ellipse(PLANE - 52j, 40, 16)
        row = measure(draw(mask, added=-60 * other), mask + 2 * other)
        assert row.posterior_echo == pytest.approx(0, abs=0.2)


class TestTexture:
    def test_it_equals_that_of_mirp(self):
        rows, columns = np.indices((60, 80))
        waves = 40 * np.sin(rows / 3) * np.cos(columns / 5)
        image = 60 + waves + (rows * rows * 7 + columns * 13 + rows * columns) % 41 + rows
        mask = ((rows - 30) / 20) ** 2 + ((columns - 38) / 31) ** 2 < 1
        mirp = {  # version 2.7.0, as in benchmarks/lesion_features.py
            "level_mean": 109.809819,
            "level_sd": 25.1852877,
            "level_skewness": -0.108033202,
            "level_kurtosis": -0.545251273,
            "level_entropy": 4.60213485,
            "glcm_contrast": 19.2854283,
            "glcm_correlation": 0.734123581,
            "glcm_inverse_difference": 0.339202954,
        }
        assert measure(image.astype(np.uint8), mask)[list(mirp)].to_dict() == pytest.approx(mirp)

    def test_a_uniform_region_has_no_histogram(self):
        assert measure_texture(np.full((9, 9), 7.0)) == {"level_mean": 7, "level_sd": 0}

    def test_fractal_dimensions_of_a_plane_a_brownian_surface_and_noise(self):
        noise = np.random.default_rng(0).normal(size=(300, 300))
        brownian = noise.cumsum(axis=0).cumsum(axis=1)
        found = [estimate_fractal_dimension(each, (1, 1)) for each in (PLANE.real + ROWS, brownian)]
        assert found == pytest.approx([2, 2.5], abs=0.03)
        assert estimate_fractal_dimension(noise, (2, 1)) == pytest.approx(3, abs=0.03)

    def test_lacunarity_is_that_of_every_gliding_box(self):
        values = np.where(star(3), np.random.default_rng(0).gamma(0.5, size=ROWS.shape), np.nan)
        sums = np.lib.stride_tricks.sliding_window_view(values, (8, 4)).sum(axis=(2, 3))
        expected = np.nanmean(sums**2) / np.nanmean(sums) ** 2
        assert estimate_lacunarity(values, (2, 1)) == pytest.approx(expected)


class TestRawEcho:
    def test_the_core_the_rim_and_the_surroundings_have_their_own_m(self):
        z, x = scenes.grid()
        radius = np.hypot(z - 0.5, x - 0.5) / 0.35
        layered = scenes.speckle(np.select([radius < 0.69, radius < 1], [0.5, 1.5], 1))
        row = sst.lesion_table(layered, radius < 1).iloc[0]
        assert (row.core_m, row.rim_m, row.around_m) == pytest.approx((0.5, 1.5, 1), rel=0.15)
        assert row.core_alpha < row.around_alpha and row.core_entropy < row.rim_entropy
        uniform = sst.lesion_table(scenes.speckle(), radius < 1).iloc[0]
        assert row.m_iqr > 3 * uniform.m_iqr and row.m_lacunarity > uniform.m_lacunarity + 0.05

    def test_rf_gives_spectra_and_further_maps_are_averaged(self):
        scan = sst.as_scan(scenes.rf((1024, 96)), kind="rf", fs=20e6, pitch=0.2)
        mask = scenes.rounded_square(scan.shape, half=0.3)
        maps = xr.Dataset({"stiffness": (scan.dims, np.where(mask, 9.0, 2.0))})
        row = sst.lesion_table(scan, mask, maps=maps).iloc[0]
        assert row.core_mean_frequency_scanner == pytest.approx(4, abs=0.15)
        assert (row.rim_stiffness, row.around_stiffness, row.stiffness_iqr) == (9, 2, 0)
        with pytest.raises(sst.InputError, match="The map stiffness is 10 x 96"):
            sst.lesion_table(scan, mask, maps=maps.isel(depth=slice(10)))


class TestOddMasks:
    @given(st.integers(0, 999), st.floats(0.3, 6), st.floats(0.01, 0.999), st.booleans())
    def test_any_mask_gets_a_row_without_an_infinity(self, seed, blur, quantile, raw):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 60)), blur)
        mask = field > np.quantile(field, quantile)
        echo = scenes.speckle(shape=mask.shape) if raw else draw(mask)
        scan = sst.as_scan(echo, kind="envelope" if raw else "bmode", sample_spacing=0.1, pitch=0.2)
        table = sst.lesion_table(scan, mask, cell=scenes.CELL)
        assert len(table) == 1 and not np.isinf(table.select_dtypes("number")).any(axis=None)
        assert pd.notna(table.reason.item()) or table[ECHO].notna().all(axis=None)

    def test_a_speck_a_split_mask_and_a_blank_image_say_what_is_wrong(self):
        levels = draw(ellipse())
        speck = measure(levels, abs(PLANE) < 2)
        assert speck.samples == 9 and "too small" in speck.reason
        assert "several parts" in measure(levels, ellipse() | (abs(PLANE - 90) < 20)).note
        assert "edge of the image" in measure(levels, abs(PLANE - 130) < 30).note
        assert "blank" in measure(np.full(levels.shape, 9.0), ellipse()).reason
