"""A scan in the viewer, and what can be computed of it. Nothing here touches the window."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, Row, thinned
from specklestat.core.errors import NoDataError
from specklestat.core.settings import Given
from specklestat.despeckling.filters import Despeckling, despeckling_frames
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frames import Frames, frame_fields
from specklestat.engine.runner import Outcome
from specklestat.io.reading import read
from specklestat.ivus.contour_editor import EditedContours
from specklestat.ivus.polar import LUMEN
from specklestat.ivus.vessel import Tissues, probability_maps
from specklestat.lesions.examining import Examination
from specklestat.lesions.locating import Locating
from specklestat.lesions.picture import picture_frames
from specklestat.maps.models import map_analysis
from specklestat.maps.regions.ranking import without_brightness
from specklestat.maps.regions.table import region_rows
from specklestat.report.greys import Greys
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry, frame_thickness
from specklestat.scan.labels import mask_at
from specklestat.scan.model import FRAME, frame_at
from specklestat.scan.units import QUANTITIES
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.sampling import echo_frames, require_echo
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.spectral import spectral_analysis
from specklestat.stats.distances import ks_distance
from specklestat.stats.laws import Law, fit_distribution
from specklestat.toolkit.widgets.grid import Grid
from specklestat.viewer.choices import MIXTURE, SPECTRAL, map_choices

Report = Callable[[str], object]  # is told how far a long computation is
_LAWS = ("rayleigh", "nakagami", "gamma", "homodyned-k")
_MOST_FITTED = 100_000
_NO_PLAQUE = (
    "No wall was found, or no tissue that the model knows lies between it and the lumen. Check "
    "the contours."
)


def given_facts(known: Acquisition) -> Given:
    """What the user said of a scan, as options for reading."""
    names = ("kind", "geometry", *QUANTITIES)
    return {name: getattr(known, name) for name in names if known.origin(name) == Origin.GIVEN}


@dataclass(frozen=True)
class _ReportingFrames(Frames):
    """Frames that say how far an analysis has come."""

    report: Report

    def outcomes(self, analysis: Analysis) -> Iterator[Outcome[Fields]]:
        for outcome in super().outcomes(analysis):
            self.report(f"Working: {outcome.frame.position + 1} of {len(self)} frames are done.")
            yield outcome


def _reporting(frames: Frames, report: Report) -> Frames:
    return _ReportingFrames(frames.values, frames.scan, frames.recipe, frames.facts, report)


@dataclass(frozen=True, eq=False)
class SavedResult:
    """A result that was opened from a file."""

    name: str
    result: xr.Dataset


@dataclass(frozen=True)
class Region:
    """One painted region of one frame."""

    statistics: Row  # its row of `region_statistics`
    amplitudes: Array  # over their local RMS, as `rank_models` fits them
    laws: Mapping[str, Law]  # by their name and KS distance


class OpenScan:
    """Arrays that come in or go out are on the viewer's grid."""

    def __init__(self, scan: xr.DataArray, path: Path | None = None) -> None:
        thickness = float(np.median(frame_thickness(scan))) if scan.ndim == 3 else np.nan
        self.scan, self.path = scan, path
        self.grid = Grid(Geometry.of(scan), thickness if thickness > 0 else None)
        self.name = Acquisition.of(scan).file or "scan"
        self.shape = (*scan.shape[:-2], *self.grid.shape)
        self.contours: EditedContours | None = None  # once they have been found
        self.saved: list[SavedResult] = []
        self.greys = Greys(scan)
        self._frame = lru_cache(4)(lambda position: self._frames[position])
        self._phantom = lru_cache(1)(self._read_phantom)
        self._examination = lru_cache(2)(lambda position: Examination(self._pictures[position]))

    def __deepcopy__(self, _: object) -> "OpenScan":
        return self  # a duplicated layer belongs to the same scan

    @cached_property
    def _frames(self) -> Frames:
        return Frames.of(self.scan)

    @property
    def is_stack(self) -> bool:
        """Whether it has a frame slider."""
        return FRAME in self.scan.dims

    @property
    def is_ivus(self) -> bool:
        """Whether it is polar IVUS, or a picture in which contours were found."""
        return bool(self.contours) or self.grid.geometry.name == "ivus"

    def frame_number(self, position: int) -> int:
        """The number that a frame of the stack has in its recording."""
        return int(self.scan[FRAME][position])

    def bmode(self, position: int) -> Array:
        """One frame in grey levels."""
        return self.grid.picture(self.greys.of_frame(frame_at(self.scan, position).values))

    def blank(self) -> Array:
        """Labels with nothing painted. Frames take memory only once they are painted."""
        return np.zeros(self.shape, np.uint16)

    def maps(self, position: int | None, name: str, options: Given, report: Report) -> xr.Dataset:
        """One of `map_choices` on the scan's own grid, for one frame or else for all."""
        if name == MIXTURE:
            assert position is not None
            return probability_maps(frame_at(self.scan, position))
        if name == SPECTRAL:
            analysis: Analysis = self._spectral(**options)
        else:
            analysis = map_analysis(**map_choices()[name], **options)
        if position is None:
            return _reporting(self._frames, report).analysed(analysis)
        return self._frames.dataset(analysis, frame_fields(analysis, self._frame(position)))

    def despeckled(
        self, position: int | None, method: str, options: Given, report: Report
    ) -> xr.Dataset:
        """What `despeckle` gives for one frame, or else for all."""
        scan = self.scan if position is None else frame_at(self.scan, position)
        frames = _reporting(despeckling_frames(scan), report)
        return frames.analysed(Despeckling.given(method=method, **options)).compute()

    def _spectral(self, phantom: str | None = None, **options: object) -> Analysis:
        settings = SpectralSettings.given(**options)
        require_echo(Acquisition.of(self.scan), "scan")
        return spectral_analysis(
            self._frames, self._phantom(phantom) if phantom else None, settings
        )

    def _read_phantom(self, path: str) -> PhantomSpectra:
        """What the user said of the scan also holds for its phantom."""
        phantom = read(Path(path).expanduser(), **given_facts(Acquisition.of(self.scan)))
        return PhantomSpectra.of(echo_frames(phantom, "phantom"))

    def area(self, inside: Array) -> float:
        """Of a painted region: in square mm, or in samples if the scale is unknown."""
        geometry, counts = self.grid.geometry, self.grid.sampled(inside).sum(axis=1)
        return float(counts @ geometry.sample_areas() if geometry.calibrated else counts.sum())

    def region(self, position: int, inside: Array) -> Region:
        """What ``specklestat map --roi`` would say of a region, and laws fitted to it."""
        frame, inside = self._frame(position), self.grid.sampled(inside)
        rows = region_rows(frame, inside)
        if not rows or "m" not in rows[0]:
            raise NoDataError("The region holds too little usable echo. Paint a larger one.")
        # A few bright samples at the border would otherwise decide the fit of the homodyned K.
        speckle, _ = without_brightness(frame.region(inside))
        x = thinned(speckle, _MOST_FITTED)
        laws = {name: fit_distribution(x, name) for name in _LAWS}
        named = {f"{name} (KS {ks_distance(x, law):.3f})": law for name, law in laws.items()}
        return Region(rows[0], x, named)

    @cached_property
    def _pictures(self) -> Frames:
        return picture_frames(self.scan)

    def candidates(self, organ: str | None, report: Report, *, volume: bool) -> dict[str, Array]:
        """`labels`, `set_aside` and, for an organ, `liver` of every frame."""
        found = {name: self.blank() for name in ("labels", "set_aside", "liver")}
        how = Locating(frames=self._pictures, organ=organ, volume=volume)
        for outcome in _reporting(self._pictures, report).outcomes(how):
            fields = outcome.found or {}
            for name in found.keys() & fields.keys():
                shown = self.grid.shown(fields[name].astype(np.uint16))
                mask_at(found[name], outcome.frame.position)[:] = shown
        return found

    def outline(
        self, position: int, inside: list[Array], outside: list[Array], box: list[Array]
    ) -> Array:
        """The lesion of one frame that points on the viewer's grid stand for."""
        seed, out, corners = (
            self.grid.samples_at(each) if each else None for each in (inside, outside, box)
        )
        how = Locating(frames=self._pictures, seed=seed, outside=out, box=corners)
        assert how.hints is not None
        inside_it = self._examination(position).pointed(how.hints).inside
        return self.grid.shown(inside_it.astype(np.uint8)) > 0

    def classified(self, classifier: Any, report: Report) -> tuple[Array, list[str]]:
        """The tissues of every frame between its contours, and the reason of each without any."""
        edited = self.contours or EditedContours(self.scan)
        pullback, labels = edited.pullback, self.blank()
        analysis = Tissues(
            pullback=pullback,
            outlines=edited.outlines,
            model=classifier.model_,
            probabilities=False,
        )
        failures = []
        for outcome in _reporting(pullback.frames, report).outcomes(analysis):
            if outcome.found is None or not np.any(outcome.found["labels"] > LUMEN):
                failures.append(outcome.reason or _NO_PLAQUE)
            if outcome.found is not None:
                shown = self.grid.shown(outcome.found["labels"])
                mask_at(labels, outcome.frame.position)[:] = shown
        if len(failures) == len(pullback.frames):
            raise NoDataError(f"No plaque was classified. {failures[0]}")
        return labels, failures

    def shown_labels(self, labels: Array) -> Array:
        """Labels of the scan's own grid, for every frame or for each, as they are painted."""
        shown = self.blank()
        for position, frame in enumerate(shown.reshape(-1, *self.grid.shape)):
            if mask_at(labels, position).any():
                frame[:] = self.grid.shown(mask_at(labels, position))
        return shown
