"""How results are drawn and summarised."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from specklestat.compiled import Array
from specklestat.report.document import cell_text
from specklestat.report.panels import NO_ECHO, Panels, m_style
from specklestat.scan.geometry import Geometry
from specklestat.tissue.regions import MODEL_MEDIANS

METHOD_NAMES = {
    "adaptive": "Adaptive",
    "window": "Fixed window",
    "mkl": "MKL",
    "wmc": "WMC",
    "wmc-large": "WMC, large windows",
    "gkf": "GKF",
}
REGION_NOTE = (
    "Intervals are 95% and allow for correlated speckle. m is not lowered by smooth gain or by "
    "brightness edges; the conventional moment m in windows of 3 pulse lengths is. Noise pulls m "
    "towards 1. Omega is in the scan's own units, uncalibrated. regions.csv has every column."
)
# Each variable's title, the label of its scale, and its style.
VARIABLES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "m": ("Nakagami m", "m (1 = Rayleigh)", m_style()),
    "alpha": (
        "Homodyned-K alpha",
        "alpha",
        {"norm": LogNorm(0.5, 80), "ticks": (0.5, 2, 5, 20, 80), "extend": "min"},
    ),
    "kappa": (
        "Homodyned-K kappa",
        "coherent / diffuse power",
        {"vmin": 0, "vmax": 3, "extend": "max"},
    ),
    "saturated": (
        "Saturated",
        "1 where alpha is at its bound",
        {"vmin": 0, "vmax": 1, "ticks": (0, 1), "nearest": True},
    ),
    "shape": (
        "Gamma shape",
        "shape (3.14 = Rayleigh)",
        {
            "cmap": "RdYlBu_r",
            "norm": LogNorm(1, 3.136**2),
            "ticks": (1, 2, 3, 5, 9),
            "extend": "both",
        },
    ),
    "scale": ("Gamma scale", "scale", {"cmap": "cividis", "norm": "log"}),
    "entropy": ("Shannon entropy", "bits", {}),
    **{
        f"{measure}_{law}": (
            f"{measure.upper()}, {law.capitalize()}",
            "lower fits better",
            {"vmin": 0, "vmax": most, "extend": "max"},
        )
        for measure, most in (("ks", 0.3), ("kl", 0.6))
        for law in ("gamma", "nakagami", "rayleigh")
    },
    "omega": ("Omega", "dB below the highest", {"cmap": "cividis", "vmin": -60, "vmax": 0}),
    "m_se": ("Standard error of m", "standard error", {"vmin": 0, "vmax": 0.2, "extend": "max"}),
    "kernel": ("Chosen kernel", "side (resolution cells)", {"nearest": True}),
}


def drawable(result: xr.Dataset) -> list[str]:
    """The variables of a result that have a style, the chief one first."""
    return [name for name in VARIABLES if name in result]


def _panel(panels: Panels, result: xr.Dataset, name: str, title: str | None = None) -> Axes:
    own_title, label, style = VARIABLES[name]
    values = result[name].values * 1.0
    if name == "omega":
        values = 10 * np.log10(values / np.nanmax(values, initial=0))
    mark = ", approximate" * ("approximate" in result.attrs)
    axes = panels.map((title or own_title) + mark, values, label, **style)
    left_out(panels, axes, result)
    return axes


def main_map(panels: Panels, result: xr.Dataset, title: str | None = None) -> Axes:
    """A panel with the result's chief variable."""
    name, method = drawable(result)[0], json.loads(result.attrs["settings"]).get("method")
    how = f" ({METHOD_NAMES[method]})".replace("Adaptive", "adaptive") if method else ""
    return _panel(panels, result, name, title or VARIABLES[name][0] + how)


def overlay(panels: Panels, result: xr.Dataset, envelope: Array) -> Axes:
    """A panel with the chief variable over the B-mode."""
    name = drawable(result)[0]
    style = {k: v for k, v in VARIABLES[name][2].items() if k not in ("ticks", "extend")}
    axes = panels.bmode("Overlay", envelope, bar=False)
    panels.overlay(axes, result[name].values, **style)
    panels.key(left_out(panels, axes, result))
    return axes


def left_out(panels: Panels, axes: Axes, result: xr.Dataset) -> dict[str, str]:
    """Paint the samples without echo, and return their entry for a key."""
    if "no_echo" not in result or not result["no_echo"].any():
        return {}
    panels.shade(axes, result["no_echo"].values, NO_ECHO)
    return {"no usable echo, left out": NO_ECHO}


def details(result: xr.Dataset, geometry: Geometry) -> Figure | None:
    """A figure of the result's other maps."""
    names = drawable(result)[1:]
    if not names:
        return None
    panels = Panels(geometry, len(names))
    for name in names:
        _panel(panels, result, name)
    return panels.figure


def methods_figure(amplitude: xr.DataArray, results: dict[str, xr.Dataset]) -> Figure:
    """The B-mode beside each method's map, with the outlines of any that has labels."""
    panels = Panels(Geometry.of(amplitude), 1 + len(results))
    panels.bmode("B-mode (simulated)", amplitude.values)
    for name, result in results.items():
        axes = main_map(panels, result, METHOD_NAMES[name])
        if "labels" in result:
            panels.outline(axes, result["labels"].values > 0)
    return panels.figure


def caption(result: xr.Dataset) -> str:
    """How to read the main figure."""
    scale = "Blue is pre-Rayleigh (m < 1) and red post-Rayleigh. " * ("m" in result)
    return scale + "Light grey is missing; purple holds no usable echo and was left out."


def with_interval(table: pd.DataFrame, name: str) -> list[str]:
    """A column as 'value (low to high)'."""
    triples = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    return [
        "{} ({} to {})".format(*map(cell_text, t)) if t[0] == t[0] else "\u2013" for t in triples
    ]


def region_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of the region statistics that a reader wants first."""
    shown = {
        "frame": table["frame"] if table["frame"].any() else np.nan,
        "region": table["region"],
        "m": with_interval(table, "m"),
        "omega": with_interval(table, "omega"),
        "moment m, 3 pulses": table["m_moments_3_pulses"],
        "m map median": table["m_map_median"],
        "IQR": table["m_map_iqr"],
        **{name.replace("_", " "): table[name] for name in MODEL_MEDIANS if name in table},
        "usable": [f"{share:.0%}" for share in table["usable_fraction"]],
        "SNR (dB)": table["snr_db"],
        "approximate": table.get("approximate", np.nan),
        "area (mm\u00b2)": table["area_mm2"],
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")
