"""The controls that open and save labels."""

from functools import partial

import napari
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox

from specklestat.core.errors import InputError
from specklestat.toolkit.widgets import layer_saving, layers
from specklestat.toolkit.widgets.section import Section
from specklestat.viewer import stored_results


class LabelsSection(Section):
    """Opens and saves labels."""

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
                partial(stored_results.mask_layer, opened, path, selected_role=selected), self._show
            )

    def _show(self, layer: layers.LayerData) -> None:
        """An opened mask takes the place of a layer of its kind on which nothing is painted."""
        shown = self.show_layer(layer)
        opened, role = shown.metadata[layers.OWNER], shown.metadata["role"]
        for old in layers.layers_of(self.viewer, role, opened):
            if old is not shown and not old.data.any():
                self.viewer.layers.remove(old)
        shown.name, self.viewer.layers.selection.active = role, shown
        names = [f"{label} {name}" for label, name in sorted(shown.metadata[layers.NAMES].items())]
        self.status.setText(f"Opened as {role}{': ' if names else ''}{', '.join(names)}.")

    def _save(self) -> None:
        opened, layer = self.required_scan(), self.viewer.layers.selection.active
        if not (isinstance(layer, Labels) and layer in self.layers()):
            raise InputError("Select the labels layer to save.")
        position = None
        if self.everywhere.isChecked() and layer.ndim == 3:
            position = self.position(opened)
            if position is None or not layer.data[position].any():
                raise InputError("This frame has no labels. Move the slider to one that has.")
        self.save_as(layer_saving.file_name(layer), partial(layer_saving.write, layer, position))
