"""What is reported of a whole pullback: its narrowest lumen, its lesion and its plaque."""

import math

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError

REFERENCE_REACH = 10.0  # mm to each side of the narrowest lumen (Mintz et al. 2001)
LESION_BURDEN, LESION_FRAMES = 0.4, 3  # as the PROSPECT study defined a lesion


def summarise(frames: pd.DataFrame) -> pd.Series:
    """The results of a pullback, from its table of frames.

    Parameters
    ----------
    frames : pandas.DataFrame
        The first table of `measure`, or the part of it that is your segment. If any frames are
        marked `end_diastole`, only those count.

    Returns
    -------
    pandas.Series
        The minimal lumen area (MLA) with its frame and plaque burden; the reference, which is the
        largest lumen within 10 mm of it; `area_stenosis`, 1 - MLA / reference; `remodelling_index`,
        the vessel's area at the MLA over that at the reference; the length of the lesion round the
        MLA, which is three or more frames with a burden of 40% or more; volumes; percent atheroma
        volume; and the widest arc of calcium. Without `frame_spacing` there are no lengths or
        volumes, and the reference is sought in all frames. `frames_without_wall` have no say in
        burdens and volumes. Percent atheroma volume needs two frames with a wall.

    References
    ----------
    Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
    standards for acquisition, measurement and reporting of intravascular ultrasound studies (IVUS).
    J Am Coll Cardiol 37:1478-1492. doi:10.1016/S0735-1097(01)01175-5

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(4, rng=0)
    >>> frames, _ = sst.ivus.measure(scan, sst.ivus.contours(scan))
    >>> summarise(frames)["length_mm"]
    2.0
    """
    beats = frames.get("end_diastole", pd.Series(False, frames.index)).eq(True)
    chosen = frames[beats] if beats.any() else frames
    if "lumen_area" not in chosen or chosen["lumen_area"].isna().all():
        raise NoDataError("No frame has a lumen, so the pullback has no results.")
    used = chosen.dropna(subset="lumen_area").sort_values("frame").reset_index(drop=True)
    narrowest = used.loc[used["lumen_area"].idxmin()]
    row = {
        "frames_used": len(used),
        "frames_without_wall": int(used["vessel_area"].isna().sum()),
        "gated": bool(beats.any()),
        "area_unit": narrowest["area_unit"],
        "minimal_lumen_area": narrowest["lumen_area"],
        "mla_frame": int(narrowest["frame"]),
        "mla_position_mm": narrowest["position_mm"],
        "mla_plaque_burden": narrowest["plaque_burden"],
        **_against_reference(used, narrowest),
        **_lesion(used, int(used["lumen_area"].argmin())),
        **_volumes(used),
        "max_plaque_burden": used["plaque_burden"].max(),
        "max_calcium_arc_deg": used.get("calcium_arc_deg", pd.Series([math.nan])).max(),
    }
    return pd.Series({name: np.asarray(value).item() for name, value in row.items()}, dtype=object)


def _against_reference(used: pd.DataFrame, narrowest: pd.Series) -> Row:
    too_far = (used["position_mm"] - narrowest["position_mm"]).abs() > REFERENCE_REACH
    near = used[~too_far & (used["frame"] != narrowest["frame"])]
    reference = near.loc[near["lumen_area"].idxmax()] if len(near) else {}
    lumen, vessel = (reference.get(name, math.nan) for name in ("lumen_area", "vessel_area"))
    return {
        "reference_lumen_area": lumen,
        "reference_frame": reference.get("frame", math.nan),
        "area_stenosis": 1 - narrowest["lumen_area"] / lumen,
        "remodelling_index": narrowest["vessel_area"] / vessel,
    }


def _thickness(places: pd.Series) -> Array:
    """The stretch that each frame stands for: halfway to its neighbours, so gaps are bridged."""
    return np.gradient(places.to_numpy(float)) if len(places) > 1 else np.full(len(places), np.nan)


def _lesion(used: pd.DataFrame, narrowest: int) -> Row:
    def row(length: float, first: float = math.nan, last: float = math.nan) -> Row:
        return {"lesion_length_mm": length, "lesion_first_frame": first, "lesion_last_frame": last}

    if math.isnan(used["plaque_burden"][narrowest]) or len(used) < LESION_FRAMES:
        return row(math.nan)
    walled = used.dropna(subset="plaque_burden")  # a frame without a wall does not end a lesion
    diseased, lengths = walled["plaque_burden"] >= LESION_BURDEN, _thickness(walled["position_mm"])
    stretches = (~diseased).cumsum()
    inside = diseased & (stretches == stretches[narrowest]) & diseased[narrowest]
    if not inside.any():
        return row(0.0)
    first, last = walled.index[inside][[0, -1]]
    # Where a lesion meets a frame without a wall, it may go on unseen.
    is_open = used["plaque_burden"].filter([first - 1, last + 1]).isna().any()
    if inside.sum() < LESION_FRAMES:
        return row(math.nan if is_open else 0.0)
    return row(math.nan if is_open else lengths[inside].sum(), *used["frame"][[first, last]])


def _volumes(used: pd.DataFrame) -> Row:
    """Over the frames that have both contours, so that the three volumes add up."""
    walled = used.dropna(subset="vessel_area")
    in_mm = len(walled) > 1 and walled["area_unit"].iloc[0] == "mm2"
    lengths = _thickness(walled["position_mm"])
    row = {"length_mm": lengths.sum() if len(walled) else math.nan}
    for name in ("lumen", "vessel", "plaque"):
        row[f"{name}_volume_mm3"] = lengths @ walled[f"{name}_area"] if in_mm else math.nan
    weights = _thickness(walled["frame"])  # NaN for one frame, which has a burden but no volume
    plaque, vessel = (weights @ walled[f"{name}_area"] for name in ("plaque", "vessel"))
    return row | {"percent_atheroma_volume": 100 * plaque / vessel if len(walled) else math.nan}
