"""Reads the published outlines of the public data sets. This module does not need PyTorch."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

LIVER_OUTLINES = ("fan", "liver", "mass")
MATCHING_DICE = 0.25  # A candidate with this Dice counts as the published lesion.


def read_liver_masks(path: Path) -> dict[str, np.ndarray]:
    """Read the polygons in the JSON file beside a liver image. A missing one is empty."""
    polygons, masks = json.loads(path.with_suffix(".json").read_text(encoding="utf-8")), {}
    with Image.open(path) as image:
        size = image.size
    for name in LIVER_OUTLINES:
        mask = Image.new("1", size)
        if polygons.get(name):
            ImageDraw.Draw(mask).polygon([tuple(point) for point in polygons[name]], fill=1)
        masks[name] = np.asarray(mask)
    return masks


def read_lesion_mask(path: Path) -> np.ndarray:
    """Read the lesions of a liver image, or of a breast image from the PNG file beside it."""
    if path.with_suffix(".json").exists():
        return read_liver_masks(path)["mass"]
    has_mask = path.with_suffix(".png").exists()
    with Image.open(path.with_suffix(".png") if has_mask else path) as image:
        return (np.asarray(image.convert("L")) > 0) & has_mask
