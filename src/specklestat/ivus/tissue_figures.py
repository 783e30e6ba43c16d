"""Figures of IVUS tissue classes and their probabilities."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from specklestat.engine.analysis import PROBABILITY
from specklestat.ivus.polar import TISSUES
from specklestat.report.charts import chart
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

# As virtual histology has them: green for fibrous, yellow-green for fatty, white for calcium.
TISSUE_COLOURS = {
    "lumen": "#2b5fb8",
    "lipidic": "#d7e82f",
    "fibrotic": "#1d8a36",
    "calcified": "#ffffff",
}
TISSUE_KEY = {"indeterminate": "#8a6fa8", **TISSUE_COLOURS}  # in the order of the labels
TISSUE_STYLE: dict[str, Any] = {
    "cmap": colors.ListedColormap(list(TISSUE_KEY.values())),
    "vmin": -0.5,
    "vmax": 4.5,
    "interpolation": "nearest",
}


def add_key(axes: Axes, entries: dict[str, str]) -> None:
    """Named colours under a panel."""
    patches = [Patch(facecolor=c, edgecolor="grey", label=name) for name, c in entries.items()]
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14)}
    axes.legend(handles=patches, ncols=3, fontsize=8.5, frameon=False, **place)


def is_probability(name: str) -> bool:
    """Whether a result's variable is the probability of a lesion, a tissue or a component."""
    return name.startswith(("component_", "probability")) or name in TISSUES.values()


def probabilities(result: xr.Dataset) -> Figure:
    """Each probability map, polar too if the scan is. Components have no tissue's colour."""
    names = [name for name in map(str, result) if is_probability(name)]
    geometry = Geometry.of(result)
    rows = (True, False) if geometry.name == "ivus" else (False,)
    panels = Panels(geometry, len(names), rows=len(rows))
    for polar in rows:
        panels.use_polar(polar)
        for name in names:
            title = name.replace("_", " ").capitalize() + {"component_1": " (darkest)"}.get(
                name, ""
            )
            has_bar = not polar and name == names[0]  # one serves them all
            panels.map(title, result[name].values, PROBABILITY, bar=has_bar)
    return panels.figure


def confusion(tables: dict[str, pd.DataFrame]) -> Figure:
    """Confusion matrices, shaded by the share of each true class."""
    figure, panels = chart(len(tables), size=(5.2, 3.6))
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        share = table.to_numpy() / np.maximum(table.sum(axis=1).to_numpy()[:, None], 1)
        axes.imshow(share, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(table.to_numpy()):
            shade = "white" if share[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=shade, fontsize=8)
        axes.set_xticks(range(table.shape[1]), table.columns, rotation=25, ha="right")
        axes.set_yticks(range(len(table)), table.index)
        axes.set(title=title, xlabel="predicted", ylabel="labelled")
    return figure
