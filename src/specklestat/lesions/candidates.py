"""Candidate regions, and the label images in which a result stores them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy

_LINKING_OVERLAP = 0.25  # As a fraction of the smaller of two regions in consecutive frames.


class Reason(IntEnum):
    """Why a region is not a candidate. Results store these numbers in `set_aside`."""

    CYST_OR_VESSEL = 1
    SHADOW = 2
    LAYER_OR_REFLECTOR = 3
    OUTSIDE_THE_LIVER = 4
    TOO_DOUBTFUL = 5

    @property
    def text(self) -> str:
        """The reason as reports and tables write it."""
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Region:
    """A region of one frame. It is a candidate lesion unless it has a `reason`."""

    probability: Array  # That each sample lies inside, given that the lesion is real.
    score: float  # From 0 to 1, and higher if it is more likely real. NaN if a user placed it.
    reason: Reason | None = None

    @lazy
    def inside(self) -> Array:
        """The mask of its samples."""
        return self.probability > 0.5

    def overlaps(self, other: "Region") -> bool:
        """Whether the two regions share more than half of the smaller one."""
        smaller = min(np.count_nonzero(self.inside), np.count_nonzero(other.inside))
        return bool(2 * np.count_nonzero(self.inside & other.inside) > smaller)


class RegionLabeller:
    """Numbers the regions of consecutive frames, so that a region keeps its label in a stack."""

    def __init__(self, shape: tuple[int, int], *, is_one_lesion: bool = False) -> None:
        self._previous, self._count = np.zeros(shape, np.uint16), 0
        self._is_one_lesion = is_one_lesion

    def label_frame(self, regions: list[Region]) -> dict[str, Array]:
        """Draw the next frame's regions as `labels`, `probability`, `score` and `set_aside`."""
        shape = self._previous.shape
        labels, set_aside = np.zeros(shape, np.uint16), np.zeros(shape, np.uint8)
        probability, score = np.zeros(shape, np.float32), np.full(shape, np.nan, np.float32)
        for region in regions:
            weight = 1 if np.isnan(region.score) else region.score
            np.maximum(probability, region.probability * weight, out=probability)
            if region.reason:
                set_aside[region.inside] = region.reason
                continue
            unlabelled = region.inside & (labels == 0)
            if 2 * np.count_nonzero(unlabelled) > np.count_nonzero(region.inside):
                labels[unlabelled], score[unlabelled] = self._choose_label(unlabelled), region.score
        self._previous = labels
        return {
            "labels": labels,
            "probability": probability,
            "score": score,
            "set_aside": set_aside,
        }

    def _choose_label(self, inside: Array) -> int:
        """Take the label of the previous frame's region that overlaps most, or else a new one."""
        if self._is_one_lesion:
            return 1
        overlap = np.bincount(self._previous[inside], minlength=2)[1:]
        label = 1 + int(overlap.argmax())
        smaller = min(np.count_nonzero(inside), np.count_nonzero(self._previous == label))
        if overlap.max() > _LINKING_OVERLAP * smaller:
            return label
        self._count += 1
        return self._count
