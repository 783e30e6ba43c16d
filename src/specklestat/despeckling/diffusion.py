"""The explicit, conservative diffusion step that all the diffusion filters share.

Whatever leaves a sample enters its neighbour, so the mean is preserved. Nothing flows to or from a
missing sample. Conductances are never negative, so no new extreme value can appear.
"""

import math

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous, f32, kernel, u64
from specklestat.core.kernels.smoothing import Margin, average_locally, blur
from specklestat.signal.samples import Envelope

_STABLE = 0.9  # For stability, a sample may lose at most this fraction in one step.


class Diffusion:
    """An image with a border of one sample, which is missing unless the angle wraps around."""

    def __init__(self, frame: Envelope) -> None:
        self.wraps = frame.geometry.wraps
        self.present = self.bordered(frame.usable)
        self.values = self.bordered(np.where(frame.usable, frame.amplitude, 0))
        stride = self.values.shape[1]
        self.shifts = np.array([stride, 1, stride + 1, stride - 1])  # down, right, and diagonals
        self._spare = np.zeros_like(self.values)

    @property
    def image(self) -> Array:
        """The current image, zero where it is missing."""
        return self.values[1:-1, 1:-1]

    def bordered(self, planes: Array) -> Array:
        """Add the border to channels on the frame's grid."""
        out = np.zeros((*planes.shape[:-2], planes.shape[-2] + 2, planes.shape[-1] + 2), np.float32)
        out[..., 1:-1, 1:-1] = planes
        return self.wrapped(out)

    def wrapped(self, planes: Array) -> Array:
        """Update the border columns of bordered channels in place, if the angle wraps around."""
        if self.wraps:
            planes[..., 0], planes[..., -1] = planes[..., -2], planes[..., 1]
        return planes

    def step(self, conductances: Array, time: float, most: float | None = None) -> None:
        """Diffuse for `time`, in as many substeps as stability requires.

        `conductances[k]` connects each sample to the one `shifts[k]` further on, and is zero where
        either is missing. `most` is an upper bound on the sum of one sample's conductances, if
        known.
        """
        flat = conductances.reshape(len(conductances), -1)
        substeps = max(
            1, math.ceil(time * (most or _find_largest_sum(flat, self.shifts)) / _STABLE)
        )
        for _ in range(substeps):
            _apply_flow(
                self.values.ravel(), flat, self.shifts, f32(time / substeps), self._spare.ravel()
            )
            self.values, self._spare = self.wrapped(self._spare), self.values

    def oriented_step(self, direction: Array, across: Array, along: Array, time: float) -> None:
        """Diffuse with the coefficient `across` normal to edges, and `along` parallel to them.

        `direction` holds the cosine and the sine of twice the angle of the edge's normal.
        """
        mean, half = (across + along) / 2, (across - along) / 2
        tensor = self.bordered(
            np.array([mean + half * direction[0], mean - half * direction[0], half * direction[1]])
        )
        conductances = np.zeros((4, *self.values.shape), np.float32)
        _fill_stencil(
            tensor.reshape(3, -1), self.present.ravel(), self.shifts, conductances.reshape(4, -1)
        )
        self.step(conductances, time)


@kernel
def _fill_stencil(tensor: Array, present: Array, shifts: Array, out: Array) -> None:
    """Compute Weickert's 3 x 3 stencil. Too oblique a tensor diffuses slightly more."""
    for k in range(4):
        shift, sign = u64(shifts[k]), f32(1 if k == 2 else -1)
        for j in range(u64(len(present) - shifts[k])):
            here, there = tensor[2, j], tensor[2, shift + j]
            if k < 2:
                here, there = tensor[k, j] - abs(here), tensor[k, shift + j] - abs(there)
            else:
                here, there = sign * here, sign * there
            both = max(here, f32(0)) + max(there, f32(0))
            out[k, j] = f32(0.5) * both * present[j] * present[shift + j]


@kernel
def _find_largest_sum(conductances: Array, shifts: Array) -> float:
    totals = np.zeros(conductances.shape[1], np.float32)
    for k in range(len(conductances)):
        own, later = conductances[k, shifts[k] :], totals[shifts[k] :]
        for j in range(len(later)):
            later[j] += own[j] + conductances[k, j]
    return totals.max()


@kernel
def _apply_flow(values: Array, conductances: Array, shifts: Array, time: float, out: Array) -> None:
    first = shifts[2]
    count = len(values) - 2 * first
    here, new = values[first:], out[first:]
    for k in range(0, len(conductances), 2):
        a, b = shifts[k], shifts[k + 1]
        after_a, before_a = values[first + a :], values[first - a :]
        after_b, before_b = values[first + b :], values[first - b :]
        to_a, from_a = conductances[k, first:], conductances[k, first - a :]
        to_b, from_b = conductances[k + 1, first:], conductances[k + 1, first - b :]
        for j in range(count):
            gained = to_a[j] * (after_a[j] - here[j]) + from_a[j] * (before_a[j] - here[j])
            gained += to_b[j] * (after_b[j] - here[j]) + from_b[j] * (before_b[j] - here[j])
            new[j] = (new[j] if k else here[j]) + time * gained


def blur_with_gaps(planes: Array, present: Array, sigma: float, wraps: bool) -> Array:
    """Apply a Gaussian blur that ignores missing samples, and extends a little way into them."""
    margin = Margin(math.ceil(3 * sigma), wraps)
    return margin.removed(average_locally(margin.added(planes), margin.added(present), sigma))


def compute_gradients(planes: Array, wraps: bool) -> Array:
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


def find_strongest_edges(slopes: Array, rho: float, wraps: bool) -> tuple[Array, Array]:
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
