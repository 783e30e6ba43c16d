"""Scans in netCDF files that specklestat wrote."""

import math
from dataclasses import replace

import h5py
import numpy as np
import xarray as xr

from specklestat.io.contents import Candidate
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry, numbering
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE
from specklestat.scan.units import QUANTITIES

_OF_VALUES = ("simulated", "processed", "approximate", "focal_depths")
_OF_GRID = (*QUANTITIES, "geometry", "line_offset", "converted", "pixel_aspect")


def is_own(file: h5py.File) -> bool:
    """Whether a file is a result, or a scan that `save` wrote with its facts."""
    return "specklestat_version" in file.attrs or {"format_version", "kind"} <= set(file.attrs)


def described(candidate: Candidate, file: h5py.File) -> Candidate:
    """An array of such a file, with the file's facts. A result's maps are no scans."""
    is_result = "specklestat_version" in file.attrs
    if is_result and candidate.name not in ("scan", "envelope", "despeckled"):
        return replace(
            candidate, refusal="holds results, not a scan. Open it with sst.load or xarray."
        )
    axes = tuple(each[0].name.lstrip("/") for each in file[candidate.name].dims if len(each))
    if set(axes) != set(DIMS[-len(candidate.values.shape) :]) or len(axes) < 2:
        return candidate
    own = Acquisition.of(file)
    numbers = {dim: file[dim][:] for dim in axes}
    stated = _of_part(own, xr.Dataset(coords=numbers, attrs=own.attrs))
    return replace(candidate, kind=own.kind, axes=axes, stated=stated)


def _of_part(own: Acquisition, grid: xr.Dataset) -> Acquisition:
    """The facts of a scan that may be a crop. It is read as a whole one, numbered from 0."""
    geometry = Geometry.of(grid)
    lines, is_narrowed = geometry.shape[1], geometry.shape[1] < (own.line_count or 0)
    is_thinned = any(numbering(grid, dim)[1] > 1 for dim in (DEPTH, LINE))
    if is_thinned or (is_narrowed and geometry.name == "ivus"):
        return Acquisition(**{name: getattr(own, name) for name in _OF_VALUES})
    stated = Acquisition(**{name: getattr(own, name) for name in (*_OF_VALUES, *_OF_GRID)})
    if own.origin("sound_speed") == Origin.ASSUMED:  # and it must not pass for stated
        stated = replace(stated, sound_speed=None)
    if geometry.spacing and numbering(grid, DEPTH)[0]:
        stated = replace(stated, start_depth=geometry.start)
    if is_narrowed:
        angle = own.sector_angle and math.degrees((geometry.line_step or 0) * (lines - 1))
        offset = geometry.first_line + (lines - 1) / 2
        stated = replace(stated, line_offset=offset, sector_angle=angle)
    if FRAME in grid.dims and np.any(np.diff(grid[FRAME]) > 1):
        stated = replace(stated, frame_spacing=None, frame_rate=None)
    return stated
