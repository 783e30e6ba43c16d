"""Masks that were saved as image files."""

from pathlib import Path

import numpy as np
from PIL import Image

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.formats.images import read_pages, read_tiff_planes

ENDINGS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
_BLACK = 0x000000
_MATPLOTLIB_ZERO = 0x440154  # This is the first colour of viridis.
# Red, green, blue, yellow, cyan, magenta and white are 1 to 7.
_PURE = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
_LIT = 0.6  # A channel is on if it exceeds this fraction of the colour's strongest channel.
_SURROUNDS = 0.75  # The background covers at least this fraction of an image's border.
_VISIBLE = 16  # Lower grey levels look black, so they must be label numbers and not shades.
_PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 262, 0
# At least this fraction of a true region's pixels are the corner of a uniform 2 x 2 square.
_SOLID = 0.2


def read_labels(path: Path, *, tissues: bool) -> Array:
    """Read labels. Grey levels and palette indices keep their values, and colours are numbered."""
    if (planes := read_tiff_planes(path)) is not None:
        return np.squeeze(planes)
    with Image.open(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError("JPEG blurs a mask's values.", "Save it as PNG.")
        # ImageJ shows its masks through an inverting lookup table, which Pillow applies.
        inverted = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO
    pages = list(read_pages(path))
    if len(pages[0].getbands()) == 1:
        values = np.squeeze([np.array(page) for page in pages])
        if inverted and pages[0].mode in ("1", "L"):
            values = ~values
        if pages[0].mode != "P":
            return _zero_background(values)
        if tissues or _indices_are_labels(values, pages[0]):
            return values
    colours = np.squeeze([np.array(page.convert("RGBA")) for page in pages])
    return _label_colours(colours, tissues)


def _take_border(values: Array) -> Array:
    rows, columns = values[..., [0, -1], :], values[..., :, [0, -1]]
    return np.concatenate([rows.ravel(), columns.ravel()])


def _find_border_value(values: Array) -> int | None:
    """Return the value that covers most of an image's border, if there is one."""
    found, counts = np.unique(_take_border(values), return_counts=True)
    return int(found[counts.argmax()]) if counts.max() >= _SURROUNDS * counts.sum() else None


def _indices_are_labels(indices: Array, page: Image.Image) -> bool:
    """Tell whether index 0 is the background. Colour quantisation may put that at any index."""
    outside = _find_border_value(indices)
    if not outside:
        return True
    palette = np.reshape(page.getpalette() or (), (-1, 3))
    is_grey = outside < len(palette) and np.ptp(palette[outside]) == 0
    return bool(
        _take_border(indices).min() == 0 and not is_grey and "transparency" not in page.info
    )


def _zero_background(grey: Array) -> Array:
    """Set a grey background, if there is one, to 0."""
    if grey.dtype != np.uint8 or grey.min() == grey.max():
        return grey
    if np.all(_take_border(grey) == 255):
        raise InputError(
            "its whole border is white, so its region may be the white or the dark part.",
            "Save it with a black background.",
            "If the white part is the region, give that the value 1.",
        )
    if grey.min() >= _VISIBLE and (outside := _find_border_value(grey)):
        return np.where(grey == outside, 0, grey)
    return grey


def _label_colours(colours: Array, tissues: bool) -> Array:
    opaque = colours[..., 3] > 0
    channels = colours[..., :3].astype(np.int32) * opaque[..., None]
    if not channels.any():  # The mask is black on a transparent background, or is empty.
        return np.zeros_like(opaque) if opaque.all() else colours[..., 3]
    if np.all(channels == channels[..., :1]):
        return _zero_background(channels[..., 0].astype(np.uint8))
    codes = channels @ [0x10000, 0x100, 1]
    found, where = np.unique(codes, return_inverse=True)
    is_region = found != (_find_background(codes) if opaque.all() else _BLACK)
    if tissues and is_region.sum() > 1:
        raise InputError(
            "its colours do not say which tissue is which.",
            "Save it as grey levels or palette indices: 1 lumen, 2 lipidic, 3 fibrotic, 4 "
            "calcified.",
        )
    numbers = np.zeros(len(found), int)
    numbers[is_region] = _number_colours(found[is_region])
    return numbers[where.reshape(codes.shape)]


def _find_background(codes: Array) -> int:
    """Return the colour of the background."""
    if np.any(codes == _MATPLOTLIB_ZERO):
        return _MATPLOTLIB_ZERO
    surround = _find_border_value(codes)
    if np.any(codes == _BLACK) and (surround is None or np.any(_take_border(codes) == _BLACK)):
        return _BLACK
    if codes.min() == codes.max():
        return _BLACK  # One region covers the whole frame.
    if surround is None or np.any(codes == _BLACK):
        raise InputError(
            "it does not show which of its colours is the background.",
            "Save it with a black or transparent background.",
        )
    return surround


def _number_colours(codes: Array) -> Array:
    """Number each colour as the pure colour that it resembles, which is the same in every file.

    If several resemble one pure colour, the nearest gets its number. The others count on from 8,
    the darkest first.
    """
    channels = codes[:, None] >> np.array([16, 8, 0]) & 255
    lit = channels > _LIT * channels.max(axis=1, keepdims=True)
    resembled = np.all(lit[:, None] == _PURE, axis=2).argmax(axis=1)
    nearest_first = np.argsort(np.abs(channels - 255 * lit).sum(axis=1), kind="stable")
    winners = nearest_first[np.unique(resembled[nearest_first], return_index=True)[1]]
    numbers = np.zeros(len(codes), int)
    numbers[winners] = resembled[winners] + 1
    darkest_first = np.argsort(channels.sum(axis=1), kind="stable")
    others = darkest_first[numbers[darkest_first] == 0]
    numbers[others] = len(_PURE) + 1 + np.arange(len(others))
    return numbers


def require_crisp(values: Array) -> None:
    """Refuse an ordinary image, or a mask whose edges were smoothed into intermediate values."""
    found, counts = np.unique(values[values > 0], return_counts=True)
    if len(found) <= 2 or values.ndim < 2:
        return
    # A volume's slices may lie along any of its axes, so its two longest axes are examined.
    values = np.moveaxis(values, np.argsort(values.shape)[-2:].tolist(), (-2, -1))
    corner = values[..., 1:, 1:]
    solid = (corner == values[..., :-1, 1:]) & (corner == values[..., 1:, :-1])
    solid &= (corner == values[..., :-1, :-1]) & (corner > 0)
    blocks = np.bincount(np.searchsorted(found, corner[solid]), minlength=len(found))
    if np.mean(blocks < _SOLID * counts) > 0.5:
        raise InputError(
            f"it has {len(found)} different values, so it is an image or a smoothed mask.",
            "Save the mask alone as PNG, without antialiasing.",
        )
