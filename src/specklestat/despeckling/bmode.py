"""Despeckling of log-compressed B-mode images, whose dynamic range is unknown.

A scanner has smoothed, remapped and clipped the speckle, so the envelope cannot be recovered. The
default filter therefore applies non-local means directly to the grey levels, within a few speckle
sizes (called grains here). The diffusion filters run on an approximate envelope.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array, subsample
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import contiguous, f32
from specklestat.core.kernels.smoothing import TINY, Margin, blur, gate
from specklestat.despeckling.patches import place_offsets, sum_similar_patches
from specklestat.signal.cell import LAGS, measure_cell

# Widths are in grains, and grey levels in standard deviations of the speckle. They were chosen on
# real liver images with simulated speckle of several sizes. The error is not sensitive to them.
_TREND, _GUIDE, _FINISH, _REACH = 2.0, 1.5, 0.75, 9.5
_TOLERANCE = 0.8
_OFFSET_COUNT = 100
_OCTAVES = (1.5, 3.0, 6.0)
_NOISE_LEFT = 0.45  # the fraction of the speckle's variance that the Wiener filter expects
_CORRELATION = 0.53  # the variance of the speckle's autocorrelation, in square grains
_MIN_GRAINS = 150  # With fewer grains along the shorter side, anatomy is hardly larger than one.
_SMOOTHED = 0.4  # the factor on every width if the scanner has already smoothed the speckle
# Removed detail is restored where it is too strong for speckle: in its mean over a grain, as at a
# small vessel, or in its root mean square, as at text.
_DETAIL, _TEXT = 1.3, 3.0
# The standard deviation of the log intensity of Rayleigh speckle. Its skewness is -1.14, and
# speckle with a skewness below -0.8 is taken to be unsmoothed.
_LOG_DEVIATION, _LOG_SKEWNESS = math.pi / math.sqrt(6), -0.8
_BRIGHTEST_SPECKLE = 1.5
_MIN_VARIATION = 0.3  # An area that varies less than this contains no speckle.
_ENOUGH_PIXELS = 100_000

_LAGS = LAGS[LAGS <= 16]  # pixels
# Differences have reached the speckle's plateau if they grow by less than this as the lag doubles.
_PLATEAU_GROWTH = 1.3
# This looser limit applies if anatomy makes them grow faster again afterwards.
_SLOWER_GROWTH = 1.6
_HALF_DECORRELATED = 0.7  # At this fraction of the plateau, pixels are half decorrelated.
_PIXELS_FOR_GRAIN = 60_000
_MIN_PIXELS = 64
# the median absolute second difference of independent unit normals
_MEDIAN_DIFFERENCE = 0.6745 * np.sqrt(6)

_MAX_LOG_RANGE = 8.0  # in log amplitude: 70 dB
_FLAT_SIDE = 7  # pixels


def filter_grey_levels(grey: Array, inside: Array, strength: float, wraps: bool) -> Array:
    """Estimate the mean grey level without speckle, at the pixels `inside`."""
    grain = Grain.of(np.where(inside, grey, np.nan))
    size = np.maximum(grain.size, 1.0)
    margin = Margin(min(math.ceil(2 * _REACH * size[1]), grey.shape[1]), wraps)
    weight, inside = margin.added(inside.astype(f32)), margin.added(inside)
    values = np.where(inside, margin.added(grey) / f32(grain.deviation), f32(0))

    @cache
    def measure_coverage(sigmas: tuple[float, float]) -> Array:
        return blur(weight, sigmas) + TINY

    def mean(plane: Array, width: Array) -> Array:
        sigmas = float(width[0]), float(width[1])
        return blur(plane * weight, sigmas) / measure_coverage(sigmas)

    trend = mean(values, _TREND * size)
    rawness = _measure_rawness(subsample((values - trend)[inside], _ENOUGH_PIXELS))
    coarseness = math.sqrt(size.prod()) * _MIN_GRAINS / min(grey.shape)
    scale = min(_SMOOTHED + (1 - _SMOOTHED) * rawness, max(1 / coarseness, 1 / size.min()))
    unit = size * scale * math.sqrt(strength)
    speckled = gate(np.sqrt(mean((values - trend) ** 2, _TREND * size)) / f32(_MIN_VARIATION))
    guide = mean(
        values + speckled * _compensate_nulls(values - trend, inside, rawness), _GUIDE * unit
    )
    compensated = values + speckled * _compensate_nulls(values - guide, inside, rawness)
    offsets = place_offsets(tuple(_REACH * unit), _OFFSET_COUNT)
    total, support = sum_similar_patches(
        compensated, weight, guide / f32(_TOLERANCE * strength), offsets
    )
    level = mean(total / (support + TINY), _FINISH * unit)
    level = (
        level
        + _apply_wiener_filter(compensated, level, lambda plane, w: mean(plane, w * unit), scale)
    ) / 2
    detail = mean(compensated - level, unit)
    level += detail * gate(detail / f32(_DETAIL * strength)) ** 2
    residual_rms = np.sqrt(mean((values - level) ** 2, unit))
    level += (values - level) * gate(residual_rms / f32(_TEXT)) ** 2
    return margin.removed(level) * f32(grain.deviation)


def _apply_wiener_filter(
    values: Array, pilot: Array, mean: Callable[[Array, float], Array], scale: float
) -> Array:
    """Return a second estimate, by Wiener filtering each octave with the spectrum of a `pilot`.

    Its errors differ from the pilot's, so the mean of the two is better than either.
    """

    def covariance(first: float, second: float) -> float:
        """Return the covariance of two Gaussian means of speckle with a Gaussian correlation."""
        return _CORRELATION / (_CORRELATION + scale**2 * (first**2 + second**2))

    noisy, clean = ({width: mean(plane, width) for width in _OCTAVES} for plane in (values, pilot))
    result = pilot - clean[_OCTAVES[0]] + noisy[_OCTAVES[-1]]
    for fine, coarse in pairwise(_OCTAVES):
        signal = mean((clean[fine] - clean[coarse]) ** 2, 1.5 * fine)
        noise = covariance(fine, fine) + covariance(coarse, coarse) - 2 * covariance(fine, coarse)
        result += (noisy[fine] - noisy[coarse]) * signal / (signal + f32(_NOISE_LEFT * noise))
    return result


def _measure_rawness(speckle: Array) -> float:
    """Return 1 for speckle that still has the dark nulls of a logarithm, and near 0 if smoothed."""
    centred = np.clip(speckle, -5, 3) - speckle.mean()
    skewness = np.mean(centred**3) / (np.std(centred) ** 3 + TINY)
    return float(np.clip(skewness / _LOG_SKEWNESS, 0.01, 1))


def _compensate_nulls(residual: Array, inside: Array, rawness: float) -> Array:
    """Return a correction that keeps the mean of log-compressed speckle and lowers its variance.

    The dark nulls of unsmoothed speckle carry little information about the tissue. Averaging
    intensities would give them less weight. This correction is one Newton step towards that
    average, starting from the level that `residual` was measured from.
    """
    speckle = np.clip(residual, -2 * _TEXT, _BRIGHTEST_SPECKLE)
    power, sample = f32(_LOG_DEVIATION * rawness), subsample(speckle[inside], _ENOUGH_PIXELS)
    intensity = np.exp(power * speckle) / np.exp(power * sample).mean()
    return (intensity - 1) / power + sample.mean() - speckle


@dataclass(frozen=True)
class Grain:
    """The size and the contrast of the speckle in a B-mode image."""

    size: tuple[float, float]  # the lags, down and across, at which pixels are half decorrelated
    deviation: float  # in grey levels

    @classmethod
    def of(cls, grey: Array) -> "Grain":
        """Measure the speckle by second differences, which are robust to slopes and a few edges.

        Anatomy makes the differences keep growing with the lag, so the first plateau is used. NaN
        is ignored.
        """
        curves = [_measure_second_differences(grey), _measure_second_differences(grey.T)]
        level = min(curve[-1] for curve in curves)
        down, across = (_find_lag(_HALF_DECORRELATED * level, curve) for curve in curves)
        return cls((down, across), float(level / _MEDIAN_DIFFERENCE))


def _find_lag(difference: float, curve: Array) -> float:
    rising = np.maximum.accumulate(np.r_[0, curve])
    return float(np.interp(difference, rising, np.r_[0, _LAGS[: len(curve)]]))


def _measure_second_differences(grey: Array) -> Array:
    """Return the typical second difference down the columns at each lag, up to its plateau."""
    grey = grey[:, :: 1 + grey.size // _PIXELS_FOR_GRAIN]
    typical: dict[float, float] = {}
    growth = np.inf
    for lag in _LAGS[len(grey) > 3 * _LAGS]:
        sizes = np.abs(grey[2 * lag :] - 2 * grey[lag:-lag] + grey[: -2 * lag])
        sizes = sizes[sizes > 0]  # Constant areas contain no speckle.
        if sizes.size < _MIN_PIXELS:
            break
        # Unlike the median, the interquartile mean is not rounded to whole grey levels.
        low, high = sizes.size // 4, 3 * sizes.size // 4
        typical[lag] = float(np.partition(sizes, (low, high))[low:high].mean())
        if lag / 2 in typical:
            before, growth = growth, typical[lag] / typical[lag / 2]
            if growth < _PLATEAU_GROWTH or before < min(growth, _SLOWER_GROWTH):
                break
    if not typical:
        raise NoDataError("The image is blank, or too small to show speckle.")
    return np.array(list(typical.values()))


def find_background(grey: Array) -> Array:
    """Find the missing pixels and the black background that touches the image's border."""
    missing = ~np.isfinite(grey)
    black = grey == np.min(grey, where=~missing, initial=np.inf)
    # Black nulls in the speckle may touch the background, but are not part of it.
    flat = ndimage.maximum_filter(ndimage.minimum_filter(black, _FLAT_SIDE), _FLAT_SIDE)
    parts = ndimage.label(flat)[0]
    outer = np.unique(np.r_[parts[[0, -1]].ravel(), parts[:, [0, -1]].ravel()])
    joined = ndimage.binary_dilation(flat & np.isin(parts, outer), iterations=2, mask=black)
    return missing | joined


def filter_image(image: Array, keep: Array | None, run: Callable[[Array, Array], Array]) -> Array:
    """Apply `run` to the grey levels and the mask of the echo, and preserve the mean grey level."""
    grey = image.astype(np.float32)
    inside = ~find_background(grey) if keep is None else ~find_background(grey) & keep
    if not inside.any() or not np.ptp(grey[inside]):
        raise NoDataError("The image is blank.")
    levels = run(grey, inside)
    levels += grey[inside].mean() - np.nanmean(levels[inside])
    levels = np.clip(levels, grey[inside].min(), grey[inside].max())
    return np.where(inside & np.isfinite(levels), levels, grey)


def filter_as_envelope(run: Callable[[Array], Array], grey: Array, inside: Array) -> Array:
    """Apply a filter for envelopes to an approximate envelope of this image.

    The grey levels are scaled so that the speckle has the contrast of Rayleigh speckle.
    """
    span = float(np.ptp(grey[inside]))
    unit = np.where(inside, (grey - grey[inside].max()) / span, np.nan)
    # The contrast is exaggerated, so that the first plateau of the differences is taken as the
    # speckle's.
    stretch = min(1e3 / measure_cell(contiguous(1e3 * unit)).contrast, 2 * _MAX_LOG_RANGE)
    return (
        np.log(np.where(inside, run(np.exp(stretch * unit + _MAX_LOG_RANGE)), 1)) / stretch * span
    )
