"""Which pixels of a B-mode image show tissue, and in which direction its beams run.

Calipers, text, colour Doppler and the black screen around the image are not tissue, so no lesion
feature may use them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from skimage import measure

from specklestat.core.arrays import Array, Box
from specklestat.core.caching import lazy
from specklestat.core.kernels.morphology import find_row_ends
from specklestat.signal.annotations import find_scanned_pixels

# Grey levels are fractions of the image's range, so that gain does not change what is found.
_BLACK = 0.012  # JPEG leaves a black surround darker than this
_LEAST_CALIPER_LEVEL = 0.6
_LEAST_CALIPER_STEP = 0.35  # between adjacent pixels; the beam blurs an echo more than this
_LEAST_DOPPLER_STEP = 0.06
_CALIPER_OVER_USUAL, _DOPPLER_OVER_USUAL = 10, 3  # times the median step between columns
_SMALLEST_DOPPLER = 8  # pixels; a smaller black spot is a null of the speckle
_CALIPER_STROKE = 5  # pixels; the strokes of calipers and text are thinner than this
_FRINGE = 2  # pixels around an annotation that anti-aliasing and compression change
_NEIGHBOURS = np.ones((3, 3), bool)

# These two are fractions of the image's longer side.
_BORDER = 0.025  # the margin of the scanned area is narrower than this
_STRAIGHTNESS = 0.01  # a straight side of a fan deviates less than this from a line
_SHORTEST_SIDE = 0.2  # as a fraction of the scanned area's height
_SIDE_ANGLES = np.radians([8, 60])  # from the vertical
_LARGEST_ASYMMETRY = np.radians(8)  # between the two sides of a fan
_FACE_DEPTH = 0.05  # The probe's face is measured at this fraction of the scanned area's height.
_WIDEST_FACE = 0.7  # That of a convex probe, as a fraction of the scanned area's width.


@dataclass(frozen=True)
class TissueMask:
    """The scanned area of an image, which holds cysts and shadows but not the screen around it."""

    grey: Array  # the whole image, from 0 to 1
    scanned: Array  # the convex hull of the echo, with a margin

    @classmethod
    def of(cls, levels: Array) -> Self:
        """Find the scanned area of an image whose grey levels are not all equal."""
        black, white = np.nanmin(levels), np.nanmax(levels)
        grey = np.nan_to_num((levels - black) / (white - black))
        return cls(grey, find_scanned_pixels(grey))

    def crop(self, box: Box) -> Array:
        """Return a mask of the pixels within `box` that show tissue."""
        grey = self.grey[box]
        # Speckle as fine as a pixel has steep steps too, and a mark must exceed them.
        usual_step = np.median(np.abs(np.diff(grey[::4], axis=1))) if grey.shape[1] > 1 else 1.0
        caliper_step = max(_LEAST_CALIPER_STEP, _CALIPER_OVER_USUAL * usual_step)
        doppler_step = max(_LEAST_DOPPLER_STEP, _DOPPLER_OVER_USUAL * usual_step)
        annotations = _find_calipers(grey, caliper_step) | _find_doppler(grey, doppler_step)
        if annotations.any():
            annotations = ndimage.maximum_filter(annotations, 2 * _FRINGE + 1)
        return self._without_margin[box] & ~annotations

    @lazy
    def _without_margin(self) -> Array:
        """Near the border of the scanned area, a black pixel belongs to the screen."""
        if self.scanned.all():
            return self.scanned
        margin = round(_BORDER * max(self.grey.shape))
        interior = ndimage.minimum_filter(self.scanned, 2 * margin + 1, mode="nearest")
        return interior | (self.scanned & (self.grey > _BLACK))

    def find_apex(self) -> tuple[float, float] | None:
        """Return the (row, column) from which the beams fan out, or None if there is no fan.

        A fan has two straight sides that spread downwards at about the same angle. A shadow or lost
        contact may hide one of them. The apex then lies on the other, above the probe's middle.
        """
        rows, left, right = find_row_ends(self.scanned)
        # The left side is mirrored, so that both sides move to higher columns with depth.
        left_side, right_side = self._fit_side(rows, -left), self._fit_side(rows, right)
        slopes = [0 if side is None else side[0] for side in (left_side, right_side)]
        is_symmetric = np.ptp(np.arctan(slopes)) <= _LARGEST_ASYMMETRY
        if left_side is not None and right_side is not None and is_symmetric:
            slope, offset = left_side + right_side
            return -offset / slope, float(np.polyval(right_side, -offset / slope))
        side, sign = (left_side, -1) if slopes[0] > slopes[1] else (right_side, 1)
        if side is None:
            return None
        face = round(_FACE_DEPTH * len(rows))
        if right[face] - left[face] > _WIDEST_FACE * np.max(right - left):
            return None  # It is a linear probe, whose image has a dark corner.
        middle = (left[face] + right[face]) / 2
        row = (sign * middle - side[1]) / side[0]
        return (row, middle) if row < rows[face] else None

    def _fit_side(self, rows: Array, columns: Array) -> Array | None:
        """Return the slope and offset of the longest straight stretch that could be a side."""
        if len(rows) < 2:
            return None
        tolerance = _STRAIGHTNESS * max(self.grey.shape)
        corners = measure.approximate_polygon(np.c_[rows, columns], tolerance)
        heights, widths = np.diff(corners, axis=0).T
        angles = np.arctan2(widths, heights)
        heights = heights * ((angles > _SIDE_ANGLES[0]) & (angles < _SIDE_ANGLES[1]))
        if heights.max() < _SHORTEST_SIDE * len(rows):
            return None
        top, bottom = corners[heights.argmax() :][:2, 0]
        stretch = (rows >= top) & (rows <= bottom)
        return np.polyfit(rows[stretch], columns[stretch], 1)


def _find_calipers(grey: Array, least_step: float) -> Array:
    """Calipers and text are thin, bright strokes that rise within a single pixel."""
    darkest_beside = ndimage.minimum_filter1d(grey, 3, axis=1)
    bright = grey > _LEAST_CALIPER_LEVEL
    # A specular echo can rise as steeply along the beam, but never across it.
    steep_sideways = bright & (grey - darkest_beside > least_step)
    if not steep_sideways.any():
        return steep_sideways
    darkest = np.minimum(darkest_beside, ndimage.minimum_filter1d(grey, 3, axis=0))
    background = np.maximum(darkest, ndimage.grey_opening(grey, _CALIPER_STROKE))
    thin = bright & (grey - background > least_step)
    return ndimage.binary_propagation(thin & steep_sideways, _NEIGHBOURS, thin)


def _find_doppler(grey: Array, least_step: float) -> Array:
    """The readers turn coloured pixels black. Unlike fluid, such a patch has an abrupt border."""
    black = grey == 0
    if not black.any():
        return black
    patches, count = ndimage.label(black, _NEIGHBOURS)
    brightest_beside = ndimage.maximum_filter(grey, 3)
    border = black & (brightest_beside > 0)
    votes = np.where(brightest_beside[border] > least_step, 1, -1)
    is_abrupt = np.bincount(patches[border], votes, minlength=count + 1) > 0
    return (is_abrupt & (np.bincount(patches.ravel()) >= _SMALLEST_DOPPLER))[patches]
