"""Driving the viewer's real window. Without one, importing this skips a module's tests."""

import os
import sys
import time
from pathlib import Path

import pytest

pytest.importorskip("napari")
if sys.platform == "linux" and not os.getenv("DISPLAY"):
    pytest.skip("needs a screen", allow_module_level=True)

from qtpy.QtWidgets import QApplication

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
