"""Segmenting an organ and its lesions in a B-mode image, without any prompt."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.morphology import (
    dilate,
    fill_holes,
    keep_largest_component,
    keep_main_components,
)
from specklestat.core.kernels.smoothing import smooth
from specklestat.lesions.bmode import brighten, resize
from specklestat.lesions.candidates import Reason, Region
from specklestat.lesions.networks import run_organ_network
from specklestat.lesions.organs import Organ, Postprocessing
from specklestat.lesions.prompt_segmentation import find_corners, refine_lesion, scale_odds
from specklestat.lesions.prompts import Prompts
from specklestat.stats.overlap import dice

# These limits were chosen on the held-out training images of the liver.
_MIN_ORGAN_AREA = 0.03  # As a fraction of the image.
_MIN_ORGAN_PART = 0.15  # As a fraction of the largest part, since a shadow may divide the organ.
_MIN_LESION_AREA = 20  # In pixels of the organ's grid.
_CORE_MARGIN = 6  # The pixels around a core that keep their probability.
_MIN_IN_ORGAN = 0.3  # The mean probability of the organ over a lesion's core.
_MIN_LISTED_SCORE = 0.1  # A region with a lower score is not even listed as set aside.
_PROMPTED_FULL_PEAK = 0.6  # Like `Postprocessing.full_peak`, for a lesion that a user clicked on.
_SAME_LESION = 0.35  # The Dice above which that lesion and a detected one are the same.
_MIN_PRESENCE = 0.5  # The probability that the organ is shown, times the mean one over its mask.
# The learnt test lets some frames of a heart pass, so these limits were set on one real cine. Its
# chambers are dark, and no bright abdominal wall lies above them.
_MIN_PROBABILITY_IF_HEART = 0.925
_MAX_QUARTILE_RATIO = 0.45  # Of the lower to the upper quartile of the organ's grey levels.
_MAX_WALL_LEVEL, _WALL_PIXELS = 0.66, 1500  # Of the brightest pixels above it, relative to white.
_WALL_MARGIN, _MIN_WALL_ROWS = 10, 20  # The wall is sought this far below the organ's top.


@dataclass(frozen=True)
class Detection:
    """One possible lesion, on the organ's grid."""

    probability: Array  # It is 0 away from this lesion.
    evidence: tuple[float, ...]  # The logits that `Postprocessing.calibration` weighs.
    score: float


@dataclass
class OrganSegmentation:
    """What one organ's networks find in the scanned area of an image."""

    organ: Organ
    grey: Array

    @lazy
    def channels(self) -> dict[str, Array]:
        """The probability of each channel on the organ's grid, averaged over the networks."""
        maps = defaultdict(list)
        for network in self.organ.networks:
            grey = brighten(resize(self.grey, network.shape), self.organ.typical_level)
            logits = run_organ_network(self.organ, network, grey)
            for name, probability in zip(network.channels, special.expit(logits), strict=True):
                maps[name].append(resize(probability, self.organ.grid))
        return {name: np.mean(each, axis=0) for name, each in maps.items()}

    @lazy
    def organ_probability(self) -> Array:
        """The probability that each pixel of the grid is in the organ.

        It is 0 throughout if the organ is absent, and 1 throughout for a model without a mask.
        """
        if not self.organ.has_mask:
            return np.ones(self.organ.grid, np.float32)
        probability = self.channels["organ"]
        inside = keep_main_components(probability > 0.5, _MIN_ORGAN_PART)
        if not self._is_present(inside):
            return np.zeros_like(probability)
        holes, islands = fill_holes(inside) & ~inside, (probability > 0.5) & ~inside
        return np.where(holes, 1, probability * ~islands)

    def _is_present(self, inside: Array) -> bool:
        if inside.mean() < _MIN_ORGAN_AREA:
            return False
        certainty = self.channels["organ"][inside].mean()
        presence = self.channels["presence"].mean() if "presence" in self.channels else 1
        if presence * certainty < _MIN_PRESENCE:
            return False
        if self.organ.resembles_heart and certainty < _MIN_PROBABILITY_IF_HEART:
            return not self._has_chambers(inside)
        return True

    def _has_chambers(self, inside: Array) -> bool:
        grey = smooth(resize(self.grey, self.organ.grid), 2)
        lower, upper = np.quantile(grey[inside], [0.25, 0.75])
        top = int(inside.any(axis=1).argmax())
        above = grey[: max(top + _WALL_MARGIN, _MIN_WALL_ROWS)]
        wall = np.sort(above, axis=None)[-_WALL_PIXELS:].mean() / np.quantile(grey, 0.99)
        return bool(lower <= _MAX_QUARTILE_RATIO * upper and wall < _MAX_WALL_LEVEL)

    @lazy
    def detections(self) -> list[Detection]:
        """The possible lesions in the organ, with the highest score first."""
        if not self.organ_probability.any():
            return []
        return detect_lesions(self.channels, self.organ.postprocessing, self.organ_probability)

    def list_regions(self) -> list[Region]:
        """List the candidates on the image's grid, and the regions that score too low to be one."""
        settings, regions = self.organ.postprocessing, []
        for each in self.detections:
            if each.score >= settings.min_score:
                regions.append(Region(outline_detection(self.grey, each, settings), each.score))
            elif each.score >= _MIN_LISTED_SCORE:
                probability = each.probability / each.probability.max()
                regions.append(Region(probability, each.score, Reason.TOO_DOUBTFUL))
        return regions

    def match_lesion(self, inside: Array) -> Array | None:
        """Find the probability map of the lesion that mostly coincides with a mask, if any does."""
        probability, target = self.channels["lesion"], resize(inside, self.organ.grid) > 0.5
        own = probability * keep_largest_component(
            probability > self.organ.postprocessing.floor, target
        )
        own /= max(own.max(), _PROMPTED_FULL_PEAK)
        return own if dice(own > 0.5, target) > _SAME_LESION else None


def detect_lesions(
    channels: dict[str, Array], settings: Postprocessing, in_organ: Array | None = None
) -> list[Detection]:
    """Find and score a lesion at the peak of each connected part of the lesion channel."""
    probability, detections = channels["lesion"], []
    parts, count = ndimage.label(probability > settings.floor)
    for part in (parts == number for number in range(1, count + 1)):
        peak = np.where(part, probability, 0).argmax()
        is_high = probability > settings.core_fraction * probability.flat[peak]
        cores = ndimage.label(part & is_high)[0]
        core = cores == cores.flat[peak]
        if core.sum() < _MIN_LESION_AREA:
            continue
        if in_organ is not None and in_organ[core].mean() <= _MIN_IN_ORGAN:
            continue
        strengths = [probability[core].mean()]
        if "confidence" in channels:
            strengths.append(channels["confidence"][core].max())
        evidence = tuple(special.logit(np.clip(strengths, 0.001, 0.999)).tolist())
        logit = (
            np.dot(settings.calibration, (1, *evidence)) if settings.calibration else evidence[0]
        )
        own = probability * (part & dilate(core, _CORE_MARGIN))
        detections.append(Detection(own, evidence, float(special.expit(logit))))
    return sorted(detections, key=lambda each: -each.score)[: settings.max_regions]


def outline_detection(grey: Array, detection: Detection, settings: Postprocessing) -> Array:
    """Compute a lesion's probability on the image's grid, refined by the prompt network."""
    coarse, peak = detection.probability, detection.probability.max()
    probability = resize(coarse / max(peak, settings.full_peak), grey.shape)
    if weight := settings.prompt_weight:
        core = coarse > settings.core_fraction * peak
        depth = ndimage.distance_transform_edt(core) * coarse
        centre, scale = (
            np.unravel_index(depth.argmax(), core.shape),
            np.divide(grey.shape, core.shape),
        )
        click, box = (np.add(at, 0.5) * scale - 0.5 for at in (centre, find_corners(core)))
        refined = refine_lesion(grey, Prompts.click(click), box)
        probability = weight * refined + (1 - weight) * probability
    return scale_odds(probability, settings.odds)
