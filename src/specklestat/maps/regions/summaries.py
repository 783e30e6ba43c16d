"""Percentiles and other summaries of any map over regions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError
from specklestat.core.settings import Settings, parse_names, setting
from specklestat.io.masks import RoiLike, resolve_regions
from specklestat.scan.labels import split_regions
from specklestat.scan.model import DEPTH, DIMS, FRAME, LINE


@dataclass(kw_only=True)
class RegionSummaries(Settings):
    """The summaries of each map that a table of regions gives in addition to its median."""

    percentiles: Sequence[float] = setting((), "Add these percentiles of each map.", "5,95")

    def __post_init__(self) -> None:
        self.percentiles = validate_percentiles(self.percentiles)


def validate_percentiles(given: float | str | Sequence[float]) -> list[float]:
    """Validate and sort percentiles, given as numbers or as text such as "5,95"."""
    try:
        levels = {float(each) for each in parse_names(np.atleast_1d(given).tolist())}
    except ValueError:
        levels = {np.nan}
    if not all(0 <= level <= 100 for level in levels):
        raise InputError(f"`percentiles=` are numbers from 0 to 100, such as 5,95; got {given!r}.")
    return sorted(levels)


def compute_percentiles(maps: Mapping[str, Array], inside: Array, levels: Sequence[float]) -> Row:
    """Return columns such as alpha_p95, from a region's samples at which each map has a value."""
    row: Row = {}
    for name, values in maps.items() if levels else ():
        known = _select_finite(values, inside)
        found = np.percentile(known, levels) if known.size else np.full(len(levels), np.nan)
        row |= {f"{name}_p{level:g}": float(v) for level, v in zip(levels, found, strict=True)}
    return row


def is_percentile(column: str) -> bool:
    """Return whether a column was made by `compute_percentiles`."""
    return re.search(r"_p[\d.]+$", column) is not None


def map_statistics(
    maps: xr.Dataset | ArrayLike, roi: RoiLike | None = None, *, percentiles: Sequence[float] = ()
) -> pd.DataFrame:
    """Summarise any maps over regions.

    Parameters
    ----------
    maps : xarray.Dataset, xarray.DataArray or array_like
        A result, one of its maps, or a map of your own, as ([frame,] depth, line).
    roi : array_like, path or box, optional
        As for `region_statistics`. By default the region is the whole frame.
    percentiles : sequence of float
        From 0 to 100.

    Returns
    -------
    pandas.DataFrame
        One row for each frame and region. A map `m` gives `m_mean`, `m_sd`, `m_median`, `m_iqr`,
        percentiles such as `m_p95`, and `m_samples`, the number that have a value. All samples have
        equal weight. Neighbours are correlated, so `m_sd` is not a standard error.

    Examples
    --------
    >>> scan, truth = sst.simulate.liver(rng=0)
    >>> tumour = map_statistics(sst.nakagami(scan), truth["labels"], percentiles=[5, 95]).iloc[0]
    >>> bool(tumour.m_p5 < tumour.m_median < tumour.m_p95)
    True
    """
    dataset, levels = _select_maps(maps), validate_percentiles(percentiles)
    grid = next(iter(dataset.values())).assign_attrs(dataset.attrs)
    regions = resolve_regions(roi, grid)
    labels = regions.labels if regions else None
    numbers = dataset[FRAME].values.ravel() if FRAME in dataset.coords else None
    rows = []
    for position in range(dataset.sizes.get(FRAME, 1)):
        frame = dataset.isel({FRAME: position}, missing_dims="ignore")
        values = {str(name): each.values for name, each in frame.items()}
        masks = split_regions(labels, position, grid.shape[-2:])
        for label, inside in masks.items():
            row: Row = {"frame": position if numbers is None else numbers[position]}
            row["region"] = regions.name_of(label) if regions else label
            for name, image in values.items():
                row |= _summarise(name, pd.Series(_select_finite(image, inside)))
                row |= compute_percentiles({name: image}, inside, levels)
            rows.append(row)
    return pd.DataFrame(rows)


def _select_maps(maps: xr.Dataset | ArrayLike) -> xr.Dataset:
    """Select the numeric maps, leaving out masks, labels and per-frame values."""
    if isinstance(maps, xr.Dataset):
        result = maps[[name for name, each in maps.items() if each.dtype.kind == "f"]]
    elif isinstance(maps, xr.DataArray):
        result = maps.to_dataset(name=maps.name or "map")
    else:
        values: Array = np.ma.filled(np.ma.asarray(maps, float), np.nan)
        result = xr.Dataset(
            {"map": (DIMS[-values.ndim :], values)} if values.ndim in (2, 3) else {}
        )
    names = [name for name, each in result.items() if {DEPTH, LINE} <= set(each.dims) <= set(DIMS)]
    if not names:
        raise InputError("There is no map here. A map has the dimensions [frame,] depth and line.")
    return result[names].transpose(*DIMS, missing_dims="ignore")


def _select_finite(values: Array, inside: Array) -> Array:
    values = values[inside].astype(float)
    return values[np.isfinite(values)]


def _summarise(name: str, values: pd.Series) -> Row:
    low, median, high = values.quantile([0.25, 0.5, 0.75])
    found = {"mean": values.mean(), "sd": values.std(), "median": median, "iqr": high - low}
    return {f"{name}_{key}": value for key, value in (found | {"samples": len(values)}).items()}
