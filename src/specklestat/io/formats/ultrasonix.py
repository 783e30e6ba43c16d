"""Ultrasonix (Analogic Sonix) .rf, .bpr and .b8 files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate, count_bytes, read_raw_array, require_bytes
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE

_HEADER_BYTES = 76
_TAG_BYTES = 4  # Software older than version 6.0 writes a tag before every frame.
# The header's first number gives the kind of signal, the data type and the axes.
_IMAGES = {
    16: ("rf", "<i2", (FRAME, LINE, DEPTH)),
    2: ("bmode", "u1", (FRAME, LINE, DEPTH)),
    4: ("bmode", "u1", (FRAME, DEPTH, LINE)),
}
_OTHERS = {
    128: "pulsed Doppler data",
    512: "a colour Doppler ensemble",
    2097152: "M-mode data",
    4194304: "channel data",
}
# The probe's id gives the length of its array and its radius, in mm.
_PROBES = {2: (128 * 0.3, None), 10: (128 * 0.468, 60.738)}


def read(path: Path) -> list[Candidate]:
    """Read the frames of an image file."""
    size = path.stat().st_size
    require_bytes(_HEADER_BYTES, size)
    header = np.fromfile(path, "<i4", _HEADER_BYTES // 4).tolist()
    code, frames, width, height = header[:4]
    if code in _OTHERS:
        raise InputError(f"it holds {_OTHERS[code]}, not an image.", "Export B-mode RF (.rf).")
    if code not in _IMAGES:
        raise InputError(
            "it does not start with an Ultrasonix image header.",
            "For a file without a header, give `shape=` and `dtype=`.",
        )
    kind, dtype, axes = _IMAGES[code]
    shape = (frames, width, height) if axes[1] == LINE else (frames, height, width)
    spare = size - _HEADER_BYTES - count_bytes(shape, dtype)
    if spare > 0 and spare != frames * _TAG_BYTES:
        raise InputError(
            f"its size differs from its header's by {spare:,} bytes. It is truncated or damaged."
        )
    values = read_raw_array(path, dtype, shape, _HEADER_BYTES, _TAG_BYTES if spare > 0 else 0)
    if axes[1] == DEPTH:
        stated = Acquisition(geometry="linear", converted=True)
    else:
        stated = _read_settings(header, kind)
    return [Candidate("frames", values, kind, axes, stated)]


def _read_settings(header: list[int], kind: str) -> Acquisition:
    probe, _, fs, frame_rate, line_density = header[13:18]
    stated = Acquisition(frame_rate=frame_rate, fs=fs if kind == "rf" else None)
    if probe not in _PROBES:
        return stated
    length, radius = _PROBES[probe]
    pitch = length / line_density if line_density > 0 else None
    return replace(
        stated, pitch=pitch, probe_radius=radius, geometry="convex" if radius else "linear"
    )
