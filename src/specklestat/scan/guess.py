"""Judging from the values alone what kind of signal a frame holds."""

from enum import Enum
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.signs import (
    Tiles,
    finite_reals,
    has_surround,
    log_contrast,
    medians,
    often_doubles,
    overview,
    resampling_beat,
    some_rows,
)

# RF correlates at about -0.6 with itself half a period on; envelopes stay above -0.1.
OSCILLATES = 0.22
_RIPPLES = 0.05  # rectified RF gave 0.1 and more, and envelopes under 0.01
_BEATS = 0.12  # interpolation that raised m gave 0.17 and more, and real envelopes up to 0.05
_INTENSITY_GAP = 1.5  # an m of 0.43; intensities gave 0.39 and less
_INTENSITY_SKEW = 1.33  # over the contrast: intensities gave 1.4 to 2, and Nakagami of that m 1.2
_LINEAR_GROWTH = 0.72  # real envelopes gave 0.8 and more, and grey curves up to 0.7
_LEAST_SKEW = 0.2  # over the contrast; symmetric values were smoothed or compressed
_PLAINLY_LINEAR_SKEW = 1.15  # over the contrast: Rayleigh has 1.21; with less, growth must agree
_INTENSITY_ROUGHENING = 0.95  # see `Tiles.roughening`
_SIGNED = 0.01  # the share of negative values from which a frame is no amplitude
_ZERO_MEAN_CONTRAST = 3  # with a spread of this many means, values swing about zero
_SYMMETRIC_SKEW = 0.3  # RF has less, and Rayleigh speckle 0.63
_DECIBEL_SKEW = -0.1
_BALANCED_SIGNS = 0.3, 0.7  # the share of negative values in I or Q
_BASEBAND_CORRELATION = 0.15  # within a few samples; white noise has none
_LEAST_CONTRAST = 0.24  # an m of 4.4
_SAME_CONTRAST = 1.25  # the ratio of `log_contrast` within which values count as unchanged
_FAINT_CONTRAST = 0.3  # of `log_contrast`: an m of about 4
_LOG_SKEW = -0.4  # no amplitude of speckle is skewed so far to the left
_ASK = "say what it is with `kind=` (rf, iq, envelope or bmode)."
_SAY_SO = "If they are a raw linear envelope after all, give `kind=envelope`."
_JUDGED_SAMPLES, _JUDGED_LINES, _MOST_LAGS = 2048, 12, 64  # of an autocorrelation


class Look(Enum):
    """What the values of a frame look like: its kind if it has one, and why or what to do."""

    IQ = "iq", "the values are complex"
    RF = "rf", "the values oscillate along depth"
    BALANCED = "rf", "the values swing about zero"
    ENVELOPE = "envelope", "the values are positive and skewed like speckle"
    GREY_LEVELS = "bmode", "the values are 8-bit grey levels"
    DECIBELS = "bmode", "the values are skewed like decibels"
    BLANK = (
        None,
        "The frame is blank or too small to tell what it holds. Check the file, or " + _ASK,
    )
    HALF_OF_IQ = (
        None,
        "The values swing about zero but do not oscillate like RF, so they may be only the I or "
        "the Q of IQ data. Save both, or " + _ASK,
    )
    RECTIFIED = (
        None,
        "The values are positive but ripple along depth, so they look like rectified or squared "
        "RF, whose m is about half the envelope's. Give the RF with its sign. " + _SAY_SO,
    )
    INTENSITY = (
        None,
        "The values look like intensity, the square of the envelope, whose m is about a third of "
        "the envelope's. Save their square root. " + _SAY_SO,
    )
    INTERPOLATED = (
        None,
        "The values look interpolated or scan-converted, which raises m. Save the envelope on its "
        "own samples and lines, or for a picture give `kind=bmode`. " + _SAY_SO,
    )
    UNCLEAR = (
        None,
        "The values look neither like RF nor like a linear envelope, and may be log-compressed or "
        "filtered. Check the file, and " + _ASK,
    )

    def __init__(self, kind: str | None, text: str) -> None:
        self.kind, self.text = kind, text


def guess_kind(frame: Array) -> tuple[str, str]:
    """The kind of a (depth, line) frame, and the reason. One that may mislead is refused."""
    look = look_of(frame)
    if look.kind is None:
        raise InputError(look.text)
    return look.kind, look.text


def look_of(frame: Array) -> Look:
    """What a (depth, line) frame looks like."""
    if frame.dtype.kind == "c":
        return Look.IQ
    oscillates = oscillation(frame) > OSCILLATES
    if oscillates and np.nanmin(some_rows(frame)) < 0:
        return Look.RF
    tiles = Tiles.of(frame)
    if not len(tiles.values):
        return Look.RF if oscillates else Look.BLANK
    if np.mean(tiles.values < 0) > _SIGNED:
        if tiles.contrast > _ZERO_MEAN_CONTRAST and abs(tiles.skew) < _SYMMETRIC_SKEW:
            return Look.HALF_OF_IQ if is_baseband(frame) else Look.BALANCED
        return Look.DECIBELS if tiles.skew < _DECIBEL_SKEW else Look.UNCLEAR
    if oscillates and tiles.skew < _SYMMETRIC_SKEW:
        return Look.RF  # with an offset
    if tiles.are_grey_levels:
        return Look.GREY_LEVELS
    return _look_of_positive(frame, tiles)


def _look_of_positive(frame: Array, tiles: Tiles) -> Look:
    bright = tiles.brighter
    contrast, skew = bright.contrast, bright.skew
    if skew < _DECIBEL_SKEW:
        return Look.DECIBELS
    if contrast < _LEAST_CONTRAST or skew < _LEAST_SKEW * contrast:
        return Look.UNCLEAR
    if bright.ripple > _RIPPLES:
        return Look.RECTIFIED
    if skew < _PLAINLY_LINEAR_SKEW * contrast and tiles.growth < _LINEAR_GROWTH:
        return Look.UNCLEAR
    if (
        bright.gap > _INTENSITY_GAP
        and skew > _INTENSITY_SKEW * contrast
        and bright.roughening > _INTENSITY_ROUGHENING
    ):
        return Look.INTENSITY
    if has_surround(frame) or max(resampling_beat(frame), resampling_beat(frame.T)) > _BEATS:
        return Look.INTERPOLATED
    return Look.ENVELOPE


def label_holds(known: Acquisition, dtype: np.dtype[Any], frame: Array | None) -> bool:
    """Whether a scan is still of its kind, or arithmetic has since turned it into another.

    xarray keeps attributes through arithmetic, so decibels would still say "envelope".
    """
    if (known.kind == "iq") != (dtype.kind == "c"):
        return False
    if frame is None or not known.log_contrast or known.processed or known.kind == "iq":
        return True
    if 1 / _SAME_CONTRAST < log_contrast(frame) / known.log_contrast < _SAME_CONTRAST:
        return True
    look = look_of(frame)
    if known.kind == "bmode":
        return look is not Look.ENVELOPE
    # A crop or a mask can change the contrast too, and may leave little to judge.
    return look.kind == known.kind or look in (Look.BLANK, Look.INTERPOLATED)


def require_plain_envelope(frame: Array) -> None:
    """Refuse an array that is taken as an envelope, if it plainly is not one."""
    if frame.dtype.kind == "c" or often_doubles(frame):
        return
    if 0 < log_contrast(frame) < _FAINT_CONTRAST:
        look = look_of(frame)
        if look is Look.RF or (look is Look.DECIBELS and Tiles.of(frame).skew < _LOG_SKEW):
            raise InputError(
                "A plain array is taken as a linear envelope, but this one looks like decibels or "
                "like RF with an offset. Say what it is with sst.as_scan(values, kind=...)."
            )


def is_baseband(frame: Array) -> bool:
    """Whether real values swing about zero slowly, without a carrier, as I or Q alone does."""
    sample = overview(frame)
    negative = np.count_nonzero(sample < 0) / (np.count_nonzero(np.abs(sample) > 0) or 1)
    if not _BALANCED_SIGNS[0] < negative < _BALANCED_SIGNS[1] or oscillation(frame) > OSCILLATES:
        return False
    return bool(autocorrelation(frame)[1:5].max() > _BASEBAND_CORRELATION)


def autocorrelation(frame: Array) -> Array:
    """The correlation along the first axis of the sign about each line's median, by lag.

    Signs ignore gain and offset, and a few lines are enough.
    """
    lines = finite_reals(frame[:_JUDGED_SAMPLES, :: max(1, frame.shape[1] // _JUDGED_LINES)].T)
    signs, length = np.sign(lines - medians(lines)), lines.shape[1]
    lags = max(2, min(_MOST_LAGS, length // 8))
    padded = 2 ** (length + lags).bit_length()  # so that no lag wraps round, and the FFT is quick
    power = (np.abs(np.fft.rfft(signs, padded)) ** 2).sum(axis=0)
    lagged = np.fft.irfft(power)[:lags]
    return lagged / max(lagged[0], 1e-9)


def oscillation(frame: Array) -> float:
    """How far the correlation along the first axis dips below zero and its later values."""
    correlation = autocorrelation(frame)
    trough = int(correlation.argmin())
    rebound = correlation[trough:].max() - correlation[trough]
    return float(min(-correlation[trough], rebound))
