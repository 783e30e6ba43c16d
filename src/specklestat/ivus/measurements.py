"""The tables of frames and of plaques, which are measured on contours and tissue classes."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import REASON
from specklestat.ivus.borders import WALL_BORDER
from specklestat.ivus.composition import classify_echogenicity, measure_composition
from specklestat.ivus.cross_sections import describe_choices, measure_frame
from specklestat.ivus.polar import LUMEN, TISSUES
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.review import Review
from specklestat.ivus.segmentation import pair_with_scan
from specklestat.ivus.tissue_maps import find_plaques
from specklestat.scan.model import FRAME
from specklestat.stats.binning import bin_amplitudes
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


def measure(scan: ArrayLike, maps: xr.Dataset) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure the result of `contours` or of `probability_maps`.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
    maps : xarray.Dataset
        A result for that scan. Areas are in square mm, or in square samples without a scale.

    Returns
    -------
    frames : pandas.DataFrame
        For each frame: the areas of the lumen, the vessel, the plaque and any stent; the plaque
        burden; diameters; the arc of calcium; the areas of the classes of `echogenicity`; the
        origin of each contour; and whether the frame counts in a summary. With a classifier, also
        the area of each tissue that it learnt. The vessel and the plaque are not measured where
        an arc of more than 90 degrees of an estimated wall is hidden or uncertain.
    plaques : pandas.DataFrame
        For each connected plaque: its area, its arc as the catheter sees it, and for raw echo a
        Gamma mixture of its amplitudes. It is empty without a classifier.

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
    pullback, review = pair_with_scan(scan, maps)
    tables = Tables(pullback, review, [label for label, name in TISSUES.items() if name in maps])

    def measure_image(frame: Frame) -> None:
        labels = maps.get("labels")
        if labels is not None and FRAME in labels.dims:
            labels = labels.sel({FRAME: frame.number})
        tables.update(frame.position, frame, None if labels is None else labels.values)

    pullback.frames.found(measure_image)
    return tables.frames, tables.plaques


class Tables:
    """The tables of `measure`. A frame is measured when it is first needed, or on `update`."""

    def __init__(self, pullback: Pullback, review: Review, classes: Sequence[int] = ()) -> None:
        self.pullback, self.review, self.classes = pullback, review, classes
        self._frames: dict[int, Row] = {}
        self._plaques: dict[int, list[Row]] = {}

    @property
    def frames(self) -> pd.DataFrame:
        """A row for each frame, with or without a result. The reader's choices are current."""
        for position in set(range(len(self.review))) - self._frames.keys():
            self.update(position)
        table = pd.DataFrame([self._frames[position] for position in range(len(self.review))])
        table = table.assign(**describe_choices(self.review))
        return table[[*table.columns.drop(REASON), REASON]]

    @property
    def plaques(self) -> pd.DataFrame:
        """A row for each connected plaque."""
        rows = [row for position in sorted(self._plaques) for row in self._plaques[position]]
        return pd.DataFrame(rows, columns=PLAQUE_COLUMNS)

    def update(
        self, position: int, frame: Frame | None = None, labels: Array | None = None
    ) -> None:
        """Measure a frame's contours, and its composition too if the frame itself is given.

        `labels` are those of a classifier, on the scan's grid.
        """
        row = self._frames[position] = measure_frame(self.review, position)
        if frame is None or "plaque_area" not in row:
            return
        if math.isfinite(row["plaque_area"]):
            with suppress(NoDataError):  # The reader may have drawn on a blank frame.
                classes = classify_echogenicity(self.pullback, self.review, frame)
                row |= measure_composition(classes, row["plaque_area"])
        # A classifier's tissues are measured even in front of a hidden wall.
        if labels is not None and self.review.present[position, WALL_BORDER]:
            row |= self._measure_tissues(labels, row["plaque_area"])
            self._plaques[position] = self._measure_plaques(frame, labels)

    def _measure_tissues(self, labels: Array, plaque: float) -> Row:
        """The area of a tissue that the model never learnt is unknown, and not zero."""
        view = self.pullback.view
        areas = {
            f"{name}_area": view.area(labels == label) if label in self.classes else math.nan
            for label, name in TISSUES.items()
            if label != LUMEN
        }
        rest = plaque - np.nansum(list(areas.values()))
        return areas | {"indeterminate_area": np.maximum(rest, 0)}

    def _measure_plaques(self, frame: Frame, labels: Array) -> list[Row]:
        polar, view = self.pullback.polar(frame), self.pullback.view
        geometry, rows = polar.frame.geometry, list[Row]()
        step = math.degrees(geometry.line_step or 0)
        for label, inside in find_plaques(
            polar.to_polar_grid(labels), geometry.wraps, _SMALLEST_PLAQUE
        ):
            angles = step * (np.flatnonzero(inside.any(axis=0)) + geometry.first_line)
            middle = np.angle(np.exp(1j * np.radians(angles)).sum(), deg=True)
            row = {"frame": frame.number, "plaque": len(rows) + 1, "tissue": TISSUES[label]}
            row |= {"area": view.area(polar.to_frame_grid(inside)), "area_unit": f"{view.unit}2"}
            row |= {"arc_deg": step * len(angles), "angle_deg": middle % 360}
            if self.pullback.is_raw:
                row |= _fit_plaque_mixture(
                    polar.amplitude[inside].astype(float) * polar.frame.scale
                )
            rows.append(row)
        return rows


def _fit_plaque_mixture(amplitudes: Array) -> Row:
    try:
        fit = fit_mixture(bin_amplitudes(amplitudes), FAMILIES["gamma"], _COMPONENTS, _TOLERANCE)
    except NoDataError:
        return {}
    return {} if fit.collapsed else fit.parameters
