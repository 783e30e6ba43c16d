"""The steps that lead from two block images to the zones and shadows between them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from specklestat.changes.block_image import BlockImage, combine_weights
from specklestat.changes.gain import estimate_gain
from specklestat.changes.registration import (
    add_deformation,
    find_translation,
    require_same_anatomy,
    unrelated_scans,
)
from specklestat.changes.shadows import split_shadows
from specklestat.changes.zones import (
    BlockDifference,
    ChangedRegion,
    find_regions,
    measure_dispersion,
)
from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.morphology import dilate
from specklestat.core.kernels.smoothing import TINY, sum_under_guides
from specklestat.maps.adaptive import SAME_GAP
from specklestat.stats.shape import approximate_shapes

# Consecutive real frames gave a dispersion under 2, and unrelated real scans gave 10 or more.
_GREATEST_DISPERSION = 4.5
_SLIGHT_DISPERSION = 1.5  # The rest of the frame is then little more than speckle.
_LEAST_UNCHANGED = 0.2  # The share of the common echo that must remain as a reference.
_FEWEST_BLOCKS = 100
_MOST_REFINEMENTS = 3
_SETTLED = 0.1  # The share of the changed blocks that may still differ between two passes.
_HOLE_RADIUS = 4  # In blocks. Smaller holes in the common echo are closed.
_LEAST_EDGE_WEIGHT = 0.05
_POOLING_LEVELS = 4  # The maps are pooled with a standard deviation of 9 blocks.
_BOUNDARY_STEP = 10  # A step in the guide of the pooling that is never crossed.


class Display(NamedTuple):
    """What a comparison must know about the way in which a B-mode is displayed."""

    limits: tuple[float, float]  # The brightness of black and of white.
    depths: Array | None  # Of each block along its beam, if the image is a sector.


@dataclass(frozen=True)
class BlockChange:
    """The change between two scans, on the blocks of the later one."""

    before: BlockImage  # Registered to the later scan, and at its gain.
    after: BlockImage
    displacement: Array
    gain: Array
    shared: Array  # Where both scans have echo.
    zones: list[ChangedRegion]
    shadows: list[ChangedRegion]
    dispersion: float

    @classmethod
    def detect(
        cls, before: BlockImage, after: BlockImage, display: Display | None = None
    ) -> "BlockChange":
        """Register the scans, remove the change of gain, and find what else has changed."""
        rigid = find_translation(before, after)
        nothing = np.zeros(after.shape, bool)

        def refine(known: Array) -> "BlockChange":
            """Leave out the known regions, which would bias the flow, gain and dispersion."""
            displacement = add_deformation(before, after, rigid, known)
            return cls._detect_once(before, after, displacement, display, known)

        change = cls._detect_once(before, after, rigid, display, nothing)
        if change.dispersion > _GREATEST_DISPERSION:
            # A zone and its shadow that fill most of the frame inflate the dispersion, and so hide
            # themselves. They are sought under a limit, and kept if they explain the dispersion.
            sought = cls._detect_once(before, after, rigid, display, nothing, _GREATEST_DISPERSION)
            if (refined := refine(sought.changed)).dispersion < _SLIGHT_DISPERSION:
                change = refined
        for _ in range(_MOST_REFINEMENTS):
            known = change.changed
            change = refine(known)
            if np.sum(change.changed != known) <= _SETTLED * known.sum():
                break
        require_same_anatomy(change.before, after, change.shared & ~dilate(change.changed, 3))
        if change.dispersion > _GREATEST_DISPERSION:
            raise unrelated_scans("they differ everywhere")
        return change

    @classmethod
    def _detect_once(
        cls,
        before: BlockImage,
        after: BlockImage,
        displacement: Array,
        display: Display | None,
        changed: Array,
        dispersion_limit: float = np.inf,
    ) -> Self:
        before = before.warp(displacement)
        weight = combine_weights(before.brightness_weight, after.brightness_weight)
        shared = informative = weight > 0
        limits, depths = display or (None, None)
        if limits is not None:
            # A block that is black in either scan says nothing about the gain or the scatter.
            is_lit = np.array([before.mean_brightness, after.mean_brightness]) > limits[0]
            shared, informative = shared & is_lit.any(axis=0), shared & is_lit.all(axis=0)
        unchanged = informative & ~dilate(changed, 2)
        if informative.sum() < _FEWEST_BLOCKS:
            raise unrelated_scans("they have hardly any echo in common")
        if unchanged.sum() < _LEAST_UNCHANGED * informative.sum():
            raise unrelated_scans("nearly all of the frame differs")

        gain = estimate_gain(after.brightness - before.brightness, weight * unchanged, depths)
        before = before.amplify(gain)
        if limits is not None:
            # Only the range of brightness that both scans can display is compared.
            common = limits[0] + np.maximum(gain, 0), limits[1] + np.minimum(gain, 0)
            before, after = before.clip(*common), after.clip(*common)
        difference = BlockDifference.of(before, after)
        dispersion = measure_dispersion(difference, unchanged)
        regions = find_regions(difference, np.minimum(dispersion, dispersion_limit))
        zones, shadows = split_shadows(regions, before, shared)
        return cls(before, after, displacement, gain, shared, zones, shadows, dispersion.max())

    def membership(self, regions: list[ChangedRegion]) -> Array:
        """For each block, from -1 to 1, how certainly it lies in one of the regions."""
        outside = np.full(self.shared.shape, -1, f32)
        return np.max([outside, *(region.membership for region in regions)], axis=0)

    @property
    def changed(self) -> Array:
        """The blocks of all zones and shadows."""
        return self.membership(self.zones + self.shadows) > 0

    @property
    def compared(self) -> Array:
        """The common echo without its small holes, such as a few clipped samples leave."""
        radius = _HOLE_RADIUS
        closed = ndimage.binary_closing(np.pad(self.shared, radius, "edge"), iterations=radius)
        return closed[radius:-radius, radius:-radius]

    def map_m_ratio(self) -> Array:
        """The later m over the earlier m."""
        before, after = self.before, self.after
        weight = np.minimum(before.gap_weight, after.gap_weight)
        guide = np.log(before.mean_gap) / f32(2 * SAME_GAP)
        first, second = (self._pool(each.gap, weight, guide) for each in (before, after))
        return approximate_shapes(second) / approximate_shapes(first)

    def map_contrast(self) -> Array:
        """The later brightness minus the earlier one, from the ratio of mean intensities."""
        before, after = self.before, self.after
        weight = np.minimum(before.brightness_weight, after.brightness_weight)
        weight = weight * np.maximum(before.off_edge, _LEAST_EDGE_WEIGHT)
        # Omega is pooled as a logarithm, so that a misregistered vessel cannot dominate the mean.
        change, first, second = (
            self._pool(each, weight, np.zeros_like(weight))
            for each in (
                after.mean_brightness - before.mean_brightness,
                before.intensity,
                after.intensity,
            )
        )
        return change + np.log(second / first)

    def _pool(self, values: Array, weight: Array, guide: Array) -> Array:
        """A local mean that crosses neither a region's boundary nor an edge of the guide."""
        labels = np.zeros(self.shared.shape, f32)
        for number, region in enumerate(self.zones + self.shadows, 1):
            labels[region.inside] = _BOUNDARY_STEP * number
        *_, (total, support) = sum_under_guides(
            values, weight, np.array([labels, guide]), _POOLING_LEVELS
        )
        return (total + TINY) / (support + TINY)
