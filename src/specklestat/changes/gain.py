"""The change of gain between two registered scans, as a function of depth.

Gain and time-gain compensation change a whole row alike, whereas a zone leaves part of the row as
it was. The gain is therefore the path through the depths that changes as little as possible while
it agrees with some of every row. Unlike an average over each row, this still works where a zone or
its shadow fills most of the row.
"""

import numpy as np
from scipy import ndimage

from specklestat.changes.block_image import DECIBELS
from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, average_locally, blur

_BLUR = 2.0  # In blocks.
_STEP = 0.25 / DECIBELS  # The spacing of the gains that the path may take.
_AGREEMENT = 0.8 / DECIBELS  # A block agrees with a gain within this standard deviation.
_ENOUGH, _HARDLY_ANY = 0.3, 0.02  # Shares of a row that agree with a gain.
_COST_PER_DB = 2.0  # Of a change of gain, against about 3 for a row with which it disagrees.
# An operator keeps the treatment in the middle of the frame, so the sides are the better reference.
_CENTRE_WEIGHT = 0.15  # Against 1 at the sides.
_REFINING_ROUNDS = 3
_BLOCKS_PER_SIGMA = 200  # A frame with few lines is averaged over more rows.
_OUTLIER = 2.5 / DECIBELS  # A block that is this far from the gain has no weight in it.


def estimate_gain(change: Array, weight: Array, depths: Array | None = None) -> Array:
    """The gain at each block, given each block's change in brightness and its weight.

    `depths` is needed for a scan-converted sector, in which blocks of one depth lie on an arc.
    """
    depths = np.indices(change.shape)[0] if depths is None else depths - depths.min()
    rows, seen = np.rint(depths).astype(int), weight > 0
    support = blur(weight, _BLUR) * seen
    level = average_locally(change, weight, _BLUR)
    path = _find_path(level[seen], rows[seen], np.nonzero(seen)[1], rows.max() + 1)
    gain = ndimage.gaussian_filter1d(path, _BLUR)
    # The path moves in steps, so each row is then moved to the mean of the blocks near it.
    sigma = max(_BLUR, _BLOCKS_PER_SIGMA / change.shape[1])
    for _ in range(_REFINING_ROUNDS):
        residual = average_locally(change - gain[rows], weight, _BLUR)
        trust = support * np.maximum(1 - (residual / _OUTLIER) ** 2, 0) ** 2
        sums = [np.bincount(rows.ravel(), each.ravel()) for each in (trust * residual, trust)]
        total, count = ndimage.gaussian_filter1d(sums, sigma)
        gain += total / (count + 0.2 * count.mean() + TINY)
    return gain[rows].astype(f32)


def _find_path(levels: Array, rows: Array, columns: Array, row_count: int) -> Array:
    """The gain of each row that has the least total cost, by the Viterbi algorithm."""
    first, last = np.full(row_count, columns.max()), np.zeros(row_count, int)
    np.minimum.at(first, rows, columns)
    np.maximum.at(last, rows, columns)
    across = (2 * columns - (first + last)[rows]) / (last - first + 1)[rows]
    steps = np.rint(levels / _STEP).astype(int)
    lowest, count = steps.min(), np.ptp(steps) + 1
    histograms = np.zeros((row_count, count))
    np.add.at(histograms, (rows, steps - lowest), _CENTRE_WEIGHT + across**4)
    kernel_area = np.sqrt(2 * np.pi) * _AGREEMENT / _STEP
    agreeing = ndimage.gaussian_filter1d(histograms, _AGREEMENT / _STEP, mode="constant")
    shares = kernel_area * agreeing / histograms.sum(axis=1).max()
    # The last term only breaks ties, in favour of the larger share.
    costs = -np.log(_HARDLY_ANY + np.minimum(shares, _ENOUGH)) - 0.2 * shares

    ramp = _COST_PER_DB * DECIBELS * _STEP * np.arange(count)
    for row in range(1, len(costs)):
        from_below = np.minimum.accumulate(costs[row - 1] - ramp) + ramp
        from_above = np.minimum.accumulate((costs[row - 1] + ramp)[::-1])[::-1] - ramp
        costs[row] += np.minimum(from_below, from_above)
    path = [costs[-1].argmin()]
    for totals in costs[-2::-1]:
        path.append((totals + np.abs(ramp - ramp[path[-1]])).argmin())
    return (np.array(path[::-1]) + lowest) * _STEP
