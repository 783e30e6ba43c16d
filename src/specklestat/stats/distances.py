"""Distances between a sample and a fitted distribution."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from specklestat.stats.distributions import AmplitudeModel, select_usable_amplitudes
from specklestat.stats.shape import BINS, MIN_PROBABILITY

_KS_POINTS = 20_000


def ks_distance(amplitudes: ArrayLike, law: AmplitudeModel) -> float:
    """Return the Kolmogorov-Smirnov distance between a sample and a distribution.

    This is the largest difference between their CDFs. No p-value is given, because the usual one is
    invalid for fitted distributions and correlated samples.

    Parameters
    ----------
    amplitudes : array_like
        Linear amplitudes, not intensities, of any shape. Zeros and NaN are left out.
    law : Distribution
        The distribution, or any other object with a `cdf` method.

    Returns
    -------
    float
        From 0 to 1.

    References
    ----------
    Massey (1951). The Kolmogorov-Smirnov test for goodness of fit. J Am Stat Assoc 46:68-78.
    doi:10.1080/01621459.1951.10500769

    Examples
    --------
    >>> x = np.random.default_rng(0).rayleigh(size=10_000)
    >>> ks_distance(x, sst.distribution("rayleigh", omega=2)) < 0.02
    True
    """
    x = np.sort(select_usable_amplitudes(amplitudes))
    # Between these ranks, the difference cannot change by more than 1 / 20,000.
    ranks = np.unique(np.linspace(0, len(x) - 1, _KS_POINTS).astype(int))
    fitted = law.cdf(x[ranks])
    return float(np.maximum((ranks + 1) / len(x) - fitted, fitted - ranks / len(x)).max())


def kl_divergence(amplitudes: ArrayLike, law: AmplitudeModel, *, bins: int = BINS) -> float:
    """Return the Kullback-Leibler divergence of a sample's histogram from a distribution.

    The bins span the sample's range. Even the true distribution gives about (bins - 1) / (2 n) for
    n samples.

    Parameters
    ----------
    amplitudes : array_like
        Linear amplitudes, not intensities, of any shape. Zeros and NaN are left out.
    law : Distribution
        The distribution, or any other object with a `cdf` method.
    bins : int

    Returns
    -------
    float
        In nats.

    References
    ----------
    Kullback and Leibler (1951). On information and sufficiency. Ann Math Stat 22:79-86.
    doi:10.1214/aoms/1177729694

    Examples
    --------
    >>> x = np.random.default_rng(0).rayleigh(size=10_000)
    >>> kl_divergence(x, sst.distribution("rayleigh", omega=2)) < 0.005
    True
    """
    counts, edges = np.histogram(select_usable_amplitudes(amplitudes), bins)
    expected = np.maximum(np.diff(law.cdf(edges)), MIN_PROBABILITY)
    return float(special.rel_entr(counts / counts.sum(), expected).sum())
