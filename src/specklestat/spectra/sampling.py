"""How a scan was sampled, whether a phantom matches it, and its echo without the recorded gain."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, NoDataError
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.geometry import find_numbering
from specklestat.scan.model import DEPTH, FRAME
from specklestat.scan.units import QUANTITIES

GAIN = "gain_db"  # the coordinate in which a scan keeps its recorded time gain
_SHARED_FACTS = ("center_frequency", "demodulation_frequency", "pitch", "probe_radius")
_FOCUS_TOLERANCE = 0.01  # a fraction of the depth, which allows for rounding
_SLABS = 8  # the centre frequency is the median over this many slabs of depth


@dataclass(frozen=True)
class Sampling:
    """How the echoes of a scan were sampled."""

    facts: Acquisition
    shape: tuple[int, int]
    rate: float  # MHz
    spacing: float  # mm
    first_sample: float  # in samples from the probe's face
    gain: Array | None  # dB, by (frame, depth)

    @classmethod
    def of(cls, frames: Frames, name: str = "scan") -> Self:
        """Read the sampling of a scan or a phantom, and refuse one that has no spectrum in MHz."""
        known, geometry, scan = frames.recipe.acquisition, frames.geometry, frames.scan
        require_echo(known, name)
        if scan is None or not known.sampling_rate or not geometry.spacing:
            raise InputError(
                f"The {name}'s sampling rate is unknown, and spectra need it.", "Give `fs=`."
            )
        if known.kind == "iq" and not known.demodulation_frequency:
            raise InputError(
                f"The {name} is IQ, and does not say at which frequency it was demodulated.",
                "Give `demodulation_frequency=`.",
            )
        gain = None
        if GAIN in scan.coords:
            curves = scan[GAIN].transpose(FRAME, DEPTH, missing_dims="ignore").values
            gain = np.broadcast_to(curves, (len(frames), geometry.shape[0]))
        rate = known.sampling_rate / find_numbering(scan, DEPTH)[1] / 1e6
        first = geometry.start / geometry.spacing
        return cls(known, geometry.shape, rate, geometry.spacing, first, gain)

    @property
    def demodulation(self) -> float:
        """The frequency in MHz that the samples hold as zero."""
        return (self.facts.demodulation_frequency or 0) / 1e6 if self.facts.kind == "iq" else 0.0

    @property
    def limits(self) -> tuple[float, float]:
        """The frequencies that the samples can hold, in MHz."""
        return max(self.demodulation - self.rate / 2, 0), self.demodulation + self.rate / 2

    def echo(self, frame: Frame) -> Array:
        """Return a frame's RF or IQ in single precision, as it was before the recorded gain."""
        single = np.complex64 if self.facts.kind == "iq" else np.float32
        echo = frame.values.astype(single, order="C")
        echo[~np.isfinite(echo)] = 0
        if self.facts.kind == "rf":
            echo -= echo.mean(axis=0)
        if self.gain is not None:
            echo *= 10 ** (-self.gain[frame.position, :, None] / 20)
        return echo

    def centre(self, frames: Frames, name: str = "scan") -> float:
        """Return the echo's median frequency in MHz, in the first frame that has any."""
        for frame in frames:
            if (centres := self.centres(self.echo(frame))).size:
                return float(np.median(centres))
        raise NoDataError(f"The {name} has no usable samples: all are zero or missing.")

    def centres(self, echo: Array) -> Array:
        """Return the median frequency in MHz of each slab of a frame that holds any signal."""
        length = max(len(echo) // _SLABS, 1)
        slabs = echo[: length * _SLABS, :: max(echo.shape[1] // 16, 1)]
        slabs = slabs.reshape(-1, length, slabs.shape[1]) * np.hanning(length + 2)[1:-1, None]
        frequencies = fft.fftshift(fft.fftfreq(length, 1 / self.rate)) + self.demodulation
        power = fft.fftshift((np.abs(fft.fft(slabs, axis=1)) ** 2).sum(axis=2), axes=1)
        below = np.cumsum(power * (frequencies > 0), axis=1)
        return frequencies[np.argmax(below > below[:, -1:] / 2, axis=1)][below[:, -1] > 0]

    def require_covered_by(self, phantom: "Sampling") -> None:
        """Refuse a phantom that was scanned with other settings, or not at these depths."""
        if differences := self._differences(phantom):
            raise InputError(
                f"The scan and the phantom differ in {'; '.join(differences)}.",
                "Scan the phantom with the same probe and settings.",
            )
        (top, bottom), (first, last) = self._reach, phantom._reach
        if top < first - 0.5 or bottom > last + 0.5:
            raise InputError(
                f"The phantom reaches from {first * self.spacing:.1f} to {last * self.spacing:.1f} "
                f"mm deep, and the scan from {top * self.spacing:.1f} to "
                f"{bottom * self.spacing:.1f} mm.",
                "Scan the phantom as deep as the scan.",
                "Crop the bottom of the scan.",
            )

    @property
    def knows_start(self) -> bool:
        """Whether the depth of the first sample was stated, or the scan records its crop."""
        return self.facts.start_depth is not None or (self.facts.sample_count or 0) > self.shape[0]

    @property
    def _reach(self) -> tuple[float, float]:
        return self.first_sample, self.first_sample + self.shape[0]

    def _differences(self, phantom: "Sampling") -> list[str]:
        ours, theirs, found = self.facts, phantom.facts, []
        for label, name in (("signal kind", "kind"), ("geometry", "geometry")):
            if getattr(ours, name) != getattr(theirs, name):
                found.append(f"{label} ({getattr(ours, name)} and {getattr(theirs, name)})")
        values = {name: (getattr(ours, name), getattr(theirs, name)) for name in _SHARED_FACTS}
        for name, (own, other) in ({"fs": (self.rate * 1e6, phantom.rate * 1e6)} | values).items():
            if own and other and not math.isclose(own, other, rel_tol=1e-3):
                quantity = QUANTITIES[name]
                found.append(f"{quantity.label} ({quantity.show(own)} and {quantity.show(other)})")
        if not _same_foci(ours.focal_depths, theirs.focal_depths):
            own, other = (", ".join(f"{x:g}" for x in each.focal_depths) for each in (ours, theirs))
            found.append(f"focal depth ({own} mm and {other} mm)")
        if (self.gain is None) != (phantom.gain is None):
            which = "phantom" if self.gain is None else "scan"
            found.append(f"gain curve (only the {which} has one recorded)")
        return found


def _same_foci(own: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Return whether two files state the same transmit foci, or one of them states none."""
    if not (own and other):
        return True
    return len(own) == len(other) and np.allclose(sorted(own), sorted(other), rtol=_FOCUS_TOLERANCE)


def require_echo(known: Acquisition, name: str) -> None:
    """Refuse a scan that has lost its phase."""
    if known.kind in ("envelope", "bmode"):
        what = "an envelope" if known.kind == "envelope" else "a B-mode image"
        raise InputError(
            f"The {name} is {what}, which has lost the echo's frequencies.",
            "Export RF or IQ.",
            "Give `kind=rf` if it is RF after all.",
        )


def echo_frames(
    data: ArrayLike, name: str, mask: ArrayLike | None = None, *, exclude: bool = True
) -> Frames:
    """Return the frames of a scan or a phantom, which must be RF or IQ."""
    require_echo(Acquisition.of(data), name)
    return Frames.of(data, mask, exclude=exclude)
