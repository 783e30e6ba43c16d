"""The explicit, conservative diffusion step that all the diffusion filters share.

Whatever leaves a sample enters its neighbour, so the mean is preserved. Nothing flows to or from a
missing sample. Conductances are never negative, so no new extreme value can appear.
"""

import math

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compiling import f32, kernel, u64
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
