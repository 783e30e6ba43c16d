"""The margin, echogenicity, halo and posterior echo of a lesion.

In a log-compressed image, gain adds a constant to the levels and the dynamic range multiplies them.
Each feature here is a ratio of differences between levels, so that neither changes it.
"""

import math

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array, Row
from specklestat.lesions.features.patch import PIXELS_PER_DIAMETER, LesionPatch, smooth

# Bands of signed distance from the margin, in diameters of the lesion. Inside is negative.
_RING = 0.0, 0.3
_MARGIN, _NEAR_MARGIN = (-0.05, 0.05), (-0.2, 0.2)
_SPICULES = 0.05, 0.3
_HALO, _BEYOND_HALO = (0.04, 0.2), (0.3, 0.6)
_RIM_SHARE, _CORE_SHARE = 0.3, 0.45  # of the greatest distance from the margin to the interior

# The standard deviations of Gaussian filters, in pixels of the patch.
_GRADIENT_SCALE = 0.7
_NORMAL_SCALE = 6.0  # the margin's direction is that of the overall shape, not of each notch
_LAYER_SCALE, _LAYER_WINDOW = 1.5, 5.0

_POSTERIOR_DEPTH = 0.5  # diameters
# Distances from the lesion's middle beam, in widths of the lesion. Edge shadows lie between them.
_BEHIND, _BESIDE = 1 / 3, (0.55, 0.95)
_FEWEST_PIXELS = 30  # of the patch, for a mean
_FEWEST_POSTERIOR_ROWS = 6


def measure_echo_pattern(patch: LesionPatch) -> Row:
    """Return the features of a lesion's echo. docs/lesion-features.md defines them."""
    levels, inside = patch.levels, patch.inside
    neighbourhood = patch.distance < _RING[1]
    spread = math.sqrt(_mean((levels - _mean(levels, neighbourhood)) ** 2, neighbourhood))
    # Shadowing and enhancement would pass for a halo behind the lesion, so only its front counts.
    front = patch.along < patch.along[inside].mean()
    halo, beyond = (patch.select_band(band) & front for band in (_HALO, _BEYOND_HALO))
    depth = patch.distance / patch.distance.min()
    rim, core = inside & (depth < _RIM_SHARE), depth > _CORE_SHARE
    differences = {
        "echogenicity": _mean(levels, inside) - _mean(levels, patch.select_band(_RING)),
        "rim_echo": _mean(levels, rim) - _mean(levels, core),
        # A halo is a continuous band. The lower quartile ignores thin, bright ligaments.
        "halo": _lower_quartile(levels, halo) - _lower_quartile(levels, beyond),
        "posterior_echo": measure_posterior_level(patch),
    }
    features = {name: _divide(each, spread) for name, each in differences.items()}
    return features | _measure_margin(patch) | {"layering": _measure_layering(patch)}


def measure_posterior_level(patch: LesionPatch) -> float:
    """Return the level behind a lesion minus that beside it, compared at equal depths."""
    across, bottom = patch.across[patch.inside], patch.along[patch.inside].max()
    offset = np.abs(patch.across - (across.min() + across.max()) / 2) / max(np.ptp(across), 1e-9)
    row = np.rint((patch.along - bottom) * PIXELS_PER_DIAMETER).astype(int)
    last_row = round(_POSTERIOR_DEPTH * PIXELS_PER_DIAMETER)
    deeper = (row > 0) & (row <= last_row) & np.isfinite(patch.levels)
    means = []
    for strip in (offset < _BEHIND, (offset > _BESIDE[0]) & (offset < _BESIDE[1])):
        rows, levels = row[deeper & strip], patch.levels[deeper & strip]
        counts = np.bincount(rows, minlength=last_row + 1)
        means.append(np.bincount(rows, levels, last_row + 1) / np.where(counts, counts, np.nan))
    differences = means[0] - means[1]
    differences = differences[np.isfinite(differences)]
    return float(differences.mean()) if len(differences) >= _FEWEST_POSTERIOR_ROWS else math.nan


def _measure_margin(patch: LesionPatch) -> Row:
    """Split the image's squared gradient into its parts across the margin and along it."""
    gradient = _compute_gradient(smooth(patch.levels, _GRADIENT_SCALE))
    normal = _compute_gradient(ndimage.gaussian_filter(patch.distance, _NORMAL_SCALE))
    turned = gradient * normal.conj() / (np.abs(normal) + 1e-12)
    crossing, tangential = turned.real**2, turned.imag**2
    total = crossing + tangential
    margin, near, outside = map(patch.select_band, (_MARGIN, _NEAR_MARGIN, _SPICULES))
    return {
        # Speckle has gradients in all directions, so the tangential part estimates its share.
        "margin_sharpness": _divide(_mean(crossing - tangential, margin), _mean(total, near)),
        "spiculation": _divide(_mean(tangential, outside), _mean(total, outside)),
    }


def _measure_layering(patch: LesionPatch) -> float:
    """Return the mean coherence of the structure tensor within the lesion."""
    # Squaring a complex gradient doubles its angle, so that opposite gradients add up.
    squared = _compute_gradient(smooth(patch.levels, _LAYER_SCALE)) ** 2
    real, imaginary, total = (
        smooth(part, _LAYER_WINDOW) for part in (squared.real, squared.imag, np.abs(squared))
    )
    return _mean(np.hypot(real, imaginary) / np.where(total > 0, total, np.nan), patch.inside)


def _compute_gradient(values: Array) -> Array:
    """Return the gradient as complex numbers, whose real part runs along the rows."""
    down, across = np.gradient(values)
    return across + np.complex64(1j) * down


def _mean(values: Array, where: Array) -> float:
    """Return the mean of the known values in a mask, or NaN if too few are known."""
    known = values[where & np.isfinite(values)]
    return float(known.mean(dtype=float)) if known.size >= _FEWEST_PIXELS else math.nan


def _lower_quartile(values: Array, where: Array) -> float:
    known = values[where & np.isfinite(values)]
    return float(np.quantile(known, 0.25)) if known.size >= _FEWEST_PIXELS else math.nan


def _divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan
