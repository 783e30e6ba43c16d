"""Finding the scanned area on a scanner's screen, among text, scale bars and panels."""

import numpy as np
from PIL import Image
from scipy import ndimage

from specklestat.core.arrays import Array, Box
from specklestat.core.kernels.morphology import box_round, main_parts

_COARSE_SIDE = 200  # pixels along the longer side of the copy that is searched
_BLACK_QUANTILE = 0.02
_ABOVE_BLACK = 1.5 / 255  # more than JPEG leaves in a black surround
_LEAST_TEXTURE = 0.15  # the share of pixels unlike the next one down; a panel has none
_LETTER_HEIGHT = 7  # coarse pixels: what is thinner is text or a scale bar
_LEAST_PART = 0.3  # of the largest part: a shadow can cut the fan in two
_MARGIN = 2  # coarse pixels


def scanned_area(grey: Array) -> Box:
    """The rows and columns that hold the fan or the rectangle of echo; all, if none stands out.

    `grey` runs from 0 for black to 1 for white.
    """
    solid, step = coarse_echo(grey)
    if not solid.any():
        return slice(0, grey.shape[0]), slice(0, grey.shape[1])
    box = box_round(solid, _MARGIN)
    rows, columns = (
        slice(span.start * step, min(span.stop * step, length))
        for span, length in zip(box, grey.shape, strict=True)
    )
    return rows, columns


def coarse_echo(grey: Array) -> tuple[Array, int]:
    """Return a coarse mask of the echo, and the number of pixels along a side of its squares."""
    step = max(1, round(max(grey.shape) / _COARSE_SIDE))
    level = _reduced(grey, step)
    texture = _reduced(grey != np.roll(grey, 1, axis=0), step)
    lit = level > np.quantile(level, _BLACK_QUANTILE) + _ABOVE_BLACK
    echo = lit & (ndimage.uniform_filter(texture, 3) > _LEAST_TEXTURE)
    solid = ndimage.maximum_filter(ndimage.minimum_filter(echo, _LETTER_HEIGHT), _LETTER_HEIGHT)
    return main_parts(solid, _LEAST_PART), step


def _reduced(values: Array, step: int) -> Array:
    return np.asarray(Image.fromarray(values.astype(np.float32, copy=False)).reduce(step))
