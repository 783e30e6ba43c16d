"""Keeping napari from crashing when a layer is removed."""

import napari
from qtpy.QtWidgets import QOpenGLWidget, QWidget


def guard_removals(viewer: napari.Viewer, window: QWidget) -> None:
    """Make the canvas's OpenGL context the current one whenever a layer is about to go.

    napari 0.10 deletes the layer's buffers in whichever context Qt used last, which is that of the
    window. Its next drawing can then end the process, and with it any labels that are not saved.
    """

    def make_current(_: object) -> None:
        for canvas in window.findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    viewer.layers.events.removing.connect(make_current)
