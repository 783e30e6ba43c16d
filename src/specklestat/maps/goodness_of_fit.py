"""Maps of the goodness of fit of the Rayleigh, Nakagami and Gamma distributions."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair
from specklestat.core.kernels.sums import Window, get_middle_size
from specklestat.core.settings import setting
from specklestat.core.threads import run_spans
from specklestat.engine.analysis import Fields, Output, Scale
from specklestat.engine.frames import Frames
from specklestat.maps.fit_scores import SCORED_DISTRIBUTIONS, score_windows
from specklestat.maps.windows import WindowedMap, WindowSize, window_setting
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import BINS, validate_bins

MEASURES = ("ks", "kl", "chi_square", "shape")
WINDOW = "11x11"  # as in Vegas-Sanchez-Ferrero et al. (2014)
_BATCH_SAMPLES = 250_000  # Windows are copied and scored in batches of this many samples.


def goodness_of_fit_maps(
    envelope: ArrayLike,
    *,
    window: WindowSize | None = None,
    bins: int | None = None,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> xr.Dataset:
    """Map the KS distance and KL divergence of maximum-likelihood fits in a sliding window.

    Parameters
    ----------
    envelope, mask, cell, band, exclude
        As for `nakagami`.
    window : (samples, lines) or str, optional
        11 x 11 by default.
    bins : int, optional
        As for `kl_divergence`; 30 by default.

    Returns
    -------
    xarray.Dataset
        `ks_rayleigh`, `kl_rayleigh` (in nats) and likewise for nakagami and gamma. They are missing
        where the window is incomplete, because both measures depend on the number of samples.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> maps = goodness_of_fit_maps(np.random.default_rng(0).gamma(9, size=(64, 64)))
    >>> bool(maps.ks_gamma.mean() < maps.ks_rayleigh.mean())
    True
    """
    frames = Frames.of(envelope, mask, cell=cell, band=band, exclude=exclude, downsampled=True)
    return frames.analysed(GoodnessOfFit.given(window=window, bins=bins))


@dataclass(kw_only=True)
class GoodnessOfFit(WindowedMap):
    """The settings of `goodness_of_fit_maps`, and of the scores in disjoint windows."""

    name = "goodness of fit"
    OUTPUTS: ClassVar = {
        f"{measure}_{name}": Output(
            f"{measure.upper()}, {name.capitalize()}",
            Scale("lower fits better", 0, worst, extend="max"),
            summarised=measure == "ks",
        )
        for measure, worst in (("ks", 0.3), ("kl", 0.6))
        for name in reversed(SCORED_DISTRIBUTIONS)
    }
    window: WindowSize = window_setting(WINDOW)
    bins: int = setting(BINS, "Histogram bins.", "N", int)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.bins = validate_bins(self.bins)

    def estimate(self, frame: Envelope, window: Window) -> Fields:
        scores = score_frame(frame, get_middle_size(window), self.bins)
        return {
            f"{measure}_{name}": scores[i, k]
            for k, measure in enumerate(MEASURES[:2])
            for i, name in enumerate(SCORED_DISTRIBUTIONS)
        }


def score_frame(frame: Envelope, size: tuple[int, int], bins: int, *, tiles: bool = False) -> Array:
    """Score each distribution in windows, shaped (distribution, measure, row, column).

    Sliding windows give the first two `MEASURES` at every sample. Disjoint `tiles` give all four.
    """
    rows, columns = frame.shape
    shape = (rows // size[0], columns // size[1]) if tiles else frame.shape
    scores = np.full(
        (len(SCORED_DISTRIBUTIONS), len(MEASURES) if tiles else 2, *shape), np.nan, np.float32
    )
    if not scores.size:
        return scores
    amplitude, steps = frame.amplitude, size if tiles else (1, 1)
    if not tiles:
        down, across = ((side // 2, (side - 1) // 2) for side in size)
        wide = np.pad(amplitude, [(0, 0), across], "wrap" if frame.geometry.wraps else "constant")
        amplitude = np.pad(wide, [down, (0, 0)])
    strips, count = sliding_window_view(amplitude, size[0], axis=0)[:: steps[0]], math.prod(size)

    def score(start: int, stop: int) -> None:
        # With a strip's columns concatenated, each window's samples are contiguous.
        concatenated = strips[start:stop].reshape(stop - start, -1)
        windows = sliding_window_view(concatenated, count, axis=1)[:, :: steps[1] * size[0]]
        score_windows(windows, bins, scores[:, :, start:stop].reshape(*scores.shape[:2], -1))

    run_spans(score, shape[0], max(1, _BATCH_SAMPLES // (shape[1] * count)))
    return scores
