"""Driving the viewer's real window. Without one, importing this skips a module's tests."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("napari")
if sys.platform == "linux" and not os.getenv("DISPLAY"):
    pytest.skip("needs a screen", allow_module_level=True)

from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from specklestat.toolkit.widgets.open_scan import OpenScan


def settle(panel):
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        QApplication.processEvents()
        if not panel.busy:
            return
        time.sleep(0.005)
    pytest.fail("the viewer never came to rest")


def show(panel, scan):
    panel.scan.show_scan(opened := OpenScan(scan))
    settle(panel)
    return opened


def screenshot(panel, name):
    """What the canvas shows. The window is saved if SPECKLESTAT_SCREENSHOTS names a folder."""
    settle(panel)
    if folder := os.getenv("SPECKLESTAT_SCREENSHOTS"):
        panel.viewer.screenshot(str(Path(folder, f"{name}.png")), canvas_only=False, flash=False)
    return panel.viewer.screenshot(flash=False)


def paint(layer, millimetres, label, size):
    layer.selected_label, layer.brush_size = label, size
    layer.paint(layer.world_to_data(millimetres), label)


def press_key(panel, keys):
    """Type a key, such as "Ctrl+Z", while the canvas has the focus."""
    canvas = find_canvas(panel)
    panel.window().activateWindow()
    canvas.setFocus()
    QTest.qWaitForWindowActive(panel.window())
    QTest.keySequence(canvas, QKeySequence(keys))
    QTest.qWait(150)  # A shortcut holds its button down for a tenth of a second.
    settle(panel)


def click_at(control):
    QTest.mouseClick(control, Qt.MouseButton.LeftButton, pos=QPoint(8, control.height() // 2))


def find_canvas(panel):
    return max(panel.window().findChildren(QOpenGLWidget), key=lambda each: each.width())


def drag_through(panel, layer, points):
    """Drag the mouse through points of a layer's data, as a user would."""
    canvas, camera = find_canvas(panel), panel.viewer.scene.camera
    panel.viewer.layers.selection.active = layer
    offsets = np.array([layer.data_to_world(point)[-2:] for point in points]) - camera.center[-2:]
    path = offsets[:, ::-1] * camera.zoom + (canvas.width() / 2, canvas.height() / 2)
    left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
    events = [(QEvent.Type.MouseButtonPress, path[0], left, left)]
    events += [(QEvent.Type.MouseMove, place, none, left) for place in path[1:]]
    for kind, place, button, held in [
        *events,
        (QEvent.Type.MouseButtonRelease, path[-1], left, none),
    ]:
        at = QPointF(*place)
        event = QMouseEvent(kind, at, at, button, held, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(canvas, event)
        QTest.qWait(20)  # vispy drops moves that follow each other within 10 ms.
    settle(panel)
