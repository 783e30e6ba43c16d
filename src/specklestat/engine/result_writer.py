"""Writing the result of a recording frame by frame, so that it is never all in memory."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import h5netcdf
import h5py
import numpy as np

from specklestat.core.arrays import Array
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frames import REASON, Frames
from specklestat.engine.runner import Outcome
from specklestat.io.results import reserve_room, write_result
from specklestat.scan.model import FRAME

_PACKED: dict[str, object] = {"zlib": True, "complevel": 1}  # Masks shrink a hundredfold.


def streamed(frames: Frames, analysis: Analysis, path: Path) -> Iterator[Outcome[Fields]]:
    """Yield every frame's outcome and write it. At the end, `path` holds the whole result."""
    reasons = []
    for outcome in frames.outcomes(analysis):
        reasons.append(outcome.reason)
        if outcome.found is not None and not frames.stacked:
            write_result(frames.dataset(analysis, outcome.found), path)
        elif outcome.found is not None:
            if not path.exists():
                _create(frames, analysis, outcome.found, path)
            _write(path, outcome.found, outcome.frame.position)
        yield outcome
    if frames.stacked:
        _write(path, {REASON: np.array(reasons, object)}, slice(None))


def _create(frames: Frames, analysis: Analysis, first: Fields, path: Path) -> None:
    """Create a file with room for every frame. A frame that is never written reads as missing."""
    count = len(frames)
    stacks = {name: np.broadcast_to(each, (count, *np.shape(each))) for name, each in first.items()}
    whole = frames.dataset(analysis, stacks, np.full(count, ""))
    chunks = {
        name: {"chunksizes": (1, *each.shape[1:])} | (_PACKED if each.dtype.kind in "bu" else {})
        for name, each in whole.items()
        if each.ndim > 1
    }
    write_result(whole.isel({FRAME: slice(0)}), path, unlimited_dims=[FRAME], encoding=chunks)
    with h5netcdf.File(path, "a") as file:
        file.resize_dimension(FRAME, len(frames))
    along = {str(n): c.values for n, c in whole.coords.items() if FRAME in c.dims and n != REASON}
    _write(path, along, slice(None))


def _write(path: Path, fields: Mapping[str, Array], frames: int | slice) -> None:
    reserve_room(path, map(np.asarray, fields.values()))
    with h5py.File(path, "a") as file:  # h5netcdf would inspect every variable each time.
        for name, field in fields.items():
            file[name][frames] = np.asarray(field, file[name].dtype)
