"""Video files, and the video streams inside DICOM files, decoded by OpenCV."""

import io
import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import CONVERTED, MAX_FRAMES, Candidate, stack_frames
from specklestat.io.colours import convert_to_grey
from specklestat.io.coordinates import measure_frame_rate
from specklestat.scan.model import DIMS

_CACHED_FRAMES = 32  # Threads ask for frames slightly out of order, and seeking back is slow.
# A video that is shorter than this fraction of its declared duration is truncated.
_LEAST_DURATION = 0.95
_SAME_TIME = 1e-3  # ms
_EXPORT_AGAIN = "Copy or export it again."


def read(path: Path) -> list[Candidate]:
    """Read a video file as B-mode."""
    return [read_video(path)]


def read_video(source: Path | bytes) -> Candidate:
    """Return the frames of a video with their rate. Each is decoded when it is first used."""
    decoder = _Decoder(source)
    shape = decoder.read_frame(0).shape
    frames = stack_frames(decoder.read_frame, (len(decoder.times), *shape), np.dtype(np.uint8))
    rate = decoder.declared_rate
    if np.all(np.diff(decoder.times) > _SAME_TIME):  # AVI files may lack usable time stamps.
        rate = measure_frame_rate(decoder.times / 1e3)
    stated = replace(CONVERTED, frame_rate=rate and round(rate, 4), pixel_aspect=decoder.aspect)
    return Candidate("picture", frames, "bmode", DIMS, stated)


def _import_opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise InputError(
            "reading video needs OpenCV.",
            "Install it with pip install 'opencv-python-headless>=4.11'.",
        ) from None
    return cv2


class _Decoder:
    """Random access to the frames of a video, which is fastest in their natural order.

    Containers only estimate their number of frames, so the stream is run through once to list the
    time stamps. These also verify each seek.
    """

    def __init__(self, source: Path | bytes, times: Array | None = None) -> None:
        self._source, self._cv2, self._lock = source, _import_opencv(), threading.Lock()
        self._cache: OrderedDict[int, Array] = OrderedDict()
        self._capture: Any = None
        self._rewind()
        self.times = self._list_times() if times is None else times  # in ms
        self.declared_rate = self._get("FPS") if self._get("FRAME_COUNT") > 0 else None
        width, height = self._get("SAR_NUM"), self._get("SAR_DEN")
        self.aspect = width / height if min(width, height) > 0 and width != height else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self.times)

    def __del__(self) -> None:
        self._close()

    def read_frame(self, position: int) -> Array:
        """Return one frame as grey levels."""
        with self._lock:
            if position not in self._cache:
                self._decode_up_to(position)
            colours = self._cache[position]
        return convert_to_grey(colours[..., ::-1])  # OpenCV puts blue first.

    def _get(self, name: str) -> float:
        return self._capture.get(getattr(self._cv2, f"CAP_PROP_{name}"))

    def _close(self) -> None:
        """Release OpenCV's reader, which must happen before the stream is closed."""
        if getattr(self, "_capture", None) is not None:
            self._capture.release()
            self._stream.close()

    def _rewind(self) -> None:
        self._close()
        # OpenCV gets an open stream, because it cannot open every file name on Windows.
        source = self._source
        self._stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        self._capture, self._next = (
            self._cv2.VideoCapture(self._stream, self._cv2.CAP_FFMPEG, []),
            0,
        )

    def _list_times(self) -> Array:
        times: list[float] = []
        while self._capture.grab():
            times.append(self._get("POS_MSEC"))
            if len(times) > MAX_FRAMES:
                raise InputError(f"it exceeds the limit of {MAX_FRAMES:,} frames.")
        if not times:
            raise InputError(
                "its video is truncated or corrupt, or has a codec that is not supported.",
                _EXPORT_AGAIN,
                "Convert it to H.264.",
            )
        # A recorder that drops frames still counts them, so the duration is compared as well.
        span = max(len(times), 1 + (max(times) - times[0]) * self._get("FPS") / 1e3)
        if span + 1 < _LEAST_DURATION * (declared := self._get("FRAME_COUNT")):
            raise InputError(
                f"its video is truncated, after {len(times)} of {declared:.0f} frames.",
                _EXPORT_AGAIN,
            )
        self._rewind()
        return np.array(times)

    def _decode_up_to(self, position: int) -> None:
        if position < self._next:
            self._seek_before(position)
        while self._next <= position:
            if not self._capture.grab():
                raise InputError(f"its frame {self._next} cannot be decoded.", _EXPORT_AGAIN)
            if position - self._next < _CACHED_FRAMES // 2:
                self._cache.pop(self._next, None)
                self._cache[self._next] = self._capture.retrieve()[1]
            self._next += 1
        while len(self._cache) > _CACHED_FRAMES:
            self._cache.popitem(last=False)

    def _seek_before(self, position: int) -> None:
        """Seek to a little before a frame. If the time stamp there is wrong, start from the top."""
        target = position - _CACHED_FRAMES // 2
        if target > 0 and np.all(np.diff(self.times) > _SAME_TIME):
            self._capture.set(self._cv2.CAP_PROP_POS_FRAMES, target)
            if (
                self._capture.grab()
                and abs(self._get("POS_MSEC") - self.times[target]) < _SAME_TIME
            ):
                self._next = target + 1
                return
        self._rewind()
