"""The size and the statistics of the region that is being painted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import napari
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.layers import Labels

from specklestat.core.arrays import Array, Row, subsample
from specklestat.core.errors import InputError, NoDataError
from specklestat.maps.regions.ranking import remove_brightness
from specklestat.maps.regions.table import measure_regions
from specklestat.report import charts
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import mask_at
from specklestat.stats.distances import ks_distance
from specklestat.stats.distributions import AmplitudeModel, fit_distribution
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.section import Section

# The histogram extends to this many RMS amplitudes, which leaves room for the legend.
_WIDEST = 3.2


_DISTRIBUTIONS = ("rayleigh", "nakagami", "gamma", "homodyned-k")
_MOST_FITTED = 100_000


@dataclass(frozen=True)
class PaintedRegion:
    """One painted region of one frame."""

    statistics: Row  # Its row of `region_statistics`.
    amplitudes: Array  # They are divided by their local RMS, as `rank_models` fits them.
    distributions: Mapping[
        str, AmplitudeModel
    ]  # The fitted distributions, by their name and KS distance.


def measure_region(opened: OpenScan, position: int, inside: Array) -> PaintedRegion:
    """Measure a region as ``specklestat map --roi`` would, and fit distributions to it."""
    frame, inside = opened.frame(position), opened.grid.sampled(inside)
    rows = measure_regions(frame, inside)
    if not rows or "m" not in rows[0]:
        cause = rows[0]["reason"] if rows else "The region lies outside the scan."
        raise NoDataError(cause)
    # A few bright samples at the border would otherwise decide the fit of the homodyned K.
    speckle, _ = remove_brightness(frame.region(inside))
    amplitudes = subsample(speckle, _MOST_FITTED)
    fits = {name: fit_distribution(amplitudes, name) for name in _DISTRIBUTIONS}
    named = {f"{name} (KS {ks_distance(amplitudes, fit):.3f})": fit for name, fit in fits.items()}
    return PaintedRegion(rows[0], amplitudes, named)


class RegionSection(Section):
    """The section that measures the label that is being painted."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__("Region", viewer, status_lines=3)
        self.canvas = FigureCanvasQTAgg(Figure((3.2, 1.6)))
        self.canvas.setMinimumHeight(120)
        self.canvas.setMaximumHeight(240)
        self.canvas.setToolTip("Amplitudes divided by their local RMS, and fitted distributions.")
        self.axes = self.canvas.figure.add_axes((0.03, 0.17, 0.94, 0.8))
        self.form.addRow(self.canvas)
        self.region: PaintedRegion | None = None
        self._plot(None)

    def refresh(self) -> None:
        """Measure the selected label of the selected layer."""
        layer, opened = self.viewer.layers.selection.active, self.opened
        position = self.position(opened) if opened else None
        if opened and position is not None and isinstance(layer, Labels) and layer in self.layers():
            label = layer.selected_label
            inside = mask_at(layer.data, position) == label
            if label and inside.any():
                # Only painted regions are sure to keep their number from frame to frame.
                stack = layer.data if layer.metadata["role"] == layers.REGIONS else None
                title = _make_title(opened, layer, position)
                self.run(
                    lambda: _measure_with_size(opened, position, inside, stack, label),
                    lambda found: self._show(title, *found),
                )
                return
        self.task.forget()
        self._plot(None)
        self.status.setText("Select a labels layer, and paint a region with its tools.")

    def complain(self, error: Exception) -> None:
        """Show an error in place of the last region."""
        super().complain(error)
        self._plot(None)

    def _plot(self, region: PaintedRegion | None) -> None:
        if region is None and not self.axes.axison:
            return
        self.region = region
        self.axes.clear()
        self.canvas.figure.patch.set_visible(region is not None)
        if region is None:
            self.axes.set_axis_off()
        else:
            charts.draw_histogram(self.axes, region.amplitudes, region.distributions)
            self.axes.tick_params(labelsize=7)
            self.axes.set(xlabel="", ylabel="", yticks=[], xlim=(0, _WIDEST))
            self.axes.legend(
                title="amplitude / local RMS",
                loc="upper right",
                fontsize=7,
                title_fontsize=7,
                frameon=False,
            )
        self.canvas.draw_idle()

    def _show(self, title: str, size: str, region: PaintedRegion | InputError) -> None:
        if isinstance(region, InputError):
            self._plot(None)
            self.status.setText(f"{title}: {size}. {self.worded(region)}")
            return
        self._plot(region)
        row = region.statistics
        self.status.setText(
            f"{title}: m = {row['m']:.2f} (95%: {row['m_low']:.2f} to {row['m_high']:.2f}), "
            f"{size}, omega = {row['omega']:.3g}, {row['usable_fraction']:.0%} usable."
        )


def _make_title(opened: OpenScan, layer: Any, position: int) -> str:
    label = layer.selected_label
    name = layer.metadata.get(layers.NAMES, {}).get(label)
    parts = [f"Label {label} ({name})" if name else f"Label {label}"]
    if opened.is_stack:
        parts.append(f"frame {opened.frame_number(position)}")
    if Acquisition.of(opened.scan).dynamic_range:
        parts.append("approximate")
    if caution := layers.get_label_kind(layer.metadata["role"]).caution:
        parts.append(caution)
    return ", ".join(parts)


def _measure_with_size(
    opened: OpenScan, position: int, inside: Array, stack: Array | None, label: int
) -> tuple[str, PaintedRegion | InputError]:
    """Return a region's size in words, and its statistics or the reason why it has none."""
    area = opened.area(inside)
    size = f"area {area:,.2f}\u00a0mm\u00b2"
    if not opened.grid.geometry.calibrated:
        size = f"area {area:,.0f} samples (the scale is unknown)"
    elif stack is not None and opened.grid.frame_thickness:
        areas = [opened.area(each) for frame in stack if (each := frame == label).any()]
        if len(areas) > 1:
            volume = sum(areas) * opened.grid.frame_thickness
            size += f" ({volume:,.1f}\u00a0mm\u00b3 in {len(areas)} frames)"
    try:
        return size, measure_region(opened, position, inside)
    except InputError as error:
        return size, error
