"""The default filter for raw echo: iterated non-local means of the intensity.

Each pass averages the intensity over samples whose patches look alike in a guide image. The first
guide comes from total variation, and each later guide is the previous pass's result.
"""

import math

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import (
    TINY,
    Margin,
    average_locally,
    blur,
    denoise_total_variation,
    gate,
)
from specklestat.despeckling.layers import restore_layers
from specklestat.despeckling.patches import place_offsets, sum_similar_patches
from specklestat.signal.blocks import Blocks
from specklestat.signal.cell import Cell, measure_cell
from specklestat.signal.samples import Envelope

# Each pass has a tolerance in log intensity, a search radius, and the power of the guide that is
# divided out first. That division keeps steep gradients from biasing the mean.
_PASSES = ((0.62, 16, 0.4), (0.75, 19, 0.4), (0.45, 14, 0.2))
_OFFSETS = 70
# Samples are first pooled into blocks of this many cells. Lengths are in blocks.
_BLOCK_SIDE = 0.37
_MARGIN = 32
_ANATOMY_BLUR = 1.8  # cells
_GUIDE_BLURS = 0.55, 1.5  # before and after the total variation of the first guide
_EDGE_COST, _TOTAL_VARIATION_STEPS = 1.8, 40
_FINAL_BLUR = 0.6  # the blur that removes the fine pattern left by sparse offsets
_USUAL_REDUNDANCY = 7  # the samples per independent sample at which the tolerances apply

# The width of each smooth fit, and the deviation from it in log intensity that counts as detail.
_FITS = ((7, 0.22), (12, 0.13), (22, 0.08))
_COARSE = 4  # The fits are smooth, so they use blocks of this many samples per side.


def filter_amplitude(frame: Envelope, strength: float) -> Array:
    """Estimate the root-mean-square amplitude, at the frame's unit scale."""
    cell = _measure_cell_without_anatomy(frame)
    blocks = Blocks.uniform(frame, np.multiply(cell.size, _BLOCK_SIDE))
    margin = Margin(_MARGIN, blocks.wraps)
    count, total, _ = margin.added(blocks.moments(frame))
    typical = blocks.areas.mean()
    weight, intensity = count / typical * (total > 0), total / np.maximum(count, 1)
    redundancy = max(float(np.median(cell.redundancy()[0])) / typical, 1)
    noise = strength * cell.contrast * math.sqrt(redundancy / _USUAL_REDUNDANCY)
    level = _make_first_guide(intensity, weight, noise)
    rough = min(max(cell.contrast, 1), 2)  # Pre-Rayleigh speckle needs more samples.
    for number, (tolerance, radius, power) in enumerate(_PASSES, 1):
        if number == len(_PASSES):
            level = restore_layers(level, intensity, weight)
        trend = np.exp(level * f32(power))
        guide = level / f32(tolerance * math.sqrt(noise * rough))
        reach = round(radius * math.sqrt(rough))
        offsets = place_offsets((reach, reach), round(_OFFSETS * round(rough, 1)))
        total, support = sum_similar_patches(intensity / trend, weight, guide, offsets)
        level = np.where(total > TINY, np.log((trend * total + TINY) / (support + TINY)), level)
    level = average_locally(level, weight + f32(1e-6), _FINAL_BLUR)
    level = margin.removed(remove_staircase(level, intensity, weight, noise))
    return np.exp(blocks.interpolate(level[None] / 2, frame)[0])


def _measure_cell_without_anatomy(frame: Envelope) -> Cell:
    """Measure the resolution cell after subtracting the local mean of the log amplitude.

    Where structures are only a few cells wide, as in IVUS, they would otherwise be mistaken for
    coarse speckle, and be smoothed away with it.
    """
    blocks = Blocks.covering(frame, cells=1, fewest=9)
    count, _, log_sum = blocks.moments(frame)
    sigma = _ANATOMY_BLUR * np.maximum(frame.cell.size, 3) / blocks.size
    count, log_sum = blur(np.array([count, log_sum]), (round(sigma[0], 1), round(sigma[1], 1)))
    [trend] = blocks.interpolate((log_sum / (2 * count + TINY))[None], frame)
    return measure_cell(frame.logs - trend)


def _make_first_guide(intensity: Array, weight: Array, noise: float) -> Array:
    """Denoise the log intensity by total variation, and fill in the missing blocks."""
    level = np.log(average_locally(intensity, weight, _GUIDE_BLURS[0]) + TINY)
    if not weight.all():
        level = np.where(weight > 0, level, average_locally(level, weight, 3))
    cost = np.full_like(level, _EDGE_COST * noise)
    flat = denoise_total_variation(level, weight + f32(1e-3), cost, _TOTAL_VARIATION_STEPS)
    return np.where(weight > 0, average_locally(flat, weight, _GUIDE_BLURS[1]), flat)


def remove_staircase(level: Array, intensity: Array, weight: Array, noise: float) -> Array:
    """Remove the staircase artefacts that edge-preserving filters leave on gentle gradients.

    The log intensity is replaced by successively smoother fits, wherever it deviates from them by
    no more than noise.
    """
    rows, columns = (np.r_[0:length:_COARSE, length] for length in level.shape)
    blocks = Blocks(rows, columns, False)
    coverage = blocks.fraction(weight)
    level = level - (typical := level.mean())
    mean, square, power = (
        blocks.fraction(weight * values) / (coverage + TINY)
        for values in (level, level * level, intensity * np.exp(-typical))
    )
    roughness = np.maximum(square - mean**2, 0)
    kept, fitted = np.ones_like(mean), np.zeros_like(mean)
    for width, detail in _FITS:
        sigma = max(round(width * math.sqrt(noise) / _COARSE, 1), 0.5)
        current = kept * mean + fitted
        fit = average_locally(current, coverage, sigma)
        fit += np.log(average_locally(power * np.exp(-fit), coverage, sigma) + TINY)
        square = ((current - fit) ** 2 + kept**2 * roughness) / f32((detail * noise) ** 2)
        # The fourth power keeps a small, distinct spot from being averaged away.
        keep = gate(np.sqrt(np.sqrt(average_locally(square**2, coverage, 0.8 * sigma))))
        kept, fitted = keep * kept, keep * fitted + (1 - keep) * fit
    kept, fitted = blocks.interpolate(np.array([kept, fitted]))
    return kept * level + fitted + typical
