"""The numbers that a plot shows. They are read back from the drawing, so the two cannot differ."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle, StepPatch

from specklestat.core.arrays import Array

Columns = dict[str, Array]


def read_plotted_numbers(figure: Figure) -> pd.DataFrame | None:
    """Return a row for each point in a figure's plots, or None if it has only images."""
    tables = []
    for number, axes in enumerate(filter(_is_plot, figure.axes), 1):
        for count, (artist, kind, columns) in enumerate(_list_drawn(axes), 1):
            named = {
                "panel": _unescape(axes.get_title()) or number,
                "series": _get_artist_name(artist) or f"{kind} {count}",
                "x_label": _unescape(axes.get_xlabel()),
                "y_label": _unescape(axes.get_ylabel()),
            }
            for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
                if names := _read_categories(axis):
                    columns[f"{letter}_name"] = np.array(
                        [names.get(place) for place in np.rint(columns[letter])]
                    )
            tables.append(pd.DataFrame(named | columns))
    return pd.concat(tables, ignore_index=True) if tables else None


def _is_plot(axes: Axes) -> bool:
    is_image = axes.images and not _read_categories(axes.xaxis)  # A matrix has named columns.
    return axes.get_navigate() and not is_image  # A colour bar cannot be navigated.


def _list_drawn(axes: Axes) -> Iterator[tuple[Artist, str, Columns]]:
    for line in axes.lines:
        x, y = np.asarray(line.get_xydata(), float).T
        # A line across the whole panel has no position along it.
        has_x = line.get_transform() is not axes.get_yaxis_transform()
        has_y = line.get_transform() is not axes.get_xaxis_transform()
        if len(x):
            places = {"x": np.where(has_x, x, np.nan), "y": np.where(has_y, y, np.nan)}
            yield line, "points" if line.get_linestyle() == "None" else "line", places
    for each in axes.collections:
        if isinstance(each, PathCollection):
            yield each, "points", _list_points(np.asarray(each.get_offsets()))
        elif isinstance(each, LineCollection | PolyCollection) and each.get_paths():
            corners = np.concatenate([path.vertices for path in each.get_paths()])
            yield each, "interval", _list_points(corners)
    for patch in axes.patches:
        if isinstance(patch, StepPatch):
            heights, edges, _ = patch.get_data()
            yield patch, "histogram", {"x": (edges[1:] + edges[:-1]) / 2, "y": heights}
        elif isinstance(patch, Rectangle) and patch.get_data_transform() == axes.transData:
            yield patch, "bar", _list_points(patch.get_bbox().get_points())
    for image in axes.images:
        values = np.asarray(image.get_array())
        rows, columns = np.indices(values.shape[:2]).reshape(2, -1)
        if values.ndim == 2:
            yield image, "matrix", {"x": columns, "y": rows, "value": values.ravel()}


def _list_points(pairs: Array) -> Columns:
    return {"x": pairs[:, 0], "y": pairs[:, 1]}


def _get_artist_name(artist: Artist) -> str | None:
    """Return an artist's entry in the legend, or its `gid` if it has no entry."""
    label = str(artist.get_label() or "_")
    return artist.get_gid() if label.startswith("_") else _unescape(label)


def _read_categories(axis: Axis) -> dict[float, str]:
    """Return the names along an axis whose ticks are words, by their position."""
    places = axis.get_majorticklocs()
    names = [_unescape(label.get_text()) for label in axis.get_majorticklabels()]
    is_counted = axis.get_scale() == "linear" and np.array_equal(
        np.diff(places), [1] * (len(places) - 1)
    )
    are_numbers = np.array_equal(
        pd.to_numeric([name.replace("\u2212", "-") for name in names], errors="coerce"), places
    )
    if not is_counted or are_numbers or not any(names):
        return {}
    return dict(zip(places.tolist(), names, strict=True))


def _unescape(label: str) -> str:
    return label.replace(r"\$", "$").replace("\n", " ")
