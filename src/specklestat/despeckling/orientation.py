"""Which way edges run."""

import math

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import contiguous, f32, kernel, u64
from specklestat.core.kernels.smoothing import Margin, blur, local_mean


def filled_blur(planes: Array, present: Array, sigma: float, wraps: bool) -> Array:
    """Apply a Gaussian blur that ignores missing samples, and extends a little way into them."""
    margin = Margin(math.ceil(3 * sigma), wraps)
    return margin.removed(local_mean(margin.added(planes), margin.added(present), sigma))


def gradients(planes: Array, wraps: bool) -> Array:
    """Return Scharr's derivatives of each channel, shaped (direction, channel, row, column)."""
    wide = np.pad(planes, ((0, 0), (0, 0), (1, 1)), mode="wrap" if wraps else "edge")
    slopes = np.empty((2, *planes.shape), np.float32)
    _apply_scharr(contiguous(wide), slopes)
    return slopes


@kernel
def _apply_scharr(wide: Array, out: Array) -> None:
    one, two, side, middle = u64(1), u64(2), f32(3 / 32), f32(10 / 32)
    for plane in range(len(wide)):
        for row in range(wide.shape[1]):
            up, own = wide[plane, max(row - 1, 0)], wide[plane, row]
            down = wide[plane, min(row + 1, wide.shape[1] - 1)]
            for j in range(u64(out.shape[3])):
                falling, rising = down[two + j] - up[j], down[j] - up[two + j]
                upright, level = down[one + j] - up[one + j], own[two + j] - own[j]
                out[0, plane, row, j] = side * (falling + rising) + middle * upright
                out[1, plane, row, j] = side * (falling - rising) + middle * level


def structure(slopes: Array, rho: float, wraps: bool) -> tuple[Array, Array]:
    """Return the gradient and direction of the strongest edge among the channels, at each sample.

    The strength and the direction come from the structure tensor. The direction is given as the
    cosine and sine of twice the normal's angle, which avoids the ambiguity of its sign.
    """
    down, across = slopes
    tensor = np.array([down**2 + across**2, down**2 - across**2, 2 * down * across])
    if rho > 0.3:
        margin = Margin(math.ceil(3 * rho), wraps)
        tensor = margin.removed(blur(margin.added(tensor), rho))
    chosen = np.empty((4, *down.shape[1:]), np.float32)
    count = len(down)
    _select_strongest(
        contiguous(tensor).reshape(3, count, -1),
        slopes.reshape(2, count, -1),
        chosen.reshape(4, -1),
    )
    return chosen[:2], chosen[2:]


@kernel
def _select_strongest(tensor: Array, slopes: Array, out: Array) -> None:
    best = np.full(out.shape[1], -1, np.float32)
    for plane in range(tensor.shape[1]):
        for j in range(len(best)):
            cosine, sine = tensor[1, plane, j], tensor[2, plane, j]
            size = np.sqrt(cosine * cosine + sine * sine) + f32(1e-18)
            if tensor[0, plane, j] + size > best[j]:
                best[j] = tensor[0, plane, j] + size
                out[0, j], out[1, j] = slopes[0, plane, j], slopes[1, plane, j]
                out[2, j], out[3, j] = cosine / size, sine / size
