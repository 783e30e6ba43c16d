"""Finding the catheter, the round field of view and a console's marks in Cartesian images.

Grey levels run from 0 to 1 here, and `pixel` is the height and the width of a pixel.
"""

import numpy as np
import scipy  # scipy.signal loads on first use, which saves polar scans half a second.
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.morphology import fill_holes, keep_largest_component
from specklestat.ivus.views import fit_circle

Pixel = tuple[float, float]
_VOTING_SIDE = 256  # Larger images are subsampled to about this many pixels a side.
_VOTING_ERROR = 0.04  # The vessel's layers can pull the vote by this fraction of the shorter side.
_RIM_TOLERANCES = (0.15, 0.08, 0.04, 0.02, 0.01, 0.01)  # of the radius, in each round of the fit
_RIM_SECTORS, _MIN_RIM_COVERAGE = 72, 0.45  # This fraction of the sectors must be half covered.
_MAX_RIM_OFFSET = 0.2  # the distance of the rim's centre from the first guess, over its radius
# Circularity is the mean cosine of twice the angle between the speckle and a circle round the
# centre. It is positive on every side of an IVUS image, but not of a linear or a sector scan.
_MIN_CIRCULARITY = 0.08
_CIRCULARITY_RADIUS = 0.35  # It is measured within this fraction of the shorter side.
_MARK_WIDTH = 0.012  # of the shorter side; the dots of a graticule and letters are thinner
_MARK_STEP = 0.3  # No beam makes so large a step of grey level from one pixel to the next.
_FLAT = 0.015  # Lossy compression leaves a flat area this uneven.
_EVEN = 0.15  # A row of the catheter varies by less than this with the angle.
_SPECKLE_SIZE = 7  # samples; speckle is finer than this, and a console's graphics are coarser
_MIN_SPECKLED_LINES = 0.15  # Within the field of view, this fraction of the lines shows speckle.
_RIM_ROWS, _RING_STEP = 12, 0.08
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
# The background fills more than the first fraction of each corner, and less than the second of
# the central disc.
_FLAT_CORNER, _FLAT_DISC = 0.7, 0.6


def locate_catheter(frames: Array, pixel: Pixel) -> tuple[float, float]:
    """Return the row and the column of the catheter's centre.

    Speckle is elongated along circles round the catheter, which gives its place roughly. The rim
    of the field of view gives it exactly. An image with neither is not Cartesian IVUS.
    """
    step = max(1, round(min(frames.shape[1:]) / _VOTING_SIDE))
    orientation, middle = (
        _measure_orientation(frames, step, pixel),
        (np.array(frames.shape[1:]) - 1) / 2,
    )
    voted = _vote_for_centre(orientation, pixel)
    is_circular = _measure_circularity(orientation, voted, pixel) > _MIN_CIRCULARITY
    centre = voted * step if is_circular else middle
    if (exact := _fit_rim(frames, centre, pixel)) is not None:
        centre = middle if np.abs(exact - middle).max() < 1 else exact
    elif not is_circular:
        raise InputError(
            "This image shows no catheter, because its speckle does not run round a centre.",
            "If it is polar IVUS, with the radius down and the angle across, give `geometry=ivus`.",
        )
    elif np.hypot(*(centre - middle)) < _VOTING_ERROR * min(frames.shape[1:]):
        centre = middle
    return float(centre[0]), float(centre[1])


def _vote_for_centre(orientation: Array, pixel: Pixel) -> Array:
    """Find the pixel whose circles best follow the speckle. Nearby speckle counts most."""
    reach = np.array(orientation.shape) - 1
    offsets = _compute_offsets(2 * reach + 1, reach, pixel) / min(pixel)
    circles = np.exp(-2j * np.angle(offsets)) / np.sqrt(np.abs(offsets) + 4)
    votes = scipy.signal.fftconvolve(orientation, circles, mode="same").real
    return np.array(np.unravel_index(votes.argmax(), votes.shape))


def _measure_texture(values: Array, size: int | tuple[int, ...]) -> Array:
    """Return the height of the peaks and troughs that are narrower than `size`.

    A step between two flat areas, such as the edge of a console's panel, has no texture.
    """
    return ndimage.grey_closing(values, size) - ndimage.grey_opening(values, size)


def _fit_rim(frames: Array, guess: Array, pixel: Pixel) -> Array | None:
    """Return the centre of the circle on which the echo ends, if it does so on most sides."""
    brightest = frames.max(axis=0)
    edge = np.concatenate([frames[0, [0, -1]].ravel(), frames[0, :, [0, -1]].ravel()])
    echo = np.abs(frames - np.median(edge)).max(axis=0) > _FLAT
    # If a grey panel fills the corners round the field, only its texture tells the echo apart.
    for mask in (_measure_texture(brightest, _SPECKLE_SIZE) > _FLAT, echo):
        field = fill_holes(keep_largest_component(ndimage.binary_opening(mask & echo, None, 2)))
        if (centre := _fit_outline(field, guess, pixel)) is not None:
            return centre
    return None


def _fit_outline(field: Array, guess: Array, pixel: Pixel) -> Array | None:
    on_rim = field & ~ndimage.binary_erosion(field, border_value=1)
    rim = _compute_offsets(field.shape, guess, pixel)[on_rim]
    if len(rim) < min(field.shape):
        return None
    centre, radius = 0j, float(np.quantile(np.abs(rim), 0.7))
    for tolerance in _RIM_TOLERANCES:  # Shadows and labels make outliers, so the fit is trimmed.
        inliers = rim[np.abs(np.abs(rim - centre) / radius - 1) < tolerance]
        if len(inliers) < 3:
            return None
        centre, radius = fit_circle(inliers)
    counts = np.histogram(np.angle(inliers - centre), _RIM_SECTORS, (-np.pi, np.pi))[0]
    covered = counts * min(pixel) / radius > np.pi / _RIM_SECTORS
    if covered.mean() < _MIN_RIM_COVERAGE or abs(centre) > _MAX_RIM_OFFSET * radius:
        return None
    return guess + np.array([centre.imag, centre.real]) / pixel


def _compute_offsets(shape: Array | tuple[int, ...], centre: Array, pixel: Pixel) -> Array:
    """Return each pixel's offset from a centre, as x + iy."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (columns - centre[1]) * pixel[1] + 1j * (rows - centre[0]) * pixel[0]


def _measure_orientation(frames: Array, step: int, pixel: Pixel) -> Array:
    """Return the gradient's direction as a doubled angle, whose magnitude is its coherence."""
    smooth = ndimage.gaussian_filter(frames, (0, 0.6 * step, 0.6 * step))[:, ::step, ::step]
    down, across = np.gradient(smooth, *(side / min(pixel) for side in pixel), axis=(1, 2))
    doubled = ((across + 1j * down) ** 2).mean(axis=0)
    energy = (across**2 + down**2).mean(axis=0)
    return ndimage.gaussian_filter(doubled, 2) / (ndimage.gaussian_filter(energy, 2) + 1e-5)


def _measure_circularity(orientation: Array, centre: Array, pixel: Pixel) -> float:
    """Return how well speckle follows circles round a centre, on the worst of its four sides."""
    offsets = _compute_offsets(orientation.shape, centre, pixel)
    near = np.abs(offsets) < _CIRCULARITY_RADIUS * min(np.multiply(orientation.shape, pixel))
    angle, orientation = np.angle(offsets[near]), orientation[near]
    side = np.rint(angle / (np.pi / 2)).astype(int) % 4
    along = np.bincount(side, (orientation * np.exp(-2j * angle)).real, 4)
    # The added constant keeps a side with little speckle, as in a shadow, near zero.
    weight = np.bincount(side, np.abs(orientation), 4) + 0.2 * len(side) / 4
    return float(np.min(along / weight))


def find_console_marks(frames: Array) -> Array:
    """Return the pixels of graticules and text, which are thin, bright, sharp and stationary."""
    still = frames.min(axis=0)
    width = max(5, round(_MARK_WIDTH * min(still.shape)))
    thin = ndimage.white_tophat(still, width) > _MARK_STEP
    sharp = still - ndimage.minimum_filter(still, 3) > (1 if len(frames) > 2 else 1.5) * _MARK_STEP
    return ndimage.binary_dilation(thin & sharp, np.ones((3, 3)))


def measure_field_of_view(unwrapped: Array) -> float:
    """Return the fraction of the radii that holds echo, in frames of (frame, radius, angle).

    Only speckle has texture both along the beam and across it. A ring that the console draws round
    the field does not, and neither does the edge of a panel.
    """
    along, across = (
        _measure_texture(unwrapped, size) for size in ((1, _SPECKLE_SIZE, 1), (1, 1, _SPECKLE_SIZE))
    )
    speckled = np.minimum(along, across).max(axis=0) > _FLAT
    echo = ndimage.median_filter(speckled.mean(axis=1), 7, mode="nearest") > _MIN_SPECKLED_LINES
    field = np.flatnonzero(keep_largest_component(ndimage.binary_closing(echo, np.ones(5)) | echo))
    if not field.size:
        return 1.0
    # A very thin ring has texture too, but it is a sudden rise of brightness at the rim.
    profile, end = unwrapped.mean(axis=(0, 2)), field[-1] + 1
    rim = np.arange(max(end - _RIM_ROWS, 2), end)
    rises = rim[profile[rim] - profile[rim - 2] > _RING_STEP]
    return (rises[0] if rises.size else end) / len(echo)


def count_catheter_rows(unwrapped: Array) -> int:
    """Count the first rows that are alike at all angles: the catheter, and any black blood."""
    low, high = np.quantile(unwrapped[: len(unwrapped) // 3], (0.03, 0.97), axis=1)
    return int(np.argmax(np.r_[high - low > _EVEN, True]))


def has_round_field(frame: Array) -> bool:
    """Return whether a frame is a disc of echo on a flat background, as no polar frame is."""
    rows, columns = np.ogrid[-1 : 1 : frame.shape[0] * 1j, -1 : 1 : frame.shape[1] * 1j]
    radius, frame = np.hypot(rows, columns), np.nan_to_num(frame)
    corners = [frame[(radius > 1.1) & (rows * a > 0) & (columns * b > 0)] for a, b in _CORNERS]
    if not all(corner.size for corner in corners):
        return False
    background = np.median(np.concatenate(corners))
    flat = all(np.mean(corner == background) > _FLAT_CORNER for corner in corners)
    return flat and bool(np.mean(frame[radius < 0.9] == background) < _FLAT_DISC)
