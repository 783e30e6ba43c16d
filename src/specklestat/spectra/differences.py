"""The usual estimators of attenuation: slopes with depth in a sliding window."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous
from specklestat.core.kernels.smoothing import total_variation
from specklestat.spectra.fit import Fit, Grid, dispersion, is_speckle, noise_draws
from specklestat.spectra.ratio import Lines, Ratio
from specklestat.spectra.settings import LOG, REGULARISED, SPECTRAL

# The window's depth in rows of blocks, of 4 wavelengths each. Total variation wants a short one.
_ROWS = {SPECTRAL: 13, LOG: 13, REGULARISED: 7}
_TV_COST, _TV_STEPS = 0.6, 200  # dB/cm/MHz for each block of an edge's length
_SLIGHT = 1e-9
_LEAST_SPREAD = 1e-6  # a window whose blocks all lie in one row has only rounding error


@dataclass(frozen=True)
class _Window:
    """Weighted statistics round each block, of arrays that are (row, column, draw)."""

    rows: int
    columns: int

    def mean(self, values: Array, weight: Array) -> Array:
        size = self.rows, self.columns, 1
        total, count = (_sums(each, size) for each in (values * weight, weight))
        return total / np.maximum(count, _SLIGHT)

    def slope(self, values: Array, weight: Array) -> tuple[Array, Array]:
        """For each row, with an intercept for each column; and the weight of that slope."""
        row = np.arange(len(values))[:, None, None]
        count, rows, squares, total, product = (
            _sums(weight * each, (self.rows, 1, 1))
            for each in (1, row, row**2, values, values * row)
        )
        middle, across = rows / np.maximum(count, _SLIGHT), (1, self.columns, 1)
        spread = _sums(squares - middle * rows, across)
        return _sums(product - middle * total, across) / np.maximum(spread, _SLIGHT), spread


def _sums(values: Array, size: tuple[int, int, int]) -> Array:
    return ndimage.uniform_filter(values, size, mode="constant") * np.prod(size)


def difference_fit(ratio: Ratio, grid: Grid, method: str, window: float | None) -> Fit:
    """The three maps of a frame, in a window that is `window` mm deep and half as wide."""
    rows = _ROWS[method] if window is None else max(round(window / 10 / grid.step) | 1, 3)
    box = _Window(rows, round(rows / 2 / grid.aspect.mean()) | 1)
    lines = ratio.first_lines
    used = is_speckle(lines)
    # The blocks' own lines, smoothed, are the model from which to measure them without bias.
    level, tilt = (
        _Window(3, 3).mean(each[..., None], lines.level_weight[..., None])[..., 0]
        for each in (lines.level_at(0), lines.tilt)
    )
    lines = ratio.lines(level, np.zeros_like(level), -tilt / 2, 0.0)
    weights = lines.weights * used

    def estimate(observed: Array) -> Array:
        return _maps(observed, weights[..., None], lines, ratio.centre, grid, box, method)

    observed = lines.observed[..., None]
    maps = estimate(observed)
    local = [box.mean(*each) for each in zip(observed, weights[..., None], strict=True)]
    scatter = dispersion((observed - local)[..., 0], weights)
    errors = estimate(observed + noise_draws(weights / scatter, ratio.phantom_share)) - maps
    sloped = box.slope(observed[0], weights[0, ..., None])[1][..., 0] > _LEAST_SPREAD
    return Fit(maps[..., 0], errors, (weights[0] > 0) & sloped, lines.bend)


def _maps(
    observed: Array,
    weights: Array,
    lines: Lines,
    centre: float,
    grid: Grid,
    box: _Window,
    method: str,
) -> Array:
    level, tilt = observed
    offset = (centre - lines.frequency)[..., None]
    level = level + tilt * offset
    if method == SPECTRAL:
        slope, weight = box.slope(level / centre, weights[0])
    else:
        slope, weight = box.slope(tilt, weights[1])
    attenuation = -slope / (2 * grid.step)
    if method == REGULARISED:
        attenuation = _regularised(attenuation, weight[..., 0])
    loss = grid.loss_above(attenuation) + attenuation * grid.step / 2
    exponent = (tilt + 2 * loss) / np.maximum(lines.g_tilt, _SLIGHT)[..., None]
    backscatter = box.mean(level + 2 * centre * loss, weights[0])
    return np.array([attenuation, backscatter, box.mean(exponent, weights[1])])


def _regularised(attenuation: Array, weight: Array) -> Array:
    weight = contiguous(np.clip(weight / np.median(weight[weight > 0]), 0.01, 1))
    cost = np.full_like(weight, _TV_COST)
    planes = np.moveaxis(attenuation, 2, 0)
    return np.dstack(
        [total_variation(contiguous(each), weight, cost, _TV_STEPS) for each in planes]
    )
