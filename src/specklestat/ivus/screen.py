"""Finding the catheter, the round field of view and a console's marks in Cartesian pictures."""

import numpy as np
import scipy  # its `signal` loads on first use, which spares polar scans half a second
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.morphology import filled, largest_part

_VOTING_SIDE = 256  # pixels; larger pictures are thinned to about this
_CENTRED = 0.04  # of the shorter side; the vessel's own layers can pull a vote this far
_RIM_TOLERANCES = (0.15, 0.08, 0.04, 0.02, 0.01, 0.01)  # of the radius
_RIM_SECTORS, _LEAST_RIM = 72, 0.45  # this share of them must be half covered
_FARTHEST_RIM = 0.2  # of its radius: how far its centre may lie from the guess
# The mean cosine of twice the angle between a streak and a circle round the centre. Real frames
# have it above zero on every side, and a linear or a sector scan has it below on some.
_ROUND = 0.08
_ROUND_WITHIN = 0.35  # of the shorter side: the radius within which that is judged
_MARK_WIDTH = 0.012  # of the shorter side; a graticule's dots and letters' strokes are thinner
_MARK_STEP = 0.3  # of the grey range, from one pixel to the next; no beam makes so sharp an edge
_FLAT = 0.015  # of the grey range; lossy compression leaves a flat area this uneven
_EVEN = 0.15  # of the grey range
_FEWEST_LINES = 0.15  # the share of the angles that must show echo within the field
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_FLAT_CORNER, _FLAT_DISC = 0.7, 0.6  # at the ground's level: over this of each, and under this


def catheter_centre(frames: Array, pixel: tuple[float, float]) -> tuple[float, float]:
    """The catheter's (row, column), in frames of grey from 0 to 1.

    The speckle's streaks run round it, which tells its place roughly. The field's rim tells it
    exactly, if that shows. A picture with neither is not Cartesian IVUS.
    """
    step = max(1, round(min(frames.shape[1:]) / _VOTING_SIDE))
    streaks, middle = _streaks(frames, step, pixel), (np.array(frames.shape[1:]) - 1) / 2
    voted = _voted_centre(streaks, pixel)
    is_round = _least_agreement(streaks, voted, pixel) > _ROUND
    centre = voted * step if is_round else middle
    if (exact := _rim_centre(frames, centre, pixel)) is not None:
        centre = middle if np.abs(exact - middle).max() < 1 else exact
    elif not is_round:
        raise InputError(
            "This picture shows no catheter: its speckle does not run round a centre. If it is "
            "polar IVUS, with the radius down and the angle across, give `geometry=ivus`."
        )
    elif np.hypot(*(centre - middle)) < _CENTRED * min(frames.shape[1:]):
        centre = middle
    return float(centre[0]), float(centre[1])


def _voted_centre(streaks: Array, pixel: tuple[float, float]) -> Array:
    """The pixel whose circles run most nearly along the streaks, the nearer ones above all."""
    reach = np.array(streaks.shape) - 1
    offsets = _offsets(2 * reach + 1, reach, pixel) / min(pixel)
    circles = np.exp(-2j * np.angle(offsets)) / np.sqrt(np.abs(offsets) + 4)
    votes = scipy.signal.fftconvolve(streaks, circles, mode="same").real
    return np.array(np.unravel_index(votes.argmax(), votes.shape))


def _rim_centre(frames: Array, guess: Array, pixel: tuple[float, float]) -> Array | None:
    """The centre of the circle on which the echo ends, if it does so on most sides."""
    border = np.concatenate([frames[0, [0, -1]].ravel(), frames[0, :, [0, -1]].ravel()])
    echo = ndimage.binary_opening(np.abs(frames - np.median(border)).max(axis=0) > _FLAT, None, 2)
    field = filled(largest_part(echo))
    on_rim = field & ~ndimage.binary_erosion(field, border_value=1)
    rim = _offsets(field.shape, guess, pixel)[on_rim]
    if len(rim) < min(field.shape):
        return None
    centre, radius = 0j, np.quantile(np.abs(rim), 0.7)
    for tolerance in _RIM_TOLERANCES:  # a shadow or a label makes the rim stray, so trim the fit
        on = rim[np.abs(np.abs(rim - centre) / radius - 1) < tolerance]
        if len(on) < 3:
            return None
        terms = np.c_[2 * on.real, 2 * on.imag, np.ones(len(on))]
        x, y, rest = np.linalg.lstsq(terms, np.abs(on) ** 2)[0]
        centre, radius = complex(x, y), np.sqrt(rest + x * x + y * y)
    pixels = np.histogram(np.angle(on - centre), _RIM_SECTORS, (-np.pi, np.pi))[0]
    covered = pixels * min(pixel) / radius > np.pi / _RIM_SECTORS
    if covered.mean() < _LEAST_RIM or abs(centre) > _FARTHEST_RIM * radius:
        return None
    return guess + np.array([centre.imag, centre.real]) / pixel


def _offsets(shape: Array | tuple[int, ...], centre: Array, pixel: tuple[float, float]) -> Array:
    """Each pixel's place from a centre, as x + iy."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (columns - centre[1]) * pixel[1] + 1j * (rows - centre[0]) * pixel[0]


def _streaks(frames: Array, step: int, pixel: tuple[float, float]) -> Array:
    """The gradient's direction as a doubled angle, whose size is how well its neighbours agree."""
    smooth = ndimage.gaussian_filter(frames, (0, 0.6 * step, 0.6 * step))[:, ::step, ::step]
    down, across = np.gradient(smooth, *(side / min(pixel) for side in pixel), axis=(1, 2))
    doubled = ((across + 1j * down) ** 2).mean(axis=0)
    energy = (across**2 + down**2).mean(axis=0)
    return ndimage.gaussian_filter(doubled, 2) / (ndimage.gaussian_filter(energy, 2) + 1e-5)


def _least_agreement(streaks: Array, centre: Array, pixel: tuple[float, float]) -> float:
    """How well streaks follow circles round a centre, on the worst of its four sides."""
    offsets = _offsets(streaks.shape, centre, pixel)
    near = np.abs(offsets) < _ROUND_WITHIN * min(np.multiply(streaks.shape, pixel))
    angle, streaks = np.angle(offsets[near]), streaks[near]
    side = np.rint(angle / (np.pi / 2)).astype(int) % 4
    along = np.bincount(side, (streaks * np.exp(-2j * angle)).real, 4)
    # The counts keep a side with few streaks, as in a shadow, near zero.
    weight = np.bincount(side, np.abs(streaks), 4) + 0.2 * len(side) / 4
    return float(np.min(along / weight))


def console_marks(frames: Array) -> Array:
    """The pixels of graticules and text: thin, bright, sharp, and the same in every frame."""
    still = frames.min(axis=0)
    width = max(5, round(_MARK_WIDTH * min(still.shape)))
    thin = ndimage.white_tophat(still, width) > _MARK_STEP
    sharp = still - ndimage.minimum_filter(still, 3) > (1 if len(frames) > 2 else 1.5) * _MARK_STEP
    return ndimage.binary_dilation(thin & sharp, np.ones((3, 3)))


def field_share(unwrapped: Array) -> float:
    """The share of the radii that lies within the field of view, for (frame, radius, angle)."""
    rough = np.abs(unwrapped - np.roll(unwrapped, 2, axis=2)).max(axis=0) > _FLAT
    echo = ndimage.median_filter(rough.mean(axis=1), 7, mode="nearest") > _FEWEST_LINES
    field = np.flatnonzero(largest_part(ndimage.binary_closing(echo, np.ones(5)) | echo))
    return (field[-1] + 1) / len(echo) if field.size else 1.0


def even_rows(unwrapped: Array) -> int:
    """How many first rows are alike at all angles: the catheter, and any black blood round it."""
    low, high = np.quantile(unwrapped[: len(unwrapped) // 3], (0.03, 0.97), axis=1)
    return int(np.argmax(np.r_[high - low > _EVEN, True]))


def has_round_field(frame: Array) -> bool:
    """Whether a frame is a disc of echo on a flat ground, as no polar frame is."""
    rows, columns = np.ogrid[-1 : 1 : frame.shape[0] * 1j, -1 : 1 : frame.shape[1] * 1j]
    radius, frame = np.hypot(rows, columns), np.nan_to_num(frame)
    corners = [frame[(radius > 1.1) & (rows * a > 0) & (columns * b > 0)] for a, b in _CORNERS]
    if not all(corner.size for corner in corners):
        return False
    ground = np.median(np.concatenate(corners))
    flat = all(np.mean(corner == ground) > _FLAT_CORNER for corner in corners)
    return flat and bool(np.mean(frame[radius < 0.9] == ground) < _FLAT_DISC)
