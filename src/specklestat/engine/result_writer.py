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

# Compression makes masks a hundred times smaller.
_PACKED: dict[str, object] = {"zlib": True, "complevel": 1}
_BLOCK_BYTES = 2**23  # Each write has a fixed cost, so small frames are written in blocks.


def stream_results(frames: Frames, analysis: Analysis, path: Path) -> Iterator[Outcome[Fields]]:
    """Yield every frame's outcome and write it. At the end, `path` holds the whole result."""
    reasons = []
    waiting: dict[int, Fields] = {}  # consecutive frames, by their positions
    for outcome in frames.outcomes(analysis):
        reasons.append(outcome.reason)
        if outcome.found is not None and not frames.stacked:
            write_result(frames.dataset(analysis, outcome.found), path)
        elif outcome.found is not None:
            if not path.exists():
                _create(frames, analysis, outcome.found, path)
            waiting[outcome.frame.position] = outcome.found
        size = sum(np.asarray(field).nbytes for field in (outcome.found or {}).values())
        if outcome.found is None or len(waiting) * size >= _BLOCK_BYTES:
            _flush(path, waiting)
        yield outcome
    if frames.stacked:
        _flush(path, waiting)
        _write(path, {REASON: np.array(reasons, object)}, slice(None))


def _flush(path: Path, waiting: dict[int, Fields]) -> None:
    """Write consecutive frames as one block, and forget them."""
    if waiting:
        first, block = min(waiting), list(waiting.values())
        stacks = {name: np.array([fields[name] for fields in block]) for name in block[0]}
        _write(path, stacks, slice(first, first + len(block)))
        waiting.clear()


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


def _write(path: Path, fields: Mapping[str, Array], frames: slice) -> None:
    reserve_room(path, map(np.asarray, fields.values()))
    with h5py.File(path, "a") as file:  # h5netcdf would inspect every variable each time.
        for name, field in fields.items():
            file[name][frames] = np.asarray(field, file[name].dtype)
