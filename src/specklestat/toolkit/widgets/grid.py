"""The grid on which a scan is shown and painted."""

from functools import cached_property
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.geometry import Geometry
from specklestat.signal.conversion import DRAWING_SIZE, Raster


class DisplayGrid:
    """A sector or an IVUS frame is scan-converted. A rectangle keeps its samples, stretched."""

    def __init__(self, geometry: Geometry, frame_thickness: float | None = None) -> None:
        self.geometry = geometry
        self.frame_thickness = frame_thickness if geometry.calibrated else None  # in mm
        self.frame_step = self.frame_thickness or 1.0  # on the slider
        curved = geometry.proportioned and geometry.name != "linear"
        self.raster = Raster(geometry, DRAWING_SIZE) if curved else None
        self.shape = self.raster.shape if self.raster else geometry.shape

    def placement(self, dimensions: int) -> dict[str, Any]:
        """Where a layer with so many dimensions lies, as napari takes it."""
        geometry, (rows, columns) = self.geometry, self.shape
        scale, origin = (1.0, rows / columns), (0.0, 0.0)
        if self.raster:
            scale, origin = (self.raster.pixel,) * 2, (self.raster.z[0], self.raster.x[0])
        elif geometry.square:  # its pixels are counted from the corner, as in the reports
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

    def picture(self, grey: Array) -> Array:
        """A frame's 8-bit grey levels on this grid, black outside the scan."""
        if self.raster is None:
            return grey
        return np.nan_to_num(self.shown(grey.astype(np.float32))).round().astype(np.uint8)

    def shown(self, values: Array) -> Array:
        """A frame's map or labels on this grid. Outside the scan, they are NaN or 0."""
        if self.raster is None:
            return values
        if values.dtype.kind == "f":
            return self.raster.convert(values)
        outside = np.zeros(1, values.dtype)
        return np.concatenate([outside, values.ravel()]).take(self._sample_of_pixel)

    def sampled(self, labels: Array) -> Array:
        """Painted labels, of one frame or of all, on the scan's own grid."""
        if self.raster is None:
            return np.array(labels)
        return labels.reshape(*labels.shape[:-2], -1).take(self._pixel_of_sample, axis=-1)

    @cached_property
    def _sample_of_pixel(self) -> Array:
        """Counted from 1, with 0 outside the scan. Finding it takes far longer than using it."""
        assert self.raster is not None
        return self.raster.labels(1 + _numbered(self.geometry.shape))

    @cached_property
    def _pixel_of_sample(self) -> Array:
        assert self.raster is not None
        return self.raster.to_samples(_numbered(self.shape))

    def samples_at(self, points: list[Array]) -> Array:
        """The nearest (sample, line) to each (row, column) of this grid."""
        places = np.array(points, float)
        if self.raster:
            z, x = (places * self.raster.pixel + (self.raster.z[0], self.raster.x[0])).T
            places = np.column_stack(self.geometry.indices(x, z))
        return np.clip(np.rint(places), 0, np.subtract(self.geometry.shape, 1))


def _numbered(shape: tuple[int, int]) -> Array:
    return np.arange(shape[0] * shape[1]).reshape(shape)
