"""How results are drawn and summarised."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.changes.comparing import Comparing
from specklestat.core.arrays import Array
from specklestat.core.errors import as_flags
from specklestat.engine.analysis import PROBABILITY, Scale
from specklestat.maps.models import map_outputs
from specklestat.maps.nakagami import M_SCALE
from specklestat.maps.regions.summaries import is_percentile
from specklestat.maps.regions.table import median_columns
from specklestat.report.document import cell_text
from specklestat.report.drawing import Drawing
from specklestat.report.greys import DYNAMIC_RANGE
from specklestat.report.panels import MISSING, NO_ECHO, REFLECTOR, Panels, fitted, norm_of
from specklestat.report.style import current_style
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import recorded_settings
from specklestat.spectra.scales import SCALES
from specklestat.stats.homodyned import AT_BOUND, MAX_ALPHA

METHOD_NAMES = {
    "adaptive": "Adaptive",
    "window": "Fixed window",
    "mkl": "MKL",
    "wmc": "WMC",
    "wmc-large": "WMC, large windows",
    "gkf": "GKF",
}
_LEFT_OUT = {"no_echo": ("no usable echo", NO_ECHO), "reflector": ("reflector", REFLECTOR)}
_LEFT_OUT_NOTES = {
    NO_ECHO: "Striped purple holds no usable echo, and was left out.",
    REFLECTOR: "Pink is a lone reflector, and was left out.",
}
REGION_NOTE = (
    "Intervals are 95% and allow for correlated speckle. m is not lowered by smooth gain or by "
    "brightness edges; the conventional moment m in windows of 3 pulse lengths is. Where an SNR "
    "is given, m and omega allow for the noise; elsewhere noise pulls m towards 1. "
    "Omega is in the scan's own units, uncalibrated. regions.csv has every column."
)
SATURATION_NOTE = (
    f"An alpha of {MAX_ALPHA:g}+ is a bound and no estimate: such speckle cannot be told from that "
    "of infinitely many scatterers. Quote the interval's lower end. Saturated is the share of the "
    f"map in which alpha is at its upper bound, which is {MAX_ALPHA:g} or the K law's."
)
METHODS_SCALE = M_SCALE.wider or M_SCALE  # one for all methods, and wide enough for the noisiest


def drawable(result: xr.Dataset) -> list[str]:
    """The variables of a result that have a colour scale, the chief one first."""
    return [str(name) for name in result if name in _scales()]


def _scales() -> dict[str, Scale]:
    outputs = {**map_outputs(), **Comparing.OUTPUTS}
    return {name: each.scale for name, each in outputs.items() if each.scale} | SCALES


def title_of(result: xr.Dataset, title: str) -> str:
    """A map's title, which says if it is approximate."""
    return f"{title}, approximate" if Acquisition.of(result).approximate else title


def scale_of(name: str) -> Scale:
    """How the variable of this name is coloured."""
    return _scales().get(name, PROBABILITY)


def chief_scale(name: str) -> Scale:
    """The same for a result's chief map, with the colours and limits that the user chose."""
    return current_style().applied_to(scale_of(name))


def coloured(result: xr.Dataset, name: str) -> tuple[Array, Scale]:
    """A map's values as they are drawn, and the scale that fits them or that the user chose."""
    values, scale = result[name].values * 1.0, _scales().get(name, Scale(name))
    if name == "omega":
        values = 10 * np.log10(values / np.nanmax(values, initial=0))
        scale = replace(scale, low=-DYNAMIC_RANGE, high=0, log=False)
    scale = fitted(scale, values)
    is_chief = [name] == drawable(result)[:1]
    return values, current_style().applied_to(scale) if is_chief else scale


def _panel(panels: Panels, result: xr.Dataset, name: str, title: str | None = None) -> Axes:
    values, scale = coloured(result, name)
    axes = panels.map(title_of(result, title or result[name].long_name), values, scale)
    left_out(panels, axes, result)
    return axes


def main_map(panels: Panels, result: xr.Dataset, title: str | None = None) -> Axes:
    """A panel with the result's chief variable."""
    name, method = drawable(result)[0], recorded_settings(result).get("method")
    how = f" ({method if method == 'adaptive' else METHOD_NAMES[method]})" if method else ""
    return _panel(panels, result, name, title or result[name].long_name + how)


def overlay(panels: Panels, result: xr.Dataset, envelope: Array) -> Axes:
    """A panel with the chief variable over the B-mode."""
    name, axes = drawable(result)[0], panels.bmode("Overlay", envelope, bar=False)
    values, scale = coloured(result, name)
    panels.overlay(axes, values, cmap=scale.colours, norm=norm_of(scale))
    panels.key(left_out(panels, axes, result))
    return axes


def left_out(panels: Drawing, axes: Axes, result: xr.Dataset) -> dict[str, str]:
    """Paint the samples that were left out, and return their entries for a key."""
    key = {}
    for name, (label, colour) in _LEFT_OUT.items():
        if name in result and result[name].any():
            paint = panels.hatch if colour == NO_ECHO else panels.shade
            paint(axes, result[name].values, colour)
            key[label] = colour
    return key


def details(result: xr.Dataset, geometry: Geometry) -> Figure | None:
    """A figure of the result's other maps."""
    names = drawable(result)[1:]
    if not names:
        return None
    panels = Panels.in_rows(geometry, len(names))
    for name in names:
        _panel(panels, result, name)
    panels.footer(colours_key(result))
    return panels.figure


def methods_figure(amplitude: xr.DataArray, results: dict[str, xr.Dataset]) -> Figure:
    """The B-mode beside each method's map, with the outlines of any that has labels."""
    panels = Panels(Geometry.of(amplitude), 1 + len(results))
    panels.bmode("B-mode (simulated)", amplitude.values)
    key: dict[str, str] = {}
    for name, result in results.items():
        axes = panels.map(METHOD_NAMES[name], result["m"].values, METHODS_SCALE)
        key |= left_out(panels, axes, result)
        if "labels" in result:
            panels.outline(axes, result["labels"].values > 0)
    panels.footer(key)
    return panels.figure


def caption(result: xr.Dataset) -> str:
    """How to read the main figure."""
    scale = "An m under 1 is pre-Rayleigh, and one over 1 post-Rayleigh. " if "m" in result else ""
    return (scale + colours_note(result)).strip() or "The map, beside the B-mode and over it."


def colours_note(result: xr.Dataset, missing: str = "has no estimate") -> str:
    """What those colours of a result's maps mean that are on no colour bar."""
    notes = _LEFT_OUT_NOTES | {MISSING: f"Light grey {missing}."}
    return " ".join(notes[colour] for colour in colours_key(result).values())


def colours_key(result: xr.Dataset) -> dict[str, str]:
    """The same as the entries of a key."""
    key, unexplained = {}, result[drawable(result)[0]].isnull()
    for name, (label, colour) in _LEFT_OUT.items():
        if name in result and result[name].any():
            key[label] = colour
            unexplained &= ~result[name]
    return key | {"no estimate": MISSING} if unexplained.any() else key


def with_interval(table: pd.DataFrame, name: str) -> list[str]:
    """A column as 'value (low to high)'."""
    ends = [_marked(table, column) for column in (name, f"{name}_low", f"{name}_high")]
    return [
        "{} ({} to {})".format(*map(cell_text, triple)) if is_known else cell_text(None)
        for is_known, *triple in zip(table[name].notna(), *ends, strict=True)
    ]


def at_bound(alpha: pd.Series) -> pd.Series:
    """Which of these values of the homodyned-K alpha are its bound."""
    return alpha.astype(float) >= AT_BOUND


def _marked(table: pd.DataFrame, column: str) -> pd.Series:
    """A column of numbers, in which an alpha at its bound says so."""
    values = table[column].astype(float)
    if not column.startswith("alpha"):
        return values
    return values.astype(object).mask(at_bound(values), f"{MAX_ALPHA:g}+")


def _percentages(shares: pd.Series) -> pd.Series:
    return shares.map("{:.0%}".format, na_action="ignore")


def measures_of(table: pd.DataFrame) -> dict[str, str]:
    """The estimates in a table of regions, with their names in words. Those with intervals lead."""
    outputs = map_outputs()
    own = {name: each.long_name for name, each in outputs.items() if f"{name}_low" in table}
    medians = {
        column: f"{outputs[name].long_name}, median"
        for column, name in median_columns().items()
        if column in table and name not in own
    }
    return own | medians


def has_saturation(table: pd.DataFrame) -> bool:
    """Whether a table of regions needs `SATURATION_NOTE`."""
    return "saturated_fraction" in table


def region_summary(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of the region statistics that a reader wants first."""
    is_scaled = table.filter(["area_mm2", "volume_mm3"]).notna().any(axis=1)
    shown = {
        "frame": table["frame"].astype("Int64") if (table["frame"] != 0).any() else np.nan,
        "region": table["region"],
        "m": with_interval(table, "m"),
        "omega": with_interval(table, "omega"),
        # Without a scale its window is no square, so it cannot be set beside the literature's.
        "moment m, 3 pulses": table["m_moments_3_pulses"].where(is_scaled),
        "m map median": table["m_map_median"],
        "IQR": table["m_map_iqr"],
        **{
            name.replace("_", " "): with_interval(table, name)
            if f"{name}_low" in table
            else _marked(table, name)
            for name in measures_of(table)
            if name not in ("m", "omega")
        },
        **{name: _marked(table, name) for name in table if is_percentile(name)},
        "saturated": _percentages(table["saturated_fraction"]) if has_saturation(table) else np.nan,
        "usable": _percentages(table["usable_fraction"]),
        "SNR (dB)": table["snr_db"],
        "approximate": table.get("approximate", np.nan),
        "area (mm\u00b2)": table.get("area_mm2", np.nan),
        "volume (mm\u00b3)": table.get("volume_mm3", np.nan),
        "no estimate": [as_flags(reason) or np.nan for reason in table["reason"]],
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")
