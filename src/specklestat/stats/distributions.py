"""The distributions of speckle amplitude, with one common interface."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy  # Its slow modules `stats` and `optimize` load when they are first used.
from numpy.typing import ArrayLike
from scipy import special

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError, NoDataError, check_option
from specklestat.signal.detection import as_amplitudes
from specklestat.signal.validity import is_coarse
from specklestat.stats import homodyned
from specklestat.stats.shape import shape_of_gap

_GRID = 1500  # points at which the homodyned-K density is tabulated
_LOG_BINS = 600  # A sample is condensed into this many bins for a fit.


class AmplitudeModel(Protocol):
    """The interface that single distributions and mixtures share."""

    @property
    def parameters(self) -> dict[str, float]: ...
    @property
    def parameter_count(self) -> int: ...
    def log_density(self, x: Array) -> Array: ...
    def cdf(self, x: Array) -> Array: ...


class _HomodynedK:
    """The homodyned-K distribution, as a mixture of Rice distributions with Gamma variance.

    Unlike the usual Bessel integral, this form does not oscillate.
    """

    def __init__(self, alpha: float, kappa: float, omega: float) -> None:
        self.alpha, self.rms = alpha, math.sqrt(omega)
        self.coherent, self.variance = math.sqrt(kappa / (1 + kappa)), 1 / (2 * alpha * (1 + kappa))

    def _log_density(self, r: Array) -> Array:
        w, weights = homodyned.make_quadrature_rule(self.alpha)
        r, v, eps = r[..., None], self.variance * w[weights > 0], self.coherent
        rice = np.log(r / v * special.i0e(r * eps / v)) - (r - eps) ** 2 / (2 * v)
        return special.logsumexp(rice + np.log(weights[weights > 0]), axis=-1)

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """Amplitudes, densest near 0 and the coherent amplitude, with their log density and CDF."""
        away = np.geomspace(1e-7, 60, _GRID // 2)
        r = np.unique(
            np.r_[away, self.coherent + away, self.coherent - away, np.linspace(0, 4, _GRID // 3)]
        )
        r = r[r > 0]
        logs = self._log_density(r)
        mass = np.cumsum(np.r_[0, np.diff(r) * (np.exp(logs[1:]) + np.exp(logs[:-1])) / 2])
        return r, logs, mass / mass[-1]

    def logpdf(self, x: ArrayLike) -> Array:
        r = np.maximum(np.asarray(x, float) / self.rms, 1e-300)
        logs = self._log_density(r) if r.size <= _GRID else np.interp(r, *self._table[:2])
        return np.where(np.asarray(x) > 0, logs - math.log(self.rms), -np.inf)

    def cdf(self, x: ArrayLike) -> Array:
        return np.interp(np.asarray(x) / self.rms, self._table[0], self._table[2])

    def ppf(self, q: ArrayLike) -> Array:
        return np.interp(np.asarray(q, float), self._table[2], self._table[0]) * self.rms

    def rvs(self, size: int | tuple[int, ...], random_state: np.random.Generator) -> Array:
        spread = np.sqrt(self.variance * random_state.gamma(self.alpha, size=size))
        real, imaginary = (spread * random_state.standard_normal(size) for _ in range(2))
        return self.rms * np.hypot(self.coherent + real, imaginary)


def _fit_gamma(x: Array) -> dict[str, float]:
    shape = float(shape_of_gap(np.log(x.mean()) - np.log(x).mean()))
    return {"shape": shape, "scale": x.mean() / shape}


def _fit_rice(x: Array) -> dict[str, float]:
    if np.mean(x**4) >= 2:
        return {"kappa": 0.0}
    points, weights = _condense(x)

    def score(eps: float) -> float:
        ratio = points * eps * 2 / (1 - eps**2)
        return weights @ (points * special.i1e(ratio) / special.i0e(ratio)) / eps - 1

    low, high = 0.02, 0.99999
    if score(low) <= 0:
        return {"kappa": 0.0}
    eps = high if score(high) >= 0 else scipy.optimize.brentq(score, low, high)
    return {"kappa": eps**2 / (1 - eps**2)}


def _fit_k(x: Array) -> dict[str, float]:
    points, weights = _condense(x)

    def loss(logs: Array) -> float:
        alpha, rate = math.exp(logs[0]), math.exp(logs[0] - logs[1])
        z = 2 * math.sqrt(rate) * points
        # For a large order and a small argument the Bessel function overflows; this is its limit.
        limit = special.gammaln(max(alpha - 1, 1)) - math.log(2) - (alpha - 1) * np.log(z / 2)
        bessel = special.kve(alpha - 1, z)
        bessel = np.where(np.isfinite(bessel), np.log(bessel) - z, limit)
        density = alpha * np.log(points) + (alpha + 1) / 2 * math.log(rate) + bessel
        return special.gammaln(alpha) - weights @ density

    start = np.clip(1 / max(_compute_xu(x)[1] - 1, 1e-9), 0.05, homodyned.MAX_ALPHA)
    bounds = [(math.log(0.02), math.log(homodyned.MAX_ALPHA)), (-5, 5)]
    alpha, omega = np.exp(
        scipy.optimize.minimize(loss, [math.log(start), 0], bounds=bounds, tol=1e-12).x
    )
    return {"alpha": alpha, "omega": omega}


def _fit_homodyned_k(x: Array) -> dict[str, float]:
    return dict(zip(("alpha", "kappa"), homodyned.solve(*_compute_xu(x)), strict=False))


def _compute_xu(x: Array) -> tuple[float, float]:
    logs = 2 * np.log(x)
    return logs.mean(), (x**2 * logs).mean() - logs.mean()


def _condense(x: Array) -> tuple[Array, Array]:
    """Return the root-mean-square amplitude and the fraction of samples in logarithmic bins."""
    logs = np.log(x)
    bins = ((logs - logs.min()) * _LOG_BINS / np.ptp(logs)).astype(int)
    counts = np.bincount(bins)
    filled = counts > 0
    return np.sqrt(np.bincount(bins, x**2)[filled] / counts[filled]), counts[filled] / len(x)


def _rice(kappa: float, omega: float) -> Any:
    return scipy.stats.rice(math.sqrt(2 * kappa), scale=math.sqrt(omega / (2 + 2 * kappa)))


class _Parametrisation(NamedTuple):
    parameters: tuple[str, ...]  # the last is the scale
    fit: Callable[[Array], dict[str, float]]  # to amplitudes of unit mean square
    frozen: Callable[..., Any]  # from the parameters to an object like SciPy's


_FAMILIES = {
    "rayleigh": _Parametrisation(
        ("omega",),
        lambda x: {},
        lambda omega: scipy.stats.rayleigh(scale=math.sqrt(omega / 2)),
    ),
    "rice": _Parametrisation(("kappa", "omega"), _fit_rice, _rice),
    "k": _Parametrisation(
        ("alpha", "omega"), _fit_k, lambda alpha, omega: _HomodynedK(alpha, 0, omega)
    ),
    "homodyned-k": _Parametrisation(("alpha", "kappa", "omega"), _fit_homodyned_k, _HomodynedK),
    "nakagami": _Parametrisation(
        ("m", "omega"),
        lambda x: {"m": _fit_gamma(x**2)["shape"]},
        lambda m, omega: scipy.stats.nakagami(m, scale=math.sqrt(omega)),
    ),
    "gamma": _Parametrisation(
        ("shape", "scale"), _fit_gamma, lambda shape, scale: scipy.stats.gamma(shape, scale=scale)
    ),
}
DISTRIBUTIONS = tuple(_FAMILIES)


@dataclass(frozen=True)
class Distribution:
    """A distribution of linear amplitude, as made by `distribution` or `fit_distribution`."""

    name: str
    parameters: dict[str, float]

    @cached_property
    def _frozen(self) -> Any:
        return _FAMILIES[self.name].frozen(**self.parameters)

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        return len(self.parameters)

    def pdf(self, x: ArrayLike) -> Array:
        """Return the probability density."""
        return np.exp(self.log_density(x))

    def log_density(self, x: ArrayLike) -> Array:
        """Return the logarithm of the probability density."""
        return self._frozen.logpdf(x)

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability of an amplitude up to x."""
        return self._frozen.cdf(x)

    def quantile(self, q: ArrayLike) -> Array:
        """Return the quantiles, which are the inverse of `cdf`."""
        return self._frozen.ppf(q)

    def sample(self, size: int | tuple[int, ...], *, rng: Seed = None) -> Array:
        """Draw independent random amplitudes."""
        return self._frozen.rvs(size=size, random_state=np.random.default_rng(rng))


def distribution(name: str, **parameters: float) -> Distribution:
    """Create a distribution of speckle amplitude.

    Parameters
    ----------
    name : {"rayleigh", "rice", "k", "homodyned-k", "nakagami", "gamma"}
    **parameters
        `omega` is the mean intensity (1 by default), `kappa` the ratio of coherent to diffuse
        power, `alpha` the clustering (up to 80) and `m` the Nakagami shape. Gamma has `shape` and
        `scale`.

    Returns
    -------
    Distribution

    References
    ----------
    Wagner et al. (1983). Statistics of speckle in ultrasound B-scans. IEEE Trans Sonics Ultrason
    30:156-163. doi:10.1109/T-SU.1983.31404

    Jakeman and Pusey (1976). A model for non-Rayleigh sea echo. IEEE Trans Antennas Propag
    24:806-814. doi:10.1109/TAP.1976.1141451

    Dutt and Greenleaf (1994). Ultrasound echo envelope analysis using a homodyned K distribution
    signal model. Ultrason Imaging 16(4). doi:10.1177/016173469401600404

    Shankar (2000). A general statistical model for ultrasonic backscattering from tissues. IEEE
    Trans Ultrason Ferroelectr Freq Control 47:727-736. doi:10.1109/58.842062

    Examples
    --------
    >>> round(float(distribution("rayleigh").cdf(1.0)), 4)
    0.6321
    """
    check_option("model", name, DISTRIBUTIONS)
    wanted = _FAMILIES[name].parameters
    parameters = {wanted[-1]: 1.0} | parameters
    positive = all(
        0 < value < np.inf or (key, value) == ("kappa", 0) for key, value in parameters.items()
    )
    beyond_bound = parameters.get("alpha", 0) > 1.001 * homodyned.MAX_ALPHA
    if set(parameters) != set(wanted) or not positive or beyond_bound:
        raise InputError(
            f"The {name} distribution takes positive {', '.join(wanted)} (alpha up to 80); got "
            f"{parameters}."
        )
    return Distribution(name, {key: float(parameters[key]) for key in wanted})


def fit_distribution(amplitudes: ArrayLike, name: str) -> Distribution:
    """Fit a distribution to amplitudes by maximum likelihood, or by XU for homodyned K.

    Parameters
    ----------
    amplitudes : array_like
        A scan, or linear amplitudes (not intensities) of any shape. Zeros and NaN are left out.
    name : str
        As for `distribution`.

    Returns
    -------
    Distribution

    References
    ----------
    Destrempes, Poree and Cloutier (2013). Estimation method of the homodyned K-distribution based
    on the mean intensity and two log-moments. SIAM J Imaging Sci 6:1499-1530.

    Examples
    --------
    >>> x = np.random.default_rng(0).rayleigh(size=10_000)
    >>> round(fit_distribution(x, "nakagami").parameters["m"], 1)
    1.0
    """
    check_option("model", name, DISTRIBUTIONS)
    x = select_usable_amplitudes(amplitudes)
    if is_coarse(x):
        raise InputError(
            "The amplitudes are rounded to a few whole numbers, which would bias this fit.",
            "Use a mixture of one component, such as NakagamiMixture(1), which allows for that.",
        )
    rms = x.max() * math.sqrt(np.mean((x / x.max()) ** 2))
    fit = _FAMILIES[name].fit(x / rms)
    key, power = ("scale", 1) if name == "gamma" else ("omega", 2)
    return distribution(name, **fit | {key: fit.get(key, 1) * rms**power})


def select_usable_amplitudes(amplitudes: ArrayLike) -> Array:
    """Return the positive, finite values of an envelope, flattened."""
    x = as_amplitudes(amplitudes).ravel()
    if x.dtype.kind == "c" or np.any(x < 0):
        raise InputError(
            "Amplitudes are real and never negative.",
            "Take the envelope first.",
        )
    x = x[(x > 0) & (x < np.inf)].astype(float)
    if len(x) < 10 or x.min() == x.max():
        raise NoDataError(f"A fit needs at least 10 usable samples that differ; got {len(x)}.")
    return x
