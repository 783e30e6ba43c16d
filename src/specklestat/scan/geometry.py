"""The position of each sample in the body."""

import math
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE

_UNITS_PER_MM = 1e-3, 0.1, 1, 1e3  # metres, centimetres, millimetres and micrometres
_STEP_TOLERANCE = 0.05


@dataclass(frozen=True)
class Geometry:
    """The positions of a frame's rows and columns.

    x runs along the probe from its middle and z into the body from its face, in mm. In IVUS
    both start at the catheter's centre, and line 0 points along +x.
    """

    shape: tuple[int, int]
    name: str = "linear"
    spacing: float | None = None  # mm from row to row
    start: float = 0.0  # depth of the first row, in mm, or in rows if the spacing is unknown
    line_step: float | None = None  # mm (linear) or radians from column to column
    first_line: float = 0.0  # in columns from the middle line (from line 0 in IVUS)
    radius: float | None = None  # mm from the centre of curvature to depth zero
    wraps: bool = False
    square: bool = False  # the samples are an image's pixels, of unknown size
    # Whether z starts at the top of an image and not at the skin.
    from_top: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, scan: xr.DataArray | xr.Dataset) -> "Geometry":
        """Return the geometry of a scan or a result, allowing for any crop or stride."""
        known, shape = Acquisition.of(scan), (scan.sizes[DEPTH], scan.sizes[LINE])
        name, lines = known.geometry or "linear", known.line_count or shape[1]
        first_row, row_stride = find_numbering(scan, DEPTH)
        first_line, line_stride = find_numbering(scan, LINE)
        spacing, (step, radius) = known.spacing, _compute_line_step(name, lines, known)
        is_image = name == "linear" and known.converted
        if is_image and not known.fs:  # The size of a pixel along one axis gives the other.
            aspect = known.pixel_aspect or 1.0
            spacing, step = (
                spacing or (step and step / aspect),
                step or (spacing and spacing * aspect),
            )
        square = is_image and not (spacing or step)
        step = (known.pixel_aspect or 1.0) if square else step
        first = first_line + (known.line_offset or 0)
        start = (known.start_depth or 0.0) + first_row * spacing if spacing else None
        origin_line = 0 if name == "ivus" else (lines - 1) / 2
        return cls(
            shape=shape,
            name=name,
            spacing=spacing and spacing * row_stride,
            start=first_row / row_stride if start is None else start,
            line_step=step and step * line_stride,
            first_line=(first - origin_line) / line_stride,
            radius=radius,
            wraps=name == "ivus" and shape[1] * line_stride == lines,
            square=square,
            from_top=is_image and known.start_depth is None,
        )

    @property
    def calibrated(self) -> bool:
        """Whether positions are known in millimetres."""
        return None not in (self.spacing, self.line_step, self.radius)

    @property
    def proportioned(self) -> bool:
        """Whether the true aspect ratio is known. IVUS and images need no scale for that."""
        return self.calibrated or self.name == "ivus" or self.square

    @property
    def lacking(self) -> str:
        """The options that would calibrate this geometry, as text for a message."""
        if self.square:
            return "`sample_spacing=` and `pitch=`"
        needs = [] if self.spacing else ["`fs=`"]
        if self.name == "linear" and not self.line_step:
            needs.append("`pitch=` (for a convex probe, `probe_radius=` and `sector_angle=`)")
        if self.name == "convex":
            sector = {"`probe_radius=`": self.radius, "`sector_angle=`": self.line_step}
            needs += [option for option, value in sector.items() if value is None]
        return " and ".join(needs)

    def depths(self, rows: ArrayLike) -> Array:
        """Return the depth of rows along the beam, in mm, or in rows if the spacing is unknown."""
        return self.start + np.asarray(rows) * (self.spacing or 1.0)

    def line_spacings(self) -> Array:
        """Return the distance between neighbouring lines at each row. Requires `proportioned`."""
        assert self.line_step is not None and self.radius is not None
        if self.name == "linear":
            return np.full(self.shape[0], self.line_step)
        distance = self.radius + self.depths(np.arange(self.shape[0]))
        return np.maximum(distance, 0.25 * (self.spacing or 1.0)) * self.line_step

    def sample_areas(self) -> Array:
        """Return the area of one sample at each row, in square mm if `calibrated`."""
        return self.line_spacings() * (self.spacing or 1.0)

    def positions(self, rows: ArrayLike, columns: ArrayLike) -> tuple[Array, Array]:
        """Return the (x, z) position of fractional indices. Requires `proportioned`."""
        assert self.line_step is not None and self.radius is not None
        depth, across = self.depths(rows), (np.asarray(columns) + self.first_line) * self.line_step
        if self.name == "linear":
            x, z = np.broadcast_arrays(across, depth)
            return x, z
        if self.name == "ivus":
            return depth * np.cos(across), depth * np.sin(across)
        distance = self.radius + depth
        return distance * np.sin(across), distance * np.cos(across) - self.radius

    def indices(self, x: Array, z: Array) -> tuple[Array, Array]:
        """Return the fractional (row, column) of positions. This is the inverse of `positions`."""
        assert self.line_step is not None and self.radius is not None
        if self.name == "linear":
            across, depth = np.broadcast_arrays(x, z)
        elif self.name == "ivus":
            across, depth = np.arctan2(z, x) % (2 * np.pi), np.hypot(x, z)
        else:
            across = np.arctan2(x, z + self.radius)
            depth = np.hypot(x, z + self.radius) - self.radius
        rows = (depth - self.start) / (self.spacing or 1.0)
        return rows, across / self.line_step - self.first_line


def find_numbering(scan: xr.DataArray | xr.Dataset, dim: str) -> tuple[int, int]:
    """Return the number of the first sample along depth or line, and the stride of any slicing.

    A reversed axis is counted from its new start. Coordinates that the user has replaced, such as
    depths in micrometres, are ignored unless they show that the scan was resampled.
    """
    known, coordinate = Acquisition.of(scan), scan.coords.variables.get(dim)
    count = known.sample_count if dim == DEPTH else known.line_count
    if coordinate is None:
        return 0, 1
    values = coordinate.values
    if not _are_numbers(values, count):
        if count and _is_resampled(values, count, _list_physical_steps(known, dim)):
            raise InputError(
                f"The scan's {dim} coordinates show that it was resampled, for example by coarsen "
                "or interp. That changes its speckle statistics, and its recorded scale no longer "
                "applies.",
                "Analyse the original scan or a slice of it, and resample the results.",
                "Describe the new grid with sst.as_scan(scan.values, ...), giving its spacings.",
            )
        return 0, 1
    steps = np.diff(values.astype(np.int64))
    if np.any(steps != steps[:1]) or np.any(steps == 0):
        raise InputError(
            f"The scan's samples are picked unevenly along {dim}.", "Take a slice.", "Give a mask."
        )
    first, stride = int(values[0]), int(steps[0]) if len(steps) else 1
    return (first, stride) if stride > 0 else ((count or first + 1) - 1 - first, -stride)


def _are_numbers(values: Array, count: int | None) -> bool:
    """Return whether coordinates are the numbers of samples in an axis of `count` samples."""
    is_whole = values.dtype.kind in "iu"
    if values.dtype.kind == "f":  # Means of blocks can be whole too, but are never consecutive.
        is_whole = bool(np.all(values % 1 == 0) and np.all(np.abs(np.diff(values)) == 1))
    return is_whole and values.min() >= 0 and values.max() < (count or np.inf)


def _is_resampled(values: Array, count: int, physical_steps: list[float]) -> bool:
    """Return whether coordinates that are not sample numbers belong to a resampled axis."""
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return len(values) != count and bool(physical_steps)
    steps = np.abs(np.diff(values.astype(float)))
    step = float(steps.mean())
    if any(np.allclose(steps, each, rtol=_STEP_TOLERANCE, atol=0) for each in physical_steps):
        return False
    if len(values) == count:  # Part of the axis may have been interpolated onto as many points.
        lies_within = values.min() >= 0 and values.max() <= count - 1
        return bool(physical_steps) and lies_within and step < 1 - _STEP_TOLERANCE
    spans_axis = abs(step * len(values) - count) <= 2 * max(step, 1)
    return spans_axis or bool(physical_steps)


def _list_physical_steps(known: Acquisition, dim: str) -> list[float]:
    """List the step between neighbouring samples in each usual unit, if it is known."""
    if dim == DEPTH:
        if not (known.spacing and known.sampling_rate):
            return []
        times = [unit / known.sampling_rate for unit in (1, 1e6)]
        return [known.spacing * unit for unit in _UNITS_PER_MM] + times
    name = known.geometry or "linear"
    step, radius = _compute_line_step(name, known.line_count or 1, known)
    if not step:
        return []
    if name == "linear":
        return [step * unit for unit in _UNITS_PER_MM]
    return [step, math.degrees(step), *(step * radius * unit for unit in _UNITS_PER_MM if radius)]


def compute_row_rate(scan: xr.DataArray) -> float | None:
    """Return the sampling rate of a scan's rows in Hz, allowing for any stride."""
    rate = Acquisition.of(scan).sampling_rate
    return rate and rate / find_numbering(scan, DEPTH)[1]


def compute_frame_thickness(scan: xr.DataArray) -> Array:
    """Return the thickness in mm that each frame of a sweep represents.

    It is NaN if the frame spacing is unknown or the frames were resampled.
    """
    known, numbers = Acquisition.of(scan), scan[FRAME].values
    count = known.frames_in_file or len(numbers)
    if len(numbers) > 1 and _are_numbers(numbers, known.frames_in_file):
        steps = np.abs(np.gradient(numbers.astype(float)))
    else:
        physical = [(known.frame_spacing or 0) * unit for unit in _UNITS_PER_MM]
        is_resampled = len(numbers) > 1 and _is_resampled(numbers, count, physical)
        steps = np.full(len(numbers), np.nan if is_resampled and len(numbers) != count else 1)
    return steps * (known.frame_spacing or np.nan)


def _compute_line_step(
    name: str, lines: int, known: Acquisition
) -> tuple[float | None, float | None]:
    """Return the step between lines and the probe's radius.

    For a convex probe, any two of the pitch, the radius and the sector angle give the third.
    """
    pitch, radius = known.pitch, known.probe_radius
    if name == "linear":
        return pitch, 0.0
    if name == "ivus":
        return 2 * math.pi / lines, 0.0
    if known.sector_angle:
        step = math.radians(known.sector_angle) / max(lines - 1, 1)
        return step, pitch / step if radius is None and pitch else radius
    return (pitch / radius if pitch and radius else None), radius
