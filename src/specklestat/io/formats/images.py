"""B-mode pictures: PNG, TIFF and the like."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from specklestat.core.arrays import Array
from specklestat.io.candidates import CONVERTED, Candidate, require_bytes, require_room
from specklestat.io.colours import are_channels, echo_of
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DIMS

GREATEST_RATIO = 20_000  # of a compressed picture to its file
_MM_PER_INCH = 25.4
_SEPARATE_PLANES = 2
# By TIFF's orientation: whether to swap rows with columns, and then which axes to reverse.
_TURNS = {
    2: (False, (-1,)),
    3: (False, (-2, -1)),
    4: (False, (-2,)),
    5: (True, ()),
    6: (True, (-1,)),
    7: (True, (-2, -1)),
    8: (True, (-2,)),
}


def read(path: Path) -> list[Candidate]:
    """The pages of a picture. More than 8 bits may be RF or an envelope, so that is left open."""
    pages = tiff_planes(path)
    spacing: tuple[float, ...] = ()
    if pages is None:
        pages = np.array([_grey(page) for page in shown_pages(path)])
        spacing = _print_spacing(path)
    elif pages.dtype == np.uint8 and len(pages) in (3, 4):
        colours = np.moveaxis(pages, 0, -1)
        pages = echo_of(colours)[None] if are_channels(colours) else pages
    if pages.dtype == np.uint8:
        return [
            Candidate("picture", pages, "bmode", DIMS, replace(CONVERTED, print_spacing=spacing))
        ]
    return [Candidate("picture", pages, stated=Acquisition(print_spacing=spacing), in_slices=True)]


def _print_spacing(path: Path) -> tuple[float, ...]:
    """Return the pixel height and width in mm that ITK derives from a print resolution."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        dpi = np.array(image.info.get("dpi", ()), float)[::-1]
    return tuple((_MM_PER_INCH / dpi).tolist()) if np.all(dpi > 1) else ()


def _grey(page: Image.Image) -> Array:
    if page.mode in ("L", "F") or page.mode.startswith("I"):
        return np.array(page)
    return echo_of(np.array(page.convert("RGB")))


def shown_pages(path: Path) -> Iterator[Image.Image]:
    """Each page, turned as viewers show it."""
    # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is on its side.
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        Image.open(file) as image,
    ):
        # Pillow only warns of a cut TIFF, and drops its last pages.
        warnings.filterwarnings("error", "(?i).*(corrupt|truncated)")
        size = image.width * image.height * getattr(image, "n_frames", 1)
        require_room(4 * size)
        require_bytes(size // GREATEST_RATIO, path.stat().st_size)
        # The further pictures in a camera's JPEG are previews.
        for page in [image] if image.format == "MPO" else ImageSequence.Iterator(image):
            yield ImageOps.exif_transpose(page)


def tiff_planes(path: Path) -> Array | None:
    """A TIFF that Pillow would reduce to 8-bit colour or refuse. None for any other picture.

    tifffile stores a stack of three or four frames as the planes of one colour picture.
    """
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    import tifffile

    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series[0]
        coloured, apart = page.samplesperpixel > 1, page.planarconfig == _SEPARATE_PLANES
        if page.bitspersample < 64 and not (coloured and (apart or page.bitspersample > 8)):
            return None
        require_room(series.nbytes)
        require_bytes(series.nbytes // GREATEST_RATIO, path.stat().st_size)
        planes = series.asarray()
        swapped, reversed_axes = _TURNS.get(page.tags.valueof("Orientation"), (False, ()))
    if coloured and not apart:
        planes = np.moveaxis(planes, -1, -3)
        if np.all(planes[..., :3, :, :] == planes[..., :1, :, :]):
            planes = planes[..., 0, :, :]
    elif coloured and planes.ndim == 4 and planes.dtype == np.uint8:
        planes = np.array([echo_of(frame) for frame in np.moveaxis(planes, 1, -1)])
    planes = planes.reshape(-1, *planes.shape[-2:])
    return np.flip(planes.swapaxes(1, 2) if swapped else planes, reversed_axes)
