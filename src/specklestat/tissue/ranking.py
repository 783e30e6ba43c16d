"""Which law fits a region."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from specklestat.compiled import Array
from specklestat.distributions.distances import kl_divergence, ks_distance
from specklestat.distributions.laws import LAWS, fit_distribution, usable_amplitudes
from specklestat.errors import NoDataError
from specklestat.maps.cells import Cells, Detrended
from specklestat.maps.fit_quality import MODELS, WINDOW, checked_bins, window_scores
from specklestat.maps.sizes import Size
from specklestat.maps.sums import middle_size
from specklestat.mixtures.binning import binned
from specklestat.mixtures.em import FAMILIES, best_mixture
from specklestat.signal.analysis import Envelopes, Fields, checked_mask, mask_at
from specklestat.signal.frame import Frame
from specklestat.simulate.speckle import nakagami_speckle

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
_NULL_TILES = (40, 25)


@dataclass(frozen=True)
class Ranking:
    """The laws of one region."""

    table: pd.DataFrame  # best first, by BIC for the independent samples
    laws: dict[str, Any]  # by their name in the table
    windows: pd.DataFrame  # the mean KS and KL over disjoint windows, and the chi-square pass rate
    speckle_class: str  # judged with smooth gain taken out
    amplitudes: Array


def rank_models(
    envelope: Any,
    roi: Any = None,
    *,
    window: Any = WINDOW,
    bins: int | None = None,
    cell: Any = None,
    exclude: bool = True,
) -> Ranking:
    """Fit every single law and mixture to a region, and rank them.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        As for `nakagami`; so are `cell` and `exclude`. The frames of a stack are pooled.
    roi : array_like, optional
        The region is where this is non-zero; by default every usable sample.
    window, bins
        For the scores in small windows.

    Notes
    -----
    The ranking is of the amplitudes as they are, so gain that varies across the region favours
    mixtures. The speckle class and the scores in windows are free of that.
    """
    frames = Envelopes.of(envelope, cell=cell, exclude=exclude, downsampled=True)
    return rank_frames(frames, roi, window, bins)


def rank_frames(frames: Envelopes, roi: Any, window: Any, bins: int | None) -> Ranking:
    """`rank_models` of prepared envelopes."""
    inside = None if roi is None else checked_mask(roi, frames.values.shape) != 0
    area = math.prod(frames.geometry.shape) if inside is None else inside.sum(axis=(-2, -1)).mean()
    step = 1 + 2 * int(len(frames) * area // (2 * _MOST_SAMPLES))  # odd, to favour no lines

    def gather(frame: Frame) -> tuple[Array, Array, float, pd.DataFrame]:
        frame = frame if inside is None else frame.region(mask_at(inside, frame.position))
        x = usable_amplitudes(frame.amplitude)
        speckle = Detrended.of(Cells.of(frame))
        omega = speckle.cells.blocks.interpolate(speckle.cells.trimmed(speckle.omega)[None], frame)[
            0
        ]
        independent = float(np.sum(frame.usable.sum(axis=1) / frame.cell.redundancy()[1]))
        flat = x / np.sqrt(omega[frame.usable])
        return (
            x[::step] * frame.scale,
            flat[::step],
            independent,
            window_summary(frame, window, bins),
        )

    raw, flat, counts, windows = zip(*(found for *_, found in frames.each(gather)), strict=True)
    x, independent = np.concatenate(raw), min(sum(counts), sum(map(len, raw)))
    laws = {name: fit_distribution(x, name) for name in LAWS} | _mixtures(x, independent)
    table = pd.DataFrame(
        [_row(name, law, x, independent, checked_bins(bins)) for name, law in laws.items()]
    )
    table = table.assign(bic=table["bic"] - table["bic"].min()).sort_values(
        "bic", ignore_index=True
    )
    pooled = pd.concat(windows).groupby("model", sort=False, as_index=False).mean()
    return Ranking(
        frames.marked(table.rename(columns={"bic": "bic_over_best"})),
        laws,
        frames.marked(pooled),
        _DOWNSAMPLED
        if "processed" in frames.attrs
        else speckle_class(np.concatenate(flat), independent),
        x,
    )


def _mixtures(x: Array, independent: float) -> dict[str, Any]:
    data, found = binned(x), {}
    for name, family in FAMILIES.items():
        with suppress(NoDataError):
            fit = best_mixture(data, family, independent, 1e-8)
            if len(fit.weights) > 1:
                found[f"{name} mixture of {len(fit.weights)}"] = fit
    return found


def _row(name: str, law: Any, x: Array, independent: float, bins: int) -> Fields:
    likelihood = float(law.log_density(x).mean())
    parameters = ", ".join(f"{key} {value:.4g}" for key, value in law.parameters.items())
    scores = {"ks": ks_distance(x, law), "kl": kl_divergence(x, law, bins=bins)}
    return {
        "model": name,
        "bic": _bic(law, likelihood, independent),
        "log_likelihood": likelihood,
        **scores,
        "parameters": parameters,
    }


def _bic(law: Any, mean_log_density: float, independent: float) -> float:
    return law.parameter_count * math.log(independent) - 2 * independent * mean_log_density


def speckle_class(amplitudes: Any, independent: float) -> str:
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


def window_summary(frame: Frame, window: Any = WINDOW, bins: int | None = None) -> pd.DataFrame:
    """For each law, the mean scores over whole, disjoint windows, and the chi-square pass rate."""
    size = middle_size(Size.parse(window).window(frame))
    scores = window_scores(frame, size, checked_bins(bins), tiles=True).reshape(len(MODELS), 4, -1)
    scores = scores[:, :, np.isfinite(scores[0, 0])]
    rows = []
    for index, (name, (ks, kl, chi_square, shape)) in enumerate(zip(MODELS, scores, strict=True)):
        row: Fields = {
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
    null = Frame.of(speckle**2 if MODELS[model] == "gamma" else speckle)
    return float(np.nanquantile(window_scores(null, size, 2, tiles=True)[model, 2], 0.95))
