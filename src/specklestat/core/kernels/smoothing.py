"""Edge-preserving smoothers for small grids: total variation, and averaging under a guide."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from specklestat.core.arrays import Array, rounded_up
from specklestat.core.kernels.compiling import contiguous, f32, inline, kernel, pasted, u64
from specklestat.core.threads import even_span, run_spans

TINY = f32(1e-30)
_POTTS_ROUNDS = 5
_POTTS_COUPLING = 4  # the log-likelihood that neighbours who all agree are worth
_STEPS_A_SWEEP, _STRETCH = 9, 1024  # so many stretches of so many places stay in the cache
_BLUR_STRETCH, _VECTOR_LOOP = 1500, 64  # places that are blurred together, and in one turn
_WORTH_A_THREAD = 24_000
_BINOMIAL = np.array([1, 4, 6, 4, 1], f32) / 16


class Margin(NamedTuple):
    """Columns from the far side on both sides of a grid, if it wraps round as IVUS does."""

    columns: int
    wraps: bool

    def added(self, values: Array) -> Array:
        """The grid with the margin."""
        if not self.wraps:
            return values
        around = np.arange(-self.columns, values.shape[-1] + self.columns)
        return values.take(around, axis=-1, mode="wrap")

    def removed(self, values: Array) -> Array:
        """The grid without it."""
        return values[..., self.columns : -self.columns or None] if self.wraps else values


def total_variation(values: Array, weights: Array, cost: Array, steps: int) -> Array:
    """Minimise sum(weights (u - values)**2) / 2 + sum(cost |grad u|) (Chambolle and Pock, 2011).

    Every level set of the result is the best outline at that level, given a cost for each unit
    of perimeter, which is why edges survive far below the noise of one sample.
    """
    result = values.astype(f32).flatten()
    ahead = np.concatenate([result, np.zeros(values.shape[1], f32)])
    down, across = np.zeros_like(ahead), np.zeros(values.size + 1, f32)
    below, right = np.ones((2, *values.shape), f32)  # whether there is such a neighbour
    below[-1], right[:, -1] = 0, 0
    given = (contiguous(each).ravel() for each in (values, weights, cost, below, right))
    state = *given, down, across, ahead, result
    for first in range(0, steps, _STEPS_A_SWEEP):
        _primal_dual(*state, _step_sizes(steps)[first : first + _STEPS_A_SWEEP + 1])
    return result.reshape(values.shape)


@cache
def _step_sizes(steps: int) -> Array:
    sizes = [f32(0.5)]
    for _ in range(steps):
        sizes.append(sizes[-1] / np.sqrt(1 + f32(0.7) * sizes[-1]))
    return np.array(sizes, f32)


@kernel
def _primal_dual(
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
    """Take several steps in one sweep down the grid, each a stretch behind the one before."""
    stride, one, steps = u64(len(ahead) - len(data)), u64(1), len(sizes) - 1
    stretch = max(len(ahead) - len(data), _STRETCH)
    for front in range(0, len(data) + steps * stretch, stretch):
        for number in range(min(steps, front // stretch + 1)):
            start = front - number * stretch
            if start >= len(data):
                continue
            places = range(u64(start), u64(min(start + stretch, len(data))))
            step, inertia = sizes[number], sizes[number + 1] / sizes[number]
            dual_step = f32(1 / 8) / step
            for j in places:
                a = down[j + stride] + dual_step * below[j] * (ahead[j + stride] - ahead[j])
                b = across[j + one] + dual_step * right[j] * (ahead[j + one] - ahead[j])
                shrink = bound[j] / max(bound[j], np.sqrt(a * a + b * b))
                down[j + stride], across[j + one] = a * shrink, b * shrink
            for j in places:
                flow = down[j + stride] - down[j] + across[j + one] - across[j]
                pulled = result[j] + step * (flow + weight[j] * data[j])
                new = pulled / (f32(1) + step * weight[j])
                ahead[j] = new + inertia * (new - result[j])
                result[j] = new


def gate(ratio: Array) -> Array:
    """A smooth switch: near 0 for a ratio well under 1, and near 1 well over it."""
    fourth = np.square(np.square(np.minimum(ratio, f32(1e3))))
    return fourth / (1 + fourth)


def weights_up_to_edge(
    apart: Mapping[int, Array], spread: float, shape: tuple[int, ...]
) -> dict[int, Array]:
    """Gaussian weights of neighbouring slices, by their lag, given how far each is `apart`.

    A weight is halved where that is 1 and lost where it is NaN, for that slice and all beyond it.
    """
    weights = {0: np.ones(shape, f32)}
    for side in (-1, 1):
        same = weights[0]
        for lag in sorted((lag for lag in apart if lag * side > 0), key=abs):
            same = np.minimum(same, np.nan_to_num(1 - gate(apart[lag])))
            weights[lag] = same * f32(math.exp(-0.5 * (lag / spread) ** 2))
    return weights


def potts_sides(votes: Array, sides: Array, neighbours: Callable[[Array], Array]) -> Array:
    """Each place's side of an edge, from -1 to 1, in the mean field of a Potts model.

    `votes` are log-likelihood ratios, and `neighbours` averages the sides round each place.
    """
    for _ in range(_POTTS_ROUNDS):
        sides = np.tanh((votes + _POTTS_COUPLING * neighbours(sides)) / 2)
    return sides


def blur(planes: Array, sigma: float | tuple[float, float]) -> Array:
    """A Gaussian blur of the last two axes, with zeros beyond the borders."""
    stack = contiguous(planes).reshape(-1, *planes.shape[-2:])
    tall, wide = map(_gaussian, sigma if isinstance(sigma, tuple) else (sigma, sigma))
    # Rows are laid end to end with zeros between, so that narrow grids get long loops too.
    stride = stack.shape[2] + wide.reach
    count = rounded_up(max(1, _BLUR_STRETCH // stride) * stride, _VECTOR_LOOP)
    laid = np.zeros((stack.shape[1] + len(tall.taps)) * stride + count, f32)
    down, across = np.zeros(count + len(wide.taps), f32), np.empty(count, f32)
    out = np.empty_like(stack)
    _blur(stack, *tall, *wide, laid, down, across, out)
    return out.reshape(planes.shape)


def local_mean(values: Array, weights: Array, sigma: float) -> Array:
    """The weighted Gaussian mean of each plane. It is zero where nothing has weight."""
    return blur(values * weights, sigma) / (blur(weights, sigma) + TINY)


def smooth(planes: Array, sigma: float) -> Array:
    """A Gaussian blur that does not fade at the borders."""
    return blur(planes, sigma) / _coverage(planes.shape[-2:], sigma)


@lru_cache(maxsize=16)
def _coverage(shape: tuple[int, ...], sigma: float) -> Array:
    return blur(np.ones(shape, np.float32), sigma)


class _Gaussian(NamedTuple):
    taps: Array  # with zeros after them, up to a multiple of three
    reach: int


@lru_cache(maxsize=128)
def _gaussian(sigma: float) -> _Gaussian:
    reach = math.ceil(2.7 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return _Gaussian(np.pad(taps / taps.sum(), (0, -len(taps) % 3)).astype(np.float32), reach)


@kernel
def _blur(
    planes: Array,
    tall: Array,
    above: int,
    wide: Array,
    beside: int,
    laid: Array,
    down: Array,
    across: Array,
    out: Array,
) -> None:
    _, rows, columns = planes.shape
    stride = columns + beside
    batch = len(across) // stride
    for plane in range(len(planes)):
        for row in range(rows):
            start = u64((row + above) * stride)
            for j in range(u64(columns)):
                laid[start + j] = planes[plane, row, j]
        for first in range(0, rows, batch):
            _convolve(laid[first * stride :], stride, tall, down[beside : beside + len(across)])
            _convolve(down, 1, wide, across)
            for row in range(first, min(first + batch, rows)):
                start = u64((row - first) * stride)
                for j in range(u64(columns)):
                    out[plane, row, j] = across[start + j]


@pasted
def _convolve(source: Array, step: int, taps: Array, out: Array) -> None:
    """Three taps a pass. Offsets only ever rise, or the compiler gives up on vectorising."""
    count, stride = u64(len(out)), u64(step)
    for j in range(count):
        out[j] = 0
    for k in range(0, len(taps), 3):
        at, first, second, third = u64(k) * stride, taps[k], taps[k + 1], taps[k + 2]
        for j in range(count):
            near = first * source[at + j] + second * source[at + stride + j]
            out[j] += near + third * source[at + stride + stride + j]


def halved(planes: Array) -> Array:
    """The sums over squares of 2 x 2."""
    rows, columns = planes.shape[-2:]
    even = np.zeros((*planes.shape[:-2], rows + rows % 2, columns + columns % 2), f32)
    even[..., :rows, :columns] = planes
    pairs = even[..., ::2, :] + even[..., 1::2, :]
    return pairs[..., ::2] + pairs[..., 1::2]


def doubled(planes: Array, shape: tuple[int, ...]) -> Array:
    """Values of those squares on the grid of this shape, smoothly."""
    return smooth(planes.repeat(2, axis=-2).repeat(2, axis=-1)[..., : shape[0], : shape[1]], 0.8)


def slope(values: Array, sigma: float) -> Array:
    """The size of the gradient after a Gaussian blur."""
    blurred = smooth(values, sigma)
    if blurred.shape[1] < 3:
        return np.zeros_like(blurred)
    tall = np.concatenate([blurred[:1], blurred, blurred[-1:]])
    down, across = tall[2:, 1:-1] - tall[:-2, 1:-1], blurred[:, 2:] - blurred[:, :-2]
    size = np.sqrt(down * down + across * across) / 2
    return np.concatenate([size[:, :1], size, size[:, -1:]], axis=1)


def step_height(values: Array, sigma: float) -> Array:
    """The height of the step that would give the gradient found at each place."""
    return slope(values, sigma) * f32(2.6 * sigma)


def guided_sums(values: Array, weights: Array, guides: Array, levels: int) -> Iterator[Array]:
    """Weighted sums of the values and of the weights, over ever wider neighbourhoods.

    Each level applies a 5 x 5 binomial kernel with its taps twice as far apart as the last's, so
    level k (from 1) has the variance `level_variance(k)`. A tap counts for less as the two
    `guides` differ from the centre's, and for nothing from a distance of 1.

    Later levels overwrite those that were yielded.
    """
    rows, columns = values.shape
    margin = 2**levels  # of zeros on both sides, which give every tap one full-length loop
    inner = np.s_[..., margin : margin + columns]
    sums, wider, padded_guides = np.zeros((3, 2, rows, columns + 2 * margin), f32)
    np.multiply(values, weights, out=sums[0][inner])
    sums[1][inner], padded_guides[inner] = weights, guides
    span = even_span(rows, _WORTH_A_THREAD // columns)
    for level in range(levels):
        run_spans(partial(_guided_level, sums, padded_guides, 2**level, margin, wider), rows, span)
        sums, wider = wider, sums
        yield sums[inner]


def level_variance(level: int) -> float:
    """The variance along each axis of the kernel that `guided_sums` reaches at a level."""
    return (4**level - 1) / 3


@kernel
def _guided_level(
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
    """Flat near zero, so that small steps in a guide leave no trace in the result."""
    rest = max(f32(1) - square * square, f32(0))
    return rest * rest
