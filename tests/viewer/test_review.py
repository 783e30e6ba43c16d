"""A pullback is reviewed with the mouse and the keyboard, in a real window."""

import numpy as np
import pandas as pd
import pytest
import writers
from driving import click_at, drag_through, press_key, screenshot, settle, show
from matplotlib.backend_bases import MouseEvent
from PIL import Image

import specklestat as sst

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(panel):
    return panel.tab("Contours")


def start_review(panel, press, scan=None):
    opened = panel.scan.opened if scan is None else show(panel, scan)
    panel.tabs.setCurrentIndex(panel.tools.index(tab := panel.tab("Contours")))
    press(tab, "Find")
    return opened, opened.editors["contours.xml"]


@pytest.mark.parametrize("cartesian", [True, False])
def test_a_dragged_handle_changes_the_numbers(panel, tab, press, tmp_path, cartesian):
    scan = sst.simulate.pullback(5, rng=0)[0] if cartesian else sst.simulate.artery(5, rng=0)[0]
    opened, editor = start_review(panel, press, scan)
    before = editor.table
    measured = sst.ivus.measure(scan, sst.ivus.contours(scan))[0]
    pd.testing.assert_frame_equal(before, measured[before.columns])
    view = tab.longitudinal
    clicked = view.areas.transData.transform((1.5 if before.position_mm[1] > 0 else 3, 1))
    view.canvas.callbacks.process("button_press_event", MouseEvent("", view.canvas, *clicked))
    settle(panel)
    assert tab.status.text().startswith("Frame 3")
    grips = panel.viewer.layers["contour handles"]
    middle = (np.array(opened.grid.shape) - 1) / 2
    start = grips.data[4].copy()
    target = middle + 0.6 * (start - middle)
    drag_through(panel, grips, np.linspace(start, target, 5))
    assert grips.data[4] == pytest.approx(target, abs=3)
    after = editor.table
    assert after.lumen_area[3] < 0.99 * before.lumen_area[3] and after.lumen_origin[3] == "edited"
    press(tab, "Save XML", path := tmp_path / "mine.xml")
    saved = sst.ivus.measure(scan, sst.ivus.contours(scan, review=path))[0]
    np.testing.assert_allclose(saved.lumen_area, after.lumen_area, rtol=0.005)
    assert not editor.unsaved and saved.lumen_origin.equals(after.lumen_origin)
    press_key(panel, "Ctrl+Z")
    pd.testing.assert_frame_equal(editor.table, before)
    assert editor.unsaved
    press_key(panel, "Ctrl+Y")
    pd.testing.assert_frame_equal(editor.table, after)


def test_a_review_goes_from_dicom_to_the_report(panel, tab, press, tmp_path, monkeypatch):
    from qtpy.QtWidgets import QFileDialog

    scan, _ = sst.simulate.pullback(24, frame_spacing=0.25, rng=1)
    tags = {"FrameTime": 500, "IVUSPullbackRate": 0.5, "PixelSpacing": [scan.pitch] * 2}
    pixels = scan.values, "MONOCHROME2", 8
    writers.dicom(tmp_path / "a.dcm", pixels=pixels, SequenceOfUltrasoundRegions=[], **tags)
    panel.scan.hints.setText("frames=4:24")
    assert "unknown" not in press(panel.scan, "Open scan", tmp_path / "a.dcm")
    _, editor = start_review(panel, press)
    tab.interval.setCurrentText("1 mm")
    tab.interval.textActivated.emit("1 mm")
    panel.viewer.dims.set_point(0, 0)
    settle(panel)
    tab.mark.textActivated.emit("distal reference")
    press_key(panel, "A")  # It accepts frame 4, and goes on by a millimetre.
    assert tab.status.text().startswith("Frame 8")
    press_key(panel, "X")
    assert "excluded: reader" in tab.status.text()
    press_key(panel, "X")
    press_key(panel, "N")
    assert tab.status.text().startswith("Frame 12")

    tab.border.setCurrentText("lumen")
    press_key(panel, "R")
    turn = np.linspace(0, 2 * np.pi, 40)
    circle = np.stack(editor.review.view.indices(np.array(1.0), turn), axis=-1)
    drag_through(panel, panel.viewer.layers["new contour"], circle)
    screenshot(panel, "review")
    rows = editor.table.set_index("frame")
    assert rows.lumen_area[12] == pytest.approx(np.pi, rel=0.06)
    assert rows.lumen_origin[[4, 11, 12, 13, 17]].tolist() == [
        *("accepted", "interpolated", "edited", "interpolated", "network")
    ]
    tab.mark.textActivated.emit("last of the segment")
    assert tab.longitudinal.cut.get_xlim()[0] > 0.5  # The view spans only the frames that are open.
    cut = tab.longitudinal.cut.images[0].get_array()
    tab.longitudinal.angle.setValue(20)
    assert not np.array_equal(cut, tab.longitudinal.cut.images[0].get_array())

    click_at(tab.reviewed_only)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "out"))
    assert press(tab, "Report") == "Wrote the report in out."
    summary = pd.read_csv(tmp_path / "out/pullback.csv").iloc[0]
    assert summary[["mla_frame", "last_frame", "distal_reference_frame"]].tolist() == [12, 12, 4]
    assert summary.frames_used == 2 and not editor.unsaved
    assert Image.open(tmp_path / "out/pullback.png").width > 500


def test_no_edit_is_lost_without_a_question(panel, tab, press, tmp_path, monkeypatch):
    from specklestat.viewer.close_guard import CloseGuard

    assert press(tab, "Save XML") == "No scan is open. Open a scan first."
    _, editor = start_review(panel, press, sst.simulate.pullback(3, rng=0)[0])
    press(tab, "Save XML", path := tmp_path / "first.xml")
    press(tab, "Exclude")
    questions = []
    monkeypatch.setattr(tab, "confirm", questions.append)
    press(tab, "Open XML", path)
    assert len(questions) == 1 and editor.review.excluded.any()
    panel.viewer.layers.clear()
    (guard,) = panel.window().findChildren(CloseGuard)
    monkeypatch.setattr(guard, "_ask", lambda unsaved: questions.append(unsaved[0].description))
    panel.window().close()
    assert questions[1] == "contours of scan"
