"""The table of commands. Each is imported, and gets its options, only when it is asked for."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from specklestat.core.version import __version__

# In the order of --help: each command's function in this package, and what it does.
COMMANDS = {
    "info": (
        "specklestat.cli.info:info",
        "Say what a file holds, and what was guessed or assumed.",
    ),
    "map": (
        "specklestat.maps.commands:map_scan",
        "Map a scan's speckle, and measure regions of it.",
    ),
    "spectral": (
        "specklestat.spectra.commands:spectral",
        "Map attenuation and backscatter against a phantom.",
    ),
    "locate": ("specklestat.lesions.commands:locate", "Outline candidate lesions."),
    "compare": (
        "specklestat.changes.commands:compare",
        "Outline what changed between two scans, or in a recording.",
    ),
    "demo": (
        "specklestat.papers.commands:demo",
        "Simulate a liver and a diseased artery, and analyse both.",
    ),
    "despeckle": (
        "specklestat.maps.commands:despeckle",
        "Remove speckle from RF, an envelope or a B-mode picture.",
    ),
    "export": (
        "specklestat.maps.commands:export",
        "Write the B-mode, to draw masks on in another program.",
    ),
    "view": (
        "specklestat.maps.commands:view",
        "Look at a scan and its maps in a window, and draw regions.",
    ),
    "batch": (
        "specklestat.cli.batch:batch",
        "Analyse and test a whole study. Exits with 1 if a file failed.",
    ),
    "fit": (
        "specklestat.papers.commands:fit",
        "Rank the speckle models of one scan, or compare them in several.",
    ),
    "simulate": ("specklestat.papers.commands:simulate", "Simulate a scan whose truth is known."),
    "reproduce": (
        "specklestat.papers.commands:reproduce",
        "Repeat the experiments of the papers on MKL and IVUS.",
    ),
    "ivus contours": (
        "specklestat.ivus.commands:contours",
        "Outline and measure the lumen and vessel of a pullback.",
    ),
    "ivus reconstruct": (
        "specklestat.ivus.commands:reconstruct",
        "Go from RF to the polar envelope and its picture.",
    ),
    "ivus map": (
        "specklestat.ivus.commands:map_vessel",
        "Map a speckle mixture's classes, without training.",
    ),
    "ivus classify": (
        "specklestat.ivus.commands:classify",
        "Classify and measure plaque with your own model.",
    ),
    "ivus train": (
        "specklestat.ivus.commands:train",
        "Train a plaque classifier on labelled frames.",
    ),
    "ivus evaluate": (
        "specklestat.ivus.commands:evaluate",
        "Cross-validate a plaque classifier by artery.",
    ),
}


class _OnDemand(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if (words := f"{ctx.info_name} {name}" if ctx.parent else name) in COMMANDS:
            from specklestat.cli.building import built

            command = built(*COMMANDS[words])
        return name, command, rest


app = typer.Typer(
    cls=_OnDemand,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    epilog="Start with specklestat demo, or with specklestat info FILE. Each command has a --help.",
)
_ivus = typer.Typer(cls=_OnDemand, no_args_is_help=True, help="Intravascular ultrasound.")
app.add_typer(_ivus, name="ivus")
for _words, (_, _summary) in COMMANDS.items():
    (_ivus if " " in _words else app).command(_words.split()[-1], help=_summary)(lambda: None)


def main() -> None:
    """Run the command line."""
    # Imports make a million lasting objects, and sweeping those took a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A scheduler's time limit ends a run as Ctrl-C does, so that its unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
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
