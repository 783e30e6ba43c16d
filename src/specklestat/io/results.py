"""Saving and opening results, as netCDF or for MATLAB."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5netcdf
import h5py
import numpy as np
import xarray as xr
from scipy.io import savemat

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home
from specklestat.io.candidates import require_room
from specklestat.io.read_errors import explain_read_errors
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE

# Format 1 lacks the CF attributes, the coordinates in mm and `reason`. Format 2 lacks `analysis`.
FORMAT_VERSION = 3
# This many bytes are reserved for headers and indices, which take under 100 kB in our results.
_HDF5_OVERHEAD = 2**19
_TEXT_BYTES = 1024  # This much is reserved for each string, such as a frame's reason.
_ZEROS = bytes(2**20)
# A scratch file keeps this many final characters of the name, as writers choose a format by them.
_NAME_ENDING = 32

# MATLAB reads no more bytes than this into one variable from a file of version 5.
_LARGEST_VARIABLE = 2**31
_LONGEST_NAME = 63  # This is MATLAB's namelengthmax.


def save(result: xr.Dataset | xr.DataArray, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a result as netCDF, whole or not at all. An existing file needs `overwrite`.

    Parameters
    ----------
    result : xarray.Dataset or xarray.DataArray
        A result, one of its maps, or a scan, which `read` then opens with its facts.
    path : path
        A name that ends in .mat gives a MATLAB file, laid out (depth, line, frame).
    overwrite : bool
        Replace a file that is there.

    Examples
    --------
    >>> sst.save(sst.nakagami(np.random.default_rng(0).rayleigh(size=(128, 64))), "maps.nc")
    >>> sst.load("maps.nc").m.shape
    (128, 64)
    """
    if isinstance(result, xr.DataArray):
        name = "scan" if Acquisition.of(result).kind else result.name or "map"
        result = result.to_dataset(name=name, promote_attrs=True)
    with write_atomically(path, overwrite=overwrite) as partial:
        if _is_matlab(path):
            write_matlab(result, partial)
        else:
            write_result(result, partial)


def _is_matlab(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".mat"


def load(path: PathLike) -> xr.Dataset:
    """Open a result that `save` or the command line wrote.

    Parameters
    ----------
    path : path
        A file of this release, or of any earlier one.

    Returns
    -------
    xarray.Dataset
        All of it, in memory.

    Examples
    --------
    >>> sst.save(sst.nakagami(np.random.default_rng(0).rayleigh(size=(128, 64))), "maps.nc")
    >>> sst.load("maps.nc").m.shape
    (128, 64)
    """
    path = expand_home(path)
    with explain_read_errors(path):
        # Release 0.1.0 wrote netCDF under any name.
        if _is_matlab(path) and not h5py.is_hdf5(path):
            raise InputError(
                "it is a MATLAB file.", "Open it with scipy.io.loadmat.", "Save the result as .nc."
            )
        with h5py.File(path) as file:
            require_room(sum(getattr(each, "nbytes", 0) for each in file.values()))
        result = xr.load_dataset(path, engine="h5netcdf")
        require_version(result.attrs.get("format_version"), FORMAT_VERSION, "result")
    return result


def require_version(found: object, newest: int, what: str) -> None:
    """Refuse a stored format that is not ours, or is newer than this release."""
    if found is None:
        raise InputError(f"it is not a specklestat {what}.")
    if found not in range(1, newest + 1):
        raise InputError(f"it has {what} format {found}, which needs a newer specklestat.")


@contextmanager
def write_atomically(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` once it is fully written."""
    path = expand_home(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists.", "Choose another name.", "Give `overwrite=True`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name[-_NAME_ENDING:]}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_result(result: xr.Dataset, path: Path, **options: object) -> None:
    """Write a result to a scratch path, with the options of `to_netcdf`."""
    stamped = result.assign_attrs(format_version=FORMAT_VERSION)
    described: list[xr.Dataset | xr.Variable] = [stamped, *stamped.variables.values()]
    for each in described:
        each.attrs = {name: _make_storable(value) for name, value in each.attrs.items()}
    empty = io.BytesIO()
    h5netcdf.File(empty, "w").close()
    path.write_bytes(empty.getvalue())
    reserve_room(path, stamped.variables.values())
    stamped.to_netcdf(path, mode="a", engine="h5netcdf", **options)  # type: ignore[call-overload]


def reserve_room(path: Path, arrays: Iterable[Array | xr.Variable]) -> None:
    """Pad a netCDF file with room for arrays that are about to be added.

    HDF5 crashes the process when a write fails, so a full disk must be detected here first. HDF5
    then writes over the padding, and truncates the rest.
    """
    size = _HDF5_OVERHEAD + sum(
        each.size * (_TEXT_BYTES if each.dtype.kind in "OU" else each.dtype.itemsize)
        for each in arrays
    )
    with path.open("ab") as file:
        if hasattr(os, "posix_fallocate"):  # Linux reserves the room without writing it.
            os.posix_fallocate(file.fileno(), file.tell(), size)
        else:
            for start in range(0, size, len(_ZEROS)):
                file.write(_ZEROS[: size - start])


def _make_storable(value: object) -> object:
    """Replace the bytes of a file name that are not UTF-8, which netCDF refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def write_matlab(result: xr.Dataset, path: Path) -> None:
    """Write the variables and coordinates as (depth, line, frame), and a struct of attributes."""
    if large := [name for name, each in result.items() if each.nbytes >= _LARGEST_VARIABLE]:
        raise InputError(
            f"A .mat file holds 2 GB in one variable, and {large[0]} is larger.",
            "Save fewer frames.",
            "Save it as .nc, which MATLAB reads with ncread.",
        )
    arrays = {name: _convert_for_matlab(each) for name, each in result.variables.items()}
    if {DEPTH, LINE} <= set(result.dims) and (geometry := Geometry.of(result)).calibrated:
        arrays["grid_x_mm"], arrays["grid_z_mm"] = geometry.positions(*np.indices(geometry.shape))
    units = {name: each.attrs["units"] for name, each in result.items() if "units" in each.attrs}
    attributes = {
        name: np.asarray(value, float) if np.asarray(value).dtype.kind in "iu" else value
        for name, value in result.attrs.items()
    }
    described = {"attributes": _rename_for_matlab(attributes), "units": _rename_for_matlab(units)}
    with path.open("wb") as file:
        savemat(
            file, _rename_for_matlab(described, arrays), long_field_names=True, oned_as="column"
        )


def _convert_for_matlab(variable: xr.Variable) -> Array:
    """Put the frame axis last, and turn strings into a cell array so that they are not padded."""
    values = variable.transpose(DEPTH, LINE, ..., FRAME, missing_dims="ignore").values
    # MATLAB rounds all arithmetic on integers, so indices and counts are doubles there.
    if values.dtype.kind in "iu" and not {DEPTH, LINE} <= set(variable.dims):
        return values.astype(float)
    return values.astype(object) if values.dtype.kind == "U" else values


def _rename_for_matlab(*tables: Mapping[Any, object]) -> dict[str, object]:
    """Merge the tables under distinct names that MATLAB allows."""
    entries: dict[str, object] = {}
    for name, value in (entry for table in tables for entry in table.items()):
        allowed = re.sub(r"\W", "_", str(name), flags=re.ASCII)
        allowed = (allowed if allowed[:1].isalpha() else f"x{allowed}")[:_LONGEST_NAME]
        if allowed in entries:
            raise InputError(f"MATLAB would call two things {allowed}.", f"Rename {name!r}.")
        entries[allowed] = value
    return entries
