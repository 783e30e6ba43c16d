"""Editing the review of a pullback, with undo. Nothing here touches the viewer's window."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.folder import output_folder
from specklestat.engine.frame import Frame
from specklestat.io.results import write_atomically
from specklestat.ivus.borders import LUMEN_BORDER
from specklestat.ivus.measurements import Tables
from specklestat.ivus.pullback import GRID, Pullback
from specklestat.ivus.report import CONTOUR_FILES, write_results
from specklestat.ivus.review import STENT_BORDER, Exclusion, Review
from specklestat.ivus.review_files import cast_rays, import_contours, open_review, write_review
from specklestat.ivus.sampling import FrameSampling, complete_table, select_frames
from specklestat.ivus.segmentation import ContourMasks, build_review
from specklestat.ivus.views import resample_circular
from specklestat.report.greys import as_bytes
from specklestat.report.recording import Progress, Recording, ignore_progress
from specklestat.scan.geometry import Geometry

HANDLES = 16  # On each contour.
_CURVE_POINTS = 8 * HANDLES
_DRAG_REACH = 1.5  # A drag bends the contour over this many handles on each side.
# Where the lumen or the wall was not found, its handles lie on a circle that the reader can drag.
_PLACEHOLDER_RADII = (0.25, 0.45)  # As fractions of the field of view.
_PLACEHOLDER_WALL = 1.2  # The wall's circle is at least this many times the lumen's radius.
_SMALLEST_RADIUS = 0.01  # As a fraction of the field of view.


@dataclass
class _Snapshot:
    """The earlier state of the frames that one edit changed, and of the reader's choices."""

    positions: list[int]
    frames: Review

    @classmethod
    def take(cls, review: Review, positions: list[int]) -> Self:
        return cls(positions, review.select([review.numbers[at] for at in positions]))

    def restore(self, review: Review) -> None:
        for name, values in _list_frame_arrays(self.frames).items():
            getattr(review, name)[self.positions] = values
        for at, reason in zip(self.positions, self.frames.reasons, strict=True):
            review.reasons[at] = reason
        review.segment, review.references = self.frames.segment, self.frames.references


def _list_frame_arrays(review: Review) -> dict[str, Array]:
    return {name: each for name, each in vars(review).items() if isinstance(each, np.ndarray)}


def _find_changed_frames(before: Review, after: Review) -> list[int]:
    changed = np.zeros(len(after), bool)
    for name, new in _list_frame_arrays(after).items():
        old = getattr(before, name)
        differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
        changed |= differs.reshape(len(after), -1).any(axis=1)
    return np.flatnonzero(changed).tolist()


class ReviewEditor:
    """A pullback's review while a reader works on it.

    Points that go in or come out are (row, column) on the viewer's grid. `saved` names contour XML
    to start from; the network then outlines only what that file lacks.
    """

    def __init__(
        self, scan: xr.DataArray, saved: Path | None = None, progress: Progress = ignore_progress
    ) -> None:
        self.pullback = pullback = Pullback.of(scan)
        is_polar = pullback.frames.geometry.name == "ivus"
        if is_polar != (Geometry.of(scan).name == "ivus"):
            raise InputError(
                f"This scan is {'polar' if is_polar else 'Cartesian'}, but it was not opened so.",
                f"Open it again {'with' if is_polar else 'without'} geometry=ivus.",
            )
        self.review = build_review(pullback, review=saved, progress=progress)
        self.sampling = FrameSampling()
        self._tables = Tables(pullback, self.review)
        self._table: pd.DataFrame | None = None
        self._undo: list[_Snapshot] = []
        self._redo: list[_Snapshot] = []
        self._version = self._saved_version = 0
        # A small polar image of every frame, from which the longitudinal view is cut at any angle.
        self._polar = np.zeros((len(self.review), *GRID), np.uint8)
        pullback.frames.found(self._keep_polar_image)

    def _keep_polar_image(self, frame: Frame) -> None:
        with suppress(NoDataError):  # A blank frame stays black.
            self._polar[frame.position] = as_bytes(self.pullback.unwrapped(frame))

    @property
    def unsaved(self) -> bool:
        """Whether the review has changed since it was last written."""
        return self._version != self._saved_version

    @property
    def table(self) -> pd.DataFrame:
        """The measures of every frame's contours, as in frames.csv."""
        if self._table is None:
            self._table = self._tables.frames
        return self._table

    @contextmanager
    def edit(self) -> Iterator[Review]:
        """Yield the review, and make all that the block does to it one step that can be undone."""
        before = self.review.copy()
        try:
            yield self.review
        except BaseException:
            _Snapshot.take(before, list(range(len(before)))).restore(self.review)
            raise
        changed = _find_changed_frames(before, self.review)
        choices = self.review.segment, self.review.references
        if changed or choices != (before.segment, before.references):
            self._undo.append(_Snapshot.take(before, changed))
            self._redo.clear()
            self._measure_again(changed)

    def undo(self) -> list[int]:
        """Take back the last edit, and return the positions of the frames that it had changed."""
        return self._restore_last(self._undo, self._redo, "undo")

    def redo(self) -> list[int]:
        """Repeat the edit that was last undone, and return the positions of its frames."""
        return self._restore_last(self._redo, self._undo, "redo")

    def _restore_last(
        self, source: list[_Snapshot], other: list[_Snapshot], verb: str
    ) -> list[int]:
        if not source:
            raise InputError(f"There is nothing to {verb}.")
        snapshot = source.pop()
        other.append(_Snapshot.take(self.review, snapshot.positions))
        snapshot.restore(self.review)
        self._measure_again(snapshot.positions)
        return snapshot.positions

    def _measure_again(self, positions: list[int]) -> None:
        for position in positions:
            self._tables.update(position)
        self._table, self._version = None, self._version + 1

    def drag_handles(self, position: int, places: dict[int, Array]) -> None:
        """Pull contours through the new places of these handles, and bend them smoothly."""
        view, pulled = self.review.view, self._fill_missing_radii(position)
        for handle, place in places.items():
            radii, (x, y) = pulled[handle // HANDLES], view.drawing.positions(*place)
            offsets = np.angle(np.exp(1j * (view.angles - math.atan2(y, x)))) * HANDLES / math.tau
            pull = math.hypot(x, y) - radii[np.abs(offsets).argmin()]
            radii += pull * np.cos(np.pi / 2 * np.clip(offsets / _DRAG_REACH, -1, 1)) ** 2
        with self.edit() as review:
            for border in sorted({handle // HANDLES for handle in places}):
                radii = np.maximum(pulled[border], _SMALLEST_RADIUS * view.reach)
                review.correct_contour(position, border, radii)

    def redraw(self, position: int, border: int, points: Array) -> None:
        """Replace a contour by a polygon that the reader drew."""
        view = self.review.view
        x, y = view.drawing.positions(points[:, 0], points[:, 1])
        radii = cast_rays(x + 1j * y, view.angles)
        if not radii.all():
            raise InputError("A contour must surround the catheter.", "Draw it again.")
        with self.edit() as review:
            review.correct_contour(position, border, radii)

    def toggle_exclusion(self, position: int) -> None:
        """Leave a frame out of the summary, or take an excluded frame back in."""
        with self.edit() as review:
            review.excluded[position] = (
                Exclusion.NONE if review.excluded[position] else Exclusion.READER
            )

    def list_sampled_frames(self) -> Array:
        """List the positions that the summary samples: the gated frames, or one per interval."""
        table = complete_table(self.table)
        used = select_frames(table, FrameSampling(interval=self.sampling.interval))
        return np.flatnonzero(table["frame"].isin(used["frame"]))

    def list_doubtful_frames(self) -> Array:
        """List the positions of the unchecked frames whose lumen or wall could not be measured."""
        review = self.review
        is_measured = self.table.reindex(columns=["vessel_area"])["vessel_area"].notna().to_numpy()
        is_checked = review.reviewed[:, :STENT_BORDER].all(axis=1)
        return np.flatnonzero(
            ~is_measured & ~is_checked & review.in_segment & (review.excluded == 0)
        )

    def cut_along(self, angle: float) -> Array:
        """Return each frame's grey levels along the diameter that points at `angle` radians."""
        lines = GRID[1]
        line = round(angle / math.tau * lines) % lines
        opposite = self._polar[:, ::-1, (line + lines // 2) % lines]
        return np.hstack([opposite, self._polar[:, :, line]]) / 255

    def locate_diameter(self, angle: float) -> Array:
        """Return the two ends of that diameter."""
        view = self.review.view
        return np.stack(view.drawing.indices(np.array([-1, 1]) * view.reach, np.array(angle)), -1)

    def trace_curves(self, position: int) -> Iterator[tuple[int, Array]]:
        """Yield each border with the pieces of its curve. An inferred arc is a row of dashes."""
        review = self.review
        for border in np.flatnonzero(review.present[position]):
            points = self._to_points(review.radii[position, border], _CURVE_POINTS)
            points = np.r_[points, points[:1]]
            inferred = resample_circular(review.inferred[position, border], _CURVE_POINTS) > 0.5
            drawn = ~inferred | (np.arange(_CURVE_POINTS) % 2 == 0)
            edges = np.flatnonzero(np.diff(drawn, prepend=False, append=False))
            for start, stop in edges.reshape(-1, 2):
                yield int(border), points[start : stop + 1]

    def locate_handles(self, position: int) -> Array:
        """Return the handles of the lumen, of the wall and of any stent, as (handle, 2)."""
        return self._to_points(self._fill_missing_radii(position), HANDLES).reshape(-1, 2)

    def _fill_missing_radii(self, position: int) -> Array:
        radii = self.review.radii[position].astype(float)
        circles = self.review.view.reach * np.array(_PLACEHOLDER_RADII)[:, None]
        circles = np.fmax(circles, _PLACEHOLDER_WALL * radii[LUMEN_BORDER])
        radii[:STENT_BORDER] = np.where(
            np.isnan(radii[:STENT_BORDER]), circles, radii[:STENT_BORDER]
        )
        return radii if self.review.present[position, STENT_BORDER] else radii[:STENT_BORDER]

    def _to_points(self, radii: Array, count: int) -> Array:
        view = self.review.view
        angles = view.angles[0] + np.arange(count) * math.tau / count
        return np.stack(view.drawing.indices(resample_circular(radii, count), angles), axis=-1)

    def read(self, path: Path) -> None:
        """Import the contours and the choices in an XML file, as an edit that can be undone."""
        with self.edit() as review:
            import_contours(review, open_review(path, review))

    def write(self, path: Path, *, overwrite: bool) -> None:
        """Save the review as contour XML."""
        with self._saving() as review, write_atomically(path, overwrite=overwrite) as partial:
            write_review(review, partial)

    def write_report(self, folder: Path, progress: Progress, *, overwrite: bool) -> None:
        """Write all that ``specklestat ivus contours`` would write for this review."""
        with (
            self._saving() as review,
            output_folder(folder, CONTOUR_FILES, overwrite=overwrite) as scratch,
        ):
            recording = Recording(self.pullback.frames, scratch, progress)
            write_results(recording, self.pullback, ContourMasks(review=review), self.sampling)

    @contextmanager
    def _saving(self) -> Iterator[Review]:
        """Yield a copy to write. An edit that is made meanwhile still counts as unsaved."""
        version = self._version
        yield self.review.copy()
        self._saved_version = version
