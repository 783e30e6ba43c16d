"""These import the viewer late, so that the other tests are collected without it."""

import gc
import sys

import pytest


@pytest.fixture
def panel(monkeypatch, tmp_path):
    from driving import settle
    from qtpy.QtCore import QCoreApplication, QEvent

    from specklestat.viewer.close_guard import CloseGuard
    from specklestat.viewer.panel import open_window

    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: escaped.append(error))
    panel = open_window(None)
    panel.viewer.window.resize(1400, 950)
    yield panel
    settle(panel)
    window = panel.window()
    monkeypatch.setattr(CloseGuard, "_unsaved", lambda _: [])  # Nobody is here to answer.
    panel.viewer.close()
    # No event loop runs here to delete the window. Left for a later test's worker thread to
    # collect, its widgets can crash the process.
    window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert not escaped


@pytest.fixture
def press(panel, monkeypatch):
    from driving import settle
    from qtpy.QtWidgets import QFileDialog

    def click(section, button, file=""):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(file), ""))
        section.buttons[button].click()
        settle(panel)
        return section.status.text()

    return click
