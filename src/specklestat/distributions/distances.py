"""How far a sample lies from a fitted law."""

from typing import Any

import numpy as np
from scipy import special

from specklestat.distributions.laws import usable_amplitudes
from specklestat.distributions.shape import BINS, LEAST_PROBABILITY

_KS_POINTS = 20_000


def ks_distance(amplitudes: Any, law: Any) -> float:
    """The greatest gap between the sample's CDF and `law.cdf`, on both sides of each step.

    It comes with no p-value: the usual one is invalid for fitted laws and correlated samples.
    """
    x = np.sort(usable_amplitudes(amplitudes))
    # Between these ranks the gap cannot change by more than 1 / 20,000.
    ranks = np.unique(np.linspace(0, len(x) - 1, _KS_POINTS).astype(int))
    fitted = law.cdf(x[ranks])
    return float(np.maximum((ranks + 1) / len(x) - fitted, fitted - ranks / len(x)).max())


def kl_divergence(amplitudes: Any, law: Any, *, bins: int = BINS) -> float:
    """The divergence, in nats, of the sample's histogram from the law's probability in each bin.

    Bins span the sample's range. Even the true law scores about (bins - 1) / (2 samples).
    """
    counts, edges = np.histogram(usable_amplitudes(amplitudes), bins)
    expected = np.maximum(np.diff(law.cdf(edges)), LEAST_PROBABILITY)
    return float(special.rel_entr(counts / counts.sum(), expected).sum())
