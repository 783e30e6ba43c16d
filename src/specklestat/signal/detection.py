"""Envelope detection of RF and IQ data."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft

from specklestat.core.arrays import Array, subsample
from specklestat.core.errors import InputError
from specklestat.core.threads import run_spans
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import compute_row_rate
from specklestat.scan.model import as_scan, determine_facts, to_plain_array
from specklestat.scan.signal_kind import require_plain_envelope
from specklestat.scan.stacks import transform_frames
from specklestat.scan.units import QUANTITIES
from specklestat.signal import clipping, validity
from specklestat.signal.noise import measure_white_noise

Band = tuple[float | str, float | str] | str
Detector = Callable[[Array], Array]
BUTTERWORTH_ORDER = 4
_LINES_AT_ONCE = 32  # Their spectra fit in the processor's cache.
# cycles per sample; another carrier changes the noise gain by only a few percent
_USUAL_CARRIER = 0.2


def envelope(scan: ArrayLike, *, band: Band | None = None) -> xr.DataArray:
    """Return the linear amplitude of a scan, with NaN where samples cannot be used.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        RF, IQ or an envelope. Log-compressed B-mode is refused unless its `dynamic_range` is
        known; the result is then marked as approximate.
    band : (low, high), optional
        A zero-phase Butterworth band-pass for RF, in Hz or as text ("2-5 MHz"). Needs `fs`.

    Returns
    -------
    xarray.DataArray
        Amplitude in the scan's own units, on its grid. Padding, NaN and saturated areas are
        NaN; in RF, so are the samples within half a period of them. Scattered clipped samples
        get their expected value.

    Notes
    -----
    The offset of RF, and any drift below a quarter of its centre frequency, are removed. Each line
    is padded before the Hilbert transform. Otherwise the bright start of each line leaks into its
    faint end, where it reads as a very high m.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> envelope(scan, band="2-4 MHz").kind
    'envelope'
    """
    scan = as_scan(scan)
    detect, known = make_detector(scan, band)
    detected, known = determine_facts(transform_frames(scan, detect), known)
    return known.written_to(detected)


def make_detector(scan: xr.DataArray, band: Band | None = None) -> tuple[Detector, Acquisition]:
    """Return the envelope detector for this scan's frames, and the facts of its result."""
    known = replace(Acquisition.of(scan), log_contrast=None)
    if band is not None and known.kind != "rf":
        raise InputError(
            f"`band=` filters RF, but this scan is {known.kind}.",
            "Leave it out.",
        )
    if known.kind == "bmode" and known.dynamic_range and not known.processed:
        undo = partial(_decompress, known.dynamic_range, known.white_level)
        return undo, replace(known, kind="envelope", approximate=True)
    known.require_linear()
    detect: Detector = _detect_iq_envelope if known.kind == "iq" else _clean_envelope
    if known.kind == "rf":
        detect = partial(
            detect_rf_envelope, band=None if band is None else compute_band_edges(scan, band)
        )
    known = known if band is None else replace(known, band=_parse_band(band))
    return partial(_detect_at_unit_scale, detect), replace(known, kind="envelope")


def as_amplitudes(data: ArrayLike) -> Array:
    """Return the amplitudes of any scan. A plain array is taken to hold amplitudes already."""
    known = Acquisition.of(data)
    known.require_unprocessed(downsampled=True)
    if known.kind and np.ndim(data) in (2, 3) and min(np.shape(data)[-2:]) > 1:
        scan = as_scan(data)
        return (scan if Acquisition.of(scan).kind == "envelope" else envelope(scan)).values
    known.require_linear()
    if known.kind in ("rf", "iq"):
        raise InputError(
            f"These values are {known.kind}, not amplitudes.",
            "Take sst.envelope first.",
        )
    values = to_plain_array(data)
    if values.ndim == 2 and min(values.shape) > 1 and values.dtype.kind in "iuf":
        require_plain_envelope(values)
    return values


def compute_band_edges(scan: xr.DataArray, band: Band) -> tuple[float, float]:
    """Return the edges of a pass band in cycles per sample."""
    fs = compute_row_rate(scan)
    if fs is None:
        raise InputError(
            "`band=` needs the sampling rate.",
            "Give `fs=`.",
        )
    low, high = _parse_band(band)
    if not low < high < fs / 2:
        raise InputError(
            f"`band=` must run from low to high, below half the sampling rate ({fs / 2e6:g} MHz); "
            f"got {low / 1e6:g} to {high / 1e6:g} MHz."
        )
    return low / fs, high / fs


def _parse_band(band: Band) -> tuple[float, float]:
    edges: Any = band
    if isinstance(band, str):
        edges = re.split(r"(?<![eE])[-,:]", band)
        if edges[0].strip()[-1:].isdigit():
            edges[0] += re.sub(r".*[\d.]", "", edges[-1])  # One unit applies to both edges.
    if np.shape(edges) != (2,):
        raise InputError(f"`band=` is a low and a high frequency, such as 2-5MHz; got {band!r}.")
    low, high = (QUANTITIES["center_frequency"].parse("band", edge) for edge in edges)
    return low, high


def _detect_at_unit_scale(detect: Detector, frame: Array) -> Array:
    """Detect in single precision, rescaling double-precision data that could overflow it."""
    single = np.complex64 if frame.dtype.kind == "c" else np.float32
    if frame.dtype.kind in "iu" or frame.dtype.itemsize <= np.dtype(single).itemsize:
        return detect(frame.astype(single, order="C"))
    peak = np.abs(frame).max(initial=0.0, where=np.isfinite(frame))
    scale = 2.0 ** math.frexp(peak)[1]
    return detect((frame / scale).astype(single, order="C")) * np.float64(scale)


def _decompress(dynamic_range: float, white: float | None, image: Array) -> Array:
    """Convert grey levels or decibels to amplitudes up to 1. Clipped black and white become NaN."""
    grey, (low, high) = image.astype(np.float32), clipping.find_limits(image)
    if low < 0:
        return np.where(grey > max(low, high - dynamic_range), 10 ** ((grey - high) / 20), np.nan)
    white = white or _infer_white_level(grey, high)
    if high > white:
        raise InputError(f"The image reaches {high:g}, above its `white_level=` of {white:g}.")
    amplitude = 10 ** (dynamic_range * (grey / white - 1) / 20)
    return np.where((grey > 0) & (grey < white), amplitude, np.nan)


def _infer_white_level(grey: Array, high: float) -> int:
    """Infer the value of white. It is ambiguous between 8 and 16 bits, so those are refused."""
    if high <= 1:
        return 1
    if not np.all(np.nan_to_num(grey) % 1 == 0):
        raise InputError(
            "These values are neither whole grey levels, nor 0 to 1, nor decibels below a peak.",
            "Give `white_level=` if they are grey levels.",
            "Convert them with 10**(x / 20) if they are decibels.",
        )
    bits = max(8, int(high).bit_length())
    if bits not in (8, 16):
        raise InputError(
            f"The image reaches {high:g}, and does not say which level is white.",
            "Give `white_level=`, such as 4095 for 12 bits.",
        )
    return 2**bits - 1


def _clean_envelope(amplitude: Array) -> Array:
    least, most = clipping.find_limits(amplitude)
    if least < 0:
        raise InputError(
            f"An envelope is never negative, but this one reaches {least:.3g} of its scale.",
            "Give `kind=rf` if it is RF.",
            "Give `kind=bmode` if it is in decibels.",
        )
    amplitude = clipping.restore_envelope(amplitude, most)
    amplitude[validity.find_padding(amplitude)] = np.nan
    return amplitude


def _detect_iq_envelope(iq: Array) -> Array:
    # The mean of baseband IQ is echo at the centre frequency, not an offset, so it is kept.
    missing = validity.find_padding(np.abs(iq))
    for part in (iq.real, iq.imag):
        if sides := clipping.find_clipped_sides(part, clipping.find_limits(part)):
            missing |= clipping.restore_signal(part, sides)
    amplitude = np.abs(iq)
    amplitude[missing] = np.nan
    return amplitude


def detect_rf_envelope(rf: Array, band: tuple[float, float] | None = None) -> Array:
    """Return the envelope of a float32 RF frame, overwriting it. `band` is in cycles per sample."""
    padding = validity.find_padding(rf)
    if padding.any():
        rf[padding] = np.nan
    limits = clipping.find_limits(rf)
    if limits[0] >= 0:
        _require_symmetry(rf[~padding])
    sides = clipping.find_clipped_sides(rf, limits)
    remove_offset(rf, padding)
    missing = padding | clipping.restore_signal(rf, sides) if sides else padding
    carrier = measure_centre_frequency(rf)
    amplitude = filter_lines(rf, carrier, partial(_make_analytic_response, carrier, band), np.abs)
    if missing.any():
        amplitude[validity.dilate_in_depth(missing, math.ceil(0.5 / carrier))] = np.nan
    return amplitude


def _require_symmetry(values: Array) -> None:
    """Refuse non-negative values that are skewed. RF with an offset is symmetric about it."""
    values = subsample(values, 20_000).astype(float)
    mean, spread = values.mean(), values.std()
    if spread > 0.3 * mean and np.mean((values - mean) ** 3) > 0.3 * spread**3:
        raise InputError(
            "This scan is marked as RF, but its values are positive and skewed.",
            "Give `kind=envelope` if it is an envelope.",
            "Give the RF with its sign if it was rectified.",
        )


def filter_lines(
    rf: Array, carrier: float, response: Callable[[Array], Array], finish: Callable[[Array], Array]
) -> Array:
    """Filter each padded line's positive frequencies by `response`, and apply `finish`."""
    length = fft.next_fast_len(len(rf) + min(len(rf), round(12 / carrier)), real=True)
    gain = 2 * response(fft.rfftfreq(length)).astype(np.complex64)[:, None]
    result = np.empty_like(rf)

    def transform(start: int, stop: int) -> None:
        spectrum = np.empty((length, stop - start), np.complex64)
        np.multiply(fft.rfft(rf[:, start:stop], length, axis=0), gain, out=spectrum[: len(gain)])
        spectrum[len(gain) :] = 0
        result[:, start:stop] = finish(fft.ifft(spectrum, axis=0, overwrite_x=True)[: len(rf)])

    run_spans(transform, rf.shape[1], _LINES_AT_ONCE)
    return result


def remove_offset(rf: Array, padding: Array) -> None:
    """Centre each line on zero, in place, and set its padding to zero."""
    if not padding.any():
        rf -= rf.mean(axis=0)
        return
    rf[padding] = 0
    rf -= rf.sum(axis=0) / np.maximum(len(rf) - padding.sum(axis=0), 1).astype(np.float32)
    rf[padding] = 0


def measure_centre_frequency(rf: Array) -> float:
    """Return the median frequency of zero-mean RF, in cycles per sample."""
    lines = rf[:, :: max(1, rf.shape[1] // 8)].T
    power = np.square(np.abs(fft.rfft(lines)), dtype=float).sum(axis=0).cumsum()
    return max(int(np.searchsorted(power, power[-1] / 2)), 2) / len(rf)


def _make_analytic_response(
    carrier: float, band: tuple[float, float] | None, frequency: Array
) -> Array:
    """Return a flat response with tapered ends, which keep the Hilbert filter short in time."""
    rise = np.clip(frequency / (carrier / 4), 0, 1)
    fall = np.clip((0.5 - frequency) / 0.025, 0, 1)
    response = (np.sin(np.pi / 2 * rise) * np.sin(np.pi / 2 * fall)) ** 2
    if band is not None:
        response *= compute_butterworth_response(frequency, band)
    return response


def measure_envelope_noise(values: Array, band: tuple[float, float] | None) -> Array | None:
    """Return the mean intensity that white noise adds to the envelope of RF or IQ, by row."""
    power = measure_white_noise(values)
    if power is None or values.dtype.kind == "c":
        return power
    passed = _make_analytic_response(_USUAL_CARRIER, band, np.linspace(0, 0.5, 200)) ** 2
    return 2 * power * passed.mean()


def compute_butterworth_response(
    frequency: Array, band: tuple[float, float], order: int = BUTTERWORTH_ORDER
) -> Array:
    """Return the gain of a digital Butterworth band-pass filter run forwards and backwards."""
    warped = np.tan(np.pi * np.clip(frequency, 1e-9, 0.5 - 1e-9))
    low, high = np.tan(np.pi * np.array(band))
    return 1 / (1 + ((warped**2 - low * high) / (warped * (high - low))) ** (2 * order))
