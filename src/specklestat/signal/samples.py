"""One frame's envelope as the kernels need it: float32, near unit scale, with its geometry."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from specklestat.core.arrays import Array, Box
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, NoDataError
from specklestat.core.kernels.compilation import INFINITY_BITS, contiguous, i32, kernel
from specklestat.scan.geometry import Geometry
from specklestat.signal.cell import CELLS_PER_PULSE_LENGTH, Cell, measure_cell, take_log_amplitude
from specklestat.signal.clipping import is_clipped_by_row, restore_envelope
from specklestat.signal.validity import find_padding, may_be_padded

# With a peak in this range, the fourth power of a sample 100 dB below it is still a normal float32.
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
    # the mean noise intensity at each row, or 0 where it was not measured
    noise: Array | None = None
    corrections: tuple[str, ...] = ()  # "clipping" and "quantisation", if they were corrected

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
        """Validate an envelope and, if `clean`, correct its padding and clipping in a copy."""
        geometry = geometry or Geometry((values.shape[0], values.shape[1]))
        known = cell and Cell.uniform(cell, len(values))
        return cls(*_normalise(values, clean), geometry, known, pulse_length)

    @property
    def shape(self) -> tuple[int, int]:
        """The frame's size, as (samples, lines)."""
        return self.geometry.shape

    @property
    def source(self) -> Array:
        """The amplitude shaped (row, 1, column), as the window sums need it."""
        return self.amplitude[:, None]

    @property
    def usable(self) -> Array:
        """A mask of the samples that are not missing."""
        return (self.amplitude > 0) & (self.amplitude < np.inf)

    @lazy
    def logs(self) -> Array:
        """The logarithm of the amplitude, NaN where it is missing."""
        return take_log_amplitude(self.amplitude)

    @lazy
    def cell(self) -> Cell:
        """The resolution cell, measured unless it was stated."""
        # `self.logs` is not used, because it would stay in memory and a window map does not need
        # it.
        return self.known_cell or measure_cell(take_log_amplitude(self.amplitude), self.noise)

    @lazy
    def derived(self) -> dict[type, Any]:
        """A cache of intermediate results computed from these samples, by their type."""
        return {}

    def within(self, keep: Array) -> "Envelope":
        """Return the frame with every sample outside `keep` marked as missing."""
        return replace(self, amplitude=np.where(keep, self.amplitude, np.float32(0)))

    def region(self, inside: Array) -> "Envelope":
        """Return a region of the frame, keeping the cell that was measured on the whole frame."""
        return replace(self.within(inside), known_cell=self.cell)

    def cropped(self, box: Box) -> "Envelope":
        """Crop the frame to a box, keeping the cell that was measured on the whole frame."""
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
        """Convert a map of amplitude ** `power` to the scan's units, in float64 if necessary."""
        if self.scale == 1:
            return values
        factor = self.scale**power
        return values * (np.float32(factor) if 1e-15 < factor < 1e15 else np.float64(factor))


def _normalise(values: Array, clean: bool) -> tuple[Array, float]:
    if values.dtype.kind == "c":
        raise InputError(
            "An envelope is real, but these values are complex.",
            "Use sst.envelope.",
        )
    scale = 1.0
    if values.dtype.kind == "f" and values.dtype.itemsize > 4:
        scale = _choose_scale(float(values.max(initial=0.0, where=np.isfinite(values))))
        values = values / scale if scale != 1 else values
    amplitude = contiguous(values)
    least, peak, rows_at_peak = _find_extremes(amplitude)
    if least < 0:
        raise InputError(
            "An envelope is never negative, but these values are.",
            "Take sst.envelope first if they are RF.",
            "Convert them to linear amplitudes if they are decibels.",
        )
    if clean and peak and (rows_at_peak > 2 or is_clipped_by_row(amplitude)):
        amplitude = restore_envelope(amplitude, peak)
    if clean and may_be_padded(amplitude):
        amplitude = np.where(find_padding(amplitude), np.float32(np.nan), amplitude)
        peak = _find_extremes(amplitude)[1]
    if peak == 0:
        raise NoDataError(
            "The frame has no usable samples: all are zero, missing, padding or saturated."
        )
    if (further := _choose_scale(peak)) != 1:
        amplitude = (amplitude.astype(float) / further).astype(np.float32)
    return amplitude, scale * further


def _choose_scale(peak: float) -> float:
    """Return a power of two that brings the peak into range. Dividing by it is exact."""
    safe = peak == 0 or _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]
    return 1.0 if safe else 2.0 ** (math.frexp(peak)[1] - 8)


def _find_extremes(amplitude: Array) -> tuple[float, float, int]:
    """Return a lower value, the maximum, and the number of rows that reach the maximum.

    Missing samples count as zero. The lower value is negative if any sample is.
    """
    *extremes, rows_at_peak = _find_extreme_bits(amplitude.view(np.int32))
    least, peak = np.array(extremes, np.int32).view(np.float32).tolist()
    return least, peak, rows_at_peak


@kernel
def _find_extreme_bits(bits: Array) -> tuple[int, int, int]:
    """Compare the floats' bits as integers, which have the same order and can be vectorised."""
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


def count_pulse_samples(frame: Envelope) -> float:
    """Return the pulse length in samples, as stated or as the axial resolution implies."""
    if frame.pulse_length is None:
        return CELLS_PER_PULSE_LENGTH * frame.cell.size[0]
    if frame.geometry.spacing is None:
        raise InputError(
            "`pulse_length=` is in mm, so it needs the sampling rate.",
            "Give `fs=`.",
        )
    return frame.pulse_length / frame.geometry.spacing
