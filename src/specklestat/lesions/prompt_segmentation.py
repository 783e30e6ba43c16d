"""Segmenting one lesion in a B-mode image of any organ, from clicks or a box.

The prompt network sees a square crop around the lesion. A click does not tell the lesion's size,
so a first pass uses crops of several sizes, and later passes use crops fitted to the last outline.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy import special

from specklestat.core.arrays import Array
from specklestat.lesions.bmode import resize
from specklestat.lesions.networks import run_unet
from specklestat.lesions.prompts import Prompts

_INPUT_SHAPE = (128, 128)
_COARSE_SIDES = (1.1, 0.75, 0.45)  # The crops of the first pass, relative to the scanned area.
_FINE_SIDES = (1.7, 2.6)  # The crops of later passes, relative to the lesion.
_FINE_PASSES = 2
CLICK_ODDS = 1.6  # With this in `scale_odds`, outlines best match those of the held-out images.
_MIN_ROOM = 1.25  # The side of a crop, relative to the extent of the points that it must hold.
_MIN_SIDE = 16  # In pixels.


@dataclass(frozen=True)
class SquareCrop:
    """A square part of an image. It may extend beyond the image, where it is black."""

    top: int
    left: int
    side: int

    @classmethod
    def around(cls, points: Array, side: float) -> Self:
        """Centre a crop on some points, and enlarge it if it would not hold them."""
        side = round(max(side, _MIN_ROOM * np.ptp(points, axis=0).max(), _MIN_SIDE))
        top, left = np.rint((points.min(axis=0) + points.max(axis=0) - side + 1) / 2)
        return cls(int(top), int(left), side)

    def map_points(self, points: Array) -> Array:
        """Convert points of the image to the network's grid."""
        return (points - (self.top, self.left) + 0.5) * _INPUT_SHAPE[0] / self.side - 0.5

    def extract(self, image: Array) -> Array:
        """Cut the crop from an image, and resize it to the network's grid."""
        bottom, right = self.top + self.side, self.left + self.side
        top, left = max(self.top, 0), max(self.left, 0)
        part = Image.fromarray(np.ascontiguousarray(image[top:bottom, left:right]))
        box = self.left - left, self.top - top, right - left, bottom - top
        return resize(np.asarray(part.crop(box)), _INPUT_SHAPE)

    def paste(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Put values of the network's grid back into an image that is 0 elsewhere."""
        canvas = Image.new("F", (shape[1], shape[0]))
        canvas.paste(Image.fromarray(resize(values, (self.side,) * 2)), (self.left, self.top))
        return np.asarray(canvas)


def segment_lesion(
    grey: Array, prompts: Prompts, extent: float, near: Array | None = None
) -> Array:
    """Compute the probability that each pixel lies in the lesion that the prompts point at.

    `extent` is the longer side of the scanned area. `near` holds the corners of the lesion if they
    are roughly known, as they are from the previous frame of a cine.
    """
    if len(prompts.box):
        return refine_lesion(grey, prompts, prompts.box)
    if near is None:
        crops = [SquareCrop.around(prompts.within, side * extent) for side in _COARSE_SIDES]
        near = _find_likely_corners(_segment_crops(grey, prompts, crops))
    for _ in range(_FINE_PASSES):
        probability = refine_lesion(grey, prompts, near)
        near = _find_likely_corners(probability)
    return scale_odds(probability, CLICK_ODDS)


def refine_lesion(grey: Array, prompts: Prompts, corners: Array) -> Array:
    """Compute the probability of each pixel, from crops fitted to a lesion with these corners."""
    points, size = np.r_[corners, prompts.within], np.ptp(corners, axis=0).max()
    crops = [SquareCrop.around(points, side * size) for side in _FINE_SIDES]
    return _segment_crops(grey, prompts, crops)


def scale_odds(probability: Array, factor: float) -> Array:
    """Multiply the odds of each pixel by a factor. A factor above 1 widens an outline."""
    return probability * factor / (1 + probability * (factor - 1))


def find_corners(inside: Array) -> Array:
    """Find the first and the last (row, column) of a mask's bounding box."""
    return np.array([np.flatnonzero(inside.any(axis=axis))[[0, -1]] for axis in (1, 0)]).T


def _find_likely_corners(probability: Array) -> Array:
    return find_corners(probability >= min(0.5, probability.max()))


def _segment_crops(grey: Array, prompts: Prompts, crops: list[SquareCrop]) -> Array:
    """Average the network's probabilities over several crops."""
    moved = [prompts.transform(crop.map_points) for crop in crops]
    inputs = [
        np.concatenate([crop.extract(grey)[None], own.encode(_INPUT_SHAPE)])
        for crop, own in zip(crops, moved, strict=True)
    ]
    maps = [
        crop.paste(special.expit(own.enforce_on_logits(logits[0])), grey.shape)
        for crop, own, logits in zip(crops, moved, run_unet("outline", inputs), strict=True)
    ]
    return sum(maps[1:], maps[0]) / len(maps)
