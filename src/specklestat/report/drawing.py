"""Drawing one frame's maps and outlines on any axes, in true proportions where those are known."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colors, patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from specklestat.core.arrays import Array
from specklestat.engine.analysis import OUTLINE, Scale
from specklestat.scan.geometry import Geometry
from specklestat.signal.scan_conversion import Raster

# A dark edge, so that an outline shows on a map of its own colour.
_EDGED: Any = [patheffects.withStroke(linewidth=2.3, foreground="black", alpha=0.6)]
_MARKED: Any = {"markersize": 10, "markeredgewidth": 1.6, "path_effects": _EDGED}
_MOST_TICK_GAPS = 6
STRIPES = "#b3a7c2"
_STRIPE_COUNT = 40  # The number of stripes along the longer side.
_STRIPE_FRACTION = 0.25  # The fraction of the area that the stripes cover.


class Drawing:
    """The placement of a frame's samples in a figure, with `size` pixels along its longer side."""

    def __init__(self, geometry: Geometry, size: int) -> None:
        if geometry.square:  # Its pixels count from the corner, as `seed=` takes them.
            geometry = replace(geometry, start=0.0, first_line=0.0)
        self.geometry, self.size = geometry, size
        self.raster = Raster(geometry, size) if geometry.proportioned else None

    def axis_labels(self) -> tuple[str, str]:
        """Return the labels of the horizontal and the vertical axis."""
        geometry, is_ivus = self.geometry, self.geometry.name == "ivus"
        if self.raster is None:
            down = "(mm)" if geometry.spacing else "(sample)"
            if is_ivus:
                return "angle (line)", f"radius {down}"
            return "line (not to scale)", f"depth {down}"
        if geometry.square:
            return "x (pixels)", "y (pixels)"
        if geometry.from_top:
            return "x (mm)", "z (mm from the top of the image)"
        if is_ivus:
            unit = "mm" if geometry.calibrated else "samples"
            return f"x ({unit})", f"y ({unit})"
        return "lateral (mm)", "depth (mm)"

    def _to_image(self, values: Array, nearest: bool = False) -> tuple[Array, Any]:
        if self.raster:
            return self.raster.convert(values, nearest=nearest), self.raster.extent
        rows, columns = self.geometry.shape
        top, bottom = self.geometry.depths([-0.5, rows - 0.5])
        return values[:: max(1, rows // self.size)], (-0.5, columns - 0.5, bottom, top)

    def draw(self, axes: Axes, values: Array, nearest: bool = False, **style: Any) -> AxesImage:
        """Show a frame's values. `style` goes to matplotlib's `imshow`."""
        pixels, extent = self._to_image(values, nearest)
        aspect: Any = "equal" if self.raster else "auto"
        return axes.imshow(pixels, extent=extent, aspect=aspect, interpolation="nearest", **style)

    def hatch(self, axes: Axes, where: Array, colour: str) -> None:
        """Paint the marked samples in stripes, which cannot be mistaken for a colour scale."""
        paint = colors.ListedColormap([colour, STRIPES])
        image = self.draw(axes, np.where(where, 0.0, np.nan), cmap=paint, vmin=0, vmax=1)
        pixels: Array = np.ma.asarray(image.get_array())
        rows, columns = pixels.shape
        # Without a raster, the image is stretched to about a square.
        height, width = (max(rows, columns),) * 2 if self.raster else (rows, columns)
        along = np.add.outer(np.arange(rows) / height, np.arange(columns) / width)
        image.set_data(pixels + (along * _STRIPE_COUNT % 1 < _STRIPE_FRACTION))

    def shade(self, axes: Axes, where: Array, colour: str, alpha: float = 1.0) -> None:
        """Paint the marked samples in one colour."""
        if where.any():
            paint = colors.ListedColormap([colour])
            self.draw(axes, np.where(where, 1.0, np.nan), cmap=paint, alpha=alpha)

    def overlay(self, axes: Axes, values: Array, alpha: float = 0.45, **style: Any) -> None:
        """Lay a map over what a panel shows."""
        self.draw(axes, values, alpha=alpha, **style)

    def outline(self, axes: Axes, inside: Array, colour: str = OUTLINE, **style: Any) -> None:
        """Draw the border of a region."""
        pixels, (left, right, bottom, top) = self._to_image(inside.astype(float))
        if np.nanmax(pixels) > 0.5 > np.nanmin(pixels):
            place: Any = {"extent": (left, right, top, bottom), "origin": "lower"}
            limits = axes.axis()
            border = axes.contour(pixels, [0.5], colors=colour, linewidths=1.3, **place, **style)
            border.set_path_effects(_EDGED)
            axes.axis(limits)

    def regions(self, axes: Axes, labels: Array, colour: str = OUTLINE) -> None:
        """Outline and number each labelled region."""
        for label in np.unique(labels[labels > 0]):
            self.outline(axes, labels == label, colour)
            rows, columns = np.nonzero(labels == label)
            x, z = self._place(rows[0], columns[0])
            axes.text(
                float(x),
                float(z),
                str(label),
                color=colour,
                va="bottom",
                weight="bold",
                clip_on=True,
                path_effects=_EDGED,
            )

    def points(self, axes: Axes, points: Array, style: str, colour: str) -> None:
        """Mark points, given as rows of (sample, line). `style` goes to matplotlib's `plot`."""
        limits = axes.axis()
        axes.plot(*self._place(*points.T), style, color=colour, **_MARKED)
        axes.axis(limits)

    def _place(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        if self.raster:
            return self.geometry.positions(rows, columns)
        return columns, self.geometry.depths(rows)


def add_colour_bar(image: AxesImage, scale: Scale, **place: Any) -> Colorbar:
    """Add a colour bar for an image. `place` goes to matplotlib's `colorbar`."""
    assert image.figure is not None
    bar = image.figure.colorbar(image, label=scale.label, extend=scale.extend, **place)
    bar.minorticks_off()
    low, high = image.get_clim()
    if scale.ticks:
        bar.set_ticks(scale.ticks, labels=[f"{tick:g}" for tick in scale.ticks])
    elif not scale.log:
        bar.locator = ticker.MaxNLocator(_MOST_TICK_GAPS, steps=[1, 2, 5, 10])
    elif high < 100 * low:  # The range may hold fewer than two powers of ten.
        bar.locator = ticker.LogLocator(subs=(1, 2, 5), numticks=_MOST_TICK_GAPS)
        bar.formatter = ticker.StrMethodFormatter("{x:g}")
    return bar


def add_key(axes: Axes, entries: dict[str, str]) -> None:
    """Add a legend of named colours under a panel."""
    patches = [Patch(facecolor=c, edgecolor="grey", label=name) for name, c in entries.items()]
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14)}
    axes.legend(handles=patches, ncols=3, fontsize=8.5, frameon=False, **place)
