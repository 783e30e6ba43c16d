"""Scans and results as napari layers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from uuid import uuid4

import dask.array as da
import napari
import numpy as np
import xarray as xr
from matplotlib import colormaps, colors
from napari.utils.colormaps import CyclicLabelColormap

from specklestat.core.arrays import Array, subsample
from specklestat.engine.registry import LabelLayer, collect
from specklestat.report import maps
from specklestat.report.panels import REFLECTOR, choose_scale, make_norm
from specklestat.scan.model import FRAME, frame_at
from specklestat.toolkit.widgets.open_scan import OpenScan

# The keys of a layer's metadata.
OWNER = "specklestat"  # The scan that the layer belongs to.
NAMES = "names"  # The names of its labels.
BEHIND = "hidden behind another scan"  # It is shown again when its scan comes to the front.
_LOOK = "name and limits as given"  # This distinguishes our colours from those that the user chose.
# The roles of the layers that belong to no subject. A filtered scan is shown over its B-mode.
BMODE, FILTERED, MAP, REFLECTORS, REGIONS = "bmode", "filtered", "map", "reflectors", "regions"
LayerData = tuple[Any, dict[str, Any], str]
_REGION_LAYER = LabelLayer(
    ["#19e65a", "#00d0ff", "#2962ff", "#00897b", "#c6ff00", "#b9f6ca"], editable=True
)
_OTHER_LAYER = LabelLayer(["#ffab00"])
_NO_CLASS = "#8a6fa8"  # The colour of a label that is none of a layer's classes.
_MOST_JUDGED = 10**6  # This many samples of a map decide its colour limits.
_COLOUR_STEPS = 64
_KEPT_BYTES = 500e6  # Drawn frames are cached, because a cut across a stack needs all of them.


def list_label_kinds() -> dict[str, LabelLayer]:
    """List the kinds of labels layer, by their roles."""
    return {REGIONS: _REGION_LAYER} | collect("layers")


def get_label_kind(role: str) -> LabelLayer:
    """Return the description of a role's labels. Those of an unregistered role are only shown."""
    return list_label_kinds().get(role, _OTHER_LAYER)


def list_layers(
    viewer: napari.Viewer, role: str | None = None, opened: OpenScan | None = None
) -> list[Any]:
    """List our layers from the lowest up: all of them, or those of one role or one scan."""
    return [
        layer
        for layer in viewer.layers
        if OWNER in layer.metadata
        and role in (None, layer.metadata["role"])
        and opened in (None, layer.metadata[OWNER])
    ]


def list_open_scans(viewer: napari.Viewer) -> list[OpenScan]:
    """List the scans that have layers.

    The selected one is first, and the rest follow from the top.
    """
    ours = list_layers(viewer)[::-1]
    selected = [layer for layer in ours if layer in viewer.layers.selection]
    return list(dict.fromkeys(layer.metadata[OWNER] for layer in selected + ours))


def _draw_lazily(draw: Callable[[int], Array], count: int | None) -> Any:
    """Return a single frame, or a stack of `count` frames that are each drawn when first shown."""
    first = draw(0)
    if count is None:
        return first
    kept = lru_cache(int(_KEPT_BYTES / first.nbytes))(draw)
    return da.map_blocks(
        lambda block_id: kept(block_id[0])[None],
        chunks=((1,) * count, *((length,) for length in first.shape)),
        meta=np.empty((0, 0, 0), first.dtype),
        name=f"frames-{uuid4()}",
    )


def create_scan_layers(opened: OpenScan) -> list[LayerData]:
    """Create a scan's layers: its B-mode, which is read a frame at a time, and empty labels."""
    grey = _draw_lazily(opened.bmode, opened.scan.sizes.get(FRAME))
    geometry = opened.grid.geometry.name
    painted = [
        REGIONS,
        *(role for role, kind in list_label_kinds().items() if kind.geometry == geometry),
    ]
    return [
        _create_grey_layer(opened, grey, opened.name, BMODE),
        *(create_labels_layer(opened, opened.blank(), role) for role in painted),
    ]


def create_filtered_layer(opened: OpenScan, filtered: xr.DataArray) -> LayerData:
    """Create the layer of a filtered frame or stack, on the grey scale of the B-mode."""

    def draw(position: int) -> Array:
        return opened.grid.convert_grey(
            opened.greys.of_detected(frame_at(filtered, position).values)
        )

    grey = _draw_lazily(draw, filtered.sizes.get(FRAME))
    return _create_grey_layer(opened, grey, str(filtered.name), FILTERED)


def _create_grey_layer(opened: OpenScan, grey: Array, name: str, role: str) -> LayerData:
    look = {"name": name, "contrast_limits": (0, 255), "interpolation2d": "linear"}
    return _create_image_layer(opened, grey, role, look)


def _create_image_layer(
    opened: OpenScan, values: Array, role: str, look: dict[str, Any]
) -> LayerData:
    place = make_layer_options(opened, values.ndim, role)
    place["metadata"][_LOOK] = look["name"], look["contrast_limits"]
    return values, look | place | {"rgb": False}, "image"


def can_refill(layer: Any, new: LayerData) -> bool:
    """Whether an image layer can show this data in place of what it holds."""
    values, options, _ = new
    is_alike = all(layer.metadata[key] == options["metadata"][key] for key in (OWNER, "role"))
    return is_alike and layer.data.shape == values.shape


def refill(layer: Any, new: LayerData) -> None:
    """Show other values in a layer. The user's colours stay while it shows the same quantity."""
    layer.data, options, _ = new
    if layer.metadata[_LOOK] != (look := options["metadata"][_LOOK]):
        layer.metadata[_LOOK], layer.contrast_limits_range = look, options["contrast_limits"]
        for name in options.keys() & {"name", "colormap", "contrast_limits", "rendering"}:
            setattr(layer, name, options[name])
    layer.visible = True


def make_layer_options(opened: OpenScan, dimensions: int, role: str) -> dict[str, Any]:
    """Return the options that place a layer on its scan, and that mark it as ours."""
    return opened.grid.placement(dimensions) | {"metadata": {OWNER: opened, "role": role}}


def create_labels_layer(opened: OpenScan, labels: Array, role: str) -> LayerData:
    """Create a labels layer in the colours of its role."""
    kind = get_label_kind(role)
    opacity = 0.45 if kind.editable else 1.0
    options = {"name": role, "opacity": opacity, "colormap": _label_colours(role)}
    options |= (place := make_layer_options(opened, labels.ndim, role))
    place["metadata"][NAMES] = {label: name for label, (name, _) in (kind.classes or {}).items()}
    return labels, options, "labels"


def _label_colours(role: str) -> Any:
    kind = get_label_kind(role)
    if kind.classes:
        colours = {label: colour for label, (_, colour) in kind.classes.items()}
        return {0: "transparent", None: _NO_CLASS, **colours}
    return CyclicLabelColormap(colors=["transparent", *kind.colours])


def adopt(layer: Any, opened: OpenScan) -> None:
    """Treat a labels layer that napari's own button made over a scan as that scan's regions."""
    place = opened.grid.placement(len(opened.shape))
    if OWNER in layer.metadata or layer.data.shape != opened.shape:
        return
    if np.allclose([layer.scale, layer.translate], [place["scale"], place["translate"]]):
        layer.metadata.update({OWNER: opened, "role": REGIONS, NAMES: {}})
        layer.colormap = _label_colours(REGIONS)


def list_variables(result: xr.Dataset) -> list[str]:
    """List the maps of a result that can be shown, with the main one first."""
    return maps.list_drawable_maps(result) or maps.list_probabilities(result)


def _convert_variable(opened: OpenScan, variable: xr.DataArray) -> Any:
    """Convert a variable of a result, for one frame or for all, to the viewer's grid."""

    def draw(position: int) -> Array:
        values = frame_at(variable, position).values
        kept = np.result_type(values, np.float32)  # Omega may need double precision.
        return opened.grid.shown(values.astype(kept)).astype(kept, copy=False)

    return _draw_lazily(draw, variable.sizes.get(FRAME))


def create_reflector_layer(opened: OpenScan, result: xr.Dataset) -> LayerData:
    """Create the layer of the isolated reflectors that a map left out."""
    marks = _convert_variable(opened, result["reflector"])
    paint = {
        "colors": colors.to_rgba_array([REFLECTOR] * 2, [0, 1]),
        "name": "specklestat reflectors",
    }
    look = {"name": REFLECTORS, "colormap": paint, "contrast_limits": (0, 1), "opacity": 0.7}
    return _create_image_layer(opened, marks, REFLECTORS, look)


def create_map_layer(opened: OpenScan, result: xr.Dataset, name: str) -> LayerData:
    """Create the layer of one map, in its own units and in the colours of the reports."""
    sample = subsample(result[name].values.ravel(), _MOST_JUDGED)
    title = result[name].attrs.get("long_name", name)  # Results of format 1 have none.
    style = choose_scale(maps.get_colour_scale(result, name), sample)
    norm: Any = make_norm(style)
    norm.autoscale_None(sample[np.isfinite(sample)] if np.isfinite(sample).any() else [1])
    if norm.vmin == norm.vmax:
        norm = colors.Normalize(norm.vmin - 1, norm.vmax + 1)
    shares = np.linspace(0, 1, _COLOUR_STEPS)
    levels = np.asarray(norm.inverse(shares))
    scale = {
        "colors": colormaps.get_cmap(style.colours)(shares),
        "controls": (levels - levels[0]) / np.ptp(levels),
        "name": f"specklestat {name}",
    }
    look = {
        "name": maps.make_map_title(result, title),
        "colormap": scale,
        "contrast_limits": (levels[0], levels[-1]),
        "rendering": "minip" if name == "m" else "mip",  # In 3D, lesions have a low m.
        "opacity": 0.6,
    }
    return _create_image_layer(opened, _convert_variable(opened, result[name]), MAP, look)
