"""Probability maps of IVUS frames, from a mixture or from a trained plaque classifier."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError, check_option
from specklestat.core.settings import Settings, setting
from specklestat.engine.analysis import PROBABILITY, Analysis, Fields, Output, scalar_output
from specklestat.engine.frame import Frame
from specklestat.ivus.model import PlaqueModel, measure_acquisition
from specklestat.ivus.polar import LIPIDIC, LUMEN, TISSUES, Polar
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.review import Review
from specklestat.ivus.review_files import ContourSource, ReviewSource
from specklestat.ivus.segmentation import build_review
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.em import FAMILIES, fit_mixture

if TYPE_CHECKING:
    from specklestat.ivus.classifier import PlaqueClassifier

COMPONENTS = 4
_LABELS = {"labels": Output("tissue: 1 lumen, 2 lipidic, 3 fibrotic, 4 calcified", dtype=np.uint8)}
_PARAMETERS = ("weight", "shape", "scale")
_MEDIA_THICKNESS = 0.25  # mm
_USUAL_FIELD_RADIUS = 4.0  # mm; this is assumed for a scan without a scale


def probability_maps(
    scan: ArrayLike,
    model: "PlaqueClassifier | PlaqueModel | None" = None,
    *,
    n_components: int = COMPONENTS,
    family: str = "gamma",
    review: ReviewSource | None = None,
    lumen: ContourSource | None = None,
    wall: ContourSource | None = None,
    stent: ContourSource | None = None,
    gate: bool = True,
) -> xr.Dataset:
    """Compute probability maps of IVUS, together with the contours of the lumen and the wall.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        Polar RF or an envelope, laid out ([frame,] radius, angle), or B-mode.
    model : PlaqueClassifier, optional
        Without one, each frame gets a mixture of `n_components` of `family`.
    review, lumen, wall, stent, gate : optional
        As for `contours`.

    Returns
    -------
    xarray.Dataset
        On the scan's grid. Without a model, `component_1` (darkest) onwards, which are bands of
        brightness and not tissues, and for raw echo their parameters. With one, a map for each
        tissue, `shadow`, and `labels` inside the wall. It also holds the radii of `contours`.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Vegas-Sanchez-Ferrero et al. (2014). Gamma mixture classifier for plaque detection in
    intravascular ultrasonic images. IEEE Trans Ultrason Ferroelectr Freq Control 61:44-61.
    doi:10.1109/TUFFC.2014.6689775

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> maps = probability_maps(scan)
    >>> bool(abs(maps.lumen_radius - truth.lumen_radius).mean() < 0.1)
    True
    """
    pullback = Pullback.of(scan)
    trained = getattr(model, "model_", model)
    if not (trained is None or isinstance(trained, PlaqueModel)):
        raise InputError(
            f"The model must be a trained PlaqueClassifier; got {model!r}.",
            "Call its `fit` first.",
            "Open a saved one with `PlaqueClassifier.load`.",
        )
    mixture = MixtureSettings.given(components=n_components, family=family)
    found = build_review(pullback, review=review, lumen=lumen, wall=wall, stent=stent, gate=gate)
    return pullback.frames.analysed(create_map_analysis(pullback, found, trained, mixture))


@dataclass(kw_only=True)
class MixtureSettings(Settings):
    """The mixture that is fitted to each frame when there is no classifier."""

    family: str = setting("gamma", "gamma, nakagami or rayleigh.", "NAME")
    components: int = setting(COMPONENTS, "Components of each mixture.", "N", int)

    def __post_init__(self) -> None:
        check_option("family", self.family, FAMILIES)
        if self.components < 2:
            raise InputError(f"`components=` must be at least 2; got {self.components}.")


def create_map_analysis(
    pullback: Pullback,
    review: Review,
    model: PlaqueModel | None = None,
    mixture: MixtureSettings | None = None,
) -> "MixtureMaps | TissueMaps":
    """Create the analysis behind `probability_maps`."""
    if model is None:
        return MixtureMaps(pullback=pullback, review=review, mixture=mixture or MixtureSettings())
    return TissueMaps(pullback=pullback, review=review, model=model)


@dataclass(kw_only=True)
class MixtureMaps(Analysis):
    """The posterior probabilities of a mixture that is fitted to each frame, and its contours."""

    NAME = "ivus"
    pullback: Pullback
    review: Review
    mixture: MixtureSettings

    @property
    def outputs(self) -> Mapping[str, Output]:
        outputs = {}
        for k in range(1, self.mixture.components + 1):
            outputs[f"component_{k}"] = Output(f"component {k}", PROBABILITY)
            if self.pullback.is_raw:  # The parameters of B-mode would describe its console.
                outputs |= {f"{n}_{k}": scalar_output(f"{n} of component {k}") for n in _PARAMETERS}
        return {**outputs, **self.review.outputs}

    @property
    def recorded(self) -> dict[str, object]:
        how = {"model": f"{self.mixture.family} mixture", "components": self.mixture.components}
        return self.review.recorded | how

    def run(self, frame: Frame) -> Fields:
        polar, family = self.pullback.polar(frame), FAMILIES[self.mixture.family]
        mixture = fit_mixture(bin_amplitudes(polar.amplitude), family, self.mixture.components)
        maps = polar.to_frame_grid(mixture.probability_maps(polar.amplitude))
        scales = mixture.scales * polar.frame.scale**family.power
        fields, outputs = self.review.fields(frame.position), self.outputs
        for k, parts in enumerate(zip(maps, mixture.weights, mixture.shapes, scales, strict=True)):
            for name, part in zip(("component", *_PARAMETERS), parts, strict=True):
                fields[f"{name}_{k + 1}"] = part
        return {name: fields[name] for name in outputs}


@dataclass(kw_only=True)
class PlaqueLabels(Analysis):
    """A model's labels, and optionally its probabilities, over the whole frame."""

    NAME = "ivus"
    pullback: Pullback
    model: PlaqueModel
    probabilities: bool = True

    def __post_init__(self) -> None:
        kind = self.pullback.frames.recipe.acquisition.kind
        self.model.require_similar_acquisition(measure_acquisition(self.pullback), kind)

    @property
    def outputs(self) -> Mapping[str, Output]:
        classes = self.model.classes if self.probabilities else []
        return {TISSUES[label]: Output(TISSUES[label], PROBABILITY) for label in classes} | _LABELS

    @property
    def recorded(self) -> dict[str, object]:
        return {"model": "plaque classifier", "trained_on_simulation": self.model.simulated}

    def run(self, frame: Frame) -> Fields:
        polar = self.pullback.polar(frame, self.model.factor)
        labels, maps, _ = self.model.classify(polar)
        return self._name_maps(polar, maps) | {"labels": polar.to_frame_grid(labels)}

    def _name_maps(self, polar: Polar, maps: Array) -> Fields:
        names = [TISSUES[label] for label in self.model.classes]
        return (
            dict(zip(names, polar.to_frame_grid(maps), strict=True)) if self.probabilities else {}
        )


@dataclass(kw_only=True)
class TissueMaps(PlaqueLabels):
    """A model's classes between the lumen and the wall, with lumen inside and 0 outside."""

    review: Review

    @property
    def outputs(self) -> Mapping[str, Output]:
        shadow = {"shadow": Output("shadow behind calcium", dtype=bool)}
        return {**super().outputs, **shadow, **self.review.outputs}

    @property
    def recorded(self) -> dict[str, object]:
        return self.review.recorded | super().recorded

    def run(self, frame: Frame) -> Fields:
        if reason := self.review.reasons[frame.position]:
            raise NoDataError(reason)
        polar = self.pullback.polar(frame, self.model.factor)
        labels, maps, shadow = self.model.classify(polar)
        kinds = [at for at, label in enumerate(self.model.classes) if label != LUMEN]
        # Use the calibrated probabilities, because equal priors would inflate rare tissues.
        likeliest = np.array(self.model.classes, np.uint8)[kinds][maps[kinds].argmax(axis=0)]
        labels = self._confine_to_wall(
            polar.to_frame_grid(likeliest * (labels > 0)), frame.position
        )
        fields = self._name_maps(polar, maps) | {
            "labels": labels,
            "shadow": polar.to_frame_grid(shadow),
        }
        return fields | self.review.fields(frame.position)

    def _confine_to_wall(self, plaque: Array, position: int) -> Array:
        """Dark tissue just inside the wall stays indeterminate, as the media resembles lipid."""
        view, (lumen, wall, _) = self.review.view, self.review.radii[position]
        millimetre = 1 if view.geometry.calibrated else view.reach / _USUAL_FIELD_RADIUS
        media = _MEDIA_THICKNESS * millimetre
        kept = view.inside(wall) & ((plaque != LIPIDIC) | view.inside(wall - media))
        return np.where(view.inside(lumen), np.uint8(LUMEN), plaque * kept)


def find_plaques(labels: Array, wraps: bool, min_samples: int = 1) -> Iterator[tuple[int, Array]]:
    """Yield the label and the mask of each connected plaque, which may cross the last line."""
    for label in list(TISSUES)[1:]:
        parts = ndimage.label(labels == label)[0]
        if wraps:
            _join_across_seam(parts)
        for part in 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= min_samples):
            yield label, parts == part


def _join_across_seam(parts: Array) -> None:
    for row in np.flatnonzero((parts[:, 0] > 0) & (parts[:, -1] > 0)):
        if parts[row, -1] != parts[row, 0]:
            parts[parts == parts[row, -1]] = parts[row, 0]
