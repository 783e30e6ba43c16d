"""Blanking the annotations that a scanner burns into a B-mode image, such as a patient's name.

The image is divided into small square tiles, and each tile is tested for echo and for text. Echo
varies from pixel to pixel along both axes, which a background, a banner or a grey bar does not.
Text consists of thin strokes with sharp sides on a flat background, which no beam can produce.
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from specklestat.core.arrays import Array, subsample
from specklestat.core.kernels.morphology import find_row_ends, keep_large_components, solid_parts
from specklestat.scan.acquisition import Acquisition

_TILES_ALONG = 200  # The number of tiles along the longer side of the image.
_BACKGROUND_PIXELS = 10_000  # This many pixels are enough to measure the background's grey level.
_FEWEST_TILES = 16  # An image with fewer tiles along its shorter side has no room for annotations.

# Grey levels, on a scale on which the image spans 0 to 255.
_ABOVE_BLACK = 1.5  # This exceeds the noise that JPEG leaves in a black background.
_BRIGHT_ECHO = 10  # This exceeds the noise that a video capture leaves there.
_LEAST_VARIATION = 2  # Neighbouring tiles of tissue differ by this much. Pixel noise averages out.
_FAINTEST_TEXT = 25  # The smallest contrast of a stroke with its background.

# Fractions of the range of grey levels in a tile's neighbourhood.
_SHARP_STEP = 0.6  # the side of a stroke rises this far within two pixels
_NEAR_BACKGROUND = 0.2  # JPEG ringing stays this close to the background

# Fractions of the pixels in a tile's neighbourhood.
_LEAST_DARK_BACKGROUND = 0.3
_LEAST_LIGHT_BACKGROUND = 0.5  # This is higher, because log-compressed speckle is mostly light.
_LEAST_TEXTURE = 0.1  # In echo, at least this fraction of the pixels differ from their neighbour.

# Distances in tiles.
_TEXT_REACH = 2  # This covers the horizontal strokes of a letter, and the ringing around it.
_THINNEST_ECHO = 7
_MARGIN = 2  # This margin is added around the echo.

_SMALLEST_WORD = 50  # In tiles. A single stroke covers fewer, and is more often a sharp echo.
_SMALLEST_PART = 0.02  # A fraction of the largest connected component of the echo.
_TALLEST_BANNER = 0.15  # of the image's height


def blank_annotations(frame: Array, known: Acquisition) -> Array:
    """Return a frame in which everything outside the scanned area has the background's level.

    Only a screen can have annotations. Raw echo, and B-mode that has not been scan-converted, are
    returned unchanged.
    """
    has_scan_lines = known.fs or known.geometry in ("convex", "ivus")
    if known.kind != "bmode" or (has_scan_lines and not known.converted):
        return frame
    keep = find_scanned_pixels(frame) | np.isnan(frame)
    if keep.all():
        return frame
    outside = subsample(frame[~keep], _BACKGROUND_PIXELS)
    return np.where(keep, frame, np.quantile(outside, 0.25, method="lower"))


def find_scanned_pixels(image: Array) -> Array:
    """Return a mask of the sector, rectangle or disc that holds the echo of a B-mode image.

    The mask is the convex hull of the echo, without any text on a dark background. Text that is
    written over tissue cannot be removed without the tissue, and stays inside the mask.
    """
    side = max(2, round(max(image.shape) / _TILES_ALONG))
    low, high = (float(extreme.reduce(image, axis=None)) for extreme in (np.fmin, np.fmax))
    if min(image.shape) < _FEWEST_TILES * side or not 0 < high - low < np.inf:
        return np.ones(image.shape, bool)
    grey = np.nan_to_num((image.astype(np.float32) - low) * np.float32(255 / (high - low)))
    grey = np.pad(grey, [(0, -length % side) for length in grey.shape], mode="edge")

    level = _average_tiles(grey, side)
    black = np.quantile(level, 0.02)
    text = keep_large_components(_dilate(_find_strokes(grey, side), _TEXT_REACH), _SMALLEST_WORD)
    textured = _find_texture(grey, side) & ~text
    echo = _keep_main_echo(textured & (level > black + _ABOVE_BLACK))
    echo = _remove_banners(echo, text)
    field = _dilate(_fill_convex_hull(echo), _MARGIN) if echo.any() else np.ones_like(echo)

    # Sharp echoes can resemble strokes, so nothing is blanked among unmistakable tissue.
    bright = level > black + _BRIGHT_ECHO
    varies = ndimage.morphological_gradient(level, (1, 3)) > _LEAST_VARIATION
    tissue = _keep_main_echo(echo & bright & (ndimage.uniform_filter(np.float32(varies), 3) > 0.5))
    unbroken = _reduce_tiles(np.minimum, grey, side) > black + _BRIGHT_ECHO
    edge = _dilate(tissue, _TEXT_REACH + 1, rows=_TEXT_REACH) & unbroken
    edge = _dilate(edge, 1, rows=0)  # the side of the scanned area may cut through a tile
    keep = _fill_convex_hull(tissue) | edge | (field & ~text)
    return _to_pixels(keep, side)[: image.shape[0], : image.shape[1]]


def _find_strokes(grey: Array, side: int) -> Array:
    """Mark the tiles that hold both sides of a sharp vertical stroke on a flat background."""
    darkest = ndimage.minimum_filter(_reduce_tiles(np.minimum, grey, side), 3)
    brightest = ndimage.maximum_filter(_reduce_tiles(np.maximum, grey, side), 3)
    contrast = brightest - darkest
    steps = np.zeros_like(grey)
    steps[:, 1:-1] = grey[:, 2:] - grey[:, :-2]
    least = np.maximum(_SHARP_STEP * contrast, _FAINTEST_TEXT)
    rises = _reduce_tiles(np.maximum, steps, side) > least
    falls = _reduce_tiles(np.minimum, steps, side) < -least
    strokes = _dilate(rises, 1, rows=0) & _dilate(falls, 1, rows=0)

    tolerance = _NEAR_BACKGROUND * contrast
    on_dark = _measure_local_fraction(grey <= _to_pixels(darkest + tolerance, side), side)
    on_light = _measure_local_fraction(grey >= _to_pixels(brightest - tolerance, side), side)
    return strokes & ((on_dark > _LEAST_DARK_BACKGROUND) | (on_light > _LEAST_LIGHT_BACKGROUND))


def _find_texture(grey: Array, side: int) -> Array:
    """Mark the tiles whose grey levels vary along both axes."""
    down, across = (
        _measure_local_fraction(grey != np.roll(grey, 1, axis), side) for axis in (0, 1)
    )
    return np.minimum(down, across) > _LEAST_TEXTURE


def _keep_main_echo(candidates: Array) -> Array:
    """Keep the connected parts of a mask that contain a large, solid patch."""
    solid = solid_parts(candidates, _THINNEST_ECHO, _SMALLEST_PART)
    parts, count = ndimage.label(candidates)
    return candidates & (np.bincount(parts[solid], minlength=count + 1) > 0)[parts]


def _remove_banners(echo: Array, text: Array) -> Array:
    """Remove the low strips that lie apart from the main echo and touch text.

    Compression gives a shaded banner or a bar of buttons as much texture as tissue has.
    """
    parts, count = ndimage.label(echo)
    if count < 2:
        return echo
    heights = np.array([0, *(rows.stop - rows.start for rows, _ in ndimage.find_objects(parts))])
    touches_text = np.bincount(parts[_dilate(text, 1)], minlength=count + 1) > 0
    is_banner = touches_text & (heights < min(_TALLEST_BANNER * len(echo), heights.max()))
    return echo & ~is_banner[parts]


def _fill_convex_hull(mask: Array) -> Array:
    """Return the convex hull of a mask that is empty or has a solid patch."""
    from scipy.spatial import ConvexHull

    rows, left, right = find_row_ends(mask)
    if not rows.size:
        return mask
    corners = np.c_[np.r_[left, right], np.r_[rows, rows]]
    outline = corners[ConvexHull(corners).vertices]
    canvas = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(canvas).polygon(outline.ravel().tolist(), fill=1)
    return np.asarray(canvas)


def _dilate(mask: Array, tiles: int, rows: int | None = None) -> Array:
    """Grow a mask by so many tiles, or by a different number of `rows` up and down."""
    return ndimage.maximum_filter(mask, (2 * (tiles if rows is None else rows) + 1, 2 * tiles + 1))


def _reduce_tiles(operation: np.ufunc, values: Array, side: int) -> Array:
    """Reduce each tile to one value. Whole rows are combined first, which is much faster."""
    rows = operation.reduce(values.reshape(-1, side, values.shape[1]), axis=1)
    return operation.reduce(np.ascontiguousarray(rows.T).reshape(-1, side, len(rows)), axis=1).T


def _average_tiles(values: Array, side: int) -> Array:
    return _reduce_tiles(np.add, values.astype(np.float32, copy=False), side) / side**2


def _measure_local_fraction(marked: Array, side: int) -> Array:
    """Return the fraction of marked pixels in each tile and its eight neighbours."""
    return ndimage.uniform_filter(_average_tiles(marked, side), 3)


def _to_pixels(tiles: Array, side: int) -> Array:
    return tiles.repeat(side, axis=1).repeat(side, axis=0)
