"""The positions of a frame's samples relative to the catheter, for polar and Cartesian frames."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from scipy import ndimage, sparse

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError
from specklestat.scan.geometry import Geometry
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.model import LINE
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster

ANGLE = "angle"  # the dimension of a Cartesian scan's contours
_CARTESIAN_LINES = 256
_USUAL_FIELD_RADIUS = 5.0  # mm
_FINE_LINES = 2048  # A contour is filled from this many radii, so its steps are under a pixel.
_MAX_SUBSAMPLES = 8  # along each side of a cell of an unwrapped grid


def resample_circular(values: Array, count: int, start: float = 0.0) -> Array:
    """Interpolate values at equal angles onto `count` equal angles that begin at `start`."""
    known = values.shape[-1]
    at = (np.arange(count) / count + start / math.tau) * known
    before = np.floor(at).astype(int)
    fraction = (at - before).astype(np.float32)
    return (
        values[..., before % known] * (1 - fraction) + values[..., (before + 1) % known] * fraction
    )


def contour_points(radii: Array) -> Array:
    """Return the points of contours as x + iy, from radii at equal angles that start at zero."""
    return radii * np.exp(2j * np.pi * np.arange(radii.shape[-1]) / radii.shape[-1])


def fit_circle(points: Array) -> tuple[complex, float]:
    """Return the centre and the radius of the least-squares circle through points of x + iy."""
    terms = np.c_[2 * points.real, 2 * points.imag, np.ones(len(points))]
    x, y, rest = np.linalg.lstsq(terms, np.abs(points) ** 2)[0]
    return complex(x, y), math.sqrt(max(rest + x * x + y * y, 0))


class View(ABC):
    """The geometry of a frame, as seen from the catheter.

    Radii are in mm, or in samples without a scale. Angles run clockwise on the screen, from +x
    towards +y.
    """

    geometry: Geometry

    @property
    @abstractmethod
    def reach(self) -> float:
        """The radius of the field of view."""

    @property
    @abstractmethod
    def angles(self) -> Array:
        """The equally spaced angles at which a contour has its radii."""

    @property
    @abstractmethod
    def places(self) -> tuple[Array, Array]:
        """The radius and the angle of every sample, as arrays that broadcast."""

    @property
    @abstractmethod
    def drawing(self) -> "CartesianView":
        """The view of the Cartesian image on which users draw."""

    @abstractmethod
    def indices(self, radius: Array, angle: Array) -> tuple[Array, Array]:
        """Return the fractional row and column of points."""

    @abstractmethod
    def area(self, inside: Array) -> float:
        """Return the area of a mask."""

    @property
    def dim(self) -> str:
        """The dimension along which a result holds `angles`."""
        return LINE if self.geometry.name == "ivus" else ANGLE

    @property
    def reach_mm(self) -> float:
        """The radius of the field of view in mm. Without a scale, the usual one is assumed."""
        return self.reach if self.geometry.calibrated else _USUAL_FIELD_RADIUS

    @property
    def unit(self) -> str:
        """The unit of lengths."""
        return "mm" if self.geometry.calibrated else "samples"

    def inside(self, radii: Array) -> Array:
        """Return the mask of the samples within a contour. It is empty for a missing contour."""
        return self.places[0] < resample_circular(radii, _FINE_LINES, -self.angles[0])[self._turns]

    @lazy
    def _turns(self) -> Array:
        return np.rint(self.places[1] / math.tau * _FINE_LINES).astype(np.intp) % _FINE_LINES

    def trace_mask(self, inside: Array) -> Array:
        """Return the outer contour of a mask, or NaN if the mask is empty."""
        if not inside.any():
            return np.full(len(self.angles), np.nan)
        met = np.append(inside.ravel(), False)[self._rays[1]]
        if not met.any(axis=0).all():
            raise InputError(
                "A mask does not surround the catheter on every line.",
                "Check that it belongs to this scan.",
            )
        radii = self._rays[0]
        return radii[len(radii) - 1 - met[::-1].argmax(axis=0)] + radii[0]

    def find_innermost_label(self, labels: Array) -> int:
        """Return the label that most rays from the catheter meet first."""
        met = np.append(labels.ravel(), 0)[self._rays[1]]
        first = met[(met != 0).argmax(axis=0), np.arange(met.shape[1])]
        values, counts = np.unique(first[first != 0], return_counts=True)
        return values[counts.argmax()] if values.size else labels.max()

    @lazy
    def _rays(self) -> tuple[Array, Array]:
        count = 2 * max(self.geometry.shape)
        radii = (np.arange(count) + 0.5) / count * float(self.places[0].max())
        return radii, self.find_nearest(radii[:, None], self.angles)

    def find_nearest(self, radius: Array, angle: Array) -> Array:
        """Return the flat index of the sample at each point, or the frame's size outside it."""
        height, width = self.geometry.shape
        rows, columns = (np.rint(at).astype(np.intp) for at in self.indices(radius, angle))
        columns = columns % width if self.geometry.wraps else columns
        within = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.where(within, rows * width + columns, height * width)

    def build_unwrapping(self, rows: int, lines: int) -> sparse.csr_array:
        """Build the matrix that averages a flattened frame over each cell of a polar grid."""
        down, around = (
            int(np.clip(np.ceil(2 * side / count), 2, _MAX_SUBSAMPLES))
            for side, count in zip(self.geometry.shape, (rows, lines), strict=True)
        )
        radius = (np.arange(rows * down) + 0.5).reshape(rows, 1, down, 1) / (rows * down)
        turn = (np.arange(lines * around) + 0.5).reshape(lines, 1, around) / around - 0.5
        taken = self._avoid_marks(
            self.find_nearest(radius * self.reach, turn * math.tau / lines)
        ).ravel()
        size, each = math.prod(self.geometry.shape), down * around
        parts = np.full(taken.size, 1 / each, np.float32), taken, np.arange(0, taken.size + 1, each)
        matrix = sparse.csr_array(parts, (rows * lines, size + 1))[:, :size]
        matrix.sum_duplicates()
        return matrix

    def _avoid_marks(self, samples: Array) -> Array:
        return samples


@dataclass(eq=False)
class PolarView(View):
    """A frame with the radius down and the angle across."""

    geometry: Geometry

    @property
    def reach(self) -> float:
        return float(self.geometry.depths(self.geometry.shape[0] - 0.5))

    @lazy
    def angles(self) -> Array:
        lines = self.geometry.shape[1]
        return (np.arange(lines) + self.geometry.first_line) * math.tau / lines

    @lazy
    def places(self) -> tuple[Array, Array]:
        radius = self.geometry.depths(np.arange(self.geometry.shape[0]))
        return radius[:, None].astype(np.float32), self.angles

    @lazy
    def drawing(self) -> "CartesianView":
        raster = Raster(self.geometry, DRAWING_SIZE)
        side = raster.pixel
        geometry = Geometry(
            raster.shape, "linear", spacing=side, start=0.0, line_step=side, radius=0.0
        )
        return CartesianView(geometry, (-raster.z[0] / side, -raster.x[0] / side), self.reach)

    def indices(self, radius: Array, angle: Array) -> tuple[Array, Array]:
        return self.geometry.indices(radius * np.cos(angle), radius * np.sin(angle))

    def area(self, inside: Array) -> float:
        return float(inside.sum(axis=1) @ self.geometry.sample_areas())


@dataclass(eq=False)
class CartesianView(View):
    """A Cartesian image, in which the catheter need not be central."""

    geometry: Geometry
    centre: tuple[float, float]  # (row, column)
    radius: float
    marks: Array | None = field(default=None, repr=False)  # graticules and text

    @property
    def pixel(self) -> tuple[float, float]:
        """The height and the width of a pixel."""
        return get_pixel_size(self.geometry)

    @property
    def reach(self) -> float:
        return self.radius

    @property
    def angles(self) -> Array:
        return np.arange(_CARTESIAN_LINES) * math.tau / _CARTESIAN_LINES

    @lazy
    def places(self) -> tuple[Array, Array]:
        x, y = self.positions(*np.indices(self.geometry.shape))
        return np.hypot(x, y).astype(np.float32), np.arctan2(y, x)

    @property
    def drawing(self) -> "CartesianView":
        return self

    def positions(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the x and y of pixels, measured from the catheter's centre."""
        return (columns - self.centre[1]) * self.pixel[1], (rows - self.centre[0]) * self.pixel[0]

    def indices(self, radius: Array, angle: Array) -> tuple[Array, Array]:
        return (
            self.centre[0] + radius * np.sin(angle) / self.pixel[0],
            self.centre[1] + radius * np.cos(angle) / self.pixel[1],
        )

    def area(self, inside: Array) -> float:
        return np.count_nonzero(inside) * math.prod(self.pixel)

    def _avoid_marks(self, samples: Array) -> Array:
        """Replace each pixel under a console's mark with the nearest pixel that is not."""
        if self.marks is None or not self.marks.any():
            return samples
        nearest = ndimage.distance_transform_edt(
            self.marks, return_distances=False, return_indices=True
        )
        flat = np.ravel_multi_index(tuple(nearest), self.marks.shape)
        return np.append(flat.ravel(), flat.size)[samples]


def get_pixel_size(geometry: Geometry) -> tuple[float, float]:
    """Return the height and the width of an image's pixels, which are 1 without a scale."""
    return geometry.spacing or 1.0, geometry.line_step or 1.0


def record_view(view: View) -> dict[str, object]:
    """Return the settings from which `restore_view` rebuilds a view."""
    if isinstance(view, CartesianView):
        return {"catheter_row_and_column": view.centre, "field_radius": view.radius}
    return {}


def restore_view(result: xr.Dataset) -> View:
    """Rebuild the view in which a result's contours were found."""
    geometry, settings = Geometry.of(result), read_recorded_settings(result)
    if geometry.name == "ivus":
        return PolarView(geometry)
    row, column = settings["catheter_row_and_column"]
    return CartesianView(geometry, (row, column), settings["field_radius"])
