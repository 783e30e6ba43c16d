"""Smoothing of small grids: Gaussian blurs, total variation and guided averaging."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from specklestat.core.arrays import Array, round_up
from specklestat.core.kernels.compilation import contiguous, f32, inline, kernel, pasted, u64
from specklestat.core.threads import choose_even_span, run_spans

TINY = f32(1e-30)
_POTTS_ITERATIONS = 5
_POTTS_COUPLING = 4  # the log-likelihood that unanimous neighbours contribute
# This many chunks of this many samples fit in the processor's cache.
_STEPS_PER_SWEEP, _CHUNK = 9, 1024
# samples blurred in one batch, and in one vectorised iteration
_BLUR_CHUNK, _VECTOR_LOOP = 1500, 64
_MIN_SAMPLES_PER_THREAD = 24_000
_NOTHING = np.empty((0, 0), f32)
_BINOMIAL = np.array([1, 4, 6, 4, 1], f32) / 16


class Margin(NamedTuple):
    """Columns copied from the opposite side of a grid whose lines wrap around, as in IVUS."""

    columns: int
    wraps: bool

    def added(self, values: Array) -> Array:
        """Return the grid with the margin added on both sides."""
        if not self.wraps:
            return values
        around = np.arange(-self.columns, values.shape[-1] + self.columns)
        return values.take(around, axis=-1, mode="wrap")

    def removed(self, values: Array) -> Array:
        """Return the grid without the margin."""
        return values[..., self.columns : -self.columns or None] if self.wraps else values


def denoise_total_variation(values: Array, weights: Array, cost: Array, steps: int) -> Array:
    """Denoise by total variation, with the algorithm of Chambolle and Pock (2011).

    The result u minimises sum(weights (u - values)**2) / 2 + sum(cost |grad u|). Each of its level
    sets is the optimal segmentation at that level, given a cost per unit of perimeter. Edges
    therefore survive even if they are much weaker than the noise of one sample.
    """
    result = values.astype(f32).flatten()
    ahead = np.concatenate([result, np.zeros(values.shape[1], f32)])
    down, across = np.zeros_like(ahead), np.zeros(values.size + 1, f32)
    below, right = np.ones((2, *values.shape), f32)  # whether there is such a neighbour
    below[-1], right[:, -1] = 0, 0
    given = (contiguous(each).ravel() for each in (values, weights, cost, below, right))
    state = *given, down, across, ahead, result
    for first in range(0, steps, _STEPS_PER_SWEEP):
        _take_primal_dual_steps(*state, _step_sizes(steps)[first : first + _STEPS_PER_SWEEP + 1])
    return result.reshape(values.shape)


@cache
def _step_sizes(steps: int) -> Array:
    sizes = [f32(0.5)]
    for _ in range(steps):
        sizes.append(sizes[-1] / np.sqrt(1 + f32(0.7) * sizes[-1]))
    return np.array(sizes, f32)


@kernel
def _take_primal_dual_steps(
    data: Array,
    weight: Array,
    bound: Array,
    below: Array,
    right: Array,
    down: Array,
    across: Array,
    ahead: Array,
    result: Array,
    sizes: Array,
) -> None:
    """Take several steps in one sweep down the grid, each one chunk behind the previous step."""
    stride, one, steps = u64(len(ahead) - len(data)), u64(1), len(sizes) - 1
    chunk = max(len(ahead) - len(data), _CHUNK)
    for front in range(0, len(data) + steps * chunk, chunk):
        for number in range(min(steps, front // chunk + 1)):
            start = front - number * chunk
            if start >= len(data):
                continue
            indices = range(u64(start), u64(min(start + chunk, len(data))))
            step, inertia = sizes[number], sizes[number + 1] / sizes[number]
            dual_step = f32(1 / 8) / step
            for j in indices:
                a = down[j + stride] + dual_step * below[j] * (ahead[j + stride] - ahead[j])
                b = across[j + one] + dual_step * right[j] * (ahead[j + one] - ahead[j])
                shrink = bound[j] / max(bound[j], np.sqrt(a * a + b * b))
                down[j + stride], across[j + one] = a * shrink, b * shrink
            for j in indices:
                flow = down[j + stride] - down[j] + across[j + one] - across[j]
                pulled = result[j] + step * (flow + weight[j] * data[j])
                new = pulled / (f32(1) + step * weight[j])
                ahead[j] = new + inertia * (new - result[j])
                result[j] = new


def gate(ratio: Array) -> Array:
    """Return a smooth step, which is near 0 for a ratio well below 1 and near 1 well above it."""
    fourth = np.square(np.square(np.minimum(ratio, f32(1e3))))
    return fourth / (1 + fourth)


def weigh_up_to_edge(
    apart: Mapping[int, Array], spread: float, shape: tuple[int, ...]
) -> dict[int, Array]:
    """Return Gaussian weights of neighbouring slices by their lag, stopping at edges.

    `apart` is each slice's dissimilarity from the central one. Where it is 1 the weight is halved,
    and where it is NaN the weight is 0, for that slice and all the slices beyond it.
    """
    weights = {0: np.ones(shape, f32)}
    for side in (-1, 1):
        same = weights[0]
        for lag in sorted((lag for lag in apart if lag * side > 0), key=abs):
            same = np.minimum(same, np.nan_to_num(1 - gate(apart[lag])))
            weights[lag] = same * f32(math.exp(-0.5 * (lag / spread) ** 2))
    return weights


def assign_sides(votes: Array, sides: Array, neighbours: Callable[[Array], Array]) -> Array:
    """Assign each sample to a side of an edge, from -1 to 1, by a Potts model's mean field.

    `votes` are log-likelihood ratios, and `neighbours` averages the assignments around each sample.
    """
    for _ in range(_POTTS_ITERATIONS):
        sides = np.tanh((votes + _POTTS_COUPLING * neighbours(sides)) / 2)
    return sides


def blur(planes: Array, sigma: float | tuple[float, float]) -> Array:
    """Apply a Gaussian blur to the last two axes, with zeros beyond the borders."""
    return _blur_and_divide(planes, sigma, _NOTHING, _NOTHING)


def average_locally(values: Array, weights: Array, sigma: float) -> Array:
    """Return the weighted Gaussian mean of each channel, or 0 where there is no weight."""
    if weights.shape == values.shape[-2:]:
        return _blur_and_divide(values, sigma, contiguous(weights), np.empty(weights.shape, f32))
    return blur(values * weights, sigma) / (blur(weights, sigma) + TINY)


def smooth(planes: Array, sigma: float) -> Array:
    """Apply a Gaussian blur that is normalised at the borders."""
    return _blur_and_divide(planes, sigma, _NOTHING, _coverage(planes.shape[-2:], sigma))


def _blur_and_divide(
    planes: Array, sigma: float | tuple[float, float], weights: Array, support: Array
) -> Array:
    """Blur `planes` times any `weights`, and divide by any `support`, which the weights fill."""
    stack = contiguous(planes).reshape(-1, *planes.shape[-2:])
    plan, out = _plan_blur(stack.shape[1:], sigma), np.empty(stack.shape, f32)
    _blur(stack, weights, support, *plan, np.empty(plan.scratch, f32), out)
    return out.reshape(planes.shape)


@lru_cache(maxsize=16)
def _coverage(shape: tuple[int, ...], sigma: float) -> Array:
    return blur(np.ones(shape, np.float32), sigma)


class _BlurPlan(NamedTuple):
    """The taps of a blur, and the sizes of its work space."""

    tall: Array
    above: int
    wide: Array
    beside: int
    batch: int  # the samples that are blurred at once
    scratch: int


@lru_cache(maxsize=256)
def _plan_blur(shape: tuple[int, ...], sigma: float | tuple[float, float]) -> _BlurPlan:
    sigmas = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    (tall, above), (wide, beside) = map(_make_gaussian, sigmas)
    # Rows are concatenated with zeros between them, so that narrow grids also get long loops.
    stride = shape[1] + beside
    batch = round_up(max(1, _BLUR_CHUNK // stride) * stride, _VECTOR_LOOP)
    scratch = (shape[0] + len(tall)) * stride + len(wide) + 3 * batch
    return _BlurPlan(tall, above, wide, beside, batch, scratch)


def _make_gaussian(sigma: float) -> tuple[Array, int]:
    """Return the taps, padded with zeros to a multiple of three, and their reach."""
    reach = math.ceil(2.7 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.pad(taps / taps.sum(), (0, -len(taps) % 3)).astype(np.float32), reach


@kernel
def _blur(
    planes: Array,
    weights: Array,
    support: Array,
    tall: Array,
    above: int,
    wide: Array,
    beside: int,
    batch: int,
    size: int,
    scratch: Array,
    out: Array,
) -> None:
    _, rows, columns = planes.shape
    stride, split = columns + beside, 2 * batch + len(wide)
    across, down, laid = scratch[:batch], scratch[batch:split], scratch[split:]
    for j in range(size):
        scratch[j] = 0
    # With weights, the first pass blurs those alone.
    for plane in range(-1 if len(weights) else 0, len(planes)):
        source, target = (weights, support) if plane < 0 else (planes[plane], out[plane])
        weighs, divides = plane >= 0 and len(weights) > 0, plane >= 0 and len(support) > 0
        for row in range(rows):
            start = u64((row + above) * stride)
            for j in range(u64(columns)):
                laid[start + j] = source[row, j] * weights[row, j] if weighs else source[row, j]
        for first in range(0, rows, batch // stride):
            _convolve(laid[first * stride :], stride, tall, down[beside : beside + batch])
            _convolve(down, 1, wide, across)
            for row in range(first, min(first + batch // stride, rows)):
                start = u64((row - first) * stride)
                for j in range(u64(columns)):
                    total = across[start + j]
                    target[row, j] = total / (support[row, j] + TINY) if divides else total


@pasted
def _convolve(source: Array, step: int, taps: Array, out: Array) -> None:
    """Convolve three taps per pass. Offsets must only increase, or the loop is not vectorised."""
    count, stride = u64(len(out)), u64(step)
    for j in range(count):
        out[j] = 0
    for k in range(0, len(taps), 3):
        at, first, second, third = u64(k) * stride, taps[k], taps[k + 1], taps[k + 2]
        for j in range(count):
            near = first * source[at + j] + second * source[at + stride + j]
            out[j] += near + third * source[at + stride + stride + j]


def halve_grid(planes: Array) -> Array:
    """Halve the resolution by summing over squares of 2 x 2."""
    rows, columns = planes.shape[-2:]
    even = np.zeros((*planes.shape[:-2], rows + rows % 2, columns + columns % 2), f32)
    even[..., :rows, :columns] = planes
    pairs = even[..., ::2, :] + even[..., 1::2, :]
    return pairs[..., ::2] + pairs[..., 1::2]


def double_grid(planes: Array, shape: tuple[int, ...]) -> Array:
    """Interpolate a grid that `halved` made back onto the original grid of this shape."""
    return smooth(planes.repeat(2, axis=-2).repeat(2, axis=-1)[..., : shape[0], : shape[1]], 0.8)


def slope(values: Array, sigma: float) -> Array:
    """Return the gradient magnitude after a Gaussian blur."""
    blurred = smooth(values, sigma)
    if blurred.shape[1] < 3:
        return np.zeros_like(blurred)
    tall = np.concatenate([blurred[:1], blurred, blurred[-1:]])
    down, across = tall[2:, 1:-1] - tall[:-2, 1:-1], blurred[:, 2:] - blurred[:, :-2]
    size = np.sqrt(down * down + across * across) / 2
    return np.concatenate([size[:, :1], size, size[:, -1:]], axis=1)


def measure_step_height(values: Array, sigma: float) -> Array:
    """Return the height of the step edge that would give the gradient at each sample."""
    return slope(values, sigma) * f32(2.6 * sigma)


def sum_under_guides(values: Array, weights: Array, guides: Array, levels: int) -> Iterator[Array]:
    """Yield weighted sums of the values and of the weights, over successively wider kernels.

    This is an edge-avoiding a-trous filter. Each level applies a 5 x 5 binomial kernel whose taps
    are twice as far apart as the previous level's, so level k (from 1) has the variance
    `level_variance(k)`. A tap's weight falls as the two `guides` differ from their values at the
    centre, and is 0 from a Euclidean distance of 1.

    Later levels overwrite the arrays that were yielded.
    """
    rows, columns = values.shape
    margin = 2**levels  # Zeros on both sides let every tap use one full-length loop.
    inner = np.s_[..., margin : margin + columns]
    sums, wider, padded_guides = np.zeros((3, 2, rows, columns + 2 * margin), f32)
    np.multiply(values, weights, out=sums[0][inner])
    sums[1][inner], padded_guides[inner] = weights, guides
    span = choose_even_span(rows, _MIN_SAMPLES_PER_THREAD // columns)
    for level in range(levels):
        run_spans(
            partial(_apply_guided_level, sums, padded_guides, 2**level, margin, wider), rows, span
        )
        sums, wider = wider, sums
        yield sums[inner]


def compute_level_variance(level: int) -> float:
    """Return the variance along each axis of the kernel of `sum_under_guides` at this level."""
    return (4**level - 1) / 3


@kernel
def _apply_guided_level(
    sums: Array, guides: Array, step: int, margin: int, out: Array, start: int, stop: int
) -> None:
    _, rows, width = sums.shape
    count, centre, left = u64(width - 2 * margin), u64(margin), u64(margin - 2 * step)
    for row in range(start, stop):
        for j in range(width):
            out[0, row, j] = out[1, row, j] = 0
        for i in range(5):
            other = row + (i - 2) * step
            if not 0 <= other < rows:
                continue
            for j in range(count):
                total = support = f32(0)
                for k in range(5):
                    at = left + u64(k * step) + j
                    first = guides[0, row, centre + j] - guides[0, other, at]
                    second = guides[1, row, centre + j] - guides[1, other, at]
                    weight = _BINOMIAL[k] * _flat_top(first * first + second * second)
                    total += weight * sums[0, other, at]
                    support += weight * sums[1, other, at]
                out[0, row, centre + j] += _BINOMIAL[i] * total
                out[1, row, centre + j] += _BINOMIAL[i] * support


@inline
def _flat_top(square: float) -> float:
    """Return a weight that is flat near zero, so that small steps in a guide have no effect."""
    rest = max(f32(1) - square * square, f32(0))
    return rest * rest
