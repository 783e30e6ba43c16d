"""The size and shape of a lesion, which depend only on its mask."""

import math

import numpy as np
from scipy import ndimage, spatial

from specklestat.core.arrays import Array, Row
from specklestat.lesions.features.patch import LesionOutline
from specklestat.scan.geometry import Geometry

_BORDER_POINTS = 2000  # at most about this many points of the border give the diameter
_DIRECTIONS = np.exp(1j * np.radians(np.arange(180)))
_OUTLINE_POINTS = 512
# The outline is smoothed along its length by Gaussians of these widths, in diameters.
_FINE = 1 / 40  # removes the steps of the pixels and the tremor of a hand
_LOBULE = 1 / 20
_COARSE = 1 / 8  # leaves only the overall shape
_FULL_NOTCH = math.radians(25)  # a notch that turns the outline this far counts as a whole one
_CORNER_LENGTH = 0.2  # diameters, over which a circle turns by 23 degrees
_CORNER_TURNS = np.radians([35, 70])  # where a turn starts to count, and where it counts in full


def measure_size(geometry: Geometry, inside: Array) -> Row:
    """Return the position and the size of a mask, in millimetres if the scale is known.

    The axes are those of its largest part, or one stray pixel could double them.
    """
    rows, columns = np.nonzero(inside)
    size = {"sample": rows.mean(), "line": columns.mean(), "samples": len(rows)}
    if not (geometry.calibrated or geometry.square):
        return size
    areas, (x, z) = geometry.sample_areas()[rows], geometry.positions(rows, columns)
    cropped = inside[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    parts = ndimage.label(cropped, np.ones((3, 3)))[0]
    main = parts == np.bincount(parts[cropped]).argmax()
    on_border = (main & ~ndimage.binary_erosion(main))[cropped]
    border = np.c_[x[on_border], z[on_border]][:: 1 + on_border.sum() // _BORDER_POINTS]
    diameter = spatial.distance.pdist(border).max(initial=0)
    short_axis = np.ptp(border @ [_DIRECTIONS.real, _DIRECTIONS.imag], axis=0).min()
    if not geometry.calibrated:
        return size | {"diameter_pixels": diameter, "short_axis_pixels": short_axis}
    return size | {
        "x_mm": np.average(x, weights=areas),
        "z_mm": np.average(z, weights=areas),
        "area_mm2": areas.sum(),
        "diameter_mm": diameter,
        "short_axis_mm": short_axis,
    }


def measure_shape(outline: LesionOutline) -> Row:
    """Return the features of a lesion's outline. docs/lesion-features.md defines them."""
    fine, lobules, coarse = (
        _smooth_outline(outline.points, max(width, outline.sample_size))
        for width in (_FINE, _LOBULE, _COARSE)
    )
    area, perimeter = _compute_area(fine), _compute_perimeter(fine)
    hull = spatial.ConvexHull(np.c_[fine.real, fine.imag])
    return {
        "depth_to_width": np.ptp(outline.points.imag) / np.ptp(outline.points.real),
        "orientation_deg": _compute_orientation(outline.points),
        "solidity": min(area / hull.volume, 1.0),  # in two dimensions, `volume` is the area
        "circularity": 4 * math.pi * area / perimeter**2,
        "lobulations": _count_notches(lobules),
        "corners": _count_corners(lobules),
        "margin_roughness": _compute_roughness(fine, coarse),
    }


def _smooth_outline(points: Array, sigma: float) -> Array:
    """Return evenly spaced points of a closed curve, smoothed over a length of `sigma`."""
    closed = np.append(points, points[0])
    lengths = np.append(0, np.cumsum(np.abs(np.diff(closed))))
    even, step = np.linspace(0, lengths[-1], _OUTLINE_POINTS, endpoint=False, retstep=True)
    spaced = np.interp(even, lengths, closed)
    return np.fft.ifft(ndimage.fourier_gaussian(np.fft.fft(spaced), sigma / step))


def _compute_perimeter(points: Array) -> float:
    return float(np.abs(points - np.roll(points, 1)).sum())


def _compute_triangle_areas(points: Array) -> Array:
    """Return the signed area of the triangle between the origin and each side of a polygon."""
    return (points.conj() * np.roll(points, -1)).imag / 2


def _compute_area(points: Array) -> float:
    return abs(float(_compute_triangle_areas(points).sum()))


def _compute_orientation(points: Array) -> float:
    """Return the angle between the real axis and the long axis of a polygon's inertia ellipse.

    The mean of (p - centroid) squared over the polygon points at twice that angle.
    """
    areas, following = _compute_triangle_areas(points), np.roll(points, -1)
    centroid = areas @ (points + following) / (3 * areas.sum())
    mean_square = areas @ (points**2 + points * following + following**2) / (6 * areas.sum())
    return abs(math.degrees(np.angle(mean_square - centroid**2))) / 2


def _compute_roughness(fine: Array, coarse: Array) -> float:
    """Return how much longer the outline is than its overall shape, at equal areas."""
    fine_length, coarse_length = (
        _compute_perimeter(each) / math.sqrt(_compute_area(each)) for each in (fine, coarse)
    )
    return fine_length / coarse_length - 1


def _compute_turns(points: Array) -> Array:
    """Return the angle by which an outline turns at each point, positive where it is convex."""
    sides = points - np.roll(points, 1)
    turns = np.angle(sides / np.roll(sides, 1))
    return turns * np.sign(turns.sum())


def _count_notches(points: Array) -> float:
    """Count the concave stretches of an outline. A shallow one counts as a fraction."""
    turns = _compute_turns(points)
    turns = np.roll(turns, -turns.argmax())  # no notch now spans the two ends
    notches, _ = ndimage.label(turns < 0)
    depths = np.bincount(notches, -turns)[1:]
    return float(np.minimum(depths / _FULL_NOTCH, 1).sum())


def _count_corners(points: Array) -> float:
    """Count the sharp convex turns of an outline. A blunt one counts as a fraction."""
    window = 2 * round(_CORNER_LENGTH / _compute_perimeter(points) * len(points) / 2) + 1
    turns = window * ndimage.uniform_filter1d(_compute_turns(points), window, mode="wrap")
    peaks = turns[turns == ndimage.maximum_filter1d(turns, window, mode="wrap")]
    return float(np.interp(peaks, _CORNER_TURNS, (0, 1)).sum())
