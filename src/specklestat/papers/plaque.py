"""What the IVUS chapter builds on its mixture: probability maps, a classifier and a filter.

We have not seen those sections, so the claims are what its introduction implies.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array
from specklestat.despeckling.filters import despeckle
from specklestat.despeckling.quality import measure_anatomy_lost, measure_quality
from specklestat.ivus import chain
from specklestat.ivus import tissue_figures as figures
from specklestat.ivus.classifier import PlaqueClassifier
from specklestat.ivus.polar import CALCIFIED, LUMEN, TISSUES, choose_isotropic_factor
from specklestat.ivus.tissue_maps import COMPONENTS, probability_maps
from specklestat.papers.claims import Claim, Experiment, PairedDifference, combine_verdicts
from specklestat.report import charts
from specklestat.report.greys import find_white_amplitude
from specklestat.report.panels import Panels
from specklestat.scan.geometry import Geometry

Artery = tuple[xr.DataArray, Array]  # Polar RF, and its true labels.
_UNSEEN = "our reading of section 1 (we have not seen its section {})"
_FAMILIES = ("gamma", "nakagami", "rayleigh")
_FILTERS = ("posrad", "srad", "nonlocal")
_FILTER_TITLES = {
    "unfiltered": "Unfiltered (simulated)",
    "posrad": "POSRAD",
    "srad": "SRAD",
    "nonlocal": "Non-local",
}
_CNR = "contrast-to-noise ratio"


def to_reconstructed_grid(labels: Array) -> Array:
    """Select a frame's labels at the rows that the reconstruction chain keeps."""
    factor = choose_isotropic_factor(labels.shape)
    return labels[factor // 2 :: factor][: len(labels) // factor]


def run_probability_study(arteries: Sequence[Artery]) -> Experiment:
    """Test whether the posterior probabilities of a frame's own mixture mark blood and calcium."""
    results = [probability_maps(scan) for scan, _ in arteries]
    table = pd.DataFrame(
        {"artery": number, "tissue": tissue}
        | {
            f"component_{k}": np.nanmean(result[f"component_{k}"].values[labels == label])
            for k in range(1, COMPONENTS + 1)
        }
        for number, (result, (_, labels)) in enumerate(zip(results, arteries, strict=True))
        for label, tissue in TISSUES.items()
        if (labels == label).any()
    )
    claims = []
    for component, which, label in ((1, "darkest", LUMEN), (COMPONENTS, "brightest", CALCIFIED)):
        means = table.pivot(index="artery", columns="tissue", values=f"component_{component}")
        own = means.pop(TISSUES[label])
        gap = PairedDifference.of(own, means.max(axis=1))
        claims.append(
            Claim(
                f"The {which} component's map marks {TISSUES[label]} tissue",
                _UNSEEN.format(6),
                f"probability {own.mean():.2f}, above the next tissue by {gap}",
                gap.is_positive,
                "Components are bands of brightness, so one may hold several tissues.",
            )
        )
    return Experiment(
        "Probability maps (IVUS chapter)",
        f"Gamma mixtures of {COMPONENTS} were fitted to {len(arteries)} simulated arteries.",
        claims,
        {"mean_probabilities": table.drop(columns="artery").groupby("tissue").mean().reset_index()},
        [(figures.plot_probabilities(results[0]), "The first artery, polar and Cartesian.")],
    )


def run_classifier_study(training: Sequence[Artery], testing: Sequence[Artery]) -> Experiment:
    """Score Bayes' rule with each family of mixtures, and our classifier, on unseen arteries."""
    classifiers = {name: PlaqueClassifier("bayes", family=name) for name in _FAMILIES}
    accuracies = {}
    for name, classifier in (classifiers | {"context (ours)": PlaqueClassifier()}).items():
        classifier.fit([scan for scan, _ in training], [labels for _, labels in training])
        accuracies[name] = np.array(
            [
                np.mean((classifier.predict(scan).values == labels)[labels > 0])
                for scan, labels in testing
            ]
        )
    gaps = {
        name: PairedDifference.of(accuracies["gamma"], accuracies[name]) for name in _FAMILIES[1:]
    }
    claims = [
        Claim(
            "Gamma mixtures classify tissue better than Nakagami and Rayleigh mixtures",
            _UNSEEN.format(6),
            "its accuracy minus that of "
            + "; ".join(f"{name} {gap}" for name, gap in gaps.items()),
            combine_verdicts(gap.is_positive for gap in gaps.values()),
        ),
        Claim(
            "Four tissues are classified with an accuracy of 87%",
            "86.56%, in the abstract of the authors' later paper",
            f"{accuracies['gamma'].mean():.0%} of samples, by Bayes' rule",
            None,
            "That figure is of real plaques, which are not public. Simulations cannot test it.",
        ),
    ]
    figure, (axes,) = charts.create_chart(size=(6, 3.2))
    charts.draw_boxes(
        axes, {charts.format_distribution_name(name): each for name, each in accuracies.items()}
    )
    axes.set(ylabel="accuracy")
    means = pd.DataFrame(accuracies).mean().rename_axis("classifier").reset_index(name="accuracy")
    return Experiment(
        "The classifier (IVUS chapter)",
        f"Classifiers were trained on {len(training)} simulated arteries, and scored on the "
        f"labelled samples of {len(testing)} others.",
        claims,
        {"accuracies": means},
        [(figure, "One dot for each unseen artery.")],
    )


def run_filter_study(arteries: Sequence[Artery]) -> Experiment:
    """Compare the filter that probability maps steer with two filters that need no such maps."""
    rows, shown = [], dict[str, xr.DataArray]()
    for scan, labels in arteries:
        envelope, coarse = chain.reconstruct(scan), to_reconstructed_grid(labels)
        is_soft = (coarse > LUMEN) & (coarse != CALCIFIED)
        regions = np.select([coarse == LUMEN, is_soft], [1, 2])
        images = {"unfiltered": envelope} | {n: despeckle(envelope, method=n) for n in _FILTERS}
        levels = {name: 20 * np.log10(image.values) for name, image in images.items()}
        for name, image in images.items():
            lost = measure_anatomy_lost(levels["unfiltered"], levels[name])
            contrast = measure_quality(image.values, regions, linear=True)[_CNR]
            rows.append({"filter": name, _CNR: contrast, "anatomy lost (dB)": lost})
        shown = shown or images
    table = pd.DataFrame(rows)
    before, after = (table.loc[table["filter"] == name, _CNR] for name in ("unfiltered", "posrad"))
    gap = PairedDifference.of(after, before)
    claim = Claim(
        "The filter that probability maps steer makes plaque stand out from blood",
        _UNSEEN.format(7),
        f"{_CNR} {after.mean():.2f}, up by {gap}",
        gap.is_positive,
        "POSRAD, by the same authors, stands in for the chapter's filter. Any blur raises this "
        "score, so weigh it against the anatomy lost.",
    )
    panels = Panels(Geometry.of(shown["unfiltered"]), len(shown))
    for name, image in shown.items():
        panels.bmode(
            _FILTER_TITLES[name], image.values, find_white_amplitude(shown["unfiltered"].values)
        )
    return Experiment(
        "The filter (IVUS chapter)",
        f"The polar envelopes of {len(arteries)} simulated arteries were filtered at the default "
        "settings, and the lumen was compared with the soft plaque.",
        [claim],
        {"mean_scores": table.groupby("filter", sort=False).mean().reset_index()},
        [(panels.figure, "The first artery.")],
    )
