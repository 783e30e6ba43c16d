"""Areas, arcs and plaque burden from IVUS probability maps."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.compiled import Array
from specklestat.errors import InputError, NoDataError
from specklestat.mixtures.binning import binned
from specklestat.mixtures.em import FAMILIES, fit_mixture
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import FRAME, frame_at
from specklestat.signal import ivus
from specklestat.signal.analysis import Envelopes, Fields
from specklestat.signal.frame import Frame
from specklestat.tissue.polar import LUMEN, TISSUES, Polar
from specklestat.tissue.vessel import plaques

_SMALLEST_PLAQUE = 60  # samples of the polar grid
_COMPONENTS = 3
_PARAMETERS = [
    f"{name}_{k}" for k in range(1, _COMPONENTS + 1) for name in ("weight", "shape", "scale")
]
PLAQUE_COLUMNS = (
    "frame",
    "plaque",
    "tissue",
    "area",
    "area_unit",
    "arc_deg",
    "angle_deg",
    *_PARAMETERS,
)


def measure(scan: Any, maps: xr.Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure the result of `probability_maps`.

    Returns
    -------
    frames : pandas.DataFrame
        For each frame, the areas of lumen, vessel and plaque, and the plaque burden. With a
        classifier, also each tissue's area and the indeterminate (shadowed) area.
    plaques : pandas.DataFrame
        For each connected plaque, its area, its arc as the catheter sees it, and the parameters
        of a Gamma mixture of its amplitudes. Empty without a classifier.
    """
    frames, by_frame, by_plaque = Envelopes.of(ivus.polar_envelope(scan)), [], []
    wall = json.loads(maps.attrs["settings"])["wall"]
    numbers = maps[FRAME].values.ravel().tolist() if FRAME in maps.coords else [0]
    if Geometry.of(maps) != frames.geometry or not set(
        map(frames.number, range(len(frames)))
    ) <= set(numbers):
        raise InputError("These maps are not of this scan: their frames, size or scale differ.")
    for position, frame, _ in frames.each(lambda frame: None):
        own = frame_at(maps, numbers.index(frames.number(position)))
        fields = {str(name): each.values for name, each in own.items()}
        if np.isfinite(fields["lumen_radius"]).all():
            by_frame.append(frame_row(frames, frame, fields, wall))
            by_plaque += plaque_rows(frames, frame, fields)
    return pd.DataFrame(by_frame), pd.DataFrame(by_plaque, columns=PLAQUE_COLUMNS)


def _unit(frame: Frame) -> str:
    return "mm2" if frame.geometry.calibrated else "samples2"


def frame_row(frames: Envelopes, frame: Frame, fields: Fields, wall: str) -> Fields:
    """The areas of one frame. The lumen includes the catheter."""
    geometry, number = frame.geometry, frames.number(frame.position)
    lumen, vessel = (
        float(np.sum(fields[name] ** 2)) * (geometry.line_step or 0) / 2
        for name in ("lumen_radius", "wall_radius")
    )
    row = {"frame": number, "position_mm": number * frames.attrs.get("frame_spacing", math.nan)}
    row |= {"lumen_area": lumen, "vessel_area": vessel, "plaque_area": vessel - lumen}
    row["plaque_burden"] = 1 - lumen / vessel
    if "labels" in fields and math.isfinite(vessel):
        areas = np.broadcast_to(geometry.sample_areas()[:, None], geometry.shape)
        totals = np.bincount(fields["labels"].ravel(), areas.ravel(), 5)
        row |= {f"{name}_area": totals[label] for label, name in TISSUES.items() if label != LUMEN}
        row["indeterminate_area"] = max(vessel - lumen - totals[2:].sum(), 0)
    return row | {"area_unit": _unit(frame), "wall": wall if math.isfinite(vessel) else "not found"}


def plaque_rows(frames: Envelopes, frame: Frame, fields: Fields) -> list[Fields]:
    """One row for each plaque of a frame."""
    if "labels" not in fields:
        return []
    polar, geometry = Polar.of(frame), frame.geometry
    rows: list[Fields] = []
    step = math.degrees(geometry.line_step or 0)
    for label, inside in plaques(polar.coarse(fields["labels"]), geometry.wraps, _SMALLEST_PLAQUE):
        lines = np.flatnonzero(inside.any(axis=0))
        middle = np.angle(
            np.exp(1j * np.radians(step * (lines + geometry.first_line))).sum(), deg=True
        )
        area = polar.fine(inside).sum(axis=1) @ geometry.sample_areas()
        row = {
            "frame": frames.number(frame.position),
            "plaque": len(rows) + 1,
            "tissue": TISSUES[label],
        }
        row |= {
            "area": area,
            "area_unit": _unit(frame),
            "arc_deg": step * len(lines),
            "angle_deg": middle % 360,
        }
        rows.append(row | _mixture_of(polar.amplitude[inside].astype(float) * frame.scale))
    return rows


def _mixture_of(amplitudes: Array) -> Fields:
    try:
        fit = fit_mixture(binned(amplitudes), FAMILIES["gamma"], _COMPONENTS, 1e-6)
    except NoDataError:
        return {}
    return {} if fit.collapsed else fit.parameters
