"""The IVUS commands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
import xarray as xr

from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.io.reader import read
from specklestat.ivus import classifier_report, reconstruction_report
from specklestat.ivus.follow_up import Visit, compare_visits, get_scalars, parse_landmarks
from specklestat.ivus.follow_up_report import FOLLOW_UP_FILES, write_follow_up
from specklestat.ivus.model import PlaqueModel
from specklestat.ivus.pullback import Pullback, as_pullback
from specklestat.ivus.report import CONTOUR_FILES, MAP_FILES, PullbackAnalysis, write_results
from specklestat.ivus.review import Review
from specklestat.ivus.sampling import FrameSampling
from specklestat.ivus.segmentation import ContourMasks, build_review
from specklestat.ivus.tissue_maps import MixtureSettings, create_map_analysis
from specklestat.toolkit.options import (
    Group,
    OutputOptions,
    Reading,
    ScanFile,
    echo_rows,
    echo_table,
    option,
    show_progress,
)

Family = Annotated[str, typer.Option(help="gamma, nakagami or rayleigh.", metavar="NAME")]
Components = Annotated[int, typer.Option(help="Components of each tissue's mixture.", metavar="N")]
MaskView = Annotated[
    str | None, option("Whether masks were drawn polar or cartesian, if both would fit.", "VIEW")
]
Gate = Annotated[bool, typer.Option(help="Use only end diastole, if the artery pulsates.")]
SamplingOptions = Annotated[Given, Group(FrameSampling.options)]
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

    def create_classifier(self) -> Any:
        """Create the untrained classifier."""
        from specklestat.ivus.classifier import PlaqueClassifier

        return PlaqueClassifier(self.method, family=self.family, n_components=self.components)


def reconstruct(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(reconstruction_report.Reconstruction.options)],
    reading: Reading,
) -> None:
    scan = as_pullback(read(file, **reading))
    with (
        out.folder(reconstruction_report.RECONSTRUCTION_FILES) as folder,
        show_progress("frames") as progress,
    ):
        reconstruction_report.reconstruct(
            scan, folder, progress, reconstruction_report.Reconstruction(**how)
        )


@dataclass(frozen=True)
class ContourOptions:
    """The reader's contours and choices."""

    review: Annotated[Path | None, option("A saved review, or any contour XML.", "FILE")] = None
    lumen: Annotated[Path | None, option("Your own lumen: a mask or contour XML.", "FILE")] = None
    wall: Annotated[Path | None, option("Your own wall: a mask or contour XML.", "FILE")] = None
    stent: Annotated[Path | None, option("A stent: a mask or contour XML.", "FILE")] = None
    view: MaskView = None
    truth: Annotated[Path | None, option("Contour XML to score against.", "FILE")] = None
    segment: Annotated[
        str | None, option("The first and the last frame to summarise.", "FIRST,LAST")
    ] = None
    references: Annotated[
        str | None, option("The reference frames. One may be left blank.", "DISTAL,PROXIMAL")
    ] = None
    gate: Gate = True


def _parse_frames(name: str, text: str | None) -> list[int | None]:
    """Read the numbers of two frames, either of which may be blank."""
    parts = [part.strip() for part in (text or ",").split(",")]
    if len(parts) != 2 or not all(part.isdecimal() or not part for part in parts):
        raise InputError(f"`{name}=` is the numbers of two frames, such as 120,840; got {text!r}.")
    return [int(part) if part else None for part in parts]


def _analyse(
    scan: xr.DataArray,
    out: OutputOptions,
    own: ContourOptions,
    sampling: Given,
    files: Sequence[str],
    make_analysis: Callable[[Pullback, Review], PullbackAnalysis],
) -> None:
    pullback, how = Pullback.of(scan), FrameSampling.given(**sampling)
    choices = [*_parse_frames("segment", own.segment), *_parse_frames("references", own.references)]
    sources = {"review": own.review, "lumen": own.lumen, "wall": own.wall, "stent": own.stent}
    with out.recording(pullback.frames, files) as recording:
        review = build_review(
            pullback, **sources, gate=own.gate, view=own.view, progress=recording.progress
        )
        review.choose_frames(*choices)
        found = write_results(recording, pullback, make_analysis(pullback, review), how, own.truth)
    columns = found.frames.filter(
        regex="^frame|(lumen|vessel|plaque|stent)_area$|burden|unit|reason"
    )
    echo_table(columns.dropna(axis=1, how="all"))
    if len(found.frames) > 1:
        typer.echo()
        echo_rows(found.summary.dropna().items())
    if found.agreement is not None:
        typer.echo()
        echo_table(found.agreement)


def contours(
    file: ScanFile,
    out: OutputOptions,
    own: ContourOptions,
    sampling: SamplingOptions,
    reading: Reading,
) -> None:
    scan = read(file, **reading)
    _analyse(scan, out, own, sampling, CONTOUR_FILES, lambda _, review: ContourMasks(review=review))


def compare(
    baseline: Annotated[Path, typer.Argument(metavar="BASELINE", help="The first pullback.")],
    follow_up: Annotated[Path, typer.Argument(metavar="FOLLOW_UP", help="The later pullback.")],
    out: OutputOptions,
    sampling: SamplingOptions,
    reading: Reading,
    baseline_review: Annotated[Path | None, option("The baseline's contour XML.", "FILE")] = None,
    follow_up_review: Annotated[Path | None, option("The follow-up's contour XML.", "FILE")] = None,
    landmarks: Annotated[
        str | None,
        option("Frames that show the same place, as baseline=follow-up: 120=96,610=571.", "PAIRS"),
    ] = None,
    gate: Gate = True,
) -> None:
    pins, how = parse_landmarks(landmarks), FrameSampling.given(**sampling)
    pullbacks = [Pullback.of(read(file, **reading)) for file in (baseline, follow_up)]
    with out.folder(FOLLOW_UP_FILES) as folder, show_progress("frames") as progress:
        visits = [
            Visit.measure(pullback, review=review, gate=gate, progress=progress)
            for pullback, review in zip(pullbacks, (baseline_review, follow_up_review), strict=True)
        ]
        result = compare_visits(visits, pins, how)
        write_follow_up(folder, visits, result, how)
    echo_rows(get_scalars(result).items())


def map_vessel(
    file: ScanFile,
    out: OutputOptions,
    how: Annotated[Given, Group(MixtureSettings.options)],
    own: ContourOptions,
    sampling: SamplingOptions,
    reading: Reading,
) -> None:
    maps = partial(create_map_analysis, mixture=MixtureSettings(**how))
    _analyse(read(file, **reading), out, own, sampling, MAP_FILES, maps)


def classify(
    file: ScanFile,
    model: Annotated[Path, option("The model.json that train wrote.", "FILE")],
    out: OutputOptions,
    own: ContourOptions,
    sampling: SamplingOptions,
    reading: Reading,
) -> None:
    maps = partial(create_map_analysis, model=PlaqueModel.load(model))
    _analyse(read(file, **reading), out, own, sampling, MAP_FILES, maps)


def train(
    manifest: Manifest,
    out: OutputOptions,
    model: ModelOptions,
    reading: Reading,
    view: MaskView = None,
) -> None:
    with out.folder(classifier_report.TRAINING_FILES) as folder:
        classifier_report.train(
            model.create_classifier(),
            *classifier_report.read_labelled_scans(manifest, reading, view),
            folder,
        )


def evaluate(
    manifest: Manifest,
    out: OutputOptions,
    model: ModelOptions,
    reading: Reading,
    view: MaskView = None,
    folds: Annotated[int, typer.Option(help="Groups of arteries to hold out.", metavar="N")] = 5,
) -> None:
    with out.folder(classifier_report.EVALUATION_FILES) as folder:
        labelled = classifier_report.read_labelled_scans(manifest, reading, view)
        result = classifier_report.evaluate(model.create_classifier(), *labelled, folder, folds)
    echo_table(result.recall.rename_axis("recall").reset_index())
    typer.echo(f"Balanced accuracy per pixel: {result.balanced_accuracy:.3f}")
