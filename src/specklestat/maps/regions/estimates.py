"""Estimates of a region's m and omega, with intervals that allow for correlated speckle."""

import math

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.maps.detrending import DetrendedSpeckle, sum_tiles
from specklestat.signal.samples import Envelope
from specklestat.stats.noise import LowerTail, correct_pooled_gaps
from specklestat.stats.shape import gap_variance, shape_of_gap

ESTIMATES = ("m", "m_low", "m_high", "m_se", "omega", "omega_low", "omega_high")
Z_95 = 1.959964
FEWEST_INDEPENDENT = 20


def estimate_region(frame: Envelope) -> Row:
    """Estimate m and omega from all of a frame's usable samples, with their 95% intervals."""
    speckle = DetrendedSpeckle.of_frame(frame)
    cells = speckle.cells
    fields = speckle.weight, speckle.gap, cells.count, cells.intensity, speckle.omega
    weight, gaps, count, intensity, local = (
        cells.margin.removed(field).astype(float) for field in fields
    )
    independent = float((count / cells.per_gap).sum())
    if independent < FEWEST_INDEPENDENT:
        return {"independent_samples": independent}
    gap = np.average(gaps, weights=weight)
    m = float(shape_of_gap(gap))
    expected = gap_variance(m) * np.sum(weight**2 * cells.per_gap / np.maximum(count, 1))
    gap_error = _estimate_standard_error(weight * (gaps - gap), expected) / weight.sum()
    gaps = gap * np.exp(np.array([0, Z_95, -Z_95]) * gap_error / max(gap, 1e-9))
    error = gap_error / gap_variance(m)
    noise_fraction = cells.margin.removed(speckle.noise_share)
    if noise_fraction.any():
        seen, gaps = (
            shape_of_gap(gaps),
            _correct_for_noise(gaps, noise_fraction, weight, speckle.lower_tail),
        )
        error *= np.ptp(shape_of_gap(gaps)) / max(np.ptp(seen), 1e-9)
    expected = np.sum(count * cells.per_omega * local**2) / m
    omega = np.average(intensity - noise_fraction * local, weights=count)
    omega_error = _estimate_standard_error(count * (intensity - local), expected) / count.sum()
    spread = math.exp(Z_95 * omega_error / omega)
    omega *= frame.scale**2
    values = *shape_of_gap(gaps), error, omega, omega / spread, omega * spread
    reflectors = cells.reflectors.sum() / (cells.reflectors | (cells.count > 0)).sum()
    counts = {"independent_samples": independent, "reflector_fraction": float(reflectors)}
    return dict(zip(ESTIMATES, map(float, values), strict=True)) | counts


def _correct_for_noise(gaps: Array, noise_fraction: Array, weight: Array, tail: LowerTail) -> Array:
    """Correct a gap and the two ends of its interval, which widens by the correction's error."""
    nakagami, k = correct_pooled_gaps(np.maximum(gaps, 1e-9), noise_fraction, weight)
    middle, upper, lower = nakagami + tail.k_weight * (k - nakagami)
    model_error = Z_95 * tail.error * np.abs(k - nakagami).mean()
    above, below = np.hypot([upper - middle, middle - lower], model_error)
    return np.exp([middle, middle + above, middle - below])


def _estimate_standard_error(residuals: Array, expected_variance: float) -> float:
    """Return a sum's standard error from the variance between tiles, or the model's if larger."""
    return math.sqrt(max(np.sum(sum_tiles(residuals) ** 2), expected_variance))
