"""Writing the result of a recording frame by frame, so that it is never all in memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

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
# Opening the file and each write have fixed costs, so frames wait until they fill a block. Small
# fields are then stacked for one write, while large ones are not worth copying.
_BLOCK_BYTES, _LARGE_FIELD_BYTES = 2**25, 2**18


class _Part(NamedTuple):
    """The values of one variable in some frames."""

    name: str
    frames: int | slice
    values: Array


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
        _write(path, [_Part(REASON, slice(None), np.array(reasons, object))])


def _flush(path: Path, waiting: dict[int, Fields]) -> None:
    """Write consecutive frames as one block, and forget them."""
    if not waiting:
        return
    first, parts = min(waiting), []
    for name, field in waiting[first].items():
        if np.asarray(field).nbytes >= _LARGE_FIELD_BYTES:
            parts += [_Part(name, position, own[name]) for position, own in waiting.items()]
        else:
            stack = np.array([own[name] for own in waiting.values()])
            parts.append(_Part(name, slice(first, first + len(waiting)), stack))
    _write(path, parts)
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
    _write(path, [_Part(name, slice(None), values) for name, values in along.items()])


def _write(path: Path, parts: Sequence[_Part]) -> None:
    reserve_room(path, (part.values for part in parts))
    # h5netcdf would inspect every variable each time, and a cache would copy every whole chunk.
    with h5py.File(path, "a", rdcc_nbytes=0) as file:
        variables = {name: file[name] for name in {part.name for part in parts}}
        for name, frames, values in parts:
            variables[name][frames] = np.asarray(values, variables[name].dtype)
