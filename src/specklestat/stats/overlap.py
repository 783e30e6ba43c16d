"""How closely two segmentations agree: the Dice coefficient and the Hausdorff distance.

References
----------
Dice (1945). Measures of the amount of ecologic association between species. Ecology 26:297-302.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """Return the Dice coefficient of two masks, from 0 to 1. It is NaN if both are empty."""
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else math.nan


def hausdorff_95(
    first: ArrayLike,
    second: ArrayLike,
    spacing: Sequence[float] | float = 1.0,
    positions: Callable[..., Sequence[Array]] | None = None,
) -> float:
    """Return the 95th percentile Hausdorff distance between the boundaries of two masks.

    `spacing` is the size of a sample along each axis, and the result has its unit. For a grid that
    is not rectangular, such as a sector, give `positions` instead: a function from the indices
    along each axis to coordinates. The distance is NaN if either mask is empty.
    """

    def boundary_points(mask: ArrayLike) -> Array:
        inside = np.asarray(mask, bool)
        indices = np.nonzero(inside & ~ndimage.binary_erosion(inside))
        if positions is not None:
            return np.column_stack(positions(*indices))
        return np.column_stack(indices) * np.asarray(spacing)

    return hausdorff(boundary_points(first), boundary_points(second), percentile=95)


def hausdorff(first: Array, second: Array, percentile: float = 100) -> float:
    """Return the Hausdorff distance between two sets of points, which have a row for each point.

    Each point has a distance to the nearest point of the other set. The `percentile` of those
    distances is taken in each direction, and the larger of the two is returned.
    """
    from scipy.spatial import KDTree  # It is slow to import, and `dice` does not need it.

    if not len(first) or not len(second):
        return math.nan
    directed = KDTree(second).query(first)[0], KDTree(first).query(second)[0]
    return float(max(np.percentile(distances, percentile) for distances in directed))
