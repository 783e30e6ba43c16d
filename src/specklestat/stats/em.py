"""Expectation-maximisation for mixtures in which a power of the amplitude is Gamma distributed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.compilation import contiguous, f32, fast_exp, fast_log, kernel
from specklestat.stats.binning import Binned
from specklestat.stats.shape import MAX_SHAPE, solve_shape

SAMPLES_PER_COMPONENT = 10
MAX_COMPONENTS = 8
# The likelihood of overlapping components has long, nearly flat ridges. On them EM can gain less
# than 1e-8 in an iteration while a parameter is still several percent or more from its optimum,
# so a fit whose parameters are reported must go on almost until the gain is lost in rounding.
TOLERANCE = 1e-13
MAX_STEPS = 100_000
_SELECTION_TOLERANCE = 1e-9
_NEGLIGIBLE_GAIN = 0.1  # A gain in the log-likelihood of all samples, in one iteration of EM.
_CHUNK = 1024  # samples whose posteriors are computed together, to stay in the cache


@dataclass(frozen=True)
class Family:
    """A family in which amplitude ** `power` is Gamma distributed, with a free or a fixed shape."""

    power: int
    fixed_shape: float = 0.0


FAMILIES = {"gamma": Family(1), "nakagami": Family(2), "rayleigh": Family(2, fixed_shape=1.0)}


@dataclass(frozen=True)
class Mixture:
    """A fitted mixture, darkest component first. Shapes and scales are of amplitude ** power."""

    family: Family
    weights: Array
    shapes: Array
    scales: Array
    smallest: float = 0.0  # the amplitude that replaces zero
    log_likelihood: float = math.nan  # per sample, of the amplitude
    iterations: int = 0
    converged: bool = True

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        return len(self.weights) * (2 if self.family.fixed_shape else 3) - 1

    @property
    def parameters(self) -> dict[str, float]:
        """Each component's weight, shape and scale, numbered from 1."""
        table = {"weight": self.weights, "shape": self.shapes, "scale": self.scales}
        return {
            f"{name}_{k + 1}": float(v[k])
            for k in range(len(self.weights))
            for name, v in table.items()
        }

    @property
    def levels(self) -> Array:
        """Each component's typical amplitude."""
        return (self.shapes * self.scales) ** (1 / self.family.power)

    @property
    def collapsed(self) -> bool:
        """Whether a component has collapsed onto one value, where the likelihood is unbounded."""
        return bool(np.any(self.shapes > 0.999 * MAX_SHAPE))

    def bic(self, samples: float) -> float:
        """Return the Bayesian information criterion on the fitted data. Lower is better."""
        return self.parameter_count * math.log(samples) - 2 * samples * self.log_likelihood

    def log_terms(self, x: Array) -> Array:
        """Return the log of each component's weighted density, along a last axis."""
        power, x = self.family.power, np.maximum(x, self.smallest)[..., None]
        y = (x / self.scales ** (1 / power)) ** power
        offset = np.log(self.weights * power) - special.gammaln(self.shapes)
        return offset + self.shapes * np.log(y) - y - np.log(x)

    def log_density(self, x: Array) -> Array:
        """Return the log density of the amplitude, which is comparable between families."""
        return special.logsumexp(self.log_terms(x), axis=-1)

    def cdf(self, x: Array) -> Array:
        """Return the probability of an amplitude up to x."""
        scaled = x[..., None] ** self.family.power / self.scales
        return special.gammainc(self.shapes, scaled) @ self.weights

    def probability_maps(self, amplitude: Array) -> Array:
        """Return each component's posterior along a first axis, as float32. NaN stays NaN."""
        unit = self.levels.max()
        scales = self.scales / unit**self.family.power
        offsets = np.log(self.weights) - special.gammaln(self.shapes) - self.shapes * np.log(scales)
        x = contiguous(np.maximum(amplitude, self.smallest).ravel() / unit) ** self.family.power
        maps = np.empty((len(scales), x.size), np.float32)
        _fill_posteriors(x, np.array([offsets, self.shapes, 1 / scales], np.float32), maps)
        return maps.reshape(-1, *amplitude.shape)


def fit_mixture(
    data: Binned,
    family: Family,
    components: int,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
) -> Mixture:
    """Fit a mixture by maximum likelihood. The same data always give the same result."""
    fit = _run_em(data, family, components, tolerance, max_steps)
    if not fit.collapsed:
        return fit
    # A spare component can creep onto a few close samples, long after the fit is as good as the
    # data can tell. Stopping earlier avoids that, unless a repeated value attracts the component at
    # once.
    return _run_em(
        data, family, components, max(_NEGLIGIBLE_GAIN / data.samples, tolerance), max_steps
    )


def _run_em(
    data: Binned, family: Family, components: int, tolerance: float, max_steps: int
) -> Mixture:
    """Run EM, starting from groups of equal count."""
    if data.samples < SAMPLES_PER_COMPONENT * components or len(data.counts) < 2 * components:
        raise NoDataError(
            f"{components} components need at least {SAMPLES_PER_COMPONENT * components} usable "
            f"samples with {2 * components} different values; got {data.samples} with "
            f"{len(data.counts)}.",
            "Use more samples or fewer components.",
        )
    y, log_y = data.moments[family.power - 1], family.power * data.moments[2]
    state = np.empty((3, components))
    _maximise(_sum_initial_groups(data, y, log_y, components), family.fixed_shape, state)
    log_widths = data.log_widths + math.log(family.power) - data.moments[2]
    fractions, fixed = data.counts / data.counts.sum(), family.fixed_shape
    likelihood, steps = _iterate(
        (fractions, data.starts, y, log_y, log_widths), state, fixed, tolerance, max_steps
    )
    weights, shapes, means = np.exp(state[:, np.argsort(state[2])])
    scales = means / shapes * data.unit**family.power
    likelihood -= math.log(data.unit) * fractions[np.diff(data.starts) == 1].sum()
    return Mixture(
        family, weights, shapes, scales, data.smallest, likelihood, steps, steps < max_steps
    )


def select_mixture(
    data: Binned,
    family: Family,
    samples: float,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
) -> Mixture:
    """Fit the mixture with the lowest BIC for this many independent samples."""
    # The criterion needs only the likelihood, which converges long before the parameters do.
    limits = max(tolerance, _SELECTION_TOLERANCE), max_steps
    best = _run_em(data, family, 1, *limits)
    for components in range(2, MAX_COMPONENTS + 1):
        try:
            fit = _run_em(data, family, components, *limits)
        except InputError:
            break
        if not fit.collapsed and fit.bic(samples) < best.bic(samples):
            best = fit
        elif components > len(best.weights) + 1:
            break
    return fit_mixture(data, family, len(best.weights), tolerance, max_steps)


def _sum_initial_groups(data: Binned, y: Array, log_y: Array, components: int) -> Array:
    """Return the weight and the sums of y and log y in consecutive groups of equal weight."""
    sizes = np.diff(data.starts)
    order = np.argsort(y)
    weight = (np.repeat(data.counts / sizes, sizes) / data.counts.sum())[order]
    running = np.cumsum(weight * np.array([np.ones_like(y), y[order], log_y[order]]), axis=1)
    cuts = np.linspace(0, 1, components + 1)
    at_cuts = [np.interp(cuts, np.r_[0, running[0]], np.r_[0, total]) for total in running]
    return np.diff(at_cuts, axis=1)


@kernel
def _iterate(
    data: Any, state: Array, fixed_shape: float, tolerance: float, max_steps: int
) -> tuple[float, int]:
    """Optimise `state`, which holds the logs of the weights, shapes and means, in place.

    Each cycle takes two EM steps and extrapolates along their path, unless that lowers the
    likelihood (SQUAREM; Varadhan and Roland, 2008). This needs a tenth as many steps as plain EM.
    """
    first, second, extrapolated, stabilised = state.copy(), state.copy(), state.copy(), state.copy()
    steps, limit, previous = 0, 4.0, -np.inf
    while steps < max_steps:
        likelihood = _step(data, state, fixed_shape, first)
        if likelihood - previous < tolerance:
            return likelihood, steps
        previous, to_beat = likelihood, _step(data, first, fixed_shape, second)
        first_difference = second_difference = 1e-300
        for i, k in np.ndindex(state.shape):
            first_difference += (first[i, k] - state[i, k]) ** 2
            second_difference += (second[i, k] - 2 * first[i, k] + state[i, k]) ** 2
        step_length = min(max(math.sqrt(first_difference / second_difference), 1), limit)
        for i, k in np.ndindex(state.shape):
            move = (1 - step_length) ** 2 * state[i, k] + 2 * step_length * (
                1 - step_length
            ) * first[i, k]
            extrapolated[i, k] = second[i, k] + min(
                max(move + (step_length**2 - 1) * second[i, k], -1), 1
            )
        gained = _step(data, extrapolated, fixed_shape, stabilised) >= to_beat
        for i, k in np.ndindex(state.shape):
            state[i, k] = stabilised[i, k] if gained else second[i, k]
        steps, limit = steps + 3, min(limit * 2, 1e4) if gained else max(limit / 4, 1)
    return _step(data, state, fixed_shape, first), max_steps


@kernel
def _step(data: Any, state: Array, fixed_shape: float, out: Array) -> float:
    """Take one EM step from `state` to `out`, and return the mean log-likelihood of `state`."""
    fractions, starts, y, log_y, log_widths = data
    count = state.shape[1]
    terms, sums = np.empty((len(y), count)), np.zeros((3, count))
    total_weight = likelihood = 0.0
    for k in range(count):
        shape = math.exp(state[1, k])
        rate = shape / math.exp(state[2, k])
        offset = state[0, k] - math.lgamma(shape) + shape * math.log(rate)
        total_weight += math.exp(state[0, k])
        for j in range(len(y)):
            terms[j, k] = offset + log_widths[j] + shape * log_y[j] - rate * y[j]
    for group in range(len(fractions)):
        peak, total = -np.inf, 0.0
        for j in range(starts[group], starts[group + 1]):
            for k in range(count):
                peak = max(peak, terms[j, k])
        for j in range(starts[group], starts[group + 1]):
            for k in range(count):
                terms[j, k] = math.exp(max(terms[j, k] - peak, -200))
                total += terms[j, k]
        likelihood += fractions[group] * (peak + math.log(total))
        for j in range(starts[group], starts[group + 1]):
            for k in range(count):
                responsibility = fractions[group] / total * terms[j, k]
                sums[0, k] += responsibility
                sums[1, k] += responsibility * y[j]
                sums[2, k] += responsibility * log_y[j]
    _maximise(sums, fixed_shape, out)
    return likelihood - math.log(total_weight)


@kernel
def _maximise(sums: Array, fixed_shape: float, state: Array) -> None:
    for k in range(sums.shape[1]):
        log_mean = math.log(sums[1, k] / sums[0, k])
        shape = fixed_shape or solve_shape(log_mean - sums[2, k] / sums[0, k])
        state[0, k], state[1, k], state[2, k] = math.log(sums[0, k]), math.log(shape), log_mean


@kernel
def _fill_posteriors(y: Array, parameters: Array, out: Array) -> None:
    logs, peak, total = np.empty((3, _CHUNK), np.float32)
    for start in range(0, len(y), _CHUNK):
        part = y[start : start + _CHUNK]
        for j in range(len(part)):
            logs[j], peak[j], total[j] = fast_log(part[j]), -np.inf, f32(0) * part[j]
        for k in range(len(out)):
            terms, (offset, shape, rate) = out[k, start:], parameters[:, k]
            for j in range(len(part)):
                terms[j] = offset + shape * logs[j] - rate * part[j]
                peak[j] = max(peak[j], terms[j])
        for k in range(len(out)):
            terms = out[k, start:]
            for j in range(len(part)):
                terms[j] = fast_exp(max(terms[j] - peak[j], f32(-40)))
                total[j] += terms[j]
        for k in range(len(out)):
            terms = out[k, start:]
            for j in range(len(part)):
                terms[j] /= total[j]
