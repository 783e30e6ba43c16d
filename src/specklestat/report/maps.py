"""How the maps of any result are drawn."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.engine import registry
from specklestat.engine.analysis import Output, Scale
from specklestat.report.drawing import Drawing
from specklestat.report.greys import DYNAMIC_RANGE
from specklestat.report.panels import MISSING, NO_ECHO, REFLECTOR, Panels, choose_scale, make_norm
from specklestat.report.style import get_current_style
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import ANALYSIS, read_recorded_analysis

_LEFT_OUT = {"no_echo": ("no usable echo", NO_ECHO), "reflector": ("reflector", REFLECTOR)}
_LEFT_OUT_NOTES = {
    NO_ECHO: "Purple stripes mark regions without usable echo, which were left out.",
    REFLECTOR: "Pink marks isolated reflectors, which were left out.",
}


def describe_variables(result: xr.Dataset) -> dict[str, Output]:
    """Look up how each variable of a result was declared by the analysis that made it.

    A variable from an unknown source, such as a user's own array, is matched by its name alone.
    """
    analyses, described = registry.collect("outputs"), {}
    for name, variable in result.items():
        analysis = variable.attrs.get(ANALYSIS) or read_recorded_analysis(result)
        candidates = [analyses[analysis]] if analysis in analyses else analyses.values()
        declared = (_load_outputs(each).get(str(name)) for each in candidates)
        if output := next(filter(None, declared), None):
            described[str(name)] = output
    return described


def _load_outputs(reference: registry.Reference) -> Mapping[str, Output]:
    outputs = registry.resolve(reference)
    return outputs() if callable(outputs) else outputs


def list_drawable_maps(result: xr.Dataset) -> list[str]:
    """List a result's maps, with the main one first. Probabilities are listed apart."""
    outputs = describe_variables(result)
    return [name for name, each in outputs.items() if each.scale and not each.scale.is_probability]


def list_probabilities(result: xr.Dataset) -> list[str]:
    """List a result's maps of probability."""
    outputs = describe_variables(result)
    names = [name for name, each in outputs.items() if each.scale and each.scale.is_probability]
    return [name for name in names if result[name].dtype.kind == "f"]


def describe_masks(result: xr.Dataset) -> dict[str, Output]:
    """Look up the declarations of a result's masks and labels."""
    outputs = describe_variables(result)
    return {name: each for name, each in outputs.items() if result[name].dtype.kind in "biu"}


def make_map_title(result: xr.Dataset, title: str) -> str:
    """Return a map's title, which says if the result is approximate."""
    return f"{title}, approximate" if Acquisition.of(result).approximate else title


def get_colour_scale(result: xr.Dataset, name: str) -> Scale:
    """Return the colour scale of one of a result's variables."""
    output = describe_variables(result).get(name)
    return (output and output.scale) or Scale(name)


def prepare_colours(result: xr.Dataset, name: str) -> tuple[Array, Scale]:
    """Return a map's values as they are drawn, and the colour scale that fits or was chosen."""
    values, scale = result[name].values * 1.0, get_colour_scale(result, name)
    if name == "omega":
        values = 10 * np.log10(values / np.nanmax(values, initial=0))
        scale = replace(scale, low=-DYNAMIC_RANGE, high=0, log=False)
    scale = choose_scale(scale, values)
    is_main = [name] == list_drawable_maps(result)[:1]
    return values, get_current_style().applied_to(scale) if is_main else scale


def _add_panel(panels: Panels, result: xr.Dataset, name: str, title: str | None = None) -> Axes:
    values, scale = prepare_colours(result, name)
    axes = panels.map(make_map_title(result, title or result[name].long_name), values, scale)
    draw_excluded_samples(panels, axes, result)
    return axes


def draw_main_map(panels: Panels, result: xr.Dataset, method: str = "") -> Axes:
    """Add a panel with the result's main map. Its title names the method, if one is given."""
    name = list_drawable_maps(result)[0]
    return _add_panel(
        panels, result, name, result[name].long_name + (f" ({method})" if method else "")
    )


def draw_overlay(panels: Panels, result: xr.Dataset, envelope: Array) -> Axes:
    """Add a panel with the main map over the B-mode."""
    name, axes = list_drawable_maps(result)[0], panels.bmode("Overlay", envelope, bar=False)
    values, scale = prepare_colours(result, name)
    panels.overlay(axes, values, cmap=scale.colours, norm=make_norm(scale))
    panels.key(draw_excluded_samples(panels, axes, result))
    return axes


def draw_excluded_samples(panels: Drawing, axes: Axes, result: xr.Dataset) -> dict[str, str]:
    """Paint the samples that were left out, and return their entries for a legend."""
    key = {}
    for name, (label, colour) in _LEFT_OUT.items():
        if name in result and result[name].any():
            paint = panels.hatch if colour == NO_ECHO else panels.shade
            paint(axes, result[name].values, colour)
            key[label] = colour
    return key


def draw_other_maps(result: xr.Dataset, geometry: Geometry) -> Figure | None:
    """Draw the result's other maps, if it has any."""
    names = list_drawable_maps(result)[1:]
    if not names:
        return None
    panels = Panels.in_rows(geometry, len(names))
    for name in names:
        _add_panel(panels, result, name)
    panels.footer(list_legend_colours(result))
    return panels.figure


def write_main_caption(result: xr.Dataset) -> str:
    """Write the caption of the main figure."""
    scale = "An m under 1 is pre-Rayleigh, and one over 1 post-Rayleigh. " if "m" in result else ""
    return (scale + describe_colours(result)).strip() or "The map, beside the B-mode and over it."


def describe_colours(result: xr.Dataset, missing: str = "has no estimate") -> str:
    """Explain any colours in a result's maps that are not on a colour bar."""
    notes = _LEFT_OUT_NOTES | {MISSING: f"Light grey {missing}."}
    return " ".join(notes[colour] for colour in list_legend_colours(result).values())


def list_legend_colours(result: xr.Dataset) -> dict[str, str]:
    """List the colours that are not on a colour bar, as the entries of a legend."""
    key, unexplained = {}, result[list_drawable_maps(result)[0]].isnull()
    for name, (label, colour) in _LEFT_OUT.items():
        if name in result and result[name].any():
            key[label] = colour
            unexplained &= ~result[name]
    return key | {"no estimate": MISSING} if unexplained.any() else key
