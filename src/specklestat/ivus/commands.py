"""The IVUS commands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
import xarray as xr

from specklestat.core.settings import Given
from specklestat.io.reader import read
from specklestat.ivus import plaque_report
from specklestat.ivus.contouring import Contouring, outlined
from specklestat.ivus.model import PlaqueModel
from specklestat.ivus.outlines import Outlines
from specklestat.ivus.pullback import Pullback, as_pullback
from specklestat.ivus.report import CONTOUR_FILES, MAP_FILES, analyse_pullback
from specklestat.ivus.vessel import Bands, Mixtures, Tissues, vessel_maps
from specklestat.toolkit.options import (
    Group,
    OutputOptions,
    Reading,
    ScanFile,
    echo_rows,
    echo_table,
    option,
    progress_bar,
)

Family = Annotated[str, typer.Option(help="gamma, nakagami or rayleigh.", metavar="NAME")]
Components = Annotated[int, typer.Option(help="Components of each tissue's mixture.", metavar="N")]
View = Annotated[
    str | None, option("Whether masks were drawn polar or cartesian, if both would fit.", "VIEW")
]
Manifest = Annotated[
    Path,
    typer.Argument(metavar="MANIFEST", help="A table with the columns file, labels and artery."),
]


@dataclass(frozen=True)
class ModelOptions:
    """Which classifier to train."""

    method: Annotated[
        str, typer.Option(help="context, or bayes for the plain Bayes rule.", metavar="NAME")
    ] = "context"
    family: Family = "gamma"
    components: Components = 3

    def classifier(self) -> Any:
        """The untrained classifier."""
        from specklestat.ivus.classifier import PlaqueClassifier

        return PlaqueClassifier(self.method, family=self.family, n_components=self.components)


def reconstruct(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(plaque_report.Reconstruction.options)],
    reading: Reading,
) -> None:
    scan = as_pullback(read(file, **reading))
    with (
        out.folder(plaque_report.RECONSTRUCTION_FILES) as folder,
        progress_bar("frames") as progress,
    ):
        plaque_report.reconstruct(scan, folder, progress, plaque_report.Reconstruction(**how))


@dataclass(frozen=True)
class ContourOptions:
    """The user's own contours, and gating."""

    lumen: Annotated[Path | None, option("Your own lumen: a mask or contour XML.", "FILE")] = None
    wall: Annotated[Path | None, option("Your own wall: a mask or contour XML.", "FILE")] = None
    view: View = None
    truth: Annotated[Path | None, option("Contour XML to score against.", "FILE")] = None
    gate: Annotated[bool, typer.Option(help="Use end diastole alone, if the artery pulsates.")] = (
        True
    )


def _analyse(
    scan: xr.DataArray,
    out: OutputOptions,
    own: ContourOptions,
    files: Sequence[str],
    analysis_of: Callable[[Pullback, Outlines], Contouring | Bands | Tissues],
) -> None:
    pullback = Pullback.of(scan)
    with out.recording(pullback.frames, files) as recording:
        outlines = outlined(
            pullback, own.lumen, own.wall, gate=own.gate, view=own.view, progress=recording.progress
        )
        found = analyse_pullback(recording, pullback, analysis_of(pullback, outlines), own.truth)
    echo_table(
        found.frames.filter(regex="^frame|_area$|burden|unit|reason").dropna(axis=1, how="all")
    )
    if len(found.frames) > 1:
        typer.echo()
        echo_rows(found.results.dropna().items())
    if found.agreement is not None:
        typer.echo()
        echo_table(found.agreement)


def contours(file: ScanFile, out: OutputOptions, own: ContourOptions, reading: Reading) -> None:
    scan = read(file, **reading)
    _analyse(scan, out, own, CONTOUR_FILES, lambda _, outlines: Contouring(outlines=outlines))


def map_vessel(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(Mixtures.options)],
    own: ContourOptions,
    reading: Reading,
) -> None:
    maps = partial(vessel_maps, mixture=Mixtures(**how))
    _analyse(read(file, **reading), out, own, MAP_FILES, maps)


def classify(
    file: ScanFile,
    model: Annotated[Path, option("The model.json that train wrote.", "FILE")],
    out: OutputOptions,
    own: ContourOptions,
    reading: Reading,
) -> None:
    maps = partial(vessel_maps, model=PlaqueModel.load(model))
    _analyse(read(file, **reading), out, own, MAP_FILES, maps)


def train(
    manifest: Manifest, out: OutputOptions, model: ModelOptions, reading: Reading, view: View = None
) -> None:
    with out.folder(plaque_report.TRAINING_FILES) as folder:
        plaque_report.train(
            model.classifier(), *plaque_report.labelled_scans(manifest, reading, view), folder
        )


def evaluate(
    manifest: Manifest,
    out: OutputOptions,
    model: ModelOptions,
    reading: Reading,
    view: View = None,
    folds: Annotated[int, typer.Option(help="Groups of arteries to hold out.", metavar="N")] = 5,
) -> None:
    with out.folder(plaque_report.EVALUATION_FILES) as folder:
        labelled = plaque_report.labelled_scans(manifest, reading, view)
        result = plaque_report.evaluate(model.classifier(), *labelled, folder, folds)
    echo_table(result.recall.rename_axis("recall").reset_index())
    typer.echo(f"Balanced accuracy per pixel: {result.balanced_accuracy:.3f}")
