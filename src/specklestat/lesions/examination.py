"""The examination of one frame, which combines what its B-mode image and its raw echo show."""

import math
from dataclasses import dataclass, replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.morphology import dilate_by_rectangle
from specklestat.engine.frame import Frame
from specklestat.lesions.bmode import BmodeImage
from specklestat.lesions.candidates import Reason, Region
from specklestat.lesions.echo_search import EchoSearch
from specklestat.lesions.organ_segmentation import OrganSegmentation
from specklestat.lesions.organs import Organ, load_shipped_organs
from specklestat.lesions.prompt_segmentation import PROMPT_ODDS, scale_odds, segment_lesion
from specklestat.lesions.prompts import NO_POINTS, Prompts
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.maps.volume import pool_speckle

_ORGAN_WEIGHT = 0.35  # The share of the organ's networks in the outline at a single click.
_MOSTLY_IN_ORGAN = 0.6
_RIM_DIVISOR = 50  # The rim around a region is a fiftieth of the frame's side.


@dataclass
class Examination:
    """Each step is computed when it is first needed, and kept. Results are on the frame's grid."""

    frame: Frame
    organ: Organ | None = None
    volume: bool = False  # The frame is a slice that has been through `slice_passes`.

    @property
    def is_bmode(self) -> bool:
        """Whether the frame came as grey levels, even if their compression can be undone."""
        return self.frame.recipe.acquisition.kind == "bmode"

    @lazy
    def search(self) -> EchoSearch:
        """The search of the frame's speckle."""
        if self.volume:
            return EchoSearch(*pool_speckle(self.frame, volume=True))
        return EchoSearch(DetrendedSpeckle.of_frame(self.frame.envelope))

    @lazy
    def _image(self) -> BmodeImage:
        return BmodeImage.of(self.frame)

    @lazy
    def _segmentations(self) -> list[OrganSegmentation]:
        """The chosen organ's segmentation, or else one for each shipped organ."""
        organs = [self.organ] if self.organ else load_shipped_organs().values()
        return [OrganSegmentation(organ, self._image.grey) for organ in organs]

    @property
    def _segmentation(self) -> OrganSegmentation:
        assert self.organ
        return self._segmentations[0]

    @lazy
    def organ_mask(self) -> Array:
        """The organ with its masses and vessels. In raw echo, shadows are left out."""
        inside = self._image.to_frame(self._segmentation.organ_probability) > 0.5
        if self.is_bmode:
            return inside
        inside &= self.mimics != Reason.SHADOW
        no_echo = self.frame.envelope.no_echo
        return inside if no_echo is None else inside & ~no_echo

    @lazy
    def mimics(self) -> Array:
        """The `Reason` of each sample that lies in fluid, a shadow or a layer, and 0 elsewhere."""
        return self.search.speckle.cells.blocks.repeat(self.search.mimics)

    @property
    def searches_speckle(self) -> bool:
        """Whether `find_regions` uses the speckle, and not the B-mode image alone."""
        return self.organ is None or (self.organ.has_mask and not self.is_bmode)

    def find_regions(self) -> list[Region]:
        """Find the organ's lesions, or without an organ whatever stands out in the speckle."""
        if self.organ is None:
            return [
                self.search.to_frame(each) for each in (*self.search.regions, *self.search.faint)
            ]
        masses = [
            replace(mass, probability=self._image.to_frame(mass.probability))
            for mass in self._segmentation.list_regions()
        ]
        return self._combine_with_speckle(masses) if self.searches_speckle else masses

    def _combine_with_speckle(self, masses: list[Region]) -> list[Region]:
        regions = map(self.search.to_frame, self.search.regions)
        found = [self._reassess(region, masses) for region in regions if region.inside.any()]
        # The B-mode networks never saw a real mass in raw echo, so their word alone is not enough.
        unsupported = [mass for mass in masses if not any(map(mass.overlaps, found))]
        return found + [
            replace(mass, score=mass.score / 2, reason=Reason.TOO_DOUBTFUL) for mass in unsupported
        ]

    def _reassess(self, region: Region, masses: list[Region]) -> Region:
        """Judge a region of the speckle search by what the B-mode networks found there."""
        # The networks may take a very dark mass for fluid and draw the organ around it.
        inside = region.inside
        rim = dilate_by_rectangle(inside, np.floor_divide(inside.shape, _RIM_DIVISOR)) & ~inside
        in_organ = max(self.organ_mask[part].mean() for part in (inside, rim) if part.any())
        if in_organ < _MOSTLY_IN_ORGAN:
            return replace(region, reason=Reason.OUTSIDE_THE_LIVER)
        # Accept a low-confidence detection in the speckle if a B-mode detection overlaps it.
        for mass in masses:
            if region.reason and mass.score > 0.5 and mass.overlaps(region):
                return Region(region.probability, mass.score)
        return region

    def segment_prompts(self, prompts: Prompts, near: Array | None = None) -> Region:
        """Outline the lesion at a user's prompts. Plain tissue gets an outline too, so none scores.

        `near` holds the corners of the lesion, if they are roughly known from another frame.
        """
        if self.is_bmode:
            probability = self._segment_bmode(prompts, near)
        else:
            on_blocks = self.search.segment_prompts(prompts.transform(self.search.map_points))
            probability = self.search.to_frame(Region(on_blocks, 1)).probability
        return Region(prompts.enforce_on_probability(probability), math.nan)

    def _segment_bmode(self, prompts: Prompts, near: Array | None) -> Array:
        whole = BmodeImage.of(self.frame, whole=True)
        if near is not None:
            near = Prompts(NO_POINTS, NO_POINTS, near).transform(whole.map_points).box
        extent = max(self._image.grey.shape)
        found = segment_lesion(whole.grey, prompts.transform(whole.map_points), extent, near)
        probability = whole.to_frame(found)
        if near is not None or len(prompts.within) > 1 or len(prompts.outside):
            return probability
        # A single click says little, so it is averaged with the networks that see the whole image.
        organ = next((each for each in self._segmentations if each.organ_probability.any()), None)
        mass = organ.match_lesion(found[self._image.area] > 0.5) if organ else None
        if mass is None:
            return probability
        mass = scale_odds(self._image.to_frame(mass), PROMPT_ODDS)
        return probability + _ORGAN_WEIGHT * (mass - probability)
