"""Registration of two pullbacks of one artery, along the artery and round it.

Each pullback becomes a map of the artery's shape by position and angle, measured from the centre
of the vessel so that the catheter's place does not matter. Dynamic programming then finds the
shift and the rotation at every position that make the two maps most alike. A change of the shift
is a stretch, a change of the rotation is a twist, and both are penalised.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.ivus.borders import LUMEN_BORDER, WALL_BORDER
from specklestat.ivus.cross_sections import find_centroid
from specklestat.ivus.review import Review
from specklestat.ivus.views import contour_points

_ANGLES = 64
_STEP = 0.5  # mm between the positions of the baseline at which the match is sought
_SHIFTS_A_STEP = 2  # The shift is resolved more finely, and may change by one unit at each step.
_CALCIUM_WEIGHT = 0.25  # A difference in calcium counts as a difference of this many mm.
_CHANCE_SIMILARITY = 0.35  # A position adds to the score only if it is more alike than this.
_STRETCH_PENALTY, _TWIST_PENALTY = 0.15, 0.05  # for each unit of the shift and of the rotation
_SMOOTHING_WINDOW = 21  # steps
_SEARCHES, _REFINING_WEIGHT, _REFINING_RANGE = 4, 0.5, 12  # The range is in units of the shift.
# The overlap must be this many mm, or this fraction of the shorter pullback.
_LONG_OVERLAP, _MIN_OVERLAP = 15.0, 0.5
_MIN_SIMILARITIES = (0.9, 0.78)  # at the least overlap, and at a complete one
TRUSTED_LANDMARKS = 2
_MIN_FRAMES = 3
Pins = dict[int, tuple[int, float | None]]  # a row's follow-up position, and perhaps its rotation


class ArteryMap(NamedTuple):
    """The radius of the wall, the thickness of the plaque and calcium, at even positions."""

    positions: Array  # in mm
    shapes: Array  # (position, feature, angle), in mm

    def to_lists(self) -> list[list[float]]:
        """Convert the map to plain lists, which JSON can store."""
        return [self.positions.tolist(), self.shapes.ravel().round(4).tolist()]

    @classmethod
    def from_lists(cls, lists: list[list[float]]) -> Self:
        """Invert `to_lists`."""
        return cls(np.array(lists[0]), np.reshape(lists[1], (len(lists[0]), -1, _ANGLES)))


class Landmark(NamedTuple):
    """Two positions in mm that show the same place, and optionally their rotation in degrees."""

    baseline: float
    follow_up: float
    rotation: float | None = None


@dataclass(frozen=True)
class PullbackMatch:
    """Where each position of the shared stretch lies at follow-up, and how it has turned."""

    baseline: Array  # positions in mm, in increasing order
    follow_up: Array  # likewise
    rotation: Array  # in degrees, clockwise from baseline to follow-up, without jumps of 360
    similarity: float  # 1 for identical shapes, and 0 for those of unrelated frames

    @property
    def stretch(self) -> float:
        """The length of the follow-up pullback for each millimetre of the baseline."""
        return float(np.polyfit(self.baseline, self.follow_up, 1)[0])

    @property
    def twist(self) -> float:
        """The change of the rotation, in degrees for each millimetre of the baseline."""
        return float(np.polyfit(self.baseline, self.rotation, 1)[0])

    def to_follow_up(self, positions: Array) -> Array:
        """Convert positions of the baseline. Beyond the shared stretch they are extrapolated."""
        return _extrapolate(positions, self.baseline, self.follow_up, self.stretch)

    def to_baseline(self, positions: Array) -> Array:
        """Convert positions of the follow-up, likewise."""
        return _extrapolate(positions, self.follow_up, self.baseline, 1 / self.stretch)


def _extrapolate(x: Array, known_x: Array, known_y: Array, slope: float) -> Array:
    return np.interp(x, known_x, known_y) + slope * (x - np.clip(x, known_x[0], known_x[-1]))


def register_pullbacks(
    baseline: ArteryMap, follow_up: ArteryMap, landmarks: Sequence[Landmark] = ()
) -> PullbackMatch:
    """Match two pullbacks. Different arteries are refused, unless two landmarks are pinned."""
    positions, fixed = (values[::_SHIFTS_A_STEP] for values in baseline)
    later, moving = follow_up
    pins = {}
    for landmark in landmarks:
        row = int(np.abs(positions - landmark.baseline).argmin())
        target = landmark.follow_up + positions[row] - landmark.baseline
        pins[row] = int(np.abs(later - target).argmin()), landmark.rotation
    columns, turns, similarity = _align_shapes(fixed, moving, pins)
    rows = _find_shared_rows(columns, len(later))
    if len(pins) < TRUSTED_LANDMARKS or len(rows) < _MIN_FRAMES:
        shorter = min(np.ptp(positions), np.ptp(later)) + _STEP
        _require_same_artery(similarity, len(rows) * _STEP, shorter)
    rotation = np.unwrap(turns[rows] * 360 / _ANGLES, period=360)
    match = PullbackMatch(
        positions[rows],
        _smooth(later[columns[rows]], _STEP / _SHIFTS_A_STEP),
        _smooth(rotation, 360 / _ANGLES),
        similarity,
    )
    return _pass_through(match, sorted(landmarks, key=lambda landmark: landmark.baseline))


def _require_same_artery(similarity: float, overlap: float, shorter: float) -> None:
    """A partial overlap must be more similar, because chance has more places to find one."""
    needed = np.interp(overlap / shorter, (_MIN_OVERLAP, 1), _MIN_SIMILARITIES)
    is_long = overlap >= max(min(_LONG_OVERLAP, _MIN_OVERLAP * shorter), _MIN_FRAMES * _STEP)
    if not (is_long and similarity >= needed):
        raise InputError(
            "These pullbacks do not appear to show the same artery. Their best match, which has a "
            f"similarity of {similarity:.2f} over {overlap:g} mm, could be due to chance.",
            "Check that both files are of the same vessel, and that their scales are right.",
            "Pin two places that you recognise in both with `landmarks=`.",
        )


def _smooth(path: Array, resolution: float) -> Array:
    """Turn a staircase into a ramp, which stays within the path's resolution of it."""
    window = min(_SMOOTHING_WINDOW, (len(path) - 1) // 2 * 2 + 1)
    smooth = scipy.signal.savgol_filter(path, window, 1)
    return np.clip(smooth, path - resolution, path + resolution)


def _pass_through(match: PullbackMatch, landmarks: Sequence[Landmark]) -> PullbackMatch:
    """Bend a smoothed match so that it passes through the landmarks exactly."""
    if not landmarks:
        return match
    pinned, wanted = np.array([landmark[:2] for landmark in landmarks]).T
    baseline = np.union1d(match.baseline, pinned)
    errors = wanted - match.to_follow_up(pinned)
    follow_up = match.to_follow_up(baseline) + np.interp(baseline, pinned, errors)
    rotation = np.interp(baseline, match.baseline, match.rotation)
    if turned := [
        (each.baseline, each.rotation) for each in landmarks if each.rotation is not None
    ]:
        pinned, wanted = np.array(turned).T
        errors = (wanted - np.interp(pinned, baseline, rotation) + 180) % 360 - 180
        rotation += np.interp(baseline, pinned, errors)
    return PullbackMatch(baseline, np.maximum.accumulate(follow_up), rotation, match.similarity)


def map_artery(review: Review, name: str = "pullback") -> ArteryMap:
    """Map the shape of the artery from a review. Errors call the pullback by `name`."""
    if not (review.view.geometry.calibrated and np.isfinite(review.positions_mm).all()):
        raise InputError(
            f"The {name} has no scale or no frame spacing, so it cannot be matched.",
            "Give `pitch=` and `frame_spacing=`.",
        )
    usable = (
        review.present[:, LUMEN_BORDER] & review.present[:, WALL_BORDER] & (review.excluded == 0)
    )
    if review.end_diastole.any():
        usable &= review.end_diastole
    known, first = np.unique(review.positions_mm[usable], return_index=True)
    if len(known) < _MIN_FRAMES or np.ptp(known) < (_MIN_FRAMES - 1) * _STEP:
        raise InputError(
            f"The {name} is too short to be matched. It needs a lumen and a wall in at "
            f"least {_MIN_FRAMES} frames, over at least {(_MIN_FRAMES - 1) * _STEP:g} mm."
        )
    shapes = np.array([_describe_frame(review, at) for at in np.flatnonzero(usable)[first]])
    step = _STEP / _SHIFTS_A_STEP
    positions = np.arange(known[0], known[-1] + step / 4, step)
    shapes = scipy.interpolate.make_interp_spline(known, shapes, k=1)(positions)
    return ArteryMap(positions, shapes)


def _describe_frame(review: Review, position: int) -> Array:
    radii = review.radii[position, :2]
    points = (contour_points(radii) - find_centroid(radii[WALL_BORDER])) * np.exp(
        1j * review.view.angles[0]
    )
    angles = np.arange(_ANGLES) * math.tau / _ANGLES
    lumen, wall = (np.interp(angles, np.angle(p), np.abs(p), period=math.tau) for p in points)
    calcium = np.nan_to_num(review.calcium[position])
    calcium = np.interp(angles, np.angle(points[LUMEN_BORDER]), calcium, period=math.tau)
    calcium = ndimage.gaussian_filter1d(calcium, 2, mode="wrap")
    return np.array([wall, wall - lumen, _CALCIUM_WEIGHT * calcium])


def _measure_distances(shape: Array, spectra: Array, energies: Array) -> Array:
    """Return the squared distance of a shape from others, as (other shape, rotation)."""
    product = np.fft.irfft(np.sum(np.fft.rfft(shape).conj() * spectra, axis=1))
    return np.maximum(np.sum(shape**2) + energies[:, None] - 2 * product, 0)


def _find_shared_rows(columns: Array, count: int) -> Array:
    return np.flatnonzero((columns >= 0) & (columns < count))


def _align_shapes(fixed: Array, moving: Array, pins: Pins) -> tuple[Array, Array, float]:
    """Return the path of `_find_best_path`, and the similarity of the shapes along it.

    The first search rewards a long overlap, which finds the right place but stretches the ends.
    Later searches stay near that place, and reward only what is closer than the usual match.
    """
    columns, turns = np.zeros((2, len(fixed)), int)
    shared_fixed, shared_moving, usual = fixed, moving, None
    for _ in range(_SEARCHES):
        # Removing each feature's mean keeps a uniform change of the plaque from mattering.
        first = fixed - shared_fixed.mean(axis=(0, 2), keepdims=True)
        second = moving - shared_moving.mean(axis=(0, 2), keepdims=True)
        spectra, energies = np.fft.rfft(second), np.sum(second**2, axis=(1, 2))
        unrelated = np.sum(first**2, axis=(1, 2)).mean() + energies.mean() + 1e-9
        distances = (_measure_distances(shape, spectra, energies) for shape in first)
        if usual is None:
            scores = (
                np.maximum(1 - each / unrelated, -1) - _CHANCE_SIMILARITY for each in distances
            )
            columns, turns = _find_best_path(scores, len(fixed), len(moving), pins)
        else:
            scores = (-_REFINING_WEIGHT * np.log((each / usual + 1) / 2) for each in distances)
            columns, turns = _find_best_path(scores, len(fixed), len(moving), pins, near=columns)
        rows = _find_shared_rows(columns, len(moving))
        if len(rows) < _MIN_FRAMES:
            return columns, turns, 0.0
        shared_fixed = fixed[rows]
        shared_moving = np.array([np.roll(moving[columns[row]], -turns[row], 1) for row in rows])
        errors = shared_fixed - shared_moving
        residuals = np.sum((errors - errors.mean(axis=(0, 2), keepdims=True)) ** 2, axis=(1, 2))
        usual = np.median(residuals) + 1e-6
    spread = sum(shapes.var(axis=(0, 2)).sum() for shapes in (shared_fixed, shared_moving))
    return columns, turns, float(1 - residuals.mean() / (_ANGLES * spread + 1e-9))


def _find_best_path(
    scores: Iterable[Array], rows: int, columns: int, pins: Pins, near: Array | None = None
) -> tuple[Array, Array]:
    """Return the follow-up position and the rotation for each baseline position, as indices.

    `scores` has an array of (follow-up position, rotation) for each baseline position. A position
    outside the follow-up's range scores zero, and means that the baseline position is not shared.
    """
    lead = _SHIFTS_A_STEP * (rows - 1)  # the state at which both pullbacks start together
    total = np.zeros((lead + columns, _ANGLES), np.float32)  # by shift and rotation
    moves = np.zeros((rows, 2, *total.shape), np.int8)
    for row, score in enumerate(scores):
        total, moves[row, 0] = _allow_step(total, 0, _STRETCH_PENALTY)
        total, moves[row, 1] = _allow_step(total, 1, _TWIST_PENALTY)
        first = lead - _SHIFTS_A_STEP * row
        total[first : first + columns] += score
        if near is not None:
            total[np.abs(np.arange(len(total)) - first - near[row]) > _REFINING_RANGE] = -np.inf
        if row in pins:
            column, rotation = pins[row]
            total[np.arange(len(total)) != first + column] = -np.inf
            if rotation is not None:
                total[:, np.arange(_ANGLES) != round(rotation / 360 * _ANGLES) % _ANGLES] = -np.inf
    if not np.isfinite(total.max()):
        raise InputError(
            "The landmarks contradict one another. They must be in the same order at both visits, "
            "and the distances between them must agree to within a half.",
            "Check the frame numbers in `landmarks=`.",
        )
    shift, turn = map(int, np.unravel_index(total.argmax(), total.shape))
    path = np.zeros((2, rows), int)
    for row in reversed(range(rows)):
        path[:, row] = shift - lead + _SHIFTS_A_STEP * row, turn
        turn = (turn - int(moves[row, 1, shift, turn])) % _ANGLES
        shift -= int(moves[row, 0, shift, turn])
    return path[0], path[1]


def _allow_step(total: Array, axis: int, penalty: float) -> tuple[Array, Array]:
    """Let each state be reached from its neighbours on an axis. Only the rotation wraps round."""
    up, down = (np.roll(total, way, axis) - np.float32(penalty) for way in (1, -1))
    if axis == 0:
        up[0] = down[-1] = -np.inf
    best = np.maximum(total, np.maximum(up, down))
    return best, np.where(best == total, 0, np.where(best == up, 1, -1))
