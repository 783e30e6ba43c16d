"""Electronic noise in RF and IQ, measured where the spectrum holds no echo."""

import numpy as np
from scipy import fft, ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.signs import some_rows

_GATE, _SHORTEST_GATE, _BANDS = 128, 32, 16
_LINES, _FEWEST_LINES = 32, 8
# The quietest bands, which must be level to pass for noise. IQ may be so tightly sampled that the
# pulse's own spectrum levels off at its ends, so there they are half of all.
_QUIET_BANDS = {"rf": 5, "iq": 8}
_LEVEL = 1.8  # the ratio within which they count as level
_LEVEL_IQ = 1.3  # and for IQ, on average over depth
_FEWEST_LEVEL = 0.2  # the share of the gates in which they must be
_SPLASH = 8  # a line's quietest band over that of the median line, from which it is left out
_TRIED_ROWS, _UNRELATED = 256, 0.2  # neighbouring lines of real echo correlate by about 0.8
_PULSE = 2.2  # the ratio of the strongest band to them, over which there is a pulse
_ONLY_NOISE = (
    "This RF is white: its spectrum shows no pulse at any depth, so it holds only noise. Check "
    "the probe's contact, and `kind=` and `axes=`."
)


def white_noise_power(values: Array) -> Array | None:
    """The variance of white noise at each row, or None if the spectrum shows none.

    Raises `NoDataError` for RF that is nothing else. IQ may be white and still be echo.
    """
    kind = "iq" if values.dtype.kind == "c" else "rf"
    gate = min(_GATE, len(values) // _SHORTEST_GATE * _SHORTEST_GATE)
    spectra = _band_powers(values, gate) if gate else None
    if spectra is None:
        return None
    spectra = spectra[:, 1:-1] if kind == "rf" else spectra  # without offsets and filters' ends
    heard = np.flatnonzero(spectra.min(axis=1) > 0)
    if not len(heard):
        return None
    level = spectra[heard].mean(axis=1, keepdims=True)
    shapes = ndimage.uniform_filter1d(spectra[heard] / level, 3, axis=0)
    quietest = np.argsort(np.log(shapes).mean(axis=0))[: _QUIET_BANDS[kind]]
    quiet = shapes[:, quietest]
    if np.all(shapes.max(axis=1) < _PULSE * quiet.mean(axis=1)):
        if kind == "rf":
            raise NoDataError(_ONLY_NOISE)
        return None
    is_level = quiet.max(axis=1) < _LEVEL * quiet.min(axis=1)
    if is_level.mean() < _FEWEST_LEVEL:
        return None
    pooled = quiet[is_level].mean(axis=0)
    if kind == "iq" and pooled.max() > _LEVEL_IQ * pooled.min():
        return None
    power = spectra[heard][:, quietest].mean(axis=1) * is_level
    return np.interp(np.arange(len(values)), (heard + 0.5) * gate, power)


def lines_are_unrelated(values: Array) -> bool:
    """Whether most depths of RF or IQ lack the correlation that a beam gives neighbouring lines."""
    rows = np.nan_to_num(some_rows(values, _TRIED_ROWS)).astype(complex)
    rows -= rows.mean(axis=0)
    rows -= rows.mean(axis=1, keepdims=True)  # ringing and interference are alike on all lines
    power = np.sum(np.abs(rows) ** 2, axis=1)
    together = np.abs(np.sum(rows[:, 1:] * rows[:, :-1].conj(), axis=1))
    return bool(2 * np.sum(together < _UNRELATED * power) > np.count_nonzero(power))


def _band_powers(values: Array, gate: int) -> Array | None:
    """Power by (gate, band), such that white noise gives its variance in each; 0 if unknown."""
    lines = values[: len(values) // gate * gate, :: 1 + (values.shape[1] - 1) // _LINES].T
    if len(lines) < _FEWEST_LINES:
        return None
    gates = lines.astype(np.result_type(lines, float), order="C").reshape(len(lines), -1, gate)
    whole = np.isfinite(gates).all(axis=2) & (gates != gates[..., :1]).any(axis=2)
    gates[~whole] = 0
    taper = np.hanning(gate + 2)[1:-1]
    if values.dtype.kind == "c":
        spectrum = fft.fft(gates * taper)
    else:
        spectrum = fft.rfft((gates - gates.mean(axis=2, keepdims=True)) * taper)[..., :-1]
    power = (np.abs(spectrum) ** 2).reshape(*whole.shape, _BANDS, -1)
    power = np.einsum("lgbf->lgb", power) / power.shape[3]
    usual = whole & _without_splash(power.min(axis=2), whole)
    count = usual.sum(axis=0)[:, None]
    mean = (power * usual[..., None]).sum(axis=0) / np.maximum(count, 1)
    return np.where(count >= _FEWEST_LINES, mean / np.sum(taper**2), 0)


def _without_splash(floor: Array, whole: Array) -> Array:
    """A bright reflector or a clipped peak splashes into every band, but only on a few lines."""
    ordered, count = np.sort(np.where(whole, floor, np.inf), axis=0), whole.sum(axis=0)
    gates = np.arange(len(count))
    median = (ordered[(count - 1) // 2, gates] + ordered[count // 2, gates]) / 2
    return floor <= _SPLASH * median
