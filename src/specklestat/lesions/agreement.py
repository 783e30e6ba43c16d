"""How well located lesions agree with a reference segmentation."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage, optimize

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError, shape_text
from specklestat.lesions.features.morphology import measure_size
from specklestat.scan.geometry import Geometry
from specklestat.scan.labels import mask_at
from specklestat.scan.model import FRAME
from specklestat.stats.overlap import dice, hausdorff_95

SIZES = ("diameter_mm", "area_mm2", "diameter_pixels")  # those that are compared
_LEAST_COVERED = 0.5  # of a lesion, for it to count as found


def compare_lesions(labels: ArrayLike | xr.Dataset, reference: ArrayLike) -> pd.DataFrame:
    """Score located regions against a reference mask, frame by frame.

    Parameters
    ----------
    labels : array_like or xarray.Dataset
        The result of `locate`, or its labels.
    reference : array_like
        A mask on the same grid, which is not zero in lesions.

    Returns
    -------
    pandas.DataFrame
        `dice` and `sensitivity` count samples. A connected reference lesion is `found` if half of
        it is covered. A located region is a false positive if less than half of it is in the
        reference.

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
            f"{shape_text(labels.shape)}.",
            "Draw it on the scan's own grid.",
        )
    stack = labels.reshape(-1, *labels.shape[-2:])
    numbers = range(len(stack)) if numbers is None else np.ravel(numbers).tolist()
    rows = [
        {"frame": number, **score_frame(stack[at], mask_at(reference, at))}
        for at, number in enumerate(numbers)
    ]
    return pd.DataFrame(rows)


def score_frame(labels: Array, reference: Array) -> Row:
    """Return how well the regions of one frame agree with a reference."""
    located, true = labels > 0, reference > 0
    parts, count = ndimage.label(true)
    covered = ndimage.mean(located, parts, range(1, count + 1)) if count else np.zeros(0)
    correct = [true[labels == number].mean() for number in np.unique(labels[located])]
    return {
        "dice": dice(located, true),
        "sensitivity": (located & true).sum() / true.sum() if count else math.nan,
        "lesions": count,
        "found": int(np.count_nonzero(covered >= _LEAST_COVERED)),
        "false_positives": int(np.count_nonzero(np.less(correct, _LEAST_COVERED))),
    }


def match_lesions(labels: Array, truth: Array, geometry: Geometry) -> list[Row]:
    """Pair the outlines of one frame with its reference lesions, and score each pair.

    There is a row for each pair, for each outline without a partner, and for each reference lesion
    without one. Only the first two kinds have a `candidate`, which is the outline's label.
    """
    ours, theirs = (np.unique(each[each > 0]).tolist() for each in (labels, truth))
    overlaps = np.zeros((len(ours), len(theirs)))
    for row, column in np.ndindex(overlaps.shape):
        overlaps[row, column] = dice(labels == ours[row], truth == theirs[column])
    best = zip(*optimize.linear_sum_assignment(overlaps, maximize=True), strict=True)
    partners = {theirs[column]: ours[row] for row, column in best if overlaps[row, column] > 0}
    rows = {
        label: {"candidate": label, "false_positive": _is_uncovered(labels == label, truth)}
        for label in ours
    }
    unpaired = []
    for label in theirs:
        reference, partner = truth == label, partners.get(label)
        scores = _score_pair(reference, None if partner is None else labels == partner, geometry)
        scores = {"truth_lesion": label, "missed": _is_uncovered(reference, labels)} | scores
        if partner is None:
            unpaired.append(scores)
        else:
            rows[partner] |= scores
    return [*rows.values(), *unpaired]


def _is_uncovered(inside: Array, labels: Array) -> bool:
    return bool((labels[inside] > 0).mean() < _LEAST_COVERED)


def _score_pair(reference: Array, outline: Array | None, geometry: Geometry) -> Row:
    """Return the size of a reference lesion, and its agreement with a mask or with None."""
    size = measure_size(geometry, reference)
    row = {f"truth_{name}": size[name] for name in SIZES if name in size}
    if outline is None:
        return row | {"dice": 0.0}
    row["dice"] = dice(outline, reference)
    if geometry.calibrated or geometry.square:
        name = "hausdorff_95_mm" if geometry.calibrated else "hausdorff_95_pixels"
        row[name] = hausdorff_95(outline, reference, positions=geometry.positions)
    return row
