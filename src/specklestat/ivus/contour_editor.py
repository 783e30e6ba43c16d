"""A pullback's contours while a user corrects them. Nothing here touches the window."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.results import whole_file
from specklestat.ivus.contour_figures import Viewport
from specklestat.ivus.measurements import Tables
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.review_files import import_contours, open_review, write_review
from specklestat.ivus.segmentation import build_review
from specklestat.ivus.views import resample_circular
from specklestat.scan.geometry import Geometry

HANDLES = 16  # on each contour
_PULLED = 1.5  # handles to each side that a drag takes along
_STAND_INS = (0.25, 0.45)  # of the field: circles to drag where no contour was found
_STAND_IN_WALL = 1.2  # of the lumen's radius, at least
_LEAST_RADIUS = 0.01  # of the field
_CURVE_POINTS = 8 * HANDLES
_CUT_SIZE = 200


class EditedContours:
    """Places that come in or go out are (row, column) on the viewer's grid."""

    def __init__(self, scan: xr.DataArray) -> None:
        self.pullback = pullback = Pullback.of(scan)
        is_polar = pullback.frames.geometry.name == "ivus"
        if is_polar != (Geometry.of(scan).name == "ivus"):
            raise InputError(
                f"Open this scan again, {'with' if is_polar else 'without'} geometry=ivus."
            )
        self.review = build_review(pullback)
        self._tables = Tables(pullback, self.review)
        self.unsaved = False  # whether a contour was dragged since they were written
        viewport = Viewport(pullback.view, _CUT_SIZE)
        self.cuts = np.zeros((len(pullback.frames), 2, _CUT_SIZE), np.float32)
        for outcome in pullback.frames.each(lambda frame: viewport.cut(pullback.grey(frame))):
            if outcome.found is not None:
                self.cuts[outcome.frame.position] = outcome.found
            self._measure(outcome.frame.position)

    @property
    def table(self) -> pd.DataFrame:
        """What ``specklestat ivus contours`` would write in frames.csv."""
        return self._tables.frames

    def _measure(self, position: int) -> None:
        self._tables.update(position)

    def _radii(self, position: int) -> Array:
        radii = self.review.radii[position, :2]
        stand_ins = self.review.view.reach * np.array(_STAND_INS)[:, None]
        return np.where(np.isnan(radii), np.fmax(stand_ins, _STAND_IN_WALL * radii[0]), radii)

    def _places(self, radii: Array, count: int) -> Array:
        view = self.review.view
        angles = view.angles[0] + np.arange(count) * math.tau / count
        return np.stack(view.drawing.indices(resample_circular(radii, count), angles), axis=-1)

    def curves(self, position: int) -> Array:
        """Both contours, as (border, point, 2). One that was not found is NaN."""
        return self._places(self.review.radii[position, :2], _CURVE_POINTS)

    def handles(self, position: int) -> Array:
        """The lumen's handles and then the wall's, as (handle, 2)."""
        return self._places(self._radii(position), HANDLES).reshape(-1, 2)

    def drag(self, position: int, handle: int, place: Array) -> None:
        """Pull a contour through a place, and the stretch beside it smoothly along."""
        view, border = self.review.view, handle // HANDLES
        x, y = view.drawing.positions(*place)
        aside = np.angle(np.exp(1j * (view.angles - math.atan2(y, x)))) * HANDLES / math.tau
        radii = self._radii(position)[border]
        pull = math.hypot(x, y) - radii[np.abs(aside).argmin()]
        pulled = radii + pull * np.cos(np.pi / 2 * np.clip(aside / _PULLED, -1, 1)) ** 2
        self.review.set_contour(position, border, np.maximum(pulled, _LEAST_RADIUS * view.reach))
        self.unsaved = True
        self._measure(position)

    def read(self, path: Path) -> None:
        """Take the contours in an XML file in place of ours."""
        import_contours(self.review, open_review(path, self.review))
        self._tables = Tables(self.pullback, self.review)

    def write(self, path: Path, *, overwrite: bool) -> None:
        """Save every contour as XML."""
        with whole_file(path, overwrite=overwrite) as partial:
            write_review(self.review, partial)
        self.unsaved = False
