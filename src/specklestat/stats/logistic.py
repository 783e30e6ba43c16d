"""A calibrated logistic regression with an L2 (ridge) penalty.

`train_logistic` learns everything from the data that it is given: the values that replace missing
ones, the scaling, the penalty, the coefficients and the calibration. A cross-validation that calls
it in each fold therefore learns nothing from the subjects on whom it is scored.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.stats.intervals import Z_95, Interval, varies
from specklestat.stats.roc import Outcomes

FOLDS = 5
# Each is the inverse of scikit-learn's C. They run from almost no penalty to an almost flat model.
PENALTIES = np.geomspace(0.1, 1000, 9)
# The calibration slope is drawn towards 1, because a small study estimates it poorly. This penalty
# amounts to a prior standard deviation of about 0.3.
_SLOPE_PENALTY = 10.0
_NO_PENALTY = 1e-8  # This keeps the equations solvable.
_MAX_ITERATIONS, _TOLERANCE = 50, 1e-6


@dataclass(frozen=True)
class Scaling:
    """How predictors are completed and standardised. Each array has a value for each predictor."""

    medians: Array  # These replace missing values.
    means: Array
    deviations: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        """Learn the scaling from training data, which have a row for each observation."""
        medians = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(0)
        complete = np.where(np.isfinite(values), values, medians)
        deviations = [column.std() if varies(column) else 1.0 for column in complete.T]
        return cls(medians, complete.mean(axis=0), np.array(deviations))

    def standardise(self, values: Array) -> Array:
        """Return the z scores of these observations."""
        return (np.where(np.isfinite(values), values, self.medians) - self.means) / self.deviations


@dataclass(frozen=True)
class LogisticModel:
    """The log odds of a positive, as a linear function of standardised predictors."""

    scaling: Scaling
    coefficients: Array
    intercept: float
    penalty: float
    prevalence: float  # The proportion of positives in the training data.

    def predict_log_odds(self, values: Array) -> Array:
        """Return the log odds of each observation."""
        return self.intercept + self.scaling.standardise(values) @ self.coefficients


def train_logistic(values: Array, outcomes: Outcomes) -> LogisticModel:
    """Fit the model whose penalty has the least log loss in a cross-validation by subject.

    The predictions of that cross-validation also calibrate the model, by Platt scaling.
    """
    scaling, truth = Scaling.of(values), outcomes.is_positive
    # The penalty is unchanged by a rotation, which leaves at most as many columns as observations.
    left, lengths, rotation = np.linalg.svd(scaling.standardise(values), full_matrices=False)
    design = np.column_stack([np.ones(len(values)), left * lengths])
    folds = assign_folds(outcomes, np.random.default_rng(0))
    held_out = np.empty((len(PENALTIES), len(values)))
    for fold in range(FOLDS):
        fits = fit_logistic(design[folds != fold], truth[folds != fold], PENALTIES)
        held_out[:, folds == fold] = fits @ design[folds == fold].T
    best = np.argmax(special.log_expit(np.where(truth, held_out, -held_out)).sum(axis=1))
    [fit] = fit_logistic(design, truth, PENALTIES[[best]])
    line = np.column_stack([np.ones(len(values)), held_out[best]])
    [[shift, stretch]] = fit_logistic(line, truth, np.array([_SLOPE_PENALTY]), held_out[best])
    fit = (1 + stretch) * fit
    penalty, prevalence = float(PENALTIES[best]), float(truth.mean())
    return LogisticModel(scaling, fit[1:] @ rotation, float(fit[0] + shift), penalty, prevalence)


def assign_folds(outcomes: Outcomes, rng: np.random.Generator) -> Array:
    """Return the fold of each observation. A subject's observations all lie in one fold.

    The subjects are sorted by class and dealt out in turn, so that each fold has both classes.
    """
    subjects = np.unique(outcomes.subjects, return_inverse=True)[1]
    fraction_positive = np.bincount(subjects, outcomes.is_positive) / np.bincount(subjects)
    order = np.lexsort([rng.random(len(fraction_positive)), fraction_positive])
    return (np.argsort(order) % FOLDS)[subjects]


def fit_logistic(design: Array, truth: Array, penalties: Array, offset: Array | float = 0) -> Array:
    """Return a row of coefficients for each penalty. The first column is the unpenalised constant.

    All the penalties are fitted at once by Newton's method. A nested cross-validation needs over
    two thousand fits, for which the overhead of a library call would outweigh the arithmetic.
    """
    ridge = penalties[:, None] * (np.arange(design.shape[1]) > 0) + _NO_PENALTY
    coefficients = np.zeros(ridge.shape)

    def penalised_loss(coefficients: Array) -> Array:
        log_odds = offset + coefficients @ design.T
        likelihood = special.log_expit(np.where(truth, log_odds, -log_odds)).sum(axis=1)
        return (ridge * coefficients**2).sum(axis=1) / 2 - likelihood

    loss, step_sizes = penalised_loss(coefficients), np.ones((len(penalties), 1))
    for _ in range(_MAX_ITERATIONS):
        p = special.expit(offset + coefficients @ design.T)
        gradient = (truth - p) @ design - ridge * coefficients
        hessian = (design.T * (p * (1 - p))[:, None]) @ design
        hessian += ridge[:, None] * np.eye(design.shape[1])
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if np.abs(step).max() < _TOLERANCE:
            break
        # A step that overshoots is not taken, and is tried again at half the size.
        trial = coefficients + step_sizes * step
        trial_loss = penalised_loss(trial)
        is_better = trial_loss <= loss + _NO_PENALTY
        coefficients[is_better], loss[is_better] = trial[is_better], trial_loss[is_better]
        step_sizes = np.where(is_better[:, None], 1, step_sizes / 2)
    return coefficients


def assess_calibration(log_odds: Array, outcomes: Outcomes) -> Row:
    """Return the Brier score, and the calibration intercept and slope with Wald intervals.

    Probabilities are well calibrated if the intercept is 0 and the slope is 1. The slope is left
    out if the classes do not overlap, because it is then infinite.
    """
    truth, constant = outcomes.is_positive, np.ones((len(log_odds), 1))
    row: Row = {"brier": np.mean((special.expit(log_odds) - truth) ** 2)}
    row |= _fit_last_coefficient(constant, outcomes, log_odds).columns("calibration_intercept")
    negative, positive = outcomes.split(log_odds)
    if negative.max() > positive.min() and positive.max() > negative.min():
        line = np.column_stack([constant, log_odds])
        row |= _fit_last_coefficient(line, outcomes, 0).columns("calibration_slope")
    return row


def _fit_last_coefficient(design: Array, outcomes: Outcomes, offset: Array | float) -> Interval:
    """Fit an unpenalised model. The sample size of the interval is in subjects."""
    [fit] = fit_logistic(design, outcomes.is_positive, np.zeros(1), offset)
    p = special.expit(offset + design @ fit)
    information = (design.T * p * (1 - p)) @ design * len(set(outcomes.subjects)) / len(design)
    margin = Z_95 * np.sqrt(np.linalg.pinv(information)[-1, -1])
    return Interval(fit[-1], fit[-1] - margin, fit[-1] + margin)
