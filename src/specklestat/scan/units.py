"""The physical quantities that describe an acquisition, and the parsing of their units."""

import math
import re
from dataclasses import dataclass

from specklestat.core.errors import InputError

_LENGTH = {"um": 1e-3, "\u00b5m": 1e-3, "\u03bcm": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
_FREQUENCY = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_UNITS = {
    "mm": _LENGTH,
    "Hz": _FREQUENCY,
    "m/s": {"m/s": 1.0, "mm/us": 1e3},
    "deg": {"deg": 1.0, "degrees": 1.0, "\u00b0": 1.0, "rad": math.degrees(1)},
    "frames/s": {"hz": 1.0, "fps": 1.0, "frames/s": 1.0},
    "dB": {"db": 1.0},
    "grey levels": {},
}
_WRITTEN = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)\s*")


def to_hertz(frequency: float) -> float:
    """Convert a frequency without a unit to Hz. A number up to 1000 is taken to be in MHz."""
    return frequency * 1e6 if frequency <= 1000 else frequency


@dataclass(frozen=True)
class Quantity:
    """A physical quantity and its plausible range. A value outside it has the wrong unit."""

    label: str
    unit: str
    least: float
    most: float
    help: str
    least_positive: float = 0.0  # for quantities that may be 0, but not slightly above it

    def parse(self, name: str, value: float | str) -> float:
        """Convert a number, or text such as '40 MHz', to this quantity's unit."""
        units = _UNITS[self.unit]
        written = _WRITTEN.fullmatch(str(value).lower())
        if not written or (written[2] and written[2] not in units):
            raise InputError(
                f"`{name}=` must be a number with a decimal point, in {self.unit} or followed "
                f"by a unit; got {value!r}."
            )
        number = float(written[1]) * units.get(written[2], 1.0)
        if self.unit == "Hz" and not written[2]:
            number = to_hertz(number)
        if not self.allows(number):
            raise InputError(
                f"A {self.label} of {value} is implausible: it was taken as {self.show(number)}.",
                f"Check `{name}=` and write its unit.",
            )
        return number

    def allows(self, value: float) -> bool:
        """Return whether the value is plausible."""
        return self.least <= value <= self.most and not 0 < value < self.least_positive

    def show(self, value: float) -> str:
        """Format the value with its unit."""
        return f"{value / 1e6:.5g} MHz" if self.unit == "Hz" else f"{value:.5g} {self.unit}"


QUANTITIES = {
    "fs": Quantity("sampling rate", "Hz", 2e5, 1e10, "Sampling rate, such as 40MHz."),
    "center_frequency": Quantity(
        "centre frequency", "Hz", 1e5, 1e9, "The probe's frequency, such as 5MHz."
    ),
    "demodulation_frequency": Quantity(
        "demodulation frequency",
        "Hz",
        1e5,
        1e9,
        "The frequency that was shifted to zero in IQ data.",
    ),
    "sound_speed": Quantity("sound speed", "m/s", 300, 7000, "Sound speed; 1540 if unknown."),
    "sample_spacing": Quantity(
        "sample spacing", "mm", 5e-4, 5, "Distance between samples in depth."
    ),
    "pitch": Quantity("line pitch", "mm", 3e-3, 10, "Distance between lines."),
    "probe_radius": Quantity(
        "probe radius",
        "mm",
        0,
        1000,
        "Radius of a convex probe; 0 for a phased array.",
        least_positive=0.2,
    ),
    "sector_angle": Quantity(
        "sector angle", "deg", 4, 360, "Angle from the first line to the last."
    ),
    "start_depth": Quantity("start depth", "mm", -100, 500, "Depth of the first sample."),
    "pulse_length": Quantity("pulse length", "mm", 5e-3, 30, "Pulse length; measured if unknown."),
    "frame_spacing": Quantity("frame spacing", "mm", 1e-3, 50, "Distance between slices."),
    "dynamic_range": Quantity(
        "dynamic range",
        "dB",
        10,
        200,
        "The scanner's dynamic range, if it is known. B-mode results are then approximate.",
    ),
    "white_level": Quantity(
        "white level",
        "grey levels",
        1,
        2**32,
        "The value of white in an image of more than 8 bits, such as 4095.",
    ),
    "frame_rate": Quantity("frame rate", "frames/s", 1e-3, 1e5, "Frames per second."),
}
