"""Cross-validation by subject of models that combine several measures.

Everything that a model learns, including which single measure is best, is learnt without the
subjects on whom it is scored.

References
----------
Nadeau and Bengio (2003). Inference for the generalization error. Mach Learn 52:239-281.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from specklestat.core.arrays import Array, Row
from specklestat.stats.intervals import t_interval, varies
from specklestat.stats.logistic import FOLDS, LogisticModel, assign_folds, train_logistic
from specklestat.stats.roc import Outcomes, auc

REPEATS = 10
_RIDGE_PENALTIES = np.geomspace(1e-2, 1e3, 11)  # From almost no penalty to an almost flat line.


@dataclass(frozen=True)
class CrossValidation:
    """The models of all folds of a classifier's repeated cross-validation."""

    predictors: pd.DataFrame  # A row for each observation.
    outcomes: Outcomes
    test_sets: list[Array]  # For each fold, whether each observation was held out.
    models: list[LogisticModel]

    @property
    def log_odds(self) -> Array:
        """Each observation's log odds, as the mean over the models that never saw its subject.

        Pooling the raw predictions would bias the AUC downwards, because a model is most confident
        in the folds that hold out the subjects who contradict it. The predictions of each model are
        therefore first brought to the average mean and spread that the models have in training.
        """
        z_scores, mean, spread = self._standardise_scores()
        return mean + spread * (z_scores * self.test_sets).sum(axis=0) / REPEATS

    @property
    def variance_factor(self) -> float:
        """How much more the cross-validated AUC varies than that of a fixed score, from 1 to 2.

        Each subject enters the AUC twice: when it is scored, and when it trains the models that
        score the others. For a linear score, that adds the fraction of the score's variance that is
        due to noise in training. The folds' models differ by about 1 / `FOLDS` of that fraction.
        """
        return 1 + min(FOLDS * float(self._standardise_scores()[0].var(axis=0).mean()), 1)

    def compare_with_best_measure(self, measures: Sequence[str]) -> Row:
        """Compare the mean AUC over folds with that of each training set's best measure."""
        values, columns = self.predictors.to_numpy(), self.predictors.columns.get_indexer(measures)
        combined, single, chosen = [], [], []
        for test, model in zip(self.test_sets, self.models, strict=True):
            training, held_out = self.outcomes.select(~test), self.outcomes.select(test)
            combined.append(auc(*held_out.split(model.predict_log_odds(values[test]))))
            scores = model.scaling.standardise(values)[:, columns]
            gains = np.array([auc(*training.split(each)) for each in scores[~test].T]) - 0.5
            best = int(np.argmax(np.abs(gains)))
            single.append(auc(*held_out.split(np.sign(gains[best]) * scores[test, best])))
            chosen.append(measures[best])
        return {"score": "auc"} | _compare_scores(combined, single, chosen)

    def _standardise_scores(self) -> tuple[Array, float, float]:
        """Return each model's z scores of all observations, and the models' usual mean and SD."""
        values = self.predictors.to_numpy()
        scores = np.array([model.predict_log_odds(values) for model in self.models])
        training = [row[~test] for row, test in zip(scores, self.test_sets, strict=True)]
        means, spreads = np.array([(each.mean(), each.std()) for each in training]).T
        divisors = np.where(list(map(varies, training)), spreads, np.inf)  # A flat model scores 0.
        return (scores - means[:, None]) / divisors[:, None], means.mean(), spreads.mean()


def cross_validate_classifier(predictors: pd.DataFrame, outcomes: Outcomes) -> CrossValidation:
    """Train a classifier in every fold. Each class needs at least `FOLDS` subjects."""
    rng, values = np.random.default_rng(0), predictors.to_numpy()
    repeats = [assign_folds(outcomes, rng) for _ in range(REPEATS)]
    test_sets = [folds == fold for folds in repeats for fold in range(FOLDS)]
    models = [train_logistic(values[~test], outcomes.select(~test)) for test in test_sets]
    return CrossValidation(predictors, outcomes, test_sets, models)


def cross_validate_regression(measures: pd.DataFrame, reference: Array) -> Row:
    """Compare a ridge regression with the best measure's line, by their errors in a reference.

    Each row is one subject. The result is empty if there are too few subjects for the folds.
    """
    from sklearn.linear_model import LinearRegression, RidgeCV
    from sklearn.metrics import root_mean_squared_error
    from sklearn.model_selection import RepeatedKFold
    from sklearn.preprocessing import StandardScaler

    if len(reference) < 2 * FOLDS or not varies(reference):
        return {}
    folds = RepeatedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    values, combined, single, chosen = measures.to_numpy(), [], [], []
    for train, test in folds.split(values):
        scaled = StandardScaler().fit(values[train]).transform(values)
        model = RidgeCV(_RIDGE_PENALTIES).fit(scaled[train], reference[train])
        combined.append(root_mean_squared_error(reference[test], model.predict(scaled[test])))
        best = np.argmax(np.abs(reference[train] @ scaled[train]))  # The strongest correlation.
        alone = scaled[:, [best]]
        line = LinearRegression().fit(alone[train], reference[train])
        single.append(root_mean_squared_error(reference[test], line.predict(alone[test])))
        chosen.append(measures.columns[best])
    return {"score": "rmse"} | _compare_scores(combined, single, chosen)


def _compare_scores(combined: list[float], single: list[float], chosen: list[str]) -> Row:
    """Compare two models' scores over the folds.

    The folds have subjects in common, so the interval has Nadeau and Bengio's correction.
    """
    differences = np.subtract(combined, single)
    variance = differences.var(ddof=1) if varies(differences) else np.nan
    error = np.sqrt(variance * (1 / len(differences) + 1 / (FOLDS - 1)))
    return {
        "combined": np.mean(combined),
        "best_single": np.mean(single),
        "most_often_best": pd.Series(chosen).mode()[0],
        **t_interval(differences.mean(), error, len(differences) - 1).columns("difference"),
    }
