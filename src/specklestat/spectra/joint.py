"""The default method: an edge-preserving fit of attenuation and backscatter to a whole frame.

A block's level depends on both attenuation and backscatter, and only its much noisier spectral
slope tells them apart. So the maps of attenuation, backscatter and backscatter exponent are taken
to be smooth except at edges, and are fitted to all levels and slopes at once. The penalty on a
gradient d is the log density of Student's t distribution, strength * log(1 + (d / scale)^2), which
barely grows once d is an edge. Where backscatter has an edge, the other two maps may have one too.

Iteratively reweighted least squares minimises the sum. The scale shrinks from one iteration to the
next, so that the fit does not stop at a poor local minimum. The constants were chosen on simulated
scenes of the kinds in benchmarks/spectra.py, and docs/spectra.md has the equations.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.spectra.equations import NormalEquations, Operators, build_operators
from specklestat.spectra.fit import (
    ATTENUATION,
    BACKSCATTER,
    BACKSCATTER_EXPONENT,
    CURVATURE,
    DRAWS,
    BlockGrid,
    SpectralFit,
    draw_noise,
    overdispersion,
    speckle_blocks,
    unit_draws,
)
from specklestat.spectra.power_law import ExponentPrior, LayeredAttenuation
from specklestat.spectra.ratio import DB, SpectralRatio


@dataclass(frozen=True)
class Penalty:
    """The penalty on the differences between neighbouring blocks of one map, in that map's unit."""

    strength: float
    scale: float  # a difference smaller than this is smoothed away
    widening: float  # the factor on the scale in the first iteration
    at_edge: float  # the scale where backscatter has a clear edge
    along_beam: float  # the factor on the stiffness along the beam; across it, the inverse holds


PENALTIES = (
    Penalty(strength=0.35, scale=0.016, widening=2.6, at_edge=0.7, along_beam=0.45),  # dB/cm/MHz
    Penalty(strength=0.9, scale=0.4, widening=2.0, at_edge=0.0, along_beam=0.9),  # dB
    Penalty(strength=1.0, scale=0.02, widening=1.0, at_edge=2.5, along_beam=1.0),  # the exponent
)
# Each stage measures the blocks' lines again, against the model of the stage before. Its numbers
# are the powers to which `Penalty.widening` is raised in its iterations.
_STAGES = ((1.0,), (0.75, 0.5, 0.25), (0.0, 0.0, 0.0))
_INITIAL_ATTENUATION = 0.6  # dB/cm/MHz, about which the first iteration is linearised
_EDGE_DB = 5.0  # a smaller difference in backscatter hardly relaxes the other maps' penalties
_THIN_LAYER_DB, _THIN_LAYER_ROWS = 3.0, 4  # steps this large and this close bound thin layers

# The rest describe errors that noise sent through a fit with fixed edges does not show.
_LAYER_CHANGES = (0.2, 0.0, 0.3)  # standard deviations of the three maps from layer to layer
_BACKSCATTER_TREND_DB = 1.5  # the standard deviation of a steady change from top to bottom
_CONFOUNDED_FRACTION = 0.3  # of a layer's change of exponent, which may really be attenuation
_ROUGHNESS_FRACTION = 0.25  # of the attenuation map's roughness
_CHANGE_FRACTION = 0.15  # of its change since the second iteration
_GRADIENT_SHIFT = 4.5  # the blocks by which smoothing may displace a gentle gradient
_NOISE_GRADIENT = 0.004  # dB/cm/MHz per block, which speckle leaves in the map of uniform tissue


def fit_jointly(ratio: SpectralRatio, grid: BlockGrid, exponent: float | None) -> SpectralFit:
    """Fit the model to a frame. The attenuation `exponent` is estimated unless it is given."""
    lines, prior = ratio.initial_lines, ExponentPrior.of(exponent)
    used = speckle_blocks(lines)
    shape = used.shape
    operators = build_operators(*shape, grid.step, grid.top)
    maps, differences = np.zeros((3, *shape)), np.zeros((3, 2, *shape))
    maps[ATTENUATION] = _INITIAL_ATTENUATION
    layers = LayeredAttenuation.of(maps, prior.modes, grid)
    dispersion, history = np.ones(1), []
    for stage, widenings in enumerate(_STAGES):
        if stage:
            lines = ratio.refine_lines(_model(maps, layers, ratio), lines.curvature)
        per_exponent = lines.regression.line(ratio.exponent_term)
        heterogeneity = layers.wall_heterogeneity(lines)
        for widening in widenings:
            # Any sooner, edges that have not yet been found would count as overdispersion.
            if not widening:
                residuals = lines.observed - lines.regression.line(_model(maps, layers, ratio))
                dispersion = overdispersion(residuals, lines.weights * used)
            weights = lines.weights * used / dispersion
            stiffness = _stiffness(differences, widening, grid)
            per_attenuation, border, constant = layers.linearise(ratio, lines)
            design = operators.design(per_attenuation, per_exponent)
            precision = prior.precision(layers.exponents)
            # In a wall of layers, backscatter changes freely with depth and hides the exponent.
            precision[0] *= heterogeneity**2
            stiffness[BACKSCATTER, 0] /= layers.by_row(np.array([heterogeneity, 1]))
            equations = NormalEquations(operators, design, border, weights, stiffness, precision)
            observed = lines.observed.ravel() - constant
            unknowns, exponents = equations.solve(observed[:, None], prior.modes[:, None])
            maps = (operators.maps @ unknowns).reshape(3, *shape)
            differences = (operators.differences @ unknowns).reshape(3, 2, *shape)
            layers = LayeredAttenuation.of(maps, exponents[:, 0], grid)
            history.append(maps[ATTENUATION])

    propagation = _ErrorPropagation(operators, equations, layers, ratio.frequency)
    noise, curvature_errors = draw_noise(ratio, lines, weights)
    rng = np.random.default_rng(2)
    # Holding the wall's exponent at its prior does not make it known, so both have this error.
    prior_errors = min(prior.deviations) * np.array([unit_draws(rng) for _ in prior.modes])
    errors = propagation.propagate(noise.reshape(-1, DRAWS), prior_errors)
    errors[CURVATURE] = curvature_errors
    exponent_map = np.broadcast_to(layers.by_row(layers.exponents), shape)
    return SpectralFit(
        maps=np.array([*maps, exponent_map, np.full(shape, lines.curvature)]),
        errors=errors,
        used=weights[0] > 0,
        cumulative=layers.decibels(ratio),
        edge_error=_edge_error(maps[ATTENUATION], history[1]),
        smoothing_errors=partial(propagation.smoothing_errors, stiffness, maps),
    )


def _model(maps: Array, layers: LayeredAttenuation, ratio: SpectralRatio) -> Array:
    """Return the fitted ratio in dB, without its curvature, by (row, column, frequency)."""
    _, backscatter, exponent = maps[..., None]
    return backscatter + exponent * ratio.exponent_term - layers.decibels(ratio)


def _stiffness(differences: Array, widening: float, grid: BlockGrid) -> Array:
    """Return the weights of the quadratic penalty that matches Student's at these differences."""
    gradients = (differences**2).sum(axis=1)
    edges = _edge_strength(gradients[BACKSCATTER])
    # The thin layers of a wall share one backscatter exponent. Otherwise nothing would show the
    # attenuation within the wall.
    outside_layers = ~_within_thin_layers(differences[BACKSCATTER, 0])
    relaxations = edges, np.zeros_like(edges), edges * outside_layers
    stiffness = []
    for penalty, gradient, relaxation in zip(PENALTIES, gradients, relaxations, strict=True):
        scale = penalty.scale * penalty.widening**widening
        weight = penalty.strength / (gradient + scale**2 + penalty.at_edge**2 * relaxation)
        anisotropy = penalty.along_beam * grid.aspect[:, None]
        stiffness.append([weight * anisotropy, weight / anisotropy])
    return np.array(stiffness)


def _edge_strength(squares: Array) -> Array:
    """Return how clearly squared differences of backscatter are edges, from 0 to 1."""
    return squares**2 / (squares**2 + _EDGE_DB**4)


def _within_thin_layers(steps: Array) -> Array:
    """Return where backscatter has other steps both just above and just below."""
    reach = _THIN_LAYER_ROWS
    clear = np.pad(np.abs(steps) > _THIN_LAYER_DB, ((reach, reach), (0, 0)))
    clear[:reach] = True  # the skin counts as a step
    near = sliding_window_view(clear, 2 * reach + 1, axis=0)
    above, below = near[..., : reach - 1], near[..., reach + 2 :]
    return np.logical_and(above.any(axis=2), below.any(axis=2))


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
class _ErrorPropagation:
    """Sends draws of errors through the equations of the last iteration."""

    operators: Operators
    equations: NormalEquations
    layers: LayeredAttenuation
    frequency: float  # MHz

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
        boundaries = boundaries * np.sqrt(_edge_strength(steps**2))[..., None]
        boundaries[BACKSCATTER_EXPONENT] *= ~_within_thin_layers(steps)[..., None]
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
        hide that, or if the attenuation exponent came out below 1, which soft tissue's is not.
        """
        limit = PENALTIES[BACKSCATTER].scale
        across = np.clip(
            np.diff(maps[BACKSCATTER], axis=1, append=maps[BACKSCATTER, :, -1:]), -limit, limit
        )
        lateral = np.median(np.abs(ndimage.gaussian_filter(across, 3))) * across.shape[1]
        total = 2 * self.frequency * np.median(self.layers.cumulative[1, -1])
        implausible = total * max(1 - self.layers.exponents[1], 0)
        return float(np.linalg.norm([_BACKSCATTER_TREND_DB, lateral, implausible]))
