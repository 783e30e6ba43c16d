"""The command that compares scans."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.changes import report
from specklestat.changes.comparing import Comparing
from specklestat.core.errors import InputError
from specklestat.engine.frames import Frames
from specklestat.io.reader import read_whole
from specklestat.toolkit.options import OutputOptions, Preparing, Reading, echo_table, option


def compare(
    before: Annotated[
        Path, typer.Argument(metavar="BEFORE", help="The earlier scan, or one recording.")
    ],
    out: OutputOptions,
    preparing: Preparing,
    reading: Reading,
    after: Annotated[Path | None, typer.Argument(metavar="AFTER", help="The later scan.")] = None,
    baseline: Annotated[
        str | None, option("The frames of BEFORE to compare with: 0:10 is 0 to 9.", "FRAMES")
    ] = None,
) -> None:
    if after is None and baseline is None:
        raise InputError("Give a later scan, or name the recording's `baseline=` frames.")
    frames = reading.pop("frames", None)
    whole = read_whole(before, **reading)
    earlier = whole.picked(frames) if baseline is None else whole.picked(baseline, "baseline")
    followed = whole if after is None else read_whole(after, **reading)
    later = Frames.of(followed.picked(frames), **preparing)
    analysis = Comparing(before=Frames.of(earlier, **preparing), after=later)
    with out.recording(later, report.FILES) as recording:
        table = report.compare_recording(recording, analysis)
    echo_table(report.summary(table))
