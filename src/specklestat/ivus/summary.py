"""The summary of a pullback: its narrowest lumen, its lesion, its volumes and its stent."""

import math

import numpy as np
import pandas as pd

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.ivus.gating import measure_heart_rate
from specklestat.ivus.review import Exclusion
from specklestat.ivus.sampling import (
    COMPONENTS,
    FrameSampling,
    assign_lengths,
    complete_table,
    drop_unreviewed,
    is_reviewed,
    measure_span,
    select_frames,
)

REFERENCE_REACH = 10.0  # mm beyond each end of the lesion (Mintz et al. 2001)
LESION_BURDEN, LESION_FRAMES = 0.4, 3  # as the PROSPECT study defined a lesion
_LONGEST_DIP = 1.0  # mm; a shorter dip in the plaque burden does not end a lesion
_SIDES = ("distal", "proximal")  # A pullback starts at the distal end.


def summarise(
    frames: pd.DataFrame,
    *,
    segment: tuple[int, int] | None = None,
    references: tuple[int | None, int | None] | None = None,
    interval: float | None = None,
    reviewed_only: bool = False,
) -> pd.Series:
    """Summarise a pullback from its table of frames.

    Excluded frames and those outside the segment never count. In a gated pullback, the frames at
    end diastole count, and so do those that the reader traced or accepted.

    Parameters
    ----------
    frames : pandas.DataFrame
        The first table of `measure`, or a part of it.
    segment : (int, int), optional
        The numbers of the first and the last frame. By default, the segment of the review.
    references : (int or None, int or None), optional
        The numbers of the distal and the proximal reference frame. By default, those of the
        review, or else the largest lumens within 10 mm beyond the ends of the lesion.
    interval : float, optional
        Use one frame every so many mm, such as 0.5 or 1.
    reviewed_only : bool
        Use only the contours that a reader edited, accepted or imported.

    Returns
    -------
    pandas.Series
        The minimal lumen area (MLA); both references and their mean; `area_stenosis`;
        `remodelling_index`; the lesion round the MLA; volumes, with the `length_mm` that they
        cover and its fraction `coverage` of the segment; `percent_atheroma_volume`; and, if there
        is a stent, its minimal area, expansion, neointima and malapposition. Without positions
        there are no lengths or volumes. docs/pullbacks.md defines every entry.

    References
    ----------
    Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
    standards for acquisition, measurement and reporting of intravascular ultrasound studies (IVUS).
    J Am Coll Cardiol 37:1478-1492. doi:10.1016/S0735-1097(01)01175-5

    Examples
    --------
    >>> scan, truth = sst.simulate.pullback(4, rng=0)
    >>> frames, _ = sst.ivus.measure(scan, sst.ivus.contours(scan))
    >>> summarise(frames)[["length_mm", "coverage"]].tolist()
    [2.0, 1.0]
    """
    table = complete_table(frames, segment)
    used = select_frames(table, FrameSampling(interval=interval, reviewed_only=reviewed_only))
    chosen = _get_chosen_references(table, references, reviewed_only)
    narrowest = used.loc[used["lumen_area"].idxmin()]
    lesion, neighbourhood = _find_lesion(used, int(used["lumen_area"].argmin()))
    extent = table[table["in_segment"]]["position_mm"].to_numpy(float)
    used["length"] = assign_lengths(used["position_mm"].to_numpy(float), extent, interval)
    row = {
        **_count_frames(table, used),
        "area_unit": narrowest["area_unit"],
        "minimal_lumen_area": narrowest["lumen_area"],
        "mla_frame": narrowest["frame"],
        "mla_position_mm": narrowest["position_mm"],
        "mla_plaque_burden": narrowest["plaque_burden"],
        **_compare_with_references(narrowest, _find_references(used, neighbourhood) | chosen),
        **_describe_lesion(used, lesion),
        **measure_volumes(used, float(np.ptp(measure_span(extent)))),
        "max_plaque_burden": used["plaque_burden"].max(),
        "max_calcium_arc_deg": used["calcium_arc_deg"].max(),
        **_describe_stent(used, chosen),
    }
    return pd.Series({name: np.asarray(value).item() for name, value in row.items()}, dtype=object)


def _count_frames(table: pd.DataFrame, used: pd.DataFrame) -> Row:
    segment = table[table["in_segment"]]
    return {
        "first_frame": segment["frame"].iloc[0],
        "last_frame": segment["frame"].iloc[-1],
        "frames_used": len(used),
        "frames_reviewed": is_reviewed(used).sum(),
        "frames_without_wall": used["vessel_area"].isna().sum(),
        "frames_excluded": (segment["excluded"] != "").sum(),
        "frames_in_guide": (table["excluded"] == Exclusion.GUIDE_CATHETER.label).sum(),
        "gated": table["end_diastole"].any(),
        "heart_rate_bpm": measure_heart_rate(
            table["time_s"][table["end_diastole"]].to_numpy(float)
        ),
    }


def _find_lesions(used: pd.DataFrame) -> list[range]:
    """Return the rows of each run of frames with a high plaque burden, however short it is.

    A frame without a wall does not end a run, and neither does a brief dip in the burden.
    """
    burden, positions = used["plaque_burden"].to_numpy(float), used["position_mm"].to_numpy(float)
    diseased, healthy_before = (
        np.flatnonzero(burden >= LESION_BURDEN),
        np.cumsum(burden < LESION_BURDEN),
    )
    is_dip = np.diff(positions[diseased]) <= _LONGEST_DIP + 1e-9
    ends = np.flatnonzero((np.diff(healthy_before[diseased]) > 0) & ~is_dip)
    return [range(run[0], run[-1] + 1) for run in np.split(diseased, ends + 1) if run.size]


def _find_lesion(used: pd.DataFrame, narrowest: int) -> tuple[range | None, range]:
    """Return the rows of the lesion round the MLA, and those over which it may extend unseen."""
    has_wall = used["plaque_burden"].notna().to_numpy()

    def extend(rows: range) -> range:
        before, after = (
            np.flatnonzero(has_wall[: rows.start]),
            np.flatnonzero(has_wall[rows.stop :]),
        )
        return range(
            before[-1] + 1 if before.size else 0, rows.stop + after[0] if after.size else len(used)
        )

    for rows in _find_lesions(used):
        if narrowest in extend(rows):
            return rows, extend(rows)
    own = range(narrowest, narrowest + 1)
    return None, own if has_wall[narrowest] else extend(own)


def _describe_lesion(used: pd.DataFrame, rows: range | None) -> Row:
    """The length is 0 if there is no lesion, and unknown if it may go on behind a hidden wall."""
    length, first, last = math.nan, math.nan, math.nan
    burden = used["plaque_burden"]
    if rows is None:
        has_wall = not math.isnan(burden[used["lumen_area"].idxmin()])
        length = 0.0 if has_wall and len(used) >= LESION_FRAMES else math.nan
    elif len(used) >= LESION_FRAMES:
        is_open = burden.filter([rows.start - 1, rows.stop]).isna().any()
        length = math.nan if is_open else 0.0
        if (burden[rows] >= LESION_BURDEN).sum() >= LESION_FRAMES:
            first, last = used["frame"][[rows[0], rows[-1]]]
            # A long gap between the frames has no length, but it lies within the lesion.
            span = np.ptp(used["position_mm"][rows].to_numpy())
            length += max(used["length"][rows].sum(skipna=False), span)
    return {"lesion_length_mm": length, "lesion_first_frame": first, "lesion_last_frame": last}


def _get_chosen_references(
    table: pd.DataFrame, numbers: tuple[int | None, int | None] | None, reviewed_only: bool
) -> dict[str, pd.Series]:
    """Return the rows of the references that the reader chose, by their side."""
    if numbers is None:
        marked = table[table["reference"] != ""]
        wanted = dict(zip(marked["reference"], marked["frame"], strict=True))
    else:
        wanted = {side: n for side, n in zip(_SIDES, numbers, strict=True) if n is not None}
    usable = table[table["lumen_area"].notna() & (table["excluded"] == "")]
    usable = (drop_unreviewed(usable) if reviewed_only else usable).set_index("frame", drop=False)
    for side, number in wanted.items():
        if number not in usable.index:
            raise InputError(
                f"Frame {number} cannot be the {side} reference: it is missing or excluded, or it "
                f"has no {'reviewed ' if reviewed_only else ''}lumen.",
                "Choose another frame.",
            )
    return {side: usable.loc[number] for side, number in wanted.items()}


def _find_references(
    used: pd.DataFrame, rows: range, *, avoid_lesions: bool = True
) -> dict[str, pd.Series]:
    """Find the largest lumen within reach beyond each end of some rows."""
    lesions = [run for run in _find_lesions(used) if avoid_lesions and len(run) >= LESION_FRAMES]
    healthy = used.drop([row for run in lesions for row in run])
    found = {}
    sides = (healthy.index < rows.start, rows[0]), (healthy.index >= rows.stop, rows[-1])
    for side, (is_beyond, end) in zip(_SIDES, sides, strict=True):
        # Without positions no frame is too far away.
        too_far = (healthy["position_mm"] - used["position_mm"][end]).abs() > REFERENCE_REACH
        if len(candidates := healthy[is_beyond & ~too_far]):
            found[side] = candidates.loc[candidates["lumen_area"].idxmax()]
    return found


def _average_references(references: dict[str, pd.Series], column: str) -> float:
    return pd.Series([row[column] for row in references.values()], dtype=float).mean()


def _compare_with_references(narrowest: pd.Series, references: dict[str, pd.Series]) -> Row:
    lumen, vessel = (
        _average_references(references, name) for name in ("lumen_area", "vessel_area")
    )
    largest: pd.Series | Row = max(
        references.values(), key=lambda row: row["lumen_area"], default={}
    )
    row = {"reference_lumen_area": lumen, "reference_frame": largest.get("frame", math.nan)}
    for side in _SIDES:
        for column in ("frame", "lumen_area"):
            row[f"{side}_reference_{column}"] = references.get(side, {}).get(column, math.nan)
    row["area_stenosis"] = 1 - narrowest["lumen_area"] / lumen
    return row | {"remodelling_index": narrowest["vessel_area"] / vessel}


def integrate_areas(rows: pd.DataFrame, column: str) -> float:
    """Return the volume in cubic mm, which needs a scale, positions and two frames."""
    if len(rows) < 2 or rows["area_unit"].iloc[0] != "mm2":
        return math.nan
    return float(rows["length"] @ rows[column])


def compute_pav(rows: pd.DataFrame) -> float:
    """Return the percent atheroma volume of some frames. A single frame has no volume."""
    if len(rows) < 2:
        return math.nan
    weights = rows["length"].fillna(1)
    return 100 * float(weights @ rows["plaque_area"]) / float(weights @ rows["vessel_area"])


def measure_volumes(used: pd.DataFrame, whole: float) -> Row:
    """Measure the frames that have both contours, in a segment whose length is `whole`."""
    walled = used.dropna(subset="vessel_area")
    length = walled["length"].sum(skipna=False)
    coverage = len(walled) / len(used) if math.isnan(whole) else min(length / whole, 1.0)
    row = {"segment_length_mm": whole, "length_mm": length, "coverage": coverage}
    for name in ("lumen", "vessel", "plaque", *COMPONENTS):
        if f"{name}_area" in walled:
            row[f"{name}_volume_mm3"] = integrate_areas(walled, f"{name}_area")
    row["mean_plaque_area"] = integrate_areas(walled, "plaque_area") / (length or math.nan)
    return row | {"percent_atheroma_volume": compute_pav(walled)}


def _describe_stent(used: pd.DataFrame, chosen: dict[str, pd.Series]) -> Row:
    """A stent's references lie beyond its ends, unless the reader chose them."""
    stented = used.dropna(subset="stent_area")
    if stented.empty:
        return {}
    smallest = stented.loc[stented["stent_area"].idxmin()]
    rows = range(stented.index[0], stented.index[-1] + 1)
    references = _find_references(used, rows, avoid_lesions=False) | chosen
    reference = _average_references(references, "lumen_area")
    # A stent may be traced in fewer frames than the lumen, so its frames get lengths of their own.
    positions = stented["position_mm"].to_numpy(float)
    stented = stented.assign(
        length=assign_lengths(positions, used["position_mm"][rows].to_numpy(float))
    )
    volumes = {
        f"{name}_volume_mm3": integrate_areas(stented, f"{name}_area")
        for name in ("stent", "neointima", "malapposition")
    }
    return {
        "minimal_stent_area": smallest["stent_area"],
        "msa_frame": smallest["frame"],
        "stent_reference_lumen_area": reference,
        "stent_expansion": smallest["stent_area"] / reference,
        "stent_length_mm": stented["length"].sum(skipna=False),
        **volumes,
        "percent_neointima_volume": 100
        * volumes["neointima_volume_mm3"]
        / volumes["stent_volume_mm3"],
        "max_neointima_area": stented["neointima_area"].max(),
        "max_malapposition_area": stented["malapposition_area"].max(),
    }
