"""Conversions between sample indices and physical coordinates, for results and users' points."""

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE

_INDICES = {FRAME: "frame number", DEPTH: "sample number along the beam", LINE: "line number"}


def coordinates(scan: xr.DataArray, *, stacked: bool) -> dict[str, xr.Variable]:
    """Build the coordinates of a result on this scan's grid.

    They are the indices and, where the scale is known, physical positions. Unless the result is
    `stacked`, it covers one frame.
    """
    geometry = Geometry.of(scan)
    coords = {
        str(name): each.copy(deep=False)
        for name, each in scan.coords.variables.items()
        if stacked or FRAME not in each.dims
    }
    for dim in _INDICES.keys() & coords.keys():
        coords[dim].attrs = {"long_name": _INDICES[dim]} | coords[dim].attrs

    def add(name: str, dim: str, values: Array, units: str, long_name: str) -> None:
        coords[name] = xr.Variable(dim, values, {"units": units, "long_name": long_name})

    if geometry.spacing:
        depths = geometry.depths(np.arange(geometry.shape[0]))
        add("depth_mm", DEPTH, depths, "mm", "depth along the beam")
    if geometry.line_step and not geometry.square:
        across = (np.arange(geometry.shape[1]) + geometry.first_line) * geometry.line_step
        if geometry.name == "linear":
            add("x_mm", LINE, across, "mm", "distance from the middle of the probe")
        else:
            add("angle_deg", LINE, np.degrees(across), "degree", "angle of the beam")
    if stacked:
        if np.isfinite(positions := frame_positions(scan)).all():
            add("position_mm", FRAME, positions, "mm", "distance from frame 0")
        if np.isfinite(times := frame_times(scan)).all():
            add("time_s", FRAME, times, "s", "time from frame 0")
    return coords


def frame_positions(data: xr.DataArray | xr.Dataset) -> Array:
    """Return each frame's distance from frame 0 in mm, or NaN if it is unknown."""
    known = Acquisition.of(data)
    return _along_frames(data, "position_mm", known.frame_spacing, known.origin("frame_spacing"))


def frame_times(data: xr.DataArray | xr.Dataset) -> Array:
    """Return each frame's time since frame 0 in seconds, or NaN if it is unknown."""
    known = Acquisition.of(data)
    interval = 1 / known.frame_rate if known.frame_rate else None
    return _along_frames(data, "time_s", interval, known.origin("frame_rate"))


def _along_frames(
    data: xr.DataArray | xr.Dataset, name: str, step: float | None, origin: Origin | None
) -> Array:
    """A file's own value for each frame wins over an even step, unless the user gave that step."""
    numbers = (
        np.ravel(data[FRAME]) if FRAME in data.coords or FRAME in data.dims else np.zeros(1, int)
    )
    if name in data.coords and not (step and origin == Origin.GIVEN):
        return np.ravel(data[name]).astype(float)
    return numbers * step if step and numbers.dtype.kind in "iu" else np.full(len(numbers), np.nan)
