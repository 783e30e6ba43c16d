"""Checking a version 5 MAT-file's structure, which SciPy trusts and can crash on."""

import io
import math
import struct
import zlib
from typing import IO

from specklestat.errors import InputError
from specklestat.io.contents import require_bytes, require_room

HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE, _LAST_PLAIN_CLASS, _COMPLEX = 5, 15, 0x800
_DEEPEST = 32
_DAMAGED = "its variables are damaged. Copy or export it again."


def checked(file: IO[bytes], order: str, size: int) -> list[IO[bytes]]:
    """Streams that are safe to load: the file itself, or each of its variables unpacked."""
    file.seek(0)
    header, unpacked, total = file.read(HEADER_BYTES), [], 0
    position, elements = HEADER_BYTES, []
    while position + 8 <= size:
        file.seek(position)
        kind, length = struct.unpack(order + "II", file.read(8))
        require_bytes(position + 8 + length, size)
        elements.append((kind, position, length))
        position += 8 + length
    if all(kind != _COMPRESSED for kind, *_ in elements):
        _check_elements(file, order, HEADER_BYTES, position, 0)
        return [file]
    for kind, position, length in elements:
        file.seek(position)
        data = file.read(8 + length)
        if kind == _COMPRESSED:
            promised = (
                8 + struct.unpack(order + "II", zlib.decompressobj().decompress(data[8:4104], 8))[1]
            )
            require_room(total := total + promised)
            stream = zlib.decompressobj()
            data = stream.decompress(memoryview(data)[8:], promised + 8)
            require_bytes(promised, len(data))
        unpacked.append(io.BytesIO(header + data))
        _check_elements(unpacked[-1], order, HEADER_BYTES, HEADER_BYTES + len(data), 0)
    return list(unpacked)


def _tags(file: IO[bytes], order: str, start: int, stop: int) -> list[tuple[int, int, int]]:
    """The type, start and length of the data of each element."""
    found = []
    while start + 8 <= stop:
        file.seek(start)
        kind, length = struct.unpack(order + "II", file.read(8))
        small = kind >> 16
        found.append((kind & 0xFFFF, start + 4, small) if small else (kind, start + 8, length))
        if found[-1][0] not in {*_DATA_TYPES, _MATRIX} or small > 4 or sum(found[-1][1:]) > stop:
            raise InputError(_DAMAGED)
        start += 8 if small else 8 + -(-length // 8) * 8
    return found


def _check_elements(file: IO[bytes], order: str, start: int, stop: int, depth: int) -> None:
    for kind, begin, length in _tags(file, order, start, stop):
        if kind == _MATRIX and length:
            _check_matrix(file, order, begin, begin + length, depth)


def _check_matrix(file: IO[bytes], order: str, start: int, stop: int, depth: int) -> None:
    parts = _tags(file, order, start, stop)
    if depth > _DEEPEST or len(parts) < 3 or parts[0][2] != 8:
        raise InputError(_DAMAGED)
    file.seek(parts[0][1])
    flags = struct.unpack(order + "I", file.read(4))[0]
    kind = flags & 0xFF
    if kind <= _LAST_PLAIN_CLASS:
        file.seek(parts[1][1])
        shape = struct.unpack(f"{order}{parts[1][2] // 4}I", file.read(parts[1][2] // 4 * 4))
        arrays = 1 + bool(flags & _COMPLEX) + 2 * (kind == _SPARSE)
        data = [part[0] for part in parts[3:]]
        malformed = kind > 3 and (len(data) != arrays or _MATRIX in data)
        if malformed or len(shape) < 2 or (kind != _SPARSE and math.prod(shape) > stop - start):
            raise InputError(_DAMAGED)
    _check_elements(file, order, start, stop, depth + 1)
