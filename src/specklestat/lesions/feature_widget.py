"""The viewer's table of the features of the selected lesion."""

import math

import napari
import numpy as np
import pandas as pd
from napari.layers import Labels
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.frames import Frames
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.features import measures
from specklestat.lesions.features.measurement import LesionFeatures
from specklestat.lesions.subject import CANDIDATES
from specklestat.report.document import format_cell
from specklestat.scan.labels import mask_at
from specklestat.toolkit.study_step import Measure
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section

_SHOWN = [*measures.SIZE, *measures.SHAPE, *measures.ECHO, Measure("m", "m")]
_SHOWN += [*measures.SPECKLE, *measures.TEXTURE]
_LEAST_HEIGHT, _ROW_HEIGHT = 150, 18  # pixels of the screen


def split_frames(opened: OpenScan) -> Frames:
    """Return the frames of an open scan, which may be B-mode images."""
    return prepare_images(opened.scan)


def _prepare_features(opened: OpenScan) -> LesionFeatures:
    return LesionFeatures.of(opened.cached(split_frames))


def measure_label(opened: OpenScan, position: int, shown: Array, label: int) -> Row:
    """Measure one label of a layer's frame, as `lesion_table` would."""
    frame, labels = opened.cached(split_frames)[position], opened.grid.sampled(shown)
    if not (rows := opened.cached(_prepare_features).measure(frame, labels, only=label)):
        raise NoDataError("The lesion lies outside the scan.")
    return rows[0]


class FeatureSection(Section):
    """Measures the selected label again whenever it changes."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("", viewer, status_lines=2)
        self.row: Row = {}
        self.table = table = QTableWidget(0, 2)
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setMinimumHeight(_LEAST_HEIGHT)
        table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        table.horizontalHeader().hide()
        table.verticalHeader().hide()
        self.form.addRow(table)
        self._measured: tuple[object, Array] | None = None  # What the table shows or awaits.

    def refresh(self) -> None:
        """Measure a candidate at once, and any other painted region while this table is visible."""
        layer, opened = self.viewer.layers.selection.active, self.opened
        position = self.position(opened) if opened else None
        is_ours = isinstance(layer, Labels) and layer in self.layers()
        is_wanted = is_ours and (layer.metadata["role"] == CANDIDATES or self.isVisible())
        if opened and position is not None and is_wanted:
            shown, label = np.array(mask_at(layer.data, position)), int(layer.selected_label)
            if label and (shown == label).any():
                self._measure(opened, position, shown, label)
                return
        self.task.forget()
        self._measured = None
        self._show({})
        self.status.setText("Outline a lesion, or pick its label, to see its features.")

    def _measure(self, opened: OpenScan, position: int, shown: Array, label: int) -> None:
        place = opened, position, label
        before, self._measured = self._measured, (place, shown)
        if before is None or before[0] != place or not np.array_equal(before[1], shown):
            self._show({})  # The last lesion's numbers must not pass for this one's.
            self.run(lambda: measure_label(opened, position, shown, label), self._show)

    def _show(self, row: Row) -> None:
        self.row = row
        known = [each for each in _SHOWN if pd.notna(row.get(each.name, math.nan))]
        self.table.setRowCount(len(known))
        for number, measure in enumerate(known):
            for column, text in enumerate((measure.label, format_cell(float(row[measure.name])))):
                self.table.setItem(number, column, QTableWidgetItem(text))
        if row:
            remarks = [row[name] for name in ("reason", "note") if name in row]
            self.status.setText(self.worded(" ".join([f"Lesion {row['candidate']}.", *remarks])))
