"""Plots of numbers."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def chart(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (4.2, 3.2)
) -> tuple[Figure, Any]:
    """A figure and the flat array of its axes."""
    figure = Figure((size[0] * columns, size[1] * rows), 110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object) -> str:
    """Users' text as a label, in which dollar signs start no formula."""
    return str(text).replace("$", r"\$")


def time_course(table: pd.DataFrame, attrs: Mapping[Any, Any]) -> Figure:
    """m of each region along a recording."""
    figure, (axes,) = chart(size=(8, 2.8))
    rate = attrs.get("frame_rate")
    for region, rows in table.groupby("region"):
        at = rows["frame"] / (rate or 1)
        m, low, high = (rows[name].astype(float) for name in ("m", "m_low", "m_high"))
        axes.plot(at, m, marker="." if len(rows) < 60 else "", label=f"region {region}")
        axes.fill_between(at, low, high, alpha=0.2)
    axes.xaxis.set_major_locator(MaxNLocator(integer=not rate))
    axes.set(xlabel="time (s)" if rate else "frame", ylabel="Nakagami m")
    axes.legend(frameon=False, fontsize=9)
    return figure
