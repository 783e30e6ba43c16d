"""The resolution cell, measured from the speckle, and the number of independent samples."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from specklestat.core.arrays import Array, allocate_aligned
from specklestat.core.caching import lazy
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import (
    NAN,
    f32,
    fast_log,
    inline,
    is_usable,
    kernel,
    pasted,
)
from specklestat.core.kernels.sums import at_row
from specklestat.core.threads import choose_even_span, run_spans

# The pulse length is the sound speed times the pulse's duration at -20 dB. In the image, the echo
# of a point is half as long, and the resolution cell is its width at -6 dB.
CELLS_PER_PULSE_LENGTH = 2 * math.sqrt(math.log(10) / math.log(2))
# The mean absolute difference between the logarithms of two independent Rayleigh amplitudes.
RAYLEIGH_DIFFERENCE = math.log(2)

LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
_MIN_WIDTH = 0.5
_MIN_SAMPLES_PER_THREAD = 200_000  # samples
_PAIRS_PER_LAG, _MIN_PAIRS = 120_000, 16
# The cell is measured in depth bands, each with at least this many rows and samples.
_MAX_BANDS, _BAND_ROWS, _BAND_SAMPLES = 16, 48, 12_000
# The mean difference between samples rises with their lag to a plateau. It has reached the plateau
# when its value at half the lag is this fraction of its value at the whole lag.
_FLAT = 0.9
_NEARLY_FLAT = 0.7  # Above this value, a ratio that starts to fall also marks the plateau.
# Noise also makes the ratio fall, so that test needs an SNR of 17 dB, which raises `flat` this
# much.
_SLIGHT_NOISE = 0.012
# A plateau below this level may be due to noise on a wide cell.
_RAYLEIGH_LEVEL = 0.85 * RAYLEIGH_DIFFERENCE

FWHM = 2 * math.sqrt(2 * math.log(2))  # the full width at half maximum of a unit Gaussian
# The number of terms summed in the gap's series. The rest get half of the last term's area.
_ORDERS = 12
_SERIES_SUM = math.pi**2 / 6 - 1  # the sum of 1 / k**2 over k >= 2
_NODES = 33  # Redundancy changes slowly with depth, so it is interpolated between this many rows.


@dataclass(frozen=True)
class Cell:
    """The full width at half maximum of the point-spread function, at each row of a frame."""

    axial: Array  # in samples
    lateral: Array  # in lines
    coherence: Array  # the fraction of the intensity's correlation that remains under noise
    contrast: float = 1.0  # the speckle's contrast in log amplitude, relative to Rayleigh's

    @classmethod
    def uniform(cls, size: tuple[float, float], rows: int) -> "Cell":
        """Return a cell that is the same at every depth."""
        return cls(np.full(rows, float(size[0])), np.full(rows, float(size[1])), np.ones(rows))

    def in_rows(self, rows: slice) -> "Cell":
        """Return the cell of some of the frame's rows."""
        return Cell(self.axial[rows], self.lateral[rows], self.coherence[rows], self.contrast)

    @lazy
    def size(self) -> tuple[float, float]:
        """The median size over depth, as (samples, lines)."""
        return float(np.median(self.axial)), float(np.median(self.lateral))

    def redundancy(self, window: tuple[float, float | Array] = (1e9, 1e9)) -> tuple[Array, Array]:
        """Return the number of samples per independent sample at each row, for omega and for m.

        The two differ because the log-moment gap, from which m is estimated, decorrelates faster
        than intensity. If intensities have the correlation rho, that of the gap is proportional to
        the sum of rho**k / k**2 over k >= 2.
        """
        out, lines = np.empty((2, len(self.axial))), np.array(window[1], float, ndmin=1)
        fill_redundancy(self.axial, self.lateral, self.coherence, float(window[0]), lines, out)
        return out[0], out[1]


def take_log_amplitude(amplitude: Array) -> Array:
    """Return the logarithm of a float32 frame, with NaN at its missing samples."""
    logs = allocate_aligned(amplitude.shape)
    source, target = amplitude.ravel(), logs.ravel()
    span = choose_even_span(len(source), _MIN_SAMPLES_PER_THREAD)
    run_spans(
        lambda start, stop: _take_logs(source[start:stop], target[start:stop]), len(source), span
    )
    return logs


@kernel
def _take_logs(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = fast_log(source[j]) if is_usable(source[j]) else NAN


def measure_cell(logs: Array, noise: Array | None = None) -> Cell:
    """Measure the resolution cell from how the difference of log amplitudes grows with lag.

    Differences of logarithms do not depend on gain, and their absolute value is robust to edges.
    `noise` is the mean noise intensity at each row. Without it, noise makes the cell look smaller.
    """
    bands = max(1, min(len(logs) // _BAND_ROWS, logs.size // _BAND_SAMPLES, _MAX_BANDS))
    coherence = np.ones(bands) if noise is None else _measure_coherence(logs, noise, bands)
    # Noise causes most of the rise at the first lag, so the rest of the curve is flatter.
    flat = _FLAT if noise is None else 1 - (1 - _FLAT) * float(np.median(coherence)) ** 3
    differences = [_measure_differences(logs, axis, bands, flat) for axis in (0, 1)]
    # Anatomy raises the plateau more along one axis, so the lower plateau is the speckle's.
    level = np.maximum(min((mean[-1] for mean in differences), key=np.ndarray.sum), 1e-9)
    widths = np.empty((2, bands))
    for mean, along_axis in zip(differences, widths, strict=True):
        _fill_widths(infer_correlation(mean, level) / coherence, along_axis)
    centres = (np.arange(bands) + 0.5) * (len(logs) / bands)
    rows = np.arange(len(logs), dtype=float)
    axial, lateral, coherence = (np.interp(rows, centres, each) for each in (*widths, coherence))
    return Cell(axial, lateral, coherence, float(np.median(level)) / RAYLEIGH_DIFFERENCE)


def _measure_coherence(logs: Array, noise: Array, bands: int) -> Array:
    """Return the squared fraction of the intensity that is echo, in each depth band."""
    found = np.ones(bands)
    for band, rows in enumerate(np.array_split(np.arange(0, len(logs), 4), bands)):
        intensity = np.exp(2 * logs[rows])
        if np.isfinite(intensity).any():
            noise_fraction = noise[rows].mean() / np.nanmean(intensity)
            found[band] = (1 - min(noise_fraction, 0.5)) ** 2
    return found


def _measure_differences(logs: Array, axis: int, bands: int, flat: float) -> Array:
    """Return the mean absolute differences by (lag, band), up to the lag of the plateau."""
    sums = np.zeros((len(LAGS), 2, bands))
    count = _sum_until_plateau(logs, axis, flat, np.empty(len(LAGS)), sums)
    if count < 2:
        raise NoDataError(
            "There is too little speckle here to measure the resolution cell.",
            "Check the scan and its mask.",
            "Give `cell=` in samples and lines.",
        )
    pooled = sums[:count] @ _build_pooling_weights(bands)
    return pooled[:, 0] / pooled[:, 1]


@cache
def _build_pooling_weights(bands: int) -> Array:
    """Return weights that pool each band with its neighbours, and slightly with the whole frame."""
    apart = np.arange(bands)[:, None] - np.arange(bands)
    return np.exp(-0.5 * (apart / 0.8) ** 2) + 0.01


@kernel
def _sum_until_plateau(logs: Array, axis: int, flat: float, mean: Array, sums: Array) -> int:
    """Sum and count the differences by lag and band. Return the number of lags to the plateau."""
    rows, bands, stride = len(logs), sums.shape[2], max(1, logs.size // _PAIRS_PER_LAG)
    first_plateau, flatness = 0, 0.0
    for number in range(len(LAGS)):
        lag = LAGS[number]
        if lag > max(logs.shape[axis] // 2, 2):
            return first_plateau or number
        down, across = (lag, 0) if axis == 0 else (0, lag)
        all_total = all_pairs = 0.0
        for row in range(0, rows - down, stride):
            total, pairs = _sum_absolute_differences(logs[row], logs[row + down, across:])
            band = (row + down // 2) * bands // rows
            sums[number, 0, band] += total
            sums[number, 1, band] += pairs
            all_total, all_pairs = all_total + total, all_pairs + pairs
        if all_pairs < _MIN_PAIRS or all_total == 0:
            return first_plateau or number
        mean[number] = all_total / all_pairs
        if lag < 4:
            continue
        # The lag two entries back is half of this one.
        before, flatness = flatness, mean[number - 2] / mean[number]
        falls_again = flat - _FLAT < _SLIGHT_NOISE and _NEARLY_FLAT < flatness < before
        if flatness > flat or falls_again:
            if mean[number] > _RAYLEIGH_LEVEL:
                return number + 1
            first_plateau = first_plateau or number + 1
    return first_plateau or len(LAGS)


@pasted
def _sum_absolute_differences(first: Array, second: Array) -> tuple[float, float]:
    """Return the sum and the count of the absolute differences that are not NaN."""
    total = pairs = f32(0)
    for j in range(len(second)):
        difference = abs(first[j] - second[j])
        is_known = difference == difference
        total += difference if is_known else f32(0)
        pairs += f32(is_known)
    return total, pairs


def infer_correlation(difference: Array, level: Array | float) -> Array:
    """Convert a mean absolute difference of log amplitudes to a correlation of intensities.

    In speckle the difference is proportional to log(1 + sqrt(1 - correlation)). `level` is its
    value for independent samples.
    """
    return 1 - (np.exp2(difference / level) - 1) ** 2


@kernel
def _fill_widths(correlation: Array, widths: Array) -> None:
    """Find the full width at half maximum in each band, from correlations by (lag, band)."""
    for band in range(len(widths)):
        lag = reach = 0.0
        for number in range(len(correlation)):
            # For a Gaussian pulse this equals twice the lag divided by the width, so it is linear.
            further = math.sqrt(-math.log2(min(max(correlation[number, band], 1e-5), 1.0)))
            if further > 1:
                lag += (LAGS[number] - lag) * (1 - reach) / (further - reach)
                break
            lag, reach = LAGS[number], max(reach, further)
        widths[band] = max(2 * lag, _MIN_WIDTH)


@kernel
def fill_redundancy(
    axial: Array, lateral: Array, coherence: Array, samples: float, lines: Array, out: Array
) -> None:
    """Compute `Cell.redundancy` into `out`. `lines` has one width for each row, or one for all."""
    rows, above = len(axial), 0
    nodes = min(rows, _NODES)
    for node in range(nodes):
        row = node * (rows - 1) // max(nodes - 1, 1)
        width, kept, area, gap, tail = at_row(lines, row), 1.0, 1.0, 0.0, _SERIES_SUM
        for order in range(1, _ORDERS + 1):
            narrowing, kept = math.sqrt(order) * FWHM, kept * coherence[row]
            along = _sum_correlation(axial[row] / narrowing, samples)
            area = 1 + (along * _sum_correlation(lateral[row] / narrowing, width) - 1) * kept
            if order == 1:
                out[0, row] = area
            else:
                gap, tail = gap + area / (order * order), tail - 1 / (order * order)
        out[1, row] = (gap + tail * max(1.0, area / 2)) / _SERIES_SUM
        for kind in range(2):
            step = (out[kind, row] - out[kind, above]) / max(row - above, 1)
            for between in range(above + 1, row):
                out[kind, between] = out[kind, above] + step * (between - above)
        above = row


@inline
def _sum_correlation(sigma: float, window: float) -> float:
    """Sum a Gaussian correlation over the lags within a finite window."""
    # Apart from lag 0, the sum is the Gaussian's integral or, if it is narrow, its values at lags
    # -1 and 1.
    wide = sigma > 0.6
    beside = sigma * math.sqrt(2 * math.pi) - 1 if wide else 2 * math.exp(-0.5 / (sigma * sigma))
    # For a long window this tends to the infinite sum minus its first moment, and for a short one
    # to the window's length.
    ratio = max(beside, 1e-9) / max(window - 1, 1e-9)
    return 1 + beside / math.sqrt(1 + ratio * (0.64 + ratio))
