"""The figures and the summary table of a spectral result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.errors import as_flags
from specklestat.maps.regions.display import format_with_interval
from specklestat.report import charts
from specklestat.report.maps import (
    describe_colours,
    draw_excluded_samples,
    list_drawable_maps,
    list_legend_colours,
    prepare_colours,
)
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

_MISSING = (
    "has too little echo above the noise, holds a vessel or a strong reflector, or lies where the "
    "aperture is cut off"
)
NO_PHANTOM = (
    "There is no phantom, so these measures depend on the scanner, its focus and the depth. "
    "Compare them only at the same settings and depths. Attenuation and backscatter need "
    "`phantom=`."
)
_HEADINGS = {
    "attenuation": "attenuation (dB/cm/MHz)",
    "attenuation_exponent": "attenuation exponent",
    "backscatter": "backscatter (dB over phantom)",
    "backscatter_coefficient": "backscatter (1/(cm sr))",
    "m_relative": "m over phantom's",
    "mean_frequency_scanner": "mean frequency (MHz)",
    "hscan_scanner": "H-scan",
}
_MIN_SPAN = 1.0  # the least range of a colour bar, in its unit, so that a flat map looks flat
_BAND_FRACTION = 0.5  # a frequency is in the band if this much of the region used it
_SPECTRA_PER_ROW = 3


def draw_main_maps(
    result: xr.Dataset, geometry: Geometry, envelope: Array, title: str, regions: Array | None
) -> Figure:
    """Draw the B-mode beside the two main maps."""
    panels = Panels(geometry, 3)
    drawn = [panels.bmode(title, envelope)]
    drawn += [_draw_map(panels, result, name) for name in _main_names(result)]
    if regions is not None:
        for axes in drawn:
            panels.regions(axes, regions)
    panels.footer(list_legend_colours(result))
    return panels.figure


def draw_other_maps(result: xr.Dataset, geometry: Geometry) -> Figure | None:
    """Draw the maps that `draw_main_maps` leaves out, if there are any."""
    names = [name for name in list_drawable_maps(result) if name not in _main_names(result)]
    if not names:
        return None
    panels = Panels.in_rows(geometry, len(names))
    for name in names:
        _draw_map(panels, result, name)
    panels.footer(list_legend_colours(result))
    return panels.figure


def draw_spectra(spectra: Mapping[str, pd.DataFrame], label: str) -> Figure:
    """Plot each region's measured and fitted backscatter against frequency, over its band."""
    columns = min(len(spectra), _SPECTRA_PER_ROW)
    figure, panels = charts.create_chart(columns, -(-len(spectra) // columns), (4.8, 3.4))
    for axes, (title, spectrum) in zip(panels, spectra.items(), strict=False):
        in_band = spectrum["fraction_used"] >= _BAND_FRACTION * spectrum["fraction_used"].max()
        band, rest = spectrum[in_band], spectrum[~in_band]
        edges = band["frequency_mhz"].min(), band["frequency_mhz"].max()
        axes.axvspan(*edges, color="0.92", label="band used: {:.3g} to {:.3g} MHz".format(*edges))
        axes.plot("frequency_mhz", "measured_db", "o", data=band, color="C0", label="measured")
        axes.plot("frequency_mhz", "measured_db", "o", data=rest, color="C0", mfc="none", label="_")
        axes.plot("frequency_mhz", "fitted_db", data=spectrum, color="C3", label="fitted")
        axes.set(title=charts.escape_label(title), xlabel="frequency (MHz)", ylabel=label)
        axes.legend(fontsize=8, framealpha=1)
    for unused in panels[len(spectra) :]:
        unused.remove()
    return figure


def write_caption(subject: str, result: xr.Dataset) -> str:
    """Return a figure's subject, followed by the meaning of its colours."""
    return f"{subject} {describe_colours(result, _MISSING)}".strip()


def _main_names(result: xr.Dataset) -> list[str]:
    return ["attenuation", "backscatter"] if "attenuation" in result else list_drawable_maps(result)


def _draw_map(panels: Panels, result: xr.Dataset, name: str) -> Axes:
    values, scale = prepare_colours(result, name)
    if scale.low is None:
        finite = values[np.isfinite(values)]
        low, high = np.quantile(finite, [0.01, 0.99]) if finite.size else (1, 2)
        margin = 0 if scale.log else max(_MIN_SPAN - (high - low), 0) / 2
        scale = replace(scale, low=low - margin, high=high + margin, extend="both")
    axes = panels.map(result[name].long_name, values, scale)
    draw_excluded_samples(panels, axes, result)
    return axes


def summarise_regions(table: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns of a region table, each with its interval."""
    reasons = table["spectral_reason"].fillna(table["reason"])
    shown = {
        "frame": table["frame"] if table["frame"].any() else np.nan,
        "region": table["region"],
        **{
            text: format_with_interval(table, name)
            for name, text in _HEADINGS.items()
            if name in table
        },
        "no estimate": [as_flags(reason) or np.nan for reason in reasons],
    }
    return pd.DataFrame(shown).dropna(axis=1, how="all")
