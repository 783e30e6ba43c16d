"""A coarse grid of blocks over a frame, for calculations that do not need every sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from specklestat.core.arrays import Array, allocate_aligned
from specklestat.core.caching import lazy
from specklestat.core.kernels.compilation import NAN, f32, fast_exp, is_usable, kernel, pasted, u64
from specklestat.core.threads import choose_even_span, run_spans
from specklestat.signal.samples import Envelope

_MIN_ROWS_PER_THREAD = 32
_HEIGHT_LIMITS = 0.6, 2  # limits of a block's height, relative to that at the median cell


@dataclass(frozen=True)
class Blocks:
    """A grid of rectangular blocks between the given row and column boundaries."""

    row_edges: Array
    column_edges: Array
    wraps: bool

    @classmethod
    def covering(cls, frame: Envelope, cells: float, fewest: float) -> "Blocks":
        """Cover a frame with blocks whose sides are about `cells` resolution cells long.

        Both sides are enlarged if a block would hold fewer than `fewest` samples. The height
        follows the axial resolution as it changes with depth.
        """
        sides = np.maximum(np.multiply(frame.cell.size, cells), 1.0)
        sides *= max(1.0, math.sqrt(fewest / sides.prod()))
        heights = np.clip(frame.cell.axial / frame.cell.size[0], *_HEIGHT_LIMITS) * sides[0]
        reached = np.r_[0, np.cumsum(1 / np.maximum(heights, 1))]
        marks = np.linspace(0, reached[-1], max(1, round(reached[-1])) + 1)
        rows = np.interp(marks, reached, np.arange(len(reached)))
        lines = frame.shape[1]
        columns = np.linspace(0, lines, max(1, round(lines / _round_in_ratio(sides[1]))) + 1)
        edges = (np.rint(at).astype(np.int64) for at in (rows, columns))
        down, across = (each[np.diff(each, prepend=-1) > 0] for each in edges)
        return cls(down, across, frame.geometry.wraps)

    @classmethod
    def uniform(cls, frame: Envelope, sides: Array) -> "Blocks":
        """Cover a frame with blocks of one size, the nearest to these (samples, lines)."""
        down, across = (
            np.r_[0 : length : _round_in_ratio(max(side, 1)), length]
            for length, side in zip(frame.shape, sides, strict=True)
        )
        return cls(down, across, frame.geometry.wraps)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks down and across."""
        return len(self.row_edges) - 1, len(self.column_edges) - 1

    @property
    def size(self) -> tuple[float, float]:
        """The mean size of a block, as (samples, lines)."""
        return self.row_edges[-1] / self.shape[0], self.column_edges[-1] / self.shape[1]

    @lazy
    def owners(self) -> tuple[Array, Array]:
        """The block row that contains each row, and the block column that contains each column."""
        down, across = (np.diff(edges) for edges in (self.row_edges, self.column_edges))
        return np.repeat(np.arange(len(down)), down), np.repeat(np.arange(len(across)), across)

    def repeat(self, values: Array) -> Array:
        """Expand one value per block to the frame's grid, without interpolation."""
        return values[:, self.owners[1]].take(self.owners[0], axis=0)

    @property
    def middle_rows(self) -> Array:
        """The row of the frame at the middle of each block row."""
        return (self.row_edges[:-1] + self.row_edges[1:]) // 2

    @lazy
    def areas(self) -> Array:
        """The number of samples in each block."""
        return np.outer(np.diff(self.row_edges), np.diff(self.column_edges)).astype(np.float32)

    def sums(self, values: Array) -> Array:
        """Sum the values over each block."""
        down = np.add.reduceat(values, self.row_edges[:-1], axis=0, dtype=np.float32)
        return np.add.reduceat(down, self.column_edges[:-1], axis=1)

    def fraction(self, marked: Array) -> Array:
        """Return the fraction of each block's samples that are marked."""
        return self.sums(marked) / self.areas

    def moments(self, frame: Envelope) -> Array:
        """Return each block's count of usable samples, and their sums of intensity and its log."""
        sums = np.zeros((3, *self.shape), np.float32)
        edges = self.row_edges, self.column_edges
        task = partial(_sum_moments, frame.amplitude, frame.logs, *edges, sums)
        _run_in_parallel(task, self.shape[0], frame.shape[1])
        return sums

    def dark_sums(self, frame: Envelope, levels: Array) -> Array:
        """Sum exp(-intensity / level) over each block's usable samples, given each row's level."""
        sums = np.zeros((1, *self.shape), np.float32)
        rates = (1 / np.maximum(levels, 1e-30)).astype(np.float32)
        task = partial(
            _sum_darkness, frame.amplitude, rates, self.row_edges, self.column_edges, sums
        )
        _run_in_parallel(task, self.shape[0], frame.shape[1])
        return sums[0]

    def differences(self, frame: Envelope, offsets: Sequence[tuple[int, int]]) -> Array:
        """Sum absolute differences of log amplitude at each offset by block, and count them."""
        sums = np.empty((len(offsets), 2, *self.shape), np.float32)
        apart = np.minimum(offsets, np.subtract(frame.shape, 1))
        edges = self.row_edges, self.column_edges
        for (depth_lag, across_lag), out in zip(apart, sums, strict=True):
            task = partial(_sum_differences, frame.logs, depth_lag, across_lag, *edges, out)
            _run_in_parallel(task, self.shape[0], frame.shape[1])
        return sums

    def interpolate(
        self, planes: Array, frame: Envelope | None = None, out: Array | None = None
    ) -> Array:
        """Interpolate channels of block values onto the frame's grid.

        If `frame` is given, the result is NaN at its missing samples.
        """
        shape = self.row_edges[-1], self.column_edges[-1]
        amplitude = np.ones(shape, np.float32) if frame is None else frame.amplitude
        out = allocate_aligned((len(planes), *shape)) if out is None else out
        planes = np.ascontiguousarray(planes, np.float32)
        _run_in_parallel(
            partial(_interpolate_bilinearly, planes, *self._interpolation_weights, amplitude, out),
            *shape,
        )
        return out

    @lazy
    def _interpolation_weights(self) -> tuple[Array, ...]:
        down = _find_interpolation_weights(self.row_edges, wraps=False)
        return *down, *_find_interpolation_weights(self.column_edges, self.wraps)


def _round_in_ratio(width: float) -> int:
    """Round a width of 1 or more on a logarithmic scale, on which 1.45 is nearer to 2 than to 1."""
    below = math.floor(width)
    return below + 1 if width / below > (below + 1) / width else below


def _run_in_parallel(task: Callable[[Array, int, int], object], rows: int, lines: int) -> None:
    """Run ``task(scratch, start, stop)`` over the rows, with three rows of zeros as scratch."""
    span = choose_even_span(rows, _MIN_ROWS_PER_THREAD)
    run_spans(lambda *ends: task(np.zeros((3, lines), np.float32), *ends), rows, span)


def _find_interpolation_weights(edges: Array, wraps: bool) -> tuple[Array, Array]:
    """Return the two blocks whose centres enclose each sample, and the weight of the second."""
    centres, count = (edges[:-1] + edges[1:] - 1) / 2, len(edges) - 1
    numbers = np.arange(count)
    if wraps:
        centres = np.r_[centres[-1] - edges[-1], centres, centres[0] + edges[-1]]
        numbers = np.arange(-1, count + 1)
    place = np.interp(np.arange(edges[-1]), centres, numbers)
    sides = np.array([np.floor(place), np.ceil(place)]) % count
    return sides.astype(np.uint32), (place % 1).astype(np.float32)


@kernel
def _sum_moments(
    amplitude: Array,
    logs: Array,
    down: Array,
    across: Array,
    out: Array,
    totals: Array,
    start: int,
    stop: int,
) -> None:
    for block in range(start, stop):
        for row in range(down[block], down[block + 1]):
            for j in range(logs.shape[1]):
                value, level = amplitude[row, j], logs[row, j]
                totals[0, j] += f32(1) if level == level else f32(0)
                totals[1, j] += value * value if level == level else f32(0)
                totals[2, j] += level + level if level == level else f32(0)
        _gather(totals, across, out, block)


@kernel
def _sum_darkness(
    amplitude: Array,
    rates: Array,
    down: Array,
    across: Array,
    out: Array,
    totals: Array,
    start: int,
    stop: int,
) -> None:
    for block in range(start, stop):
        for row in range(down[block], down[block + 1]):
            for j in range(amplitude.shape[1]):
                value = amplitude[row, j]
                darkness = fast_exp(-min(value * value * rates[row], f32(30)))
                totals[0, j] += darkness if is_usable(value) else f32(0)
        _gather(totals, across, out, block)


@kernel
def _interpolate_bilinearly(
    planes: Array,
    rows: Array,
    lower_weight: Array,
    columns: Array,
    right_weight: Array,
    amplitude: Array,
    out: Array,
    widened: Array,
    start: int,
    stop: int,
) -> None:
    for plane in range(len(planes)):
        for row in range(start, stop):
            if row == start or rows[0, row] != rows[0, row - 1] or rows[1, row] != rows[1, row - 1]:
                for side in range(2):
                    block = rows[side, row]
                    for j in range(out.shape[2]):
                        left = planes[plane, block, columns[0, j]]
                        right = planes[plane, block, columns[1, j]]
                        widened[side, j] = left + right_weight[j] * (right - left)
            weight = lower_weight[row]
            for j in range(out.shape[2]):
                value = (f32(1) - weight) * widened[0, j] + weight * widened[1, j]
                out[plane, row, j] = value if is_usable(amplitude[row, j]) else NAN


@kernel
def _sum_differences(
    logs: Array,
    depth_lag: int,
    across_lag: int,
    down: Array,
    across: Array,
    out: Array,
    totals: Array,
    start: int,
    stop: int,
) -> None:
    rows, columns = logs.shape
    other, middle = u64(across_lag), u64(across_lag // 2)
    for block in range(start, stop):
        for row in range(down[block], down[block + 1]):
            top = min(max(row - depth_lag // 2, 0), rows - 1 - depth_lag)
            for j in range(u64(columns - across_lag)):
                step = abs(logs[top, j] - logs[top + depth_lag, other + j])
                totals[0, middle + j] += step if step == step else f32(0)
                totals[1, middle + j] += f32(1) if step == step else f32(0)
        _gather(totals, across, out, block)


@pasted
def _gather(totals: Array, across: Array, out: Array, block: int) -> None:
    """Add up the per-line `totals` into one row of blocks, and reset them to zero."""
    for plane in range(len(out)):
        for column in range(len(across) - 1):
            total = f32(0)
            for j in range(u64(across[column]), u64(across[column + 1])):
                total += totals[plane, j]
            out[plane, block, column] = total
        for j in range(totals.shape[1]):
            totals[plane, j] = 0
