"""Judging from the values alone whether a frame is polar IVUS."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.signs import finite_reals

_MIN_SIDE = 64
_AT_SEAM = 4  # lines compared on each side of the seam between last and first
_SPOKES = 8  # lines compared around the full circle
_NULL_DEPTH = 4  # The nulls of the speckle are clipped this many nepers below the median.
# Tissue starts at 1/8 of the depth, and the ring-down ends at 1/24.
_TISSUE_STARTS, _RING_DOWN_ENDS = 8, 24
_RELATED = 1.15  # In speckle, distant lines differ at least this much more than neighbours do.
# In the ring-down, the spokes differ by less than this fraction of their usual difference.
_RINGED = 0.6


def looks_like_ivus(frame: Array, *, is_rf: bool) -> bool:
    """Return whether a frame looks like polar IVUS.

    In polar IVUS the last line continues into the first, and the catheter's ring-down forms rings
    that are the same at every angle.
    """
    rows, columns = frame.shape
    if min(rows, columns) < _MIN_SIDE:
        return False
    apart = columns // _SPOKES
    logs = _log_magnitudes(frame[:, np.r_[-_AT_SEAM:_AT_SEAM, apart:columns:apart]], is_rf)
    around_seam, spokes = logs[:, : 2 * _AT_SEAM], logs[:, 2 * _AT_SEAM :]
    tissue, ring_down = slice(rows // _TISSUE_STARTS, None), slice(rows // _RING_DOWN_ENDS)

    steps = np.abs(np.diff(around_seam[tissue], axis=1))
    seam, neighbours = steps[:, _AT_SEAM - 1].mean(), steps.mean()
    distant = np.abs(around_seam[tissue, :2] - around_seam[tissue, -2:]).mean()
    is_joined = distant > _RELATED * neighbours and seam < (neighbours + distant) / 2

    between_spokes = np.abs(np.diff(spokes, axis=1))
    is_ringed = between_spokes[ring_down].mean() < _RINGED * between_spokes[tissue].mean()
    return bool(is_joined and is_ringed)


def _log_magnitudes(lines: Array, is_rf: bool) -> Array:
    lines = finite_reals(lines)
    offset = np.median(lines) if is_rf else 0
    logs = np.log(np.abs(lines - offset) + 1e-30)
    return np.maximum(logs, np.median(logs) - _NULL_DEPTH)
