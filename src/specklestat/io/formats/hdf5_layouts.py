"""The layouts of HDF5 files: PICMUS, UFF, zea, our own netCDF files, and plain named datasets."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    CHANNEL_DATA,
    EAGER_BYTES,
    Candidate,
    Values,
    join_complex,
    take_index,
)
from specklestat.io.coordinates import describe_grid, describe_linear_grid
from specklestat.io.formats import uff
from specklestat.io.formats.hdf5 import wrap_dataset
from specklestat.io.formats.variables import list_candidates
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry, find_numbering
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE
from specklestat.scan.units import QUANTITIES

_ZEA_KINDS = {"beamformed_data": "rf", "envelope_data": "envelope", "image": "bmode"}
# Other formats share these file endings. They are recognised by their first bytes.
_OTHERS = {b"CDF": "netCDF 3", b"\x0e\x03\x13\x01": "HDF4", b"    -1": "a structural-dynamics file"}

_OF_VALUES = ("simulated", "processed", "approximate", "focal_depths")
_OF_GRID = (*QUANTITIES, "geometry", "line_offset", "converted", "pixel_aspect")


def read(path: Path) -> list[Candidate]:
    """Return the scans of a known layout, or else every array."""
    _require_hdf5(path)
    with h5py.File(path) as file:
        nodes: dict[str, h5py.HLObject] = {}
        file.visititems(lambda name, node: nodes.update({name: node}))
        arrays = {
            name: wrap_dataset(path, node, name)
            for name, node in nodes.items()
            if isinstance(node, h5py.Dataset) and node.shape is not None
        }
        plain = list_candidates(arrays, frames_last=False)
        if _is_own_file(file):
            return [_describe_own_array(each, file) for each in plain]
        known = [*_read_picmus(arrays), *_read_uff(nodes, arrays), *_read_zea(plain, arrays)]
    if not known:
        return plain
    names = {each.name for each in known}
    others = [replace(each, hidden=True) for each in plain if each.name not in names]
    return [replace(each, preferred=not each.refusal) for each in known] + others


def _require_hdf5(path: Path) -> None:
    if not h5py.is_hdf5(path):
        with path.open("rb") as file:
            start = file.read(8)
        other = next((name for magic, name in _OTHERS.items() if start.startswith(magic)), None)
        known = f" but {other}, which is not supported" if other else ""
        raise InputError(f"it is not HDF5{known}.", "Save the scan as HDF5.")


def _join_parts(arrays: Mapping[str, Values], name: str) -> Values:
    """Return an array, or join its real and imaginary parts unless the latter is all zero."""
    if name in arrays:
        return arrays[name]
    real, imaginary = arrays[f"{name}/real"], arrays[f"{name}/imag"]
    step = 1 + math.prod(real.shape) * real.dtype.itemsize // EAGER_BYTES
    spread = (slice(None, None, step), *[slice(None)] * (len(real.shape) - 1))
    return join_complex(real, imaginary) if np.any(imaginary[spread]) else real


def _read_picmus(arrays: Mapping[str, Values]) -> Iterator[Candidate]:
    for key in arrays:
        if not (key.startswith("US/") and key.endswith("/data/real")):
            continue
        group = key.removesuffix("/data/real")
        name, values = f"{group}/data", _join_parts(arrays, f"{group}/data")
        if f"{group}/scan/x_axis" not in arrays:
            yield Candidate(name, values, refusal=CHANNEL_DATA)
            continue
        z, x = (np.ravel(arrays[f"{group}/scan/{a}_axis"][...]).astype(float) for a in "zx")
        axes = (FRAME, LINE, DEPTH)[-len(values.shape) :]
        yield Candidate(name, values, None, axes, describe_linear_grid(1e3 * z, 1e3 * x))


def _read_class(node: h5py.HLObject) -> str:
    value = np.ravel(node.attrs.get("class", ""))[0]
    return value.decode() if isinstance(value, bytes) else str(value)


def _read_uff(
    nodes: Mapping[str, h5py.HLObject], arrays: Mapping[str, Values]
) -> Iterator[Candidate]:
    for name, node in nodes.items():
        if _read_class(node) == "uff.channel_data":
            yield Candidate(name, np.empty(0), refusal=CHANNEL_DATA)
        elif _read_class(node) == "uff.beamformed_data":
            yield uff.describe_beamformed(name, _join_parts(arrays, f"{name}/data"), arrays)


def _read_zea(plain: list[Candidate], arrays: Mapping[str, Values]) -> Iterator[Candidate]:
    for each in plain:
        *above, product = each.name.removesuffix("/values").split("/")
        if above[-1:] != ["data"]:
            continue
        if product in ("raw_data", "aligned_data"):
            yield replace(each, refusal=CHANNEL_DATA)
        elif product in _ZEA_KINDS and len(each.values.shape) >= 3:
            values, kind = each.values, _ZEA_KINDS[product]
            if values.shape[3:] == (2,) and kind == "rf":
                values, kind = (
                    join_complex(take_index(values, 3, 0), take_index(values, 3, 1)),
                    "iq",
                )
            elif values.shape[3:] == (1,):
                values = take_index(values, 3, 0)
            # The sampling rate belongs to the channel data, and does not describe the image's grid.
            stated = _read_zea_grid(arrays.get("/".join([*above, product, "coordinates"])))
            stated = replace(stated, focal_depths=each.stated.focal_depths)
            yield Candidate(
                each.name, values, kind, DIMS if len(values.shape) == 3 else None, stated
            )


def _read_zea_grid(coordinates: Values | None) -> Acquisition:
    if coordinates is None:
        return Acquisition()
    in_metres = take_index(coordinates, 0, 0) if len(coordinates.shape) == 4 else coordinates
    places = 1e3 * in_metres[...].astype(float)
    return describe_grid(places[..., 0], places[..., 2]) if places.ndim == 3 else Acquisition()


def _is_own_file(file: h5py.File) -> bool:
    """Tell whether a file is a result, or a scan that `save` wrote with its metadata."""
    return "specklestat_version" in file.attrs or {"format_version", "kind"} <= set(file.attrs)


def _describe_own_array(candidate: Candidate, file: h5py.File) -> Candidate:
    """Add the file's metadata to one of its arrays. The maps of a result are refused as scans."""
    is_result = "specklestat_version" in file.attrs
    if is_result and candidate.name not in ("scan", "envelope", "despeckled"):
        return replace(
            candidate, refusal=("holds results, not a scan.", "Open it with sst.load or xarray.")
        )
    axes = tuple(each[0].name.lstrip("/") for each in file[candidate.name].dims if len(each))
    if set(axes) != set(DIMS[-len(candidate.values.shape) :]) or len(axes) < 2:
        return candidate
    own = Acquisition.of(file)
    numbers = {dim: file[dim][:] for dim in axes}
    stated = _describe_crop(own, xr.Dataset(coords=numbers, attrs=own.attrs))
    return replace(candidate, kind=own.kind, axes=axes, stated=stated)


def _describe_crop(own: Acquisition, grid: xr.Dataset) -> Acquisition:
    """Return the metadata of a scan that may have been cropped, renumbered to start from 0."""
    geometry = Geometry.of(grid)
    lines, is_narrowed = geometry.shape[1], geometry.shape[1] < (own.line_count or 0)
    is_thinned = any(find_numbering(grid, dim)[1] > 1 for dim in (DEPTH, LINE))
    if is_thinned or (is_narrowed and geometry.name == "ivus"):
        return Acquisition(**{name: getattr(own, name) for name in _OF_VALUES})
    stated = Acquisition(**{name: getattr(own, name) for name in (*_OF_VALUES, *_OF_GRID)})
    # An assumed value must not appear to be stated by the file.
    if own.origin("sound_speed") == Origin.ASSUMED:
        stated = replace(stated, sound_speed=None)
    if geometry.spacing and find_numbering(grid, DEPTH)[0]:
        stated = replace(stated, start_depth=geometry.start)
    if is_narrowed:
        angle = own.sector_angle and math.degrees((geometry.line_step or 0) * (lines - 1))
        offset = geometry.first_line + (lines - 1) / 2
        stated = replace(stated, line_offset=offset, sector_angle=angle)
    if FRAME in grid.dims and np.any(np.diff(grid[FRAME]) > 1):
        stated = replace(stated, frame_spacing=None, frame_rate=None)
    return stated
