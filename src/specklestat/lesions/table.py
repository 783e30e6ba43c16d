"""Describing outlined lesions, and scoring them against the user's own."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage, spatial

from specklestat.core.arrays import Array, Pair, Row
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.parts import grown
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.lesions.findings import Reason
from specklestat.lesions.picture import picture_frames
from specklestat.maps.regions.estimates import estimates
from specklestat.scan.acquisition import is_picture
from specklestat.scan.geometry import Geometry, frame_thickness
from specklestat.scan.labels import checked_labels, checked_mask, mask_at
from specklestat.scan.model import FRAME
from specklestat.signal.samples import Envelope

_PLACE = ("sample", "line", "samples", "diameter_pixels", "x_mm", "z_mm", "area_mm2", "diameter_mm")
_REPORTED = ("m", "m_low", "m_high", "omega", "omega_low", "omega_high")
COLUMNS = (
    *("frame", "candidate", *_PLACE, "volume_mm3"),
    *_REPORTED,
    *(f"around_{name}" for name in _REPORTED),
    *("contrast_db", "m_ratio", "score", "intervals", "reason"),
)
SET_ASIDE_COLUMNS = ("frame", "set_aside_as", *_PLACE)
AFTER_SELECTION = "95%, made after selection"
_RIM, _RING = 1.0, 7.0  # cells: the rim that the beam blurs, and the ring that is compared
_RIM_POINTS = 2000  # about so many at most give the diameter


def lesion_table(
    envelope: ArrayLike,
    labels: ArrayLike | xr.Dataset,
    *,
    cell: Pair | None = None,
    exclude: bool = True,
) -> pd.DataFrame:
    """Position, size, m and omega of each candidate region and of the ring round it.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `locate`; so are `cell` and `exclude`. A picture gives positions and sizes only.
    labels : array_like or xarray.Dataset
        From `locate`, perhaps corrected by hand. Its whole result also gives each `score`.

    Returns
    -------
    pandas.DataFrame
        One row for each frame and region; docs/results.md defines the columns. The regions were
        chosen for standing out, so their intervals are narrower than is fair.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> bool(lesion_table(scan, truth["labels"]).m_ratio.item() < 0.7)
    True
    """
    frames, scores = picture_frames(envelope, cell=cell, exclude=exclude), None
    if isinstance(labels, xr.Dataset):
        scores = checked_mask(labels["score"], frames.shape) if "score" in labels else None
        labels = labels["labels"]
    regions = checked_labels(labels, frames.shape, allow_empty=True)

    def rows_of(frame: Frame) -> list[Row]:
        own = None if scores is None else mask_at(scores, frame.position)
        return lesion_rows(frame, mask_at(regions, frame.position), own)

    rows = []
    for outcome in frames.each(rows_of):
        own = mask_at(regions, outcome.frame.position)
        empty = {"frame": outcome.frame.number, "reason": outcome.reason}
        rows += outcome.found or [empty | {"candidate": int(n)} for n in np.unique(own[own > 0])]
    return as_table(rows, frames)


def as_table(rows: list[Row], frames: Frames) -> pd.DataFrame:
    """Rows as a table, with each region's volume if the slices' spacing is known."""
    table = pd.DataFrame(rows, columns=COLUMNS)
    if frames.stacked and frames.scan is not None:
        thickness = dict(zip(frames.numbers, frame_thickness(frames.scan), strict=True))
        slabs = table["area_mm2"].astype(float) * table["frame"].map(thickness).astype(float)
        table["volume_mm3"] = slabs.groupby(table["candidate"]).transform("sum", min_count=1)
    return frames.marked(table)


def lesion_rows(frame: Frame, labels: Array, scores: Array | None = None) -> list[Row]:
    """One row for each region of a frame."""
    rows = []
    for label in np.unique(labels[labels > 0]):
        inside = labels == label
        row: Row = {"frame": frame.number, "candidate": int(label)}
        if scores is not None and (scored := scores[inside & (scores > 0)]).size:
            row["score"] = float(scored.max())
        if not is_picture(frame.recipe.acquisition):
            row |= _speckle_of(frame.envelope, inside, labels > 0)
        rows.append(row | _placed(frame.geometry, inside))
    return rows


def set_aside_rows(frame: Frame, set_aside: Array) -> list[Row]:
    """One row for each connected region that was set aside."""
    rows = []
    for reason in Reason:
        parts, count = ndimage.label(set_aside == reason)
        rows += [
            {
                "frame": frame.number,
                "set_aside_as": reason.text,
                **_placed(frame.geometry, parts == n),
            }
            for n in range(1, count + 1)
        ]
    return rows


def _speckle_of(frame: Envelope, inside: Array, any_region: Array) -> Row:
    cell = np.maximum(frame.cell.size, 1)
    rim = np.ceil(_RIM * cell)
    core = inside & ~grown(~inside, rim)
    ring = grown(inside, np.ceil(_RING * cell)) & ~grown(any_region, rim)
    row: Row = {"intervals": AFTER_SELECTION}
    for prefix, part in (("", core), ("around_", ring)):
        found = estimates(frame.region(part)) if (part & frame.usable).any() else {}
        row |= {prefix + name: found.get(name, math.nan) for name in _REPORTED}
    row["contrast_db"] = 10 * math.log10(row["omega"] / row["around_omega"])
    row["m_ratio"] = row["m"] / row["around_m"]
    return row


def _placed(geometry: Geometry, inside: Array) -> Row:
    rows, columns = np.nonzero(inside)
    place = {"sample": rows.mean(), "line": columns.mean(), "samples": len(rows)}
    if not geometry.proportioned:
        return place
    areas, (x, z) = geometry.sample_areas()[rows], geometry.positions(rows, columns)
    rim = (inside & ~ndimage.binary_erosion(inside))[rows, columns]
    points = np.c_[x[rim], z[rim]][:: 1 + rim.sum() // _RIM_POINTS]
    diameter = spatial.distance.pdist(points).max(initial=0)
    if not geometry.calibrated:
        return place | {"diameter_pixels": diameter} if geometry.square else place
    return place | {
        "x_mm": np.average(x, weights=areas),
        "z_mm": np.average(z, weights=areas),
        "area_mm2": areas.sum(),
        "diameter_mm": diameter,
    }


def compare_lesions(labels: ArrayLike | xr.Dataset, reference: ArrayLike) -> pd.DataFrame:
    """Score located regions against a reference mask, frame by frame.

    Parameters
    ----------
    labels : array_like or xarray.Dataset
        From `locate`.
    reference : array_like
        Non-zero in lesions, on the same grid.

    Returns
    -------
    pandas.DataFrame
        `dice` and `sensitivity` count samples. A connected reference lesion is `found` if half of
        it is covered; a located region is a false positive if under half of it is in the reference.

    References
    ----------
    Dice (1945). Measures of the amount of ecologic association between species. Ecology 26:297-302.
    doi:10.2307/1932409

    Examples
    --------
    >>> compare_lesions([[1, 1, 0, 0]], [[0, 1, 1, 0]]).dice.item()
    0.5
    """
    if isinstance(labels, xr.Dataset):
        labels = labels["labels"]
    numbers = getattr(labels, "coords", {}).get(FRAME)
    labels, reference = np.asarray(labels), np.asarray(reference)
    if reference.shape not in (labels.shape, labels.shape[-2:]):
        raise InputError(
            f"The reference is {shape_text(reference.shape)} but the labels are "
            f"{shape_text(labels.shape)}. Draw it on the scan's own grid."
        )
    stack = labels.reshape(-1, *labels.shape[-2:])
    numbers = range(len(stack)) if numbers is None else np.ravel(numbers).tolist()
    rows = [
        {"frame": number, **agreement(stack[at], mask_at(reference, at))}
        for at, number in enumerate(numbers)
    ]
    return pd.DataFrame(rows)


def agreement(labels: Array, reference: Array) -> Row:
    """How one frame's regions agree with a reference."""
    ours, theirs = labels > 0, reference > 0
    both, (parts, count) = (ours & theirs).sum(), ndimage.label(theirs)
    covered = ndimage.mean(ours, parts, range(1, count + 1)) if count else np.zeros(0)
    return {
        "dice": 2 * both / (ours.sum() + theirs.sum()) if ours.any() or count else math.nan,
        "sensitivity": both / theirs.sum() if count else math.nan,
        "lesions": count,
        "found": int((covered >= 0.5).sum()),
        "false_positives": sum(
            int(theirs[labels == n].mean() < 0.5) for n in np.unique(labels[ours])
        ),
    }
