"""Segmenting one lesion in a B-mode image of any organ, from clicks or a box.

The prompt network sees a square crop around the lesion. A click does not tell the lesion's size,
so a first pass uses crops of several sizes, and later passes use crops fitted to its outlines. The
network estimates how good each outline is, and the result is their average under those weights.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy import special

from specklestat.core.arrays import Array
from specklestat.lesions.bmode import resize
from specklestat.lesions.networks import run_unet
from specklestat.lesions.prompts import Prompts

_INPUT_SHAPE = (128, 128)
_COARSE_SIDES = (1.1, 0.75, 0.45, 0.27)  # The crops of the first pass, relative to the image.
# The crops of the second and the last pass, relative to the lesion. The tightest shows spicules.
_MIDDLE_SIDE, _FINE_SIDES = 2.3, (1.4, 2.2)
_QUALITY_POWER = 3  # An outline's weight is this power of the odds of its estimated Dice.
PROMPT_ODDS = 1.25  # With this in `scale_odds`, outlines best match those of the held-out images.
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

    def add_to(self, image: Array, values: Array) -> None:
        """Add values of the network's grid to the part of an image that the crop covers."""
        top, left = max(self.top, 0), max(self.left, 0)
        part = image[top : max(self.top + self.side, 0), left : max(self.left + self.side, 0)]
        enlarged = resize(values, (self.side,) * 2)[top - self.top :, left - self.left :]
        part += enlarged[: part.shape[0], : part.shape[1]]


class _Outline(NamedTuple):
    """What the network found in one crop."""

    crop: SquareCrop
    probability: Array  # On the network's grid.
    quality: float  # The logit of its estimated Dice.

    @property
    def corners(self) -> Array:
        """The corners of its bounding box in the image."""
        corners = _find_likely_corners(self.probability) + 0.5
        return corners * self.crop.side / _INPUT_SHAPE[0] - 0.5 + (self.crop.top, self.crop.left)


def segment_lesion(
    grey: Array, prompts: Prompts, extent: float, near: Array | None = None
) -> Array:
    """Compute the probability that each pixel lies in the lesion that the prompts point at.

    `extent` is the longer side of the scanned area. `near` holds the corners of the lesion if they
    are roughly known, as they are from the previous frame of a cine.
    """
    if len(prompts.box):
        return scale_odds(refine_lesion(grey, prompts, prompts.box), PROMPT_ODDS)
    outlines: list[_Outline] = []
    if near is None:
        crops = [SquareCrop.around(prompts.within, side * extent) for side in _COARSE_SIDES]
        outlines = _segment_crops(grey, prompts, crops)
    guesses = [each.corners for each in outlines] if near is None else [near]
    crops = [_fit_crop(prompts, corners, _MIDDLE_SIDE) for corners in guesses]
    outlines += _segment_crops(grey, prompts, crops)
    corners = _find_likely_corners(_average_outlines(outlines, grey.shape))
    crops = [_fit_crop(prompts, corners, side) for side in _FINE_SIDES]
    outlines += _segment_crops(grey, prompts, crops)
    return scale_odds(_average_outlines(outlines, grey.shape), PROMPT_ODDS)


def refine_lesion(grey: Array, prompts: Prompts, corners: Array) -> Array:
    """Compute the probability of each pixel, from crops fitted to a lesion with these corners."""
    crops = [_fit_crop(prompts, corners, side) for side in _FINE_SIDES]
    return _average_outlines(_segment_crops(grey, prompts, crops), grey.shape)


def _fit_crop(prompts: Prompts, corners: Array, side: float) -> SquareCrop:
    return SquareCrop.around(np.r_[corners, prompts.within], side * np.ptp(corners, axis=0).max())


def scale_odds(probability: Array, factor: float) -> Array:
    """Multiply the odds of each pixel by a factor. A factor above 1 widens an outline."""
    return probability * factor / (1 + probability * (factor - 1))


def find_corners(inside: Array) -> Array:
    """Find the first and the last (row, column) of a mask's bounding box."""
    return np.array([np.flatnonzero(inside.any(axis=axis))[[0, -1]] for axis in (1, 0)]).T


def _find_likely_pixels(probability: Array) -> Array:
    """Find the pixels that are probably inside, or the likeliest if there are none."""
    return probability >= min(0.5, probability.max())


def _find_likely_corners(probability: Array) -> Array:
    return find_corners(_find_likely_pixels(probability))


def _segment_crops(grey: Array, prompts: Prompts, crops: list[SquareCrop]) -> list[_Outline]:
    moved = [prompts.transform(crop.map_points) for crop in crops]
    inputs = [
        np.concatenate([crop.extract(grey)[None], own.encode(_INPUT_SHAPE)])
        for crop, own in zip(crops, moved, strict=True)
    ]
    outlines = []
    for crop, own, (logits, quality) in zip(crops, moved, run_unet("outline", inputs), strict=True):
        probability = special.expit(own.enforce_on_logits(logits))
        inside = _find_likely_pixels(probability)
        outlines.append(_Outline(crop, probability, float(quality[inside].mean())))
    return outlines


def _average_outlines(outlines: list[_Outline], shape: tuple[int, ...]) -> Array:
    weights = special.softmax([_QUALITY_POWER * each.quality for each in outlines])
    total = np.zeros(shape, np.float32)
    for weight, outline in zip(weights.tolist(), outlines, strict=True):
        outline.crop.add_to(total, weight * outline.probability)
    return np.minimum(total, 1)
