"""Outlines from ImageJ, labelme and napari, as (row, column) from the centre of the first pixel."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.masks.outlines import Outline, make_box, make_ellipse
from specklestat.io.masks.regions import parse_label
from specklestat.io.tables import Table, read_text

if TYPE_CHECKING:
    from roifile import ImagejRoi

IMAGEJ_ENDINGS = (".roi", ".zip")
NAPARI_COLUMNS = {"index", "shape_type", "axis_0", "axis_1"}
_UNNAMED = re.compile(r"|\d{4,}(-\d+)+|F\d+-.*")  # ImageJ and roifile give such names by default.


def read_imagej(path: Path) -> list[Outline]:
    """Read the closed outlines in one .roi file, or in a set that the ROI Manager saved."""
    from roifile import ROI_TYPE, roiread

    found = roiread(path)
    areas = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    outlines = []
    for roi in found if isinstance(found, list) else [found]:
        if roi.roitype in areas and not roi.text:
            position = roi.position or max(roi.t_position, roi.z_position)  # ImageJ counts from 1.
            label = "" if _UNNAMED.fullmatch(roi.name) else parse_label(roi.name)
            rings = [_convert_pixel_corners(ring) for ring in _read_imagej_rings(roi)]
            outlines.append(Outline(label, rings, position - 1 if position else None))
    return _number_outlines(outlines)


def _read_imagej_rings(roi: "ImagejRoi") -> list[Array]:
    from roifile import ROI_TYPE

    if roi.composite or roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return list(roi.coordinates(multi=True))
    corner = np.array([roi.left, roi.top], float)
    size = np.array([roi.right, roi.bottom]) - corner
    if roi.subpixelrect:
        corner, size = np.array([roi.xd, roi.yd]), np.array([roi.widthd, roi.heightd])
    if roi.roitype == ROI_TYPE.RECT:
        return [make_box(corner, corner + size)]
    return [make_ellipse(corner + size / 2, *np.diag(size / 2))]


def read_labelme(path: Path) -> tuple[list[Outline], tuple[int, int]]:
    """Read the closed outlines in a labelme file, and the shape of the image under them."""
    drawing = json.loads(read_text(path))
    if not (isinstance(drawing, dict) and {"shapes", "imageHeight", "imageWidth"} <= set(drawing)):
        raise InputError(
            "it is not labelme's JSON, with shapes, imageHeight and imageWidth.",
            "Save the corners as a table with the columns line (x), sample (y) and label.",
            "Save the mask as a PNG image.",
        )
    outlines = []
    for shape in drawing["shapes"]:
        kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
        if kind in ("point", "points", "line", "linestrip"):
            continue
        if kind == "circle":
            points = make_ellipse(points[0], *np.eye(2) * np.linalg.norm(points[1] - points[0]))
        elif kind == "rectangle" and len(points) == 2:
            points = make_box(*points)
        elif kind == "mask":
            raise InputError("its painted masks are not supported.", "Export its labels as a PNG.")
        outlines.append(Outline(parse_label(str(shape["label"])), [_convert_pixel_corners(points)]))
    return _number_outlines(outlines), (int(drawing["imageHeight"]), int(drawing["imageWidth"]))


def read_napari(table: Table) -> list[Outline]:
    """Read the closed outlines of a shapes layer that was saved as CSV."""
    axes = [name for name in table.keys if name.startswith("axis_")]
    shapes = defaultdict(list)
    described = zip(table.column("index"), table.column("shape_type"), strict=True)
    for shape, point in zip(described, table.numbers(axes, largest=0), strict=True):
        shapes[shape].append(point)
    outlines = []
    for (_, kind), points in shapes.items():
        corners = np.array(points)[:, -2:]
        if kind == "ellipse":  # napari stores the corners of its bounding box.
            sides = corners[1] - corners[0], corners[2] - corners[1]
            corners = make_ellipse(corners.mean(axis=0), sides[0] / 2, sides[1] / 2)
        if kind in ("polygon", "rectangle", "ellipse"):
            outlines.append(Outline("", [corners], round(points[0][-3]) if len(axes) > 2 else None))
    return _number_outlines(outlines)


def _convert_pixel_corners(points: Array) -> Array:
    """Convert from (x, y) with whole numbers at the corners of pixels."""
    return np.asarray(points, float)[:, ::-1] - 0.5


def _number_outlines(outlines: Iterable[Outline]) -> list[Outline]:
    """Number the unlabelled outlines on each frame, starting after any numbers that are in use."""
    outlines = list(outlines)
    if not outlines:
        raise InputError("it holds no closed outline. Lines and points enclose nothing.")
    taken = max((each.label for each in outlines if isinstance(each.label, int)), default=0)
    counts: Counter[int | None] = Counter()
    for at, each in enumerate(outlines):
        if each.label == "":
            counts[each.frame] += 1
            outlines[at] = replace(each, label=taken + counts[each.frame])
    return outlines
