"""Any frame as the picture that the networks were trained on, and the way back to its samples."""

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
from specklestat.scan.acquisition import Acquisition, is_picture
from specklestat.scan.geometry import Geometry
from specklestat.signal.conversion import Raster, resample
from specklestat.signal.field_of_view import scanned_area

RANGE_DB = 55.0  # from black to white: typical of abdominal presets, since the pictures state none
_TISSUE_GREY = 0.42  # of the brighter tissue at each depth
_TISSUE_QUANTILE = 0.7  # over the median, so that shadows and lost contact have no say
_SMOOTHING = 0.3  # cells; a scanner's B-mode is smoother than the envelope
_WALL_SHARE = 0.4  # of the depth: left out of the gain's fit
_GAIN_ROWS = 64  # the fit takes about one row in every 64th of the depth
_RENDERED_SIZE = 512  # pixels along the longer side


def picture_frames(scan: ArrayLike, **preparation: object) -> Frames:
    """The frames of a scan, which unlike those for statistics may be pictures."""
    options: dict[str, Any] = preparation
    return Frames.of(scan, pictures=is_picture(Acquisition.of(scan)), **options)


@dataclass(frozen=True)
class Picture:
    """The scanned area in grey from 0 to 1, with square pixels if the geometry is known."""

    grey: Array
    geometry: Geometry  # of the frame
    raster: Raster | None  # if the frame was scan-converted
    area: Box  # where `grey` lies in the frame, or in the raster

    @classmethod
    def of(cls, frame: Frame, whole: bool = False) -> Self:
        """A B-mode as it is, and raw echo as a scanner would show it. `whole` crops nothing."""
        geometry, shown = frame.geometry, frame.recipe.acquisition.kind == "bmode"
        grey = _from_levels(frame) if shown else _rendered(frame)
        is_square = geometry.name == "linear" and geometry.spacing == geometry.line_step
        raster = None
        if geometry.proportioned and not (geometry.square or is_square):
            raster = Raster(geometry, _RENDERED_SIZE)
            grey = np.nan_to_num(raster.convert(grey)).astype(np.float32)
        area = slice(0, grey.shape[0]), slice(0, grey.shape[1])
        if shown and not whole:
            area = scanned_area(grey)
        return cls(grey[area], geometry, raster, area)

    def place(self, points: Array) -> Array:
        """Rows of (sample, line) as rows of (row, column) in `grey`."""
        if self.raster:
            points = self.raster.pixels(*points.T).T
        return points - [span.start for span in self.area]

    def on_frame(self, plane: Array) -> Array:
        """A plane that spans `grey`, of any size, on the frame's grid; 0 beyond the picture."""
        canvas = np.zeros(self.raster.shape if self.raster else self.geometry.shape, np.float32)
        canvas[self.area] = resized(plane, self.grey.shape)
        if not self.raster:
            return canvas
        places = self.raster.pixels(*np.indices(self.geometry.shape))
        return resample(canvas, *places).astype(np.float32)


def resized(plane: Array, shape: tuple[int, ...]) -> Array:
    """A plane stretched to another shape, without aliasing."""
    image = Image.fromarray(plane.astype(np.float32, copy=False))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _from_levels(frame: Frame) -> Array:
    """Bytes have a known black and white. Other levels are stretched, with the missing black."""
    grey, is_bytes = frame.values.astype(np.float32), frame.values.dtype == np.uint8
    if not is_bytes:
        known = np.isfinite(grey)
        grey = np.where(known, grey - np.min(grey, where=known, initial=np.inf), np.float32(0))
    if grey.min() == grey.max():
        raise NoDataError("The picture is blank.")
    return grey / (np.float32(255) if is_bytes else grey.max())


def _rendered(frame: Frame) -> Array:
    """Log compression under a time gain that is linear in depth."""
    envelope = frame.envelope
    usable = envelope.usable
    intensity = np.where(usable, envelope.amplitude, 0) ** 2
    intensity = ndimage.gaussian_filter(intensity, np.multiply(_SMOOTHING, envelope.cell.size))
    level = 10 * np.log10(intensity + np.finfo(np.float32).tiny)
    heard = np.flatnonzero(usable.any(axis=1))
    rows = heard[int(_WALL_SHARE * len(heard)) :: 1 + len(heard) // _GAIN_ROWS]
    tissue = [np.quantile(level[row, usable[row]], _TISSUE_QUANTILE) for row in rows]
    gain = np.polyval(np.polyfit(rows, tissue, min(1, len(rows) - 1)), np.arange(len(level)))
    return np.clip(_TISSUE_GREY + (level - gain[:, None]) / RANGE_DB, 0, 1).astype(np.float32)
