"""The folders of results of training and of evaluating a plaque classifier."""

from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.settings import Given
from specklestat.engine.folder import REPORT
from specklestat.io.manifest import read_manifest
from specklestat.io.masks import read_mask
from specklestat.io.reader import read
from specklestat.io.tables import write_table
from specklestat.ivus import tissue_figures as figures
from specklestat.ivus.contour_figures import mask_outside_wall, plot_cross_section
from specklestat.ivus.methods import describe_classifier
from specklestat.ivus.polar import TISSUES
from specklestat.ivus.pullback import Pullback, as_pullback
from specklestat.ivus.segmentation import build_review
from specklestat.ivus.tissue_maps import TissueMaps
from specklestat.report.document import Report
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import frame_at

if TYPE_CHECKING:
    from specklestat.ivus.classifier import Evaluation, PlaqueClassifier

TRAINING_FILES = ("model.json", REPORT)
EVALUATION_FILES = ("per_pixel.csv", "per_plaque.csv", "confusion.png", REPORT)


def read_labelled_scans(
    manifest: Path, hints: Given, view: str | None
) -> tuple[list[xr.DataArray], list[Array], list[str | None]]:
    """Read the scans, labels and arteries that the columns of a manifest name."""
    entries = read_manifest(manifest)
    scans = [
        as_pullback(read(entry.required_path("file"), **hints | entry.hints)) for entry in entries
    ]
    labels = [
        read_mask(e.required_path("labels"), s, view=view)
        for e, s in zip(entries, scans, strict=True)
    ]
    return scans, labels, [entry.get("artery") for entry in entries]


def train(
    classifier: "PlaqueClassifier",
    scans: list[xr.DataArray],
    labels: list[Array],
    arteries: list[str | None],
    folder: Path,
) -> None:
    """Write `TRAINING_FILES`."""
    model = classifier.fit(scans, labels, None if None in arteries else arteries).model_
    model.save(folder / "model.json")
    report = Report("Plaque model")
    report.text(f"Trained on {len(scans)} scans. Its accuracy is unknown until it is evaluated.")
    example = plot_classified_frame(classifier, frame_at(scans[0], 0))
    report.figure(
        example,
        "The first training frame, classified. This is not a test of the model.",
        name="example",
    )
    rows = [
        (
            TISSUES[label],
            prior,
            *(
                ", ".join(f"{v:.3g}" for v in part)
                for part in (fit.weights, fit.shapes, fit.scales)
            ),
        )
        for label, prior, fit in zip(model.classes, model.priors, model.mixtures, strict=True)
    ]
    report.table(rows, ("tissue", "fraction of labels", "mixture weights", "shapes", "scales"))
    report.heading("Settings and acquisition")
    report.table(
        [*classifier.get_params().items(), ("signal", model.kind), *model.acquisition.items()]
    )
    report.methods(describe_classifier(classifier.get_params(), len(scans)))
    report.save(folder / REPORT)


def plot_classified_frame(classifier: "PlaqueClassifier", scan: xr.DataArray) -> Figure:
    """Show one frame with its contours and its tissues."""
    title = "B-mode (simulated)" if Acquisition.of(scan).simulated else "B-mode"
    pullback = Pullback.of(scan)
    frame, review = pullback.frames[0], build_review(pullback)
    tissues = TissueMaps(pullback=pullback, review=review, model=classifier.model_)
    classes = None
    if not review.reasons[0]:
        classes = mask_outside_wall(tissues.run(frame)["labels"], review, 0), figures.TISSUE_PALETTE
    return plot_cross_section(review, 0, pullback.display_grey(frame), title, classes)


def evaluate(
    classifier: "PlaqueClassifier",
    scans: list[xr.DataArray],
    labels: list[Array],
    arteries: list[str | None],
    folder: Path,
    folds: int,
) -> "Evaluation":
    """Write `EVALUATION_FILES`, and return the evaluation."""
    if None in arteries:
        raise InputError(
            "A row has no artery, so one artery could be used both for training and for testing.",
            "Name the artery in every row.",
        )
    result = classifier.cross_validate(scans, labels, arteries, folds=folds)
    write_table(result.per_pixel.reset_index(), folder / "per_pixel.csv")
    write_table(result.per_plaque.reset_index(), folder / "per_plaque.csv")
    report = Report("Plaque classifier, cross-validated by artery")
    report.text(
        f"{result.arteries} arteries. Balanced accuracy per pixel: {result.balanced_accuracy:.3f}."
    )
    report.text("Classes were weighed equally, however common their labels were.")
    figure = figures.plot_confusion(
        {"Per pixel": result.per_pixel, "Per plaque": result.per_plaque}
    )
    report.figure(
        figure,
        "Each artery was classified by a model that had not seen it.",
        folder / "confusion.png",
    )
    report.heading("Recall")
    report.frame(result.recall.rename_axis("tissue").reset_index())
    report.heading("Settings")
    report.table([*classifier.get_params().items(), ("folds", min(folds, result.arteries))])
    report.methods(
        describe_classifier(classifier.get_params(), len(scans)),
        f"It was cross-validated by artery, in {min(folds, result.arteries)} folds.",
    )
    report.save(folder / REPORT)
    return result
