"""IVUS contours that can be dragged, with a longitudinal view and numbers that follow."""

from functools import partial
from typing import Any

import napari
import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure

from specklestat.core.errors import InputError
from specklestat.ivus import contour_figures as figures
from specklestat.ivus.contour_editor import HANDLES, EditedContours
from specklestat.ivus.subject import TISSUE_LABELS
from specklestat.ivus.summary import summarise
from specklestat.report.document import cell_text
from specklestat.scan.acquisition import Acquisition
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section

CURVES, GRIPS = "contours", "contour handles"
_COLOURS = list(figures.CONTOUR_COLOURS.values())[:2]
# Fixed, since laying the figure out anew would slow each step and drag.
_MARGINS = {"left": 0.16, "right": 0.98, "bottom": 0.17, "top": 0.98, "hspace": 0.06}
_HANDLE_SIZE = 0.018  # of the picture's side


_FILE_NAME = "contours.xml"


def find_editor(opened: OpenScan) -> EditedContours | None:
    """Return a scan's contours, if they have been found."""
    editor = opened.editors.get(_FILE_NAME)
    return editor if isinstance(editor, EditedContours) else None


class VesselSection(Section):
    """Finds the contours of the selected scan, and shows those of the frame on the slider."""

    hides_region = True

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Contours", viewer)
        self.add_buttons({"Find": self._find, "Open XML": self._open, "Save XML": self._save})
        self.canvas = FigureCanvasQTAgg(Figure((3.2, 3)))
        self.canvas.setMinimumHeight(240)
        self.cut, self.areas = self.canvas.figure.subplots(2, sharex=True, gridspec_kw=_MARGINS)
        self.canvas.mpl_connect("button_press_event", self._go_to)
        self.canvas.hide()
        self.add(self.canvas)
        self._shown: tuple[EditedContours | None, int | None] = None, None
        self._cursors: list[Any] = []
        self._summary, self._placing, self._in_plane = "", False, True

    def refresh(self) -> None:
        """Follow the selected scan and the slider."""
        opened = self.opened
        known = Acquisition.of(opened and opened.scan)
        self.setVisible(known.geometry == "ivus" or known.kind == "bmode")
        edited = opened and find_editor(opened)
        if edited and self.shows_frames != self._in_plane:
            self._in_plane = self.shows_frames
            for role in (CURVES, GRIPS):  # flat layers would be drawn across any other view
                for layer in layers.layers_of(self.viewer, role, opened):
                    layer.visible = self._in_plane
        if (edited, opened and self.position(opened)) != self._shown:
            self._show(redraw=edited is not self._shown[0])

    def scan_changed(self) -> None:
        """Its status follows the scan already."""

    def _find(self) -> None:
        opened = self.required_scan()
        if find_editor(opened):
            raise InputError("This scan has its contours. To start anew, open it again.")
        self.run(partial(EditedContours, opened.scan), partial(self._hold, opened))

    def _hold(self, opened: OpenScan, edited: EditedContours) -> None:
        opened.editors[_FILE_NAME], opened.is_ivus = edited, True
        if self._layer(opened, TISSUE_LABELS) is None:
            self.show_layer(layers.labels_layer(opened, opened.blank(), TISSUE_LABELS))
        size = _HANDLE_SIZE * min(opened.grid.shape)
        self.viewer.add_shapes(name=CURVES, ndim=2, **layers.owned(opened, 2, CURVES))
        grips = self.viewer.add_points(
            edited.handles(0), name=GRIPS, size=size, **layers.owned(opened, 2, GRIPS)
        )
        grips.mode = "select"
        grips.events.data.connect(partial(self._dragged, opened))
        self._show(redraw=True)

    def _required(self) -> EditedContours:
        if (edited := find_editor(self.required_scan())) is None:
            raise InputError("Press Find first.")
        return edited

    def _open(self) -> None:
        edited = self._required()
        if path := self.file_to_open("Open contours"):
            self.run(partial(edited.read, path), lambda _: self._show(redraw=True))

    def _save(self) -> None:
        self.save_as(_FILE_NAME, self._required().write)

    def _layer(self, opened: OpenScan, role: str) -> Any:
        return next(iter(layers.layers_of(self.viewer, role, opened)), None)

    def _dragged(self, opened: OpenScan, event: Any) -> None:
        edited, position = self._shown
        if self._placing or event.action not in ("changed", "added", "removed"):
            return
        if edited and edited is find_editor(opened) and position is not None:
            before, after = edited.handles(position), event.source.data
            if before.shape == after.shape:  # else a handle was added or deleted, which is undone
                for handle in np.flatnonzero(~np.isclose(before, after, atol=0.01).all(axis=1)):
                    edited.drag(position, int(handle), after[handle])
            self._show(redraw=True)

    def _go_to(self, event: Any) -> None:
        edited, opened = self._shown[0], self.opened
        if edited and opened and event.xdata is not None and opened.is_stack:
            along = figures.locate_frames(edited.table)[0]
            position = np.abs(along - event.xdata).argmin()
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, position * opened.grid.frame_step)

    def _show(self, *, redraw: bool) -> None:
        opened = self.opened
        self._shown = (find_editor(opened), self.position(opened)) if opened else (None, None)
        edited, position = self._shown
        self.canvas.setVisible(bool(edited and self._cursors))
        if opened is None or edited is None or position is None:
            self.status.clear()
            return
        table = edited.table
        if redraw:
            self._draw_pullback(edited, table)
        for cursor in self._cursors:
            cursor.set_xdata([figures.locate_frames(table)[0][position]] * 2)
        self.canvas.draw_idle()
        self._place_layers(opened, edited, position)
        row = table.iloc[position].to_dict()
        advice = "Drag a handle to give the contour yourself." if row["reason"] else ""
        said = self.worded(figures.describe_frame(row)), advice, self._summary
        self.status.setText(" ".join(filter(None, said)))

    def _draw_pullback(self, edited: EditedContours, table: Any) -> None:
        self._cursors, self._summary = [], ""
        if len(table) > 1 and "lumen_area" in table:
            results, review = summarise(table), edited.review
            for axes in (self.cut, self.areas):
                axes.clear()
                axes.tick_params(labelsize=7)
            figures.draw_cut(
                self.cut, review, figures.locate_frames(table)[0], edited.cuts[:, 1], np.pi / 2
            )
            figures.draw_areas(self.areas, table, results.to_dict(), review.view.unit)
            self._cursors = [axes.axvline(color="#29b6f6") for axes in (self.cut, self.areas)]
            self._summary = (
                f"Minimal lumen area {cell_text(results['minimal_lumen_area'])} in frame "
                f"{results['mla_frame']}, area stenosis {cell_text(results['area_stenosis'])}, "
                f"percent atheroma volume {cell_text(results['percent_atheroma_volume'])}."
            )
        self.canvas.setVisible(bool(self._cursors))

    def _place_layers(self, opened: OpenScan, edited: EditedContours, position: int) -> None:
        if (curves := self._layer(opened, CURVES)) is not None:
            curves.data = []
            for points, colour in zip(edited.curves(position), _COLOURS, strict=True):
                if np.isfinite(points).all():
                    width = _HANDLE_SIZE / 4 * min(opened.grid.shape)
                    curves.add_paths(np.r_[points, points[:1]], edge_color=colour, edge_width=width)
            curves.editable = False
        if (grips := self._layer(opened, GRIPS)) is not None:
            self._placing = True
            grips.data = edited.handles(position)
            grips.face_color = np.repeat(_COLOURS, HANDLES)
            self._placing = False
