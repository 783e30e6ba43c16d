"""The liver, its masses and its parenchyma: simulated, and real where the scans are at hand."""

import numpy as np
import pandas as pd
import pytest
import scenes
from PIL import Image, ImageDraw
from scipy import ndimage

import specklestat as sst
from specklestat.lesions.candidates import Reason
from specklestat.scan.geometry import Geometry
from specklestat.signal.field_of_view import find_scanned_box
from specklestat.simulate import Tumour, liver

SCAN, TRUTH = liver([Tumour(x=18, z=55, radius=13, density=12, contrast=-7)], rng=1)
DEPTH = Geometry.of(SCAN).depths(np.arange(len(SCAN)))
PROBE = {"fs": 12e6, "probe_radius": 50, "sector_angle": 60}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in PROBE.items()]
TERASON = {"fs": 12e6, "probe_radius": 60, "sector_angle": 60}


def on_screen(values):
    canvas = np.zeros((600, 800))
    fan = np.nan_to_num(sst.scan_convert(values, size=560).values)
    canvas[90 : 90 + len(fan), 130 : 130 + fan.shape[1]] = fan
    return canvas


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    """A file of the simulated liver among a banner, text, a colour bar and calipers."""
    envelope = sst.envelope(SCAN)
    smooth = envelope.copy(data=ndimage.gaussian_filter(envelope.values, (3, 0.7)))
    grey = np.clip(100 + 90 * np.log10(on_screen(smooth) / float(smooth.median()) + 1e-9), 0, 255)
    pen = ImageDraw.Draw(picture := Image.fromarray(grey.astype(np.uint8)).convert("RGB"))
    pen.rectangle([0, 0, 800, 45], (40, 50, 70))
    pen.rectangle([760, 100, 780, 300], (230, 40, 30))
    pen.text((10, 60), "C5-1 ABDOMEN\nGain 54\nDR 55\nMI 1.1", "white", font_size=16)
    pen.text((440, 320), "+ . . . . . +", "white", font_size=16)
    picture.save(path := tmp_path_factory.mktemp("screen") / "screen.png")
    return path


def test_the_scanned_area_leaves_out_the_scanners_text(screen):
    rows, columns = find_scanned_box(sst.read(screen).values / 255)
    assert 70 < rows.start < 100 and 110 < columns.start < 200 and 670 < columns.stop < 710


def test_a_mass_is_found_on_a_screen(screen, run, tmp_path):
    found, truth = sst.locate(sst.read(screen), organ="liver"), TRUTH.labels.copy() * 1.0
    mass = on_screen(truth.assign_attrs(TRUTH.attrs, kind="envelope")) > 0.5
    assert scenes.dice(found.labels, mass) > 0.8 and found.liver.values[mass].mean() > 0.95
    assert not found.liver.values[:130].any()
    assert "diagnoses): 1" in run("locate", screen, "--organ", "liver", "-o", tmp_path)
    row = pd.read_csv(tmp_path / "candidates.csv").squeeze()
    assert row.score == pytest.approx(float(found.score.max())) and np.isnan(row.m)
    assert "is the probability" in (tmp_path / "report.html").read_text()


def test_a_cine_keeps_a_blank_frame_with_its_reason(screen):
    grey = sst.read(screen).values
    found = sst.locate(sst.as_scan(np.array([grey, 0 * grey]), kind="bmode"), organ="liver")
    assert found.labels[0].any() and not found.liver[1].any() and "blank" in str(found.reason[1])


def test_a_scan_without_a_liver_is_said_to_have_none(run, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (300, 400), np.uint8)
    phantom = scenes.speckle(1, 8.0 * scenes.rounded_square())
    for scan in (sst.as_scan(noise, kind="bmode"), phantom):
        with pytest.warns(UserWarning, match="No liver was found"):
            found = sst.locate(scan, organ="liver")
        assert not found.liver.any() and not found.labels.any()
    assert found.set_aside[360, 120] == Reason.OUTSIDE_THE_LIVER
    np.save(file := tmp_path / "phantom.npy", phantom)
    assert "No liver" in run("locate", file, "--organ", "liver", "-o", tmp_path / "a")
    assert "No liver" in run("map", file, "--roi", "liver", "-o", tmp_path / "b", status=1)


def test_in_raw_echo_mimics_are_set_aside_with_their_reasons(run, tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    run("locate", tmp_path / "scan.npy", *FLAGS, "--organ", "liver", "-o", tmp_path / "out")
    found = sst.load(tmp_path / "out/maps.nc")
    assert scenes.dice(found.labels, TRUTH.labels) > 0.93
    assert not found.liver.values[DEPTH < 14].any() and found.liver.values[900, 60:].mean() > 0.95
    aside = pd.read_csv(tmp_path / "out/set-aside.csv")
    vessels = aside[aside.set_aside_as == "cyst or vessel"]
    assert np.hypot(vessels.x_mm + 24, vessels.z_mm - 52).min() < 4
    assert {"shadow", "layer or reflector"} <= {*aside.set_aside_as}


def test_the_parenchyma_is_only_parenchyma():
    inside = sst.liver_region(SCAN) > 0
    plain = np.isfinite(TRUTH.m.values) & (TRUTH.labels.values == 0)
    assert plain[inside].mean() > 0.999 and inside[plain].mean() > 0.7
    assert not inside[DEPTH < 19].any()


def test_the_box_follows_the_protocol():
    box = sst.liver_region(scan := liver((), rng=2)[0], box=True) > 0
    assert DEPTH[box.any(axis=1)][[0, -1]] == pytest.approx((38, 68), abs=2.5)
    assert sst.region_statistics(scan, box).area_mm2.item() == pytest.approx(900, rel=0.1)
    with pytest.raises(sst.InputError, match="Scan deeper"):
        sst.liver_region(scan[:750], box=True)
    with pytest.raises(sst.InputError, match=r"millimetres.*fs="):
        sst.liver_region(sst.as_scan(scan.values, kind="rf"), box=True)


@pytest.mark.slow
def test_commands_and_batch_measure_the_same_parenchyma(screen, run, tmp_path):
    expected = sst.region_statistics(SCAN, sst.liver_region(SCAN)).m.item()
    stack = SCAN.expand_dims(frame=2).copy()
    stack.values[1] = liver((), anatomy=False, rng=0)[0].values * (DEPTH < 9)[:, None]
    np.save(file := tmp_path / "scan.npy", stack)
    run("map", file, *FLAGS, "--roi", "liver", "-o", tmp_path / "map")
    run("fit", file, *FLAGS, "--roi", "liver-box", "--frames", "0", "-o", tmp_path / "fit")
    assert "20 mm under the capsule" in (tmp_path / "fit/report.html").read_text()
    manifest = pd.DataFrame([{"file": file, **PROBE}, {"file": screen}])
    study = sst.batch(manifest, tmp_path / "study", roi="liver", organ="liver", workers=1)
    for table in (pd.read_csv(tmp_path / "map/regions.csv"), study):
        assert table.m[0] == pytest.approx(expected) and np.isnan(table.m[1]) and table.reason[1]
        assert table.region[:2].tolist() == ["liver", "liver"]
    assert study.status.tolist() == ["ok", "no estimate", "ok", "ok"]
    assert study.solidity.notna().tolist() == [False, False, True, True]  # Each scan has a mass.
    assert len(pd.read_csv(tmp_path / "study/candidates.csv")) == 2


def test_real_livers_in_rf(data):
    for name, wall in (("1.mat", 350), ("2.mat", 180)):
        found = sst.locate(scan := sst.read(data / "terason" / name, **TERASON), organ="liver")
        assert not found.labels.any() and found.liver[700:1100, 40:160].mean() > 0.98
        inside = sst.liver_region(scan)
        assert not inside[:wall].any() and not inside[:, 225:].any() and inside.mean() > 0.2


def test_real_pictures_of_other_things_show_no_liver(data):
    for name in ("dicom/examples_ybr_color.dcm", "dicom/OBXXXX1A.dcm", "ultrasonix/phant1.b8"):
        with pytest.warns(UserWarning, match="No liver"):
            assert not sst.locate(sst.read(data / name), organ="liver").labels.any()
