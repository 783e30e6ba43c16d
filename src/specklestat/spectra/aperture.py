"""The lines at the sides of a frame, where the aperture runs past the end of the probe.

Their echo is weaker and their beam is wider, so the phantom's mean spectrum does not describe them.
A uniform phantom shows how far this reaches, and those lines are left out of it and of every scan.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from specklestat.core.arrays import Array
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.scan.geometry import Geometry

_ROWS, _COLUMNS, _MIN_LINES = 48, 32, 4  # of the blocks in which the mean intensity is taken
_DEPTH_ZONES = 3  # the aperture grows with depth, so each zone is judged on its own
_MAX_FRAMES = 4
_SAMPLES_PER_BLOCK = 12  # along a line; more would only repeat the same speckle
_MIN_CHANGE_DB, _MIN_DEVIATIONS = 0.5, 3.0  # a change must be both this large and this significant
_CLEAR_CONTRAST = 1.5  # a side is left out only if one of its columns changes this much more
_CLIP_DB = 4.0  # limits what one wire or bubble contributes
NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal variable


@dataclass(frozen=True)
class FullAperture:
    """The span of lines whose aperture is whole, counted in lines from the middle of the probe."""

    left: float = -np.inf
    right: float = np.inf
    line_step: float | None = None  # as in the phantom's `Geometry`

    @classmethod
    def of(cls, phantom: Frames) -> Self:
        """Find the sides whose mean intensity differs from that of the middle of the frame."""
        rows, lines = phantom.geometry.shape
        columns = min(lines // _MIN_LINES, _COLUMNS)
        if phantom.geometry.name == "ivus" or rows < _ROWS or columns < _MIN_LINES:
            return cls()
        edges = np.linspace(0, lines, columns + 1).round().astype(int)
        levels = [_block_levels(frame, edges) for frame in islice(phantom, _MAX_FRAMES)]
        contrast = _contrast_with_middle(np.array(levels))
        left, right = _count_from_side(contrast), _count_from_side(contrast[::-1])
        geometry = phantom.geometry
        positions = geometry.first_line + np.arange(lines)
        return cls(
            positions[edges[left]] if left else -np.inf,
            positions[edges[-1 - right] - 1] if right else np.inf,
            geometry.line_step,
        )

    @property
    def is_cut(self) -> bool:
        """Whether any lines are left out."""
        return bool(np.isfinite([self.left, self.right]).any())

    def lines_of(self, geometry: Geometry) -> Array:
        """Return which lines of a scan have the whole aperture."""
        positions = geometry.first_line + np.arange(geometry.shape[1])
        if self.line_step and geometry.line_step:  # the scan may keep only every other line
            positions = positions * geometry.line_step / self.line_step
        return (positions > self.left - 0.5) & (positions < self.right + 0.5)


def median_where(values: Array, present: Array, axis: int) -> Array:
    """Return the median of the values that are present, along an axis that is kept; or NaN."""
    ordered = np.sort(np.where(present, values, np.nan), axis=axis)
    count = present.sum(axis=axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, each // 2, axis) for each in (count - 1, count))
    return (low + high) / 2


def _block_levels(frame: Frame, edges: Array) -> Array:
    """Return each block's mean intensity in dB, or NaN where there are no samples to use."""
    height = len(frame.values) // _ROWS
    values = frame.values[: _ROWS * height].reshape(_ROWS, height, -1)
    # The variance ignores the offset of RF, and is proportional to the intensity of an envelope.
    step = max(height // _SAMPLES_PER_BLOCK, 1) | 1
    power = np.var(values[:, ::step], axis=1, dtype=np.result_type(values, float)).real
    if frame.mask is not None:
        power[~frame.mask[: _ROWS * height].reshape(values.shape).all(axis=1)] = np.nan
    power = np.add.reduceat(power, edges[:-1], axis=1) / np.diff(edges)
    return 10 * np.log10(np.where(power > 0, power, np.nan))


def _contrast_with_middle(levels: Array) -> Array:
    """Return each column's difference from the middle half, over the least that counts; or NaN."""
    quarter = levels.shape[2] // 4
    middle = slice(quarter, -quarter)
    change = levels - median_where(levels[..., middle], np.isfinite(levels[..., middle]), 2)
    # Frames may repeat the same speckle, so the error is taken from the scatter of their mean.
    change, _ = _mean_and_count(change.clip(-_CLIP_DB, _CLIP_DB), 0)
    central = np.abs(change[:, middle]).ravel()
    deviation = median_where(central, np.isfinite(central), 0) / NORMAL_MAD
    by_zone, rows = _mean_and_count(change.reshape(_DEPTH_ZONES, -1, change.shape[1]), 1)
    threshold = np.maximum(_MIN_CHANGE_DB, _MIN_DEVIATIONS * deviation / np.sqrt(rows))
    return np.fmax.reduce(np.abs(by_zone) / threshold, axis=0)


def _mean_and_count(values: Array, axis: int) -> tuple[Array, Array]:
    """Return the mean and the number of the values that are not NaN; both are NaN if none is."""
    count = np.isfinite(values).sum(axis=axis)
    count = np.where(count > 0, count, np.nan)
    return np.nansum(values, axis=axis) / count, count


def _count_from_side(contrast: Array) -> int:
    """Count the columns in the unbroken run that differs, from the first up to a quarter of all."""
    outer = contrast[: len(contrast) // 4]
    run = np.flatnonzero(np.logical_and.accumulate(~(outer <= 1)) & (outer > 1))
    return int(run[-1]) + 1 if np.any(outer[run] > _CLEAR_CONTRAST) else 0
