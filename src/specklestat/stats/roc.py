"""ROC analysis: the area under the curve (AUC), cut-offs, and DeLong's test.

An observation is a subject or a lesion. Where a subject has several lesions, they are not
independent, so the functions here also take the subject of each observation.

References
----------
DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated receiver
operating characteristic curves: a nonparametric approach. Biometrics 44:837-845.

Obuchowski (1997). Nonparametric analysis of clustered ROC curve data. Biometrics 53:567-578.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.stats.intervals import Z_95, Interval, varies, wilson_interval

DIRECTIONS = {"higher": 1, "lower": -1}  # Which values of a measure indicate a positive.
_MIN_TO_CROSS_VALIDATE = 3  # Subjects in each class, so that two remain to choose a cut-off.


class Outcomes(NamedTuple):
    """The true class and the subject of each observation."""

    is_positive: Array
    subjects: Array

    def select(self, rows: Array) -> "Outcomes":
        """Return the outcomes of some of the observations."""
        return Outcomes(self.is_positive[rows], self.subjects[rows])

    def split(self, scores: Array) -> tuple[Array, Array]:
        """Return the scores of the negatives and the scores of the positives."""
        return scores[~self.is_positive], scores[self.is_positive]

    def count_subjects(self) -> tuple[int, int]:
        """Return the number of subjects that have a negative, and that have a positive."""
        negatives, positives = self.split(self.subjects)
        return len(set(negatives)), len(set(positives))


class Cutoff(NamedTuple):
    """An observation is called positive if `sign` times its score exceeds `sign` times `value`."""

    sign: int
    value: float

    @classmethod
    def at_youden_index(cls, negative: Array, positive: Array, sign: int | None) -> Self:
        """Find the cut-off, midway between two scores, with the most sensitivity plus specificity.

        Without a `sign`, the data choose the direction too.
        """
        sign = sign or choose_direction(negative, positive)
        negative, positive = np.sort(sign * negative), np.sort(sign * positive)
        values = np.union1d(negative, positive)
        cuts = (values[1:] + values[:-1]) / 2 if len(values) > 1 else values
        true_negatives = np.searchsorted(negative, cuts, "right")
        false_negatives = np.searchsorted(positive, cuts, "right")
        # The index is scaled to integers, so that rounding cannot break a tie.
        youden = true_negatives * len(positive) - false_negatives * len(negative)
        return cls(sign, sign * float(cuts[np.argmax(youden)]))

    def classify(self, scores: Array) -> Array:
        """Return which of these scores are called positive."""
        return self.sign * scores > self.sign * self.value


def auc(negative: Array, positive: Array) -> float:
    """Return the area under the ROC curve: the probability that a positive scores higher."""
    return float(_compute_placements(positive, negative).mean())


def auc_interval(scores: Array, outcomes: Outcomes, variance_factor: float = 1) -> Interval:
    """Return the AUC with Newcombe's score interval, for which the sample size is in subjects.

    Unlike a bootstrap interval, it does not shrink to a point when two small groups happen not to
    overlap. `variance_factor` widens it for scores that were learnt from the same subjects.
    """
    area, (negatives, positives) = auc(*outcomes.split(scores)), outcomes.count_subjects()
    a, others = np.linspace(0, 1, 10_001), (negatives + positives) / 2 - 1
    variance = variance_factor * a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a)))
    plausible = a[(a - area) ** 2 <= Z_95**2 * variance / (negatives * positives)]
    return Interval(area, float(plausible.min()), float(plausible.max()))


def choose_direction(negative: Array, positive: Array) -> int:
    """Return 1 if positives tend to score higher, and otherwise -1."""
    return 1 if auc(negative, positive) >= 0.5 else -1


def analyse_roc(scores: Array, outcomes: Outcomes, sign: int | None = None) -> Row:
    """Return the AUC, the best cut-off, and the sensitivity and specificity at that cut-off.

    The apparent sensitivity and specificity are optimistic. For the columns that end in _cv, each
    subject is classified by a cut-off that was chosen without that subject. Unless `sign` fixes the
    direction, it is chosen in the same way as the cut-off.
    """
    cutoff = Cutoff.at_youden_index(*outcomes.split(scores), sign)
    row: Row = {"positive_if": "higher" if cutoff.sign > 0 else "lower"}
    row |= auc_interval(cutoff.sign * scores, outcomes).columns("auc")
    if not varies(scores):
        return row
    sensitivity, specificity = score_calls(cutoff.classify(scores), outcomes)
    row["cutoff"] = cutoff.value
    row |= {"sensitivity_apparent": sensitivity.value, "specificity_apparent": specificity.value}
    if min(outcomes.count_subjects()) < _MIN_TO_CROSS_VALIDATE:
        return row
    calls = np.zeros(len(scores), bool)
    subject_numbers = np.unique(outcomes.subjects, return_inverse=True)[1]
    for number in range(subject_numbers.max() + 1):
        left_out = subject_numbers == number
        training = outcomes.select(~left_out).split(scores[~left_out])
        calls[left_out] = Cutoff.at_youden_index(*training, sign).classify(scores[left_out])
    sensitivity, specificity = score_calls(calls, outcomes)
    return row | sensitivity.columns("sensitivity_cv") | specificity.columns("specificity_cv")


def score_calls(calls: Array, outcomes: Outcomes) -> tuple[Interval, Interval]:
    """Return the sensitivity and the specificity. Their intervals count subjects."""
    (of_negatives, of_positives), sizes = outcomes.split(calls), outcomes.count_subjects()
    sensitivity = wilson_interval(float(of_positives.mean()), sizes[1])
    return sensitivity, wilson_interval(float(1 - of_negatives.mean()), sizes[0])


def delong_test(first: Array, second: Array, outcomes: Outcomes) -> Row:
    """Test the AUC of the first score minus that of the second, in the same observations.

    The placement values are summed over each subject, as in Obuchowski's extension for clustered
    data. With one observation for each subject, that is exactly DeLong's test.
    """
    changes = _compute_signed_placements(first, outcomes) - _compute_signed_placements(
        second, outcomes
    )
    difference = auc(*outcomes.split(first)) - auc(*outcomes.split(second))
    sizes = np.array(outcomes.count_subjects())
    if sizes.min() < 2:
        return {"difference": difference}
    subjects, numbers = np.unique(outcomes.subjects, return_inverse=True)
    # Each subject's contribution to the difference, through its negatives and its positives.
    of_negatives, of_positives = (
        np.bincount(rows, values - difference, len(subjects)) / len(values)
        for rows, values in zip(outcomes.split(numbers), outcomes.split(changes), strict=True)
    )
    variance = sizes / (sizes - 1) @ [of_negatives @ of_negatives, of_positives @ of_positives]
    variance += 2 * len(subjects) / (len(subjects) - 1) * (of_negatives @ of_positives)
    if variance <= np.finfo(float).eps:  # For example, both scores separate the classes perfectly.
        return {"difference": difference}
    error = np.sqrt(variance)
    interval = Interval(difference, difference - Z_95 * error, difference + Z_95 * error)
    return interval.columns("difference") | {"p": 2 * special.ndtr(-abs(difference) / error)}


def _compute_placements(scores: Array, others: Array) -> Array:
    """Return the proportion of the others that lie below each score. A tie counts as one half."""
    ordered = np.sort(others)
    below, up_to = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
    return (below + up_to) / (2 * len(others))


def _compute_signed_placements(scores: Array, outcomes: Outcomes) -> Array:
    """Return the proportion of the other class against which each observation is rightly ranked."""
    negative, positive = outcomes.split(scores)
    placements = np.empty(len(scores))
    placements[outcomes.is_positive] = _compute_placements(positive, negative)
    placements[~outcomes.is_positive] = 1 - _compute_placements(negative, positive)
    return placements
