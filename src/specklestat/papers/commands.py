"""The commands that run the demo and repeat the papers' experiments."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.toolkit.options import (
    OutputOptions,
    Overwrite,
    Reading,
    SeedOption,
    echo_rows,
    option,
    show_progress,
)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the results.", metavar="DIR")
    ] = Path("demo"),
    overwrite: Overwrite = False,
) -> None:
    from specklestat.papers import demo

    with OutputOptions(output, overwrite).folder(demo.FILES) as folder:
        demo.run_demo(folder)
    typer.echo(f"Open {output / 'report.html'} in a browser.")


def reproduce(
    out: OutputOptions,
    reading: Reading,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and smaller phantoms.")] = False,
    scans: Annotated[
        Path | None, option("Your own IVUS frames: a folder or a manifest.", "PATH")
    ] = None,
    seed: SeedOption = 0,
) -> None:
    from specklestat.papers import report

    with out.folder(report.FILES) as folder, show_progress("studies") as progress:
        studies = report.reproduce(
            folder, progress, quick=quick, seed=seed, scans=scans, hints=reading
        )
    typer.echo(report.tally(studies))
    echo_rows((each.verdict, each.claim) for study in studies.values() for each in study.claims)
