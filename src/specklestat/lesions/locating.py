"""Outlining candidate lesions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import setting
from specklestat.engine.analysis import OUTLINE, PROBABILITY, Analysis, Fields, Output, Pass
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.lesions.examining import Examination
from specklestat.lesions.findings import Reason, Region
from specklestat.lesions.hints import Hints, Points
from specklestat.lesions.picture import picture_frames
from specklestat.lesions.subject import CANDIDATES, LIVER, SET_ASIDE
from specklestat.maps.adaptive import maps_on_frame
from specklestat.maps.nakagami import Nakagami
from specklestat.maps.volume import REACH, slice_passes, volume_setting
from specklestat.scan.acquisition import is_picture
from specklestat.scan.labels import checked_mask, mask_at
from specklestat.scan.points import in_samples

ORGANS = ("liver",)
NO_LIVER = "No liver was found, so no mass was looked for. For another organ, give a `seed=`."
_LINKING_OVERLAP = 0.25  # of the smaller of two regions in consecutive frames
_POINTS = ("seed", "outside", "box")
_MAPS = ("m", "omega", "m_se")
_REASONS = ", ".join(f"{reason.value} {reason.text}" for reason in Reason)


def locate(
    envelope: ArrayLike,
    *,
    organ: str | None = None,
    seed: Points | None = None,
    outside: Points | None = None,
    box: Points | None = None,
    search: ArrayLike | None = None,
    cell: Pair | None = None,
    exclude: bool = True,
    volume: bool = False,
) -> xr.Dataset:
    """Outline a liver and its masses, the lesion at a click, or whatever stands out in raw echo.

    Regions are candidates for a reader's attention, never diagnoses.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`. With `organ`, `seed` or `box` it may also
        be a B-mode picture or cine, with the scanner's text round it.
    organ : {"liver"}, optional
        Find this organ, and report only what lies in it. A warning says if it is not there.
    seed : (sample, line) or several of them, optional
        Outline one lesion, of any organ, that holds these points. They count from 0; in a
        picture they are (row, column). There is always an outline, even on plain tissue, so it is
        no evidence of a lesion and its `score` is NaN. With units, as in "5mm,52mm", these and
        the next two are (x, z) as the figures show them.
    outside : (sample, line) or several of them, optional
        Points that the outline must leave out.
    box : (sample, line, sample, line), optional
        Two opposite corners of a box that closely holds the lesion, instead of a seed or with one.
    search : array_like, optional
        Report only regions that lie mostly where this is non-zero.
    volume : bool
        The frames are slices of a volume of raw echo. m is pooled across them, which places
        outlines better, and shows regions too faint for one slice.

    Returns
    -------
    xarray.Dataset
        `labels` (0 is background; a region keeps its number through a stack of slices), each
        candidate's `score`, each sample's `probability`, the regions that were `set_aside`, with
        `organ` the `liver` (masses included), and unless the scan is a picture the adaptive
        map's variables. docs/results.md defines them, and `lesion_table` describes the regions.

    Notes
    -----
    Small networks find the anatomy in the B-mode, which for raw echo is made from the envelope.
    In raw echo another network reads the level and the log-moment gap of each resolution cell;
    it sets aside cysts, vessels, shadows and layers. docs/model-card.md gives their training data
    and their scores.

    References
    ----------
    Xu and colleagues (2022). Annotated Ultrasound Liver images. doi:10.5281/zenodo.7272660

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> found = locate(scan, organ="liver")
    >>> int(found["labels"].max()), bool(found["liver"][900, 150])
    (1, True)
    >>> int(locate(scan, seed=(900, 150))["labels"][900, 150])
    1
    """
    frames = picture_frames(envelope, cell=cell, exclude=exclude)
    hints = {"seed": seed, "outside": outside, "box": box}
    how = Locating.given(frames=frames, organ=organ, search=search, volume=volume, **hints)
    found = frames.analysed(how)
    if organ and not how.hints and not found["liver"].any():
        warnings.warn(NO_LIVER, stacklevel=2)
    return found


@dataclass(kw_only=True)
class Locating(Analysis):
    """The settings of `locate`. It links each frame's regions to those of the last."""

    NAME = "locate"
    OUTPUTS: ClassVar = {
        "labels": Output(
            "candidate region", dtype=np.uint16, outline=OUTLINE, is_main=True, layer=CANDIDATES
        ),
        "probability": Output("score that a sample is in a candidate region", PROBABILITY),
        "score": Output("score of the candidate region that a sample is in"),
        "set_aside": Output(
            f"why a region is no candidate: {_REASONS}", dtype=np.uint8, layer=SET_ASIDE
        ),
        "liver": Output(
            "the liver, with its masses and vessels", dtype=bool, outline="#ffd23f", layer=LIVER
        ),
        **{name: Nakagami.OUTPUTS[name] for name in _MAPS},
    }
    in_order = True
    frames: Frames
    search: Any = None
    organ: str | None = setting(None, "Find this organ and its masses, in B-mode too.", "liver")
    seed: Points | None = setting(
        None, "Outline the lesion here, or at x,z as in 5mm,52mm; join several by ;", "SAMPLE,LINE"
    )
    outside: Points | None = setting(None, "Points that it must leave out.", "SAMPLE,LINE")
    box: Points | None = setting(
        None, "Outline the lesion between these corners.", "SAMPLE,LINE,SAMPLE,LINE"
    )
    volume: bool = volume_setting()

    def __post_init__(self) -> None:
        geometry = self.frames.geometry
        if geometry.name == "ivus":
            raise InputError("Lesions are located in linear and convex scans. For IVUS, use ivus.")
        if self.organ is not None:
            check_option("organ", self.organ, ORGANS)
        if self.search is not None:
            self.search = checked_mask(self.search, self.frames.shape) != 0
        seed, outside, box = (in_samples(name, getattr(self, name), geometry) for name in _POINTS)
        self.hints = Hints.checked(seed, outside, box, geometry.shape)
        if not (self.uses_cell or self.organ or self.hints):
            raise InputError(
                "This is a log-compressed B-mode picture, whose speckle cannot be searched. Give "
                "`organ=liver`, or point at the lesion with a `seed=` or a `box=`."
            )
        if self.volume and not self.uses_cell:
            raise InputError(
                "`volume=True` pools speckle across slices, and a B-mode picture has none to pool. "
                "Without it, regions are still linked from frame to frame."
            )
        self.previous, self.count = np.zeros(geometry.shape, np.uint16), 0

    @property
    def uses_cell(self) -> bool:
        return not is_picture(self.frames.recipe.acquisition)

    @property
    def is_calibrated(self) -> bool:
        """Whether scores are chances, as they are for the masses of a liver in B-mode."""
        is_bmode = self.frames.recipe.acquisition.kind == "bmode"
        return is_bmode and self.organ is not None and self.hints is None

    @property
    def outputs(self) -> Mapping[str, Output]:
        lacking = [] if self.organ else ["liver"]
        if not self.uses_cell:
            lacking += _MAPS
        return {name: output for name, output in self.OUTPUTS.items() if name not in lacking}

    @property
    def recorded(self) -> dict[str, object]:
        maps = {"model": "nakagami", "method": "adaptive"} if self.uses_cell else {}
        scores = "calibrated" if self.is_calibrated else "uncalibrated"
        own: dict[str, object] = {"organ": self.organ, "search": self.search is not None}
        own["scores"] = None if self.hints else scores
        if self.volume:
            own["volume"] = True
        return {**maps, **own, **(self.hints.recorded if self.hints else {"seed": None})}

    @property
    def reach(self) -> int:
        return REACH if self.volume else 0

    def passes(self) -> Sequence[Pass]:
        return slice_passes() if self.volume else ()

    def run(self, frame: Frame) -> Fields:
        seen = Examination(frame, self.volume)
        if self.hints:
            regions = [seen.pointed(self.hints)]
        else:
            regions = seen.liver_regions() if self.organ else seen.regions()
        fields = self._painted([each for each in regions if self._is_wanted(each, frame)])
        labels = fields["labels"]
        if not (self.hints or (self.organ and seen.is_bmode)):
            fields["set_aside"] = np.where(fields["set_aside"], fields["set_aside"], seen.mimics)
        fields["set_aside"][labels > 0] = 0
        if self.organ:
            fields["liver"] = seen.liver if self.hints else seen.liver | (labels > 0)
        if self.uses_cell:
            m, omega, error = maps_on_frame(frame.envelope, seen.search.speckle, seen.search.pooled)
            fields["probability"][np.isnan(m) & (labels == 0)] = np.nan
            fields |= {"m": m, "omega": frame.envelope.rescaled(omega, 2), "m_se": error}
        self.previous = labels
        return fields

    def _painted(self, regions: list[Region]) -> Fields:
        shape = self.previous.shape
        labels, set_aside = np.zeros(shape, np.uint16), np.zeros(shape, np.uint8)
        probability, score = np.zeros(shape, np.float32), np.full(shape, np.nan, np.float32)
        for region in regions:
            belief = 1 if self.hints else region.score
            np.maximum(probability, region.chance * belief, out=probability)
            if region.reason:
                set_aside[region.inside] = region.reason
                continue
            inside = region.inside & (labels == 0)
            if 2 * np.count_nonzero(inside) > np.count_nonzero(region.inside):
                labels[inside], score[inside] = self._number(inside), region.score
        return {
            "labels": labels,
            "probability": probability,
            "score": score,
            "set_aside": set_aside,
        }

    def _is_wanted(self, region: Region, frame: Frame) -> bool:
        if not (inside := region.inside).any():
            return False
        return self.search is None or mask_at(self.search, frame.position)[inside].mean() > 0.5

    def _number(self, inside: Array) -> int:
        """The number of the last slice's region that this one overlaps most, or a new one."""
        overlap = np.bincount(self.previous[inside], minlength=2)[1:]
        number = 1 + int(overlap.argmax())
        smaller = min(np.count_nonzero(inside), np.count_nonzero(self.previous == number))
        if overlap.max() > _LINKING_OVERLAP * smaller:
            return number
        self.count += 1
        return self.count
