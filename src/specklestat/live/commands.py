"""The command that follows a scanner or replays a recording."""

import importlib.util
import os
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from specklestat.changes.commands import Search, Tumour
from specklestat.changes.comparison import Comparison
from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.core.threads import set_threads
from specklestat.engine.folder import REPORT
from specklestat.live.intake import RECORDING_ENDING
from specklestat.live.monitor import StreamResult
from specklestat.live.session import LiveSession
from specklestat.live.sources import LinkSettings
from specklestat.live.time_course import (
    TIME_COURSE,
    TimeCourseWriter,
    name_main_median,
    tabulate_result,
    write_report,
)
from specklestat.maps.commands import WhichMap
from specklestat.toolkit.options import (
    Group,
    Preparing,
    Reading,
    Threads,
    echo_cautions,
    echo_note,
    option,
)

_RECORDING = f"recording{RECORDING_ENDING}"
_PRINT_INTERVAL = 0.5  # In seconds.
_PRINTED = {
    "m": "m {:.3f}",
    "zone_area_mm2": "zone {:.0f} mm2",
    "zone_samples": "zone {:.0f} samples",
    "margin_mm": "margin {:.1f} mm",
}


def live(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="igtl://HOST:PORT, or a recording to replay.")
    ],
    which: WhichMap,
    link: Annotated[Given, Group(LinkSettings.options, "The source")],
    preparing: Preparing,
    reading: Reading,
    output: Annotated[
        Path | None, option("A new folder for the time course.", "DIR", "--output", "-o")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Also write every frame to the output folder.")
    ] = False,
    roi: Annotated[
        Path | None, option("Regions to measure: a mask, or x=-9..9mm,z=30..60mm.", "MASK")
    ] = None,
    baseline: Annotated[
        str | None, option("Compare with these frames of the stream: 0:3 is 0 to 2.", "FRAMES")
    ] = None,
    before: Annotated[Path | None, option("Compare with this earlier scan.", "FILE")] = None,
    search: Search = None,
    tumour: Tumour = None,
    count: Annotated[int | None, option("Stop after analysing so many frames.", "N")] = None,
    view: Annotated[
        bool, typer.Option(help="Open a window, if there is a screen and the viewer is installed.")
    ] = True,
    threads: Threads = None,
) -> None:
    if record and output is None:
        raise InputError("`record=True` needs a folder to write to.", "Give one with `output=`.")
    if count is not None and count < 1:
        raise InputError(f"`count=` must be at least 1; got {count}.")
    if output is not None:
        _require_unused(output)
    set_threads(threads)
    session = LiveSession(
        source,
        which | link | preparing | reading,
        roi=roi,
        baseline=baseline,
        before=before,
        search=search,
        tumour=tumour,
        record=output / _RECORDING if output and record else None,
    )
    log = SessionLog(session, output, count)
    try:
        if view and _can_open_window():
            from specklestat.live.widget import show_session

            show_session(session, log.follow())
        else:
            with closing(log.follow()) as results:
                for _ in results:
                    pass
    except KeyboardInterrupt:
        pass  # Ctrl-C is the usual way to end a live session, so it is not a failure.
    except InputError:
        if log.last_good:  # The session cannot be repeated, so its results still get a report.
            log.finish()
        raise
    log.finish()


class SessionLog:
    """Prints a session's results, and writes them to a folder if one was given."""

    def __init__(self, session: LiveSession, output: Path | None, count: int | None) -> None:
        self.session, self.output, self.count = session, output, count
        self.analysed = self.skipped = 0
        self.last_good: StreamResult | None = None
        self.last_comparison: Comparison | None = None
        self._printed_at, self._printed_reason = -np.inf, ""

    def follow(self) -> Generator[tuple[StreamResult, list[Row]]]:
        """Yield each result with its rows, once those have been written."""
        monitor, writer = self.session.monitor, None
        with ExitStack() as stack:
            for result in stack.enter_context(closing(self.session.run())):
                rows = tabulate_result(result, monitor)
                if self.output and writer is None:  # A failure to connect leaves no files behind.
                    self.output.mkdir(parents=True, exist_ok=True)
                    writer = TimeCourseWriter(self.output / TIME_COURSE, monitor)
                    stack.callback(writer.close)
                if writer:
                    writer.append(rows)
                if result.findings.change and isinstance(monitor.comparison, Comparison):
                    self.last_comparison = monitor.comparison
                self._print(result, rows)
                self.analysed, self.skipped = self.analysed + 1, result.skipped
                yield result, rows
                if self.analysed == self.count:
                    return

    def finish(self) -> None:
        """Print the totals, and write the report."""
        typer.echo(f"Analysed {self.analysed} frames, and skipped {self.skipped}.")
        if self.output and self.last_good:
            write_report(self.output, self.session.monitor, self.last_good, self.last_comparison)
            recordings = sorted(path.name for path in self.output.glob(f"*{RECORDING_ENDING}"))
            typer.echo(f"Wrote {', '.join([TIME_COURSE, *recordings, REPORT])} in {self.output}")

    def _print(self, result: StreamResult, rows: list[Row]) -> None:
        if result.findings.maps or result.findings.change:
            if self.last_good is None:
                echo_cautions(result.delivery.format.scan)
            self.last_good = result
        if result.note:
            echo_note(result.note)
        if (reason := rows[0]["reason"]) not in ("", self._printed_reason):
            echo_note(f"Frame {result.frame.number}: {reason}")
        self._printed_reason = reason
        is_due = time.monotonic() > self._printed_at + _PRINT_INTERVAL
        if is_due or not self.session.source.is_paced:
            self._printed_at = time.monotonic()
            for row in rows:
                typer.echo(self._format_row(row))

    def _format_row(self, row: Row) -> str:
        median = name_main_median(self.session.monitor)
        formats = {"time_s": "{:.1f} s", median: median.replace("_", " ") + " {:.3f}"} | _PRINTED
        known = {name: row[name] for name in formats if np.isfinite(row.get(name, np.nan))}
        if "zone_area_mm2" in known:
            del known["zone_samples"]
        parts = [f"frame {row['frame']}", *(formats[name].format(known[name]) for name in known)]
        if self.session.monitor.roi is not None:
            parts.insert(1, f"region {row['region']}")
        return "  ".join([*parts, f"skipped {row['skipped']}"])


def _require_unused(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Give a folder with `output=`.")
    if taken := [name for name in (TIME_COURSE, _RECORDING, REPORT) if (folder / name).exists()]:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}. A live session cannot be repeated, so it "
            "never replaces a file.",
            "Choose another `output=`.",
        )


def _can_open_window() -> bool:
    has_screen = sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    return bool(has_screen) and all(map(importlib.util.find_spec, ("napari", "qtpy")))
