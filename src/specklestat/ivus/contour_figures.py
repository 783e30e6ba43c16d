"""Figures of IVUS contours: on a cross-section, along a pullback, and frame by frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array, Row
from specklestat.ivus.borders import WALL_BORDER
from specklestat.ivus.review import BORDERS, Review
from specklestat.ivus.subject import CONTOUR_COLOURS
from specklestat.ivus.tissue_figures import Palette
from specklestat.ivus.views import View, resample_circular
from specklestat.report.charts import create_chart
from specklestat.report.document import format_cell
from specklestat.report.drawing import add_key
from specklestat.report.sequences import encode_jpeg
from specklestat.signal.scan_conversion import resample

_SECTION_SIZE = 480  # pixels
_PAGE_POINTS, _PAGE_QUALITY = 64, 65
_MARKERS = {"mla_frame": ("MLA", "v"), "distal_reference_frame": ("references", "^")}
_MARKERS["proximal_reference_frame"] = ("_no legend", "^")


class Viewport:
    """A square image of the field of view, with the catheter at its centre.

    The image's x axis points `rotation` radians clockwise of the scan's.
    """

    def __init__(self, view: View, size: int = 400, rotation: float = 0.0) -> None:
        self.view, self.size, self.rotation = view, size, rotation
        across = ((np.arange(size) + 0.5) * 2 / size - 1) * view.reach
        x, y = np.meshgrid(across, across)
        self._indices = view.indices(np.hypot(x, y), np.arctan2(y, x) + rotation)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The image's extent, as matplotlib takes it."""
        reach = self.view.reach
        return -reach, reach, reach, -reach

    def render(self, values: Array, *, nearest: bool = False) -> Array:
        """Resample a frame's values. Places outside the frame are NaN."""
        return resample(values, *self._indices, wraps=self.view.geometry.wraps, nearest=nearest)

    def cut(self, values: Array, *, nearest: bool = False) -> Array:
        """Resample a frame's values along the x axis and the y axis through the catheter."""
        middle = self.size // 2
        rows, columns = (np.array([at[middle], at[:, middle]]) for at in self._indices)
        cuts = resample(values, rows, columns, wraps=self.view.geometry.wraps, nearest=nearest)
        return cuts.astype(np.float32)

    def trace(self, values: Array, count: int) -> Array:
        """Resample values round a contour at `count` angles, starting from the image's x axis."""
        return resample_circular(values, count, self.rotation - self.view.angles[0])


def mask_outside_wall(labels: Array, review: Review, position: int) -> Array:
    """Return a classifier's labels with NaN outside the wall, so that 0 is indeterminate plaque."""
    inside = review.view.inside(review.radii[position, WALL_BORDER])
    return np.where(inside | (labels > 0), labels, np.nan)


def _plot_contour(axes: Axes, x: Array, y: Array, inferred: Array, colour: str) -> None:
    axes.plot(x, y, ":", color=colour, linewidth=1.2)
    axes.plot(x, np.where(inferred, np.nan, y), color=colour, linewidth=1.4)


def plot_cross_section(
    review: Review, position: int, grey: Array, title: str, classes: tuple[Array, Palette] | None
) -> Figure:
    """Show one frame as it is, with its contours, and with the classes of its plaque."""
    view, viewport = review.view, Viewport(review.view, _SECTION_SIZE)
    titles = [title, "Contours (dotted where inferred)", *([classes[1].title] if classes else [])]
    figure, panels = create_chart(len(titles), size=(4.0, 4.8))
    image = np.nan_to_num(viewport.render(grey))
    for axes, name in zip(panels, titles, strict=True):
        axes.imshow(image, "gray", vmin=0, vmax=1, extent=viewport.extent)
        axes.set(title=name, xlabel=f"x ({view.unit})", autoscale_on=False)
    panels[0].set_ylabel(f"y ({view.unit})")
    closed, key = np.r_[: len(view.angles), 0], {}
    for border, (name, colour) in enumerate(CONTOUR_COLOURS.items()):
        if review.present[position, border]:
            points = (review.radii[position, border] * np.exp(1j * view.angles))[closed]
            inferred, key[name] = review.inferred[position, border, closed], colour
            _plot_contour(panels[1], points.real, points.imag, inferred, colour)
    if key:
        add_key(panels[1], key)
    if classes:
        labels, palette = classes
        image = viewport.render(labels, nearest=True)
        panels[2].imshow(image, alpha=0.85, extent=viewport.extent, **palette.style)
        add_key(panels[2], palette.colours)
    return figure


def locate_frames(table: pd.DataFrame) -> tuple[Array, str]:
    """Return where each frame lies along the pullback, and the label of that axis."""
    if table["position_mm"].notna().all():
        return table["position_mm"].to_numpy(float), "position (mm)"
    return table["frame"].to_numpy(float), "frame"


def draw_longitudinal_image(
    axes: Axes, along: Array, cuts: Array, reach: float, **style: Any
) -> None:
    """Draw one cut of each frame side by side. The frames need not be evenly spaced."""
    half = (along.max() - along.min()) / max(len(along) - 1, 1) / 2 or 0.5
    extent = along.min() - half, along.max() + half, reach, -reach
    order, columns = np.argsort(along), np.linspace(*extent[:2], 4 * len(along) + 1)[1::2]
    nearest = order[np.rint(np.interp(columns, along[order], np.arange(len(along)))).astype(int)]
    style = style or {"cmap": "gray", "vmin": 0, "vmax": 1}
    axes.imshow(cuts[nearest].T, extent=extent, aspect="auto", **style)


def draw_cut(axes: Axes, review: Review, along: Array, cuts: Array, angle: float | Array) -> None:
    """Draw a longitudinal view with its contours.

    `cuts` holds each frame's grey levels along the diameter that points down at `angle` radians.
    """
    view = review.view
    draw_longitudinal_image(axes, along, np.nan_to_num(cuts), view.reach)
    axes.set(ylabel=f"distance ({view.unit})", autoscale_on=False)
    lines, frames = len(view.angles), np.arange(len(review))
    for side, sign in ((0, 1), (np.pi, -1)):
        line = np.rint((angle + side - view.angles[0]) / (2 * np.pi) * lines).astype(int) % lines
        for border, colour in enumerate(CONTOUR_COLOURS.values()):
            if review.present[:, border].any():
                radii, inferred = (
                    review.radii[frames, border, line],
                    review.inferred[frames, border, line],
                )
                _plot_contour(axes, along, sign * radii, inferred, colour)


def draw_areas(axes: Axes, table: pd.DataFrame, results: Mapping[str, Any], unit: str) -> None:
    """Plot the areas along the pullback, with the MLA, the references and the lesion."""
    along, label = locate_frames(table)
    place = dict(zip(table["frame"], along, strict=True))
    beats = table["end_diastole"].to_numpy(bool)
    for name, colour in CONTOUR_COLOURS.items():
        if f"{name}_area" in table:
            areas = table[f"{name}_area"].to_numpy(float)
            axes.plot(along, areas, color=colour, label=name, alpha=0.4 if beats.any() else 1)
            # A stent may be traced in single frames, which a line would not show.
            marked = np.isfinite(areas) if name == "stent" else beats
            axes.plot(along[marked], areas[marked], ".-", color=colour)
    for name, (text, marker) in _MARKERS.items():
        at = (table["frame"] == results.get(name)).to_numpy()
        axes.plot(along[at], table["lumen_area"][at], marker, color="black", label=text)
    if results.get("lesion_first_frame") in place:
        ends = place[results["lesion_first_frame"]], place[results["lesion_last_frame"]]
        axes.axvspan(*ends, color="grey", alpha=0.15, label="lesion")
    if (left_out := ((table["excluded"] != "") | ~table["in_segment"]).to_numpy()).any():
        height = np.where(left_out, 0.04, np.nan)
        style: dict[str, Any] = {"color": "grey", "transform": axes.get_xaxis_transform()}
        axes.plot(along, height, "s", markersize=4, label="left out", **style)
    axes.set(xlabel=label, ylabel=f"area ({unit}\u00b2)", ylim=(0, None))


def plot_pullback(
    review: Review,
    cuts: Array,
    tissues: tuple[Array, Palette] | None,
    table: pd.DataFrame,
    results: pd.Series,
) -> Figure:
    """Show two longitudinal views at right angles, above the areas."""
    figure, (*views, areas) = create_chart(1, 3, (10, 2.5))
    along = locate_frames(table)[0]
    for axis, axes in enumerate(views):
        draw_cut(axes, review, along, cuts[:, axis], axis * np.pi / 2)
        axes.set_ylabel(f"{'xy'[axis]} ({review.view.unit})")
        if tissues:
            style = tissues[1].style | {"alpha": 0.5}
            draw_longitudinal_image(axes, along, tissues[0][:, axis], review.view.reach, **style)
    views[0].set_title("Longitudinal views")
    areas.sharex(views[0])
    draw_areas(areas, table, results.to_dict(), review.view.unit)
    areas.legend(frameon=False, ncols=7, fontsize=9, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def plot_gating(table: pd.DataFrame) -> Figure:
    """Plot the gating signal, with the frames that were chosen at end diastole."""
    figure, [axes] = create_chart(size=(10, 2.2))
    axis = "time_s" if table["time_s"].notna().all() else "frame"
    beats = table[table["end_diastole"]]
    axes.plot(table[axis], table["gating_signal"], linewidth=0.8, gid="signal")
    axes.plot(beats[axis], beats["gating_signal"], "k.", gid="end diastole")
    axes.set(xlabel="time (s)" if axis == "time_s" else "frame", ylabel="displacement (SD)")
    return figure


def make_page(viewport: Viewport, image: Array, review: Review, position: int) -> dict[str, Any]:
    """Return a page for `Report.flipbook`: a JPEG, and SVG paths in thousandths of its side."""
    angles, lines = np.linspace(0, 2 * np.pi, _PAGE_POINTS, endpoint=False), []
    for border, colour in enumerate(CONTOUR_COLOURS.values()):
        radii = viewport.trace(review.radii[position, border], _PAGE_POINTS) / review.view.reach
        if np.isfinite(radii).all():
            points = np.rint(500 + 500 * radii * [np.cos(angles), np.sin(angles)]).astype(int).T
            inferred = viewport.trace(review.inferred[position, border], _PAGE_POINTS) > 0.5
            steps = [f"{x} {y}" for x, y in points.tolist()]
            moves = ("M" if skip else "L" for skip in inferred)
            seen = "".join(move + step for move, step in zip(moves, steps, strict=True))
            whole = f"M{'L'.join(steps)}Z"
            lines.append({"colour": colour, "whole": whole, "seen": f"M{steps[-1]}{seen}"})
    return {"image": encode_jpeg(255 * np.nan_to_num(image), _PAGE_QUALITY), "lines": lines}


def describe_frame(row: Row) -> str:
    """Return the caption of a frame. Options in it are still written as `name=`."""
    notes = [
        "end diastole" if row["end_diastole"] else "",
        f"{row['reference']} reference" if row["reference"] else "",
        f"excluded: {row['excluded']}" if row["excluded"] else "",
        "" if row["in_segment"] else "outside the segment",
    ]
    title = ", ".join([f"Frame {row['frame']}", *filter(None, notes)])
    areas = [
        f"{name} {format_cell(area)} {format_cell(row['area_unit'])} ({row[f'{border}_origin']})"
        for name, border in zip(CONTOUR_COLOURS, BORDERS, strict=True)
        if np.isfinite(area := row.get(f"{name}_area", np.nan))
    ]
    if np.isfinite(burden := row.get("plaque_burden", np.nan)):
        areas.append(f"plaque burden {format_cell(burden)}")
    measured = f"{title}: {', '.join(areas)}." if areas else f"{title}."
    return f"{measured} {row['reason']}".strip()
