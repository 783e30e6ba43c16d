"""The choice of the frames that count in a summary, and the length that each stands for."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.settings import Settings, setting
from specklestat.ivus.review import BORDERS, REVIEWED, ContourOrigin, Exclusion

LONGEST_BRIDGED_GAP = 2.0  # mm between two measured frames
_REVIEWED_LABELS = [origin.label for origin in REVIEWED]
# The tissues whose areas a table may hold, and whose volumes a summary then gives.
COMPONENTS = (
    *("hypoechogenic", "hyperechogenic", "calcium", "unknown"),
    *("lipidic", "fibrotic", "calcified", "indeterminate"),
)
_WALL_COLUMNS = ["vessel_area", "plaque_area", "plaque_burden"]
# A user's own table may lack these columns, and one read from CSV has NaN for empty text.
_DEFAULTS: Row = {
    **{"end_diastole": False, "in_segment": True, "excluded": "", "reference": ""},
    **{f"{name}_origin": "" for name in BORDERS},
    **dict.fromkeys(("lumen_area", "stent_area", "calcium_arc_deg", "time_s"), math.nan),
    **dict.fromkeys(("position_mm", *_WALL_COLUMNS), math.nan),
}


@dataclass(kw_only=True)
class FrameSampling(Settings):
    """The options of `select_frames`."""

    interval: float | None = setting(None, "Measure one frame every so many mm.", "MM", float)
    reviewed_only: bool = setting(False, "Use only the contours that a reader checked.", type=bool)

    def __post_init__(self) -> None:
        if self.interval is not None and not 0 < self.interval < math.inf:
            raise InputError(f"`interval=` must be a positive number of mm; got {self.interval}.")


def complete_table(frames: pd.DataFrame, segment: tuple[int, int] | None = None) -> pd.DataFrame:
    """Sort a table of frames, give it every optional column, and settle its segment."""
    table = frames.sort_values("frame").reset_index(drop=True)
    for name, default in _DEFAULTS.items():
        table[name] = table[name].where(table[name].notna(), default) if name in table else default
    for name in ("end_diastole", "in_segment"):
        table[name] = table[name].astype(bool)
    if segment is not None:
        table["in_segment"] = table["frame"].between(min(segment), max(segment))
    table["in_segment"] &= table["excluded"] != Exclusion.GUIDE_CATHETER.label
    return table


def select_frames(table: pd.DataFrame, sampling: FrameSampling) -> pd.DataFrame:
    """Return the rows of a `complete_table` that count in a summary."""
    if table["lumen_area"].isna().all():
        raise NoDataError("No frame has a lumen, so the pullback has no results.")
    counts = table["in_segment"] & (table["excluded"] == "") & table["lumen_area"].notna()
    if table["end_diastole"].any():
        counts &= table["end_diastole"] | _find_traced_frames(table)
    used = table[counts]
    if sampling.reviewed_only:
        used = drop_unreviewed(used)
    if used.empty:
        kind = "reviewed lumen" if sampling.reviewed_only else "lumen"
        raise NoDataError(
            f"No frame that counts in the segment has a {kind}, so the pullback has no results."
        )
    if sampling.interval is not None:
        used = _sample_frames(
            used, table["position_mm"][table["in_segment"]].iloc[0], sampling.interval
        )
    return used.reset_index(drop=True)


def is_reviewed(table: pd.DataFrame) -> pd.Series:
    """Return, for each frame, whether any of its contours was reviewed."""
    return table[[f"{name}_origin" for name in BORDERS]].isin(_REVIEWED_LABELS).any(axis=1)


def _find_traced_frames(table: pd.DataFrame) -> pd.Series:
    """Find the frames that the reader singled out, which count whatever their phase.

    If every frame of a beat was imported or accepted, the reader has singled out none of them.
    """
    reviewed, beats = is_reviewed(table), table["end_diastole"].cumsum()
    # The few frames before the first beat and after the last join the nearest whole beat.
    beats = beats.clip(1, max(beats.max() - 1, 1))
    whole_beat = (reviewed | table["lumen_area"].isna()).groupby(beats).transform("all")
    edited = table[[f"{name}_origin" for name in BORDERS]].eq(ContourOrigin.EDITED.label)
    return (reviewed & ~whole_beat) | edited.any(axis=1)


def drop_unreviewed(table: pd.DataFrame) -> pd.DataFrame:
    """Remove every measurement that rests on a contour which no reader has checked."""
    table = table[table["lumen_origin"].isin(_REVIEWED_LABELS)].copy()
    of_wall = [*_WALL_COLUMNS, *table.columns.intersection([f"{name}_area" for name in COMPONENTS])]
    table.loc[~table["wall_origin"].isin(_REVIEWED_LABELS), of_wall] = np.nan
    table.loc[~table["stent_origin"].isin(_REVIEWED_LABELS), "stent_area"] = np.nan
    return table


def _sample_frames(used: pd.DataFrame, start: float, interval: float) -> pd.DataFrame:
    """Keep the frame nearest to each multiple of the interval, preferring reviewed frames."""
    if used["position_mm"].isna().any():
        raise InputError(
            "Sampling at an interval needs the positions of the frames.", "Give `frame_spacing=`."
        )
    steps = (used["position_mm"] - start) / interval
    nearest = np.floor(steps + 0.5)
    cost = (steps - nearest).abs() + ~is_reviewed(used)
    return used.loc[cost.groupby(nearest).idxmin()].sort_index()


def measure_span(positions: Array) -> tuple[float, float]:
    """Return both ends of a run of frames, which lie half a step beyond the outermost frames."""
    half_step = np.median(np.diff(positions)) / 2 if len(positions) > 1 else math.nan
    return positions[0] - half_step, positions[-1] + half_step


def assign_lengths(positions: Array, segment: Array, interval: float | None = None) -> Array:
    """Return the length of artery that each of some frames stands for, in mm.

    `segment` holds the positions of all the frames of the segment. A frame reaches halfway to its
    neighbours. It does not reach across a long gap, about which nothing is known.
    """
    start, end = measure_span(segment)
    step = max(2 * (segment[0] - start), interval or 0)
    longest = max(LONGEST_BRIDGED_GAP, 1.5 * step)
    # Mirroring the outermost frames in the ends makes those gaps like the others.
    gaps = np.diff(np.r_[2 * start - positions[0], positions, 2 * end - positions[-1]])
    bridged = gaps <= longest
    usual = np.median(gaps[1:-1][bridged[1:-1]]) if bridged[1:-1].any() else step
    halves = np.where(bridged, gaps, usual) / 2
    return halves[:-1] + halves[1:]
