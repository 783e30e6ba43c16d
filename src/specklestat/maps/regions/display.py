"""Formatting of the table of regions for reports and the terminal."""

import numpy as np
import pandas as pd

from specklestat.core.errors import as_flags
from specklestat.maps.models import map_outputs
from specklestat.maps.regions.summaries import is_percentile
from specklestat.maps.regions.table import list_median_columns
from specklestat.report.document import format_cell
from specklestat.stats.homodyned import AT_BOUND, MAX_ALPHA

REGION_NOTE = (
    "The 95% confidence intervals allow for correlated speckle. Smooth gain and brightness edges "
    "do not lower m, but they do lower the conventional m from windows of 3 pulse lengths. Where "
    "an SNR is given, m and omega are corrected for noise. Elsewhere, any noise moves m towards 1. "
    "Omega is uncalibrated, in the scan's own units. The file regions.csv has every column."
)
SATURATION_NOTE = (
    f"An alpha of {MAX_ALPHA:g}+ is a bound and not an estimate: such speckle cannot be "
    "distinguished from that of infinitely many scatterers. Report the interval's lower end. "
    "Saturated is the fraction of the map in which alpha is at its upper bound, which is "
    f"{MAX_ALPHA:g} or the value of the K distribution."
)


def format_with_interval(table: pd.DataFrame, name: str) -> list[str]:
    """Format a column as 'value (low to high)'."""
    ends = [_mark_bounds(table, column) for column in (name, f"{name}_low", f"{name}_high")]
    return [
        "{} ({} to {})".format(*map(format_cell, triple)) if is_known else format_cell(None)
        for is_known, *triple in zip(table[name].notna(), *ends, strict=True)
    ]


def is_at_bound(alpha: pd.Series) -> pd.Series:
    """Return which values of the homodyned-K alpha are at its upper bound."""
    return alpha.astype(float) >= AT_BOUND


def _mark_bounds(table: pd.DataFrame, column: str) -> pd.Series:
    """Return a numeric column, in which an alpha at its bound is shown with a plus sign."""
    values = table[column].astype(float)
    if not column.startswith("alpha"):
        return values
    return values.astype(object).mask(is_at_bound(values), f"{MAX_ALPHA:g}+")


def _format_percentages(fractions: pd.Series) -> pd.Series:
    return fractions.map("{:.0%}".format, na_action="ignore")


def list_estimates(table: pd.DataFrame) -> dict[str, str]:
    """Return the titles of a table's estimates by column, those with intervals first."""
    outputs = map_outputs()
    own = {name: each.long_name for name, each in outputs.items() if f"{name}_low" in table}
    medians = {
        column: f"{outputs[name].long_name}, median"
        for column, name in list_median_columns().items()
        if column in table and name not in own
    }
    return own | medians


def has_saturation(table: pd.DataFrame) -> bool:
    """Return whether a table of regions needs `SATURATION_NOTE`."""
    return "saturated_fraction" in table


def format_region_table(table: pd.DataFrame) -> pd.DataFrame:
    """Select and format the most important columns of the region statistics."""
    shown = {
        "frame": table["frame"].astype("Int64") if (table["frame"] != 0).any() else np.nan,
        "region": table["region"],
        "m": format_with_interval(table, "m"),
        "omega": format_with_interval(table, "omega"),
        "moment m, 3 pulses": table["m_moments_3_pulses"],
        "m map median": table["m_map_median"],
        "IQR": table["m_map_iqr"],
        **{
            name.replace("_", " "): format_with_interval(table, name)
            if f"{name}_low" in table
            else _mark_bounds(table, name)
            for name in list_estimates(table)
            if name not in ("m", "omega")
        },
        **{name: _mark_bounds(table, name) for name in table if is_percentile(name)},
        "saturated": _format_percentages(table["saturated_fraction"])
        if has_saturation(table)
        else np.nan,
        "usable": _format_percentages(table["usable_fraction"]),
        "SNR (dB)": table["snr_db"],
        "approximate": table.get("approximate", np.nan),
        "area (mm\u00b2)": table.get("area_mm2", np.nan),
        "volume (mm\u00b3)": table.get("volume_mm3", np.nan),
        "no estimate": [as_flags(reason) or np.nan for reason in table["reason"]],
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")
