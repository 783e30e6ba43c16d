"""Filtering log-compressed pictures, whose dynamic range is unknown."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compiling import contiguous
from specklestat.signal.cell import measure_cell

_MAX_LOG_RANGE = 8.0  # in log amplitude: 70 dB
_FLAT_SIDE = 7  # pixels


def surround(grey: Array) -> Array:
    """Find the missing pixels and the black background that touches the image's border."""
    missing = ~np.isfinite(grey)
    black = grey == np.min(grey, where=~missing, initial=np.inf)
    # Black nulls in the speckle may touch the background, but are not part of it.
    flat = ndimage.maximum_filter(ndimage.minimum_filter(black, _FLAT_SIDE), _FLAT_SIDE)
    parts = ndimage.label(flat)[0]
    outer = np.unique(np.r_[parts[[0, -1]].ravel(), parts[:, [0, -1]].ravel()])
    joined = ndimage.binary_dilation(flat & np.isin(parts, outer), iterations=2, mask=black)
    return missing | joined


def filtered_picture(
    image: Array, keep: Array | None, run: Callable[[Array, Array], Array]
) -> Array:
    """Apply `run` to the grey levels and the mask of the echo, and preserve the mean grey level."""
    grey = image.astype(np.float32)
    inside = ~surround(grey) if keep is None else ~surround(grey) & keep
    if not inside.any() or not np.ptp(grey[inside]):
        raise NoDataError("The image is blank.")
    levels = run(grey, inside)
    levels += grey[inside].mean() - np.nanmean(levels[inside])
    levels = np.clip(levels, grey[inside].min(), grey[inside].max())
    return np.where(inside & np.isfinite(levels), levels, grey)


def as_envelope(run: Callable[[Array], Array], grey: Array, inside: Array) -> Array:
    """Apply a filter for envelopes to an approximate envelope of this image.

    The grey levels are scaled so that the speckle has the contrast of Rayleigh speckle.
    """
    span = float(np.ptp(grey[inside]))
    unit = np.where(inside, (grey - grey[inside].max()) / span, np.nan)
    # The contrast is exaggerated, so that the first plateau of the differences is taken as the
    # speckle's.
    stretch = min(1e3 / measure_cell(contiguous(1e3 * unit)).contrast, 2 * _MAX_LOG_RANGE)
    return (
        np.log(np.where(inside, run(np.exp(stretch * unit + _MAX_LOG_RANGE)), 1)) / stretch * span
    )
