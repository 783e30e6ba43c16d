"""Plaque composition without labels: differential echogenicity against the adventitia."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.analysis import Analysis, Fields, Output
from specklestat.engine.frame import Frame
from specklestat.ivus.borders import CATHETER_RADIUS, reduce_speckle, row_radii
from specklestat.ivus.pullback import GRID, Pullback
from specklestat.ivus.review import STENT_BORDER, Review
from specklestat.ivus.segmentation import pair_with_scan
from specklestat.ivus.views import View, resample_circular
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.em import FAMILIES, fit_mixture

ECHO_CLASSES = {1: "hypoechogenic", 2: "hyperechogenic", 3: "calcium", 4: "unknown"}
_HYPOECHOGENIC, _HYPERECHOGENIC, _CALCIUM, _UNKNOWN = ECHO_CLASSES
_LEGEND = ", ".join(f"{label} {name}" for label, name in ECHO_CLASSES.items())
ADVENTITIA_BAND = (0.1, 0.5)  # mm outside the wall
_MIN_ADVENTITIA_SAMPLES = 100
_COMPONENTS, _TOLERANCE = 3, 1e-4  # of the Gamma mixture of the adventitia
_SAME_TISSUE_RATIO = 2.0  # Components whose mean amplitudes differ by more are other tissues.
_FACE_BRIGHTNESS = 0.8  # The face of a reflector ends at this fraction of its peak grey level.
_STRUT_THICKNESS = 0.15  # mm to each side of a stent's contour


def echogenicity(scan: ArrayLike, contours: xr.Dataset) -> xr.DataArray:
    """Classify plaque by its brightness against the adventitia of the same frame.

    This needs no training. The classes describe the image, and are not histology.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
    contours : xarray.Dataset
        The result of `contours` for that scan.

    Returns
    -------
    xarray.DataArray
        Labels on the scan's grid: 1 hypoechogenic, 2 hyperechogenic, 3 calcium, 4 unknown (in a
        shadow, or among the struts of a stent), and 0 outside the plaque. `measure` gives their
        areas, and `summarise` their volumes.

    Notes
    -----
    The reference is the tissue 0.1 to 0.5 mm outside the wall, on the lines without a shadow. For
    B-mode it is the median grey level. For RF or an envelope, a Gamma mixture is fitted to the
    amplitudes, and the reference is their mean without the components that are much darker or
    brighter than the dominant one, such as veins and pericardium. The media counts as plaque.

    Examples
    --------
    >>> scan, truth = sst.simulate.pullback(2, rng=0)
    >>> echogenicity(scan, sst.ivus.contours(scan)).shape
    (2, 320, 320)
    """
    pullback, review = pair_with_scan(scan, contours)
    return pullback.frames.analysed(Echogenicity(pullback=pullback, review=review))["labels"]


@dataclass(kw_only=True)
class Echogenicity(Analysis):
    """The analysis behind `echogenicity`."""

    NAME = "echogenicity"
    OUTPUTS: ClassVar = {"labels": Output(f"echogenicity: {_LEGEND}", dtype=np.uint8)}
    pullback: Pullback
    review: Review

    @property
    def recorded(self) -> dict[str, object]:
        return self.review.recorded

    def run(self, frame: Frame) -> Fields:
        labels = classify_echogenicity(self.pullback, self.review, frame)
        return {"labels": to_scan_grid(labels, self.review.view)}


def classify_echogenicity(pullback: Pullback, review: Review, frame: Frame) -> Array:
    """Return the labels of one frame, on the polar grid of `Pullback.unwrapped`."""
    view, at = review.view, frame.position
    grey = reduce_speckle(pullback.unwrapped(frame))
    radius, millimetre = row_radii(grey), 1 / view.reach_mm

    def resample(values: Array) -> Array:
        return resample_circular(values, GRID[1], -view.angles[0])

    lumen, wall, stent = resample(review.radii[at]) / view.reach
    calcified = resample(review.calcium[at]) > 0.5
    blocked = calcified | (resample(review.shadow[at]) > 0.5)
    near, far = (wall + depth * millimetre for depth in ADVENTITIA_BAND)
    adventitia = (radius > near) & (radius < far) & ~blocked
    labels = np.full(GRID, _UNKNOWN, np.uint8)
    if adventitia.sum() >= _MIN_ADVENTITIA_SAMPLES:
        if pullback.is_raw:
            amplitude = pullback.unwrap(np.nan_to_num(frame.amplitude))
            brighter = reduce_speckle(amplitude) > _fit_adventitia(amplitude[adventitia])
        else:
            brighter = grey > np.median(grey[adventitia])
        labels[:] = np.where(brighter, _HYPERECHOGENIC, _HYPOECHOGENIC)
    face, shadow = _find_reflectors(grey * ((radius > CATHETER_RADIUS) & (radius < wall)))
    labels[face & calcified] = _CALCIUM
    labels[shadow & blocked] = _UNKNOWN
    if review.present[at, STENT_BORDER]:
        labels[np.abs(radius - stent) < _STRUT_THICKNESS * millimetre] = _UNKNOWN
    return labels * ((radius >= lumen) & (radius < wall))


def _fit_adventitia(amplitudes: Array) -> float:
    """Return the mean amplitude of the dominant tissue in a Gamma mixture."""
    amplitudes = amplitudes.astype(float)
    with suppress(NoDataError):
        fit = fit_mixture(bin_amplitudes(amplitudes), FAMILIES["gamma"], _COMPONENTS, _TOLERANCE)
        means = fit.shapes * fit.scales
        alike = np.abs(np.log(means[:, None] / means)) < math.log(_SAME_TISSUE_RATIO)
        dominant = alike[(alike @ fit.weights).argmax()]
        if not fit.collapsed:
            return float(np.average(means[dominant], weights=fit.weights[dominant]))
    return float(amplitudes.mean())


def _find_reflectors(grey: Array) -> tuple[Array, Array]:
    """Return the face of the brightest reflector on each line, and everything behind it."""
    bright = grey >= _FACE_BRIGHTNESS * grey.max(axis=0)
    past_peak = np.arange(len(grey))[:, None] > grey.argmax(axis=0)
    behind = np.logical_or.accumulate(past_peak & ~bright, axis=0)
    in_front = np.logical_or.accumulate((~past_peak & ~bright)[::-1], axis=0)[::-1]
    return ~behind & ~in_front, behind


def measure_composition(labels: Array, plaque_area: float) -> Row:
    """Return the area of each class. The areas add up to that of the plaque."""
    weights = np.broadcast_to(row_radii(labels), labels.shape)
    areas = np.bincount(labels.ravel(), weights.ravel(), len(ECHO_CLASSES) + 1)[1:]
    areas = areas * plaque_area / (areas.sum() or 1)
    return {f"{name}_area": area for name, area in zip(ECHO_CLASSES.values(), areas, strict=True)}


def to_scan_grid(labels: Array, view: View) -> Array:
    """Move labels from a polar grid of the field of view to the scan's own grid."""
    (radius, angle), (rows, lines) = view.places, labels.shape
    row = np.clip((radius / view.reach * rows).astype(int), 0, rows)
    return np.pad(labels, ((0, 1), (0, 0)))[
        row, np.rint(angle / math.tau * lines).astype(int) % lines
    ]
