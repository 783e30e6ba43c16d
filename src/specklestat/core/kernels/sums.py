"""Sums over a sliding window, computed without subtraction.

A running sum that subtracts what leaves the window carries the rounding error of bright tissue into
the shadow below it, and never recovers from a NaN. Here, along depth, each window is the sum of a
suffix of one block of rows and a prefix of the next. Across lines, it is built from runs of 1, 3,
9, ... neighbours. Rows stream through a small workspace, so a kernel can turn sums into estimates
while they are still in the cache::

    for row in range(start, stop):
        sums = advance(work, row, start)  # by channel and column
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from specklestat.core.arrays import Array, allocate_aligned, round_up
from specklestat.core.kernels.compilation import (
    contiguous,
    f32,
    fast_log,
    inline,
    is_usable,
    kernel,
    pasted,
    u64,
)
from specklestat.core.threads import list_shrinking_spans, run_each

_VECTOR = 16
_MIN_SAMPLES_PER_THREAD = 30_000
# The workspace holds one block of rows, followed by these rows, indexed from its end. There are
# three rows of runs, each followed by a spare row that a loop may overrun into.
_ZEROS, _HEAD, _SUMS, _RUNS = -9, -8, -7, -6

PlainWindow = tuple[int, Array, bool]  # a `Window`, as kernels take it
# One thread's state: its workspace (by rows and flattened), the source, the terms and the window.
Work = tuple[Array, Array, Array, int, PlainWindow]

PLANES = 0  # The terms are the source's channels themselves.
# The other terms come from the amplitude R and the intensity I. Their first channel counts the
# usable samples.
LOG_MOMENTS = 1  # I, log I
MOMENTS = 2  # I, I**2
POWERS = 3  # R, R**2, R**3, R**4
XU_MOMENTS = 4  # I, log I, I log I


class Window(NamedTuple):
    """A sliding window, cut off at the frame's borders. Its width may change with depth."""

    samples: int
    lines: Array  # int64: one width for each row, or one for all
    wraps: bool


def make_fixed_window(size: Sequence[float] | Array, wraps: bool = False) -> Window:
    """Return a window with the same (samples, lines) at every row."""
    return Window(int(size[0]), np.array([size[1]], np.int64), wraps)


def get_middle_size(window: Window) -> tuple[int, int]:
    """Return the window's (samples, lines) at the middle depth."""
    return window.samples, int(window.lines[len(window.lines) // 2])


def sweep(
    driver: Callable[..., None], source: Array, terms: int, window: Window, *rest: object
) -> None:
    """Run ``driver(work, start, stop, *rest)`` over all rows, in parallel.

    `source` is float32, laid out (rows, channels, columns).
    """
    width = round_up(source.shape[2] + max(window.lines.tolist()) // 2 * 2, _VECTOR)
    shape = window.samples - _ZEROS, count_channels(terms, source.shape[1]), width
    plain = tuple(window)  # Numba infers the type of a plain tuple ten times as fast.

    def run(span: tuple[int, int]) -> None:
        workspace = allocate_aligned(shape)
        workspace.fill(0)
        driver((workspace, workspace.reshape(-1), source, terms, plain), *span, *rest)

    # Each span starts by summing one window's height of rows, so it must be much longer than that.
    shortest = max(_MIN_SAMPLES_PER_THREAD // source[0].size, 2 * window.samples)
    run_each(run, list_shrinking_spans(len(source), shortest))


def sum_in_windows(source: Array, window: Window, terms: int = PLANES) -> Array:
    """Return the window sums of the terms of a (rows, channels, columns) array, in that layout."""
    rows, planes, columns = source.shape
    sums = np.empty((rows, count_channels(terms, planes), columns), np.float32)
    sweep(_keep_sums, contiguous(source), terms, window, sums)
    return sums


@kernel
def _keep_sums(work: Work, start: int, stop: int, out: Array) -> None:
    for row in range(start, stop):
        sums = advance(work, row, start)
        for channel in range(out.shape[1]):
            for j in range(out.shape[2]):
                out[row, channel, j] = sums[channel, j]


@inline
def at_row(values: Array, row: int) -> int:
    """Return the entry for a row, from an array that has one for each row or one for all."""
    return values[min(row, len(values) - 1)]


@pasted
def advance(work: Work, row: int, start: int) -> Array:
    """Return the (channel, column) sums at a row. Rows must be requested in order from `start`."""
    rows, flat, source, terms, (samples, widths, wraps) = work
    margin, lines = (rows.shape[2] - source.shape[2]) // 2, at_row(widths, row)
    length, last = rows.shape[1] * rows.shape[2], row + (samples - 1) // 2
    for entering in range(row - samples // 2 if row == start else last, last + 1):
        # Slots follow the frame's rows, so threads do not affect rounding.
        slot = entering % samples
        fill_terms(source, entering, terms, rows, slot, margin)
        _sum_down(flat, length, samples, slot)
    if wraps:
        _wrap(rows[_RUNS], margin, source.shape[2])
    _sum_across(flat, length, margin - lines // 2, lines)
    return rows[_SUMS]


@pasted
def _sum_down(flat: Array, row_length: int, samples: int, slot: int) -> None:
    """Store in the first run the sums down the window that ends with the row in `slot`."""
    length, entering = u64(row_length), u64(slot * row_length)
    head, runs = u64(len(flat) + _HEAD * row_length), u64(len(flat) + _RUNS * row_length)
    for j in range(length):
        total = flat[head + j] + flat[entering + j]
        flat[head + j] = total
        flat[runs + j] = total + flat[entering + length + j]
    if slot == samples - 1:
        for j in range(length):
            flat[head + j] = 0
        for above in range(samples - 2, 0, -1):
            tail = u64(above) * length
            for j in range(length):
                flat[tail + j] += flat[tail + length + j]


@pasted
def _wrap(sums: Array, margin: int, columns: int) -> None:
    for channel in range(len(sums)):
        for j in range(margin):
            sums[channel, margin - 1 - j] = sums[channel, margin + columns - 1 - j]
            sums[channel, margin + columns + j] = sums[channel, margin + j]


@pasted
def _sum_across(work: Array, length: int, first: int, lines: int) -> None:
    """Sum `lines` neighbours from `first` on, one ternary digit of `lines` at a time.

    All channels go as one row of `length` values; their margins keep them apart.
    """
    zeros, out = len(work) + _ZEROS * length, len(work) + _SUMS * length
    runs = len(work) + _RUNS * length
    source, run, done = runs, 1, 0
    while done < lines:
        digit = (lines - done) // run
        digit = digit % 3 if digit > 3 else digit
        if digit:  # Add this many runs to the sums.
            a, target = source + first + done, out
            b = a + run if digit > 1 else zeros
            c = a + 2 * run if digit > 2 else zeros
            keep, done = done > 0, done + digit * run
        else:  # Make the runs three times as long.
            a, b, c, keep = source, source + run, source + 2 * run, False
            source = target = runs + length * (4 if source == runs + 2 * length else 2)
            run *= 3
        for j in range(u64(length)):
            three = work[u64(a) + j] + work[u64(b) + j] + work[u64(c) + j]
            work[u64(target) + j] = (work[u64(target) + j] if keep else f32(0)) + three


def count_channels(terms: int, planes: int) -> int:
    """Return the number of sums that this set of terms produces."""
    return planes if terms == PLANES else 5 if terms == POWERS else 4 if terms == XU_MOMENTS else 3


@pasted
def fill_terms(source: Array, row: int, terms: int, work: Array, slot: int, margin: int) -> None:
    """Write one row's terms into ``work[slot, :, margin:]``. Beyond the source they are 0."""
    columns, at = u64(source.shape[2]), u64(margin)
    is_inside = 0 <= row < len(source)
    if terms == PLANES or not is_inside:
        for plane in range(work.shape[1]):
            for j in range(columns):
                work[slot, plane, at + j] = source[row, plane, j] if is_inside else f32(0)
        return
    logs = (terms == LOG_MOMENTS) | (terms == XU_MOMENTS)
    for j in range(columns):
        value = source[row, 0, j]
        kept, first = is_usable(value), value if terms == POWERS else value * value
        second = f32(2) * fast_log(value) if logs else first * first
        work[slot, 0, at + j] = f32(1) if kept else f32(0)
        work[slot, 1, at + j] = first if kept else f32(0)
        work[slot, 2, at + j] = second if kept else f32(0)
    # Each further term is the previous one times the first.
    for channel in range(3, work.shape[1]):
        for j in range(columns):
            work[slot, channel, at + j] = work[slot, channel - 1, at + j] * work[slot, 1, at + j]
