"""Detection and correction of samples that were clipped at the amplifier's limit.

Dropping them would remove the brightest speckle, which would raise m and lower omega far more than
the clipping did. Scattered clipped samples are therefore replaced by their expected value, and only
saturated areas are marked as missing.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import select_filled_frames
from specklestat.signal.validity import (
    LEVEL_WINDOW,
    MAX_CORRUPT_FRACTION,
    average_in_window,
    repeats_values,
    sample_test_rows,
)

NOTABLY_CLIPPED = 0.01
# A true extreme value occurs once or twice, whereas an amplifier's limit occurs many times.
_CLIPPED_REPEATS = 6
# The window in which saturation is assessed, and runs of clipped samples that are too long for
# speckle, as (samples, lines).
_SATURATION_WINDOW = 49, 9
_RUNS = (65, 1), (1, 25)
_SATURATED = 0.45  # A window with this fraction of clipped samples is saturated.
# Above this clipped fraction there is no estimate. At it, a simulated m of 0.5 reads 5% high.
_HEAVY = 0.12
# Samples above this fraction of the limit's intensity show how fast the tail falls.
_SHOULDER = 0.7
_MIN_TAIL_SAMPLES, _MAX_TAIL_RATIO = 100, 4.0


def find_limits(frame: Array) -> tuple[float, float]:
    """Return the minimum and the maximum, ignoring NaN."""
    return np.fmin.reduce(frame, axis=None), np.fmax.reduce(frame, axis=None)


def find_clipped(frame: Array, limits: Sequence[float]) -> list[Array]:
    """Return a mask for each of these extremes that occurs more often than the next value."""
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


def find_clipped_sides(frame: Array, limits: Sequence[float]) -> list[Array]:
    """Return a mask of the clipped samples for each limit at which the frame is clipped.

    `limits` are the frame's minimum and maximum, or its maximum alone. If time gain compensation
    was applied after the clipping, each row's own extremes are used instead.
    """
    signs = (-1, 1)[-len(limits) :]
    if not is_clipped_by_row(frame):
        return find_clipped(frame, limits)
    return [_find_row_peaks(sign * frame)[0] for sign in signs]


def is_clipped_by_row(frame: Array) -> bool:
    """Return whether the rows are clipped at limits that differ from row to row."""
    if not repeats_values(frame):
        return False
    probe = sample_test_rows(frame)
    at_peak, peaks = _find_row_peaks(probe)
    repeats = np.count_nonzero(at_peak) - np.count_nonzero(at_peak.any(axis=1))
    if repeats < _CLIPPED_REPEATS or np.mean(peaks[at_peak.any(axis=1)] == np.nanmax(peaks)) > 0.5:
        return False
    at_next = _find_row_peaks(np.where(probe < peaks, probe, np.nan))[0]
    return bool(np.count_nonzero(at_peak) > 2 * np.count_nonzero(at_next))


def _find_row_peaks(frame: Array) -> tuple[Array, Array]:
    """Return a mask of each non-constant row's repeated maximum, and the maxima."""
    peaks = np.fmax.reduce(frame, axis=1, keepdims=True)
    at_peak = frame == peaks
    repeats, varies = at_peak.sum(axis=1) > 1, (frame < peaks).any(axis=1)
    return at_peak & (repeats & varies)[:, None], peaks


def find_clipped_samples(frame: Array, kind: str | None) -> Array | None:
    """Return a mask of the clipped samples in a frame of this kind, or None if there are none."""
    parts = [frame.real, frame.imag] if kind == "iq" else [frame]
    found = []
    for part in parts:
        limits = find_limits(part)
        # Single precision is exact for the 16 bits of most scanners, and quicker to search.
        exact = part.astype(np.result_type(part, np.float32), copy=False)
        found += find_clipped_sides(exact, limits[1:] if kind == "envelope" else limits)
    return np.any(found, axis=0) if found else None


def measure_clipped_fraction(scan: xr.DataArray) -> float:
    """Return the clipped fraction of a scan's first frame. White in B-mode does not count."""
    kind = Acquisition.of(scan).kind
    found = (
        None if kind == "bmode" else find_clipped_samples(select_filled_frames(scan, 1)[0], kind)
    )
    return 0.0 if found is None else float(found.mean())


def exclude_heavy_clipping(amplitude: Array, at_limit: Array, kind: str) -> Array:
    """Return the envelope with NaN where so much is clipped that m cannot be corrected."""
    # Saturated areas are missing in any case, and must not count against the tissue around them.
    saturated = ndimage.maximum_filter(
        average_in_window(at_limit, _SATURATION_WINDOW) > 2 * _SATURATED, _SATURATION_WINDOW
    )
    heavy = average_in_window(at_limit & ~saturated, LEVEL_WINDOW) > _HEAVY * (
        2 if kind == "iq" else 1
    )
    if np.mean(heavy | saturated) > MAX_CORRUPT_FRACTION:
        raise NoDataError(
            f"{at_limit.mean():.0%} of the samples are clipped at the amplifier's limit, so m "
            "cannot be estimated.",
            "Record the scan with less gain.",
        )
    if kind == "envelope":  # Restore it now, because the limit may be hard to find in the rest.
        amplitude = amplitude.astype(np.result_type(amplitude, np.float32))
        amplitude = restore_envelope(amplitude, np.nanmax(amplitude))
    return np.where(heavy, np.nan, amplitude)


def restore_signal(signal: Array, sides: list[Array]) -> Array:
    """Restore the clipped samples of zero-mean RF, I or Q in place, and return the saturated mask.

    These signals are Gaussian in speckle, so the clipped fraction gives the limit in standard
    deviations.
    """
    saturated = _find_saturated(np.any(sides, axis=0))
    for at_limit in sides:
        fraction = np.clip(
            average_in_window(at_limit, LEVEL_WINDOW)[at_limit], 1e-6, _SATURATED / 2
        )
        z = -special.ndtri(fraction)
        excess = (1 + z * np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))) / z**2 - 1
        expected = special.ndtr(-z * np.sqrt(_SHOULDER)) / fraction - 1
        signal[at_limit] *= np.sqrt(
            1 + excess * _measure_tail(signal, at_limit, saturated, expected)
        )
    return saturated


def _measure_tail(values: Array, at_limit: Array, saturated: Array, expected: Array) -> float:
    """Return the length of the tail relative to Rayleigh speckle's, from samples near the limit.

    `expected` is the number of samples just below the limit, per clipped sample, that Rayleigh
    speckle would have.
    """
    counted = at_limit & ~saturated
    if np.count_nonzero(counted) < _MIN_TAIL_SAMPLES:
        return 1.0
    limits = np.where(at_limit, values, 0)
    limits = limits[np.arange(len(values)), np.abs(limits).argmax(axis=1)]
    rows = np.flatnonzero(limits)
    fractions = values / np.interp(np.arange(len(values)), rows, limits[rows])[:, None]
    shoulder = (fractions > np.sqrt(_SHOULDER)) & ~at_limit & ~saturated
    observed = np.count_nonzero(shoulder) / np.count_nonzero(counted)
    usual = np.mean(expected[counted[at_limit]])
    return float(np.clip(np.log1p(usual) / np.log1p(max(observed, 1e-3)), 1, _MAX_TAIL_RATIO))


def restore_envelope(amplitude: Array, peak: float) -> Array:
    """Return an envelope with its clipped samples restored, and NaN where it is saturated.

    In Rayleigh speckle, the intensities above any limit exceed it on average by the mean intensity.
    """
    if not (found := find_clipped_sides(amplitude, [peak])):
        return amplitude
    at_limit, present = found[0], (amplitude > 0) & (amplitude < np.inf)
    saturated = _find_saturated(at_limit)
    limit = amplitude[at_limit] / np.float32(peak)
    power = np.where(present, amplitude / np.float32(peak), 0) ** 2
    mean, unclipped = (
        average_in_window(each, LEVEL_WINDOW)[at_limit] for each in (power, present & ~at_limit)
    )
    excess = np.maximum(mean / np.maximum(unclipped, 1e-3) / limit**2, 0.05)
    expected = np.expm1((1 - _SHOULDER) / excess)
    restored = amplitude.copy()
    restored[at_limit] *= np.sqrt(
        1 + excess * _measure_tail(amplitude, at_limit, saturated, expected)
    )
    restored[saturated] = np.nan
    return restored


def _find_saturated(at_limit: Array) -> Array:
    """Find mostly clipped areas with their clipped borders, and runs too long for speckle."""
    areas = average_in_window(at_limit, _SATURATION_WINDOW) > _SATURATED
    reached = ndimage.maximum_filter(areas, _SATURATION_WINDOW)
    for run in _RUNS:
        reached |= ndimage.maximum_filter(ndimage.minimum_filter(at_limit, run), run)
    return areas | (at_limit & reached)
