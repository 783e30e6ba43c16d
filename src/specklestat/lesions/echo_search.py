"""Searching raw echo, of any organ, for regions that differ in intensity, in m or by a halo.

The speckle network segments such regions, and tells them from fluid, shadows and layers. Statistics
decide where the network is unsure, refine its outlines, and find regions in a homogeneous medium
that are too faint for it. Everything is computed on blocks of about one resolution cell.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.morphology import (
    dilate,
    fill_holes,
    find_bounding_box,
    keep_large_components,
)
from specklestat.lesions.bmode import resize
from specklestat.lesions.candidates import Reason, Region
from specklestat.lesions.contours import MIN_AREA, find_level_sets, fit_outline, outline_in_map
from specklestat.lesions.contrast import RegionContrast, measure_contrast, measure_heterogeneity
from specklestat.lesions.echo_channels import EchoChannels
from specklestat.lesions.networks import run_unet
from specklestat.lesions.prompts import Prompts
from specklestat.maps.adaptive import PooledGap, pool_gap
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.stats.overlap import dice

_PROMPTED, _LESION, _FLUID, _SHADOW, _LAYER = range(5)  # The network's output channels.
_AS_GIVEN, _WITHOUT_GAIN = 0, 1  # The first two variants of `EchoSearch._run_variants`.
_MIN_MIMIC_AREA = {  # In blocks.
    Reason.CYST_OR_VESSEL: 0.3 * MIN_AREA,
    Reason.SHADOW: 4 * MIN_AREA,
    Reason.LAYER_OR_REFLECTOR: 4 * MIN_AREA,
}
_TRAINED_GRID = (224, 128)  # In blocks. On a larger grid, a lesion may exceed the receptive field.
_TOLERATED_EXCESS = 0.25  # As a fraction of that grid.
_POOLING_STEP = 4  # Each scale's blocks are this many times as large as those of the last.
# The limits below were chosen on simulations, on two real phantoms, and on lesions that
# benchmarks/planting.py put into two real livers. False regions were small, or had low logits.
_LIKELY, _SURE_IF_LARGE, _SURE = 2.0, 3.3, 6.0  # The logits of a region's core.
_LARGE_AREA = 300  # In blocks.
# The `RegionContrast.deviations` that a region needs with the network's support, and without it.
_CONFIRMING, _CONVINCING = 4.0, 4.5
_MIN_WEAKEST_SECTOR = 0.55  # For a region that the network did not find.
_MAX_HETEROGENEITY = 2.0  # Phantoms lie below this, and living tissue lies above it.
_FAINT_AREAS = (60, 600)  # In blocks. The network misses no larger region for being faint.
_NEAR_MIMIC = 0.1  # If mimics cover this much of a region and its rim, its contrast proves nothing.
_CONTRAST_GAIN = 1.3
_SAME_OUTLINE = 0.85  # A Dice coefficient.
_MAX_OVERLAP = 0.2  # The fraction of a region that may belong to an earlier one.
_MAX_DOUBTFUL_SCORE = 0.49
_SOFT_EDGE = 2  # The blocks beyond a region that keep their probability.


@dataclass
class EchoSearch:
    """The search of one frame. Its regions and masks are on the grid of blocks."""

    speckle: DetrendedSpeckle
    volume_map: PooledGap | None = None  # The adaptive map, if neighbouring slices were pooled.

    @lazy
    def pooled(self) -> PooledGap:
        """The adaptive map."""
        return self.volume_map or pool_gap(self.speckle)

    @lazy
    def _given(self) -> EchoChannels:
        return EchoChannels.of(self.speckle.cells)

    @lazy
    def specks(self) -> Array:
        """The mask of small bright reflectors."""
        return self._given.find_specks()

    @lazy
    def _cleaned(self) -> EchoChannels:
        return self._given.remove_specks(self.specks)

    @lazy
    def _flattened(self) -> EchoChannels:
        return self._cleaned.remove_gain()

    @lazy
    def _scales(self) -> list[tuple[int, int]]:
        """Pooling factors, from none up to those that make the frame as small as in training."""
        excess = np.divide(self._cleaned.level.shape, _TRAINED_GRID)
        rows, columns = np.ceil(np.maximum(excess - _TOLERATED_EXCESS, 1)).astype(int).tolist()
        steps = math.ceil(math.log(max(rows, columns), _POOLING_STEP))
        sides = [_POOLING_STEP**step for step in range(steps + 1)]
        return [(min(side, rows), min(side, columns)) for side in sides]

    @lazy
    def _logits(self) -> list[Array]:
        """The network's logits at each scale, with the finest first."""
        return [self._run_variants(scale) for scale in self._scales]

    def _run_variants(self, scale: tuple[int, int], prompts: Prompts | None = None) -> Array:
        """Run the network on the blocks as they are, without their gain, and with more contrast."""
        stronger = replace(self._flattened, level=_CONTRAST_GAIN * self._flattened.level)
        variants = [each.pool(*scale) for each in (self._cleaned, self._flattened, stronger)]
        encoded = None
        if prompts:
            pooled = prompts.transform(lambda points: (points + 0.5) / scale - 0.5)
            encoded = pooled.encode(variants[0].level.shape)
        outputs = run_unet("speckle", [variant.stack(encoded) for variant in variants])
        return np.array([self._upsample(logits, scale) for logits in outputs])

    def _upsample(self, logits: Array, scale: tuple[int, int]) -> Array:
        if scale == (1, 1):
            return logits
        (rows, columns), whole = self._cleaned.level.shape, np.multiply(logits.shape[1:], scale)
        return np.array([resize(channel, whole)[:rows, :columns] for channel in logits])

    @lazy
    def mimics(self) -> Array:
        """The `Reason` of each block that lies in fluid, a shadow or a layer, and 0 elsewhere."""
        # A vessel is recognised by its bright walls, which the removal of specks would erase.
        [with_specks] = run_unet("speckle", [self._given.stack()])
        coarsest = self._logits[-1][_AS_GIVEN]  # Shadows and layers are large.
        classes = np.array([with_specks[_FLUID], coarsest[_SHADOW], coarsest[_LAYER]])
        likeliest, marked = classes.argmax(axis=0), np.zeros(classes.shape[1:], np.uint8)
        for index, (reason, area) in enumerate(_MIN_MIMIC_AREA.items()):
            marked[keep_large_components((likeliest == index) & (classes[index] > 0), area)] = (
                reason
            )
        return marked * self._cleaned.present

    @lazy
    def regions(self) -> list[Region]:
        """The network's regions without overlap. Candidates come before those set aside."""
        if not self._cleaned.present.any():
            return []
        proposals = sorted(self._propose_regions(), key=lambda each: -each[0])
        taken, found = np.zeros_like(self._cleaned.present), []
        for logit, probability in proposals:
            if taken[probability > 0.5].mean() <= _MAX_OVERLAP:
                found.append(self._assess(logit, np.where(taken, 0, probability)))
                taken |= found[-1].inside
        return sorted(found, key=lambda region: region.reason is not None)

    @lazy
    def faint(self) -> list[Region]:
        """Further candidates, which statistics alone find in a homogeneous medium."""
        return list(self._find_faint([each for each in self.regions if each.reason is None]))

    def _propose_regions(self) -> Iterator[tuple[float, Array]]:
        """Yield the core logit and the probability map of each region, at every scale."""
        for scale, variants in zip(self._scales, self._logits, strict=True):
            min_area = MIN_AREA * math.prod(scale) ** 1.5  # Small regions are left to fine scales.
            for logits in np.where(self._cleaned.present, variants[:, _LESION], -np.inf):
                for logit, probability in _split_into_parts(logits, min_area):
                    if (self.mimics[probability > 0.5] > 0).mean() < 0.5:
                        yield logit, probability

    def _measure_contrast(self, inside: Array) -> RegionContrast:
        fields = np.array([self._flattened.level, np.sqrt(np.maximum(self.speckle.gap, 0))])
        return measure_contrast(fields, inside, self._cleaned.present, self._background)

    @lazy
    def _background(self) -> Array:
        is_not_lesion = self._logits[0][_WITHOUT_GAIN, _LESION] < 0
        return self._cleaned.present & (self.mimics == 0) & is_not_lesion

    @property
    def _log_area_ratio(self) -> float:
        """The log of the frame's area over the usual area. A larger frame has more false alarms."""
        return math.log(max(self._cleaned.present.sum() / math.prod(_TRAINED_GRID), 1))

    def _correct_for_area(self, deviations: float) -> float:
        """Raise a threshold until its Gaussian tail has shrunk by the ratio of the areas."""
        return math.sqrt(deviations**2 + 2 * self._log_area_ratio)

    def _assess(self, logit: float, probability: Array) -> Region:
        is_large = (probability > 0.5).sum() >= _LARGE_AREA
        if not is_large:
            logit -= self._log_area_ratio
        is_real = logit >= (_SURE_IF_LARGE if is_large else _SURE)
        if logit >= _LIKELY and not is_real:
            is_real = self._is_confirmed(probability > 0.5)
        score = float(special.expit(logit - _LIKELY))
        if not is_real:
            return Region(probability, min(score, _MAX_DOUBTFUL_SCORE), Reason.TOO_DOUBTFUL)
        return Region(self._refine(probability), score)

    def _is_confirmed(self, inside: Array) -> bool:
        """Whether statistics support a region that the network is unsure of."""
        if (self.mimics[dilate(inside, 3)] > 0).mean() >= _NEAR_MIMIC:
            return False
        contrast = self._measure_contrast(inside)
        is_strong = contrast.deviations >= self._correct_for_area(_CONFIRMING)
        return is_strong and contrast.weakest_sector > 0

    def _refine(self, probability: Array) -> Array:
        """Average a map with the maximum-likelihood outline between two tissues, if they agree.

        They disagree if the lesion is heterogeneous or has only a halo, which that model lacks.
        """
        fitted = self._fit_outline(probability > 0.5, self._cleaned.present)
        if fitted is not None and dice(fitted > 0.5, probability > 0.5) >= _SAME_OUTLINE:
            return (probability + fitted) / 2
        return probability

    def _fit_outline(self, start: Array, allowed: Array) -> Array | None:
        """Fit an outline. In a volume, all the slices that share a step in m help to place it."""
        in_map = outline_in_map(self.volume_map.log_gap, start) if self.volume_map else None
        return fit_outline(self.speckle, start, allowed) if in_map is None else in_map

    def _find_faint(self, known: list[Region]) -> Iterator[Region]:
        """Yield level sets with contrast on all sides. Heterogeneous tissue has too many such."""
        taken, present = self.mimics > 0, self._cleaned.present
        for region in known:
            taken = taken | dilate(region.inside, _SOFT_EDGE)
        heterogeneity = measure_heterogeneity(self._flattened.level, self._background & ~taken)
        if not heterogeneity < _MAX_HETEROGENEITY:
            return
        interior = ndimage.binary_erosion(present, iterations=2)
        # A volume's map shows regions of any size that are too faint in one slice.
        smallest, largest = (MIN_AREA, math.inf) if self.volume_map else _FAINT_AREAS
        for start in find_level_sets(self.pooled.log_gap, self.speckle.brightness, present):
            if taken[start].mean() > _MAX_OVERLAP:
                continue
            probability = self._fit_outline(start, present & ~taken)
            if probability is None:
                continue
            inside = probability > 0.5
            if not smallest <= inside.sum() <= largest:
                continue
            if taken[inside].mean() < _MAX_OVERLAP and interior[inside].all():
                contrast = self._measure_contrast(inside)
                is_strong = contrast.deviations >= self._correct_for_area(_CONVINCING)
                if is_strong and contrast.weakest_sector >= _MIN_WEAKEST_SECTOR:
                    taken = taken | inside
                    yield Region(
                        probability, float(special.expit(contrast.deviations - _CONVINCING))
                    )

    def segment_prompts(self, prompts: Prompts) -> Array:
        """Compute the probability that each block is in the lesion at prompts on the block grid."""
        if len(prompts.inside) and not (len(prompts.outside) or len(prompts.box)):
            clicked = tuple(np.rint(prompts.inside).astype(int).T)
            for region in self.regions:
                if region.reason is None and region.inside[clicked].all():
                    return region.probability
        outputs = [
            prompts.enforce_on_logits(self._run_variants(scale, prompts)[:, _PROMPTED].mean(axis=0))
            for scale in self._scales
        ]
        return special.expit(max(outputs, key=lambda logits: _measure_core(logits[logits > 0])))

    def to_frame(self, region: Region) -> Region:
        """Interpolate a region to the frame's own grid."""
        [probability] = self.speckle.cells.blocks.interpolate(region.probability[None])
        return replace(region, probability=probability)

    def map_points(self, points: Array) -> Array:
        """Convert (sample, line) points to the grid of blocks."""
        owners = self.speckle.cells.blocks.owners
        return np.column_stack([owners[axis][points[:, axis].astype(int)] for axis in (0, 1)])


def _split_into_parts(logits: Array, min_area: float) -> Iterator[tuple[float, Array]]:
    """Yield the core logit and the probability map of each connected part that is large enough."""
    parts = ndimage.label(logits > 0)[0]
    for number in 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= min_area):
        box = find_bounding_box(parts == number, _SOFT_EDGE)
        part, probability = parts[box] == number, np.zeros_like(logits)
        inside = fill_holes(part)
        near = dilate(inside, _SOFT_EDGE) & (inside | (parts[box] == 0))
        probability[box] = np.where(inside & ~part, 1, special.expit(logits[box])) * near
        yield _measure_core(logits[box][part]), probability


def _measure_core(logits: Array) -> float:
    """Measure the network's confidence in a region by a quantile, which ignores the rim."""
    return float(np.quantile(logits, 0.75)) if logits.size else 0.0
