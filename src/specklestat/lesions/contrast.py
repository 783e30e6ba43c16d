"""Whether a region stands out: its step against those that its outline finds elsewhere.

Real tissue is blotchy, and any blotch can be given an outline. So the null distribution is not
that of speckle, but the frame's own, as in a radar's constant-false-alarm test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from specklestat.core.arrays import MAD_TO_DEVIATION, Array
from specklestat.core.kernels.smoothing import blur, local_mean
from specklestat.lesions.likelihood import BAND, signed_distance

_HALO = 2.5  # blocks: the rim, which may differ though the core does not
_SECTORS = 6
_LEAST_COVERED = 0.4  # of a band, by tissue, for it to count
_FEWEST_PLACES = 50
_BLURS = (1, 3, 9)  # blocks: speckle is finer than the first, and blotches lie between the others
_INNER = 0.8  # of a block's surroundings must be plain tissue
_BLOTCHES_OF_SPECKLE = 0.125  # the ratio in `unevenness`, for simulated Rayleigh speckle


@dataclass(frozen=True)
class Contrast:
    """A region's clearest step, in level or in m, of its body or of its rim."""

    deviations: float  # of the steps elsewhere; NaN if there is no room to find any
    all_round: float  # the weakest sector's step over the whole one's; 0 for a piece of a layer


def contrast(fields: Array, inside: Array, present: Array, plain: Array) -> Contrast:
    """`present` marks the blocks with echo, and `plain` those that hold ordinary tissue."""
    distance = signed_distance(inside)
    ring = (distance > 1) & (distance < BAND)
    if not (ring & present).any():
        return Contrast(np.nan, 0)
    elsewhere, sectors, found = plain & (distance > 1), _sectors(inside), []
    around = _means_everywhere(fields, elsewhere, ring)
    for depth in (BAND, _HALO):
        band = inside & (distance > -depth)
        if not (band & present).any():
            continue
        chance_steps = _means_everywhere(fields, elsewhere, band) - around
        for field, steps in zip(fields, chance_steps, strict=True):
            step = field[band & present].mean() - field[ring & present].mean()
            within, outside = (_by_sector(field, part & present, sectors) for part in (band, ring))
            sides = within - outside
            weakest = min(sides[np.isfinite(sides)] / (step or np.inf), default=0)
            found.append(Contrast(abs(step) / _spread(steps), float(weakest)))
    return max(found, key=lambda each: each.deviations, default=Contrast(np.nan, 0))


def unevenness(level: Array, plain: Array) -> float:
    """How blotchy tissue is at the size of a small lesion: about 1 for speckle alone."""
    fine, middle, coarse = (local_mean(level, plain, sigma) for sigma in _BLURS)
    inner = plain & (blur(plain, _BLURS[1]) > _INNER)
    blotches, speckle = _spread((middle - coarse)[inner]), _spread((level - fine)[inner])
    return blotches / speckle / _BLOTCHES_OF_SPECKLE


def _means_everywhere(fields: Array, usable: Array, shape: Array) -> Array:
    """Each field's mean under `shape` at every shift, which wraps round the frame's borders."""
    planes = np.concatenate([fields * usable, usable[None]]).astype(np.float32)
    spectrum = fft.rfft2(planes) * fft.rfft2(shape.astype(np.float32)).conj()
    *totals, count = fft.irfft2(spectrum, usable.shape)
    return np.array(totals) / np.where(count > _LEAST_COVERED * shape.sum(), count, np.nan)


def _spread(steps: Array) -> float:
    steps = steps[np.isfinite(steps)]
    if steps.size < _FEWEST_PLACES:
        return np.nan
    return float(MAD_TO_DEVIATION * np.median(np.abs(steps))) or np.nan


def _sectors(inside: Array) -> Array:
    """Each block's sector round the region, which is first stretched to a circle."""
    places: Any = np.indices(inside.shape)
    down, across = ((at - at[inside].mean()) / (at[inside].std() + 0.5) for at in places)
    return np.rint(np.arctan2(down, across) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS


def _by_sector(field: Array, used: Array, sectors: Array) -> Array:
    total, count = (np.bincount(sectors[used], w, _SECTORS) for w in (field[used], None))
    return total / np.where(count > 2, count, np.nan)
