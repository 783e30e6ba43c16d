"""Measures of how much speckle a filter removed, and how much anatomy it removed with it."""

import numpy as np
from scipy import fft

from specklestat.core.arrays import Array

_TILE_FRACTION = 1 / 12  # A tile's side is this fraction of the frame's.
_MAX_FLAT = 0.5  # the largest fraction of a tile's samples that equal their neighbours
_MAX_CLIPPED = 0.1  # the largest fraction of a tile's samples at the darkest or brightest level
# A tile that varies by less than this fraction of the range shows only compression artefacts.
_FAINTEST = 0.02
_ANATOMY = 1 / 75  # the blur that keeps anatomy and removes speckle, as a fraction of each side


def choose_measuring_regions(levels: Array) -> Array:
    """Label the darkest (1) and brightest (2) of the more homogeneous half of the speckled tiles.

    `levels` are grey levels or decibels before filtering, so that every method is scored on the
    same tiles. NaN marks samples without echo. If there are not two such tiles, all labels are 0.
    """
    height, width = np.maximum((np.array(levels.shape) * _TILE_FRACTION).astype(int), 2)
    down, across = levels.shape[0] // height, levels.shape[1] // width

    def tiled(values: Array) -> Array:
        """Reshape to (tile, sample), dropping the incomplete tiles at the bottom and the right."""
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
        & (tiled(flat).mean(axis=1) < _MAX_FLAT)
        & (((tiles == low) | (tiles == high)).mean(axis=1) < _MAX_CLIPPED)
        & (variance > (_FAINTEST * (high - low)) ** 2)
    )
    if len(speckled) < 2:
        return labels
    coarse = tiled(_blur_widely(levels))[speckled]
    unevenness = coarse.var(axis=1, dtype=float) / variance[speckled]
    evenest = np.argsort(unevenness)[: max(2, len(speckled) // 2)]
    by_level = speckled[evenest][np.argsort(coarse[evenest].mean(axis=1, dtype=float))]
    for label, tile in ((1, by_level[0]), (2, by_level[-1])):
        top, left = tile // across * height, tile % across * width
        labels[top : top + height, left : left + width] = label
    return labels


def _blur_widely(levels: Array) -> Array:
    """Apply a Gaussian blur that ignores missing samples. It is valid only at the other samples.

    It uses a cosine transform, so its time does not depend on the width of the blur.
    """
    present = np.isfinite(levels)
    planes = np.array([np.where(present, levels, 0), present], np.float32)
    spectra = fft.dctn(planes, axes=(1, 2), overwrite_x=True)
    down, across = (np.exp(-((np.pi * _ANATOMY * np.arange(n)) ** 2) / 2) for n in levels.shape)
    spectra *= np.outer(down, across)
    total, coverage = fft.idctn(spectra, axes=(1, 2), overwrite_x=True)
    return total / np.where(present, coverage, 1)


def measure_anatomy_lost(before: Array, after: Array) -> float:
    """Return the standard deviation of the low frequencies that were removed, in the input's unit.

    Any blurring improves the other scores but worsens this one, so read them together.
    """
    removed = before - after
    return float(np.std(_blur_widely(removed)[np.isfinite(removed)]))


def measure_quality(image: Array, regions: Array, *, linear: bool) -> dict[str, float]:
    """Return the first two regions' contrast-to-noise ratio and mean equivalent number of looks.

    The number of looks is mean**2 / variance. It is computed from intensity for an envelope, and
    from grey levels for B-mode.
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
