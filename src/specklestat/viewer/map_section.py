"""The tab "Map", which offers every map that a subject registers."""

from typing import Any

import napari
import xarray as xr
from qtpy.QtWidgets import QComboBox

from specklestat.core.settings import Given, Option
from specklestat.engine.registry import load_subjects, resolve
from specklestat.report.maps import describe_variables
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.method_section import NONE, MethodSection
from specklestat.toolkit.widgets.open_scan import MapMethod, OpenScan


def load_map_methods() -> dict[str, MapMethod]:
    """Load the maps of every subject, by their names in the tab."""
    listers = [resolve(each.viewer_maps) for each in load_subjects() if each.viewer_maps]
    return {name: method for list_methods in listers for name, method in list_methods().items()}


class MapSection(MethodSection):
    """The tab that keeps the chosen map in view."""

    roles = layers.MAP, layers.REFLECTORS

    def __init__(self, viewer: napari.Viewer) -> None:
        self.methods = load_map_methods()
        super().__init__("Map", viewer, list(self.methods))
        self.variable = QComboBox()
        self.form.insertRow(1, "Show", self.variable)
        self.variable.textActivated.connect(self._variable_chosen)

    def _remove_layers(self) -> None:
        super()._remove_layers()
        if self._method == NONE:
            self.variable.clear()

    def _variable_chosen(self, _: str) -> None:
        if self._result:
            self.draw(*self._result)

    def options_of(self, method: str) -> dict[str, Option]:
        return dict(self.methods[method].options)

    def compute(self, opened: OpenScan, position: int | None, name: str, given: Given) -> Any:
        return self.methods[name].compute(opened, position, given, self.task.report)

    def can_draw(self, result: xr.Dataset) -> bool:
        return bool(layers.list_variables(result))

    def draw(self, opened: OpenScan, result: xr.Dataset) -> None:
        chosen = self.variable.currentText()
        self.variable.clear()
        self.variable.addItems(layers.list_variables(result))
        self.variable.setCurrentText(chosen)
        new = [layers.create_map_layer(opened, result, self.variable.currentText())]
        notes = self.origin_of(opened, result)
        remarks = [
            output.note_if_empty if output.note_if_empty and not result[name].any() else output.note
            for name, output in describe_variables(result).items()
        ]
        notes += "".join(f"{remark} " for remark in dict.fromkeys(remarks) if remark)
        has_reflectors = "reflector" in result and result["reflector"].any()
        # Their layer stays through frames that have none, or each step would remove or add it.
        if has_reflectors or ("reflector" in result and self.layers(layers.REFLECTORS)):
            new.append(layers.create_reflector_layer(opened, result))
        if has_reflectors:
            notes += "Pink marks isolated reflectors, which were left out. "
        self.replace_layers(opened, new)
        self.layers(layers.MAP)[0].colorbar.visible = True
        self.status.setText(notes + "Where there is no estimate, the map is blank.")
