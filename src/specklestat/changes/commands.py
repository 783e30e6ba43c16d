"""The command that compares scans."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.changes import report
from specklestat.changes.comparison import Comparison, read_frames
from specklestat.core.errors import InputError
from specklestat.io.reader import read_whole
from specklestat.toolkit.options import OutputOptions, Preparing, Reading, echo_table, option

Search = Annotated[
    Path | None, option("Report zones only inside this mask, or x=-9..9mm,z=30..60mm.", "MASK")
]
Tumour = Annotated[
    Path | None, option("The tumour on the earlier scan, for the ablation margin.", "MASK")
]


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
    search: Search = None,
    tumour: Tumour = None,
) -> None:
    if after is None and baseline is None:
        raise InputError(
            "There is nothing to compare the scan with.",
            "Give a later scan.",
            "Name the recording's `baseline=` frames.",
        )
    frames = reading.pop("frames", None)
    whole = read_whole(before, **reading)
    earlier = whole.picked(frames) if baseline is None else whole.picked(baseline, "baseline")
    followed = whole if after is None else read_whole(after, **reading)
    later = read_frames(followed.picked(frames), **preparing)
    analysis = Comparison(
        before=read_frames(earlier, **preparing), after=later, search=search, tumour=tumour
    )
    with out.recording(later, report.FILES) as recording:
        tables = report.write_comparison(recording, analysis)
    echo_table(report.format_table(tables.frames, report.HEADLINE))
