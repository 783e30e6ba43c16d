"""Detection and correction of coarse quantisation.

The estimate of m depends strongly on the faintest samples. Quantisation turns those into zeros,
which would be treated as missing. An envelope's lowest levels are therefore replaced by their
expected value. Where even the typical echo is only one or two quantisation steps, there is no
estimate.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array, choose_odd_stride
from specklestat.core.errors import NoDataError
from specklestat.scan.frame_statistics import sample_rows
from specklestat.signal.validity import (
    LEVEL_WINDOW,
    MAX_CORRUPT_FRACTION,
    average_in_window,
    find_padding,
)

# The lowest local mean amplitude, in steps, at which m was within 8% on simulated speckle.
_MIN_STEPS = {"envelope": 4.0, "iq": 5.0, "rf": 3.0}
_MIN_STEPS_IF_UNSURE = 20.0  # for an envelope whose direction of rounding is unknown
_MIN_ONES_WITHOUT_ZEROS = 300  # This many samples at level 1 with no zeros indicate rounding up.
_FINE = 4  # Quantisation does not affect m if hardly any sample is below this many steps.
# Zeros that fill this fraction of such a window are padding.
_PADDING_WINDOW, _MOSTLY_ZERO = (33, 9), 0.6
_LOW_LEVELS = 8
_OFFSETS = (0.0, 0.5, -0.5)  # the offset of a level's centre when rounding to nearest, down and up
_SHAPES, _POWERS = np.geomspace(0.2, 4, 40), np.geomspace(4, 1e5, 40)
_CONVINCING = 3.0  # the log-likelihood by which rounding down or up must beat rounding to nearest
_IQ_ZERO = 0.346  # the geometric mean radius within a square of one step


def find_quantisation_step(values: Array) -> Array | None:
    """Return the quantisation step at each row, or None if the frame is not quantised.

    The step can differ between rows, because time gain compensation may have been applied later.
    """
    if values.dtype.kind in "iu" and any(
        np.any(np.diff(np.sort(rows, axis=1), axis=1) == 1)
        for rows in (sample_rows(values), values)
    ):
        return np.ones((len(values), 1))
    steps = np.diff(np.sort(values.real, axis=1).astype(float), axis=1)
    least = np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf)
    if not np.isfinite(least).any():
        return None
    # In a short row, the smallest difference may be several steps.
    least = ndimage.minimum_filter1d(least, 5) if np.ptp(least[least < np.inf]) else least
    multiples = steps / least[:, None]
    on_levels = np.abs(multiples - np.rint(multiples)) < 0.01
    if np.mean(on_levels, where=steps > 0) < 0.5:
        return None
    return np.where(least < np.inf, least, np.median(least[least < np.inf]))[:, None]


def correct_quantisation(amplitude: Array, step: Array, kind: str) -> Array:
    """Restore the lowest levels of a quantised envelope, with NaN where it is too coarse."""
    tested = np.arange(0, amplitude.size, choose_odd_stride(amplitude.size, 4096))
    probe = amplitude.ravel()[tested] / step[tested // amplitude.shape[1], 0]
    # Negative values are no envelope at all, which `Envelope.of` will say.
    if not np.any((probe > 0) & (probe < _FINE)) or np.any(amplitude < 0):
        return amplitude
    levels = np.divide(amplitude, step, out=np.empty(amplitude.shape, np.float32))
    zero, present, fewest = levels == 0, ~find_padding(levels), _MIN_STEPS[kind]
    if zero.any():
        present &= ~zero | (average_in_window(zero, _PADDING_WINDOW) < _MOSTLY_ZERO)
    if kind == "envelope":
        restored, is_sure = _restore_low_levels(levels, present)
        fewest = fewest if is_sure else _MIN_STEPS_IF_UNSURE
        restored = (restored * step).astype(np.result_type(amplitude, np.float32))
    else:
        restored = amplitude.copy()
        np.copyto(restored, _IQ_ZERO * step, where=zero)
    coarse = average_in_window(np.where(present, levels - fewest, 0), LEVEL_WINDOW) < 0
    if np.count_nonzero(coarse & present) > MAX_CORRUPT_FRACTION * np.count_nonzero(present):
        raise NoDataError(
            "The samples are rounded to so few levels that m cannot be estimated.",
            "Record them with more gain or more bits.",
            "Save them unrounded.",
        )
    return np.where(present & ~coarse, restored, np.nan)


def _restore_low_levels(levels: Array, present: Array) -> tuple[Array, bool]:
    """Replace each low level by the geometric mean of the interval that it represents.

    The counts of the low levels show how the density rises from zero, and in which direction the
    values were rounded. The second result says whether two speckle distributions agree on that
    direction.
    """
    low = present & (levels < _LOW_LEVELS - 0.5)
    numbers = np.rint(levels[low]).astype(int)
    counts = np.bincount(numbers, minlength=_LOW_LEVELS)
    if counts[0] > 2.5 * counts[1] + 5 or np.any(np.abs(levels[low] - numbers) > 0.1):
        return levels, False  # So many zeros must mark missing samples.
    likelihood = (_tabulate_level_probabilities() @ counts).max(axis=3)
    likelihood[:, 0] += _CONVINCING
    if not counts[0] and counts[1] >= _MIN_ONES_WITHOUT_ZEROS:
        likelihood[:, :2] = -np.inf
    (rounding, shape), (other_rounding, _) = (
        np.unravel_index(each.argmax(), each.shape) for each in likelihood
    )
    power, edges = 2 * _SHAPES[shape], _list_level_edges(_OFFSETS[rounding]) + 1e-12
    mean_log = np.diff(edges**power * np.log(edges)) / (np.diff(edges**power) + 1e-300) - 1 / power
    restored = levels + np.float32(_OFFSETS[rounding])
    restored[low] = np.exp(mean_log)[numbers]
    return restored, bool(rounding == other_rounding)


def _list_level_edges(offset: float) -> Array:
    return np.maximum(np.arange(_LOW_LEVELS + 1) - 0.5 + offset, 0)


@cache
def _tabulate_level_probabilities() -> Array:
    """Tabulate log probabilities by (distribution, rounding, shape, omega, level)."""
    edges = np.array([_list_level_edges(offset) for offset in _OFFSETS])[:, None, None]
    shapes = _SHAPES[:, None, None]
    ratios = edges / np.sqrt(_POWERS[:, None])
    # The Nakagami distribution, and the Gamma distribution, whose tail resembles that of sparse
    # speckle.
    distributions = (
        special.gammainc(shapes, shapes * ratios**2),
        special.gammainc(2 * shapes, 2 * shapes * ratios),
    )
    below = np.array(distributions)
    return np.log(np.diff(below) / below[..., -1:] + 1e-30)
