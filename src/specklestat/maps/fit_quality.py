"""Goodness of fit in every window, for the Rayleigh, Nakagami and Gamma laws."""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import Array, inline, is_usable, kernel
from specklestat.distributions.shape import exact_shape
from specklestat.errors import InputError
from specklestat.maps.sizes import Size
from specklestat.maps.sums import middle_size
from specklestat.signal.analysis import Analysis, Envelopes, Fields
from specklestat.signal.frame import Frame
from specklestat.threads import run_spans

MODELS = ("rayleigh", "nakagami", "gamma")
MEASURES = ("ks", "kl", "chi_square", "shape")
WINDOW, BINS = (11, 11), 30
_CLASSES = 8  # equally likely ones, for the chi-square statistic


def goodness_of_fit_maps(
    envelope: Any,
    *,
    window: Any = WINDOW,
    bins: int = BINS,
    mask: Any = None,
    exclude: bool = False,
) -> xr.Dataset:
    """KS distance and KL divergence of maximum-likelihood fits in a sliding window.

    `window`, `mask` and `exclude` are as for `nakagami`, and `bins` as for `kl_divergence`.

    Returns
    -------
    xarray.Dataset
        `ks_rayleigh`, `kl_rayleigh` and likewise for nakagami and gamma. They are missing where
        the window is not whole, since both measures depend on the number of samples.
    """
    frames = Envelopes.of(envelope, mask, exclude=exclude, downsampled=True)
    return frames.analysed(fit_analysis(window, bins))


def fit_analysis(window: Any = None, bins: int | None = None) -> Analysis:
    """The checked options of `goodness_of_fit_maps`, as an analysis of one frame."""
    size, bins = Size.parse(WINDOW if window is None else window), checked_bins(bins)

    def analyse(frame: Frame) -> Fields:
        scores = window_scores(frame, middle_size(size.window(frame)), bins)
        return {
            f"{m}_{law}": scores[i, k]
            for k, m in enumerate(MEASURES[:2])
            for i, law in enumerate(MODELS)
        }

    return Analysis(analyse, {"model": "goodness of fit", "window": str(size), "bins": bins})


def checked_bins(bins: int | None) -> int:
    """A number of histogram bins."""
    if bins is not None and not 2 <= bins <= 1000:
        raise InputError(f"`bins=` lies between 2 and 1000; got {bins}.")
    return int(bins or BINS)


def window_scores(frame: Frame, size: tuple[int, int], bins: int, *, tiles: bool = False) -> Array:
    """`MEASURES` for each of `MODELS`, at every sample or for tiles that do not overlap."""
    rows, columns = (
        np.arange(0, length - side + 1, side) if tiles else np.arange(length) - side // 2
        for length, side in zip(frame.shape, size, strict=True)
    )
    scores = np.full((len(MODELS), len(MEASURES), len(rows), len(columns)), np.nan, np.float32)
    task = partial(
        _score, frame.amplitude, rows, columns, *size, frame.geometry.wraps, bins, scores
    )
    run_spans(task, len(rows), 8)
    return scores


@kernel
def _score(
    amplitude: Array,
    tops: Array,
    lefts: Array,
    height: int,
    width: int,
    wraps: bool,
    bins: int,
    out: Array,
    start: int,
    stop: int,
) -> None:
    rows, columns = amplitude.shape
    values, x, counts = (
        np.empty(height * width, np.float32),
        np.empty(height * width),
        np.empty(bins),
    )
    for i in range(start, stop):
        for j in range(len(lefts)):
            whole = 0 <= tops[i] <= rows - height and (wraps or 0 <= lefts[j] <= columns - width)
            for k in range(len(values) * whole):
                values[k] = amplitude[tops[i] + k // width, (lefts[j] + k % width) % columns]
                whole &= is_usable(values[k])
            if not whole or not _sort_into(values, x):
                continue
            counts[:] = 0
            mean = power = mean_log = 0.0
            product = 1.0
            for k, value in enumerate(x):
                counts[min(int((value - x[0]) / (x[-1] - x[0]) * bins), bins - 1)] += 1 / len(x)
                mean, power, product = (
                    mean + value / len(x),
                    power + value**2 / len(x),
                    product * value,
                )
                if k % 8 == 7 or k == len(x) - 1:
                    mean_log, product = mean_log + math.log(product) / len(x), 1.0
            _measure(x, counts, 2, 1.0, power, out[0, :, i, j])
            _measure(
                x, counts, 2, exact_shape(math.log(power) - 2 * mean_log), power, out[1, :, i, j]
            )
            _measure(x, counts, 1, exact_shape(math.log(mean) - mean_log), mean, out[2, :, i, j])


@kernel
def _sort_into(values: Array, x: Array) -> bool:
    """Sort by counting smaller values, which vectorises. False if all are equal."""
    x[:] = 0
    for value in values:
        rank = np.int32(0)
        for k in range(len(values)):
            rank += np.int32(values[k] < value)
        x[rank] = value
    for k in range(1, len(x)):
        x[k] = max(x[k], x[k - 1])  # ties share a rank, and leave gaps
    return x[-1] > x[0]


@kernel
def _measure(x: Array, counts: Array, power: int, shape: float, mean: float, out: Array) -> None:
    rate, log_gamma, count = shape / mean, math.lgamma(shape), len(x)
    distance = divergence = 0.0
    classes = np.zeros(_CLASSES)
    for k in range(count):
        fitted = _gamma_cdf(shape, rate * (x[k] if power == 1 else x[k] ** 2), log_gamma)
        distance = max(distance, (k + 1) / count - fitted, fitted - k / count)
        classes[min(int(fitted * _CLASSES), _CLASSES - 1)] += 1
    below, width = _gamma_cdf(shape, rate * x[0] ** power, log_gamma), (x[-1] - x[0]) / len(counts)
    for k, share in enumerate(counts):
        if share or counts[min(k + 1, len(counts) - 1)]:
            above = _gamma_cdf(shape, rate * (x[0] + (k + 1) * width) ** power, log_gamma)
            divergence += share * math.log(share / max(above - below, 1e-16)) if share else 0
            below = above
    out[0], out[1], out[2], out[3] = distance, divergence, -count, shape
    for observed in classes:
        out[2] += observed**2 * _CLASSES / count


@inline
def _gamma_cdf(shape: float, y: float, log_gamma: float) -> float:
    """The regularised lower incomplete gamma function, by its series."""
    if shape == 1:
        return -math.expm1(-y)
    front = shape * math.log(y) - y - log_gamma
    if front < -40:
        return 1.0 if y > shape else 0.0
    term = total = 1 / shape
    divisor = shape
    while term > 1e-15 * total:
        divisor += 1
        term *= y / divisor
        total += term
    return min(total * math.exp(front), 1.0)
