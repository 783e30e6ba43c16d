"""What the maps in one sliding window share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from specklestat.core.kernels.sums import Window, middle_size
from specklestat.core.settings import setting
from specklestat.engine.analysis import Analysis, Fields, Output, number
from specklestat.engine.frame import Frame
from specklestat.maps.sizes import Size, WindowSize
from specklestat.signal.samples import Envelope

WINDOW_OUTPUTS = {
    "window_samples": number("window along the beam, in samples"),
    "window_lines": number("window across the beam at mid depth, in lines"),
}


def window_setting(default: str | None) -> Any:
    """Declare the field `window` of a map's settings."""
    return setting(default, "The window's size, such as 33x9, 5mm, 8cells or 3pulses.", "SIZE")


def window_fields(window: Window) -> Fields:
    """Return the outputs that record a window's size in samples and lines."""
    return dict(zip(WINDOW_OUTPUTS, map(float, middle_size(window)), strict=True))


@dataclass(kw_only=True)
class WindowedMap(Analysis):
    """A map in a sliding window. A subclass declares `OUTPUTS` and implements `estimate`."""

    NAME = "map"
    name: ClassVar[str]
    window: WindowSize | None = window_setting("3 pulses")

    def __post_init__(self) -> None:
        if self.window is not None:
            self.size = Size.parse(self.window)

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
