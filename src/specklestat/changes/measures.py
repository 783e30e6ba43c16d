"""The size, shape and contrast of each zone and shadow, and the ablation margin of a tumour."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage, spatial

from specklestat.changes.block_image import DECIBELS
from specklestat.changes.zones import BRIGHTNESS, LEAST_CHANGE
from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError
from specklestat.core.kernels.morphology import dilate
from specklestat.engine.analysis import Fields
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import FRAME

MAPS = ("m_ratio", "contrast_db", "contrast_grey")  # A B-mode has only the last of these.
_PLACE = ("samples", "sample", "line", "x_mm", "z_mm", "area_mm2")
_AXES = ("long_axis_mm", "short_axis_mm", "angle_deg")
_MOST_LABELS = np.iinfo(np.uint8).max


def zone_table(change: xr.Dataset) -> pd.DataFrame:
    """List each connected zone and shadow of a comparison, with its size, axes and contrast.

    Parameters
    ----------
    change : xarray.Dataset
        The result of `compare`.

    Returns
    -------
    pandas.DataFrame
        One row for each zone or shadow in each frame, as in zones.csv. The column `kind` is "zone"
        or "shadow", and `sign` is 1 if it became brighter, -1 if it became darker, and 0 if only m
        changed. The axes are those of the ellipse with the same second moments.

    Examples
    --------
    >>> scan, truth = sst.simulate.ablation(frames=3, baseline=1, rng=0)
    >>> zone_table(sst.compare(scan[0], scan[2]))[["kind", "sign"]].values.tolist()
    [['zone', 1], ['shadow', -1]]
    """
    if "changed" not in change:
        raise InputError("This is not a comparison.", "Give the result of sst.compare.")
    geometry, rows = Geometry.of(change), []
    stack = change if FRAME in change.dims else change.expand_dims(FRAME)
    for position, number in enumerate(stack[FRAME].values):
        fields = {str(name): each.values for name, each in stack.isel({FRAME: position}).items()}
        if "zones" not in fields:  # Version 0.2.0 stored neither labels nor shadows.
            fields |= {"zones": label_by_size([fields["changed"]]), "shadow": fields["changed"] < 0}
        rows += [{"frame": number} | row for row in measure_regions(fields, geometry)]
    return tabulate_regions(rows, [str(name) for name in change])


def tabulate_regions(rows: list[Row], outputs: list[str]) -> pd.DataFrame:
    """The rows of `measure_regions` as a table, which has its columns even if it is empty."""
    maps = [name for name in MAPS if name in outputs]
    columns = ["frame", "kind", "label", "sign", *_PLACE, *_AXES, *maps, "truncated"]
    return pd.DataFrame(rows, columns=columns)


def label_by_size(masks: list[Array], least: float = 1) -> Array:
    """Number the connected parts of each mask together, from 1 for the largest."""
    labels = np.zeros(masks[0].shape, np.int32)
    for mask in filter(np.any, masks):
        labels[mask] = ndimage.label(mask)[0][mask] + labels.max()
    sizes = np.bincount(labels.ravel())[1:]
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    numbers = np.r_[0, np.where((sizes >= least) & (ranks <= _MOST_LABELS), ranks, 0)]
    return numbers.astype(np.uint8)[labels]


def measure_regions(fields: Fields, geometry: Geometry) -> list[Row]:
    """A row for each zone and then for each shadow of one frame."""
    contrast = "contrast_db" if "contrast_db" in fields else "contrast_grey"
    unseen = np.pad(np.isnan(fields[contrast]) & ~fields["shadow"], 1, constant_values=True)
    border = dilate(unseen | np.pad(fields.get("outside_search", unseen[1:-1, 1:-1]), 1), 1)
    least = DECIBELS * LEAST_CHANGE[BRIGHTNESS] if contrast == "contrast_db" else 0
    rows = []
    for kind, labels in (("zone", fields["zones"]), ("shadow", label_by_size([fields["shadow"]]))):
        for label in range(1, int(labels.max()) + 1):
            inside = labels == label
            medians = {name: median_in(fields[name], inside) for name in MAPS if name in fields}
            # A shadow that leaves only noise has no contrast that could be measured.
            change = np.nan_to_num(medians[contrast], nan=-np.inf)
            sign = int(np.sign(change)) if abs(change) >= least else 0
            truncated = bool(np.any(inside & border[1:-1, 1:-1]))
            row: Row = {"kind": kind, "label": label, "sign": sign, "truncated": truncated}
            rows.append(row | measure_shape(inside, geometry) | medians)
    return rows


def median_in(values: Array, inside: Array) -> float:
    """The median of a map's known values in a region, or NaN if there are none."""
    known = values[inside & np.isfinite(values)]
    return float(np.median(known)) if known.size else np.nan


def measure_area(inside: Array, geometry: Geometry) -> float:
    """The area in square millimetres, or NaN if the scan has no scale."""
    return float(inside.sum(axis=1) @ geometry.sample_areas()) if geometry.calibrated else np.nan


def measure_shape(inside: Array, geometry: Geometry) -> Row:
    """The centroid, the area and the axes of a region that is not empty."""
    rows, columns = np.nonzero(inside)
    shape: Row = {"samples": len(rows), "sample": rows.mean(), "line": columns.mean()}
    if not geometry.calibrated:
        return shape
    areas, points = geometry.sample_areas()[rows], np.array(geometry.positions(rows, columns))
    x, z = np.average(points, axis=1, weights=areas)
    variances, directions = np.linalg.eigh(np.cov(points, aweights=areas, bias=True))
    short, long = 4 * np.sqrt(np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1])) % 180
    place = {"x_mm": x, "z_mm": z, "area_mm2": areas.sum()}
    return shape | place | dict(zip(_AXES, (long, short, angle), strict=True))


def measure_margin(tumour: Array, zone: Array, hidden: Array, geometry: Geometry) -> Row:
    """How much of a tumour the zone covers, and the minimal ablation margin.

    The margin is the shortest distance from the tumour to tissue outside the zone. If part of the
    tumour lies outside the zone, it is minus the greatest distance from that part to the zone.
    Whether `hidden` tissue has changed is unknown, so it does not count as covered.
    """
    areas = geometry.sample_areas() if geometry.calibrated else np.ones(len(tumour))
    whole = tumour.sum(axis=1) @ areas or np.nan
    measures: Row = {
        "tumour_covered": (tumour & zone).sum(axis=1) @ areas / whole,
        "tumour_hidden": (tumour & hidden).sum(axis=1) @ areas / whole,
        "margin_mm": np.nan,
    }
    if not (geometry.calibrated and zone.any() and tumour.any()):
        return measures

    def locate(mask: Array) -> Array:
        return np.transpose(geometry.positions(*np.nonzero(mask)))

    boundary = spatial.KDTree(locate(zone & ~ndimage.binary_erosion(zone)))
    if (missed := tumour & ~zone).any():
        return measures | {"margin_mm": -boundary.query(locate(missed))[0].max()}
    rim = tumour & ~ndimage.binary_erosion(tumour)
    return measures | {"margin_mm": boundary.query(locate(rim))[0].min()}
