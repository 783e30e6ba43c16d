"""What a Clarius .yml says. Older ones are not valid YAML, so they are read by pattern."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.acquisition import Acquisition, sample_spacing

_NUMBER = r"([-+]?[\d.]+(?:e[-+]?\d+)?)"
_GAIN = re.compile(rf"{_NUMBER}\s*mm,\s*{_NUMBER}\s*dB")
_HERTZ = {"": 1.0, "k": 1e3, "M": 1e6}


@dataclass(frozen=True)
class Sidecar:
    """The description of one stream."""

    text: str

    def number(self, key: str) -> float | None:
        """The number after a key."""
        found = re.search(rf"(?:^|[{{,\s]){key}:\s*{_NUMBER}", self.text)
        return float(found[1]) if found else None

    def hertz(self, key: str) -> float | None:
        """A frequency."""
        found = re.search(rf"^{key}:\s*{_NUMBER}\s*([kM]?)Hz", self.text, re.MULTILINE)
        return float(found[1]) * _HERTZ[found[2]] if found else None

    @property
    def size(self) -> tuple[float | None, ...]:
        """Lines, samples in a line, and bytes in a sample."""
        return tuple(map(self.number, ("number of lines", "samples per line", "sample size")))

    @property
    def delay(self) -> float:
        """Samples from the probe's face to the first that was kept."""
        return self.number("delay samples") or 0

    @cached_property
    def lines(self) -> Array:
        """Each line's receiving element and its angle in degrees."""
        found = re.findall(rf"rx element:\s*{_NUMBER}.*?angle:\s*{_NUMBER}", self.text)
        return np.array(found, float).reshape(-1, 2)

    @property
    def is_ensemble(self) -> bool:
        """Whether each line is fired several times, as for colour Doppler."""
        distinct = len(np.unique(self.lines, axis=0))
        return distinct > 0 and len(self.lines) >= 2 * distinct

    @property
    def is_pulsed_doppler(self) -> bool:
        """Whether the stream is the one gate of a Doppler spectrum."""
        return bool(re.search(r"^type:.*\bPW", self.text, re.MULTILINE))

    @property
    def stated(self) -> Acquisition:
        """The acquisition."""
        fs, speed = self.hertz("sampling rate"), self.number("vsound")
        return replace(
            self._geometry(),
            fs=fs,
            sound_speed=speed,
            frame_rate=self.hertz("frame rate"),
            center_frequency=self.hertz("transmit frequency"),
            start_depth=fs and self.delay * sample_spacing(fs, speed),
            line_offset=self.line_offset,
            focal_depths=self.focal_depths,
        )

    @property
    def focal_depths(self) -> tuple[float, ...]:
        """The transmit foci in mm. Newer files also list each focal zone."""
        zones = re.findall(rf"^\s*- depth:\s*{_NUMBER}", self.text, re.MULTILINE)
        depths = zones if len(zones) > 1 else [self.number("focal depth") or next(iter(zones), 0)]
        return tuple(float(depth) for depth in depths if depth)

    def _geometry(self) -> Acquisition:
        """By the angles of the lines or, if they have none, by their elements."""
        radius = self.number("radius") or None
        if len(self.lines) < 2:
            return Acquisition(probe_radius=radius)
        elements, angle = np.ptp(self.lines, axis=0).tolist()
        width = elements * (self.number("pitch") or 0) / 1e3
        if angle:
            if radius is None:  # the lines meet in the probe's middle, or behind it
                radius = width / (2 * math.tan(math.radians(angle) / 2))
            return Acquisition(geometry="convex", probe_radius=radius, sector_angle=angle)
        pitch = width / (len(self.lines) - 1) or None
        if radius:
            return Acquisition(geometry="convex", probe_radius=radius, pitch=pitch)
        if pitch and not self.lines[:, 1].any():  # steered lines form no rectangle
            return Acquisition(geometry="linear", pitch=pitch)
        return Acquisition()

    @property
    def line_offset(self) -> float:
        """Lines from the probe's middle to the middle of these, which may be a small box."""
        count, span = self.number("elements"), np.ptp(self.lines[:, 0]) if len(self.lines) else 0
        if not (count and span):
            return 0.0
        return float(
            (self.lines[[0, -1], 0].mean() - (count - 1) / 2) * (len(self.lines) - 1) / span
        )

    def place_in(self, view: "Sidecar") -> list[float] | None:
        """A view's rows and columns, then our first row and row step in it; likewise columns."""
        ours, theirs = self.hertz("sampling rate"), view.hertz("sampling rate")
        if not ours or not theirs or min(len(self.lines), len(view.lines)) < 2:
            return None
        elements = view.lines[:, 0]
        if not np.ptp(elements):
            return None
        row_step = theirs / ours
        first_row = self.delay * row_step - view.delay
        left, right = (
            (self.lines[[0, -1], 0] - elements[0]) / np.ptp(elements) * (len(elements) - 1)
        )
        column_step = (right - left) / (len(self.lines) - 1)
        return [view.size[1] or 0, len(elements), first_row, row_step, left, column_step]

    def gains(self, depths: Array, times: Array, curves: str) -> Array | None:
        """The gain in dB by (frame, depth): each frame's own in `curves`, or the nominal one."""
        nominal = re.search(r"^tgc:.*?(?=^\w|\Z)", self.text, re.MULTILINE | re.DOTALL)
        parts = re.split(r"timestamp\w*:\s*(\d+)", curves)[1:]
        by_time = {
            int(time): _GAIN.findall(rest)
            for time, rest in zip(parts[::2], parts[1::2], strict=True)
        }
        usual = _GAIN.findall(nominal[0]) if nominal else []
        points = [np.array(by_time.get(int(time)) or usual, float) for time in times]
        if not all(map(len, points)):
            return None
        return np.array([np.interp(depths, *each.T) for each in points], np.float32)
