"""Any frame as a B-mode image like those that the networks were trained on."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from specklestat.core.arrays import Array, Box
from specklestat.core.errors import NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.scan.acquisition import Acquisition, is_grey_image
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import as_scan
from specklestat.signal.field_of_view import find_scanned_box
from specklestat.signal.scan_conversion import Raster, resample

RANGE_DB = 55.0  # A typical abdominal dynamic range. The training images state none.
_TISSUE_GREY = 0.42  # The grey level to which the brighter tissue at each depth is brought.
_TISSUE_QUANTILE = 0.7  # It is above the median, so that shadows and lost contact do not count.
_SMOOTHING = 0.3  # In resolution cells. A scanner's B-mode is smoother than the envelope.
_WALL_FRACTION = 0.4  # This upper part of the depth is left out when the gain is fitted.
_GAIN_ROWS = 64  # The fit uses about one row in every 64th of the depth.
_WHITE_QUANTILE, _BLACK = 0.995, 0.02  # Black is a fraction of white.
_RENDERED_SIZE = 512  # The pixels along the longer side of a scan-converted image.


def prepare_images(scan: ArrayLike, **preparation: object) -> Frames:
    """Split a scan into frames. Unlike those for statistics, they may hold only grey levels."""
    options: dict[str, Any] = preparation
    # A plain array is otherwise an envelope, but one of bytes usually comes from an image file.
    if isinstance(scan, np.ndarray) and scan.dtype == np.uint8:
        guessed = as_scan(scan)
        scan = guessed if Acquisition.of(guessed).kind == "bmode" else scan
    return Frames.of(scan, accept_images=is_grey_image(Acquisition.of(scan)), **options)


@dataclass(frozen=True)
class BmodeImage:
    """The scanned area in grey levels from 0 to 1, with square pixels if the geometry is known."""

    grey: Array
    geometry: Geometry  # That of the frame.
    raster: Raster | None  # The grid of the scan conversion, if the frame needed one.
    area: Box  # Where `grey` lies in the frame, or in the raster.

    @classmethod
    def of(cls, frame: Frame, whole: bool = False) -> Self:
        """Make the image of a frame. It is cropped to the scanned area unless `whole` is set."""
        geometry, grey = frame.geometry, render_grey(frame)
        is_square = geometry.name == "linear" and geometry.spacing == geometry.line_step
        raster = None
        if geometry.proportioned and not (geometry.square or is_square):
            raster = Raster(geometry, _RENDERED_SIZE)
            grey = np.nan_to_num(raster.convert(grey)).astype(np.float32)
        area = slice(0, grey.shape[0]), slice(0, grey.shape[1])
        if frame.recipe.acquisition.kind == "bmode" and not whole:
            area = find_scanned_box(grey)
        return cls(grey[area], geometry, raster, area)

    def map_points(self, points: Array) -> Array:
        """Convert (sample, line) points of the frame to (row, column) points of `grey`."""
        if self.raster:
            points = self.raster.pixels(*points.T).T
        return points - [span.start for span in self.area]

    def from_frame(self, values: Array) -> Array:
        """Resample values from the frame's grid to that of `grey`."""
        values = values.astype(np.float32)
        return (np.nan_to_num(self.raster.convert(values)) if self.raster else values)[self.area]

    def to_frame(self, values: Array) -> Array:
        """Resample a map of any size that spans `grey` to the frame's grid, with 0 elsewhere."""
        canvas = np.zeros(self.raster.shape if self.raster else self.geometry.shape, np.float32)
        canvas[self.area] = resize(values, self.grey.shape)
        if not self.raster:
            return canvas
        places = self.raster.pixels(*np.indices(self.geometry.shape))
        return resample(canvas, *places).astype(np.float32)


def resize(values: Array, shape: tuple[int, ...]) -> Array:
    """Stretch an image to another shape, without aliasing."""
    image = Image.fromarray(values.astype(np.float32, copy=False))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def brighten(grey: Array, typical_level: float) -> Array:
    """Bend the grey curve so that the median echo is at least this fraction of white.

    A scanner's darker preset hides tissue from the networks, while a brighter one does no harm.
    """
    white = float(np.quantile(grey, _WHITE_QUANTILE))
    echo = grey[grey > _BLACK * white]
    if not white or (level := float(np.median(echo)) / white) >= typical_level:
        return grey
    return white * (grey / white) ** (math.log(typical_level) / math.log(level))


def render_grey(frame: Frame) -> Array:
    """Compute grey levels from 0 to 1 on the frame's own grid."""
    is_bmode = frame.recipe.acquisition.kind == "bmode"
    return _normalise_levels(frame) if is_bmode else _compress_echo(frame)


def _normalise_levels(frame: Frame) -> Array:
    """Bytes have a known black and white. Other levels are stretched; missing ones are black."""
    grey, is_bytes = frame.values.astype(np.float32), frame.values.dtype == np.uint8
    if not is_bytes:
        known = np.isfinite(grey)
        grey = np.where(known, grey - np.min(grey, where=known, initial=np.inf), np.float32(0))
    if grey.min() == grey.max():
        raise NoDataError("The image is blank.")
    return grey / (np.float32(255) if is_bytes else grey.max())


def _compress_echo(frame: Frame) -> Array:
    """Log-compress the envelope, with a time-gain compensation that is linear in depth."""
    envelope = frame.envelope
    usable = envelope.usable
    intensity = np.where(usable, envelope.amplitude, 0) ** 2
    intensity = ndimage.gaussian_filter(intensity, np.multiply(_SMOOTHING, envelope.cell.size))
    level = 10 * np.log10(intensity + np.finfo(np.float32).tiny)
    with_echo = np.flatnonzero(usable.any(axis=1))
    rows = with_echo[int(_WALL_FRACTION * len(with_echo)) :: 1 + len(with_echo) // _GAIN_ROWS]
    tissue = [np.quantile(level[row, usable[row]], _TISSUE_QUANTILE) for row in rows]
    gain = np.polyval(np.polyfit(rows, tissue, min(1, len(rows) - 1)), np.arange(len(level)))
    return np.clip(_TISSUE_GREY + (level - gain[:, None]) / RANGE_DB, 0, 1).astype(np.float32)
