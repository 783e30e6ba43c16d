"""Goodness of fit in every window, for the Rayleigh, Nakagami and Gamma laws."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import Array
from specklestat.distributions.shape import BINS
from specklestat.errors import InputError
from specklestat.maps.fit_scores import score_windows
from specklestat.maps.sizes import Size
from specklestat.maps.sums import middle_size
from specklestat.signal.analysis import Analysis, Envelopes, Fields
from specklestat.signal.frame import Frame
from specklestat.threads import run_spans

MODELS = ("rayleigh", "nakagami", "gamma")
MEASURES = ("ks", "kl", "chi_square", "shape")
WINDOW = (11, 11)


def goodness_of_fit_maps(
    envelope: Any,
    *,
    window: Any = WINDOW,
    bins: int = BINS,
    mask: Any = None,
    exclude: bool = False,
) -> xr.Dataset:
    """KS distance and KL divergence of maximum-likelihood fits in a sliding window.

    `window`, `mask` and `exclude` are as for `nakagami`, and `bins` as for `kl_divergence`.

    Returns
    -------
    xarray.Dataset
        `ks_rayleigh`, `kl_rayleigh` and likewise for nakagami and gamma. They are missing where
        the window is not whole, since both measures depend on the number of samples.
    """
    frames = Envelopes.of(envelope, mask, exclude=exclude, downsampled=True)
    return frames.analysed(fit_analysis(window, bins))


def fit_analysis(window: Any = None, bins: int | None = None) -> Analysis:
    """The checked options of `goodness_of_fit_maps`, as an analysis of one frame."""
    size, bins = Size.parse(WINDOW if window is None else window), checked_bins(bins)

    def analyse(frame: Frame) -> Fields:
        scores = window_scores(frame, middle_size(size.window(frame)), bins)
        return {
            f"{m}_{law}": scores[i, k]
            for k, m in enumerate(MEASURES[:2])
            for i, law in enumerate(MODELS)
        }

    return Analysis(analyse, {"model": "goodness of fit", "window": str(size), "bins": bins})


def checked_bins(bins: int | None) -> int:
    """A number of histogram bins."""
    if bins is not None and not 2 <= bins <= 1000:
        raise InputError(f"`bins=` lies between 2 and 1000; got {bins}.")
    return int(bins or BINS)


def window_scores(frame: Frame, size: tuple[int, int], bins: int, *, tiles: bool = False) -> Array:
    """`MEASURES` for each of `MODELS`, at every sample or for tiles that do not overlap."""
    rows, columns = (
        np.arange(0, length - side + 1, side) if tiles else np.arange(length) - side // 2
        for length, side in zip(frame.shape, size, strict=True)
    )
    scores = np.full((len(MODELS), len(MEASURES), len(rows), len(columns)), np.nan, np.float32)
    task = partial(
        score_windows, frame.amplitude, rows, columns, *size, frame.geometry.wraps, bins, scores
    )
    run_spans(task, len(rows), 8)
    return scores
