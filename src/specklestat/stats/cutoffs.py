"""How well one measure tells positive subjects from negative ones."""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from specklestat.core.arrays import Array, Row
from specklestat.stats.cohorts import Interval, auc, roc_area, varies

_FEWEST_TO_VALIDATE = 3  # on each side, so that two are left to choose by


class Cutoff(NamedTuple):
    """A subject is called positive if `sign` times its measure exceeds `sign` times `value`."""

    sign: int
    value: float

    @classmethod
    def best(cls, negative: Array, positive: Array) -> Self:
        """Midway between two subjects, where sensitivity plus specificity peaks (Youden, 1950)."""
        sign = direction(negative, positive)
        negative, positive = np.sort(sign * negative), np.sort(sign * positive)
        values = np.union1d(negative, positive)
        cuts = (values[1:] + values[:-1]) / 2 if len(values) > 1 else values
        cleared, missed = (np.searchsorted(side, cuts, "right") for side in (negative, positive))
        youden = cleared * len(positive) - missed * len(negative)  # in whole numbers, so ties tie
        return cls(sign, sign * float(cuts[np.argmax(youden)]))

    def calls(self, values: Array) -> Array:
        """Which of these count as positive."""
        return self.sign * values > self.sign * self.value


def direction(negative: Array, positive: Array) -> int:
    """1 if positives tend to be higher, and otherwise -1."""
    return 1 if auc(negative, positive) >= 0.5 else -1


def discrimination(negative: Array, positive: Array) -> Row:
    """The ROC area and the best cut-off, in the direction that the data choose.

    The apparent sensitivity and specificity flatter. For those that end in _cv, each subject is
    judged by a direction and a cut-off that were chosen without it.
    """
    cutoff = Cutoff.best(negative, positive)
    row: Row = {"positive_if": "higher" if cutoff.sign > 0 else "lower"}
    row |= roc_area(cutoff.sign * negative, cutoff.sign * positive).columns("auc")
    if not varies(np.concatenate([negative, positive])):
        return row
    row["cutoff"] = cutoff.value
    row["sensitivity_apparent"] = cutoff.calls(positive).mean()
    row["specificity_apparent"] = 1 - cutoff.calls(negative).mean()
    if min(len(negative), len(positive)) < _FEWEST_TO_VALIDATE:
        return row
    found = [Cutoff.best(negative, np.delete(positive, n)).calls(v) for n, v in enumerate(positive)]
    false = [Cutoff.best(np.delete(negative, n), positive).calls(v) for n, v in enumerate(negative)]
    row |= _share(np.array(found)).columns("sensitivity_cv")
    return row | _share(~np.array(false)).columns("specificity_cv")


def _share(right: Array) -> Interval:
    """With Wilson's interval."""
    test = stats.binomtest(int(right.sum()), len(right))
    return Interval(test.statistic, *test.proportion_ci(method="wilson"))
