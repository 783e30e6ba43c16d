"""A study's plots. Each draws one measure on one axes, and returns the numbers that it drew."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from specklestat.core.arrays import Array
from specklestat.report import charts
from specklestat.stats.cohorts import auc

_ACROSS = 3
FEWEST_BOXED = 5  # values; the quartiles of fewer are only interpolation
_SIZE, _DPI = (4.6, 4.2), 160  # inches
_LEGEND = {"frameon": False, "fontsize": 8}


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """So many axes, in rows."""
    across = min(count, _ACROSS)
    figure, axes = charts.chart(across, math.ceil(count / across), _SIZE)
    figure.set_dpi(_DPI)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def levels(axes: Axes, table: pd.DataFrame, paired: bool) -> pd.DataFrame:
    """A box for each column; or if paired, a line that joins each subject's values."""
    columns = {f"{name}\nn = {each.count()}": each.dropna() for name, each in table.items()}
    if paired:
        names = list(map(charts.literal, columns))
        axes.plot(names, table.to_numpy().T, ".-", color="C0", alpha=0.5, linewidth=0.8)
        axes.margins(x=0.25)
    else:
        charts.boxes(axes, {name: each.to_numpy() for name, each in columns.items()}, FEWEST_BOXED)
    return table.melt(ignore_index=False).dropna().reset_index()


def roc_curves(axes: Axes, curves: Mapping[str, tuple[Array, Array]]) -> pd.DataFrame:
    """Each of the negatives' scores and the positives', in which higher means positive."""
    drawn = []
    for title, sides in curves.items():
        truth = np.repeat([0, 1], list(map(len, sides)))
        false, true, _ = roc_curve(truth, np.concatenate(sides))
        area = f"AUC {auc(*sides):.2f}, n = {len(sides[1])} and {len(sides[0])}"
        axes.plot(false, true, label=charts.literal(f" {title}\n {area}"))  # a leading _ hides it
        drawn.append(pd.DataFrame({"curve": title, "specificity": 1 - false, "sensitivity": true}))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
    if not drawn:
        return pd.DataFrame()
    axes.legend(loc="lower right", **_LEGEND)
    return pd.concat(drawn)


def regression(axes: Axes, reference: pd.Series, values: pd.Series, fit: pd.Series) -> pd.DataFrame:
    """The subjects, and the line in a row of correlation.csv."""
    drawn = pd.DataFrame({"reference": reference, "value": values}).dropna()
    drawn["fitted"] = fit["intercept"] + fit["slope"] * drawn["reference"]
    axes.plot(drawn["reference"], drawn["value"], "o", markersize=4, alpha=0.7)
    line = drawn.sort_values("reference")
    label = f"r = {fit['pearson']:.3f}, n = {len(drawn)}"
    axes.plot(line["reference"], line["fitted"], "C3", label=label)
    axes.legend(**_LEGEND)
    return drawn.reset_index()


def bland_altman(axes: Axes, pair: pd.DataFrame, fit: pd.Series) -> pd.DataFrame:
    """The second column less the first against their mean, with a row of agreement.csv."""
    pair = pair.dropna()
    drawn = pd.DataFrame(
        {"mean": pair.mean(axis=1), "difference": pair.iloc[:, 1] - pair.iloc[:, 0]}
    )
    axes.plot(drawn["mean"], drawn["difference"], "o", markersize=4, alpha=0.7)
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        drawn[name] = fit[name]
        if pd.notna(fit[name]):
            axes.axhline(fit[name], color="C3", linestyle=style, linewidth=1)
            axes.axhspan(fit[f"{name}_low"], fit[f"{name}_high"], color="C3", alpha=0.08, lw=0)
    axes.axhline(0, color="grey", linestyle=":")
    axes.set_ylabel("difference")
    axes.set_title(f"n = {len(drawn)}", fontsize=10)
    return drawn.reset_index()


def repeats(axes: Axes, subjects: pd.Series, values: pd.Series) -> pd.DataFrame:
    """Each scan's distance from its subject's mean, against that mean."""
    drawn = pd.DataFrame({"subject": subjects, "value": values}).dropna()
    drawn = drawn[drawn["subject"].duplicated(keep=False)]
    drawn["mean"] = drawn.groupby("subject")["value"].transform("mean")
    drawn["deviation"] = drawn["value"] - drawn["mean"]
    axes.plot(drawn["mean"], drawn["deviation"], "o", markersize=4, alpha=0.7)
    axes.axhline(0, color="grey", linestyle=":")
    axes.set_ylabel("scan less its subject's mean")
    axes.set_title(f"{len(drawn)} scans, n = {drawn['subject'].nunique()}", fontsize=10)
    return drawn
