"""MATLAB .mat files: version 4, versions 5 to 7, and version 7.3 (HDF5)."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from specklestat.core.errors import InputError
from specklestat.io.contents import EAGER_BYTES, Candidate, Values, require_room, transposed
from specklestat.io.formats import named
from specklestat.io.formats.workspaces import recognised

_HEADER_BYTES = 128
_DEEPEST = 8  # references in a damaged file can form a loop


def read(path: Path) -> list[Candidate]:
    """Every array, with members named as in ``data[3].rf1``, counting from zero."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    variables = dict(_v73(path) if header.startswith(b"MATLAB 7.3") else _classic(path, header))
    return [recognised(each, variables) for each in named.candidates(variables, frames_last=True)]


def _classic(path: Path, header: bytes) -> Iterator[tuple[str, Values]]:
    from scipy.io import loadmat

    if header.startswith(b"#"):
        raise InputError("it is in Octave's text format.", "Save it from Octave with -v7.")
    require_room(path.stat().st_size)
    # Version 4 is read from memory, where a corrupt length cannot cause a huge allocation.
    source = io.BytesIO(path.read_bytes()) if 0 in header[:4] else path.open("rb")
    with source, warnings.catch_warnings(action="ignore"):
        loaded = loadmat(source)
    for name, value in loaded.items():
        if not name.startswith("__"):
            yield from _flattened(name, value)


def _flattened(name: str, value: object) -> Iterator[tuple[str, Values]]:
    if not isinstance(value, np.ndarray | np.void):
        return
    if isinstance(value, np.void):
        for member in value.dtype.names or ():
            yield from _flattened(f"{name}.{member}", value[member])
    elif value.dtype.hasobject:
        for index, entry in enumerate(np.asarray(value).ravel(order="F")):
            yield from _flattened(_indexed(name, index, value.size), entry)
    else:
        yield name, value


def _indexed(name: str, index: int, count: int) -> str:
    return f"{name}[{index}]" if count > 1 else name


def _v73(path: Path) -> Iterator[tuple[str, Values]]:
    import h5py

    from specklestat.io.formats.hdf5 import stored

    def walk(
        name: str, node: h5py.Group | h5py.Dataset, depth: int, field: str = ""
    ) -> Iterator[tuple[str, Values]]:
        if depth > _DEEPEST:
            return
        if isinstance(node, h5py.Group):
            for member, child in node.items():
                # A struct array keeps each field as an array of references without a class.
                of_array = isinstance(child, h5py.Dataset) and "MATLAB_class" not in child.attrs
                if of_array and h5py.check_ref_dtype(child.dtype):
                    yield from walk(name, child, depth + 1, f".{member}")
                else:
                    yield from walk(f"{name}.{member}", child, depth + 1)
        elif h5py.check_ref_dtype(node.dtype):
            count = node.size
            for index, reference in enumerate(np.ravel(node[...])):
                entry = _indexed(name, index, count) + field
                yield from walk(entry, file[reference], depth + 1)
        elif node.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in node.attrs:
            # A large stack is found again by name, which can be sent to other processes.
            where = node.name if node.nbytes > EAGER_BYTES else node.ref
            yield name, transposed(stored(path, node, where))

    with h5py.File(path) as file:
        for name, node in file.items():
            if not name.startswith("#"):
                yield from walk(name, node, 0)
