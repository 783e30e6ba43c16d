"""First guesses at lesions: closed level sets of m or brightness with a steep rim."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.parts import filled
from specklestat.core.kernels.smoothing import blur, local_mean, step_height
from specklestat.lesions.planes import without_gain

SMALLEST_AREA = 30  # blocks
_LARGEST_SHARE = 0.6
_MOST_CANDIDATES = 20
# The least step that is worth following: in log gap (m by 12%), and in log intensity (1 dB).
GAP_STEP, BRIGHTNESS_STEP = 0.13, 0.24
_LEVEL_SPACING, _MOST_LEVELS = 0.6, 40  # in such steps
_STEEPNESS_BLUR, _RIM_BLUR = 1.3, 0.6  # blocks
_NO_RIM = 1e-6  # what rounding leaves of that blur, far from any rim


def level_sets(log_gap: Array, brightness: Array, present: Array) -> Iterator[Array]:
    """Masks of blocks, the most distinct first, none of which mostly repeats an earlier one."""
    fields = log_gap / GAP_STEP, without_gain(brightness, present) / BRIGHTNESS_STEP
    found = [entry for field in fields for entry in _steep_sets(field, present)]
    given: list[Array] = []
    for _, labels, label in sorted(found, key=lambda entry: -entry[0]):
        inside = labels == label
        if not any(_is_repeat(inside, other) for other in given):
            given.append(inside)
            yield filled(inside)
            if len(given) == _MOST_CANDIDATES:
                return


def _is_repeat(first: Array, second: Array) -> bool:
    return bool(2 * np.count_nonzero(first & second) >= np.count_nonzero(first | second))


def _steep_sets(field: Array, present: Array) -> Iterator[tuple[float, Array, int]]:
    """(score, labels, label) of each connected level set whose rim rises by 1 on average."""
    field = np.where(present, field, local_mean(field, present, 2))
    steepness = np.sqrt(step_height(field, _STEEPNESS_BLUR))
    low, high = np.quantile(field[present], [0.001, 0.999])
    levels = int(np.clip((high - low) / _LEVEL_SPACING, 2, _MOST_LEVELS))
    largest = _LARGEST_SHARE * np.count_nonzero(present)
    for threshold in np.linspace(low, high, levels + 1)[1:-1]:
        side = field > threshold
        labels, count = _parts_of_both(side, present)
        rim = np.abs(blur(side, _RIM_BLUR) - side)
        on_rim = np.flatnonzero(rim > _NO_RIM)
        owners, rim, steep = (each.ravel()[on_rim] for each in (labels, rim, steepness))
        length, rise = (np.bincount(owners, each, count + 1) for each in (rim, rim * steep))
        area, height = np.bincount(labels.ravel()), (rise / np.maximum(length, 1e-9)) ** 2
        fit = (area >= SMALLEST_AREA) & (area <= largest) & (height > 1)
        for label in np.flatnonzero(fit[1:]) + 1:
            yield height[label] * area[label] ** 0.25, labels, int(label)


def _parts_of_both(side: Array, present: Array) -> tuple[Array, int]:
    """The labels of the connected parts on either side of a level, and their number."""
    (above, first), (below, second) = (ndimage.label(each & present) for each in (side, ~side))
    return above + below + first * (below > 0), first + second
