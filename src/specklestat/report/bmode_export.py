"""Exporting a scan's B-mode on grids from which masks can be read back."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from specklestat.io.masks import write_volume
from specklestat.io.masks.alignment import EXPORTED_IMAGE
from specklestat.report.greys import to_grey_levels
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import frame_at
from specklestat.signal.scan_conversion import DRAWING_SIZE, Raster

_VOLUME = "bmode.nrrd"
FILES = (EXPORTED_IMAGE, _VOLUME)


def export_bmode(scan: xr.DataArray, folder: Path) -> None:
    """Write the first frame as an image, in true proportions if known, and all as a volume."""
    grey, geometry = to_grey_levels(scan), Geometry.of(scan)
    image = frame_at(grey, 0).values
    if geometry.proportioned and not Acquisition.of(scan).converted:
        converted = Raster(geometry, DRAWING_SIZE).convert(image)
        image = np.nan_to_num(converted).round().astype(np.uint8)
    Image.fromarray(image).save(folder / EXPORTED_IMAGE)
    write_volume(grey, folder / _VOLUME)
