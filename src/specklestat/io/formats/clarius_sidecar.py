"""The .yml sidecars of Clarius. Older ones are not valid YAML, so regular expressions read them."""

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
        """Return the number after a key."""
        found = re.search(rf"(?:^|[{{,\s]){key}:\s*{_NUMBER}", self.text)
        return float(found[1]) if found else None

    def hertz(self, key: str) -> float | None:
        """Return the frequency after a key, in Hz."""
        found = re.search(rf"^{key}:\s*{_NUMBER}\s*([kM]?)Hz", self.text, re.MULTILINE)
        return float(found[1]) * _HERTZ[found[2]] if found else None

    @property
    def size(self) -> tuple[float | None, ...]:
        """The number of lines, of samples per line and of bytes per sample."""
        return tuple(map(self.number, ("number of lines", "samples per line", "sample size")))

    @property
    def delay(self) -> float:
        """The number of samples from the probe's face to the first stored sample."""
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
        """The acquisition settings that the sidecar states."""
        fs, speed = self.hertz("sampling rate"), self.number("vsound")
        return replace(
            self._read_geometry(),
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

    def _read_geometry(self) -> Acquisition:
        """Derive the geometry from the lines' angles or, if they have none, from their elements."""
        radius = self.number("radius") or None
        if len(self.lines) < 2:
            return Acquisition(probe_radius=radius)
        elements, angle = np.ptp(self.lines, axis=0).tolist()
        width = elements * (self.number("pitch") or 0) / 1e3
        if angle:
            if radius is None:  # The lines meet at the probe's centre, or behind it.
                radius = width / (2 * math.tan(math.radians(angle) / 2))
            return Acquisition(geometry="convex", probe_radius=radius, sector_angle=angle)
        pitch = width / (len(self.lines) - 1) or None
        if radius:
            return Acquisition(geometry="convex", probe_radius=radius, pitch=pitch)
        if pitch and not self.lines[:, 1].any():  # Steered lines do not form a rectangle.
            return Acquisition(geometry="linear", pitch=pitch)
        return Acquisition()

    @property
    def line_offset(self) -> float:
        """The distance in lines from the probe's centre to the centre of the captured region."""
        count, span = self.number("elements"), np.ptp(self.lines[:, 0]) if len(self.lines) else 0
        if not (count and span):
            return 0.0
        return float(
            (self.lines[[0, -1], 0].mean() - (count - 1) / 2) * (len(self.lines) - 1) / span
        )

    def place_in(self, view: "Sidecar") -> list[float] | None:
        """Locate this stream in the full B-mode view.

        The result holds the view's rows and columns, our first row and row step in the view, and
        our first column and column step.
        """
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
        """Return the gain in dB as (frame, depth), from each frame's curve or the nominal one."""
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
