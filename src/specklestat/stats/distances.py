"""How far a sample lies from a fitted law."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from specklestat.stats.laws import Law, usable_amplitudes
from specklestat.stats.shape import BINS, LEAST_PROBABILITY

_KS_POINTS = 20_000


def ks_distance(amplitudes: ArrayLike, law: Law) -> float:
    """The greatest gap between the sample's CDF and `law.cdf`, on both sides of each step.

    It comes with no p-value: the usual one is invalid for fitted laws and correlated samples.

    Parameters
    ----------
    amplitudes : array_like
        Linear amplitudes, not intensities, of any shape. Zeros and NaN are left out.
    law : Distribution
        Or anything else with a `cdf`.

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
    x = np.sort(usable_amplitudes(amplitudes))
    # Between these ranks the gap cannot change by more than 1 / 20,000.
    ranks = np.unique(np.linspace(0, len(x) - 1, _KS_POINTS).astype(int))
    fitted = law.cdf(x[ranks])
    return float(np.maximum((ranks + 1) / len(x) - fitted, fitted - ranks / len(x)).max())


def kl_divergence(amplitudes: ArrayLike, law: Law, *, bins: int = BINS) -> float:
    """The divergence, in nats, of the sample's histogram from the law's probability in each bin.

    Bins span the sample's range. Even the true law scores about (bins - 1) / (2 samples).

    Parameters
    ----------
    amplitudes : array_like
        Linear amplitudes, not intensities, of any shape. Zeros and NaN are left out.
    law : Distribution
        Or anything else with a `cdf`.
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
    counts, edges = np.histogram(usable_amplitudes(amplitudes), bins)
    expected = np.maximum(np.diff(law.cdf(edges)), LEAST_PROBABILITY)
    return float(special.rel_entr(counts / counts.sum(), expected).sum())
