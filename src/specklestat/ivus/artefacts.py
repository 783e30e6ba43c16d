"""Recognition of acoustic shadows and of the guide catheter in unwrapped IVUS images."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.ivus.borders import LUMEN_BORDER, WALL_BORDER, BorderEstimate, row_radii
from specklestat.ivus.views import contour_points, fit_circle

_ADVENTITIA_DEPTH = 0.15  # the band behind the wall that is examined, as a fraction of the field
_SHADOW_BRIGHTNESS = 0.8  # A shadow is darker than this fraction of the visible adventitia.
_BRIGHT_QUANTILE = 0.9
_CATHETER_RADIUS = 0.56  # mm; this covers the ring-down of coronary imaging catheters
# Guide catheters of 5 to 8 French have walls at radii of about 0.7 to 1.3 mm.
_GUIDE_RADII = (0.65, 1.4)
_CIRCLE_TOLERANCES = (0.6, 0.3, 0.15, 0.09)  # mm, in the successive rounds of a robust fit
_MIN_ON_CIRCLE = 0.6  # the fraction of lines; the guide wire and the imaging catheter hide some
_RADIUS_TOLERANCE = 0.06  # The guide is rigid, so its radius varies by less than this fraction.
_MIN_WIDENING = 1.15  # the radius of the lumen just outside the guide, over that of the guide
_HALF_GUIDE_WALL = 0.07  # mm from the brightest echo to the inner surface
_FRAMES_AT_TIP = 5
_TIP_TRAVEL = 60  # frames; the heartbeat moves the tip to and fro for a beat or two


def find_shadows(smooth: Array, borders: BorderEstimate) -> Array:
    """Return, for each line of a despeckled image, whether its wall lies in an acoustic shadow.

    The network also marks a wall as obscured at a side branch or out of view. A shadow differs
    from those: it is dark, and calcium, plaque or the guide wire lies in front of it.
    """
    radius, (lumen, wall) = row_radii(smooth), borders.radii
    behind_wall = (radius > wall) & (radius < wall + _ADVENTITIA_DEPTH)
    brightness = (smooth * behind_wall).sum(axis=0) / np.maximum(behind_wall.sum(axis=0), 1)
    adventitia = np.quantile(brightness, _BRIGHT_QUANTILE)
    is_dark = brightness < _SHADOW_BRIGHTNESS * adventitia
    # Ring-down is alike on all lines, so subtracting each row's median leaves the wire.
    excess = smooth - np.median(smooth[:, ::4], axis=1, keepdims=True)
    has_wire = (excess * (radius < lumen)).max(axis=0) > (1 - _SHADOW_BRIGHTNESS) * adventitia
    is_blocked = ~borders.obscured[LUMEN_BORDER] | has_wire
    is_shadow = borders.calcium | (is_dark & is_blocked & ~borders.out_of_view[WALL_BORDER])
    return borders.obscured[WALL_BORDER] & is_shadow


def measure_bright_ring(smooth: Array, field_radius: float) -> float:
    """Return the radius in mm of a bright ring of a guide catheter's size, or NaN if there is none.

    The wall of a guide is a circle, and it is the brightest echo on most lines.
    """
    radius = row_radii(smooth) * field_radius
    brightest = radius[(smooth * (radius > _CATHETER_RADIUS)).argmax(axis=0), 0]
    points = contour_points(brightest)
    points = points[brightest < 2 * _GUIDE_RADII[1]]
    inliers, fewest = points, _MIN_ON_CIRCLE * len(brightest)
    for tolerance in _CIRCLE_TOLERANCES:
        if len(inliers) < fewest:
            return np.nan
        centre, ring = fit_circle(inliers)
        inliers = points[np.abs(np.abs(points - centre) - ring) < tolerance]
    is_guide_sized = _GUIDE_RADII[0] < ring < _GUIDE_RADII[1]
    return ring if is_guide_sized and len(inliers) >= fewest else np.nan


def find_guide_catheter(rings: Array, lumens: Array) -> Array:
    """Return, for each frame, whether it lies inside the guide catheter.

    `rings` comes from `measure_bright_ring`, and `lumens` holds each lumen's mean radius in mm.
    A stent or a ring of calcium can also be bright and round. The guide differs in that it reaches
    an end of the pullback, keeps its radius, and opens abruptly into a wider lumen.
    """
    at_end = _find_guide_at_end(rings, lumens)
    return at_end | _find_guide_at_end(rings[::-1], lumens[::-1])[::-1]


def _find_guide_at_end(rings: Array, lumens: Array) -> Array:
    in_guide = np.zeros(len(rings), bool)
    if not np.isfinite(rings).any():
        return in_guide
    radius = np.median(rings[np.isfinite(rings)][-_FRAMES_AT_TIP:])
    has_ring = np.abs(rings / radius - 1) < _RADIUS_TOLERANCE
    wide = _MIN_WIDENING * (radius - _HALF_GUIDE_WALL)
    is_narrow = lumens < wide
    # The tip is the change point after which rings outnumber arterial lumens by the most.
    votes = np.where(has_ring, 1, np.where(np.isnan(lumens), 0, np.where(is_narrow, -0.25, -1)))
    totals = np.cumsum(votes[::-1])
    tip = len(rings) - 1 - int(totals.argmax())
    outside = lumens[:tip][~has_ring[:tip] & np.isfinite(lumens[:tip])][-_FRAMES_AT_TIP:]
    if totals.max() <= 0 or not outside.size or outside.max() < wide:
        return in_guide
    in_guide[tip:] = True
    near_tip = slice(max(tip - min(_TIP_TRAVEL, 2 * in_guide.sum()), 0), tip)
    in_guide[near_tip] = has_ring[near_tip]
    # A frame that cuts through the tip has the guide's lumen, but only a part of its ring.
    if tip > 0 and abs(lumens[tip - 1] / (radius - _HALF_GUIDE_WALL) - 1) < _RADIUS_TOLERANCE:
        in_guide[tip - 1] = True
    return in_guide
