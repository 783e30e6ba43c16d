"""The figure that sets the methods of Nakagami imaging side by side."""

import xarray as xr
from matplotlib.figure import Figure

from specklestat.maps.methods import METHOD_NAMES
from specklestat.maps.nakagami import M_SCALE
from specklestat.report.maps import left_out
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

METHODS_SCALE = M_SCALE.wider or M_SCALE  # one for all methods, and wide enough for the noisiest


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
