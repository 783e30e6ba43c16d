"""Drawing frames and maps side by side, in true proportions where those are known."""

import math
import textwrap
from dataclasses import replace

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from specklestat.core.arrays import Array
from specklestat.engine.analysis import Scale
from specklestat.report.drawing import STRIPES, Drawing, add_colour_bar
from specklestat.report.greys import ECHO, to_display_decibels
from specklestat.report.style import get_current_style
from specklestat.scan.geometry import Geometry

MISSING = "#b4b4b4"
NO_ECHO = "#7d6b91"
REFLECTOR = "#ff3dd1"
_DPI = 120
_MOST_ACROSS = 3
_LETTERS_AN_INCH = 13  # The number of a title's letters that fit in an inch.
# This fraction of a map may exceed its colour limits, as an abdominal wall can.
_MOST_BEYOND = 1 / 3

# The longer side of a panel, and the margins around it, in inches.
_SIDE, _LEFT, _GAP, _ABOVE, _BELOW, _BAR = 3.9, 0.75, 0.25, 0.4, 0.6, 0.62
_FOOTER = 0.35


class Panels(Drawing):
    """A grid of panels that show maps of one frame. The layout is fixed, which draws fast."""

    def __init__(
        self, geometry: Geometry, columns: int, rows: int = 1, polar: bool = False
    ) -> None:
        super().__init__(geometry, round(_SIDE * (get_current_style().dpi or _DPI)))
        self._converted = self.raster
        self.use_polar(polar)
        aspect = len(self.raster.z) / len(self.raster.x) if self.raster else 1.0
        width, height = max(_SIDE / max(aspect, 1), 2.6), _SIDE * min(max(aspect, 0.2), 1)
        pitch = width + (_LEFT if polar else _GAP), height + _ABOVE + _BELOW + _BAR
        size = _LEFT + columns * pitch[0], rows * pitch[1]
        self.figure = Figure(size, _DPI)
        self._boxes = [
            np.array([_LEFT + column * pitch[0], row * pitch[1] + _BELOW + _BAR, width, height])
            for row in reversed(range(rows))
            for column in range(columns)
        ]
        self._columns, self._used, self._inches = columns, 0, np.tile(size, 2)

    @classmethod
    def in_rows(cls, geometry: Geometry, count: int) -> "Panels":
        """Create room for this many panels, in rows that fit a page."""
        rows = math.ceil(count / _MOST_ACROSS)
        return cls(geometry, math.ceil(count / rows), rows)

    def use_polar(self, polar: bool) -> None:
        """Draw the next panels as samples and lines, or in true proportions."""
        self.raster = None if polar else self._converted
        self._fresh_axes = True

    def next(self, title: str) -> Axes:
        """Start the next panel."""
        axes = self.figure.add_axes(tuple(self._boxes[self._used] / self._inches))
        letters = round(_LETTERS_AN_INCH * self._boxes[self._used][2])
        axes.set_title(textwrap.fill(title, letters), fontsize=10.5, parse_math=False, y=1.0)
        axes.tick_params(labelsize=8.5)
        across, down = self.axis_labels()
        axes.set_xlabel(across, fontsize=9)
        if self._used % self._columns and not self._fresh_axes:
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(down, fontsize=9)
        self._used, self._fresh_axes = self._used + 1, False
        return axes

    def bmode(
        self, title: str, envelope: Array, peak: float | None = None, bar: bool = True
    ) -> Axes:
        """Add a panel that shows a linear envelope in decibels."""
        levels = to_display_decibels(envelope, peak)
        axes = self.next(title)
        image = self.draw(axes, levels, cmap=ECHO.colours, norm=make_norm(ECHO))
        if bar:
            self._colour_bar(image, ECHO)
        return axes

    def map(self, title: str, values: Array, scale: Scale, bar: bool = True) -> Axes:
        """Add a panel that shows any map, in grey where it has no value."""
        axes = self.next(title)
        self.shade(axes, ~np.isfinite(values), MISSING)
        image = self.draw(axes, values, scale.nearest, cmap=scale.colours, norm=make_norm(scale))
        if bar:
            self._colour_bar(image, scale)
        return axes

    def _under_last(self) -> Axes:
        left, bottom, width, _ = self._boxes[self._used - 1]
        box = np.array([left + 0.05 * width, bottom - _BELOW - 0.1, 0.9 * width, 0.11])
        return self.figure.add_axes(tuple(box / self._inches))

    def _colour_bar(self, image: AxesImage, scale: Scale) -> None:
        bar = add_colour_bar(image, scale, cax=self._under_last(), orientation="horizontal")
        bar.ax.tick_params(labelsize=8.5)
        bar.set_label(scale.label, fontsize=9)

    def key(self, entries: dict[str, str]) -> None:
        """Add a legend of named colours under the latest panel."""
        axes = self._under_last()
        axes.set_axis_off()
        if entries:
            axes.legend(
                handles=_make_patches(entries),
                loc="upper center",
                ncols=2,
                fontsize=8.5,
                frameon=False,
                borderaxespad=-0.5,
                columnspacing=1,
                handlelength=1.2,
            )

    def footer(self, entries: dict[str, str]) -> None:
        """Enlarge the finished figure, and add a legend of named colours under all its panels."""
        if not entries:
            return
        width, height = self.figure.get_size_inches()
        kept = height / (height + _FOOTER)
        self.figure.set_size_inches(width, height + _FOOTER)
        for axes in self.figure.axes:
            left, bottom, across, up = axes.get_position(original=True).bounds
            axes.set_position((left, 1 - kept * (1 - bottom), across, kept * up))
        self.figure.legend(
            handles=_make_patches(entries), loc="lower center", ncols=3, fontsize=8.5, frameon=False
        )


def _make_patches(entries: dict[str, str]) -> list[Patch]:
    return [
        Patch(facecolor=colour, edgecolor=STRIPES, hatch="////", label=name)
        if colour == NO_ECHO
        else Patch(facecolor=colour, edgecolor="grey", label=name)
        for name, colour in entries.items()
    ]


def choose_scale(scale: Scale, values: Array) -> Scale:
    """Choose between a scale and its wider alternative, by how many of these values fit."""
    if scale.wider is None:
        return scale
    known = values[np.isfinite(values)]
    beyond = np.count_nonzero((known < scale.low) | (known > scale.high))
    return scale.wider if beyond > _MOST_BEYOND * known.size else replace(scale, wider=None)


def make_norm(scale: Scale) -> colors.Normalize:
    """Convert the limits of a colour scale to matplotlib's normalisation."""
    return (colors.LogNorm if scale.log else colors.Normalize)(scale.low, scale.high)
