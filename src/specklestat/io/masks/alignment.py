"""Aligning a mask that has no spatial header with a scan's grid, by its shape."""

from pathlib import Path

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster

VIEWS = ("polar", "cartesian")
EXPORTED_IMAGE = "bmode.png"


def make_whole_recording(scan: xr.DataArray) -> xr.DataArray:
    """Return an empty scan like this one, but with every frame of its file."""
    if FRAME not in scan.coords or scan[FRAME].dtype.kind not in "iu":
        return scan
    count = max(Acquisition.of(scan).frames_in_file or 0, int(scan[FRAME].max()) + 1)
    coords = {FRAME: np.arange(count), DEPTH: scan[DEPTH].values, LINE: scan[LINE].values}
    empty = np.broadcast_to(np.uint8(0), (count, *scan.shape[-2:]))
    return xr.DataArray(empty, coords, DIMS, attrs=scan.attrs)


def is_crop(scan: xr.DataArray) -> bool:
    """Tell whether a scan has only some of the samples or lines that it was read with."""
    known, (samples, lines) = Acquisition.of(scan), scan.shape[-2:]
    return samples < (known.sample_count or 0) or lines < (known.line_count or 0)


def fits(shape: tuple[int, ...], scan: xr.DataArray) -> bool:
    """Tell whether a shape is the scan's, in our order of axes or in that of its file."""
    return any(_match_dims(shape, scan, order) for order in (DIMS, Acquisition.of(scan).axes))


def _match_dims(shape: tuple[int, ...], scan: xr.DataArray, order: tuple[str, ...]) -> list[str]:
    """Return the dimensions, in this order, if the shape is that of the stack or of one frame."""
    for wanted in (scan.dims, (DEPTH, LINE)):
        dims = [dim for dim in order if dim in wanted]
        if len(dims) > 1 and shape == tuple(scan.sizes[dim] for dim in dims):
            return dims
    return []


def align_by_shape(
    values: Array, scan: xr.DataArray, view: str | None, stored: bool | None, any_size: bool
) -> Array:
    """Bring a mask to the scan's grid.

    `stored` tells whether a square mask has the axis order of the scan's file, if that is known.
    With `any_size`, a mask on the scan-converted image is recognised by its aspect ratio alone.
    """
    known, geometry = Acquisition.of(scan), Geometry.of(scan)
    if geometry.name == "ivus" and values.ndim > 1:
        values = _restore_radii(values, geometry, view)
    if view != "cartesian" and fits(values.shape, scan):
        return _reorder_axes(values, scan, stored)
    if values.shape == known.full_view[:2]:
        return _crop_full_view(values, scan)
    if geometry.proportioned and values.ndim > 1 and values.shape[:-2] in ((), scan.shape[:-2]):
        raster = Raster(geometry, max(values.shape[-2:]) if any_size else DRAWING_SIZE)
        if raster.shape == values.shape[-2:]:
            return raster.to_samples(values)
    raise InputError(
        f"the mask is {shape_text(values.shape)} but the scan is {shape_text(scan.shape)} "
        "([frames x] samples x lines).",
        "Draw it on the scan's own grid.",
        "Draw it on the B-mode that `specklestat export` writes.",
    )


def _restore_radii(values: Array, geometry: Geometry, view: str | None) -> Array:
    (rows, columns), (radii, angles) = values.shape[-2:], geometry.shape
    if view is None and rows == columns == angles != radii:
        raise InputError(
            f"a {rows} x {rows} mask may be polar or Cartesian.",
            "Give `view=`.",
            "Add :polar or :cartesian to the file's name.",
        )
    if view == "polar" and columns == angles:
        return values.take(np.arange(radii) * rows // radii, axis=-2)
    return values


def _reorder_axes(values: Array, scan: xr.DataArray, stored: bool | None) -> Array:
    known = Acquisition.of(scan)
    ours, theirs = (_match_dims(values.shape, scan, order) for order in (DIMS, known.axes))
    is_unclear = ours and theirs and (ours[-2:] != theirs[-2:] or any(known.mirrored))
    if is_unclear and stored is None:
        raise InputError(
            "the scan's file stores its frames transposed or flipped, so this mask's "
            "orientation is ambiguous.",
            "Save it as a PNG with depth running down.",
            "Save it with sst.write_mask.",
        )
    if ours and not (theirs and stored):
        return values
    values = values.transpose([theirs.index(dim) for dim in DIMS if dim in theirs])
    mirrored = zip((-2, -1), known.mirrored, strict=False)
    return np.flip(values, tuple(axis for axis, flag in mirrored if flag))


def find_drawing_shape(scan: xr.DataArray, view: str | None, folder: Path) -> tuple[int, int]:
    """Return the shape of the image that outlines were drawn on, if their file does not give it.

    That is the scan's own shape, unless the scan is a sector or its exported image lies in
    `folder`.
    """
    geometry = Geometry.of(scan)
    if view == "polar" or not geometry.proportioned or Acquisition.of(scan).converted:
        return geometry.shape
    if view == "cartesian":
        return Raster(geometry, DRAWING_SIZE).shape
    if geometry.name != "linear" or (folder / EXPORTED_IMAGE).exists():
        raise InputError(
            "it does not say what it was drawn on.",
            f"Add :cartesian to its name if that was the {EXPORTED_IMAGE} of `specklestat export`.",
            "Add :polar if it was the samples and lines.",
        )
    return geometry.shape


def _crop_full_view(values: Array, scan: xr.DataArray) -> Array:
    """Crop a mask on the scanner's full B-mode view to the region that the scan covers."""
    place = np.reshape(Acquisition.of(scan).full_view[2:], (2, 2))
    rows, columns = (
        np.rint(first + step * scan[dim].values).astype(int) + 1
        for dim, (first, step) in zip((DEPTH, LINE), place, strict=True)
    )
    return np.pad(values, 1).take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
