"""The tables that compare groups, grades and visits."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.stats.correlation import rank_correlation
from specklestat.stats.cutoffs import discrimination
from specklestat.stats.differences import (
    any_difference,
    independent_difference,
    paired_difference,
)
from specklestat.study.splits import Split


def contrast_rows(split: Split, measures: Sequence[str]) -> Iterator[Row]:
    """The rows of groups.csv. A ROC curve needs different subjects on its two sides."""
    for measure in measures:
        for contrast in split.contrasts:
            negative, positive = split.sides(contrast, measure)
            row = split.place | {"comparison": contrast.title, "measure": measure}
            row |= {"design": split.design, "positives": len(positive), "negatives": len(negative)}
            row["subjects"] = len(positive) + (0 if split.paired else len(negative))
            if len(negative) and len(positive):
                row |= _described(negative, "negative") | _described(positive, "positive")
                if split.paired:
                    row |= paired_difference(negative, positive)
                else:
                    row |= independent_difference(negative, positive)
                    row |= discrimination(negative, positive)
                    row["positive_if"] += f" {measure}"
            yield row


def overall_rows(split: Split, measures: Sequence[str]) -> Iterator[Row]:
    """The rows of overall.csv: one test across three levels or more."""
    if len(split.levels) < 3:
        return
    for measure in measures:
        table = split.table(measure).dropna(how="any" if split.paired else "all")
        groups = [table[name].dropna().to_numpy() for name in table]
        row = split.place | {"levels": ", ".join(split.levels), "measure": measure}
        row |= {"design": split.design, "subjects": len(table)}
        if split.grades:
            grades = np.repeat(split.grades, list(map(len, groups)))
            trend = rank_correlation(grades, np.concatenate(groups))
            yield row | trend | {"test": "Spearman", "p": trend.get("p_rank")}
        else:
            yield row | any_difference(groups, split.paired)


def _described(values: Array, side: str) -> Row:
    series = pd.Series(values)
    return {f"{side}_mean": series.mean(), f"{side}_sd": series.std()}
