"""Pooling across the slices of a volume, with only a few slices in memory at a time.

Each slice is detrended on its own. Its gap is then pooled with the gaps of its neighbours wherever
the tissue is the same: first with the nearest slices to find the edges, and then with more slices
inside those edges.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, average_locally, blur, smooth, weigh_up_to_edge
from specklestat.core.settings import setting
from specklestat.engine.analysis import Fields, Pass
from specklestat.engine.frame import Frame
from specklestat.maps.adaptive import SAME_BRIGHTNESS, PooledGap, estimate_edge_guide, pool_gap
from specklestat.maps.detrending import BlockStatistics, DetrendedSpeckle
from specklestat.maps.surfaces import CrossSection, refine_guides
from specklestat.signal.blocks import Blocks
from specklestat.signal.decorrelation import (
    LONG_LAG,
    Decorrelation,
    Fingerprint,
    to_gap_correlation,
)
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import log_gap_variances

REACH = 5  # the slices on each side that contribute to a result
_EDGE_REACH = 2  # the slices on each side from which edges are found
_SPREAD, _EDGE_SPREAD = 5.0, 1.1  # the standard deviations of their Gaussian weights, in slices
_BROAD = 4  # Two slices are compared after this blur, in blocks.
_DIFFERENT = 3.0  # A difference of this many standard errors halves a neighbour's weight.
_SAME_GAP = 0.08  # This difference between two slices' guides halves a neighbour's weight.


def volume_setting() -> Any:
    """Declare the field `volume` of an analysis's settings."""
    return setting(
        False, "Treat the frames as slices of a volume, and pool across them.", type=bool
    )


@dataclass
class Slice:
    """A frame's speckle on the grid of blocks that all slices share."""

    speckle: DetrendedSpeckle
    fingerprint: Fingerprint
    level: Array  # its brightness, on the scan's own scale
    broad: Array  # its log gap under a wide blur
    broad_variance: Array
    decorrelation: Decorrelation | None = None
    section: CrossSection | None = None

    @classmethod
    def of(cls, frame: Frame) -> "Slice":
        """Return the slice that `make_slice_passes` made of a frame, or raise their error."""
        found = frame.notes[Slice]
        if isinstance(found, InputError):
            raise found
        return found


def make_slice_passes() -> list[Pass]:
    """Return the passes that give every frame its `Slice`."""

    grids: list[tuple[Blocks, tuple[float, float]]] = []

    def choose_grid(frame: Frame) -> None:
        """Give every slice the blocks and the resolution cell of the first usable one."""
        if not grids:
            grids.append((BlockStatistics.blocks_of(frame.envelope), frame.envelope.cell.size))

    def detrend(frame: Frame) -> None:
        try:
            choose_grid(frame)  # Until a grid is chosen, this raises the frame's own error.
            frame.notes[Slice] = _detrend_slice(frame.envelope, *grids[0])
        except InputError as error:
            frame.notes[Slice] = error

    return [
        Pass(choose_grid, in_order=True),
        Pass(detrend),
        Pass(_measure_decorrelation_and_edges, LONG_LAG),
    ]


def _detrend_slice(frame: Envelope, blocks: Blocks, cell: tuple[float, float]) -> Slice:
    speckle = DetrendedSpeckle.of(BlockStatistics.of(frame, blocks))
    total, weight = blur(np.array([speckle.gap * speckle.weight, speckle.weight]), _BROAD)
    gap = np.maximum(total / (weight + TINY), f32(1e-3))
    variance = log_gap_variances(gap) / (f32(4 * math.pi * _BROAD**2) * weight + f32(1e-3))
    level = speckle.brightness + f32(2 * math.log(frame.scale))
    return Slice(speckle, Fingerprint.of(frame, cell), level, np.log(gap), variance)


def find_neighbours(frame: Frame, reach: int) -> dict[int, Slice]:
    """Return the usable slices within `reach`, by their lag from this one."""
    return {lag: each for lag, each in frame.noted_nearby(Slice).items() if abs(lag) <= reach}


def _measure_decorrelation_and_edges(frame: Frame) -> None:
    """Measure how fast the speckle decorrelates around this slice, and find the slice's edges."""
    own, others = Slice.of(frame), find_neighbours(frame, LONG_LAG)

    def correlation(lag: int) -> Array | None:
        sides = [others[at].fingerprint for at in (-lag, lag) if at in others]
        found = [own.fingerprint.correlation(side) for side in sides]
        return np.mean(found, axis=0) if found else None

    # Next to blank frames, a more distant frame replaces the nearest one.
    by_distance = map(correlation, range(1, LONG_LAG + 1))
    nearest = next((found for found in by_distance if found is not None), np.ones(1))
    own.decorrelation = Decorrelation.of(nearest, correlation(LONG_LAG))
    near = find_neighbours(frame, _EDGE_REACH)
    guide = estimate_edge_guide(_pool_slices(own, near, weigh_slices(own, near, _EDGE_SPREAD)))
    own.section = CrossSection.of(own.speckle, guide)


def weigh_slices(
    own: Slice,
    others: dict[int, Slice],
    spread: float = _SPREAD,
    *,
    guides: dict[int, Array] | None = None,
) -> dict[int, Array]:
    """Return each neighbour's weight in each block. It is 0 across an edge and beyond it."""

    def apart(lag: int, other: Slice) -> Array:
        error = np.sqrt(other.broad_variance + own.broad_variance)
        in_gap = np.abs(other.broad - own.broad) / error / f32(_DIFFERENT)
        found = np.maximum(in_gap, np.abs(other.level - own.level) / f32(SAME_BRIGHTNESS))
        if guides:
            return np.maximum(found / 2, np.abs(guides[lag] - guides[0]) / f32(_SAME_GAP))
        return found

    by_lag = {lag: apart(lag, other) for lag, other in others.items() if lag}
    return weigh_up_to_edge(by_lag, spread, own.broad.shape)


def _pool_slices(
    own: Slice, others: dict[int, Slice], weights: dict[int, Array]
) -> DetrendedSpeckle:
    """Pool a slice's gap with those of its neighbours, allowing for their correlation."""
    assert own.decorrelation is not None
    speckle, lags = own.speckle, np.array(list(weights))
    samples = np.array([others[lag].speckle.weight for lag in lags])
    contributions = np.array(list(weights.values()))
    total = (contributions * samples).sum(axis=0) + TINY
    gap = (contributions * samples * [others[lag].speckle.gap for lag in lags]).sum(axis=0) / total
    # Compute the variance of that mean from the correlation between slices.
    shared = to_gap_correlation(own.decorrelation.at((lags[:, None] - lags).ravel()))
    bands = shared.shape[1]
    rows = np.rint(np.linspace(-0.5, bands - 0.5, len(gap))).astype(int).clip(0, bands - 1)
    roots = (contributions * np.sqrt(samples)).swapaxes(0, 1)
    by_row = shared.T[rows].reshape(len(gap), len(lags), len(lags)).astype(f32)
    weight = total**2 / (((by_row @ roots) * roots).sum(axis=1) + TINY)
    # Where this slice has no echo, its neighbours must not supply an estimate.
    weight *= speckle.cells.count > 0
    gap = np.where(weight > 0, gap, speckle.gap)
    slices = np.maximum((blur(weight, 2) + TINY) / (blur(speckle.weight, 2) + TINY), 1)
    broad = np.maximum(average_locally(gap, weight, 3), f32(1e-3))
    return replace(speckle, gap=gap, weight=weight, broad_gap=broad, slices=slices)


def pool_speckle(frame: Frame, *, volume: bool) -> tuple[DetrendedSpeckle, PooledGap]:
    """Return a frame's detrended speckle and pooled gap, using its neighbours if `volume`."""
    if not volume:
        speckle = DetrendedSpeckle.of_frame(frame.envelope)
        return speckle, pool_gap(speckle)
    weights, guide = _weigh_within_edges(frame)
    speckle = _pool_slices(Slice.of(frame), find_neighbours(frame, REACH), weights)
    return speckle, pool_gap(speckle, guide)


def _weigh_within_edges(frame: Frame) -> tuple[dict[int, Array], Array]:
    """Return the weights of a frame's neighbours, and the guide that defines its own edges."""
    own, others = Slice.of(frame), find_neighbours(frame, REACH)
    assert own.decorrelation and own.section
    shared = to_gap_correlation(own.decorrelation.at(np.array(list(others))))
    sections = [each.section for each in others.values() if each.section]
    surfaces = refine_guides(sections, float(shared.mean(axis=1).sum()))
    guides = dict(zip(others, surfaces, strict=True))
    # An edge that is also a brightness edge is already located better than m alone could locate it.
    alone = np.clip(4 * smooth(own.speckle.off_edge, 2) - 3, 0, 1)
    guides[0] = own.section.guide + alone * (guides[0] - own.section.guide)
    return weigh_slices(own, others, guides=guides), guides[0]


@dataclass
class _Unpooled:
    maps: Fields


def make_compounding_pass(estimate: Callable[[Frame], Fields]) -> Pass:
    """Return the pass that computes each slice's own maps, for `compound_slices`."""

    def step(frame: Frame) -> None:
        Slice.of(frame)
        frame.notes[_Unpooled] = _Unpooled(estimate(frame))

    return Pass(step)


def compound_slices(frame: Frame, names: Sequence[str]) -> Fields:
    """Return a frame's maps, with the named ones averaged over slices of the same tissue."""
    own, weights = Slice.of(frame), _weigh_within_edges(frame)[0]
    maps = {lag: each.maps for lag, each in frame.noted_nearby(_Unpooled).items()}
    contributions = own.speckle.cells.on_samples([weights[lag] for lag in maps], frame.envelope)
    fields = dict(maps[0])
    for name in names:
        values = np.array([each[name] for each in maps.values()])
        counted = np.where(np.isfinite(values) & np.isfinite(fields[name]), contributions, 0)
        total = counted.sum(axis=0)
        total[total <= 0] = np.nan
        fields[name] = (np.nan_to_num(values) * counted).sum(axis=0) / total
    return fields
