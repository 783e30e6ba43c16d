"""MetaImage .mha and .mhd files, including PLUS sequences."""

import re
import zlib
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    Candidate,
    Values,
    count_bytes,
    read_raw_array,
    require_bytes,
    view_frames,
)
from specklestat.io.coordinates import Placement
from specklestat.io.formats.volumes import describe_volume

_TYPES = {
    **{"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"},
    **{"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}


def read(path: Path) -> list[Candidate]:
    """Read the file's image or volume, with its spacing and orientation."""
    fields, offset = _read_header(path)
    values = _read_values(path, fields, offset)
    rank = len(fields["DimSize"].split())
    # MetaIO accepts several names for each of these fields, and has a default.
    steps = _read_numbers(fields, ("ElementSpacing", "ElementSize"), np.ones(rank))
    origin = _read_numbers(fields, ("Offset", "Position", "Origin"), np.zeros(rank))
    directions = _read_numbers(fields, ("TransformMatrix", "Rotation", "Orientation"), np.eye(rank))
    placement = Placement.of_header(directions * steps[:, None], origin)
    channels = rank if len(values.shape) > rank else None
    return describe_volume(values, steps[::-1].tolist(), placement, fields, channels)


def _read_numbers(fields: dict[str, str], names: tuple[str, ...], default: Array) -> Array:
    words = next((fields[name].split() for name in names if name in fields), [])
    if len(words) < default.size:
        return default
    return np.array(words[: default.size], float).reshape(default.shape)


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    with path.open("rb") as file:
        while line := file.readline(2**16):
            key, _, value = line.decode("utf-8-sig", "replace").partition("=")
            fields[key.strip()] = value.strip()
            if key.strip() == "ElementDataFile":
                return fields, file.tell()
    raise InputError("its MetaImage header never ends. The file is truncated or damaged.")


def _read_values(path: Path, fields: dict[str, str], offset: int) -> Values:
    shape = tuple(int(length) for length in fields["DimSize"].split())[::-1]
    channels = int(fields.get("ElementNumberOfChannels", 1))
    if channels != 1:
        shape += (channels,)
    big = _is_true(fields, "BinaryDataByteOrderMSB") or _is_true(fields, "ElementByteOrderMSB")
    dtype = np.dtype((">" if big else "<") + _TYPES[fields["ElementType"].removeprefix("MET_")])
    size = count_bytes(shape, dtype)
    if fields.get("BinaryData", "true").lower() != "true":
        raise InputError("its samples are stored as text.", "Save it as binary MetaImage.")
    data_file = fields["ElementDataFile"]
    if data_file.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d", data_file):
        raise InputError(
            "its slices are separate files, which is not supported.", "Save it as .mha."
        )
    if data_file.upper() != "LOCAL":
        path, offset = path.parent / data_file, int(fields.get("HeaderSize", 0))
        if not path.is_file():
            raise InputError(
                f"its data file {path.name} is missing.", "Keep the two files together."
            )
        offset = max(path.stat().st_size - size, 0) if offset < 0 else offset
    if not _is_true(fields, "CompressedData"):
        return read_raw_array(path, dtype, shape, offset)
    require_bytes(size, path.stat().st_size - offset, deflated=True)
    stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
    data = bytearray(stream.decompress(memoryview(path.read_bytes())[offset:], size + 1))
    require_bytes(size, len(data))
    if not stream.eof:
        raise InputError("its compressed data do not end where they should. The file is damaged.")
    return view_frames(np.frombuffer(data, np.uint8, size), dtype, shape)


def _is_true(fields: dict[str, str], key: str) -> bool:
    return fields.get(key, "").lower() in ("true", "1")
