"""A scan that is open in the viewer, and the computations on it.

Nothing here touches the window.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.settings import Given, Option
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frames import Frames, add_recognised_facts
from specklestat.engine.runner import Outcome, analyse_frame
from specklestat.report.greys import Greys
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.scan.geometry import Geometry, compute_frame_thickness
from specklestat.scan.labels import mask_at
from specklestat.scan.model import FRAME, frame_at
from specklestat.scan.units import QUANTITIES
from specklestat.toolkit.widgets.grid import DisplayGrid

# A function that displays the progress of a long computation.
ShowProgress = Callable[[str], object]
Result = TypeVar("Result")
_CACHED_FRAMES, _CACHED_RESULTS = 4, 2
VOLUME, VOLUME_CAPTION = "volume", "Volume: pool across the slices"


def collect_given_facts(known: Acquisition) -> Given:
    """Return what the user stated about a scan, as options of `read`."""
    names = ("kind", "geometry", *QUANTITIES)
    return {name: getattr(known, name) for name in names if known.origin(name) == Origin.GIVEN}


@dataclass(frozen=True)
class _ReportingFrames(Frames):
    """Frames that report how far an analysis of them has come."""

    report: ShowProgress

    def outcomes(self, analysis: Analysis) -> Iterator[Outcome[Fields]]:
        for outcome in super().outcomes(analysis):
            self.report(f"Working: {outcome.frame.position + 1} of {len(self)} frames are done.")
            yield outcome


def report_progress(frames: Frames, report: ShowProgress) -> Frames:
    """Return the same frames, which report how far any analysis of them has come."""
    return _ReportingFrames(frames.values, frames.scan, frames.recipe, frames.facts, report)


@dataclass(frozen=True, eq=False)
class SavedResult:
    """A result that was opened from a file."""

    name: str
    result: xr.Dataset


class Editor(Protocol):
    """Work on a scan that is not held in a labels layer, such as corrected contours."""

    @property
    def unsaved(self) -> bool:
        """Whether it has changed since it was last saved."""

    def write(self, path: Path, *, overwrite: bool) -> None:
        """Save the work."""


class OpenScan:
    """A scan with its display grid. Masks and images that go in or out are on that grid."""

    def __init__(self, scan: xr.DataArray, path: Path | None = None) -> None:
        scan = add_recognised_facts(scan)
        thickness = float(np.median(compute_frame_thickness(scan))) if scan.ndim == 3 else np.nan
        self.scan, self.path = scan, path
        self.grid = DisplayGrid(Geometry.of(scan), thickness if thickness > 0 else None)
        self.name = Acquisition.of(scan).file or "scan"
        self.shape = (*scan.shape[:-2], *self.grid.shape)
        self.is_ivus = (
            self.grid.geometry.name == "ivus"
        )  # A Cartesian image counts as IVUS once it has contours.
        self.saved: list[SavedResult] = []
        # The editors, by their suggested file names. Closing the window asks about any that are
        # unsaved.
        self.editors: dict[str, Editor] = {}
        self.greys = Greys(scan)
        self.frame = lru_cache(_CACHED_FRAMES)(lambda position: self.frames[position])
        self._cached: dict[Callable[..., Any], Callable[..., Any]] = {}

    def __deepcopy__(self, _: object) -> "OpenScan":
        return self  # A duplicated layer belongs to the same scan.

    @cached_property
    def frames(self) -> Frames:
        """The frames for speckle statistics."""
        return Frames.of(self.scan)

    @property
    def is_stack(self) -> bool:
        """Whether it has a frame slider."""
        return FRAME in self.scan.dims

    def frame_number(self, position: int) -> int:
        """Return the number that a frame of the stack has in its recording."""
        return int(self.scan[FRAME][position])

    def bmode(self, position: int) -> Array:
        """Return one frame in grey levels."""
        return self.grid.convert_grey(self.greys.of_frame(frame_at(self.scan, position).values))

    def blank(self) -> Array:
        """Create empty labels. A frame takes memory only once it is painted."""
        return np.zeros(self.shape, np.uint16)

    def analyse(
        self, analysis: Analysis, position: int | None, progress: ShowProgress
    ) -> xr.Dataset:
        """Run an analysis on one frame, or on all. The result is on the scan's own grid."""
        if position is None:
            return report_progress(self.frames, progress).analysed(analysis)
        return self.frames.dataset(analysis, analyse_frame(analysis, self.frame(position)))

    def cached(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return ``function(self, *arguments)``, and keep its last few results with this scan."""
        if function not in self._cached:
            self._cached[function] = lru_cache(_CACHED_RESULTS)(partial(function, self))
        return self._cached[function](*arguments)

    def area(self, inside: Array) -> float:
        """Measure a painted region in square mm, or in samples if the scale is unknown."""
        geometry, counts = self.grid.geometry, self.grid.sampled(inside).sum(axis=1)
        return float(counts @ geometry.sample_areas() if geometry.calibrated else counts.sum())

    def shown_labels(self, labels: Array) -> Array:
        """Convert labels, for all frames or for each, from the scan's grid to the display grid."""
        shown = self.blank()
        for position, frame in enumerate(shown.reshape(-1, *self.grid.shape)):
            if mask_at(labels, position).any():
                frame[:] = self.grid.shown(mask_at(labels, position))
        return shown


@dataclass(frozen=True)
class MapMethod:
    """One entry of the viewer's tab "Map"."""

    options: Mapping[str, Option]  # Each gets a control.
    # A function of the scan, the frame's position (None for a whole volume), the options that the
    # user entered, and a function that shows progress.
    compute: Callable[[OpenScan, int | None, Given, ShowProgress], xr.Dataset]


def list_used_options(analysis: Analysis) -> dict[str, Option]:
    """List the options that apply with an analysis's settings, with their values as defaults."""
    recorded = analysis.recorded
    return {
        name: replace(option, default=recorded.get(name))
        for name, option in analysis.options().items()
        if name in recorded or name == VOLUME
    }
