"""Commands on one scan."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.despeckling import report as despeckling
from specklestat.despeckling.filters import Despeckling, despeckling_frames
from specklestat.engine.frames import Frames
from specklestat.io.reading import read
from specklestat.lesions.parenchyma import Roi
from specklestat.maps import report as mapping
from specklestat.maps.models import map_analysis
from specklestat.maps.regions.summaries import Summarising
from specklestat.report import bmode_export as exporting
from specklestat.report.maps import SATURATION_NOTE, has_saturation, region_summary
from specklestat.toolkit.options import (
    Group,
    Mask,
    OutputOptions,
    Preparing,
    Reading,
    RoiOption,
    ScanFile,
    WhichMap,
    mask_of,
)
from specklestat.toolkit.printing import echo_table


def map_scan(
    file: ScanFile,
    out: OutputOptions,
    which: WhichMap,
    summary: Annotated[Given, Group(Summarising.options)],
    preparing: Preparing,
    reading: Reading,
    roi: RoiOption = None,
    mask: Mask = None,
) -> None:
    analysis, scan = map_analysis(**which), read(file, **reading)
    percentiles = Summarising(**summary).percentiles
    frames = Frames.of(scan, mask_of(mask, scan), **preparing)
    regions = Roi.read(roi, scan, **preparing)
    with out.recording(frames, mapping.FILES, regions) as recording:
        table = mapping.map_recording(recording, analysis, regions.labels, percentiles=percentiles)
    echo_table(region_summary(table))
    if has_saturation(table):
        typer.echo(SATURATION_NOTE)


def despeckle(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(Despeckling.options)],
    reading: Reading,
    roi: RoiOption = None,
    mask: Mask = None,
) -> None:
    analysis, scan = Despeckling(**how), read(file, **reading)
    frames, regions = despeckling_frames(scan, mask_of(mask, scan)), Roi.read(roi, scan)
    with out.recording(frames, despeckling.FILES, regions) as recording:
        table = despeckling.despeckle_recording(recording, analysis, regions.labels)
    echo_table(table)


def export(file: ScanFile, out: OutputOptions, reading: Reading) -> None:
    scan = read(file, **reading)
    with out.folder(exporting.FILES) as folder:
        exporting.export_bmode(scan, folder)


def view(
    reading: Reading,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A scan, or its results.")
    ] = None,
) -> None:
    if not all(map(importlib.util.find_spec, ("napari", "qtpy"))):
        raise InputError('The viewer needs the extra viewer: pip install ".[viewer]" in a clone.')
    from specklestat.viewer.plugin import file_layers

    shown = file_layers(file, [], **reading) if file else []
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("The viewer needs a screen, and DISPLAY is not set. Over SSH, use ssh -X.")
    import napari

    from specklestat.viewer.panel import open_window

    open_window(shown).window().showMaximized()
    napari.run()
