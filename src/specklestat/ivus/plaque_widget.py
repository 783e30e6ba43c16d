"""The viewer's tab "Plaque", which trains and applies a classifier, and the IVUS mixture map."""

from functools import partial
from typing import Any

import napari
import numpy as np
import xarray as xr
from qtpy.QtWidgets import QLabel

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.ivus.contour_editor import ReviewEditor
from specklestat.ivus.contour_widget import find_editor
from specklestat.ivus.polar import LUMEN
from specklestat.ivus.subject import CLASSIFIED, PAINTED_TISSUES, TISSUE_LABELS
from specklestat.ivus.tissue_maps import TissueMaps, probability_maps
from specklestat.scan.labels import mask_at
from specklestat.scan.model import frame_at
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import (
    MapMethod,
    OpenScan,
    ShowProgress,
    report_progress,
)
from specklestat.toolkit.widgets.section import Section

_CHECK_CONTOURS = "Check the contours."
_NO_PLAQUE = "No wall was found, or no tissue that the model knows lies between it and the lumen."


def list_map_methods() -> dict[str, MapMethod]:
    """List the one entry that IVUS adds to the tab "Map"."""
    return {"IVUS mixture": MapMethod({}, _map_mixture)}


def _map_mixture(opened: OpenScan, position: int | None, *_: object) -> xr.Dataset:
    assert position is not None
    return probability_maps(frame_at(opened.scan, position))


class PlaqueSection(Section):
    """The section that trains a classifier on every open scan's tissue labels, and applies it."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Plaque", viewer)
        self.classifier: Any = None
        self.add_buttons({"Train": self._train, "Classify": self._classify})
        self.add_buttons({"Open model": self._open, "Save model": self._save})
        legend = QLabel(
            " ".join(
                f'<font color="{colour}">&#9632;</font> {label} {name}'
                for label, (name, colour) in PAINTED_TISSUES.items()
            )
        )
        self.add(legend)
        self.resting_text = f"Paint the layer '{TISSUE_LABELS}' with these labels."

    def refresh(self) -> None:
        """Show this section only for an IVUS scan, or for a scan that has tissue labels."""
        opened = self.opened
        labelled = opened and layers.list_layers(self.viewer, TISSUE_LABELS, opened)
        self.setVisible(bool(opened and (opened.is_ivus or labelled)))

    def _train(self) -> None:
        painted = [
            (layer.metadata[layers.OWNER], layer.data) for layer in self.layers(TISSUE_LABELS)
        ]
        self.run(partial(_train_classifier, painted), self._set_classifier)

    def _open(self) -> None:
        from specklestat.ivus.classifier import PlaqueClassifier

        if path := self.file_to_open("Open a model"):
            self.run(partial(PlaqueClassifier.load, path), self._set_classifier)

    def _set_classifier(self, classifier: Any) -> None:
        """Keep a classifier that was trained or opened, and say that it is ready."""
        self.classifier = classifier
        origin = "It was trained on simulated data. " if classifier.model_.simulated else ""
        self.resting_text = f"The model is ready. {origin}Test it with specklestat ivus evaluate."
        self.status.setText(self.resting_text)

    def _require_classifier(self) -> Any:
        if self.classifier is None:
            raise InputError("There is no model yet.", "Train or open a model first.")
        return self.classifier

    def _classify(self) -> None:
        opened, simulated = self.required_scan(), self._require_classifier().model_.simulated
        origin = "The model was trained on simulated data only." if simulated else ""

        def show(found: tuple[Array, list[str]]) -> None:
            labels, failures = found
            self.show_layer(layers.create_labels_layer(opened, labels, CLASSIFIED))
            if failures:
                count = f"{len(failures)} of {len(labels)} frames"
                cause = f"No plaque was classified in {count}. {failures[0]}"
                self.complain(InputError(cause, _CHECK_CONTOURS))
            else:
                self.status.setText(f"Plaque is classified between the contours. {origin}")

        self.run(
            partial(classify_open_scan, opened, self._require_classifier(), self.task.report), show
        )

    def _save(self) -> None:
        self.save_as("model.json", self._require_classifier().save)


def _train_classifier(painted: list[tuple[OpenScan, Array]]) -> Any:
    """Train a classifier on those scans that have painted labels."""
    from specklestat.ivus.classifier import PlaqueClassifier

    painted = [(opened, labels) for opened, labels in painted if labels.any()]
    if not painted:
        raise InputError(
            "No tissue has been labelled.",
            f"Paint at least two tissues in the layer '{TISSUE_LABELS}' first.",
        )
    return PlaqueClassifier().fit(
        [opened.scan for opened, _ in painted],
        [opened.grid.sampled(labels) for opened, labels in painted],
    )


def classify_open_scan(
    opened: OpenScan, classifier: Any, progress: ShowProgress
) -> tuple[Array, list[str]]:
    """Classify the plaque between the contours of every frame.

    Returns the labels on the display grid, and a reason for each frame that has no plaque.
    """
    editor = find_editor(opened) or ReviewEditor(opened.scan)
    pullback, labels = editor.pullback, opened.blank()
    analysis = TissueMaps(
        pullback=pullback, review=editor.review, model=classifier.model_, probabilities=False
    )
    failures = []
    for outcome in report_progress(pullback.frames, progress).outcomes(analysis):
        if outcome.found is None or not np.any(outcome.found["labels"] > LUMEN):
            failures.append(outcome.reason or _NO_PLAQUE)
        if outcome.found is not None:
            mask_at(labels, outcome.frame.position)[:] = opened.grid.shown(outcome.found["labels"])
    if len(failures) == len(pullback.frames):
        raise NoDataError(f"No plaque was classified. {failures[0]}", _CHECK_CONTOURS)
    return labels, failures
