"""A tab that computes a chosen method for the frame on the slider."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import napari
import numpy as np
import xarray as xr
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit

from specklestat.core.errors import InputError
from specklestat.core.settings import Given, Option
from specklestat.engine.frames import REASON
from specklestat.scan.model import FRAME
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import (
    VOLUME,
    VOLUME_CAPTION,
    OpenScan,
    SavedResult,
)
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.status import make_caption

NONE, SAVED = "none", "saved results"


class MethodSection(Section):
    """A tab that computes the chosen method for the frame on the slider, or for a whole volume."""

    roles: tuple[str, ...]  # The roles of the layers that it shows.

    def __init__(self, title: str, viewer: napari.Viewer, methods: Sequence[str]) -> None:
        super().__init__(title, viewer, status_lines=4)
        self.method, self.volume = QComboBox(), QCheckBox(VOLUME_CAPTION)
        self.method.addItems([NONE, *methods])
        self.add("Method", self.method)
        names = dict.fromkeys(name for method in methods for name in self.options_of(method))
        self.controls = {name: QLineEdit() for name in names if name != VOLUME}
        self.option_names = ["method", *self.controls]
        for name, control in self.controls.items():
            self.add(make_caption(name), control)
            control.editingFinished.connect(self._store_entries)
        self.add(self.volume)
        # Each method keeps its own entries, as a window that suits one may break another.
        self._entries: dict[str, Given] = defaultdict(dict)
        self._method = NONE
        self._asked: tuple[Any, ...] = ()
        self._result: tuple[OpenScan, xr.Dataset] | None = None
        self._offered: SavedResult | None = None
        self._show_controls()
        self.method.currentTextChanged.connect(self._method_chosen)
        self.volume.toggled.connect(self.refresh)
        self._next_turn = QTimer(self, singleShot=True, interval=0)
        self._next_turn.timeout.connect(self._refresh_if_in_front)

    def options_of(self, method: str) -> dict[str, Option]:
        """List the options that a method leaves to the user."""
        raise NotImplementedError

    def compute(self, opened: OpenScan, position: int | None, name: str, given: Given) -> Any:
        """Compute the result for one frame, or for all if there is no position.

        It runs in the background.
        """
        raise NotImplementedError

    def can_draw(self, result: xr.Dataset) -> bool:
        """Whether a saved result has something for this section."""
        raise NotImplementedError

    def draw(self, opened: OpenScan, result: xr.Dataset) -> None:
        """Show a result's layers, and say what they are."""
        raise NotImplementedError

    def _store_entries(self) -> None:
        texts = {name: control.text().strip() for name, control in self.controls.items()}
        self._entries[self._method] = {name: text for name, text in texts.items() if text}
        self.refresh()

    def _method_chosen(self, method: str) -> None:
        self._method = method
        self._show_controls()
        self.refresh()

    def _options(self) -> dict[str, Option]:
        return {} if self._method in (NONE, SAVED) else self.options_of(self._method)

    def _show_controls(self) -> None:
        options = self._options()
        for name, control in self.controls.items():
            control.setText(self._entries[self._method].get(name, ""))
        # This comes second, because hiding the focused control stores the text of every control.
        for name, control in self.controls.items():
            self.form.setRowVisible(control, name in options)
            if each := options.get(name):
                control.setPlaceholderText(str(each.default or "default"))
                control.setToolTip(each.help)

    def _offer_saved(self, opened: OpenScan | None) -> None:
        """Choose a saved result when it is opened, and list it while its scan is in front."""
        latest_first = reversed(opened.saved if opened else [])
        saved = next((each for each in latest_first if self.can_draw(each.result)), None)
        if saved is self._offered:
            return
        self._offered = saved
        if saved:
            if self.method.findText(SAVED) < 0:
                self.method.addItem(SAVED)
            self.method.setCurrentText(SAVED)
            return
        if self._method == SAVED:
            self.method.setCurrentText(NONE)
        self.method.removeItem(self.method.findText(SAVED))

    def scan_changed(self) -> None:
        """Do nothing, because the status already follows the scan."""

    def follow_slider(self, _: object) -> None:
        """Follow the slider in the next iteration of the event loop.

        napari also moves the slider while it is adding a layer. No other layer may be added or
        removed at that moment.
        """
        self._next_turn.start()

    def _refresh_if_in_front(self) -> None:
        if (
            self._asked and self._asked[0] is self.opened
        ):  # For another scan, the panel refreshes later.
            self.refresh()

    def refresh(self, *_: object) -> None:
        """Compute again if the scan, the frame or a choice has changed."""
        self._offer_saved(opened := self.opened)
        method, given = self._method, self._entries[self._method]
        saved = self._offered if method == SAVED else None
        can_pool = bool(opened and opened.is_stack) and VOLUME in self._options()
        self.form.setRowVisible(self.volume, can_pool)
        if pooled := can_pool and self.volume.isChecked():
            given = given | {VOLUME: True}
        position = self.position(opened) if opened and not (pooled or saved) else None
        cuts_across = position is not None and not self.shows_frames
        asked = opened, None if cuts_across else position, cuts_across, method, given, saved
        if asked == self._asked:
            return
        self._asked, self._result = asked, None
        for layer in self._own_layers():
            layer.visible = False  # It must not be mistaken for the new frame's result.
            layer.metadata.pop(layers.BEHIND, None)
        self.task.forget()
        if method == NONE:
            self._remove_layers()
        if opened and saved:
            self._show_result((opened, saved.result))
        elif opened is None or method == NONE or (position is None and not pooled):
            self.status.clear()
        elif cuts_across:
            advice = "Tick Volume, or go" if can_pool else "Go"
            self.complain(
                InputError("This method works on one frame at a time.", f"{advice} back to frames.")
            )
        else:
            self.run(
                lambda: (opened, self.compute(opened, position, method, given)), self._show_result
            )

    def complain(self, error: Exception) -> None:
        """Show an error in place of the last result."""
        super().complain(error)
        self._remove_layers()

    def _remove_layers(self) -> None:
        if (opened := self.opened) and self._own_layers():
            self.replace_layers(opened, [])

    def _show_result(self, found: tuple[OpenScan, xr.Dataset]) -> None:
        self._result = found
        self.draw(*found)

    def _own_layers(self) -> list[Any]:
        return [layer for role in self.roles for layer in self.layers(role)]

    def replace_layers(self, opened: OpenScan, new: Sequence[layers.LayerData]) -> None:
        """Show these layers in place of the previous ones."""
        old = self._own_layers()
        if len(old) == len(new) and all(map(layers.can_refill, old, new)):
            for layer, data in zip(old, new, strict=True):
                layers.refill(layer, data)  # Adding and removing a layer is slow.
        else:
            self._exchange_layers(opened, old, new)

    def _exchange_layers(
        self, opened: OpenScan, old: list[Any], new: Sequence[layers.LayerData]
    ) -> None:
        """Put new layers just over the B-mode, and keep the selection."""
        everything = self.viewer.layers
        selected = set(everything.selection) - set(old)
        opacities = {layer.metadata["role"]: layer.opacity for layer in old}
        below = self._top_grey_layer(opened)
        for data in new:
            shown = self.show_layer(data)
            shown.opacity = opacities.get(shown.metadata["role"], shown.opacity)
            if below is not None:
                everything.move(everything.index(shown), everything.index(below) + 1)
            below = shown
        everything.selection = selected or {below} - {None}
        for layer in old:
            everything.remove(layer)
        for layer, (_, options, _) in zip(self._own_layers(), new, strict=False):
            layer.name = options["name"]  # napari numbered it to tell it from the old one.

    def _top_grey_layer(self, opened: OpenScan) -> Any:
        greys = [
            layer
            for role in (layers.BMODE, layers.FILTERED)
            for layer in layers.list_layers(self.viewer, role, opened)
            if role not in self.roles
        ]
        return greys[-1] if greys else None

    def origin_of(self, opened: OpenScan, result: xr.Dataset) -> str:
        """Say which file a result came from, and how many frames have no result."""
        notes = [f"From {self._offered.name}."] if self._offered and self._method == SAVED else []
        if self._method != SAVED and FRAME in result.dims and not opened.grid.frame_thickness:
            notes.append("The distance between slices is unknown, so views across are unscaled.")
        reasons = [each for each in np.ravel(result.coords.get(REASON, "")) if each]
        if reasons:
            notes.append(f"Frames without a result: {len(reasons)}. {self.worded(reasons[0])}")
        return "".join(f"{note} " for note in notes)
