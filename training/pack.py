"""Packs the AUL training pictures into one file: python -m training.pack FOLDER PACK.npz.

FOLDER holds NAME.jpg beside NAME.json, which has polygons of [x, y] for `fan`, `liver` and `mass`.
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.sparse.csgraph import connected_components

import specklestat as sst
from specklestat.signal.field_of_view import scanned_area

SIZE = (640, 512)  # width and height, to which each scanned area is stretched
OUTLINES = ("fan", "liver", "mass")
HELD_OUT_SHARE = 1 / 6
_SAME_VIEW = 0.6  # the correlation of two thumbnails' detail above which they share a side


def outlines(path: Path) -> dict[str, np.ndarray]:
    """The published masks of a picture, empty where there is no polygon."""
    polygons, masks = json.loads(path.with_suffix(".json").read_text(encoding="utf-8")), {}
    with Image.open(path) as picture:
        size = picture.size
    for name in OUTLINES:
        mask = Image.new("1", size)
        if polygons.get(name):
            ImageDraw.Draw(mask).polygon([tuple(point) for point in polygons[name]], fill=1)
        masks[name] = np.asarray(mask)
    return masks


def fan_geometry(fan: np.ndarray) -> list[float]:
    """The apex's x and y, the first and last radius, and the half angle; in heights of the mask."""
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


def held_out(pictures: list[Image.Image], kinds: np.ndarray) -> np.ndarray:
    """A sixth of each kind, for choosing settings. Pictures of the same view stay together."""
    fine, coarse = (
        np.array(
            [p.resize(size, Image.BOX).resize((48, 48), Image.BICUBIC) for p in pictures], float
        )
        for size in ((48, 48), (12, 12))
    )
    likeness = np.corrcoef((fine - coarse)[:, 12:42, 12:36].reshape(len(pictures), -1))
    _, groups = connected_components(likeness > _SAME_VIEW)
    chosen = np.zeros(len(pictures), bool)
    for group in np.random.default_rng(0).permutation(groups.max() + 1):
        members = groups == group
        if members.sum() < 5 and chosen[kinds == kinds[members][0]].mean() < HELD_OUT_SHARE:
            chosen |= members
    return chosen


def _encoded(picture: Image.Image, **options: object) -> np.ndarray:
    picture.save(file := io.BytesIO(), **options)
    return np.frombuffer(file.getvalue(), np.uint8)


def pack(folder: Path, target: Path) -> None:
    """Crop each picture as the product does, and store it with its masks and its geometry."""
    paths = sorted(folder.glob("*.jpg"))
    stored, pictures, geometry = {}, [], []
    for path in paths:
        grey, masks = sst.read(path).values, outlines(path)
        area = scanned_area(grey / np.float32(255))
        pictures.append(Image.fromarray(grey[area]).resize(SIZE, Image.BICUBIC))
        planes = np.stack([255 * masks[name][area] for name in OUTLINES], axis=-1)
        small = Image.fromarray(planes.astype(np.uint8)).resize(np.floor_divide(SIZE, 2), Image.BOX)
        stored[f"{path.stem}.jpg"] = _encoded(pictures[-1], format="JPEG", quality=90)
        stored[f"{path.stem}.png"] = _encoded(small, format="PNG")
        height, width = grey[area].shape
        geometry.append([width / height, *fan_geometry(masks["fan"][area])])
    names = np.array([path.stem for path in paths])
    kinds = np.array([name.split("-")[0] for name in names])
    np.savez(target, names=names, geometry=geometry, held_out=held_out(pictures, kinds), **stored)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
