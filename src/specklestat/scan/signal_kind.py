"""Inference of the kind of signal in a frame (RF, IQ, envelope or B-mode) from its values.

The thresholds lie between the values that real and simulated envelopes gave, and those that the
same envelopes gave after they were squared, rectified, interpolated or compressed.
"""

from enum import Enum
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.frame_statistics import (
    Tiles,
    has_surround,
    measure_log_contrast,
    measure_resampling_beat,
    often_doubles,
    sample_grid,
    sample_rows,
    to_finite_reals,
)

# The autocorrelation of RF is about -0.6 at half a period; that of an envelope stays above -0.1.
OSCILLATES = 0.22
_RIPPLES = 0.05  # Rectified RF gives 0.1 or more, and envelopes less than 0.01.
_BEATS = 0.12  # Interpolation that raises m gives 0.17 or more, and real envelopes at most 0.05.
_INTENSITY_GAP = 1.5  # This is an m of 0.43. Intensities give an m of at most 0.39.
# Skewness divided by contrast is 1.4 to 2 for intensities, and 1.2 for Nakagami amplitudes of that
# m.
_INTENSITY_SKEW = 1.33
_LINEAR_GROWTH = 0.72  # Real envelopes give 0.8 or more, and compressed images at most 0.7.
_MIN_SKEW = 0.2  # Skewness divided by contrast. Symmetric values have been smoothed or compressed.
# Skewness divided by contrast is 1.21 for Rayleigh speckle. Below this, `Tiles.growth` must confirm
# linearity.
_CLEARLY_LINEAR_SKEW = 1.15
_INTENSITY_ROUGHENING = 0.95  # see `Tiles.roughening`
_SIGNED = 0.01  # A frame with a larger fraction of negative values cannot be amplitude.
# Values are centred on zero if their standard deviation is this many times their mean.
_ZERO_MEAN_CONTRAST = 3
_SYMMETRIC_SKEW = 0.3  # RF is less skewed than this, and Rayleigh speckle has 0.63.
_DECIBEL_SKEW = -0.1
_BALANCED_SIGNS = 0.3, 0.7  # the fraction of negative values in I or Q
# I or Q has this correlation within a few samples, and white noise has none.
_BASEBAND_CORRELATION = 0.15
_MIN_CONTRAST = 0.24  # This is the contrast at an m of 4.4.
# Values count as unchanged while `measure_log_contrast` stays within this ratio.
_SAME_CONTRAST = 1.25
_FAINT_CONTRAST = 0.3  # This value of `measure_log_contrast` is an m of about 4.
_LOG_SKEW = -0.4  # No speckle amplitude has so negative a skewness.
_GIVE_KIND = "Say what it is with `kind=` (rf, iq, envelope or bmode)."
_GIVE_ENVELOPE = "Give `kind=envelope` if they are in fact a raw linear envelope."
# An autocorrelation is estimated from this many samples and lines.
_JUDGED_SAMPLES, _JUDGED_LINES, _MAX_LAGS = 2048, 12, 64

_MIN_SIDE = 64
_AT_SEAM = 4  # lines compared on each side of the seam between last and first
_SPOKES = 8  # lines compared around the full circle
_NULL_DEPTH = 4  # The nulls of the speckle are clipped this many nepers below the median.
# Tissue starts at 1/8 of the depth, and the ring-down ends at 1/24.
_TISSUE_STARTS, _RING_DOWN_ENDS = 8, 24
_RELATED = 1.15  # In speckle, distant lines differ at least this much more than neighbours do.
# In the ring-down, the spokes differ by less than this fraction of their usual difference.
_RINGED = 0.6


class Appearance(Enum):
    """The appearance of a frame's values.

    Each member has a kind and the reason for it. If the kind cannot be inferred safely, it has
    None, the cause, and the fixes.
    """

    IQ = "iq", "the values are complex"
    RF = "rf", "the values oscillate along depth"
    BALANCED = "rf", "the values are centred on zero"
    ENVELOPE = "envelope", "the values are positive and skewed like speckle"
    GREY_LEVELS = "bmode", "the values are 8-bit grey levels"
    DECIBELS = "bmode", "the values are skewed like decibels"
    BLANK = (
        None,
        "The frame is blank or too small to tell what it holds.",
        "Check the file.",
        _GIVE_KIND,
    )
    HALF_OF_IQ = (
        None,
        "The values are centred on zero but do not oscillate like RF. They may be only the I or "
        "the Q of IQ data.",
        "Save both.",
        _GIVE_KIND,
    )
    RECTIFIED = (
        None,
        "The values are positive but ripple along depth, so they look like rectified or squared "
        "RF, whose m is about half the envelope's.",
        "Give the RF with its sign.",
        _GIVE_ENVELOPE,
    )
    INTENSITY = (
        None,
        "The values look like intensity, the square of the envelope, whose m is about a third of "
        "the envelope's.",
        "Save their square root.",
        _GIVE_ENVELOPE,
    )
    INTERPOLATED = (
        None,
        "The values look interpolated or scan-converted, which raises m.",
        "Save the envelope on its own samples and lines.",
        "Give `kind=bmode` if this is a B-mode image.",
        _GIVE_ENVELOPE,
    )
    UNCLEAR = (
        None,
        "The values look neither like RF nor like a linear envelope, and may be log-compressed or "
        "filtered.",
        _GIVE_KIND,
    )

    def __init__(self, kind: str | None, text: str, *fixes: str) -> None:
        self.kind, self.text, self.fixes = kind, text, fixes


def guess_kind(frame: Array) -> tuple[str, str]:
    """Return the kind of a (depth, line) frame and the reason. Ambiguous frames are refused."""
    appearance = classify_values(frame)
    if appearance.kind is None:
        raise InputError(appearance.text, *appearance.fixes)
    return appearance.kind, appearance.text


def classify_values(frame: Array) -> Appearance:
    """Classify the values of a (depth, line) frame."""
    if frame.dtype.kind == "c":
        return Appearance.IQ
    oscillates = measure_oscillation(frame) > OSCILLATES
    if oscillates and np.nanmin(sample_rows(frame)) < 0:
        return Appearance.RF
    tiles = Tiles.of(frame)
    if not len(tiles.values):
        return Appearance.RF if oscillates else Appearance.BLANK
    if np.mean(tiles.values < 0) > _SIGNED:
        if tiles.contrast > _ZERO_MEAN_CONTRAST and abs(tiles.skew) < _SYMMETRIC_SKEW:
            return Appearance.HALF_OF_IQ if is_baseband(frame) else Appearance.BALANCED
        return Appearance.DECIBELS if tiles.skew < _DECIBEL_SKEW else Appearance.UNCLEAR
    if oscillates and tiles.skew < _SYMMETRIC_SKEW:
        return Appearance.RF  # with an offset
    if tiles.are_grey_levels:
        return Appearance.GREY_LEVELS
    return _classify_positive_values(frame, tiles)


def _classify_positive_values(frame: Array, tiles: Tiles) -> Appearance:
    bright = tiles.brighter
    contrast, skew = bright.contrast, bright.skew
    if skew < _DECIBEL_SKEW:
        return Appearance.DECIBELS
    if contrast < _MIN_CONTRAST or skew < _MIN_SKEW * contrast:
        return Appearance.UNCLEAR
    if bright.ripple > _RIPPLES:
        return Appearance.RECTIFIED
    if skew < _CLEARLY_LINEAR_SKEW * contrast and tiles.growth < _LINEAR_GROWTH:
        return Appearance.UNCLEAR
    if (
        bright.gap > _INTENSITY_GAP
        and skew > _INTENSITY_SKEW * contrast
        and bright.roughening > _INTENSITY_ROUGHENING
    ):
        return Appearance.INTENSITY
    if (
        has_surround(frame)
        or max(measure_resampling_beat(frame), measure_resampling_beat(frame.T)) > _BEATS
    ):
        return Appearance.INTERPOLATED
    return Appearance.ENVELOPE


def label_holds(known: Acquisition, dtype: np.dtype[Any], frame: Array | None) -> bool:
    """Return whether a scan is still of its recorded kind after any arithmetic on it.

    xarray keeps attributes through arithmetic, so decibels computed from an envelope would still be
    labelled "envelope".
    """
    if (known.kind == "iq") != (dtype.kind == "c"):
        return False
    if frame is None or not known.log_contrast or known.processed or known.kind == "iq":
        return True
    if 1 / _SAME_CONTRAST < measure_log_contrast(frame) / known.log_contrast < _SAME_CONTRAST:
        return True
    appearance = classify_values(frame)
    if known.kind == "bmode":
        return appearance is not Appearance.ENVELOPE
    # A crop or a mask can change the contrast too, and may leave little to judge.
    return appearance.kind == known.kind or appearance in (
        Appearance.BLANK,
        Appearance.INTERPOLATED,
    )


def require_plain_envelope(frame: Array) -> None:
    """Refuse an unlabelled array, which is taken as an envelope, if it clearly is not one."""
    if frame.dtype.kind == "c" or often_doubles(frame):
        return
    if 0 < measure_log_contrast(frame) < _FAINT_CONTRAST:
        appearance = classify_values(frame)
        if appearance is Appearance.RF or (
            appearance is Appearance.DECIBELS and Tiles.of(frame).skew < _LOG_SKEW
        ):
            raise InputError(
                "A plain array is taken as a linear envelope, but this one looks like decibels "
                "or like RF with an offset.",
                "Say what it is with sst.as_scan(values, kind=...).",
            )


def is_baseband(frame: Array) -> bool:
    """Return whether real values vary about zero without a carrier, as I or Q alone does."""
    sample = sample_grid(frame)
    negative = np.count_nonzero(sample < 0) / (np.count_nonzero(np.abs(sample) > 0) or 1)
    if (
        not _BALANCED_SIGNS[0] < negative < _BALANCED_SIGNS[1]
        or measure_oscillation(frame) > OSCILLATES
    ):
        return False
    return bool(autocorrelate_signs(frame)[1:5].max() > _BASEBAND_CORRELATION)


def autocorrelate_signs(frame: Array) -> Array:
    """Return the autocorrelation along depth of the sign about each line's median, by lag.

    The sign is independent of gain and offset. A few lines are enough to estimate it.
    """
    lines = to_finite_reals(frame[:_JUDGED_SAMPLES, :: max(1, frame.shape[1] // _JUDGED_LINES)].T)
    signs, length = np.sign(lines - np.median(lines, axis=1, keepdims=True)), lines.shape[1]
    lags = max(2, min(_MAX_LAGS, length // 8))
    padded = 2 ** (length + lags).bit_length()  # Padding keeps any lag from wrapping around.
    power = (np.abs(np.fft.rfft(signs, padded)) ** 2).sum(axis=0)
    lagged = np.fft.irfft(power)[:lags]
    return lagged / max(lagged[0], 1e-9)


def measure_oscillation(frame: Array) -> float:
    """Return how far the autocorrelation dips below both zero and its later values."""
    correlation = autocorrelate_signs(frame)
    trough = int(correlation.argmin())
    rebound = correlation[trough:].max() - correlation[trough]
    return float(min(-correlation[trough], rebound))


def looks_like_ivus(frame: Array, *, is_rf: bool) -> bool:
    """Return whether a frame looks like polar IVUS.

    In polar IVUS the last line continues into the first, and the catheter's ring-down forms rings
    that are the same at every angle.
    """
    rows, columns = frame.shape
    if min(rows, columns) < _MIN_SIDE:
        return False
    apart = columns // _SPOKES
    logs = _take_log_magnitudes(frame[:, np.r_[-_AT_SEAM:_AT_SEAM, apart:columns:apart]], is_rf)
    around_seam, spokes = logs[:, : 2 * _AT_SEAM], logs[:, 2 * _AT_SEAM :]
    tissue, ring_down = slice(rows // _TISSUE_STARTS, None), slice(rows // _RING_DOWN_ENDS)

    steps = np.abs(np.diff(around_seam[tissue], axis=1))
    seam, neighbours = steps[:, _AT_SEAM - 1].mean(), steps.mean()
    distant = np.abs(around_seam[tissue, :2] - around_seam[tissue, -2:]).mean()
    is_joined = distant > _RELATED * neighbours and seam < (neighbours + distant) / 2

    between_spokes = np.abs(np.diff(spokes, axis=1))
    is_ringed = between_spokes[ring_down].mean() < _RINGED * between_spokes[tissue].mean()
    return bool(is_joined and is_ringed)


def _take_log_magnitudes(lines: Array, is_rf: bool) -> Array:
    lines = to_finite_reals(lines)
    offset = np.median(lines) if is_rf else 0
    logs = np.log(np.abs(lines - offset) + 1e-30)
    return np.maximum(logs, np.median(logs) - _NULL_DEPTH)
