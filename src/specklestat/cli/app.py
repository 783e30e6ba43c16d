"""The application. It lists the registered commands, and imports each only when it is called."""

import io
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from specklestat.cli.help_page import HelpPage
from specklestat.core.version import __version__
from specklestat.engine.registry import Command, collect

_FRONT_COMMANDS = {
    "info": Command(
        "specklestat.cli.viewing:info",
        "Say what a file holds, and what was guessed or assumed.",
        "none",
    ),
    "view": Command(
        "specklestat.cli.viewing:view",
        "Look at a scan and its maps in a window, and draw regions.",
        "none",
    ),
    "export": Command(
        "specklestat.cli.viewing:export",
        "Write the B-mode, to draw masks on in another program.",
        "none",
    ),
    # A study has its own options for figures, because its settings file and its workers need them.
    "batch": Command(
        "specklestat.cli.batch:batch",
        "Analyse and test a whole study. Exits with 1 if a file failed.",
        "none",
    ),
    "statistics": Command(
        "specklestat.cli.statistics:statistics",
        "Make a study's statistics for your own table of measures.",
        "none",
    ),
}


def list_commands() -> dict[str, Command]:
    """List every command by the words that call it, in the order of --help."""
    return _FRONT_COMMANDS | collect("commands")


class _OnDemand(HelpPage, TyperGroup):
    """A group that imports a command, and builds its options, only when it is called."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        words = f"{ctx.info_name} {name}" if ctx.parent else str(name)
        if registered := list_commands().get(words):
            from specklestat.cli.command_builder import build_command

            command = build_command(str(name), registered)
        return name, command, rest


def build_app() -> typer.Typer:
    """Create the application, with a placeholder for each command."""
    app = typer.Typer(
        cls=_OnDemand,
        callback=_about,
        no_args_is_help=True,
        context_settings={"max_content_width": 100},
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        epilog="Start with specklestat demo or specklestat info FILE. Each command has a --help.",
    )
    groups = {"": app}
    for name, summary in collect("command_groups").items():
        groups[name] = typer.Typer(cls=_OnDemand, no_args_is_help=True, help=summary)
        app.add_typer(groups[name], name=name)
    for words, command in list_commands().items():
        group, _, name = words.rpartition(" ")
        groups[group].command(name, help=command.summary)(lambda: None)
    return app


def main() -> None:
    """Run the command line."""
    # A scheduler's time limit ends a run as Ctrl-C does, so that its unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit its encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    build_app()(prog_name="specklestat")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"specklestat {__version__}")
        raise typer.Exit


def _about(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Ultrasound speckle statistics. Research software, not a medical device."""
