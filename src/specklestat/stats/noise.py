"""The effect of Gaussian noise on the log-moment gap of speckle, and its correction.

The gap is log(mean intensity) minus mean(log intensity). It determines m, and falls as m rises.

Noise fills in the darkest samples, which lowers the gap and so moves m towards 1. The size of that
effect depends on the lower tail of the echo's distribution. Nakagami speckle with m < 1 has many
very dark samples, whereas sparse scatterers give the K distribution, which has far fewer at the
same m. The correction is therefore computed for both distributions and interpolated between them.

The interpolation weight comes from a second statistic, the dark fraction. This is the mean of
exp(-I / (c n)) over the intensities I, where n is the mean intensity of the noise and c is
`DARK_LEVEL`. It is a smooth count of the samples that are darker than the noise.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.stats.shape import gap_of_shape, shape_of_gap

# The correction applies up to this fraction of noise in the intensity, an SNR of 0 dB.
MAX_NOISE_FRACTION = 0.5
DARK_LEVEL = 0.5

# The prior mean and standard deviation of the weight of the K distribution. They matter only where
# there are too few samples to measure the weight.
_PRIOR_WEIGHT, _PRIOR_DEVIATION = 0.75, 0.5
_WEIGHT_LIMITS = -0.25, 1.25
# Tissue need not lie exactly between the two distributions, so the weight's standard error is never
# smaller than this.
_MODEL_DEVIATION = 0.2
_FEWEST_TILES = 12

# The axes of the look-up tables.
_LOG_FRACTIONS = np.linspace(np.log(1e-7), np.log(MAX_NOISE_FRACTION), 160)
_LOG_GAPS = np.linspace(-5, 2.5, 200)
_SHAPES = np.geomspace(30, 0.1, 150)
_FRACTION_QUANTILES = (np.arange(16) + 0.5) / 16


class LowerTail(NamedTuple):
    """The weight of the K distribution against the Nakagami one, and its standard error."""

    k_weight: float = _PRIOR_WEIGHT
    error: float = _PRIOR_DEVIATION


def fit_lower_tail(excess: Array, covariates: Array, k_excess: float) -> LowerTail:
    """Estimate the weight of the K distribution from sums over independent tiles.

    `excess` is each tile's dark fraction minus that of Nakagami speckle, and `k_excess` is the
    total that the K distribution would give. `covariates`, shaped (tile, covariate), are the
    residuals of the statistics that the prediction was fitted to. The scatter that they explain
    cancels in the total, so it does not count towards the error.
    """
    if len(excess) < _FEWEST_TILES:
        return LowerTail()
    residuals = excess - covariates @ np.linalg.lstsq(covariates, excess)[0]
    variance = max(float(residuals.var()) * len(excess), 1e-30)
    precision = k_excess**2 / variance + _PRIOR_DEVIATION**-2
    evidence = k_excess * excess.sum() / variance + _PRIOR_WEIGHT / _PRIOR_DEVIATION**2
    error = np.hypot(precision**-0.5, _MODEL_DEVIATION)
    return LowerTail(float(np.clip(evidence / precision, *_WEIGHT_LIMITS)), float(error))


def predict_dark_fractions(log_gap: Array, noise_fraction: Array) -> tuple[Array, Array]:
    """Return the dark fractions of noisy Nakagami and K speckle that have this observed log gap."""
    nakagami, k = (
        np.exp(_look_up(table, log_gap, noise_fraction)) for table in _tabulate_corrections()[1]
    )
    return nakagami, k


def correct_log_gap(log_gap: Array, noise_fraction: Array, k_weight: float) -> Array:
    """Return the log gap of the echo alone, for each observed log gap and its noise fraction."""
    nakagami, k = _tabulate_corrections()[0]
    change = _look_up(nakagami + k_weight * (k - nakagami), log_gap, noise_fraction)
    return log_gap + np.where(noise_fraction > 0, change, 0).astype(log_gap.dtype)


def correct_pooled_gaps(gaps: Array, noise_fraction: Array, weights: Array) -> Array:
    """Correct gaps that are weighted means over blocks with different noise fractions.

    Returns the corrected log gaps for Nakagami speckle and for K speckle, along a first axis.
    """
    fractions = np.quantile(
        noise_fraction, _FRACTION_QUANTILES, weights=weights, method="inverted_cdf"
    ).astype(float)
    clean = np.log(gap_of_shape(_SHAPES))
    observed = np.log(_compute_noisy_statistics(fractions)[0].mean(axis=2))
    return np.log(gaps) + [np.interp(np.log(gaps), each, clean - each) for each in observed]


def compute_noisy_nakagami_gap(m: Array | float, noise_fraction: Array | float) -> Array:
    """Return the gap of Nakagami speckle of which this fraction of the intensity is noise.

    For an echo of intensity s, the mean log intensity is log s + E1(s / n). Its mean over a Gamma
    distribution of s has a closed form.
    """
    ratio = m * np.maximum(noise_fraction, 1e-30) / (1 - noise_fraction)
    rise = (ratio / (1 + ratio)) ** m / m * special.hyp2f1(m, 1, m + 1, ratio / (1 + ratio))
    return gap_of_shape(m) - np.log1p(-noise_fraction) - rise


def _compute_noisy_statistics(noise_fractions: Array) -> Array:
    """Return the gap and the dark fraction, shaped (statistic, distribution, shape, fraction).

    K speckle is Rayleigh speckle whose power has a Gamma distribution, and noise adds to that
    power. Both statistics are integrals of the power's Laplace transform. No K distribution has an
    m of 1 or more, so there its entries are those of the Nakagami distribution.
    """
    m, noise = _SHAPES[:, None], np.maximum(noise_fractions / (1 - noise_fractions), 1e-12)
    level, scale = (1 + DARK_LEVEL) * noise, DARK_LEVEL / (1 + DARK_LEVEL)
    nakagami = compute_noisy_nakagami_gap(m, noise_fractions), scale * (1 + 1 / (m * level)) ** -m

    alpha = shape_of_gap(gap_of_shape(m) - np.euler_gamma)
    log_u, step = np.linspace(-16, 32, 121, retstep=True)
    u = np.exp(log_u)
    laplace = (1 + u / alpha) ** -alpha
    mean_log_power = step * (np.exp(-u).sum() - laplace @ np.exp(-np.outer(u, noise)))
    k_gap = np.euler_gamma + np.log1p(noise) - mean_log_power
    k_dark = scale * level * step * ((laplace * u) @ np.exp(-np.outer(u, level)))
    return np.stack([nakagami, np.where(m < 1, [k_gap, k_dark], nakagami)], axis=1)


@cache
def _tabulate_corrections() -> Array:
    """Tabulate the change of log gap that removes the noise, and the log of the dark fraction.

    The result is shaped (quantity, distribution, log noise fraction, observed log gap).
    """
    log_gaps, log_darks = np.log(_compute_noisy_statistics(np.exp(_LOG_FRACTIONS))).swapaxes(2, 3)
    values = np.array([np.log(gap_of_shape(_SHAPES)) - log_gaps, log_darks])
    tables = np.empty((*values.shape[:3], len(_LOG_GAPS)))
    for at in np.ndindex(values.shape[:3]):
        tables[at] = np.interp(_LOG_GAPS, log_gaps[at[1:]], values[at])
    return tables


def _look_up(table: Array, log_gap: Array, noise_fraction: Array) -> Array:
    log_fraction = np.log(np.maximum(noise_fraction, 1e-30))
    rows = (log_fraction - _LOG_FRACTIONS[0]) / (_LOG_FRACTIONS[1] - _LOG_FRACTIONS[0])
    columns = (log_gap - _LOG_GAPS[0]) / (_LOG_GAPS[1] - _LOG_GAPS[0])
    indices = np.broadcast_arrays(rows, columns)
    return ndimage.map_coordinates(table, indices, order=1, mode="nearest")
