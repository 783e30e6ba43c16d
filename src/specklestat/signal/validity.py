"""Detection of padding, and helpers that the tests for quantisation and clipping share."""

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array, subsample
from specklestat.core.kernels.compilation import INFINITY_BITS, i32, kernel
from specklestat.scan.frame_statistics import sample_rows

# Echo never keeps one value for this many consecutive samples.
_PADDING_RUN = 16
_MIN_STEPS = 8
_TESTED_ROWS = 48
LEVEL_WINDOW = 129, 25  # the window of the local mean brightness, as (samples, lines)
# A frame is refused if a larger fraction is clipped or coarsely quantised.
MAX_CORRUPT_FRACTION = 0.7


def find_padding(frame: Array) -> Array:
    """Mark the samples of a float32 frame that are not finite, or constant along depth."""
    found = ~np.isfinite(frame)
    _mark_runs(np.ascontiguousarray(frame), found, np.ones(frame.shape[1], np.int32))
    return found


@kernel
def may_be_padded(amplitude: Array) -> bool:
    """Test quickly for non-zero padding. Any run of it includes three of the tested rows."""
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


def sample_test_rows(frame: Array) -> Array:
    """Return enough rows to reveal quantisation or clipping."""
    return sample_rows(frame, _TESTED_ROWS)


def repeats_values(frame: Array) -> bool:
    """Test quickly for quantisation and clipping, by whether some rows repeat a value."""
    rows = np.abs(sample_test_rows(frame.real).astype(np.float32, order="C"))
    return _has_repeats(rows.view(np.int32))


@kernel
def _has_repeats(bits: Array) -> bool:
    """Compare the floats' bits as integers, which have the same order and can be vectorised."""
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
    """Return whether an envelope is quantised to so few whole numbers that m would be too high."""
    sample = subsample(amplitude, 8192)
    sample = sample[(sample > 0) & (sample < np.inf)]
    return bool(sample.size and not np.any(sample % 1) and np.median(sample) < _MIN_STEPS)


def average_in_window(values: Array, window: tuple[int, int]) -> Array:
    """Return the mean in a sliding window, in single precision, with mirrored borders."""
    return ndimage.uniform_filter(values.astype(np.float32, copy=False), window)


def dilate_in_depth(marked: Array, reach: int) -> Array:
    """Dilate a mask by `reach` samples in both directions along depth."""
    marked, covered = marked.copy(), 0
    while covered < reach:
        step = min(covered + 1, reach - covered)
        marked[step:] |= marked[:-step]
        marked[:-step] |= marked[step:]
        covered += step
    return marked
