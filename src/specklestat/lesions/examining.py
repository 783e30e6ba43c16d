"""One frame under examination: what the picture shows and what the raw echo shows, put together."""

import math
from dataclasses import dataclass, replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.parts import grown
from specklestat.engine.frame import Frame
from specklestat.lesions.findings import Reason, Region
from specklestat.lesions.hints import Hints
from specklestat.lesions.liver import Liver
from specklestat.lesions.outlining import outline, widened
from specklestat.lesions.picture import Picture
from specklestat.lesions.search import Search
from specklestat.maps.cells import Detrended
from specklestat.maps.volume import speckle_of

# The liver networks never saw a real mass in raw echo. Where the speckle shows nothing, they need
# the score that no false region reached in the held-out pictures.
_UNSUPPORTED_SCORE = 0.9
_MOSTLY_IN_LIVER = 0.6
_RIM_DIVISOR = 50  # the rim round a region is a fiftieth of the frame's side


@dataclass
class Examination:
    """Each step is taken when it is first needed, and kept. Results are on the frame's grid."""

    frame: Frame
    volume: bool = False  # it is a slice that has been through `slice_passes`

    @property
    def is_bmode(self) -> bool:
        """Whether it came as grey levels, even if their compression can be undone."""
        return self.frame.recipe.acquisition.kind == "bmode"

    @lazy
    def search(self) -> Search:
        """The search of its speckle."""
        if self.volume:
            return Search(*speckle_of(self.frame, volume=True))
        return Search(Detrended.of_frame(self.frame.envelope))

    @lazy
    def _picture(self) -> Picture:
        return Picture.of(self.frame)

    @lazy
    def _liver(self) -> Liver:
        return Liver(self._picture.grey)

    @lazy
    def liver(self) -> Array:
        """The liver with its masses and vessels. In raw echo, shadows are no part of it."""
        inside = self._picture.on_frame(self._liver.chance) > 0.5
        return inside if self.is_bmode else inside & (self.mimics != Reason.SHADOW) & self._heard

    @property
    def _heard(self) -> Array:
        no_echo = self.frame.envelope.no_echo
        return np.ones(self.frame.geometry.shape, bool) if no_echo is None else ~no_echo

    @lazy
    def mimics(self) -> Array:
        """Each sample's `Reason`, or 0."""
        return self.search.speckle.cells.blocks.repeat(self.search.mimics)

    def regions(self) -> list[Region]:
        """What the speckle shows, in any organ."""
        return [
            self.search.on_frame(region) for region in (*self.search.regions, *self.search.faint)
        ]

    def liver_regions(self) -> list[Region]:
        """The masses of the liver."""
        masses = [
            replace(m, chance=self._picture.on_frame(m.chance)) for m in self._liver.regions()
        ]
        if self.is_bmode:
            return masses
        regions = map(self.search.on_frame, self.search.regions)
        found = [self._in_liver(region, masses) for region in regions if region.inside.any()]
        for mass in masses:
            is_new = not any(_overlap(mass, region) for region in found if region.reason is None)
            if is_new and mass.score >= _UNSUPPORTED_SCORE and not self._is_mimic(mass):
                found.append(mass)
        return found

    def _is_mimic(self, region: Region) -> bool:
        return bool((self.mimics[region.inside] > 0).mean() > 0.5)

    def _in_liver(self, region: Region, masses: list[Region]) -> Region:
        # The liver networks may take a very dark mass for fluid, and draw the liver round it.
        inside = region.inside
        rim = grown(inside, np.floor_divide(inside.shape, _RIM_DIVISOR)) & ~inside
        if max(self.liver[part].mean() for part in (inside, rim) if part.any()) < _MOSTLY_IN_LIVER:
            return replace(region, reason=Reason.OUTSIDE_THE_LIVER)
        # Two doubts that fall on the same place make a candidate.
        for mass in masses:
            if region.reason and mass.score > 0.5 and _overlap(mass, region):
                return Region(region.chance, mass.score)
        return region

    def pointed(self, hints: Hints) -> Region:
        """The outline at a user's hints. Plain tissue gets one too, so it has no score."""
        if self.is_bmode:
            whole = Picture.of(self.frame, whole=True)
            found = outline(whole.grey, hints.moved(whole.place), max(self._picture.grey.shape))
            chance = whole.on_frame(found)
            if len(hints.within) == 1 and not len(hints.outside):
                chance = self._with_liver_mass(found[self._picture.area], chance)
        else:
            found = self.search.pointed(hints.moved(self.search.place))
            chance = self.search.on_frame(Region(found, 1)).chance
        return Region(hints.kept_to(chance), math.nan)

    def _with_liver_mass(self, in_picture: Array, chance: Array) -> Array:
        """Averaged with the liver networks' outline of the same mass. They see the whole organ."""
        mass = self._liver.mass_like(in_picture > 0.5)
        return chance if mass is None else (chance + widened(self._picture.on_frame(mass))) / 2


def _overlap(first: Region, second: Region) -> bool:
    """Whether they share half of the smaller."""
    both = np.count_nonzero(first.inside & second.inside)
    return bool(2 * both > min(np.count_nonzero(region.inside) for region in (first, second)))
