"""The size and strength of the speckle in a picture, which a console has smoothed and remapped."""

from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.signal.cell import LAGS

_LAGS = LAGS[LAGS <= 16]  # pixels
_LEVELLED = 1.3  # differences that grow by less than this as the lag doubles hold all the speckle
_SLOWING = 1.6  # or by less than this, if anatomy makes them grow faster again afterwards
_HALF_UNRELATED = 0.7  # of the level that differences reach
_ENOUGH_PIXELS = 60_000
_FEWEST_PIXELS = 64
_MEDIAN_DIFFERENCE = 0.6745 * np.sqrt(6)  # of a second difference of unrelated unit normals


@dataclass(frozen=True)
class Grain:
    """A picture's speckle."""

    size: tuple[float, float]  # the lag, down and across, at which pixels are half unrelated
    deviation: float  # in grey levels

    @classmethod
    def of(cls, grey: Array) -> "Grain":
        """Measured by second differences, which slopes and a few edges do not move. NaN is skipped.

        Anatomy makes differences go on growing with the lag, so the first levelling-off counts.
        """
        curves = [_differences(grey), _differences(grey.T)]
        level = min(curve[-1] for curve in curves)
        down, across = (_lag_of(_HALF_UNRELATED * level, curve) for curve in curves)
        return cls((down, across), float(level / _MEDIAN_DIFFERENCE))


def _lag_of(difference: float, curve: Array) -> float:
    rising = np.maximum.accumulate(np.r_[0, curve])
    return float(np.interp(difference, rising, np.r_[0, _LAGS[: len(curve)]]))


def _differences(grey: Array) -> Array:
    """The typical second difference down the columns at each lag, until it levels off."""
    grey = grey[:, :: 1 + grey.size // _ENOUGH_PIXELS]
    typical: dict[float, float] = {}
    growth = np.inf
    for lag in _LAGS[len(grey) > 3 * _LAGS]:
        sizes = np.abs(grey[2 * lag :] - 2 * grey[lag:-lag] + grey[: -2 * lag])
        sizes = sizes[sizes > 0]  # flat areas hold no speckle
        if sizes.size < _FEWEST_PIXELS:
            break
        # The middle half's mean is a median that whole grey levels do not round.
        low, high = sizes.size // 4, 3 * sizes.size // 4
        typical[lag] = float(np.partition(sizes, (low, high))[low:high].mean())
        if lag / 2 in typical:
            before, growth = growth, typical[lag] / typical[lag / 2]
            if growth < _LEVELLED or before < min(growth, _SLOWING):
                break
    if not typical:
        raise NoDataError("The picture is blank, or too small to show speckle.")
    return np.array(list(typical.values()))
