"""The bounding box of the echo on a scanner's screen, to which the networks' input is cropped.

The networks were trained on exactly this crop. For the scanned area's true shape, which figures
need, see `annotations`.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from specklestat.core.arrays import Array, Box
from specklestat.core.kernels.morphology import find_bounding_box, solid_parts

_COARSE_SIDE = 200  # The search uses a copy with this many pixels along its longer side.
_BLACK_QUANTILE = 0.02
_ABOVE_BLACK = 1.5 / 255  # This exceeds the noise that JPEG leaves in a black background.
_LEAST_TEXTURE = 0.15  # In echo, this fraction of the pixels differ from their vertical neighbour.
_LETTER_HEIGHT = 7  # Anything thinner than this many coarse pixels is text or a scale bar.
_LEAST_PART = 0.3  # Parts of this relative size are kept, as a shadow can split the sector.
_MARGIN = 2  # This many coarse pixels are added on each side.


def find_scanned_box(grey: Array) -> Box:
    """Return the rows and columns that hold the echo, or the whole image if none stands out.

    `grey` runs from 0 for black to 1 for white.
    """
    solid, step = _find_coarse_echo(grey)
    if not solid.any():
        return slice(0, grey.shape[0]), slice(0, grey.shape[1])
    box = find_bounding_box(solid, _MARGIN)
    rows, columns = (
        slice(span.start * step, min(span.stop * step, length))
        for span, length in zip(box, grey.shape, strict=True)
    )
    return rows, columns


def _find_coarse_echo(grey: Array) -> tuple[Array, int]:
    """Return a coarse mask of the echo, and the number of pixels along a side of its squares."""
    step = max(1, round(max(grey.shape) / _COARSE_SIDE))
    level = _downsample(grey, step)
    texture = _downsample(grey != np.roll(grey, 1, axis=0), step)
    lit = level > np.quantile(level, _BLACK_QUANTILE) + _ABOVE_BLACK
    echo = lit & (ndimage.uniform_filter(texture, 3) > _LEAST_TEXTURE)
    return solid_parts(echo, _LETTER_HEIGHT, _LEAST_PART), step


def _downsample(values: Array, step: int) -> Array:
    return np.asarray(Image.fromarray(values.astype(np.float32, copy=False)).reduce(step))
