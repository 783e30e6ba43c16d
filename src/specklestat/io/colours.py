"""Converting colour images to grey B-mode."""

from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.candidates import Candidate, Stored, Values, map_frames
from specklestat.scan.model import DIMS

# These are the weights of ITU-R BT.601, which JPEG and DICOM use.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# These are the contributions of Cb and Cr to red, green and blue in the same standard.
_FROM_CHROMA = np.array([[0, 1.402], [-0.344, -0.714], [1.772, 0]], np.float32)
_MID_TONES = 40, 200
# These are differences between a pixel's strongest and weakest channel.
_NEUTRAL, _COLOURED = 6, 32
_NO_CHROMA = 128
_16_BITS_OVER_8 = 65535 / 255
_TINTED = 0.995  # The channels of a tinted image correlate at least this well.


def convert_to_grey(colours: Array, *, luminance_first: bool = False) -> Array:
    """Convert 8-bit colour to grey. Doppler flow and markers hide the echo, and become black.

    In an image that is tinted throughout, the colour is the echo itself, and is kept.
    `luminance_first` tells whether the file claims to hold YCbCr, which is often wrong after a
    conversion.
    """
    colours = colours[..., :3]
    # Minima and maxima are much faster across whole channels.
    planes = np.moveaxis(colours, -1, 0).copy()
    if _holds_luminance_and_chroma(colours, luminance_first):
        grey = planes[0] if planes.dtype == np.uint8 else np.rint(planes[0]).astype(np.uint8)
        planes = np.tensordot(_FROM_CHROMA, planes[1:] - np.float32(_NO_CHROMA), 1)
    else:
        grey = np.rint(colours @ _LUMA).astype(np.uint8)
    chroma = np.ptp(planes, axis=0)
    if (chroma > _COLOURED).any() and (tint := _measure_tint(grey, chroma)) < _COLOURED:
        # A tint is stronger in bright echo than in the mid-tones.
        grey[chroma > _COLOURED + 2 * tint] = 0
    return grey


def _measure_tint(grey: Array, chroma: Array) -> float:
    """Return the median chroma of the mid-tones. Many scanners tint their grey slightly blue."""
    textured = grey != np.roll(grey, 1, axis=1)  # This leaves out flat banners.
    middle = textured & (grey >= _MID_TONES[0]) & (grey <= _MID_TONES[1])
    return float(np.median(chroma[middle])) if middle.any() else np.inf


def _sample_textured_pixels(colours: Array) -> Array:
    """Return a sample of the pixels that differ from their neighbour, as (channel, pixel)."""
    rows = np.moveaxis(colours[:: 1 + len(colours) // 24], -1, 0).astype(np.float32, order="C")
    differ = np.any(rows[..., 1:] != rows[..., :-1], axis=0)
    return np.array([plane[:, 1:][differ] for plane in rows])


def _holds_luminance_and_chroma(colours: Array, labelled_so: bool) -> bool:
    """Detect YCbCr. A grey pixel has three equal values in RGB, but two values of 128 in YCbCr."""
    pixels = _sample_textured_pixels(colours)
    equal = np.count_nonzero(np.ptp(pixels, axis=0) <= _NEUTRAL)
    centred = np.count_nonzero(np.abs(pixels[1:] - _NO_CHROMA).max(axis=0) <= _NEUTRAL)
    if 3 * max(equal, centred) <= pixels.shape[1]:
        return labelled_so
    return bool(centred > equal)


def are_channels(planes: Array) -> bool:
    """Tell whether the last axis holds the colour channels of one image, and not several frames."""
    if planes.shape[-1] == 4 and len(np.unique(planes[::8, ::8, 3])) > 2:
        return False  # The fourth channel cannot be opacity.
    colours = scale_to_8_bits(planes)[..., :3]
    pixels = _sample_textured_pixels(colours)
    if not pixels.size:
        return False
    if np.mean(np.ptp(pixels, axis=0) <= 1) > 0.5 or _holds_luminance_and_chroma(colours, False):
        return True
    return bool(pixels.std(axis=1).all() and np.corrcoef(pixels).min() > _TINTED)


def scale_to_8_bits(colours: Array) -> Array:
    """Scale colours to the range 0 to 255. Floating-point colours may run to 1 or to 255."""
    if colours.dtype == np.uint8:
        return colours
    if colours.dtype.kind == "f" and colours.max() <= 1:
        return colours * 255
    return colours / _16_BITS_OVER_8 if colours.max() > 255 else colours


def convert_candidate_to_grey(candidate: Candidate, axis: int) -> Candidate:
    """Convert an image or a cine loop with colour channels along this axis to grey B-mode."""
    values: Values = candidate.values
    kept = [at for at in range(len(values.shape)) if at != axis]
    if isinstance(values, Stored) and len(kept) == 3 and axis == 3:
        values = map_frames(values, lambda frame: convert_to_grey(scale_to_8_bits(frame)))
    else:
        colours = np.moveaxis(scale_to_8_bits(values[...]), axis, -1)
        if axis == 2 and len(kept) == 3:  # MATLAB stores the frame axis after the colour axis.
            colours, kept = np.moveaxis(colours, 2, 0), [3, 0, 1]
        grey = [convert_to_grey(frame) for frame in colours.reshape(-1, *colours.shape[-3:])]
        values = np.reshape(grey, colours.shape[:-1])
    placement = candidate.placement
    return replace(
        candidate,
        values=values,
        kind="bmode",
        axes=DIMS[-len(kept) :] if len(kept) <= 3 else None,
        stated=replace(candidate.stated, converted=True),
        spacings=candidate.spacings and tuple(candidate.spacings[at] for at in kept),
        placement=placement and replace(placement, steps=placement.steps[kept]),
    )
