"""One envelope frame as the kernels take it: float32, near unit scale, with its geometry."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specklestat.core.arrays import Array, Box
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.compiling import INFINITY_BITS, contiguous, i32, kernel
from specklestat.scan.geometry import Geometry
from specklestat.signal.cell import CELLS_PER_PULSE_LENGTH, Cell, log_amplitude, measure_cell
from specklestat.signal.clipping import clipped_by_row, restored_envelope
from specklestat.signal.usable import may_be_padded, padding

# Peaks for which the fourth power of a sample 100 dB down is still a normal float32.
_SAFE_PEAKS = (2.0**-8, 2.0**16)


@dataclass
class Envelope:
    """An envelope divided by `scale`. Zero, NaN and infinity mark missing samples."""

    amplitude: Array
    scale: float
    geometry: Geometry
    known_cell: Cell | None = None
    pulse_length: float | None = None  # mm
    no_echo: Array | None = None  # the samples that were left out for holding no echo
    noise: Array | None = None  # the noise's intensity at each row, 0 where none shows

    @classmethod
    def of(
        cls,
        values: Array,
        geometry: Geometry | None = None,
        cell: tuple[float, float] | None = None,
        pulse_length: float | None = None,
        *,
        clean: bool = True,
    ) -> "Envelope":
        """Check an envelope, and `clean` it of padding and clipping. It is never written to."""
        geometry = geometry or Geometry((values.shape[0], values.shape[1]))
        known = cell and Cell.uniform(cell, len(values))
        return cls(*_normalised(values, clean), geometry, known, pulse_length)

    @property
    def shape(self) -> tuple[int, int]:
        """(samples, lines)."""
        return self.geometry.shape

    @property
    def source(self) -> Array:
        """The amplitude as the one plane of a source for local sums."""
        return self.amplitude[:, None]

    @property
    def usable(self) -> Array:
        """True where there is a sample."""
        return (self.amplitude > 0) & (self.amplitude < np.inf)

    @lazy
    def logs(self) -> Array:
        """The logarithm of the amplitude, NaN where it is missing."""
        return log_amplitude(self.amplitude)

    @lazy
    def cell(self) -> Cell:
        """The resolution cell, measured unless it was stated."""
        # Not `self.logs`, which would stay in memory: a window map has no further use for them.
        return self.known_cell or measure_cell(log_amplitude(self.amplitude), self.noise)

    @lazy
    def derived(self) -> dict[type, Any]:
        """What later steps have made of these samples, by its type, so that they make it once."""
        return {}

    def within(self, keep: Array) -> "Envelope":
        """The frame with everything outside `keep` missing."""
        return replace(self, amplitude=np.where(keep, self.amplitude, np.float32(0)))

    def region(self, inside: Array) -> "Envelope":
        """Part of the frame, with the cell that was measured on the whole."""
        return replace(self.within(inside), known_cell=self.cell)

    def cropped(self, box: Box) -> "Envelope":
        """A box of the frame, with the cell that was measured on the whole."""
        amplitude, rows, whole = contiguous(self.amplitude[box]), box[0], self.geometry
        geometry = replace(
            whole,
            shape=(len(amplitude), amplitude.shape[1]),
            start=float(whole.depths(rows.start or 0)),
            first_line=whole.first_line + (box[1].start or 0),
            wraps=whole.wraps and amplitude.shape[1] == whole.shape[1],
        )
        cell = self.cell.in_rows(rows)
        noise = None if self.noise is None else self.noise[rows]
        return Envelope(amplitude, self.scale, geometry, cell, self.pulse_length, noise=noise)

    def rescaled(self, values: Array, power: int) -> Array:
        """A map of amplitude ** `power` in the scan's units; float64 if float32 is too small."""
        if self.scale == 1:
            return values
        factor = self.scale**power
        return values * (np.float32(factor) if 1e-15 < factor < 1e15 else np.float64(factor))


def _normalised(values: Array, clean: bool) -> tuple[Array, float]:
    if values.dtype.kind == "c":
        raise InputError("An envelope is real, but these values are complex. Use sst.envelope.")
    scale = 1.0
    if values.dtype.kind == "f" and values.dtype.itemsize > 4:
        scale = _scale_for(float(values.max(initial=0.0, where=np.isfinite(values))))
        values = values / scale if scale != 1 else values
    amplitude = contiguous(values)
    least, peak, rows_at_peak = _survey(amplitude)
    if least < 0:
        raise InputError(
            "An envelope is never negative, but these values are. For RF, take sst.envelope "
            "first; values in decibels cannot be used."
        )
    if clean and peak and (rows_at_peak > 2 or clipped_by_row(amplitude)):
        amplitude = restored_envelope(amplitude, peak)
    if clean and may_be_padded(amplitude):
        amplitude = np.where(padding(amplitude), np.float32(np.nan), amplitude)
        peak = _survey(amplitude)[1]
    if peak == 0:
        raise NoDataError(
            "The frame has no usable samples: all are zero, missing, padding or saturated."
        )
    if (further := _scale_for(peak)) != 1:
        amplitude = (amplitude.astype(float) / further).astype(np.float32)
    return amplitude, scale * further


def _scale_for(peak: float) -> float:
    """A power of two, so that dividing by it rounds nothing."""
    safe = peak == 0 or _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]
    return 1.0 if safe else 2.0 ** (math.frexp(peak)[1] - 8)


def _survey(amplitude: Array) -> tuple[float, float, int]:
    """A least value, the greatest, and how many rows reach that. Missing samples count as zero.

    If any value is negative, so is the least.
    """
    *extremes, rows_at_peak = _survey_bits(amplitude.view(np.int32))
    least, peak = np.array(extremes, np.int32).view(np.float32).tolist()
    return least, peak, rows_at_peak


@kernel
def _survey_bits(bits: Array) -> tuple[int, int, int]:
    """Positive floats order as their bits do, and integer extremes vectorise."""
    least, peak, rows_at_peak = i32(INFINITY_BITS), i32(0), 0
    for row in range(len(bits)):
        most = i32(0)
        for j in range(bits.shape[1]):
            size = i32(bits[row, j] & 0x7FFFFFFF)
            counted = bits[row, j] if (size < INFINITY_BITS) & (size > 0) else i32(0)
            most, least = max(most, counted), min(least, counted)
        rows_at_peak = 1 if most > peak else rows_at_peak + (most == peak)
        peak = max(peak, most)
    return least, peak, rows_at_peak


def pulse_samples(frame: Envelope) -> float:
    """The pulse length in samples: as stated, or from the axial cell."""
    if frame.pulse_length is None:
        return CELLS_PER_PULSE_LENGTH * frame.cell.size[0]
    if frame.geometry.spacing is None:
        raise InputError("`pulse_length=` is in mm, so it needs the sampling rate. Give `fs=`.")
    return frame.pulse_length / frame.geometry.spacing
