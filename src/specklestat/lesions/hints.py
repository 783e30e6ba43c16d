"""What a user says of a lesion: clicks inside it, clicks outside it, and a box round it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.parts import filled, largest_part

Points = ArrayLike | str  # (sample, line), several of them, or text such as "120,40;130,52"
CLICK_RADIUS = 3.0  # pixels of a network's input
_OVERRULED = 5.0  # pixels round a click on which the network is overruled
_SURE = 2.0  # the logit that a click gives its own pixel at least
_LEAST_OF_BOX = 0.25  # a lesion fills more of its box than this
_NO_POINTS = np.zeros((0, 2))


@dataclass(frozen=True)
class Hints:
    """Rows of (row, column) on some grid. A box is given by its corners."""

    inside: Array
    outside: Array
    box: Array

    @classmethod
    def click(cls, point: Array) -> Self:
        """One click inside."""
        return cls(np.array([point], float), _NO_POINTS, _NO_POINTS)

    @classmethod
    def checked(
        cls, seed: Points | None, outside: Points | None, box: Points | None, shape: tuple[int, int]
    ) -> Self | None:
        """From a user's options. None if there are none."""
        given = {"seed": seed, "outside": outside, "box": box}
        inside, out, corners = (_points(name, each, shape) for name, each in given.items())
        if len(corners):
            if len(corners) != 2 or np.ptp(corners, axis=0).min() < 2:
                raise InputError(
                    "`box=` is two opposite corners, at least 2 samples and 2 lines apart, such "
                    f"as 100,40,180,70; got {box!r}."
                )
            corners = np.sort(corners, axis=0)
            if ((inside < corners[0]) | (inside > corners[1])).any():
                raise InputError("A `seed=` lies outside the `box=`. Move it, or widen the box.")
        if any((inside == point).all(axis=1).any() for point in out):
            raise InputError("One point is given both as a `seed=` and as `outside=`. Drop one.")
        if len(inside) or len(corners):
            return cls(inside, out, corners)
        if len(out):
            raise InputError("`outside=` corrects an outline. Also give a `seed=` or a `box=`.")
        return None

    @property
    def within(self) -> Array:
        """The points that any view of the lesion must hold."""
        return np.r_[self.inside, self.box]

    @property
    def recorded(self) -> dict[str, object]:
        """As results record them, and as the command takes them."""
        named = {"seed": self.inside, "outside": self.outside, "box": self.box}
        return {
            name: ";".join(f"{row:.0f},{column:.0f}" for row, column in points) or None
            for name, points in named.items()
        }

    def moved(self, place: Callable[[Array], Array]) -> "Hints":
        """On another grid. The box becomes the upright one that holds it."""
        box = self.box
        if len(box):
            sides = np.meshgrid(*np.linspace(box[0], box[1], 5).T)
            mesh = place(np.column_stack([side.ravel() for side in sides]))
            box = np.array([mesh.min(axis=0), mesh.max(axis=0)])
        return Hints(place(self.inside), place(self.outside), box)

    def planes(self, shape: tuple[int, ...]) -> Array:
        """The three planes by which the networks are told."""
        planes = np.zeros((3, *shape), np.float32)
        for plane, points in zip(planes, (self.inside, self.outside), strict=False):
            for point in points:
                np.maximum(plane, 1 / (1 + _squared(point, shape) / CLICK_RADIUS**2), out=plane)
        if len(self.box):
            planes[2][self._in_box(shape)] = 1
        return planes

    def _in_box(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        (top, left), (bottom, right) = (_pixel(corner, shape) for corner in self.box)
        return slice(top, bottom + 1), slice(left, right + 1)

    def obeyed(self, logits: Array) -> Array:
        """A network's logits, changed as little as gives one outline that the hints agree with."""
        shape, logits = logits.shape, logits.copy()
        if len(self.box):
            boxed = logits[self._in_box(shape)]
            boxed = boxed + max(0, 0.01 - np.quantile(boxed, 1 - _LEAST_OF_BOX))
            logits = np.minimum(logits, -_SURE)
            logits[self._in_box(shape)] = boxed
        for points, sign in ((self.outside, -1), (self.inside, 1)):
            for point in points:
                if (short := _SURE - sign * logits[_pixel(point, shape)]) > 0:
                    logits += sign * short * np.exp(-_squared(point, shape) / 2 / _OVERRULED**2)
        kept = self._one_lesion(logits > 0)
        wrong = kept != (logits > 0)
        return np.where(wrong, np.where(kept, _SURE, -2 * _SURE), logits)

    def _one_lesion(self, marked: Array) -> Array:
        """The parts that were clicked, or else the largest. Only a click outside makes a hole."""
        if len(self.inside):
            parts = ndimage.label(marked)[0]
            clicked = [parts[_pixel(point, marked.shape)] for point in self.inside]
            kept = marked & np.isin(parts, clicked)
        else:
            kept = largest_part(marked)
        return kept if len(self.outside) else filled(kept)

    def kept_to(self, chance: Array) -> Array:
        """A map on the hints' own grid, set right at each click and beyond the box."""
        if len(self.box):
            boxed, chance = chance[self._in_box(chance.shape)], np.zeros_like(chance)
            chance[self._in_box(chance.shape)] = boxed if boxed.max() > 0.5 else 1
        for points, value in ((self.inside, 1), (self.outside, 0)):
            for point in points:
                chance[_pixel(point, chance.shape)] = value
        return chance


def _pixel(point: Array, shape: tuple[int, ...]) -> tuple[int, int]:
    row, column = np.clip(np.rint(point), 0, np.subtract(shape, 1))
    return int(row), int(column)


def _squared(point: Array, shape: tuple[int, ...]) -> Array:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (rows - point[0]) ** 2 + (columns - point[1]) ** 2


def _points(name: str, given: Points | None, shape: tuple[int, int]) -> Array:
    if given is None:
        return _NO_POINTS
    try:
        numbers = given.replace(";", ",").split(",") if isinstance(given, str) else given
        points = np.array(numbers, float)
        if points.ndim > 1 and points.shape[1:] != (2,):
            raise ValueError
        points = np.rint(points.reshape(-1, 2))
    except (TypeError, ValueError):
        raise InputError(
            f"`{name}=` is two numbers for each point, a sample and a line, such as 120,40; "
            f"got {given!r}."
        ) from None
    if not np.all((points >= 0) & (points < shape)):
        raise InputError(
            f"`{name}=` is a sample and a line within the frame's {shape_text(shape)}; got {given}."
        )
    return points
