"""Writing labels as netCDF for this program, or as volumes for 3D Slicer and ITK."""

from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.io.coordinates import Placement
from specklestat.io.formats.volumes import NIFTI_TO_LPS
from specklestat.io.masks.volumes import choose_export_volume
from specklestat.io.results import save, write_atomically
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.history import make_provenance
from specklestat.scan.labels import validate_labels
from specklestat.scan.model import DIMS, label_axes


def write_mask(
    labels: ArrayLike,
    scan: ArrayLike,
    path: PathLike,
    *,
    meaning: str = "labels",
    overwrite: bool = False,
) -> None:
    """Save labels on a scan's grid as netCDF (.nc), which `read_mask` returns unchanged.

    Parameters
    ----------
    labels : array_like
        Whole numbers, 0 outside, for all frames or for each.
    scan : xarray.DataArray
    path : path
    meaning : str
        Stored as their `long_name`. The viewer keeps "regions" and "tissue labels" apart by it.
    overwrite : bool
        Replace a file that is there.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> sst.write_mask(truth["labels"], scan, "mask.nc")
    >>> int(sst.read_mask("mask.nc", scan).max())
    1
    """
    if Path(path).suffix.lower() != ".nc":
        raise InputError(f"A mask's name ends in .nc; got {Path(path).name}.")
    scan = label_axes(scan)
    values = validate_labels(labels, scan.shape, allow_empty=True)
    dims = DIMS[-values.ndim :]
    variable = xr.Variable(dims, values, {"long_name": meaning}, {"zlib": True, "complevel": 1})
    coords = {dim: scan[dim].values for dim in dims}
    attrs = Acquisition.of(scan).placing_attrs
    save(
        xr.Dataset({"labels": variable}, coords, attrs | make_provenance({})),
        path,
        overwrite=overwrite,
    )


def write_volume(data: xr.DataArray, path: PathLike, *, overwrite: bool = False) -> None:
    """Write labels or a map as NRRD or NIfTI, for 3D Slicer and ITK.

    If the scan came from a volume, the result lies on that: same axes, spacing, origin and
    direction. A convex or IVUS scan of known geometry is scan-converted instead, unless its
    volume has a scale of its own. `read_mask` takes either back to the scan's grid.

    Parameters
    ----------
    data : xarray.DataArray
        A variable of a result.
    path : path
        It ends in .nrrd, .nii or .nii.gz.
    overwrite : bool
        Replace a file that is there.

    Examples
    --------
    >>> write_volume(sst.simulate.liver(rng=0)[1]["labels"], "labels.nrrd")
    """
    path, scan = Path(path), label_axes(data)
    if not path.name.lower().endswith((".nrrd", ".nii", ".nii.gz")):
        raise InputError(f"A volume's name ends in .nrrd, .nii or .nii.gz; got {path.name}.")
    stack = scan.values.reshape(-1, *scan.shape[-2:])
    volume = choose_export_volume(scan)
    values = volume.from_scan(stack.astype(np.uint8) if stack.dtype == bool else stack)
    write = _write_nrrd if path.suffix.lower() == ".nrrd" else _write_nifti
    with write_atomically(path, overwrite=overwrite) as partial:
        write(partial, values, volume.placement)


def _write_nrrd(path: Path, values: Array, placement: Placement) -> None:
    import nrrd

    header = {
        "space": "left-posterior-superior",
        "space directions": placement.steps[::-1],
        "space origin": placement.origin,
    }
    nrrd.write(str(path), values, header, index_order="C", compression_level=1)


def _write_nifti(path: Path, values: Array, placement: Placement) -> None:
    import nibabel

    affine = np.eye(4)
    affine[:3] = (np.vstack([placement.steps[::-1], placement.origin]) * NIFTI_TO_LPS).T
    image = nibabel.Nifti1Image(values.T, affine, dtype=values.dtype)
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
