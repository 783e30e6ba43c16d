"""The analyses of a stream's frames: a map, the measures of regions, and a comparison."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.changes.baseline import holds_grey_levels
from specklestat.changes.comparison import Comparison, select_outputs
from specklestat.core.arrays import Row
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Analysis, Fields, Output
from specklestat.engine.frame import Frame
from specklestat.engine.frames import REASON, Frames
from specklestat.engine.runner import Outcome, analyse_frame, run
from specklestat.io.masks import Regions, RoiLike, resolve_regions
from specklestat.io.masks.polygons import parse_box
from specklestat.live.intake import Delivery, FrameFormat, describe_format_change
from specklestat.maps.regions.estimates import ESTIMATES
from specklestat.maps.regions.table import measure_regions
from specklestat.scan.model import FRAME

REGION = "region"


@dataclass
class FrameFindings:
    """What the analyses found in one frame. A part that failed has left its error."""

    maps: Fields = field(default_factory=dict)
    regions: list[Row] = field(default_factory=list)
    change: Fields = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)


@dataclass
class StreamResult:
    """One frame of a stream, with what was found in it."""

    frame: Frame
    delivery: Delivery
    findings: FrameFindings
    reason: str  # Why all or part of the result is missing.
    note: str  # What has changed since the previous result.
    skipped: int  # The frames that have been passed over since the stream began.
    latency: float  # The seconds from the frame's arrival to its result.


@dataclass(kw_only=True)
class _PendingComparison(Analysis):
    """The variables of a comparison that cannot be made yet, so that every result has them."""

    NAME = Comparison.NAME
    declared: Mapping[str, Output]

    @property
    def outputs(self) -> Mapping[str, Output]:
        return self.declared


@dataclass(kw_only=True)
class Monitor:
    """Analyses frames one after another, and keeps the baseline and the regions between them.

    Another thread may call `draw_regions` and `take_baseline` while it runs.
    """

    analysis: Analysis
    roi: RoiLike | None = None
    before: Frames | None = None  # The baseline, once it is known.
    baseline_frames: Sequence[int] = ()  # The numbers of the frames that are to become it.
    search: RoiLike | None = None
    tumour: RoiLike | None = None

    def __post_init__(self) -> None:
        if self.analysis.reach or self.analysis.pools_slices:
            raise InputError("A stream has no later frames to pool.", "Leave out `volume=True`.")
        self._format: FrameFormat | None = None
        self._before_format: FrameFormat | None = None
        self._roi_format: FrameFormat | None = None
        self._regions: Regions | InputError | None = None
        self._collected: list[Frame] = []
        self._drawn: deque[tuple[RoiLike | None, FrameFormat]] = deque(maxlen=1)
        self._wants_baseline = False
        self._baseline_taken_at: int | None = None  # The frame that `take_baseline` chose.
        self.comparison: Comparison | InputError | None = None

    @property
    def compares(self) -> bool:
        """Whether frames are compared with a baseline, now or later."""
        return self.before is not None or bool(self.baseline_frames)

    def draw_regions(self, roi: RoiLike | None, format: FrameFormat) -> None:
        """Measure these regions, which were drawn on frames of this format, from now on."""
        self._drawn.append((roi, format))

    def take_baseline(self) -> None:
        """Make the next usable frame the baseline."""
        self._wants_baseline = True

    def needs(self, frame: Frame) -> bool:
        """Whether a frame must not be skipped: it belongs to the baseline, or it has an error."""
        return frame.fault is not None or frame.number in self.baseline_frames

    def follow(self, frames: Iterable[Frame]) -> Iterator[StreamResult]:
        """Yield each frame's result as soon as it is ready."""
        shown: FrameFormat | None = None
        outcomes = run(map(self._prepare, frames), self._analyse, in_order=True)
        for count, outcome in enumerate(outcomes):
            delivery: Delivery = outcome.frame.notes[Delivery]
            note = ""
            if outcome.frame.fault is None and delivery.format is not shown:
                note = describe_format_change(shown, delivery.format) if shown else ""
                shown = delivery.format
            if outcome.frame.number == self._baseline_taken_at:
                note = f"{note} Frame {outcome.frame.number} was taken as the baseline.".strip()
            yield StreamResult(
                outcome.frame,
                delivery,
                outcome.found or FrameFindings(),
                _join_reasons(outcome),
                note,
                skipped=outcome.frame.number - count,
                latency=time.monotonic() - delivery.arrival.received,
            )

    def _prepare(self, frame: Frame) -> Frame:
        """Fit the regions and the baseline to a frame.

        An option that does not fit the first usable frame is the user's mistake, and is raised.
        """
        if frame.fault is not None:
            return frame
        format, is_first = frame.notes[Delivery].format, self._format is None
        is_new, self._format = format is not self._format, format
        if was_drawn := bool(self._drawn):
            self.roi, self._roi_format = self._drawn.pop()
        if is_new or was_drawn:
            self._regions = self._place_regions(format)
        if self._collect_baseline(frame, format) or is_new:
            self.comparison = self._start_comparison(format)
        for part in (self._regions, self.comparison):
            if is_first and isinstance(part, InputError):
                raise part
        return frame

    def _place_regions(self, format: FrameFormat) -> Regions | InputError | None:
        self._roi_format = self._roi_format or format
        is_box = isinstance(self.roi, Mapping) or (
            isinstance(self.roi, str | os.PathLike) and parse_box(os.fspath(self.roi))
        )
        if self.roi is not None and not is_box and format.signature != self._roi_format.signature:
            return InputError("The region was drawn before the size or the depth changed.")
        try:
            return resolve_regions(self.roi, format.scan)
        except InputError as error:
            return error

    def _collect_baseline(self, frame: Frame, format: FrameFormat) -> bool:
        """Add a frame to the baseline if it is wanted there, and say whether it was."""
        is_wanted = self._wants_baseline or frame.number in self.baseline_frames
        if not (is_wanted and _has_echo(frame)):
            return False
        if self._wants_baseline or format is not self._before_format:
            self._collected.clear()
        if self._wants_baseline:
            self._wants_baseline, self.baseline_frames = False, ()
            self._baseline_taken_at = frame.number
        self._collected.append(frame)
        stack = np.array([each.values for each in self._collected])
        self.before, self._before_format = replace(format.frames, values=stack, scan=None), format
        return True

    def _start_comparison(self, format: FrameFormat) -> Comparison | InputError | None:
        if self.before is None:
            return None
        if self._before_format and self._before_format.depth_setting != format.depth_setting:
            return InputError("The scanner's depth has changed since the baseline was taken.")
        try:
            tumour = self.tumour
            if tumour is not None and self._before_format:
                tumour = resolve_regions(tumour, self._before_format.scan).labels  # type: ignore[union-attr]
            return Comparison(
                before=self.before, after=format.frames, search=self.search, tumour=tumour
            )
        except InputError as error:
            return error

    def _analyse(self, frame: Frame) -> FrameFindings:
        found = FrameFindings()
        if not holds_grey_levels(frame.recipe):
            found.maps = analyse_frame(self.analysis, frame)
            if isinstance(self._regions, InputError):
                found.errors.append(self._regions)
            elif self._regions is not None:
                rows = measure_regions(frame, self._regions.labels, found.maps, self.analysis)
                found.regions = [row | {REGION: self._regions.name_of(row[REGION])} for row in rows]
        elif not self.compares:
            frame.recipe.acquisition.require_linear()
        if isinstance(self.comparison, InputError):
            found.errors.append(self.comparison)
        elif self.comparison is not None:
            try:
                found.change = analyse_frame(self.comparison, frame)
            except InputError as error:
                found.errors.append(error.with_traceback(None))
        elif self.compares:
            is_late = frame.number >= self.baseline_frames[-1]
            cause = (
                "No frame of the baseline was usable." if is_late else "There is no baseline yet."
            )
            found.errors.append(NoDataError(cause))
        return found

    def to_dataset(self, result: StreamResult) -> xr.Dataset:
        """Label one frame's result. The variables of a part that failed hold missing values."""
        frames, found = result.delivery.format.frames, result.findings
        is_bmode = holds_grey_levels(frames.recipe)
        parts = [] if is_bmode and self.compares else [(self.analysis, found.maps)]
        if isinstance(self.comparison, Comparison) and found.change:
            parts.append((self.comparison, found.change))
        elif self.compares:
            declared = select_outputs(is_bmode, self.search is not None, self.tumour is not None)
            parts.append((_PendingComparison(declared=declared), {}))
        dataset, *others = (
            frames.dataset(analysis, fields or frames.blank_fields(analysis))
            for analysis, fields in parts
        )
        for other in others:
            dataset.update({name: other.variables[name] for name in other if name not in dataset})
        if self.roi is not None:
            dataset.update(self._label_regions(found.regions))
        place = {FRAME: result.frame.number, "time_s": result.delivery.time}
        place["scanner_time_s"] = result.delivery.arrival.scanner_time
        state = {REASON: result.reason, "note": result.note, "skipped": result.skipped}
        return dataset.assign_coords(place | state | {"latency_s": result.latency})

    def _label_regions(self, rows: list[Row]) -> xr.Dataset:
        if not rows and isinstance(regions := self._regions, Regions):
            labels = np.unique(regions.labels[regions.labels > 0])
            rows = [{REGION: regions.name_of(int(label)), REASON: ""} for label in labels]
        table = pd.DataFrame(rows)
        columns = dict.fromkeys([REGION, *ESTIMATES, REASON, *table])
        table = table.reindex(columns=list(columns)).set_index(REGION)
        return table.add_prefix(f"{REGION}_").to_xarray()


def _has_echo(frame: Frame) -> bool:
    if holds_grey_levels(frame.recipe):
        return bool(np.nanmin(frame.values) < np.nanmax(frame.values))
    try:
        return bool(frame.envelope.usable.any())
    except InputError:
        return False


def _join_reasons(outcome: Outcome[FrameFindings]) -> str:
    return " ".join(map(str, outcome.found.errors)) if outcome.found else outcome.reason
