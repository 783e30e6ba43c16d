"""Rasterising outlines into labels, whichever program drew them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.masks.regions import Regions, find_label, number_labels, require_visible

_LEAST_INSIDE = 0.5  # If less of an outline lies in the frame, its units or its axes are wrong.
_FEW_SAMPLES = 100  # Counting samples is too coarse to measure a smaller area.


@dataclass(frozen=True)
class Outline:
    """A closed shape. Where it has several rings, one inside another is a hole."""

    label: int | str
    rings: Sequence[Array]  # Each ring lists its corners as pairs of numbers.
    frame: int | None = None  # None means every frame.

    @property
    def area(self) -> float:
        """The area of the largest ring minus that of the others."""
        areas = [
            abs(float(a @ np.roll(b, 1) - b @ np.roll(a, 1))) / 2
            for a, b in (ring.T for ring in self.rings)
        ]
        return 2 * max(areas) - sum(areas)


@dataclass(frozen=True)
class Canvas:
    """The grid of samples on which outlines are rasterised."""

    places: Array  # These are positions as (depth, line, 2), in the coordinates of the corners.
    areas: Array | float = 1.0  # This is the area of a sample in the same coordinates.
    is_crop: bool = False  # Outlines may legitimately extend beyond a cropped scan.

    @classmethod
    def of_pixels(cls, shape: tuple[int, ...]) -> "Canvas":
        """Build a canvas in (row, column), with whole numbers at the pixels' centres."""
        return cls(np.moveaxis(np.indices(shape), 0, -1))

    def inside(self, corners: Array) -> Array:
        """Return a mask of the samples inside a polygon."""
        from skimage.measure import points_in_poly

        if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3:
            raise InputError("A polygon needs at least three corners, each a pair of numbers.")
        if not np.isfinite(corners).all():
            raise InputError("A polygon's corners must be finite numbers.")
        first, second = self.places[..., 0], self.places[..., 1]
        low, high = corners.min(axis=0), corners.max(axis=0)
        near = (first >= low[0]) & (first <= high[0]) & (second >= low[1]) & (second <= high[1])
        near[near] = points_in_poly(self.places[near], corners)
        return near

    def filled(self, outline: Outline) -> Array:
        """Return a mask of the samples inside an outline, most of which must lie in the frame."""
        inside = np.logical_xor.reduce([self.inside(ring) for ring in outline.rings])
        if self.is_crop or inside.all():
            return inside
        areas = np.broadcast_to(self.areas, inside.shape)
        is_cut = areas[inside].sum() < _LEAST_INSIDE * outline.area
        if not inside.any() or (is_cut and outline.area > _FEW_SAMPLES * areas.max()):
            low, high = self.places.min(axis=(0, 1)), self.places.max(axis=(0, 1))
            raise InputError(
                f"its outline {outline.label} lies mostly off the frame, which spans {low[0]:.4g} "
                f"to {high[0]:.4g} by {low[1]:.4g} to {high[1]:.4g}, or holds no sample.",
                "Check its units, the order of its coordinates, and what it was drawn on.",
            )
        return inside


def rasterise_outlines(
    outlines: Sequence[Outline], canvas: Canvas, frames: int, only: str | None
) -> Regions:
    """Convert outlines to labels.

    Where they overlap the smaller wins, as a lesion does in its organ.

    `only` keeps the outlines of one name or number.
    """
    if not all(np.isfinite(ring).all() for each in outlines for ring in each.rings):
        raise InputError("some of its corners are not finite numbers.")
    for each in outlines:
        if min(map(len, each.rings), default=0) < 3:
            raise InputError(
                f"its outline {each.label!r} has fewer than three corners.",
                "Check its label on every row.",
                "Remove it.",
            )
    number_of = number_labels([each.label for each in outlines])
    if only is not None:
        chosen_number = find_label(only, number_of)
        outlines = [each for each in outlines if number_of[each.label] == chosen_number]
    is_stack = frames > 1 and any(each.frame is not None for each in outlines)
    labels = np.zeros((frames if is_stack else 1, *canvas.places.shape[:2]), np.uint16)
    drawn = set()
    for each in sorted(outlines, key=lambda each: -each.area):
        if each.frame is not None and not 0 <= each.frame < frames:
            raise InputError(
                f"it has an outline on frame {each.frame}, but the scan's are 0 to {frames - 1}."
            )
        inside = canvas.filled(each)
        chosen = labels if each.frame is None else labels[each.frame : each.frame + 1]
        chosen[:, inside] = number_of[each.label]
        if inside.any():
            drawn.add(each.label)
    require_visible(labels, {label: number_of[label] for label in drawn})
    names = {number_of[e.label]: e.label for e in outlines if isinstance(e.label, str)}
    return Regions(labels if is_stack else labels[0], names)


def make_ellipse(centre: Array, first_axis: Array, second_axis: Array) -> Array:
    """Return the corners of an ellipse with these semi-axes, one degree apart."""
    turn = np.linspace(0, 2 * math.pi, 360, endpoint=False)[:, None]
    return centre + np.cos(turn) * first_axis + np.sin(turn) * second_axis


def make_box(corner: Array, opposite: Array) -> Array:
    """Return the corners of an axis-aligned rectangle."""
    return np.array([corner, (corner[0], opposite[1]), opposite, (opposite[0], corner[1])])
