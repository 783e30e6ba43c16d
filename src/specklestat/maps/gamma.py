"""Maps of the Gamma distribution of the amplitude."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Pair
from specklestat.core.errors import check_option
from specklestat.core.kernels.sums import Window
from specklestat.core.settings import setting
from specklestat.engine.analysis import Fields, Output, Scale
from specklestat.engine.frames import Frames
from specklestat.maps.window_estimators import ESTIMATORS, map_in_window
from specklestat.maps.windows import WindowedMap, WindowSize
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope

_RAYLEIGH = 3.136  # the shape of Rayleigh speckle, which is the middle of the colour scale
_USUAL = Scale(
    "shape (3.14 = Rayleigh)", 1, _RAYLEIGH**2, "RdYlBu_r", True, (1, 2, 3, 5, 9), "both"
)
_WIDE = replace(_USUAL, low=0.3, high=_RAYLEIGH**2 / 0.3, ticks=(0.3, 1, 3, 10, 30))


def gamma_map(
    envelope: ArrayLike,
    *,
    window: WindowSize | None = None,
    estimator: str | None = None,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Map the shape and scale of a Gamma distribution fitted to the amplitude.

    Parameters
    ----------
    envelope, estimator, mask, cell, band, exclude
        As for `nakagami`.
    window : (samples, lines) or str, optional
        3 pulse lengths by default.

    Returns
    -------
    xarray.Dataset
        `shape`, and `scale` in the scan's units of amplitude. Rayleigh speckle has a
        maximum-likelihood shape of 3.14.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> speckle = np.random.default_rng(0).rayleigh(size=(512, 256))
    >>> round(float(gamma_map(speckle, window=(33, 33))["shape"].median()), 1)
    3.1
    """
    frames = Frames.of(envelope, mask, cell=cell, band=band, exclude=exclude, downsampled=True)
    return frames.analysed(Gamma.given(window=window, estimator=estimator))


@dataclass(kw_only=True)
class Gamma(WindowedMap):
    """The settings of `gamma_map`."""

    name = "gamma"
    OUTPUTS: ClassVar = {
        "shape": Output("Gamma shape", replace(_USUAL, wider=_WIDE), summarised=True),
        "scale": Output("Gamma scale", Scale("scale", colours="cividis", log=True)),
    }
    estimator: str = setting(ESTIMATORS[0], "corrected, ml or moments.", "NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_option("estimator", self.estimator, ESTIMATORS)

    @property
    def uses_cell(self) -> bool:
        return self.estimator == "corrected" or self.size.uses_cell

    def estimate(self, frame: Envelope, window: Window) -> Fields:
        # The square root of a Gamma variable is Nakagami, with the same shape.
        cell = frame.cell if self.estimator == "corrected" else None
        roots = replace(frame, amplitude=np.sqrt(frame.amplitude), known_cell=cell)
        shape, mean = map_in_window(roots, window, self.estimator)
        return {"shape": shape, "scale": frame.rescaled(mean / shape, 1)}
