"""Plots of numbers: time courses, histograms, Q-Q plots and box plots."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from specklestat.core.arrays import Array

if TYPE_CHECKING:  # Importing scipy.stats would slow every short command.
    from specklestat.stats.distributions import AmplitudeModel

_DPI = 110
_PADDING = 0.08  # The space around each panel, in inches.
_MOST_MARKED = 60  # A recording with more frames gets a line without markers.


def create_chart(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (4.2, 3.2)
) -> tuple[Figure, list[Axes]]:
    """Create a figure, and return it with a flat list of its axes."""
    figure = Figure((size[0] * columns, size[1] * rows), _DPI)
    figure.set_layout_engine("constrained", w_pad=_PADDING, h_pad=_PADDING)
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, list(axes)


def escape_label(text: object) -> str:
    """Escape a user's text for a label, so that a dollar sign does not start a formula."""
    return str(text).replace("$", r"\$")


def format_distribution_name(name: str) -> str:
    """Spell the name of a distribution as the literature does, such as "Homodyned-K"."""
    return (name[0].upper() + name[1:]).replace("-k", "-K")


def draw_time_courses(table: pd.DataFrame, labels: Mapping[str, str]) -> Figure:
    """Plot these columns along a recording, for each region, with any confidence intervals."""
    labels = {name: text for name, text in labels.items() if table[name].notna().any()} or labels
    columns = min(len(labels), 2)
    figure, panels = create_chart(
        columns, math.ceil(len(labels) / columns), (8 / columns**0.6, 2.8)
    )
    timed = table["time_s"].notna().any()
    for axes, (name, label) in zip(panels, labels.items(), strict=False):
        for region, rows in table.groupby("region") if "region" in table else [("", table)]:
            at = rows["time_s" if timed else "frame"]
            marker = "." if len(rows) < _MOST_MARKED else ""
            axes.plot(
                at, rows[name].astype(float), marker=marker, label=escape_label(f"region {region}")
            )
            if f"{name}_low" in rows:
                ends = rows[[f"{name}_low", f"{name}_high"]].to_numpy(float).T
                axes.fill_between(at, *ends, alpha=0.2, gid=f"region {region}, 95% interval")
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=not timed))
        if (table[name] == 0).all():
            axes.set_ylim(-0.02, 1)  # Otherwise the axis of an area would run below zero.
        axes.sharex(panels[0])
        axes.set(xlabel="time (s)" if timed else "frame", ylabel=label)
    for unused in panels[len(labels) :]:
        unused.remove()
    if "region" in table and (table["region"] != "all").any():
        panels[0].legend(frameon=False, fontsize=9)
    return figure


def draw_histogram(
    axes: Axes, amplitudes: Array, distributions: Mapping[str, "AmplitudeModel"]
) -> None:
    """Plot a histogram of amplitudes, with the densities that were fitted to them."""
    edges = np.linspace(0, np.quantile(amplitudes, 0.99), 81)
    density = np.histogram(amplitudes, edges)[0] / np.size(amplitudes) / edges[1]
    axes.stairs(density, edges, fill=True, color="#c9ced6", gid="data")
    x = np.linspace(edges[1] / 4, edges[-1], 400)
    for name, distribution in distributions.items():
        axes.plot(
            x,
            np.exp(distribution.log_density(x)),
            label=format_distribution_name(name),
            linewidth=1.3,
        )
    axes.set(xlabel="amplitude", ylabel="density", ylim=(0, 1.3 * density.max()))
    axes.legend(frameon=False, fontsize=8)


def draw_quantiles(
    axes: Axes, amplitudes: Array, distributions: Mapping[str, "AmplitudeModel"]
) -> None:
    """Draw a Q-Q plot on logarithmic axes."""
    levels = 1 / (1 + np.exp(np.linspace(6, -6, 60)))
    observed = np.quantile(amplitudes, levels)
    x = np.geomspace(observed[0] / 100, observed[-1] * 30, 2000)
    for name, distribution in distributions.items():
        axes.loglog(
            np.interp(levels, distribution.cdf(x), x),
            observed,
            ".",
            markersize=4,
            gid=format_distribution_name(name),
        )
    axes.plot(observed, observed, "k", linewidth=0.8, gid="identity")
    axes.set(xlabel="theoretical quantile", ylabel="observed quantile")


def draw_boxes(axes: Axes, groups: Mapping[str, Array], fewest: int = 1) -> None:
    """Plot every value as a dot, and a box for each group that has at least `fewest` values."""
    boxed = [values if len(values) >= fewest else values[:0] for values in groups.values()]
    parts = axes.boxplot(
        boxed, tick_labels=list(map(escape_label, groups)), showfliers=False, widths=0.55
    )
    for name, lines in parts.items():
        for line in lines:
            line.set_gid(name)
    for place, values in enumerate(groups.values(), 1):
        axes.plot(
            place + np.linspace(-0.15, 0.15, len(values) + 2)[1:-1],
            values,
            "." if len(values) >= fewest else "o",
            color="C0",
            alpha=0.5,
            gid="values",
        )


def draw_bland_altman(axes: Axes, pair: pd.DataFrame, fit: pd.Series) -> pd.DataFrame:
    """Draw the second column minus the first against their mean, with their `bland_altman` fit."""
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
