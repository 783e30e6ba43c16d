"""Stacks of frames that are read or computed one frame at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from specklestat.compiled import Array
from specklestat.scan.model import DEPTH, DIMS, frame_count
from specklestat.threads import run_each


class _Frames(BackendArray):
    def __init__(self, frame: Callable[[int], Array], count: int) -> None:
        first = frame(0)
        self.shape, self.dtype = (count, *first.shape), first.dtype
        self.frame = lambda position: frame(position) if position else first.copy()

    def __getitem__(self, key: Any) -> Array:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._part)

    def _part(self, key: tuple[Any, ...]) -> Array:
        positions = range(self.shape[0])[key[0]]
        if isinstance(positions, int):
            return self.frame(positions)[key[1:]]
        shape = np.broadcast_to(0, self.shape)[key].shape
        part = np.empty(shape, self.dtype)

        def fill(target: int) -> None:
            part[target] = self.frame(positions[target])[key[1:]]

        run_each(fill, range(len(positions)))
        return part


def lazy_stack(frame: Callable[[int], Array], count: int) -> xr.Variable:
    """A stack that calls ``frame(position)`` only for the frames that are used."""
    return xr.Variable(DIMS, indexing.LazilyIndexedArray(_Frames(frame, count)))


def transform_frames(scan: xr.DataArray, transform: Callable[[Array], Array]) -> xr.DataArray:
    """A scan each frame of which is `transform` of the original's, perhaps with other rows.

    A stack that is not in memory stays so.
    """
    return transform_each(scan, lambda frame, _: transform(frame))


def transform_each(scan: xr.DataArray, transform: Callable[[Array, int], Array]) -> xr.DataArray:
    """`transform_frames`, for a transform that is also told the frame's position."""
    if scan.chunks is not None:
        values = xr.Variable(
            scan.dims, dask_fields(scan, lambda *given: {"": transform(*given)})[""]
        )
    elif scan.ndim == 2:
        values = xr.Variable(scan.dims, transform(scan.values, 0))
    else:
        values = lazy_stack(lambda at: transform(scan.variable[at].values, at), frame_count(scan))
        values = values.load() if scan.variable._in_memory else values
    if values.shape == scan.shape:
        return scan.copy(deep=False, data=values._data)
    coords = {**scan.drop_vars(DEPTH).coords, DEPTH: np.arange(values.shape[-2])}
    return xr.DataArray(values, coords).assign_attrs(scan.attrs)


def dask_fields(
    scan: xr.DataArray, analyse: Callable[[Array, int], dict[str, Any]]
) -> dict[str, Any]:
    """The fields of each frame of a Dask-backed scan as Dask arrays, with nothing computed.

    Their names and types come from a trial on made-up speckle. One that a frame lacks is missing.
    """
    import dask
    import dask.array as da

    rng, shape = np.random.default_rng(0), scan.shape[-2:]
    is_rf = scan.attrs.get("kind") == "rf"
    trial = np.ceil(rng.normal(64, 10, shape) if is_rf else rng.rayleigh(20, shape))
    layout = {
        name: np.asarray(field) for name, field in analyse(trial.astype(scan.dtype), 0).items()
    }
    wide = scan.dtype.itemsize > 4 + 4 * (scan.dtype.kind == "c")  # then float32 may be too narrow
    kinds = {
        n: (f.shape, np.dtype(float) if wide and f.dtype.kind == "f" else f.dtype)
        for n, f in layout.items()
    }

    def complete(block: Array, position: int) -> dict[str, Array]:
        fields = analyse(block.reshape(block.shape[-2:]), position)
        return {
            n: np.asarray(fields[n], kind[1]) if n in fields else blank(*kind)
            for n, kind in kinds.items()
        }

    blocks = scan.data.rechunk((1, -1, -1)[-scan.ndim :]).to_delayed().ravel()
    task = dask.delayed(complete)
    frames = [task(block, position) for position, block in enumerate(blocks)]
    stacks = {
        n: da.stack([da.from_delayed(frame[n], *kind) for frame in frames])
        for n, kind in kinds.items()
    }
    return stacks if scan.ndim == 3 else {name: stack[0] for name, stack in stacks.items()}


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array of missing values: NaN, or zero where the type has none."""
    return np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
