"""Commands that compare models: fit, simulate and reproduce."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from specklestat.cli.app import command, echo_rows, echo_table, progress_bar
from specklestat.cli.options import (
    OutputOptions,
    Overwrite,
    ReadOptions,
    Roi,
    SignalOptions,
    Threads,
    echo_cautions,
    mask_of,
    option,
)
from specklestat.threads import set_threads

Seed = Annotated[int, typer.Option(help="The same seed gives the same data.", metavar="N", min=0)]


@command("fit")
def fit(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="One scan, or several to compare.")
    ],
    signal: SignalOptions,
    reading: ReadOptions,
    output: Annotated[
        Path | None,
        option("A folder for the report and the tables.", "DIR", None, "--output", "-o"),
    ] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    roi: Roi = None,
    window: Annotated[
        str, typer.Option(help="For the scores in small windows.", metavar="SIZE")
    ] = "11x11",
    bins: Annotated[int, typer.Option(help="For the KL divergence.", metavar="N")] = 30,
) -> None:
    """Rank the speckle models of a scan. Given several scans, test which model fits best."""
    from specklestat.workflows import fitting

    scans = (reading.read(file) for file in files)
    set_threads(threads)
    with (
        OutputOptions(output, overwrite, threads).folder(fitting.FILES)
        if output
        else _scratch() as folder
    ):
        if len(files) > 1:
            each = (
                (scan.attrs["file"], signal.frames(scan, downsampled=True), mask_of(roi, scan))
                for scan in scans
            )
            return echo_table(fitting.fit_scans(each, folder, window, bins))
        scan = next(scans)
        ranking = fitting.fit_scan(
            scan, signal.frames(scan, downsampled=True), mask_of(roi, scan), folder, window, bins
        )
        echo_cautions(scan)
        echo_table(ranking.table.drop(columns="parameters"))
        typer.echo(f"\nSpeckle class: {ranking.speckle_class}\n\nIn windows of {window}:")
        echo_table(ranking.windows)


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)


@command("simulate")
def simulate(
    out: OutputOptions,
    phantom: Annotated[str, typer.Argument(help="liver, artery, texture or walk.")] = "liver",
    seed: Seed = 0,
    frames: Annotated[
        int | None, typer.Option(help="Frames of an artery's pullback.", metavar="N", min=1)
    ] = None,
    picture: Annotated[
        str,
        typer.Option(help="For texture and walk: a picture, or a built-in name.", metavar="FILE"),
    ] = "islands",
    density: Annotated[
        str, typer.Option(help="For texture: dense or sparse.", metavar="NAME")
    ] = "dense",
    arrangement: Annotated[
        str, typer.Option(help="For texture: random or periodic.", metavar="NAME")
    ] = "random",
    scatterers: Annotated[
        int, typer.Option(help="For walk: steps in each sample.", metavar="N")
    ] = 50,
) -> None:
    """Simulate a scan whose truth is known. Every other command reads its scan.nc."""
    from specklestat.workflows import simulating

    with out.folder(simulating.FILES) as folder:
        simulating.write_phantom(
            folder,
            phantom,
            seed=seed,
            frames=frames,
            picture=picture,
            density=density,
            arrangement=arrangement,
            scatterers=scatterers,
        )


@command("reproduce")
def reproduce(
    out: OutputOptions,
    reading: ReadOptions,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and smaller phantoms.")] = False,
    scans: Annotated[
        Path | None, option("Your own IVUS frames: a folder or a manifest.", "PATH")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Run both papers' experiments, and say which claims hold."""
    from specklestat.workflows import reproducing

    with out.folder(reproducing.FILES) as folder, progress_bar("studies") as progress:
        studies = reproducing.reproduce(
            folder, progress, quick=quick, seed=seed, scans=scans, hints=reading.hints
        )
    echo_rows(
        ("holds" if c.holds else "FAILS", c.claim) for s in studies.values() for c in s.claims
    )
