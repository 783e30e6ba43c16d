"""The command that writes a simulated scan."""

from typing import Annotated

import typer

from specklestat.core.settings import Given
from specklestat.simulate import export
from specklestat.toolkit.options import (
    Group,
    OutputOptions,
    SeedOption,
)


def simulate(
    out: OutputOptions,
    how: Annotated[Given, Group(export.Phantom.options)],
    phantom: Annotated[
        str,
        typer.Argument(
            metavar="PHANTOM",
            help="liver, fatty-liver, reference, artery, pullback, ablation, texture or walk.",
        ),
    ] = "liver",
    seed: SeedOption = 0,
) -> None:
    with out.folder(export.FILES) as folder:
        export.write_phantom(folder, export.Phantom(name=phantom, seed=seed, **how))
