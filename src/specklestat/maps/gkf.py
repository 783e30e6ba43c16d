"""The gamma-kernel estimator (GKF): moments of a window's smoothed density."""

import numpy as np

from specklestat.core.arrays import Array, aligned_empty
from specklestat.core.kernels.compiling import NAN, f32, is_usable, kernel
from specklestat.core.kernels.sums import Window, Work, advance, sweep
from specklestat.core.kernels.terms import POWERS
from specklestat.maps.fixed import fewest_samples
from specklestat.signal.samples import Envelope

GKF_BANDWIDTH = 0.05  # GKF's default, as a fraction of the window's RMS amplitude


def gkf_maps(frame: Envelope, window: Window, bandwidth: float) -> tuple[Array, Array]:
    """Map m, and omega at the frame's unit scale, by the gamma-kernel estimator (GKF).

    GKF takes the moments of a window's density after smoothing it with Chen's kernel, Gamma(R; x /
    b + 1, b). As a function of x / b, that kernel is the Poisson distribution with mean R / b. Its
    moments are polynomials in R, so four window sums replace an integral at every sample.
    """
    maps = aligned_empty(frame.shape), aligned_empty(frame.shape)
    sweep(_estimate_gkf, frame.source, POWERS, window, np.float32(bandwidth), *maps)
    return maps


@kernel
def _estimate_gkf(
    work: Work, start: int, stop: int, b: float, m_map: Array, omega_map: Array
) -> None:
    source, _, window = work[2:]
    for row in range(start, stop):
        sums = advance(work, row, start)
        fewest = fewest_samples(window, row)
        for j in range(source.shape[2]):
            inverse_count = f32(1) / sums[0, j]
            power = sums[2, j] * inverse_count
            rms = np.sqrt(power)
            first = sums[1, j] * inverse_count / rms
            third = sums[3, j] * inverse_count / (power * rms)
            fourth = sums[4, j] * inverse_count / (power * power)
            square = f32(1) + b * first
            quartic = fourth + b * (f32(6) * third + b * (f32(7) + b * first))
            kept = is_usable(source[row, 0, j]) & (sums[0, j] >= fewest)
            m_map[row, j] = square * square / (quartic - square * square) if kept else NAN
            omega_map[row, j] = power if kept else NAN
