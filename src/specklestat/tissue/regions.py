"""m and omega of regions, with intervals that allow for correlated speckle."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from specklestat.compiled import Array
from specklestat.distributions.shape import gap_variance, shape_of_gap
from specklestat.errors import InputError
from specklestat.maps.adaptive import adaptive_maps
from specklestat.maps.cells import Cells, Detrended
from specklestat.maps.fixed import window_maps
from specklestat.maps.sizes import Size
from specklestat.signal.analysis import Envelopes, Fields, checked_labels, mask_at
from specklestat.signal.frame import Frame

ESTIMATES = ("m", "m_low", "m_high", "m_se", "omega", "omega_low", "omega_high")
COLUMNS = (
    *("frame", "region", *ESTIMATES, "m_moments_3_pulses", "m_map_median", "m_map_iqr"),
    *("usable_fraction", "snr_db", "samples", "independent_samples", "area_mm2"),
)
_SUMMARISED = ("alpha", "kappa", "shape", "entropy", "ks_rayleigh", "ks_nakagami", "ks_gamma")
MODEL_MEDIANS = {f"{name}_median": name for name in _SUMMARISED}
WHOLE_FRAME = "all"
_Z = 1.959964
_FEWEST_INDEPENDENT = 20
_TILE = 4  # blocks; sums over tiles this wide are nearly independent


def region_statistics(
    envelope: Any, roi: Any = None, *, cell: Any = None, exclude: bool = True
) -> pd.DataFrame:
    """m and omega of each region, with 95% confidence intervals.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`.
    roi : array_like, optional
        Whole numbers on the scan's grid, 0 outside; each other value is a region. By default
        the region is every usable sample.

    Returns
    -------
    pandas.DataFrame
        One row for each frame and region. `m` is not lowered by smooth gain or by brightness
        edges; docs/results.md defines every column. A region of fewer than 20 independent
        samples has missing estimates.
    """
    frames = Envelopes.of(envelope, cell=cell, exclude=exclude)
    labels = None if roi is None else checked_labels(roi, frames.values.shape)
    found = {
        position: rows
        for position, _, rows in frames.each(lambda frame: frame_statistics(frame, labels))
    }
    return region_table(frames, labels, found)


def region_table(
    frames: Envelopes, labels: Array | None, found: dict[int, list[Fields]]
) -> pd.DataFrame:
    """The rows found for each position, with empty ones for the frames that were blank."""
    rows = []
    for position in range(len(frames)):
        if position not in found:
            regions = _regions(labels, position, frames.geometry.shape)
            found[position] = [
                {"region": n, "samples": 0, "usable_fraction": 0.0} for n, _ in regions
            ]
        rows += [{"frame": frames.number(position), **row} for row in found[position]]
    table = pd.DataFrame(rows)
    return frames.marked(table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table]))))


def frame_statistics(
    frame: Frame, labels: Array | None, maps: Fields | None = None
) -> list[Fields]:
    """One row for each region of a frame, with the medians of `maps` and of a map of m."""
    maps = maps or {}
    m_map = maps["m"] if "m" in maps else adaptive_maps(frame)[0]
    conventional, usable = _conventional_map(frame), frame.usable
    areas = frame.geometry.sample_areas() if frame.geometry.calibrated else np.nan
    rows = []
    for name, inside in _regions(labels, frame.position, frame.shape):
        kept = inside & usable
        row = {"region": name, "samples": int(kept.sum())}
        row["usable_fraction"] = row["samples"] / inside.sum()
        row["area_mm2"] = float(np.sum(inside.sum(axis=1) * areas))
        row |= estimates(frame if labels is None else frame.region(inside)) if kept.any() else {}
        if "m" in row:
            low, middle, high = _quartiles(m_map[kept])
            row |= {"m_map_median": middle, "m_map_iqr": high - low, "snr_db": _snr(frame, kept)}
            row |= {
                column: _quartiles(maps[name][kept])[1]
                for column, name in MODEL_MEDIANS.items()
                if name in maps
            }
            windows = conventional[kept & np.isfinite(conventional)]
            row["m_moments_3_pulses"] = windows.mean(dtype=float) if windows.size else np.nan
        rows.append(row)
    return rows


def _regions(
    labels: Array | None, position: int, shape: tuple[int, int]
) -> list[tuple[Any, Array]]:
    if labels is None:
        return [(WHOLE_FRAME, np.ones(shape, bool))]
    labels = mask_at(labels, position)
    return [(int(label), labels == label) for label in np.unique(labels[labels > 0])]


def _quartiles(values: Array) -> Array:
    """From enough of a smooth map. An odd step does not favour certain lines."""
    values = values[:: 1 + 2 * (len(values) // 100_000)]
    values = values[np.isfinite(values)].astype(float)
    return np.quantile(values, [0.25, 0.5, 0.75]) if values.size else np.full(3, np.nan)


def _conventional_map(frame: Frame) -> Array:
    with suppress(InputError):  # the frame is smaller than the window
        return window_maps(frame, Size(3, 3, "pulses").window(frame), "moments")[0]
    return np.full(frame.shape, np.nan)


def estimates(frame: Frame) -> Fields:
    """m and omega of all of a frame's usable samples, with their intervals."""
    speckle = Detrended.of(Cells.of(frame))
    cells = speckle.cells
    fields = speckle.weight, speckle.gap, cells.count, cells.intensity, speckle.omega
    weight, gaps, count, intensity, local = (cells.trimmed(field).astype(float) for field in fields)
    independent = float((count / cells.per_gap).sum())
    if independent < _FEWEST_INDEPENDENT:
        return {"independent_samples": independent}
    gap = np.average(gaps, weights=weight)
    m = float(shape_of_gap(gap))
    expected = gap_variance(m) * np.sum(weight**2 * cells.per_gap / np.maximum(count, 1))
    gap_error = _error_of_sum(weight * (gaps - gap), expected) / weight.sum()
    low, high = shape_of_gap(gap * np.exp(np.array([_Z, -_Z]) * gap_error / max(gap, 1e-9)))
    omega = np.average(intensity, weights=count)
    expected = np.sum(count * cells.per_omega * local**2) / m
    spread = math.exp(
        _Z * _error_of_sum(count * (intensity - local), expected) / count.sum() / omega
    )
    omega *= frame.scale**2
    values = m, low, high, gap_error / gap_variance(m), omega, omega / spread, omega * spread
    return dict(zip(ESTIMATES, map(float, values), strict=True), independent_samples=independent)


def _error_of_sum(residuals: Array, expected_variance: float) -> float:
    """From the scatter between tiles, but never less than Nakagami speckle implies."""
    for axis in (0, 1):
        residuals = np.add.reduceat(residuals, np.arange(0, residuals.shape[axis], _TILE), axis)
    return math.sqrt(max(np.sum(residuals**2), expected_variance))


def _snr(frame: Frame, kept: Array) -> float:
    """Echo over noise in dB, if at least half of the region has plain noise at its own depth."""
    if frame.noise is None:
        return np.nan
    count = kept.sum(axis=1) * np.isfinite(frame.noise)
    if count.sum() < kept.sum() / 2:
        return np.nan
    rows = count > 0
    power = np.sum(np.where(kept, frame.amplitude, 0)[rows].astype(float) ** 2)
    return 10 * math.log10(max(power / np.sum(count[rows] * frame.noise[rows]) - 1, 1e-2))
