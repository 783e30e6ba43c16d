"""The table of regions as reports and commands show it."""

import numpy as np
import pandas as pd

from specklestat.core.errors import as_flags
from specklestat.maps.models import map_outputs
from specklestat.maps.regions.summaries import is_percentile
from specklestat.maps.regions.table import median_columns
from specklestat.report.document import cell_text
from specklestat.stats.homodyned import AT_BOUND, MAX_ALPHA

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
