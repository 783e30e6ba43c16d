"""What all methods of fitting attenuation share: their result, outliers and error propagation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.geometry import Geometry
from specklestat.spectra.gates import MIN_ROWS, Gates, nearest_kept
from specklestat.spectra.ratio import BlockLines, SpectralRatio

# The order of the parameters in `SpectralFit.maps`. The module `ratio` defines them.
ATTENUATION, BACKSCATTER, BACKSCATTER_EXPONENT, ATTENUATION_EXPONENT, CURVATURE = range(5)
# Errors are propagated by sending this many draws of noise through the fit. The seeds are fixed,
# so that the same input always gives the same interval.
DRAWS = 32
_DEFAULT_ASPECT, _ASPECT_LIMITS = 1.5, (0.7, 2.5)
# A block this far from the median of its 5 x 5 neighbourhood holds a vessel or a reflector.
_OUTLIER_DB, _OUTLIER_DEVIATIONS = 5.0, 3.5
_LAYER_DB = 15.0  # up to this contrast, a thin layer that runs along a row counts as tissue
_SHADOW_DB = 25.0  # a block this far below its row holds mostly echo from beside the beam
CHI_SQUARE_MEDIAN = 0.455  # with one degree of freedom


@dataclass(frozen=True)
class BlockGrid:
    """The size and position of the blocks in the body."""

    step: float  # cm from one row to the next
    top: float  # cm from the probe to the first row
    aspect: Array  # (row,): a block's width over its height

    @classmethod
    def of(cls, gates: Gates, geometry: Geometry) -> Self:
        """Measure the blocks. If the pitch is unknown, they are given a typical shape."""
        aspect = np.full(gates.rows, _DEFAULT_ASPECT)
        if geometry.calibrated:
            pitches = geometry.line_spacings()[gates.row_edges[:-1]]
            widths = pitches * np.diff(gates.column_edges).mean()
            aspect = np.clip(widths / (10 * gates.step), *_ASPECT_LIMITS)
        return cls(gates.step, max(float(gates.depths[0]), 0), aspect)

    def integrate(self, attenuation: Array) -> Array:
        """Return the cumulative attenuation, in dB/MHz, down to the middle of each row.

        The attenuation of the first row is taken to hold above it too.
        """
        return self.top * attenuation[0] + self.step * (np.cumsum(attenuation, 0) - attenuation / 2)


@dataclass(frozen=True)
class SpectralFit:
    """The parameters of the model in every block, and their errors."""

    maps: Array  # (parameter, row, column)
    errors: Array  # (parameter, row, column, draw): the errors that speckle would cause
    used: Array  # (row, column): the blocks that were fitted
    cumulative: Array  # (row, column, frequency): the round-trip attenuation in dB
    model_error: Array | float = 0.0  # of attenuation, where tissue may break the assumptions
    # Further draws, of the errors that smoothing may cause. Only regions need them.
    smoothing_errors: Callable[[], Array | float] = lambda: 0.0


def speckle_blocks(lines: BlockLines) -> Array:
    """Return the blocks that have a usable band and hold no vessel, shadow or strong reflector."""
    present = lines.present
    if present.any(axis=1).sum() < MIN_ROWS:
        raise NoDataError(
            "Too little of the frame has echo above the noise at the phantom's frequencies.",
            "Check the contact, and that the phantom was scanned at the same settings.",
        )
    frequency = float(np.median(lines.regression.mean_frequency[present]))
    level = lines.level_at(frequency)[nearest_kept(present)]
    contrast = np.abs(level - ndimage.median_filter(level, 5, mode="nearest"))
    along_row = np.abs(level - ndimage.median_filter(level, (1, 7), mode="mirror"))
    contrast = np.where(contrast < _LAYER_DB, np.minimum(contrast, along_row), contrast)
    deviations = contrast * np.sqrt(lines.weights[0])
    shadowed = level <= np.median(level, axis=1, keepdims=True) - _SHADOW_DB
    return present & ~shadowed & ((contrast < _OUTLIER_DB) | (deviations < _OUTLIER_DEVIATIONS))


def overdispersion(residuals: Array, weights: Array) -> Array:
    """Return the variance of the levels, and of the slopes, over that of speckle; at least 1.

    Residuals are summed over patches of 3 x 3 blocks, because tissue varies over several blocks.
    """
    sums, totals = (
        9 * ndimage.uniform_filter(each, (1, 3, 3), mode="constant")
        for each in (residuals * weights, weights)
    )
    present = weights[0] > 0
    squares = sums[:, present] ** 2 / totals[:, present]
    return np.maximum(np.median(squares, axis=1) / CHI_SQUARE_MEDIAN, 1)[:, None, None]


def draw_noise(ratio: SpectralRatio, lines: BlockLines, weights: Array) -> tuple[Array, Array]:
    """Draw errors of the blocks' lines, as (2, row, column, draw), and of the frame's curvature.

    The phantom's speckle error is shared by a whole row, and that of the curvature by the whole
    frame. An uneven phantom may also drift from top to bottom by as much as it varies from place
    to place. That matters in shallow scans, where attenuation itself adds up to little.
    """
    rng = np.random.default_rng(0)
    own = rng.standard_normal((*weights.shape, DRAWS), np.float32)
    shared = rng.standard_normal((2, *ratio.phantom_variance.shape, DRAWS))
    draws = own + shared * np.sqrt(ratio.phantom_variance)[..., None]
    draws /= np.sqrt(np.where(weights > 0, weights, np.inf))[..., None]
    trend = ratio.phantom_mottle * np.linspace(0, 1, len(ratio.echo))
    draws[0] += trend[:, None, None] * unit_draws(rng)
    curvature = lines.curvature_se * unit_draws(rng)
    return draws - lines.regression.line(ratio.curvature_term)[..., None] * curvature, curvature


def unit_draws(rng: np.random.Generator) -> Array:
    """Draw normal errors of one number, scaled so that their mean square is exactly 1."""
    draws = rng.standard_normal(DRAWS)
    return draws / np.sqrt(np.mean(draws**2))
