"""IVUS contours in the XML format of echoPlaque and DeepIVUS.

Only sizes, the scale, points and our own annotations are read or written, so no field about a
patient passes through. The annotations are XML attributes, which the other programs ignore.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import require_version
from specklestat.io.xml_files import parse_xml

FORMAT_VERSION = 2  # Version 1, which 0.2.0 wrote, has no annotations and no version number.
_TYPES = {"lumen": "L", "wall": "V", "stent": "S"}
_REVIEW_TAG, _CHECKSUM = "SpecklestatReview", "checksum"
Annotations = Mapping[str, str]


@dataclass(frozen=True)
class XmlContour:
    """One contour of a file."""

    points: Array  # (x, y) in pixels
    hand_drawn: bool = True
    annotations: Annotations = field(default_factory=dict)


@dataclass(frozen=True)
class ContourFile:
    """The contents of a file. A size or a scale of 0 is unknown."""

    shape: tuple[int, ...]  # frames, rows and columns
    pixel: tuple[float, ...]  # height and width, in mm
    contours: Mapping[tuple[int, str], XmlContour]  # by the frame's number and the border
    frame_annotations: Mapping[int, Annotations]
    annotations: Annotations  # of the whole pullback; empty in another program's file
    speed: float = 0.0  # of the pullback, in mm/s; it is written but not read


def read_contour_xml(path: Path) -> ContourFile:
    """Read the contours of the lumen, the wall and the stent."""
    with explain_read_errors(path):
        if not path.is_file():
            raise InputError(f"there is no file at {path}.")
        root = parse_xml(path)
        if root.tag != "AnalysisState":
            raise InputError("it holds no IVUS contours, whose root element is AnalysisState.")
        shifted = any(_read_number(root, f"FrameState/{axis}offset") for axis in "XY")
        if shifted and root.findtext("FrameState/ImageRelativePoints", "").strip() == "FALSE":
            raise InputError("its points are relative to the screen.", "Save them image-relative.")
        annotations = {}
        if (review := root.find(_REVIEW_TAG)) is not None:
            annotations = review.attrib
            require_version(int(annotations["format_version"]), FORMAT_VERSION, "contour")
        borders, contours, frames = {code: name for name, code in _TYPES.items()}, {}, {}
        for frame in root.iter("Fm"):
            number = int(frame.findtext("Num", ""))
            if annotations and frame.attrib:
                frames[number] = frame.attrib
            for element in frame.iter("Ctr"):
                border = borders.get(element.findtext("Type", "").strip())
                if border and element.find("p") is not None:
                    contours[number, border] = _read_contour(element)
        if not contours:
            raise InputError("it holds no contour of a lumen, a vessel or a stent.")
        sizes = ("NumberOfFrames", "Ydim", "Xdim")
        shape = tuple(int(_read_number(root, f"ImageState/{name}")) for name in sizes)
        pixel = tuple(_read_number(root, f"ImageCalibration/{axis}Calibration") for axis in "YX")
        return ContourFile(shape, pixel, contours, frames, annotations)


def _read_number(root: ElementTree.Element, path: str) -> float:
    return float(root.findtext(path, "").strip() or 0)


def _read_contour(element: ElementTree.Element) -> XmlContour:
    texts = [point.text or "" for point in element.iter("p")]
    points = np.array([text.split(",") for text in texts], float)
    # If another program has moved the points, our annotations no longer describe them.
    unchanged = element.get(_CHECKSUM) == _compute_checksum(texts)
    hand_drawn = element.findtext("HandDrawn", "").strip() != "F"
    return XmlContour(points, hand_drawn, element.attrib if unchanged else {})


def _compute_checksum(points: list[str]) -> str:
    return str(zlib.crc32(" ".join(points).encode()))


def write_contour_xml(path: Path, contents: ContourFile) -> None:
    """Write a file, with every element that the readers of DeepIVUS and AIVUS require."""
    root = ElementTree.Element("AnalysisState")
    (count, rows, columns), (height, width) = contents.shape, contents.pixel
    sizes = {"Xdim": columns, "Ydim": rows, "NumberOfFrames": count}
    _add_element(root, "ImageState", sizes | {"FirstFrameLoaded": 0, "LastFrameLoaded": count - 1})
    scale = {"XCalibration": width, "YCalibration": height, "PullbackSpeed": contents.speed}
    _add_element(root, "ImageCalibration", scale)
    placement = {"ImageRelativePoints": "TRUE", "Xoffset": 0, "Yoffset": 0}
    state = _add_element(root, "FrameState", placement)
    for number in range(count):
        frame = _add_element(state, "Fm", {"Num": number})
        frame.attrib.update(contents.frame_annotations.get(number, {}))
        for border, code in _TYPES.items():
            if contour := contents.contours.get((number, border)):
                _add_contour(frame, code, contour)
    ElementTree.SubElement(
        root, _REVIEW_TAG, dict(contents.annotations), format_version=str(FORMAT_VERSION)
    )
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _add_contour(frame: ElementTree.Element, code: str, contour: XmlContour) -> None:
    # The other programs read only whole numbers.
    texts = [f"{x},{y}" for x, y in np.rint(contour.points).astype(int).tolist()]
    header = {"Npts": len(texts), "Type": code, "HandDrawn": "T" if contour.hand_drawn else "F"}
    element = _add_element(frame, "Ctr", header)
    element.attrib.update({**contour.annotations, _CHECKSUM: _compute_checksum(texts)})
    for text in texts:
        ElementTree.SubElement(element, "p").text = text


def _add_element(
    parent: ElementTree.Element, tag: str, children: Mapping[str, object]
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
