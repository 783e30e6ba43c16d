"""The IVUS commands: reconstruction, maps and classes of a pullback, training and evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.errors import InputError
from specklestat.io.manifest import read_manifest
from specklestat.io.masks import read_mask
from specklestat.io.reading import read
from specklestat.io.results import ResultStream
from specklestat.io.tables import write_table
from specklestat.report import facts, vessel
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import FRAME, frame_at, frame_count
from specklestat.signal import ivus
from specklestat.signal.analysis import Analysis, provenance
from specklestat.tissue.burden import PLAQUE_COLUMNS, frame_row, plaque_rows
from specklestat.tissue.polar import TISSUES
from specklestat.workflows.recording import REPORT, Progress, Recording

if TYPE_CHECKING:
    from specklestat.tissue.plaque import PlaqueClassifier

RECONSTRUCTION_FILES = ("polar.nc", "reconstruction.png", REPORT)
MAP_FILES = (
    "maps.nc",
    "maps.png",
    "probabilities.png",
    "pullback.png",
    "frames.csv",
    "plaques.csv",
    REPORT,
)
TRAINING_FILES = ("model.json", REPORT)
EVALUATION_FILES = ("per_pixel.csv", "per_plaque.csv", "confusion.png", REPORT)


def reconstruct(scan: xr.DataArray, folder: Path, progress: Progress, **options: Any) -> None:
    """Write the polar envelope and its developed B-mode. `options` are those of the chain."""
    envelope = ivus.reconstruct(scan, **options)
    stream = ResultStream(folder / "polar.nc", scan[FRAME] if FRAME in scan.dims else None)
    for position in range(frame_count(scan)):
        frame = frame_at(envelope, position).load()
        grey = ivus.develop(ivus.log_compress(frame))
        result = xr.Dataset(
            {"envelope": frame, "bmode": grey}, attrs=frame.attrs | provenance(options)
        )
        stream.put(position, result)
        if position == 0:
            panels = Panels(Geometry.of(frame), 3, polar=True)
            panels.bmode("Polar envelope", frame.values)
            for polar, title in ((True, "Compressed and developed"), (False, "Cartesian")):
                panels.use_polar(polar)
                panels.map(title, grey.values, "grey level", cmap="gray", vmin=0, vmax=1)
        progress(position + 1, frame_count(scan))
    report = facts.opening("IVUS reconstruction", scan)
    report.figure(
        panels.figure,
        "The first frame. The catheter's ring-down is left out.",
        folder / "reconstruction.png",
    )
    facts.closing(report, facts.settings_facts(result), scan)
    report.save(folder / REPORT)


def map_vessel(recording: Recording, analysis: Analysis) -> pd.DataFrame:
    """Write `MAP_FILES`, and return the table of frames."""
    frames, folder, wall = recording.frames, recording.folder, analysis.settings["wall"]
    rows, plaques, cuts, tissues = [], [], [], []
    for frame, fields in recording.stream(analysis, "maps.nc"):
        rows.append(frame_row(frames, frame, fields, wall))
        plaques += plaque_rows(frames, frame, fields)
        cuts.append(vessel.diameter(frame.rescaled(frame.amplitude, 1))[::4])
        if "labels" in fields:
            tissues.append(vessel.diameter(vessel.painted(frames.dataset(fields, {})))[::4])
    table, result = frames.marked(pd.DataFrame(rows)), recording.result
    write_table(table, folder / "frames.csv")
    report = recording.report("IVUS maps")
    if analysis.settings.get("trained_on_simulation"):
        report.warning(
            "The model was trained on simulated data. It says nothing about real tissue."
        )
    overview = vessel.overview(result, recording.shown_envelope, recording.titled("B-mode"), wall)
    report.figure(
        overview,
        "The lumen's contour is found from the maps.",
        folder / "maps.png",
    )
    bands = "Components are bands of brightness, not tissues. " * ("labels" not in result)
    report.figure(
        vessel.probabilities(result),
        bands + "Grey is ring-down, shadow or missing.",
        folder / "probabilities.png",
    )
    if len(table) > 1:
        figure = vessel.longitudinal(
            np.array(cuts), np.array(tissues) if tissues else None, table, frames.geometry
        )
        report.figure(figure, "The pullback cut through the catheter.", folder / "pullback.png")
    report.heading("Areas")
    if unseen := int(table["vessel_area"].isna().sum()):
        report.warning(
            f"The vessel's wall does not show clearly in {unseen} of {len(table)} frames, so their "
            "plaque is not measured. Give your own outline with `wall=`."
        )
    report.text(
        "Plaque is everything between the lumen and the wall; burden is its share of the vessel."
    )
    report.frame(table.dropna(axis=1, how="all"))
    _describe_plaques(report, result, pd.DataFrame(plaques, columns=PLAQUE_COLUMNS), folder)
    recording.finish(report)
    return table


def _describe_plaques(
    report: Report, result: xr.Dataset, plaques: pd.DataFrame, folder: Path
) -> None:
    if "labels" in result:
        write_table(plaques, folder / "plaques.csv")
        report.heading("Plaques")
        report.frame(plaques)
        return
    report.heading("Mixture of the frame shown")
    count = sum(str(name).startswith("component_") for name in result)
    names = ("weight", "shape", "scale")
    rows = [(k, *(result[f"{name}_{k}"].item() for name in names)) for k in range(1, count + 1)]
    report.table(rows, ("component", *names))


def labelled_scans(
    manifest: Path, hints: dict[str, Any], view: str | None
) -> tuple[list[Any], list[Any], list[Any]]:
    """The scans, labels and arteries of a manifest with the columns file, labels and artery."""
    entries = read_manifest(manifest)
    scans = [
        ivus.as_ivus(read(entry.required_path("file"), **hints | entry.hints)) for entry in entries
    ]
    labels = [
        read_mask(e.required_path("labels"), s, view=view)
        for e, s in zip(entries, scans, strict=True)
    ]
    return scans, labels, [entry.get("artery") for entry in entries]


def train(
    classifier: "PlaqueClassifier", scans: Any, labels: Any, arteries: Any, folder: Path
) -> None:
    """Write `TRAINING_FILES`."""
    model = classifier.fit(scans, labels, None if None in arteries else arteries).model_
    model.save(folder / "model.json")
    report = Report("Plaque model")
    report.text(f"Trained on {len(scans)} scans. Its accuracy is unknown until it is evaluated.")
    example = classifier_figure(classifier, frame_at(scans[0], 0))
    report.figure(example, "The first training frame, classified. This is no test of the model.")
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
    report.save(folder / REPORT)


def classifier_figure(classifier: Any, scan: xr.DataArray) -> Any:
    """One frame with its contours and tissues."""
    from specklestat.tissue.vessel import probability_maps

    title = "B-mode" + " (simulated)" * ("simulated" in scan.attrs)
    return vessel.overview(
        probability_maps(scan, classifier), ivus.polar_envelope(scan).values, title, "estimated"
    )


def evaluate(
    classifier: "PlaqueClassifier", scans: Any, labels: Any, arteries: Any, folder: Path, folds: int
) -> Any:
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
    figure = vessel.confusion({"Per pixel": result.per_pixel, "Per plaque": result.per_plaque})
    report.figure(
        figure,
        "Each artery was classified by a model that had not seen it.",
        folder / "confusion.png",
    )
    report.heading("Recall")
    report.frame(result.recall.rename_axis("tissue").reset_index())
    report.heading("Settings")
    report.table([*classifier.get_params().items(), ("folds", min(folds, result.arteries))])
    report.save(folder / REPORT)
    return result
