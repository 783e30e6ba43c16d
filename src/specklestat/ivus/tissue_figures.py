"""Figures of plaque classes, their probabilities and their confusion matrices."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colors
from matplotlib.figure import Figure

from specklestat.engine.analysis import PROBABILITY, Output
from specklestat.ivus.composition import ECHO_CLASSES
from specklestat.ivus.polar import TISSUES
from specklestat.ivus.subject import CLASSIFIED, CONTOUR_COLOURS
from specklestat.report.charts import create_chart
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

# Virtual histology uses green for fibrous tissue, yellow-green for fat and white for calcium.
_TISSUE_COLOURS = {
    "lumen": "#2b5fb8",
    "lipidic": "#d7e82f",
    "fibrotic": "#1d8a36",
    "calcified": "#ffffff",
}
_UNKNOWN_COLOUR = "#8a6fa8"
_MAX_COMPONENTS = 32  # No mixture of a frame has more.


@dataclass(frozen=True)
class Palette:
    """The colours of a set of classes, in the order of their labels from 0."""

    title: str
    colours: dict[str, str]

    @property
    def style(self) -> dict[str, Any]:
        """The options of `imshow` that draw labels in these colours."""
        limits = {"vmin": -0.5, "vmax": len(self.colours) - 0.5, "interpolation": "nearest"}
        return {"cmap": colors.ListedColormap(list(self.colours.values())), **limits}


TISSUE_PALETTE = Palette("Tissues", {"indeterminate": _UNKNOWN_COLOUR, **_TISSUE_COLOURS})
_ECHO_COLOURS = ("#e0533d", "#2fb457", "#ffffff", _UNKNOWN_COLOUR)
ECHO_PALETTE = Palette("Echogenicity", dict(zip(ECHO_CLASSES.values(), _ECHO_COLOURS, strict=True)))
ECHO_OUTPUTS = {
    "labels": Output("echogenicity", classes=dict(enumerate(ECHO_PALETTE.colours.items(), 1)))
}


def plot_probabilities(result: xr.Dataset) -> Figure:
    """Show each probability map of a result. A polar scan also gets a row of polar views."""
    names = [
        name
        for name in map(str, result)
        if name.startswith("component_") or name in TISSUES.values()
    ]
    geometry = Geometry.of(result)
    rows = (True, False) if geometry.name == "ivus" else (False,)
    panels = Panels(geometry, len(names), rows=len(rows))
    for polar in rows:
        panels.use_polar(polar)
        for name in names:
            title = name.replace("_", " ").capitalize()
            if name == "component_1":
                title += " (darkest)"
            has_bar = not polar and name == names[0]  # One colour bar serves all the maps.
            panels.map(title, result[name].values, PROBABILITY, bar=has_bar)
    return panels.figure


def plot_confusion(tables: dict[str, pd.DataFrame]) -> Figure:
    """Show confusion matrices, shaded by the fraction of each true class."""
    figure, panels = create_chart(len(tables), size=(5.2, 3.6))
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        fraction = table.to_numpy() / np.maximum(table.sum(axis=1).to_numpy()[:, None], 1)
        axes.imshow(fraction, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(table.to_numpy()):
            shade = "white" if fraction[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=shade, fontsize=8)
        axes.set_xticks(range(table.shape[1]), table.columns, rotation=25, ha="right")
        axes.set_yticks(range(len(table)), table.index)
        axes.set(title=title, xlabel="predicted", ylabel="labelled")
    return figure


def list_outputs() -> dict[str, Output]:
    """List how each variable that an IVUS analysis can give is drawn."""
    tissues = {label: (name, _TISSUE_COLOURS[name]) for label, name in TISSUES.items()}
    note = "Components are bands of brightness, not tissues."
    outputs = {"labels": Output("tissue", classes=tissues, layer=CLASSIFIED)}
    for name in ("lumen", "vessel"):
        outputs[name] = Output(name, outline=CONTOUR_COLOURS[name], is_main=True, layer=name)
    # A classifier's "lumen" is a probability, and that of the contours is a mask.
    outputs["lumen"] = replace(outputs["lumen"], scale=PROBABILITY)
    for name in TISSUES.values():
        outputs.setdefault(name, Output(name, PROBABILITY))
    for number in range(1, _MAX_COMPONENTS + 1):
        outputs[f"component_{number}"] = Output(f"component {number}", PROBABILITY, note=note)
    return outputs
