"""Outlining one lesion in a picture of any organ, from a user's hints or the liver network's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from scipy import special

from specklestat.core.arrays import Array
from specklestat.lesions import networks
from specklestat.lesions.hints import Hints
from specklestat.lesions.picture import resized

_SHAPE = (128, 128)  # of the network's input
_FIRST_LOOKS = (1.1, 0.75, 0.45)  # sides of the windows round a click, against the scanned area's
_CLOSE_LOOKS = (2.4, 3.3)  # and against the lesion's, once that is roughly known
_ODDS = 1.6  # see `widened`
_LEAST_ROOM = 1.25  # a window's side over the extent of the points that it must hold
_SMALLEST_SIDE = 16  # pixels


@dataclass(frozen=True)
class Window:
    """A square of a picture, which may reach beyond it."""

    top: int
    left: int
    side: int

    @classmethod
    def around(cls, points: Array, side: float) -> Self:
        """Centred on the points, and large enough for them."""
        side = round(max(side, _LEAST_ROOM * np.ptp(points, axis=0).max(), _SMALLEST_SIDE))
        top, left = np.rint((points.min(axis=0) + points.max(axis=0) - side + 1) / 2)
        return cls(int(top), int(left), side)

    def place(self, points: Array) -> Array:
        """Points of the picture on the network's grid."""
        return (points - (self.top, self.left) + 0.5) * _SHAPE[0] / self.side - 0.5

    def cut(self, plane: Array) -> Array:
        """Its part of a plane, on the network's grid."""
        box = self.left, self.top, self.left + self.side, self.top + self.side
        top, left = max(self.top, 0), max(self.left, 0)
        part = Image.fromarray(np.ascontiguousarray(plane[top : box[3], left : box[2]]))
        box = box[0] - left, box[1] - top, box[2] - left, box[3] - top
        return resized(np.asarray(part.crop(box)), _SHAPE)

    def pasted(self, plane: Array, shape: tuple[int, ...]) -> Array:
        """The inverse of `cut`, with 0 elsewhere."""
        canvas = Image.new("F", (shape[1], shape[0]))
        canvas.paste(Image.fromarray(resized(plane, (self.side,) * 2)), (self.left, self.top))
        return np.asarray(canvas)


def outline(grey: Array, hints: Hints, extent: float) -> Array:
    """The chance that each pixel lies in the lesion. `extent` is the scanned area's longer side.

    A click does not say how large its lesion is, so the first looks are at several magnifications.
    """
    if len(hints.box):
        return closer_look(grey, hints, hints.box)
    windows = [Window.around(hints.within, share * extent) for share in _FIRST_LOOKS]
    chance = _looked_at(grey, hints, windows)
    for _ in range(2):
        chance = closer_look(grey, hints, corners(chance >= min(0.5, chance.max())))
    return widened(chance)


def closer_look(grey: Array, hints: Hints, box: Array) -> Array:
    """The chance of each pixel, from windows fitted to a lesion with these corners."""
    points, size = np.r_[box, hints.within], np.ptp(box, axis=0).max()
    return _looked_at(grey, hints, [Window.around(points, zoom * size) for zoom in _CLOSE_LOOKS])


def widened(chance: Array) -> Array:
    """Chances with their odds raised to where the held-out pictures' outlines are best matched."""
    return chance * _ODDS / (1 + chance * (_ODDS - 1))


def corners(inside: Array) -> Array:
    """The first and the last (row, column) of a mask's bounding box."""
    return np.array([np.flatnonzero(inside.any(axis=axis))[[0, -1]] for axis in (1, 0)]).T


def _looked_at(grey: Array, hints: Hints, windows: list[Window]) -> Array:
    told = [hints.moved(window.place) for window in windows]
    inputs = [
        np.concatenate([window.cut(grey)[None], own.planes(_SHAPE)])
        for window, own in zip(windows, told, strict=True)
    ]
    answers = zip(windows, told, networks.logits("outline", inputs), strict=True)
    chances = [
        w.pasted(special.expit(own.obeyed(found[0])), grey.shape) for w, own, found in answers
    ]
    return sum(chances[1:], chances[0]) / len(chances)
