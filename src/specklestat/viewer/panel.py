"""The plugin's panel, and a window that holds it."""

from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QMainWindow, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from specklestat.engine.registry import load_subjects, resolve
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section
from specklestat.toolkit.widgets.stage import Stage
from specklestat.viewer.close_guard import CloseGuard, guard_removals
from specklestat.viewer.file_sections import LabelsSection, ScanSection
from specklestat.viewer.map_section import MapSection
from specklestat.viewer.region_section import RegionSection

_SETTLING = 40  # The panel refreshes this many ms after the last change.
_BRUSH = 0.04  # The brush size, as a fraction of the frame's width.
_OUTLINE = 2  # The width of an outline, in pixels.


class Panel(QWidget):
    """The panel of all sections. It follows the selected layer and the frame slider."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = viewer = napari_viewer
        self.stage = Stage(viewer)
        self.scan, self.labels = ScanSection(viewer), LabelsSection(viewer)
        self.map, self.region = MapSection(viewer), RegionSection(viewer)
        # Each of these has a tab, for as long as it does not hide itself.
        self.tools: list[Section] = [self.map]
        self.tools += [
            resolve(each)(viewer) for subject in load_subjects() for each in subject.widgets
        ]
        self._tools_by_title = {tool.title(): tool for tool in self.tools}
        self.sections = self.scan, self.labels, *self.tools, self.region
        self._lay_out()
        self.timer = QTimer(self, singleShot=True, interval=_SETTLING)
        self.timer.timeout.connect(self._refresh)
        self._connect()
        for layer in viewer.layers:
            self._watch(layer)
        self._changed()

    def tab(self, title: str) -> Any:
        """Return the section that has this tab."""
        return self._tools_by_title[title]

    def _lay_out(self) -> None:
        """Arrange the sections.

        Opening and saving stay at the top, where a small screen shows them.
        """
        self.setMinimumWidth(390)
        self.tabs = QTabWidget()
        self.tabs.setMinimumHeight(130)
        for tool in self.tools:
            page = QScrollArea(widgetResizable=True)
            page.setWidget(tool)
            self.tabs.addTab(page, tool.title())
            tool.become_page()
        self.tabs.currentChanged.connect(self._changed)
        column = QVBoxLayout(self)
        column.setContentsMargins(2, 0, 2, 0)
        column.setSpacing(2)
        column.addWidget(self.scan)
        column.addWidget(self.labels)
        column.addWidget(self.tabs, stretch=1)
        column.addWidget(self.region, stretch=1)

    def _connect(self) -> None:
        dims, everything = self.viewer.dims.events, self.viewer.layers
        for event in (dims.point, dims.range, dims.order, dims.ndisplay):
            event.connect(self._changed)
        everything.selection.events.changed.connect(self._changed)
        for tool in self.tools:
            dims.point.connect(tool.follow_slider)
        everything.events.inserted.connect(self._watch_new)

    @property
    def busy(self) -> bool:
        """Whether anything shown is still to be updated."""
        return self.timer.isActive() or any(each.task.busy for each in self.findChildren(Section))

    def showEvent(self, event: QShowEvent) -> None:
        """Guard the window, which is known only once the panel is docked."""
        window = self.parent()
        while window is not None and not isinstance(window, QMainWindow):
            window = window.parent()
        if window is not None and not window.findChildren(CloseGuard):
            CloseGuard(window, self.viewer)
            guard_removals(self.viewer, window)
        super().showEvent(event)

    def _watch_new(self, event: Any) -> None:
        self._watch(event.value)

    def _watch(self, layer: Any) -> None:
        if isinstance(layer, Labels) and self.stage.front:
            layers.adopt(layer, self.stage.front)
        if layer not in self.scan.layers():
            return
        self._bring_forward(layer.metadata[layers.OWNER])
        if isinstance(layer, Labels):
            layer.brush_size = max(1, round(_BRUSH * max(layer.data.shape[-2:])))
            if not layers.get_label_kind(layer.metadata["role"]).editable:
                layer.contour = _OUTLINE
            for name in ("paint", "labels_update", "set_data", "selected_label"):
                layer.events[name].connect(self._changed)

    def _bring_forward(self, opened: OpenScan | None) -> None:
        if opened is not self.stage.front:
            self.stage.bring_forward(opened)
            for section in (self.labels, *self.tools):
                section.scan_changed()

    def _changed(self, _: object = None) -> None:
        self.timer.start()

    def _refresh(self) -> None:
        self._bring_forward(self.scan.opened)
        self.stage.limit_sliders()
        for section in self.sections:
            section.refresh()
        for at, tool in enumerate(self.tools):
            self.tabs.setTabVisible(at, not tool.isHidden())
        self.region.setVisible(not self.tools[self.tabs.currentIndex()].hides_region)


def open_window(shown: list[layers.LayerData] | None) -> Panel:
    """Show a viewer with the panel, and perhaps the layers of a file."""
    viewer = napari.Viewer(title="specklestat")
    viewer.window.add_dock_widget(panel := Panel(viewer), name="specklestat")
    panel.scan.show_layers(shown or [])
    return panel
