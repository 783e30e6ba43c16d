"""The change of plaque between visits, over the stretch of artery that their pullbacks share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError
from specklestat.core.settings import parse_names
from specklestat.ivus.measurements import Tables
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.registration import (
    ArteryMap,
    Landmark,
    PullbackMatch,
    map_artery,
    register_pullbacks,
)
from specklestat.ivus.review import Review
from specklestat.ivus.review_files import ReviewSource
from specklestat.ivus.sampling import (
    COMPONENTS,
    LONGEST_BRIDGED_GAP,
    FrameSampling,
    assign_lengths,
    complete_table,
    measure_span,
    select_frames,
)
from specklestat.ivus.segmentation import build_review
from specklestat.ivus.summary import compute_pav, integrate_areas, measure_volumes, summarise
from specklestat.ivus.tracing import Progress
from specklestat.scan.history import make_provenance

# The numbers of a baseline frame and a follow-up frame, and optionally their rotation in degrees.
FramePair: TypeAlias = Sequence[float]
MatchedVisits: TypeAlias = Sequence[tuple[pd.DataFrame, PullbackMatch]]
_LANDMARK = re.compile(r"(\d+)=(\d+)(?:@(-?\d+(?:\.\d+)?))?")
VISITS = ("baseline", "follow_up")
WORST_LENGTH = 10.0  # mm; trials also report the stretch with the most plaque at baseline
_PAIRING_TOLERANCE = 0.6  # of the usual distance between the frames that count at follow-up
_CLOSE_ENOUGH = 0.25  # mm; a frame this near to the matching position is always accepted
_UNITS = {"_mm": "mm", "_mm3": "mm3", "_deg": "degree", "_area": "mm2", "_per_mm": "degree/mm"}


def compare(
    baseline: ArrayLike,
    follow_up: ArrayLike,
    *,
    baseline_review: ReviewSource | None = None,
    follow_up_review: ReviewSource | None = None,
    landmarks: Sequence[FramePair] = (),
    interval: float | None = None,
    reviewed_only: bool = False,
    gate: bool = True,
) -> xr.Dataset:
    """Match two IVUS pullbacks of one artery, and measure the change of its plaque.

    Only the pairs of frames that are measurable at both visits, and that lie in the segments of
    both, count. Pullbacks of different arteries are refused.

    Parameters
    ----------
    baseline, follow_up : xarray.DataArray
        Pullbacks with a scale and a frame spacing.
    baseline_review, follow_up_review : path or xarray.Dataset, optional
        Contour XML, or a result of `contours`. By default the contours are found here.
    landmarks : sequence of (int, int), optional
        The numbers of a baseline frame and a follow-up frame that show the same place, such as a
        side branch. A third number also pins the rotation there, in degrees. With two landmarks
        or more, the pullbacks are taken to be of the same artery.
    interval, reviewed_only : optional
        As for `summarise`.
    gate : bool
        As for `contours`.

    Returns
    -------
    xarray.Dataset
        `offset_mm` is the position along the baseline of the follow-up's first frame.
        `rotation_deg` is the mean rotation, clockwise from baseline to follow-up. `stretch`,
        `twist_deg_per_mm` and `similarity` also describe the match. `pav_change` is the change of
        percent atheroma volume in points, and `tav_change_mm3` that of total atheroma volume.
        `length_mm` is the length that they cover, and `coverage` its fraction of
        `shared_length_mm`. Along the dimension `pair` lie the matched frames and their areas.

    Examples
    --------
    >>> before, _ = sst.simulate.pullback(24, rng=0)
    >>> after, _ = sst.simulate.pullback(24, visit=1, start=2, rotation=90, growth=0.05, rng=0)
    >>> change = compare(before, after)
    >>> round(float(change.offset_mm)), bool(2 < change.pav_change < 5)
    (2, True)
    """
    visits = [
        Visit.measure(Pullback.of(scan), review=review, gate=gate)
        for scan, review in ((baseline, baseline_review), (follow_up, follow_up_review))
    ]
    return compare_visits(
        visits, landmarks, FrameSampling(interval=interval, reviewed_only=reviewed_only)
    )


@dataclass(frozen=True)
class Visit:
    """A pullback with its review and its table of frames."""

    pullback: Pullback
    review: Review
    frames: pd.DataFrame

    @classmethod
    def measure(
        cls,
        pullback: Pullback,
        *,
        review: ReviewSource | None,
        gate: bool,
        progress: Progress | None = None,
    ) -> Self:
        """Trace a pullback or open its review, and measure it."""
        found = build_review(pullback, review=review, gate=gate, progress=progress)
        found.require_lumen()
        tables = Tables(pullback, found)
        pullback.frames.found(lambda frame: tables.update(frame.position, frame))
        return cls(pullback, found, tables.frames)


def compare_visits(
    visits: Sequence[Visit], landmarks: Sequence[FramePair], sampling: FrameSampling
) -> xr.Dataset:
    """Return the result of `compare` for two measured pullbacks."""
    first, second = visits
    arteries = map_artery(first.review, "baseline"), map_artery(second.review, "follow-up")
    match = match_frames(first.frames, arteries[0], second.frames, arteries[1], landmarks)
    result = measure_change(first.frames, second.frames, match, sampling)
    return result.assign_attrs(make_provenance({"landmarks": list(landmarks), **vars(sampling)}))


def parse_landmarks(text: str | None) -> list[FramePair]:
    """Read landmarks from text such as "120=96,610=571@45", where 45 is a rotation."""
    landmarks: list[FramePair] = []
    for word in parse_names((text or "").replace(";", ",")):
        if not (found := _LANDMARK.fullmatch(word)):
            raise InputError(
                f"{word!r} is not a landmark.",
                "Write `landmarks=` as pairs of baseline=follow-up frames, such as 12=8,40=37.",
            )
        landmarks.append([float(number) for number in found.groups() if number])
    return landmarks


def match_frames(
    baseline: pd.DataFrame,
    baseline_map: ArteryMap,
    follow_up: pd.DataFrame,
    follow_up_map: ArteryMap,
    landmarks: Sequence[FramePair],
) -> PullbackMatch:
    """Register two pullbacks, with landmarks that are given by the numbers of their frames."""
    pins = [_locate_landmark(pair, baseline, follow_up) for pair in landmarks]
    return register_pullbacks(baseline_map, follow_up_map, pins)


def measure_change(
    baseline: pd.DataFrame, follow_up: pd.DataFrame, match: PullbackMatch, sampling: FrameSampling
) -> xr.Dataset:
    """Compare two tables of frames along their match."""
    tables, shared = pair_frames(baseline, [(follow_up, match)], sampling)
    measurable = find_measurable(tables)
    before, after = (table[measurable] for table in tables)
    length = before["length"].sum()
    scalars = {
        "offset_mm": float(match.to_baseline(follow_up["position_mm"].min())),
        "rotation_deg": _wrap(match.rotation.mean()),
        "stretch": match.stretch,
        "twist_deg_per_mm": match.twist,
        "similarity": match.similarity,
        "shared_length_mm": shared,
        "length_mm": length,
        "coverage": min(length / shared, 1.0),
        "pairs_used": len(before),
        **_measure_changes(before, after),
    }
    positions = tables[0]["position_mm"].to_numpy(float)
    pairs = {"measurable": measurable.to_numpy()}
    pairs["local_rotation_deg"] = _wrap(np.interp(positions, match.baseline, match.rotation))
    for visit, table in zip(VISITS, tables, strict=True):
        for column in ("frame", "position_mm", "lumen_area", "vessel_area", "plaque_area"):
            pairs[f"{visit}_{column}"] = table[column].to_numpy(float)
    variables: Row = {name: ((), value) for name, value in scalars.items()}
    variables |= {name: (("pair",), values) for name, values in pairs.items()}
    result = xr.Dataset(variables)
    for name, variable in result.items():
        units = [unit for ending, unit in _UNITS.items() if str(name).endswith(ending)]
        variable.attrs["units"] = units[-1] if units else "1"
    return result


def get_scalars(result: xr.Dataset) -> dict[str, float]:
    """Return the variables of a comparison that hold one number."""
    return {str(name): values.item() for name, values in result.items() if not values.ndim}


def _wrap(degrees: Array) -> Array:
    return (degrees + 180) % 360 - 180


def _locate_landmark(pair: FramePair, baseline: pd.DataFrame, follow_up: pd.DataFrame) -> Landmark:
    if np.ndim(pair) != 1 or len(pair) not in (2, 3):
        raise InputError(
            "Each entry of `landmarks=` must hold a baseline frame and a follow-up frame, and "
            f"optionally a rotation; got {pair!r}."
        )
    positions = []
    for table, number, visit in zip(
        (baseline, follow_up), pair, ("baseline", "follow-up"), strict=False
    ):
        if not (found := table["frame"] == number).any():
            raise InputError(f"The {visit} has no frame {number:g}.", "Check `landmarks=`.")
        positions.append(table["position_mm"][found].item())
    return Landmark(*positions, *pair[2:])


def summarise_shared(
    baseline: pd.DataFrame, later: MatchedVisits, sampling: FrameSampling
) -> list[Row]:
    """Summarise every visit of an artery over the stretch that they all share, baseline first."""
    tables, shared = pair_frames(baseline, later, sampling)
    measurable, summaries = find_measurable(tables), []
    for frames, paired in zip([baseline, *(frames for frames, _ in later)], tables, strict=True):
        segment = paired["frame"].min(), paired["frame"].max()
        summary = summarise(frames, segment=segment, **vars(sampling)).to_dict()
        summary["max_plaque_burden"] = paired["plaque_burden"][measurable].max()
        summaries.append(summary | measure_volumes(paired[measurable], shared))
    return summaries


def pair_frames(
    baseline: pd.DataFrame, later: MatchedVisits, sampling: FrameSampling
) -> tuple[list[pd.DataFrame], float]:
    """Pair the baseline frames in the stretch that all visits share with a frame of each visit.

    Return a table for each visit, whose rows correspond, and the length of that stretch. A row is
    empty where a visit has no frame near enough. The column `length` is the same in all tables.
    """
    table = complete_table(baseline)
    others = [(complete_table(frames), match) for frames, match in later]
    for other, match in others:
        targets = pd.Series(match.to_follow_up(table["position_mm"].to_numpy(float)))
        segment = other["position_mm"][other["in_segment"]].to_numpy(float)
        table["in_segment"] &= targets.between(*measure_span(segment))
    if table["in_segment"].sum() < 2:
        raise InputError(
            "The segments of these pullbacks do not overlap.",
            "Set the segments between the same two landmarks.",
        )
    used = select_frames(table, sampling)
    shared = table["position_mm"][table["in_segment"]].to_numpy(float)
    positions, tables = used["position_mm"].to_numpy(float), [used]
    for other, match in others:
        candidates = select_frames(other, replace(sampling, interval=None))
        tables.append(_find_nearest_frames(candidates, match.to_follow_up(positions)))
    lengths = assign_lengths(positions, shared, sampling.interval)
    return [each.assign(length=lengths) for each in tables], float(np.ptp(measure_span(shared)))


def _find_nearest_frames(candidates: pd.DataFrame, targets: Array) -> pd.DataFrame:
    positions = candidates["position_mm"].to_numpy(float)
    distances = np.abs(targets[:, None] - positions)
    spacing = np.median(np.diff(positions)) if len(positions) > 1 else 0
    tolerance = np.clip(_PAIRING_TOLERANCE * spacing, _CLOSE_ENOUGH, LONGEST_BRIDGED_GAP)
    rows = np.where(distances.min(axis=1) <= tolerance, distances.argmin(axis=1), -1)
    return candidates.reindex(rows).reset_index(drop=True)


def find_measurable(tables: Sequence[pd.DataFrame]) -> pd.Series:
    """Return, for each row of paired tables, whether it has a plaque area at every visit."""
    return pd.concat([table["plaque_area"] for table in tables], axis=1).notna().all(axis=1)


def _measure_changes(before: pd.DataFrame, after: pd.DataFrame) -> Row:
    pav = compute_pav(before), compute_pav(after)
    tav = integrate_areas(before, "plaque_area"), integrate_areas(after, "plaque_area")
    row = {"baseline_pav": pav[0], "follow_up_pav": pav[1], "pav_change": pav[1] - pav[0]}
    row |= {
        "baseline_tav_mm3": tav[0],
        "follow_up_tav_mm3": tav[1],
        "tav_change_mm3": tav[1] - tav[0],
    }
    for name in ("lumen", "vessel", *COMPONENTS):
        if (column := f"{name}_area") in before and column in after:
            change = integrate_areas(after, column) - integrate_areas(before, column)
            row[f"{name}_volume_change_mm3"] = change
    worst = _find_worst_stretch(before)
    before, after = before[worst], after[worst]
    row["worst_10mm_start_mm"] = before["position_mm"].min()
    row["worst_10mm_pav_change"] = compute_pav(after) - compute_pav(before)
    change = integrate_areas(after, "plaque_area") - integrate_areas(before, "plaque_area")
    return row | {"worst_10mm_tav_change_mm3": change}


def _find_worst_stretch(baseline: pd.DataFrame) -> Array:
    """Return the rows of the 10 mm with the most plaque, or none if the stretch is shorter."""
    positions, lengths = (baseline[name].to_numpy(float) for name in ("position_mm", "length"))
    if len(baseline) < 2 or np.ptp(positions) + lengths[[0, -1]].mean() < WORST_LENGTH - 1e-6:
        return np.zeros(len(baseline), bool)
    ahead = positions - positions[:, None]
    windows = (ahead >= 0) & (ahead < WORST_LENGTH - 1e-6)
    return windows[(windows @ (lengths * baseline["plaque_area"].to_numpy(float))).argmax()]
