"""Turning a function into a command: its groups of options are expanded, and errors become
messages.
"""

import dataclasses
import errno
import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

import typer

from specklestat.cli.help_page import CommandWithHelp
from specklestat.core.errors import InputError, as_flags, offer_flags
from specklestat.core.kernels.compilation import when_compiling
from specklestat.core.paths import record_inputs
from specklestat.core.settings import Given, Option
from specklestat.engine.registry import Command, resolve
from specklestat.report.style import FigureStyle, FileStyle, use_style
from specklestat.toolkit.options import Group, echo_note

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RARELY_NEEDED = ("overwrite", "threads", "workers", "scheduler")
_FIGURE_OPTIONS = {"none": {}, "files": FileStyle.options(), "map": FigureStyle.options()}


def build_command(name: str, registered: Command) -> Any:
    """Turn a registered function into a command.

    A parameter that is a dataclass stands for its fields. One that is annotated with a `Group`
    stands for its options, and receives those that were given. A command that draws also
    gets the options of its figures.
    """
    function = resolve(registered.function)
    parameters = signature(function).parameters.values()
    groups = {each: members for each in parameters if (members := _list_members(each))}
    drawing = _FIGURE_OPTIONS[registered.figures]

    def run(**values: Any) -> None:
        style = {name: values.pop(name) for name in drawing}
        for group, members in groups.items():
            values[group.name] = _gather(group, {m.name: values.pop(m.name) for m in members})
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        with (
            offer_flags(flags),
            _print_errors_plainly(),
            record_inputs(),
            use_style(FigureStyle.given(**style)),
        ):
            _announce_compiling()
            function(**values)

    flat = [
        member.replace(kind=Parameter.KEYWORD_ONLY)
        for each in parameters
        for member in groups.get(each, [each])
    ]
    # In --help, a command's usual options come first.
    flat.sort(key=lambda each: each.name in _RARELY_NEEDED)
    flat += [_make_parameter(name, each, "Figures") for name, each in drawing.items()]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command(name, cls=CommandWithHelp, help=registered.summary)(run)
    command = typer.main.get_command(alone)
    return command


def _list_members(parameter: Parameter) -> list[Parameter]:
    """List the options that a parameter stands for. A plain parameter has none."""
    if dataclasses.is_dataclass(parameter.annotation):
        return list(signature(parameter.annotation).parameters.values())  # type: ignore[arg-type]
    for group in get_args(parameter.annotation):
        if isinstance(group, Group):
            return [
                _make_parameter(name, each, group.panel) for name, each in group.options().items()
            ]
    return []


def _gather(group: Parameter, values: Given) -> object:
    given = {name: value for name, value in values.items() if value is not None}
    is_class = dataclasses.is_dataclass(group.annotation)
    return group.annotation(**given) if is_class else given


def _make_parameter(name: str, each: Option, panel: str | None) -> Parameter:
    default = "on" if each.default is True else str(each.default or "")
    how = typer.Option(
        help=each.help,
        metavar=each.metavar,
        rich_help_panel=each.heading or panel,
        show_default=default or False,
    )
    kind = list[str] if each.adds else each.type
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, how]
    )


@contextmanager
def _print_errors_plainly() -> Iterator[None]:
    """Print errors and warnings without Python's file names and line numbers."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: echo_note(str(message))
            yield
    except (InputError, OSError, MemoryError) as error:
        typer.echo(f"Error: {as_flags(_explain(error))}", err=True)
        raise typer.Exit(1) from None


def _explain(error: Exception) -> str | InputError:
    """Give the errors that the system raises a cause and a fix."""
    if isinstance(error, MemoryError):
        return InputError("out of memory.", "Analyse fewer frames at once, with `frames=`.")
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        cause = f"there is no room for the results ({error.strerror})."
        return InputError(cause, "Free some space.", "Choose another `output=`.")
    return error if isinstance(error, InputError) else str(error)


@functools.cache
def _announce_compiling() -> None:
    message = "Compiling for this machine. That happens once and can take a minute."
    when_compiling(lambda: typer.echo(message, err=True))
