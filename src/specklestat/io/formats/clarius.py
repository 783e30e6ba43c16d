"""Clarius captures: .raw, .raw.lzo, or a .tar of them, with their .yml sidecars."""

import glob
import io
import re
import struct
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    Candidate,
    byte_count,
    complex_of,
    framed,
    per_frame,
    raw_array,
    require_bytes,
    require_room,
)
from specklestat.io.formats import metaimage
from specklestat.io.formats.clarius_sidecar import Sidecar
from specklestat.scan.acquisition import sample_spacing
from specklestat.scan.model import DEPTH, FRAME, LINE

_HEADER_BYTES, _TIME_BYTES = 20, 8
# By the header's id and the bytes in a sample, as in Clarius's own reader.
_STREAMS = {(0, 4): ("iq", "<i2"), (1, 1): ("bmode", "u1"), (2, 2): ("rf", "<i2")}
_PULSED_DOPPLER_ID, _HIGHEST_ID = 3, 16
_PULSED_DOPPLER = "holds pulsed Doppler data, not an image. Use the RF or the IQ of B-mode."
_SIDECARS = (".yml", ".yaml", ".tgc")
_LARGEST_SIDECAR = 2**24
_DOPPLER = (
    "holds a colour Doppler ensemble, in which each line is fired many times, and not an image. "
    "Capture again with colour off, or use the RF stream."
)

_LZOP_MAGIC = b"\x89LZO\x00\r\n\x1a\n"
# Flags of the header: Adler or CRC sums of each block, before and after packing; and two fields.
_PLAIN_SUMS, _PACKED_SUMS, _EXTRA, _FILTER = 0x101, 0x202, 0x40, 0x800
_START = struct.Struct(">9x3H2BI")  # the magic, three versions, the method, the level, the flags
_WORD = 4  # bytes of a length, a sum or any later field
_LARGEST_BLOCK = 64 * 2**20
_GREATEST_RATIO = 300


def read(path: Path) -> list[Candidate]:
    """The stream in a .raw or .raw.lzo file. MetaImage names its data .raw too."""
    for header in path.parent.glob(f"{glob.escape(path.stem)}.*"):
        if header.suffix.lower() == ".mhd":
            return metaimage.read(header)
    texts = {sidecar.name: sidecar.read_bytes() for sidecar in sidecars_of(path)}
    with path.open("rb") as file:
        packed = file.read(len(_LZOP_MAGIC)) == _LZOP_MAGIC
    return [_stream(path.name, _decompress_lzop(path.read_bytes()) if packed else path, texts)]


def sidecars_of(path: Path) -> list[Path]:
    """The sidecars of a stream's own capture or, if none has its name, all that lie beside it."""
    beside = [f for f in sorted(path.parent.iterdir()) if f.suffix.lower() in _SIDECARS]
    beside = [f for f in beside if f.is_file() and f.stat().st_size < _LARGEST_SIDECAR]
    named = any(_stem(f.name) == _stem(path.name) for f in beside)
    return [f for f in beside if not named or _capture(f.name) == _capture(path.name)]


def read_archive(path: Path) -> list[Candidate]:
    """The streams of a .tar, which is read in place."""
    with tarfile.open(path, "r:") as archive:
        members = [
            m
            for m in archive.getmembers()
            if m.isreg() and not m.issparse() and Path(m.name).name[:1] != "."
        ]
        require_room(sum(member.size for member in members))
        contents = {}
        for member in members:
            require_bytes(member.offset_data + member.size, path.stat().st_size)
            contents[Path(member.name).name] = archive.extractfile(member).read()  # type: ignore[union-attr]
    texts = {name: data for name, data in contents.items() if name.lower().endswith(_SIDECARS)}
    return [
        _stream(
            name, _decompress_lzop(data) if data.startswith(_LZOP_MAGIC) else bytearray(data), texts
        )
        for name, data in contents.items()
        if name.lower().endswith((".raw", ".lzo"))
    ]


def _stream(name: str, source: Path | bytearray, texts: dict[str, bytes]) -> Candidate:
    """Named by its kind alone, because the names in an archive hold the date of the scan."""
    data = (
        np.memmap(source, np.uint8, "r")
        if isinstance(source, Path)
        else np.frombuffer(source, np.uint8)
    )
    require_bytes(_HEADER_BYTES, len(data))
    code, frames, lines, samples, width = struct.unpack("<5I", data[:_HEADER_BYTES].tobytes())
    if code > _HIGHEST_ID or width not in (1, 2, 4, 8):
        raise InputError(
            "it has no Clarius header. For a file without a header, give `shape=` and `dtype=`."
        )
    if (code, width) not in _STREAMS:
        unknown = (
            f"holds a Clarius stream that is not supported: id {code}, of {width}-byte samples."
        )
        refusal = _PULSED_DOPPLER if code == _PULSED_DOPPLER_ID else unknown
        return Candidate(f"stream {code}", data, refusal=refusal)
    kind, dtype = _STREAMS[code, width]
    shape = (frames, lines, samples, 2) if kind == "iq" else (frames, lines, samples)
    size = byte_count(shape, dtype) + frames * _TIME_BYTES
    require_bytes(_HEADER_BYTES + size, len(data))
    body = data[_HEADER_BYTES : _HEADER_BYTES + size]
    if isinstance(source, Path):
        values = raw_array(source, dtype, shape, _HEADER_BYTES, _TIME_BYTES)
    else:
        values = framed(body, dtype, shape, _TIME_BYTES)
    if kind == "iq":
        values = per_frame(values, lambda frame: complex_of(frame[..., 0], frame[..., 1])[...])
    times = body.reshape(frames, -1)[:, :_TIME_BYTES].copy().view("<u8").ravel()
    label = "env" if kind == "bmode" else kind
    stream = Candidate(label, values, kind, (FRAME, LINE, DEPTH), preferred=kind == "rf")
    return _described(stream, name, (lines, samples, width), times, texts)


def _described(
    stream: Candidate, name: str, size: tuple[int, int, int], times: Array, texts: dict[str, bytes]
) -> Candidate:
    """The stream with what its sidecars say."""
    decoded = {
        key: io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
        for key, data in texts.items()
    }
    sidecars = {key: Sidecar(text) for key, text in decoded.items() if "samples per line" in text}
    key = _matching(name, size, sidecars)
    if key is None:
        return stream
    sidecar, stated = sidecars[key], sidecars[key].stated
    if sidecar.is_pulsed_doppler:
        return replace(stream, refusal=_PULSED_DOPPLER)
    if sidecar.is_ensemble:
        return replace(stream, refusal=_DOPPLER)
    related = [other for other in decoded if other != key and _capture(other) == _capture(key)]
    views = [sidecars[other] for other in related if other in sidecars]
    views = [view for view in views if view.size[2] == 1]  # of 8 bits: the grey picture
    if len(views) == 1:
        stated = replace(stated, full_view=tuple(sidecar.place_in(views[0]) or ()))
    if not stated.fs:
        return replace(stream, stated=stated)
    step = sample_spacing(stated.fs, stated.sound_speed)
    depths = (stated.start_depth or 0) + step * np.arange(size[1])
    curves = "".join(decoded[other] for other in related if other not in sidecars)
    return replace(stream, stated=stated, gain=sidecar.gains(depths, times, curves))


def _matching(name: str, size: tuple[int, int, int], sidecars: dict[str, Sidecar]) -> str | None:
    """The sidecar of the same name or, if they were renamed, the only one of the same size."""
    fitting = [key for key, sidecar in sidecars.items() if sidecar.size == size]
    namesakes = [key for key in sidecars if _stem(key) == _stem(name)]
    if matches := [key for key in namesakes if key in fitting]:
        return matches[0]
    if len({sidecars[key].text for key in fitting}) > 1:
        raise InputError(
            f"several sidecars could describe it. Name the right one {_stem(name)}.yml."
        )
    if namesakes and not fitting:
        raise InputError("its sidecar describes a capture of another size. Pair it with its own.")
    return fitting[0] if fitting else None


def _stem(name: str) -> str:
    return re.sub(r"(\.(raw|lzo|yml|yaml|tgc))+$", "", name.lower())


def _capture(name: str) -> str:
    return re.sub(r"_?(rf|iq|env)$", "", _stem(name))


def _decompress_lzop(data: bytes) -> bytearray:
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
