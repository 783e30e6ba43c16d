"""A study's classifiers: training, cross-validation, and application to new observations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import NoDataError
from specklestat.stats.cross_validation import cross_validate_classifier
from specklestat.stats.intervals import varies
from specklestat.stats.logistic import FOLDS, LogisticModel, assess_calibration, train_logistic
from specklestat.stats.roc import Outcomes, auc, auc_interval, delong_test, score_calls
from specklestat.study.classifier_file import TrainedClassifier
from specklestat.study.columns import COVARIATE_PREFIX, spell_score
from specklestat.study.comparisons import Contrast, GroupComparison
from specklestat.study.design import Design
from specklestat.study.observations import average_scans

CROSS_VALIDATED, HELD_OUT = "cross-validated", "held out"
CLASSIFIER, COVARIATES_ALONE = "classifier", "covariates alone"
_MIN_COMPLETENESS = 0.9  # A measure is used if this proportion of the observations has it.
_MAX_MISSING = 0.5  # An observation gets no prediction if it lacks more of the measures.
EXTREME_Z = 5  # A predictor this many standard deviations from the training mean is extreme.


@dataclass
class Classification:
    """One classifier's predictions for observations on which it was not trained."""

    classifier: TrainedClassifier
    place: Row
    validation: str
    observations: pd.DataFrame
    log_odds: Array
    truth: pd.Series  # 1 for a positive, 0 for a negative, and NaN if the class is unknown.
    rivals: dict[str, Array]  # Other scores of the same observations, such as a reader's.
    fold_models: list[LogisticModel] = field(default_factory=list)
    # For each cross-validated score, the factor by which training widens its AUC's variance.
    variance_factors: dict[str, float] = field(default_factory=dict)
    against_best_measure: Row = field(default_factory=dict)  # Its row of combination.csv.

    def select_scored(self, scores: Array) -> tuple[Array, Outcomes] | None:
        """Return the observations that have this score and a class, if both classes are there."""
        rows = np.isfinite(scores) & np.isfinite(self.log_odds) & self.truth.notna().to_numpy()
        outcomes = Outcomes((self.truth == 1).to_numpy(), self.observations["subject"].to_numpy())
        outcomes = outcomes.select(rows)
        return (rows, outcomes) if min(outcomes.count_subjects()) else None

    def assess_performance(self) -> Iterator[Row]:
        """Yield the rows of classifier.csv: the classifier, and each rival compared with it."""
        threshold = self.classifier.model.prevalence
        for name, scores in ({CLASSIFIER: self.log_odds} | self.rivals).items():
            if (scored := self.select_scored(scores)) is None:
                continue
            rows, outcomes = scored
            ours, positives = self.log_odds[rows], int(outcomes.is_positive.sum())
            row = self.place | {"model": name, "validation": self.validation}
            row |= {"subjects": len(set(outcomes.subjects)), "positives": positives}
            row["negatives"] = len(ours) - positives
            factor = self.variance_factors.get(name, 1)
            row |= auc_interval(scores[rows], outcomes, factor).columns("auc")
            if name != CLASSIFIER:
                row["classifier_auc"] = auc(*outcomes.split(ours))
                yield row | delong_test(ours, scores[rows], outcomes)
                continue
            sensitivity, specificity = score_calls(special.expit(ours) > threshold, outcomes)
            row |= sensitivity.columns("sensitivity") | specificity.columns("specificity")
            yield row | {"threshold": threshold} | assess_calibration(ours, outcomes)

    def list_coefficients(self) -> Iterator[Row]:
        """Yield the rows of coefficients.csv, with the strongest predictor first."""
        model, in_folds = self.classifier.model, [each.coefficients for each in self.fold_models]
        for at in np.argsort(-np.abs(model.coefficients), kind="stable"):
            name, coefficient = self.classifier.predictors[at], model.coefficients[at]
            row = self.place | {"predictor": name.removeprefix(COVARIATE_PREFIX)}
            row |= {"coefficient": coefficient, "odds_ratio": np.exp(coefficient)}
            if in_folds:
                values = np.array(in_folds)[:, at]
                row |= {"lowest_in_folds": values.min(), "highest_in_folds": values.max()}
            yield row | {"mean": model.scaling.means[at], "sd": model.scaling.deviations[at]}
        yield self.place | {"predictor": "(intercept)", "coefficient": model.intercept}

    def tabulate_predictions(self) -> pd.DataFrame:
        """Return the rows of predictions.csv."""
        classifier, rows = self.classifier, self.observations
        values = rows[classifier.predictors].to_numpy(float)
        probability = pd.Series(special.expit(self.log_odds), rows.index)
        sides = {True: classifier.positives, False: classifier.negatives}
        names = {is_positive: " or ".join(levels) for is_positive, levels in sides.items()}
        predicted = (probability > classifier.model.prevalence).map(names)
        z_scores = classifier.model.scaling.standardise(values)
        return rows.reindex(columns=["subject", "lesion", "file", "group"]).assign(
            **self.place,
            validation=self.validation,
            probability=probability,
            predicted=predicted.where(probability.notna()),
            missing_predictors=np.isnan(values).sum(axis=1),
            extreme_predictors=(np.abs(z_scores) > EXTREME_Z).sum(axis=1),
        )


def classify(
    scans: pd.DataFrame,
    comparisons: Sequence[GroupComparison],
    measures: Sequence[str],
    design: Design,
) -> tuple[list[Classification], list[str]]:
    """Apply the saved classifiers if there are any, and otherwise train one for each contrast.

    Return the results, and a sentence for each reason why some classifiers have none.
    """
    results: list[Classification] = []
    failures, saved = defaultdict(list), design.settings.classifiers
    for classifier in saved:
        try:
            results += apply_classifier(classifier, scans, design)
        except NoDataError as error:
            failures[error.cause].append(classifier.target)
    if not saved and (len(measures) > 1 or design.covariates or design.has("reader_score")):
        for comparison in (each for each in comparisons if not each.paired):
            for contrast in comparison.contrasts:
                try:
                    results.append(train_classifier(comparison, contrast, measures, design))
                except NoDataError as error:
                    failures[error.cause].append(contrast.title)
    return results, [
        f"No classifier was {'applied' if saved else 'trained'} for "
        f"{'; '.join(dict.fromkeys(targets))}. {cause}"
        for cause, targets in failures.items()
    ]


def train_classifier(
    comparison: GroupComparison, contrast: Contrast, measures: Sequence[str], design: Design
) -> Classification:
    """Train and cross-validate the classifier of one contrast between independent groups."""
    measures = select_complete(comparison.select(contrast, *measures)[0], measures)
    if not measures:
        raise NoDataError(
            f"No measure varies and is known in {_MIN_COMPLETENESS:.0%} of the cases."
        )
    rows, outcomes = comparison.select(contrast, *measures)
    usable = _has_enough_measures(rows, measures)
    rows, outcomes = rows[usable], outcomes.select(usable)
    if min(outcomes.count_subjects()) < FOLDS:
        raise NoDataError(f"Its cross-validation needs at least {FOLDS} subjects in each class.")
    terms = design.covariate_terms
    predictors = rows[[*measures, *terms]].astype(float)
    validation = cross_validate_classifier(predictors, outcomes)
    classifier = TrainedClassifier(
        region=str(comparison.region),
        visit=comparison.within,
        target=contrast.title,
        positives=contrast.positives,
        negatives=contrast.negatives,
        measures=measures,
        covariates=design.covariates,
        subjects=rows["subject"].nunique(),
        model=train_logistic(predictors.to_numpy(), outcomes),
    )
    place = comparison.place | {"target": contrast.title}
    result = Classification(
        classifier,
        place,
        CROSS_VALIDATED,
        rows,
        validation.log_odds,
        truth=pd.Series(outcomes.is_positive.astype(float), rows.index),
        rivals=_find_reader_score(rows, design),
        fold_models=validation.models,
        variance_factors={CLASSIFIER: validation.variance_factor},
    )
    if terms:
        alone = cross_validate_classifier(predictors[terms], outcomes)
        result.rivals[COVARIATES_ALONE] = alone.log_odds
        result.variance_factors[COVARIATES_ALONE] = alone.variance_factor
    described = place | {"measures": ", ".join(measures), "subjects": classifier.subjects}
    result.against_best_measure = described | validation.compare_with_best_measure(measures)
    return result


def apply_classifier(
    classifier: TrainedClassifier, scans: pd.DataFrame, design: Design
) -> list[Classification]:
    """Apply a saved classifier, unchanged, to the observations of each visit that it suits."""
    regions = scans["region"].map(str)
    if classifier.region not in set(regions):
        found = ", ".join(regions.unique())
        raise NoDataError(f"It is for the region {classifier.region}, and this study has {found}.")
    scans = scans[regions == classifier.region].fillna({"visit": ""})
    if lacking := [
        name for name in classifier.measures if name not in scans.dropna(axis=1, how="all")
    ]:
        raise NoDataError(f"It needs measures that this study does not give: {', '.join(lacking)}.")
    if classifier.visit and design.has("visit"):
        scans = scans[scans["visit"].str.casefold() == classifier.visit.casefold()]
        if scans.empty:
            raise NoDataError(f"It is for the visit {classifier.visit}, which this study lacks.")
    classes = dict.fromkeys(map(str.casefold, classifier.negatives), 0.0)
    classes |= dict.fromkeys(map(str.casefold, classifier.positives), 1.0)
    results = []
    for visit, of_visit in scans.dropna(subset="subject").groupby("visit", sort=False):
        rows = average_scans(of_visit, ["group"], classifier.measures)
        log_odds = classifier.model.predict_log_odds(rows[classifier.predictors].to_numpy(float))
        log_odds[~_has_enough_measures(rows, classifier.measures)] = np.nan
        place = {"region": classifier.region, "within": visit, "target": classifier.target}
        truth = rows["group"].fillna("").str.casefold().map(classes)
        rivals = _find_reader_score(rows, design)
        results.append(Classification(classifier, place, HELD_OUT, rows, log_odds, truth, rivals))
    return results


def select_complete(rows: pd.DataFrame, measures: Sequence[str]) -> list[str]:
    """Return the measures that vary, and that nearly all of the observations have."""
    known = {name: rows[name].dropna().to_numpy(float) for name in measures}
    fewest = _MIN_COMPLETENESS * len(rows)
    return [name for name, values in known.items() if len(values) >= fewest and varies(values)]


def _has_enough_measures(rows: pd.DataFrame, measures: Sequence[str]) -> Array:
    return (rows[list(measures)].isna().mean(axis=1) <= _MAX_MISSING).to_numpy()


def _find_reader_score(rows: pd.DataFrame, design: Design) -> dict[str, Array]:
    if not design.has("reader_score"):
        return {}
    return {spell_score(design.columns["reader_score"]): rows["reader_rank"].to_numpy(float)}
