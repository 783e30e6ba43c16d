"""Smoothing out the steps that an edge-preserving filter leaves on gentle slopes."""

import math

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import TINY, gate, local_mean
from specklestat.signal.blocks import Blocks

# The width of each smooth fit, and the deviation from it in log intensity that counts as detail.
_FITS = ((7, 0.22), (12, 0.13), (22, 0.08))
_COARSE = 4  # The fits are smooth, so they use blocks of this many samples per side.


def without_steps(level: Array, intensity: Array, weight: Array, noise: float) -> Array:
    """Remove the staircase artefacts that edge-preserving filters leave on gentle gradients.

    The log intensity is replaced by successively smoother fits, wherever it deviates from them by
    no more than noise.
    """
    rows, columns = (np.r_[0:length:_COARSE, length] for length in level.shape)
    blocks = Blocks(rows, columns, False)
    share = blocks.fraction(weight)
    level = level - (typical := level.mean())
    mean, square, power = (
        blocks.fraction(weight * values) / (share + TINY)
        for values in (level, level * level, intensity * np.exp(-typical))
    )
    roughness = np.maximum(square - mean**2, 0)
    kept, fitted = np.ones_like(mean), np.zeros_like(mean)
    for width, detail in _FITS:
        sigma = max(round(width * math.sqrt(noise) / _COARSE, 1), 0.5)
        current = kept * mean + fitted
        fit = local_mean(current, share, sigma)
        fit += np.log(local_mean(power * np.exp(-fit), share, sigma) + TINY)
        square = ((current - fit) ** 2 + kept**2 * roughness) / f32((detail * noise) ** 2)
        # The fourth power keeps a small, distinct spot from being averaged away.
        keep = gate(np.sqrt(np.sqrt(local_mean(square**2, share, 0.8 * sigma))))
        kept, fitted = keep * kept, keep * fitted + (1 - keep) * fit
    kept, fitted = blocks.interpolate(np.array([kept, fitted]))
    return kept * level + fitted + typical
