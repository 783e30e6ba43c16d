"""Pictures of IVUS contours: on a cross-section, along a pullback, and frame by frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array, Row
from specklestat.ivus.outlines import Outlines
from specklestat.ivus.tissue_figures import CONTOUR_COLOURS, TISSUE_KEY, TISSUE_STYLE
from specklestat.ivus.views import View, round_resampled
from specklestat.report.charts import chart
from specklestat.report.document import cell_text
from specklestat.report.drawing import add_key
from specklestat.report.sequences import jpeg
from specklestat.signal.scan_conversion import resample

_PAGE_POINTS = 64
_PAGE_QUALITY = 65


class Viewport:
    """A square picture of the field of view, with the catheter in its middle."""

    def __init__(self, view: View, size: int = 400) -> None:
        self.view, self.size = view, size
        across = ((np.arange(size) + 0.5) * 2 / size - 1) * view.reach
        x, y = np.meshgrid(across, across)
        self._indices = view.indices(np.hypot(x, y), np.arctan2(y, x))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """As matplotlib takes it."""
        reach = self.view.reach
        return -reach, reach, reach, -reach

    def shown(self, values: Array, *, nearest: bool = False) -> Array:
        """A frame's values, NaN outside it."""
        return resample(values, *self._indices, wraps=self.view.geometry.wraps, nearest=nearest)

    def cuts(self, values: Array, *, nearest: bool = False) -> Array:
        """A frame's values along the x and the y axis through the catheter."""
        middle = self.size // 2
        rows, columns = (np.array([at[middle], at[:, middle]]) for at in self._indices)
        cuts = resample(values, rows, columns, wraps=self.view.geometry.wraps, nearest=nearest)
        return cuts.astype(np.float32)


def painted(labels: Array, outlines: Outlines, position: int) -> Array:
    """Labels inside the wall, with 0 for indeterminate plaque, and NaN elsewhere."""
    return np.where(
        outlines.view.inside(outlines.radii[position, 1]) | (labels > 0), labels, np.nan
    )


def _seen_and_inferred(axes: Axes, x: Array, y: Array, inferred: Array, colour: str) -> None:
    axes.plot(x, y, ":", color=colour, linewidth=1.2)
    axes.plot(x, np.where(inferred, np.nan, y), color=colour, linewidth=1.4)


def section(
    outlines: Outlines, position: int, grey: Array, title: str, labels: Array | None = None
) -> Figure:
    """One frame as it is, with its contours, and with its tissues if they are classified."""
    view, viewport = outlines.view, Viewport(outlines.view, 480)
    titles = [title, "Contours (dotted where inferred)", "Tissues"][: 2 if labels is None else 3]
    figure, panels = chart(len(titles), size=(4.0, 4.8))
    picture = np.nan_to_num(viewport.shown(grey))
    for axes, name in zip(panels, titles, strict=True):
        axes.imshow(picture, "gray", vmin=0, vmax=1, extent=viewport.extent)
        axes.set(title=name, xlabel=f"x ({view.unit})", autoscale_on=False)
    panels[0].set_ylabel(f"y ({view.unit})")
    closed = np.r_[: len(view.angles), 0]
    for border, colour in enumerate(CONTOUR_COLOURS.values()):
        points = (outlines.radii[position, border] * np.exp(1j * view.angles))[closed]
        inferred = outlines.inferred[position, border, closed]
        _seen_and_inferred(panels[1], points.real, points.imag, inferred, colour)
    add_key(panels[1], CONTOUR_COLOURS)
    if labels is not None:
        tissues = viewport.shown(painted(labels, outlines, position), nearest=True)
        panels[2].imshow(tissues, alpha=0.85, extent=viewport.extent, **TISSUE_STYLE)
        add_key(panels[2], TISSUE_KEY)
    return figure


def places_along(table: pd.DataFrame) -> tuple[Array, str]:
    """Where each frame lies, and the name of that axis."""
    if table["position_mm"].notna().all():
        return table["position_mm"].to_numpy(float), "position (mm)"
    return table["frame"].to_numpy(float), "frame"


def draw_cut(
    axes: Axes, outlines: Outlines, along: Array, cuts: Array, axis: int, tissues: Array | None
) -> None:
    """The pullback cut along x (0) or y (1). `cuts` holds each frame's `Viewport.cuts`."""
    view = outlines.view
    half = (along[-1] - along[0]) / max(len(along) - 1, 1) / 2 or 0.5
    extent = along[0] - half, along[-1] + half, view.reach, -view.reach
    place: dict[str, Any] = {"extent": extent, "aspect": "auto"}
    axes.imshow(np.nan_to_num(cuts[:, axis].T), "gray", vmin=0, vmax=1, **place)
    if tissues is not None:
        axes.imshow(tissues[:, axis].T, alpha=0.5, **TISSUE_STYLE, **place)
    axes.set(ylabel=f"{'xy'[axis]} ({view.unit})", autoscale_on=False)
    start = axis * np.pi / 2 - view.angles[0]
    radii, inferred = (round_resampled(v, 2, start) for v in (outlines.radii, outlines.inferred))
    for border, colour in enumerate(CONTOUR_COLOURS.values()):
        for side, sign in enumerate((1, -1)):
            hidden = inferred[:, border, side] > 0.5
            _seen_and_inferred(axes, along, sign * radii[:, border, side], hidden, colour)


def draw_areas(axes: Axes, table: pd.DataFrame, results: Mapping[str, Any], unit: str) -> None:
    """Both areas along the pullback, with the narrowest lumen, its reference and its lesion."""
    along, label = places_along(table)
    place = dict(zip(table["frame"], along, strict=True))
    beats = table["end_diastole"].eq(True).to_numpy()
    for name, colour in CONTOUR_COLOURS.items():
        areas = table[f"{name}_area"].to_numpy(float)
        axes.plot(along, areas, color=colour, label=name, alpha=0.4 if beats.any() else 1)
        axes.plot(along[beats], areas[beats], ".-", color=colour)
    for name, text, marker in (("mla_frame", "MLA", "v"), ("reference_frame", "reference", "^")):
        at = (table["frame"] == results[name]).to_numpy()
        axes.plot(along[at], table["lumen_area"][at], marker, color="black", label=text)
    if results["lesion_first_frame"] in place:
        ends = place[results["lesion_first_frame"]], place[results["lesion_last_frame"]]
        axes.axvspan(*ends, color="grey", alpha=0.15, label="lesion")
    axes.set(xlabel=label, ylabel=f"area ({unit}\u00b2)", ylim=(0, None))


def longitudinal(
    outlines: Outlines, cuts: Array, tissues: Array | None, table: pd.DataFrame, results: pd.Series
) -> Figure:
    """Two cuts at right angles along the pullback, over its areas."""
    figure, (*views, areas) = chart(1, 3, (10, 2.5))
    for axis, axes in enumerate(views):
        draw_cut(axes, outlines, places_along(table)[0], cuts, axis, tissues)
    views[0].set_title("Longitudinal views")
    areas.sharex(views[0])
    draw_areas(areas, table, results.to_dict(), outlines.view.unit)
    areas.legend(frameon=False, ncols=5, fontsize=9, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def page(viewport: Viewport, grey: Array, outlines: Outlines, position: int) -> dict[str, Any]:
    """A frame for `Report.flipbook`: its JPEG, and its contours in thousandths of the side."""
    picture = jpeg(255 * np.nan_to_num(viewport.shown(grey)), _PAGE_QUALITY)
    view, lines = viewport.view, []
    angles = view.angles[0] + np.linspace(0, 2 * np.pi, _PAGE_POINTS, endpoint=False)
    for border, colour in enumerate(CONTOUR_COLOURS.values()):
        radii = round_resampled(outlines.radii[position, border], _PAGE_POINTS) / view.reach
        if np.isfinite(radii).all():
            points = np.rint(500 + 500 * radii * [np.cos(angles), np.sin(angles)]).astype(int).T
            hidden = round_resampled(outlines.inferred[position, border], _PAGE_POINTS) > 0.5
            steps = [f"{x} {y}" for x, y in points.tolist()]
            seen = "".join(
                ("M" if skip else "L") + step for step, skip in zip(steps, hidden, strict=True)
            )
            whole = f"M{'L'.join(steps)}Z"
            lines.append({"colour": colour, "whole": whole, "seen": f"M{steps[-1]}{seen}"})
    return {"picture": picture, "lines": lines}


def page_caption(row: Row) -> str:
    """What stands under a frame's page. Options in it are still written as `name=`."""
    if np.isnan(row.get("lumen_area", np.nan)):
        return f"Frame {row['frame']}: {row['reason']}"
    lumen, vessel, burden = (
        cell_text(row[name]) for name in ("lumen_area", "vessel_area", "plaque_burden")
    )
    frame = f"Frame {row['frame']}{', end diastole' if row['end_diastole'] else ''}"
    unit = cell_text(row["area_unit"])
    if row["reason"]:
        return f"{frame}: lumen {lumen} {unit}. {row['reason']}"
    return f"{frame}: lumen {lumen} and vessel {vessel} {unit}, burden {burden}."
