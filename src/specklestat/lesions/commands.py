"""The commands that outline lesions, and that learn to outline those of another organ."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import as_flags
from specklestat.core.settings import Given
from specklestat.core.threads import set_threads
from specklestat.io.reader import read
from specklestat.lesions import report, training
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.detection import LesionDetection
from specklestat.lesions.figures import PLACED, select_columns
from specklestat.lesions.training_card import summarise_scores
from specklestat.report.recording import MAPS
from specklestat.toolkit.dicom_option import (
    DICOM_FILES,
    LABELS_FILE,
    MAP_FILE,
    DicomExport,
    DicomOption,
)
from specklestat.toolkit.options import (
    Group,
    OutputOptions,
    Preparing,
    Reading,
    ScanFile,
    echo_table,
    option,
    read_optional_mask,
    show_progress,
)

_SHOWN = ["frame", "candidate", "score", "sample", "line", "diameter_mm"]
_SHOWN += ["solidity", "echogenicity", "m", "around_m", "contrast_db"]


def locate(
    file: ScanFile,
    out: OutputOptions,
    options: Annotated[Given, Group(LesionDetection.options)],
    preparing: Preparing,
    reading: Reading,
    search: Annotated[Path | None, option("Look only inside this mask.", "MASK")] = None,
    reference: Annotated[
        Path | None, option("Your own outlines, to score against.", "MASK")
    ] = None,
    dicom: DicomOption = False,
) -> None:
    scan = read(file, **reading)
    export = DicomExport.plan(dicom, file, scan, LABELS_FILE, MAP_FILE)
    within, truth = (
        read_optional_mask(search, scan),
        read_optional_mask(reference, scan, empty=True),
    )
    with out.recording(
        prepare_images(scan, **preparing), (*report.FILES, *DICOM_FILES)
    ) as recording:
        table = report.locate_recording(recording, options, within, truth)
        export.write(recording.folder / MAPS, {LABELS_FILE: "labels", MAP_FILE: "probability"})
    if missing := table.attrs["without_liver"]:
        typer.echo(as_flags(report.describe_missing_liver(missing, len(recording.frames))))
    if places := table.attrs["places"]:
        typer.echo("\n".join([*places, PLACED]))
    else:
        typer.echo(f"Candidate regions (not diagnoses): {table['candidate'].nunique()}")
    if len(table):
        echo_table(select_columns(table, _SHOWN))


def train(
    manifest: Annotated[
        Path,
        typer.Argument(
            metavar="MANIFEST",
            help="A table with the columns file, roi and subject.",
            show_default=False,
        ),
    ],
    out: OutputOptions,
    encoder: Annotated[
        str, typer.Option(help="A DINOv2 on the model hub, or its folder.", metavar="NAME|DIR")
    ] = training.DEFAULT_ENCODER,
) -> None:
    set_threads(out.threads)
    with show_progress("percent of the training") as progress:
        scores = training.train(
            manifest, out.output, encoder=encoder, overwrite=out.overwrite, progress=progress
        )
    typer.echo(summarise_scores(scores))
    typer.echo(f"Wrote {', '.join(training.FILES)} in {out.output}")
