"""The errors of the joint fit: those that speckle causes, and those of the model's assumptions."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.spectra.equations import NormalEquations, Operators
from specklestat.spectra.fit import (
    ATTENUATION,
    BACKSCATTER,
    BACKSCATTER_EXPONENT,
    DRAWS,
    unit_draws,
)
from specklestat.spectra.penalties import PENALTIES, find_thin_layers, measure_edge_strength
from specklestat.spectra.power_law import LayeredAttenuation
from specklestat.spectra.ratio import DB

# These describe errors that noise sent through a fit with fixed edges does not show.
_LAYER_CHANGES = (0.2, 0.0, 0.3)  # standard deviations of the three maps from layer to layer
_BACKSCATTER_TREND_DB = 1.5  # the standard deviation of a steady change from top to bottom
_RIVAL_FRACTION = 0.75  # of the trend that would explain the exponent, as a standard deviation
_MAX_RIVAL_DB = 3.5  # so that a 95% interval allows for a trend of up to 7 dB
_EXPONENT_NOISE = 0.03  # speckle alone moves the attenuation exponent this far
_HIDDEN_FRACTION = 0.6  # of a gradual change of backscatter, which may have gone into attenuation
_NOISE_STEP_DB = 0.02  # per row, which speckle leaves in the smoothed map of uniform tissue
_CONFOUNDED_FRACTION = 0.3  # of a layer's change of exponent, which may really be attenuation
_ROUGHNESS_FRACTION = 0.25  # of the attenuation map's roughness
_CHANGE_FRACTION = 0.15  # of its change since the second iteration
_GRADIENT_SHIFT = 4.5  # the blocks by which smoothing may displace a gentle gradient
_NOISE_GRADIENT = 0.004  # dB/cm/MHz per block, which speckle leaves in the map of uniform tissue


def _edge_error(attenuation: Array, smoother: Array) -> Array:
    """Estimate the error that arises if an edge is misplaced, or is really a gradient."""
    roughness = _ROUGHNESS_FRACTION * (attenuation - ndimage.gaussian_filter(attenuation, 1.0))
    change = _CHANGE_FRACTION * (attenuation - smoother)
    variance = ndimage.gaussian_filter(roughness**2 + change**2, 1.5)
    return np.sqrt(variance + _gradient_error(attenuation) ** 2)


def _gradient_error(attenuation: Array) -> Array:
    """Estimate the error that smoothing causes in a gradual change. Edges hardly contribute."""
    steps = (np.diff(attenuation, axis=n, append=attenuation.take([-1], n)) for n in (0, 1))
    gradient = np.minimum(np.hypot(*steps), PENALTIES[ATTENUATION].scale)
    return _GRADIENT_SHIFT * np.maximum(ndimage.gaussian_filter(gradient, 4) - _NOISE_GRADIENT, 0)


@dataclass(frozen=True)
class ErrorPropagation:
    """Sends draws of errors through the equations of the last iteration."""

    operators: Operators
    equations: NormalEquations
    layers: LayeredAttenuation
    frequency: float  # MHz
    step: float  # cm from one row to the next
    is_exponent_free: bool

    def estimate_model_error(self, maps: Array, smoother: Array) -> Array:
        """Estimate the error of attenuation that arises where tissue breaks the fit's assumptions.

        `smoother` is the attenuation of an early iteration.
        """
        per_decibel = 1 / (2 * self.frequency * self.step)  # for a change of 1 dB in every row
        limit = PENALTIES[BACKSCATTER].scale
        steps = np.diff(maps[BACKSCATTER], axis=0, append=maps[BACKSCATTER, -1:])
        gradual = ndimage.gaussian_filter(steps * (np.abs(steps) < 2 * limit), 2)
        gradual = ndimage.gaussian_filter(np.abs(gradual), 4) - _NOISE_STEP_DB
        hidden = np.hypot(_HIDDEN_FRACTION * np.maximum(gradual, 0), self._rival_trend / len(steps))
        return np.hypot(_edge_error(maps[ATTENUATION], smoother), per_decibel * hidden)

    @property
    def _rival_trend(self) -> float:
        """The standard deviation in dB of a trend of backscatter that would explain the exponent.

        An exponent other than 1 gives the same echo as an exponent of 1 with backscatter that
        changes steadily with depth. The interval must hold both, unless the trend is implausible.
        """
        if not self.is_exponent_free:
            return 0.0
        total = 2 * self.frequency * np.median(self.layers.cumulative[1, -1])
        excess = self.layers.exponents[1] - 1
        trend = _RIVAL_FRACTION * total * max(abs(excess) - _EXPONENT_NOISE, 0)
        # Soft tissue has no exponent below 1, so then no trend is too large to be believed.
        return float(min(trend, _MAX_RIVAL_DB) if excess > 0 else trend)

    def propagate(self, observed: Array, prior: Array, pull: Array | float = 0) -> Array:
        """Return the errors of all parameters, as (parameter, row, column, draw)."""
        unknowns, exponents = self.equations.solve(observed, prior, pull)
        errors = (self.operators.maps @ unknowns).reshape(3, *self.layers.cumulative.shape[1:], -1)
        of_exponent = np.broadcast_to(self.layers.by_row(exponents), errors.shape[1:])
        return np.array([*errors, of_exponent, np.zeros_like(of_exponent)])

    def smoothing_errors(self, stiffness: Array, maps: Array) -> Array:
        """Draw the errors that would arise if the tissue varied as much as the penalty allows.

        The penalty treats the edge of each block on its own. In tissue, attenuation and the
        backscatter exponent change together all along the boundary of a layer, and the two changes
        are then hard to tell apart. So such boundaries are drawn as well.
        """
        rng = np.random.default_rng(1)
        steps = np.diff(maps[BACKSCATTER], axis=0, append=maps[BACKSCATTER, -1:])
        changes = rng.standard_normal((*stiffness.shape, DRAWS)) / np.sqrt(stiffness)[..., None]
        by_row = rng.standard_normal((3, len(steps), 1, DRAWS))
        # A boundary is rarely horizontal, so neighbouring rows share their draws.
        boundaries = ndimage.uniform_filter1d(by_row, 3, axis=1) * np.sqrt(3)
        boundaries = boundaries * np.sqrt(measure_edge_strength(steps**2))[..., None]
        boundaries[BACKSCATTER_EXPONENT] *= ~find_thin_layers(steps)[..., None]
        changes[:, 0] += np.reshape(_LAYER_CHANGES, (3, 1, 1, 1)) * boundaries
        pull = self.operators.differences.T @ (stiffness[..., None] * changes).reshape(-1, DRAWS)
        # A steady trend of backscatter with depth looks like another attenuation exponent.
        trend = np.linspace(0, self._plausible_trend(maps), len(steps))
        trend = trend[:, None, None] * unit_draws(rng)
        observed = np.zeros((2, *steps.shape, DRAWS))
        observed[0] = trend
        errors = self.propagate(observed.reshape(-1, DRAWS), np.zeros(1), pull)
        errors[BACKSCATTER] -= trend
        errors[ATTENUATION] += _gradient_error(maps[ATTENUATION])[..., None] * unit_draws(rng)
        # Part of the exponent's change since the skin may be attenuation, which also lowers the
        # backscatter.
        by_depth = np.median(maps[BACKSCATTER_EXPONENT], axis=1)[:, None, None]
        confounded = _CONFOUNDED_FRACTION * (by_depth - by_depth[0]) * unit_draws(rng)
        errors[BACKSCATTER] += DB * confounded
        errors[BACKSCATTER_EXPONENT] += confounded
        return errors

    def _plausible_trend(self, maps: Array) -> float:
        """Return the standard deviation in dB of a trend of backscatter from top to bottom.

        It is larger if backscatter changes gradually across the frame, where attenuation cannot
        hide that, or if such a trend could explain the attenuation exponent.
        """
        limit = PENALTIES[BACKSCATTER].scale
        across = np.clip(
            np.diff(maps[BACKSCATTER], axis=1, append=maps[BACKSCATTER, :, -1:]), -limit, limit
        )
        lateral = np.median(np.abs(ndimage.gaussian_filter(across, 3))) * across.shape[1]
        return float(np.linalg.norm([_BACKSCATTER_TREND_DB, lateral, self._rival_trend]))
