"""The IVUS commands: reconstruction, and training and evaluating a plaque classifier."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import xarray as xr
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.core.settings import Given, setting
from specklestat.engine.analysis import Analysis, Fields, Output, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.manifest import read_manifest
from specklestat.io.masks import read_mask
from specklestat.io.reader import read
from specklestat.io.tables import write_table
from specklestat.ivus import chain, display
from specklestat.ivus import tissue_figures as figures
from specklestat.ivus.contour_figures import mask_outside_wall, plot_cross_section
from specklestat.ivus.methods import describe_classifier
from specklestat.ivus.polar import TISSUES
from specklestat.ivus.pullback import Pullback, as_pullback
from specklestat.ivus.segmentation import build_review
from specklestat.ivus.vessel import Tissues
from specklestat.report import facts, methods
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.recording import Progress, Recording
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import frame_at

if TYPE_CHECKING:
    from specklestat.ivus.classifier import Evaluation, PlaqueClassifier

RECONSTRUCTION_FILES = ("polar.nc", "reconstruction.png", REPORT)
_GREY = Scale("grey level", 0, 1, "gray")
TRAINING_FILES = ("model.json", REPORT)
EVALUATION_FILES = ("per_pixel.csv", "per_plaque.csv", "confusion.png", REPORT)


@dataclass(kw_only=True)
class Reconstruction(Analysis):
    """The settings of the chain. It is run on the reconstructed envelope, and adds its picture."""

    NAME = "ivus"
    OUTPUTS: ClassVar = {
        "envelope": Output("polar envelope", is_scan=True),
        "bmode": Output("developed grey level"),
    }
    tgc: str | None = setting(
        None, "Time gain: chapter (dims the ring-down; for RF), attenuation or none.", "MODE"
    )
    band: str | None = setting(None, "The band-pass; 20-60MHz for a 40 MHz catheter.", "LOW-HIGH")

    def run(self, frame: Frame) -> Fields:
        return {
            "envelope": frame.values,
            "bmode": display.develop(display.log_compress(frame.values)).values,
        }


class _Unwrapped(Analysis):
    NAME = "ivus"
    OUTPUTS: ClassVar = {"bmode": Output("grey level from 0 to 1", is_scan=True)}

    def run(self, frame: Frame) -> Fields:
        return {"bmode": frame.values}


def reconstruct(scan: xr.DataArray, folder: Path, progress: Progress, how: Reconstruction) -> None:
    """Write the polar envelope and its developed B-mode. A picture can only be unwrapped."""
    if not (pullback := Pullback.of(scan)).is_raw:
        return _unwrap(pullback, folder, progress, how)
    envelope = chain.reconstruct(scan, tgc=how.tgc, band=how.band)
    recording = Recording(Frames.of(envelope, downsampled=True, exclude=False), folder, progress)
    for _ in recording.stream(how, "polar.nc"):
        pass
    panels = Panels(recording.frames.geometry, 3, polar=True)
    panels.bmode("Polar envelope", recording.shown.values)
    for polar, title in ((True, "Compressed and developed"), (False, "Cartesian")):
        panels.use_polar(polar)
        panels.map(title, recording.result["bmode"].values, _GREY)
    report = facts.opening("IVUS reconstruction", scan)
    caption = "The first frame. The catheter's ring-down is left out."
    report.figure(panels.figure, caption, folder / "reconstruction.png")
    facts.closing(report, facts.settings_facts(recording.result), scan)
    report.methods(*methods.of_result(scan, recording.result))
    report.save(folder / REPORT)


def _unwrap(pullback: Pullback, folder: Path, progress: Progress, how: Reconstruction) -> None:
    if how.tgc or how.band:
        raise InputError("`tgc=` and `band=` are for RF, but this scan is a picture.")
    recording = Recording(Frames.of(pullback.as_polar(), pictures=True), folder, progress)
    for _ in recording.stream(_Unwrapped(), "polar.nc"):
        pass
    panels = Panels(recording.frames.geometry, 2, polar=True)
    for polar, title in ((True, "Unwrapped"), (False, "Cartesian")):
        panels.use_polar(polar)
        panels.map(title, recording.shown.values, _GREY)
    report = recording.report("IVUS reconstruction")
    caption = "A picture has been through the chain already, so it is only unwrapped."
    report.figure(panels.figure, caption, folder / "reconstruction.png")
    recording.finish(report)


def labelled_scans(
    manifest: Path, hints: Given, view: str | None
) -> tuple[list[xr.DataArray], list[Array], list[str | None]]:
    """The scans, labels and arteries of a manifest with the columns file, labels and artery."""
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
    example = classifier_figure(classifier, frame_at(scans[0], 0))
    report.figure(
        example,
        "The first training frame, classified. This is no test of the model.",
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
    report.table(rows, ("tissue", "share of labels", "mixture weights", "shapes", "scales"))
    report.heading("Settings and acquisition")
    report.table(
        [*classifier.get_params().items(), ("signal", model.kind), *model.acquisition.items()]
    )
    report.methods(describe_classifier(classifier.get_params(), len(scans)))
    report.save(folder / REPORT)


def classifier_figure(classifier: "PlaqueClassifier", scan: xr.DataArray) -> Figure:
    """One frame with its contours and tissues."""
    title = "B-mode (simulated)" if Acquisition.of(scan).simulated else "B-mode"
    pullback = Pullback.of(scan)
    frame, review = pullback.frames[0], build_review(pullback)
    tissues = Tissues(pullback=pullback, review=review, model=classifier.model_)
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
        raise InputError("Every row needs an artery, so that no artery is both learnt and tested.")
    result = classifier.cross_validate(scans, labels, arteries, folds=folds)
    write_table(result.per_pixel.reset_index(), folder / "per_pixel.csv")
    write_table(result.per_plaque.reset_index(), folder / "per_plaque.csv")
    report = Report("Plaque classifier, cross-validated by artery")
    report.text(
        f"{result.arteries} arteries. Balanced accuracy per pixel: {result.balanced_accuracy:.3f}."
    )
    report.text("Classes were weighed equally, whatever their share of the labels.")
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
