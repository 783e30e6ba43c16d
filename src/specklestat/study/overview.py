"""A study's design as it was understood, its main results and its warnings, in a few lines.

The terminal and the report both show these lines.
"""

from collections.abc import Iterator

import pandas as pd

from specklestat.study.classification import CLASSIFIER, EXTREME_Z, HELD_OUT
from specklestat.study.comparisons import MAX_GROUPS
from specklestat.study.findings import SIGNIFICANCE_LEVEL, UNADJUSTED_TESTS, Findings
from specklestat.study.observations import count_lesions, find_confounders, has_lesions

NO_SUBJECTS = (
    "There is no subject column, so each scan counts as a subject. If any subject was scanned "
    "twice, the p values and intervals are too small: name its column with `subject=`."
)
_UNEXPLAINED = (
    "A subject's scans differ in these columns: {names}. They are averaged in comparisons, and do "
    "not count as repeats. If one holds times, name it with `visit=`. If it holds operators, name "
    "it with `operator=`. If it tells lesions apart, name it with `lesion=`. If it only counts "
    "repeats, name it with `repeat=`."
)
_MAX_LISTED = 8  # Names of measures, or results of classifiers.


def summarise_findings(findings: Findings) -> list[str]:
    """Return the design as it was understood, and the main results."""
    columns = findings.design.columns
    lines = [*_describe_design(findings), *_count_tests(findings)] if columns else []
    return [*lines, *_summarise_classifiers(findings)]


def list_warnings(findings: Findings) -> list[str]:
    """Return all that was left out, could not be done, or may mislead."""
    design = findings.design
    warnings = [NO_SUBJECTS] if design.columns and not design.has("subject") else []
    warnings += design.notes
    if design.unexplained:
        warnings.append(_UNEXPLAINED.format(names=", ".join(design.unexplained)))
    warnings += _count_blanks(findings)
    if left_out := max((each.left_out for each in findings.comparisons), default=0):
        warnings.append(
            f"Subjects in two groups or visits, unlike most, were left out: {left_out}. "
            "To compare those alone, give `design=paired`. If they have several lesions, name the "
            "column of lesions with `lesion=`."
        )
    warnings += _check_levels(findings)
    return [*warnings, *findings.omissions, *_check_models(findings)]


def _count_blanks(findings: Findings) -> Iterator[str]:
    design, scans = findings.design, findings.scans

    def count(column: str) -> int:
        return scans.loc[scans[column].isna(), "scan"].nunique()

    for role in filter(design.has, ("subject", "group", "visit", "operator", "reference")):
        if blank := count(role):
            yield f"Rows that have no {role}, and are left out where it counts: {blank}."
    if design.has("reader_score") and (blank := count("reader_rank")):
        yield (
            f"Rows without a usable {design.columns['reader_score']}: {blank}. They are left out "
            "of the comparison with that score."
        )
    for covariate in design.covariates:
        if blank := count(covariate.column):
            imputed = ", and a classifier gives them the median" if findings.classifications else ""
            yield (
                f"Rows that have no {covariate.name}: {blank}. The adjusted tests leave them "
                f"out{imputed}."
            )


def _describe_design(findings: Findings) -> Iterator[str]:
    design, scans = findings.design, findings.scans
    roles = [
        role if role == name.lower() else f"{name} as {role.replace('_', ' ')}"
        for role, name in design.columns.items()
    ]
    roles += [f"{each.name} as covariate" for each in design.covariates]
    counts = f"Subjects: {scans['subject'].nunique()}."
    if has_lesions(scans):
        counts += f" Lesions: {count_lesions(scans)}."
    yield f"Columns used: {', '.join(roles)}. {counts}"
    yield from dict.fromkeys(
        f"{design.columns[each.role]} ({', '.join(each.levels)}): {each.design}."
        for each in findings.comparisons
    )
    if any(each.paired and each.role == "group" for each in findings.comparisons):
        yield "If each group only numbers its own subjects, give `design=independent`."


def _count_tests(findings: Findings) -> Iterator[str]:
    if len(p := findings.column("p_adjusted", *UNADJUSTED_TESTS)):
        names = findings.names
        yield (
            f"Measures: {', '.join(names) if len(names) <= _MAX_LISTED else len(names)}. "
            f"Comparisons made: {len(p)}. Significant at {SIGNIFICANCE_LEVEL} after Holm's "
            f"adjustment: {(p < SIGNIFICANCE_LEVEL).sum()}."
        )
    if len(p := findings.column("p_adjusted", "adjusted")):
        yield f"With the covariates, {(p < SIGNIFICANCE_LEVEL).sum()} of {len(p)} are significant."


def _summarise_classifiers(findings: Findings) -> Iterator[str]:
    table = findings.tables.get("classifier", pd.DataFrame())
    several_regions = findings.scans["region"].nunique() > 1
    for row in table.head(_MAX_LISTED).itertuples():
        area = f"{row.auc:.2f} ({row.auc_low:.2f} to {row.auc_high:.2f})"
        if row.model == CLASSIFIER:
            parts = [row.target, f"region {row.region}" if several_regions else "", row.within]
            yield f"Classifier of {', '.join(filter(None, parts))}: AUC {area}, {row.validation}."
        else:
            test = f" DeLong's p against the classifier is {row.p:.2g}." if pd.notna(row.p) else ""
            yield f"AUC of {row.model}: {area}.{test}"


def _check_levels(findings: Findings) -> Iterator[str]:
    design, scans = findings.design, findings.scans
    for role in filter(design.has, ("group", "visit")):
        heading, names = design.columns[role], scans[role].dropna().unique()
        levels = design.groups if role == "group" else design.visits
        if absent := [name for name in levels.names if name not in names]:
            yield f"These values of {heading} have no result to compare: {', '.join(absent)}."
        if len(names) == 1:
            yield f"Every result has the {heading} {names[0]}, so there is nothing to compare."
        elif role == "group" and len(names) > MAX_GROUPS:
            yield (
                f"The column {heading} has {len(names)} values, but at most {MAX_GROUPS} groups "
                "are compared in one region. For numbers on a scale, give `reference=`."
            )
        elif not any(each.role == role for each in findings.comparisons):
            yield f"No region has results for two values of {heading}, so they are not compared."
        for confounder in find_confounders(scans, role):
            yield f"The {role}s differ in {confounder}. That alone can move a measure."


def _check_models(findings: Findings) -> Iterator[str]:
    tables = findings.tables
    if findings.design.covariates and not len(findings.column("p", "adjusted")):
        yield (
            "No test could be adjusted for the covariates. That needs independent groups or a "
            "reference, more subjects than covariates, and covariates that do not fix the group."
        )
    held_out = [each for each in findings.classifications if each.validation == HELD_OUT]
    if not held_out:
        return
    if findings.design.has("group") and "classifier" not in tables:
        trained = held_out[0].classifier
        yield (
            "The predictions were not scored, because that needs cases of both classes: "
            f"{' or '.join(trained.positives)}, and {' or '.join(trained.negatives)}."
        )
    predictions = tables["predictions"]
    if incomplete := (predictions["missing_predictors"] > 0).sum():
        yield (
            f"Cases that lack a predictor: {incomplete}. The training median stands in for it, but "
            "a case that lacks most of the measures gets no probability."
        )
    if extreme := (predictions["extreme_predictors"] > 0).sum():
        yield (
            f"Cases with a predictor over {EXTREME_Z} standard deviations from the training mean: "
            f"{extreme}. Their probabilities are extrapolations. Check their units and settings."
        )
