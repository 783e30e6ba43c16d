"""A lesion and its surroundings, resampled to square pixels with the beam pointing down.

The features of shape, margin and echo are all measured on this patch, and all its lengths are
fractions of the lesion's diameter. That makes them independent of the probe's geometry, of the
sampling grid and of the zoom.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage
from skimage import measure

from specklestat.core.arrays import Array, Box
from specklestat.core.caching import lazy
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.morphology import find_bounding_box
from specklestat.engine.frame import Frame
from specklestat.lesions.features.tissue_mask import TissueMask
from specklestat.scan.geometry import Geometry

PIXELS_PER_DIAMETER = 64
_SURROUNDINGS = 0.65  # diameters of tissue that a patch holds on each side of its lesion
_ANTI_ALIASING = 0.5  # the Gaussian's standard deviation, in pixels of the new grid


@dataclass
class EchoImage:
    """The brightness of a frame on a logarithmic scale: grey levels, or decibels of raw echo."""

    frame: Frame

    @property
    def is_bmode(self) -> bool:
        """Whether the levels are a scanner's grey levels."""
        return self.frame.recipe.acquisition.kind == "bmode"

    @lazy
    def levels(self) -> Array:
        """The level of every sample, NaN where it is missing."""
        if self.is_bmode:
            levels = self.frame.values.astype(np.float32)
        else:
            # `frame.envelope` leaves out cysts and shadows, which are just what is measured here.
            amplitude = self.frame.amplitude
            levels = 20 * np.log10(np.where(amplitude > 0, amplitude, np.nan)).astype(np.float32)
        known = np.isfinite(levels)
        if not (known.any() and np.ptp(levels[known])):
            raise NoDataError("The image is blank.")
        return np.where(known, levels, np.float32(np.nan))

    @lazy
    def geometry(self) -> Geometry:
        """The frame's geometry. If that is unknown, a pixel or a resolution cell is a square."""
        geometry = self.frame.geometry
        if geometry.proportioned:
            return geometry
        samples, lines = (1, 1) if self.is_bmode else self.frame.envelope.cell.size
        return Geometry(geometry.shape, spacing=1 / samples, line_step=1 / lines, radius=0.0)

    @lazy
    def tissue(self) -> TissueMask | None:
        """That of a B-mode image. Raw echo has no annotations and no surround."""
        return TissueMask.of(self.levels) if self.is_bmode else None

    @lazy
    def apex(self) -> complex | None:
        """The point x + iz from which the beams fan out, or None if they are parallel."""
        if self.geometry.name == "ivus":
            return 0j
        if self.geometry.name == "convex":
            return complex(0, -(self.geometry.radius or 0))
        apex = self.tissue and self.tissue.find_apex()
        return complex(self.locate(*apex)) if apex else None

    def locate(self, rows: Array | float, columns: Array | float) -> Array:
        """Return the positions of fractional indices as complex numbers, x + iz."""
        x, z = self.geometry.positions(rows, columns)
        return x + 1j * z

    def crop_tissue(self, box: Box) -> Array:
        """Return the levels within `box`, with NaN wherever they show no tissue."""
        if self.tissue is None:
            return self.levels[box]
        return np.where(self.tissue.crop(box), self.levels[box], np.float32(np.nan))

    def resample(
        self, points: Array, pixel: float, inside: Array, excluded: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the tissue's levels and a mask at `points`, which lie `pixel` apart."""
        indices = np.array(self.geometry.indices(points.real, points.imag))
        first = np.maximum(np.floor(indices.min(axis=(1, 2))), 0).astype(int)
        stop = np.minimum(np.ceil(indices.max(axis=(1, 2))) + 1, inside.shape).astype(int)
        box = slice(first[0], stop[0]), slice(first[1], stop[1])
        levels = self.crop_tissue(box)
        if excluded is not None:
            levels = np.where(excluded[box], np.float32(np.nan), levels)
        spacings = self.geometry.spacing or 1.0, self.geometry.line_spacings()[box[0]].mean()
        levels = smooth(levels, _ANTI_ALIASING * pixel / np.array(spacings))
        indices -= first[:, None, None]
        mask = inside[box].astype(np.float32)
        return (
            ndimage.map_coordinates(levels, indices, order=1, cval=np.nan),
            ndimage.map_coordinates(mask, indices, order=1, mode="grid-constant") >= 0.5,
        )


@dataclass(frozen=True)
class LesionOutline:
    """A lesion's border as complex points, in diameters from the middle of its bounding box.

    The real axis runs across the beam and the imaginary axis along it, away from the probe. The
    diameter is that of a circle with the lesion's area.
    """

    points: Array
    diameter: float  # in the geometry's unit
    sample_size: float  # the larger side of the scan's samples, in diameters
    centre: complex  # x + iz
    rotation: complex  # from these axes to those of the scan

    @classmethod
    def of(cls, image: EchoImage, inside: Array) -> Self:
        """Trace a connected mask without holes."""
        rows, columns = np.nonzero(inside)
        areas = image.geometry.sample_areas()[rows]
        diameter = 2 * math.sqrt(areas.sum() / math.pi)
        centre = complex(np.average(image.locate(rows, columns), weights=areas))
        beam = 1j if image.apex is None else centre - image.apex
        rotation = np.exp(1j * (np.angle(beam) - math.pi / 2))
        box = find_bounding_box(inside)
        contour = max(measure.find_contours(np.pad(inside[box], 1), 0.5), key=len)[:-1]
        contour += [box[0].start - 1, box[1].start - 1]
        points = (image.locate(*contour.T) - centre) / (rotation * diameter)
        spacing = max(image.geometry.spacing or 1.0, image.geometry.line_spacings()[rows].mean())
        outline = cls(points, diameter, spacing / diameter, centre, rotation)
        x, z = points.real, points.imag
        middle = complex(x.min() + x.max(), z.min() + z.max()) / 2
        return replace(outline, points=points - middle, centre=complex(outline.place(middle)))

    def place(self, points: Array | complex) -> Array:
        """Return the positions in the scan, x + iz, of points on these axes."""
        return np.asarray(self.centre + points * self.rotation * self.diameter)


@dataclass(frozen=True)
class LesionPatch:
    """A lesion and the tissue around it. All lengths are in diameters of the lesion."""

    levels: Array  # NaN outside the image, under annotations and in other lesions
    distance: Array  # from the margin, negative inside the lesion
    across: Array  # the beam that each pixel lies on, as its offset at the lesion's depth
    along: Array  # each pixel's depth along its beam, from the middle of the lesion

    @classmethod
    def of(cls, image: EchoImage, outline: LesionOutline, inside: Array, others: Array) -> Self:
        """Resample the lesion `inside`. The mask `others` marks the frame's other lesions."""
        width, height = np.ptp(outline.points.real), np.ptp(outline.points.imag)
        reach = width / 2 + max(_SURROUNDINGS, width / 2), height / 2 + _SURROUNDINGS
        points = make_grid(*reach, 1 / PIXELS_PER_DIAMETER)
        positions = outline.place(points)
        pixel = outline.diameter / PIXELS_PER_DIAMETER
        levels, mask = image.resample(positions, pixel, inside, others)
        if not mask.any():
            raise NoDataError("The lesion is too thin to be described.")
        # The margin lies half-way between the centres of the pixels on its two sides.
        outwards, inwards = (ndimage.distance_transform_edt(each) for each in (~mask, mask))
        distance = np.where(mask, 0.5 - inwards, outwards - 0.5) / PIXELS_PER_DIAMETER
        across, along = points.real, points.imag
        if image.apex is not None:
            relative = (positions - image.apex) / (outline.centre - image.apex)
            radius = abs(outline.centre - image.apex) / outline.diameter
            across, along = -np.angle(relative) * radius, (np.abs(relative) - 1) * radius
        return cls(levels, distance.astype(np.float32), across, along)

    @property
    def inside(self) -> Array:
        """The mask of the lesion."""
        return self.distance < 0

    def select_band(self, limits: tuple[float, float]) -> Array:
        """Return a mask of the pixels whose signed distance from the margin is within `limits`."""
        return (self.distance > limits[0]) & (self.distance < limits[1])


def make_grid(half_width: float, half_height: float, pixel: float) -> Array:
    """Return a grid of complex points that is symmetric about zero, so that a flip keeps it."""
    columns, rows = (math.ceil(half / pixel) for half in (half_width, half_height))
    return pixel * (np.arange(-columns, columns + 1) + 1j * np.arange(-rows, rows + 1)[:, None])


def smooth(values: Array, sigma: Array | float) -> Array:
    """Apply a Gaussian filter that ignores NaN. The result is NaN where most samples are."""
    known = np.isfinite(values)
    if known.all():
        return ndimage.gaussian_filter(values, sigma)
    weight = ndimage.gaussian_filter(known.astype(np.float32), sigma)
    total = ndimage.gaussian_filter(np.where(known, values, np.float32(0)), sigma)
    return total / np.where(weight > 0.5, weight, np.float32(np.nan))
