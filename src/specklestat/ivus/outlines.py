"""The contours of a whole pullback, small enough to keep in memory however long it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.engine.analysis import Fields, Output
from specklestat.engine.frame import Frame
from specklestat.ivus import borders, gating
from specklestat.ivus.drawn import BORDERS
from specklestat.ivus.pullback import GRID, Pullback
from specklestat.ivus.views import View, recorded_view, round_resampled

NO_LUMEN = "No lumen shows in this frame. If there is one, give its outline with `lumen=`."


@dataclass
class Outlines:
    """Arrays are (frame, lumen or wall, angle), less the axes that they have no use for."""

    view: View
    radii: Array  # NaN where a contour was not found
    inferred: Array
    given: Array
    calcium: Array  # 1 or 0, and NaN in a frame that could not be judged
    end_diastole: Array  # all false unless the pullback was gated
    reasons: list[str]  # why a frame has no lumen

    @classmethod
    def traced(
        cls,
        pullback: Pullback,
        *,
        gate: bool = True,
        progress: Callable[[int, int], object] | None = None,
    ) -> Self:
        """Find them. A frame without a lumen has its reason."""
        frames, view = pullback.frames, pullback.view
        count, lines = len(frames), len(view.angles)
        radii, spread, inferred = np.full((3, count, len(BORDERS), GRID[1]), np.nan, np.float32)
        calcium, reasons = np.full((count, GRID[1]), np.nan, np.float32), []
        thumbnails = np.zeros((count, gating.thumbnail(np.zeros(GRID)).size), np.float32)

        def look(frame: Frame) -> None:
            picture, at = pullback.unwrapped(frame), frame.position
            thumbnails[at], seen = gating.thumbnail(picture), borders.sighted(picture)
            if (found := seen.found).any():
                radii[at, found], spread[at] = seen.radii[found], seen.spread
                inferred[at], calcium[at] = seen.inferred, seen.calcium

        for outcome in frames.each(look):
            lost = np.isnan(radii[outcome.frame.position, 0, 0])
            reasons.append(outcome.reason or (NO_LUMEN if lost else ""))
            if progress:
                progress(len(reasons), count)
        for border in range(len(BORDERS)):
            if (found := np.isfinite(radii[:, border, 0])).any():
                steady = borders.steadied(radii[found, border], spread[found, border])
                radii[found, border] = borders.rounded(steady, border)
        radii[:, 1] = np.maximum(radii[:, 1], radii[:, 0])
        radii, inferred, calcium = (
            round_resampled(each, lines, view.angles[0]) for each in (radii, inferred, calcium)
        )
        beats = np.zeros(count, bool)
        if gate:
            stride = abs(frames.numbers[1] - frames.numbers[0]) if count > 1 else 1
            rate = frames.facts.frame_rate
            beats = gating.end_diastole(thumbnails, rate and rate / stride)
        given = np.zeros((count, len(BORDERS)), bool)
        radii *= np.float32(view.reach)
        return cls(view, radii, inferred > 0.5, given, np.rint(calcium), beats, reasons)

    def replace(self, position: int, border: int, radii: Array) -> None:
        """Put a user's contour in the place of one. The other gives way, so they never cross."""
        own = self.radii[position]
        own[border], self.given[position, border] = radii, True
        self.inferred[position, border] = False
        if BORDERS[border] == "lumen":
            own[1], self.reasons[position] = np.maximum(own[1], radii), ""
        else:
            own[0] = np.minimum(own[0], radii)

    def require_any(self) -> None:
        """Refuse a pullback in which no frame has a lumen."""
        if all(self.reasons):
            raise NoDataError(self.reasons[0])

    @property
    def outputs(self) -> Mapping[str, Output]:
        """How results describe `fields`."""
        view = self.view

        def around(long_name: str, dtype: type, units: str = "1") -> Output:
            return Output(long_name, None, units, (view.dim,), dtype, length=len(view.angles))

        outputs = {}
        for name in BORDERS:
            units = "mm" if view.geometry.calibrated else "1"
            outputs[f"{name}_radius"] = around(f"radius of the {name}", np.float32, units)
            outputs[f"{name}_inferred"] = around(f"the {name} is continued, not seen", bool)
            outputs[f"{name}_given"] = Output(f"the {name} is the user's", dims=(), dtype=bool)
        return outputs | {
            "calcium": around("1 where the beam meets calcium", np.float32),
            "end_diastole": Output("chosen by gating", dims=(), dtype=bool),
        }

    def fields(self, position: int | slice) -> Fields:
        """Of one frame, or of several."""
        fields = {"calcium": self.calcium[position], "end_diastole": self.end_diastole[position]}
        for border, name in enumerate(BORDERS):
            fields[f"{name}_radius"] = self.radii[position, border]
            fields[f"{name}_inferred"] = self.inferred[position, border]
            fields[f"{name}_given"] = self.given[position, border]
        return fields

    @property
    def recorded(self) -> dict[str, object]:
        """The settings as results record them."""
        sources = {
            name: "given" if given.all() else "partly given" if given.any() else "estimated"
            for name, given in zip(BORDERS, self.given.T, strict=True)
        }
        return sources | {"gated": bool(self.end_diastole.any())} | recorded_view(self.view)
