"""Validation and lookup of masks and region labels on a scan's grid."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.scan.model import DIMS

WHOLE_FRAME = "all"  # the name of the region, if none was given


def validate_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Validate one mask for all frames, or one for each frame. NaN counts as outside."""
    if isinstance(mask, xr.DataArray) and set(mask.dims) <= set(DIMS):
        mask = mask.transpose(*DIMS, missing_dims="ignore")
    mask = np.asarray(mask)
    if mask.shape not in (tuple(shape), tuple(shape[-2:])):
        raise InputError(
            f"The mask is {shape_text(mask.shape)} but the scan is {shape_text(shape)} ([frames "
            "x] samples x lines).",
            "Draw the mask on the scan's own grid.",
        )
    return np.nan_to_num(mask) if mask.dtype.kind == "f" else mask


def validate_labels(labels: ArrayLike, shape: tuple[int, ...], allow_empty: bool = False) -> Array:
    """Validate a mask in which each positive whole number labels a region."""
    values = validate_mask(labels, shape)
    # These are not converted, because a recording's labels are large.
    small = values.dtype in (np.uint8, np.uint16)
    if not small and (values.dtype.kind not in "biuf" or np.any((values < 0) | (values % 1 != 0))):
        raise InputError(
            "Regions are whole numbers from 1, with 0 outside, but the mask has other values. It "
            "may have been resized or smoothed.",
            "Save it again without interpolation.",
        )
    if not (allow_empty or values.any()):
        raise InputError("The mask is empty: every value is 0.")
    return values if small else values.astype(np.int32, copy=False)


def mask_at(mask: Array, position: int) -> Array:
    """Return the part of a validated mask that belongs to one frame."""
    return mask[position] if mask.ndim == 3 else mask


def split_regions(
    labels: Array | None, position: int, shape: tuple[int, ...]
) -> dict[int | str, Array]:
    """Return a mask of each region in one frame. Without labels, the region is the whole frame."""
    if labels is None:
        return {WHOLE_FRAME: np.ones(shape, bool)}
    labels = mask_at(labels, position)
    return {int(name): labels == name for name in np.unique(labels[labels > 0])}
