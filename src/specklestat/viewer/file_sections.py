"""The sections that open scans, results and masks, and that save labels."""

import shlex
from functools import partial
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit

from specklestat.core.errors import InputError
from specklestat.report.facts import list_cautions
from specklestat.toolkit.widgets import layer_saving, layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.status import HINTS
from specklestat.viewer import stored_results
from specklestat.viewer.plugin import create_file_layers

# Each view's order of (frame, z, x). The slider runs along the first.
VIEWS = {"frames": (0, 1, 2), "from the side": (2, 1, 0), "from above": (1, 0, 2)}


class ScanSection(Section):
    """The section that opens a file, takes the facts that it lacks, and says what was guessed."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Scan", viewer, status_lines=3)
        self.hints = QLineEdit(placeholderText="fs=12MHz pitch=0.3")
        self.add(HINTS, self.hints)
        self.view = QComboBox()
        self.view.setToolTip("The plane in which a stack is cut.")
        self.view.addItems(list(VIEWS))
        self.view.textActivated.connect(self._turn)
        self.add_buttons({"Open scan": self._open, "Open results": self._open_results}, self.view)
        self._described: OpenScan | None = None

    def _open(self) -> None:
        try:
            words = shlex.split(self.hints.text())
            hints: dict[str, Any] = dict(word.split("=", 1) for word in words)
        except ValueError:
            raise InputError(
                "The settings that the file lacks could not be parsed.",
                "Write them as in fs=12MHz pitch=0.3.",
            ) from None
        if path := self.file_to_open("Open a scan"):
            scans = layers.list_open_scans(self.viewer)
            self.run(partial(create_file_layers, path, scans, **hints), self.show_layers)

    def _open_results(self) -> None:
        if path := self.file_to_open("Open results", "*.nc"):
            scans = layers.list_open_scans(self.viewer)
            self.run(partial(stored_results.create_result_layers, path, scans), self.show_layers)

    def show_scan(self, opened: OpenScan) -> None:
        """Add a scan's layers."""
        self.show_layers(layers.create_scan_layers(opened))

    def show_layers(self, found: list[layers.LayerData]) -> None:
        """Add the layers of a file, and describe their scan."""
        for layer in found:
            self.show_layer(layer)
        self._described = None
        self.refresh()

    def _turn(self, view: str) -> None:
        dims = self.viewer.dims
        lead = dims.ndim - 3
        dims.ndisplay = 2
        dims.order = (*range(lead), *(lead + axis for axis in VIEWS[view]))

    def refresh(self) -> None:
        """Describe the selected scan."""
        opened, dims = self.opened, self.viewer.dims
        self.view.setEnabled(bool(opened and opened.is_stack))
        sliders = [order[0] + dims.ndim - 3 for order in VIEWS.values()]
        cut = dims.order[-3] if dims.ndim >= 3 else sliders[0]
        self.view.setCurrentIndex(sliders.index(cut) if cut in sliders else 0)
        if opened is not self._described:
            self._described = opened
            notes = [] if opened is None else [f"{opened.name}.", *list_cautions(opened.scan)]
            self.status.setText(self.worded(" ".join(notes)))


class LabelsSection(Section):
    """The section that opens and saves labels."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Labels", viewer, status_lines=2)
        self.everywhere = QCheckBox("Save this frame's labels for every frame")
        self.add_buttons({"Open mask": self._open, "Save": self._save})
        self.add(self.everywhere)

    def _open(self) -> None:
        opened, active = self.required_scan(), self.viewer.layers.selection.active
        selected = active.metadata["role"] if active in self.layers() else None
        if path := self.file_to_open("Open a mask"):
            self.run(
                partial(stored_results.create_mask_layer, opened, path, selected_role=selected),
                self._show,
            )

    def _show(self, layer: layers.LayerData) -> None:
        """Show an opened mask. It replaces any empty layer of the same role."""
        shown = self.show_layer(layer)
        opened, role = shown.metadata[layers.OWNER], shown.metadata["role"]
        for old in layers.list_layers(self.viewer, role, opened):
            if old is not shown and not old.data.any():
                self.viewer.layers.remove(old)
        shown.name, self.viewer.layers.selection.active = role, shown
        names = [f"{label} {name}" for label, name in sorted(shown.metadata[layers.NAMES].items())]
        self.status.setText(f"Opened as {role}{': ' if names else ''}{', '.join(names)}.")

    def _save(self) -> None:
        opened, layer = self.required_scan(), self.viewer.layers.selection.active
        if not (isinstance(layer, Labels) and layer in self.layers()):
            raise InputError("No labels layer is selected.", "Select the labels layer to save.")
        position = None
        if self.everywhere.isChecked() and layer.ndim == 3:
            position = self.position(opened)
            if position is None or not layer.data[position].any():
                raise InputError("This frame has no labels.", "Move the slider to one that has.")
        self.save_as(
            layer_saving.suggest_file_name(layer), partial(layer_saving.write, layer, position)
        )
