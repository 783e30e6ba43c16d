"""Lone, resolved reflectors: wires, bubbles, portal tracts.

Such a point is far brighter than the speckle round it could ever be. Sparse scatterers and texture
have bright specks too, but their surroundings are rough, so a peak is judged against those.
"""

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.smoothing import local_mean
from specklestat.engine.analysis import Output

REFLECTOR = {"reflector": Output("lone reflector, left out of the estimates", dtype=bool)}
_REACH, _CORE = 7, 2.5  # blocks: the surroundings lie between these distances from a peak
_LEAST_RISE = np.log(14)  # 11.5 dB over their median, which Rayleigh blocks reach once in a million
_UPPER = 0.8  # the quantile of the surroundings whose rise over their median is their roughness
_OVER_ROUGHNESS = 4.4  # gives `_LEAST_RISE` in Rayleigh speckle, and 18 dB where m is 0.5
_SKIRT = np.log(3)  # blocks that adjoin a peak and rise this far are its side lobes
_FEWEST_AROUND = 40
_STEPS = np.arange(-_REACH, _REACH + 1)
_DISTANCE = np.hypot(*np.meshgrid(_STEPS, _STEPS))
_AROUND = (_DISTANCE > _CORE) & (_DISTANCE <= _REACH)
_IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


def lone_reflectors(level: Array, present: Array) -> Array:
    """The blocks that lone reflectors cover, given each block's log intensity."""
    found = np.zeros(np.add(level.shape, 2 * _REACH), bool)
    may_be_one = level > local_mean(level, present, 4) + 0.8 * _LEAST_RISE
    rows, columns = np.nonzero(present & may_be_one)
    padded = np.pad(np.where(present, level, np.nan), _REACH, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, _DISTANCE.shape)
    near = windows[rows, columns, _REACH - 1 : _REACH + 2, _REACH - 1 : _REACH + 2]
    is_peak = ~np.any(near > level[rows, columns, None, None], axis=(1, 2))
    rows, columns = rows[is_peak], columns[is_peak]
    around = np.sort(windows[rows, columns][:, _AROUND], axis=1)  # NaN goes last
    counts, each = np.isfinite(around).sum(axis=1), np.arange(len(rows))
    median, upper = (around[each, (share * counts).astype(int)] for share in (0.5, _UPPER))
    needed = np.maximum(_LEAST_RISE, _OVER_ROUGHNESS * (upper - median))
    lone = (counts >= _FEWEST_AROUND) & (level[rows, columns] > median + needed)
    if lone.any():
        rows, columns = rows[lone], columns[lone]
        raised = windows[rows, columns] > median[lone, None, None] + _SKIRT
        parts = ndimage.label(raised, _IN_PLANE)[0]
        which, down, across = np.nonzero(parts == parts[:, _REACH, _REACH, None, None])
        found[rows[which] + down, columns[which] + across] = True
        found = ndimage.binary_dilation(found)  # the faint skirt, which cannot be told by its level
    return found[_REACH:-_REACH, _REACH:-_REACH] & present
