"""The resolution cell, measured from the speckle, and the samples that a window really holds."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from specklestat.core.arrays import Array, aligned_empty, median
from specklestat.core.caching import lazy
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compiling import NAN, f32, fast_log, is_usable, kernel, pasted
from specklestat.core.threads import even_span, run_spans
from specklestat.signal.redundancy import fill_redundancy

# A pulse's length is the sound speed times its duration at -20 dB. Its echo, drawn at half the
# sound speed, is half as long, and a cell is that echo's width at -6 dB.
CELLS_PER_PULSE_LENGTH = 2 * math.sqrt(math.log(10) / math.log(2))
# The mean absolute difference between the logarithms of two unrelated Rayleigh amplitudes.
RAYLEIGH_DIFFERENCE = math.log(2)

LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
_SMALLEST = 0.5
_WORTH_A_THREAD = 200_000  # samples
_PAIRS_PER_LAG, _FEWEST_PAIRS = 120_000, 16
# The cell is measured in bands of rows, each of at least so many rows and samples.
_MOST_BANDS, _BAND_ROWS, _BAND_SAMPLES = 16, 48, 12_000
_FLAT = 0.9  # the difference at half a lag over that at the whole, at which it has levelled off
_NEARLY_FLAT = 0.7  # from here on a ratio that falls again has passed a knee too
# Noise also makes the ratio fall, so that test needs an SNR of 17 dB, which raises `flat` this
# much.
_SLIGHT_NOISE = 0.012
_RAYLEIGH_LEVEL = 0.85 * RAYLEIGH_DIFFERENCE  # well under it, a knee may be noise on a wide cell


@dataclass(frozen=True)
class Cell:
    """The width at half maximum of the point-spread function, at every row of a frame."""

    axial: Array  # in samples
    lateral: Array  # in lines
    coherence: Array  # the share of the intensity's correlation that noise leaves
    contrast: float = 1.0  # how much unrelated log amplitudes differ, against Rayleigh speckle's

    @classmethod
    def uniform(cls, size: tuple[float, float], rows: int) -> "Cell":
        """A cell that is the same at every depth."""
        return cls(np.full(rows, float(size[0])), np.full(rows, float(size[1])), np.ones(rows))

    def in_rows(self, rows: slice) -> "Cell":
        """That of some of the frame's rows."""
        return Cell(self.axial[rows], self.lateral[rows], self.coherence[rows], self.contrast)

    @lazy
    def size(self) -> tuple[float, float]:
        """The median (samples, lines)."""
        return median(self.axial), median(self.lateral)

    def redundancy(self, window: tuple[float, float | Array] = (1e9, 1e9)) -> tuple[Array, Array]:
        """Samples per independent sample in a window at each row: for omega, then for m.

        The log-moment gap behind m decorrelates faster than intensity does: where intensities
        correlate by rho, it correlates as the sum over k >= 2 of rho**k / k**2.
        """
        out, lines = np.empty((2, len(self.axial))), np.array(window[1], float, ndmin=1)
        fill_redundancy(self.axial, self.lateral, self.coherence, float(window[0]), lines, out)
        return out[0], out[1]


def log_amplitude(amplitude: Array) -> Array:
    """The logarithm of a float32 frame, NaN where it is missing."""
    logs = aligned_empty(amplitude.shape)
    source, target = amplitude.ravel(), logs.ravel()
    span = even_span(len(source), _WORTH_A_THREAD)
    run_spans(lambda start, stop: _logs(source[start:stop], target[start:stop]), len(source), span)
    return logs


@kernel
def _logs(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = fast_log(source[j]) if is_usable(source[j]) else NAN


def measure_cell(logs: Array, noise: Array | None = None) -> Cell:
    """The cell of a frame of log amplitudes, from how fast neighbours come to differ.

    Differences of logarithms ignore gain, and their absolute value is hardly moved by edges.
    `noise` is its mean intensity at each row, which would otherwise make the cell look small.
    """
    bands = max(1, min(len(logs) // _BAND_ROWS, logs.size // _BAND_SAMPLES, _MOST_BANDS))
    coherence = np.ones(bands) if noise is None else _coherence(logs, noise, bands)
    # Noise does most of the rise at the first lag, so what is left of it is flatter.
    flat = _FLAT if noise is None else 1 - (1 - _FLAT) * median(coherence) ** 3
    differences = [_differences(logs, axis, bands, flat) for axis in (0, 1)]
    # Structure lifts the level along one axis more than the other; the lower is the speckle's.
    level = np.maximum(min((mean[-1] for mean in differences), key=np.ndarray.sum), 1e-9)
    widths = np.empty((2, bands))
    for mean, along_axis in zip(differences, widths, strict=True):
        _fill_widths(speckle_correlation(mean, level) / coherence, along_axis)
    centres = (np.arange(bands) + 0.5) * (len(logs) / bands)
    rows = np.arange(len(logs), dtype=float)
    axial, lateral, coherence = (np.interp(rows, centres, each) for each in (*widths, coherence))
    return Cell(axial, lateral, coherence, median(level) / RAYLEIGH_DIFFERENCE)


def _coherence(logs: Array, noise: Array, bands: int) -> Array:
    """In each band of rows, the square of the echo's share of the intensity."""
    found = np.ones(bands)
    for band, rows in enumerate(np.array_split(np.arange(0, len(logs), 4), bands)):
        intensity = np.exp(2 * logs[rows])
        if np.isfinite(intensity).any():
            share = noise[rows].mean() / np.nanmean(intensity)
            found[band] = (1 - min(share, 0.5)) ** 2
    return found


def _differences(logs: Array, axis: int, bands: int, flat: float) -> Array:
    """Mean differences by (lag, band), up to the lag at which the speckle's share levels off."""
    sums = np.zeros((len(LAGS), 2, bands))
    count = _sum_until_level(logs, axis, flat, np.empty(len(LAGS)), sums)
    if count < 2:
        raise NoDataError(
            "There is too little speckle here to measure the resolution cell. Check the scan and "
            "its mask, or give `cell=` in samples and lines."
        )
    pooled = sums[:count] @ _pooling(bands)
    return pooled[:, 0] / pooled[:, 1]


@cache
def _pooling(bands: int) -> Array:
    """Weights that pool each band with its neighbours, and lean a sparse one on the whole frame."""
    apart = np.arange(bands)[:, None] - np.arange(bands)
    return np.exp(-0.5 * (apart / 0.8) ** 2) + 0.01


@kernel
def _sum_until_level(logs: Array, axis: int, flat: float, mean: Array, sums: Array) -> int:
    """Sum the differences, and count them, by lag and band. Returns the lags up to the knee."""
    rows, bands, stride = len(logs), sums.shape[2], max(1, logs.size // _PAIRS_PER_LAG)
    first_knee, flatness = 0, 0.0
    for number in range(len(LAGS)):
        lag = LAGS[number]
        if lag > max(logs.shape[axis] // 2, 2):
            return first_knee or number
        down, across = (lag, 0) if axis == 0 else (0, lag)
        all_total = all_pairs = 0.0
        for row in range(0, rows - down, stride):
            total, pairs = _absolute_differences(logs[row], logs[row + down, across:])
            band = (row + down // 2) * bands // rows
            sums[number, 0, band] += total
            sums[number, 1, band] += pairs
            all_total, all_pairs = all_total + total, all_pairs + pairs
        if all_pairs < _FEWEST_PAIRS or all_total == 0:
            return first_knee or number
        mean[number] = all_total / all_pairs
        if lag < 4:
            continue
        before, flatness = flatness, mean[number - 2] / mean[number]  # two back is half the lag
        falls_again = flat - _FLAT < _SLIGHT_NOISE and _NEARLY_FLAT < flatness < before
        if flatness > flat or falls_again:
            if mean[number] > _RAYLEIGH_LEVEL:
                return number + 1
            first_knee = first_knee or number + 1
    return first_knee or len(LAGS)


@pasted
def _absolute_differences(first: Array, second: Array) -> tuple[float, float]:
    """Their sum, and how many are known."""
    total = pairs = f32(0)
    for j in range(len(second)):
        difference = abs(first[j] - second[j])
        is_known = difference == difference
        total += difference if is_known else f32(0)
        pairs += f32(is_known)
    return total, pairs


def speckle_correlation(difference: Array, level: Array | float) -> Array:
    """The intensity correlation of two samples whose logarithms differ by so much on average.

    In speckle that difference is proportional to log(1 + sqrt(1 - correlation)), and `level`
    is its value for unrelated samples.
    """
    return 1 - (np.exp2(difference / level) - 1) ** 2


@kernel
def _fill_widths(correlation: Array, widths: Array) -> None:
    """The FWHM in each band, from correlations by (lag, band)."""
    for band in range(len(widths)):
        lag = reach = 0.0
        for number in range(len(correlation)):
            # For a Gaussian pulse this is twice the lag over the FWHM: a line through zero.
            further = math.sqrt(-math.log2(min(max(correlation[number, band], 1e-5), 1.0)))
            if further > 1:
                lag += (LAGS[number] - lag) * (1 - reach) / (further - reach)
                break
            lag, reach = LAGS[number], max(reach, further)
        widths[band] = max(2 * lag, _SMALLEST)
