"""The conventional estimators of attenuation, which take slopes with depth in a sliding window."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous
from specklestat.core.kernels.smoothing import denoise_total_variation
from specklestat.spectra.fit import (
    ATTENUATION,
    BlockGrid,
    SpectralFit,
    draw_noise,
    overdispersion,
    speckle_blocks,
)
from specklestat.spectra.gates import nearest_kept
from specklestat.spectra.ratio import BlockLines, SpectralRatio
from specklestat.spectra.settings import LOG, REGULARISED, SPECTRAL, SpectralSettings

# The window's depth in rows of blocks. Total variation needs a short window to keep edges.
_WINDOW_ROWS = {SPECTRAL: 13, LOG: 13, REGULARISED: 7}
_TV_COST, _TV_STEPS = 0.6, 200  # the cost is in dB/cm/MHz for each block of an edge's length
_EPSILON = 1e-9
_MIN_SPREAD = 1e-6  # a window whose blocks all lie in one row has only rounding error


@dataclass(frozen=True)
class _BlockWindow:
    """Weighted statistics around each block, of arrays that are (row, column, draw)."""

    rows: int
    columns: int

    def mean(self, values: Array, weight: Array) -> Array:
        """Return the weighted mean in the window."""
        size = self.rows, self.columns, 1
        total, count = (_window_sums(each, size) for each in (values * weight, weight))
        return total / np.maximum(count, _EPSILON)

    def slope(self, values: Array, weight: Array) -> tuple[Array, Array]:
        """Return the slope per row, fitted with an intercept for each column, and its weight."""
        row = np.arange(len(values))[:, None, None]
        count, rows, squares, total, product = (
            _window_sums(weight * each, (self.rows, 1, 1))
            for each in (1, row, row**2, values, values * row)
        )
        middle, across = rows / np.maximum(count, _EPSILON), (1, self.columns, 1)
        spread = _window_sums(squares - middle * rows, across)
        return _window_sums(product - middle * total, across) / np.maximum(spread, _EPSILON), spread


def _window_sums(values: Array, size: tuple[int, int, int]) -> Array:
    return ndimage.uniform_filter(values, size, mode="constant") * np.prod(size)


def fit_differences(
    ratio: SpectralRatio, grid: BlockGrid, settings: SpectralSettings
) -> SpectralFit:
    """Fit a frame in a window that is half as wide as it is deep.

    As in the publications of these methods, attenuation is proportional to frequency unless its
    exponent is stated.
    """
    method, depth = settings.attenuation_method, settings.attenuation_window
    exponent = settings.attenuation_exponent or 1.0
    rows = _WINDOW_ROWS[method] if depth is None else max(round(depth / 10 / grid.step) | 1, 3)
    window = _BlockWindow(rows, round(rows / 2 / grid.aspect.mean()) | 1)
    used = speckle_blocks(ratio.initial_lines)
    lines = _unbiased_lines(ratio)
    weights = lines.weights * used
    estimator = _Estimator(ratio, lines, weights[..., None], grid, window, method, exponent)

    observed = lines.observed[..., None]
    maps = estimator.estimate(observed)
    local = [window.mean(*each) for each in zip(observed, weights[..., None], strict=True)]
    dispersion = overdispersion((observed - local)[..., 0], weights)
    noise, curvature_errors = draw_noise(ratio, lines, weights / dispersion)
    errors = estimator.estimate(observed + noise) - maps
    has_slope = window.slope(observed[0], weights[0, ..., None])[1][..., 0] > _MIN_SPREAD
    ones = np.ones(used.shape)
    return SpectralFit(
        maps=np.array([*maps[..., 0], exponent * ones, lines.curvature * ones]),
        errors=np.array([*errors, np.zeros_like(errors[0]), ones[..., None] * curvature_errors]),
        used=(weights[0] > 0) & has_slope,
        cumulative=-grid.integrate(maps[ATTENUATION]) * ratio.attenuation_term(exponent),
    )


def _unbiased_lines(ratio: SpectralRatio) -> BlockLines:
    """Measure the blocks again, with their own smoothed lines as the model."""
    lines = ratio.initial_lines
    intercept, slope = (
        _BlockWindow(3, 3).mean(each[..., None], lines.weights[0, ..., None])
        for each in (lines.level_at(0), lines.observed[1])
    )
    return ratio.refine_lines(intercept + slope * ratio.frequencies, 0.0)


@dataclass(frozen=True)
class _Estimator:
    """One method with its settings, to be applied to the data and to each draw of noise."""

    ratio: SpectralRatio
    lines: BlockLines
    weights: Array  # (2, row, column, 1)
    grid: BlockGrid
    window: _BlockWindow
    method: str
    exponent: float

    def estimate(self, observed: Array) -> Array:
        """Return attenuation, backscatter and its exponent, as (3, row, column, draw)."""
        ratio, lines, weights, window = self.ratio, self.lines, self.weights, self.window
        offset = (ratio.centre - lines.regression.mean_frequency)[..., None]
        level, slope = observed[0] + observed[1] * offset, observed[1]
        # These are the level and the slope that a cumulative attenuation of 1 dB/MHz gives.
        unit = lines.regression.line(ratio.attenuation_term(self.exponent))
        filled = nearest_kept(lines.present)
        unit_level = lines.level_at(ratio.centre, unit)[filled][..., None]
        unit_slope = unit[1][filled][..., None]
        if self.method == SPECTRAL:
            per_row, weight = window.slope(level, weights[0])
            attenuation = per_row / unit_level / self.grid.step
        else:
            per_row, weight = window.slope(slope, weights[1])
            attenuation = per_row / unit_slope / self.grid.step
        if self.method == REGULARISED:
            attenuation = _regularise(attenuation, weight[..., 0])
        cumulative = self.grid.integrate(attenuation)
        per_exponent = np.maximum(lines.regression.line(ratio.exponent_term)[1], _EPSILON)
        exponent = (slope - cumulative * unit_slope) / per_exponent[..., None]
        backscatter = window.mean(level - cumulative * unit_level, weights[0])
        return np.array([attenuation, backscatter, window.mean(exponent, weights[1])])


def _regularise(attenuation: Array, weight: Array) -> Array:
    """Denoise each draw by total variation."""
    weight = contiguous(np.clip(weight / np.median(weight[weight > 0]), 0.01, 1))
    cost = np.full_like(weight, _TV_COST)
    draws = np.moveaxis(attenuation, 2, 0)
    return np.dstack(
        [denoise_total_variation(contiguous(each), weight, cost, _TV_STEPS) for each in draws]
    )
