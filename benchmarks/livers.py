"""The model card's figures. They need real scans, in the folder that SPECKLESTAT_DATA names.

That folder holds aul/test, laid out as training/pack.py says, and terason/*.mat.
"""

import os
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, ndimage, stats

import specklestat as sst
from benchmarks import planting
from benchmarks.measuring import race
from specklestat.lesions.prompt_segmentation import find_corners
from specklestat.stats.overlap import dice
from training.datasets import read_liver_masks

_TERASON = {"kind": "rf", "fs": 12e6, "probe_radius": 60, "sector_angle": 60}
_SIZES = {"small": (0, 0.015), "middling": (0.015, 0.06), "large": (0.06, 1)}  # shares of the fan
_FOUND = 0.25  # the Dice at which a candidate counts as the published mass, as in calibration


def _files(pattern):
    if not (files := sorted(Path(os.environ.get("SPECKLESTAT_DATA", "data")).glob(pattern))):
        sys.exit(f"Set SPECKLESTAT_DATA to a folder that holds {pattern}.")
    return files


def _deepest(mask):
    return np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)


def _pointed(scan, mass, rng):
    """Dice from a click in the mass's inner half, after two corrections, and from its box."""
    depth = ndimage.distance_transform_edt(mass)
    hints = {"seed": [tuple(rng.choice(np.argwhere(depth >= depth.max() / 2)))], "outside": []}
    scores = []
    for _ in range(3):
        found = sst.locate(scan, **hints).labels.values > 0
        scores.append(dice(found, mass))
        worst = _deepest(found != mass)
        hints["seed" if mass[worst] else "outside"].append(worst)
    boxed = sst.locate(scan, box=find_corners(mass)).labels.values > 0
    return {"one click": scores[0], "three clicks": scores[-1], "box": dice(boxed, mass)}


@cache
def _results():
    """A row for each picture, and one for each candidate."""
    rng, rows, candidates = np.random.default_rng(0), [], []
    for path in _files("aul/test/*.jpg"):
        scan, truth = sst.read(path), read_liver_masks(path)
        with warnings.catch_warnings(action="ignore"):
            found = sst.locate(scan, organ="liver")
        labels, mass = found.labels.values, truth["mass"]
        row = {"name": path.stem, "kind": path.stem.split("-")[0], "marked": labels.any()}
        if truth["liver"].any():
            row["liver"] = dice(found.liver.values, truth["liver"])
        if mass.any():
            row |= {"size": mass.sum() / truth["fan"].sum(), "mass": dice(labels > 0, mass)}
            row |= _pointed(scan, mass, rng)
        rows.append(row)
        for part in (labels == n for n in np.unique(labels[labels > 0])):
            candidates.append((found.score.values[part][0], dice(part, mass) > _FOUND))
    return pd.DataFrame(rows), pd.DataFrame(candidates, columns=["score", "real"])


def _mean(values):
    """With a 95% bootstrap interval."""
    if not len(values := np.asarray(pd.Series(values).dropna())):
        return ""
    means = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    return "{:.3f} ({:.2f} to {:.2f})".format(values.mean(), *np.quantile(means, [0.025, 0.975]))


def _share(flags):
    """With Wilson's 95% interval."""
    count = int(np.sum(flags))
    low, high = stats.binomtest(count, len(flags)).proportion_ci(method="wilson")
    return f"{count} of {len(flags)} ({low:.0%} to {high:.0%})"


def pictures():
    """Dice against the published outlines."""
    table = _results()[0]
    groups = {"all": table, **dict(list(table.groupby("kind")))}
    groups |= {name: table[table["size"].between(*limits)] for name, limits in _SIZES.items()}
    for name, part in groups.items():
        columns = {c: _mean(part[c]) for c in ("liver", "mass", "one click", "three clicks", "box")}
        yield {"pictures": name, **columns, "with a candidate": _share(part["marked"])}


def scores():
    """How many candidates of each score are the published mass."""
    table = _results()[1]
    for span, part in table.groupby(pd.cut(table["score"], [0.3, 0.7, 0.95, 1]), observed=True):
        yield {"score": span, "mean": float(part["score"].mean()), "real": _share(part["real"])}


def planted():
    """Lesions planted anywhere in the liver of two real RF frames, ten of each kind in each."""
    rng, rows = np.random.default_rng(2), []
    for path in _files("terason/*.mat"):
        rf = io.loadmat(path)["b_data0"].astype(float)
        scan = sst.as_scan(rf - rf.mean(axis=0), **_TERASON)
        room = ndimage.maximum_filter(sst.liver_region(scan) > 0, (61, 15))
        for kind in planting.KINDS * 10:
            changed, truth = planting.planted(scan, room, kind, rng)
            searched, clicked = (
                dice(sst.locate(changed, **how).labels.values > 0, truth)
                for how in ({"organ": "liver"}, {"seed": _deepest(truth)})
            )
            rows.append({"kind": kind, "searched": searched, "clicked": clicked})
    for kind, part in pd.DataFrame(rows).groupby("kind", sort=False):
        yield {
            "lesion": kind,
            "Dice": _mean(part["searched"]),
            "Dice over 0.5": _share(part["searched"] > 0.5),
            "one click": _mean(part["clicked"]),
        }


def speed():
    """The median over pictures of 1024 x 768, against a Gaussian blur of the picture."""
    scans = [s for path in _files("aul/test/*.jpg") if (s := sst.read(path)).shape == (768, 1024)]
    for name, how in {"liver": {"organ": "liver"}, "one click": {"seed": (380, 500)}}.items():
        times = np.median([_raced(scan, how) for scan in scans[::4]], axis=0)
        yield {"task": name, "ms": 1e3 * times[0], "SciPy blurs": times[0] / times[1]}


def _raced(scan, how):
    grey = scan.values.astype(float)
    return race(
        lambda: sst.locate(scan, **how), lambda: ndimage.gaussian_filter(grey, 2), budget=0.5
    )
