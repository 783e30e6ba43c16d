"""What the viewer draws of a review: the contours on the frame, and the longitudinal view."""

from collections.abc import Callable, Mapping
from typing import Any

import napari
import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFormLayout, QSlider, QWidget

from specklestat.core.arrays import Array
from specklestat.ivus import contour_figures as figures
from specklestat.ivus.contour_editor import HANDLES, ReviewEditor
from specklestat.ivus.subject import CONTOUR_COLOURS
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan

CURVES, GRIPS, SKETCH = "contours", "contour handles", "new contour"  # The roles of the layers.
_COLOURS = list(CONTOUR_COLOURS.values())
_CURSOR_COLOUR = "#29b6f6"
_HANDLE_SIZE, _LINE_WIDTH = 0.018, 0.0045  # As fractions of the image's side.
_SMALLEST_DRAG = 0.01  # In pixels.
# The margins are fixed, because laying the figure out again would slow every step.
_MARGINS = {"left": 0.16, "right": 0.98, "bottom": 0.17, "top": 0.98, "hspace": 0.06}


class ContourLayers:
    """The layers that show one frame's contours, and that report what the mouse does to them."""

    def __init__(
        self,
        viewer: napari.Viewer,
        on_drag: Callable[[dict[int, Array]], object],
        on_sketch: Callable[[Array], object],
    ) -> None:
        self.viewer, self._on_drag, self._on_sketch = viewer, on_drag, on_sketch
        self._handles = np.empty((0, 2))  # Where `show` last put them.
        self._is_placing = False

    def _find(self, opened: OpenScan, role: str) -> Any:
        return next(iter(layers.list_layers(self.viewer, role, opened)), None)

    def _add_shapes(self, opened: OpenScan, role: str) -> Any:
        return self.viewer.add_shapes(
            name=role, ndim=2, **layers.make_layer_options(opened, 2, role)
        )

    def show(
        self,
        opened: OpenScan,
        editor: ReviewEditor,
        position: int,
        angle: float | None,
        *,
        visible: bool,
    ) -> None:
        """Draw a frame's contours, and the plane of the longitudinal view at `angle` radians."""
        side = min(opened.grid.shape)
        self._handles = editor.locate_handles(position)
        # A layer that the user deleted comes back, since the review itself is not in the layers.
        if (curves := self._find(opened, CURVES)) is None:
            curves = self._add_shapes(opened, CURVES)
        if (grips := self._find(opened, GRIPS)) is None:
            place = layers.make_layer_options(opened, 2, GRIPS)
            grips = self.viewer.add_points(
                self._handles, name=GRIPS, size=_HANDLE_SIZE * side, **place
            )
            grips.mode = "select"
            grips.events.data.connect(self._report_drag)
        pieces = [(_COLOURS[border], points) for border, points in editor.trace_curves(position)]
        widths = [_LINE_WIDTH * side] * len(pieces)
        if angle is not None:
            pieces.append((_CURSOR_COLOUR, editor.locate_diameter(angle)))
            widths.append(_LINE_WIDTH * side / 3)
        curves.data = []
        if pieces:
            colours, paths = zip(*pieces, strict=True)
            curves.add_paths(list(paths), edge_color=list(colours), edge_width=widths)
        curves.editable = False
        self._is_placing = True
        grips.data = self._handles.copy()
        grips.size = _HANDLE_SIZE * side
        grips.face_color = np.repeat(_COLOURS, HANDLES)[: len(self._handles)]
        self._is_placing = False
        curves.visible = grips.visible = visible  # A flat layer would lie across any other view.

    def _report_drag(self, event: Any) -> None:
        if self._is_placing or event.action not in ("changed", "added", "removed"):
            return
        places, moved = event.source.data, []
        if places.shape == self._handles.shape:  # Adding or deleting a handle changes nothing.
            moved = np.flatnonzero(
                (abs(places - self._handles) > _SMALLEST_DRAG).any(axis=1)
            ).tolist()
        self._on_drag({handle: places[handle] for handle in moved})

    def start_drawing(self, opened: OpenScan) -> None:
        """Hand the user a lasso, with which to draw one contour."""
        if (sketch := self._find(opened, SKETCH)) is None:
            sketch = self._add_shapes(opened, SKETCH)
            sketch.current_face_color, sketch.current_edge_color = "transparent", _CURSOR_COLOUR
            sketch.events.data.connect(self._notice_sketch)
        self.viewer.layers.selection.active = sketch
        sketch.mode = "add_polygon_lasso"

    def _notice_sketch(self, event: Any) -> None:
        if (
            event.action == "added"
        ):  # napari is still using the shape, so act after it has finished.
            sketch = event.source
            QTimer.singleShot(0, lambda: self._report_sketch(sketch))

    def _report_sketch(self, sketch: Any) -> None:
        if not sketch.data:
            return
        points, sketch.mode = np.array(sketch.data[-1]), "pan_zoom"
        sketch.data = []
        self.viewer.layers.selection.active = self._find(sketch.metadata[layers.OWNER], GRIPS)
        self._on_sketch(points)


class LongitudinalView(QWidget):
    """A cut along the pullback, at an angle that the reader can turn, above the curves of area."""

    def __init__(self, on_click: Callable[[int], object]) -> None:
        super().__init__()
        self.angle = QSlider(Qt.Orientation.Horizontal)
        self.angle.setRange(0, 180)  # In degrees.
        self.angle.setValue(90)
        self.angle.setToolTip("The angle of the cut, which the blue line shows on the frame.")
        self.canvas = FigureCanvasQTAgg(Figure((3.2, 2.6)))
        self.canvas.setMinimumHeight(220)
        self.cut, self.areas = self.canvas.figure.subplots(2, sharex=True, gridspec_kw=_MARGINS)
        self.canvas.mpl_connect("button_press_event", self._report_click)
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Turn", self.angle)
        form.addRow(self.canvas)
        self._on_click, self._along, self._cursors = on_click, np.empty(0), list[Any]()
        self.hide()

    def draw_pullback(self, editor: ReviewEditor, results: Mapping[str, Any], angle: float) -> None:
        """Draw the cut at `angle` radians, and the areas with the landmarks in `results`."""
        self._along, review = figures.locate_frames(editor.table)[0], editor.review
        for axes in (self.cut, self.areas):
            axes.clear()
            axes.tick_params(labelsize=7)
        figures.draw_cut(self.cut, review, self._along, editor.cut_along(angle), angle)
        figures.draw_areas(self.areas, editor.table, results, review.view.unit)
        self._cursors = [
            axes.axvline(self._along[0], color=_CURSOR_COLOUR) for axes in (self.cut, self.areas)
        ]

    def move_cursor(self, position: int) -> None:
        """Mark the frame that is shown."""
        for cursor in self._cursors:
            cursor.set_xdata([self._along[position]] * 2)
        self.canvas.draw_idle()

    def _report_click(self, event: Any) -> None:
        if event.xdata is not None and self._along.size:
            self._on_click(int(np.abs(self._along - event.xdata).argmin()))
