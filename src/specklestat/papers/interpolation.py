"""The IVUS chapter's section 2: what interpolation does to Rayleigh speckle."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import ndimage, stats

from specklestat.core.arrays import Array
from specklestat.ivus.polar import average_rows
from specklestat.maps.fit_scores import SCORED_DISTRIBUTIONS
from specklestat.papers.claims import Claim, Experiment, PairedDifference, compare_pairs
from specklestat.report import charts
from specklestat.simulate.speckle import nakagami_speckle
from specklestat.simulate.textures import random_walk
from specklestat.stats.distances import ks_distance
from specklestat.stats.distributions import fit_distribution
from specklestat.stats.rayleigh_sum import RayleighSum

_TERMS = range(2, 21)
_IMAGES = 5
_CLOSE_FIT = 0.01  # A histogram would not show a KS distance below this.
_APPROXIMATIONS = ("gamma", "normal")
_RAW, _INTERPOLATED, _CORRELATED = "random walk", "random walk, bilinear", "correlated, mean of 8"


def run_interpolation_study(size: int, rng: np.random.Generator) -> Experiment:
    """Reproduce figures 13.2 and 13.3, on square images with `size` samples per side."""
    errors = pd.DataFrame(
        {
            "terms": count,
            "weights": kind,
            **{name: RayleighSum(weights / weights.sum()).error(name) for name in _APPROXIMATIONS},
        }
        for count in _TERMS
        for kind, weights in (("equal", np.ones(count)), ("random", rng.random(count)))
    )
    samples, rows = {}, []
    for image in range(_IMAGES):
        samples = _simulate_samples(size, rng)
        rows += [
            {"data": name, "image": image, **_measure_distances(x)} for name, x in samples.items()
        ]
    distances = pd.DataFrame(rows)
    figures = [
        (
            _draw_characteristic_functions(errors),
            "Figure 13.2: characteristic functions, and the error of each approximation.",
        ),
        (
            _draw_histograms(samples),
            "Figure 13.3: speckle, and its histogram before and after interpolation.",
        ),
    ]
    method = (
        "Rayleigh sums were computed exactly, and distributions were compared by their "
        "KS distance in "
        f"{_IMAGES} simulated images of {size} x {size} samples."
    )
    means = distances.drop(columns="image").groupby("data", sort=False).mean().reset_index()
    tables = {"approximation_errors": errors, "ks_distances": means}
    return Experiment(
        "Interpolation (IVUS chapter, section 2)",
        method,
        _test_claims(errors, distances),
        tables,
        figures,
    )


def _simulate_samples(size: int, rng: np.random.Generator) -> dict[str, Array]:
    walk = random_walk(np.ones((size, size)), rng=rng)
    between = rng.uniform(0, size - 1, (2, size, size))
    oversampled = nakagami_speckle(np.ones((8 * size, size)), 1, (4.7, 0.5), rng=rng)
    return {
        _RAW: walk,
        _INTERPOLATED: ndimage.map_coordinates(walk, between, order=1),
        _CORRELATED: average_rows(oversampled, 8),
    }


def _measure_distances(x: Array) -> dict[str, float]:
    distributions = {name: fit_distribution(x, name) for name in SCORED_DISTRIBUTIONS} | {
        "normal": stats.norm(x.mean(), x.std())
    }
    return {name: ks_distance(x, model) for name, model in distributions.items()}


def _test_claims(errors: pd.DataFrame, distances: pd.DataFrame) -> list[Claim]:
    raw, interpolated, correlated = (rows for _, rows in distances.groupby("data", sort=False))
    wins = int((errors["gamma"] < errors["normal"]).sum())
    over_limit = PairedDifference.of(raw["rayleigh"], _CLOSE_FIT)
    return [
        Claim(
            "Gamma approximates a sum of Rayleighs better than the normal distribution",
            "figure 13.2",
            f"in {wins} of {len(errors)} cases, computed exactly",
            wins == len(errors),
        ),
        Claim(
            "Random-walk speckle is Rayleigh before interpolation",
            "figure 13.3b",
            f"KS minus a limit of {_CLOSE_FIT}: {over_limit}",
            over_limit.is_negative,
        ),
        Claim(
            "After interpolation Gamma fits better than Rayleigh and normal",
            "figure 13.3c",
            *compare_pairs(interpolated, ("gamma", "rayleigh"), ("gamma", "normal")),
        ),
        Claim(
            "After interpolating independent samples Gamma fits better than Nakagami",
            "section 1",
            *compare_pairs(interpolated, ("gamma", "nakagami")),
            "A sum of independent Rayleighs is less skewed than the Gamma distribution "
            "of the same mean "
            "and variance.",
        ),
        Claim(
            "After averaging correlated samples Gamma fits better than Nakagami",
            "section 4",
            *compare_pairs(correlated, ("gamma", "nakagami")),
            "Oversampled RF is correlated, so this is the case that real scans present.",
        ),
    ]


def _draw_characteristic_functions(errors: pd.DataFrame) -> Figure:
    figure, (curves, *panels) = charts.create_chart(3)
    model, t = RayleighSum([0.25] * 4), np.linspace(0, 12, 300)
    for name, style in ((None, "k"), ("gamma", "C0--"), ("normal", "C1:")):
        curves.plot(t, model.characteristic(t, name).real, style, label=name or "exact")
        if name:
            curves.plot(
                t,
                abs(model.characteristic(t, name) - model.characteristic(t)),
                style[:2] + "-.",
                lw=0.8,
                label=f"{name}'s error",
            )
    curves.set(title="Four equal terms", xlabel="t", ylabel="real part")
    for axes, (kind, rows) in zip(panels, errors.groupby("weights"), strict=True):
        axes.plot(rows["terms"], rows[list(_APPROXIMATIONS)], marker=".", label=_APPROXIMATIONS)
        axes.set(
            title=f"{kind.capitalize()} weights",
            xlabel="terms",
            ylabel="greatest error",
            ylim=(0, None),
            xticks=range(2, 21, 3),
        )
    for axes in (curves, *panels):
        axes.legend(frameon=False, fontsize=8)
    return figure


def _draw_histograms(samples: dict[str, Array]) -> Figure:
    figure, (image_axes, *panels) = charts.create_chart(4, size=(3.3, 3))
    image_axes.imshow(samples[_RAW][:100, :100], cmap="gray")
    image_axes.set_title("Simulated speckle")
    image_axes.set_axis_off()
    for axes, (name, x) in zip(panels, samples.items(), strict=True):
        charts.draw_histogram(
            axes, x, {model: fit_distribution(x, model) for model in SCORED_DISTRIBUTIONS}
        )
        axes.set_title(name.capitalize())
    return figure
