"""The review of a pullback: its contours, where each came from, and the reader's choices.

A `Review` holds no images, so it fits in memory however long the pullback is. The viewer edits
it, `review_files` stores it as XML, and `measurements` turns it into a table.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self, cast

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frames import REASON
from specklestat.ivus.borders import LUMEN_BORDER, WALL_BORDER
from specklestat.ivus.gating import measure_heart_rate
from specklestat.ivus.views import View, record_view, restore_view
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.coordinates import compute_frame_positions, compute_frame_times
from specklestat.scan.history import read_recorded_settings
from specklestat.scan.model import FRAME

BORDERS = ("lumen", "wall", "stent")
STENT_BORDER = 2
NO_LUMEN = "No lumen is visible in this frame. If there is one, give its contour with `lumen=`."
PROPAGATION_REACH = 1.0  # mm to each side of a corrected frame
_PROPAGATION_FRAMES = 3  # the same, if the positions of the frames are unknown
_SMALLEST_CORRECTION = 1e-3  # as a fraction of the field of view


class ContourOrigin(IntEnum):
    """Where a contour came from. The values are stored in results, so they must not change."""

    NETWORK = 0  # found by the network, and not checked
    EDITED = 1  # drawn or corrected by the reader
    ACCEPTED = 2  # checked by the reader, and left as it was
    IMPORTED = 3  # read from a mask, or from another program's file
    INTERPOLATED = 4  # derived from the reader's contours in nearby frames, and not checked

    @property
    def label(self) -> str:
        """The word that tables and files use."""
        return self.name.lower()


REVIEWED = (ContourOrigin.EDITED, ContourOrigin.ACCEPTED, ContourOrigin.IMPORTED)


class Exclusion(IntEnum):
    """Why a frame is left out of the summary. The values are stored in results."""

    NONE = 0
    GUIDE_CATHETER = 1
    READER = 2

    @property
    def label(self) -> str:
        """The words that tables and files use. They are empty for a frame that is included."""
        return self.name.lower().replace("_", " ") if self else ""


@dataclass
class Review:
    """The contours of a pullback, and the reader's choices.

    A `position` counts the frames of this review from 0. A frame's number is the one that it has
    in its recording, and `segment` and `references` hold numbers.
    """

    view: View
    facts: Acquisition
    numbers: list[int]
    positions_mm: Array  # NaN if unknown
    times: Array  # in seconds; NaN if unknown
    radii: Array  # (frame, border, angle); NaN where there is no contour
    origins: Array  # (frame, border), of `ContourOrigin`
    inferred: Array  # (frame, border, angle); true where a contour is continued and not seen
    shadow: Array  # (frame, angle); true where the wall lies in an acoustic shadow
    calcium: Array  # (frame, angle); 1 or 0, and NaN in a frame that could not be judged
    excluded: Array  # for each frame, its `Exclusion`
    end_diastole: Array  # all false unless the pullback is gated
    gating_signal: Array  # NaN unless a heartbeat was found
    reasons: list[str]  # why a frame has no lumen
    segment: tuple[int, int] | None = None  # its first and its last frame
    references: tuple[int | None, int | None] = (None, None)  # distal and proximal

    @classmethod
    def blank(cls, data: xr.DataArray | xr.Dataset, view: View) -> Self:
        """Create a review without any contours, for the frames of a scan or a result."""
        numbers = data[FRAME].values.ravel().tolist() if FRAME in data.coords else [0]
        count, lines = len(numbers), len(view.angles)
        return cls(
            view,
            Acquisition.of(data),
            numbers,
            compute_frame_positions(data),
            compute_frame_times(data),
            radii=np.full((count, len(BORDERS), lines), np.nan, np.float32),
            origins=np.zeros((count, len(BORDERS)), np.uint8),
            inferred=np.zeros((count, len(BORDERS), lines), bool),
            shadow=np.zeros((count, lines), bool),
            calcium=np.full((count, lines), np.nan, np.float32),
            excluded=np.zeros(count, np.uint8),
            end_diastole=np.zeros(count, bool),
            gating_signal=np.full(count, np.nan, np.float32),
            reasons=[""] * count,
        )

    @classmethod
    def from_result(cls, result: xr.Dataset) -> Self:
        """Recover the review from a result of `contours` or `probability_maps`, of any release."""
        if "lumen_radius" not in result:
            raise InputError(
                "This result holds no contours.", "Give the result of `ivus.contours`."
            )
        review, settings = cls.blank(result, restore_view(result)), read_recorded_settings(result)
        for name, values in review._stored_arrays().items():
            if name in result:
                values[...] = result[name].values
        if "lumen_origin" not in result:  # Results before 0.3.0 know no origins and no shadows.
            review.shadow[...] = review.inferred[:, WALL_BORDER]
            for border, name in enumerate(BORDERS):
                given = np.ravel(result.get(f"{name}_given", False))
                review.origins[:, border] = given * ContourOrigin.IMPORTED
        if REASON in result.coords:
            review.reasons = np.ravel(result[REASON]).tolist()
        if segment := settings.get("segment"):
            review.segment = segment[0], segment[1]
        distal, proximal = settings.get("references") or (None, None)
        review.references = distal, proximal
        return review

    def __len__(self) -> int:
        return len(self.numbers)

    def copy(self) -> Self:
        """Return an independent copy, which can serve to undo an edit."""
        return deepcopy(self, {id(self.view): self.view})

    def select(self, numbers: list[int]) -> Self:
        """Return the review of some frames."""
        at = [self.position_of(number) for number in numbers]
        arrays: dict[str, Any] = {
            n: values[at] for n, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, numbers=list(numbers), reasons=[self.reasons[i] for i in at], **arrays)

    def position_of(self, number: int) -> int:
        """Return the position in this review of the frame with a number."""
        if number not in self.numbers:
            raise InputError(
                f"Frame {number} is not in this pullback, whose frames run from "
                f"{min(self.numbers)} to {max(self.numbers)}."
            )
        return self.numbers.index(number)

    @property
    def present(self) -> Array:
        """Which contours exist, as (frame, border)."""
        return np.isfinite(self.radii[..., 0])

    @property
    def reviewed(self) -> Array:
        """Which contours a reader drew, accepted or imported, as (frame, border)."""
        return np.isin(self.origins, REVIEWED) & self.present

    @property
    def in_segment(self) -> Array:
        """For each frame, whether it lies in the segment."""
        first, last = self.segment or (-np.inf, np.inf)
        return (np.array(self.numbers) >= first) & (np.array(self.numbers) <= last)

    @property
    def heart_rate(self) -> float:
        """In beats a minute. It is NaN without gating, or if the frames have no times."""
        return measure_heart_rate(self.times[self.end_diastole])

    def set_contour(
        self, position: int, border: int, radii: Array, origin: int = ContourOrigin.EDITED
    ) -> None:
        """Replace one contour. The lumen and the wall give way to each other, and never cross."""
        contours = self.radii[position]
        contours[border], self.origins[position, border] = radii, origin
        self.inferred[position, border] = False
        if border == LUMEN_BORDER:
            contours[WALL_BORDER] = np.maximum(contours[WALL_BORDER], radii)
            self.reasons[position] = ""
        elif border == WALL_BORDER:
            contours[LUMEN_BORDER] = np.minimum(contours[LUMEN_BORDER], radii)

    def remove_contour(self, position: int, border: int) -> None:
        """Delete one contour."""
        self.radii[position, border], self.inferred[position, border] = np.nan, False
        self.origins[position, border] = ContourOrigin.NETWORK
        if border == LUMEN_BORDER:
            self.reasons[position] = NO_LUMEN

    def accept(self, position: int) -> None:
        """Record that the reader has checked a frame's contours.

        An uncertain wall is then measured. A wall in a wide shadow is not, unless it is edited.
        """
        unchecked = self.present[position] & ~self.reviewed[position]
        self.origins[position, unchecked] = ContourOrigin.ACCEPTED

    def correct_contour(self, position: int, border: int, radii: Array) -> list[int]:
        """Replace one contour, and propagate the correction to the neighbouring frames.

        The correction fades with distance. It stops at a contour that was reviewed, and at an
        excluded frame. Return the positions of all the frames that changed.
        """
        correction = radii - self.radii[position, border]
        self.set_contour(position, border, radii)
        changed, smallest = [position], _SMALLEST_CORRECTION * self.view.reach
        if not np.abs(correction).max() > smallest:  # It is NaN if there was no contour before.
            return changed
        distances = np.abs(self.positions_mm - self.positions_mm[position]) / PROPAGATION_REACH
        if np.isnan(distances).any():
            distances = np.abs(np.arange(len(self)) - position) / _PROPAGATION_FRAMES
        stops = self.reviewed[:, border] | (self.excluded > 0) | (distances >= 1)
        for neighbours in (range(position + 1, len(self)), range(position - 1, -1, -1)):
            for at in neighbours:
                if stops[at]:
                    break
                if self.present[at, border]:
                    self._shift_contour(
                        at, border, correction * np.cos(np.pi / 2 * distances[at]) ** 2
                    )
                    changed.append(at)
        return sorted(changed)

    def _shift_contour(self, position: int, border: int, shift: Array) -> None:
        """Move a contour that the reader has not checked. It cannot push the other contour."""
        lumen, wall, _ = self.radii[position]
        radii = np.maximum(
            self.radii[position, border] + shift, _SMALLEST_CORRECTION * self.view.reach
        )
        if border == LUMEN_BORDER:
            radii = np.fmin(radii, wall)
        elif border == WALL_BORDER:
            radii = np.fmax(radii, lumen)
        self.radii[position, border] = radii
        self.origins[position, border] = ContourOrigin.INTERPOLATED

    def choose_frames(
        self,
        first: int | None = None,
        last: int | None = None,
        distal: int | None = None,
        proximal: int | None = None,
    ) -> None:
        """Set the segment's ends and the references by their numbers. None changes nothing."""
        for number in {first, last, distal, proximal} - {None}:
            self.position_of(cast(int, number))
        if first is not None or last is not None:
            start, end = self.segment or (min(self.numbers), max(self.numbers))
            ends = start if first is None else first, end if last is None else last
            self.segment = min(ends), max(ends)
        self.references = (
            self.references[0] if distal is None else distal,
            self.references[1] if proximal is None else proximal,
        )

    def require_lumen(self) -> None:
        """Refuse a pullback in which no frame has a lumen."""
        if not self.present[:, LUMEN_BORDER].any():
            raise NoDataError(self.reasons[0] or NO_LUMEN)

    def _stored_arrays(self) -> dict[str, Array]:
        """Return views of the arrays that results store, by the names that they have there."""
        arrays = {}
        for border, name in enumerate(BORDERS):
            arrays[f"{name}_radius"] = self.radii[:, border]
            arrays[f"{name}_origin"] = self.origins[:, border]
            if border != STENT_BORDER:
                arrays[f"{name}_inferred"] = self.inferred[:, border]
        arrays |= {"calcium": self.calcium, "wall_shadow": self.shadow, "excluded": self.excluded}
        return arrays | {"end_diastole": self.end_diastole, "gating_signal": self.gating_signal}

    def fields(self, position: int | slice) -> Fields:
        """Return the variables of a result, for one frame or for several."""
        fields = {name: values[position] for name, values in self._stored_arrays().items()}
        given = np.isin(self.origins[position], (ContourOrigin.EDITED, ContourOrigin.IMPORTED))
        return fields | {
            "lumen_given": given[..., LUMEN_BORDER],
            "wall_given": given[..., WALL_BORDER],
        }

    @property
    def outputs(self) -> Mapping[str, Output]:
        """The descriptions of `fields`."""
        view = self.view

        def per_angle(long_name: str, dtype: type, units: str = "1") -> Output:
            return Output(long_name, None, units, (view.dim,), dtype, length=len(view.angles))

        def per_frame(long_name: str, dtype: type) -> Output:
            return Output(long_name, dims=(), dtype=dtype)

        units, outputs = "mm" if view.geometry.calibrated else "1", {}
        origins = ", ".join(f"{origin.value} {origin.label}" for origin in ContourOrigin)
        for name in BORDERS:
            outputs[f"{name}_radius"] = per_angle(f"radius of the {name}", np.float32, units)
            outputs[f"{name}_origin"] = per_frame(f"origin of the {name}: {origins}", np.uint8)
        for name in BORDERS[:STENT_BORDER]:
            outputs[f"{name}_inferred"] = per_angle(f"the {name} is continued, not seen", bool)
            outputs[f"{name}_given"] = per_frame(f"the {name} was edited or imported", bool)
        return outputs | {
            "calcium": per_angle("1 where the beam meets calcium", np.float32),
            "wall_shadow": per_angle("the wall lies in an acoustic shadow", bool),
            "excluded": per_frame("0 included, 1 in the guide catheter, 2 by the reader", np.uint8),
            "end_diastole": per_frame("chosen by gating", bool),
            "gating_signal": per_frame("displacement by the heartbeat, standardised", np.float32),
        }

    @property
    def recorded(self) -> dict[str, object]:
        """The settings that results record."""
        settings: dict[str, object] = {
            name: self._name_source(border) for border, name in enumerate(BORDERS[:STENT_BORDER])
        }
        settings |= {"gated": bool(self.end_diastole.any()), "segment": self.segment}
        settings["references"] = None if self.references == (None, None) else self.references
        return settings | record_view(self.view)

    def _name_source(self, border: int) -> str:
        """Say whether all, some or none of a border's contours came from the user."""
        origins = self.origins[self.present[:, border], border]
        given = [ContourOrigin.EDITED, ContourOrigin.IMPORTED]
        if ContourOrigin.EDITED not in origins:
            # No correction was propagated, so an interpolated contour is another program's.
            given.append(ContourOrigin.INTERPOLATED)
        is_given = np.isin(origins, given)
        if not is_given.any():
            return "estimated"
        return "given" if is_given.all() else "partly given"
