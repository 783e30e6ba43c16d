"""The electronic noise of RF and IQ, measured at the frequencies that contain no echo."""

import numpy as np
from scipy import fft, ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.frame_statistics import sample_rows

# Spectra are taken in range gates of this many samples, and averaged into this many bands.
_GATE, _SHORTEST_GATE, _BANDS = 128, 32, 16
_LINES, _MIN_LINES = 32, 8  # The most and the fewest lines whose spectra are averaged.
# The number of weakest frequency bands, whose spectrum must be flat to count as noise. IQ may be
# sampled so tightly that the pulse's own spectrum flattens at its ends, so it needs half of all the
# bands.
_QUIET_BANDS = {"rf": 5, "iq": 8}
_FLAT_RATIO = 1.8  # The bands count as flat if their powers lie within this ratio.
_FLAT_RATIO_IQ = 1.3  # the stricter ratio for IQ, after averaging over depth
_MIN_FLAT_GATES = 0.2  # They must be flat in this fraction of the range gates.
# A line is left out if its weakest band exceeds the median line's by this ratio.
_LEAKAGE_RATIO = 8
# Lines count as uncorrelated below this value. In real echo, neighbours have about 0.8.
_TESTED_ROWS, _UNCORRELATED = 256, 0.2
# There is a pulse if the strongest band exceeds the noise bands by this ratio.
_MIN_PULSE_RATIO = 2.2


def measure_white_noise(values: Array) -> Array | None:
    """Return the variance of white noise at each row, or None if the spectrum shows none.

    Raises `NoDataError` for RF that contains only noise. IQ is not refused, because critically
    sampled echo is also white.
    """
    kind = "iq" if values.dtype.kind == "c" else "rf"
    gate = min(_GATE, len(values) // _SHORTEST_GATE * _SHORTEST_GATE)
    spectra = _measure_band_powers(values, gate) if gate else None
    if spectra is None:
        return None
    # Drop the first band, which holds the DC offset, and the last, where the filter rolls off.
    spectra = spectra[:, 1:-1] if kind == "rf" else spectra
    measured = np.flatnonzero(spectra.min(axis=1) > 0)
    if not len(measured):
        return None
    level = spectra[measured].mean(axis=1, keepdims=True)
    shapes = ndimage.uniform_filter1d(spectra[measured] / level, 3, axis=0)
    quietest = np.argsort(np.log(shapes).mean(axis=0))[: _QUIET_BANDS[kind]]
    quiet = shapes[:, quietest]
    if np.all(shapes.max(axis=1) < _MIN_PULSE_RATIO * quiet.mean(axis=1)):
        if kind == "rf":
            raise NoDataError(
                "This RF is white: its spectrum shows no pulse at any depth, so it holds only "
                "noise.",
                "Check the probe's contact.",
                "Check `kind=` and `axes=`.",
            )
        return None
    is_flat = quiet.max(axis=1) < _FLAT_RATIO * quiet.min(axis=1)
    if is_flat.mean() < _MIN_FLAT_GATES:
        return None
    pooled = quiet[is_flat].mean(axis=0)
    if kind == "iq" and pooled.max() > _FLAT_RATIO_IQ * pooled.min():
        return None
    power = spectra[measured][:, quietest].mean(axis=1) * is_flat
    return np.interp(np.arange(len(values)), (measured + 0.5) * gate, power)


def lines_are_unrelated(values: Array) -> bool:
    """Return whether neighbouring lines of RF or IQ are uncorrelated at most depths."""
    rows = np.nan_to_num(sample_rows(values, _TESTED_ROWS)).astype(complex)
    rows -= rows.mean(axis=0)
    # Remove ring-down and interference, which all lines share.
    rows -= rows.mean(axis=1, keepdims=True)
    power = np.sum(np.abs(rows) ** 2, axis=1)
    covariance = np.abs(np.sum(rows[:, 1:] * rows[:, :-1].conj(), axis=1))
    return bool(2 * np.sum(covariance < _UNCORRELATED * power) > np.count_nonzero(power))


def _measure_band_powers(values: Array, gate: int) -> Array | None:
    """Return the power by (gate, band), scaled so that white noise gives its variance.

    It is 0 in gates that have too few usable lines.
    """
    lines = values[: len(values) // gate * gate, :: 1 + (values.shape[1] - 1) // _LINES].T
    if len(lines) < _MIN_LINES:
        return None
    gates = lines.astype(np.result_type(lines, np.float32), order="C").reshape(len(lines), -1, gate)
    is_complete = np.isfinite(gates).all(axis=2) & (gates != gates[..., :1]).any(axis=2)
    gates[~is_complete] = 0
    taper = np.hanning(gate + 2)[1:-1].astype(gates.real.dtype)
    if values.dtype.kind == "c":
        spectrum = fft.fft(gates * taper)
    else:
        spectrum = fft.rfft((gates - gates.mean(axis=2, keepdims=True)) * taper)[..., :-1]
    power = np.square(np.abs(spectrum), dtype=float).reshape(*is_complete.shape, _BANDS, -1)
    power = np.einsum("lgbf->lgb", power) / power.shape[3]
    is_kept = is_complete & _find_lines_without_leakage(power.min(axis=2), is_complete)
    count = is_kept.sum(axis=0)[:, None]
    mean = (power * is_kept[..., None]).sum(axis=0) / np.maximum(count, 1)
    return np.where(count >= _MIN_LINES, mean / np.sum(taper**2), 0)


def _find_lines_without_leakage(floor: Array, is_complete: Array) -> Array:
    """Find the lines without the broadband leakage that a reflector or a clipped peak causes."""
    ranked, count = np.sort(np.where(is_complete, floor, np.inf), axis=0), is_complete.sum(axis=0)
    middle = np.array([np.maximum(count - 1, 0) // 2, count // 2])
    median = np.take_along_axis(ranked, middle, axis=0).mean(axis=0)
    return floor <= _LEAKAGE_RATIO * median
