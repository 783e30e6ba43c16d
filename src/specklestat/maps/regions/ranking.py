"""Ranking of the speckle distributions and mixtures by how well they fit a region."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, Pair, Row, choose_odd_stride
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.sums import get_middle_size
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.io.masks import RoiLike, resolve_regions
from specklestat.maps.detrending import DetrendedSpeckle
from specklestat.maps.fit_scores import SCORED_DISTRIBUTIONS
from specklestat.maps.goodness_of_fit import GoodnessOfFit, score_frame
from specklestat.maps.windows import WindowSize
from specklestat.scan.labels import validate_mask
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope
from specklestat.simulate.speckle import nakagami_speckle
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.distances import kl_divergence, ks_distance
from specklestat.stats.distributions import (
    DISTRIBUTIONS,
    AmplitudeModel,
    fit_distribution,
    select_usable_amplitudes,
)
from specklestat.stats.em import FAMILIES, select_mixture
from specklestat.stats.homodyned import AT_BOUND, MAX_ALPHA

SPECKLE_CLASSES = {
    "rayleigh": "fully developed",
    "rice": "fully resolved",
    "k": "partially developed",
    "homodyned-k": "partially resolved",
}
# Clustering or coherence that changes m by less than about 5% counts as none.
_MANY_SCATTERERS, _MIN_COHERENCE = 15.0, 0.35
_DOWNSAMPLED = "of no known class, since downsampling changed it"
_MAX_SAMPLES = 200_000
# In Rayleigh speckle, the gap of intensity ** p is about proportional to p ** _GAP_GROWTH.
_GAP_GROWTH = 1.73
_NULL_TILES = (40, 25)


@dataclass(frozen=True)
class Ranking:
    """The distributions that were fitted to one region, and their scores."""

    table: pd.DataFrame  # one row for each distribution, ordered by BIC, with its parameters
    laws: dict[str, AmplitudeModel]  # The fitted models, by their names in the table.
    windows: pd.DataFrame  # the mean KS and KL over disjoint windows, and the chi-square pass rate
    speckle_class: str
    amplitudes: Array  # They are divided by their local RMS, and multiplied by the region's RMS.


def rank_models(
    envelope: ArrayLike,
    roi: RoiLike | None = None,
    *,
    window: WindowSize | None = None,
    bins: int | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
) -> Ranking:
    """Fit every single distribution and mixture to a region, and rank them.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        This and the options `cell`, `band` and `exclude` are as for `nakagami`. The frames of a
        stack are pooled.
    roi : array_like, path or box, optional
        The region is where this is non-zero. By default it is every usable sample.
    window, bins
        The settings of the scores in small windows, as for `goodness_of_fit_maps`.

    Returns
    -------
    Ranking

    Notes
    -----
    The intensity is first divided by its local mean, and samples on brightness edges are left out,
    as for the m of `region_statistics`. Otherwise attenuation alone would make the K distribution
    or a mixture fit best. Omega is the region's own. For a mixture of the amplitudes as they are,
    use `GammaMixture`.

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
    frames = Frames.of(envelope, cell=cell, band=band, exclude=exclude, downsampled=True)
    if isinstance(roi, str | os.PathLike | Mapping):
        regions = resolve_regions(roi, envelope)
        roi = regions.labels if regions else None
    return rank_frames(frames, roi, GoodnessOfFit.given(window=window, bins=bins))


def rank_frames(frames: Frames, roi: ArrayLike | None, scoring: GoodnessOfFit) -> Ranking:
    """Compute `rank_models` for frames that are already prepared."""
    inside = None if roi is None else validate_mask(roi, frames.shape) != 0
    area = math.prod(frames.geometry.shape) if inside is None else inside.sum(axis=(-2, -1)).mean()
    step = choose_odd_stride(len(frames) * area, 2 * _MAX_SAMPLES)

    def gather(frame: Frame) -> tuple[Array, float, float, pd.DataFrame]:
        region = frame.region(inside)
        select_usable_amplitudes(region.amplitude)  # This refuses a region with too few samples.
        detrended, kept = remove_brightness(region)
        level = np.sqrt(np.mean(region.amplitude[region.usable].astype(float) ** 2)) * region.scale
        independent = float(np.sum(kept.sum(axis=1) / region.cell.redundancy()[1]))
        return detrended[::step], level, independent, summarise_windows(region, scoring)

    detrended, levels, counts, windows = zip(*frames.found(gather), strict=True)
    x = np.concatenate(detrended) * np.sqrt(np.average(np.square(levels), weights=counts))
    independent = min(sum(counts), len(x))
    laws = {name: fit_distribution(x, name) for name in DISTRIBUTIONS} | _fit_mixtures(
        x, independent
    )
    table = pd.DataFrame(
        [_score_model(name, model, x, independent, scoring.bins) for name, model in laws.items()]
    )
    table = table.assign(bic=table["bic"] - table["bic"].min()).sort_values(
        "bic", ignore_index=True
    )
    pooled = pd.concat(windows).groupby("model", sort=False, as_index=False).mean()
    return Ranking(
        frames.marked(table.rename(columns={"bic": "bic_over_best"})),
        laws,
        frames.marked(pooled),
        _DOWNSAMPLED if frames.facts.processed else classify_speckle(x, independent),
        x,
    )


def remove_brightness(region: Envelope) -> tuple[Array, Array]:
    """Return the amplitudes divided by their local RMS, and the mask of those that were kept.

    Samples on brightness edges and isolated reflectors are left out.
    """
    speckle = DetrendedSpeckle.of_frame(region)
    omega, off_edge = speckle.cells.on_samples([speckle.omega, speckle.off_edge], region)
    kept = off_edge > min(0.5, np.nanmedian(off_edge) - 1e-3)
    kept &= ~speckle.cells.reflector_samples(region)
    intensity = region.amplitude[kept].astype(float) ** 2 / omega[kept]
    # The local RMS absorbs a little of the speckle. A power slightly above 1 restores that
    # variance.
    observed_gap = np.log(intensity.mean()) - np.log(intensity).mean()
    intensity **= (np.average(speckle.gap, weights=speckle.weight) / observed_gap) ** (
        1 / _GAP_GROWTH
    )
    return np.sqrt(intensity / intensity.mean()), kept


def _fit_mixtures(x: Array, independent: float) -> dict[str, AmplitudeModel]:
    data, found = bin_amplitudes(x), dict[str, AmplitudeModel]()
    for name, family in FAMILIES.items():
        with suppress(NoDataError):
            fit = select_mixture(data, family, independent)
            if len(fit.weights) > 1:
                found[f"{name} mixture of {len(fit.weights)}"] = fit
    return found


def _score_model(name: str, model: AmplitudeModel, x: Array, independent: float, bins: int) -> Row:
    likelihood = float(model.log_density(x).mean())
    parameters = ", ".join(_format_parameter(*each) for each in model.parameters.items())
    scores = {"ks": ks_distance(x, model), "kl": kl_divergence(x, model, bins=bins)}
    return {
        "model": name,
        "bic": _compute_bic(model, likelihood, independent),
        "log_likelihood": likelihood,
        **scores,
        "parameters": parameters,
        **model.parameters,
    }


def _format_parameter(name: str, value: float) -> str:
    is_bound = name == "alpha" and value >= AT_BOUND
    return f"{name} {MAX_ALPHA:g}+" if is_bound else f"{name} {value:.4g}"


def _compute_bic(model: AmplitudeModel, mean_log_density: float, independent: float) -> float:
    return model.parameter_count * math.log(independent) - 2 * independent * mean_log_density


def classify_speckle(amplitudes: Array, independent: float) -> str:
    """Return the class of whichever of the four physical distributions has the lowest BIC."""
    x, scores = select_usable_amplitudes(amplitudes), {}
    for name in SPECKLE_CLASSES:
        model = fit_distribution(x, name)
        if (
            model.parameters.get("alpha", 0) < _MANY_SCATTERERS
            and model.parameters.get("kappa", 1) > _MIN_COHERENCE
        ):
            scores[name] = _compute_bic(model, model.log_density(x).mean(), independent)
    return SPECKLE_CLASSES[min(scores, key=scores.__getitem__)]


def summarise_windows(frame: Envelope, scoring: GoodnessOfFit | None = None) -> pd.DataFrame:
    """Return each distribution's mean scores and chi-square pass rate in disjoint windows."""
    scoring = scoring or GoodnessOfFit()
    size = get_middle_size(scoring.size.window(frame))
    scores = score_frame(frame, size, scoring.bins, tiles=True).reshape(
        len(SCORED_DISTRIBUTIONS), 4, -1
    )
    scores = scores[:, :, np.isfinite(scores[0, 0])]
    rows = []
    for index, (name, (ks, kl, chi_square, shape)) in enumerate(
        zip(SCORED_DISTRIBUTIONS, scores, strict=True)
    ):
        row: Row = {
            "model": name,
            "windows": len(ks),
            "mean_ks": np.nan,
            "mean_kl": np.nan,
            "chi_square_pass_rate": np.nan,
        }
        if len(ks):
            limit = _simulate_chi_square_limit(
                index, float(np.median(shape)), frame.cell.size, size
            )
            row |= {
                "mean_ks": ks.mean(),
                "mean_kl": kl.mean(),
                "chi_square_pass_rate": np.mean(chi_square <= limit),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _simulate_chi_square_limit(
    model: int, shape: float, cell: tuple[float, float], size: tuple[int, int]
) -> float:
    """Simulate the 95th percentile of the statistic for this distribution and correlation.

    The chi-square distribution applies only to independent samples, and would reject most windows.
    """
    counts = np.maximum(np.array(_NULL_TILES) * 11 // np.maximum(size, 11), 8)
    speckle = nakagami_speckle(np.full(counts * size, shape), 1, cell, rng=0)
    null = Envelope.of(speckle**2 if SCORED_DISTRIBUTIONS[model] == "gamma" else speckle)
    return float(np.nanquantile(score_frame(null, size, 2, tiles=True)[model, 2], 0.95))
