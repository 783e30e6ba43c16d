"""The grid on which a scan is shown and painted."""

from functools import cached_property
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.geometry import Geometry
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster


class DisplayGrid:
    """The pixels on which a scan is shown.

    A sector or an IVUS frame is scan-converted. A rectangular scan keeps its samples, and is
    stretched.
    """

    def __init__(self, geometry: Geometry, frame_thickness: float | None = None) -> None:
        self.geometry = geometry
        # The thickness of a frame, in mm.
        self.frame_thickness = frame_thickness if geometry.calibrated else None
        self.frame_step = self.frame_thickness or 1.0  # The slider's step.
        curved = geometry.proportioned and geometry.name != "linear"
        self.raster = Raster(geometry, DRAWING_SIZE) if curved else None
        self.shape = self.raster.shape if self.raster else geometry.shape

    def placement(self, dimensions: int) -> dict[str, Any]:
        """Return the options that place a layer with this many dimensions in napari."""
        geometry, (rows, columns) = self.geometry, self.shape
        scale, origin = (1.0, rows / columns), (0.0, 0.0)
        if self.raster:
            scale, origin = (self.raster.pixel,) * 2, (self.raster.z[0], self.raster.x[0])
        elif geometry.square:  # Its pixels count from the corner, as in the reports.
            scale = 1.0, geometry.line_step or 1.0
        elif geometry.proportioned:
            x, z = geometry.positions(0, 0)
            scale, origin = (geometry.spacing or 1, geometry.line_step or 1), (float(z), float(x))
        lead, unit = dimensions - 2, "mm" if geometry.calibrated else "pixel"
        return {
            "scale": (self.frame_step,) * lead + scale,
            "translate": (0,) * lead + origin,
            "axis_labels": ("frame",) * lead + ("z", "x"),
            "units": ("mm" if self.frame_thickness else "pixel",) * lead + (unit, unit),
        }

    def convert_grey(self, grey: Array) -> Array:
        """Convert a frame's 8-bit grey levels to this grid. Outside the scan they are black."""
        if self.raster is None:
            return grey
        return np.nan_to_num(self.shown(grey.astype(np.float32))).round().astype(np.uint8)

    def shown(self, values: Array) -> Array:
        """Convert a frame's map or labels to this grid. Outside the scan they are NaN or 0."""
        if self.raster is None:
            return values
        if values.dtype.kind == "f":
            return self.raster.convert(values)
        outside = np.zeros(1, values.dtype)
        return np.concatenate([outside, values.ravel()]).take(self._sample_of_pixel)

    def sampled(self, labels: Array) -> Array:
        """Convert painted labels, of one frame or of all, to the scan's own grid."""
        if self.raster is None:
            return np.array(labels)
        return labels.reshape(*labels.shape[:-2], -1).take(self._pixel_of_sample, axis=-1)

    @cached_property
    def _sample_of_pixel(self) -> Array:
        """The index of each pixel's sample, from 1, with 0 outside the scan. It is slow to find."""
        assert self.raster is not None
        return self.raster.labels(1 + _numbered(self.geometry.shape))

    @cached_property
    def _pixel_of_sample(self) -> Array:
        assert self.raster is not None
        return self.raster.to_samples(_numbered(self.shape))

    def samples_at(self, points: list[Array]) -> Array:
        """Return the nearest (sample, line) to each (row, column) of this grid."""
        places = np.array(points, float)
        if self.raster:
            z, x = (places * self.raster.pixel + (self.raster.z[0], self.raster.x[0])).T
            places = np.column_stack(self.geometry.indices(x, z))
        return np.clip(np.rint(places), 0, np.subtract(self.geometry.shape, 1))


def _numbered(shape: tuple[int, int]) -> Array:
    return np.arange(shape[0] * shape[1]).reshape(shape)
