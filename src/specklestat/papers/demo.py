"""The demo: a simulated liver, mapped by every method and searched, and a simulated artery."""

from pathlib import Path

import pandas as pd
import xarray as xr

from specklestat.engine.frames import Frames
from specklestat.io.tables import write_table
from specklestat.ivus.classifier import PlaqueClassifier
from specklestat.ivus.classifier_report import plot_classified_frame
from specklestat.ivus.methods import describe_classifier
from specklestat.lesions.agreement import compare_lesions
from specklestat.lesions.detection import locate
from specklestat.lesions.methods import describe_search
from specklestat.lesions.table import lesion_table
from specklestat.maps import report as mapping
from specklestat.maps.methods import METHOD_NAMES, describe_comparison
from specklestat.maps.nakagami import Nakagami, nakagami
from specklestat.papers.nakagami_methods import METHODS_SCALE, draw_methods
from specklestat.report.document import Report
from specklestat.report.recording import Recording
from specklestat.scan.history import read_recorded_settings
from specklestat.signal.detection import envelope
from specklestat.simulate.abdomen import liver
from specklestat.simulate.coronary import artery

FILES = (*mapping.FILES, "methods.png", "candidates.csv", "ivus.png")
_TRAINING_ARTERIES = 4
_COMPARED = ("window", "wmc", "mkl")


def run_demo(folder: Path, seed: int = 0) -> None:
    """Write `FILES`."""
    scan, truth = liver(rng=seed)
    amplitude = envelope(scan)
    results = {name: nakagami(amplitude, method=name, exclude=True) for name in _COMPARED}
    results["adaptive"] = located = locate(amplitude)
    write_table(lesion_table(amplitude, located["labels"]), folder / "candidates.csv")

    def compare(report: Report) -> list[str]:
        report.heading("The methods side by side")
        caption = (
            "A tumour of sparse scatterers, 1.5 dB darker than the liver, and its outline. The "
            f"scale of m runs to {METHODS_SCALE.high:g} here, to hold the noisier methods, "
            "so its colours differ from those above."
        )
        report.figure(draw_methods(amplitude, results), caption, folder / "methods.png")
        report.frame(_tabulate_errors(results, truth))
        dice = compare_lesions(located["labels"], truth["labels"])["dice"].item()
        report.text(f"The outline has a Dice score of {dice:.2f} against the simulated tumour.")
        return [
            describe_comparison(read_recorded_settings(results[name]) for name in _COMPARED),
            describe_search(read_recorded_settings(located)),
            *_add_ivus_part(report, folder, seed),
        ]

    recording = Recording(Frames.of(scan), folder)
    mapping.map_recording(recording, Nakagami(), truth["labels"], compare)


def _add_ivus_part(report: Report, folder: Path, seed: int) -> list[str]:
    """Add an artery, and return its sentences for the methods."""
    (scan, _), *others = (artery(rng=[seed, number]) for number in range(1 + _TRAINING_ARTERIES))
    classifier = PlaqueClassifier().fit([s for s, _ in others], [t["labels"] for _, t in others])
    report.heading("IVUS")
    caption = f"A simulated artery, classified by a model trained on {_TRAINING_ARTERIES} others."
    report.figure(plot_classified_frame(classifier, scan), caption, folder / "ivus.png")
    return [
        "The IVUS data were simulated RF, whose envelope was taken after a time gain and a "
        "band-pass filter [@vegas2014chapter]. The borders of the lumen and the vessel "
        "[@mintz2001] were found by a network trained on simulated arteries.",
        describe_classifier(classifier.get_params(), _TRAINING_ARTERIES),
    ]


def _tabulate_errors(results: dict[str, xr.Dataset], truth: xr.Dataset) -> pd.DataFrame:
    rows = []
    for name, result in results.items():
        error = abs(result["m"] - truth["m"])
        inside = error.where(truth["labels"] > 0)
        rows.append((METHOD_NAMES[name], float(error.mean()), float(inside.mean())))
    return pd.DataFrame(rows, columns=["method", "mean error of m", "inside the tumour"])
