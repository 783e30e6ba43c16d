"""Drawing any scan or result on a user's own matplotlib axes."""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, check_option, shape_text
from specklestat.engine.analysis import Scale
from specklestat.engine.registry import Classes
from specklestat.report import maps
from specklestat.report.drawing import Drawing, add_colour_bar, add_key
from specklestat.report.greys import ECHO, to_display_decibels
from specklestat.report.panels import MISSING, make_norm
from specklestat.report.style import FigureStyle
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE, as_scan, label_axes
from specklestat.signal.annotations import blank_annotations
from specklestat.signal.detection import envelope

_PIXELS = 1200  # This many pixels along the longer side give 4 inches at 300 dots per inch.
_ECHOES = ("scan", "envelope", "despeckled")
_USER_OUTLINE = "white"


def plot(
    data: xr.Dataset | ArrayLike,
    variable: str | None = None,
    *,
    over: ArrayLike | None = None,
    outlines: ArrayLike | bool = True,
    frame: int = 0,
    clim: Pair | None = None,
    cmap: str | Colormap | None = None,
    alpha: float = 0.5,
    colorbar: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a scan, a result or one map, in true geometry where that is known.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or array_like
        A result, one of its maps, a scan, or an image from `scan_convert`. RF, IQ and envelopes
        are drawn in dB below their brightest echo. A plain array is a scan, unless it lies `over`
        one.
    variable : str, optional
        Which of a result's maps. By default its main one; but over a scan, a result that has
        lesions or contours shows only their outlines.
    over : xarray.DataArray or array_like, optional
        The scan, whose B-mode goes underneath.
    outlines : array_like or bool
        A mask or labels to outline, beside the result's own lesions, liver, contours or changed
        zone. False draws none.
    frame : int
        The position in a stack, from 0.
    clim : (low, high), optional
        Colour limits, in the unit of the colour bar. By default those of the reports.
    cmap : str or matplotlib.colors.Colormap, optional
    alpha : float
        The opacity of a map over a scan.
    colorbar : bool
    ax : matplotlib.axes.Axes, optional
        By default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        In mm if the scale is known: x from the middle of the probe, and depth from its face.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> axes = plot(sst.nakagami(scan), over=scan, outlines=truth["labels"], clim=(0.6, 1.1))
    >>> axes.get_xlabel()
    'lateral (mm)'
    >>> axes.figure.savefig("m.pdf")
    """
    style = FigureStyle.given(clim=clim, cmap=cmap)
    if not 0 <= alpha <= 1:
        raise InputError(f"`alpha=` must be from 0 to 1; got {alpha}.")
    whole = data if isinstance(data, xr.Dataset) else _as_result(data, is_map=over is not None)
    result = _select_frame(whole, frame)
    name = _choose_variable(result, variable, over_scan=over is not None)
    scan = (
        None
        if over is None
        else _select_matching_frame(_as_result(over, is_map=False), result, frame)
    )
    user_outlines = (
        None
        if isinstance(outlines, bool)
        else _select_matching_frame(label_axes(outlines), result, frame)
    )
    geometry = _find_common_geometry(result, scan, user_outlines)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    drawing = _ConvertedDrawing(data) if _is_converted(data) else Drawing(geometry, _PIXELS)
    if scan is not None:
        under = style if name is None else FigureStyle()
        image, scale = _draw_echo(drawing, ax, scan[_choose_variable(scan, None)], under)
    if name in _ECHOES:
        image, scale = _draw_echo(drawing, ax, result[name], style)
    elif name and (classes := _list_class_maps(result).get(name)):
        ax.set_facecolor(MISSING)  # A class may be white.
        _draw_classes(drawing, ax, result[name].values, classes, 1 if scan is None else alpha)
        colorbar = False
    elif name is not None:
        image, scale = _draw_map(drawing, ax, result, name, style, None if scan is None else alpha)
    if outlines is not False:
        _draw_outlines(drawing, ax, result, user_outlines)
    across, down = drawing.axis_labels()
    ax.set(xlabel=across, ylabel=down)
    if colorbar:
        add_colour_bar(image, scale, ax=ax, shrink=0.8)
    return ax


class _ConvertedDrawing(Drawing):
    """The drawing of an image from `scan_convert`, whose coordinates place its pixels."""

    def __init__(self, image: xr.DataArray) -> None:
        z, x = image["z"].values, image["x"].values
        pixel = max(np.ptp(each) / max(len(each) - 1, 1) for each in (z, x)) or 1.0
        geometry = Geometry(
            (len(z), len(x)),
            spacing=pixel,
            start=z[0],
            line_step=pixel,
            first_line=x[0] / pixel,
            radius=0.0,
        )
        super().__init__(geometry, _PIXELS)
        self.unit = image["x"].attrs.get("units")

    def axis_labels(self) -> tuple[str, str]:
        return (f"x ({self.unit})", f"z ({self.unit})") if self.unit else ("x", "z")

    def shade(self, axes: Axes, where: Array, colour: str, alpha: float = 1.0) -> None:
        """Paint nothing, because missing samples look the same as the area outside the scan."""


def _is_converted(data: object) -> TypeGuard[xr.DataArray]:
    return isinstance(data, xr.DataArray) and data.dims[-2:] == ("z", "x")


def _as_result(data: ArrayLike, *, is_map: bool) -> xr.Dataset:
    """Wrap one array as a result with one variable. A scan is called "scan"."""
    if _is_converted(data):
        data = data.drop_vars(["z", "x"]).rename(z=DEPTH, x=LINE)
    array = label_axes(data)
    known, name = Acquisition.of(array), str(array.name or "map")
    is_named_map = array.name is not None and name not in _ECHOES
    if known.kind or not (is_map or is_named_map or known.processed or array.dtype == bool):
        kind = known.kind or ("bmode" if array.dtype == np.uint8 else None)
        array, name = (array if known.kind else as_scan(array, kind=kind)), "scan"
    elif name in _ECHOES:
        name = "map"
    return array.to_dataset(name=name, promote_attrs=True)


def _select_frame(data: Any, position: int) -> Any:
    """Select a frame by its position. Data without frames hold for every frame."""
    if FRAME not in data.dims:
        return data
    if position not in range(-data.sizes[FRAME], data.sizes[FRAME]):
        raise InputError(f"`frame=` must be from 0 to {data.sizes[FRAME] - 1}; got {position}.")
    return data.isel({FRAME: position})


def _select_matching_frame(other: Any, result: xr.Dataset, position: int) -> Any:
    """Select the frame with the result's own number, since a result may cover part of a stack."""
    if FRAME in other.dims and FRAME in result.coords:
        if (number := result[FRAME].item()) not in other[FRAME]:
            raise InputError(f"Frame {number} is drawn, but the scan or the outlines lack it.")
        return other.sel({FRAME: number})
    return _select_frame(other, position)


def _choose_variable(
    result: xr.Dataset, variable: str | None, *, over_scan: bool = False
) -> str | None:
    """Choose the variable to draw. Return None if only outlines are to be drawn over the scan."""
    names = [str(name) for name, each in result.items() if set(each.dims) == {DEPTH, LINE}]
    if not names:
        raise InputError("This result holds no map.")
    if variable is not None:
        check_option("variable", variable, names)
        return variable
    if class_maps := _list_class_maps(result):
        return next(iter(class_maps))
    masks = maps.describe_masks(result).values()
    if over_scan and any(each.is_main for each in masks):
        return None
    return (maps.list_drawable_maps(result) or names)[0]


def _list_class_maps(result: xr.Dataset) -> dict[str, Classes]:
    """List the variables whose labels are named classes, such as tissues."""
    return {
        name: each.classes for name, each in maps.describe_masks(result).items() if each.classes
    }


def _find_common_geometry(
    result: xr.Dataset, scan: xr.Dataset | None, user_outlines: xr.DataArray | None
) -> Geometry:
    """Check that all inputs share one grid, and return the geometry that has a scale."""
    geometry = Geometry.of(result)
    for name, other in (("over", scan), ("outlines", user_outlines)):
        shape = geometry.shape if other is None else (other.sizes[DEPTH], other.sizes[LINE])
        if shape != geometry.shape:
            raise InputError(
                f"`{name}=` has {shape_text(shape)} samples, but what is drawn has "
                f"{shape_text(geometry.shape)}.",
                "Give both on one grid.",
            )
    return geometry if scan is None or geometry.proportioned else Geometry.of(scan)


def _draw_echo(
    drawing: Drawing, axes: Axes, scan: xr.DataArray, style: FigureStyle
) -> tuple[AxesImage, Scale]:
    kind, values = Acquisition.of(scan).kind, scan.transpose(DEPTH, LINE).values
    if kind == "bmode":
        values = blank_annotations(values, Acquisition.of(scan))
        scale = Scale("grey level", colours="gray")
    else:
        values = to_display_decibels(envelope(scan).values if kind in ("rf", "iq") else values)
        scale = ECHO
    scale = style.applied_to(scale)
    return drawing.draw(axes, values, cmap=scale.colours, norm=make_norm(scale)), scale


def _draw_map(
    drawing: Drawing,
    axes: Axes,
    result: xr.Dataset,
    name: str,
    style: FigureStyle,
    alpha: float | None,
) -> tuple[AxesImage, Scale]:
    """Draw one map. With an `alpha`, a scan shows through it and wherever it has no value."""
    values, scale = maps.prepare_colours(result.transpose(..., DEPTH, LINE), name)
    if result[name].dtype.kind in "biu":
        scale = replace(scale, nearest=True)
        values = np.where(values, values, np.nan if alpha else 0)
    if alpha is None:
        drawing.shade(axes, ~np.isfinite(values), MISSING)
    scale = style.applied_to(scale)
    colours: Any = {"cmap": scale.colours, "norm": make_norm(scale), "alpha": alpha}
    image = drawing.draw(axes, values, scale.nearest, **colours)
    if alpha is None and result[name].dtype.kind == "f":
        maps.draw_excluded_samples(drawing, axes, result)
    title = maps.make_map_title(result, result[name].attrs.get("long_name", ""))
    axes.set_title(title.lstrip(", "), parse_math=False)
    return image, scale


def _draw_classes(
    drawing: Drawing, axes: Axes, labels: Array, classes: Classes, alpha: float
) -> None:
    for label, (_, colour) in classes.items():
        drawing.shade(axes, labels == label, colour, alpha)
    add_key(axes, dict(classes.values()))


def _draw_outlines(
    drawing: Drawing, axes: Axes, result: xr.Dataset, user_outlines: xr.DataArray | None
) -> None:
    outputs = maps.describe_masks(result)
    masks = [(result[name].values, each.outline) for name, each in outputs.items() if each.outline]
    if user_outlines is not None:
        masks.append((np.nan_to_num(user_outlines.values), _USER_OUTLINE))
    for labels, colour in masks:
        for label in np.unique(labels[labels != 0]):
            drawing.outline(axes, labels == label, colour)
