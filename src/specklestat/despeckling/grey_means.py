"""The default filter for B-mode: grey levels averaged over nearby places that look alike.

A console has smoothed, remapped and clipped its speckle, so no envelope can be had back, and much
of what varies is anatomy. So this filter reaches only a few grains, and stays in grey levels.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from specklestat.core.arrays import Array, thinned
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import TINY, Margin, blur, gate
from specklestat.despeckling.grain import Grain
from specklestat.despeckling.patches import patch_means, spiral

# Widths are in grains, and levels in deviations of the speckle. They were chosen on real liver
# pictures under simulated speckle of several sizes, and the error changes little near them.
_TREND, _GUIDE, _FINISH, _REACH = 2.0, 1.5, 0.75, 9.5
_TOLERANCE = 0.8
_OFFSETS = 100
_OCTAVES = (1.5, 3.0, 6.0)
_NOISE_LEFT = 0.45  # of the speckle's variance after `_evening`, and less for a pilot's own blur
_CORRELATION = 0.53  # its variance in square grains, by the definition of `Grain.size`
_FEWEST_GRAINS = 150  # along the shorter side; with fewer, anatomy is hardly larger than a grain
_SMOOTHED = 0.4  # of every width, for speckle that a console has already smoothed
# What was removed is put back where it is too strong for speckle: in its mean over a grain, as at
# a small vessel, or in its root mean square, as at text.
_DETAIL, _MARK = 1.3, 3.0
# The logarithm of a Rayleigh intensity has this deviation. Its skewness is -1.14, and we take
# speckle to be wholly of that kind from -0.8.
_LOG_DEVIATION, _LOG_SKEWNESS = math.pi / math.sqrt(6), -0.8
_BRIGHTEST_SPECKLE = 1.5
_FLAT = 0.3  # an area that varies less holds no speckle
_ENOUGH_PIXELS = 100_000


def nonlocal_grey(grey: Array, inside: Array, strength: float, wraps: bool) -> Array:
    """The mean grey level under the speckle, at the pixels `inside`."""
    grain = Grain.of(np.where(inside, grey, np.nan))
    size = np.maximum(grain.size, 1.0)
    margin = Margin(min(math.ceil(2 * _REACH * size[1]), grey.shape[1]), wraps)
    weight, inside = margin.added(inside.astype(f32)), margin.added(inside)
    values = np.where(inside, margin.added(grey) / f32(grain.deviation), f32(0))

    @cache
    def share(sigmas: tuple[float, float]) -> Array:
        return blur(weight, sigmas) + TINY

    def mean(plane: Array, width: Array) -> Array:
        sigmas = float(width[0]), float(width[1])
        return blur(plane * weight, sigmas) / share(sigmas)

    trend = mean(values, _TREND * size)
    rawness = _rawness(thinned((values - trend)[inside], _ENOUGH_PIXELS))
    coarseness = math.sqrt(size.prod()) * _FEWEST_GRAINS / min(grey.shape)
    scale = min(_SMOOTHED + (1 - _SMOOTHED) * rawness, max(1 / coarseness, 1 / size.min()))
    unit = size * scale * math.sqrt(strength)
    speckled = gate(np.sqrt(mean((values - trend) ** 2, _TREND * size)) / f32(_FLAT))
    guide = mean(values + speckled * _evening(values - trend, inside, rawness), _GUIDE * unit)
    evened = values + speckled * _evening(values - guide, inside, rawness)
    offsets = spiral(tuple(_REACH * unit), _OFFSETS)
    total, support = patch_means(evened, weight, guide / f32(_TOLERANCE * strength), offsets)
    level = mean(total / (support + TINY), _FINISH * unit)
    level = (level + _wiener(evened, level, lambda plane, w: mean(plane, w * unit), scale)) / 2
    detail = mean(evened - level, unit)
    level += detail * gate(detail / f32(_DETAIL * strength)) ** 2
    marks = np.sqrt(mean((values - level) ** 2, unit))
    level += (values - level) * gate(marks / f32(_MARK)) ** 2
    return margin.removed(level) * f32(grain.deviation)


def _wiener(
    values: Array, pilot: Array, mean: Callable[[Array, float], Array], scale: float
) -> Array:
    """A second estimate: each octave of the values, kept where it is strong in a first one.

    Its errors differ from the first's, so their mean is better than either.
    """

    def covariance(first: float, second: float) -> float:
        """Of two Gaussian means of speckle whose correlation is Gaussian too."""
        return _CORRELATION / (_CORRELATION + scale**2 * (first**2 + second**2))

    noisy, clean = ({width: mean(plane, width) for width in _OCTAVES} for plane in (values, pilot))
    result = pilot - clean[_OCTAVES[0]] + noisy[_OCTAVES[-1]]
    for fine, coarse in pairwise(_OCTAVES):
        signal = mean((clean[fine] - clean[coarse]) ** 2, 1.5 * fine)
        noise = covariance(fine, fine) + covariance(coarse, coarse) - 2 * covariance(fine, coarse)
        result += (noisy[fine] - noisy[coarse]) * signal / (signal + f32(_NOISE_LEFT * noise))
    return result


def _rawness(speckle: Array) -> float:
    """1 for speckle with the dark pits of a logarithm, and near 0 if they were smoothed away."""
    centred = np.clip(speckle, -5, 3) - speckle.mean()
    skewness = np.mean(centred**3) / (np.std(centred) ** 3 + TINY)
    return float(np.clip(skewness / _LOG_SKEWNESS, 0.01, 1))


def _evening(residual: Array, inside: Array, rawness: float) -> Array:
    """What to add to speckle, for the same mean and less noise.

    The dark pits of raw speckle say little about the tissue. Averaging intensity would give them
    less say, and this is one step of that about the level that `residual` is taken from.
    """
    speckle = np.clip(residual, -2 * _MARK, _BRIGHTEST_SPECKLE)
    power, sample = f32(_LOG_DEVIATION * rawness), thinned(speckle[inside], _ENOUGH_PIXELS)
    intensity = np.exp(power * speckle) / np.exp(power * sample).mean()
    return (intensity - 1) / power + sample.mean() - speckle
