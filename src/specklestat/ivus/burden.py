"""Tables of frames and of plaques, from contours and classes."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import REASON
from specklestat.ivus.contouring import frame_numbers
from specklestat.ivus.outlines import NO_LUMEN
from specklestat.ivus.polar import LUMEN, TISSUES
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.sections import WIDEST_HIDDEN_ARC, section_measures
from specklestat.ivus.vessel import plaques
from specklestat.ivus.views import view_of
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME
from specklestat.stats.binning import binned
from specklestat.stats.em import FAMILIES, fit_mixture

_SMALLEST_PLAQUE = 60  # samples of the polar grid
_COMPONENTS, _TOLERANCE = 3, 1e-6  # of each plaque's mixture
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
_WHY_NO_WALL = {
    "not found": "The wall does not show. To measure it, give its outline with `wall=`.",
    "hidden": f"Over {WIDEST_HIDDEN_ARC} degrees of the wall are hidden. To measure it, give its "
    "outline with `wall=`.",
}


def measure(scan: ArrayLike, maps: xr.Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure the result of `contours` or of `probability_maps`.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
    maps : xarray.Dataset
        Of that scan. Areas are in square mm, or in square samples without a scale.

    Returns
    -------
    frames : pandas.DataFrame
        For each frame: the areas of lumen, vessel and plaque; the plaque burden; least and greatest
        diameters; the arc of calcium; and the share of each contour that is only inferred. With a
        classifier, also the area of each tissue that it learnt, and the indeterminate area. Where
        an arc of over 90 degrees of the wall is hidden, the vessel and the burden are not measured.
    plaques : pandas.DataFrame
        For each connected plaque, its area, its arc as the catheter sees it, and for raw echo a
        Gamma mixture of its amplitudes. Empty without a classifier.

    References
    ----------
    Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
    standards for acquisition, measurement and reporting of intravascular ultrasound studies (IVUS).
    J Am Coll Cardiol 37:1478-1492. doi:10.1016/S0735-1097(01)01175-5

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> frames, plaques = measure(scan, sst.ivus.contours(scan))
    >>> frames.area_unit.item()
    'mm2'
    """
    if "lumen_radius" not in maps:
        raise InputError("These maps hold no contours. Give the result of `ivus.contours`.")
    pullback = Pullback.of(scan)
    frames, places = pullback.frames, {n: at for at, n in enumerate(frame_numbers(maps))}
    if Geometry.of(maps) != frames.geometry or not set(frames.numbers) <= places.keys():
        raise InputError("These maps are not of this scan: their frames, size or scale differ.")
    pullback.view = view_of(maps)
    wanted = [name for name, each in maps.items() if DEPTH not in each.dims or name == "labels"]
    stacked = FRAME in maps.dims
    stacks = {str(n): maps[n].values if stacked else maps[n].values[None] for n in wanted}
    reasons = np.ravel(maps[REASON]) if REASON in maps.coords else [""] * len(places)
    tables = Tables(pullback, [label for label, name in TISSUES.items() if name in maps])

    def add(number: int, frame: Frame | None = None) -> None:
        fields = {name: stack[places[number]] for name, stack in stacks.items()}
        tables.add(number, fields, reasons[places[number]], frame)

    if "labels" in maps:  # only then is the echo itself needed
        frames.found(lambda frame: add(frame.number, frame))
    else:
        for number in frames.numbers:
            add(number)
    return tables.frames, tables.plaques


class Tables:
    """The tables of `measure`, to which frames are added in any order."""

    def __init__(self, pullback: Pullback, classes: Sequence[int] = ()) -> None:
        self.pullback, self.classes = pullback, classes
        self._frames: dict[int, Row] = {}
        self._plaques: dict[int, list[Row]] = {}

    @property
    def frames(self) -> pd.DataFrame:
        """A row for each frame, with or without a result."""
        table = pd.DataFrame([self._frames[number] for number in self.pullback.frames.numbers])
        return table[[*table.columns.drop(REASON), REASON]]

    @property
    def plaques(self) -> pd.DataFrame:
        """A row for each connected plaque."""
        rows = [row for number in sorted(self._plaques) for row in self._plaques[number]]
        return pd.DataFrame(rows, columns=PLAQUE_COLUMNS)

    def add(
        self, number: int, fields: Fields | None, reason: str = "", frame: Frame | None = None
    ) -> None:
        """Measure one frame. `frame` is needed if its fields hold labels."""
        position = number * (self.pullback.frames.facts.frame_spacing or math.nan)
        row: Row = {"frame": number, "position_mm": position, REASON: reason}
        self._frames[number] = row
        if fields is None or np.isnan(fields["lumen_radius"]).any():
            row[REASON] = reason or NO_LUMEN
            return
        row |= section_measures(fields) | {"area_unit": self._unit}
        row[REASON] = reason or _WHY_NO_WALL.get(row.get("wall", ""), "")
        # What shows in front of a hidden wall is still measured.
        if frame is not None and "labels" in fields and np.isfinite(fields["wall_radius"]).all():
            row |= self._tissue_areas(fields["labels"], row["plaque_area"])
            self._plaques[number] = self._plaque_rows(frame, fields["labels"])

    @property
    def _unit(self) -> str:
        return f"{self.pullback.view.unit}2"

    def _tissue_areas(self, labels: Array, plaque: float) -> Row:
        """A tissue that the model never learnt has no area, which is not an area of 0."""
        view = self.pullback.view
        areas = {
            f"{name}_area": view.area(labels == label) if label in self.classes else math.nan
            for label, name in TISSUES.items()
            if label != LUMEN
        }
        rest = plaque - np.nansum(list(areas.values()))
        return areas | {"indeterminate_area": np.maximum(rest, 0)}

    def _plaque_rows(self, frame: Frame, labels: Array) -> list[Row]:
        polar, view = self.pullback.polar(frame), self.pullback.view
        geometry, rows = polar.frame.geometry, list[Row]()
        step = math.degrees(geometry.line_step or 0)
        for label, inside in plaques(polar.coarse(labels), geometry.wraps, _SMALLEST_PLAQUE):
            angles = step * (np.flatnonzero(inside.any(axis=0)) + geometry.first_line)
            middle = np.angle(np.exp(1j * np.radians(angles)).sum(), deg=True)
            row = {"frame": frame.number, "plaque": len(rows) + 1, "tissue": TISSUES[label]}
            row |= {"area": view.area(polar.fine(inside)), "area_unit": self._unit}
            row |= {"arc_deg": step * len(angles), "angle_deg": middle % 360}
            if self.pullback.is_raw:
                row |= _mixture_of(polar.amplitude[inside].astype(float) * polar.frame.scale)
            rows.append(row)
        return rows


def _mixture_of(amplitudes: Array) -> Row:
    try:
        fit = fit_mixture(binned(amplitudes), FAMILIES["gamma"], _COMPONENTS, _TOLERANCE)
    except NoDataError:
        return {}
    return {} if fit.collapsed else fit.parameters
