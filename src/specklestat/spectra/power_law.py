"""The power of frequency that attenuation follows, in the body wall and in the tissue below it.

The fall of a block's level with depth measures the attenuation, and the fall of its spectral slope
measures the attenuation times this exponent, so the joint fit can estimate both. The wall has an
exponent of its own. Otherwise the liver's, which rises with fat, would change the correction for
the wall, and with it the liver's backscatter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.spectra.fit import ATTENUATION, BACKSCATTER, CHI_SQUARE_MEDIAN, BlockGrid
from specklestat.spectra.ratio import BlockLines, SpectralRatio

# The priors of the two exponents, for the wall and then for the tissue below it, are split normal
# distributions. They matter only where the data say little, as in a wall of thin layers or in a
# very shallow scan. They are narrow below, because no soft tissue has an exponent much under 1.
_PRIOR_MODES, _PRIOR_DEVIATIONS = (1.0, 1.1), (0.15, 0.3)
_STATED_DEVIATION = 1e-4  # holds an exponent that the user has stated
_MEDIAN_COLUMNS = 9
_LIMITS = 0.5, 2.5  # soft tissue lies near 1, and water has 2
# A boundary between layers is a step of about this size, in dB/cm/MHz or in dB, over two rows.
_BOUNDARY_STEPS = 0.2, 3.0


@dataclass(frozen=True)
class ExponentPrior:
    """The prior on the attenuation exponents of the wall and of the tissue below it."""

    modes: Array
    deviations: tuple[float, float]  # below the mode, and above it

    @classmethod
    def of(cls, stated: float | None) -> Self:
        """Fix both exponents at a stated value, or else leave them to be estimated."""
        if stated is None:
            return cls(np.array(_PRIOR_MODES), _PRIOR_DEVIATIONS)
        return cls(np.full(2, stated), (_STATED_DEVIATION, _STATED_DEVIATION))

    def precision(self, exponents: Array) -> Array:
        """Return the inverse variance of the side of the prior on which each exponent lies."""
        return np.where(exponents < self.modes, *self.deviations) ** -2.0


@dataclass(frozen=True)
class LayeredAttenuation:
    """The current estimate of the attenuation, split between the wall and the tissue below it."""

    exponents: Array  # (layer,)
    membership: Array  # (layer, row, 1): the fraction of each row that belongs to the layer
    cumulative: Array  # (layer, row, column): the layer's part of the cumulative attenuation

    @classmethod
    def of(cls, maps: Array, exponents: Array, grid: BlockGrid) -> Self:
        """Split the attenuation of `maps` at the lower boundary of the wall that they show."""
        profiles = np.median(maps[[ATTENUATION, BACKSCATTER]], axis=2)
        wall = _wall_membership(profiles)[:, None]
        membership = np.array([wall, 1 - wall])
        cumulative = np.array([grid.integrate(maps[ATTENUATION] * each) for each in membership])
        return cls(np.clip(exponents, *_LIMITS), membership, cumulative)

    def decibels(self, ratio: SpectralRatio) -> Array:
        """Return the round-trip attenuation down to each block, by (row, column, frequency)."""
        wall, below = map(ratio.attenuation_term, self.exponents)
        return -(self.cumulative[0, ..., None] * wall + self.cumulative[1, ..., None] * below)

    def linearise(self, ratio: SpectralRatio, lines: BlockLines) -> tuple[Array, Array, Array]:
        """Expand the model of the blocks' lines to first order about this estimate.

        Returns
        -------
        per_attenuation : ndarray
            The lines that a cumulative attenuation of 1 dB/MHz gives, as (2, row, column).
        per_exponents : ndarray
            The derivatives of the lines by each exponent, as (observation, layer).
        constant : ndarray
            The rest of the expansion, as (observation,).
        """
        terms = [ratio.attenuation_term(each) for each in self.exponents]
        logarithm = np.log(ratio.frequencies / ratio.frequency)
        wall, below = map(lines.regression.line, terms)
        derivatives = np.array([lines.regression.line(term * logarithm) for term in terms])
        # The derivatives use a lateral median. With each line's own attenuation, a low exponent
        # would be favoured wherever the map has absorbed a shadow or uneven brightness. The median
        # wraps round, so that a shadow at one side of the frame is outvoted too.
        typical = ndimage.median_filter(self.cumulative, (1, 1, _MEDIAN_COLUMNS), mode="wrap")
        per_exponents = (typical[:, None] * derivatives).reshape(2, -1).T
        constant = (self.cumulative[0] * (wall - below)).ravel() - per_exponents @ self.exponents
        return below, per_exponents, constant

    def wall_heterogeneity(self, lines: BlockLines) -> float:
        """Return the variance of the wall's levels from row to row, over that of speckle.

        In a wall of layers, the level says nothing about attenuation, and so the wall's exponent
        cannot be estimated. The result is 1 for a uniform wall.
        """
        level, weight = lines.level_at(np.median(lines.regression.mean_frequency)), lines.weights[0]
        weight = np.minimum.reduce([weight[:-2], weight[1:-1], weight[2:]])
        # A second difference has six times the variance of one level.
        squares = np.diff(level, 2, axis=0) ** 2 * weight / 6
        in_wall = (self.membership[0, 2:] > self.membership[0, 0] / 2) & (weight > 0)
        if not in_wall.any():
            return 1.0
        return max(float(np.median(squares[in_wall])) / CHI_SQUARE_MEDIAN, 1.0)

    def by_row(self, values: Array) -> Array:
        """Spread a value for each layer over the rows. Further axes of `values` are kept."""
        return np.tensordot(self.membership, values, (0, 0))


def _wall_membership(profiles: Array) -> Array:
    """Return how clearly each row lies above a boundary in the upper half of the frame, 0 to 1.

    `profiles` are the medians of attenuation and backscatter across the frame. They ignore lesions
    and vessels, which do not span it.
    """
    steps = (profiles[:, 2:] - profiles[:, :-2]) / np.reshape(_BOUNDARY_STEPS, (2, 1))
    strength = np.sum(steps**2, axis=0) ** 2
    boundary = np.zeros(profiles.shape[1])
    upper = len(boundary) // 2
    boundary[:upper] = (strength / (1 + strength))[:upper]
    return np.maximum.accumulate(boundary[::-1])[::-1]
