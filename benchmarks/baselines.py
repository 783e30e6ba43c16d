"""The same results from NumPy and SciPy, written as a careful user would."""

import numpy as np
from scipy import ndimage, signal, special, stats

_BAND_PASS = signal.butter(4, [20e6, 60e6], "bandpass", fs=200e6, output="sos")


def shape_of(gap):
    """Thom's closed form for the maximum-likelihood shape. It is cheap, and good to a few %."""
    gap = np.maximum(gap, 1e-6)
    return (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)


def nakagami_map(envelope, window=(33, 9)):
    """m by maximum likelihood, with Greenwood and Durand's rational approximation."""
    power = envelope * envelope
    mean, mean_log = (ndimage.uniform_filter(each, window) for each in (power, np.log(power)))
    y = np.maximum(np.log(mean) - mean_log, 1e-6)
    small = 0.5000876 / y + 0.1648852 - 0.0544274 * y
    large = ((0.9775373 * y + 9.05995) * y + 8.898919) / (((y + 11.968477) * y + 17.79728) * y)
    return np.where(y > 0.5772, large, small)


def hilbert_envelope(rf):
    return np.abs(signal.hilbert(rf.astype(np.float32), axis=0))


def ivus_envelope(rf):
    return np.abs(signal.hilbert(signal.sosfiltfilt(_BAND_PASS, rf, axis=0), axis=0))


def gamma_mixture(x, count=3, steps=100):
    """Plain EM over every sample."""
    logs, ranks = np.log(x), stats.rankdata(x, "ordinal") - 1
    shares = np.eye(count)[(ranks * count // len(x)).astype(int)].T
    for _ in range(steps):
        totals = shares.sum(axis=1, keepdims=True)
        means = (shares @ x)[:, None] / totals
        shapes = shape_of(np.log(means) - (shares @ logs)[:, None] / totals)
        rates = shapes / means
        constant = np.log(totals) + shapes * np.log(rates) - special.gammaln(shapes)
        shares = special.softmax(constant + (shapes - 1) * logs - rates * x, axis=0)
    return totals / len(x), shapes, 1 / rates


def fit_scores(windows):
    """KS and KL of three laws in each window, one call of scipy.stats at a time."""
    scores = []
    for x in windows:
        counts, edges = np.histogram(x, 30)
        for law in (stats.rayleigh, stats.nakagami, stats.gamma):
            fitted = law.fit(x, floc=0)
            expected = np.diff(law.cdf(edges, *fitted))
            divergence = special.rel_entr(counts / len(x), expected).sum()
            scores.append((stats.ks_1samp(x, law.cdf, fitted).statistic, divergence))
    return scores
