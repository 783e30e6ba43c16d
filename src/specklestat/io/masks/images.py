"""Masks that were saved as pictures."""

from pathlib import Path

import numpy as np
from PIL import Image

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.formats.images import shown_pages, tiff_planes

ENDINGS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg")
_BLACK = 0x000000
_MATPLOTLIB_ZERO = 0x440154  # the first colour of viridis
# Red, green, blue, yellow, cyan, magenta and white are 1 to 7.
_PURE = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
_LIT = 0.6  # of a colour's strongest channel
_SURROUNDS = 0.75  # the share of a picture's edge that its background holds
_VISIBLE = 16  # grey levels under this look black, and so are numbers and not shades
_PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 262, 0
_SOLID = 0.2  # the least share of a region's pixels that start a 2 x 2 block of it


def labels_in(path: Path, *, tissues: bool) -> Array:
    """Grey levels or palette indices as they are stored, and colours by their numbers."""
    if (planes := tiff_planes(path)) is not None:
        return np.squeeze(planes)
    with Image.open(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError("JPEG blurs a mask's values. Save it as PNG.")
        # ImageJ shows its masks through an inverting table, which Pillow applies.
        inverted = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO
    pages = list(shown_pages(path))
    if len(pages[0].getbands()) == 1:
        values = np.squeeze([np.array(page) for page in pages])
        if inverted and pages[0].mode in ("1", "L"):
            values = ~values
        if pages[0].mode != "P":
            return _with_black_outside(values)
        if tissues or _indices_are_labels(values, pages[0]):
            return values
    colours = np.squeeze([np.array(page.convert("RGBA")) for page in pages])
    return _from_colours(colours, tissues)


def _edge(values: Array) -> Array:
    rows, columns = values[..., [0, -1], :], values[..., :, [0, -1]]
    return np.concatenate([rows.ravel(), columns.ravel()])


def _surround(values: Array) -> int | None:
    """The value that lies along most of a picture's edge."""
    found, counts = np.unique(_edge(values), return_counts=True)
    return int(found[counts.argmax()]) if counts.max() >= _SURROUNDS * counts.sum() else None


def _indices_are_labels(indices: Array, page: Image.Image) -> bool:
    """Programs that only reduce a picture's colours may put its background at any index."""
    outside = _surround(indices)
    if not outside:
        return True
    palette = np.reshape(page.getpalette() or (), (-1, 3))
    is_grey = outside < len(palette) and np.ptp(palette[outside]) == 0
    return bool(_edge(indices).min() == 0 and not is_grey and "transparency" not in page.info)


def _with_black_outside(grey: Array) -> Array:
    """Grey levels in which a grey background, if there is one, has become 0."""
    if grey.dtype != np.uint8 or grey.min() == grey.max():
        return grey
    if np.all(_edge(grey) == 255):
        raise InputError(
            "it is white all round, so its region may be the white or the dark. Save it with the "
            "background black; or, if the surround is the region, give that the value 1."
        )
    if grey.min() >= _VISIBLE and (outside := _surround(grey)):
        return np.where(grey == outside, 0, grey)
    return grey


def _from_colours(colours: Array, tissues: bool) -> Array:
    opaque = colours[..., 3] > 0
    channels = colours[..., :3].astype(np.int32) * opaque[..., None]
    if not channels.any():  # black on a transparent ground, or nothing
        return np.zeros_like(opaque) if opaque.all() else colours[..., 3]
    if np.all(channels == channels[..., :1]):
        return _with_black_outside(channels[..., 0].astype(np.uint8))
    codes = channels @ [0x10000, 0x100, 1]
    found, where = np.unique(codes, return_inverse=True)
    is_region = found != (_background(codes) if opaque.all() else _BLACK)
    if tissues and is_region.sum() > 1:
        raise InputError(
            "its colours do not say which tissue is which. Save it as grey levels or palette "
            "indices: 1 lumen, 2 lipidic, 3 fibrotic, 4 calcified."
        )
    numbers = np.zeros(len(found), int)
    numbers[is_region] = _colour_numbers(found[is_region])
    return numbers[where.reshape(codes.shape)]


def _background(codes: Array) -> int:
    """The colour that marks no region."""
    if np.any(codes == _MATPLOTLIB_ZERO):
        return _MATPLOTLIB_ZERO
    surround = _surround(codes)
    if np.any(codes == _BLACK) and (surround is None or np.any(_edge(codes) == _BLACK)):
        return _BLACK
    if codes.min() == codes.max():
        return _BLACK  # one region covers the frame
    if surround is None or np.any(codes == _BLACK):
        raise InputError(
            "it does not show which of its colours is the background. Save it with the background "
            "black or transparent."
        )
    return surround


def _colour_numbers(codes: Array) -> Array:
    """A colour is numbered as the pure one that it resembles, so alike in every file.

    Of several that resemble one, the nearest is; the others count on from 8, the darkest first.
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
    """Refuse a picture, or a mask whose edges were smoothed into values of their own."""
    found, counts = np.unique(values[values > 0], return_counts=True)
    if len(found) <= 2 or values.ndim < 2:
        return
    # A volume's slices may lie along any of its axes, so its two longest are judged.
    values = np.moveaxis(values, np.argsort(values.shape)[-2:].tolist(), (-2, -1))
    corner = values[..., 1:, 1:]
    solid = (corner == values[..., :-1, 1:]) & (corner == values[..., 1:, :-1])
    solid &= (corner == values[..., :-1, :-1]) & (corner > 0)
    blocks = np.bincount(np.searchsorted(found, corner[solid]), minlength=len(found))
    if np.mean(blocks < _SOLID * counts) > 0.5:
        raise InputError(
            f"it has {len(found)} different values, so it is a picture or a smoothed mask. "
            "Save the mask alone as PNG, without antialiasing."
        )
