"""Detection of the lumen border and the vessel wall by a neural network, and their smoothing.

The network was trained only on simulated arteries, by the code in training/ivus. In this module,
radii are fractions of the radius of the field of view.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.kernels.networks import load_session

LUMEN_BORDER, WALL_BORDER = 0, 1  # their indices in arrays of borders
_SPREAD_QUANTILES = (0.16, 0.84)  # one standard deviation to each side of the median
_MIN_SPREAD, _MIN_LOG_ODDS = 0.002, -30
_DISAGREEMENT = 0.015  # the mean distance between the lumens of two passes
_UNCERTAIN_SPREAD = 0.03  # 0.15 mm in the usual field of view, whose radius is 5 mm
_MISSING_SPREAD = 0.08  # Without any evidence for a border, the spread is 0.34.
_RIM = 0.97  # A border beyond this radius is out of view.
# These limits are fractions of a contour's lines.
_MAX_OUT_OF_VIEW, _MIN_VISIBLE, MAX_INFERRED_LUMEN, _CLEAR_WALL = 0.25, 1 / 6, 0.75, 0.25
_WIDE_LUMEN_RADIUS, _MAX_INFERRED_BESIDE_WIDE_LUMEN = 0.5, 0.4
_MEDIAN_WINDOW = (1, 5)  # five neighbouring lines
_CUTOFF_HARMONICS = (14, 9)  # Smoothing halves these harmonics of the lumen and of the wall.
CATHETER_RADIUS = 0.13
_SPECKLE_SIGMA = 1.2  # samples
_BLACK_DEVIATIONS, _WHITE_QUANTILE = 1.5, 0.995  # the window of the enhanced image
_MIN_BLOOD_SAMPLES = 50


@dataclass(frozen=True)
class BorderEstimate:
    """The borders in one frame. Arrays have the axes (border, angle)."""

    radii: Array
    spread: Array  # the standard deviation of the radius
    obscured: Array  # by a shadow or a side branch, or because the border is out of view
    calcium: Array  # has only the angle axis

    @property
    def inferred(self) -> Array:
        """Where a border is continued from its neighbours rather than seen."""
        spread = ndimage.median_filter(self.spread, _MEDIAN_WINDOW, mode="wrap")
        return self.obscured | (spread > _UNCERTAIN_SPREAD)

    @property
    def out_of_view(self) -> Array:
        """Where a border may lie beyond the field of view."""
        return self.radii + self.spread > _RIM

    @property
    def found(self) -> Array:
        """For each border, whether enough of it is visible to give an area."""
        in_view = self.out_of_view.mean(axis=1) <= _MAX_OUT_OF_VIEW
        present = np.median(self.spread, axis=1) <= _MISSING_SPREAD
        has_lumen, has_wall = in_view & present & (np.mean(~self.obscured, axis=1) >= _MIN_VISIBLE)
        lumen_inferred, wall_inferred = self.inferred.mean(axis=1)
        # Inside a clear wall there is a lumen, even if bright blood makes its border uncertain.
        has_lumen &= lumen_inferred <= MAX_INFERRED_LUMEN or wall_inferred <= _CLEAR_WALL
        # Beside a very wide lumen, a wall that is not visible probably lies out of view.
        if np.median(self.radii[LUMEN_BORDER]) > _WIDE_LUMEN_RADIUS:
            has_wall &= wall_inferred <= _MAX_INFERRED_BESIDE_WIDE_LUMEN
        return np.array([has_lumen, has_lumen and has_wall])


def detect_borders(image: Array, smooth: Array) -> BorderEstimate:
    """Estimate the borders in an unwrapped image, from two or three passes of the network.

    `smooth` is the image after `reduce_speckle`. The second pass sees it mirrored, and with darker
    blood. Otherwise the network misses the lumen where blood is almost as bright as plaque. If the
    two passes disagree about the lumen, a third sees the same image without the mirroring.
    """
    first = _run_network(image)
    enhanced = _darken_blood(image, smooth, first.lumen)
    passes = [first, _run_network(enhanced, mirrored=True)]
    if np.abs(first.lumen - passes[1].lumen).mean() > _DISAGREEMENT:
        passes.append(_run_network(enhanced))
    logits, probabilities, _, variances = map(np.array, zip(*passes, strict=True))
    # The lumen follows the most confident pass. The wall does not, because a pass can be
    # confident of a false wall where the true one is out of view.
    weights = np.c_[1 / variances, np.ones(len(passes))].astype(np.float32)
    weights = (weights / weights.sum(axis=0))[..., None, None]
    [radii] = _find_quantiles(_to_probabilities((weights * logits[:, :2]).sum(axis=0)), 0.5)
    # The spread comes from the mixture of the passes, so that it grows where they disagree.
    spread = _measure_spread((weights * probabilities).sum(axis=0))
    flags = ndimage.uniform_filter1d(logits[:, 2:].mean(axis=(0, 2)), 3, mode="wrap") > 0
    return BorderEstimate(radii, spread, flags[:2], flags[2])


class _NetworkPass(NamedTuple):
    logits: Array  # of both borders and of three flags, as (channel, radius, angle)
    probabilities: Array  # (border, radius, angle)
    lumen: Array  # its radius at each angle
    variance: float  # of the lumen's radius


def _run_network(image: Array, *, mirrored: bool = False) -> _NetworkPass:
    way = -1 if mirrored else 1
    inputs = {"planes": np.ascontiguousarray(image[None, None, :, ::way])}
    logits = load_session(__package__, "borders").run(None, inputs)[0][0][..., ::way]
    probabilities = _to_probabilities(logits[:2])
    [lumen] = _find_quantiles(probabilities[LUMEN_BORDER], 0.5)
    variance = _measure_spread(probabilities[LUMEN_BORDER, :, ::4]).mean() ** 2
    return _NetworkPass(logits, probabilities, lumen, variance)


def _to_probabilities(logits: Array) -> Array:
    """Apply the softmax along the radius. The floor avoids subnormal numbers, which are slow."""
    odds = np.exp(np.maximum(logits - logits.max(axis=-2, keepdims=True), _MIN_LOG_ODDS))
    return odds / odds.sum(axis=-2, keepdims=True)


def _find_quantiles(probabilities: Array, *quantiles: float) -> list[Array]:
    """Return quantiles of the radius on each line, from probabilities of (..., radius, angle)."""
    cumulative, radii = probabilities.cumsum(axis=-2), []
    for quantile in quantiles:
        row = (cumulative >= quantile).argmax(axis=-2, keepdims=True)
        top, height = (np.take_along_axis(each, row, -2) for each in (cumulative, probabilities))
        radii.append((row + 1 - (top - quantile) / height).squeeze(-2) / cumulative.shape[-2])
    return radii


def _measure_spread(probabilities: Array) -> Array:
    low, high = _find_quantiles(probabilities, *_SPREAD_QUANTILES)
    return np.maximum((high - low) / 2, _MIN_SPREAD)


def row_radii(image: Array) -> Array:
    """Return the radius of each row of an unwrapped image, as a column."""
    return (np.arange(len(image), dtype=np.float32)[:, None] + 0.5) / len(image)


def reduce_speckle(image: Array) -> Array:
    """Blur an unwrapped image slightly."""
    return ndimage.gaussian_filter(image, _SPECKLE_SIGMA, mode=("nearest", "wrap"), truncate=3)


def _darken_blood(image: Array, smooth: Array, lumen: Array) -> Array:
    """Stretch the grey levels of the smooth image so that blood is nearly black."""
    radius = row_radii(image)
    blood = image[(radius > CATHETER_RADIUS) & (radius < lumen)]
    black = 0.0
    if blood.size >= _MIN_BLOOD_SAMPLES:
        black = max(black, float(np.median(blood) - _BLACK_DEVIATIONS * blood.std()))
    white = float(np.quantile(smooth[::2, ::2], _WHITE_QUANTILE))
    return np.clip((smooth - black) / max(white - black, 0.05), 0, 1)


def kalman_smooth(radii: Array, spread: Array) -> Array:
    """Smooth one border, given as (frame, angle), along the pullback.

    The model is a random walk. The size of each step is measured on the lines where both frames
    are certain. A visible border therefore stays where it is, however fast the vessel changes,
    and a border in a shadow follows the frames in which it is visible.
    """
    variance = spread**2
    weight = 1 / (variance[1:] + variance[:-1])
    steps = (weight * np.diff(radii, axis=0) ** 2).sum(axis=1) / weight.sum(axis=1)
    radii, variance = radii.copy(), variance.copy()
    for at, step in enumerate(steps):
        gain = variance[at + 1] / (variance[at + 1] + variance[at] + step)
        radii[at + 1] += gain * (radii[at] - radii[at + 1])
        variance[at + 1] *= 1 - gain
    for at in reversed(range(len(steps))):
        radii[at] += variance[at] / (variance[at] + steps[at]) * (radii[at + 1] - radii[at])
    return radii


def smooth_contours(radii: Array, border: int) -> Array:
    """Remove spikes and ripples from contours, given as (frame, angle)."""
    spectrum = np.fft.rfft(ndimage.median_filter(radii, _MEDIAN_WINDOW, mode="wrap"))
    harmonics = np.arange(spectrum.shape[1])
    return np.fft.irfft(spectrum / (1 + (harmonics / _CUTOFF_HARMONICS[border]) ** 4))
