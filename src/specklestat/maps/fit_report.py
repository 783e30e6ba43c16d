"""The files and the report of the command `fit`, which compares speckle distributions."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy  # Its slow module `stats` loads when it is first used.
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.engine.folder import REPORT
from specklestat.engine.frames import Frames
from specklestat.io.tables import write_table
from specklestat.maps.fit_scores import SCORED_DISTRIBUTIONS
from specklestat.maps.goodness_of_fit import GoodnessOfFit
from specklestat.maps.methods import describe_ranking, describe_window_scores
from specklestat.maps.regions.ranking import Ranking, rank_frames, summarise_windows
from specklestat.report import charts, facts, methods
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.recording import Recording
from specklestat.scan.labels import mask_at

FILES = ("models.csv", "windows.csv", "tests.csv", "fit.png", REPORT)
_WINDOW_NOTE = (
    "Each distribution was fitted by maximum likelihood in disjoint windows. A window passes the "
    "chi-square test if its statistic is below the 95th percentile of simulated windows with the "
    "same distribution and speckle correlation."
)
_BEST_SINGLE_MODELS = 2  # drawn in addition to the best model, Nakagami and Rayleigh
RANKING_COLUMNS = ["model", "bic_over_best", "log_likelihood", "ks", "kl", "parameters"]


def fit_scan(recording: Recording, roi: Array | None, scoring: GoodnessOfFit) -> Ranking:
    """Rank the distributions for one scan's region, and write the tables and the report."""
    scan, frames, folder = recording.scan, recording.frames, recording.folder
    ranking = rank_frames(frames, roi, scoring)
    write_table(ranking.table.assign(speckle_class=ranking.speckle_class), folder / "models.csv")
    write_table(ranking.windows, folder / "windows.csv")
    report = facts.start_report("Speckle models", scan)
    report.text(f"With smooth changes of gain removed, the speckle is {ranking.speckle_class}.")
    recording.describe_roi(report)
    if roi is not None:
        report.figure(
            _draw_region(frames, roi),
            "The region, in the first frame that has it.",
            name="region",
        )
    caption = "The region's histogram and Q-Q plot, with the best distributions."
    report.figure(_draw_distributions(ranking), caption, folder / "fit.png")
    report.heading("The region as a whole")
    report.text(
        "The models are ranked by BIC for the region's independent samples. The intensity was "
        "first divided by its local mean, as it is for m."
    )
    report.frame(ranking.table[RANKING_COLUMNS])
    report.heading("In small windows")
    report.text(_WINDOW_NOTE)
    report.frame(ranking.windows)
    settings = {
        "window": scoring.size,
        "bins": scoring.bins,
        "region": "all" if roi is None else recording.roi.name or "given",
    }
    given = settings | vars(frames.recipe.preparation)
    facts.end_report(report, [facts.format_setting(*each) for each in given.items()], scan)
    report.methods(
        methods.describe_scan(frames.recipe.acquisition),
        *_describe_preparation(frames),
        recording.roi.method,
        describe_ranking(),
        describe_window_scores(scoring.size, scoring.bins),
    )
    report.save(folder / REPORT)
    return ranking


def _draw_distributions(ranking: Ranking) -> Figure:
    ranked = list(ranking.table["model"])
    single = [name for name in ranked if "mixture" not in name]
    drawn = ranked[0], *single[:_BEST_SINGLE_MODELS], "nakagami", "rayleigh"
    models = {name: ranking.laws[name] for name in drawn}
    figure, (left, right) = charts.create_chart(2, size=(5.2, 3.8))
    charts.draw_histogram(left, ranking.amplitudes, models)
    charts.draw_quantiles(right, ranking.amplitudes, models)
    return figure


def _draw_region(frames: Frames, roi: Array) -> Figure:
    position = next(n for n in range(len(frames)) if mask_at(roi, n).any())
    panels = Panels(frames.geometry, 1)
    panels.regions(panels.bmode("B-mode", frames[position].amplitude), mask_at(roi, position))
    return panels.figure


def _describe_preparation(frames: Frames) -> list[str]:
    known, preparation = frames.recipe.acquisition, frames.recipe.preparation
    used = {"cell": preparation.cell_size, "exclude": preparation.exclude}
    return [*methods.describe_detection(known, frames.facts), *methods.describe_preparation(used)]


def fit_scans(
    scans: Iterable[tuple[Frames, Array | None]], folder: Path, scoring: GoodnessOfFit
) -> pd.DataFrame:
    """Compare the distributions over many scans, as Vegas-Sanchez-Ferrero et al. (2014) did.

    Each scan counts as one image, however many frames it has.
    """
    data: list[str] = []
    sentences: list[str] = []

    def summary(frames: Frames, roi: Array | None) -> pd.DataFrame:
        data.append(methods.summarise_data(frames.recipe.acquisition))
        sentences.extend(_describe_preparation(frames))
        parts = frames.found(lambda frame: summarise_windows(frame.region(roi), scoring))
        return pd.concat(parts).groupby("model", sort=False, as_index=False).mean()

    summaries = [
        (f"{count}: {frames.facts.file}", summary(frames, roi))
        for count, (frames, roi) in enumerate(scans, 1)
    ]
    images = combine_images(summaries)
    tests = run_t_tests(images)
    write_table(images, folder / "windows.csv")
    write_table(tests, folder / "tests.csv")
    report = Report(f"Speckle models of {len(summaries)} scans")
    report.text(f"{_WINDOW_NOTE} Window: {scoring.size}; bins: {scoring.bins}.")
    report.figure(
        draw_score_boxes(images), "Each scan's mean score; lower is better.", folder / "fit.png"
    )
    report.heading("Tests")
    report.text(
        "Vegas-Sanchez-Ferrero et al. (2014) used Welch's test. The paired test suits the design "
        "better, because every distribution is scored on every scan."
    )
    report.frame(tests)
    report.heading("Scans")
    report.frame(images)
    report.methods(
        methods.describe_scans(data),
        *sentences,
        describe_window_scores(scoring.size, scoring.bins),
        f"The {len(summaries)} scans' mean scores were compared by Welch's and paired t-tests.",
    )
    report.save(folder / REPORT)
    return tests


SCORE_TITLES = {"mean_kl": "KL divergence", "mean_ks": "KS distance"}


def combine_images(summaries: Iterable[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Return one row for each image and distribution, from each image's `summarise_windows`."""
    table = pd.concat(dict(summaries), names=["image"])
    return table.reset_index(level=0).dropna(subset="mean_ks").reset_index(drop=True)


def run_t_tests(images: pd.DataFrame) -> pd.DataFrame:
    """Compare each pair of distributions by Welch's test and by the paired t test."""
    rows = []
    for measure, (first, second) in itertools.product(
        SCORE_TITLES, itertools.combinations(SCORED_DISTRIBUTIONS[::-1], 2)
    ):
        a, b = (
            images.loc[images["model"] == name, measure].to_numpy(float) for name in (first, second)
        )
        row = {
            "measure": SCORE_TITLES[measure],
            "first": first,
            "second": second,
            "difference": a.mean() - b.mean(),
        }
        if np.ptp(a - b) > 0:
            row |= {
                "welch_p": scipy.stats.ttest_ind(a, b, equal_var=False).pvalue,
                "paired_p": scipy.stats.ttest_rel(a, b).pvalue,
            }
        rows.append(row)
    return pd.DataFrame(
        rows, columns=["measure", "first", "second", "difference", "welch_p", "paired_p"]
    )


def draw_score_boxes(images: pd.DataFrame) -> Figure:
    """Draw box plots of each distribution's mean scores over the images."""
    figure, panels = charts.create_chart(2)
    for axes, (measure, title) in zip(panels, SCORE_TITLES.items(), strict=True):
        draw_distribution_boxes(axes, images[measure], images["model"])
        axes.set(title=title, ylabel="mean over an image's windows")
    return figure


def draw_distribution_boxes(axes: Axes, scores: pd.Series, models: pd.Series) -> None:
    """Draw one box of scores for each distribution."""
    charts.draw_boxes(
        axes,
        {
            charts.format_distribution_name(name): scores[models == name].to_numpy()
            for name in SCORED_DISTRIBUTIONS
        },
    )
