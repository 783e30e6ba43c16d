"""The grey in which echoes and pictures are shown."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.engine.analysis import Scale
from specklestat.engine.frames import Frames
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import filled_frames
from specklestat.scan.stacks import transform_frames
from specklestat.signal.annotations import blank_annotations
from specklestat.signal.clipping import limits_of
from specklestat.signal.detection import Detector, detector

DYNAMIC_RANGE = 60.0  # dB
ECHO = Scale("echo (dB)", -DYNAMIC_RANGE, 0, "gray")
_WHITE_QUANTILE = 0.999
_ROWS_JUDGED = 256
_ENDS = 2  # the first frame and the last set a recording's scale, as the gain may rise along it

# From a frame's envelope, or its picture, to shares from 0 for black to 1 for white.
GreyScale = Callable[[Array], Array]


def brightest(envelope: Array) -> float:
    """The amplitude that is drawn white."""
    sample = envelope[:: max(1, len(envelope) // _ROWS_JUDGED)]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.quantile(sample, _WHITE_QUANTILE)) if sample.size else 1.0


def decibels(envelope: Array, peak: float | None = None) -> Array:
    """Decibels below the brightest echo, with missing samples black."""
    return 20 * np.log10(np.fmax(envelope / (peak or brightest(envelope)), 1e-6))


def as_bytes(shares: Array) -> Array:
    """Shares from black to white as 8-bit grey, with missing samples black."""
    return np.rint(255 * np.fmax(shares, 0).clip(max=1)).astype(np.uint8)


def grey_scale(frames: Frames) -> GreyScale:
    """The one that all these frames share."""
    assert frames.scan is not None
    return _from_ends(frames.scan, frames.recipe.detect, is_picture=frames.facts.kind == "bmode")


class Greys:
    """How a scan is shown as an 8-bit B-mode. A picture is only stretched from black to white."""

    def __init__(self, scan: xr.DataArray) -> None:
        is_picture = Acquisition.of(scan).kind == "bmode"
        self._detect: Detector = np.asarray if is_picture else detector(scan)[0]
        self._shares = _from_ends(scan, self._detect, is_picture=is_picture)

    def of_frame(self, values: Array) -> Array:
        """One of its frames, as the scan holds it."""
        return self.of_detected(self._detect(values))

    def of_detected(self, values: Array) -> Array:
        """An envelope or a picture that was made from one."""
        return as_bytes(self._shares(values))


def grey_levels(scan: xr.DataArray) -> xr.DataArray:
    """Any scan as an 8-bit B-mode, without the annotations of a screen."""
    greys, known = Greys(scan), Acquisition.of(scan)
    return transform_frames(scan, lambda frame: greys.of_frame(blank_annotations(frame, known)))


def _from_ends(scan: xr.DataArray, detect: Detector, *, is_picture: bool) -> GreyScale:
    ends = [detect(each) for each in filled_frames(scan, _ENDS)]
    return _of_pictures(ends) if is_picture else _of_echoes(ends)


def _of_pictures(pictures: list[Array]) -> GreyScale:
    low, high = map(float, limits_of(np.array(pictures)))
    return lambda grey: (grey.astype(np.float32) - low) / (high - low or 1)


def _of_echoes(envelopes: list[Array]) -> GreyScale:
    peak = max(map(brightest, envelopes))
    return lambda envelope: 1 + decibels(envelope, peak) / DYNAMIC_RANGE
