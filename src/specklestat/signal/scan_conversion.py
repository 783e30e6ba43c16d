"""Scan conversion, which resamples samples and lines onto an image with true proportions."""

from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.compilation import NAN, contiguous, kernel
from specklestat.scan.acquisition import Acquisition, amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, LINE, label_axes

DRAWING_SIZE = 800  # pixels along the longer side of an image on which masks are drawn


class Raster:
    """A grid of square pixels that covers a frame."""

    def __init__(self, geometry: Geometry, size: int = 600) -> None:
        if not geometry.proportioned:
            raise InputError(
                "Scan conversion needs the geometry.",
                f"Give {geometry.lacking}.",
            )
        self.geometry = geometry
        rows, columns = geometry.shape
        around = np.linspace(-0.5, columns - 0.5, 721)
        x, z = geometry.positions(np.array([[-0.5], [rows - 0.5]]), around)
        self.pixel = max(np.ptp(x), np.ptp(z)) / size
        self.x, self.z = (self._centres(values) for values in (x, z))

    def _centres(self, values: Array) -> Array:
        count = max(1, round(np.ptp(values) / self.pixel))
        return (values.min() + values.max()) / 2 + (np.arange(count) - (count - 1) / 2) * self.pixel

    @property
    def shape(self) -> tuple[int, int]:
        """The number of pixels down and across."""
        return len(self.z), len(self.x)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The limits (left, right, bottom, top), in the order that Matplotlib uses."""
        half = self.pixel / 2
        return self.x[0] - half, self.x[-1] + half, self.z[-1] + half, self.z[0] - half

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        return self.geometry.indices(self.x[None, :], self.z[:, None])

    def convert(self, frame: Array, *, nearest: bool = False) -> Array:
        """Resample a frame onto this grid, with NaN outside the scanned area."""
        return resample(frame, *self._indices, wraps=self.geometry.wraps, nearest=nearest)

    def labels(self, frame: Array) -> Array:
        """Resample labels onto this grid by nearest neighbour, with 0 outside the scanned area."""
        return np.nan_to_num(self.convert(frame, nearest=True)).astype(frame.dtype)

    def to_samples(self, image: Array) -> Array:
        """Resample labels from this grid back onto the frame's grid, by nearest neighbour."""
        rows, columns = np.rint(self.pixels(*np.indices(self.geometry.shape))).astype(int)
        return image[..., rows, columns]

    def pixels(self, samples: Array, lines: Array) -> Array:
        """Return the fractional rows and columns of this grid at which samples lie, stacked."""
        x, z = self.geometry.positions(samples, lines)
        return np.array(
            [
                np.clip((place - centres[0]) / self.pixel, 0, len(centres) - 1)
                for place, centres in ((z, self.z), (x, self.x))
            ]
        )


def resample(
    frame: Array, rows: Array, columns: Array, *, wraps: bool = False, nearest: bool = False
) -> Array:
    """Interpolate a frame at fractional indices. Missing samples do not affect their neighbours."""
    rows, columns = (np.rint(at) if nearest else at for at in (rows, columns))
    image = np.empty(rows.shape)
    flat = (contiguous(at, float).ravel() for at in (rows, columns))
    source = contiguous(frame, np.result_type(frame, np.float32))
    _interpolate_bilinearly(source, *flat, wraps, image.ravel())
    return image


@kernel
def _interpolate_bilinearly(
    frame: Array, rows: Array, columns: Array, wraps: bool, out: Array
) -> None:
    height, width = frame.shape
    for i in range(len(out)):
        row, column = rows[i], columns[i]
        out[i] = NAN
        if not (-0.5 <= row <= height - 0.5 and (wraps or -0.5 <= column <= width - 0.5)):
            continue
        top, left = int(np.floor(row)), int(np.floor(column))
        total = weights = 0.0
        for r in range(top, top + 2):
            for c in range(left, left + 2):
                line = c % width if wraps else min(max(c, 0), width - 1)
                value = frame[min(max(r, 0), height - 1), line]
                if value == value:
                    weight = (1 - abs(row - r)) * (1 - abs(column - c))
                    total += weight * value
                    weights += weight
        if weights >= 0.5:
            out[i] = total / weights


def scan_convert(data: ArrayLike, *, size: int = 600, nearest: bool = False) -> xr.DataArray:
    """Convert a scan or a map to an image with square pixels, for display.

    Parameters
    ----------
    data : xarray.DataArray
        An envelope, or a variable of a result, with a known geometry.
    size : int
        Pixels along the longer side.
    nearest : bool
        Take the nearest sample, as labels need, instead of interpolating.

    Returns
    -------
    xarray.DataArray
        Dimensions ([frame,] z, x), in mm (in samples for IVUS without `fs`). Interpolation
        changes speckle statistics, so the image is not accepted for analysis.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> scan_convert(sst.envelope(scan), size=300).dims
    ('z', 'x')
    """
    scan = label_axes(data)
    if Acquisition.of(scan).kind in ("rf", "iq"):
        raise InputError(
            "Scan conversion is for envelopes and maps.",
            "Take sst.envelope first.",
        )
    raster = Raster(Geometry.of(scan), size)
    image = xr.apply_ufunc(
        lambda frame: raster.convert(frame, nearest=nearest),
        scan,
        input_core_dims=[[DEPTH, LINE]],
        output_core_dims=[["z", "x"]],
        vectorize=True,
        keep_attrs=False,
    )
    known, unit = Acquisition.of(scan), {"units": "mm" if raster.geometry.calibrated else "samples"}
    image = image.assign_coords(z=("z", raster.z, unit), x=("x", raster.x, unit))
    image.attrs = {name: scan.attrs[name] for name in ("long_name", "units") if name in scan.attrs}
    return amend_facts(
        image, kind=known.kind, approximate=known.approximate, processed="scan-converted"
    )
