"""What a search of one frame gives: candidates, and regions that were set aside."""

from dataclasses import dataclass
from enum import IntEnum

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy


class Reason(IntEnum):
    """Why a region is no candidate. The numbers are stored in results, as `set_aside`."""

    CYST_OR_VESSEL = 1
    SHADOW = 2
    LAYER_OR_REFLECTOR = 3
    OUTSIDE_THE_LIVER = 4
    TOO_DOUBTFUL = 5

    @property
    def text(self) -> str:
        """As reports and tables write it."""
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Region:
    """A candidate, unless it has a reason not to be."""

    chance: Array  # that each sample lies inside, given that the region is real
    score: float  # that it is real, from 0 to 1; NaN if a user placed it
    reason: Reason | None = None

    @lazy
    def inside(self) -> Array:
        """Its samples."""
        return self.chance > 0.5


def dice(first: Array, second: Array) -> float:
    """The overlap of two masks, from 0 to 1."""
    return float(2 * (first & second).sum() / max(first.sum() + second.sum(), 1))
