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

from functools import partial

import numpy as np

from specklestat.core.arrays import Array
from specklestat.spectra.equations import NormalEquations, build_operators
from specklestat.spectra.fit import (
    ATTENUATION,
    BACKSCATTER,
    CURVATURE,
    DRAWS,
    BlockGrid,
    SpectralFit,
    draw_noise,
    overdispersion,
    speckle_blocks,
    unit_draws,
)
from specklestat.spectra.joint_errors import ErrorPropagation
from specklestat.spectra.penalties import compute_stiffness
from specklestat.spectra.power_law import ExponentPrior, LayeredAttenuation
from specklestat.spectra.ratio import SpectralRatio

# Each stage measures the blocks' lines again, against the model of the stage before. Its numbers
# are the powers to which `Penalty.widening` is raised in its iterations.
_STAGES = ((1.0,), (0.75, 0.5, 0.25), (0.0, 0.0, 0.0))
_INITIAL_ATTENUATION = 0.6  # dB/cm/MHz, about which the first iteration is linearised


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
            stiffness = compute_stiffness(differences, widening, grid)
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

    propagation = ErrorPropagation(
        operators, equations, layers, ratio.frequency, grid.step, exponent is None
    )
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
        model_error=propagation.estimate_model_error(maps, history[1]),
        smoothing_errors=partial(propagation.smoothing_errors, stiffness, maps),
    )


def _model(maps: Array, layers: LayeredAttenuation, ratio: SpectralRatio) -> Array:
    """Return the fitted ratio in dB, without its curvature, by (row, column, frequency)."""
    _, backscatter, exponent = maps[..., None]
    return backscatter + exponent * ratio.exponent_term - layers.decibels(ratio)
