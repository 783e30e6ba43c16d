"""Multiscale kernel localisation (MKL), which uses the best-fitting window at each position."""

import math
from functools import cache, partial

import numpy as np
from scipy import special

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.compilation import (
    INF,
    f32,
    fast_log,
    inline,
    kernel,
    locate_in_table,
    u32,
    u64,
)
from specklestat.core.kernels.sums import PLANES, Work, advance, at_row, make_fixed_window, sweep
from specklestat.core.threads import run_spans
from specklestat.maps.window_estimators import (
    count_required_samples,
    estimate_from_sums,
    prepare_estimator,
)
from specklestat.maps.windows import round_to_odd
from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import approximate_shape

_SMALLEST_SIDE = 5.0  # in resolution cells; the paper's smallest kernel is 5 x 5
_SIDE_RATIO = 1.3
_MAX_SIDES = 8  # A very large frame spaces its sides more widely, to keep the time linear.
_BIN_WIDTH = 0.6  # in log intensity: 2.6 dB
_MAX_BINS = 48
_CHUNK, _BLOCK_CHUNK = 64, 32  # samples and blocks that are estimated or skipped together
_MIN_SAMPLES = 8  # A window's fit is scored only if it has this many samples.
_MOMENTS = 3  # The count, intensity and log intensity precede the histogram's bins.

# The fitted CDF is tabulated against log m and log(intensity / omega).
_LOG_SHAPES = (-3.0, 4.0, 57)
_LOG_RATIOS = (-16.0, 5.0, 421)


def map_mkl(frame: Envelope, estimator: str) -> list[Array]:
    """Map m, omega at the frame's unit scale, and the chosen window side in resolution cells."""
    cell = np.maximum(frame.cell.size, 1.0)
    sides = _list_kernel_sides(frame, cell)
    blocks = Blocks.covering(frame, cells=1, fewest=24)
    chosen = _choose_windows(frame, blocks, sides[:, None] * cell / blocks.size)
    # `waiting` holds each sample's chosen window, numbered from 1. It is 0 if the sample is missing
    # or already has its estimate.
    waiting = blocks.repeat(chosen + 1) * frame.usable
    maps = [np.full(frame.shape, np.nan, np.float32) for _ in range(3)]
    windows = [make_fixed_window(round_to_odd(side * cell), frame.geometry.wraps) for side in sides]
    inputs = [prepare_estimator(frame, window, estimator) for window in windows]

    def take(index: int, least: int) -> None:
        terms, redundancy = inputs[index]
        rest = redundancy, waiting, least, f32(sides[index]), *maps
        sweep(_store_estimates, frame.source, terms, windows[index], *rest)

    # Where the chosen window gives no estimate, a smaller one is tried, and then a larger.
    for index in reversed(range(len(sides))):
        take(index, index + 1)
    for index in range(1, len(sides)):
        if waiting.any():
            take(index, 1)
    return maps


def _list_kernel_sides(frame: Envelope, cell: Array) -> Array:
    """Return the sides in cells, from 5 to k + 4, where k is an eighth of the frame's mean side."""
    extent = np.array(frame.shape) / cell
    if extent.min() < _SMALLEST_SIDE + 1:
        raise InputError(
            f"The frame ({shape_text(frame.shape)}) is smaller than MKL's smallest window of "
            f"{_SMALLEST_SIDE:g} cells.",
            "Use `method=window` with a small `window=`.",
        )
    largest = min(max(math.sqrt(extent.prod()) / 8 + 4, 2 * _SMALLEST_SIDE), extent.min() - 1)
    count = 1 + round(math.log(largest / _SMALLEST_SIDE, _SIDE_RATIO))
    return np.geomspace(_SMALLEST_SIDE, largest, min(count, _MAX_SIDES))


def _choose_windows(frame: Envelope, blocks: Blocks, sizes: Array) -> Array:
    """Return the index of the window with the smallest CDF error, for each block."""
    sample = 2 * frame.logs[:: max(1, frame.shape[0] // 64)]
    sample = sample if np.isfinite(sample).sum() > 256 else 2 * frame.logs
    low, high = np.nanquantile(sample, [0.001, 0.9999])
    bins = int(np.clip((high - low) / _BIN_WIDTH, 16, _MAX_BINS))
    width = max(high - low, 1e-3) / bins
    rows, columns = blocks.shape
    histograms = np.zeros((rows, _MOMENTS + bins, columns), np.float32)
    count = partial(_count, frame.amplitude, frame.logs, blocks.row_edges, blocks.owners[1])
    run_spans(partial(count, low, width, histograms), rows, 64)
    least_error = np.full(blocks.shape, np.inf, np.float32)
    best = np.zeros(blocks.shape, np.uint8)
    # Large windows usually fit best. Trying them first lets the error sums of small ones stop
    # early.
    for index in reversed(range(len(sizes))):
        window = make_fixed_window(
            np.minimum(round_to_odd(sizes[index]), blocks.shape), blocks.wraps
        )
        rest = low, width, _tabulate_cdf(), index, least_error, best
        sweep(_keep_better, histograms, PLANES, window, *rest)
    return best


@cache
def _tabulate_cdf() -> Array:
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
    """Choose this window wherever its error is the smallest so far.

    The error is the mean squared difference between the fitted and empirical CDFs at the bin edges.
    """
    columns = best.shape[1]
    shapes, log_omegas = np.empty(columns, f32), np.empty(columns, f32)
    below, error = np.empty(columns, f32), np.empty(columns, f32)
    for row in range(start, stop):
        sums = advance(work, row, start)
        for j in range(columns):
            count = max(sums[0, j], f32(1))
            log_omegas[j] = fast_log(sums[1, j] / count)
            shapes[j] = fast_log(approximate_shape(log_omegas[j] - sums[2, j] / count))
            below[j], error[j] = count, 0
        for first in range(0, columns, _BLOCK_CHUNK):
            for number in range(len(sums) - 1, _MOMENTS, -1):
                edge, may_win = f32(low + (number - _MOMENTS) * width), False
                for j in range(u64(first), u64(min(first + _BLOCK_CHUNK, columns))):
                    below[j] -= sums[number, j]
                    inverse_count = f32(1) / max(sums[0, j], f32(1))
                    gap = (
                        _look_up_cdf(table, shapes[j], edge - log_omegas[j])
                        - below[j] * inverse_count
                    )
                    error[j] += (sums[number - 1, j] + sums[number, j]) * inverse_count * gap * gap
                    may_win |= error[j] <= least[row, j]
                if not may_win:
                    break
        for j in range(columns):
            if sums[0, j] >= _MIN_SAMPLES and error[j] <= least[row, j]:
                least[row, j], best[row, j] = error[j], index


@inline
def _look_up_cdf(table: Array, log_shape: float, log_ratio: float) -> float:
    """Interpolate the fitted CDF between the four nearest entries of the table."""
    down, across = (
        locate_in_table(log_shape, *_LOG_SHAPES),
        locate_in_table(log_ratio, *_LOG_RATIOS),
    )
    lower = u32(u32(down) * u32(_LOG_RATIOS[2]) + u32(across))
    upper, blend = u32(lower + u32(_LOG_RATIOS[2])), down - np.floor(down)
    left = table[lower] + blend * (table[upper] - table[lower])
    lower, upper = u32(lower + u32(1)), u32(upper + u32(1))
    right = table[lower] + blend * (table[upper] - table[lower])
    return left + (across - np.floor(across)) * (right - left)


@kernel
def _store_estimates(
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
    """Store this window's m, omega and side at samples that wait for window `least` or a larger."""
    terms, window = work[3:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest, samples_per_independent = (
            count_required_samples(window, row),
            at_row(redundancy, row),
        )
        for first in range(0, waiting.shape[1], _CHUNK):
            ends, wanted = (u64(first), u64(min(first + _CHUNK, waiting.shape[1]))), False
            for j in range(*ends):
                wanted |= waiting[row, j] >= np.uint8(least)
            if not wanted:
                continue
            for j in range(*ends):
                m, omega = estimate_from_sums(
                    sums[0, j], sums[1, j], sums[2, j], terms, fewest, samples_per_independent
                )
                if (waiting[row, j] >= np.uint8(least)) & (omega > 0) & (m < INF):
                    m_map[row, j], omega_map[row, j], side_map[row, j] = m, omega, side
                    waiting[row, j] = 0
