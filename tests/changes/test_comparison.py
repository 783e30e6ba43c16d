from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import specklestat as sst
from tests import scenes

ZONE = scenes.rounded_square()
SCALE = {"sample_spacing": "0.1 mm", "pitch": "0.3 mm"}


@cache
def anatomy(seed=0):
    """Brightness in dB, with features to register by."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=scenes.SHAPE), (24, 8))
    return 4 * field / field.std()


@cache
def rayleigh(seed, cell):
    return scenes.speckle(cell=cell, seed=seed)


def scan(seed, m=1.0, decibels=0.0, slide=(0, 0), cell=scenes.CELL):
    tissue = np.roll(anatomy(), slide, (0, 1))
    if np.all(m == 1):  # Drawing speckle takes as long as comparing it, so it is reused.
        return rayleigh(seed, cell) * 10 ** ((tissue + decibels) / 20)
    return scenes.speckle(m, tissue + decibels, cell=cell, seed=seed)


@pytest.mark.parametrize(("m", "decibels"), [(0.55, 0), (1, 6), (0.6, 5)])
def test_zone_is_found_after_a_slide_and_a_change_of_gain(m, decibels):
    after = scan(2, np.where(ZONE, m, 1), 4 + decibels * ZONE, slide=(30, -8))
    found = sst.compare(scan(1), after)
    assert scenes.dice(found.changed, ZONE) > 0.85
    assert found.zone_m_ratio == pytest.approx(m, abs=0.08)
    assert found.zone_contrast_db == pytest.approx(decibels, abs=0.7)
    assert found.gain_db == pytest.approx(4, abs=0.5)
    assert found.shift_samples == pytest.approx(30, abs=6)
    assert found.shift_lines == pytest.approx(-8, abs=2)


@pytest.mark.parametrize("seed", range(4))
def test_no_zone_where_nothing_changed(seed):
    assert not sst.compare(scan(seed), scan(seed + 10, decibels=-5, slide=(-20, 5))).changed.any()


def test_unrelated_scans_are_refused():
    with pytest.raises(sst.InputError, match="registered"):
        sst.compare(scan(1), scenes.speckle(1, anatomy(seed=5), seed=2))


def test_scans_acquired_differently_are_refused():
    with pytest.raises(sst.InputError, match="resolution cells"):
        sst.compare(scan(1), scan(2, cell=(12, 2)))
    with pytest.raises(sst.InputError, match="sample spacing"):
        sst.compare(sst.as_scan(scan(1), **SCALE), sst.as_scan(scan(2), sample_spacing="0.2 mm"))


def ellipse(centre=(0.4, 0.5), radii=(0.15, 0.2)):
    z, x = scenes.grid()
    return np.hypot((z - centre[0]) / radii[0], (x - centre[1]) / radii[1]) < 1


def behind(zone):
    return (np.cumsum(zone, axis=0) > 0) & ~zone


def scaled(envelope):
    return sst.as_scan(envelope, kind="envelope", **SCALE)


@pytest.mark.parametrize("radii", [(0.1, 0.12), (0.3, 0.4)])
def test_shadow_is_kept_out_of_the_zone(radii):
    zone = ellipse((0.45, 0.5), radii)
    found = sst.compare(scan(1), scan(2, decibels=2 + 8 * zone - 10 * behind(zone)))
    assert scenes.dice(found.changed, zone) > 0.9
    assert scenes.dice(found.shadow, behind(zone)) > 0.85
    assert found.zone_contrast_db == pytest.approx(8, abs=0.8)


def test_large_zone_and_its_shadow_do_not_hide_in_the_dispersion():
    zone = ellipse((0.45, 0.5), (0.36, 0.42))
    found = sst.compare(scan(1), scan(2, decibels=8 * zone - 10 * behind(zone)))
    assert scenes.dice(found.changed, zone) > 0.9
    assert found.zone_contrast_db == pytest.approx(8, abs=1)


def test_shadow_that_leaves_only_noise_is_marked():
    dark = scenes.grid()[0] > 0.3
    dark &= abs(scenes.grid()[1] - 0.5) < 0.15
    noise = 0.05 * np.random.default_rng(0).normal(size=(2, *scenes.SHAPE))
    before = scenes.rf(scenes.SHAPE, 1) + noise[0]
    after = scenes.rf(scenes.SHAPE, 2) * ~dark + noise[1]
    found = sst.compare(*(sst.as_scan(each, kind="rf") for each in (before, after)))
    assert not found.changed.any()
    assert scenes.dice(found.shadow, dark) > 0.85
    assert sst.zone_table(found)[["kind", "sign"]].values.tolist() == [["shadow", -1]]


def test_shadow_that_moves_is_no_zone():
    z, x = scenes.grid()
    first, second = (-12 * ((abs(x - middle) < 0.1) & (z > 0.2)) for middle in (0.3, 0.55))
    found = sst.compare(scan(1, decibels=first), scan(2, decibels=second))
    assert not found.changed.any()
    assert scenes.dice(found.shadow, first + second < 0) > 0.85


def test_zone_over_most_of_the_width_is_not_taken_for_gain():
    zone = ellipse((0.5, 0.5), (0.3, 0.45))
    found = sst.compare(scan(1), scan(2, decibels=5 * zone))
    assert scenes.dice(found.changed, zone) > 0.9
    assert found.gain_db == pytest.approx(0, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_time_gain_gives_no_zone(seed):
    sliders = np.random.default_rng(seed).uniform(-5, 5, 8)
    gain = np.interp(scenes.grid()[0], np.linspace(0, 1, 8), sliders)
    found = sst.compare(scan(seed), scan(seed + 10, decibels=gain))
    assert not found.changed.any()
    assert not found.shadow.any()


@pytest.mark.parametrize(("movement", "decibels"), [(0.012, 0), (-0.02, 4), (0.006, -6), (0, 8)])
def test_bone_that_moves_or_tilts_gives_no_zone(movement, decibels):
    def bone(shift, glint):
        z, x = scenes.grid()
        below, across = z - 0.5 - shift - 0.8 * (x - 0.5) ** 2, abs(x - 0.5 - shift) < 0.3
        return across * np.select([abs(below) < 0.012, below > 0], [22 + glint, -20])

    found = sst.compare(scan(1, decibels=bone(0, 0)), scan(2, decibels=bone(movement, decibels)))
    assert not found.changed.any()


def test_deformation_gives_no_zone():
    z, x = scenes.grid()
    bend = [22 * np.sin(5 * x) * z, 7 * np.sin(4 * z)]
    bent = ndimage.map_coordinates(anatomy(), np.indices(z.shape) + bend, order=1, mode="nearest")
    assert not sst.compare(scan(1), scenes.speckle(1, bent, seed=2)).changed.any()


def test_each_zone_has_its_row_and_a_search_region_selects():
    bright, dark = ellipse((0.3, 0.3), (0.1, 0.2)), ellipse((0.6, 0.75), (0.12, 0.1))
    scans = scaled(scan(1)), scaled(scan(2, decibels=8 * bright - 8 * dark))
    found = sst.compare(*scans)
    table = sst.zone_table(found)
    assert table[["kind", "label", "sign"]].values.tolist() == [["zone", 1, 1], ["zone", 2, -1]]
    np.testing.assert_allclose(table.contrast_db, [8, -8], atol=1)
    np.testing.assert_allclose(table.long_axis_mm, [28.7, 17.3], rtol=0.1)
    np.testing.assert_allclose(table.short_axis_mm, [14.4, 14.3], rtol=0.1)
    assert found.zone_contrast_db == table.contrast_db[0]
    assert found.zone_area_mm2 == pytest.approx(table.area_mm2.sum())
    assert not table.truncated.any()

    searched = sst.compare(*scans, search=scenes.grid()[0] > 0.6)
    assert sst.zone_table(searched)[["sign", "truncated"]].values.tolist() == [[-1, True]]
    assert not searched.changed[:430].any()


def test_margin_follows_the_tumour_through_breathing():
    recording, truth = sst.simulate.ablation(7, baseline=1, rng=0)
    found = sst.compare(recording[0], recording[[1, 6]], tumour=truth.tumour[0])
    # The zone's short semi-axis grows from 4.9 to 12 mm, and the tumour's radius is 7 mm.
    np.testing.assert_allclose(found.margin_mm, [-2.1, 5], atol=1.3)
    assert found.tumour_covered[0] < 0.8
    assert found.tumour_covered[1] == 1
    assert scenes.dice(found.changed[1], truth.zone[6]) > 0.9


def test_search_region_does_not_set_the_margin():
    zone, tumour = ellipse(), ellipse(radii=(0.05, 0.05))
    scans = scaled(scan(1)), scaled(scan(2, decibels=8 * zone))
    found = sst.compare(*scans, tumour=tumour, search=ellipse(radii=(0.07, 0.07)))
    assert found.margin_mm == pytest.approx(7.2, abs=1.2)  # A tenth of the depth of 72 mm.


def test_sweeps_whose_slices_do_not_correspond_are_refused():
    sweep = sst.as_scan([scan(1)] * 5, kind="envelope", frame_spacing=1, **SCALE)
    with pytest.raises(sst.InputError, match="do not correspond"):
        sst.compare(sweep, sweep[:4])


def test_mirror_image_is_refused():
    with pytest.raises(sst.InputError, match="mirror image"):
        sst.compare(scan(1), scan(2)[:, ::-1])


def test_depth_may_differ_by_a_few_samples():
    before, after = scan(1), scan(2, decibels=7 * ZONE)
    assert scenes.dice(sst.compare(before[:-7], after).changed, ZONE) > 0.9
    assert scenes.dice(sst.compare(before, after[:-7]).changed, ZONE[:-7]) > 0.9
    with pytest.raises(sst.InputError, match="size"):
        sst.compare(before, after[:600])


def bmode(envelope, **sector):
    if sector:
        envelope = sst.scan_convert(sst.as_scan(envelope, kind="envelope", **sector), size=500)
    grey = np.nan_to_num(130 + 4 * 20 * np.log10(np.asarray(envelope)))
    return sst.as_scan(grey.clip(0, 255).astype(np.uint8), kind="bmode")


def test_bmode_is_compared_by_brightness_alone():
    zone = ellipse()
    found = sst.compare(bmode(scan(1)), bmode(scan(2, decibels=3 + 8 * zone - 10 * behind(zone))))
    assert scenes.dice(found.changed, zone) > 0.9
    assert found.zone_contrast_grey == pytest.approx(32, abs=4)
    assert not {"m_ratio", "contrast_db"} & set(found)
    with pytest.raises(sst.InputError, match="B-mode and raw echo"):
        sst.compare(bmode(scan(1)), scan(2))


def test_time_gain_of_a_sector_follows_its_arcs():
    sector = {"sample_spacing": 0.15, "probe_radius": 30, "sector_angle": 70}
    slider = 7 * np.exp(-(((scenes.grid()[0] - 0.5) / 0.1) ** 2))
    found = sst.compare(bmode(scan(1), **sector), bmode(scan(2, decibels=slider), **sector))
    assert not found.changed.any()


@pytest.mark.parametrize(
    "name",
    [
        "itk/MouseLiverRF.mha",
        "itk/MouseLiverB.mha",
        "ultrasonix/phant1.rf",
        "dicom/examples_ybr_color.dcm",
    ],
)
def test_consecutive_real_frames_show_no_zone(data, name):
    recording = sst.read(data / name)[:6]
    for number in range(1, len(recording)):
        assert not sst.compare(recording[number - 1], recording[number]).changed.any()


def test_command_follows_a_zone_through_a_recording(run, tmp_path):
    zones = [0 * ZONE] * 3 + [scenes.rounded_square(half=half) for half in (0.12, 0.2)]
    recording = tmp_path / "ablation.npy"
    np.save(recording, [scan(n, decibels=7 * zone) for n, zone in enumerate(zones)])
    facts = "--sample-spacing", "0.1mm", "--pitch", "0.3mm", "--frame-rate", "2Hz"
    run("compare", recording, "--baseline", "0:2", *facts, "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/change.csv")
    assert table.time_s.tolist() == [0, 0.5, 1, 1.5, 2]
    areas = [zone.sum() * 0.03 for zone in zones]
    np.testing.assert_allclose(table.zone_area_mm2, areas, rtol=0.12)
    assert sst.load(tmp_path / "out/change.nc").changed.shape == (5, *scenes.SHAPE)
    assert "--baseline" in run("compare", recording, "-o", tmp_path / "other", status=1)
    refused = run("compare", recording, "--baseline", "7:9", "-o", tmp_path / "other", status=1)
    assert "--baseline 7:9 picks none" in refused


def test_command_compares_two_files(run, tmp_path):
    np.save(tmp_path / "before.npy", scan(1))
    np.save(tmp_path / "after.npy", scan(2, np.where(ZONE, 0.5, 1)))
    run("compare", tmp_path / "before.npy", tmp_path / "after.npy", "-o", tmp_path / "out")
    assert scenes.dice(sst.load(tmp_path / "out/change.nc").changed, ZONE) > 0.85


def test_result_of_0_2_0_opens_and_lists_its_zone():
    change = sst.load(Path(__file__).parents[1] / "releases/0.2.0/change.nc")
    assert sst.zone_table(change).area_mm2.sum() == pytest.approx(float(change.zone_area_mm2))


def test_scan_with_its_own_gain_curve_can_be_compared():
    scans = [scaled(scan(n)).assign_coords(gain_db=("depth", np.zeros(720))) for n in (1, 2)]
    assert sst.compare(*scans).gain_db == pytest.approx(0, abs=0.5)


def test_zone_is_not_taken_for_another_resolution_cell(data):
    before = sst.read(data / "ppula/KidneyReal.mat")
    z, x = scenes.grid(before.shape)
    zone = np.hypot((z - 0.4) / 0.1, (x - 0.42) / 0.13) < 1
    echo = before.values - before.values.mean()
    after = before.copy(data=echo * 10 ** ((8 * zone - 10 * behind(zone)) / 20))
    assert scenes.dice(sst.compare(before.copy(data=echo), after).changed, zone) > 0.7


def test_zone_planted_in_a_real_liver_is_the_only_one(data):
    before = sst.read(data / "terason/2.mat", kind="rf")
    z, x = scenes.grid(before.shape)
    zone = np.hypot((z - 0.5) / 0.12, (x - 0.4) / 0.1) < 1
    planted = np.roll(before.values, (25, 3), (0, 1)) * 10 ** ((8 * zone - 10 * behind(zone)) / 20)
    found = sst.compare(before, before.copy(data=planted))
    assert scenes.dice(found.changed, zone) > 0.88
    assert found.zone_contrast_db == pytest.approx(8, abs=1)
