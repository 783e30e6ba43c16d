"""Judging from the values alone whether a frame is polar IVUS."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.signs import finite_reals, medians

_LEAST_SIDE = 64
_AT_SEAM = 4  # lines that are taken on each side of the seam
_SPOKES = 8  # lines that are taken all round
_NULL_DEPTH = 4  # nepers under the median at which the nulls of speckle are cut off
_TISSUE_STARTS, _RING_DOWN_ENDS = 8, 24  # at one part in so many of the depth
_RELATED = 1.15  # distant lines differ by this much more than neighbours, if speckle spans lines
_RINGED = 0.6  # the spokes differ by less than this share of the usual in the ring-down


def looks_like_ivus(frame: Array, *, is_rf: bool) -> bool:
    """Whether the last line continues into the first, below rings that no angle changes."""
    rows, columns = frame.shape
    if min(rows, columns) < _LEAST_SIDE:
        return False
    apart = columns // _SPOKES
    logs = _log_magnitudes(frame[:, np.r_[-_AT_SEAM:_AT_SEAM, apart:columns:apart]], is_rf)
    round_seam, spokes = logs[:, : 2 * _AT_SEAM], logs[:, 2 * _AT_SEAM :]
    tissue, ring_down = slice(rows // _TISSUE_STARTS, None), slice(rows // _RING_DOWN_ENDS)

    steps = np.abs(np.diff(round_seam[tissue], axis=1))
    seam, neighbours = steps[:, _AT_SEAM - 1].mean(), steps.mean()
    distant = np.abs(round_seam[tissue, :2] - round_seam[tissue, -2:]).mean()
    is_joined = distant > _RELATED * neighbours and seam < (neighbours + distant) / 2

    between_spokes = np.abs(np.diff(spokes, axis=1))
    is_ringed = between_spokes[ring_down].mean() < _RINGED * between_spokes[tissue].mean()
    return bool(is_joined and is_ringed)


def _log_magnitudes(lines: Array, is_rf: bool) -> Array:
    lines = finite_reals(lines)
    offset = medians(lines.ravel()) if is_rf else 0
    logs = np.log(np.abs(lines - offset) + 1e-30)
    return np.maximum(logs, medians(logs.ravel()) - _NULL_DEPTH)
