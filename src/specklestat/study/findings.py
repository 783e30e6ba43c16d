"""All of a study's statistics, as tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.io.tables import normalise_heading, write_table
from specklestat.stats.cross_validation import cross_validate_regression
from specklestat.stats.hypothesis_tests import adjust_by_holm, correlate_ranks, fit_line
from specklestat.study import classification, classifier_file, comparisons, repeatability
from specklestat.study.classification import CROSS_VALIDATED, Classification
from specklestat.study.design import Design
from specklestat.study.observations import (
    arrange_scans,
    average_scans,
    characterise_groups,
    tabulate_subjects,
)
from specklestat.study.repeatability import Stratum
from specklestat.toolkit.study_step import Measure

SIGNIFICANCE_LEVEL = 0.05
# The columns of each table. A name that ends in * is followed by its interval, _low and _high.
_COLUMNS = {
    "characteristics": "group characteristic category count percent mean sd",
    "groups": "region comparison positive_if positives negatives auc* measure within design "
    "subjects negative_mean negative_sd positive_mean positive_sd difference* test p p_adjusted "
    "p_rank rank_method cutoff sensitivity_apparent specificity_apparent sensitivity_cv* "
    "specificity_cv*",
    "overall": "region within levels measure design subjects test statistic spearman* p "
    "p_adjusted rank_method",
    "correlation": "region within reference measure subjects pearson* p p_adjusted spearman* "
    "p_rank rank_method slope* intercept* r_squared residual_sd",
    "adjusted": "region within comparison measure covariates subjects observations test estimate* "
    "statistic degrees_of_freedom p p_adjusted",
    "repeatability": "region within measure subjects scans icc* within_sd* within_cv_percent* "
    "repeatability_coefficient*",
    "agreement": "region within operators measure subjects icc* within_sd within_cv_percent "
    "reproducibility_coefficient bias* lower_limit* upper_limit*",
    "combination": "region within target measures subjects score combined best_single "
    "most_often_best difference*",
    "classifier": "region within target model validation subjects positives negatives auc* "
    "threshold sensitivity* specificity* brier calibration_intercept* calibration_slope* "
    "classifier_auc difference* p",
    "coefficients": "region within target predictor coefficient odds_ratio lowest_in_folds "
    "highest_in_folds mean sd",
    "predictions": "region within target validation subject lesion file group probability "
    "predicted missing_predictors extreme_predictors",
}
FILES = (*(f"{name}.csv" for name in ("subjects", *_COLUMNS)), classifier_file.FILE_NAME)
UNADJUSTED_TESTS = ("groups", "overall", "correlation")  # These form one family of tests.


class Findings:
    """What a study's scans show.

    Attributes
    ----------
    scans
        A row for each scan, region and lesion, with its labels and its measures.
    comparisons, references, repeats, operator_strata
        The parts of the study in which groups or visits are compared, measures are related to the
        reference, scans are repeated, and operators are compared.
    """

    def __init__(self, scans: pd.DataFrame, design: Design, measures: Sequence[Measure]) -> None:
        self.scans, self.design, self.measures = arrange_scans(scans, design), design, measures
        self.names = [measure.name for measure in measures]
        self.comparisons = list(comparisons.list_comparisons(self.scans, self.names, design))
        self.references = list(self._average_beside_reference())
        self.repeats = repeatability.find_repeats(self.scans)
        self.operator_strata = repeatability.find_operator_strata(self.scans)
        self._check_directions()

    @cached_property
    def tests(self) -> dict[str, pd.DataFrame]:
        """The tables of hypothesis tests, with Holm's adjustment."""
        rows: dict[str, list[Row]] = {name: [] for name in (*UNADJUSTED_TESTS, "adjusted")}
        self._compare_levels(rows)
        self._relate_to_reference(rows)
        for row in rows["adjusted"]:
            row["covariates"] = ", ".join(each.name for each in self.design.covariates)
        _adjust_for_multiplicity([row for name in UNADJUSTED_TESTS for row in rows[name]])
        _adjust_for_multiplicity(rows["adjusted"])
        return {name: _build_table(name, each) for name, each in rows.items()}

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that the study has, by the names of their files."""
        rows: dict[str, list[Row]] = defaultdict(list)
        rows["characteristics"] += characterise_groups(self.scans, self.design)
        for stratum, measure in product(self.repeats, self.measures):
            rows["repeatability"].append(repeatability.assess_repeatability(stratum, measure))
        for stratum, measure in product(self.operator_strata, self.measures):
            rows["agreement"] += repeatability.assess_agreement(stratum, measure)
        for each in self.classifications:
            rows["combination"] += filter(None, [each.against_best_measure])
            rows["classifier"] += each.assess_performance()
            rows["coefficients"] += each.list_coefficients()
            rows["predictions"] += each.tabulate_predictions().to_dict("records")
        rows["combination"] += self._predict_reference()
        tables = self.tests | {name: _build_table(name, each) for name, each in rows.items()}
        expected = ["groups"] if self.design.has("group", "visit") else []
        tables = {name: table for name, table in tables.items() if len(table) or name in expected}
        if self.design.has("subject"):
            tables["subjects"] = tabulate_subjects(self.scans, self.design, self.names)
        return tables

    @property
    def classifications(self) -> list[Classification]:
        """The predictions of each classifier that was trained or applied."""
        return self._classified[0]

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason why a classifier could not be trained or applied."""
        return self._classified[1]

    def column(self, name: str, *tables: str) -> pd.Series:
        """Return the values that a column has in these tables, without the blank ones."""
        found = [self.tables[each][name] for each in tables if each in self.tables]
        return pd.Series([value for column in found for value in column.dropna()], dtype=object)

    def write(self, folder: Path) -> list[str]:
        """Write the tables and the trained classifiers, and return the names of the files."""
        for name, table in self.tables.items():
            write_table(table, folder / f"{name}.csv")
        written = [f"{name}.csv" for name in self.tables]
        # A classifier of changes is not saved, because one scan cannot give its predictors.
        changes = {each.within for each in self.comparisons if each.is_change}
        trained = [
            each.classifier
            for each in self.classifications
            if each.validation == CROSS_VALIDATED and each.place["within"] not in changes
        ]
        if trained:
            classifier_file.write_classifiers(trained, folder / classifier_file.FILE_NAME)
            written.append(classifier_file.FILE_NAME)
        return written

    def _average_beside_reference(self) -> Iterator[Stratum]:
        """Yield each subject's means beside its reference, at each visit."""
        columns = ["reference", *self.names, *self.design.covariate_terms]
        for each in repeatability.stratify(
            self.scans.dropna(subset="reference"), ["visit", "group"]
        ):
            lesions = average_scans(each.scans, [], self.names)
            yield Stratum(each.region, each.within, lesions.groupby("subject")[columns].mean())

    @cached_property
    def _classified(self) -> tuple[list[Classification], list[str]]:
        return classification.classify(self.scans, self.comparisons, self.names, self.design)

    def _check_directions(self) -> None:
        known = {"", *map(normalise_heading, self.names)}
        if unknown := sorted(self.design.settings.roc_signs.keys() - known):
            raise InputError(
                f"`roc_direction=` names {unknown[0]!r}, which is not among the tested measures: "
                f"{', '.join(self.names)}."
            )

    def _compare_levels(self, rows: dict[str, list[Row]]) -> None:
        terms, settings = self.design.covariate_terms, self.design.settings
        for comparison in self.comparisons:
            for name in self.names:
                sign = settings.find_roc_sign(name)
                for contrast in comparison.contrasts:
                    row = comparisons.compare_contrast(comparison, contrast, name, sign)
                    rows["groups"].append(row)
                if len(comparison.levels) > 2:
                    rows["overall"].append(comparisons.compare_all_levels(comparison, name))
                # In a paired comparison, each subject is its own control.
                if self.design.covariates and not comparison.paired:
                    rows["adjusted"] += comparisons.adjust_comparison(comparison, name, terms)

    def _relate_to_reference(self, rows: dict[str, list[Row]]) -> None:
        heading, terms = self.design.columns.get("reference"), self.design.covariate_terms
        for stratum in self.references:
            subjects = stratum.scans.reset_index()
            for name in self.names:
                reference, values = subjects[["reference", name]].dropna().to_numpy(float).T
                place = stratum.place | {"measure": name}
                row = place | {"reference": heading, "subjects": len(values)}
                row |= fit_line(reference, values) | correlate_ranks(reference, values)
                rows["correlation"].append(row)
                if self.design.covariates:
                    slope = subjects[["reference"]].to_numpy()
                    fit = comparisons.regress_measure(subjects, name, slope, terms)
                    rows["adjusted"].append(place | {"comparison": f"slope on {heading}"} | fit)

    def _predict_reference(self) -> Iterator[Row]:
        """Yield the rows of combination.csv whose target is the reference."""
        for stratum in self.references:
            subjects, heading = stratum.scans, self.design.columns["reference"]
            names = classification.select_complete(subjects, self.names)
            complete = subjects.dropna(subset=names)
            reference = complete["reference"].to_numpy()
            if len(names) > 1 and (scores := cross_validate_regression(complete[names], reference)):
                row = stratum.place | {"target": heading, "measures": ", ".join(names)}
                yield row | {"subjects": len(complete)} | scores


def _adjust_for_multiplicity(family: Sequence[Row]) -> None:
    adjusted = adjust_by_holm(np.array([row.get("p") for row in family], float))
    for row, p in zip(family, adjusted, strict=True):
        row["p_adjusted"] = p


def _build_table(name: str, rows: Iterable[Row]) -> pd.DataFrame:
    columns = [
        column.removesuffix("*") + ending
        for column in _COLUMNS[name].split()
        for ending in (("", "_low", "_high") if column.endswith("*") else ("",))
    ]
    return pd.DataFrame(list(rows), columns=columns)
