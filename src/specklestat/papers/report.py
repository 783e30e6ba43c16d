"""Both papers' experiments, in one report."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.settings import Given
from specklestat.core.version import __version__
from specklestat.engine.folder import REPORT
from specklestat.engine.frames import Frames
from specklestat.io.manifest import read_manifest
from specklestat.io.masks import read_mask
from specklestat.io.reader import read
from specklestat.ivus import chain
from specklestat.ivus.catheter import as_ivus
from specklestat.ivus.polar import LUMEN, TISSUES
from specklestat.maps.fit_report import combine_images
from specklestat.maps.regions.ranking import summarise_windows
from specklestat.papers import goodness, plaque
from specklestat.papers.claims import VERDICTS, Experiment
from specklestat.papers.interpolation import run_interpolation_study
from specklestat.papers.nakagami_methods import run_methods_study
from specklestat.report.document import Report
from specklestat.report.recording import Progress
from specklestat.scan.labels import mask_at
from specklestat.simulate.coronary import artery

FILES = ("results.json", REPORT)
FORMAT_VERSION = 2  # In format 1, no claim is inconclusive.
_SMALLEST_PLAQUE = 200  # In samples.
_LONGEST_TABLE = 24  # The report omits longer tables, which results.json has.
_RULE = (
    "Differences are paired, with 95% intervals in brackets. A claim is inconclusive where an "
    "interval holds zero, where there is none, or where the test has no power."
)


def reproduce(
    folder: Path,
    progress: Progress,
    *,
    quick: bool,
    seed: int,
    scans: Path | None = None,
    hints: Given | None = None,
) -> dict[str, Experiment]:
    """Write `FILES`. `scans` is a folder or manifest of IVUS frames for the IVUS chapter."""
    rngs = np.random.default_rng(seed).spawn(4)
    progress(0, 4)
    studies = {"interpolation": run_interpolation_study(200 if quick else 300, rngs[0])}
    progress(1, 4)
    simulated = _simulate_arteries(8 if quick else 50, rngs[1])
    studies |= _run_ivus_studies(
        simulated if scans is None else _read_user_scans(scans, hints or {}), scans is None
    )
    progress(2, 4)
    count = 4 if quick else 8
    arteries = [(scan, labels) for _, scan, labels in _simulate_arteries(2 * count, rngs[3])]
    studies["probability_maps"] = plaque.run_probability_study(arteries[:count])
    studies["classifier"] = plaque.run_classifier_study(arteries[:count], arteries[count:])
    studies["filter"] = plaque.run_filter_study(arteries[:count])
    progress(3, 4)
    studies["nakagami_methods"] = run_methods_study((600, 200) if quick else (1200, 400), rngs[2])
    head = {
        "format_version": FORMAT_VERSION,
        "specklestat_version": __version__,
        "quick": quick,
        "seed": seed,
    }
    results = head | {key: study.as_data() for key, study in studies.items()}
    (folder / "results.json").write_text(
        json.dumps(results, indent=1, default=float), encoding="utf-8"
    )
    _write_report(studies, quick).save(folder / REPORT)
    return studies


def _simulate_arteries(
    count: int, rng: np.random.Generator
) -> Iterator[tuple[str, xr.DataArray, Array]]:
    for number in range(count):
        scan, truth = artery(rng=rng)
        yield str(number), scan, truth["labels"].values


def _read_user_scans(
    source: Path, hints: Given
) -> Iterator[tuple[str, xr.DataArray, Array | None]]:
    for number, entry in enumerate(read_manifest(source)):
        scan = as_ivus(read(entry.required_path("file"), **hints | entry.hints))
        labels = entry.path("labels")
        yield str(number), scan, None if labels is None else read_mask(labels, scan)


def _run_ivus_studies(
    scans: Iterator[tuple[str, xr.DataArray, Array | None]], simulated: bool
) -> dict[str, Experiment]:
    everywhere, developed, plaques = [], [], []
    for name, scan, labels in scans:
        frames = Frames.of(chain.reconstruct(scan), downsampled=True, exclude=False)
        for position, frame in frames.found(lambda frame: (frame.position, frame.envelope)):
            image, summary = f"{name}.{position}", summarise_windows(frame)
            everywhere.append((image, summary))
            regions = {"unlabelled": frame.usable}
            if labels is not None:
                coarse = plaque.to_reconstructed_grid(mask_at(labels, position))
                regions = {
                    tissue: frame.usable & (coarse == label) for label, tissue in TISSUES.items()
                }
                developed.append((image, summarise_windows(frame.region(coarse == LUMEN))))
            for tissue, inside in regions.items():
                if inside.sum() >= _SMALLEST_PLAQUE:
                    plaques += [
                        {"tissue": tissue, **row}
                        for row in goodness.score_mixtures(frame.amplitude[inside])
                    ]
    source = "simulated frames" if simulated else "frames of your own"
    images = combine_images(everywhere)
    blood = combine_images(developed) if developed else images
    return {
        "goodness_of_fit": goodness.run_goodness_study(
            images, blood if len(blood) else images, source
        ),
        "mixtures": goodness.run_mixture_study(pd.DataFrame(plaques), source),
    }


def tally(studies: dict[str, Experiment]) -> str:
    """Count the claims with each verdict."""
    counts = Counter(claim.holds for study in studies.values() for claim in study.claims)
    each = ", ".join(f"{word.lower()}: {counts[holds]}" for holds, word in VERDICTS.items())
    return f"Claims tested: {counts.total()}; {each}."


def _write_report(studies: dict[str, Experiment], quick: bool) -> Report:
    report = Report("The two papers, reproduced")
    report.warning("Data are simulated unless a section says otherwise.")
    if quick:
        report.text("This is the quick, smaller run.")
    report.heading("Summary")
    report.text(f"{tally(studies)} {_RULE}")
    report.table(
        [(c.verdict, c.claim, study.title) for study in studies.values() for c in study.claims],
        ("verdict", "claim", "experiment"),
    )
    report.methods(
        "The experiments of the IVUS chapter [@vegas2014chapter] and of the MKL paper "
        "[@alkadi2019] were repeated, with POSRAD [@vegas2010], SRAD [@yu2002], WMC [@tsui2014] "
        "and GKF [@larrue2011].",
        *(study.method for study in studies.values()),
        _RULE,
    )
    for key, study in studies.items():
        report.heading(study.title)
        report.text(study.method)
        rows = [(c.claim, c.published, c.ours, c.verdict, c.note) for c in study.claims]
        report.table(rows, ("claim", "published", "ours", "verdict", "note"))
        for figure, caption in study.figures:
            report.figure(figure, caption, name=key)
        for table in study.tables.values():
            if len(table) <= _LONGEST_TABLE:
                report.frame(table)
    return report
