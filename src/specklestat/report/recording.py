"""Analysing a recording into a folder one frame at a time, and the parts that every report has."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr

from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.engine.result_writer import stream_results
from specklestat.engine.roi import Roi, list_named_regions
from specklestat.engine.runner import Outcome
from specklestat.report import facts, methods
from specklestat.report.document import Report

Progress = Callable[[int, int], object]  # It receives the number done, and the total.
MAPS = "maps.nc"
_MOST_REASONS = 5
_UNCORRELATED = 1.6  # Samples are nearly independent if the cell is smaller on both axes.


def ignore_progress(done: int, total: int) -> None:
    """Show no progress."""


@dataclass
class Recording:
    """A scan that is being analysed into a folder.

    Its first usable frame is kept for the figures.
    """

    frames: Frames
    folder: Path
    progress: Progress = ignore_progress
    watch: Callable[[Frame, Fields], None] | None = None  # It also receives each frame's maps.
    roi: Roi = field(default_factory=Roi)

    @property
    def scan(self) -> xr.DataArray:
        """The scan that the frames belong to."""
        assert self.frames.scan is not None
        return self.frames.scan

    def stream(self, analysis: Analysis, name: str) -> Iterator[Outcome[Fields]]:
        """Analyse each frame and write its maps to the file `name`."""
        self.analysis = analysis
        self.skipped: Counter[str] = Counter()  # The frames without a result, by their reason.
        self.progress(0, len(self.frames))
        for outcome in stream_results(self.frames, analysis, self.folder / name):
            if outcome.found is None:
                self.skipped[outcome.reason] += 1
            elif outcome.frame.position == self.skipped.total():
                self.show(outcome.frame, outcome.found)
            yield outcome
            self.progress(outcome.frame.position + 1, len(self.frames))

    def maps(self, analysis: Analysis) -> Iterator[Outcome[Fields]]:
        """Run `stream`, and also count the samples that the speckle statistics used."""
        self.used = self.no_echo = 0
        for outcome in self.stream(analysis, MAPS):
            if outcome.found is not None:
                self.used += int(np.count_nonzero(outcome.frame.envelope.usable))
                self.no_echo += int(np.count_nonzero(outcome.found.get("no_echo", 0)))
                if self.watch:
                    self.watch(outcome.frame, outcome.found)
            yield outcome

    def show(self, frame: Frame, fields: Fields) -> None:
        """Choose the frame that the figures show."""
        self.shown, self.result = frame, self.frames.dataset(self.analysis, fields)

    def titled(self, title: str) -> str:
        """Return a panel's title, which says if the data are simulated and which frame it shows."""
        notes = ["simulated"] if self.frames.facts.simulated else []
        if self.frames.stacked:
            notes.append(f"frame {self.shown.number}")
        return f"{title} ({', '.join(notes)})" if notes else title

    def report(self, subject: str) -> Report:
        """Start a report with whatever a reader must know first."""
        report = facts.start_report(subject, self.scan)
        for reason, count in self.skipped.most_common(_MOST_REASONS):
            report.warning(f"Frames without a result: {count}. {reason}")
        self.describe_roi(report)
        return report

    def describe_roi(self, report: Report) -> None:
        """Say which region was measured, if it was found automatically."""
        if self.roi.name:
            what = list_named_regions()[self.roi.name].description
            report.text(
                f"The region is {what}. It was found by a network, so check it in the figure."
            )
        for reason, count in Counter(self.roi.missing.values()).most_common(_MOST_REASONS):
            report.warning(f"Frames without the region: {count}. {reason}")

    def describe_samples(self, report: Report) -> None:
        """Say which samples `maps` used."""
        report.heading("Samples")
        report.table(self._sample_counts(), ("", "samples", "fraction"))
        if not self.frames.recipe.preparation.exclude and "m" in self.result:
            report.warning("Regions without echo were not left out. Noise reads as m near 1.")
        if "cell_samples" in self.result and max(self.shown.envelope.cell.size) < _UNCORRELATED:
            report.warning(
                "Neighbouring samples are hardly correlated, so echo cannot be distinguished from "
                "noise. If this scan holds only noise, its m near 1 means nothing."
            )

    def finish(self, report: Report, *methods_text: str) -> None:
        """Close a report and save it. `methods_text` describes the analysis itself."""
        facts.end_report(report, facts.list_settings(self.result), self.scan)
        report.methods(
            *methods.describe_result(self.scan, self.result), self.roi.method, *methods_text
        )
        report.save(self.folder / REPORT)

    def _sample_counts(self) -> list[tuple[str, str, str]]:
        total, used, no_echo = self.scan.size, self.used, self.no_echo
        rows = {
            "used": used,
            "left out for holding no echo (noise, shadow, interference, no contact)": no_echo,
            "padding, missing, clipped or masked": total - used - no_echo,
        }
        return [(name, f"{count:,}", f"{count / total:.1%}") for name, count in rows.items()]
