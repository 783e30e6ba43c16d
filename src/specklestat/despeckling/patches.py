"""Non-local means of intensity, under weights from the patches of a guide."""

import math
from functools import lru_cache, partial

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32, fast_exp, inline, kernel, u64
from specklestat.core.threads import run_spans

_CROWDING = 0.62  # An exponent of 0.5 would spread the offsets evenly over the ellipse.
_BAND = 48  # rows processed together, which stay in the cache for all offsets


@lru_cache(64)
def place_offsets(radii: tuple[float, float], count: int) -> Array:
    """Return up to `count` offsets in an ellipse, denser at its centre, without opposite pairs."""
    index = np.arange(count) + 0.5
    distance, angle = (index / count) ** _CROWDING, index * math.pi * (math.sqrt(5) - 1) / 2
    places = np.c_[distance * np.sin(angle), distance * np.cos(angle)]
    offsets = np.rint(places * radii).astype(np.int64)
    offsets[(offsets[:, 0] < 0) | ((offsets[:, 0] == 0) & (offsets[:, 1] < 0))] *= -1
    return np.unique(offsets[offsets.any(axis=1)], axis=0)


def sum_similar_patches(values: Array, weights: Array, guide: Array, offsets: Array) -> Array:
    """Return weighted sums of the values and of the weights, over samples with similar patches.

    A pair of samples has the weight exp(-d), where d is the mean squared difference of the guide
    over their 3 x 3 patches. This weight is then averaged over the same patch, because every patch
    that contains a sample contributes to its estimate.
    """
    rows, columns = values.shape
    margin = int(np.abs(offsets).max()) + 3
    around = ((2 * margin, 2 * margin), (margin, margin))
    source = np.array(
        [
            np.pad(values * weights, around),
            np.pad(weights, around),
            np.pad(guide, around, mode="edge"),
        ],
        np.float32,
    )
    sums = source[:2].copy()
    task = partial(
        _accumulate,
        source.reshape(3, -1),
        offsets @ [source.shape[2], 1],
        source.shape[2],
        2 * margin,
        sums.reshape(2, -1),
    )
    run_spans(task, rows, _BAND)
    return sums[:, 2 * margin : -2 * margin, margin : margin + columns]


@kernel
def _accumulate(
    source: Array, shifts: Array, stride: int, top: int, out: Array, start: int, stop: int
) -> None:
    """Accumulate both directions of each offset. Rows are concatenated, so an offset is a shift."""
    reach = stride + 1
    first, count = (top + start) * stride, (stop - start) * stride
    work = np.empty((2, count + shifts.max() + 4 * reach), np.float32)
    for shift in shifts:
        length, begin = count + shift + 4 * reach, first - shift - 2 * reach
        here, there, distance = source[2, begin:], source[2, begin + shift :], work[0]
        for j in range(length):
            distance[j] = (here[j] - there[j]) ** 2
        _average_patches(work, length, stride)
        for j in range(length - 2 * reach):
            distance[j] = fast_exp(-min(distance[j], f32(30)))
        _average_patches(work, length - 2 * reach, stride)
        ahead, behind = work[0, shift:], work[0]
        for plane in range(2):
            total = out[plane, first:]
            later, earlier = source[plane, first + shift :], source[plane, first - shift :]
            for j in range(count):
                total[j] += ahead[j] * later[j] + behind[j] * earlier[j]


@inline
def _average_patches(work: Array, length: int, stride: int) -> None:
    """Replace the first row of `work` by its 3 x 3 means, each stored at its top left corner."""
    a, b = u64(1), u64(2)
    for j in range(u64(length - 2)):
        work[1, j] = work[0, j] + f32(1.5) * work[0, a + j] + work[0, b + j]
    a, b = u64(stride), u64(2 * stride)
    for j in range(u64(length - 2 - 2 * stride)):
        work[0, j] = (work[1, j] + f32(1.5) * work[1, a + j] + work[1, b + j]) * f32(1 / 3.5**2)
