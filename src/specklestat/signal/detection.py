"""The envelope of RF and IQ data."""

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

from specklestat.core.arrays import Array, thinned
from specklestat.core.errors import InputError
from specklestat.core.threads import run_spans
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import row_rate
from specklestat.scan.guess import require_plain_envelope
from specklestat.scan.model import as_scan, plain_array, settled
from specklestat.scan.stacks import transform_frames
from specklestat.scan.units import QUANTITIES
from specklestat.signal import clipping, usable
from specklestat.signal.noise import white_noise_power

Band = tuple[float | str, float | str] | str
Detector = Callable[[Array], Array]
BUTTERWORTH_ORDER = 4
_USUAL_CARRIER = 0.2  # cycles a sample; another changes the noise that is passed by a few percent


def envelope(scan: ArrayLike, *, band: Band | None = None) -> xr.DataArray:
    """The linear amplitude of a scan, with NaN where samples cannot be used.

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
    RF loses its offset and any drift below a quarter of its centre frequency, and is padded
    before the Hilbert transform. Otherwise the bright start of each line leaks into its faint
    end, where it reads as a very high m.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> envelope(scan, band="2-4 MHz").kind
    'envelope'
    """
    scan = as_scan(scan)
    detect, known = detector(scan, band)
    detected, known = settled(transform_frames(scan, detect), known)
    return known.written_to(detected)


def detector(scan: xr.DataArray, band: Band | None = None) -> tuple[Detector, Acquisition]:
    """The function that takes a frame of this scan to its envelope, and that envelope's facts."""
    known = replace(Acquisition.of(scan), log_contrast=None)
    if band is not None and known.kind != "rf":
        raise InputError(f"`band=` filters RF, but this scan is {known.kind}. Leave it out.")
    if known.kind == "bmode" and known.dynamic_range and not known.processed:
        undo = partial(_decompressed, known.dynamic_range, known.white_level)
        return undo, replace(known, kind="envelope", approximate=True)
    known.require_linear()
    detect: Detector = _iq_envelope if known.kind == "iq" else _cleaned
    if known.kind == "rf":
        detect = partial(rf_envelope, band=None if band is None else band_edges(scan, band))
    known = known if band is None else replace(known, band=_in_hertz(band))
    return partial(_at_unit_scale, detect), replace(known, kind="envelope")


def as_amplitudes(data: ArrayLike) -> Array:
    """The amplitudes of any scan, or a plain array that is taken to hold some."""
    known = Acquisition.of(data)
    known.require_unprocessed(downsampled=True)
    if known.kind and np.ndim(data) in (2, 3) and min(np.shape(data)[-2:]) > 1:
        scan = as_scan(data)
        return (scan if Acquisition.of(scan).kind == "envelope" else envelope(scan)).values
    known.require_linear()
    if known.kind in ("rf", "iq"):
        raise InputError(f"These values are {known.kind}, not amplitudes. Take sst.envelope first.")
    values = plain_array(data)
    if values.ndim == 2 and min(values.shape) > 1 and values.dtype.kind in "iuf":
        require_plain_envelope(values)
    return values


def band_edges(scan: xr.DataArray, band: Band) -> tuple[float, float]:
    """The edges of a pass band in cycles per sample."""
    fs = row_rate(scan)
    if fs is None:
        raise InputError("`band=` needs the sampling rate. Give `fs=`.")
    low, high = _in_hertz(band)
    if not low < high < fs / 2:
        raise InputError(
            f"`band=` must run from low to high, below half the sampling rate ({fs / 2e6:g} MHz); "
            f"got {low / 1e6:g} to {high / 1e6:g} MHz."
        )
    return low / fs, high / fs


def _in_hertz(band: Band) -> tuple[float, float]:
    edges: Any = band
    if isinstance(band, str):
        edges = re.split(r"(?<![eE])[-,:]", band)
        if edges[0].strip()[-1:].isdigit():
            edges[0] += re.sub(r".*[\d.]", "", edges[-1])  # one unit serves both
    if np.shape(edges) != (2,):
        raise InputError(f"`band=` is a low and a high frequency, such as 2-5MHz; got {band!r}.")
    low, high = (QUANTITIES["center_frequency"].parse("band", edge) for edge in edges)
    return low, high


def _at_unit_scale(detect: Detector, frame: Array) -> Array:
    """Detect in single precision, rescaling double-precision data that would not fit it."""
    single = np.complex64 if frame.dtype.kind == "c" else np.float32
    if frame.dtype.kind in "iu" or frame.dtype.itemsize <= np.dtype(single).itemsize:
        return detect(frame.astype(single, order="C"))
    peak = np.abs(frame).max(initial=0.0, where=np.isfinite(frame))
    scale = 2.0 ** math.frexp(peak)[1]
    return detect((frame / scale).astype(single, order="C")) * np.float64(scale)


def _decompressed(dynamic_range: float, white: float | None, picture: Array) -> Array:
    """Grey levels, or decibels, as amplitudes up to 1. Black and white are cut off, so missing."""
    grey, (low, high) = picture.astype(np.float32), clipping.limits_of(picture)
    if low < 0:
        return np.where(grey > max(low, high - dynamic_range), 10 ** ((grey - high) / 20), np.nan)
    white = white or _evident_white(grey, high)
    if high > white:
        raise InputError(f"The picture reaches {high:g}, above its `white_level=` of {white:g}.")
    amplitude = 10 ** (dynamic_range * (grey / white - 1) / 20)
    return np.where((grey > 0) & (grey < white), amplitude, np.nan)


def _evident_white(grey: Array, high: float) -> int:
    """Between 8 and 16 bits, a dark picture passes for a bright one of fewer bits."""
    if high <= 1:
        return 1
    if not np.all(np.nan_to_num(grey) % 1 == 0):
        raise InputError(
            "These values are neither whole grey levels, nor 0 to 1, nor decibels below a peak. If "
            "they are grey levels, give `white_level=`. If they are decibels, convert them with "
            "10**(x / 20)."
        )
    bits = max(8, int(high).bit_length())
    if bits not in (8, 16):
        raise InputError(
            f"The picture reaches {high:g}, and does not say which level is white. Give "
            "`white_level=`, such as 4095 for 12 bits."
        )
    return 2**bits - 1


def _cleaned(amplitude: Array) -> Array:
    least, most = clipping.limits_of(amplitude)
    if least < 0:
        raise InputError(
            f"An envelope is never negative, but this one reaches {least:.3g} of its scale. For "
            "RF give `kind=rf`; values in decibels are `kind=bmode`."
        )
    amplitude = clipping.restored_envelope(amplitude, most)
    amplitude[usable.padding(amplitude)] = np.nan
    return amplitude


def _iq_envelope(iq: Array) -> Array:
    # The mean of baseband IQ is echo at the centre frequency, not an offset, so it stays.
    missing = usable.padding(np.abs(iq))
    for part in (iq.real, iq.imag):
        if sides := clipping.clipped_sides(part, clipping.limits_of(part)):
            missing |= clipping.restore_signal(part, sides)
    amplitude = np.abs(iq)
    amplitude[missing] = np.nan
    return amplitude


def rf_envelope(rf: Array, band: tuple[float, float] | None = None) -> Array:
    """The envelope of a float32 RF frame, which it overwrites. `band` is in cycles a sample."""
    padding = usable.padding(rf)
    if padding.any():
        rf[padding] = np.nan
    limits = clipping.limits_of(rf)
    if limits[0] >= 0:
        _require_swing(rf[~padding])
    sides = clipping.clipped_sides(rf, limits)
    remove_offset(rf, padding)
    missing = padding | clipping.restore_signal(rf, sides) if sides else padding
    carrier = centre_frequency(rf)
    amplitude = filtered_lines(rf, carrier, partial(_analytic_response, carrier, band), np.abs)
    if missing.any():
        amplitude[usable.widened(missing, math.ceil(0.5 / carrier))] = np.nan
    return amplitude


def _require_swing(values: Array) -> None:
    """RF with an offset is never negative either, but swings evenly about that offset."""
    values = thinned(values, 20_000).astype(float)
    mean, spread = values.mean(), values.std()
    if spread > 0.3 * mean and np.mean((values - mean) ** 3) > 0.3 * spread**3:
        raise InputError(
            "This scan is marked as RF, but its values are positive and skewed. For an envelope "
            "give `kind=envelope`. Rectified RF cannot be used: give the RF with its sign."
        )


def filtered_lines(
    rf: Array, carrier: float, response: Callable[[Array], Array], finish: Callable[[Array], Array]
) -> Array:
    """`finish` of each line's positive frequencies under a response. Lines are padded first."""
    length = fft.next_fast_len(len(rf) + min(len(rf), round(12 / carrier)), real=True)
    gain = 2 * response(fft.rfftfreq(length)).astype(np.complex64)[:, None]
    result = np.empty_like(rf)

    def transform(start: int, stop: int) -> None:
        spectrum = np.empty((length, stop - start), np.complex64)
        np.multiply(fft.rfft(rf[:, start:stop], length, axis=0), gain, out=spectrum[: len(gain)])
        spectrum[len(gain) :] = 0
        result[:, start:stop] = finish(fft.ifft(spectrum, axis=0, overwrite_x=True)[: len(rf)])

    run_spans(transform, rf.shape[1], 32)
    return result


def remove_offset(rf: Array, padding: Array) -> None:
    """Centre each line on zero, in place, and set its padding to zero."""
    if not padding.any():
        rf -= rf.mean(axis=0)
        return
    rf[padding] = 0
    rf -= rf.sum(axis=0) / np.maximum(len(rf) - padding.sum(axis=0), 1).astype(np.float32)
    rf[padding] = 0


def centre_frequency(rf: Array) -> float:
    """The median frequency of offset-free RF, in cycles per sample."""
    lines = rf[:, :: max(1, rf.shape[1] // 8)].astype(float)
    power = (np.abs(fft.rfft(lines, axis=0)) ** 2).sum(axis=1).cumsum()
    return max(int(np.searchsorted(power, power[-1] / 2)), 2) / len(rf)


def _analytic_response(carrier: float, band: tuple[float, float] | None, frequency: Array) -> Array:
    """All frequencies, with soft ends so that the Hilbert filter is short in time."""
    rise = np.clip(frequency / (carrier / 4), 0, 1)
    fall = np.clip((0.5 - frequency) / 0.025, 0, 1)
    response = (np.sin(np.pi / 2 * rise) * np.sin(np.pi / 2 * fall)) ** 2
    if band is not None:
        response *= butterworth_response(frequency, band)
    return response


def envelope_noise(values: Array, band: tuple[float, float] | None) -> Array | None:
    """The mean intensity at each row that white noise adds to the envelope of RF or IQ."""
    power = white_noise_power(values)
    if power is None or values.dtype.kind == "c":
        return power
    passed = _analytic_response(_USUAL_CARRIER, band, np.linspace(0, 0.5, 200)) ** 2
    return 2 * power * passed.mean()


def butterworth_response(
    frequency: Array, band: tuple[float, float], order: int = BUTTERWORTH_ORDER
) -> Array:
    """The gain of a digital Butterworth band-pass run forwards and backwards."""
    warped = np.tan(np.pi * np.clip(frequency, 1e-9, 0.5 - 1e-9))
    low, high = np.tan(np.pi * np.array(band))
    return 1 / (1 + ((warped**2 - low * high) / (warped * (high - low))) ** (2 * order))
