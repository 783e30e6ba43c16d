"""Regions that are given by coordinates: polygons in samples or millimetres, and boxes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import parse_pair
from specklestat.io.masks.alignment import is_crop
from specklestat.io.masks.outlines import Canvas, Outline
from specklestat.io.masks.regions import parse_label
from specklestat.io.tables import Table
from specklestat.scan.geometry import Geometry, find_numbering
from specklestat.scan.model import DEPTH, FRAME, LINE, label_axes

_COORDINATES = {"samples": ["sample", "line"], "mm": ["x_mm", "z_mm"]}
# The first of these columns that a table has gives the labels.
_LABELS = (
    *("label", "region", "roi", "name", "class", "tissue", "structure", "lesion", "segment"),
    *("polygon", "contour", "outline", "shape", "object", "id"),
)

Sides = Mapping[str, Pair]  # It holds the limits of "x_mm", of "z_mm" or of both.
_NUMBER = r"\s*([-+]?\d+(?:\.\d+)?)\s*(?:mm)?\s*"
_SIDE = re.compile(rf"([xz])\s*={_NUMBER}\.\.{_NUMBER}[,;\s]*", re.IGNORECASE)
_EXAMPLE = "x=-10..10mm,z=30..60mm"


def polygon_mask(scan: ArrayLike, points: ArrayLike, *, units: str = "samples") -> Array:
    """Return a mask of the samples of a frame that lie inside a polygon.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
    points : array_like
        Corners as (sample, line) counted from 0 in the uncropped scan, or as (x, z) on the axes of
        the figures. For IVUS without `fs`, those axes are in samples.
    units : {"samples", "mm"}

    Returns
    -------
    numpy.ndarray
        Booleans, as (depth, line).

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> box = polygon_mask(scan, [(0, 40), (10, 40), (10, 50), (0, 50)], units="mm")
    >>> round(sst.region_statistics(scan, box).area_mm2.item(), -1)
    100.0
    """
    check_option("units", units, _COORDINATES)
    return _make_canvas(label_axes(scan), units).inside(np.asarray(points, float))


def _make_canvas(scan: xr.DataArray, units: str) -> Canvas:
    geometry = Geometry.of(scan)
    if units == "mm":
        if not geometry.proportioned:
            raise InputError("A polygon in mm needs the scan's scale.", f"Give {geometry.lacking}.")
        places = np.stack(geometry.positions(*np.indices(geometry.shape)), axis=-1)
        return Canvas(places, geometry.sample_areas()[:, None], is_crop(scan))
    numbers = []
    for dim in (DEPTH, LINE):
        first, stride = find_numbering(scan, dim)
        numbers.append(first + stride * np.arange(scan.sizes[dim]))
    return Canvas(np.stack(np.meshgrid(*numbers, indexing="ij"), axis=-1), is_crop=is_crop(scan))


def is_header(keys: list[str]) -> bool:
    """Tell whether these column names describe corners."""
    return any(set(pair) <= set(keys) for pair in _COORDINATES.values())


def read_outlines(table: Table, scan: xr.DataArray) -> tuple[list[Outline], Canvas]:
    """Return the polygons in a table of corners, and the canvas to rasterise them on."""
    units = "mm" if set(_COORDINATES["mm"]) <= set(table.keys) else "samples"
    canvas = _make_canvas(scan, units)
    corners = table.numbers(_COORDINATES[units], largest=1.5 * canvas.places.max())
    others = [key for key in table.keys if key not in (FRAME, *_COORDINATES[units])]
    named = [key for key in others if key.removesuffix("_id").removesuffix("_name") in _LABELS]
    named = [key for key in named if key == "label" or not _numbers_corners(table.column(key))]
    label = min(named, key=lambda key: _LABELS.index(key.partition("_")[0]), default=None)
    parts = [key for key in others if key == "part" or _tells_apart(table.column(key))]
    parts = [key for key in parts if key != label]
    if label is None and parts and "part" not in parts:
        raise InputError(
            f"its column {parts[0]} tells several polygons apart.",
            "Name that column label.",
            "Name it frame, if it counts frames from 0.",
            "Name it part, if the polygons form one region.",
        )

    rows: dict[tuple[int | str, int | None, tuple[str, ...]], list[int]] = defaultdict(list)
    columns = {key: table.column(key) for key in table.keys}
    for at in range(len(corners)):
        frame = _parse_frame_number(columns[FRAME][at]) if FRAME in columns else None
        name = parse_label(columns[label][at]) if label else 1
        rows[name, frame, tuple(columns[key][at] for key in parts)].append(at)
    outlines = [
        Outline(name, [ring], frame)
        for (name, frame, _), chosen in rows.items()
        for run in _split_runs(chosen)
        for ring in _split_rings(corners[run])
    ]
    return outlines, canvas


def _numbers_corners(cells: list[str]) -> bool:
    """Tell whether a column such as id is blank or numbers the corners, and not the polygons."""
    return 3 * len(set(cells)) > len(cells) + 2 or not any(cells)


def _tells_apart(cells: list[str]) -> bool:
    """Tell whether a column has several values, each on enough consecutive rows for a polygon."""
    return len(set(cells)) > 1 and all(len(list(run)) >= 3 for _, run in groupby(cells))


def _split_runs(rows: list[int]) -> list[Array]:
    """Split a label's rows into one consecutive run per polygon, unless they are shuffled."""
    runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) > 1) + 1)
    return runs if min(map(len, runs)) >= 3 else [np.array(rows)]


def _split_rings(corners: Array) -> list[Array]:
    """Split corners into rings. A ring ends where it returns to its first corner."""
    returns = 3 + np.flatnonzero(np.all(corners[3:-3] == corners[0], axis=1))
    if not len(returns):
        return [corners]
    return [corners[: returns[0]], *_split_rings(corners[returns[0] + 1 :])]


def _parse_frame_number(cell: str) -> int:
    number = parse_label(cell) if cell else ""
    if not isinstance(number, int):
        raise InputError(f"its column frame holds {cell!r}, which is not a whole number from 0.")
    return number


def parse_box(text: str) -> Sides | None:
    """Parse a box such as "x=-10..10mm,z=30..60mm". Return None if the text names a file."""
    if not re.match(r"[xz]\s*=[^a-z]", text, re.IGNORECASE) or re.search(r"\.[a-zA-Z]\w*$", text):
        return None
    found = _SIDE.findall(text)
    sides = {f"{axis.lower()}_mm": (float(low), float(high)) for axis, low, high in found}
    if _SIDE.sub("", text) or len(sides) < len(found):
        raise InputError(f"A box is written as {_EXAMPLE}; got {text!r}.")
    return sides


def rasterise_box(sides: Sides, scan: xr.DataArray) -> Array:
    """Return 1 for the samples that lie in the box, in the scan's true geometry."""
    if not sides or sides.keys() - {"x_mm", "z_mm"}:
        raise InputError(f"A box has the limits x_mm, z_mm or both; got {dict(sides)}.")
    geometry = Geometry.of(scan)
    if not geometry.calibrated:
        raise InputError(
            "A box in millimetres needs the scan's scale.", f"Give {geometry.lacking}."
        )
    places = dict(
        zip(("x_mm", "z_mm"), geometry.positions(*np.indices(geometry.shape)), strict=True)
    )
    inside = np.ones(geometry.shape, bool)
    for name, limits in sides.items():
        low, high = sorted(parse_pair(name, limits))
        inside &= (low <= places[name]) & (places[name] <= high)
    if not inside.any():
        spans = (f"{n[0]}={each.min():.1f}..{each.max():.1f}mm" for n, each in places.items())
        raise InputError(f"The box holds no sample of the scan, which spans {','.join(spans)}.")
    return inside.astype(np.uint8)
