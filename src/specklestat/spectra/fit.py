"""What every method of fitting attenuation takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.scan.geometry import Geometry
from specklestat.spectra.gates import FEWEST_ROWS, Gates, nearest_kept
from specklestat.spectra.ratio import Lines

# Errors are found by sending this many draws of noise through the fit, always from one seed.
DRAWS = 32
TOO_LITTLE_BAND = (
    "Too little of the frame has echo above the noise at the phantom's frequencies. Check the "
    "contact, and that the phantom was scanned at the same settings."
)
_USUAL_ASPECT, _ASPECTS = 1.5, (0.7, 2.5)
# A block this far from the median of the 5 x 5 round it holds a vessel or a reflector.
_ODD_DB, _ODD_DEVIATIONS = 5.0, 3.5
_LAYER_DB = 15.0  # up to this, a thin layer that runs along the row is tissue, as in the wall
_SHADOW_DB = 25.0  # this far under its row, a block holds mostly what the beam picks up beside it
_NORMAL_MEDIAN_SQUARE = 0.455  # the median of chi-square with one degree of freedom


@dataclass(frozen=True)
class Grid:
    """The shape of the blocks."""

    step: float  # cm from row to row
    top: float  # cm from the probe to the first row
    aspect: Array  # (row,): width over height

    @classmethod
    def of(cls, gates: Gates, geometry: Geometry) -> Self:
        """Without a pitch, blocks are taken to have their usual shape."""
        aspect = np.full(gates.rows, _USUAL_ASPECT)
        if geometry.calibrated:
            pitches = geometry.line_spacings()[gates.row_edges[:-1]]
            widths = pitches * np.diff(gates.column_edges).mean()
            aspect = np.clip(widths / (10 * gates.step), *_ASPECTS)
        return cls(gates.step, max(float(gates.depths[0]), 0), aspect)

    def loss_above(self, attenuation: Array) -> Array:
        """In dB/MHz, down to the top of each row. The first row's attenuation holds above it."""
        return self.top * attenuation[0] + self.step * (np.cumsum(attenuation, 0) - attenuation)


@dataclass(frozen=True)
class Fit:
    """Attenuation beyond the phantom's, b and n, as (3, row, column). `ratio` defines them."""

    maps: Array
    errors: Array  # (3, row, column, draw): as speckle would cause them
    used: Array  # (row, column): the blocks that were fitted
    bend: float
    edge_error: Array | float = 0.0  # of attenuation, where an edge or a slope may be misplaced
    # Further draws, of what smoothing may hide. Only regions need them.
    smoothing_errors: Callable[[], Array | float] = lambda: 0.0


def is_speckle(lines: Lines) -> Array:
    """The blocks that have a usable band, and hold no vessel, shadow or lone reflector."""
    present = lines.level_weight > 0
    if present.any(axis=1).sum() < FEWEST_ROWS:
        raise NoDataError(TOO_LITTLE_BAND)
    level = lines.level_at(float(np.median(lines.frequency[present])))[nearest_kept(present)]
    odd = np.abs(level - ndimage.median_filter(level, 5, mode="nearest"))
    along_row = np.abs(level - ndimage.median_filter(level, (1, 7), mode="mirror"))
    odd = np.where(odd < _LAYER_DB, np.minimum(odd, along_row), odd)
    lit = level > np.median(level, axis=1, keepdims=True) - _SHADOW_DB
    return present & lit & ((odd < _ODD_DB) | (odd * np.sqrt(lines.level_weight) < _ODD_DEVIATIONS))


def dispersion(residuals: Array, weights: Array) -> Array:
    """How many times the variance of speckle the levels and the tilts have; at least once.

    Patches of 3 x 3 blocks are judged, since tissue varies over more than one.
    """
    sums, totals = (
        9 * ndimage.uniform_filter(each, (1, 3, 3), mode="constant")
        for each in (residuals * weights, weights)
    )
    present = weights[0] > 0
    squares = sums[:, present] ** 2 / totals[:, present]
    return np.maximum(np.median(squares, axis=1) / _NORMAL_MEDIAN_SQUARE, 1)[:, None, None]


def noise_draws(weights: Array, phantom_share: Array) -> Array:
    """Errors such as the levels and tilts have. The phantom's are shared by a whole row."""
    rng = np.random.default_rng(0)
    own = rng.standard_normal((*weights.shape, DRAWS), np.float32)
    shared = rng.standard_normal((2, *phantom_share.shape, DRAWS))
    draws = own + shared * np.sqrt(phantom_share)[..., None]
    return draws / np.sqrt(np.where(weights > 0, weights, np.inf))[..., None]
