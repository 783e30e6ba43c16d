"""Bringing one look at a place onto another, by the anatomy that both show."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy import fft, ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compiling import f32
from specklestat.core.kernels.smoothing import blur, local_mean
from specklestat.maps.adaptive import pooled_gap
from specklestat.maps.cells import Cells, Detrended
from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import log_gap_variances, quick_shapes

_FINE, _COARSE = 2.0, 10.0  # blocks: anatomy lies between these blurs, speckle and gain beyond
_LONGEST_SHIFT = 0.25  # of the frame's side
_BEYOND_CHANCE = 5.0  # standard deviations, for the best of many shifts
_BAND_VARIANCE = 0.75  # the share of speckle's variance under the fine blur that lies in that band
_HAS_ANATOMY = 1.5  # the variance of the landmarks, over that of plain speckle
_LEAST_FOUND = 0.55  # the share of the first look's anatomy that the second must show
_LEAST_OVERLAP = 0.3  # of the greatest that any shift has
_SHIFT_COST = 2  # standard deviations, for the longest shift along one axis
UNRELATED = (
    "The two scans cannot be registered: {}. They must show the same plane, after a slide of at "
    "most a quarter of the frame."
)
_WEIGHTS = ("gap_weight", "intensity_weight")


@dataclass(frozen=True)
class BlockView:
    """One frame's speckle, block by block."""

    gap: Array
    pooled_gap: Array  # under the adaptive map
    gap_weight: Array  # independent samples
    intensity: Array
    omega: Array
    intensity_weight: Array
    off_edge: Array
    landmarks: Array  # two planes, of brightness and of gap, in standard deviations of speckle

    @classmethod
    def of(cls, frame: Envelope, blocks: Blocks) -> "BlockView":
        """Intensities are on the frame's own scale, which the gain between two views takes up."""
        speckle = Detrended.of(Cells.of(frame, blocks))
        cells, pooled = speckle.cells, np.exp(pooled_gap(speckle).log_gap)
        count, _, logs = blocks.moments(frame)  # with the reflectors, which are good landmarks
        m, samples = quick_shapes(pooled), count / cells.per_omega
        level = _landmarks(logs / np.maximum(count, 1), samples, special.zeta(2, np.median(m)))
        gap = speckle.gap / np.median(pooled)
        texture = _landmarks(gap, speckle.weight, np.median(log_gap_variances(pooled)))
        return cls(
            gap=speckle.gap,
            pooled_gap=pooled,
            gap_weight=speckle.weight,
            intensity=cells.intensity,
            omega=speckle.omega,
            intensity_weight=m * cells.count / cells.per_omega,
            off_edge=speckle.off_edge,
            landmarks=np.array([level, texture], f32),
        )

    def moved(self, shift: Array) -> "BlockView":
        """Shifted by so many blocks. What comes in from beyond the frame has no weight."""

        def moved(name: str) -> Array:
            values = getattr(self, name)
            mode = "grid-constant" if name in _WEIGHTS else "nearest"
            planes = values.reshape(-1, *values.shape[-2:])
            shifted = [ndimage.shift(plane, shift, order=1, mode=mode) for plane in planes]
            return np.reshape(shifted, values.shape)

        return BlockView(*(moved(each.name) for each in fields(self)))

    @classmethod
    def mean(cls, views: Sequence["BlockView"]) -> "BlockView":
        """Their weights are not added, since frames of one recording may share their speckle."""
        return cls(
            *(np.mean([getattr(view, each.name) for view in views], axis=0) for each in fields(cls))
        )


def _landmarks(values: Array, weight: Array, variance: float) -> Array:
    """The band of a plane in which anatomy lies. `variance` is that of one independent sample."""
    band = local_mean(values, weight, _FINE) - local_mean(values, weight, _COARSE)
    samples = blur(weight, _FINE) * 4 * np.pi * _FINE**2
    return band * np.sqrt(samples / (_BAND_VARIANCE * variance)) * (weight > 0)


def best_shift(before: BlockView, after: BlockView) -> Array:
    """The blocks down and across by which the anatomy has moved. Without any, it is zero."""
    reach = (_LONGEST_SHIFT * np.array(before.gap.shape)).astype(int) + 1
    padded = [fft.next_fast_len(side, real=True) for side in (before.gap.shape + reach).tolist()]
    shifts = np.ix_(*(np.arange(-each, each + 1) for each in reach))

    def summed(first: Array, second: Array) -> Array:
        """The sum of their products at each shift within reach."""
        spectrum = fft.rfft2(second, padded) * fft.rfft2(first, padded).conj()
        return fft.irfft2(spectrum, padded)[shifts]

    seen_before, seen_after = ((view.intensity_weight > 0).astype(f32) for view in (before, after))
    shared = np.sum(list(map(summed, before.landmarks, after.landmarks)), axis=0)
    own = np.maximum(summed((before.landmarks**2).sum(axis=0), seen_after), 1e-6)
    theirs = np.maximum(summed(seen_before, (after.landmarks**2).sum(axis=0)), 1e-6)
    overlap, match = summed(seen_before, seen_after), shared / np.sqrt(own * theirs)
    chance = np.sqrt(np.pi * _FINE**2 / np.maximum(overlap, 1))
    # Layers match at any sideways shift, so a shift must gain more than chance for its length.
    lengths = np.hypot(*np.ogrid[-1 : 1 : match.shape[0] * 1j, -1 : 1 : match.shape[1] * 1j])
    score = match - _SHIFT_COST * chance * lengths
    score[overlap <= _LEAST_OVERLAP * overlap.max()] = -1
    at = np.unravel_index(score.argmax(), score.shape)
    is_found = match[at] > _BEYOND_CHANCE * chance[at]
    at = at if is_found else tuple(reach)
    of_speckle = len(before.landmarks) * overlap[at]
    if own[at] > _HAS_ANATOMY * of_speckle and shared[at] < _LEAST_FOUND * (own[at] - of_speckle):
        raise NoDataError(UNRELATED.format("the second does not show the anatomy of the first"))
    if not is_found:
        return np.zeros(2)
    if np.any(np.abs(at - reach) == reach):
        raise NoDataError(UNRELATED.format("the probe has moved too far"))
    row, column = at
    down, across = match[row - 1 : row + 2, column], match[row, column - 1 : column + 2]
    return at - reach + [_vertex(down), _vertex(across)]


def _vertex(values: Array) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    curvature = min(values[0] - 2 * values[1] + values[2], -1e-9)
    return float(np.clip((values[0] - values[2]) / (2 * curvature), -0.5, 0.5))
