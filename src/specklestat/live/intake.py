"""From the arrivals of a source to frames that can be analysed, and their recording."""

import math
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from specklestat.changes.comparison import read_frames
from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError, shape_text
from specklestat.core.settings import Given, parse_names
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.axis_order import Axes, Layout
from specklestat.io.candidates import Candidate
from specklestat.io.formats.live_recording import FrameWriter
from specklestat.io.reader import describe_array
from specklestat.live.sources import Arrival
from specklestat.scan.acquisition import GIVEN, Acquisition
from specklestat.scan.model import FRAME, as_scan, label_axes

ONLY_FOR_FILES = ("variable", "shape", "dtype", "frames")
RECORDING_ENDING = ".frames"


@dataclass(frozen=True, eq=False)
class FrameFormat:
    """What the frames of a stream share, until their size or the scanner's depth changes."""

    frames: Frames  # The first such frame, which holds the geometry and the facts.
    layout: Layout | None  # The axes of a frame that has no names for them.
    signature: tuple[object, ...]
    # All that the messages say about the depth. A scale that the user gave does not override it.
    depth_setting: tuple[object, ...] = ()

    @property
    def scan(self) -> xr.DataArray:
        """The first frame, as a scan."""
        assert self.frames.scan is not None
        return self.frames.scan


@dataclass(frozen=True)
class Delivery:
    """How a frame reached the analysis. It is kept in `Frame.notes`."""

    format: FrameFormat
    arrival: Arrival
    time: float


class Intake:
    """Describes the first frame as `read` would, and again whenever the frames change."""

    def __init__(self, hints: Given, preparation: Given) -> None:
        self.facts = {name: value for name, value in hints.items() if value is not None}
        if unusable := [name for name in ONLY_FOR_FILES if name in self.facts]:
            raise InputError(f"`{unusable[0]}=` applies only to a file.", "Leave it out.")
        self.axes = list_frame_axes(self.facts.pop("axes", None))
        self.frame_rate = Acquisition().with_facts(self.facts, GIVEN).frame_rate
        self.preparation = preparation
        self.format: FrameFormat | None = None

    def admit_all(self, arrivals: Generator[Arrival]) -> Generator[Frame]:
        """Yield a frame for each arrival. One that cannot be used carries its `fault`."""
        with closing(arrivals):
            for number, arrival in enumerate(arrivals):
                yield self._admit(arrival, number)

    def _admit(self, arrival: Arrival, number: int) -> Frame:
        fault = None
        try:
            format, values = self._convert(arrival)
        except InputError as error:
            fault = error.with_traceback(None)
            format = self.format or self._make_placeholder(arrival)
            values = format.frames[0].values
        seconds = arrival.seconds
        if math.isnan(seconds):
            seconds = number / (self.frame_rate or format.frames.facts.frame_rate or math.nan)
        frame = Frame(values, format.frames.recipe, number=number, fault=fault)
        frame.notes[Delivery] = Delivery(format, arrival, seconds)
        return frame

    def _convert(self, arrival: Arrival) -> tuple[FrameFormat, Array]:
        image = arrival.image
        if isinstance(image, InputError):
            raise image
        signature = (*_identify(image), arrival.depth_setting)
        if self.format is None or signature != self.format.signature:
            if _is_blank(np.asarray(image.values)):  # It would mislead every guess that follows.
                raise NoDataError("The frame has no usable samples, because it is blank.")
            spacings = image.spacings if isinstance(image, Candidate) else None
            depth_setting = arrival.depth_setting, spacings
            self.format = FrameFormat(*self._describe(image), signature, depth_setting)
        layout = self.format.layout
        if isinstance(image, Candidate):
            assert layout is not None
            values = layout.whole(image.values)
        else:
            values = label_axes(image).values
        if values.dtype.kind == "c" and self.format.scan.dtype.kind != "c":
            values = values.real
        # The copy is needed because a source may fill the same buffer again.
        return self.format, np.array(values, values.dtype.newbyteorder("="), order="C")

    def _describe(self, image: Candidate | xr.DataArray) -> tuple[Frames, Layout | None]:
        if isinstance(image, xr.DataArray):
            scan, layout = as_scan(image.drop_vars(FRAME, errors="ignore"), **self.facts), None
        elif self.facts.get("kind") == "iq" and image.values.dtype.kind != "c":
            raise InputError(
                "IQ samples are complex, but these are real.",
                "Say how PLUS interleaves I and Q, with `image_type=`.",
                "Check `kind=`.",
            )
        else:
            scan, layout = describe_array(image, None if image.axes else self.axes, self.facts)
        return read_frames(scan.copy(), **self.preparation), layout

    def _make_placeholder(self, arrival: Arrival) -> FrameFormat:
        """A grid for the empty results of faulty frames that precede the first good one."""
        shape = (1, 1)
        if not isinstance(arrival.image, InputError):
            rows, columns = arrival.image.values.shape[-2:]
            shape = (columns, rows) if self.axes and "line" in self.axes[0] else (rows, columns)
        scan = as_scan(np.zeros(shape, np.float32), kind="envelope")
        return FrameFormat(Frames.of(scan, exclude=self.preparation.get("exclude")), None, ())


def list_frame_axes(axes: Axes | None) -> list[str] | None:
    """The axes of one frame, from a hint that may also name the axis of the frames."""
    return [name for name in parse_names(axes) if name.lower().rstrip("s") != FRAME] or None


def _identify(image: Candidate | xr.DataArray) -> tuple[object, ...]:
    """All that must stay the same for one description to hold."""
    if isinstance(image, Candidate):
        return image.values.shape, image.values.dtype, image.kind, image.spacings
    known = replace(Acquisition.of(image), log_contrast=None, sources={}, file=None)
    return image.shape, image.dtype, image.dims, known


def _is_blank(values: Array) -> bool:
    finite = values[np.isfinite(values)]
    return not np.any(finite != finite[:1])


def describe_format_change(old: FrameFormat, new: FrameFormat) -> str:
    """Say how the frames have changed."""
    sizes = [shape_text(each.frames.geometry.shape) for each in (old, new)]
    what = "The depth, the scale or the type of the frames has changed."
    if sizes[0] != sizes[1]:
        what = f"The size of the frames has changed from {sizes[0]} to {sizes[1]}."
    return f"{what} Check that any scale that you gave still holds."


def check_recording_path(path: Path) -> None:
    """Refuse a name that `read` would not recognise, or one that is taken."""
    if path.suffix != RECORDING_ENDING:
        raise InputError(f"The name of a recording must end in {RECORDING_ENDING}; got {path}.")
    parts = (path.with_stem(f"{path.stem}-2"), path)
    if existing := [each for each in parts if each.exists()]:
        raise InputError(
            f"{existing[-1]} exists, and a recording is never replaced.", "Choose another name."
        )


def record_frames(frames: Iterable[Frame], path: Path) -> Generator[Frame]:
    """Write each frame before it is passed on. Each change of format starts a numbered file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, format, part = None, None, 0
    with ExitStack() as files:
        for frame in frames:
            delivery: Delivery = frame.notes[Delivery]
            if frame.fault is None:
                if writer is None or delivery.format is not format:
                    files.close()
                    format, part = delivery.format, part + 1
                    name = path if part == 1 else path.with_stem(f"{path.stem}-{part}")
                    writer = FrameWriter(name, frame.values, frame.recipe.acquisition)
                    files.callback(writer.close)
                writer.append(delivery.time, frame.values)
            yield frame
