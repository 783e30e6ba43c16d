"""The table of region statistics, with one row for each frame and region."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array, Box, Pair, Row, subsample
from specklestat.core.errors import InputError
from specklestat.engine.analysis import Analysis, Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.engine.runner import Outcome
from specklestat.io.masks import RoiLike, resolve_regions
from specklestat.maps.adaptive import map_adaptive_m
from specklestat.maps.models import create_map_analysis, map_outputs
from specklestat.maps.regions.estimates import ESTIMATES, FEWEST_INDEPENDENT, estimate_region
from specklestat.maps.regions.summaries import compute_percentiles, validate_percentiles
from specklestat.maps.regions.volumes import VolumeRegions
from specklestat.maps.window_estimators import map_in_window
from specklestat.maps.windows import WindowSides
from specklestat.scan.geometry import Geometry
from specklestat.scan.labels import WHOLE_FRAME, mask_at
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope

COLUMNS = (
    *("frame", "time_s", "region", *ESTIMATES, "m_moments_3_pulses", "m_map_median", "m_map_iqr"),
    *("usable_fraction", "reflector_fraction", "snr_db", "samples", "independent_samples"),
    *("area_mm2", "corrections", "reason"),
)


def region_statistics(
    envelope: ArrayLike,
    roi: RoiLike | None = None,
    *,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
    model: str | Sequence[str] | None = None,
    percentiles: Sequence[float] = (),
    volume: bool = False,
) -> pd.DataFrame:
    """Estimate m and omega in each region, with 95% confidence intervals.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell`, `band` and `exclude`.
    roi : array_like, path or box, optional
        Labels on the scan's grid, in which 0 is outside and each other whole number is a region. It
        can also be a file for `read_mask`, or a box in mm such as ``{"x_mm": (-10, 10), "z_mm":
        (30, 60)}``. By default the region is every usable sample.
    model : str or list of str, optional
        Add the columns of these models of `speckle_map`, such as "homodyned-k" and "entropy".
    percentiles : sequence of float
        Add these percentiles of each map, from 0 to 100, as columns such as `m_map_p95`.
    volume : bool
        Treat the frames as slices of a volume, and give one row for each region in it.

    Returns
    -------
    pandas.DataFrame
        One row for each frame and region. `m` is not lowered by smooth gain or by brightness
        edges; docs/results.md defines every column. A region of fewer than 20 independent
        samples has missing estimates, and a `reason`.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> tumour = region_statistics(scan, truth["labels"]).iloc[0]
    >>> bool(tumour.m_low < tumour.m < tumour.m_high < 0.6)
    True
    """
    frames = Frames.of(envelope, cell=cell, band=band, exclude=exclude)
    regions = resolve_regions(roi, envelope)
    labels = regions.labels if regions else None
    analysis, levels = create_map_analysis(model), validate_percentiles(percentiles)

    def measure(frame: Frame) -> list[Row]:
        # Without a model, only the map of m is needed.
        maps = analysis.run(frame) if model else None
        return measure_regions(frame, labels, maps, analysis, levels)

    table = build_region_table(frames, labels, frames.each(measure), volume=volume)
    return regions.named(table) if regions else table


def build_region_table(
    frames: Frames,
    labels: Array | None,
    outcomes: Iterable[Outcome[list[Row]]],
    *,
    volume: bool = False,
) -> pd.DataFrame:
    """Collect the rows of all frames, pooling them if `volume`. Failed frames give their reason."""
    rows, whole = [], VolumeRegions(frames)
    for outcome in map(whole.watch, outcomes) if volume else outcomes:
        found = outcome.found
        if found is None:
            empty = {"samples": 0, "usable_fraction": 0.0, "reason": outcome.reason}
            found = [
                {"region": name, **empty} for name, *_ in _iterate_regions(labels, outcome.frame)
            ]
        rows += [{"frame": outcome.frame.number, **row} for row in found]
    table = pd.DataFrame(rows)
    if len(table):
        table["time_s"] = table["frame"] / (frames.facts.frame_rate or np.nan)
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table])))
    return frames.marked(whole.pooled(table) if volume else table)


def list_median_columns() -> dict[str, str]:
    """Return the names of the columns that give a map's median, and of those maps."""
    return {f"{name}_median": name for name, output in map_outputs().items() if output.summarised}


def measure_regions(
    frame: Frame,
    labels: Array | None,
    maps: Fields | None = None,
    analysis: Analysis | None = None,
    percentiles: Sequence[float] = (),
) -> list[Row]:
    """Return one row for each region of a frame, with the medians of m and of the given `maps`."""
    envelope, maps = frame.envelope, maps or {}
    m_map = maps["m"] if "m" in maps else map_adaptive_m(envelope)
    conventional, usable = _map_conventionally(envelope), envelope.usable
    summarised = {name: maps[name] for name in list_median_columns().values() if name in maps}
    rows = []
    for name, box, inside in _iterate_regions(labels, frame):
        kept = inside & usable[box]
        row: Row = {"region": name, "samples": np.count_nonzero(kept)}
        row["usable_fraction"] = row["samples"] / np.count_nonzero(inside)
        row["area_mm2"] = _measure_area(frame.geometry, box, inside)
        region = envelope if labels is None else envelope.cropped(box).within(inside)
        if row["samples"]:
            row |= estimate_region(region)
        if "m" not in row:
            row["reason"] = explain_missing_estimate(row)
        else:
            low, middle, high = _compute_quartiles(m_map[box][kept])
            row |= {"m_map_median": middle, "m_map_iqr": high - low, "reason": ""}
            own = {name: each[box] for name, each in summarised.items()}
            row |= {
                f"{name}_median": _compute_quartiles(each[kept])[1] for name, each in own.items()
            }
            row |= compute_percentiles({"m_map": m_map[box]} | own, kept, percentiles)
            row["m_moments_3_pulses"] = (
                np.nan if conventional is None else _average(conventional[box], kept)
            )
            row["snr_db"] = _measure_snr(region, kept)
            row["corrections"] = list_corrections(envelope, region)
            row |= analysis.region_measures(region) if analysis else {}
            if "saturated" in maps:
                row["saturated_fraction"] = float(maps["saturated"][box][kept].mean())
        rows.append(row)
    return rows


def explain_missing_estimate(row: Row) -> str:
    """Say whether a region has no estimate because it is too small, or because it lacks echo."""
    independent, usable = row.get("independent_samples", 0), row["usable_fraction"]
    if not usable or (usable < 1 and independent / usable >= FEWEST_INDEPENDENT):
        return f"The region holds too little usable echo: {usable:.0%} of its samples."
    return (
        f"The region is too small: it holds {math.floor(independent)} independent samples, and an "
        f"estimate needs {FEWEST_INDEPENDENT}. Draw a larger region."
    )


def _iterate_regions(labels: Array | None, frame: Frame) -> Iterator[tuple[int | str, Box, Array]]:
    """Yield each region's name, its bounding box, and its mask within that box."""
    if labels is None:
        yield WHOLE_FRAME, np.s_[:, :], np.ones(frame.geometry.shape, bool)
        return
    labels = mask_at(labels, frame.position)
    names = np.unique(labels[labels > 0])
    numbered = np.searchsorted(names, labels, "right")
    for name, box in zip(names, ndimage.find_objects(numbered), strict=True):
        yield int(name), box, labels[box] == name


def _measure_area(geometry: Geometry, box: Box, inside: Array) -> float:
    """Return the area in square mm, or NaN if the scale is unknown."""
    if not geometry.calibrated:
        return np.nan
    return float(inside.sum(axis=1) @ geometry.sample_areas()[box[0]])


def _average(values: Array, kept: Array) -> float:
    """Return the mean of a map over the kept samples at which it has a value."""
    known = values[kept & np.isfinite(values)]
    return known.mean(dtype=float) if known.size else np.nan


def _compute_quartiles(values: Array) -> Array:
    """Return the quartiles of a smooth map, from a subsample if it is large."""
    values = subsample(values, 100_000)
    values = values[np.isfinite(values)].astype(float)
    return np.quantile(values, [0.25, 0.5, 0.75]) if values.size else np.full(3, np.nan)


def _map_conventionally(frame: Envelope) -> Array | None:
    """Map m as most papers do. Their window is square in the body, so it needs the scan's scale."""
    if frame.geometry.calibrated:
        with suppress(InputError):  # The frame is smaller than the window.
            return map_in_window(frame, WindowSides(3, 3, "pulses").window(frame), "moments")[0]
    return None


def list_corrections(frame: Envelope, region: Envelope) -> str:
    """List the corrections that a region's estimates include."""
    has_noise = region.noise is not None and region.noise[region.usable.any(axis=1)].any()
    return ", ".join([*frame.corrections, *(["noise"] if has_noise else [])]) or "none"


def _measure_snr(frame: Envelope, kept: Array) -> float:
    """Return the SNR in dB, if noise was measured at the depths of at least half of the region."""
    if frame.noise is None:
        return np.nan
    count = kept.sum(axis=1) * (frame.noise > 0)
    if count.sum() < kept.sum() / 2:
        return np.nan
    rows = count > 0
    power = np.sum(np.where(kept, frame.amplitude, 0)[rows].astype(float) ** 2)
    return 10 * math.log10(max(power / np.sum(count[rows] * frame.noise[rows]) - 1, 1e-2))
