"""What all commands share: option groups, errors, progress and output."""

import atexit
import dataclasses
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import typer

from specklestat.errors import InputError, as_flags
from specklestat.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
given_files: ContextVar[list[Path]] = ContextVar("given_files")  # those of the running command


def main() -> None:
    """Run the command line."""
    # Imports make a million lasting objects, and sweeping those took a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if not any(word == "view" or word.startswith("--scheduler") for word in sys.argv):
        # xarray imports these if it finds them, only to learn that our arrays are not theirs.
        hidden: Any = dict.fromkeys({"dask", "distributed", "pint"} - sys.modules.keys())
        sys.modules.update(hidden)
    app(prog_name="specklestat")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"specklestat {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Ultrasound speckle statistics. Research software, not a medical device."""


def command(name: str, group: typer.Typer = app) -> Callable[[Callable[..., None]], Any]:
    """Register a command. A parameter that is a dataclass stands for all of its fields' options."""

    def register(function: Callable[..., None]) -> Any:
        parameters = inspect.signature(function).parameters.values()
        groups: dict[str, Any] = {
            p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
        }
        flat = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for p in parameters
            for each in (
                inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
            )
        ]

        @functools.wraps(function)
        def run(**values: Any) -> None:
            given_files.set([v for v in values.values() if isinstance(v, Path) and v.is_file()])
            for key, options in groups.items():
                names = [field.name for field in dataclasses.fields(options)]
                values[key] = options(**{field: values.pop(field) for field in names})
            with _plain_errors():
                _announce_compiling()
                function(**values)

        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in flat}
        return group.command(name)(run)

    return register


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, MemoryError) as error:
        advice = " Analyse fewer frames at once, with --frames." * isinstance(error, MemoryError)
        typer.echo(f"Error: {as_flags(str(error)) or 'out of memory.'}{advice}", err=True)
        raise typer.Exit(1) from None


@functools.cache
def _announce_compiling() -> None:
    from specklestat.compiled import when_compiling

    message = "Compiling for this machine. That happens once and can take a minute."
    when_compiling(lambda: typer.echo(message, err=True))


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A function of (done, total) that shows a bar, or a line now and then in a log."""
    import time

    from rich import console, progress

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
            if not screen.is_terminal and total > 1 and time.monotonic() > last_line + 5:
                last_line = time.monotonic()
                typer.echo(f"{done} of {total} {unit}", err=True)

        yield show


def echo_rows(rows: Iterable[Sequence[Any]]) -> None:
    """Print rows in aligned columns."""
    from specklestat.report.document import cell_text

    cells = [[cell_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def echo_table(table: Any, most: int = 12) -> None:
    """Print the start of a data frame."""
    echo_rows([list(table.columns), *table.head(most).itertuples(index=False)])
    if len(table) > most:
        typer.echo(f"and {len(table) - most} more rows")
