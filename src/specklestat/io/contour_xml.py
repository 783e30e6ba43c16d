"""IVUS contours in the XML of echoPlaque and DeepIVUS.

Only sizes, the scale and points are read or written, so no field about a patient passes through.
"""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.read_errors import reading_errors
from specklestat.io.xml_files import parse_xml

Polygons = Mapping[tuple[int, str], Array]  # (x, y) in pixels, by frame number and border
_TYPES = {"lumen": "L", "wall": "V"}


def read_contour_xml(path: Path, shape: tuple[int, int]) -> Polygons:
    """The lumens and walls in a file that was drawn on pictures of this shape."""
    with reading_errors(path):
        if not path.is_file():
            raise InputError(f"there is no file at {path}.")
        root = parse_xml(path)
        if root.tag != "AnalysisState":
            raise InputError("it holds no IVUS contours, whose root element is AnalysisState.")
        drawn_on = tuple(int(root.findtext(f"ImageState/{name}dim") or 0) for name in "YX")
        if all(drawn_on) and drawn_on != shape:
            raise InputError(
                f"it was drawn on pictures of {shape_text(drawn_on)} pixels, but this scan's are "
                f"{shape_text(shape)}."
            )
        shifted = any(float(root.findtext(f"FrameState/{name}offset") or 0) for name in "XY")
        if shifted and root.findtext("FrameState/ImageRelativePoints", "").strip() == "FALSE":
            raise InputError("its points are placed on the screen. Save them image-relative.")
        borders, polygons = {code: name for name, code in _TYPES.items()}, {}
        for frame in root.iter("Fm"):
            for contour in frame.iter("Ctr"):
                points = [(point.text or "").split(",") for point in contour.iter("p")]
                if points and (border := borders.get(contour.findtext("Type", "").strip())):
                    polygons[int(frame.findtext("Num", "")), border] = np.array(points, float)
        if not polygons:
            raise InputError("it holds no contour of a lumen or a vessel.")
        return polygons


def write_contour_xml(
    path: Path,
    polygons: Polygons,
    shape: tuple[int, int, int],
    pixel: tuple[float, float] | None,
) -> None:
    """Write contours for a pullback of (frames, rows, columns), whose pixels are so many mm."""
    root = ElementTree.Element("AnalysisState")
    count, rows, columns = shape
    sizes = {"Xdim": columns, "Ydim": rows, "NumberOfFrames": count}
    _add(root, "ImageState", sizes | {"FirstFrameLoaded": 0, "LastFrameLoaded": count - 1})
    if pixel:
        _add(root, "ImageCalibration", {"XCalibration": pixel[1], "YCalibration": pixel[0]})
    state = _add(root, "FrameState", {"ImageRelativePoints": "TRUE", "Xoffset": 0, "Yoffset": 0})
    for number in range(count):
        frame = _add(state, "Fm", {"Num": number})
        for border, code in _TYPES.items():
            if (number, border) in polygons:
                # Other programs read whole numbers only.
                points = np.rint(polygons[number, border]).astype(int).tolist()
                contour = _add(frame, "Ctr", {"Npts": len(points), "Type": code})
                for x, y in points:
                    ElementTree.SubElement(contour, "p").text = f"{x},{y}"
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _add(
    parent: ElementTree.Element, tag: str, children: Mapping[str, object]
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
