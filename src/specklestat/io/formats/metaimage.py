"""MetaImage .mha and .mhd files, PLUS sequences among them."""

import re
import zlib
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    Candidate,
    Values,
    byte_count,
    framed,
    raw_array,
    require_bytes,
)
from specklestat.io.coordinates import Placement
from specklestat.io.formats.volumes import volume

_TYPES = {
    **{"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"},
    **{"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"},
    **{"FLOAT": "f4", "DOUBLE": "f8"},
}


def read(path: Path) -> list[Candidate]:
    """The one image of the file."""
    fields, offset = _header(path)
    values = _values(path, fields, offset)
    rank = len(fields["DimSize"].split())
    # Each has several names in MetaIO, and a default.
    steps = _numbers(fields, ("ElementSpacing", "ElementSize"), np.ones(rank))
    origin = _numbers(fields, ("Offset", "Position", "Origin"), np.zeros(rank))
    directions = _numbers(fields, ("TransformMatrix", "Rotation", "Orientation"), np.eye(rank))
    placement = Placement.of_header(directions * steps[:, None], origin)
    channels = rank if len(values.shape) > rank else None
    return volume(values, steps[::-1].tolist(), placement, fields, channels)


def _numbers(fields: dict[str, str], names: tuple[str, ...], default: Array) -> Array:
    words = next((fields[name].split() for name in names if name in fields), [])
    if len(words) < default.size:
        return default
    return np.array(words[: default.size], float).reshape(default.shape)


def _header(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    with path.open("rb") as file:
        while line := file.readline(2**16):
            key, _, value = line.decode("utf-8-sig", "replace").partition("=")
            fields[key.strip()] = value.strip()
            if key.strip() == "ElementDataFile":
                return fields, file.tell()
    raise InputError("its MetaImage header never ends. The file is truncated or damaged.")


def _values(path: Path, fields: dict[str, str], offset: int) -> Values:
    shape = tuple(int(length) for length in fields["DimSize"].split())[::-1]
    channels = int(fields.get("ElementNumberOfChannels", 1))
    if channels != 1:
        shape += (channels,)
    big = _says(fields, "BinaryDataByteOrderMSB") or _says(fields, "ElementByteOrderMSB")
    dtype = np.dtype((">" if big else "<") + _TYPES[fields["ElementType"].removeprefix("MET_")])
    size = byte_count(shape, dtype)
    if fields.get("BinaryData", "true").lower() != "true":
        raise InputError("its samples are stored as text. Save it as binary MetaImage.")
    data_file = fields["ElementDataFile"]
    if data_file.upper().split()[:1] == ["LIST"] or re.search(r"%\d*d", data_file):
        raise InputError("its slices are separate files, which is not supported. Save it as .mha.")
    if data_file.upper() != "LOCAL":
        path, offset = path.parent / data_file, int(fields.get("HeaderSize", 0))
        if not path.is_file():
            raise InputError(f"its data file {path.name} is missing. Keep the two together.")
        offset = max(path.stat().st_size - size, 0) if offset < 0 else offset
    if not _says(fields, "CompressedData"):
        return raw_array(path, dtype, shape, offset)
    require_bytes(size, path.stat().st_size - offset, deflated=True)
    stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
    data = bytearray(stream.decompress(memoryview(path.read_bytes())[offset:], size + 1))
    require_bytes(size, len(data))
    if not stream.eof:
        raise InputError("its compressed data do not end where they should. The file is damaged.")
    return framed(np.frombuffer(data, np.uint8, size), dtype, shape)


def _says(fields: dict[str, str], key: str) -> bool:
    return fields.get(key, "").lower() in ("true", "1")
