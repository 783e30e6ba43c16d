"""Areas, diameters and arcs of one cross-section, from radii at equal angles about the catheter."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.engine.analysis import Fields

CONTOURS = {"lumen": "lumen", "wall": "vessel"}  # each border, and what it encloses
# Mintz et al. (2001) continue the wall through a narrower shadow, and do not report it otherwise.
WIDEST_HIDDEN_ARC = 90  # degrees
_DIRECTIONS = np.linspace(-np.pi, np.pi, 180, endpoint=False)  # in which diameters are taken


def enclosed_area(radii: Array) -> float:
    """The area within a contour."""
    return math.pi * float(np.mean(np.square(radii, dtype=float)))


def _points(radii: Array) -> Array:
    return radii * np.exp(2j * np.pi * np.arange(len(radii)) / len(radii))


def _from_centroid(radii: Array) -> Array:
    """A contour's points as x + iy, from the centre of the area within it."""
    points = _points(radii)
    return points - 2 / 3 * np.sum(points * radii**2) / np.sum(radii**2)


def _diameters(radii: Array) -> Array:
    """Through the contour's own centre, as Mintz et al. (2001) ask, and not the catheter's."""
    points = _from_centroid(radii)
    reach = np.interp(_DIRECTIONS, np.angle(points), np.abs(points), period=2 * np.pi)
    return reach.reshape(2, -1).sum(axis=0)


def _arcs(lumen: Array, marked: Array) -> tuple[float, float]:
    """The widest arc of marked lines and all arcs together, in degrees about the lumen's centre."""
    if not np.isfinite(marked).all():
        return math.nan, math.nan
    points = _from_centroid(lumen)
    widths = np.angle(np.roll(points, -1) / np.roll(points, 1), deg=True) / 2 * marked
    start = int(np.argmin(marked))  # an unmarked line, so that no arc is cut in two
    arcs = np.bincount(np.cumsum(np.roll(marked, -start) == 0), np.roll(widths, -start))
    return float(arcs.max()), float(arcs.sum())


def section_measures(fields: Fields) -> Row:
    """One frame's row. The lumen includes the catheter, and plaque includes the media."""
    lumen, wall = fields["lumen_radius"], fields["wall_radius"]
    if "calcium" not in fields:  # a result of 0.1.0 has radii alone
        return _sizes(lumen, wall)
    row: Row = {}
    row["calcium_arc_deg"], row["calcium_total_deg"] = _arcs(lumen, fields["calcium"])
    row |= _origin(fields, "lumen") | _origin(fields, "wall")
    has_wall = row["wall"] != "not found"
    row["hidden_arc_deg"] = _arcs(lumen, fields["wall_inferred"])[0] if has_wall else math.nan
    if row["hidden_arc_deg"] > WIDEST_HIDDEN_ARC:
        row["wall"], wall = "hidden", np.full_like(wall, np.nan)
    return _sizes(lumen, wall) | row | {"end_diastole": bool(fields["end_diastole"])}


def _sizes(lumen: Array, wall: Array) -> Row:
    inner, outer = enclosed_area(lumen), enclosed_area(wall)
    row: Row = {"lumen_area": inner, "vessel_area": outer, "plaque_area": outer - inner}
    row["plaque_burden"] = 1 - inner / outer
    for name, radii in zip(CONTOURS.values(), (lumen, wall), strict=True):
        diameters = _diameters(radii) if np.isfinite(radii).all() else np.array([np.nan])
        row |= {f"{name}_diameter_min": diameters.min(), f"{name}_diameter_max": diameters.max()}
    return row


def _origin(fields: Fields, border: str) -> Row:
    """The share of a contour that is inferred, and where the contour came from."""
    if np.isnan(fields[f"{border}_radius"]).any():
        return {f"{border}_inferred": math.nan, border: "not found"}
    return {
        f"{border}_inferred": np.mean(fields[f"{border}_inferred"]),
        border: "given" if fields[f"{border}_given"] else "estimated",
    }


def agreement(found: Array, truth: Array, numbers: Sequence[int]) -> pd.DataFrame:
    """A row for each contour of `truth`. Both are (frame, lumen or wall, angle)."""
    rows, names = [], list(CONTOURS.values())
    for at, border in np.argwhere(np.isfinite(truth[..., 0])):
        ours, theirs = found[at, border], truth[at, border]
        both, either = enclosed_area(np.minimum(ours, theirs)), enclosed_area(np.fmax(ours, theirs))
        distances = np.abs(_points(ours)[:, None] - _points(theirs))
        rows.append(
            {
                "frame": numbers[at],
                "contour": names[border],
                "jaccard": np.nan_to_num(both / either),
                "hausdorff": max(distances.min(axis=0).max(), distances.min(axis=1).max()),
                "area": enclosed_area(ours),
                "your_area": enclosed_area(theirs),
            }
        )
    return pd.DataFrame(rows)
