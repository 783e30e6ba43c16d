"""Lone, resolved reflectors: wires, bubbles, portal tracts.

Such a point is far brighter than the speckle round it could ever be. Sparse scatterers and texture
have bright specks too, but their surroundings are rough, so a peak is judged against those.
"""

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.smoothing import local_mean
from specklestat.engine.analysis import Output

REFLECTOR = {"reflector": Output("isolated reflector, left out of the estimates", dtype=bool)}
# A peak's surroundings lie between these distances from it, in blocks.
_OUTER_RADIUS, _INNER_RADIUS = 7, 2.5
# A reflector is at least 11.5 dB above their median, which one Rayleigh block in a million reaches.
_MIN_RISE = np.log(14)
_UPPER_QUANTILE = 0.8  # Their roughness is the rise of this quantile above their median.
_RISE_PER_ROUGHNESS = 4.4  # This gives `_MIN_RISE` in Rayleigh speckle, and 18 dB where m is 0.5.
_SIDE_LOBE_RISE = np.log(3)  # Blocks that adjoin a peak and rise this far are its side lobes.
_MIN_SURROUNDING_BLOCKS = 40
_STEPS = np.arange(-_OUTER_RADIUS, _OUTER_RADIUS + 1)
_DISTANCE = np.hypot(*np.meshgrid(_STEPS, _STEPS))
_AROUND = (_DISTANCE > _INNER_RADIUS) & (_DISTANCE <= _OUTER_RADIUS)
_IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


def lone_reflectors(level: Array, present: Array) -> Array:
    """Find the blocks that isolated reflectors cover, given each block's log intensity.

    A reflector is far brighter than the surrounding speckle could be. Sparse scatterers and texture
    also have bright spots, so a peak is judged against the roughness of its surroundings.
    """
    found = np.zeros(np.add(level.shape, 2 * _OUTER_RADIUS), bool)
    may_be_one = level > local_mean(level, present, 4) + 0.8 * _MIN_RISE
    rows, columns = np.nonzero(present & may_be_one)
    padded = np.pad(np.where(present, level, np.nan), _OUTER_RADIUS, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, _DISTANCE.shape)
    near = windows[
        rows, columns, _OUTER_RADIUS - 1 : _OUTER_RADIUS + 2, _OUTER_RADIUS - 1 : _OUTER_RADIUS + 2
    ]
    is_peak = ~np.any(near > level[rows, columns, None, None], axis=(1, 2))
    rows, columns = rows[is_peak], columns[is_peak]
    around = np.sort(windows[rows, columns][:, _AROUND], axis=1)  # NaN goes last
    counts, each = np.isfinite(around).sum(axis=1), np.arange(len(rows))
    median, upper = (around[each, (share * counts).astype(int)] for share in (0.5, _UPPER_QUANTILE))
    needed = np.maximum(_MIN_RISE, _RISE_PER_ROUGHNESS * (upper - median))
    isolated = (counts >= _MIN_SURROUNDING_BLOCKS) & (level[rows, columns] > median + needed)
    if isolated.any():
        rows, columns = rows[isolated], columns[isolated]
        raised = windows[rows, columns] > median[isolated, None, None] + _SIDE_LOBE_RISE
        parts = ndimage.label(raised, _IN_PLANE)[0]
        which, down, across = np.nonzero(
            parts == parts[:, _OUTER_RADIUS, _OUTER_RADIUS, None, None]
        )
        found[rows[which] + down, columns[which] + across] = True
        # Include the side lobes that are too faint to detect.
        found = ndimage.binary_dilation(found)
    return found[_OUTER_RADIUS:-_OUTER_RADIUS, _OUTER_RADIUS:-_OUTER_RADIUS] & present
