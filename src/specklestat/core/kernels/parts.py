"""The connected parts of masks. Morphology is done in a mask's box, as most are small."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array, Box


def box_round(inside: Array, margin: int = 0) -> Box:
    """The bounding box of a mask with a margin; all of the grid if the mask is empty."""
    rows, columns = (np.flatnonzero(inside.any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        return np.s_[:, :]
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + 1 + margin),
        slice(max(columns[0] - margin, 0), columns[-1] + 1 + margin),
    )


def largest_part(marked: Array, within: Array | None = None) -> Array:
    """The connected part that has the most samples, or the most `within` a mask, if any has one."""
    parts = ndimage.label(marked)[0]
    sizes = np.bincount(parts[marked if within is None else marked & within], minlength=1)
    return marked & (parts == sizes.argmax())


def large_parts(marked: Array, least: float) -> Array:
    """The connected parts of at least so many samples."""
    parts = ndimage.label(marked)[0]
    return marked & (np.bincount(parts.ravel()) >= least)[parts]


def main_parts(marked: Array, share: float) -> Array:
    """The connected parts of at least this share of the largest."""
    return large_parts(marked, share * np.count_nonzero(largest_part(marked)))


def filled(inside: Array) -> Array:
    """A mask without its holes."""
    box, whole = box_round(inside), inside.copy()
    whole[box] = ndimage.binary_fill_holes(inside[box])
    return whole


def dilated(inside: Array, steps: int) -> Array:
    """A mask with all that lies within so many steps along rows and columns."""
    box, wider = box_round(inside, steps), inside.copy()
    wider[box] = ndimage.binary_dilation(inside[box], iterations=steps)
    return wider


def grown(inside: Array, reach: ArrayLike) -> Array:
    """A mask with all that lies within so many rows and so many columns."""
    sides = np.asarray(reach, int)
    box, wider = box_round(inside, sides.max()), inside.copy()
    wider[box] = ndimage.maximum_filter(inside[box], 2 * sides + 1)
    return wider
