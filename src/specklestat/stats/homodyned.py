"""The homodyned-K distribution and its XU estimator (Destrempes, Poree and Cloutier, 2013).

R = |eps + sigma sqrt(w) (n1 + i n2)| with w ~ Gamma(alpha). With gamma = eps**2 / (2 sigma**2),
kappa = gamma / alpha is the ratio of coherent to diffuse power. U = <log I> - log <I> and
X = <I log I> / <I> - <log I> determine both.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import (
    f32,
    fast_exp,
    fast_log,
    inline,
    kernel,
    locate_in_table,
)
from specklestat.stats.shape import gap_of_shape

MAX_ALPHA = 80.0
AT_BOUND = 0.999 * MAX_ALPHA  # The estimator's table rounds the bound.
_MIN_ALPHA = 0.04
_LOG_X = (-4.0, 2.6, 661)  # X = 1, where the boundary has a corner, must be a node.
_STEPS = 129  # across the table's other axis


def make_quadrature_rule(alpha: Any) -> tuple[Array, Array]:
    """Return quadrature nodes of w and their probabilities for each alpha.

    The first node also takes the probability of all smaller values.
    """
    log_w, step = np.linspace(math.log(1e-9), math.log(400), 480, retstep=True)
    alpha = np.asarray(alpha, float)[..., None]
    weights = step * np.exp(alpha * log_w - np.exp(log_w) - special.gammaln(alpha))
    weights[..., 0] += np.maximum(1 - weights.sum(axis=-1), 0)
    return np.exp(log_w), weights


def compute_model_xu(gamma: Any, alpha: Any) -> tuple[Array, Array]:
    """Return U and X for every pair of a positive gamma and an alpha, shaped (gamma, alpha)."""
    gamma, alpha = np.atleast_1d(gamma)[:, None], np.atleast_1d(alpha)
    w, weights = make_quadrature_rule(alpha)
    integral = special.exp1(gamma / w)
    first = integral @ weights.T
    second = ((gamma + w) * integral - w * np.exp(-gamma / w)) @ weights.T + 2 * alpha
    return first + np.log(gamma / (gamma + alpha)), second / (gamma + alpha) - first


@cache
def tabulate_inverse() -> tuple[Array, Array]:
    """Tabulate the inverse of `compute_model_xu`.

    For each X, the first result is the smallest possible U. The second holds log alpha and log(1 +
    kappa) as functions of sqrt(1 - U / smallest U).
    """
    gammas, alphas = np.geomspace(1e-5, 2e4, 1200), np.geomspace(MAX_ALPHA, _MIN_ALPHA, 160)
    u, x = compute_model_xu(gammas, alphas)
    wanted = np.linspace(*_LOG_X)
    # X falls as gamma grows, starting from the K distribution's 1 + 1 / alpha.
    falling = -np.log(np.minimum.accumulate(x, axis=0))
    u_at, gamma_at = (
        np.array(
            [np.interp(-wanted, falling[:, k], each[:, k], left=np.nan) for k in range(len(alphas))]
        )
        for each in (u, np.broadcast_to(gammas[:, None], u.shape))
    )
    least, table = np.empty(len(wanted)), np.empty((len(wanted), _STEPS, 2))
    for row, value in enumerate(np.exp(wanted)):
        curve = np.array([u_at[:, row], alphas, gamma_at[:, row]])[:, np.isfinite(u_at[:, row])]
        if value > 1 + 1 / MAX_ALPHA:
            alpha = 1 / (value - 1)
            curve = np.c_[[-gap_of_shape(alpha) - np.euler_gamma, alpha, 0], curve]
        least[row] = curve[0, 0]
        place = np.sqrt(np.maximum.accumulate(1 - curve[0] / curve[0, 0]))
        for part, values in enumerate((np.log(curve[1]), np.log1p(curve[2] / curve[1]))):
            table[row, :, part] = np.interp(np.linspace(0, 1, _STEPS), place, values)
    return least.astype(np.float32), table.astype(np.float32)


@inline
def look_up(u: float, x: float, least: Array, table: Array) -> tuple[float, float, bool]:
    """Return alpha, kappa, and whether alpha is at its bound because no distribution has this U."""
    at = locate_in_table(fast_log(max(x, f32(1e-6))), *_LOG_X)
    row = np.uint32(at)
    down = at - f32(row)
    inside = f32(1) - u / (least[row] + down * (least[row + 1] - least[row]))
    place = min(np.sqrt(max(inside, f32(0))) * f32(_STEPS - 1), f32(_STEPS - 1.001))
    column = np.uint32(place)
    log_alpha = _interpolate_bilinearly(table, row, column, 0, down, place - f32(column))
    log_kappa = _interpolate_bilinearly(table, row, column, 1, down, place - f32(column))
    return fast_exp(log_alpha), max(fast_exp(log_kappa) - f32(1), f32(0)), inside <= 0


@inline
def _interpolate_bilinearly(
    table: Array, row: int, column: int, part: int, down: float, across: float
) -> float:
    rest = f32(1) - across
    above = table[row, column, part] * rest + table[row, column + 1, part] * across
    below = table[row + 1, column, part] * rest + table[row + 1, column + 1, part] * across
    return above + down * (below - above)


@kernel
def _solve(u: float, x: float, least: Array, table: Array) -> tuple[float, float, bool]:
    return look_up(f32(u), f32(x), least, table)


def solve(u: float, x: float) -> tuple[float, float, bool]:
    """Return alpha, kappa and whether the estimate is saturated, from the statistics U and X."""
    return _solve(float(u), float(x), *tabulate_inverse())
