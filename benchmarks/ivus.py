"""IVUS contours: their agreement with the truth, and their speed."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np

import specklestat as sst
from benchmarks import baselines
from benchmarks.measuring import race
from specklestat import ivus
from specklestat.ivus.cross_sections import compare_contours
from specklestat.simulate import artery


def pictures(scan, size=512):
    """Polar RF as 8-bit Cartesian B-mode."""
    grey = sst.scan_convert(ivus.log_compress(ivus.polar_envelope(scan)), size=size)
    pixel = float(grey.x[1] - grey.x[0])
    values = (255 * grey.fillna(0).values).astype(np.uint8)
    return sst.as_scan(values, kind="bmode", sample_spacing=pixel, pitch=pixel, frame_spacing=0.5)


def _radii(result):
    return np.array([[result["lumen_radius"].values, result["wall_radius"].values]])


def _rows(name, scores):
    for contour, rows in scores.groupby("contour"):
        yield {
            "frames": name,
            "contour": contour,
            "mean Jaccard": rows.jaccard.mean(),
            "worst": rows.jaccard.min(),
            "Hausdorff (mm)": rows.hausdorff.mean(),
            "area error (%)": 100 * (rows.area / rows.your_area - 1).mean(),
        }


def contours():
    """Twenty simulated arteries; and real frames, if IVUS_FRAMES names a folder with their XML."""
    scans, truths = zip(*(artery(rng=seed) for seed in range(1000, 1020)), strict=True)
    truth = np.vstack([_radii(each) for each in truths])
    for name, prepared in (("simulated RF", lambda scan: scan), ("simulated B-mode", pictures)):
        found = np.vstack([_radii(ivus.contours(prepared(scan))) for scan in scans])
        yield from _rows(name, compare_contours(found, truth, range(len(scans))))
    if folder := os.environ.get("IVUS_FRAMES"):
        found = ivus.contours(sst.read(folder, pitch=0.02))
        yield from _rows(
            "real B-mode", ivus.score_contours(found, next(Path(folder).glob("*.xml")))
        )


def speed():
    """Long pullbacks, against the time that SciPy takes for the envelopes of as many RF frames."""
    rf, truth = artery(6, rng=0)
    model = sst.PlaqueClassifier().fit(rf[:3], truth.labels[:3])
    bmode, rf = (scan[np.arange(240) % 6].drop_vars("frame") for scan in (pictures(rf), rf))
    calls = {
        "512 x 512 B-mode to contours and measures": lambda: _measured(bmode),
        "RF to classes and contours": partial(ivus.probability_maps, rf, model),
    }
    for name, call in calls.items():
        ours, theirs = race(call, lambda: [baselines.ivus_envelope(frame) for frame in rf.values])
        start = time.process_time()
        call()
        yield {
            "work": name,
            "frames a second": len(rf) / ours,
            "CPU ms a frame": 1e3 * (time.process_time() - start) / len(rf),
            "against SciPy's envelope": theirs / ours,
        }


def _measured(scan):
    return ivus.summarise(ivus.measure(scan, ivus.contours(scan))[0])
