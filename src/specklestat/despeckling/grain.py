"""The size and strength of the speckle in a picture, which a console has smoothed and remapped."""

from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.signal.cell import LAGS

_LAGS = LAGS[LAGS <= 16]  # pixels
# Differences have reached the speckle's plateau if they grow by less than this as the lag doubles.
_PLATEAU_GROWTH = 1.3
# This looser limit applies if anatomy makes them grow faster again afterwards.
_SLOWER_GROWTH = 1.6
_HALF_DECORRELATED = 0.7  # At this fraction of the plateau, pixels are half decorrelated.
_PIXELS_FOR_GRAIN = 60_000
_MIN_PIXELS = 64
# the median absolute second difference of independent unit normals
_MEDIAN_DIFFERENCE = 0.6745 * np.sqrt(6)


@dataclass(frozen=True)
class Grain:
    """The size and the contrast of the speckle in a B-mode image."""

    size: tuple[float, float]  # the lags, down and across, at which pixels are half decorrelated
    deviation: float  # in grey levels

    @classmethod
    def of(cls, grey: Array) -> "Grain":
        """Measure the speckle by second differences, which are robust to slopes and a few edges.

        Anatomy makes the differences keep growing with the lag, so the first plateau is used. NaN
        is ignored.
        """
        curves = [_measure_second_differences(grey), _measure_second_differences(grey.T)]
        level = min(curve[-1] for curve in curves)
        down, across = (_find_lag(_HALF_DECORRELATED * level, curve) for curve in curves)
        return cls((down, across), float(level / _MEDIAN_DIFFERENCE))


def _find_lag(difference: float, curve: Array) -> float:
    rising = np.maximum.accumulate(np.r_[0, curve])
    return float(np.interp(difference, rising, np.r_[0, _LAGS[: len(curve)]]))


def _measure_second_differences(grey: Array) -> Array:
    """Return the typical second difference down the columns at each lag, up to its plateau."""
    grey = grey[:, :: 1 + grey.size // _PIXELS_FOR_GRAIN]
    typical: dict[float, float] = {}
    growth = np.inf
    for lag in _LAGS[len(grey) > 3 * _LAGS]:
        sizes = np.abs(grey[2 * lag :] - 2 * grey[lag:-lag] + grey[: -2 * lag])
        sizes = sizes[sizes > 0]  # Constant areas contain no speckle.
        if sizes.size < _MIN_PIXELS:
            break
        # Unlike the median, the interquartile mean is not rounded to whole grey levels.
        low, high = sizes.size // 4, 3 * sizes.size // 4
        typical[lag] = float(np.partition(sizes, (low, high))[low:high].mean())
        if lag / 2 in typical:
            before, growth = growth, typical[lag] / typical[lag / 2]
            if growth < _PLATEAU_GROWTH or before < min(growth, _SLOWER_GROWTH):
                break
    if not typical:
        raise NoDataError("The image is blank, or too small to show speckle.")
    return np.array(list(typical.values()))
