"""The base class for adaptive maps of statistics other than m.

The intensity is divided by its local mean, and each block contributes the means of some functions
of it, called terms. A map pools the terms within the edges of m, and a region pools them over all
of its blocks.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array, Row
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import (
    TINY,
    average_locally,
    compute_level_variance,
    double_grid,
    halve_grid,
    sum_under_guides,
)
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frame import Frame
from specklestat.maps.adaptive import estimate_edge_guide, make_pooling_guides
from specklestat.maps.detrending import REFLECTOR, DetrendedSpeckle, sum_tiles
from specklestat.maps.windows import WindowedMap, WindowSize, window_setting
from specklestat.signal.samples import Envelope

_LEVELS = 4  # On squares of 2 x 2 blocks, this gives a standard deviation of 18 blocks, as for m.
_PRIOR_SAMPLES = 20  # the weight of the unguided local mean, which stabilises isolated blocks
_DRAWS = 400


@dataclass(kw_only=True)
class PooledMap(WindowedMap):
    """A map that is adaptive unless it is given a window.

    A subclass also supplies `block_terms` and `of_terms`.
    """

    window: WindowSize | None = window_setting(None)

    @property
    def outputs(self) -> Mapping[str, Output]:
        return {**self.OUTPUTS, **REFLECTOR} if self.window is None else super().outputs

    @property
    def uses_cell(self) -> bool:
        return self.window is None or super().uses_cell

    @property
    def recorded(self) -> dict[str, object]:
        if self.window is not None:
            return super().recorded
        options = {name: getattr(self, name) for name in self.options()}
        return {"model": self.name, "method": "adaptive", **options}

    def block_terms(self, frame: Envelope, speckle: DetrendedSpeckle) -> Array:
        """Return each block's means of functions of intensity divided by omega, as channels."""
        raise NotImplementedError

    def of_terms(self, terms: Array) -> dict[str, Array]:
        """Convert pooled terms to the outputs, each with the shape of one channel."""
        raise NotImplementedError

    def run(self, frame: Frame) -> Fields:
        if self.window is not None:
            return super().run(frame)
        envelope = frame.envelope
        speckle = DetrendedSpeckle.of_frame(envelope)
        found = self.of_terms(_pool_terms(self.block_terms(envelope, speckle), speckle))
        planes = double_grid(np.array(list(found.values()), f32), speckle.gap.shape)
        maps = dict(zip(found, speckle.cells.on_samples(planes, envelope), strict=True))
        maps |= {name: maps[name] > 0.5 for name in found if self.OUTPUTS[name].dtype is bool}
        if "omega" in self.OUTPUTS:
            [omega] = speckle.cells.on_samples([speckle.omega], envelope)
            maps["omega"] = envelope.rescaled(omega, 2)
        return maps | {"reflector": speckle.cells.reflector_samples(envelope)}

    def region_measures(self, region: Envelope) -> Row:
        """Estimate each summarised output, with a 95% interval from the region's tiles."""
        speckle = DetrendedSpeckle.of_frame(region)
        terms = speckle.cells.margin.removed(self.block_terms(region, speckle))
        weight = speckle.cells.margin.removed(speckle.weight)
        fraction = weight / weight.sum(dtype=float)
        mean = (terms * fraction).sum(axis=(1, 2))
        tiles = sum_tiles((terms - mean[:, None, None]) * fraction).reshape(len(terms), -1)
        rng = np.random.default_rng(0)
        draws = rng.multivariate_normal(mean, tiles @ tiles.T, _DRAWS, check_valid="ignore")
        drawn = self.of_terms(np.vstack([mean, draws]).T[:, None].astype(f32))
        row: Row = {}
        for name, values in drawn.items():
            if self.OUTPUTS[name].summarised:
                low, high = np.quantile(values[0, 1:], [0.025, 0.975])
                row |= {
                    name: float(values[0, 0]),
                    f"{name}_low": float(low),
                    f"{name}_high": float(high),
                }
        return row


def _pool_terms(terms: Array, speckle: DetrendedSpeckle) -> Array:
    """Pool the terms within edges, on squares of 2 x 2 blocks."""
    guides = make_pooling_guides(speckle, estimate_edge_guide(speckle))
    guides, weight = (
        halve_grid(guides) / halve_grid(np.ones_like(speckle.gap)),
        halve_grid(speckle.weight),
    )
    means = halve_grid(terms * speckle.weight) / (weight + TINY)
    prior = f32(_PRIOR_SAMPLES / (4 * math.pi * compute_level_variance(_LEVELS)))
    pooled = prior * average_locally(means, weight, 3)
    for plane, mean in zip(pooled, means, strict=True):
        *_, (total, support) = sum_under_guides(mean, weight, guides, _LEVELS)
        plane += total
    return pooled / (support + prior)
