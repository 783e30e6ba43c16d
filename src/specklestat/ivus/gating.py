"""Image-based gating: finding the end-diastolic frames of a pullback without an ECG.

The heartbeat moves the artery to and fro about the catheter. That motion is the first principal
component of the images once the slow change along the pullback is removed. The artery rests
longest in diastole, and end diastole is the last frame before it moves away. Each beat is found
on its own, so a premature beat or a pause does not shift the phase of the others.
"""

from typing import NamedTuple

import numpy as np
import scipy  # scipy.signal loads on first use, which saves other runs half a second.
from scipy import ndimage

from specklestat.core.arrays import Array

_HEART_RATES = (35, 180)  # beats a minute
_PERIODS = (6, 60)  # frames; these limits apply if the frame rate is unknown
_MIN_BEATS = 3
_MAX_TRAVEL = 2.5  # mm a beat; a faster pullback would keep too few frames
_MIN_RECURRENCE = 0.15  # the autocorrelation after one beat, as a fraction of that after one frame
_HARMONIC_HEIGHT = 0.7  # The first peak of at least this fraction of the highest is the period.
# These durations are fractions of the usual beat.
_TREND_SIGMA, _WINDOW, _SMOOTHING_SIGMA = 0.5, 3.0, 0.03
_SHORTEST_BEAT, _LONGEST_BEAT, _LONGEST_RISE = 0.5, 2.1, 0.55
_MIN_PROMINENCE = 0.8  # of a systolic peak, in standard deviations of the signal
_ONSET = 0.1  # Systole begins when the signal has risen by this fraction of its peak.
_MIN_AGREEMENT = 0.4  # the correlation between overlapping windows that ties their signs
_BLOCK = 4  # Averaging blocks with this side removes most of the speckle.


class Gating(NamedTuple):
    """The result of gating, with one value for each frame."""

    end_diastole: Array  # all false if no heartbeat was found
    signal: Array  # the artery's displacement, which peaks in systole; NaN without a heartbeat


def make_thumbnail(image: Array) -> Array:
    """Reduce an unwrapped image to a short vector that describes where its edges lie.

    The radial gradient ignores shadows, which come and go abruptly along the pullback.
    """
    rows, lines = image.shape
    small = image.reshape(rows // _BLOCK, _BLOCK, lines // _BLOCK, _BLOCK).mean(axis=(1, 3))
    edges = (small[2:] - small[:-2]).ravel()
    return edges / (np.sqrt(np.sum(edges**2)) + np.float32(1e-9))


def gate_frames(
    thumbnails: Array, frame_rate: float | None, frame_spacing: float | None = None
) -> Gating:
    """Find the last still frame before each heartbeat."""
    chosen = np.zeros(len(thumbnails), bool)
    period = estimate_period(thumbnails, frame_rate)
    if period is None or period * (frame_spacing or 0) > _MAX_TRAVEL:
        return Gating(chosen, np.full(len(chosen), np.nan))
    signal = _measure_displacement(_remove_trend(thumbnails, _TREND_SIGMA * period), period)
    chosen[_find_onsets(signal, period)] = True
    return Gating(chosen, signal)


def measure_heart_rate(times: Array) -> float:
    """Return the mean heart rate in beats a minute, from the times of the beats in seconds."""
    intervals = np.abs(np.diff(times))
    if not intervals.size or not np.isfinite(intervals).all():
        return np.nan
    # A longer interval is a stretch in which no frame was chosen.
    return 60 / intervals[intervals <= _LONGEST_BEAT * np.median(intervals)].mean()


def _remove_trend(thumbnails: Array, sigma: float) -> Array:
    """Subtract the slow change along the pullback, and give every stretch the same weight."""
    motion = thumbnails - ndimage.gaussian_filter1d(thumbnails, sigma, axis=0, truncate=3)
    power = ndimage.gaussian_filter1d(np.sum(motion**2, axis=1), sigma)
    return motion / np.sqrt(power + np.float32(1e-12))[:, None]


def estimate_period(thumbnails: Array, frame_rate: float | None) -> int | None:
    """Return the number of frames after which the images recur, or None if they do not."""
    shortest, longest = _PERIODS
    if frame_rate:
        shortest = max(shortest, int(60 * frame_rate / _HEART_RATES[1]))
        longest = int(60 * frame_rate / _HEART_RATES[0])
    longest = min(longest, len(thumbnails) // _MIN_BEATS)
    if longest < shortest:
        return None
    motion = _remove_trend(thumbnails, longest / 5)
    lags = range(1, longest + 3)
    curve = np.array([np.einsum("ij,ij", motion[lag:], motion[:-lag]) for lag in lags])
    curve /= len(motion) - np.array(lags)
    # Noise has no correlation from one frame to the next, but it has peaks by chance.
    height = _MIN_RECURRENCE * max(curve[0], _MIN_RECURRENCE)
    peaks = scipy.signal.find_peaks(curve, height=height, prominence=height / 2)[0]
    peaks = peaks[peaks + 1 >= shortest]
    if not peaks.size or curve[0] < height:
        return None
    return int(peaks[curve[peaks] >= _HARMONIC_HEIGHT * curve[peaks].max()][0]) + 1


def _measure_displacement(motion: Array, period: int) -> Array:
    """Join the first principal components of overlapping windows into one standardised signal."""
    count = len(motion)
    length = min(round(_WINDOW * period), count)
    starts = np.unique(np.r_[0 : count - length : max(period // 2, 1), count - length])
    taper = np.hanning(length + 2)[1:-1]
    weight, previous = np.zeros(count), np.zeros(count)
    runs: list[Array] = []  # each is the sum of windows whose signs are tied to one another
    for start in starts:
        window = slice(start, start + length)
        gram = np.einsum("ik,jk", motion[window], motion[window])
        component = np.zeros(count)
        component[window] = np.linalg.eigh(gram)[1][:, -1]
        agreement = component @ previous
        if abs(agreement) < _MIN_AGREEMENT:
            runs.append(np.zeros(count))
        previous = -component if agreement < 0 else component
        runs[-1][window] += taper * previous[window]
        weight[window] += taper
    # Systole is shorter than diastole, so the signal is skewed towards it.
    signal = sum(np.sign(np.sum(run**3)) * run for run in runs) / weight
    signal = ndimage.gaussian_filter1d(signal, _SMOOTHING_SIGMA * period)
    return signal / (signal.std() + 1e-12)


def _find_onsets(signal: Array, period: int) -> list[int]:
    """Return the last frame before the signal rises to each of its systolic peaks."""
    # The padding makes a peak of a beat that the end of the pullback cuts short.
    padded = np.r_[signal, signal.min()]
    peaks = scipy.signal.find_peaks(
        padded, height=0, distance=_SHORTEST_BEAT * period, prominence=_MIN_PROMINENCE
    )[0]
    onsets = []
    for peak in peaks:
        start = max(peak - round(_LONGEST_RISE * period), 0)
        rise = signal[start : peak + 1]
        onset = start + np.flatnonzero(rise <= rise.min() + _ONSET * np.ptp(rise))[-1]
        if onset > 0 and np.ptp(rise) > _MIN_PROMINENCE:
            onsets.append(int(onset))
    return onsets
