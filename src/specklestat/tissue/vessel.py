"""Probability maps of an IVUS frame, its contours, and what lies between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from specklestat.compiled import Array
from specklestat.errors import InputError, check_option
from specklestat.mixtures.binning import binned
from specklestat.mixtures.em import FAMILIES, fit_mixture
from specklestat.signal import ivus
from specklestat.signal.analysis import Analysis, Envelopes, Fields, checked_mask, mask_at
from specklestat.signal.frame import Frame
from specklestat.tissue import contours
from specklestat.tissue.plaque_model import PlaqueModel
from specklestat.tissue.polar import LIPIDIC, LUMEN, TISSUES, Polar

COMPONENTS = 4
_MEDIA = 0.25  # mm


def probability_maps(
    scan: Any,
    model: Any = None,
    *,
    n_components: int = COMPONENTS,
    family: str = "gamma",
    wall: Any = None,
) -> xr.Dataset:
    """Probability maps of polar IVUS, with the lumen's and the wall's contours.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        RF or an envelope, laid out ([frame,] radius, angle).
    model : PlaqueClassifier, optional
        Without one, each frame gets a mixture of `n_components` of `family`.
    wall : array_like, optional
        A mask that is non-zero inside the vessel's wall. Without it the wall is estimated.

    Returns
    -------
    xarray.Dataset
        On the scan's grid. Without a model, `component_1` (darkest) onwards, which are bands of
        brightness and not tissues, and their parameters. With one, a map for each tissue, `shadow`,
        and `labels` inside the wall. `lumen_radius` and `wall_radius` are in mm, or in samples
        without `fs`; a wall that shows on under half of the lines is NaN.
    """
    frames, analysis = vessel_analysis(scan, model, n_components, family, wall)
    return frames.analysed(analysis)


def vessel_analysis(
    scan: Any,
    model: Any = None,
    components: int = COMPONENTS,
    family: str = "gamma",
    wall: Any = None,
) -> tuple[Envelopes, Analysis]:
    """The envelopes that `probability_maps` uses, and its analysis of one of them."""
    check_option("family", family, FAMILIES)
    if components < 2:
        raise InputError(f"`components=` must be at least 2; got {components}.")
    model = getattr(model, "model_", model)
    frames, kind = _frames_of(scan)
    inside = None if wall is None else checked_mask(wall, frames.values.shape) != 0
    settings: Fields = {"wall": "estimated" if wall is None else "given"}
    if model is None:
        settings |= {"model": f"{family} mixture", "components": components}
    else:
        settings |= {"model": "plaque classifier", "trained_on_simulation": model.simulated}
    return frames, Analysis(_Vessel(model, kind, components, family, inside), settings)


def _frames_of(scan: Any) -> tuple[Envelopes, str]:
    scan = ivus.as_ivus(scan)
    return Envelopes.of(ivus.polar_envelope(scan)), scan.attrs["kind"]


def _checked_polar(frame: Frame, model: PlaqueModel, kind: str) -> Polar:
    polar = Polar.of(frame, model.factor)
    model.require_like(polar, kind)
    return polar


def classified(scan: Any, model: PlaqueModel, *, probabilities: bool) -> xr.Dataset:
    """A model's labels, and perhaps its probabilities, everywhere in the frame."""
    frames, kind = _frames_of(scan)

    def classify(frame: Frame) -> Fields:
        polar = _checked_polar(frame, model, kind)
        labels, maps, _ = model.classified(polar)
        fields = _by_tissue(model, polar.fine(maps)) if probabilities else {}
        return fields | {"labels": polar.fine(labels)}

    return frames.analysed(Analysis(classify, {"model": "plaque classifier"}))


def _by_tissue(model: PlaqueModel, maps: Array) -> Fields:
    return {TISSUES[label]: each for label, each in zip(model.classes, maps, strict=True)}


@dataclass(frozen=True)
class _Vessel:
    model: PlaqueModel | None
    kind: str
    components: int
    family: str
    wall: Array | None

    def __call__(self, frame: Frame) -> Fields:
        model = self.model
        polar = Polar.of(frame) if model is None else _checked_polar(frame, model, self.kind)
        if model is None or LUMEN not in model.classes:
            fields, blood = self._unsupervised(polar)
        if model is not None:
            labels, maps, shadow = model.classified(polar)
            fields = _by_tissue(model, polar.fine(maps)) | {"shadow": polar.fine(shadow)}
            if LUMEN in model.classes:
                blood = np.where(shadow, 0, maps[0])
        lumen = contours.lumen_rows(polar, blood)
        if self.wall is None:
            wall = contours.wall_rows(polar, lumen)
        else:
            wall = _outermost(mask_at(self.wall, frame.position)) / polar.factor
            lumen = np.minimum(lumen, wall)
        if model is not None:
            fields["labels"] = polar.fine(_within(polar, labels, maps, model, lumen, wall))
        return fields | {"lumen_radius": polar.radii(lumen), "wall_radius": polar.radii(wall)}

    def _unsupervised(self, polar: Polar) -> tuple[Fields, Array]:
        mixture = fit_mixture(binned(polar.amplitude), FAMILIES[self.family], self.components, 1e-8)
        maps = mixture.probability_maps(polar.amplitude)
        fields: Fields = {}
        scales = mixture.scales * polar.frame.scale**mixture.family.power
        for k, parts in enumerate(
            zip(polar.fine(maps), mixture.weights, mixture.shapes, scales, strict=True), 1
        ):
            fields |= {
                f"{name}_{k}": part
                for name, part in zip(("component", "weight", "shape", "scale"), parts, strict=True)
            }
        return fields, contours.blood_probability(polar, mixture, maps)


def _outermost(inside: Array) -> Array:
    if not inside.any(axis=0).all():
        raise InputError("The wall's mask must surround the catheter, on every line of the frame.")
    return len(inside) - np.argmax(inside[::-1], axis=0)


def _within(
    polar: Polar, labels: Array, maps: Array, model: PlaqueModel, lumen: Array, wall: Array
) -> Array:
    """Lumen inside its contour, plaque from there to the wall, and nothing else.

    The media is as dark as lipid, so darkness just inside the wall is left indeterminate.
    """
    rows = np.arange(len(labels))[:, None] + 0.5
    kinds = [at for at, label in enumerate(model.classes) if label != LUMEN]
    likeliest = np.array(model.classes)[kinds][np.nan_to_num(maps[kinds]).argmax(axis=0)]
    plaque = likeliest * (labels > 0)  # by the calibrated probabilities, or rare tissue would swell
    spacing = polar.frame.geometry.spacing
    media = _MEDIA / (spacing * polar.factor) if spacing else len(labels) / 16
    plaque[(plaque == LIPIDIC) & (rows > wall - media)] = 0
    return np.select([rows < polar.rings, rows < lumen, rows < wall], [0, LUMEN, plaque]).astype(
        np.uint8
    )


def plaques(labels: Array, wraps: bool, fewest: int = 1) -> Iterator[tuple[int, Array]]:
    """The label and the samples of each connected plaque. One may lie across the seam."""
    for label in list(TISSUES)[1:]:
        parts = ndimage.label(labels == label)[0]
        while (
            wraps
            and (
                apart := np.flatnonzero(
                    (parts[:, 0] != parts[:, -1]) & (parts[:, 0] * parts[:, -1] > 0)
                )
            ).size
        ):
            parts[parts == parts[apart[0], -1]] = parts[apart[0], 0]
        for number in 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= fewest):
            yield label, parts == number
