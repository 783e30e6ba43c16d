"""Maps beyond Nakagami: homodyned-K, Gamma and entropy."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import NAN, Array, f32, fast_log, is_usable, kernel
from specklestat.distributions.homodyned import inverse_table, look_up
from specklestat.errors import InputError, check_option
from specklestat.maps.fit_quality import checked_bins, fit_analysis
from specklestat.maps.fixed import ESTIMATORS, fewest_samples, window_maps
from specklestat.maps.nakagami import nakagami_analysis
from specklestat.maps.sizes import Size
from specklestat.maps.sums import Window, advance, begin, local_sums, middle_size, sweep
from specklestat.maps.terms import XU_MOMENTS
from specklestat.signal.analysis import Analysis, Envelopes, Fields
from specklestat.signal.frame import Frame

_RMS_RANGE = 3.0  # Rayleigh speckle exceeds this multiple of its RMS once in 8,000 samples


def homodyned_k(
    envelope: Any, *, window: Any = None, mask: Any = None, cell: Any = None, exclude: bool = False
) -> xr.Dataset:
    """Maps of the homodyned-K parameters, by the XU estimator.

    Options are as for `nakagami`. The estimator needs about 1,000 independent samples, so the
    default window is 20 cells. Any change of brightness inside it lowers alpha.

    Returns
    -------
    xarray.Dataset
        `alpha` (clustering; 1 / alpha is steadier), `kappa` (coherent over diffuse power), `omega`,
        and `saturated`: where alpha is at its upper bound, 80 or the K law's with kappa 0.
    """
    return Envelopes.of(envelope, mask, cell, exclude).analysed(_homodyned_k_analysis(window))


def gamma_map(
    envelope: Any,
    *,
    window: Any = None,
    estimator: str | None = None,
    mask: Any = None,
    cell: Any = None,
    exclude: bool = False,
) -> xr.Dataset:
    """Maps of the `shape` and `scale` of a Gamma law of the amplitude.

    Options are as for `nakagami` in a fixed window, by default of 3 pulse lengths. Rayleigh
    speckle has a maximum-likelihood shape of 3.14.
    """
    frames = Envelopes.of(envelope, mask, cell, exclude, downsampled=True)
    return frames.analysed(_gamma_analysis(window, estimator))


def entropy_map(
    envelope: Any,
    *,
    window: Any = None,
    bins: int | None = None,
    limits: tuple[float, float] | None = None,
    mask: Any = None,
    cell: Any = None,
    exclude: bool = False,
) -> xr.Dataset:
    """A map of the Shannon `entropy`, in bits, of the amplitude histogram in each window.

    Parameters
    ----------
    bins : int, optional
        30 by default.
    limits : (low, high), optional
        The amplitudes that the bins span; others count in the end bins. By default each sample is
        divided by the RMS amplitude round it and the bins span 0 to 3, so gain has no effect.

    Notes
    -----
    Other options are as for `nakagami`; the default window is 1 pulse length. Entropy depends on
    the bins, the limits and the window, so compare only maps made with the same.
    """
    return Envelopes.of(envelope, mask, cell, exclude).analysed(
        _entropy_analysis(window, bins, limits)
    )


def _windowed(model: str, window: Any, default: str, run: Any, **settings: Any) -> Analysis:
    size = Size.parse(default if window is None else window)

    def analyse(frame: Frame) -> Fields:
        placed = size.window(frame)
        sides = dict(
            zip(("window_samples", "window_lines"), map(float, middle_size(placed)), strict=True)
        )
        return run(frame, placed) | sides

    return Analysis(analyse, {"model": model, "window": str(size), **settings})


def _homodyned_k_analysis(window: Any = None) -> Analysis:
    def run(frame: Frame, placed: Window) -> Fields:
        maps, saturated = np.empty((3, *frame.shape), np.float32), np.empty(frame.shape, bool)
        sweep(_estimate_xu, frame.source, XU_MOMENTS, placed, *inverse_table(), maps, saturated)
        return {
            "alpha": maps[0],
            "kappa": maps[1],
            "omega": frame.rescaled(maps[2], 2),
            "saturated": saturated,
        }

    return _windowed("homodyned-k", window, "20 cells", run, estimator="XU")


@kernel
def _estimate_xu(
    source: Array,
    terms: int,
    window: Any,
    start: int,
    stop: int,
    least: Array,
    table: Array,
    maps: Array,
    saturated: Array,
) -> None:
    work, flat, sums = begin(source, terms, window, start)
    for row in range(start, stop):
        advance(work, flat, source, terms, window, row)
        fewest = fewest_samples(window, row)
        for j in range(source.shape[2]):
            kept = is_usable(source[row, 0, j]) & (sums[0, j] >= fewest) & (sums[1, j] > 0)
            mean, mean_log = sums[1, j] / sums[0, j], sums[2, j] / sums[0, j]
            u, x = mean_log - fast_log(mean), sums[3, j] / sums[1, j] - mean_log
            maps[0, row, j], maps[1, row, j] = u if kept else f32(-1), x if kept else f32(1)
            maps[2, row, j] = mean if kept else NAN
        for j in range(source.shape[2]):
            alpha, kappa, bound = look_up(maps[0, row, j], maps[1, row, j], least, table)
            kept = maps[2, row, j] > 0
            maps[0, row, j], maps[1, row, j] = alpha if kept else NAN, kappa if kept else NAN
            saturated[row, j] = bound & kept


def _gamma_analysis(window: Any = None, estimator: str | None = None) -> Analysis:
    estimator = estimator or ESTIMATORS[0]
    check_option("estimator", estimator, ESTIMATORS)

    def run(frame: Frame, placed: Window) -> Fields:
        # The square root of a Gamma variable is Nakagami, with the same shape.
        cell = frame.cell if estimator == "corrected" else None
        shape, mean = window_maps(
            replace(frame, amplitude=np.sqrt(frame.amplitude), known_cell=cell), placed, estimator
        )
        return {"shape": shape, "scale": frame.rescaled(mean / shape, 1)}

    return _windowed("gamma", window, "3 pulses", run, estimator=estimator)


def _entropy_analysis(window: Any = None, bins: int | None = None, limits: Any = None) -> Analysis:
    if limits is not None and not (
        np.shape(limits) == (2,) and 0 <= limits[0] < limits[1] < np.inf
    ):
        raise InputError(f"`limits=` is a low and a higher amplitude; got {limits}.")
    bins = checked_bins(bins)
    return _windowed(
        "entropy", window, "1 pulse", partial(_entropy, bins, limits), bins=bins, limits=limits
    )


def _entropy(bins: int, limits: Any, frame: Frame, window: Window) -> Fields:
    omega = window_maps(frame, window, "ml")[1]
    if limits is None:
        place = frame.amplitude / (f32(_RMS_RANGE) * np.sqrt(omega))
    else:
        place = (frame.amplitude * np.float64(frame.scale) - limits[0]) / (limits[1] - limits[0])
    number = np.where(omega > 0, np.clip(place * bins, 0, bins - 1), -1).astype(np.int16)[:, None]
    count, weighted = np.zeros((2, *frame.shape), np.float32)
    for each in np.flatnonzero(np.bincount(number.ravel() + 1)[1:]):
        held = local_sums(number == each, window)[:, 0]
        count += held
        weighted += held * np.log2(np.maximum(held, 1))
    count[np.isnan(omega)] = np.nan
    return {"entropy": np.log2(count) - weighted / count}


_ANALYSES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "nakagami": (nakagami_analysis, ("method", "window", "estimator", "bandwidth")),
    "homodyned-k": (_homodyned_k_analysis, ("window",)),
    "gamma": (_gamma_analysis, ("window", "estimator")),
    "entropy": (_entropy_analysis, ("window", "bins", "limits")),
    "fit": (fit_analysis, ("window", "bins")),
}
MODELS = tuple(_ANALYSES)


def map_analysis(model: str | None = None, **options: Any) -> Analysis:
    """The analysis of any model, by name. Options that are None are left at their defaults."""
    model = (model or "nakagami").lower().replace("_", "-")
    check_option("model", model, MODELS)
    build, known = _ANALYSES[model]
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"`{unknown[0]}=` is no option of `model={model}`.")
    return build(**given)
