"""The controls that open a scan or its results, and turn a volume."""

import shlex
from functools import partial
from typing import Any

import napari
from qtpy.QtWidgets import QComboBox, QLineEdit

from specklestat.core.errors import InputError
from specklestat.report.facts import cautions
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.status import HINTS
from specklestat.viewer import stored_results
from specklestat.viewer.plugin import file_layers

# Each view's order of (frame, z, x). The slider runs along the first.
VIEWS = {"frames": (0, 1, 2), "from the side": (2, 1, 0), "from above": (1, 0, 2)}


class ScanSection(Section):
    """Opens a file with what it lacks, and says what was guessed."""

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
            raise InputError("Write what the file lacks as in fs=12MHz pitch=0.3.") from None
        if path := self.file_to_open("Open a scan"):
            scans = layers.open_scans(self.viewer)
            self.run(partial(file_layers, path, scans, **hints), self.show_layers)

    def _open_results(self) -> None:
        if path := self.file_to_open("Open results", "*.nc"):
            scans = layers.open_scans(self.viewer)
            self.run(partial(stored_results.result_layers, path, scans), self.show_layers)

    def show_scan(self, opened: OpenScan) -> None:
        """Add a scan's layers."""
        self.show_layers(layers.scan_layers(opened))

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
            notes = [] if opened is None else [f"{opened.name}.", *cautions(opened.scan)]
            self.status.setText(self.worded(" ".join(notes)))
