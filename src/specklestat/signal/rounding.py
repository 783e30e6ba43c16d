"""Samples that were rounded to a few levels.

m rests on the faintest samples, and rounding turns those into zeros, which mark missing samples.
So an envelope's lowest levels get their expected value, and where even the typical echo is only a
step or two, there is no estimate.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, thinned
from specklestat.core.errors import NoDataError
from specklestat.scan.signs import some_rows
from specklestat.signal.usable import LEVEL_WINDOW, MOST_SPOILT, padding, window_mean

# The least local mean amplitude, in steps, at which m came out within 8% on simulated speckle.
_FEWEST_STEPS = {"envelope": 4.0, "iq": 5.0, "rf": 3.0}
_FEWEST_IF_UNSURE = 20.0  # where it is unknown which way an envelope was rounded
_FEWEST_WITHOUT_ZEROS = 300  # samples at level 1, beside which no zero means rounding up
_FINE = 4  # steps. Rounding does nothing to m in a frame with hardly a sample under this.
_NEAR, _MOSTLY_ZERO = (33, 9), 0.6  # zeros that fill this share of such a window are no echo
_LOW_LEVELS = 8
_OFFSETS = (0.0, 0.5, -0.5)  # of a level's middle: rounded to nearest, down and up
_SHAPES, _POWERS = np.geomspace(0.2, 4, 40), np.geomspace(4, 1e5, 40)
_CONVINCING = 3.0  # the log-likelihood by which rounding down or up must beat the nearest
_IQ_ZERO = 0.346  # the geometric mean radius within a square of one step
_TOO_COARSE = (
    "The samples are rounded to so few levels that m cannot be estimated. Record them with more "
    "gain or more bits, or save them unrounded."
)


def rounding_step(values: Array) -> Array | None:
    """The step to which a frame is rounded, at each row since gain may have followed; or None."""
    if values.dtype.kind in "iu" and any(
        np.any(np.diff(np.sort(rows, axis=1), axis=1) == 1) for rows in (some_rows(values), values)
    ):
        return np.ones((len(values), 1))
    steps = np.diff(np.sort(values.real, axis=1).astype(float), axis=1)
    least = np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf)
    if not np.isfinite(least).any():
        return None
    # In a row of few samples the least difference may be several steps.
    least = ndimage.minimum_filter1d(least, 5) if np.ptp(least[least < np.inf]) else least
    multiples = steps / least[:, None]
    on_levels = np.abs(multiples - np.rint(multiples)) < 0.01
    if np.mean(on_levels, where=steps > 0) < 0.5:
        return None
    return np.where(least < np.inf, least, np.median(least[least < np.inf]))[:, None]


def unrounded(amplitude: Array, step: Array, kind: str) -> Array:
    """The envelope of rounded data with its lowest levels restored, and NaN where too coarse."""
    levels = np.divide(amplitude, step, out=np.empty(amplitude.shape, np.float32))
    probe = thinned(levels, 4096)
    if not np.any((probe > 0) & (probe < _FINE)):
        return amplitude
    zero, present, fewest = levels == 0, ~padding(levels), _FEWEST_STEPS[kind]
    if zero.any():
        present &= ~zero | (window_mean(zero, _NEAR) < _MOSTLY_ZERO)
    if kind == "envelope":
        restored, is_sure = _restored(levels, present)
        fewest = fewest if is_sure else _FEWEST_IF_UNSURE
        restored = (restored * step).astype(np.result_type(amplitude, np.float32))
    else:
        restored = amplitude.copy()
        np.copyto(restored, _IQ_ZERO * step, where=zero)
    coarse = window_mean(np.where(present, levels - fewest, 0), LEVEL_WINDOW) < 0
    if np.count_nonzero(coarse & present) > MOST_SPOILT * np.count_nonzero(present):
        raise NoDataError(_TOO_COARSE)
    return np.where(present & ~coarse, restored, np.nan)


def _restored(levels: Array, present: Array) -> tuple[Array, bool]:
    """Each low level at the geometric mean of what it stands for, and whether that is sure.

    The counts of those levels say how the density rises from zero, and which way it was rounded.
    That is sure if two laws of speckle agree on it.
    """
    low = present & (levels < _LOW_LEVELS - 0.5)
    numbers = np.rint(levels[low]).astype(int)
    counts = np.bincount(numbers, minlength=_LOW_LEVELS)
    if counts[0] > 2.5 * counts[1] + 5 or np.any(np.abs(levels[low] - numbers) > 0.1):
        return levels, False  # so many zeros mark missing samples
    likelihood = (_level_probabilities() @ counts).max(axis=3)
    likelihood[:, 0] += _CONVINCING
    if not counts[0] and counts[1] >= _FEWEST_WITHOUT_ZEROS:
        likelihood[:, :2] = -np.inf
    (way, shape), (other_way, _) = (
        np.unravel_index(each.argmax(), each.shape) for each in likelihood
    )
    power, edges = 2 * _SHAPES[shape], _edges(_OFFSETS[way]) + 1e-12
    mean_log = np.diff(edges**power * np.log(edges)) / (np.diff(edges**power) + 1e-300) - 1 / power
    restored = levels + np.float32(_OFFSETS[way])
    restored[low] = np.exp(mean_log)[numbers]
    return restored, bool(way == other_way)


def _edges(offset: float) -> Array:
    return np.maximum(np.arange(_LOW_LEVELS + 1) - 0.5 + offset, 0)


@cache
def _level_probabilities() -> Array:
    """The log share of each low level, by (law, way, shape, omega, level)."""
    edges = np.array([_edges(offset) for offset in _OFFSETS])[:, None, None]
    shapes = _SHAPES[:, None, None]
    ratios = edges / np.sqrt(_POWERS[:, None])
    # Nakagami, and a Gamma law, whose density bends sooner like sparse speckle's.
    laws = (
        special.gammainc(shapes, shapes * ratios**2),
        special.gammainc(2 * shapes, 2 * shapes * ratios),
    )
    below = np.array(laws)
    return np.log(np.diff(below) / below[..., -1:] + 1e-30)
