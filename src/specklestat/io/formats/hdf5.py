"""Lazy access to the datasets of any HDF5 file."""

import math
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import DTypeLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.candidates import EAGER_BYTES, Key, Stored, require_bytes, require_room

_LEAST_WRITTEN = 0.01  # A file must really hold at least this fraction of a large dataset.


def wrap_dataset(path: Path, dataset: h5py.Dataset, where: str | h5py.Reference) -> Stored:
    """Wrap a dataset as a stored array. A compound type with two parts becomes complex.

    `where` finds the dataset again later, because asking for its name can search the whole file.
    """
    parts = dataset.dtype.names
    paired = parts is not None and {name[0].lower() for name in parts} == {"r", "i"}
    dtype = np.result_type(dataset.dtype[0], np.complex64) if paired else dataset.dtype
    if dataset.chunks is None and dataset.id.get_storage_size():
        require_bytes(math.prod(dataset.shape) * dataset.dtype.itemsize, path.stat().st_size)
    fetch = partial(_fetch, path, where, dtype)
    return Stored(
        dataset.shape,
        dtype,
        fetch if _is_written(dataset) else partial(_refuse_unwritten, dataset.shape),
    )


def _fetch(path: Path, where: str | h5py.Reference, dtype: DTypeLike, key: Key) -> Array:
    with h5py.File(path) as file:
        dataset = file[where]
        _require_filters(dataset)
        require_room(np.broadcast_to(np.uint8(0), dataset.shape)[key].size * dataset.dtype.itemsize)
        values = np.asarray(dataset[key])
    if values.dtype.names is None:
        return values
    imaginary, real = sorted(values.dtype.names, key=str.lower)
    return (values[real] + 1j * values[imaginary]).astype(dtype, copy=False)


def _is_written(dataset: h5py.Dataset) -> bool:
    """Return whether enough of a dataset was written.

    HDF5 lets a small file declare a huge dataset, whose unwritten parts read as zeros.
    """
    if dataset.nbytes <= EAGER_BYTES or dataset.is_virtual or dataset.external:
        return True
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    return dataset.id.get_num_chunks() * math.prod(dataset.chunks) > _LEAST_WRITTEN * dataset.size


def _refuse_unwritten(shape: tuple[int, ...], key: Key) -> Array:
    raise InputError(
        f"it declares an array of {shape_text(shape)}, but less than {_LEAST_WRITTEN:.0%} of its "
        "frames were written, which is the limit.",
        "Save only the frames that were recorded.",
    )


def _require_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for at in range(settings.get_nfilters()):
        code = settings.get_filter(at)[0]
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  (this adds Blosc, Zstandard and others to HDF5)
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"its compression, HDF5 filter {code}, is not supported.", "Save it with gzip."
            )
