"""Automatic tracing of a pullback: contours, artefacts and gated frames, from its images alone."""

from collections.abc import Callable

import numpy as np

from specklestat.core.arrays import Array
from specklestat.engine.frame import Frame
from specklestat.engine.runner import run
from specklestat.ivus import artefacts, borders, gating
from specklestat.ivus.borders import LUMEN_BORDER, WALL_BORDER
from specklestat.ivus.pullback import GRID, Pullback
from specklestat.ivus.review import NO_LUMEN, Exclusion, Review
from specklestat.ivus.views import resample_circular

Progress = Callable[[int, int], object]  # takes the number of frames done, and the total
# Frames at most this many mm apart (1 mm/s at 30 frames a second) are nearly alike.
_DENSE_SPACING = 0.035
_DENSE_INTERVAL = 0.035  # seconds; this limit applies if the spacing is unknown
_MAX_INTERPOLATED_MOTION = 0.02  # between a frame's neighbours, as a fraction of the field


def trace_pullback(pullback: Pullback, review: Review, progress: Progress | None = None) -> None:
    """Fill a blank review.

    In a densely sampled pullback, the network skips every second frame, whose contours are
    interpolated. It returns to those at end diastole, and to those whose neighbours differ.
    """
    frames, view, count = pullback.frames, pullback.view, len(review)
    interval, spacing = map(_measure_step, (review.times, review.positions_mm))
    detections, rings = _Detections(count), np.full(count, np.nan)
    thumbnails = np.zeros((count, gating.make_thumbnail(np.zeros(GRID)).size), np.float32)
    skipped = np.zeros(count, bool)
    skipped[1:-1:2] = (
        interval <= _DENSE_INTERVAL if np.isnan(spacing) else spacing <= _DENSE_SPACING
    )

    def examine(frame: Frame) -> None:
        image, at = pullback.unwrapped(frame), frame.position
        smooth = borders.reduce_speckle(image)
        thumbnails[at] = gating.make_thumbnail(image)
        rings[at] = artefacts.measure_bright_ring(smooth, view.reach_mm)
        if not skipped[at]:
            detections.detect(at, image, smooth)

    for outcome in frames.each(examine):
        review.reasons[outcome.frame.position] = outcome.reason
        if progress:
            progress(outcome.frame.position + 1, count)
    beats = gating.gate_frames(thumbnails, 1 / interval if interval > 0 else None, spacing)
    pending = np.flatnonzero(skipped & (np.array(review.reasons) == "")).tolist()
    revisited = [at for at in pending if beats.end_diastole[at] or not detections.interpolate(at)]
    skipped[:] = False
    if revisited:
        for _outcome in run((frames[at] for at in revisited), examine):
            pass
    lumens = np.sqrt(np.mean(detections.radii[:, LUMEN_BORDER] ** 2, axis=1)) * view.reach_mm
    for at in np.flatnonzero(np.isnan(lumens)):
        review.reasons[at] = review.reasons[at] or NO_LUMEN
    in_guide = artefacts.find_guide_catheter(rings, lumens)
    review.excluded[in_guide] = Exclusion.GUIDE_CATHETER
    review.end_diastole[:], review.gating_signal[:] = beats.end_diastole & ~in_guide, beats.signal
    detections.smooth()
    detections.copy_to(review)


def _measure_step(values: Array) -> float:
    return float(np.median(np.abs(np.diff(values)))) if len(values) > 1 else np.nan


class _Detections:
    """What the network found in each frame, on its own grid. NaN marks what it did not find."""

    def __init__(self, count: int) -> None:
        self.radii, self.spread, self.inferred = np.full((3, count, 2, GRID[1]), np.nan, np.float32)
        self.calcium, self.shadow = np.full((2, count, GRID[1]), np.nan, np.float32)

    def detect(self, position: int, image: Array, smooth: Array) -> None:
        """Run the network on one frame."""
        estimate = borders.detect_borders(image, smooth)
        if (found := estimate.found).any():
            self.radii[position, found] = estimate.radii[found]
            self.inferred[position, found] = estimate.inferred[found]
            self.spread[position], self.calcium[position] = estimate.spread, estimate.calcium
            self.shadow[position] = artefacts.find_shadows(smooth, estimate)

    def interpolate(self, position: int) -> bool:
        """Give a frame the mean of its neighbours if they are alike. Return whether they are."""
        motion = np.abs(self.radii[position + 1] - self.radii[position - 1]).mean(axis=1)
        if not np.all(motion <= _MAX_INTERPOLATED_MOTION):
            return False
        for values in (self.radii, self.spread):
            values[position] = (values[position - 1] + values[position + 1]) / 2
        for flags in (self.inferred, self.calcium, self.shadow):
            flags[position] = flags[position - 1]
        return True

    def smooth(self) -> None:
        """Smooth the contours along the pullback and round it. The wall stays outside the lumen."""
        radii = self.radii
        for border in (LUMEN_BORDER, WALL_BORDER):
            if (found := np.isfinite(radii[:, border, 0])).any():
                smoothed = borders.kalman_smooth(radii[found, border], self.spread[found, border])
                radii[found, border] = borders.smooth_contours(smoothed, border)
        radii[:, WALL_BORDER] = np.maximum(radii[:, WALL_BORDER], radii[:, LUMEN_BORDER])

    def copy_to(self, review: Review) -> None:
        """Resample everything onto the angles of a review, and into its unit."""
        view = review.view
        radii, inferred, calcium, shadow = (
            resample_circular(values, len(view.angles), view.angles[0])
            for values in (self.radii, self.inferred, self.calcium, self.shadow)
        )
        review.radii[:, :2], review.inferred[:, :2] = radii * view.reach, inferred > 0.5
        review.calcium[:], review.shadow[:] = np.rint(calcium), shadow > 0.5
