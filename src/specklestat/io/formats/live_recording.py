"""The .frames files in which a live stream is recorded.

A file holds a signature line, one line of JSON, and then records of equal size. Each record is a
time in seconds, as a little-endian float64, followed by one frame laid out (depth, line). Nothing
is ever rewritten, so a file that a crash cut short holds every record that was complete.
"""

import json
import os
import struct
import time
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate, count_bytes, read_raw_array
from specklestat.io.coordinates import measure_frame_rate
from specklestat.io.results import require_version
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.model import DIMS
from specklestat.scan.units import QUANTITIES

_SIGNATURE = b"specklestat frames\n"
_VERSION = 1
_TIME = struct.Struct("<d")
_LONGEST_HEADER = 2**16
_SYNC_INTERVAL = 1.0  # In seconds. A power cut loses no more than this.
_FACTS = ("kind", "geometry", *QUANTITIES, "line_offset", "converted", "pixel_aspect")
_FACTS += ("simulated", "processed", "approximate")


class FrameWriter:
    """Appends frames of one size and type to a new file."""

    def __init__(self, path: Path, first: Array, known: Acquisition) -> None:
        self._dtype = first.dtype.newbyteorder("<")
        # A guess is left out, so that it is not later taken for a statement.
        unsure = Origin.GUESSED, Origin.ASSUMED
        facts = {name: getattr(known, name) for name in _FACTS if known.origin(name) not in unsure}
        header = {
            "format_version": _VERSION,
            "shape": first.shape,
            "dtype": self._dtype.str,
            "facts": {name: value for name, value in facts.items() if value is not None},
        }
        self._file, self._synced = path.open("xb"), time.monotonic()
        self._file.write(_SIGNATURE + json.dumps(header, default=float).encode() + b"\n")

    def append(self, seconds: float, frame: Array) -> None:
        """Write one frame, and hand it to the operating system at once."""
        self._file.write(_TIME.pack(seconds))
        self._file.write(np.ascontiguousarray(frame, self._dtype).view(np.uint8).data)
        self._file.flush()
        if time.monotonic() > self._synced + _SYNC_INTERVAL:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        """Close the file. It needs no other ending."""
        self._file.close()


def read(path: Path) -> list[Candidate]:
    """Read the complete frames of a recording, with their times."""
    with path.open("rb", buffering=0) as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise InputError("it is not a recording of specklestat live.")
        header, start = json.loads(file.readline(_LONGEST_HEADER)), file.tell()
        require_version(header.get("format_version"), _VERSION, "recording")
        shape, dtype = tuple(header["shape"]), np.dtype(header["dtype"])
        if len(shape) != 2 or dtype.kind not in "biufc":
            raise InputError("its header describes no images. The file is corrupt.")
        record, end = _TIME.size + count_bytes(shape, dtype), path.stat().st_size
        times: list[float] = []
        for offset in range(start, end - record + 1, record):
            file.seek(offset)
            times += _TIME.unpack(file.read(_TIME.size))
    if not times:
        raise InputError("it holds no complete frame.")
    facts = {name: value for name, value in header["facts"].items() if name in _FACTS}
    timing = {}
    if np.isfinite(times).all():
        timing["time_s"] = np.subtract(times, times[0])
        facts["frame_rate"] = measure_frame_rate(timing["time_s"])
    values = read_raw_array(path, dtype, (len(times), *shape), start, _TIME.size)
    kind = facts.pop("kind", None)
    return [Candidate("frames", values, kind, DIMS, Acquisition(**facts), timing=timing)]
