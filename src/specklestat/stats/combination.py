"""Whether several measures together do better than the best one alone.

A row is one subject. All that is learnt (scaling, weights, and which single measure is best) is
learnt without the subjects on whom it is scored.

References
----------
Nadeau and Bengio (2003). Inference for the generalization error. Mach Learn 52:239-281.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

from specklestat.core.arrays import Array, Row
from specklestat.stats.cohorts import auc, t_interval, varies

FOLDS, REPEATS = 5, 10
_PENALTIES = np.geomspace(1e-2, 1e3, 11)  # from none to speak of, to a flat line


def combined_classifier(measures: pd.DataFrame, positive: Array) -> Row:
    """The mean ROC area over folds, of a penalised logistic regression and of the best measure."""
    if min(positive.sum(), (~positive).sum()) < FOLDS:
        return {}

    def area_of(scores: Array, among: Array) -> float:
        return auc(scores[~positive[among]], scores[positive[among]])

    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    combined, single, chosen = [], [], []
    for train, test in folds.split(measures, positive):
        known, unseen = _scaled(measures.to_numpy(), train, test)
        model = LogisticRegression().fit(known, positive[train])
        combined.append(area_of(model.decision_function(unseen), test))
        leads = np.array([area_of(column, train) for column in known.T]) - 0.5
        best = np.argmax(np.abs(leads))
        single.append(area_of(np.sign(leads[best]) * unseen[:, best], test))
        chosen.append(measures.columns[best])
    return {"score": "auc"} | _compared(combined, single, chosen)


def combined_regression(measures: pd.DataFrame, reference: Array) -> Row:
    """The error in predicting a reference, of a ridge regression and of the best measure's line."""
    if len(reference) < 2 * FOLDS or not varies(reference):
        return {}
    folds = RepeatedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    combined, single, chosen = [], [], []
    for train, test in folds.split(measures):
        known, unseen = _scaled(measures.to_numpy(), train, test)
        model = RidgeCV(_PENALTIES).fit(known, reference[train])
        combined.append(root_mean_squared_error(reference[test], model.predict(unseen)))
        best = np.argmax(np.abs(reference[train] @ known))  # standardised, so the closest
        line = LinearRegression().fit(known[:, [best]], reference[train])
        single.append(root_mean_squared_error(reference[test], line.predict(unseen[:, [best]])))
        chosen.append(measures.columns[best])
    return {"score": "rmse"} | _compared(combined, single, chosen)


def _scaled(values: Array, train: Array, test: Array) -> tuple[Array, Array]:
    scaler = StandardScaler().fit(values[train])
    return scaler.transform(values[train]), scaler.transform(values[test])


def _compared(combined: Sequence[float], single: Sequence[float], chosen: Sequence[str]) -> Row:
    """Folds share their subjects, so the interval is widened as Nadeau and Bengio found."""
    differences = np.subtract(combined, single)
    variance = differences.var(ddof=1) if varies(differences) else np.nan
    error = np.sqrt(variance * (1 / len(differences) + 1 / (FOLDS - 1)))
    return {
        "combined": np.mean(combined),
        "best_single": np.mean(single),
        "most_often_best": pd.Series(chosen).mode()[0],
        **t_interval(differences.mean(), error, len(differences) - 1).columns("difference"),
    }
