"""The edge-preserving penalties of the joint fit, on differences between neighbouring blocks."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from specklestat.core.arrays import Array
from specklestat.spectra.fit import BACKSCATTER, BlockGrid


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
_EDGE_DB = 5.0  # a smaller difference in backscatter hardly relaxes the other maps' penalties
_THIN_LAYER_DB, _THIN_LAYER_ROWS = 3.0, 4  # steps this large and this close bound thin layers


def compute_stiffness(differences: Array, widening: float, grid: BlockGrid) -> Array:
    """Return the weights of the quadratic penalty that matches Student's at these differences."""
    gradients = (differences**2).sum(axis=1)
    edges = measure_edge_strength(gradients[BACKSCATTER])
    # The thin layers of a wall share one backscatter exponent. Otherwise nothing would show the
    # attenuation within the wall.
    outside_layers = ~find_thin_layers(differences[BACKSCATTER, 0])
    relaxations = edges, np.zeros_like(edges), edges * outside_layers
    stiffness = []
    for penalty, gradient, relaxation in zip(PENALTIES, gradients, relaxations, strict=True):
        scale = penalty.scale * penalty.widening**widening
        weight = penalty.strength / (gradient + scale**2 + penalty.at_edge**2 * relaxation)
        anisotropy = penalty.along_beam * grid.aspect[:, None]
        stiffness.append([weight * anisotropy, weight / anisotropy])
    return np.array(stiffness)


def measure_edge_strength(squares: Array) -> Array:
    """Return how clearly squared differences of backscatter are edges, from 0 to 1."""
    return squares**2 / (squares**2 + _EDGE_DB**4)


def find_thin_layers(steps: Array) -> Array:
    """Return where backscatter has other steps both just above and just below."""
    reach = _THIN_LAYER_ROWS
    clear = np.pad(np.abs(steps) > _THIN_LAYER_DB, ((reach, reach), (0, 0)))
    clear[:reach] = True  # the skin counts as a step
    near = sliding_window_view(clear, 2 * reach + 1, axis=0)
    above, below = near[..., : reach - 1], near[..., reach + 2 :]
    return np.logical_and(above.any(axis=2), below.any(axis=2))
