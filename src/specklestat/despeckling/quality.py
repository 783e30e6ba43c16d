"""How much speckle a filter removed, and how much anatomy with it."""

import numpy as np
from scipy import fft

from specklestat.core.arrays import Array

_TILE_SHARE = 1 / 12  # of each side
_MOST_FLAT = 0.5  # of a tile's samples, equal to their neighbours on both axes
_MOST_CLIPPED = 0.1  # of a tile's samples, at the darkest or the brightest level
_FAINTEST = 0.02  # of the range of levels; a tile that varies less shows only compression
_ANATOMY = 1 / 75  # of each side: the blur that leaves anatomy and little speckle


def measuring_regions(levels: Array) -> Array:
    """Labels 1 and 2: the darkest and the brightest of the more even half of the speckled tiles.

    `levels` are grey levels or decibels before filtering, so every method gets the same tiles.
    NaN is no echo. Without two such tiles, all labels are 0.
    """
    height, width = np.maximum((np.array(levels.shape) * _TILE_SHARE).astype(int), 2)
    down, across = levels.shape[0] // height, levels.shape[1] // width

    def tiled(values: Array) -> Array:
        """As (tile, sample), without the incomplete tiles at the bottom and the right."""
        whole = values[: down * height, : across * width].reshape(down, height, across, width)
        return whole.swapaxes(1, 2).reshape(down * across, height * width)

    labels, tiles = np.zeros(levels.shape, int), tiled(levels)
    filled = np.isfinite(tiles).all(axis=1)
    if filled.sum() < 2:
        return labels
    low, high = np.nanmin(levels), np.nanmax(levels)
    flat = (levels == np.roll(levels, 1, 0)) & (levels == np.roll(levels, 1, 1))
    variance = tiles.var(axis=1, dtype=float)
    speckled = np.flatnonzero(
        filled
        & (tiled(flat).mean(axis=1) < _MOST_FLAT)
        & (((tiles == low) | (tiles == high)).mean(axis=1) < _MOST_CLIPPED)
        & (variance > (_FAINTEST * (high - low)) ** 2)
    )
    if len(speckled) < 2:
        return labels
    coarse = tiled(_coarse(levels))[speckled]
    unevenness = coarse.var(axis=1, dtype=float) / variance[speckled]
    evenest = np.argsort(unevenness)[: max(2, len(speckled) // 2)]
    by_level = speckled[evenest][np.argsort(coarse[evenest].mean(axis=1, dtype=float))]
    for label, tile in ((1, by_level[0]), (2, by_level[-1])):
        top, left = tile // across * height, tile % across * width
        labels[top : top + height, left : left + width] = label
    return labels


def _coarse(levels: Array) -> Array:
    """A Gaussian blur of the levels that are present, which holds only where they are.

    It is made by a cosine transform, whose time does not grow with the blur's width.
    """
    present = np.isfinite(levels)
    planes = np.array([np.where(present, levels, 0), present], np.float32)
    spectra = fft.dctn(planes, axes=(1, 2), overwrite_x=True)
    down, across = (np.exp(-((np.pi * _ANATOMY * np.arange(n)) ** 2) / 2) for n in levels.shape)
    spectra *= np.outer(down, across)
    total, share = fft.idctn(spectra, axes=(1, 2), overwrite_x=True)
    return total / np.where(present, share, 1)


def anatomy_lost(before: Array, after: Array) -> float:
    """The standard deviation of the coarse part of what was removed, in the levels' own unit.

    Any blur raises the other scores. This one rises with it, so read them together.
    """
    removed = before - after
    return float(np.std(_coarse(removed)[np.isfinite(removed)]))


def quality(image: Array, regions: Array, *, linear: bool) -> dict[str, float]:
    """The contrast-to-noise ratio of the first two regions, and their mean number of looks.

    Looks are mean**2 / variance: of intensity for an envelope, and of grey level for a picture.
    """
    parts = [
        image[(regions == n) & np.isfinite(image)].astype(float)
        for n in np.unique(regions[regions > 0])[:2]
    ]
    parts = [part / np.nanmax(np.abs(image)) for part in parts if part.size > 1]
    powers = [part**2 if linear else part for part in parts]
    looks = [power.mean() ** 2 / max(power.var(), 1e-300) for power in powers]
    scores = {"equivalent number of looks": float(np.mean(looks)) if looks else np.nan}
    if len(parts) == 2:
        noise = np.sqrt(max(parts[0].var() + parts[1].var(), 1e-300))
        scores["contrast-to-noise ratio"] = float(abs(parts[0].mean() - parts[1].mean()) / noise)
    return scores
