"""Saving and opening results, as netCDF."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import xarray as xr

from specklestat.errors import InputError
from specklestat.io.reading import blaming
from specklestat.scan.model import FRAME

FORMAT_VERSION = 1


def save(result: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a result as netCDF, whole or not at all. An existing file needs `overwrite`."""
    with whole_file(path, overwrite=overwrite) as partial:
        _write(result, partial)


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a result that `save` or the command line wrote."""
    path = Path(path)
    with blaming(path):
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
def whole_file(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is fully written."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or give `overwrite=True`.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write(result: xr.Dataset, path: Path, **options: object) -> None:
    stamped = result.assign_attrs(format_version=FORMAT_VERSION)
    stamped.to_netcdf(path, engine="h5netcdf", **options)  # type: ignore[call-overload]


class ResultStream:
    """Writes the result of a recording frame by frame, so that it is never all in memory."""

    def __init__(self, path: Path, frames: xr.DataArray | None) -> None:
        self.path, self.frames = path, frames

    def put(self, position: int, result: xr.Dataset) -> None:
        """Store one frame's result. Frames that are never put read as missing."""
        if self.frames is None:
            return _write(result, self.path)
        import h5netcdf

        if not self.path.exists():
            empty = result.drop_vars(FRAME, errors="ignore").expand_dims(FRAME)
            empty = empty.isel({FRAME: slice(0)}).assign_coords({FRAME: self.frames.values[:0]})
            chunks = {name: {"chunksizes": (1, *v.shape)} for name, v in result.items() if v.ndim}
            _write(empty, self.path, unlimited_dims=[FRAME], encoding=chunks)
            with h5netcdf.File(self.path, "a") as file:
                file.resize_dimension(FRAME, len(self.frames))
                file[FRAME][:] = self.frames.values
        with h5netcdf.File(self.path, "a") as file:
            for name, variable in result.items():
                file[name][position] = variable.values
