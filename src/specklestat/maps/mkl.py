"""Multiscale kernel localisation (MKL): at each place, the window that Nakagami fits best."""

import math
from functools import cache, partial

import numpy as np
from scipy import special

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.compiling import (
    INF,
    f32,
    fast_log,
    inline,
    kernel,
    table_place,
    u32,
    u64,
)
from specklestat.core.kernels.sums import Work, advance, at_row, fixed_window, sweep
from specklestat.core.kernels.terms import PLANES
from specklestat.core.threads import run_spans
from specklestat.maps.fixed import estimate_from_sums, estimator_inputs, fewest_samples
from specklestat.maps.sizes import nearest_odd
from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import quick_shape

_SMALLEST_SIDE = 5.0  # cells; the paper's smallest kernel is 5 x 5
_SIDE_RATIO = 1.3
_MOST_SIDES = 8  # on a very large frame they lie further apart, so that time grows only with size
_BIN_WIDTH = 0.6  # in log intensity: 2.6 dB
_MOST_BINS = 48
_STRETCH, _BLOCK_STRETCH = 64, 32  # samples, and blocks, that are estimated or skipped together
_FEWEST_SAMPLES = 8  # for a window's fit to be judged
_MOMENTS = 3  # count, intensity and log intensity precede the histogram's bins

# The fitted CDF is tabulated against log m and log(intensity / omega).
_LOG_SHAPES = (-3.0, 4.0, 57)
_LOG_RATIOS = (-16.0, 5.0, 421)


def mkl_maps(frame: Envelope, estimator: str) -> list[Array]:
    """m, omega at the frame's unit scale, and the chosen side in cells."""
    cell = np.maximum(frame.cell.size, 1.0)
    sides = _kernel_sides(frame, cell)
    blocks = Blocks.covering(frame, cells=1, fewest=24)
    chosen = _best_fitting(frame, blocks, sides[:, None] * cell / blocks.size)
    # The windows are numbered from 1. A sample that waits for none is missing, or has its estimate.
    waiting = blocks.repeat(chosen + 1) * frame.usable
    maps = [np.full(frame.shape, np.nan, np.float32) for _ in range(3)]
    windows = [fixed_window(nearest_odd(side * cell), frame.geometry.wraps) for side in sides]
    inputs = [estimator_inputs(frame, window, estimator) for window in windows]

    def take(index: int, least: int) -> None:
        terms, redundancy = inputs[index]
        rest = redundancy, waiting, least, f32(sides[index]), *maps
        sweep(_take, frame.source, terms, windows[index], *rest)

    # Where the chosen window gives no estimate, a smaller one is tried, and then a larger.
    for index in reversed(range(len(sides))):
        take(index, index + 1)
    for index in range(1, len(sides)):
        if waiting.any():
            take(index, 1)
    return maps


def _kernel_sides(frame: Envelope, cell: Array) -> Array:
    """Sides in cells: the paper's 5 to k + 4, with k an eighth of the frame's (mean) side."""
    extent = np.array(frame.shape) / cell
    if extent.min() < _SMALLEST_SIDE + 1:
        raise InputError(
            f"The frame ({shape_text(frame.shape)}) is smaller than MKL's smallest window of "
            f"{_SMALLEST_SIDE:g} cells. Use `method=window` with a small `window=`."
        )
    largest = min(max(math.sqrt(extent.prod()) / 8 + 4, 2 * _SMALLEST_SIDE), extent.min() - 1)
    count = 1 + round(math.log(largest / _SMALLEST_SIDE, _SIDE_RATIO))
    return np.geomspace(_SMALLEST_SIDE, largest, min(count, _MOST_SIDES))


def _best_fitting(frame: Envelope, blocks: Blocks, sizes: Array) -> Array:
    """For each block, which of the windows (sized in blocks) has the least CDF error."""
    sample = 2 * frame.logs[:: max(1, frame.shape[0] // 64)]
    sample = sample if np.isfinite(sample).sum() > 256 else 2 * frame.logs
    low, high = np.nanquantile(sample, [0.001, 0.9999])
    bins = int(np.clip((high - low) / _BIN_WIDTH, 16, _MOST_BINS))
    width = max(high - low, 1e-3) / bins
    rows, columns = blocks.shape
    histograms = np.zeros((rows, _MOMENTS + bins, columns), np.float32)
    count = partial(_count, frame.amplitude, frame.logs, blocks.row_edges, blocks.owners[1])
    run_spans(partial(count, low, width, histograms), rows, 64)
    least_error = np.full(blocks.shape, np.inf, np.float32)
    best = np.zeros(blocks.shape, np.uint8)
    # Large windows mostly fit best, and the error of a small one need not be summed to its end.
    for index in reversed(range(len(sizes))):
        window = fixed_window(np.minimum(nearest_odd(sizes[index]), blocks.shape), blocks.wraps)
        rest = low, width, _cdf_table(), index, least_error, best
        sweep(_keep_better, histograms, PLANES, window, *rest)
    return best


@cache
def _cdf_table() -> Array:
    shape = np.exp(np.linspace(*_LOG_SHAPES))[:, None]
    return special.gammainc(shape, shape * np.exp(np.linspace(*_LOG_RATIOS))).astype(f32).ravel()


@kernel
def _count(
    amplitude: Array,
    logs: Array,
    down: Array,
    across: Array,
    low: float,
    width: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    top = out.shape[1] - _MOMENTS - 1
    for i in range(start, stop):
        for row in range(down[i], down[i + 1]):
            for j in range(logs.shape[1]):
                level = 2 * logs[row, j]
                if level == level:
                    block = across[j]
                    out[i, 0, block] += 1
                    out[i, 1, block] += amplitude[row, j] ** 2
                    out[i, 2, block] += level
                    out[i, _MOMENTS + min(max(int((level - low) / width), 0), top), block] += 1


@kernel
def _keep_better(
    work: Work,
    start: int,
    stop: int,
    low: float,
    width: float,
    table: Array,
    index: int,
    least: Array,
    best: Array,
) -> None:
    """Choose this window where its error is the least so far.

    That is the mean squared gap between fitted and empirical CDF, at the edges of the bins.
    """
    columns = best.shape[1]
    shapes, log_omegas = np.empty(columns, f32), np.empty(columns, f32)
    below, error = np.empty(columns, f32), np.empty(columns, f32)
    for row in range(start, stop):
        sums = advance(work, row, start)
        for j in range(columns):
            count = max(sums[0, j], f32(1))
            log_omegas[j] = fast_log(sums[1, j] / count)
            shapes[j] = fast_log(quick_shape(log_omegas[j] - sums[2, j] / count))
            below[j], error[j] = count, 0
        for first in range(0, columns, _BLOCK_STRETCH):
            for number in range(len(sums) - 1, _MOMENTS, -1):
                edge, may_win = f32(low + (number - _MOMENTS) * width), False
                for j in range(u64(first), u64(min(first + _BLOCK_STRETCH, columns))):
                    below[j] -= sums[number, j]
                    share = f32(1) / max(sums[0, j], f32(1))
                    gap = _fitted(table, shapes[j], edge - log_omegas[j]) - below[j] * share
                    error[j] += (sums[number - 1, j] + sums[number, j]) * share * gap * gap
                    may_win |= error[j] <= least[row, j]
                if not may_win:
                    break
        for j in range(columns):
            if sums[0, j] >= _FEWEST_SAMPLES and error[j] <= least[row, j]:
                least[row, j], best[row, j] = error[j], index


@inline
def _fitted(table: Array, log_shape: float, log_ratio: float) -> float:
    """The CDF, between the four nearest entries of the table."""
    down, across = table_place(log_shape, *_LOG_SHAPES), table_place(log_ratio, *_LOG_RATIOS)
    lower = u32(u32(down) * u32(_LOG_RATIOS[2]) + u32(across))
    upper, blend = u32(lower + u32(_LOG_RATIOS[2])), down - np.floor(down)
    left = table[lower] + blend * (table[upper] - table[lower])
    lower, upper = u32(lower + u32(1)), u32(upper + u32(1))
    right = table[lower] + blend * (table[upper] - table[lower])
    return left + (across - np.floor(across)) * (right - left)


@kernel
def _take(
    work: Work,
    start: int,
    stop: int,
    redundancy: Array,
    waiting: Array,
    least: int,
    side: float,
    m_map: Array,
    omega_map: Array,
    side_map: Array,
) -> None:
    """Put this window's m, omega and side where a sample waits for window `least` or a larger."""
    terms, window = work[3:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest, samples_each = fewest_samples(window, row), at_row(redundancy, row)
        for first in range(0, waiting.shape[1], _STRETCH):
            ends, wanted = (u64(first), u64(min(first + _STRETCH, waiting.shape[1]))), False
            for j in range(*ends):
                wanted |= waiting[row, j] >= np.uint8(least)
            if not wanted:
                continue
            for j in range(*ends):
                m, omega = estimate_from_sums(
                    sums[0, j], sums[1, j], sums[2, j], terms, fewest, samples_each
                )
                if (waiting[row, j] >= np.uint8(least)) & (omega > 0) & (m < INF):
                    m_map[row, j], omega_map[row, j], side_map[row, j] = m, omega, side
                    waiting[row, j] = 0
