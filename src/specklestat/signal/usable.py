"""Which samples are padding, and what the searches for rounding and for clipping share."""

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array, thinned
from specklestat.core.kernels.compiling import INFINITY_BITS, i32, kernel
from specklestat.scan.signs import some_rows

# Echo never holds one value for this many samples in a row.
_PADDING_RUN = 16
_FEWEST_STEPS = 8
_TRIED_ROWS = 48
LEVEL_WINDOW = 129, 25  # samples by lines, over which the speckle's level is judged
MOST_SPOILT = 0.7  # the share of a frame that is clipped or coarse, beyond which it is refused


def padding(frame: Array) -> Array:
    """True where a float32 frame is not finite, or constant along depth."""
    found = ~np.isfinite(frame)
    _mark_runs(np.ascontiguousarray(frame), found, np.ones(frame.shape[1], np.int32))
    return found


@kernel
def may_be_padded(amplitude: Array) -> bool:
    """A quick look for padding that is not zero: any run of it spans three rows that are tried."""
    step, found = _PADDING_RUN // 4, False
    for row in range(2 * step, len(amplitude), 2 * step):
        for j in range(amplitude.shape[1]):
            value = amplitude[row, j]
            level = (value == amplitude[row - step, j]) & (value == amplitude[row - 2 * step, j])
            found |= level & (value > 0)
    return found


@kernel
def _mark_runs(frame: Array, found: Array, run: Array) -> None:
    least = _PADDING_RUN
    for row in range(1, frame.shape[0]):
        reached = False
        for j in range(len(run)):
            run[j] = run[j] + 1 if frame[row, j] == frame[row - 1, j] else 1
            reached |= run[j] >= least
        if reached:
            for j in range(len(run)):
                if run[j] >= least:
                    for back in range(least if run[j] == least else 1):
                        found[row - back, j] = True


def tried_rows(frame: Array) -> Array:
    """Enough rows to show rounding or clipping."""
    return some_rows(frame, _TRIED_ROWS)


def repeats_values(frame: Array) -> bool:
    """A quick look for rounding and clipping: whether some rows hold a value more than once."""
    rows = np.abs(tried_rows(frame.real).astype(np.float32, order="C"))
    return _repeats(rows.view(np.int32))


@kernel
def _repeats(bits: Array) -> bool:
    """Positive floats order as their bits do, and integers vectorise."""
    repeats, columns = 0, bits.shape[1]
    for row in range(len(bits)):
        peak = i32(0)
        for j in range(columns):
            peak = max(peak, bits[row, j] if bits[row, j] < INFINITY_BITS else i32(0))
        for tried in (peak, bits[row, columns // 3], bits[row, columns // 2]):
            if 0 < tried < INFINITY_BITS:
                repeats -= 1
                for j in range(columns):
                    repeats += bits[row, j] == tried
    return repeats > 1


def is_coarse(amplitude: Array) -> bool:
    """Whether an envelope is rounded to so few whole numbers that its m comes out too high."""
    sample = thinned(amplitude, 8192)
    sample = sample[(sample > 0) & (sample < np.inf)]
    return bool(sample.size and not np.any(sample % 1) and np.median(sample) < _FEWEST_STEPS)


def window_mean(values: Array, window: tuple[int, int]) -> Array:
    """In single precision, mirrored at the borders."""
    return ndimage.uniform_filter(values.astype(np.float32, copy=False), window)


def widened(marked: Array, reach: int) -> Array:
    """Marks spread by `reach` samples both ways along depth."""
    marked, covered = marked.copy(), 0
    while covered < reach:
        step = min(covered + 1, reach - covered)
        marked[step:] |= marked[:-step]
        marked[:-step] |= marked[step:]
        covered += step
    return marked
