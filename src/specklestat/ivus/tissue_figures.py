"""Figures of IVUS tissue classes and their probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure

from specklestat.engine.analysis import PROBABILITY, Output
from specklestat.ivus.polar import TISSUES
from specklestat.ivus.subject import CLASSIFIED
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
_MOST_COMPONENTS = 32  # More than any mixture of a frame has.
TISSUE_STYLE: dict[str, Any] = {
    "cmap": colors.ListedColormap(list(TISSUE_KEY.values())),
    "vmin": -0.5,
    "vmax": 4.5,
    "interpolation": "nearest",
}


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


def list_outputs() -> dict[str, Output]:
    """List how each variable that an IVUS analysis can give is drawn."""
    tissues = {label: (name, TISSUE_COLOURS[name]) for label, name in TISSUES.items()}
    note = "Components are bands of brightness, not tissues."
    outputs = {"labels": Output("tissue", classes=tissues, layer=CLASSIFIED)}
    for name, colour in CONTOUR_COLOURS.items():
        outputs[name] = Output(name, outline=colour, is_main=True, layer=name)
    # A classifier's "lumen" is a probability, and that of the contours is a mask.
    outputs["lumen"] = replace(outputs["lumen"], scale=PROBABILITY)
    for name in TISSUES.values():
        outputs.setdefault(name, Output(name, PROBABILITY))
    for number in range(1, _MOST_COMPONENTS + 1):
        outputs[f"component_{number}"] = Output(f"component {number}", PROBABILITY, note=note)
    return outputs


CONTOUR_COLOURS = {"lumen": "#ff3b30", "vessel": "#ffb000"}
