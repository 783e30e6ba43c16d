"""Areas, diameters and arcs of one cross-section, from radii at equal angles about the catheter."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.ivus.borders import LUMEN_BORDER, MAX_INFERRED_LUMEN, WALL_BORDER
from specklestat.ivus.review import (
    BORDERS,
    NO_LUMEN,
    STENT_BORDER,
    ContourOrigin,
    Exclusion,
    Review,
)
from specklestat.ivus.views import contour_points
from specklestat.stats.overlap import hausdorff

ENCLOSED = ("lumen", "vessel")  # what the lumen border and the wall enclose
# Mintz et al. (2001) continue the wall through a narrower shadow, and do not report it otherwise.
WIDEST_HIDDEN_ARC = 90  # degrees
_DIRECTIONS = np.linspace(-np.pi, np.pi, 180, endpoint=False)  # in which diameters are measured
_WHY_NO_WALL = {
    "not found": "The wall is not visible. To measure it, give its contour with `wall=`.",
    "hidden": f"More than {WIDEST_HIDDEN_ARC} degrees of the wall are hidden in a shadow. To "
    "measure it, give its contour with `wall=`.",
    "uncertain": f"More than {WIDEST_HIDDEN_ARC} degrees of the wall are uncertain. To measure it, "
    "accept it in the viewer, or give its contour with `wall=`.",
}


def measure_area(radii: Array) -> float:
    """Return the area within a contour."""
    return math.pi * float(np.mean(np.square(radii, dtype=float)))


def find_centroid(radii: Array) -> Array:
    """Return the centre of the area within each contour, as x + iy from the catheter."""
    return 2 / 3 * np.sum(contour_points(radii) * radii**2, axis=-1) / np.sum(radii**2, axis=-1)


def _measure_diameters(name: str, radii: Array) -> Row:
    """Diameters pass through the contour's own centre, as Mintz et al. (2001) ask."""
    diameters = np.array([np.nan])
    if np.isfinite(radii).all():
        points = contour_points(radii) - find_centroid(radii)
        reach = np.interp(_DIRECTIONS, np.angle(points), np.abs(points), period=2 * np.pi)
        diameters = reach.reshape(2, -1).sum(axis=0)
    return {f"{name}_diameter_min": diameters.min(), f"{name}_diameter_max": diameters.max()}


def _measure_arcs(widths: Array, marked: Array) -> tuple[float, float]:
    """Return the widest arc of marked lines and the sum of all, given each line's width."""
    if not np.isfinite(marked).all():
        return math.nan, math.nan
    if not marked.any():
        return 0.0, 0.0
    start = int(np.argmin(marked))  # Starting at an unmarked line cuts no arc in two.
    arcs = np.bincount(np.cumsum(np.roll(marked, -start) == 0), np.roll(widths * marked, -start))
    return float(arcs.max()), float(arcs.sum())


def measure_frame(review: Review, position: int) -> Row:
    """Return one frame's row. The lumen includes the catheter, and plaque includes the media."""
    number, (lumen, wall, stent) = review.numbers[position], review.radii[position]
    row: Row = {"frame": number, "position_mm": review.positions_mm[position]}
    if np.isnan(lumen).any():
        return row | {"reason": review.reasons[position] or NO_LUMEN}
    arcs = _measure_marked_arcs(review, position)
    status = _classify_wall(review, position, arcs)
    if status in _WHY_NO_WALL:
        wall = np.full_like(wall, np.nan)
    inner, outer = measure_area(lumen), measure_area(wall)
    row |= {"lumen_area": inner, "vessel_area": outer, "plaque_area": outer - inner}
    row["plaque_burden"] = 1 - inner / outer
    row |= _measure_diameters("lumen", lumen) | _measure_diameters("vessel", wall) | arcs
    row |= {"lumen": _classify_lumen(review, position, arcs), "wall": status}
    for border, name in enumerate(BORDERS):
        if np.isfinite(review.radii[position, border, 0]):
            row[f"{name}_origin"] = ContourOrigin(review.origins[position, border]).label
    if np.isfinite(stent).all():
        row |= _measure_stent(lumen, stent)
    return row | {"area_unit": f"{review.view.unit}2", "reason": _WHY_NO_WALL.get(status, "")}


def describe_choices(review: Review) -> dict[str, object]:
    """Return the columns that say which frames count in a summary."""
    references = dict(zip(review.references, ("distal", "proximal"), strict=True))
    return {
        "end_diastole": review.end_diastole,
        "time_s": review.times,
        "gating_signal": review.gating_signal,
        "excluded": [Exclusion(code).label for code in review.excluded],
        "in_segment": review.in_segment,
        "reference": [references.get(number, "") for number in review.numbers],
    }


def _measure_marked_arcs(review: Review, position: int) -> Row:
    """Arcs are in degrees about the centre of the lumen, and not about the catheter."""
    lumen, inferred = review.radii[position, LUMEN_BORDER], review.inferred[position]
    points = contour_points(lumen) - find_centroid(lumen)
    widths = np.angle(np.roll(points, -1) / np.roll(points, 1), deg=True) / 2
    widest, total = _measure_arcs(widths, review.calcium[position])
    wall = np.where(np.isnan(review.radii[position, WALL_BORDER]), np.nan, inferred[WALL_BORDER])
    return {
        "calcium_arc_deg": widest,
        "calcium_total_deg": total,
        "lumen_inferred": inferred[LUMEN_BORDER].mean(),
        "wall_inferred": wall.mean(),
        "hidden_arc_deg": _measure_arcs(widths, wall * review.shadow[position])[0],
        "inferred_arc_deg": _measure_arcs(widths, wall)[0],
    }


def _classify_lumen(review: Review, position: int, arcs: Row) -> str:
    origin = review.origins[position, LUMEN_BORDER]
    if arcs["lumen_inferred"] > MAX_INFERRED_LUMEN and origin != ContourOrigin.ACCEPTED:
        return "uncertain"
    return _describe_source(origin)


def _classify_wall(review: Review, position: int, arcs: Row) -> str:
    origin = review.origins[position, WALL_BORDER]
    if np.isnan(arcs["wall_inferred"]):
        return "not found"
    if arcs["hidden_arc_deg"] > WIDEST_HIDDEN_ARC:
        return "hidden"
    if arcs["inferred_arc_deg"] > WIDEST_HIDDEN_ARC and origin != ContourOrigin.ACCEPTED:
        return "uncertain"
    return _describe_source(origin)


def _describe_source(origin: int) -> str:
    return "given" if origin in (ContourOrigin.EDITED, ContourOrigin.IMPORTED) else "estimated"


def _measure_stent(lumen: Array, stent: Array) -> Row:
    """Neointima is tissue inside the stent, and malapposition is lumen outside it."""
    area, shared = measure_area(stent), measure_area(np.minimum(lumen, stent))
    return {
        "stent_area": area,
        **_measure_diameters(BORDERS[STENT_BORDER], stent),
        "neointima_area": area - shared,
        "malapposition_area": measure_area(lumen) - shared,
    }


def compare_contours(found: Array, truth: Array, numbers: Sequence[int]) -> pd.DataFrame:
    """Return a row for each contour of `truth`. Both arrays are (frame, lumen or wall, angle)."""
    rows = []
    for at, border in np.argwhere(np.isfinite(truth[..., 0])):
        ours, theirs = found[at, border], truth[at, border]
        both, either = measure_area(np.minimum(ours, theirs)), measure_area(np.fmax(ours, theirs))
        points = (np.c_[each.real, each.imag] for each in map(contour_points, (ours, theirs)))
        rows.append(
            {
                "frame": numbers[at],
                "contour": ENCLOSED[border],
                "jaccard": np.nan_to_num(both / either),
                "hausdorff": hausdorff(*points) if np.isfinite(ours).all() else math.nan,
                "area": measure_area(ours),
                "your_area": measure_area(theirs),
            }
        )
    return pd.DataFrame(rows)
