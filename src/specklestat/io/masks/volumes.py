"""Placing a mask by its spatial header, on the volume that it was drawn on."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, subsample
from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate
from specklestat.io.coordinates import Placement
from specklestat.io.masks.alignment import is_crop
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry, find_numbering
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE, count_frames
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster

# If less of a mask's regions lies in the scan, its header belongs to another scan.
_LEAST_INSIDE = 0.5
_SAME_PIXEL = 0.05  # Headers round a position by up to this fraction of a pixel.


@dataclass(frozen=True)
class Volume:
    """A scan's samples as 3D Slicer and ITK hold them, with the slowest of three axes first."""

    placement: Placement
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    reversed_axes: tuple[int, ...] = ()
    raster: Raster | None = None  # This is set if the volume is scan-converted.

    def from_scan(self, stack: Array) -> Array:
        """Bring values that are laid out (frame, depth, line) to this volume."""
        if self.raster:
            convert = self.raster.labels if stack.dtype.kind in "iu" else self.raster.convert
            return np.array([convert(frame).astype(stack.dtype) for frame in stack])
        return np.flip(stack.transpose([DIMS.index(dim) for dim in self.dims]), self.reversed_axes)

    def to_scan(self, labels: Array) -> Array:
        """Bring labels on this volume back to (frame, depth, line)."""
        if self.raster:
            return self.raster.to_samples(labels)
        return np.flip(labels, self.reversed_axes).transpose([self.dims.index(d) for d in DIMS])


def choose_export_volume(scan: xr.DataArray) -> Volume:
    """Choose the volume for exported labels, which is the scan's own if it came from one.

    A sector is scan-converted, unless its file has a scale of its own.
    """
    source, own = _make_source_volume(scan), _make_own_volume(scan)
    if source is None or (own.raster and _lacks_scale(source.placement)):
        return own
    return source


def _lacks_scale(placement: Placement) -> bool:
    return bool(np.isclose(placement.spacings[1:].min(), 1))


def _find_stored_axes(scan: xr.DataArray) -> tuple[tuple[str, ...], tuple[int, ...]]:
    dims = Acquisition.of(scan).axes or (DEPTH, LINE)
    dims = dims if FRAME in dims else (FRAME, *dims)
    return dims, tuple(scan.sizes.get(dim, 1) for dim in dims)


def _make_source_volume(scan: xr.DataArray) -> Volume | None:
    known, (dims, shape) = Acquisition.of(scan), _find_stored_axes(scan)
    placement = Placement.parse(known.place)
    if placement is None or known.downsampling:
        return None
    for axis, dim in enumerate(dims):
        first, stride = _read_frame_numbering(scan) if dim == FRAME else find_numbering(scan, dim)
        placement = placement.along(axis, first, stride)
    mirrored = zip((DEPTH, LINE), known.mirrored, strict=False)
    reversed_axes = tuple(dims.index(dim) for dim, flag in mirrored if flag)
    for axis in reversed_axes:
        placement = placement.along(axis, shape[axis] - 1, -1)
    return Volume(placement, dims, shape, reversed_axes)


def _read_frame_numbering(scan: xr.DataArray) -> tuple[int, int]:
    if FRAME not in scan.coords or scan[FRAME].dtype.kind not in "iu":
        return 0, 1
    numbers = np.ravel(scan[FRAME])
    return int(numbers[0]), int(np.diff(numbers[:2]).sum()) or 1


def _make_own_volume(scan: xr.DataArray) -> Volume:
    """Return an axis-aligned volume at the origin. Unknown spacings are 1."""
    geometry, (dims, shape) = Geometry.of(scan), _find_stored_axes(scan)
    between = (Acquisition.of(scan).frame_spacing or 1.0) * abs(_read_frame_numbering(scan)[1])
    if geometry.name != "linear" and geometry.proportioned:
        raster = Raster(geometry, DRAWING_SIZE)
        placement = Placement.upright([between, raster.pixel, raster.pixel])
        return Volume(placement, DIMS, (count_frames(scan), *raster.shape), raster=raster)
    across = geometry.line_step if geometry.name == "linear" else None
    steps = {FRAME: between, DEPTH: geometry.spacing or 1.0, LINE: across or 1.0}
    return Volume(Placement.upright([steps[dim] for dim in dims]), dims, shape)


def place_by_header(
    mask: Candidate, whole: xr.DataArray, scan: xr.DataArray, fits: bool
) -> Array | None:
    """Resample a mask to where its header puts it in the `whole` recording or the chosen `scan`.

    The result is None if the header says nothing about this scan. `fits` tells whether the array
    has the scan's shape.
    """
    values, placement = _convert_to_volume(mask)
    if placement is None:
        return None
    source, own = _make_source_volume(whole), _make_own_volume(whole)
    for volume in filter(None, (source, own, _make_own_volume(scan))):
        if placement.fills(values.shape, volume.placement, volume.shape):
            return _resample(values, placement, volume)
    if fits and (source is None or placement.is_placeholder):
        return None
    if fits and source and _lacks_scale(source.placement) and not _lacks_scale(placement):
        return None  # Someone has supplied the spacing that the scan's file lacks.
    if source is None and _has_pixels_of_image(placement, own, Acquisition.of(scan)):
        own = replace(own, placement=Placement.upright(_project_spacings(placement, own)))
    volume = source or own
    if placement.is_placeholder and not _lacks_scale(volume.placement):
        return None
    is_one_frame = _is_one_frame(mask, values, placement, volume)
    if is_one_frame:
        volume = _slice_through(placement, volume)
    labels = _resample(values, placement, volume)
    # A cropped scan may legitimately miss much of a region, but not all of it.
    least = 0 if is_crop(whole) else _LEAST_INSIDE
    if values.any() and (
        not labels.any() or _measure_fraction_inside(values, placement, volume) < least
    ):
        drawn_on = "the scan's own file" if source else "the volume of `specklestat export`"
        raise InputError("its header puts its regions outside the scan.", f"Draw it on {drawn_on}.")
    return labels[0] if is_one_frame else labels


def _project_spacings(placement: Placement, volume: Volume) -> list[float]:
    """Return a mask's spacing along each axis of an upright volume."""
    directions = volume.placement.steps / volume.placement.spacings[:, None]
    return np.abs(placement.steps @ directions.T).max(axis=0).tolist()


def _has_pixels_of_image(placement: Placement, own: Volume, known: Acquisition) -> bool:
    """Decide whether a mask's voxels are the pixels of an image file, whatever their spacing.

    A viewer opens an image with a spacing of 1, or with the spacing that its dpi implies, or with
    one that the user types in. A mask that is drawn there inherits that spacing.
    """
    if not (known.converted or known.print_spacing) or own.raster:
        return False
    spacings = np.array(_project_spacings(placement, own))[1:]
    if any(np.allclose(spacings, each, rtol=1e-3) for each in ((1, 1), known.print_spacing or 1)):
        return True
    if not _lacks_scale(own.placement) or not spacings.all():
        return False
    # A resampled mask has its voxel centres between the pixels, and a cropped one has not.
    corner = placement.origin[1::-1] / spacings
    return bool(np.allclose(corner, corner.round(), atol=_SAME_PIXEL))


def _convert_to_volume(mask: Candidate) -> tuple[Array, Placement | None]:
    while len(mask.values.shape) > 3 and 1 in mask.values.shape:
        single_axes = [axis for axis, length in enumerate(mask.values.shape) if length == 1]
        unplaced = [
            a for a in single_axes if mask.placement and np.isnan(mask.placement.steps[a]).any()
        ]
        mask = mask.part((unplaced or single_axes)[0], 0)
    values = np.asarray(mask.values[...])
    if mask.placement is None or values.ndim not in (2, 3):
        return values, None
    if values.ndim == 2:
        return values[None], mask.placement.of_axes([None, 0, 1])
    return values, mask.placement.of_axes([0, 1, 2])


def _is_one_frame(mask: Candidate, values: Array, placement: Placement, volume: Volume) -> bool:
    """Tell whether a single slice applies to every frame.

    One that was cropped from a stack does not.
    """
    axis = volume.dims.index(FRAME)
    matrix, offset = placement.indices_in(volume.placement)
    if np.abs(matrix[axis]) @ (np.array(values.shape) - 1) > 0.5:
        return False
    if len(mask.values.shape) == 2 or volume.shape[axis] == 1:
        return True
    first = tuple(1 if at == axis else length for at, length in enumerate(volume.shape))
    return abs(offset[axis]) < 0.5 and placement.fills(values.shape, volume.placement, first)


def _slice_through(placement: Placement, volume: Volume) -> Volume:
    """Return one frame of the volume, moved into the plane of a mask."""
    axis = volume.dims.index(FRAME)
    moved = volume.placement.along(axis, placement.indices_in(volume.placement)[1][axis], 1)
    shape = tuple(1 if at == axis else length for at, length in enumerate(volume.shape))
    return replace(volume, placement=moved, shape=shape)


def _measure_fraction_inside(values: Array, placement: Placement, volume: Volume) -> float:
    matrix, offset = placement.indices_in(volume.placement)
    voxels = np.unravel_index(subsample(np.flatnonzero(values), 10_000), values.shape)
    indices = np.rint(np.transpose(voxels) @ matrix.T + offset)
    return float(np.all((indices >= 0) & (indices < volume.shape), axis=1).mean())


def _resample(values: Array, placement: Placement, volume: Volume) -> Array:
    """Give each sample the label of the nearest voxel, as (frame, depth, line)."""
    from scipy.ndimage import affine_transform

    matrix, offset = volume.placement.indices_in(placement)
    # Rounding makes a sample that lies halfway between two voxels always take the same one.
    labels = affine_transform(
        values, matrix.round(7), offset.round(4) + 1e-3, volume.shape, order=0, mode="grid-constant"
    )
    return volume.to_scan(labels)
