"""m and omega of a region, with intervals that allow for correlated speckle."""

import math

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.maps.cells import Detrended
from specklestat.maps.pooled import tile_sums
from specklestat.signal.samples import Envelope
from specklestat.stats.noise import noisy_gap
from specklestat.stats.shape import gap_of_shape, gap_variance, shape_of_gap

ESTIMATES = ("m", "m_low", "m_high", "m_se", "omega", "omega_low", "omega_high")
Z_95 = 1.959964
_FEWEST_INDEPENDENT = 20
_NOISE_LEVELS = 16


def estimates(frame: Envelope) -> Row:
    """m and omega of all of a frame's usable samples, with their intervals."""
    speckle = Detrended.of_frame(frame)
    cells = speckle.cells
    fields = speckle.weight, speckle.gap, cells.count, cells.intensity, speckle.omega
    weight, gaps, count, intensity, local = (
        cells.margin.removed(field).astype(float) for field in fields
    )
    independent = float((count / cells.per_gap).sum())
    if independent < _FEWEST_INDEPENDENT:
        return {"independent_samples": independent}
    gap = np.average(gaps, weights=weight)
    m = float(shape_of_gap(gap))
    expected = gap_variance(m) * np.sum(weight**2 * cells.per_gap / np.maximum(count, 1))
    gap_error = _error_of_sum(weight * (gaps - gap), expected) / weight.sum()
    gaps = gap * np.exp(np.array([0, Z_95, -Z_95]) * gap_error / max(gap, 1e-9))
    error = gap_error / gap_variance(m)
    share = cells.margin.removed(speckle.noise_share)
    if share.any():
        seen, gaps = shape_of_gap(gaps), _without_noise(gaps, share, weight)
        error *= np.ptp(shape_of_gap(gaps)) / max(np.ptp(seen), 1e-9)
    expected = np.sum(count * cells.per_omega * local**2) / m
    omega = np.average(intensity - share * local, weights=count)
    omega_error = _error_of_sum(count * (intensity - local), expected) / count.sum()
    spread = math.exp(Z_95 * omega_error / omega)
    omega *= frame.scale**2
    values = *shape_of_gap(gaps), error, omega, omega / spread, omega * spread
    reflectors = cells.reflectors.sum() / (cells.reflectors | (cells.count > 0)).sum()
    counts = {"independent_samples": independent, "reflector_fraction": float(reflectors)}
    return dict(zip(ESTIMATES, map(float, values), strict=True)) | counts


def _without_noise(gaps: Array, share: Array, weight: Array) -> Array:
    """The gaps of an echo that would give these, on average, under each block's share of noise."""
    levels = (np.arange(_NOISE_LEVELS) + 0.5) / _NOISE_LEVELS
    shares = np.quantile(share, levels, weights=weight, method="inverted_cdf").astype(float)
    shapes = np.geomspace(30, 0.1, 120)
    seen = np.log(noisy_gap(shapes[:, None], shares).mean(axis=1))
    return gaps * np.exp(np.interp(np.log(gaps), seen, np.log(gap_of_shape(shapes)) - seen))


def _error_of_sum(residuals: Array, expected_variance: float) -> float:
    """From the scatter between tiles, but never less than Nakagami speckle implies."""
    return math.sqrt(max(np.sum(tile_sums(residuals) ** 2), expected_variance))
