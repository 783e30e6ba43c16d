"""Ranking the laws of one scan, or comparing them over many."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from specklestat.core.arrays import Array
from specklestat.engine.frames import Frames
from specklestat.io.tables import write_table
from specklestat.maps.fit_quality import FitQuality
from specklestat.maps.regions.ranking import Ranking, rank_frames, window_summary
from specklestat.papers import goodness
from specklestat.report import charts, facts, methods
from specklestat.report.document import Report
from specklestat.report.panels import Panels
from specklestat.report.recording import REPORT, Recording
from specklestat.scan.labels import mask_at

FILES = ("models.csv", "windows.csv", "tests.csv", "fit.png", REPORT)
_WINDOW_NOTE = (
    "Maximum-likelihood fits in disjoint windows. A window passes the chi-square test if it scores "
    "within 95% of simulated windows of that law and of this speckle's correlation."
)
_BEST_SINGLE_LAWS = 2  # that are drawn, beside the best of all and the two usual ones
RANKING_COLUMNS = ["model", "bic_over_best", "log_likelihood", "ks", "kl", "parameters"]


def fit_scan(recording: Recording, roi: Array | None, scoring: FitQuality) -> Ranking:
    """Write the ranking of one scan's region."""
    scan, frames, folder = recording.scan, recording.frames, recording.folder
    ranking = rank_frames(frames, roi, scoring)
    write_table(ranking.table.assign(speckle_class=ranking.speckle_class), folder / "models.csv")
    write_table(ranking.windows, folder / "windows.csv")
    report = facts.opening("Speckle models", scan)
    report.text(f"With smooth gain taken out, the speckle is {ranking.speckle_class}.")
    recording.describe_roi(report)
    if roi is not None:
        report.figure(
            _region_figure(frames, roi),
            "The region, in the first frame that has it.",
            name="region",
        )
    caption = "The region's histogram and Q-Q plot, with the best laws."
    report.figure(_laws_figure(ranking), caption, folder / "fit.png")
    report.heading("The region as a whole")
    report.text(
        "Ranked by BIC for its independent samples, with brightness taken out as it is for m."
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
    facts.closing(report, [facts.setting_row(*each) for each in given.items()], scan)
    report.methods(
        methods.of_scan(frames.recipe.acquisition),
        *_steps(frames),
        recording.roi_method,
        methods.of_ranking(),
        methods.of_window_scores(scoring.size, scoring.bins),
    )
    report.save(folder / REPORT)
    return ranking


def _laws_figure(ranking: Ranking) -> Figure:
    ranked = list(ranking.table["model"])
    single = [name for name in ranked if "mixture" not in name]
    drawn = ranked[0], *single[:_BEST_SINGLE_LAWS], "nakagami", "rayleigh"
    laws = {name: ranking.laws[name] for name in drawn}
    figure, (left, right) = charts.chart(2, size=(5.2, 3.8))
    charts.histogram(left, ranking.amplitudes, laws)
    charts.quantiles(right, ranking.amplitudes, laws)
    return figure


def _region_figure(frames: Frames, roi: Array) -> Figure:
    position = next(n for n in range(len(frames)) if mask_at(roi, n).any())
    panels = Panels(frames.geometry, 1)
    panels.regions(panels.bmode("B-mode", frames[position].amplitude), mask_at(roi, position))
    return panels.figure


def _steps(frames: Frames) -> list[str]:
    known, preparation = frames.recipe.acquisition, frames.recipe.preparation
    used = {"cell": preparation.cell_size, "exclude": preparation.exclude}
    return [*methods.of_detection(known, frames.facts), *methods.of_preparation(used)]


def fit_scans(
    scans: Iterable[tuple[Frames, Array | None]], folder: Path, scoring: FitQuality
) -> pd.DataFrame:
    """Write the chapter's study of many scans, each one image however many frames it has."""
    data: list[str] = []
    said: list[str] = []

    def summary(frames: Frames, roi: Array | None) -> pd.DataFrame:
        data.append(methods.data_text(frames.recipe.acquisition))
        said.extend(_steps(frames))
        parts = frames.found(lambda frame: window_summary(frame.region(roi), scoring))
        return pd.concat(parts).groupby("model", sort=False, as_index=False).mean()

    summaries = [
        (f"{count}: {frames.facts.file}", summary(frames, roi))
        for count, (frames, roi) in enumerate(scans, 1)
    ]
    images = goodness.per_image(summaries)
    tests = goodness.welch_tests(images)
    write_table(images, folder / "windows.csv")
    write_table(tests, folder / "tests.csv")
    report = Report(f"Speckle models of {len(summaries)} scans")
    report.text(f"{_WINDOW_NOTE} Window: {scoring.size}; bins: {scoring.bins}.")
    report.figure(
        goodness.box_figure(images), "Each scan's mean score; lower is better.", folder / "fit.png"
    )
    report.heading("Tests")
    report.text(
        "Welch's test is the chapter's. The paired test fits the design, as each scan scores "
        "every law."
    )
    report.frame(tests)
    report.heading("Scans")
    report.frame(images)
    report.methods(
        methods.of_scans(data),
        *said,
        methods.of_window_scores(scoring.size, scoring.bins),
        f"The {len(summaries)} scans' mean scores were compared by Welch's and paired t-tests.",
    )
    report.save(folder / REPORT)
    return tests
