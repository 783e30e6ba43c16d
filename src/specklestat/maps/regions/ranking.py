"""Which law fits a region."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair, Row, odd_step
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.sums import middle_size
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import RoiLike, regions_of
from specklestat.maps.cells import Detrended
from specklestat.maps.fit_quality import FitQuality, window_scores
from specklestat.maps.fit_scores import SCORED_LAWS
from specklestat.maps.sizes import WindowSize
from specklestat.scan.labels import checked_mask
from specklestat.signal.samples import Envelope
from specklestat.simulate.speckle import nakagami_speckle
from specklestat.stats.binning import binned
from specklestat.stats.distances import kl_divergence, ks_distance
from specklestat.stats.em import FAMILIES, best_mixture
from specklestat.stats.homodyned import AT_BOUND, MAX_ALPHA
from specklestat.stats.laws import LAWS, Law, fit_distribution, usable_amplitudes

SPECKLE_CLASSES = {
    "rayleigh": "fully developed",
    "rice": "fully resolved",
    "k": "partially developed",
    "homodyned-k": "partially resolved",
}
# Clustering or coherence that moves m by under about 5% counts as none.
_MANY_SCATTERERS, _LEAST_COHERENCE = 15.0, 0.35
_DOWNSAMPLED = "of no known class, since downsampling changed it"
_MOST_SAMPLES = 200_000
_GAP_GROWTH = 1.73  # the gap of intensity ** p grows as p to this power, in Rayleigh speckle
_NULL_TILES = (40, 25)


@dataclass(frozen=True)
class Ranking:
    """The laws of one region."""

    table: pd.DataFrame  # best first, by BIC for the independent samples; a column a parameter
    laws: dict[str, Law]  # by their name in the table
    windows: pd.DataFrame  # the mean KS and KL over disjoint windows, and the chi-square pass rate
    speckle_class: str
    amplitudes: Array  # with brightness taken out


def rank_models(
    envelope: ArrayLike,
    roi: RoiLike | None = None,
    *,
    window: WindowSize | None = None,
    bins: int | None = None,
    cell: Pair | None = None,
    exclude: bool = True,
) -> Ranking:
    """Fit every single law and mixture to a region, and rank them.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`. The frames of a stack are pooled.
    roi : array_like, path or box, optional
        The region is where this is non-zero; by default every usable sample.
    window, bins
        For the scores in small windows, as for `goodness_of_fit_maps`.

    Returns
    -------
    Ranking

    Notes
    -----
    Brightness is taken out first and samples on its edges are left out, as for the m of
    `region_statistics`. Otherwise attenuation alone would make the K law or a mixture fit best.
    Omega is the region's own. For a mixture of the amplitudes as they are, use `GammaMixture`.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Schwarz (1978). Estimating the dimension of a model. Ann Stat 6:461-464.
    doi:10.1214/aos/1176344136

    Examples
    --------
    >>> rank_models(np.random.default_rng(0).rayleigh(size=(256, 128))).speckle_class
    'fully developed'
    """
    frames = Frames.of(envelope, cell=cell, exclude=exclude, downsampled=True)
    if isinstance(roi, str | os.PathLike | Mapping):
        regions = regions_of(roi, envelope)
        roi = regions.labels if regions else None
    return rank_frames(frames, roi, FitQuality.given(window=window, bins=bins))


def rank_frames(frames: Frames, roi: ArrayLike | None, scoring: FitQuality) -> Ranking:
    """`rank_models` of prepared frames."""
    inside = None if roi is None else checked_mask(roi, frames.shape) != 0
    area = math.prod(frames.geometry.shape) if inside is None else inside.sum(axis=(-2, -1)).mean()
    step = odd_step(len(frames) * area, 2 * _MOST_SAMPLES)

    def gather(frame: Frame) -> tuple[Array, float, float, pd.DataFrame]:
        region = frame.region(inside)
        usable_amplitudes(region.amplitude)  # refuses a region with too few
        flat, kept = without_brightness(region)
        level = np.sqrt(np.mean(region.amplitude[region.usable].astype(float) ** 2)) * region.scale
        independent = float(np.sum(kept.sum(axis=1) / region.cell.redundancy()[1]))
        return flat[::step], level, independent, window_summary(region, scoring)

    flat, levels, counts, windows = zip(*frames.found(gather), strict=True)
    x = np.concatenate(flat) * np.sqrt(np.average(np.square(levels), weights=counts))
    independent = min(sum(counts), len(x))
    laws = {name: fit_distribution(x, name) for name in LAWS} | _mixtures(x, independent)
    table = pd.DataFrame(
        [_row(name, law, x, independent, scoring.bins) for name, law in laws.items()]
    )
    table = table.assign(bic=table["bic"] - table["bic"].min()).sort_values(
        "bic", ignore_index=True
    )
    pooled = pd.concat(windows).groupby("model", sort=False, as_index=False).mean()
    return Ranking(
        frames.marked(table.rename(columns={"bic": "bic_over_best"})),
        laws,
        frames.marked(pooled),
        _DOWNSAMPLED if frames.facts.processed else speckle_class(x, independent),
        x,
    )


def without_brightness(region: Envelope) -> tuple[Array, Array]:
    """Amplitudes over their local RMS, away from edges and lone reflectors; and their places."""
    speckle = Detrended.of_frame(region)
    omega, off_edge = speckle.cells.on_samples([speckle.omega, speckle.off_edge], region)
    kept = off_edge > min(0.5, np.nanmedian(off_edge) - 1e-3)
    kept &= ~speckle.cells.reflector_samples(region)
    intensity = region.amplitude[kept].astype(float) ** 2 / omega[kept]
    # The local RMS follows the speckle a little. A slight power gives back the spread that it hid.
    seen = np.log(intensity.mean()) - np.log(intensity).mean()
    intensity **= (np.average(speckle.gap, weights=speckle.weight) / seen) ** (1 / _GAP_GROWTH)
    return np.sqrt(intensity / intensity.mean()), kept


def _mixtures(x: Array, independent: float) -> dict[str, Law]:
    data, found = binned(x), dict[str, Law]()
    for name, family in FAMILIES.items():
        with suppress(NoDataError):
            fit = best_mixture(data, family, independent)
            if len(fit.weights) > 1:
                found[f"{name} mixture of {len(fit.weights)}"] = fit
    return found


def _row(name: str, law: Law, x: Array, independent: float, bins: int) -> Row:
    likelihood = float(law.log_density(x).mean())
    parameters = ", ".join(_parameter_text(*each) for each in law.parameters.items())
    scores = {"ks": ks_distance(x, law), "kl": kl_divergence(x, law, bins=bins)}
    return {
        "model": name,
        "bic": _bic(law, likelihood, independent),
        "log_likelihood": likelihood,
        **scores,
        "parameters": parameters,
        **law.parameters,
    }


def _parameter_text(name: str, value: float) -> str:
    is_bound = name == "alpha" and value >= AT_BOUND
    return f"{name} {MAX_ALPHA:g}+" if is_bound else f"{name} {value:.4g}"


def _bic(law: Law, mean_log_density: float, independent: float) -> float:
    return law.parameter_count * math.log(independent) - 2 * independent * mean_log_density


def speckle_class(amplitudes: Array, independent: float) -> str:
    """The chapter's class: whichever of the four physical laws has the least BIC."""
    x, scores = usable_amplitudes(amplitudes), {}
    for name in SPECKLE_CLASSES:
        law = fit_distribution(x, name)
        if (
            law.parameters.get("alpha", 0) < _MANY_SCATTERERS
            and law.parameters.get("kappa", 1) > _LEAST_COHERENCE
        ):
            scores[name] = _bic(law, law.log_density(x).mean(), independent)
    return SPECKLE_CLASSES[min(scores, key=scores.__getitem__)]


def window_summary(frame: Envelope, scoring: FitQuality | None = None) -> pd.DataFrame:
    """For each law, the mean scores over whole, disjoint windows, and the chi-square pass rate."""
    scoring = scoring or FitQuality()
    size = middle_size(scoring.size.window(frame))
    scores = window_scores(frame, size, scoring.bins, tiles=True).reshape(len(SCORED_LAWS), 4, -1)
    scores = scores[:, :, np.isfinite(scores[0, 0])]
    rows = []
    for index, (name, (ks, kl, chi_square, shape)) in enumerate(
        zip(SCORED_LAWS, scores, strict=True)
    ):
        row: Row = {
            "model": name,
            "windows": len(ks),
            "mean_ks": np.nan,
            "mean_kl": np.nan,
            "chi_square_pass_rate": np.nan,
        }
        if len(ks):
            limit = _chi_square_limit(index, float(np.median(shape)), frame.cell.size, size)
            row |= {
                "mean_ks": ks.mean(),
                "mean_kl": kl.mean(),
                "chi_square_pass_rate": np.mean(chi_square <= limit),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _chi_square_limit(
    model: int, shape: float, cell: tuple[float, float], size: tuple[int, int]
) -> float:
    """The statistic that 95% of windows stay under, in speckle of this law and this correlation.

    The chi-square law itself holds only for independent samples, and would fail most windows.
    """
    counts = np.maximum(np.array(_NULL_TILES) * 11 // np.maximum(size, 11), 8)
    speckle = nakagami_speckle(np.full(counts * size, shape), 1, cell, rng=0)
    null = Envelope.of(speckle**2 if SCORED_LAWS[model] == "gamma" else speckle)
    return float(np.nanquantile(window_scores(null, size, 2, tiles=True)[model, 2], 0.95))
