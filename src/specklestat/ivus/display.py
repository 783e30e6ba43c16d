"""The last stages of the IVUS chain, which turn an envelope into a picture."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.ivus.catheter import as_ivus, as_ivus_envelope
from specklestat.scan.acquisition import Acquisition, amended
from specklestat.scan.geometry import Geometry
from specklestat.scan.stacks import transform_frames
from specklestat.scan.units import QUANTITIES

DYNAMIC_RANGE = 50.0  # dB


def log_compress(envelope: ArrayLike, dynamic_range: float = DYNAMIC_RANGE) -> xr.DataArray:
    """Grey levels from 0 to 1 over this many dB below each frame's brightest echo.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        Polar linear amplitude.
    dynamic_range : float
        In dB.

    Returns
    -------
    xarray.DataArray
        B-mode.

    Examples
    --------
    >>> log_compress(np.array([[1.0, 0.1, 0.01]]), 40).values
    array([[1. , 0.5, 0. ]])
    """
    dynamic_range = QUANTITIES["dynamic_range"].parse("dynamic_range", dynamic_range)

    def compressed(frame: Array) -> Array:
        peak = np.fmax.reduce(frame, axis=None, initial=0) or 1  # a blank frame stays black
        return np.clip(1 + 20 * np.log10(np.fmax(frame / peak, 1e-15)) / dynamic_range, 0, 1)

    return amended(transform_frames(as_ivus_envelope(envelope), compressed), kind="bmode")


def develop(
    bmode: ArrayLike, *, knee: float = 1.0, emphasis: float = 0.5, sigma: float = 1.5
) -> xr.DataArray:
    """The digital development process (DDP): non-linear gain with edge emphasis, for display.

    The chapter gives no formula. This one is x (1 + k) / (b + k), where b is x moved by the
    share `emphasis` towards its Gaussian blur of `sigma` samples, and k is `knee`.

    Parameters
    ----------
    bmode : xarray.DataArray
        Grey levels from `log_compress`.
    knee, emphasis, sigma : float

    Returns
    -------
    xarray.DataArray
        Grey levels from 0 to 1.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> develop(log_compress(sst.ivus.reconstruct(scan))).kind
    'bmode'
    """
    scan = as_ivus(bmode)
    if Acquisition.of(scan).kind != "bmode":
        raise InputError("Development works on grey levels. Take log_compress first.")
    modes = "nearest", "wrap" if Geometry.of(scan).wraps else "nearest"

    def developed(x: Array) -> Array:
        background = x + emphasis * (ndimage.gaussian_filter(x, sigma, mode=modes) - x)
        return np.clip(x * (1 + knee) / (background + knee), 0, 1)

    return transform_frames(scan, developed)
