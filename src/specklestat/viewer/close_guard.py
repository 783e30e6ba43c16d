"""Guards against losing unsaved work: when the window closes, and when napari would crash."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import napari
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QMainWindow, QMessageBox, QOpenGLWidget, QWidget

from specklestat.core.errors import InputError
from specklestat.toolkit.widgets import layer_saving, layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import ask_save_target
from specklestat.toolkit.widgets.status import format_for_panel

_Button = QMessageBox.StandardButton


class _Unsaved(NamedTuple):
    description: str
    file_name: str
    write: Callable[..., object]


class CloseGuard(QObject):
    """A guard that asks about unsaved work before the window closes, even without the panel."""

    def __init__(self, window: QMainWindow, viewer: napari.Viewer) -> None:
        super().__init__(window)
        self._window, self._viewer, self._agreed = window, viewer, False
        # Work in an editor outlives the scan's layers, so deleting those must not hide it.
        self._edited_scans: list[OpenScan] = []
        viewer.layers.events.removing.connect(self._remember_edited_scans)
        window.installEventFilter(self)

    def _remember_edited_scans(self, _: object = None) -> None:
        scans = dict.fromkeys([*self._edited_scans, *layers.list_open_scans(self._viewer)])
        self._edited_scans = [
            opened for opened in scans if any(each.unsaved for each in opened.editors.values())
        ]

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Hold back the event that closes the window, until the user has chosen."""
        if event.type() != QEvent.Type.Close or self._agreed or not (unsaved := self._unsaved()):
            return False
        event.ignore()
        self._agreed = self._ask(unsaved)
        if self._agreed:
            QTimer.singleShot(0, self._window.close)  # Otherwise napari would ask again.
        return True

    def _unsaved(self) -> list[_Unsaved]:
        self._remember_edited_scans()
        found = [
            _Unsaved(
                f"{layer.name} of {layer.metadata[layers.OWNER].name}",
                layer_saving.suggest_file_name(layer),
                partial(layer_saving.write, layer, None),
            )
            for layer in layers.list_layers(self._viewer)
            if layer_saving.is_unsaved(layer)
        ]
        return found + [
            _Unsaved(f"{Path(name).stem} of {opened.name}", name, editor.write)
            for opened in self._edited_scans
            for name, editor in opened.editors.items()
            if editor.unsaved
        ]

    def _ask(self, unsaved: list[_Unsaved]) -> bool:
        """Ask the user about unsaved work, and return whether the window may close."""
        listed = "\n".join(each.description for each in unsaved)
        answer = self._say(
            f"This is not saved:\n\n{listed}", _Button.Save | _Button.Discard | _Button.Cancel
        )
        if answer == _Button.Save:
            return all(map(self._save, unsaved))
        return answer == _Button.Discard

    def _save(self, work: _Unsaved) -> bool:
        chosen = ask_save_target(self._window, f"Save {work.description}", work.file_name)
        if chosen is None:
            return False
        try:
            work.write(chosen.path, overwrite=chosen.confirmed)
        except (InputError, OSError) as error:
            self._say(
                format_for_panel(error if isinstance(error, InputError) else str(error)), _Button.Ok
            )
            return False
        return True

    def _say(self, text: str, buttons: QMessageBox.StandardButton) -> int:
        box = QMessageBox(QMessageBox.Icon.Warning, "Save your work", text, buttons, self._window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        return box.exec()


def guard_removals(viewer: napari.Viewer, window: QWidget) -> None:
    """Make the canvas's OpenGL context the current one whenever a layer is about to be removed.

    napari 0.10 deletes the layer's buffers in whichever context Qt used last, which is that of the
    window. Its next drawing can then crash the process, and any unsaved labels would be lost.
    """

    def make_current(_: object) -> None:
        for canvas in window.findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    viewer.layers.events.removing.connect(make_current)
