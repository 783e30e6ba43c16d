"""The model card's figures. They need real scans, in the folder that SPECKLESTAT_DATA names.

That folder holds aul/test and breast/test, laid out as training/pack.py says, terason/*.mat
and ppula/Thyroid.mat.
"""

import os
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, ndimage, stats
from skimage import draw

import specklestat as sst
from benchmarks import planting
from benchmarks.measuring import race
from specklestat.lesions.bmode import resize
from specklestat.lesions.prompt_segmentation import find_corners
from specklestat.stats.overlap import dice
from training.datasets import MATCHING_DICE, read_lesion_mask, read_liver_masks

_TERASON = {"kind": "rf", "fs": 12e6, "probe_radius": 60, "sector_angle": 60}
# The thyroid has no scale. With this one, its lesions span as many samples as those of the livers.
_THYROID, _THYROID_GLAND = {"sample_spacing": 0.064, "pitch": 0.45}, np.s_[220:850, 45:190]
_SIZES = {"small": (0, 0.015), "medium": (0.015, 0.06), "large": (0.06, 1)}  # Fractions of the fan.
_TEST_IMAGES = {"liver": "aul/test/*.jpg", "breast": "breast/test/*.jpg"}
_PROMPTS = ("one click", "three clicks", "box", "ellipse")
_BOX_ERROR = 0.1  # Each side of a box is off by up to this fraction of the lesion's size.


def _files(pattern):
    if not (files := sorted(Path(os.environ.get("SPECKLESTAT_DATA", "data")).glob(pattern))):
        sys.exit(f"Set SPECKLESTAT_DATA to a folder that holds {pattern}.")
    return files


def list_test_images(organ):
    return _files(_TEST_IMAGES[organ])


def _deepest(mask):
    return np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)


def draw_click(mass, rng):
    """Choose a point in the inner half of a lesion."""
    depth = ndimage.distance_transform_edt(mass)
    return tuple(rng.choice(np.argwhere(depth >= depth.max() / 2)))


def draw_box(mass, rng):
    """Draw a box around a lesion, as loosely as a person would."""
    box = find_corners(mass)
    box = box + rng.uniform(-_BOX_ERROR, _BOX_ERROR, (2, 2)) * np.ptp(box, axis=0)
    return np.clip(box, 0, np.subtract(mass.shape, 1)).round()


def _score_prompts(scan, mass, rng):
    """Score one click, two corrections of it, a box as loose as a person's, and its ellipse."""
    prompts, scores = {"seed": [draw_click(mass, rng)], "outside": []}, []
    for _ in range(3):
        found = sst.locate(scan, **prompts).labels.values > 0
        scores.append(dice(found, mass))
        worst = _deepest(found != mass)
        prompts["seed" if mass[worst] else "outside"].append(worst)
    box, ellipse = draw_box(mass, rng), np.zeros_like(mass)
    ellipse[draw.ellipse(*box.mean(axis=0), *np.ptp(box, axis=0) / 2, shape=mass.shape)] = True
    boxed = sst.locate(scan, box=box).labels.values > 0
    return dict(
        zip(_PROMPTS, (scores[0], scores[-1], dice(boxed, mass), dice(ellipse, mass)), strict=True)
    )


@cache
def _run(organ):
    """Make a table with a row for each test image, and one with a row for each candidate."""
    rng, rows, candidates = np.random.default_rng(0), [], []
    for path in list_test_images(organ):
        scan, mass = sst.read(path), read_lesion_mask(path)
        with warnings.catch_warnings(action="ignore"):
            found = sst.locate(scan, organ=organ)
        labels = found.labels.values
        row = {"name": path.stem, "kind": path.stem.split("-")[0], "marked": labels.any()}
        if organ == "liver":
            truth = read_liver_masks(path)
            row["size"] = mass.sum() / truth["fan"].sum() if mass.any() else np.nan
            row["liver"] = (
                dice(found.liver.values, truth["liver"]) if truth["liver"].any() else np.nan
            )
        if mass.any():
            row |= {"lesion": dice(labels > 0, mass)} | _score_prompts(scan, mass, rng)
        rows.append(row)
        for part in (labels == n for n in np.unique(labels[labels > 0])):
            candidates.append((found.score.values[part][0], dice(part, mass) > MATCHING_DICE))
    return pd.DataFrame(rows), pd.DataFrame(candidates, columns=["score", "real"])


def _mean(values):
    """Format a mean with its 95% bootstrap interval."""
    if not len(values := np.asarray(pd.Series(values).dropna())):
        return ""
    means = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    return "{:.3f} ({:.2f} to {:.2f})".format(values.mean(), *np.quantile(means, [0.025, 0.975]))


def _share(flags):
    """Format a count with Wilson's 95% interval."""
    count = int(np.sum(flags))
    low, high = stats.binomtest(count, len(flags)).proportion_ci(method="wilson")
    return f"{count} of {len(flags)} ({low:.0%} to {high:.0%})"


def _summarise(groups, columns):
    for name, part in groups.items():
        means = {column: _mean(part[column]) for column in (*columns, *_PROMPTS)}
        yield {"images": name, **means, "with a candidate": _share(part["marked"])}


def livers():
    """Dice against the published outlines of the liver images."""
    table = _run("liver")[0]
    groups = {"all": table, **dict(list(table.groupby("kind")))}
    groups |= {name: table[table["size"].between(*limits)] for name, limits in _SIZES.items()}
    return _summarise(groups, ["liver", "lesion"])


def breasts():
    """Dice against the published outlines of the breast images, by their source."""
    table = _run("breast")[0]
    lesions, normal = table.dropna(subset="lesion"), table[table["lesion"].isna()]
    groups = {"all lesions": lesions, **dict(list(lesions.groupby("kind"))), "normal": normal}
    return _summarise(groups, ["lesion"])


def scores():
    """How many candidates of each score are the published lesion."""
    for organ in _TEST_IMAGES:
        table = _run(organ)[1]
        for span, part in table.groupby(pd.cut(table["score"], [0, 0.7, 0.95, 1]), observed=True):
            mean = float(part["score"].mean())
            yield {"organ": organ, "score": span, "mean": mean, "real": _share(part["real"])}


def tracking():
    """Follow one click through a cine made of a real image, which moves and then loses its lesion.

    The image shifts, swells and gets new noise for six frames. Then it fades into a normal image.
    """
    rng = np.random.default_rng(0)
    for organ, pattern in _TEST_IMAGES.items():
        cases = [(sst.read(path).values, read_lesion_mask(path)) for path in _files(pattern)]
        normal, rows = [grey for grey, mass in cases if not mass.any()], []
        for grey, mass in [case for case in cases if case[1].any()][::7]:
            centre, size = (
                np.array(ndimage.center_of_mass(mass)),
                np.ptp(find_corners(mass), axis=0),
            )
            frames, masks = [], []
            for step in range(6):
                scale, shift = 1 + 0.03 * step, step * size * (0.04, 0.1)
                move = {"matrix": [1 / scale] * 2, "offset": centre - (centre + shift) / scale}
                frames.append(ndimage.affine_transform(grey, **move, order=1, output=float))
                masks.append(ndimage.affine_transform(mass, **move, order=0))
            other = resize(normal[rng.integers(len(normal))], grey.shape)
            frames += [(frames[-1] + other) / 2, other]
            noise = ndimage.gaussian_filter(rng.normal(0, 0.7, np.shape(frames)), (0, 1, 2))
            cine = sst.as_scan(np.clip(frames * (1 + noise), 0, 255).astype(np.uint8), kind="bmode")
            labels = sst.locate(cine, seed={0: draw_click(mass, rng)}).labels.values > 0
            rows.append((dice(labels[0], masks[0]), dice(labels[5], masks[5]), not labels[7].any()))
        first, last, stopped = np.transpose(rows)
        yield {
            "organ": organ,
            "clicked frame": _mean(first),
            "five frames later": _mean(last),
            "stopped when it was gone": _share(stopped),
        }


def planted():
    """Lesions planted anywhere in the parenchyma of real RF, ten of each kind in each frame."""
    rng, rows = np.random.default_rng(2), []
    for tissue, scan, room, organ in _read_real_echo():
        for kind in planting.KINDS * 10:
            changed, truth = planting.planted(scan, room, kind, rng)
            searched, clicked = (
                dice(sst.locate(changed, **how).labels.values > 0, truth)
                for how in ({"organ": organ}, {"seed": _deepest(truth)})
            )
            rows.append({"tissue": tissue, "kind": kind, "searched": searched, "clicked": clicked})
    for (tissue, kind), part in pd.DataFrame(rows).groupby(["tissue", "kind"], sort=False):
        yield {
            "tissue": tissue,
            "lesion": kind,
            "Dice": _mean(part["searched"]),
            "Dice over 0.5": _share(part["searched"] > 0.5),
            "one click": _mean(part["clicked"]),
        }


def _read_real_echo():
    """Yield each frame's tissue, its scan, the room for lesions, and the organ to search."""
    for path in _files("terason/*.mat"):
        rf = io.loadmat(path)["b_data0"].astype(float)
        scan = sst.as_scan(rf - rf.mean(axis=0), **_TERASON)
        yield "liver", scan, ndimage.maximum_filter(sst.liver_region(scan) > 0, (61, 15)), "liver"
    scan = sst.read(*_files("ppula/Thyroid.mat"), variable="image_RF", **_THYROID)
    room = np.zeros(scan.shape, bool)
    room[_THYROID_GLAND] = True
    yield "thyroid", scan, room, None


def speed():
    """The median time for images of 1024 x 768, against a Gaussian blur of the image."""
    scans = [s for path in _files("aul/test/*.jpg") if (s := sst.read(path)).shape == (768, 1024)]
    tasks = {organ: {"organ": organ} for organ in _TEST_IMAGES} | {"click": {"seed": (380, 500)}}
    for name, how in tasks.items():
        times = np.median([_raced(scan, how) for scan in scans[::4]], axis=0)
        yield {"task": name, "ms": 1e3 * times[0], "SciPy blurs": times[0] / times[1]}


def _raced(scan, how):
    grey = scan.values.astype(float)
    return race(
        lambda: sst.locate(scan, **how), lambda: ndimage.gaussian_filter(grey, 2), budget=0.5
    )
