"""Saving a review as contour XML, and importing contours from XML, masks and stored results."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError, shape_text
from specklestat.core.paths import expand_home
from specklestat.io.contour_xml import (
    Annotations,
    ContourFile,
    XmlContour,
    read_contour_xml,
    write_contour_xml,
)
from specklestat.io.masks import read_mask
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import load
from specklestat.ivus.borders import LUMEN_BORDER
from specklestat.ivus.review import BORDERS, REVIEWED, ContourOrigin, Exclusion, Review
from specklestat.ivus.views import View, resample_circular
from specklestat.scan.labels import mask_at, validate_mask

ContourSource: TypeAlias = ArrayLike | PathLike  # a mask, a mask's file, or contour XML
ReviewSource: TypeAlias = xr.Dataset | PathLike  # a result, its file, or contour XML
_XML_POINTS = 128
_RADIUS_STEPS = 100  # Exact radii are stored in hundredths of a pixel's width.
_SCALE_TOLERANCE = 0.01
_CHOICES = ("first_frame", "last_frame", "distal_reference", "proximal_reference")
_WRONG_SCAN = "Check that the contours belong to this scan."


def is_xml(source: object) -> bool:
    """Return whether the source names a file of contour XML."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".xml"


def write_review(review: Review, path: Path) -> None:
    """Write a review as contour XML, in the pixels of the image on which users draw."""
    write_contour_xml(path, encode_review(review))


def encode_review(review: Review) -> ContourFile:
    """Describe a review in the terms of contour XML."""
    view, image, facts = review.view, review.view.drawing, review.facts
    angles = view.angles[0] + np.linspace(0, math.tau, _XML_POINTS, endpoint=False)
    rows, columns = image.indices(resample_circular(review.radii, _XML_POINTS), angles)
    contours = {}
    for at, border in np.argwhere(review.present):
        origin = ContourOrigin(review.origins[at, border])
        exact = np.rint(review.radii[at, border] / image.pixel[1] * _RADIUS_STEPS).astype(int)
        annotations = {"origin": origin.label, "radii": " ".join(map(str, exact.tolist()))}
        annotations["inferred"] = _encode_arcs(review.inferred[at, border])
        points = np.c_[columns[at, border], rows[at, border]]
        key = review.numbers[at], BORDERS[border]
        contours[key] = XmlContour(points, origin in REVIEWED, annotations)
    frames = {number: _encode_frame(review, at) for at, number in enumerate(review.numbers)}
    annotations = {"catheter": f"{image.centre[1]},{image.centre[0]}"}
    choices = (*(review.segment or (None, None)), *review.references)
    for name, number in zip(_CHOICES, choices, strict=True):
        if number is not None:
            annotations[name] = str(number)
    count = max(facts.frames_in_file or 0, max(review.numbers) + 1)
    pixel = image.pixel if view.geometry.calibrated else (0.0, 0.0)
    with np.errstate(invalid="ignore"):
        speed = float(np.nan_to_num(np.ptp(review.positions_mm) / np.ptp(review.times)))
    shape = (count, *image.geometry.shape)
    return ContourFile(shape, pixel, contours, frames, annotations, round(speed, 6))


def _encode_frame(review: Review, position: int) -> Annotations:
    annotations = {
        "excluded": Exclusion(review.excluded[position]).label,
        "end_diastole": "T" if review.end_diastole[position] else "F",
        "gating_signal": f"{review.gating_signal[position]:.3f}",
        "shadow": _encode_arcs(review.shadow[position]),
    }
    if np.isfinite(review.calcium[position]).all():
        annotations["calcium"] = _encode_arcs(review.calcium[position] > 0)
    return annotations


def _encode_arcs(marked: Array) -> str:
    """Write each run of marked angles as "start-stop", in degrees from the first angle."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)) * 360 / len(marked)
    return " ".join(f"{start:.2f}-{stop:.2f}" for start, stop in edges.reshape(-1, 2))


def _decode_arcs(text: str, lines: int) -> Array:
    marked = np.zeros(lines, bool)
    for arc in text.split():
        start, stop = (round(float(degrees) / 360 * lines) for degrees in arc.split("-"))
        marked[start:stop] = True
    return marked


def open_review(source: ReviewSource, review: Review) -> ContourFile:
    """Read stored contours, and check that they belong to the scan that is being reviewed."""
    if not isinstance(source, xr.Dataset) and is_xml(source):
        contents = read_contour_xml(expand_home(source))
    else:
        result = source if isinstance(source, xr.Dataset) else load(source)
        contents = encode_review(Review.from_result(result))
    name = "the result" if isinstance(source, xr.Dataset) else Path(source).name
    (count, *shape), image = contents.shape, review.view.drawing
    if all(shape) and tuple(shape) != image.geometry.shape:
        raise InputError(
            f"The contours in {name} were drawn on images of {shape_text(tuple(shape))} pixels, "
            f"but this scan's images have {shape_text(image.geometry.shape)}.",
            _WRONG_SCAN,
        )
    if count and count != (review.facts.frames_in_file or count):
        raise InputError(
            f"The contours in {name} were drawn on a pullback of {count} frames, but this one has "
            f"{review.facts.frames_in_file}.",
            _WRONG_SCAN,
        )
    can_compare = all(contents.pixel) and review.view.geometry.calibrated
    if can_compare and not np.allclose(contents.pixel, image.pixel, rtol=_SCALE_TOLERANCE):
        raise InputError(
            f"The contours in {name} were drawn on pixels of {contents.pixel[1]:.4g} mm, but this "
            f"scan's pixels measure {image.pixel[1]:.4g} mm.",
            _WRONG_SCAN,
            "Correct the scan's scale with `pitch=`.",
        )
    if not {number for number, _ in contents.contours} & set(review.numbers):
        raise InputError(
            f"There is no contour in {name} for any of this scan's frames.", _WRONG_SCAN
        )
    return contents


def holds_whole_review(contents: ContourFile, review: Review) -> bool:
    """Return whether a file is one of ours that describes every frame of this review."""
    return set(review.numbers) <= contents.frame_annotations.keys()


def import_contours(
    review: Review, contents: ContourFile, borders: Collection[str] = BORDERS
) -> None:
    """Put the contours of a file into a review, with their origins.

    A file of ours also restores the reader's choices, and the contours that the reader deleted.
    """
    with explain_read_errors(Path("the contour file")):
        for position, number in enumerate(review.numbers):
            if annotations := contents.frame_annotations.get(number):
                _decode_frame(review, position, annotations)
            for border, name in enumerate(BORDERS):
                if name in borders and (annotations or (number, name) in contents.contours):
                    review.remove_contour(position, border)
            for border, name in enumerate(BORDERS):
                if name in borders and (number, name) in contents.contours:
                    _decode_contour(review, position, border, contents)
        first, last, distal, proximal = (
            int(contents.annotations[name]) if name in contents.annotations else None
            for name in _CHOICES
        )
    if contents.annotations:
        review.segment = None if first is None or last is None else (first, last)
        review.references = distal, proximal


def _decode_frame(review: Review, position: int, annotations: Annotations) -> None:
    lines = len(review.view.angles)
    review.excluded[position] = {each.label: each for each in Exclusion}[annotations["excluded"]]
    review.end_diastole[position] = annotations["end_diastole"] == "T"
    review.gating_signal[position] = float(annotations["gating_signal"])
    review.shadow[position] = _decode_arcs(annotations["shadow"], lines)
    if "calcium" in annotations:
        review.calcium[position] = _decode_arcs(annotations["calcium"], lines)


def _decode_contour(review: Review, position: int, border: int, contents: ContourFile) -> None:
    view, number = review.view, review.numbers[position]
    image, contour = view.drawing, contents.contours[number, BORDERS[border]]
    if annotations := contour.annotations:
        origin = ContourOrigin[annotations["origin"].upper()]
        radii = np.array(annotations["radii"].split(), float) * image.pixel[1] / _RADIUS_STEPS
        radii = resample_circular(radii, len(view.angles))
        column, row = np.array(contents.annotations["catheter"].split(","), float)
        # The catheter may have been located a little differently when the file was written.
        if shift := complex(*image.positions(row, column)):
            radii = cast_rays(radii * np.exp(1j * view.angles) + shift, view.angles)
    else:
        origin = ContourOrigin.IMPORTED if contour.hand_drawn else ContourOrigin.INTERPOLATED
        x, y = image.positions(contour.points[:, 1], contour.points[:, 0])
        radii = cast_rays(x + 1j * y, view.angles)
    if not radii.all():
        raise InputError(
            f"the {BORDERS[border]} of frame {number} does not surround the catheter.", _WRONG_SCAN
        )
    review.set_contour(position, border, radii, origin)
    review.inferred[position, border] = _decode_arcs(annotations.get("inferred", ""), len(radii))


def cast_rays(corners: Array, angles: Array) -> Array:
    """Return the radius at which each ray last crosses a polygon of x + iy, or 0 if it misses."""
    start = corners[:, None] * np.exp(-1j * angles)  # Each ray now lies along the x axis.
    end = np.roll(start, -1, axis=0)
    crosses = (start.imag > 0) != (end.imag > 0)
    fraction = start.imag / np.where(crosses, start.imag - end.imag, 1)
    crossings = start.real + fraction * (end.real - start.real)
    return np.max(crossings, axis=0, where=crosses, initial=0)


def read_mask_contours(
    source: ContourSource, border: int, scan: xr.DataArray, view: View, mask_view: str | None
) -> Array:
    """Return the contours of a mask as (frame, angle), with NaN in the frames that are empty.

    In a mask with several labels, the lumen is the innermost label, and the wall encloses them
    all. `mask_view` is the option `view` of `read_mask`.
    """
    if isinstance(source, str | os.PathLike):
        source = read_mask(source, scan, view=mask_view)
    mask, contours = validate_mask(source, scan.shape), []
    for position in range(len(scan) if scan.ndim == 3 else 1):
        labels = mask_at(mask, position)
        inside = labels != 0
        if border == LUMEN_BORDER and inside.any():
            inside = labels == view.find_innermost_label(labels)
        contours.append(view.trace_mask(inside))
    return np.array(contours)
