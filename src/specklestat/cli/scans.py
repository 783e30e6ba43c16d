"""Commands on one scan."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from specklestat.cli.app import command, echo_rows, echo_table, progress_bar
from specklestat.cli.options import (
    MapOptions,
    Mask,
    OutputOptions,
    Overwrite,
    ReadOptions,
    Roi,
    ScanFile,
    SignalOptions,
    Text,
    echo_cautions,
    mask_of,
    option,
    pair_of,
)
from specklestat.errors import InputError


@command("info")
def info(file: ScanFile, reading: ReadOptions) -> None:
    """Say what a file holds, and what was guessed or assumed."""
    from specklestat.report.facts import scan_facts, signal_facts

    scan = reading.read(file)
    echo_rows([*scan_facts(scan), *signal_facts(scan)])


@command("map")
def map_scan(
    file: ScanFile,
    out: OutputOptions,
    which: MapOptions,
    signal: SignalOptions,
    reading: ReadOptions,
    roi: Roi = None,
    mask: Mask = None,
) -> None:
    """Map a scan's speckle, and measure regions of it."""
    from specklestat.report.maps import region_summary
    from specklestat.workflows import mapping

    analysis, scan = which.analysis(), reading.read(file)
    frames, regions = signal.frames(scan, mask_of(mask, scan)), mask_of(roi, scan)
    with out.recording(scan, frames, mapping.FILES) as recording:
        table = mapping.map_recording(recording, analysis, regions)
    echo_table(region_summary(table))


@command("locate")
def locate(
    file: ScanFile,
    out: OutputOptions,
    signal: SignalOptions,
    reading: ReadOptions,
    search: Annotated[Path | None, option("Look only inside this mask.", "MASK")] = None,
    seed: Annotated[Text, option("Outline only the region at this point.", "SAMPLE,LINE")] = None,
    reference: Annotated[
        Path | None, option("Your own outlines, to score against.", "MASK")
    ] = None,
) -> None:
    """Outline candidate lesions: regions that differ from the tissue round them."""
    from specklestat.workflows import locating

    scan = reading.read(file)
    where = mask_of(search, scan), pair_of("seed", seed), mask_of(reference, scan, empty=True)
    with out.recording(scan, signal.frames(scan), locating.FILES) as recording:
        table = locating.locate_recording(recording, *where)
    typer.echo(f"Candidate regions (not diagnoses): {table['candidate'].nunique()}")
    if len(table):
        shown = [
            "frame",
            "candidate",
            "sample",
            "line",
            "diameter_mm",
            "m",
            "around_m",
            "contrast_db",
        ]
        echo_table(table[shown].dropna(axis=1, how="all"))


@command("demo")
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
    ] = Path("demo"),
    overwrite: Overwrite = False,
) -> None:
    """Simulate a liver with a faint tumour and a diseased artery, and analyse both."""
    from specklestat.workflows import demo

    with OutputOptions(output, overwrite).folder(demo.FILES) as folder:
        demo.run_demo(folder)
    typer.echo(f"Open {output / 'report.html'} in a browser.")


@command("despeckle")
def despeckle(
    file: ScanFile,
    out: OutputOptions,
    reading: ReadOptions,
    method: Annotated[
        str, typer.Option(help="nonlocal, posrad, admss, srad or osrad.", metavar="NAME")
    ] = "nonlocal",
    strength: Annotated[
        float | None, option("For nonlocal: above 1 smooths more.", "FACTOR")
    ] = None,
    steps: Annotated[int | None, option("Steps of a diffusion filter.", "N")] = None,
    time_step: Annotated[float | None, option("The length of each step.", "TIME")] = None,
    roi: Roi = None,
    mask: Mask = None,
) -> None:
    """Remove speckle from RF, an envelope or a B-mode picture."""
    from specklestat.workflows import filtering

    scan = reading.read(file)
    options = {"method": method, "strength": strength, "steps": steps, "time_step": time_step}
    regions = mask_of(roi, scan), mask_of(mask, scan)
    echo_cautions(scan)
    with out.folder(filtering.FILES) as folder, progress_bar("frames") as progress:
        table = filtering.despeckle_scan(scan, folder, progress, *regions, **options)
    echo_table(table)


@command("export")
def export(file: ScanFile, out: OutputOptions, reading: ReadOptions) -> None:
    """Write the B-mode as a picture and a volume, to draw masks on in another program."""
    from specklestat.workflows import exporting

    scan = reading.read(file)
    with out.folder(exporting.FILES) as folder:
        exporting.export_bmode(scan, folder)


@command("view")
def view(
    reading: ReadOptions,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The scan.")] = None,
) -> None:
    """Look at a scan and its maps in a window, and draw regions and labels."""
    if not all(map(importlib.util.find_spec, ("napari", "qtpy"))):
        raise InputError('The viewer needs the extra viewer: pip install ".[viewer]" in a clone.')
    scan = reading.read(file) if file else None
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("The viewer needs a screen, and DISPLAY is not set. Over SSH, use ssh -X.")
    import napari

    from specklestat.viewer.panel import open_window

    open_window(scan)
    napari.run()
