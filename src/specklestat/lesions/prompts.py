"""Prompts: a user's clicks inside a lesion, clicks outside it, and a box around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.morphology import fill_holes, keep_largest_component
from specklestat.scan.coordinates import to_samples_text
from specklestat.scan.geometry import Geometry

Points = ArrayLike | str  # One (sample, line), several of them, or text such as "120,40;130,52".
FramePoints = Points | Mapping[int, Points]  # The points may be given by frame, as in "7:120,40".
OPTIONS = ("seed", "outside", "box")
CLICK_RADIUS = 3.0  # In pixels of a network's input.
_CORRECTION_RADIUS = 5.0  # Within this many pixels of a click, the network's logits are corrected.
_SURE_LOGIT = 2.0  # A click gives its own pixel at least this logit.
_MIN_BOX_FILL = 0.25  # A lesion fills more than this fraction of its box.
NO_POINTS = np.zeros((0, 2))


@dataclass(frozen=True)
class Prompts:
    """Three arrays of (row, column) points on one grid. A box is given by two corners."""

    inside: Array
    outside: Array
    box: Array

    @classmethod
    def click(cls, point: Array) -> Self:
        """Create the prompts of one click inside the lesion."""
        return cls(np.array([point], float), NO_POINTS, NO_POINTS)

    @classmethod
    def parse(cls, given: Mapping[str, Points | None], geometry: Geometry) -> Self:
        """Read and check a user's `OPTIONS` for one frame."""
        inside, outside, box = (_parse_points(name, given.get(name), geometry) for name in OPTIONS)
        if len(box):
            if len(box) != 2 or np.ptp(box, axis=0).min() < 2:
                raise InputError(
                    "`box=` is two opposite corners, at least 2 samples and 2 lines apart, such "
                    f"as 100,40,180,70; got {given['box']!r}."
                )
            box = np.sort(box, axis=0)
            if ((inside < box[0]) | (inside > box[1])).any():
                raise InputError("A `seed=` lies outside the `box=`.", "Move it.", "Widen the box.")
        if any((inside == point).all(axis=1).any() for point in outside):
            raise InputError("A point is given both as a `seed=` and as `outside=`.", "Remove one.")
        return cls(inside, outside, box)

    @property
    def within(self) -> Array:
        """The points that any crop around the lesion must hold."""
        return np.r_[self.inside, self.box]

    @property
    def by_option(self) -> dict[str, Array]:
        """The points, by the name of the option that gives them."""
        return dict(zip(OPTIONS, (self.inside, self.outside, self.box), strict=True))

    def transform(self, map_points: Callable[[Array], Array]) -> "Prompts":
        """Move the prompts to another grid. The box becomes the upright box that encloses it."""
        box = self.box
        if len(box):
            sides = np.meshgrid(*np.linspace(box[0], box[1], 5).T)
            mesh = map_points(np.column_stack([side.ravel() for side in sides]))
            box = np.array([mesh.min(axis=0), mesh.max(axis=0)])
        return Prompts(map_points(self.inside), map_points(self.outside), box)

    def encode(self, shape: tuple[int, ...]) -> Array:
        """Draw the networks' prompt channels: positive clicks, negative clicks and the box."""
        channels = np.zeros((3, *shape), np.float32)
        for channel, points in zip(channels, (self.inside, self.outside), strict=False):
            for point in points:
                spot = 1 / (1 + _square_distances(point, shape) / CLICK_RADIUS**2)
                np.maximum(channel, spot, out=channel)
        if len(self.box):
            channels[2][self._slice_box(shape)] = 1
        return channels

    def enforce_on_logits(self, logits: Array) -> Array:
        """Change a network's logits just enough to give one outline that satisfies the prompts."""
        shape, logits = logits.shape, logits.copy()
        if len(self.box):
            boxed = logits[self._slice_box(shape)]
            boxed = boxed + max(0, 0.01 - np.quantile(boxed, 1 - _MIN_BOX_FILL))
            logits = np.minimum(logits, -_SURE_LOGIT)
            logits[self._slice_box(shape)] = boxed
        for points, sign in ((self.outside, -1), (self.inside, 1)):
            for point in points:
                if (shortfall := _SURE_LOGIT - sign * logits[_find_pixel(point, shape)]) > 0:
                    bump = np.exp(-_square_distances(point, shape) / 2 / _CORRECTION_RADIUS**2)
                    logits += sign * shortfall * bump
        kept = self._select_lesion(logits > 0)
        changed = kept != (logits > 0)
        return np.where(changed, np.where(kept, _SURE_LOGIT, -2 * _SURE_LOGIT), logits)

    def enforce_on_probability(self, probability: Array) -> Array:
        """Make a map on the prompts' own grid agree with each click, and be 0 outside the box."""
        if len(self.box):
            box = self._slice_box(probability.shape)
            boxed, probability = probability[box], np.zeros_like(probability)
            probability[box] = boxed if boxed.max() > 0.5 else 1
        for points, value in ((self.inside, 1), (self.outside, 0)):
            for point in points:
                probability[_find_pixel(point, probability.shape)] = value
        return probability

    def _slice_box(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        (top, left), (bottom, right) = (_find_pixel(corner, shape) for corner in self.box)
        return slice(top, bottom + 1), slice(left, right + 1)

    def _select_lesion(self, marked: Array) -> Array:
        """Keep the clicked parts, or else the largest. Only a negative click allows a hole."""
        if len(self.inside):
            parts = ndimage.label(marked)[0]
            clicked = [parts[_find_pixel(point, marked.shape)] for point in self.inside]
            kept = marked & np.isin(parts, clicked)
        else:
            kept = keep_largest_component(marked)
        return kept if len(self.outside) else fill_holes(kept)


PromptsByFrame = Mapping[int | None, Prompts]  # By frame number. None stands for every frame.


def parse_prompts(
    given: Mapping[str, FramePoints | None], geometry: Geometry, frames: Sequence[int]
) -> PromptsByFrame:
    """Read a user's `OPTIONS`. `frames` holds the numbers of the scan's frames."""
    by_frame: dict[int | None, dict[str, Points]] = {}
    for name, value in given.items():
        for frame, points in _split_by_frame(name, value).items():
            by_frame.setdefault(frame, {})[name] = points
    if None in by_frame and len(by_frame) > 1:
        raise InputError(
            "Some points name a frame, and others do not.",
            "Put a frame before each, as in 7:120,40, to follow the lesion through the frames.",
        )
    if absent := [frame for frame in by_frame if frame is not None and frame not in frames]:
        raise InputError(
            f"A point lies in frame {absent[0]!r}, but this scan's frames are numbered from "
            f"{frames[0]} to {frames[-1]} and do not include it."
        )
    prompts = {frame: Prompts.parse(options, geometry) for frame, options in by_frame.items()}
    if any(len(each.within) for each in prompts.values()):
        return {
            frame: each for frame, each in prompts.items() if len(each.within) + len(each.outside)
        }
    if any(len(each.outside) for each in prompts.values()):
        raise InputError("`outside=` corrects an outline.", "Also give a `seed=` or a `box=`.")
    return {}


def format_prompts(prompts: PromptsByFrame) -> dict[str, object]:
    """Write prompts as results record them, which is also how the command takes them."""
    texts: dict[str, list[str]] = {name: [] for name in OPTIONS}
    for frame, own in prompts.items():
        prefix = "" if frame is None else f"{frame}:"
        for name, points in own.by_option.items():
            texts[name] += [f"{prefix}{row:.0f},{column:.0f}" for row, column in points]
    return {name: ";".join(parts) or None for name, parts in texts.items()}


def _split_by_frame(name: str, value: FramePoints | None) -> Mapping[int | None, Points]:
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return dict(value.items())
    if not isinstance(value, str) or ":" not in value:
        return {None: value}
    parts: dict[int | None, list[str]] = {}
    for part in value.split(";"):
        frame, _, points = part.partition(":")
        if not frame.strip().isdecimal():
            raise InputError(
                f"Each part of `{name}=` must start with its frame, as in 7:120,40;9:122,41; "
                f"got {value!r}."
            )
        parts.setdefault(int(frame), []).append(points)
    return {frame: ";".join(points) for frame, points in parts.items()}


def _parse_points(name: str, given: Points | None, geometry: Geometry) -> Array:
    if (given := to_samples_text(name, given, geometry)) is None:
        return NO_POINTS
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
    if not np.all((points >= 0) & (points < geometry.shape)):
        raise InputError(
            f"`{name}=` is a sample and a line within the frame's {shape_text(geometry.shape)}; "
            f"got {given}."
        )
    return points


def _find_pixel(point: Array, shape: tuple[int, ...]) -> tuple[int, int]:
    row, column = np.clip(np.rint(point), 0, np.subtract(shape, 1))
    return int(row), int(column)


def _square_distances(point: Array, shape: tuple[int, ...]) -> Array:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (rows - point[0]) ** 2 + (columns - point[1]) ** 2
