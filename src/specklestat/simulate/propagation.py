"""The RF of a focused beam in tissue whose attenuation and scattering depend on frequency."""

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
    bandwidth: float = 0.6  # the width at -6 dB, as a fraction of the frequency
    focus: float = 60.0  # mm
    focal_zone: float = 35.0  # mm from the focus to where the beam has twice the area
    width: float = 2.0  # lines at half maximum, at the focus and the centre frequency

    def response(self, depth: float, relative: Array, across: Array) -> Array:
        """Return the amplitude at a depth in mm, by relative frequency and by cycles per line."""
        pulse = np.exp(-0.5 * ((relative - 1) * FWHM / self.bandwidth) ** 2)
        spread = np.hypot(1 / relative, (depth - self.focus) / self.focal_zone)
        return pulse * np.exp(-2 * (np.pi * across * spread * self.width / FWHM) ** 2)


def pulse_echo(
    scatterers: Array,
    attenuation: Array,
    exponent: Array,
    beam: Beam,
    attenuation_exponent: Array | float = 1.0,
) -> Array:
    """Return the RF that a field of scatterers gives, without noise or time gain.

    All arrays are (depth, line). `scatterers` are amplitudes at the beam's frequency, and their
    power follows frequency to the `exponent`. `attenuation` is one-way, in dB/cm/MHz at the beam's
    frequency, and in dB/cm it follows frequency to the `attenuation_exponent`. Each thin slab is
    filtered by the attenuation above it and by the beam at its depth, and the echoes are added up.
    """
    rows, lines = scatterers.shape
    spacing, period = sample_spacing(beam.fs, None), beam.fs / beam.frequency
    slab, margin = round(_SLAB_PERIODS * period), round(_RINGING_PERIODS * period)
    length = fft.next_fast_len(slab + 2 * margin, real=True)
    relative = np.maximum(fft.rfftfreq(length) * period, 0.05)[:, None]
    per_sample = 2 * attenuation * spacing / 10 * beam.frequency / 1e6  # round trip, in dB
    cumulative = {
        power: np.cumsum(per_sample * (attenuation_exponent == power), axis=0)
        for power in np.unique(attenuation_exponent)
    }
    # Attenuation at the beam's frequency is applied to each sample, and the rest to each slab.
    attenuated = scatterers * 10 ** (-np.cumsum(per_sample, axis=0) / 20)
    echo = np.zeros((rows + length, lines))
    for top in range(0, rows, slab):
        middle = min(top + slab // 2, rows - 1)
        spectrum = fft.rfft(np.pad(attenuated[top : top + slab], ((margin, 0), (0, 0))), length, 0)
        decibels = sum(each[middle] * (relative**power - 1) for power, each in cumulative.items())
        spectrum *= relative ** (exponent[middle] / 2) * 10 ** (-decibels / 20)
        response = beam.response(middle * spacing, relative, fft.fftfreq(lines))
        echo[top : top + length] += fft.irfft(fft.ifft(fft.fft(spectrum) * response), length, 0)
    return echo[margin : margin + rows]
