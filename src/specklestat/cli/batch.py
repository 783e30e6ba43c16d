"""The command that analyses a whole study."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import as_flags
from specklestat.core.settings import Given, Option
from specklestat.engine.frame import Preparation
from specklestat.report.style import FileStyle
from specklestat.study import batch_run
from specklestat.study.settings import DesignSettings, StudySettings, load_step_classes
from specklestat.toolkit.options import (
    Group,
    Overwrite,
    Preparing,
    Reading,
    echo_note,
    option,
    show_progress,
)

_SHOWN_ERRORS = 10


def _list_own_options() -> dict[str, Option]:
    """List the options of a study that --help shows under no other heading."""
    elsewhere = DesignSettings.options() | Preparation.options()
    own = {name: each for name, each in StudySettings.options().items() if name not in elsewhere}
    choices = f"Also run any of {', '.join(load_step_classes())}."
    return own | {"analyses": replace(own["analyses"], help=choices)}


def _list_step_options() -> dict[str, Option]:
    """List the options of every subject's step, each under the heading of the first that has it."""
    options: dict[str, Option] = {}
    for step in load_step_classes().values():
        for name, each in step.options().items():
            options.setdefault(name, replace(each, heading=step.HEADING))
    return options


def batch(
    scans: Annotated[
        list[str],
        typer.Argument(
            metavar="MANIFEST",
            help='A table with a column "file"; or a folder, a pattern or files.',
        ),
    ],
    output: Annotated[
        Path, option("The folder for the results. A second run resumes.", "DIR", "--output", "-o")
    ],
    study: Annotated[Given, Group(_list_own_options)],
    design: Annotated[
        Given, Group(DesignSettings.options, "The manifest's columns, and the tests")
    ],
    steps: Annotated[Given, Group(_list_step_options)],
    preparing: Preparing,
    reading: Reading,
    figures: Annotated[Given, Group(FileStyle.options, "Figures")],
    settings: Annotated[
        Path | None,
        option("A TOML file of options; those given here replace its own.", "FILE"),
    ] = None,
    workers: Annotated[
        int | None, option("Processes to use; by default, as many as save time.", "N")
    ] = None,
    scheduler: Annotated[str | None, option("Run on this Dask cluster.", "ADDRESS")] = None,
    overwrite: Overwrite = False,
) -> None:
    with show_progress("scans") as progress:
        table = batch_run.batch(
            scans if len(scans) > 1 else scans[0],
            output,
            settings=settings,
            workers=workers,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
            **study | design | steps | preparing | reading | figures,
        )
    for note in table.attrs["notes"]:
        echo_note(note)
    if unused := table.attrs["unused_columns"]:
        typer.echo(f"Note: These columns only pass through: {', '.join(unused)}.", err=True)
    for warning in table.attrs["warnings"]:
        echo_note(warning)
    for line in table.attrs["overview"]:
        typer.echo(as_flags(line))
    failed = table[table["status"] == "error"]
    for file, reason in failed[["file", "reason"]].head(_SHOWN_ERRORS).itertuples(index=False):
        typer.echo(f"Error in {file}: {reason}", err=True)
    done = table.attrs["recalled"]
    counts = f"Rows: {len(table)}. Files that failed: {len(failed)}. Done before: {done}."
    written = ", ".join(table.attrs["files"])
    typer.echo(f"Wrote {written} and report.html in {output}\n{counts}")
    raise typer.Exit(int(len(failed) > 0))
