"""What the window shows, and that it keeps the user's work."""

from pathlib import Path

import numpy as np
import pytest
import scenes
from driving import paint, screenshot, settle, show

import specklestat as sst

pytestmark = pytest.mark.slow


def linear(values, **facts):
    return sst.as_scan(values, kind="envelope", sample_spacing=0.05, pitch=0.2, **facts)


def lit(panel, name):
    """The share of the canvas's height and width that is not black, and whether it is cut off."""
    panel.viewer.canvas.overlays.scale_bar.visible = False
    bright = screenshot(panel, name)[..., :3].max(axis=-1) > 0
    is_cut = bright[[0, -1]].any() or bright[:, [0, -1]].any()
    return max(bright.any(axis=1).mean(), bright.any(axis=0).mean()), is_cut


def test_each_scan_fills_the_canvas_whatever_else_is_open(panel):
    small = linear(scenes.speckle())
    show(panel, sst.as_scan(np.array([scenes.speckle()] * 3), kind="envelope"))
    unscaled = panel.viewer.layers[0]
    for step in (
        lambda: show(panel, small),
        panel.viewer.reset_view,
        lambda: panel.viewer.window.resize(1100, 700),
        lambda: setattr(panel.viewer.layers.selection, "active", unscaled),
    ):
        step()
        settle(panel)
        share, is_cut = lit(panel, "fitted")
        assert share > 0.9 and not is_cut
        assert panel.viewer.layers.extent.units is not None
    assert [layer.visible for layer in panel.viewer.layers] == [True, True, False, False]


def test_buttons_stay_in_sight_and_in_place(panel):
    panel.viewer.window.resize(1200, 680)
    show(panel, linear(scenes.speckle()))
    save, method = panel.labels.buttons["Save"], panel.map.method

    def places():
        settle(panel)
        return [each.mapToGlobal(each.rect().center()) for each in (save, method, panel.region)]

    before = places()
    for section in panel.sections:
        section.status.setText("A long message. " * 60)
    assert places() == before and panel.window().height() <= 680
    assert save.visibleRegion().boundingRect() == save.rect()


@pytest.mark.parametrize("kind", ["envelope", "bmode"])
def test_a_region_has_its_area(panel, kind):
    values = scenes.speckle() if kind == "envelope" else (40 * scenes.speckle()).astype("u1")
    show(panel, sst.as_scan(values, kind=kind, sample_spacing=0.05, pitch=0.2))
    layer = panel.viewer.layers["regions"]
    layer.data[100:200, 20:70] = 1
    layer.refresh()
    settle(panel)
    assert "area 50.00\u00a0mm\u00b2" in panel.region.status.text()
    assert ("m = " in panel.region.status.text()) == (kind == "envelope")


@pytest.fixture
def closing(panel, monkeypatch):
    """Try to close, with this answer. It tells whether the user was asked, and the window went."""
    from qtpy.QtWidgets import QFileDialog, QMessageBox

    def close(answer, file=""):
        asked, window = [], panel.window()
        button = getattr(QMessageBox.StandardButton, answer)
        monkeypatch.setattr(QMessageBox, "exec", lambda box: asked.append(box.text()) or button)
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(file), ""))
        window.close()
        settle(panel)
        return bool(asked), not window.isVisible()

    window = panel.window()
    from qtpy.QtCore import Qt

    window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)  # the fixture closes it again
    return close


def test_closing_keeps_unsaved_labels(panel, press, closing, tmp_path):
    opened = show(panel, linear(scenes.speckle()))
    paint(layer := panel.viewer.layers["regions"], (8, 0), 1, 30)
    press(panel.labels, "Save", tmp_path / "first.nc")
    paint(layer, (12, 0), 2, 30)
    assert closing("Cancel") == (True, False)
    assert closing("Save") == (True, False)  # no file was chosen
    assert closing("Save", tmp_path / "first") == (True, False)  # it exists
    assert closing("Save", tmp_path / "second") == (True, True)
    np.testing.assert_array_equal(sst.read_mask(tmp_path / "second.nc", opened.scan), layer.data)


def test_saved_labels_close_without_a_question(panel, press, closing, tmp_path):
    show(panel, linear(scenes.speckle()))
    paint(panel.viewer.layers["regions"], (8, 0), 1, 30)
    press(panel.labels, "Save", tmp_path / "mine.nc")
    press(panel.labels, "Open mask", tmp_path / "mine.nc")
    assert closing("Cancel") == (False, True)


def test_opened_labels_keep_their_meaning_and_colours(panel, press, tmp_path):
    scan, truth = sst.simulate.artery(rng=0)
    show(panel, scan)
    layers = panel.viewer.layers
    calcium = layers["tissue labels"].colormap.map(4)
    assert np.ptp(calcium[:3]) > 0.5
    layers.selection.active = regions = layers["regions"]
    paint(regions, (2, 0), 1, 30)
    paint(regions, (-2, 0), 2, 30)
    press(panel.labels, "Save", tmp_path / "regions.nc")
    np.save(tmp_path / "tissues.npy", truth.labels.values)
    assert "4 calcified" in press(panel.labels, "Open mask", tmp_path / "tissues.npy")
    (tissues,) = panel.labels.layers("tissue labels")
    assert tissues.data.max() == 4 and np.all(tissues.colormap.map(4) == calcium)
    assert press(panel.labels, "Open mask", tmp_path / "regions.nc") == "Opened as regions."


def test_regions_and_candidates_share_no_colour(panel):
    from specklestat.toolkit.widgets.layers import create_labels_layer

    opened = show(panel, linear(scenes.speckle()))
    panel.scan.show_layer(create_labels_layer(opened, opened.blank(), "candidates"))
    regions, candidates = (
        {tuple(panel.viewer.layers[name].get_color(label)) for label in range(1, 30)}
        for name in ("regions", "candidates")
    )
    assert not regions & candidates and all(colour[3] == 1 for colour in regions | candidates)


def test_results_open_on_their_own_scan(panel, press, run, tmp_path):
    for name, m in (("one", 0.6), ("other", 1.5)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "scan.npy", scenes.speckle(m))
    run("map", tmp_path / "one/scan.npy", "--fs", "20MHz", "--pitch", 0.2, "-o", tmp_path / "one/a")
    press(panel.scan, "Open scan", tmp_path / "other/scan.npy")
    press(panel.scan, "Open results", tmp_path / "one/a/maps.nc")
    opened, (shown,) = panel.scan.opened, panel.map.layers("map")
    assert opened.path.parent.name == "one" and opened.grid.geometry.calibrated
    np.testing.assert_array_equal(shown.data, sst.load(tmp_path / "one/a/maps.nc").m)
    assert shown.visible and "From a/maps.nc" in panel.map.status.text()
    panel.viewer.open(tmp_path / "one/a/maps.nc", plugin="specklestat")
    settle(panel)
    assert len(panel.map.layers("map")) == 1 and len(panel.map.layers("bmode")) == 2
    panel.viewer.layers.clear()
    (tmp_path / "one/scan.npy").unlink()
    assert "belongs to scan.npy" in press(panel.scan, "Open results", tmp_path / "one/a/maps.nc")


def test_a_result_opens_over_a_map_while_a_stack_is_open(panel, press, run, tmp_path):
    np.save(tmp_path / "scan.npy", scenes.speckle())
    run("map", tmp_path / "scan.npy", "--model", "gamma", "-o", tmp_path / "out")
    show(panel, linear(np.array([scenes.speckle()] * 3)))
    panel.map.method.setCurrentText("nakagami, adaptive")
    panel.viewer.dims.set_point(0, 2)
    press(panel.scan, "Open scan", tmp_path / "scan.npy")
    press(panel.scan, "Open results", tmp_path / "out/maps.nc")
    assert [layer.name for layer in panel.map.layers("map")] == ["Gamma shape"]


def test_a_layer_is_deleted_in_the_context_that_drew_it(panel):
    from qtpy.QtGui import QOpenGLContext
    from qtpy.QtWidgets import QOpenGLWidget

    show(panel, linear(scenes.speckle()))
    (canvas,), current = panel.window().findChildren(QOpenGLWidget), []
    canvas.doneCurrent()
    removed = panel.viewer.layers.events.removed
    removed.connect(lambda _: current.append(QOpenGLContext.currentContext()))
    panel.viewer.layers.remove("regions")
    assert current == [canvas.context()]


def test_the_users_colours_stay_from_frame_to_frame(panel):
    show(panel, linear(np.array([scenes.speckle(m, seed=1) for m in (0.6, 1)])))
    panel.map.method.setCurrentText("nakagami, adaptive")
    settle(panel)
    (shown,) = panel.map.layers("map")
    shown.colormap, shown.contrast_limits = "gray", (0.5, 1.1)
    panel.viewer.dims.set_point(0, 1)
    settle(panel)
    assert shown.visible and np.nanmedian(shown.data) == pytest.approx(1, rel=0.05)
    assert (shown.colormap.name, shown.contrast_limits) == ("gray", [0.5, 1.1])
    panel.map.variable.setCurrentText("m_se")
    panel.map.variable.textActivated.emit("m_se")
    assert (shown.name, shown.contrast_limits) == ("Standard error of m", [0, 0.2])
    assert shown.colormap.name != "gray"


def test_a_click_during_a_search_leaves_the_buttons_working(panel):
    show(panel, linear(scenes.speckle(np.where(scenes.rounded_square(), 0.6, 1))))
    panel.tab("Lesions").buttons["Locate"].click()
    panel.tab("Lesions").point([tuple(panel.viewer.layers[0].extent.world.mean(axis=0))])
    settle(panel)
    assert all(button.isEnabled() for button in panel.tab("Lesions").buttons.values())


def test_a_bright_border_does_not_spoil_the_laws_of_a_lumen():
    from specklestat.toolkit.widgets.open_scan import OpenScan

    scan, truth = sst.simulate.artery(rng=1)
    opened = OpenScan(scan)
    from specklestat.viewer.region_section import measure_region

    region = measure_region(opened, 0, opened.grid.shown(truth.labels.values) == 1)
    (law,) = (each for each in region.distributions.values() if each.name == "homodyned-k")
    assert law.parameters["alpha"] > 2 and sst.ks_distance(region.amplitudes, law) < 0.02


@pytest.mark.parametrize("name", ["maps.nc", "located.nc"])
def test_results_of_the_first_release_open(panel, press, name):
    path = Path(__file__).parents[1] / "releases/0.1.0" / name
    press(panel.scan, "Open results", path)
    wanted = [panel.scan.opened.grid.shown(frame) for frame in sst.load(path).m.values]
    np.testing.assert_allclose(panel.map.layers("map")[0].data, wanted, rtol=1e-6)


def test_a_map_that_does_not_fit_gets_the_wider_scale(panel):
    panel.map.method.setCurrentText("nakagami, adaptive")
    for m, highest in ((0.8, 1.2), (1.8, 2.5)):
        show(panel, linear(scenes.speckle(m)))
        (shown,) = panel.map.layers("map")
        assert shown.contrast_limits[1] == pytest.approx(highest)
    assert shown.colormap.controls[32] < 0.35  # it is logarithmic


def test_despeckling_is_shown_on_the_scans_own_grey_scale(panel):
    show(panel, scan := linear(scenes.speckle()))
    panel.tab("Despeckle").method.setCurrentText("nonlocal")
    settle(panel)
    before, after = panel.viewer.layers[0].data, panel.viewer.layers["despeckled"].data
    decibels = 20 * np.log10(sst.despeckle(scan) / scan).values
    bright = (before > 100) & (before < 255)
    change = (after.astype(float) - before)[bright]
    np.testing.assert_allclose(change, decibels[bright] * 255 / 60, atol=1.01)
    panel.tab("Despeckle").method.setCurrentText("none")
    assert "despeckled" not in panel.viewer.layers


def test_a_volume_is_mapped_whole_and_seen_from_the_side(panel):
    values = np.array([scenes.speckle(0.6 if n < 4 else 1, seed=n) for n in range(8)])
    values[:, 200:204, 60:62] = 40
    show(panel, sst.as_scan(values[0], kind="envelope"))
    show(panel, scan := linear(values, frame_spacing=0.5))
    assert panel.viewer.dims.point[1] == pytest.approx(0.05 * values.shape[1] / 2, abs=0.1)
    panel.map.method.setCurrentText("nakagami, adaptive")
    panel.viewer.dims.set_point(0, 1.5)
    settle(panel)
    np.testing.assert_array_equal(panel.map.layers("map")[0].data, sst.nakagami(scan[3]).m)
    panel.scan.view.textActivated.emit("from the side")
    settle(panel)
    assert not panel.map.layers("map") and "Tick Volume" in panel.map.status.text()
    panel.map.volume.setChecked(True)
    bright = screenshot(panel, "side")[:-80, :-100, :3].max(axis=-1) > 0
    (shown,), wanted = panel.map.layers("map"), sst.nakagami(scan, volume=True)
    np.testing.assert_array_equal(shown.data, wanted.m)
    marks = np.asarray(panel.viewer.layers["reflectors"].data)
    assert marks[:, 201, 60].all() and np.array_equal(marks, wanted.reflector)
    width = bright.any(axis=0).sum() / panel.viewer.scene.camera.zoom
    assert width == pytest.approx(8 * 0.5, rel=0.05)
    panel.viewer.dims.set_point(2, 3)
    settle(panel)
    assert panel.map.layers("map") == [shown] and shown.visible


def test_a_volume_is_searched_as_the_library_does(panel, press):
    m = np.where(scenes.rounded_square(), 0.6, 1)
    show(panel, scan := linear(np.array([scenes.speckle(m, seed=n) for n in range(4)])))
    panel.tab("Lesions").volume.setChecked(True)
    press(panel.tab("Lesions"), "Locate")
    found = panel.viewer.layers["candidates"].data
    assert found.any() and np.array_equal(found, sst.locate(scan, volume=True).labels)
