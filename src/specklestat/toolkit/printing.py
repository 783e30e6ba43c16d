"""What commands print: progress, notes and tables."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
import typer
import xarray as xr
from rich import console, progress
from rich.table import Table
from rich.text import Text

from specklestat.core.errors import as_flags
from specklestat.io.tables import with_flags
from specklestat.report.document import cell_text
from specklestat.report.facts import cautions
from specklestat.report.recording import Progress

_WIDEST = 1000  # characters: a table is never wrapped, so that a row can be searched for
_QUIET_SECONDS = 5  # between lines of progress in a log


@contextmanager
def progress_bar(unit: str) -> Iterator[Progress]:
    """A function of (done, total) that shows a bar, or a line now and then in a log."""
    screen = console.Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        unit,
        progress.TimeRemainingColumn(),
    )
    last_line = time.monotonic()
    with progress.Progress(
        *columns, console=screen, transient=True, disable=not screen.is_terminal
    ) as bar:
        task = bar.add_task(unit, visible=False)

        def show(done: int, total: int) -> None:
            nonlocal last_line
            bar.update(task, completed=done, total=total, visible=total > 1)
            if (
                not screen.is_terminal
                and total > 1
                and time.monotonic() > last_line + _QUIET_SECONDS
            ):
                last_line = time.monotonic()
                typer.echo(f"{done} of {total} {unit}", err=True)

        yield show


def echo_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(cell_text(cell)) for cell in row))
    console.Console(width=_WIDEST).print(table)


def echo_table(table: pd.DataFrame, most: int = 12) -> None:
    """Print the start of a data frame."""
    echo_rows([list(table.columns), *with_flags(table.head(most)).itertuples(index=False)])
    if len(table) > most:
        typer.echo(f"and {len(table) - most} more rows")


def echo_cautions(scan: xr.DataArray) -> None:
    """Say what must be known before a result of this scan is trusted."""
    for caution in cautions(scan):
        echo_note(caution)


def echo_note(text: str) -> None:
    """On standard error, so that a table can be piped."""
    typer.echo(f"Note: {as_flags(text)}", err=True)
