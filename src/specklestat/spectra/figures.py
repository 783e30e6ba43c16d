"""How spectral results are drawn and summarised."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.errors import as_flags
from specklestat.maps.regions.display import with_interval
from specklestat.report.maps import coloured, colours_key, colours_note, drawable, left_out
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

_MISSING = "has too little echo above the noise, or a vessel or a lone reflector"
NO_PHANTOM = (
    "There is no phantom, so these measures depend on the scanner, its focus and the depth. "
    "Compare them only at the same settings and depths. Attenuation and backscatter need "
    "`phantom=`."
)
RELATIVE = (
    "The phantom's backscatter was not given, so all but attenuation is relative to this phantom."
)
REGION_NOTE = (
    "Means over each region, with 95% intervals. They leave out any error in the phantom's stated "
    "properties. regions.csv has every column."
)
_HEADINGS = {
    "attenuation": "attenuation (dB/cm/MHz)",
    "backscatter": "backscatter (dB over phantom)",
    "backscatter_coefficient": "backscatter (1/(cm sr))",
    "m_relative": "m over phantom's",
    "mean_frequency_scanner": "mean frequency (MHz)",
    "hscan_scanner": "H-scan",
}
_LEAST_SPAN = 1.0  # of a colour bar, in its unit, so that a flat map looks flat


def main_figure(
    result: xr.Dataset, geometry: Geometry, envelope: Array, title: str, regions: Array | None
) -> Figure:
    """The B-mode beside the two chief maps."""
    panels = Panels(geometry, 3)
    drawn = [panels.bmode(title, envelope)]
    drawn += [_panel(panels, result, name) for name in _chief(result)]
    if regions is not None:
        for axes in drawn:
            panels.regions(axes, regions)
    panels.footer(colours_key(result))
    return panels.figure


def details(result: xr.Dataset, geometry: Geometry) -> Figure | None:
    """The other maps."""
    names = [name for name in drawable(result) if name not in _chief(result)]
    if not names:
        return None
    panels = Panels.in_rows(geometry, len(names))
    for name in names:
        _panel(panels, result, name)
    panels.footer(colours_key(result))
    return panels.figure


def caption(subject: str, result: xr.Dataset) -> str:
    """A figure's subject, and how to read it."""
    return f"{subject} {colours_note(result, _MISSING)}".strip()


def _chief(result: xr.Dataset) -> list[str]:
    return ["attenuation", "backscatter"] if "attenuation" in result else drawable(result)


def _panel(panels: Panels, result: xr.Dataset, name: str) -> Axes:
    values, scale = coloured(result, name)
    if scale.low is None:
        finite = values[np.isfinite(values)]
        low, high = np.quantile(finite, [0.01, 0.99]) if finite.size else (1, 2)
        margin = 0 if scale.log else max(_LEAST_SPAN - (high - low), 0) / 2
        scale = replace(scale, low=low - margin, high=high + margin, extend="both")
    axes = panels.map(result[name].long_name, values, scale)
    left_out(panels, axes, result)
    return axes


def region_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that a reader wants first."""
    reasons = table["spectral_reason"].fillna(table["reason"])
    shown = {
        "frame": table["frame"] if table["frame"].any() else np.nan,
        "region": table["region"],
        **{text: with_interval(table, name) for name, text in _HEADINGS.items() if name in table},
        "no estimate": [as_flags(reason) or np.nan for reason in reasons],
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")
