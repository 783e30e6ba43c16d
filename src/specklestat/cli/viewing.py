"""The commands that show a scan: as a list of facts, in the viewer, or as an exported image."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import InputError
from specklestat.io.reader import read
from specklestat.report import bmode_export
from specklestat.report.facts import list_scan_facts, measure_signal_facts
from specklestat.toolkit.options import (
    OutputOptions,
    Reading,
    ScanFile,
    echo_rows,
)


def export(file: ScanFile, out: OutputOptions, reading: Reading) -> None:
    scan = read(file, **reading)
    with out.folder(bmode_export.FILES) as folder:
        bmode_export.export_bmode(scan, folder)


def view(
    reading: Reading,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A scan, or its results.")
    ] = None,
) -> None:
    if not all(map(importlib.util.find_spec, ("napari", "qtpy"))):
        raise InputError(
            "The viewer's optional packages are not installed.",
            'Run pip install ".[viewer]" in a clone.',
        )
    from specklestat.viewer.plugin import create_file_layers

    shown = create_file_layers(file, [], **reading) if file else []
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError(
            "The viewer needs a screen, and DISPLAY is not set.", "Over SSH, use ssh -X."
        )
    import napari

    from specklestat.viewer.panel import open_window

    open_window(shown).window().showMaximized()
    napari.run()


def info(file: ScanFile, reading: Reading) -> None:
    scan = read(file, **reading)
    echo_rows([*list_scan_facts(scan), *measure_signal_facts(scan)])
