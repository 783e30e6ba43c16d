"""Nakagami maps by any method."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import xarray as xr

from specklestat.errors import InputError, check_option
from specklestat.maps import gkf, wmc
from specklestat.maps.adaptive import adaptive_maps
from specklestat.maps.fixed import ESTIMATORS, window_maps
from specklestat.maps.mkl import mkl_maps
from specklestat.maps.sizes import Size
from specklestat.maps.sums import middle_size
from specklestat.signal.analysis import Analysis, Envelopes, Fields
from specklestat.signal.frame import Frame

METHODS = ("adaptive", "mkl", "window", "wmc", "wmc-large", "gkf")
_DEFAULT_WINDOWS = {"window": [3], "gkf": [1], **wmc.SIDES}  # in pulse lengths


def nakagami(
    envelope: Any,
    *,
    method: str | None = None,
    window: Any = None,
    estimator: str | None = None,
    mask: Any = None,
    cell: tuple[float, float] | str | None = None,
    bandwidth: float | None = None,
    exclude: bool | None = None,
) -> xr.Dataset:
    """Maps of the Nakagami shape m and the mean intensity omega.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        A scan of any linear kind, or a plain array of linear amplitudes, laid out
        ([frame,] depth, line). Zeros and NaN are missing. Frames are analysed independently.
    method : {"adaptive", "mkl", "window", "wmc", "wmc-large", "gkf"}, optional
        "adaptive" unless a `window` is given. See docs/methods.md.
    window : (samples, lines) or str, optional
        Such as (33, 9), "5 mm", "8 cells" or "3 pulses"; a list of them for compounding.
    estimator : {"corrected", "ml", "moments"}, optional
        By default maximum likelihood, corrected for the independent samples in a window.
    mask : array_like, optional
        Only samples where it is non-zero are used. One for all frames, or one for each.
    cell : (samples, lines), optional
        The resolution cell. By default it is measured.
    bandwidth : float, optional
        GKF's kernel width, as a share of the window's root-mean-square amplitude (0.05).
    exclude : bool, optional
        Leave out regions without usable echo. On for "adaptive"; the published methods map
        every sample unless asked.

    Returns
    -------
    xarray.Dataset
        `m` (1 is Rayleigh) and `omega` (amplitude squared) on the input's grid, NaN where
        missing. "adaptive" adds `m_se`, the standard error; "mkl" adds `kernel`, the chosen side
        in cells; exclusion adds `no_echo`.

    Examples
    --------
    >>> import numpy as np
    >>> speckle = np.random.default_rng(0).rayleigh(size=(512, 256))
    >>> round(float(nakagami(speckle).m.median()), 1)
    1.0
    """
    analysis = nakagami_analysis(method, window, estimator, bandwidth)
    exclude = analysis.settings["method"] == "adaptive" if exclude is None else exclude
    return Envelopes.of(envelope, mask, cell, exclude).analysed(analysis)


def nakagami_analysis(
    method: str | None = None,
    window: Any = None,
    estimator: str | None = None,
    bandwidth: float | None = None,
) -> Analysis:
    """The checked options of `nakagami`, as an analysis of one frame."""
    method = method or ("adaptive" if window is None else "window")
    check_option("method", method, METHODS)
    estimator = _checked_estimator(method, estimator)
    sizes = _checked_sizes(method, window)
    settings: Fields = {"model": "nakagami", "method": method, "estimator": estimator}
    if sizes:
        settings["window"] = ", ".join(map(str, sizes))
    if method == "gkf":
        settings["bandwidth"] = bandwidth = gkf.BANDWIDTH if bandwidth is None else bandwidth
    if bandwidth is not None and not (method == "gkf" and 0 < bandwidth <= 0.5):
        raise InputError("`bandwidth=` belongs to `method=gkf`, and lies between 0 and 0.5.")
    return Analysis(partial(_frame_maps, method, sizes, estimator, bandwidth or 0.0), settings)


def _checked_estimator(method: str, estimator: str | None) -> str:
    valid = {"gkf": ("moments",), "adaptive": ("corrected",)}.get(method, ESTIMATORS)
    check_option("estimator", estimator or valid[0], valid)
    return estimator or valid[0]


def _checked_sizes(method: str, window: Any) -> list[Size]:
    if window is None:
        return [Size(side, side, "pulses") for side in _DEFAULT_WINDOWS.get(method, ())]
    if method not in _DEFAULT_WINDOWS:
        raise InputError(
            f"`method={method}` chooses its own windows. Leave out `window=`, or give "
            "`method=window`."
        )
    if method not in wmc.SIDES:
        return [Size.parse(window)]
    several = window.split(",") if isinstance(window, str) else window
    if not isinstance(several, Sequence) or len(several) < 2 or isinstance(several[0], int):
        raise InputError(
            "Compounding needs several windows. Give a list, such as `window=4cells,8cells`."
        )
    return [Size.parse(size) for size in several]


def _frame_maps(
    method: str, sizes: list[Size], estimator: str, bandwidth: float, frame: Frame
) -> Fields:
    windows = [size.window(frame) for size in sizes]
    fields: Fields = {}
    if method == "adaptive":
        maps = adaptive_maps(frame)
        fields["m_se"] = maps[2]
    elif method == "mkl":
        maps, fields["kernel"] = mkl_maps(frame, estimator)
    elif method == "gkf":
        maps = gkf.gkf_maps(frame, windows[0], bandwidth)
    elif method == "window":
        maps = window_maps(frame, windows[0], estimator)
    else:
        maps = wmc.wmc_maps(frame, windows, estimator)
    if sizes and sizes[-1].unit != "samples":
        fields["window_samples"], fields["window_lines"] = map(float, middle_size(windows[-1]))
    return {"m": maps[0], "omega": frame.rescaled(maps[1], 2), **fields}
