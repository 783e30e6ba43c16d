"""The viewer in a real window. On Linux without a screen, run these under xvfb-run."""

import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scenes
from driving import paint, screenshot, settle, show

import specklestat as sst
from specklestat.io.dispatch import ENDINGS
from specklestat.toolkit.widgets.open_scan import OpenScan

MIXTURE, SPECTRAL = "IVUS mixture", "spectral"
pytestmark = pytest.mark.slow


def test_a_tumour_is_mapped_located_corrected_and_saved(panel, press, run, tmp_path):
    run("simulate", "liver", "-o", tmp_path)
    panel.viewer.open(tmp_path / "scan.nc", plugin="specklestat")
    grey = screenshot(panel, "dropped")
    assert grey[..., 0].std() > 20 and np.ptp(grey[..., :3], axis=-1).mean() < 1
    panel.map.method.setCurrentText("nakagami, adaptive")
    assert np.ptp(screenshot(panel, "map")[..., :3], axis=-1).mean() > 5
    (shown,) = panel.map.layers("map")
    assert shown.get_value((58, 12), world=True) < 0.8 < shown.get_value((35, -5), world=True)
    assert "diagnoses): 1." in press(panel.tab("Lesions"), "Locate")
    assert "after selection" in panel.region.status.text()
    located = panel.region.region.statistics["samples"]
    paint(panel.viewer.layers["candidates"], (72, 12), 1, 60)
    screenshot(panel, "candidates")
    seen = panel.region.region.statistics
    assert seen["samples"] > located and len(panel.region.axes.lines) == 4
    assert press(panel.labels, "Save", tmp_path / "mine") == "Saved mine.nc."
    assert "exists" in press(panel.labels, "Save", tmp_path / "mine")
    run("map", tmp_path / "scan.nc", "--roi", tmp_path / "mine.nc", "-o", tmp_path / "map")
    (tmp_path / "study.csv").write_text("file,roi\nscan.nc,mine.nc")
    for table in (pd.read_csv(tmp_path / "map/regions.csv"), sst.batch(tmp_path / "study.csv")):
        for column in ("m", "m_low", "omega", "samples"):
            assert table[column].item() == pytest.approx(seen[column], rel=1e-5)


def test_the_liver_is_found_and_clicks_outline_a_lesion(panel, press):
    scan, truth = sst.simulate.liver(rng=0)
    opened = show(panel, scan)
    assert "cyst or vessel" in press(panel.tab("Lesions"), "Find liver")
    assert panel.viewer.layers["liver"].get_value((80, 10), world=True) == 1
    panel.viewer.layers.remove("candidates")
    press(panel.tab("Lesions"), "Next lesion")

    def click(place, *modifiers):
        event = SimpleNamespace(
            position=place, pos=np.zeros(2), button=1, modifiers=modifiers, type="mouse_press"
        )
        for callback in panel.viewer.mouse_drag_callbacks:
            if getattr(callback, "__self__", None) is panel.tab("Lesions"):
                list(callback(panel.viewer, event))
        settle(panel)
        return panel.viewer.layers["candidates"]

    assert scenes.dice(opened.grid.sampled(click((58, 12)).data), truth.labels) > 0.9
    screenshot(panel, "clicked")
    layer = click((68, 12), "Shift")
    assert [layer.get_value(at, world=True) for at in ((55, 12), (68, 12))] == [1, 0]


def test_every_map_is_the_librarys_and_is_made_off_this_thread(panel, monkeypatch):
    envelope, threads, make = scenes.speckle(), set(), OpenScan.analyse
    monkeypatch.setattr(
        OpenScan, "analyse", lambda *a: threads.add(threading.get_ident()) or make(*a)
    )
    show(panel, sst.as_scan(envelope, kind="envelope"))
    for name in sorted(panel.map.methods.keys() - {MIXTURE, SPECTRAL}):
        panel.map.method.setCurrentText(name)
        settle(panel)
        (layer,) = panel.map.layers("map")
        assert layer.visible, panel.map.status.text()
    np.testing.assert_allclose(layer.data, sst.nakagami(envelope, method="wmc-large").m, 1e-6)
    assert threads and threading.get_ident() not in threads
    panel.map.controls["window"].setText("huge")
    panel.map.controls["window"].editingFinished.emit()
    settle(panel)
    assert not panel.map.layers("map") and panel.map.status.failed
    assert "Compounding needs" in panel.map.status.text() and "=" not in panel.map.status.text()
    for name in ("nakagami, adaptive", "nakagami, window", "entropy"):
        panel.map.method.setCurrentText(name)
        settle(panel)
        assert panel.map.layers("map")[0].visible, panel.map.status.text()
    panel.map.method.setCurrentText("nakagami, wmc-large")
    assert panel.map.controls["window"].text() == "huge"


def test_attenuation_is_mapped_against_a_phantom(panel, run, tmp_path):
    run("simulate", "reference", "-o", tmp_path)
    show(panel, sst.simulate.fatty_liver(0.9, rng=0)[0])
    panel.map.method.setCurrentText(SPECTRAL)
    settle(panel)
    assert "depends on the scanner" in panel.map.layers("map")[0].name
    for name, text in (("phantom", str(tmp_path / "scan.nc")), ("reference_attenuation", "0.5")):
        panel.map.controls[name].setText(text)
        panel.map.controls[name].editingFinished.emit()
    screenshot(panel, "attenuation")
    (shown,) = panel.map.layers("map")
    assert shown.get_value((55, 10), world=True) == pytest.approx(0.9, abs=0.06)


def test_the_map_and_the_region_follow_the_slider(panel, press, tmp_path):
    stack = np.array([scenes.speckle(m, seed=n) for n, m in enumerate((0.6, 1, 1.6))])
    np.save(tmp_path / "stack.npy", stack)
    panel.scan.hints.setText("fs=20MHz pitch=0.1")
    press(panel.scan, "Open scan", tmp_path / "stack.npy")
    panel.map.method.setCurrentText("nakagami, adaptive")
    for position in (0, 1, 2):
        panel.viewer.dims.set_point(0, position)
    paint(panel.viewer.layers["regions"], (2, 14, 0), 1, 100)
    screenshot(panel, "stack")
    assert np.nanmedian(panel.map.layers("map")[0].data) == pytest.approx(1.6, rel=0.05)
    assert panel.region.region.statistics["m"] == pytest.approx(1.6, rel=0.15)
    panel.viewer.layers["regions"].undo()
    settle(panel)
    assert panel.region.region is None
    panel.viewer.layers["regions"].redo()
    press(panel.labels, "Save", tmp_path / "one.nc")
    assert sst.read_mask(tmp_path / "one.nc", stack).any(axis=(1, 2)).tolist() == [0, 0, 1]
    assert sst.read_mask(tmp_path / "one.nc", sst.read(tmp_path / "stack.npy", frames=2)).any()
    panel.labels.everywhere.setChecked(True)
    press(panel.labels, "Save", tmp_path / "all.nc")
    assert sst.read_mask(tmp_path / "all.nc", stack).ndim == 2


def test_plaque_is_painted_learnt_and_classified(panel, press, run, tmp_path):
    run("simulate", "artery", "-o", tmp_path)
    scan, truth = sst.read(tmp_path / "scan.nc"), sst.load(tmp_path / "truth.nc").labels.values
    opened = show(panel, scan)
    assert "Paint at least" in press(panel.tab("Plaque"), "Train")
    assert "Train or open" in press(panel.tab("Plaque"), "Classify")
    panel.map.method.setCurrentText(MIXTURE)
    screenshot(panel, "mixture")
    assert panel.map.variable.count() == 4
    panel.map.method.setCurrentText("none")
    layer = panel.viewer.layers["tissue labels"]
    layer.data = opened.grid.shown(truth)
    panel.viewer.layers.selection.active = layer
    press(panel.labels, "Save", tmp_path / "labels.nc")
    assert np.mean(sst.read_mask(tmp_path / "labels.nc", scan) == truth) > 0.99
    assert "ready" in press(panel.tab("Plaque"), "Train")
    press(panel.tab("Plaque"), "Classify")
    screenshot(panel, "classified")
    assert np.mean((panel.viewer.layers["classified"].data == layer.data)[layer.data > 0]) > 0.9
    press(panel.tab("Plaque"), "Save model", tmp_path / "model.json")
    run(
        "ivus", "classify", tmp_path / "scan.nc", "--model", tmp_path / "model.json", "-o", tmp_path
    )
    commanded = opened.grid.shown(sst.load(tmp_path / "maps.nc").labels.values)
    np.testing.assert_array_equal(panel.viewer.layers["classified"].data, commanded)
    (tmp_path / "study.csv").write_text("file,labels\nscan.nc,labels.nc")
    run("ivus", "train", tmp_path / "study.csv", "-o", tmp_path / "trained")
    assert (tmp_path / "trained/model.json").read_text() == (tmp_path / "model.json").read_text()
    press(panel.tab("Contours"), "Find")
    opened.editors["contours.xml"].review.radii[:, 1] = np.nan
    assert press(panel.tab("Plaque"), "Classify").startswith("No plaque was classified. No wall")
    assert panel.tab("Plaque").status.failed and len(panel.tab("Plaque").layers("classified")) == 1


def test_a_picture_is_shown_but_not_measured(panel):
    show(panel, sst.as_scan(np.random.default_rng(0).integers(255, size=(99, 99), dtype="u1")))
    panel.map.method.setCurrentText("gamma")
    settle(panel)
    assert "log-compressed" in panel.map.status.text() and not panel.map.layers("map")


def test_the_plugin_offers_its_panel_and_every_format(panel):
    from npe2 import PluginManifest

    patterns = PluginManifest.from_distribution("specklestat").contributions.readers[0]
    assert {f"*{ending}" for ending in ENDINGS} <= set(patterns.filename_patterns)
    assert type(panel.viewer.window.add_plugin_dock_widget("specklestat")[1]) is type(panel)


def test_a_subject_from_another_package_is_offered(installed_subject, panel):
    show(panel, sst.as_scan(scenes.speckle(), kind="envelope"))
    panel.map.method.setCurrentText("snr")
    panel.map.controls["side"].setText("65")
    panel.map.controls["side"].editingFinished.emit()
    settle(panel)
    (layer,) = panel.map.layers("map")
    assert layer.name == "Speckle SNR" and np.nanmedian(layer.data) == pytest.approx(1.91, abs=0.08)
