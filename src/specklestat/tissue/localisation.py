"""Outlining candidate lesions."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage, special

from specklestat.compiled import Array
from specklestat.errors import InputError, shape_text
from specklestat.maps.adaptive import Pooled, maps_on_frame, pooled_gap
from specklestat.maps.cells import Cells, Detrended
from specklestat.signal.analysis import Analysis, Envelopes, Fields, checked_mask, mask_at
from specklestat.signal.frame import Frame
from specklestat.tissue.candidates import candidates
from specklestat.tissue.mimics import evidence, mimic
from specklestat.tissue.outlines import Outline, fitted_outline

# The evidence that a region needs. Pointing at it removes the search, and so most of the chance.
_NEEDED, _NEEDED_AT_A_SEED = 10.0, 4.0
_SEED_RADII = (6, 12)  # blocks


def locate(
    envelope: Any,
    *,
    search: Any = None,
    seed: tuple[float, float] | None = None,
    cell: Any = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Outline regions that differ from the tissue round them in m, in brightness, or in both.

    They are candidates for a reader's attention, never diagnoses.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`.
    search : array_like, optional
        Report only regions that lie mostly where this is non-zero.
    seed : (sample, line), optional
        Report only the region at this point, counted from 0.

    Returns
    -------
    xarray.Dataset
        `labels` (0 is background; a region keeps its number through a stack of slices),
        `probability`, and the adaptive map's variables. `lesion_table` describes the regions.

    Notes
    -----
    Regions that are anechoic, thin, elongated, open to the frame's border or dark down to its
    bottom are taken for vessels, reflectors, the abdominal wall and shadows, and left out.
    """
    frames = Envelopes.of(envelope, cell=cell, exclude=exclude)
    return frames.analysed(locate_analysis(frames, search, seed))


def locate_analysis(frames: Envelopes, search: Any = None, seed: Any = None) -> Analysis:
    """The checked options of `locate`, as an analysis of these frames, taken in order."""
    settings = {"model": "nakagami", "method": "adaptive", "search": search is not None}
    return Analysis(_Locator(frames, search, seed), settings | {"seed": seed}, in_order=True)


class _Locator:
    """Analyses the frames of a scan in order, linking each one's regions to the last one's."""

    def __init__(self, frames: Envelopes, search: Any, seed: Any) -> None:
        if frames.geometry.name == "ivus":
            raise InputError("Lesions are located in linear and convex scans. For IVUS, use ivus.")
        shape = frames.values.shape
        self.search = None if search is None else checked_mask(search, shape) != 0
        self.seed = None if seed is None else _checked_seed(seed, frames.geometry.shape)
        self.previous, self.count = np.zeros(frames.geometry.shape, np.uint16), 0

    def __call__(self, frame: Frame) -> Fields:
        """The fields of the next frame."""
        speckle = Detrended.of(Cells.of(frame))
        pooled, cells = pooled_gap(speckle), speckle.cells
        labels, probability = np.zeros(frame.shape, np.uint16), np.zeros(frame.shape, np.float32)
        everywhere = replace(frame, amplitude=np.ones(frame.shape, np.float32))
        for outline, belief in self._outlines(frame, speckle, pooled):
            on_blocks = np.zeros(cells.count.shape, np.float32)
            on_blocks[outline.box] = outline.probability
            chance = cells.blocks.interpolate(on_blocks[None], everywhere)[0]
            inside = (chance > 0.5) & (labels == 0)
            if self._is_wanted(inside, frame):
                np.maximum(probability, chance * belief, out=probability)
                if belief > 0.5:
                    labels[inside] = self._number(inside)
        self.previous = labels
        m, omega, error = maps_on_frame(frame, speckle, pooled)
        probability[np.isnan(m) & (labels == 0)] = np.nan
        maps = {"m": m, "omega": frame.rescaled(omega, 2), "m_se": error}
        return {"labels": labels, "probability": probability, **maps}

    def _outlines(
        self, frame: Frame, speckle: Detrended, pooled: Pooled
    ) -> list[tuple[Outline, float]]:
        """Outlines that are no mimics, each with the belief that it is real."""
        blocks = speckle.cells.blocks
        present = speckle.cells.count > 0.3 * blocks.areas
        if not present.any():
            return []
        aspect = None
        if frame.geometry.proportioned:
            width = frame.geometry.line_spacings()[blocks.middle_rows] * blocks.size[1]
            aspect = width / ((frame.geometry.spacing or 1.0) * blocks.size[0])
        needed = _NEEDED if self.seed is None else _NEEDED_AT_A_SEED

        def belief(outline: Outline, taken: Array) -> float:
            support = evidence(outline, present & ~taken, pooled.excess) - needed
            if support < -6 or mimic(outline, speckle, present, taken, pooled, aspect):
                return 0.0
            return float(special.expit(support / 2))

        owner, found = np.zeros(present.shape, int), []
        for start in (*candidates(pooled.log_gap, speckle.cartoon, present), *self._discs(speckle)):
            taken = owner > 0
            outline = taken[start].mean() < 0.3 and fitted_outline(speckle, start & ~taken, ~taken)
            if outline and taken[outline.box][outline.inside].mean() < 0.3:
                found.append(outline)
                if belief(outline, taken) > 0.5:
                    owner[outline.box][outline.inside & ~taken[outline.box]] = len(found)
        # Judged again now that all are known, since two lesions spoil each other's surroundings.
        judged = []
        for number, outline in enumerate(found, 1):
            others = (owner > 0) & (owner != number)
            if others[outline.box][outline.inside].mean() < 0.3 and (
                sure := belief(outline, others)
            ):
                judged.append((outline, sure))
                if sure > 0.5:
                    owner[outline.box][outline.inside & ~others[outline.box]] = number
        return judged

    def _discs(self, speckle: Detrended) -> list[Array]:
        if self.seed is None:
            return []
        cells = speckle.cells
        away = np.ones(cells.blocks.shape, bool)
        away[cells.blocks.owners[0][self.seed[0]], cells.blocks.owners[1][self.seed[1]]] = False
        distance = ndimage.distance_transform_edt(away)
        return [distance <= radius for radius in _SEED_RADII]

    def _is_wanted(self, inside: Array, frame: Frame) -> bool:
        if not inside.any() or (self.seed is not None and not inside[self.seed]):
            return False
        return self.search is None or mask_at(self.search, frame.position)[inside].mean() > 0.5

    def _number(self, inside: Array) -> int:
        """The number of the last slice's region that this one overlaps most, or a new one."""
        overlap = np.bincount(self.previous[inside], minlength=2)[1:]
        number = 1 + int(overlap.argmax())
        if overlap.max() > 0.25 * min(inside.sum(), np.count_nonzero(self.previous == number)):
            return number
        self.count += 1
        return self.count


def _checked_seed(seed: Any, shape: tuple[int, int]) -> tuple[int, int]:
    point = np.asarray(seed, float)
    if point.shape != (2,) or not np.all((point >= 0) & (np.rint(point) < shape)):
        raise InputError(
            f"`seed=` is a sample and a line within the frame's {shape_text(shape)}; got {seed}."
        )
    return round(point[0]), round(point[1])
