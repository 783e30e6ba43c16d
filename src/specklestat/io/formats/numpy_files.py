"""NumPy .npy and .npz files."""

import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    Candidate,
    count_bytes,
    read_raw_array,
    require_bytes,
    require_room,
    reverse_axes,
)
from specklestat.io.formats.variables import list_candidates


def read(path: Path) -> list[Candidate]:
    """Read the array of a .npy file or the arrays of a .npz file. Nothing is ever unpickled."""
    if zipfile.is_zipfile(path) and not _starts_like_npy(path):
        return list_candidates(_read_members(path), frames_last=False)
    with path.open("rb") as file:
        shape, fortran, dtype = _read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise InputError("it holds Python objects, which could run code.", "Save a numeric array.")
    if len(shape) < 2:
        return []
    values = read_raw_array(path, dtype, shape[::-1] if fortran else shape, offset)
    return [Candidate("array", reverse_axes(values) if fortran else values)]


def _starts_like_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    first = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)


def _read_members(path: Path) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        require_room(sum(member.file_size for member in members))
        for member in members:
            with archive.open(member) as file:
                shape, _, dtype = _read_header(file)
                if dtype.kind in "biufc" and 0 not in shape:
                    require_bytes(count_bytes((1, *shape), dtype), member.file_size)
                    require_bytes(member.file_size, path.stat().st_size, deflated=True)
                    file.seek(0)
                    arrays[member.filename.removesuffix(".npy")] = npy.read_array(file)
    return arrays
