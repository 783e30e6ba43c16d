"""RF of a focused beam in tissue whose loss and scattering depend on frequency."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from specklestat.core.arrays import Array
from specklestat.scan.acquisition import sample_spacing
from specklestat.signal.cell import FWHM

_SLAB_PERIODS = 4  # a slab is thin enough for one filter to serve all of it
_RINGING_PERIODS = 10  # room for the pulse on each side of a slab


@dataclass(frozen=True, kw_only=True)
class Beam:
    """A Gaussian pulse in a Gaussian beam with one focus."""

    fs: float  # Hz
    frequency: float  # Hz
    bandwidth: float = 0.6  # at -6 dB, over the frequency
    focus: float = 60.0  # mm
    focal_zone: float = 35.0  # mm from the focus to where the beam has twice the area
    width: float = 2.0  # lines at half maximum, at the focus and the centre frequency

    def response(self, depth: float, relative: Array, across: Array) -> Array:
        """Amplitude at a depth, by frequency over the centre's and by cycles a line."""
        pulse = np.exp(-0.5 * ((relative - 1) * FWHM / self.bandwidth) ** 2)
        spread = np.hypot(1 / relative, (depth - self.focus) / self.focal_zone)
        return pulse * np.exp(-2 * (np.pi * across * spread * self.width / FWHM) ** 2)


def pulse_echo(scatterers: Array, attenuation: Array, exponent: Array, beam: Beam) -> Array:
    """The RF that a field of scatterers returns, without noise or time gain.

    All are (depth, line). `scatterers` are amplitudes at the beam's frequency, whose power
    follows frequency to the `exponent`. `attenuation` is in dB/cm/MHz, one way. Each thin slab
    is filtered by the loss above it and by the beam at its depth, and the echoes are added up.
    """
    rows, lines = scatterers.shape
    spacing, period = sample_spacing(beam.fs, None), beam.fs / beam.frequency
    slab, margin = round(_SLAB_PERIODS * period), round(_RINGING_PERIODS * period)
    length = fft.next_fast_len(slab + 2 * margin, real=True)
    relative = np.maximum(fft.rfftfreq(length) * period, 0.05)[:, None]
    loss = 2 * np.cumsum(attenuation, axis=0) * spacing / 10 * beam.frequency / 1e6  # dB
    weakened, echo = scatterers * 10 ** (-loss / 20), np.zeros((rows + length, lines))
    for top in range(0, rows, slab):
        middle = min(top + slab // 2, rows - 1)
        spectrum = fft.rfft(np.pad(weakened[top : top + slab], ((margin, 0), (0, 0))), length, 0)
        spectrum *= relative ** (exponent[middle] / 2) * 10 ** (-loss[middle] * (relative - 1) / 20)
        response = beam.response(middle * spacing, relative, fft.fftfreq(lines))
        echo[top : top + length] += fft.irfft(fft.ifft(fft.fft(spectrum) * response), length, 0)
    return echo[margin : margin + rows]
