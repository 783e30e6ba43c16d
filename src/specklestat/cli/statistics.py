"""The command that makes a study's statistics for a user's own table."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import as_flags
from specklestat.core.settings import Given
from specklestat.report.style import FileStyle
from specklestat.study.settings import DesignSettings
from specklestat.study.user_table import table_statistics
from specklestat.toolkit.options import Group, Overwrite, echo_note, option


def statistics(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE", help="A CSV or .xlsx file with a row for each measurement."
        ),
    ],
    output: Annotated[Path, option("The folder for the results.", "DIR", "--output", "-o")],
    design: Annotated[Given, Group(DesignSettings.options, "The table's columns, and the tests")],
    figures: Annotated[Given, Group(FileStyle.options, "Figures")],
    overwrite: Overwrite = False,
) -> None:
    result = table_statistics(table, output, overwrite=overwrite, **design | figures)
    for warning in result.warnings:
        echo_note(warning)
    for line in result.summary:
        typer.echo(as_flags(line))
    written = "".join(f"{name}.csv, " for name in result.tables)
    typer.echo(f"Wrote {written}methods.txt and report.html in {output}")
