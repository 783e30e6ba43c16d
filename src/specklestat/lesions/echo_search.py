"""Searching raw echo, of any organ, for regions that differ in intensity, in m or by a halo.

The speckle network segments such regions, tells them from fluid, shadows and layers, and says how
confident it is of each. Statistics refine its outlines, and find regions in a homogeneous medium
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
from specklestat.lesions.contrast import measure_contrast, measure_heterogeneity
from specklestat.lesions.echo_channels import EchoChannels
from specklestat.lesions.networks import run_unet
from specklestat.lesions.prompts import Prompts
from specklestat.maps.adaptive import PooledGap, pool_gap
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.stats.overlap import dice

_PROMPTED, _LESION, _FLUID, _SHADOW, _LAYER, _CONFIDENCE = range(6)  # The network's outputs.
_MIN_MIMIC_AREA = {  # In blocks.
    Reason.CYST_OR_VESSEL: 0.3 * MIN_AREA,
    Reason.SHADOW: 4 * MIN_AREA,
    Reason.LAYER_OR_REFLECTOR: 4 * MIN_AREA,
}
_TRAINED_GRID = (224, 128)  # In blocks. On a larger grid, a lesion may exceed the receptive field.
_TOLERATED_EXCESS = 0.25  # As a fraction of that grid.
_POOLING_STEP = 4  # Each scale's blocks are this many times as large as those of the last.
# The logit of confidence that a candidate needs. `python -m training.calibrate_echo` sets it on
# simulated echo over the anatomy of held-out images.
_MIN_CONFIDENCE = -0.25
_MIN_NETWORK_AREA = 16  # In blocks.
# The next four limits apply to regions that the network doubts or misses. They were chosen on
# simulations and on two real phantoms.
_CONVINCING = 4.5  # The `RegionContrast.deviations` that such a region needs.
_MIN_WEAKEST_SECTOR = 0.55
_MAX_HETEROGENEITY = 2.0  # Phantoms lie below this, and living tissue lies above it.
_FAINT_AREAS = (60, 600)  # In blocks. The network misses no larger region for being faint.
_SAME_OUTLINE = 0.85  # A Dice coefficient.
_MAX_OVERLAP = 0.2  # The fraction of a region that may belong to an earlier one.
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
    def channels(self) -> EchoChannels:
        """The network's input."""
        return EchoChannels.of(self.speckle.cells)

    @lazy
    def _flattened(self) -> tuple[EchoChannels, EchoChannels]:
        """Two versions of the input. A small bright lesion may be missing from the second."""
        return self.channels.flatten(), self.channels.flatten_without_specks()

    @lazy
    def _scales(self) -> list[tuple[int, int]]:
        """Pooling factors, from none up to those that make the frame as small as in training."""
        excess = np.divide(self.channels.level.shape, _TRAINED_GRID)
        rows, columns = np.ceil(np.maximum(excess - _TOLERATED_EXCESS, 1)).astype(int).tolist()
        steps = math.ceil(math.log(max(rows, columns), _POOLING_STEP))
        sides = [_POOLING_STEP**step for step in range(steps + 1)]
        return [(min(side, rows), min(side, columns)) for side in sides]

    @lazy
    def _logits(self) -> list[Array]:
        """The network's logits at each scale, with the finest first."""
        return [self._run_network(self._flattened, scale) for scale in self._scales]

    def _run_network(
        self,
        versions: tuple[EchoChannels, EchoChannels],
        scale: tuple[int, int],
        prompts: Prompts | None = None,
    ) -> Array:
        """Average the network's logits for two versions of its input."""
        first, second = (each.pool(*scale) for each in versions)
        encoded = None
        if prompts:
            pooled = prompts.transform(lambda points: (points + 0.5) / scale - 0.5)
            encoded = pooled.encode(first.level.shape)
        [logits] = run_unet("speckle", [first.stack(encoded)], [second.stack(encoded)])
        return self._upsample(logits, scale)

    def _upsample(self, logits: Array, scale: tuple[int, int]) -> Array:
        if scale == (1, 1):
            return logits
        (rows, columns), whole = self.channels.level.shape, np.multiply(logits.shape[1:], scale)
        return np.array([resize(channel, whole)[:rows, :columns] for channel in logits])

    @lazy
    def mimics(self) -> Array:
        """The `Reason` of each block that lies in fluid, a shadow or a layer, and 0 elsewhere."""
        # Flattening would erase shadows and layers. They are large, and fluid may be small.
        scales = dict.fromkeys([self._scales[0], self._scales[-1]])
        logits = [self._run_network((self.channels, self.channels), scale) for scale in scales]
        classes = np.array([logits[0][_FLUID], logits[-1][_SHADOW], logits[-1][_LAYER]])
        likeliest, marked = classes.argmax(axis=0), np.zeros(classes.shape[1:], np.uint8)
        for index, (reason, area) in enumerate(_MIN_MIMIC_AREA.items()):
            marked[keep_large_components((likeliest == index) & (classes[index] > 0), area)] = (
                reason
            )
        return marked * self.channels.present

    @lazy
    def regions(self) -> list[Region]:
        """The network's regions without overlap. Candidates come before those set aside."""
        if not self.channels.present.any():
            return []
        proposals = sorted(self.propose_regions(), key=lambda each: -each[0])
        taken, found = np.zeros_like(self.channels.present), []
        for logit, probability in proposals:
            if taken[probability > 0.5].mean() <= _MAX_OVERLAP:
                found.append(self._assess(logit, np.where(taken, 0, probability)))
                taken |= found[-1].inside
        return sorted(found, key=lambda region: region.reason is not None)

    @lazy
    def faint(self) -> list[Region]:
        """Further candidates, which statistics alone find in a homogeneous medium."""
        return list(self._find_faint([each for each in self.regions if each.reason is None]))

    def propose_regions(self) -> Iterator[tuple[float, Array]]:
        """Yield the confidence and the probability map of each region at each scale.

        The confidence is a logit. It adds half the mask's own logit to the network's estimate.
        """
        for scale, logits in zip(self._scales, self._logits, strict=True):
            # Small regions are left to the fine scales.
            min_area = _MIN_NETWORK_AREA * math.prod(scale) ** 1.5
            lesion = np.where(self.channels.present, logits[_LESION], -np.inf)
            for probability in _split_into_parts(lesion, min_area):
                inside = probability > 0.5
                if (self.mimics[inside] > 0).mean() < 0.5:
                    evidence = logits[_CONFIDENCE][inside] + logits[_LESION][inside] / 2
                    yield float(np.median(evidence)), probability

    @lazy
    def _background(self) -> Array:
        is_not_lesion = self._logits[0][_LESION] < 0
        return self.channels.present & (self.mimics == 0) & is_not_lesion

    @property
    def _log_area_ratio(self) -> float:
        """The log of the frame's area over the usual area. A larger frame has more false alarms."""
        return math.log(max(self.channels.present.sum() / math.prod(_TRAINED_GRID), 1))

    def _assess(self, confidence: float, probability: Array) -> Region:
        """Score a region. A score of one half is just enough for a candidate."""
        margin = confidence - _MIN_CONFIDENCE - self._log_area_ratio
        if margin < 0:
            margin = max(margin, self._test_contrast(probability > 0.5))
        if margin < 0:
            return Region(probability, float(special.expit(margin)), Reason.TOO_DOUBTFUL)
        return Region(self._refine(probability), float(special.expit(margin)))

    def _test_contrast(self, inside: Array) -> float:
        """Compute by how many deviations a region's contrast, on all sides, exceeds chance."""
        fields = np.array([self._flattened[0].level, np.sqrt(np.maximum(self.speckle.gap, 0))])
        contrast = measure_contrast(fields, inside, self.channels.present, self._background)
        if np.isnan(contrast.deviations) or contrast.weakest_sector < _MIN_WEAKEST_SECTOR:
            return -math.inf
        # The limit rises until its Gaussian tail has shrunk by the ratio of the areas.
        return contrast.deviations - math.sqrt(_CONVINCING**2 + 2 * self._log_area_ratio)

    def _refine(self, probability: Array) -> Array:
        """Average a map with the maximum-likelihood outline between two tissues, if they agree.

        They disagree if the lesion is heterogeneous or has only a halo, which that model lacks.
        """
        fitted = self._fit_outline(probability > 0.5, self.channels.present)
        if fitted is not None and dice(fitted > 0.5, probability > 0.5) >= _SAME_OUTLINE:
            return (probability + fitted) / 2
        return probability

    def _fit_outline(self, start: Array, allowed: Array) -> Array | None:
        """Fit an outline. In a volume, all the slices that share a step in m help to place it."""
        in_map = outline_in_map(self.volume_map.log_gap, start) if self.volume_map else None
        return fit_outline(self.speckle, start, allowed) if in_map is None else in_map

    def _find_faint(self, known: list[Region]) -> Iterator[Region]:
        """Yield level sets with contrast on all sides. Heterogeneous tissue has too many such."""
        taken, present = self.mimics > 0, self.channels.present
        for region in known:
            taken = taken | dilate(region.inside, _SOFT_EDGE)
        heterogeneity = measure_heterogeneity(self._flattened[0].level, self._background & ~taken)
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
            is_free = taken[inside].mean() < _MAX_OVERLAP and interior[inside].all()
            if is_free and (margin := self._test_contrast(inside)) >= 0:
                taken = taken | inside
                yield Region(probability, float(special.expit(margin)))

    def segment_prompts(self, prompts: Prompts) -> Array:
        """Compute the probability that each block is in the lesion at prompts on the block grid."""
        if len(prompts.inside) and not (len(prompts.outside) or len(prompts.box)):
            clicked = tuple(np.rint(prompts.inside).astype(int).T)
            for region in self.regions:
                if region.reason is None and region.inside[clicked].all():
                    return region.probability
        outputs = [
            prompts.enforce_on_logits(self._run_network(self._flattened, scale, prompts)[_PROMPTED])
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


def _split_into_parts(logits: Array, min_area: float) -> Iterator[Array]:
    """Yield the probability map of each connected part that is large enough."""
    parts = ndimage.label(logits > 0)[0]
    for number in 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= min_area):
        box = find_bounding_box(parts == number, _SOFT_EDGE)
        part, probability = parts[box] == number, np.zeros_like(logits)
        inside = fill_holes(part)
        near = dilate(inside, _SOFT_EDGE) & (inside | (parts[box] == 0))
        probability[box] = np.where(inside & ~part, 1, special.expit(logits[box])) * near
        yield probability


def _measure_core(logits: Array) -> float:
    """Measure the network's confidence in a region by a quantile, which ignores the rim."""
    return float(np.quantile(logits, 0.75)) if logits.size else 0.0
