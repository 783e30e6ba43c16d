"""Registration of two scans: a translation by cross-correlation, then optical flow.

Speckle decorrelates between two scans, so both steps match the anatomy at a coarser scale.
Displacements are in blocks, along and across the beam.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from specklestat.changes.block_image import FINE_BLUR, BlockImage, band_pass, warp
from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.morphology import dilate
from specklestat.core.kernels.smoothing import TINY, blur, double_grid, halve_grid

_LONGEST_SHIFT = 0.25  # As a share of the frame's side.
_SIGNIFICANT = 5.0  # Standard deviations of the correlation, for the best of many translations.
_MIRRORED = 2.0  # Standard deviations by which the mirror image must match better.
_SHIFT_COST = 2  # Standard deviations, for the longest translation along one axis.
_LEAST_OVERLAP = 0.3  # As a share of the greatest overlap at any translation.
_HAS_ANATOMY = 1.5  # The variance of the landmarks over that of plain speckle.
_LEAST_ANATOMY_FOUND = 0.55  # The share of the earlier anatomy that the later scan must show.
_LANDMARK_LIMIT = 4.0  # Standard deviations of speckle. It keeps one new edge from ruling a match.
# Optical flow runs on a grid of 2 x 2 blocks, and these lengths are in steps of that grid.
_FLOW_RADIUS, _MATCH_BLUR = 6, 3.0
_FLOW_BLURS = (10.0, 4.0)  # The wide one fills the areas in which nothing can be tracked.
_FLOW_WARPS = 3
_RANDOM_MATCH = 0.4  # The local correlation that optical flow reaches on unrelated speckle.
_PRIOR_CONFIDENCE = 0.02  # That of the smoother estimate, which at first is no deformation.


def unrelated_scans(reason: str) -> NoDataError:
    """The error for two scans that do not show the same tissue."""
    return NoDataError(
        f"The two scans cannot be registered, because {reason}.",
        "Scan the same plane both times, and move the probe by under a quarter of the frame.",
    )


@dataclass(frozen=True)
class _Correlation:
    """The normalised cross-correlation of two scans at every translation within reach."""

    values: Array
    deviation: Array  # The standard deviation of `values` for unrelated speckle.
    peak: tuple[int, ...]

    @classmethod
    def of(cls, before: BlockImage, after: BlockImage, mirror: bool = False) -> "_Correlation":
        reach = (_LONGEST_SHIFT * np.array(before.shape)).astype(int) + 1
        padded = [fft.next_fast_len(side, real=True) for side in (before.shape + reach).tolist()]
        shifts = np.ix_(*(np.arange(-each, each + 1) for each in reach))

        def transform(image: BlockImage, step: int) -> Array:
            landmarks = _limit(image.landmarks)
            channels = np.array([image.seen, (landmarks**2).sum(axis=0), *landmarks])
            return fft.rfft2(channels[..., ::step], padded)

        def correlate(spectrum: Array) -> Array:
            return fft.irfft2(spectrum, padded)[shifts]

        first, second = transform(before, 1).conj(), transform(after, -1 if mirror else 1)
        overlap = correlate(first[0] * second[0])
        energies = np.maximum([correlate(first[1] * second[0]), correlate(first[0] * second[1])], 1)
        values = correlate((first[2:] * second[2:]).sum(axis=0)) / np.sqrt(energies.prod(axis=0))
        deviation = np.sqrt(np.pi * FINE_BLUR**2 / np.maximum(overlap, 1))
        # Layers match at any lateral translation, so a longer translation must match better.
        lengths = np.hypot(*np.ogrid[-1 : 1 : values.shape[0] * 1j, -1 : 1 : values.shape[1] * 1j])
        score = values - _SHIFT_COST * deviation * lengths
        score[overlap <= _LEAST_OVERLAP * overlap.max()] = -np.inf
        return cls(values, deviation, tuple(np.unravel_index(score.argmax(), score.shape)))

    @property
    def best(self) -> float:
        return float(self.values[self.peak])

    @property
    def is_significant(self) -> bool:
        return self.best > _SIGNIFICANT * self.deviation[self.peak]


def find_translation(before: BlockImage, after: BlockImage) -> Array:
    """The rigid displacement of every block. Without any anatomy to match, it is zero."""
    direct, mirrored = _Correlation.of(before, after), _Correlation.of(before, after, mirror=True)
    margin = _MIRRORED * mirrored.deviation[mirrored.peak]
    if mirrored.is_significant and mirrored.best > direct.best + margin:
        raise NoDataError(
            "The later scan is a mirror image of the earlier one, with left and right exchanged.",
            "Hold the probe the same way round for both scans.",
            "Reverse the order of the lines in one scan.",
        )
    if not direct.is_significant:
        return np.zeros((2, *after.shape), f32)
    reach = np.array(direct.values.shape) // 2
    if np.any(np.abs(direct.peak - reach) == reach):
        raise unrelated_scans("the probe has moved too far")
    row, column = direct.peak
    along = direct.values[row - 1 : row + 2, column]
    across = direct.values[row, column - 1 : column + 2]
    shift = direct.peak - reach + [_locate_vertex(along), _locate_vertex(across)]
    return np.broadcast_to(shift.astype(f32)[:, None, None], (2, *after.shape))


def add_deformation(
    before: BlockImage, after: BlockImage, rigid: Array, changed: Array | None = None
) -> Array:
    """The rigid displacement plus a smooth deformation.

    The deformation is the iterative Lucas-Kanade flow, averaged over the places where it makes the
    scans agree. Blocks that are known to have `changed` take the flow of their surroundings, so
    that the flow cannot explain a zone away.
    """
    from skimage.registration import optical_flow_ilk  # This import takes a tenth of a second.

    if min(after.shape) < 4 * _FLOW_RADIUS:
        return rigid
    weights = warp(before.brightness_weight, rigid, zero_outside=True), after.brightness_weight
    usable = np.minimum(*weights) > 0
    if changed is not None:
        usable &= ~dilate(changed, 2)
    # Both images are filtered with the same weights, so that the edges of those affect both alike.
    weight = np.minimum(*weights) * usable
    bands = [band_pass(each, weight) for each in (warp(before.brightness, rigid), after.brightness)]
    moving, fixed, usable = halve_grid(np.array([*_limit(np.array(bands)), usable])) / 4
    flow = -optical_flow_ilk(fixed, moving, radius=_FLOW_RADIUS, num_warp=_FLOW_WARPS)

    moved = warp(moving, flow)
    product, *energies = blur(np.array([fixed * moved, fixed**2, moved**2]) * usable, _MATCH_BLUR)
    match = product / np.sqrt(energies[0] * energies[1] + TINY)
    confidence = usable * (np.maximum(match - _RANDOM_MATCH, 0) / (1 - _RANDOM_MATCH)) ** 2
    deformation = np.zeros_like(flow)
    for sigma in _FLOW_BLURS:
        correction = blur((flow - deformation) * confidence, sigma)
        deformation += correction / (blur(confidence, sigma) + _PRIOR_CONFIDENCE)
    return rigid + 2 * double_grid(deformation, after.shape)


def require_same_anatomy(before: BlockImage, after: BlockImage, unchanged: Array) -> None:
    """Refuse registered scans if the later one lacks the anatomy that the earlier one shows."""
    first, second = before.landmarks[:, unchanged], after.landmarks[:, unchanged]
    energy, of_speckle = np.sum(first**2), first.size
    has_anatomy = energy > _HAS_ANATOMY * of_speckle
    if has_anatomy and np.sum(first * second) < _LEAST_ANATOMY_FOUND * (energy - of_speckle):
        raise unrelated_scans("the later one does not show the anatomy of the earlier one")


def _limit(landmarks: Array) -> Array:
    return _LANDMARK_LIMIT * np.arcsinh(landmarks / _LANDMARK_LIMIT)


def _locate_vertex(values: Array) -> float:
    """The position of the peak of a parabola through three values, relative to the middle one."""
    curvature = min(values[0] - 2 * values[1] + values[2], -1e-9)
    return float(np.clip((values[0] - values[2]) / (2 * curvature), -0.5, 0.5))
