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
    count_bytes,
    join_complex,
    map_frames,
    read_raw_array,
    require_bytes,
    require_room,
    view_frames,
)
from specklestat.io.formats import metaimage
from specklestat.io.formats.clarius_sidecar import Sidecar
from specklestat.scan.acquisition import sample_spacing
from specklestat.scan.model import DEPTH, FRAME, LINE

_HEADER_BYTES, _TIME_BYTES = 20, 8
# The key is the header's id and the bytes per sample, as in Clarius's own reader.
_STREAMS = {(0, 4): ("iq", "<i2"), (1, 1): ("bmode", "u1"), (2, 2): ("rf", "<i2")}
_PULSED_DOPPLER_ID, _HIGHEST_ID = 3, 16
_PULSED_DOPPLER = "holds pulsed Doppler data, not an image.", "Use the RF or the IQ of B-mode."
_SIDECARS = (".yml", ".yaml", ".tgc")
_LARGEST_SIDECAR = 2**24
_DOPPLER = (
    "holds a colour Doppler ensemble, in which each line is fired many times, and not an image.",
    "Capture again with colour off.",
    "Use the RF stream.",
)

_LZOP_MAGIC = b"\x89LZO\x00\r\n\x1a\n"
# These flags of an lzop header announce checksums of each block, before and after compression, and
# two optional fields.
_PLAIN_SUMS, _PACKED_SUMS, _EXTRA, _FILTER = 0x101, 0x202, 0x40, 0x800
# It holds the magic, three versions, the method, the level and the flags.
_START = struct.Struct(">9x3H2BI")
_WORD = 4  # A length, a checksum or any later field has this many bytes.
_LARGEST_BLOCK = 64 * 2**20
_GREATEST_RATIO = 300


def read(path: Path) -> list[Candidate]:
    """Read the stream in a .raw or .raw.lzo file, unless it is the data file of a MetaImage."""
    for header in path.parent.glob(f"{glob.escape(path.stem)}.*"):
        if header.suffix.lower() == ".mhd":
            return metaimage.read(header)
    texts = {sidecar.name: sidecar.read_bytes() for sidecar in list_sidecars(path)}
    with path.open("rb") as file:
        packed = file.read(len(_LZOP_MAGIC)) == _LZOP_MAGIC
    return [
        _parse_stream(path.name, _decompress_lzop(path.read_bytes()) if packed else path, texts)
    ]


def list_sidecars(path: Path) -> list[Path]:
    """List the sidecars of a stream's capture or, if none has its name, all those in its folder."""
    beside = [f for f in sorted(path.parent.iterdir()) if f.suffix.lower() in _SIDECARS]
    beside = [f for f in beside if f.is_file() and f.stat().st_size < _LARGEST_SIDECAR]
    named = any(_strip_endings(f.name) == _strip_endings(path.name) for f in beside)
    return [f for f in beside if not named or _name_capture(f.name) == _name_capture(path.name)]


def read_archive(path: Path) -> list[Candidate]:
    """Read the streams of a .tar archive without extracting it to disk."""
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
        _parse_stream(
            name, _decompress_lzop(data) if data.startswith(_LZOP_MAGIC) else bytearray(data), texts
        )
        for name, data in contents.items()
        if name.lower().endswith((".raw", ".lzo"))
    ]


def _parse_stream(name: str, source: Path | bytearray, texts: dict[str, bytes]) -> Candidate:
    """Parse one stream. It is named by its kind, because the file's name holds the scan's date."""
    data = (
        np.memmap(source, np.uint8, "r")
        if isinstance(source, Path)
        else np.frombuffer(source, np.uint8)
    )
    require_bytes(_HEADER_BYTES, len(data))
    code, frames, lines, samples, width = struct.unpack("<5I", data[:_HEADER_BYTES].tobytes())
    if code > _HIGHEST_ID or width not in (1, 2, 4, 8):
        raise InputError(
            "it has no Clarius header.", "For a file without a header, give `shape=` and `dtype=`."
        )
    if (code, width) not in _STREAMS:
        unknown = (
            f"holds a Clarius stream that is not supported: id {code}, of {width}-byte samples."
        )
        refusal = _PULSED_DOPPLER if code == _PULSED_DOPPLER_ID else (unknown,)
        return Candidate(f"stream {code}", data, refusal=refusal)
    kind, dtype = _STREAMS[code, width]
    shape = (frames, lines, samples, 2) if kind == "iq" else (frames, lines, samples)
    size = count_bytes(shape, dtype) + frames * _TIME_BYTES
    require_bytes(_HEADER_BYTES + size, len(data))
    body = data[_HEADER_BYTES : _HEADER_BYTES + size]
    if isinstance(source, Path):
        values = read_raw_array(source, dtype, shape, _HEADER_BYTES, _TIME_BYTES)
    else:
        values = view_frames(body, dtype, shape, _TIME_BYTES)
    if kind == "iq":
        values = map_frames(values, lambda frame: join_complex(frame[..., 0], frame[..., 1])[...])
    times = body.reshape(frames, -1)[:, :_TIME_BYTES].copy().view("<u8").ravel()
    label = "env" if kind == "bmode" else kind
    stream = Candidate(label, values, kind, (FRAME, LINE, DEPTH), preferred=kind == "rf")
    return _apply_sidecars(stream, name, (lines, samples, width), times, texts)


def _apply_sidecars(
    stream: Candidate, name: str, size: tuple[int, int, int], times: Array, texts: dict[str, bytes]
) -> Candidate:
    """Add the settings and the gain that a stream's sidecars state."""
    decoded = {
        key: io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
        for key, data in texts.items()
    }
    sidecars = {key: Sidecar(text) for key, text in decoded.items() if "samples per line" in text}
    key = _match_sidecar(name, size, sidecars)
    if key is None:
        return stream
    sidecar, stated = sidecars[key], sidecars[key].stated
    if sidecar.is_pulsed_doppler:
        return replace(stream, refusal=_PULSED_DOPPLER)
    if sidecar.is_ensemble:
        return replace(stream, refusal=_DOPPLER)
    related = [
        other for other in decoded if other != key and _name_capture(other) == _name_capture(key)
    ]
    views = [sidecars[other] for other in related if other in sidecars]
    views = [view for view in views if view.size[2] == 1]  # A stream of 8 bits is the B-mode view.
    if len(views) == 1:
        stated = replace(stated, full_view=tuple(sidecar.place_in(views[0]) or ()))
    if not stated.fs:
        return replace(stream, stated=stated)
    step = sample_spacing(stated.fs, stated.sound_speed)
    depths = (stated.start_depth or 0) + step * np.arange(size[1])
    curves = "".join(decoded[other] for other in related if other not in sidecars)
    return replace(stream, stated=stated, gain=sidecar.gains(depths, times, curves))


def _match_sidecar(
    name: str, size: tuple[int, int, int], sidecars: dict[str, Sidecar]
) -> str | None:
    """Find the sidecar of the same name or, after a renaming, the only one of the same size."""
    fitting = [key for key, sidecar in sidecars.items() if sidecar.size == size]
    namesakes = [key for key in sidecars if _strip_endings(key) == _strip_endings(name)]
    if matches := [key for key in namesakes if key in fitting]:
        return matches[0]
    if len({sidecars[key].text for key in fitting}) > 1:
        raise InputError(
            "several sidecars could describe it.", f"Name the right one {_strip_endings(name)}.yml."
        )
    if namesakes and not fitting:
        raise InputError(
            "its sidecar describes a capture of another size.", "Pair it with its own sidecar."
        )
    return fitting[0] if fitting else None


def _strip_endings(name: str) -> str:
    return re.sub(r"(\.(raw|lzo|yml|yaml|tgc))+$", "", name.lower())


def _name_capture(name: str) -> str:
    return re.sub(r"_?(rf|iq|env)$", "", _strip_endings(name))


def _decompress_lzop(data: bytes) -> bytearray:
    """Decompress an lzop file. Checksums are skipped, as Clarius writes none."""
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
    take(3 * _WORD)  # Skip the file's mode, and its time in two parts.
    take(take(1)[0] + _WORD)  # Skip its name and the header's checksum.
    if flags & _EXTRA:
        take(number() + _WORD)
    out = bytearray()
    while plain := number():
        packed = number()
        if not packed <= plain <= min(_LARGEST_BLOCK, _GREATEST_RATIO * packed):
            raise InputError("its compressed blocks are damaged.", "Copy or export it again.")
        require_room(len(out) + plain)
        sums = _PLAIN_SUMS | _PACKED_SUMS if packed < plain else _PLAIN_SUMS
        take(_WORD * (flags & sums).bit_count())
        block = take(packed)
        block = block if packed == plain else LZOCompressor.decompress(block, plain)
        require_bytes(plain, len(block))
        out += block
    return out
