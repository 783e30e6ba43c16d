"""The command for many scans."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from specklestat.cli.app import command, progress_bar
from specklestat.cli.options import (
    Band,
    Cell,
    MapOptions,
    Overwrite,
    ReadOptions,
    Text,
    option,
    pair_of,
)

_SHOWN_ERRORS = 10


@command("batch")
def batch(
    scans: Annotated[
        list[str],
        typer.Argument(
            metavar="MANIFEST", help="A table with a column file; or a folder, a pattern or files."
        ),
    ],
    output: Annotated[
        Path,
        option("The folder for the results. A second run resumes.", "DIR", None, "--output", "-o"),
    ],
    which: MapOptions,
    reading: ReadOptions,
    settings: Annotated[Path | None, option("A TOML file of these options.", "FILE")] = None,
    analyses: Annotated[
        Text, option("Also run these: map,locate,fit,ivus,despeckle.", "NAMES")
    ] = None,
    band: Band = None,
    cell: Cell = None,
    exclude: Annotated[
        bool | None, option("Leave out regions without usable echo (default).")
    ] = None,
    strict: Annotated[
        bool | None, option("Guess nothing about any file.", None, None, "--strict")
    ] = None,
    filter: Annotated[Text, option("The method for despeckle.", "NAME")] = None,
    classifier: Annotated[Path | None, option("The plaque model for ivus.", "FILE")] = None,
    phantom: Annotated[Path | None, option("A scan of a reference phantom.", "FILE")] = None,
    subject: Annotated[Text, option("The column of subjects (subject).", "COLUMN")] = None,
    group: Annotated[Text, option("The column to compare (group or grade).", "COLUMN")] = None,
    workers: Annotated[int | None, option("Processes on this machine.", "N")] = None,
    scheduler: Annotated[Text, option("Run on this Dask cluster.", "ADDRESS")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Analyse a whole study into one table and a report. Exits with 1 if any file failed."""
    from specklestat.cohort import running

    options = asdict(which) | reading.hints | {"limits": pair_of("limits", which.limits)}
    options |= {
        "analyses": analyses,
        "band": band,
        "cell": cell,
        "exclude": exclude,
        "strict": strict,
        "filter": filter,
    }
    options |= {
        "classifier": classifier,
        "phantom": phantom,
        "subject": subject,
        "group": group,
    }
    with progress_bar("scans") as progress:
        table = running.batch(
            scans if len(scans) > 1 else scans[0],
            output,
            settings=settings,
            workers=workers,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
            **options,
        )
    if unused := table.attrs["unused_columns"]:
        typer.echo(f"Note: These columns only pass through: {', '.join(unused)}.", err=True)
    failed = table[table["status"] == "error"]
    for file, reason in failed[["file", "reason"]].head(_SHOWN_ERRORS).itertuples(index=False):
        typer.echo(f"Error in {file}: {reason}", err=True)
    done = table.attrs["recalled"]
    counts = f"Rows: {len(table)}. Files that failed: {len(failed)}. Done before: {done}."
    typer.echo(f"Wrote results.csv and report.html in {output}\n{counts}")
    raise typer.Exit(int(len(failed) > 0))
