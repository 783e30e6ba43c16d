"""`locate`, which finds and segments candidate lesions in every frame of a scan."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair, PathLike
from specklestat.core.errors import InputError
from specklestat.core.settings import setting
from specklestat.engine.analysis import OUTLINE, PROBABILITY, Analysis, Fields, Output, Pass
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.candidates import Reason, Region, RegionLabeller
from specklestat.lesions.examination import Examination
from specklestat.lesions.networks import load_network
from specklestat.lesions.organs import choose_organ, load_shipped_organs
from specklestat.lesions.prompts import OPTIONS, FramePoints, Prompts, format_prompts, parse_prompts
from specklestat.lesions.subject import CANDIDATES, LIVER, SET_ASIDE
from specklestat.lesions.tracking import LesionTracker
from specklestat.maps.adaptive import interpolate_maps
from specklestat.maps.nakagami import Nakagami
from specklestat.maps.volume import REACH, make_slice_passes, volume_setting
from specklestat.scan.acquisition import is_grey_image
from specklestat.scan.labels import mask_at, validate_mask

_MAPS = ("m", "omega", "m_se")
_REASONS = ", ".join(f"{reason.value} {reason.text}" for reason in Reason)
_ORGAN_MASKS = {
    name: Output(
        f"the {name}, with its masses and vessels", dtype=bool, outline="#ffd23f", layer=LIVER
    )
    for name, organ in load_shipped_organs().items()
    if organ.has_mask
}
ORGAN_CHOICES = "|".join(sorted(load_shipped_organs()))
LESION_SCORE = replace(PROBABILITY, label="score")


def locate(
    envelope: ArrayLike,
    *,
    organ: str | None = None,
    model: PathLike | None = None,
    seed: FramePoints | None = None,
    outside: FramePoints | None = None,
    box: FramePoints | None = None,
    search: ArrayLike | None = None,
    cell: Pair | None = None,
    exclude: bool = True,
    volume: bool = False,
) -> xr.Dataset:
    """Segment an organ's lesions, the lesion at a click, or whatever stands out in raw echo.

    The regions are candidates for a reader's attention, and never diagnoses.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`, and so are `cell` and `exclude`. With `organ`, `model`, `seed` or `box`
        it may also be a B-mode image or cine, with the scanner's text around it.
    organ : {"liver", "breast"}, optional
        Find this organ's lesions. The liver itself is segmented too, and a warning says if the
        scan shows none. With "breast", the image is assumed to show a breast.
    model : path, optional
        Use the folder that `train` wrote, instead of a shipped organ. `organ` takes it too.
    seed : (sample, line), several of them, or a mapping from frame numbers to them, optional
        Segment one lesion, in any organ, that holds these points. They count from 0, and in an
        image they are (row, column). Plain tissue gets an outline too, so an outline is no evidence
        of a lesion and its `score` is NaN. With units, as in "5mm,52mm", these points and those of
        `outside` and `box` are (x, z), as the figures show them.

        Points without a frame apply to every frame. With a frame, as in ``{7: (120, 40)}`` or
        "7:120,40", the lesion is followed through the other frames for as long as it is visible.
        Points on further frames correct it there.
    outside : like `seed`, optional
        Points that the outline must leave out.
    box : (sample, line, sample, line), or a mapping from frame numbers to that, optional
        Two opposite corners of a box that fits the lesion closely, with or without a seed.
    search : array_like, optional
        Report only the regions that lie mostly where this is not zero.
    volume : bool
        The frames are slices of a volume of raw echo. Pooling m across them places outlines better,
        and shows regions that are too faint in one slice.

    Returns
    -------
    xarray.Dataset
        `labels` holds the candidates, which keep their numbers through a stack, and 0 elsewhere.
        `score` is each candidate's score, `probability` is a score for each sample, and `set_aside`
        marks the rejected regions. With ``organ="liver"``, `liver` is the liver with its masses.
        Raw echo also gives the variables of the adaptive map. docs/results.md defines them all, and
        `lesion_table` describes the regions.

    Notes
    -----
    Neural networks find the anatomy in the B-mode image, which for raw echo is made from the
    envelope. In raw echo, another network reads the intensity and the log-moment gap of each
    resolution cell, and sets aside cysts, vessels, shadows and layers. docs/model-card.md gives
    their training data and their accuracy.

    References
    ----------
    Xu and colleagues (2022). Annotated Ultrasound Liver images. doi:10.5281/zenodo.7272660

    Pawłowska and colleagues (2024). BrEaST. doi:10.7937/9WKK-Q141

    Vallez and colleagues (2025). BUS-UCLM. doi:10.17632/7fvgj4jsp7.3

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> found = locate(scan, organ="liver")
    >>> int(found["labels"].max()), bool(found["liver"][900, 150])
    (1, True)
    >>> int(locate(scan, seed=(900, 150))["labels"][900, 150])
    1
    """
    frames = prepare_images(envelope, cell=cell, exclude=exclude)
    prompts = {"seed": seed, "outside": outside, "box": box}
    analysis = LesionDetection.given(
        frames=frames, organ=organ, model=model, search=search, volume=volume, **prompts
    )
    found = frames.analysed(analysis)
    if (name := analysis.organ_mask) and not analysis.prompts and not found[name].any():
        warnings.warn(describe_missing_organ(name), stacklevel=2)
    return found


def describe_missing_organ(name: str) -> str:
    """Tell a user that the scan does not show the organ."""
    return f"No {name} was found, so no mass was looked for. For another organ, give a `seed=`."


@dataclass
class _FrameResult:
    """What was found in one frame. The regions get their labels in a later pass."""

    regions: list[Region]
    fields: Fields
    mimics: Array | None


@dataclass(kw_only=True)
class LesionDetection(Analysis):
    """The settings of `locate`."""

    NAME = "locate"
    OUTPUTS: ClassVar = {
        "labels": Output(
            "candidate region", dtype=np.uint16, outline=OUTLINE, is_main=True, layer=CANDIDATES
        ),
        "probability": Output("score that a sample is in a candidate region", LESION_SCORE),
        "score": Output("score of the candidate region that a sample is in"),
        "set_aside": Output(
            f"why a region is not a candidate: {_REASONS}", dtype=np.uint8, layer=SET_ASIDE
        ),
        **_ORGAN_MASKS,
        **{name: Nakagami.OUTPUTS[name] for name in _MAPS},
    }
    in_order = True
    frames: Frames
    search: Any = None
    organ: str | None = setting(None, "Find this organ's lesions, in B-mode too.", ORGAN_CHOICES)
    model: PathLike | None = setting(None, "Find lesions with a model that you trained.", "DIR")
    seed: FramePoints | None = setting(
        None,
        "Outline the lesion here, or at x,z as in 5mm,52mm. Join several points with ;. To follow "
        "it through a cine, name the frame, as in 7:120,40.",
        "SAMPLE,LINE",
    )
    outside: FramePoints | None = setting(None, "Points that it must leave out.", "SAMPLE,LINE")
    box: FramePoints | None = setting(
        None, "Outline the lesion between these corners.", "SAMPLE,LINE,SAMPLE,LINE"
    )
    volume: bool = volume_setting()

    def __post_init__(self) -> None:
        geometry = self.frames.geometry
        if geometry.name == "ivus":
            raise InputError(
                "Lesions are located in linear and convex scans, and this scan is IVUS.",
                "Use the ivus commands.",
            )
        self.organ_model = choose_organ(self.organ, self.model)
        if self.organ_model and not self.organ_model.is_shipped:
            for network in self.organ_model.networks:  # A corrupt model fails before any frame.
                load_network(self.organ_model, network)
        if self.search is not None:
            self.search = validate_mask(self.search, self.frames.shape) != 0
        given = {name: getattr(self, name) for name in OPTIONS}
        self.prompts = parse_prompts(given, geometry, self.frames.numbers)
        if not (self.uses_cell or self.organ_model or self.prompts):
            raise InputError(
                "This is a log-compressed B-mode image, whose speckle cannot be searched.",
                *(f"Give `organ={name}`." for name in load_shipped_organs()),
                "Give a `model=` that you trained.",
                "Point at the lesion with a `seed=` or a `box=`.",
            )
        if self.volume and not self.uses_cell:
            raise InputError(
                "`volume=True` pools speckle across slices, and a B-mode image has none to pool.",
                "Leave it out, since regions are linked from frame to frame without it.",
            )

    @property
    def uses_cell(self) -> bool:
        return not is_grey_image(self.frames.recipe.acquisition)

    @property
    def is_tracking(self) -> bool:
        """Whether the prompts name their frames, so that the lesion is followed through others."""
        return bool(self.prompts) and None not in self.prompts

    @property
    def is_calibrated(self) -> bool:
        """Whether scores are probabilities, as they are for a shipped organ in B-mode."""
        is_bmode, organ = self.frames.recipe.acquisition.kind == "bmode", self.organ_model
        return bool(is_bmode and organ and organ.postprocessing.calibration and not self.prompts)

    @property
    def organ_mask(self) -> str | None:
        """The name of the variable that holds the organ's own mask, if there is one."""
        return self.organ if self.organ in _ORGAN_MASKS else None

    @property
    def outputs(self) -> Mapping[str, Output]:
        lacking = _ORGAN_MASKS.keys() - {self.organ_mask}
        if not self.uses_cell:
            lacking |= set(_MAPS)
        return {name: output for name, output in self.OUTPUTS.items() if name not in lacking}

    @property
    def recorded(self) -> dict[str, object]:
        own: dict[str, object] = {"organ": None, "search": self.search is not None}
        scores = "calibrated" if self.is_calibrated else "uncalibrated"
        own["scores"] = None if self.prompts else scores
        if self.organ_model and self.organ_model.is_shipped:
            own["organ"] = self.organ
        elif self.organ_model:
            own["trained_model"] = self.organ_model.name
            own["trained_model_sha256"] = self.organ_model.networks[0].sha256
        if self.volume:
            own["volume"] = True
        maps = {"model": "nakagami", "method": "adaptive"} if self.uses_cell else {}
        return {**maps, **own, **(format_prompts(self.prompts) if self.prompts else {"seed": None})}

    @property
    def reach(self) -> int:
        return REACH if self.volume else 0

    def get_prompts(self, frame: Frame) -> Prompts | None:
        """Get the prompts that the user gave for one frame."""
        return self.prompts.get(frame.number if self.is_tracking else None)

    def passes(self) -> Sequence[Pass]:
        """Examine the frames in parallel, and then number their regions in order."""
        labeller = RegionLabeller(self.frames.geometry.shape, is_one_lesion=self.is_tracking)
        tracker = self._track() if self.is_tracking else None

        def examine(frame: Frame) -> None:
            try:
                frame.notes[_FrameResult] = self._examine(frame, tracker)
            except InputError as error:
                frame.notes[InputError] = error

        def label(frame: Frame) -> None:
            if result := frame.notes.get(_FrameResult):
                result.fields |= labeller.label_frame(result.regions)

        first = make_slice_passes() if self.volume else ()
        return [*first, Pass(examine, self.reach), Pass(label, in_order=True)]

    def run(self, frame: Frame) -> Fields:
        if InputError in frame.notes:
            raise frame.notes.pop(InputError)
        result = frame.notes.pop(_FrameResult)
        fields, mimics = result.fields, result.mimics
        is_labelled, rejected = fields["labels"] > 0, fields["set_aside"]
        if mimics is not None:
            fields["set_aside"] = np.where(rejected, rejected, mimics)
        fields["set_aside"][is_labelled] = 0
        if self.organ_mask and not self.prompts:
            fields[self.organ_mask] |= is_labelled
        if self.uses_cell:
            fields["probability"][np.isnan(fields["m"]) & ~is_labelled] = np.nan
        return fields

    def _track(self) -> LesionTracker:
        numbers = enumerate(self.frames.numbers)
        keyframes = {at: self.prompts[number] for at, number in numbers if number in self.prompts}
        tracker = LesionTracker(self.frames, keyframes, self.organ_model)
        tracker.track()
        return tracker

    def _examine(self, frame: Frame, tracker: LesionTracker | None) -> _FrameResult:
        examination, mimics = Examination(frame, self.organ_model, self.volume), None
        if tracker:
            regions = tracker.get_regions(frame.position)
        elif self.prompts:
            regions = [examination.segment_prompts(self.prompts[None])]
        else:
            regions = examination.find_regions()
            mimics = examination.mimics if examination.searches_speckle else None
        fields: Fields = {self.organ_mask: examination.organ_mask} if self.organ_mask else {}
        if self.uses_cell:
            search = examination.search
            maps = interpolate_maps(
                frame.envelope, search.speckle, search.pooled, frame.destinations
            )
            fields |= maps
        return _FrameResult([r for r in regions if self._is_wanted(r, frame)], fields, mimics)

    def _is_wanted(self, region: Region, frame: Frame) -> bool:
        if not (inside := region.inside).any():
            return False
        return self.search is None or mask_at(self.search, frame.position)[inside].mean() > 0.5
