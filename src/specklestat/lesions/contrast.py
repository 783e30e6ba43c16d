"""Testing whether a region stands out from the tissue around it.

Real tissue is heterogeneous, and any patch of it can be given an outline. The null distribution is
therefore not that of speckle. It is made by shifting the region's outline over the rest of the
frame, as in a radar's constant-false-alarm-rate test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from specklestat.core.arrays import MAD_TO_DEVIATION, Array
from specklestat.core.kernels.smoothing import average_locally, blur
from specklestat.lesions.contours import BAND, signed_distance

_HALO = 2.5  # The width in blocks of the rim, which may differ although the core does not.
_SECTORS = 6
_MIN_COVERAGE = 0.4  # The fraction of a shifted band that must lie on background tissue.
_MIN_SHIFTS = 50
# In blocks. Speckle is finer than the first blur, and heterogeneity lies between the other two.
_BLURS = (1, 3, 9)
_MIN_INTERIOR = 0.8  # The fraction of a block's surroundings that must be background tissue.
_RAYLEIGH_RATIO = 0.125  # The ratio in `measure_heterogeneity` for simulated Rayleigh speckle.


@dataclass(frozen=True)
class RegionContrast:
    """A region's most significant contrast: in intensity or in m, of its body or of its rim."""

    deviations: float  # In standard deviations of the null distribution, or NaN if there is none.
    weakest_sector: float  # The lowest contrast of any sector, relative to that of the whole.


def measure_contrast(
    fields: Array, inside: Array, present: Array, background: Array
) -> RegionContrast:
    """Compare a region with the ring around it, in each of several fields.

    `present` marks the blocks with echo, and `background` those that hold ordinary tissue.
    """
    distance = signed_distance(inside)
    ring = (distance > 1) & (distance < BAND)
    if not (ring & present).any():
        return RegionContrast(np.nan, 0)
    elsewhere, sectors, found = background & (distance > 1), _assign_sectors(inside), []
    around = _average_at_every_shift(fields, elsewhere, ring)
    for depth in (BAND, _HALO):
        band = inside & (distance > -depth)
        if not (band & present).any():
            continue
        null_steps = _average_at_every_shift(fields, elsewhere, band) - around
        for field, steps in zip(fields, null_steps, strict=True):
            step = field[band & present].mean() - field[ring & present].mean()
            within, outside = (
                _average_by_sector(field, part & present, sectors) for part in (band, ring)
            )
            sides = within - outside
            weakest = min(sides[np.isfinite(sides)] / (step or np.inf), default=0)
            found.append(RegionContrast(abs(step) / _estimate_deviation(steps), float(weakest)))
    return max(found, key=lambda each: each.deviations, default=RegionContrast(np.nan, 0))


def measure_heterogeneity(level: Array, background: Array) -> float:
    """Measure the variation of tissue at the scale of a small lesion. Speckle gives about 1."""
    fine, middle, coarse = (average_locally(level, background, sigma) for sigma in _BLURS)
    inner = background & (blur(background, _BLURS[1]) > _MIN_INTERIOR)
    patches, speckle = (
        _estimate_deviation((middle - coarse)[inner]),
        _estimate_deviation((level - fine)[inner]),
    )
    return patches / speckle / _RAYLEIGH_RATIO


def _average_at_every_shift(fields: Array, usable: Array, shape: Array) -> Array:
    """Average each field under `shape` at every circular shift of that shape."""
    stacked = np.concatenate([fields * usable, usable[None]]).astype(np.float32)
    spectrum = fft.rfft2(stacked) * fft.rfft2(shape.astype(np.float32)).conj()
    *totals, count = fft.irfft2(spectrum, usable.shape)
    return np.array(totals) / np.where(count > _MIN_COVERAGE * shape.sum(), count, np.nan)


def _estimate_deviation(steps: Array) -> float:
    steps = steps[np.isfinite(steps)]
    if steps.size < _MIN_SHIFTS:
        return np.nan
    return float(MAD_TO_DEVIATION * np.median(np.abs(steps))) or np.nan


def _assign_sectors(inside: Array) -> Array:
    """Assign each block to a sector around the region, which is first stretched to a circle."""
    places: Any = np.indices(inside.shape)
    down, across = ((at - at[inside].mean()) / (at[inside].std() + 0.5) for at in places)
    return np.rint(np.arctan2(down, across) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS


def _average_by_sector(field: Array, used: Array, sectors: Array) -> Array:
    total, count = (np.bincount(sectors[used], w, _SECTORS) for w in (field[used], None))
    return total / np.where(count > 2, count, np.nan)
