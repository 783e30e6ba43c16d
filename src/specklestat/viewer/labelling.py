"""The controls that learn from, open and save labels."""

from functools import partial
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QLabel

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.ivus.polar import TISSUES
from specklestat.toolkit.widgets import layer_saving as keeping
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section
from specklestat.viewer import stored


class LabelsSection(Section):
    """Opens and saves labels."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Labels", viewer, status_lines=2)
        self.everywhere = QCheckBox("Save this frame's labels for every frame")
        self.add_buttons({"Open mask": self._open, "Save": self._save})
        self.add(self.everywhere)

    def _open(self) -> None:
        opened, active = self.required_scan(), self.viewer.layers.selection.active
        tissues = active in self.layers(layers.TISSUE_LABELS)

        if path := self.file_to_open("Open a mask"):
            self.run(partial(stored.mask_layer, opened, path, prefer_tissues=tissues), self._show)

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
        self.save_as(keeping.file_name(layer), partial(keeping.write, layer, position))


class PlaqueSection(Section):
    """Trains a classifier on the tissue labels of every open scan, and applies it."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Plaque", viewer)
        self.classifier: Any = None
        self.add_buttons({"Train": self._train, "Classify": self._classify})
        self.add_buttons({"Open model": self._open, "Save model": self._save})
        key = QLabel(
            " ".join(
                f'<font color="{layers.TISSUE_COLOURS[name]}">&#9632;</font> {label} {name}'
                for label, name in TISSUES.items()
            )
        )
        self.add(key)
        self.resting_text = f"Paint the layer '{layers.TISSUE_LABELS}' with these labels."

    def refresh(self) -> None:
        """Show this section for IVUS alone."""
        opened = self.opened
        labelled = opened and layers.layers_of(self.viewer, layers.TISSUE_LABELS, opened)
        self.setVisible(bool(opened and (opened.is_ivus or labelled)))

    def _train(self) -> None:
        painted = [
            (layer.metadata[layers.OWNER], layer.data)
            for layer in self.layers(layers.TISSUE_LABELS)
        ]
        self.run(partial(_trained, painted), self._hold)

    def _open(self) -> None:
        from specklestat.ivus.classifier import PlaqueClassifier

        if path := self.file_to_open("Open a model"):
            self.run(partial(PlaqueClassifier.load, path), self._hold)

    def _hold(self, classifier: Any) -> None:
        self.classifier = classifier
        origin = "It was trained on simulated data. " if classifier.model_.simulated else ""
        self.resting_text = f"The model is ready. {origin}Test it with specklestat ivus evaluate."
        self.status.setText(self.resting_text)

    def _required_model(self) -> Any:
        if self.classifier is None:
            raise InputError("Train or open a model first.")
        return self.classifier

    def _classify(self) -> None:
        opened, simulated = self.required_scan(), self._required_model().model_.simulated
        origin = "The model learnt on simulated data only." if simulated else ""

        def show(found: tuple[Array, list[str]]) -> None:
            labels, failures = found
            self.show_layer(layers.labels_layer(opened, labels, layers.CLASSIFIED))
            if failures:
                count = f"{len(failures)} of {len(labels)} frames"
                self.complain(InputError(f"No plaque was classified in {count}. {failures[0]}"))
            else:
                self.status.setText(f"Plaque is classified between the contours. {origin}")

        self.run(partial(opened.classified, self._required_model(), self.task.report), show)

    def _save(self) -> None:
        self.save_as("model.json", self._required_model().save)


def _trained(painted: list[tuple[OpenScan, Array]]) -> Any:
    from specklestat.ivus.classifier import PlaqueClassifier

    painted = [(opened, labels) for opened, labels in painted if labels.any()]
    if not painted:
        raise InputError(f"Paint at least two tissues in the layer '{layers.TISSUE_LABELS}' first.")
    return PlaqueClassifier().fit(
        [opened.scan for opened, _ in painted],
        [opened.grid.sampled(labels) for opened, labels in painted],
    )
