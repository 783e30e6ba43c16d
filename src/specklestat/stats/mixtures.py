"""Gamma, Nakagami and Rayleigh mixtures as scikit-learn estimators."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError, shape_text
from specklestat.signal.detection import as_amplitudes
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.em import (
    FAMILIES,
    MAX_STEPS,
    TOLERANCE,
    Mixture,
    fit_mixture,
    select_mixture,
)


class _AmplitudeMixture(DensityMixin, BaseEstimator):
    _family: ClassVar[str]

    def __init__(
        self, n_components: int | str = 3, *, tol: float = TOLERANCE, max_iter: int = MAX_STEPS
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit linear amplitudes, shaped (n,) or (n, 1).

        NaN is left out. Coarsely quantised and clipped values are treated as censored to their
        intervals. Zeros are left out unless they are such quantised values.
        """
        x = _validate_samples(X)
        data = bin_amplitudes(x, _validate_weights(sample_weight, x))
        family, limits = FAMILIES[self._family], (self.tol, max(self.max_iter, 1))
        if self.n_components == "bic":
            fit = select_mixture(data, family, max(data.counts.sum(), data.samples), *limits)
        elif isinstance(self.n_components, int | np.integer) and self.n_components > 0:
            fit = fit_mixture(data, family, int(self.n_components), *limits)
        else:
            raise InputError(f"`n_components=` is 1 or more, or 'bic'; got {self.n_components!r}.")
        if fit.collapsed and _is_repeated(x, fit.levels[fit.shapes.argmax()]):
            raise InputError(
                f"A component collapsed onto values near {fit.levels[fit.shapes.argmax()]:.4g}.",
                "Use fewer components.",
                "Leave out any repeated value, such as a fill value.",
            )
        if not fit.converged:
            message = f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.mixture_, self.n_features_in_, self.n_components_ = fit, 1, len(fit.weights)
        self.weights_, self.shapes_, self.scales_ = fit.weights, fit.shapes, self._scales(fit)
        self.converged_, self.n_iter_ = fit.converged, fit.iterations
        self.lower_bound_ = fit.log_likelihood
        return self

    def _scales(self, fit: Mixture) -> Array:
        return fit.scales

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each component's posterior as (n, components), with NaN for missing samples."""
        return special.softmax(self._log_terms(X), axis=1)

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable component of each sample, or -1 if the sample is missing."""
        terms = self._log_terms(X)
        return np.where(np.isnan(terms[:, 0]), -1, terms.argmax(axis=1))

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit the mixture, and return the most probable component of each sample."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the log density of each amplitude, with NaN for zeros and missing samples."""
        return np.where(
            _validate_samples(X) > 0, special.logsumexp(self._log_terms(X), axis=1), np.nan
        )

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log density of the amplitudes, which is comparable between families."""
        scores = self.score_samples(X)
        weights, kept = _validate_weights(sample_weight, scores), np.isfinite(scores)
        return float(np.average(scores[kept], weights=None if weights is None else weights[kept]))

    def bic(self, X: ArrayLike) -> float:
        """Return the Bayesian information criterion for independent samples. Lower is better."""
        scores = self.score_samples(X)
        count = np.isfinite(scores).sum()
        return float(self.mixture_.parameter_count * math.log(count) - 2 * np.nansum(scores))

    def aic(self, X: ArrayLike) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return float(-2 * np.nansum(self.score_samples(X)) + 2 * self.mixture_.parameter_count)

    def sample(self, n_samples: int = 1, *, rng: Seed = None) -> tuple[Array, Array]:
        """Draw random amplitudes shaped (n, 1), and return them with the component of each."""
        check_is_fitted(self)
        rng, fit = np.random.default_rng(rng), self.mixture_
        which = rng.choice(len(fit.weights), n_samples, p=fit.weights / fit.weights.sum())
        drawn = rng.gamma(fit.shapes[which], fit.scales[which]) ** (1 / fit.family.power)
        return drawn[:, None], which

    def _log_terms(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        x = _validate_samples(X).astype(float)
        if np.any(x < 0):
            raise InputError(
                "Amplitudes are never negative.",
                "Take the envelope of RF first.",
            )
        return self.mixture_.log_terms(np.where(x < np.inf, x, np.nan))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.one_d_array = inputs.positive_only = True
        return tags


class GammaMixture(_AmplitudeMixture):
    """A mixture of Gamma distributions of the amplitude (Vegas-Sanchez-Ferrero et al.).

    Parameters
    ----------
    n_components : int or "bic"
        "bic" selects the number, up to 8, with the lowest Bayesian information criterion.
    tol : float
        EM stops when the mean log-likelihood gains less than this in a step. The default is very
        small, because the parameters of overlapping components converge long after the likelihood.
    max_iter : int
        The largest number of EM steps.

    Attributes
    ----------
    weights_, shapes_, scales_ : numpy.ndarray
        They are ordered from the darkest component to the brightest. A component's mean amplitude
        is its shape times its scale.
    converged_ : bool

    References
    ----------
    Vegas-Sanchez-Ferrero et al. (2014). Gamma mixture classifier for plaque detection in
    intravascular ultrasonic images. IEEE Trans Ultrason Ferroelectr Freq Control 61:44-61.
    doi:10.1109/TUFFC.2014.6689775

    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    J R Stat Soc B 39(1). doi:10.1111/j.2517-6161.1977.tb01600.x

    Examples
    --------
    >>> x = np.random.default_rng(0).gamma([4, 9], [1, 6], size=(50_000, 2)).ravel()
    >>> GammaMixture(n_components="bic").fit(x).shapes_.round()
    array([4., 9.])
    """

    _family = "gamma"


class NakagamiMixture(_AmplitudeMixture):
    """A mixture of Nakagami distributions of the amplitude.

    It is used like `GammaMixture`. `shapes_` holds m, and `scales_` holds omega.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    J R Stat Soc B 39(1). doi:10.1111/j.2517-6161.1977.tb01600.x

    Examples
    --------
    >>> x = np.random.default_rng(0).rayleigh(size=10_000)
    >>> NakagamiMixture(1).fit(x).shapes_.round(1)
    array([1.])
    """

    _family = "nakagami"

    def _scales(self, fit: Mixture) -> Array:
        return fit.shapes * fit.scales


class RayleighMixture(_AmplitudeMixture):
    """A mixture of Rayleigh distributions of the amplitude.

    It is used like `GammaMixture`. `scales_` holds sigma, and `shapes_` is 1.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    J R Stat Soc B 39(1). doi:10.1111/j.2517-6161.1977.tb01600.x

    Examples
    --------
    >>> x = np.random.default_rng(0).rayleigh(size=10_000)
    >>> RayleighMixture(1).fit(x).scales_.round(1)
    array([1.])
    """

    _family = "rayleigh"

    def _scales(self, fit: Mixture) -> Array:
        return np.sqrt(fit.scales / 2)


def _is_repeated(x: Array, level: float) -> bool:
    """Return whether values near a level repeat. If not, a component there is merely narrow."""
    near = x[np.isclose(x, level, rtol=0.1, atol=0)]
    return len(np.unique(near)) < len(near)


def _validate_samples(X: ArrayLike) -> Array:
    x = as_amplitudes(X)
    if x.dtype.kind not in "iuf" or x.ndim == 0 or x.shape[1:] not in ((), (1,)):
        raise InputError(
            f"Samples are real amplitudes shaped (n,) or (n, 1); got {shape_text(x.shape)} "
            f"{x.dtype}.",
            "Flatten a frame with ravel().",
        )
    return x.ravel()


def _validate_weights(sample_weight: ArrayLike | None, x: Array) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float).ravel()
    if weights.shape != x.shape or not np.all((weights >= 0) & (weights < np.inf)):
        raise InputError("`sample_weight=` needs one finite weight, 0 or more, for each sample.")
    return weights
