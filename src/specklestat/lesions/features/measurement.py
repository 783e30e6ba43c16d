"""Measuring all the features of the lesions in one frame."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, Row
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError, shape_text
from specklestat.core.kernels.morphology import (
    fill_holes,
    find_bounding_box,
    keep_largest_component,
)
from specklestat.engine import registry
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.lesions.features.echo_pattern import measure_echo_pattern, measure_posterior_level
from specklestat.lesions.features.morphology import measure_shape, measure_size
from specklestat.lesions.features.patch import EchoImage, LesionOutline, LesionPatch, make_grid
from specklestat.lesions.features.speckle_zones import FrameSpeckle, LesionZones
from specklestat.lesions.features.texture import measure_texture
from specklestat.scan.acquisition import is_grey_image
from specklestat.scan.labels import mask_at
from specklestat.scan.model import DEPTH, LINE

TEXTURE_SPACING = 0.2  # mm; about the wavelength of a breast probe
_FEWEST_SAMPLES_ACROSS = 5  # a smaller lesion has no shape to speak of
_MOST_TEXTURE_PIXELS = 25_000_000
_LEAST_MAIN_PART = 0.99  # of a mask; anything less is no longer a lesion with stray pixels
# Solidity is a ratio of areas, so it alone does not depend on the proportions of the samples.
_WITHOUT_PROPORTIONS = ("solidity",)

_TOO_SMALL = f"The lesion is under {_FEWEST_SAMPLES_ACROSS} samples across, too small to describe."
_TOO_LITTLE_SPECKLE = "The lesion or a zone of it holds too little usable echo for its speckle."
_TOO_LITTLE_TISSUE = "Too little tissue is visible in or around the lesion for some features."
_SEVERAL_PARTS = "The mask has several parts. Axes, shape, margin and echo describe the largest."
_AT_THE_EDGE = "The lesion touches the edge of the image, which may cut it off."


@dataclass(frozen=True)
class LesionFeatures:
    """How the lesions of one scan are measured."""

    texture_spacing: float  # mm
    maps: Mapping[str, Array]  # the user's own, for all frames or for each
    map_makers: Sequence[Callable[[Frame], Fields]]

    @classmethod
    def of(
        cls,
        frames: Frames,
        texture_spacing: float = TEXTURE_SPACING,
        maps: xr.Dataset | None = None,
    ) -> Self:
        """Check the options of `lesion_table` against a scan."""
        check_texture_spacing(texture_spacing)
        own_maps = {
            str(name): _check_map(str(name), values, frames)
            for name, values in ({} if maps is None else maps.data_vars).items()
            if {DEPTH, LINE} <= set(values.dims) and values.dtype.kind == "f"
        }
        return cls(texture_spacing, own_maps, _prepare_tissue_maps(frames))

    def measure(
        self, frame: Frame, labels: Array, scores: Array | None = None, only: int | None = None
    ) -> list[Row]:
        """Return one row for each lesion of a frame, or `only` for the lesion with that label."""
        measurement = _FrameMeasurement(self, EchoImage(frame), FrameSpeckle(frame), labels > 0)
        rows = []
        for label in np.unique(labels[labels > 0 if only is None else labels == only]):
            inside = labels == label
            row: Row = {"frame": frame.number, "candidate": int(label)}
            if scores is not None and (scored := scores[inside & (scores > 0)]).size:
                row["score"] = float(scored.max())
            rows.append(row | measurement.measure(inside))
        return rows


def check_texture_spacing(spacing: float) -> None:
    """Refuse a pixel size that is not a positive number."""
    if not (isinstance(spacing, int | float) and 0 < spacing < math.inf):
        raise InputError(f"`texture_spacing=` must be a positive number of mm; got {spacing!r}.")


@dataclass
class _Findings:
    """The row of one lesion, as it is being filled."""

    row: Row
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _FrameMeasurement:
    """What the lesions of one frame share."""

    settings: LesionFeatures
    image: EchoImage
    speckle: FrameSpeckle
    lesions: Array

    def measure(self, inside: Array) -> Row:
        found = _Findings(measure_size(self.image.frame.geometry, inside))
        steps: tuple[Callable[[Array, _Findings], None], ...] = (
            self._add_appearance,
            self._add_speckle,
        )
        for step in steps:
            try:
                step(inside, found)
            except NoDataError as error:
                found.reasons.append(str(error))
        texts = {"reason": found.reasons, "note": found.notes}
        return found.row | {
            name: " ".join(dict.fromkeys(each)) for name, each in texts.items() if each
        }

    def _add_appearance(self, inside: Array, found: _Findings) -> None:
        """Add the features that a B-mode image shows."""
        box, main = find_bounding_box(inside), np.zeros_like(inside)
        main[box] = keep_largest_component(inside[box])
        if np.count_nonzero(main) < _LEAST_MAIN_PART * np.count_nonzero(inside):
            found.notes.append(_SEVERAL_PARTS)
        if inside[[0, -1]].any() or inside[:, [0, -1]].any():
            found.notes.append(_AT_THE_EDGE)
        if min(main[find_bounding_box(main)].shape) < _FEWEST_SAMPLES_ACROSS:
            raise NoDataError(_TOO_SMALL)
        main = fill_holes(main)
        outline = LesionOutline.of(self.image, main)
        shape = measure_shape(outline)
        if not self.image.frame.geometry.proportioned:
            shape = {name: shape[name] for name in _WITHOUT_PROPORTIONS}
        found.row |= shape
        patch = LesionPatch.of(self.image, outline, main, self.lesions & ~main)
        echo = measure_echo_pattern(patch)
        if not self.image.is_bmode:
            echo["posterior_db"] = measure_posterior_level(patch)
        if np.isnan(list(echo.values())).any():
            found.reasons.append(_TOO_LITTLE_TISSUE)
        found.row |= echo | measure_texture(self._crop_for_texture(inside & main, outline))

    def _crop_for_texture(self, inside: Array, outline: LesionOutline) -> Array:
        """Return the lesion's levels, on pixels of the stated size if the scale is known."""
        if not self.image.frame.geometry.calibrated:
            box = find_bounding_box(
                inside, margin=4
            )  # calipers are recognised by their surroundings
            return np.where(inside[box], self.image.crop_tissue(box), np.nan)
        spacing = self.settings.texture_spacing
        width, height = np.ptp(outline.points.real), np.ptp(outline.points.imag)
        if width * height * (outline.diameter / spacing) ** 2 > _MOST_TEXTURE_PIXELS:
            raise NoDataError(
                f"The lesion is too large for its texture to be measured at {spacing:g} mm.",
                "Check the scan's scale.",
                "Give a larger `texture_spacing=`.",
            )
        pixel = spacing / outline.diameter
        points = outline.place(make_grid(width / 2 + pixel, height / 2 + pixel, pixel))
        levels, mask = self.image.resample(points, spacing, inside, excluded=~inside)
        return np.where(mask, levels, np.nan)

    def _add_speckle(self, inside: Array, found: _Findings) -> None:
        """Add the features that need raw echo, and those of the user's maps."""
        frame = self.image.frame
        has_speckle = not is_grey_image(frame.recipe.acquisition)
        if not (has_speckle or self.settings.maps):
            return
        cell = np.maximum(frame.envelope.cell.size if has_speckle else (1, 1), 1)
        zones = LesionZones.of(inside, self.lesions, cell, self.image.geometry)
        speckle = self.speckle.measure(zones) if has_speckle else {}
        if any(math.isnan(value) for value in speckle.values() if isinstance(value, float)):
            found.reasons.append(_TOO_LITTLE_SPECKLE)
        # A pooled estimate is better than the mean of a map, so it wins where both have one name.
        found.row |= speckle | zones.summarise_maps(self._maps) | speckle

    @lazy
    def _maps(self) -> dict[str, Array]:
        frame = self.image.frame
        maps: dict[str, Array] = {}
        for make_maps in self.settings.map_makers:
            with suppress(NoDataError):
                maps |= make_maps(frame)
        own = self.settings.maps
        return maps | {name: mask_at(values, frame.position) for name, values in own.items()}


def _check_map(name: str, values: xr.DataArray, frames: Frames) -> Array:
    array = values.transpose(..., DEPTH, LINE).values
    if array.shape not in (frames.shape, frames.shape[-2:]):
        raise InputError(
            f"The map {name} is {shape_text(array.shape)}, but the scan is "
            f"{shape_text(frames.shape)}.",
            "Give `maps=` that were made from this scan.",
        )
    return array


def _prepare_tissue_maps(frames: Frames) -> list[Callable[[Frame], Fields]]:
    """Return the maps of other subjects that this scan can give, such as its spectra."""
    makers = []
    if frames.recipe.acquisition.kind != "bmode":
        for prepare in registry.collect("tissue_maps").values():
            with suppress(InputError):  # an envelope has no spectrum, for example
                makers.append(registry.resolve(prepare)(frames))
    return makers
