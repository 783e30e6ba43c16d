"""What Gaussian noise does to the log-moment gap of Nakagami speckle, and how that is undone.

Given the echo's intensity s and the noise's mean intensity n, the mean log intensity of their sum
is log s + E1(s / n). Its mean over a Gamma law of s has a closed form.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.stats.shape import gap_of_shape

MOST_NOISE = 0.5  # as a share of the intensity: 0 dB. Beyond it, hardly any of m is left.
_LOG_SHARES = np.linspace(np.log(1e-7), np.log(MOST_NOISE), 160)
_LOG_GAPS = np.linspace(-5, 2.5, 200)
_SHAPES = np.geomspace(30, 0.1, 150)


def noisy_gap(m: Array | float, share: Array | float) -> Array:
    """The gap of speckle of shape m, when noise makes up `share` of the intensity."""
    ratio = m * np.maximum(share, 1e-30) / (1 - share)
    lifted = (ratio / (1 + ratio)) ** m / m * special.hyp2f1(m, 1, m + 1, ratio / (1 + ratio))
    return gap_of_shape(m) - np.log1p(-share) - lifted


def clean_log_gap(log_gap: Array, share: Array) -> Array:
    """The log gap of the echo alone: the inverse of `noisy_gap`."""
    places = [
        (np.log(np.maximum(share, 1e-30)) - _LOG_SHARES[0]) / np.diff(_LOG_SHARES[:2]),
        (log_gap - _LOG_GAPS[0]) / np.diff(_LOG_GAPS[:2]),
    ]
    lift = ndimage.map_coordinates(_lifts(), np.broadcast_arrays(*places), order=1, mode="nearest")
    return log_gap + np.where(share > 0, lift, 0).astype(log_gap.dtype)


@cache
def _lifts() -> Array:
    """What must be added to a log gap, by log share and log gap. Beyond m's range it is held."""
    clean = np.log(gap_of_shape(_SHAPES))
    noisy = np.log(noisy_gap(_SHAPES, np.exp(_LOG_SHARES)[:, None]))
    return np.array([np.interp(_LOG_GAPS, row, clean - row) for row in noisy])
