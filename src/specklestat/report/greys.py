"""The conversion of envelopes and B-mode images to grey levels for display."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.engine.analysis import Scale
from specklestat.engine.frames import Frames
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import select_filled_frames
from specklestat.scan.stacks import transform_frames
from specklestat.signal.annotations import blank_annotations
from specklestat.signal.clipping import find_limits
from specklestat.signal.detection import Detector, make_detector

DYNAMIC_RANGE = 60.0  # dB
ECHO = Scale("echo (dB)", -DYNAMIC_RANGE, 0, "gray")
_WHITE_QUANTILE = 0.999
_ROWS_JUDGED = 256
_ENDS = 2  # The first and last frames set the scale, because the gain may change in between.

# A function from an envelope or an image to brightness, which is 0 for black and 1 for white.
GreyScale = Callable[[Array], Array]


def find_white_amplitude(envelope: Array) -> float:
    """Return the amplitude that is drawn as white."""
    sample = envelope[:: max(1, len(envelope) // _ROWS_JUDGED)]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.quantile(sample, _WHITE_QUANTILE)) if sample.size else 1.0


def to_display_decibels(envelope: Array, peak: float | None = None) -> Array:
    """Convert an envelope to decibels below its brightest echo. Missing samples become black."""
    return 20 * np.log10(np.fmax(envelope / (peak or find_white_amplitude(envelope)), 1e-6))


def as_bytes(brightness: Array) -> Array:
    """Convert brightness from 0 to 1 into 8-bit grey levels. Missing samples become black."""
    return np.rint(255 * np.fmax(brightness, 0).clip(max=1)).astype(np.uint8)


def make_grey_scale(frames: Frames) -> GreyScale:
    """Return the grey scale that all of these frames share."""
    assert frames.scan is not None
    return _fit_grey_scale(frames.scan, frames.recipe.detect, is_image=frames.facts.kind == "bmode")


class Greys:
    """The display of one scan as 8-bit B-mode. An image is only stretched from black to white."""

    def __init__(self, scan: xr.DataArray) -> None:
        is_image = Acquisition.of(scan).kind == "bmode"
        self._detect: Detector = np.asarray if is_image else make_detector(scan)[0]
        self._to_brightness = _fit_grey_scale(scan, self._detect, is_image=is_image)

    def of_frame(self, values: Array) -> Array:
        """Convert one frame, as the scan holds it."""
        return self.of_detected(self._detect(values))

    def of_detected(self, values: Array) -> Array:
        """Convert an envelope or an image that was derived from a frame."""
        return as_bytes(self._to_brightness(values))


def to_grey_levels(scan: xr.DataArray) -> xr.DataArray:
    """Convert any scan to 8-bit B-mode, without the annotations of the scanner's screen."""
    greys, known = Greys(scan), Acquisition.of(scan)
    return transform_frames(scan, lambda frame: greys.of_frame(blank_annotations(frame, known)))


def _fit_grey_scale(scan: xr.DataArray, detect: Detector, *, is_image: bool) -> GreyScale:
    ends = [detect(each) for each in select_filled_frames(scan, _ENDS)]
    return _scale_images(ends) if is_image else _scale_envelopes(ends)


def _scale_images(images: list[Array]) -> GreyScale:
    low, high = map(float, find_limits(np.array(images)))
    return lambda grey: (grey.astype(np.float32) - low) / (high - low or 1)


def _scale_envelopes(envelopes: list[Array]) -> GreyScale:
    peak = max(map(find_white_amplitude, envelopes))
    return lambda envelope: 1 + to_display_decibels(envelope, peak) / DYNAMIC_RANGE
