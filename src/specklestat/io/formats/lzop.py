"""The lzop container, in which Clarius compresses its captures."""

import io
import struct

from specklestat.core.errors import InputError
from specklestat.io.contents import require_bytes, require_room

MAGIC = b"\x89LZO\x00\r\n\x1a\n"
# Flags of the header: Adler or CRC sums of each block, before and after packing; and two fields.
_PLAIN_SUMS, _PACKED_SUMS, _EXTRA, _FILTER = 0x101, 0x202, 0x40, 0x800
_START = struct.Struct(">9x3H2BI")  # the magic, three versions, the method, the level, the flags
_WORD = 4  # bytes of a length, a sum or any later field
_LARGEST_BLOCK = 64 * 2**20
_GREATEST_RATIO = 300


def unpacked(data: bytes) -> bytearray:
    """The contents of an lzop file. Checksums are skipped, as Clarius writes none."""
    from lzallright import LZOCompressor

    stream = io.BytesIO(data)

    def take(count: int) -> bytes:
        require_bytes(stream.tell() + count, len(data))
        return stream.read(count)

    def number() -> int:
        return int.from_bytes(take(_WORD), "big")

    flags = _START.unpack(take(_START.size))[-1]
    if flags & _FILTER:
        take(_WORD)
    take(3 * _WORD)  # the file's mode, and its time in two parts
    take(take(1)[0] + _WORD)  # its name, and the header's sum
    if flags & _EXTRA:
        take(number() + _WORD)
    out = bytearray()
    while plain := number():
        packed = number()
        if not packed <= plain <= min(_LARGEST_BLOCK, _GREATEST_RATIO * packed):
            raise InputError("its compressed blocks are damaged. Copy or export it again.")
        require_room(len(out) + plain)
        sums = _PLAIN_SUMS | _PACKED_SUMS if packed < plain else _PLAIN_SUMS
        take(_WORD * (flags & sums).bit_count())
        block = take(packed)
        block = block if packed == plain else LZOCompressor.decompress(block, plain)
        require_bytes(plain, len(block))
        out += block
    return out
