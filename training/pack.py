"""Packs the training images of one organ into one file.

    python -m training.pack liver aul/train aul.npz
    python -m training.pack breast breast/train.csv breast.npz

The liver folder holds NAME.jpg beside NAME.json, which has polygons of [x, y] for `fan`, `liver`
and `mass`. The breast manifest has the columns `file`, `roi`, `subject` and `source`.
A mask lies beside its image, as NAME.png.
"""

import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

import specklestat as sst
from specklestat.signal.field_of_view import find_scanned_box
from training.datasets import read_lesion_mask, read_liver_masks
from training.teacher import encode_images

SIZE = (640, 512)  # the width and height to which each scanned area is stretched
FOLDS = 6  # one of these is held out, for choosing settings
_SAME_VIEW = 0.6  # thumbnails whose detail correlates more than this are near-duplicates
# How often an image is drawn. This evens out the liver's classes, and the breast's subjects:
# BrEaST has one image of each subject, and BUS-UCLM has many.
_LIVER_WEIGHTS = {"normal": 1.6, "benign": 1.4, "malignant": 1.0}
_BREAST_WEIGHTS = {"BrEaST": 2.0, "BUS-UCLM": 1.0}
_LINEAR_RADIUS = 30.0  # image heights; a linear probe is treated as a nearly flat convex probe
_GLAND_DEPTH = 0.65  # lesions are only transplanted into this upper fraction of a breast image


@dataclass(frozen=True)
class Case:
    """The scanned area of one image, with its masks of the fan, the organ and the masses."""

    path: Path
    grey: np.ndarray
    masks: np.ndarray  # (rows, columns, 3)
    geometry: list[float]  # as `fan_geometry` gives it
    weight: float


def fan_geometry(fan: np.ndarray) -> list[float]:
    """Estimate the apex's x and y and the two radii, in image heights, and the half angle."""
    filled = np.flatnonzero(fan.any(axis=1))
    rows = filled[int(0.15 * len(filled)) : int(0.45 * len(filled))]
    left = np.polyfit(rows, fan[rows].argmax(axis=1), 1)
    right = np.polyfit(rows, fan.shape[1] - fan[rows, ::-1].argmax(axis=1), 1)
    half_angle = np.clip(np.arctan((right[0] - left[0]) / 2), 0.3, 0.8)
    row = rows.mean()
    edges = np.polyval(left, row), np.polyval(right, row)
    x, y = np.mean(edges), row - np.ptp(edges) / 2 / np.tan(half_angle)
    axis = np.flatnonzero(fan[:, int(x)])
    return [*(np.array([x, y, axis[0] - y, axis[-1] - y]) / len(fan)), half_angle]


def held_out(images: list[Image.Image], kinds: np.ndarray) -> np.ndarray:
    """Hold out a sixth of each class. Near-duplicate images stay together."""
    fine, coarse = (
        np.array([p.resize(size, Image.BOX).resize((48, 48), Image.BICUBIC) for p in images], float)
        for size in ((48, 48), (12, 12))
    )
    similarity = np.corrcoef((fine - coarse)[:, 12:42, 12:36].reshape(len(images), -1))
    _, groups = connected_components(similarity > _SAME_VIEW)
    chosen = np.zeros(len(images), bool)
    for group in np.random.default_rng(0).permutation(groups.max() + 1):
        members = groups == group
        if members.sum() < 5 and chosen[kinds == kinds[members][0]].mean() < 1 / FOLDS:
            chosen |= members
    return chosen


def _read_cropped(path: Path, masks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    grey = sst.read(path).values
    area = find_scanned_box(grey / np.float32(255))
    return grey[area], np.stack(masks, axis=-1)[area]


def _read_livers(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.jpg")):
        grey, masks = _read_cropped(path, list(read_liver_masks(path).values()))
        weight = _LIVER_WEIGHTS[path.stem.split("-")[0]]
        yield Case(path, grey, masks, fan_geometry(masks[..., 0]), weight)


def _read_breasts(table: pd.DataFrame, folder: Path) -> Iterator[Case]:
    for row in table.itertuples():
        mass = read_lesion_mask(folder / row.file)
        fan, gland = np.ones_like(mass), np.ones_like(mass)
        gland[int(_GLAND_DEPTH * len(gland)) :] = False
        grey, masks = _read_cropped(folder / row.file, [fan, gland, mass])
        half_width, radius = grey.shape[1] / len(grey) / 2, _LINEAR_RADIUS
        geometry = [half_width, -radius, radius, radius + 1, half_width / radius]
        yield Case(folder / row.file, grey, masks, geometry, _BREAST_WEIGHTS[row.source])


def _encode(image: Image.Image, **options: object) -> np.ndarray:
    image.save(file := io.BytesIO(), **options)
    return np.frombuffer(file.getvalue(), np.uint8)


def pack(organ: str, source: Path, target: Path) -> None:
    """Crop each image as the product does, and store it with its masks and its geometry."""
    if organ == "liver":
        cases, mask_size = list(_read_livers(source)), np.floor_divide(SIZE, 2)
    else:
        table = pd.read_csv(source, keep_default_na=False)
        cases, mask_size = list(_read_breasts(table, source.parent)), SIZE
    names = np.array([case.path.stem for case in cases])
    images = [Image.fromarray(case.grey).resize(SIZE, Image.BICUBIC) for case in cases]
    stored = {
        "names": names,
        "geometry": [[case.grey.shape[1] / len(case.grey), *case.geometry] for case in cases],
        "weights": [case.weight for case in cases],
        "mass_counts": [ndimage.label(case.masks[..., 2], np.ones((3, 3)))[1] for case in cases],
    }
    for name, case, image in zip(names, cases, images, strict=True):
        masks = Image.fromarray(255 * case.masks.astype(np.uint8)).resize(mask_size, Image.BOX)
        stored[f"{name}.jpg"] = _encode(image, format="JPEG", quality=90)
        stored[f"{name}.png"] = _encode(masks, format="PNG")
    if organ == "liver":
        stored["held_out"] = held_out(images, np.array([name.split("-")[0] for name in names]))
    else:
        strata = table["source"] + (table["roi"] == "").astype(str)
        folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
        _, rows = next(folds.split(table, strata, table["subject"]))
        stored["held_out"] = np.isin(np.arange(len(table)), rows)
        stored["features"] = encode_images(images)
    np.savez(target, **stored)


if __name__ == "__main__":
    pack(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
