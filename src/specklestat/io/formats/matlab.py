"""MATLAB .mat files: version 4, versions 5 to 7, and version 7.3 (HDF5)."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from specklestat.io.contents import Candidate, require_bytes, transposed
from specklestat.io.formats import named

_V5_HEADER_BYTES = 128
_DEEPEST = 8  # references in a damaged file can form a loop


def read(path: Path) -> list[Candidate]:
    """Every array, with members named as in ``data[3].rf1``, counting from zero."""
    with path.open("rb") as file:
        header = file.read(_V5_HEADER_BYTES)
    variables = _v73(path) if header.startswith(b"MATLAB 7.3") else _classic(path, header)
    return named.candidates(dict(variables), frames_last=True)


def _classic(path: Path, header: bytes) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat

    if header[126:] in (b"IM", b"MI"):
        _require_whole(path, "<" if header[126:] == b"IM" else ">")
    for name, value in loadmat(path, appendmat=False).items():
        if not name.startswith("__"):
            yield from _flattened(name, value)


def _require_whole(path: Path, byte_order: str) -> None:
    """Follow the chain of variables to the end of the file."""
    position, size = _V5_HEADER_BYTES, path.stat().st_size
    with path.open("rb") as file:
        while position + 8 <= size:
            file.seek(position + 4)
            position += 8 + struct.unpack(byte_order + "I", file.read(4))[0]
    require_bytes(position, size)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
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


def _v73(path: Path) -> Iterator[tuple[str, Any]]:
    import h5py

    from specklestat.io.formats.hdf5 import stored

    def walk(name: str, node: Any, depth: int, field: str = "") -> Iterator[tuple[str, Any]]:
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
            for index, reference in enumerate(np.ravel(node)):
                entry = _indexed(name, index, node.size) + field
                yield from walk(entry, node.file[reference], depth + 1)
        elif node.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in node.attrs:
            yield name, transposed(stored(path, node))

    with h5py.File(path) as file:
        for name, node in file.items():
            if not name.startswith("#"):
                yield from walk(name, node, 0)
