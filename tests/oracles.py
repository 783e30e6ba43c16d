"""Slow, obvious versions of the fast code."""

import numpy as np
from scipy import optimize, special


def window_at(values, row, column, size, wraps=False):
    rows = np.arange(row - size[0] // 2, row + (size[0] + 1) // 2)
    columns = np.arange(column - size[1] // 2, column + (size[1] + 1) // 2)
    rows = rows[(rows >= 0) & (rows < values.shape[0])]
    if wraps:
        columns %= values.shape[1]
    return values[np.ix_(rows, columns[(columns >= 0) & (columns < values.shape[1])])]


def window_map(values, size, statistic, wraps=False):
    result = [statistic(window_at(values, *at, size, wraps)) for at in np.ndindex(values.shape)]
    return np.reshape(result, values.shape)


def ml_shape(x):
    x = x[x > 0].astype(float)
    gap = np.log(x.mean()) - np.log(x).mean()
    return optimize.brentq(lambda m: np.log(m) - special.digamma(m) - gap, 1e-3, 1e5)


def ml_m(amplitude):
    return ml_shape(amplitude.astype(float) ** 2)


def moment_m(amplitude):
    intensity = amplitude[amplitude > 0].astype(float) ** 2
    return intensity.mean() ** 2 / intensity.var()
