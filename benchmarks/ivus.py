"""IVUS: the accuracy of contours, gating and follow-up, and their speed."""

import os
import time
from contextlib import suppress
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np

import specklestat as sst
from benchmarks import baselines
from benchmarks.measuring import race
from specklestat import ivus
from specklestat.ivus.cross_sections import compare_contours
from specklestat.ivus.registration import map_artery, register_pullbacks
from specklestat.ivus.review import Review
from specklestat.simulate import artery, pullback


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


def gating():
    """Five simulated pullbacks with uneven and premature beats, which end in the guide catheter."""
    cases = [
        (50, 12, 0.5, -10),
        (62, 30, 0.5, -20),
        (75, 15, 1, -14),
        (90, 30, 1, -20),
        (110, 30, 0.5, -12),
    ]
    for seed, (heart_rate, frame_rate, speed, blood) in enumerate(cases, 100):
        timing = {
            "heart_rate": heart_rate,
            "frame_rate": frame_rate,
            "frame_spacing": speed / frame_rate,
        }
        scan, truth = pullback(
            300, guide_frames=30, blood=blood, wire=True, size=200, rng=seed, **timing
        )
        frames, _ = ivus.measure(scan, ivus.contours(scan))
        results, in_artery = ivus.summarise(frames), truth.isel(frame=slice(270))
        phase = truth.phase.values[frames.end_diastole]
        yield {
            "heart rate": heart_rate,
            "found": results.heart_rate_bpm,
            "beats": np.sum(np.diff(in_artery.phase) < 0),
            "gated frames": len(phase),
            "within 15% of a beat": np.sum(np.abs(phase - 0.5) > 0.35),
            "guide frames found of 30": results.frames_in_guide,
            "MLA error (%)": 100
            * (results.minimal_lumen_area / float(in_artery.lumen_area.min()) - 1),
        }


def follow_up():
    """Ten simulated arteries at two visits, and the 90 pairings of different arteries."""
    rng, visits, errors = np.random.default_rng(0), [], []
    for seed in range(200, 210):
        change = dict(
            zip(
                ("start", "stretch", "rotation", "twist", "growth"),
                rng.uniform((-8, 0.85, 0, -3, -0.08), (8, 1.15, 360, 3, 0.08)),
                strict=True,
            )
        )
        options = {"wire": seed % 2 == 1, "blood": rng.uniform(-22, -12), "size": 200, "rng": seed}
        (before, first), (after, second) = (
            pullback(**options),
            pullback(visit=1, **change, **options),
        )
        visits.append([(scan, ivus.contours(scan)) for scan in (before, after)])
        found = _compare(*visits[-1])
        second = second.swap_dims(frame="artery_position_mm")
        second = second.interp(artery_position_mm=first.artery_position_mm.values)
        shared = second.lumen_area.notnull().values
        pav = [
            100 * (1 - t.lumen_area[shared].sum() / t.vessel_area[shared].sum())
            for t in (first, second)
        ]
        turn = change["rotation"] + change["twist"] * found.follow_up_position_mm.mean()
        rotation = (found.rotation_deg - turn + 180) % 360 - 180
        errors.append(
            (found.offset_mm - change["start"], rotation, found.pav_change - pav[1] + pav[0])
        )
    names = ("offset (mm)", "rotation (degrees)", "change of PAV (points)")
    for name, values in zip(names, np.abs(np.array(errors, float)).T, strict=True):
        yield {"error of": name, "mean": values.mean(), "worst": values.max()}
    accepted = 0
    for (baseline, _), (_, later) in permutations(visits, 2):
        with suppress(sst.InputError):
            register_pullbacks(
                *(map_artery(Review.from_result(each[1])) for each in (baseline, later))
            )
            accepted += 1
    yield {"error of": "different arteries accepted", "mean": accepted / 90, "worst": accepted}


def _compare(baseline, later):
    return ivus.compare(
        baseline[0], later[0], baseline_review=baseline[1], follow_up_review=later[1]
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
