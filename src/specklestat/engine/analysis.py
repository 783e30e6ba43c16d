"""The declaration of an analysis: its settings, its outputs and how they are drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from specklestat.core.arrays import Row
from specklestat.core.settings import Settings
from specklestat.engine.frame import Frame
from specklestat.engine.registry import Classes
from specklestat.scan.model import DEPTH, LINE
from specklestat.signal.samples import Envelope

Fields = dict[str, Any]  # One frame's arrays and numbers, by the names of the outputs.


@dataclass(frozen=True)
class Scale:
    """The colour scale of a map. A limit that is None follows the data."""

    label: str
    low: float | None = None
    high: float | None = None
    colours: str = "viridis"
    log: bool = False
    ticks: tuple[float, ...] | None = None
    extend: str = "neither"  # The ends at which values may lie beyond the limits.
    nearest: bool = False  # The map holds classes, which must not be interpolated.
    wider: "Scale | None" = None  # The scale for a map that does not fit within the limits.
    is_probability: bool = False  # Such a map is listed apart from the measured ones.


PROBABILITY = Scale("probability", 0, 1, "magma", is_probability=True)
OUTLINE = "#19e65a"  # The usual colour of a region's outline.


@dataclass(frozen=True)
class Output:
    """One variable of a result: its description by the CF conventions, and how it is drawn."""

    long_name: str
    scale: Scale | None = None  # Without a colour scale, it is not drawn as a map.
    units: str = "1"
    dims: tuple[str, ...] = (DEPTH, LINE)  # The dimensions of one frame's value.
    dtype: type = np.float32
    summarised: bool = False  # Whether region tables give its median.
    is_scan: bool = False  # Whether it holds amplitudes or grey levels, and not estimates.
    length: int | None = None  # The length of its one dimension, if the scan lacks that dimension.
    outline: str | None = None  # The colour in which a mask is outlined.
    # Whether this mask is the main result, so that no map is drawn over the scan with it.
    is_main: bool = False
    classes: Classes | None = None
    layer: str | None = None  # The viewer's layer that shows a mask.
    note: str = ""  # What the viewer says of a result that has this variable.
    note_if_empty: str = ""  # What the viewer says if this mask holds nothing.


def scalar_output(long_name: str, units: str = "1") -> Output:
    """Declare an output with one value for each frame."""
    return Output(long_name, units=units, dims=(), dtype=np.float64)


class Pass(NamedTuple):
    """A step that is run on every frame before the analysis. Its result goes in `Frame.notes`."""

    step: Callable[[Frame], object]
    reach: int = 0  # How many frames on each side it needs in `Frame.neighbours`.
    in_order: bool = False  # It remembers earlier frames, so frames must come one at a time.


@dataclass(kw_only=True)
class Analysis(Settings):
    """A function of one frame. The fields of a subclass are its settings."""

    NAME: ClassVar[str]  # Results record it, and a `Subject` lists the outputs under it.
    # Every variable that it can produce, with the main map first.
    OUTPUTS: ClassVar[Mapping[str, Output]] = {}
    in_order: ClassVar[bool] = False  # `run` depends on earlier frames, so none run in parallel.

    @property
    def reach(self) -> int:
        """How many frames on each side `run` needs in `Frame.neighbours`."""
        return 0

    @property
    def pools_slices(self) -> bool:
        """Whether it treats the frames as the slices of one volume."""
        return bool(getattr(self, "volume", False))

    @property
    def outputs(self) -> Mapping[str, Output]:
        """The variables that it gives with these settings."""
        return self.OUTPUTS

    @property
    def uses_cell(self) -> bool:
        """Whether its results depend on the resolution cell, and so must record it."""
        return False

    @property
    def recorded(self) -> dict[str, object]:
        """The settings, in the form in which results record them."""
        return {name: getattr(self, name) for name in self.options()}

    def passes(self) -> Sequence[Pass]:
        """Create the steps that precede `run`.

        Each run over a source calls this again. State that lasts from frame to frame therefore
        belongs in these steps, and not among the settings.
        """
        return ()

    def run(self, frame: Frame) -> Fields:
        """Compute each output for one frame. An `InputError` leaves that frame without a result."""
        raise NotImplementedError

    def region_measures(self, region: Envelope) -> Row:
        """Compute any columns that this analysis adds to a region's row."""
        return {}
