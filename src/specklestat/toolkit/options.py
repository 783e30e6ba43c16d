"""The options and the printed output that all commands share."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
import xarray as xr
from rich import console, progress
from rich.table import Table
from rich.text import Text

from specklestat.core.arrays import Array
from specklestat.core.errors import as_flags
from specklestat.core.settings import Given, Option
from specklestat.core.threads import set_threads
from specklestat.engine.folder import BIBLIOGRAPHY, FIGURES, METHODS, output_folder
from specklestat.engine.frame import Preparation
from specklestat.engine.frames import Frames
from specklestat.engine.roi import Roi
from specklestat.io.masks import read_mask
from specklestat.io.reader import READ_OPTIONS
from specklestat.io.tables import reword_reasons
from specklestat.report.document import format_cell
from specklestat.report.facts import list_cautions
from specklestat.report.recording import Progress, Recording

_WIDEST = 1000  # Rows of up to this many characters are not wrapped, so that they can be searched.
_QUIET_SECONDS = 5  # The time between two lines of progress in a log.


@dataclass(eq=False)
class Group:
    """A set of options that a command takes from a settings class, and receives as one dict."""

    options: Callable[[], Mapping[str, Option]]
    panel: str | None = None


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    """Declare an option that has no default to show."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


ScanFile = Annotated[Path, typer.Argument(metavar="FILE", help="The scan.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are there.")]
Threads = Annotated[int | None, option("Threads to use; all cores if not given.", "N")]
RoiOption = Annotated[
    Path | None,
    option("Regions to measure: a mask, a name such as liver, or x=-9..9mm,z=30..60mm.", "MASK"),
]
Mask = Annotated[Path | None, option("Use only the samples inside this mask.", "MASK")]
Reading = Annotated[Given, Group(READ_OPTIONS.copy, "How to read the file (these override it)")]
Preparing = Annotated[Given, Group(Preparation.options, "Which samples are analysed")]


@dataclass(frozen=True)
class OutputOptions:
    """The options that say where results go."""

    output: Annotated[Path, option("The folder for the results.", "DIR", "--output", "-o")]
    overwrite: Overwrite = False
    threads: Threads = None

    @contextmanager
    def folder(self, names: Sequence[str]) -> Iterator[Path]:
        """Yield a folder whose files reach the output only if the whole run succeeds."""
        set_threads(self.threads)
        with output_folder(self.output, names, overwrite=self.overwrite) as scratch:
            yield scratch
            beside = METHODS, BIBLIOGRAPHY, f"{FIGURES}/"
            written = [name for name in (*names, *beside) if (scratch / name).exists()]
        typer.echo(f"Wrote {', '.join(written)} in {self.output}")

    @contextmanager
    def recording(
        self, frames: Frames, names: Sequence[str], roi: Roi | None = None
    ) -> Iterator[Recording]:
        """Yield a recording that is analysed into the output, with a progress bar."""
        with self.folder(names) as folder, show_progress("frames") as progress:
            recording = Recording(frames, folder, progress, roi=roi or Roi())
            echo_cautions(recording.scan)
            yield recording


def read_optional_mask(
    path: Path | None, scan: xr.DataArray, *, empty: bool = False
) -> Array | None:
    """Read the mask in a file, if a file was named."""
    return None if path is None else read_mask(path, scan, allow_empty=empty)


SeedOption = Annotated[
    int, typer.Option(help="The same seed gives the same data.", metavar="N", min=0)
]


@contextmanager
def show_progress(unit: str) -> Iterator[Progress]:
    """Yield a function of (done, total) that shows a bar, or an occasional line in a log."""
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
        table.add_row(*(Text(format_cell(cell)) for cell in row))
    console.Console(width=_WIDEST).print(table)


def echo_table(table: pd.DataFrame, most: int = 12) -> None:
    """Print the start of a data frame."""
    echo_rows([list(table.columns), *reword_reasons(table.head(most)).itertuples(index=False)])
    if len(table) > most:
        typer.echo(f"and {len(table) - most} more rows")


def echo_cautions(scan: xr.DataArray) -> None:
    """Print what a user must know before trusting a result of this scan."""
    for caution in list_cautions(scan):
        echo_note(caution)


def echo_note(text: str) -> None:
    """Print a note on standard error, so that a table can be piped."""
    typer.echo(f"Note: {as_flags(text)}", err=True)
