"""The plots of a study. Each draws on one axes, and returns the numbers that it drew."""

import math
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special
from sklearn.metrics import roc_curve

from specklestat.core.arrays import Array
from specklestat.report import charts
from specklestat.stats.intervals import wilson_interval
from specklestat.stats.roc import auc

MIN_BOXED = 5  # The quartiles of fewer values are only interpolation.
MAX_LARGE_PANELS = 9  # A figure with more panels gets small ones.
# For each size of panel: the number in a row, the size in inches, and the dots per inch.
_LARGE, _SMALL = (3, (4.6, 4.2), 160), (5, (2.7, 2.6), 120)
_ROW_HEIGHT = 0.24  # Inches for each row of a forest plot.
_LABEL_WIDTH = 28  # Characters.
_CASES_PER_BIN, _BIN_COUNTS = 20, (3, 10)  # Of a calibration plot.
_LEGEND = {"frameon": False, "fontsize": 8}


def create_panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many axes, in rows."""
    across, size, dpi = _LARGE if count <= MAX_LARGE_PANELS else _SMALL
    across = min(count, across)
    figure, axes = charts.create_chart(across, math.ceil(count / across), size)
    figure.set_dpi(dpi)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def wrap_label(text: str) -> str:
    """Return a measure's label in lines that fit a small panel."""
    return charts.escape_label(textwrap.fill(text, _LABEL_WIDTH))


def draw_levels(axes: Axes, table: pd.DataFrame, paired: bool) -> pd.DataFrame:
    """Draw a box for each column; or if they are paired, a line through each row's values."""
    columns = {f"{name}\nn = {each.count()}": each.dropna() for name, each in table.items()}
    if paired:
        names = list(map(charts.escape_label, columns))
        axes.plot(names, table.to_numpy().T, ".-", color="C0", alpha=0.5, linewidth=0.8)
        axes.margins(x=0.25)
    else:
        charts.draw_boxes(
            axes, {name: each.to_numpy() for name, each in columns.items()}, MIN_BOXED
        )
    return table.melt(ignore_index=False).dropna().reset_index()


def draw_roc_curves(axes: Axes, curves: Mapping[str, tuple[Array, Array]]) -> pd.DataFrame:
    """Draw a curve for each pair of negative and positive scores. Higher scores mean positive."""
    drawn = []
    for title, sides in curves.items():
        truth = np.repeat([0, 1], list(map(len, sides)))
        false, true, _ = roc_curve(truth, np.concatenate(sides))
        area = f"AUC {auc(*sides):.2f}, n = {len(sides[1])} and {len(sides[0])}"
        # The space keeps a title that starts with an underscore from being hidden.
        axes.plot(false, true, label=charts.escape_label(f" {title}\n {area}"))
        drawn.append(pd.DataFrame({"curve": title, "specificity": 1 - false, "sensitivity": true}))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
    if not drawn:
        return pd.DataFrame()
    axes.legend(loc="lower right", **_LEGEND)
    return pd.concat(drawn)


def draw_calibration(axes: Axes, log_odds: Array, is_positive: Array) -> pd.DataFrame:
    """Draw the proportion of positives against the predicted probability, in bins of equal size."""
    cases = pd.DataFrame({"predicted": special.expit(log_odds), "observed": is_positive})
    bin_count = int(np.clip(len(cases) // _CASES_PER_BIN, *_BIN_COUNTS))
    bins = cases.groupby((cases["predicted"].rank() - 1) * bin_count // len(cases))
    drawn = bins.mean().assign(cases=bins.size()).reset_index(drop=True)
    intervals = np.array(list(map(wilson_interval, drawn["observed"], drawn["cases"])))
    drawn[["observed_low", "observed_high"]] = intervals[:, 1:]
    axes.vlines(drawn["predicted"], drawn["observed_low"], drawn["observed_high"], linewidth=1)
    axes.plot(drawn["predicted"], drawn["observed"], "o-", markersize=5, linewidth=1)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="predicted probability", ylabel="proportion of positives", aspect="equal")
    return drawn


def plot_forest(labels: pd.Series, values: pd.DataFrame, title: str, neutral: float) -> Figure:
    """Return a forest plot. The columns of `values` are an estimate and the ends of its bar."""
    figure, (axes,) = charts.create_chart(size=(7.5, 1 + _ROW_HEIGHT * len(labels)))
    figure.set_dpi(_LARGE[2])
    rows, (estimate, low, high) = np.arange(len(labels)), values.to_numpy(float).T
    axes.hlines(rows, low, high, linewidth=1.2)
    axes.plot(estimate, rows, "o", markersize=4)
    axes.axvline(neutral, color="grey", linestyle=":")
    axes.set_yticks(rows, list(map(charts.escape_label, labels)), fontsize=9)
    axes.set(xlabel=title, ylim=(len(labels) - 0.4, -0.6))
    return figure


def draw_regression(
    axes: Axes, reference: pd.Series, values: pd.Series, fit: pd.Series
) -> pd.DataFrame:
    """Draw the subjects, and the line of a row of correlation.csv."""
    drawn = pd.DataFrame({"reference": reference, "value": values}).dropna()
    drawn["fitted"] = fit["intercept"] + fit["slope"] * drawn["reference"]
    axes.plot(drawn["reference"], drawn["value"], "o", markersize=4, alpha=0.7)
    line = drawn.sort_values("reference")
    label = f"r = {fit['pearson']:.3f}, n = {len(drawn)}"
    axes.plot(line["reference"], line["fitted"], "C3", label=label)
    axes.legend(**_LEGEND)
    return drawn.reset_index()


def draw_repeats(axes: Axes, subjects: pd.Series, values: pd.Series) -> pd.DataFrame:
    """Draw each scan's deviation from its subject's mean, against that mean."""
    drawn = pd.DataFrame({"subject": subjects, "value": values}).dropna()
    drawn = drawn[drawn["subject"].duplicated(keep=False)]
    drawn["mean"] = drawn.groupby("subject")["value"].transform("mean")
    drawn["deviation"] = drawn["value"] - drawn["mean"]
    axes.plot(drawn["mean"], drawn["deviation"], "o", markersize=4, alpha=0.7)
    axes.axhline(0, color="grey", linestyle=":")
    axes.set_ylabel("scan minus its subject's mean")
    axes.set_title(f"{len(drawn)} scans, n = {drawn['subject'].nunique()}", fontsize=10)
    return drawn
