"""The IVUS commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from specklestat.cli.app import app, command, echo_table, progress_bar
from specklestat.cli.options import OutputOptions, ReadOptions, ScanFile, Text, option

group = typer.Typer(
    no_args_is_help=True, help="Intravascular ultrasound: from RF to classified plaque."
)
app.add_typer(group, name="ivus")

Family = Annotated[str, typer.Option(help="gamma, nakagami or rayleigh.", metavar="NAME")]
Components = Annotated[int, typer.Option(help="Components of each mixture.", metavar="N")]
View = Annotated[
    Text, option("Whether masks were drawn polar or cartesian, if both would fit.", "VIEW")
]
Wall = Annotated[Path | None, option("Your own outline of the vessel's wall.", "MASK")]
Manifest = Annotated[
    Path,
    typer.Argument(metavar="MANIFEST", help="A table with the columns file, labels and artery."),
]


@dataclass(frozen=True)
class ModelOptions:
    """Which classifier to train."""

    method: Annotated[
        str, typer.Option(help="context, or the chapter's bayes.", metavar="NAME")
    ] = "context"
    family: Family = "gamma"
    components: Components = 3

    def classifier(self) -> Any:
        """The untrained classifier."""
        from specklestat.tissue.plaque import PlaqueClassifier

        return PlaqueClassifier(self.method, family=self.family, n_components=self.components)


def _scan(file: Path, reading: ReadOptions) -> Any:
    from specklestat.signal.ivus import as_ivus

    return as_ivus(reading.read(file))


@command("reconstruct", group)
def reconstruct(
    file: ScanFile,
    out: OutputOptions,
    reading: ReadOptions,
    tgc: Annotated[Text, option("chapter (default for RF), attenuation or none.", "MODE")] = None,
    band: Annotated[
        Text, option("The band-pass; 20-60MHz for a 40 MHz catheter.", "LOW-HIGH")
    ] = None,
) -> None:
    """Run the reconstruction chain, from RF to the polar envelope and its picture."""
    from specklestat.workflows import vessels

    scan = _scan(file, reading)
    with out.folder(vessels.RECONSTRUCTION_FILES) as folder, progress_bar("frames") as progress:
        vessels.reconstruct(scan, folder, progress, tgc=tgc, band=band)


def _map(
    scan: Any, out: OutputOptions, wall: Path | None, view: str | None, **options: Any
) -> None:
    from specklestat.io.masks import read_mask
    from specklestat.tissue.vessel import vessel_analysis
    from specklestat.workflows import vessels

    frames, analysis = vessel_analysis(
        scan, wall=wall and read_mask(wall, scan, view=view), **options
    )
    with out.recording(scan, frames, vessels.MAP_FILES) as recording:
        table = vessels.map_vessel(recording, analysis)
    echo_table(table.dropna(axis=1, how="all"))


@command("map", group)
def map_vessel(
    file: ScanFile,
    out: OutputOptions,
    reading: ReadOptions,
    family: Family = "gamma",
    components: Components = 4,
    wall: Wall = None,
    view: View = None,
) -> None:
    """Make a mixture's probability maps, and find the lumen. Needs no model."""
    _map(_scan(file, reading), out, wall, view, family=family, components=components)


@command("classify", group)
def classify(
    file: ScanFile,
    model: Annotated[Path, option("The model.json that train wrote.", "FILE")],
    out: OutputOptions,
    reading: ReadOptions,
    wall: Wall = None,
    view: View = None,
) -> None:
    """Classify and measure plaque with your own model."""
    from specklestat.tissue.plaque_model import PlaqueModel

    _map(_scan(file, reading), out, wall, view, model=PlaqueModel.load(model))


@command("train", group)
def train(
    manifest: Manifest,
    out: OutputOptions,
    model: ModelOptions,
    reading: ReadOptions,
    view: View = None,
) -> None:
    """Train a plaque classifier on labelled frames."""
    from specklestat.workflows import vessels

    with out.folder(vessels.TRAINING_FILES) as folder:
        vessels.train(
            model.classifier(), *vessels.labelled_scans(manifest, reading.hints, view), folder
        )


@command("evaluate", group)
def evaluate(
    manifest: Manifest,
    out: OutputOptions,
    model: ModelOptions,
    reading: ReadOptions,
    view: View = None,
    folds: Annotated[int, typer.Option(help="Groups of arteries to hold out.", metavar="N")] = 5,
) -> None:
    """Cross-validate a plaque classifier by artery."""
    from specklestat.workflows import vessels

    with out.folder(vessels.EVALUATION_FILES) as folder:
        labelled = vessels.labelled_scans(manifest, reading.hints, view)
        result = vessels.evaluate(model.classifier(), *labelled, folder, folds)
    echo_table(result.recall.rename_axis("recall").reset_index())
    typer.echo(f"Balanced accuracy per pixel: {result.balanced_accuracy:.3f}")
