"""Window-modulated compounding (WMC): the mean of maps from several windows."""

from collections.abc import Sequence

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.sums import Window
from specklestat.maps.fixed import window_maps
from specklestat.signal.samples import Envelope

# WMC's window sides in pulse lengths, as Tsui et al. (2014) define them and as the MKL paper
# describes them.
WMC_SIDES = {"wmc": range(1, 8), "wmc-large": range(7, 11)}


def wmc_maps(frame: Envelope, windows: Sequence[Window], estimator: str) -> tuple[Array, Array]:
    """Map m, and omega at the frame's unit scale, by window-modulated compounding (WMC).

    The result is the mean of the maps from several windows. Near a mask, some windows contain too
    few samples, and the mean is taken over the others.
    """
    m_total, omega_total, count = (np.zeros(frame.shape, np.float32) for _ in range(3))
    for window in windows:
        m, omega = window_maps(frame, window, estimator)
        count += m > 0
        m_total += np.fmax(m, 0, out=m)
        omega_total += np.fmax(omega, 0, out=omega)
    count[count == 0] = np.nan
    return m_total / count, omega_total / count
