"""Stacks of frames that are read or computed one frame at a time."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from xarray.backends import BackendArray
from xarray.core import indexing  # xarray's guide to writing a backend uses this module.

from specklestat.core.arrays import Array
from specklestat.core.threads import run_each, run_spans
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, DIMS, count_frames

Layout = Mapping[str, tuple[tuple[int, ...], np.dtype[Any]]]  # each field's shape and type
# A lazy stack is marked in its encoding, which survives slicing but not arithmetic.
_LAZY = {"source": "frame by frame"}
_FILLED_AT_ONCE = 2**22  # values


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


def stack_lazily(frame: Callable[[int], Array], count: int) -> xr.Variable:
    """Return a stack that calls ``frame(position)`` only for the frames that are accessed."""
    return xr.Variable(DIMS, indexing.LazilyIndexedArray(_Frames(frame, count)), encoding=_LAZY)


def transform_frames(scan: xr.DataArray, transform: Callable[[Array], Array]) -> xr.DataArray:
    """Apply `transform` to each frame of a scan. It may change the number of rows.

    A stack that is not yet in memory is transformed lazily.
    """
    if scan.chunks is not None:
        # A trial gives the shape and type of the result without computing anything of the scan.
        trial = transform(_make_trial_frame(scan))
        layout = {"": (trial.shape, widen_dtype(trial.dtype, scan.dtype))}
        stack = compute_with_dask(scan, lambda frame, _: {"": transform(frame)}, layout)[""]
        values = xr.Variable(scan.dims, stack)
    elif scan.ndim == 2:
        values = xr.Variable(scan.dims, transform(scan.values))
    else:
        values = stack_lazily(lambda at: transform(scan.variable[at].values), count_frames(scan))
        if scan.encoding != _LAZY:
            values = xr.Variable(DIMS, values.values)
    coords: Mapping[Any, xr.DataArray] = scan.coords
    if values.shape != scan.shape:
        coords = {name: each for name, each in coords.items() if DEPTH not in each.dims}
        coords[DEPTH] = xr.DataArray(np.arange(values.shape[-2]), dims=DEPTH)
    result = xr.DataArray(values, coords, name=scan.name, attrs=scan.attrs)
    result.encoding = values.encoding
    return result


def _make_trial_frame(scan: xr.DataArray) -> Array:
    rng, shape = np.random.default_rng(0), scan.shape[-2:]
    is_rf = Acquisition.of(scan).kind == "rf"
    return np.ceil(rng.normal(64, 10, shape) if is_rf else rng.rayleigh(20, shape)).astype(
        scan.dtype
    )


def widen_dtype(result: np.dtype[Any], scan: np.dtype[Any]) -> np.dtype[Any]:
    """Widen a result's type to double precision if the scan has it, as its scale may need it."""
    is_double = scan.itemsize > (8 if scan.kind == "c" else 4)
    return np.dtype(float) if is_double and result.kind == "f" else result


def compute_with_dask(
    scan: xr.DataArray, analyse: Callable[[Array, int], Mapping[str, ArrayLike]], layout: Layout
) -> dict[str, Array]:
    """Return the results for each frame of a Dask-backed scan as uncomputed Dask arrays.

    `analyse` takes a frame's values and its position. A field that it does not return is filled
    with missing values.
    """
    import dask
    import dask.array as da

    def complete(block: Array, position: int) -> dict[str, Array]:
        fields = analyse(block.reshape(block.shape[-2:]), position)
        return {
            name: np.asarray(fields[name], dtype) if name in fields else blank(shape, dtype)
            for name, (shape, dtype) in layout.items()
        }

    blocks = scan.data.rechunk((1, -1, -1)[-scan.ndim :]).to_delayed().ravel()
    task = dask.delayed(complete)
    frames = [task(block, position) for position, block in enumerate(blocks)]
    stacks = {
        name: da.stack([da.from_delayed(frame[name], *form) for frame in frames])
        for name, form in layout.items()
    }
    return stacks if scan.ndim == 3 else {name: stack[0] for name, stack in stacks.items()}


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an array of missing values: NaN for floats, and zero for other types."""
    flat, missing = np.empty(math.prod(shape), dtype), np.nan if dtype.kind == "f" else 0
    # Filling is parallel, because it can take a third of the time of a long recording's analysis.
    run_spans(lambda start, stop: flat[start:stop].fill(missing), flat.size, _FILLED_AT_ONCE)
    return flat.reshape(shape)
