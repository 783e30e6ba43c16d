"""Sliding windows: their sizes as users give them, and the base class of windowed maps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.core.kernels.sums import Window, get_middle_size
from specklestat.core.settings import setting
from specklestat.engine.analysis import Analysis, Fields, Output, scalar_output
from specklestat.engine.frame import Frame
from specklestat.signal.samples import Envelope, count_pulse_samples

WindowSize = Sequence[int] | str
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_WRITTEN = re.compile(
    rf"{_NUMBER}(?:[x\u00d7]{_NUMBER})?(samples?|mm|cells?|pulses?|pulselengths?)?"
)

WINDOW_OUTPUTS = {
    "window_samples": scalar_output("window along the beam, in samples"),
    "window_lines": scalar_output("window across the beam at mid depth, in lines"),
}


@dataclass(frozen=True)
class WindowSides:
    """The sides of a window, along and across the beam."""

    axial: float
    lateral: float
    unit: str

    @classmethod
    def parse(cls, size: WindowSize) -> "WindowSides":
        """Parse a size such as (33, 9), "33x9", "5 mm", "8 cells" or "3 pulses"."""
        if isinstance(size, tuple | list | np.ndarray):
            size = "x".join(map(str, size))
        return cls._from_text(str(size))

    @classmethod
    @cache
    def _from_text(cls, size: str) -> "WindowSides":
        written = _WRITTEN.fullmatch(re.sub(r"[\s_-](?!\d)|\s", "", size.lower()))
        if written and (written[2] or written[3]):
            unit = (written[3] or "samples").replace("length", "").rstrip("s")
            sides = float(written[1]), float(written[2] or written[1])
            if min(sides) > 0 and (unit != "sample" or all(side.is_integer() for side in sides)):
                return cls(*sides, unit if unit == "mm" else unit + "s")
        raise InputError(
            "`window=` must be whole samples x lines (33x9) or a size with its unit (5mm, 8cells, "
            f"3pulses); got {size!r}."
        )

    @property
    def uses_cell(self) -> bool:
        """Whether its size in samples may depend on the resolution cell."""
        return self.unit in ("cells", "pulses")

    def __str__(self) -> str:
        sides = f"{self.axial:g}" + (f" x {self.lateral:g}" if self.lateral != self.axial else "")
        return f"{sides} {self.unit}"

    def window(self, frame: Envelope) -> Window:
        """Convert to a window on a frame's grid. Other units than samples round to odd sizes."""
        samples, lines = self._convert_to_samples(frame)
        if self.unit != "samples":
            samples, lines = round_to_odd(samples), round_to_odd(lines)
        rows, columns = frame.shape
        window = Window(int(samples), np.array(lines, np.int64, ndmin=1), frame.geometry.wraps)
        size = get_middle_size(window)
        if size[0] > rows or size[1] > columns:
            raise InputError(
                f"The window ({self}) covers {shape_text(size)} samples x lines, more than the "
                f"frame's {shape_text(frame.shape)}.",
                "Give a smaller `window=`.",
            )
        if size[0] * size[1] < 4:
            raise InputError(
                f"The window ({self}) covers only {shape_text(size)} samples x lines.",
                "Give a larger `window=`.",
            )
        if len(window.lines) > 1:
            np.minimum(window.lines, columns, out=window.lines)
        return window

    def _convert_to_samples(self, frame: Envelope) -> tuple[Array | float, Array | float]:
        geometry = frame.geometry
        if self.unit == "samples":
            return self.axial, self.lateral
        if self.unit == "cells":
            return self.axial * frame.cell.size[0], self.lateral * frame.cell.size[1]
        if self.unit == "mm":
            if not (geometry.calibrated and geometry.spacing):
                raise InputError(
                    "A window in mm needs the scan's scale.",
                    f"Give {geometry.lacking}.",
                    "Give `window=` in cells or samples.",
                )
            return self.axial / geometry.spacing, self.lateral / geometry.line_spacings()
        pulse = count_pulse_samples(frame)
        if geometry.proportioned:
            aspect = (geometry.spacing or 1.0) / geometry.line_spacings()
        else:
            aspect = np.array(frame.cell.size[1] / frame.cell.size[0])
        return self.axial * pulse, self.lateral * pulse * aspect


def round_to_odd(size: Array | float) -> Array:
    """Round each size to the nearest odd number."""
    return 2 * (np.minimum(size, 1e9) // 2).astype(np.int64) + 1


def window_setting(default: str | None) -> Any:
    """Declare the field `window` of a map's settings."""
    return setting(default, "The window's size, such as 33x9, 5mm, 8cells or 3pulses.", "SIZE")


def window_fields(window: Window) -> Fields:
    """Return the outputs that record a window's size in samples and lines."""
    return dict(zip(WINDOW_OUTPUTS, map(float, get_middle_size(window)), strict=True))


@dataclass(kw_only=True)
class WindowedMap(Analysis):
    """A map in a sliding window. A subclass declares `OUTPUTS` and implements `estimate`."""

    NAME = "map"
    name: ClassVar[str]
    window: WindowSize | None = window_setting("3 pulses")

    def __post_init__(self) -> None:
        if self.window is not None:
            self.size = WindowSides.parse(self.window)

    @property
    def outputs(self) -> Mapping[str, Output]:
        return {**self.OUTPUTS, **WINDOW_OUTPUTS}

    @property
    def uses_cell(self) -> bool:
        return self.size.uses_cell

    @property
    def recorded(self) -> dict[str, object]:
        return {"model": self.name, **super().recorded, "window": str(self.size)}

    def run(self, frame: Frame) -> Fields:
        window = self.size.window(frame.envelope)
        return self.estimate(frame.envelope, window) | window_fields(window)

    def estimate(self, frame: Envelope, window: Window) -> Fields:
        """Compute the maps of one frame."""
        raise NotImplementedError
