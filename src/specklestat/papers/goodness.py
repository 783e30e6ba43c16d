"""Section 4 of the IVUS chapter: which distribution or mixture fits each image and tissue best."""

import pandas as pd

from specklestat.core.arrays import Array
from specklestat.maps.fit_report import (
    SCORE_TITLES,
    draw_distribution_boxes,
    draw_score_boxes,
    run_t_tests,
)
from specklestat.papers.claims import Claim, Experiment, compare_pairs, decide_verdict
from specklestat.report import charts
from specklestat.stats.binning import bin_amplitudes
from specklestat.stats.distances import kl_divergence, ks_distance
from specklestat.stats.em import FAMILIES, fit_mixture

_PASS_RATES = {"gamma": "85%", "nakagami": "70%", "rayleigh": "under 10%"}
_CHAPTERS_IMAGES = 50
_LEVEL = 0.05  # The level of significance.
# A test at the 5% level has no power if it passes this fraction of the worst distribution's
# windows.
_POWERLESS = 0.9


def run_goodness_study(images: pd.DataFrame, developed: pd.DataFrame, source: str) -> Experiment:
    """Reproduce figure 13.5, table 13.1 and the pass rates.

    `developed` has the scores of fully developed speckle.
    """
    tests, count = run_t_tests(images), images["image"].nunique()
    scores = images.pivot(index="image", columns="model")
    claims = [
        Claim(
            f"By {title}, Gamma fits best, then Nakagami, then Rayleigh",
            "figure 13.5",
            *compare_pairs(scores[measure], ("gamma", "nakagami"), ("nakagami", "rayleigh")),
        )
        for measure, title in SCORE_TITLES.items()
    ]
    worst = float(tests["welch_p"].max(skipna=False))
    claims.append(
        Claim(
            "Every difference is significant by Welch's test",
            "table 13.1",
            f"largest p {worst:.2g}",
            decide_verdict(holds=worst < _LEVEL, refuted=count >= _CHAPTERS_IMAGES),
            f"With fewer than its {_CHAPTERS_IMAGES} images, a larger p would refute nothing.",
        )
    )
    claims.append(_judge_pass_rates(developed))
    method = (
        "Distributions were scored in disjoint 11 x 11 windows, with 30 bins, "
        f"of {count} {source} after "
        "the chapter's chain."
    )
    figure = draw_score_boxes(images), "Figure 13.5: each image's mean score."
    return Experiment(
        "Goodness of fit (IVUS chapter, section 4)",
        method,
        claims,
        {
            "mean_scores": images.groupby("model")[list(SCORE_TITLES)].mean().reset_index(),
            "welch_tests": tests,
        },
        [figure],
    )


def _judge_pass_rates(images: pd.DataFrame) -> Claim:
    rates = images.pivot(index="image", columns="model", values="chi_square_pass_rate")
    pairs = ("nakagami", "gamma"), ("rayleigh", "nakagami"), ("rayleigh", "a tenth")
    _, holds = compare_pairs(rates.assign(**{"a tenth": 0.1}), *pairs)
    has_power = rates.mean().min() < _POWERLESS
    return Claim(
        "Gamma passes the chi-square test most often, then Nakagami, and Rayleigh seldom",
        ", ".join(f"{name} {rate}" for name, rate in _PASS_RATES.items()),
        ", ".join(f"{name} {rates[name].mean():.0%}" for name in _PASS_RATES),
        holds if has_power else None,
        "Our test allows for correlated samples, which leaves a window of 11 x 11 little power. "
        "If it rejects no distribution, it ranks none. "
        "The chapter does not give its areas or its test.",
    )


def score_mixtures(amplitudes: Array) -> list[dict[str, object]]:
    """Fit each family's mixture of three components to one plaque, and score it."""
    data = bin_amplitudes(amplitudes)
    fits = {name: fit_mixture(data, family, 3, 1e-8) for name, family in FAMILIES.items()}
    return [
        {
            "family": name,
            "ks": ks_distance(amplitudes, fit),
            "kl": kl_divergence(amplitudes, fit),
            "log_likelihood": fit.log_likelihood,
        }
        for name, fit in fits.items()
    ]


def run_mixture_study(plaques: pd.DataFrame, source: str) -> Experiment:
    """Compare the three families of mixtures on each class of plaque."""
    means = plaques.groupby(["tissue", "family"], sort=False).mean().reset_index()
    figure, panels = charts.create_chart(means["tissue"].nunique(), size=(3.3, 3))
    claims = []
    for axes, (tissue, rows) in zip(panels, plaques.groupby("tissue", sort=False), strict=True):
        draw_distribution_boxes(axes, rows["ks"], rows["family"])
        axes.set(title=tissue.capitalize(), ylabel="KS distance")
        ks = pd.DataFrame({name: fits["ks"].to_numpy() for name, fits in rows.groupby("family")})
        claims.append(
            Claim(
                f"The Gamma mixture fits {tissue} tissue best",
                "section 1 (we have not seen its section 6)",
                *compare_pairs(ks, ("gamma", "nakagami"), ("gamma", "rayleigh")),
                "With three components Gamma and Nakagami are both flexible, and differ little.",
            )
        )
    method = f"Mixtures of three were fitted to each tissue of the {source}, and compared by KS."
    return Experiment(
        "Mixtures by tissue (IVUS chapter)",
        method,
        claims,
        {"mean_scores": means},
        [(figure, "One fit for each frame.")],
    )
