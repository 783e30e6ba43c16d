"""The sources of a stream: any iterable of frames, a recording that is replayed, or a scanner."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from threading import Condition, Event, Thread
from typing import Any, TypeAlias, TypeVar

import numpy as np
import xarray as xr

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError, NoDataError, shape_text
from specklestat.core.settings import Given, Settings, setting
from specklestat.io.candidates import Candidate, join_complex
from specklestat.io.formats import plus
from specklestat.io.reader import read
from specklestat.live.openigtlink import SCHEME, Address, receive_images
from specklestat.scan.coordinates import compute_frame_times
from specklestat.scan.model import FRAME, count_frames, frame_at, label_axes, to_plain_array

Source: TypeAlias = Iterable[Any] | PathLike
Item = TypeVar("Item")
_SPACING_DIGITS = 4  # The spacing is the length of a rotated vector, so its last digits vary.
_DEPTH_FIELD = "micronsPerPixel"  # Clarius scanners change it with the depth setting.
_MOST_WAITING = 16
_MOST_SAMPLES = 2**24  # In one frame. An analysis needs many times the memory of its message.
_POLL_INTERVAL = 0.1  # In seconds. On Windows, Ctrl-C does not interrupt an endless wait.


@dataclass(kw_only=True)
class LinkSettings(Settings):
    """How frames are taken from a scanner or from a recording."""

    reconnect: float = setting(30.0, "How long to wait for a lost link to return.", "S", float)
    speed: float = setting(
        1.0, "How fast to replay a recording; inf analyses every frame at once.", "TIMES", float
    )
    image_type: str | None = setting(
        None, "PLUS's image type: RF_REAL, RF_IQ_LINE, RF_I_LINE_Q_LINE or BRIGHTNESS.", "TYPE"
    )
    orientation: str | None = setting(
        None, "PLUS's orientation; FM for RF and MF for B-mode if not given.", "LETTERS"
    )

    def __post_init__(self) -> None:
        if not self.speed > 0:
            raise InputError(f"`speed=` must be above 0; got {self.speed}.")
        if not self.reconnect >= 0:
            raise InputError(f"`reconnect=` must be 0 or more seconds; got {self.reconnect}.")
        if self.orientation and not self.image_type:
            raise InputError("`orientation=` has no meaning alone.", "Give `image_type=` too.")


@dataclass
class Arrival:
    """One frame as it came from its source, or the error that came in its place."""

    image: Candidate | xr.DataArray | InputError
    seconds: float = math.nan  # Since the first frame, if the source knows it.
    scanner_time: float = math.nan  # The time stamp of its message.
    depth_setting: str | None = None
    received: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class OpenSource:
    """The frames of a source, and what remains to be done with them."""

    arrivals: Generator[Arrival]
    hints: Given  # The options of `read` that have not been applied yet.
    is_paced: bool  # Frames come at their own rate, so the analysis may have to skip some.


def open_source(source: Source, link: LinkSettings, hints: Given, stop: Event) -> OpenSource:
    """Prepare to take frames from a source. Setting `stop` ends a scanner's stream or a replay."""
    if isinstance(source, str) and source.lower().startswith(SCHEME):
        return OpenSource(_listen(Address.parse(source), link, stop), hints, is_paced=True)
    if isinstance(source, str | os.PathLike):
        scan = read(source, **hints)
        is_paced = math.isfinite(link.speed) and bool(np.isfinite(compute_frame_times(scan)).all())
        return OpenSource(_replay(scan, link.speed if is_paced else None, stop), {}, is_paced)
    use_own_times = not hints.get("frame_rate")  # A rate that the user gave overrides them.
    if isinstance(source, xr.DataArray):
        arrivals = _replay(label_axes(source), None, stop)
        if not use_own_times:
            arrivals = (replace(each, seconds=math.nan) for each in arrivals)
        return OpenSource(arrivals, hints, is_paced=False)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        source = [source]
    if not isinstance(source, Iterable):
        raise InputError(
            f"A stream cannot be made from a {type(source).__name__}.",
            f"Give an iterable of frames, a file, or {SCHEME}HOST:PORT.",
        )
    return OpenSource(_iterate(source, use_own_times=use_own_times), hints, is_paced=False)


def _iterate(frames: Iterable[Any], *, use_own_times: bool) -> Generator[Arrival]:
    """Yield the frames of an iterable. Those of a recording keep their times while these rise."""
    start, latest = None, -math.inf
    for frame in frames:
        image, seconds = _wrap(frame), math.nan
        is_timed = isinstance(image, xr.DataArray) and {FRAME, "time_s"} & set(image.coords)
        if use_own_times and is_timed:
            own_time = float(compute_frame_times(frame)[0])
            start = own_time if start is None else start
            use_own_times, latest = own_time > latest, own_time
            seconds = own_time - start if use_own_times else math.nan
        yield Arrival(image, seconds)


def _wrap(frame: Any) -> Candidate | xr.DataArray | InputError:
    try:
        values = frame if isinstance(frame, xr.DataArray) else to_plain_array(frame)
    except ValueError:
        return NoDataError("The frame is not a rectangular array.")
    if values.dtype.kind not in "biufc":
        return NoDataError("The frame is not an array of numbers.")
    if not values.size or sum(length > 1 for length in values.shape) != 2:
        size = shape_text(values.shape) or "a single value"
        return NoDataError(f"A frame has two axes, but this one is {size}.")
    values = values.squeeze()
    return values if isinstance(values, xr.DataArray) else Candidate("frame", values)


def _replay(scan: xr.DataArray, speed: float | None, stop: Event) -> Generator[Arrival]:
    """Yield a scan's frames, at a multiple of their own rate if `speed` is given."""
    times, start = compute_frame_times(scan), time.monotonic()
    along_frames = [name for name, each in scan.coords.items() if FRAME in each.dims]
    scan = scan.drop_vars(along_frames)
    for position in range(count_frames(scan)):
        elapsed = float(times[position] - times[0])
        if stop.wait(start + elapsed / speed - time.monotonic() if speed else 0):
            return
        try:
            yield Arrival(frame_at(scan, position).compute(), elapsed)
        except InputError as error:
            yield Arrival(error, elapsed)


def _listen(address: Address, link: LinkSettings, stop: Event) -> Generator[Arrival]:
    """Yield a scanner's frames. Times come from our own clock, which a restart does not reset."""
    start = None
    for message in receive_images(address, link.reconnect, stop):
        now = time.monotonic()
        start = start or now
        if isinstance(message, InputError):
            yield Arrival(message, now - start)
            continue
        try:
            image: Candidate | InputError = _interpret(message, link)
        except InputError as error:
            image = NoDataError(f"The message cannot be used: {error.cause}", *error.fixes)
        depth_setting = message.metadata.get(_DEPTH_FIELD)
        yield Arrival(image, now - start, message.timestamp or math.nan, depth_setting, now)


def _interpret(message: Any, link: LinkSettings) -> Candidate:
    """The frame in an image message, whose axes are (slice, row, column[, component])."""
    values = message.image
    if math.prod(values.shape[:3]) > _MOST_SAMPLES:
        raise InputError(
            f"its image of {shape_text(values.shape)} is too large. The limit is "
            f"{_MOST_SAMPLES:,} samples."
        )
    if values.ndim == 4:
        if values.shape[3] != 2:
            raise InputError("it holds a colour image.", "Serve RF, IQ or an envelope.")
        values = join_complex(values[..., 0], values[..., 1])[...]
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    if len(axes) != 2 or not values.size:
        raise InputError(f"it holds an array of {shape_text(values.shape)}, which is not a frame.")
    steps = np.nan_to_num(np.linalg.norm(message.ijk_to_world_matrix[:3, 2::-1], axis=0), nan=1)
    spacings = tuple(float(f"{steps[axis]:.{_SPACING_DIGITS}g}") for axis in axes)
    image = Candidate("frame", values.squeeze(), spacings=spacings)
    if not link.image_type:
        return image
    image_type = link.image_type.upper()
    orientation = link.orientation or ("FM" if image_type.startswith("RF") else "MF")
    [stack] = plus.split_sequence(image, image_type, orientation.upper())
    return replace(stack, values=stack.values[...])


def skip_to_latest(
    items: Generator[Item], is_needed: Callable[[Item], bool], stop: Event
) -> Iterator[Item]:
    """Draw items on a thread of their own, and yield the latest whenever the caller is ready.

    An item that `is_needed` waits for its turn, unless many items are waiting already.
    """
    waiting: deque[Item] = deque()
    ending: list[BaseException | None] = []
    changed = Condition()

    def draw() -> None:
        error = None
        try:
            with closing(items):
                for item in items:
                    with changed:
                        if waiting and (len(waiting) > _MOST_WAITING or not is_needed(waiting[-1])):
                            waiting.pop()
                        waiting.append(item)
                        changed.notify()
        except BaseException as caught:
            error = caught
        with changed:
            ending.append(error)
            changed.notify()

    thread = Thread(target=copy_context().run, args=[draw], name="specklestat source", daemon=True)
    thread.start()
    try:
        while not ending or waiting:
            with changed:
                if not changed.wait_for(lambda: waiting or ending, _POLL_INTERVAL) or not waiting:
                    continue
                item = waiting.popleft()
            yield item
        if ending[0] is not None:
            raise ending[0]
    finally:
        stop.set()
        thread.join()
