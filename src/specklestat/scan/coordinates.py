"""Conversions between sample indices and physical coordinates, for results and users' points."""

from typing import TypeVar

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE
from specklestat.scan.units import Quantity

_INDICES = {FRAME: "frame number", DEPTH: "sample number along the beam", LINE: "line number"}

Given = TypeVar("Given")
_POSITION = Quantity("position", "mm", -1000, 1000, "From the middle of the probe's face.")
_SIDE_POINTS = 33  # points tested along each side of a box


def build_coordinates(scan: xr.DataArray, *, stacked: bool) -> dict[str, xr.Variable]:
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
        if np.isfinite(positions := compute_frame_positions(scan)).all():
            add("position_mm", FRAME, positions, "mm", "distance from frame 0")
        if np.isfinite(times := compute_frame_times(scan)).all():
            add("time_s", FRAME, times, "s", "time from frame 0")
    return coords


def compute_frame_positions(data: xr.DataArray | xr.Dataset) -> Array:
    """Return each frame's distance from frame 0 in mm, or NaN if it is unknown."""
    known = Acquisition.of(data)
    return _compute_along_frames(
        data, "position_mm", known.frame_spacing, known.origin("frame_spacing")
    )


def compute_frame_times(data: xr.DataArray | xr.Dataset) -> Array:
    """Return each frame's time since frame 0 in seconds, or NaN if it is unknown."""
    known = Acquisition.of(data)
    interval = 1 / known.frame_rate if known.frame_rate else None
    return _compute_along_frames(data, "time_s", interval, known.origin("frame_rate"))


def _compute_along_frames(
    data: xr.DataArray | xr.Dataset, name: str, step: float | None, origin: Origin | None
) -> Array:
    """Return a value for each frame.

    The file's own values take precedence over an even step, unless the user gave that step.
    """
    numbers = (
        np.ravel(data[FRAME]) if FRAME in data.coords or FRAME in data.dims else np.zeros(1, int)
    )
    if name in data.coords and not (step and origin == Origin.GIVEN):
        return np.ravel(data[name]).astype(float)
    return numbers * step if step and numbers.dtype.kind in "iu" else np.full(len(numbers), np.nan)


def to_samples_text(name: str, given: Given, geometry: Geometry) -> Given | str:
    """Convert points in millimetres, such as "5mm,52mm", to text of the form "sample,line".

    Several points are separated by ";". Points without a unit are returned unchanged. For the
    option named "box", the result is the smallest box of samples that contains the given one.
    """
    if given is None:
        return given
    text = given if isinstance(given, str) else ",".join(map(str, np.array(given, object).ravel()))
    numbers = [part.strip() for part in text.replace(";", ",").split(",")]
    has_unit = [number.lower().endswith("m") for number in numbers]
    if not any(has_unit):
        return given
    if not all(has_unit) or len(numbers) % 2:
        raise InputError(
            f"`{name}=` takes x and z, each with its unit, such as 5mm,52mm; got {given!r}."
        )
    if not geometry.calibrated:
        raise InputError(
            f"`{name}=` is in millimetres, but the scan's scale is unknown.",
            f"Give {geometry.lacking}.",
            "Give the point as a sample and a line.",
        )
    x, z = np.reshape([_POSITION.parse(name, number) for number in numbers], (-1, 2)).T
    points = np.rint(np.column_stack(geometry.indices(x, z)))
    if ((points < 0) | (points >= geometry.shape)).any():
        raise InputError(
            f"`{name}={text}` lies outside the scan. x is measured from the middle of the probe "
            "and z from its face, as on the axes of a report's figure."
        )
    # Under a convex probe, the sides of a box cross the lines.
    if name == "box" and len(points) == 2:
        mesh = np.meshgrid(*(np.linspace(ends[0], ends[1], _SIDE_POINTS) for ends in (x, z)))
        held = np.reshape(geometry.indices(*mesh), (2, -1))
        points = np.rint([held.min(axis=1), held.max(axis=1)]).clip(
            0, np.subtract(geometry.shape, 1)
        )
    return ";".join(f"{row},{column}" for row, column in points.astype(int))
