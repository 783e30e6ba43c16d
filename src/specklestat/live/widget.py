"""The window of a live session: the map over the B-mode, the zone, and the time courses."""

import signal
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing, suppress
from contextvars import copy_context
from threading import Lock, Thread
from typing import Any

import napari
import numpy as np
import pandas as pd
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from specklestat.changes.comparison import SHADOW_COLOUR, TUMOUR_COLOUR
from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError, as_flags
from specklestat.engine.analysis import OUTLINE
from specklestat.io.masks import resolve_regions
from specklestat.live.intake import FrameFormat
from specklestat.live.monitor import StreamResult
from specklestat.live.session import LiveSession
from specklestat.live.time_course import name_main_median
from specklestat.report.charts import escape_label
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan

Results = Generator[tuple[StreamResult, list[Row]]]
_IMAGE_INTERVAL, _PLOT_INTERVAL = 40, 500  # In milliseconds.
_MOST_POINTS = 2000  # In the plots. Beyond this, every second point is dropped.
_RATE_FRAMES = 20  # The frame rate is a mean over so many results.
_STALE_SECONDS = 2
_OUTLINE_WIDTH = 2  # In pixels.
_BRUSH = 0.08  # As a share of the frame's width.
# The outlines share one layer, in which later labels cover earlier ones.
_OUTLINES = {"shadow": SHADOW_COLOUR, "changed": OUTLINE, "tumour": TUMOUR_COLOUR}


def show_session(session: LiveSession, results: Results) -> None:
    """Show a session until its window is closed, and raise any error that ended it."""
    viewer = napari.Viewer(title="specklestat live")
    viewer.window.add_dock_widget(panel := LivePanel(viewer, session, results), name="live")
    previous = signal.signal(signal.SIGINT, lambda *_: viewer.close())
    try:
        napari.run()
    finally:
        signal.signal(signal.SIGINT, previous)
        panel.stop()
    if panel.error is not None:
        raise panel.error


class LivePanel(QWidget):
    """Analyses on a thread of its own, and shows the latest result whenever the screen is due."""

    def __init__(self, viewer: napari.Viewer, session: LiveSession, results: Results) -> None:
        super().__init__()
        self.viewer, self.session = viewer, session
        self.error: BaseException | None = None
        self.latest: StreamResult | None = None
        self.shown: StreamResult | None = None
        self.layers: dict[str, Any] = {}
        self._format: FrameFormat | None = None
        self._history: list[list[Row]] = []
        self._history_lock, self._stride, self._note = Lock(), 1, ""
        self._arrivals: deque[float] = deque(maxlen=_RATE_FRAMES)
        self._lay_out()
        self.worker = Thread(target=copy_context().run, args=[self._analyse, results], daemon=True)
        self.worker.start()
        for interval, update in (
            (_IMAGE_INTERVAL, self.show_latest),
            (_PLOT_INTERVAL, self.plot_history),
        ):
            timer = QTimer(self)
            timer.timeout.connect(update)
            timer.start(interval)

    def _lay_out(self) -> None:
        self.setMinimumWidth(390)
        self.baseline_button = QPushButton("Take baseline")
        self.baseline_button.setToolTip("Compare all later frames with the next one.")
        self.baseline_button.clicked.connect(lambda: self.session.monitor.take_baseline())
        self.stop_button = QPushButton("Stop")
        self.stop_button.clicked.connect(lambda: self.session.stop.set())
        self.status, self.message = QLabel("Waiting for the first frame."), QLabel()
        self.message.setStyleSheet("color: #ffab00")
        for label in (self.status, self.message):
            label.setWordWrap(True)
            label.setTextFormat(Qt.TextFormat.PlainText)
        self.canvas = FigureCanvasQTAgg(Figure((3.9, 5)))
        self.region_axes, self.zone_axes = self.canvas.figure.subplots(2, sharex=True)
        self.canvas.figure.subplots_adjust(0.19, 0.09, 0.96, 0.97, hspace=0.1)
        buttons, column = QHBoxLayout(), QVBoxLayout(self)
        buttons.addWidget(self.baseline_button)
        buttons.addWidget(self.stop_button)
        column.addLayout(buttons)
        column.addWidget(self.status)
        column.addWidget(self.message)
        column.addWidget(self.canvas, stretch=1)

    def stop(self) -> None:
        """End the session, and wait until its files are closed."""
        self.session.stop.set()
        self.worker.join()

    def _analyse(self, results: Results) -> None:
        try:
            with closing(results):
                for count, (result, rows) in enumerate(results):
                    self.latest, self._note = result, result.note or self._note
                    with self._history_lock:
                        self._arrivals.append(result.delivery.arrival.received)
                        if count % self._stride == 0:
                            self._history.append(rows)
                        if len(self._history) > _MOST_POINTS:
                            self._history, self._stride = self._history[::2], 2 * self._stride
        except Exception as error:
            self.error = error

    def show_latest(self) -> None:
        """Show the latest result, and the state of the session."""
        self._measure_painted()
        result = self.latest
        if result is not None and result is not self.shown:
            self.shown = result
            if result.frame.fault is None and result.delivery.format is not self._format:
                self._add_layers(result.delivery.format)
            if self.layers:
                self._fill_layers(result)
        is_running = self.worker.is_alive()
        for button in (self.baseline_button, self.stop_button):
            button.setEnabled(is_running)
        if result is not None:
            self.status.setText(self._describe_state(result, is_running))
        texts = [self.error or "", result.reason if result else "", self._note]
        self.message.setText(as_flags(" ".join(map(str, texts)).strip()))

    def _describe_state(self, result: StreamResult, is_running: bool) -> str:
        with self._history_lock:
            count, seconds = len(self._arrivals) - 1, self._arrivals[-1] - self._arrivals[0]
        silence = time.monotonic() - result.delivery.arrival.received
        state = f"Frame {result.frame.number}, with {result.skipped} skipped."
        if not is_running:
            return f"{state} The stream has ended."
        if silence > _STALE_SECONDS:
            return f"{state} No frame has arrived for {silence:.0f} s, so the image is not live."
        rate = f" {count / seconds:.1f} frames a second," if seconds > 0 else ""
        return f"{state}{rate} {1000 * result.latency:.0f} ms behind."

    def _add_layers(self, format: FrameFormat) -> None:
        """Replace the layers by those of another grid."""
        for layer in self.layers.values():
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        monitor, is_first = self.session.monitor, self._format is None
        self._format, self.opened = format, OpenScan(format.scan)
        [(grey, options, _), (painted, painting, _), *_] = layers.create_scan_layers(self.opened)
        self.layers = {"bmode": self.viewer.add_image(grey, **options | {"name": "B-mode"})}
        if format.frames.facts.kind != "bmode":
            blank = format.frames.dataset(
                monitor.analysis, format.frames.blank_fields(monitor.analysis)
            )
            self._main_map = layers.list_variables(blank)[0]
            values, options, _ = layers.create_map_layer(self.opened, blank, self._main_map)
            self.layers["map"] = self.viewer.add_image(values, **options | {"opacity": 0.45})
        colours = {None: "transparent"} | dict(enumerate(_OUTLINES.values(), 1))
        place = self.opened.grid.placement(2)
        self.layers["outlines"] = outlines = self.viewer.add_labels(
            np.zeros(grey.shape, np.uint8), name="zone and shadow", colormap=colours, **place
        )
        outlines.contour, outlines.opacity, outlines.editable = _OUTLINE_WIDTH, 1, False
        if is_first and (regions := resolve_regions(monitor.roi, format.scan)):
            painted = self.opened.grid.shown(regions.labels)
        self.layers["regions"] = layer = self.viewer.add_labels(painted, **painting)
        layer.opacity = 0.25
        layer.brush_size = max(1, round(_BRUSH * grey.shape[1]))
        self._measured = painted.copy()
        self.viewer.reset_view()

    def _measure_painted(self) -> None:
        """Pass the regions on if they were painted, erased or restored since the last call."""
        if self._format is None or np.array_equal(self.layers["regions"].data, self._measured):
            return
        self._measured = np.array(self.layers["regions"].data)
        labels = self.opened.grid.sampled(self._measured)
        self.session.monitor.draw_regions(labels if labels.any() else None, self._format)

    def _fill_layers(self, result: StreamResult) -> None:
        """Show one frame. Nothing of an earlier frame remains, even if this one has no result."""
        grid, found = self.opened.grid, result.findings
        shape = grid.geometry.shape
        grey: Array = np.zeros(shape, np.uint8)
        if result.frame.fault is None:
            with suppress(InputError):
                grey = self.opened.greys.of_detected(result.frame.amplitude)
        self.layers["bmode"].data = grid.convert_grey(grey)
        if "map" in self.layers:
            values = found.maps[self._main_map] if found.maps else np.full(shape, np.nan)
            self.layers["map"].data = grid.shown(values.astype(np.float32, copy=False))
        labels = np.zeros(shape, np.uint8)
        for label, name in enumerate(_OUTLINES, 1):
            if name in found.change:
                labels[found.change[name]] = label
        if labels.any() or self.layers["outlines"].data.any():
            self.layers["outlines"].data = grid.shown(labels)

    def plot_history(self) -> None:
        """Redraw the time courses."""
        with self._history_lock:
            table = pd.DataFrame([row for rows in self._history for row in rows])
        if table.empty:
            return
        median = name_main_median(self.session.monitor)
        table = table.reindex(columns=list({*table, median, "zone_area_mm2", "zone_samples"}))
        along = "time_s" if table["time_s"].notna().any() else "frame"
        size = "zone_area_mm2" if table["zone_area_mm2"].notna().any() else "zone_samples"
        self.region_axes.clear()
        for region, rows in table.dropna(subset=median).groupby("region", sort=False):
            self.region_axes.plot(rows[along], rows[median], label=escape_label(f"region {region}"))
        if self.region_axes.lines:
            self.region_axes.legend(frameon=False, fontsize=8)
        self.region_axes.set_ylabel(median.replace("_", " "))
        self.zone_axes.clear()
        self.zone_axes.plot(table[along], table[size], color="C2")
        self.zone_axes.set_ylim(bottom=0)
        self.zone_axes.set_ylabel(f"zone ({'mm²' if size == 'zone_area_mm2' else 'samples'})")
        self.zone_axes.set_xlabel("time (s)" if along == "time_s" else "frame")
        self.canvas.draw_idle()
