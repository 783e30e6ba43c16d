"""Connected components and morphology of masks.

Most masks are small, so morphology is applied only within their bounding box.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array, Box


def find_bounding_box(inside: Array, margin: int = 0) -> Box:
    """Return a mask's bounding box with a margin, or the whole grid if the mask is empty."""
    rows, columns = (np.flatnonzero(inside.any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        return np.s_[:, :]
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + 1 + margin),
        slice(max(columns[0] - margin, 0), columns[-1] + 1 + margin),
    )


def keep_largest_component(marked: Array, within: Array | None = None) -> Array:
    """Return the largest connected component, counting only the samples `within` if given."""
    parts = ndimage.label(marked)[0]
    sizes = np.bincount(parts[marked if within is None else marked & within], minlength=1)
    return marked & (parts == sizes.argmax())


def keep_large_components(marked: Array, least: float) -> Array:
    """Keep the connected components that have at least `least` samples."""
    parts = ndimage.label(marked)[0]
    return marked & (np.bincount(parts.ravel()) >= least)[parts]


def keep_main_components(marked: Array, share: float) -> Array:
    """Keep the connected components whose size is at least this fraction of the largest."""
    return keep_large_components(marked, share * np.count_nonzero(keep_largest_component(marked)))


def solid_parts(marked: Array, thickness: int, share: float) -> Array:
    """Remove what is thinner than `thickness` samples, and keep the main components."""
    opened = ndimage.maximum_filter(ndimage.minimum_filter(marked, thickness), thickness)
    return keep_main_components(opened, share)


def find_row_ends(marked: Array) -> tuple[Array, Array, Array]:
    """Return the rows that hold a marked sample, and the first and last marked column of each."""
    rows = np.flatnonzero(marked.any(axis=1))
    last = marked.shape[1] - 1 - marked[rows, ::-1].argmax(axis=1)
    return rows, marked[rows].argmax(axis=1), last


def fill_holes(inside: Array) -> Array:
    """Fill the holes of a mask."""
    box, whole = find_bounding_box(inside), inside.copy()
    whole[box] = ndimage.binary_fill_holes(inside[box])
    return whole


def dilate(inside: Array, steps: int) -> Array:
    """Dilate a mask by this many steps along rows and columns, which is the city-block distance."""
    box, wider = find_bounding_box(inside, steps), inside.copy()
    wider[box] = ndimage.binary_dilation(inside[box], iterations=steps)
    return wider


def dilate_by_rectangle(inside: Array, reach: ArrayLike) -> Array:
    """Dilate a mask by a rectangle that extends `reach` (rows, columns) to each side."""
    sides = np.asarray(reach, int)
    box, wider = find_bounding_box(inside, sides.max()), inside.copy()
    wider[box] = ndimage.maximum_filter(inside[box], 2 * sides + 1)
    return wider
