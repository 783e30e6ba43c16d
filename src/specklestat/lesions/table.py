"""The table of lesions, which has one row for each frame and lesion."""

import os

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array, Pair, PathLike, Row
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import read_regions
from specklestat.lesions.bmode import prepare_images
from specklestat.lesions.candidates import Reason
from specklestat.lesions.features.measurement import TEXTURE_SPACING, LesionFeatures
from specklestat.lesions.features.morphology import measure_size
from specklestat.lesions.features.speckle_zones import ESTIMATES
from specklestat.lesions.placement import split_lesions
from specklestat.scan.geometry import compute_frame_thickness
from specklestat.scan.labels import mask_at, validate_labels, validate_mask

_SIZE = ("sample", "line", "samples", "diameter_pixels", "x_mm", "z_mm", "area_mm2", "diameter_mm")
# Every table has these columns. It has the other features only if the scan can give them.
COLUMNS = (
    *("frame", "candidate", *_SIZE, "volume_mm3"),
    *ESTIMATES,
    *(f"around_{name}" for name in ESTIMATES),
    *("contrast_db", "m_ratio", "score", "intervals", "reason"),
)
SET_ASIDE_COLUMNS = ("frame", "set_aside_as", *_SIZE)


def lesion_table(
    envelope: ArrayLike,
    labels: ArrayLike | xr.Dataset | PathLike,
    *,
    maps: xr.Dataset | None = None,
    texture_spacing: float = TEXTURE_SPACING,
    cell: Pair | None = None,
    exclude: bool = True,
) -> pd.DataFrame:
    """Measure the size, shape, margin, echo and texture of each lesion, and its speckle.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        A B-mode image, or raw echo as for `nakagami`, which also describes `cell` and `exclude`.
    labels : array_like, xarray.Dataset or path
        A mask on the scan's grid, in which each number above 0 is one lesion. It may also be the
        result of `locate`, which adds each lesion's `score`, or a file for `read_mask`. A file
        is divided into lesions as in `batch`, and its names for them are in the column `name`.
    maps : xarray.Dataset, optional
        Further maps on the scan's grid, such as the result of `spectral` with a phantom. Each is
        averaged over the lesion's core, its rim and its surroundings.
    texture_spacing : float
        The size in mm of the pixels on which texture is measured. An image without a scale is
        measured on its own pixels.

    Returns
    -------
    pandas.DataFrame
        One row for each frame and lesion; docs/lesion-features.md defines the columns. If a
        measurement is missing, `reason` says why.

    Notes
    -----
    The features of shape, margin and echo do not change under a horizontal flip, a zoom or a change
    of gain. Calipers, colour Doppler and other lesions are left out. Speckle statistics need raw
    echo, and the spectral measures need RF or IQ with a known sampling rate.

    References
    ----------
    Zwanenburg and colleagues (2020). The Image Biomarker Standardization Initiative. Radiology
    295:328-338. doi:10.1148/radiol.2020191145

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> lesion = lesion_table(scan, truth["labels"]).iloc[0]
    >>> bool(lesion.solidity > 0.95), bool(lesion.m_ratio < 0.7)
    (True, True)
    """
    frames, scores = prepare_images(envelope, cell=cell, exclude=exclude), None
    names: dict[int, str] = {}
    if isinstance(labels, str | os.PathLike):
        read = split_lesions(read_regions(labels, envelope))
        labels, names = read.labels, read.names
    elif isinstance(labels, xr.Dataset):
        scores = validate_mask(labels["score"], frames.shape) if "score" in labels else None
        labels = labels["labels"]
    regions = validate_labels(labels, frames.shape, allow_empty=True)
    features = LesionFeatures.of(frames, texture_spacing, maps)

    def measure(frame: Frame) -> list[Row]:
        own_scores = None if scores is None else mask_at(scores, frame.position)
        return features.measure(frame, mask_at(regions, frame.position), own_scores)

    rows = [row for outcome in frames.each(measure) for row in outcome.found or []]
    table = build_table(rows, frames)
    return table.assign(name=table["candidate"].map(names)) if names else table


def build_table(rows: list[Row], frames: Frames) -> pd.DataFrame:
    """Return rows as a table, with each lesion's volume if the spacing of the slices is known."""
    columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    table = pd.DataFrame(rows, columns=list(columns))
    if frames.stacked and frames.scan is not None:
        thickness = dict(zip(frames.numbers, compute_frame_thickness(frames.scan), strict=True))
        slabs = table["area_mm2"].astype(float) * table["frame"].map(thickness).astype(float)
        table["volume_mm3"] = slabs.groupby(table["candidate"]).transform("sum", min_count=1)
    return frames.marked(table)


def list_set_aside(frame: Frame, set_aside: Array) -> list[Row]:
    """Return one row for each connected region that was set aside."""
    rows = []
    for reason in Reason:
        parts, count = ndimage.label(np.equal(set_aside, reason))
        named = {"frame": frame.number, "set_aside_as": reason.text}
        rows += [named | measure_size(frame.geometry, parts == n) for n in range(1, count + 1)]
    return rows
