"""Samples at an amplifier's limit.

Dropping them would drop the brightest speckle, which raises m and lowers omega far more than the
clipping did. So scattered ones get their expected value, and only saturated areas go missing.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import filled_frames
from specklestat.signal.usable import (
    LEVEL_WINDOW,
    MOST_SPOILT,
    repeats_values,
    tried_rows,
    window_mean,
)

NOTABLY_CLIPPED = 0.01
# A true extreme occurs once or twice; an amplifier's limit occurs again and again.
_CLIPPED_REPEATS = 6
# Samples by lines: the window in which saturation is judged, and runs too long for speckle.
_NEAR = 49, 9
_RUNS = (65, 1), (1, 25)
_SATURATED = 0.45  # the share of a window's samples
_HEAVY = 0.12  # of a wide window. With this share restored, a simulated m of 0.5 read 5% high.
_SHOULDER = 0.7  # of the limit's square: samples from there up show how fast the tail falls
_FEWEST_FOR_A_TAIL, _LONGEST_TAIL = 100, 4.0


def limits_of(frame: Array) -> tuple[float, float]:
    """The least and the greatest value that is not NaN."""
    return np.fmin.reduce(frame, axis=None), np.fmax.reduce(frame, axis=None)


def clipped(frame: Array, limits: Sequence[float]) -> list[Array]:
    """For each of these extremes that occurs far more often than the value next to it, where."""
    found = []
    for limit in limits:
        at_limit = frame == limit
        repeats = np.count_nonzero(at_limit)
        if repeats >= _CLIPPED_REPEATS:
            # Coarse quantisation repeats the extreme too, but less than its neighbour.
            distance = np.abs(frame[~at_limit & np.isfinite(frame)] - limit)
            if distance.size and repeats > np.count_nonzero(distance == distance.min()):
                found.append(at_limit)
    return found


def clipped_sides(frame: Array, limits: Sequence[float]) -> list[Array]:
    """`clipped` for a frame, or else for each row's own extremes: time gain may have followed.

    `limits` are the frame's least and greatest value, or the greatest alone.
    """
    signs = (-1, 1)[-len(limits) :]
    if not clipped_by_row(frame):
        return clipped(frame, limits)
    return [_row_peaks(sign * frame)[0] for sign in signs]


def clipped_by_row(frame: Array) -> bool:
    """Whether rows repeat their greatest value far more than the next, and differ in it."""
    if not repeats_values(frame):
        return False
    probe = tried_rows(frame)
    at_peak, peaks = _row_peaks(probe)
    repeats = np.count_nonzero(at_peak) - np.count_nonzero(at_peak.any(axis=1))
    if repeats < _CLIPPED_REPEATS or np.mean(peaks[at_peak.any(axis=1)] == np.nanmax(peaks)) > 0.5:
        return False
    at_next = _row_peaks(np.where(probe < peaks, probe, np.nan))[0]
    return bool(np.count_nonzero(at_peak) > 2 * np.count_nonzero(at_next))


def _row_peaks(frame: Array) -> tuple[Array, Array]:
    """Where rows that vary repeat their greatest value, and those values."""
    peaks = np.fmax.reduce(frame, axis=1, keepdims=True)
    at_peak = frame == peaks
    repeats, varies = at_peak.sum(axis=1) > 1, (frame < peaks).any(axis=1)
    return at_peak & (repeats & varies)[:, None], peaks


def clipped_samples(frame: Array, kind: str | None) -> Array | None:
    """Where a frame of this kind is at a limit, or None if nowhere."""
    parts = [frame.real, frame.imag] if kind == "iq" else [frame]
    found = []
    for part in parts:
        limits = limits_of(part)
        found += clipped_sides(part.astype(float), limits[1:] if kind == "envelope" else limits)
    return np.any(found, axis=0) if found else None


def first_clipped_share(scan: xr.DataArray) -> float:
    """The share of a scan's first frame that is clipped. A picture's white does not count."""
    kind = Acquisition.of(scan).kind
    found = None if kind == "bmode" else clipped_samples(filled_frames(scan, 1)[0], kind)
    return 0.0 if found is None else float(found.mean())


def without_heavy_clipping(amplitude: Array, at_limit: Array, kind: str) -> Array:
    """The envelope, missing where so much is clipped that m would stay too high."""
    # Saturated areas are missing anyway, and must not take the tissue round them along.
    saturated = ndimage.maximum_filter(window_mean(at_limit, _NEAR) > 2 * _SATURATED, _NEAR)
    heavy = window_mean(at_limit & ~saturated, LEVEL_WINDOW) > _HEAVY * (2 if kind == "iq" else 1)
    if np.mean(heavy | saturated) > MOST_SPOILT:
        raise NoDataError(
            f"{at_limit.mean():.0%} of the samples are clipped at the amplifier's limit, which "
            "leaves no estimate of m. Record them with less gain."
        )
    if kind == "envelope":  # restored first, since the limit may be hard to find in what is left
        amplitude = amplitude.astype(np.result_type(amplitude, np.float32))
        amplitude = restored_envelope(amplitude, np.nanmax(amplitude))
    return np.where(heavy, np.nan, amplitude)


def restore_signal(signal: Array, sides: list[Array]) -> Array:
    """Raise the clipped samples of centred RF, I or Q in place. Returns where it is saturated.

    Speckle is Gaussian, so the share that is clipped says how far out the limit lies.
    """
    saturated = _saturated(np.any(sides, axis=0))
    for at_limit in sides:
        share = np.clip(window_mean(at_limit, LEVEL_WINDOW)[at_limit], 1e-6, _SATURATED / 2)
        z = -special.ndtri(share)
        excess = (1 + z * np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))) / z**2 - 1
        expected = special.ndtr(-z * np.sqrt(_SHOULDER)) / share - 1
        signal[at_limit] *= np.sqrt(1 + excess * _tail(signal, at_limit, saturated, expected))
    return saturated


def _tail(values: Array, at_limit: Array, saturated: Array, expected: Array) -> float:
    """How much longer the tail is than in Rayleigh speckle, by the samples just under the limit.

    `expected` is how many of those Rayleigh speckle would have for each clipped sample.
    """
    counted = at_limit & ~saturated
    if np.count_nonzero(counted) < _FEWEST_FOR_A_TAIL:
        return 1.0
    limits = np.where(at_limit, values, 0)
    limits = limits[np.arange(len(values)), np.abs(limits).argmax(axis=1)]
    rows = np.flatnonzero(limits)
    shares = values / np.interp(np.arange(len(values)), rows, limits[rows])[:, None]
    shoulder = (shares > np.sqrt(_SHOULDER)) & ~at_limit & ~saturated
    observed = np.count_nonzero(shoulder) / np.count_nonzero(counted)
    usual = np.mean(expected[counted[at_limit]])
    return float(np.clip(np.log1p(usual) / np.log1p(max(observed, 1e-3)), 1, _LONGEST_TAIL))


def restored_envelope(amplitude: Array, peak: float) -> Array:
    """An envelope whose clipped samples are raised, or NaN where it is saturated.

    Rayleigh speckle exceeds any intensity by its own mean, on average.
    """
    if not (found := clipped_sides(amplitude, [peak])):
        return amplitude
    at_limit, present = found[0], (amplitude > 0) & (amplitude < np.inf)
    saturated = _saturated(at_limit)
    limit = amplitude[at_limit] / np.float32(peak)
    power = np.where(present, amplitude / np.float32(peak), 0) ** 2
    mean, unclipped = (
        window_mean(each, LEVEL_WINDOW)[at_limit] for each in (power, present & ~at_limit)
    )
    excess = np.maximum(mean / np.maximum(unclipped, 1e-3) / limit**2, 0.05)
    expected = np.expm1((1 - _SHOULDER) / excess)
    restored = amplitude.copy()
    restored[at_limit] *= np.sqrt(1 + excess * _tail(amplitude, at_limit, saturated, expected))
    restored[saturated] = np.nan
    return restored


def _saturated(at_limit: Array) -> Array:
    """Areas that are largely clipped, with their clipped fringe, and runs too long for speckle."""
    areas = window_mean(at_limit, _NEAR) > _SATURATED
    reached = ndimage.maximum_filter(areas, _NEAR)
    for run in _RUNS:
        reached |= ndimage.maximum_filter(ndimage.minimum_filter(at_limit, run), run)
    return areas | (at_limit & reached)
