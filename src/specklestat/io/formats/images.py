"""Image files, such as PNG, JPEG and TIFF."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from specklestat.core.arrays import Array
from specklestat.io.candidates import CONVERTED, Candidate, require_bytes, require_room
from specklestat.io.colours import are_channels, convert_to_grey
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DIMS

GREATEST_RATIO = 20_000  # No real image is compressed by a larger factor.
_MM_PER_INCH = 25.4
_SEPARATE_PLANES = 2
# For each TIFF orientation, this says whether to transpose and then which axes to reverse.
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
    """Read the pages of an image. With more than 8 bits, they may also be RF or an envelope."""
    pages = read_tiff_planes(path)
    spacing: tuple[float, ...] = ()
    if pages is None:
        pages = np.array([_convert_page(page) for page in read_pages(path)])
        spacing = _read_print_spacing(path)
    elif pages.dtype == np.uint8 and len(pages) in (3, 4):
        colours = np.moveaxis(pages, 0, -1)
        pages = convert_to_grey(colours)[None] if are_channels(colours) else pages
    if pages.dtype == np.uint8:
        return [
            Candidate("picture", pages, "bmode", DIMS, replace(CONVERTED, print_spacing=spacing))
        ]
    return [Candidate("picture", pages, stated=Acquisition(print_spacing=spacing), in_slices=True)]


def _read_print_spacing(path: Path) -> tuple[float, ...]:
    """Return the pixel height and width in mm that ITK derives from a print resolution."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        dpi = np.array(image.info.get("dpi", ()), float)[::-1]
    return tuple((_MM_PER_INCH / dpi).tolist()) if np.all(dpi > 1) else ()


def _convert_page(page: Image.Image) -> Array:
    if page.mode in ("L", "F") or page.mode.startswith("I"):
        return np.array(page)
    return convert_to_grey(np.array(page.convert("RGB")))


def read_pages(path: Path) -> Iterator[Image.Image]:
    """Yield each page, oriented as image viewers show it."""
    # Given a file name, Pillow memory-maps a plain TIFF and scrambles one that is rotated.
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        Image.open(file) as image,
    ):
        # Pillow only warns about a truncated TIFF, and would drop its last pages.
        warnings.filterwarnings("error", "(?i).*(corrupt|truncated)")
        size = image.width * image.height * getattr(image, "n_frames", 1)
        require_room(4 * size)
        require_bytes(size // GREATEST_RATIO, path.stat().st_size)
        # The further images in a camera's JPEG are previews.
        for page in [image] if image.format == "MPO" else ImageSequence.Iterator(image):
            yield ImageOps.exif_transpose(page)


def read_tiff_planes(path: Path) -> Array | None:
    """Read a TIFF that Pillow would refuse or reduce to 8 bits. Return None for any other image.

    tifffile stores a stack of three or four frames as the channels of one colour image.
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
        planes = np.array([convert_to_grey(frame) for frame in np.moveaxis(planes, 1, -1)])
    planes = planes.reshape(-1, *planes.shape[-2:])
    return np.flip(planes.swapaxes(1, 2) if swapped else planes, reversed_axes)
