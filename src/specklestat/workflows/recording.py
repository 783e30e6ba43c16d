"""Running an analysis over a recording one frame at a time, and what its report always says."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import Array
from specklestat.io.results import ResultStream
from specklestat.report import facts
from specklestat.report.document import Report
from specklestat.scan.model import FRAME
from specklestat.signal.analysis import Analysis, Envelopes, Fields
from specklestat.signal.frame import Frame

Progress = Callable[[int, int], object]  # frames done, and in all
REPORT = "report.html"
_UNCORRELATED = 1.6  # a resolution cell smaller than this on both axes


def silent(done: int, total: int) -> None:
    """Show no progress."""


@dataclass
class Recording:
    """A scan being analysed into a folder. Its first usable frame is kept for the figures."""

    scan: xr.DataArray
    frames: Envelopes
    folder: Path
    progress: Progress = silent

    def stream(self, analysis: Analysis, name: str) -> Iterator[tuple[Frame, Fields]]:
        """Analyse each frame and write its maps to the file `name`."""
        stream = ResultStream(self.folder / name, self.scan[FRAME] if self.frames.stacked else None)
        self.settings = analysis.settings
        self.counts = np.zeros(3, np.int64)  # analysed frames, usable samples, echo-free samples
        self.progress(0, len(self.frames))
        for position, frame, fields in self.frames.each(analysis):
            stream.put(position, self.frames.dataset(fields, self.settings))
            if not self.counts[0]:
                self.show(frame, fields)
            self.counts += [1, int(frame.usable.sum()), int(np.sum(fields.get("no_echo", 0)))]
            yield frame, fields
            self.progress(position + 1, len(self.frames))

    def show(self, frame: Frame, fields: Fields) -> None:
        """Choose the frame that the figures show."""
        self.shown, self.result = frame, self.frames.dataset(fields, self.settings)

    @property
    def shown_envelope(self) -> Array:
        """The envelope of the frame that the figures show, with nothing left out."""
        return self.frames.envelope(self.shown.position)

    def titled(self, title: str) -> str:
        """A panel's title, which says if the data are simulated or the frame is one of many."""
        notes = ["simulated"] * ("simulated" in self.scan.attrs)
        notes += [f"frame {self.frames.number(self.shown.position)}"] * self.frames.stacked
        return f"{title} ({', '.join(notes)})" if notes else title

    def report(self, subject: str) -> Report:
        """A report that opens with whatever a reader must know first."""
        return facts.opening(subject, self.scan)

    def finish(self, report: Report) -> None:
        """Close a report with the samples used, the settings and the scan, and save it."""
        report.heading("Samples")
        report.table(self._sample_counts(), ("", "samples", "share"))
        if skipped := len(self.frames) - self.counts[0]:
            report.warning(f"Frames without a result, being blank or unusable: {skipped}.")
        if not self.frames.exclude and "m" in self.result:
            report.warning("Regions without echo were not left out. Noise reads as m near 1.")
        if max(self.shown.cell_used.values(), default=2) < _UNCORRELATED:
            report.warning(
                "Neighbouring samples are hardly correlated, so echo cannot be told from noise. If "
                "this scan holds only noise, its m near 1 means nothing."
            )
        facts.closing(report, facts.settings_facts(self.result), self.scan)
        report.save(self.folder / REPORT)

    def _sample_counts(self) -> list[tuple[Any, ...]]:
        total, (_, used, no_echo) = self.scan.size, self.counts
        rows = {
            "used": used,
            "left out for holding no echo (noise, shadow, interference, no contact)": no_echo,
            "padding, missing, clipped or masked": total - used - no_echo,
        }
        return [(name, f"{count:,}", f"{count / total:.1%}") for name, count in rows.items()]
