"""The statistical methods of a study, as sentences for a paper.

A sentence is written only if the tables hold a result of the method that it describes.
"""

from collections.abc import Iterator

from specklestat.stats.cross_validation import REPEATS
from specklestat.stats.logistic import FOLDS
from specklestat.stats.regression import GEE
from specklestat.study.classification import CLASSIFIER, COVARIATES_ALONE, HELD_OUT
from specklestat.study.findings import SIGNIFICANCE_LEVEL, UNADJUSTED_TESTS, Findings
from specklestat.study.observations import count_lesions, has_lesions, has_several_lesions

_TESTS = {
    "Welch t": "Independent groups were compared by Welch's t test and by the Mann-Whitney test.",
    "paired t": "Paired measurements were compared by the paired t test and by Wilcoxon's "
    "signed-rank test, in the subjects that had both.",
    "Spearman": "A trend over grades was tested by Spearman's rank correlation.",
    "Kruskal-Wallis": "Three or more groups were compared by the Kruskal-Wallis test.",
    "Friedman": "Three or more paired measurements were compared by Friedman's test.",
    GEE: "To allow for several lesions in a subject, groups were compared by generalised "
    "estimating equations clustered by subject, with an independence working correlation, "
    "bias-corrected robust standard errors [@mancl2001] and Satterthwaite's degrees of freedom "
    "[@bell2002].",
}
_RANK_METHODS: dict[tuple[str, ...], str] = {
    ("exact",): "The p values of rank tests were exact.",
    ("asymptotic",): "The p values of rank tests were asymptotic.",
    ("asymptotic", "exact"): "The p values of rank tests were exact in small samples, and "
    "asymptotic otherwise.",
}
_CROSS_VALIDATION = f"{REPEATS} repeats of {FOLDS}-fold cross-validation by subject"


def describe_statistics(findings: Findings, *, from_scans: bool = True) -> list[str]:
    """Return the sentences of the methods. The measures may come from a user's table instead."""
    if not findings.design.has("subject", "group", "visit", "reference") and not findings.tables:
        return []
    return [
        _describe_observations(findings, from_scans),
        _count_observations(findings),
        *_describe_tests(findings),
        *_describe_multiplicity(findings),
        *_describe_roc(findings),
        *_describe_classifiers(findings),
        *_describe_precision(findings),
    ]


def _describe_observations(findings: Findings, from_scans: bool) -> str:
    source = "scan" if from_scans else "row"
    if not findings.design.has("subject"):
        return f"Each {source} counted as a subject."
    unit = "lesion" if has_lesions(findings.scans) else "subject"
    is_repeated = findings.design.has("visit") or any(each.paired for each in findings.comparisons)
    where = " in each group and visit" if is_repeated else ""
    frames = "over any frames of a scan and then " if from_scans else ""
    return (
        f"Measures were averaged {frames}over a {unit}'s {source}s, so that each {unit} counted "
        f"once{where}."
    )


def _count_observations(findings: Findings) -> str:
    scans = findings.scans.dropna(subset="subject")
    subjects = scans["subject"].nunique()
    lesions = f"{count_lesions(scans)} lesions of " if has_several_lesions(scans) else ""
    return f"The statistics were made on {lesions}{subjects} subjects." if subjects > 1 else ""


def _describe_tests(findings: Findings) -> Iterator[str]:
    design = findings.design
    tested = {
        name: table.dropna(subset="p")
        for name, table in findings.tables.items()
        if name in (*UNADJUSTED_TESTS, "adjusted")
    }
    used = {test for table in tested.values() for test in table.get("test", ())}
    yield from (sentence for test, sentence in _TESTS.items() if test in used)
    if "paired t" in used and has_several_lesions(findings.scans):
        yield "For paired tests, the lesions of a subject were averaged."
    parts = set(tested["groups"]["within"]) if "groups" in tested else set()
    if any(each.is_change and each.within in parts for each in findings.comparisons):
        first = design.visits.names[0]
        yield f"The groups were also compared by each subject's change from baseline ({first})."
    if len(tested.get("correlation", ())):
        yield (
            "Each subject's mean of a measure was related to the reference by Pearson's and "
            "Spearman's correlations, and by least-squares regression."
        )
    methods = tuple(sorted(set(findings.column("rank_method", *UNADJUSTED_TESTS))))
    yield _RANK_METHODS.get(methods, "")
    if len(tested.get("adjusted", ())):
        names = ", ".join(each.name for each in design.covariates)
        errors = "" if GEE in used else " (HC3) and Satterthwaite's degrees of freedom [@bell2002]"
        yield (
            f"Comparisons between subjects were repeated with adjustment for {names}, in the cases "
            f"that had every covariate, by linear regression with robust standard errors{errors}."
        )


def _describe_multiplicity(findings: Findings) -> Iterator[str]:
    count = len(findings.column("p", *UNADJUSTED_TESTS))
    if count == 1:
        yield "Tests were two-sided. There was one comparison, so its p value needed no adjustment."
    elif count:
        has_ranks = len(findings.column("p_rank", "groups", "correlation"))
        ranks = "; those of the accompanying rank tests were not" if has_ranks else ""
        yield (
            f"Tests were two-sided, at a level of {SIGNIFICANCE_LEVEL}. The p values of the "
            f"{count} comparisons were adjusted together by Holm's method [@holm1979]{ranks}."
        )
    if (count := len(findings.column("p", "adjusted"))) > 1:
        yield f"Holm's method was applied separately to the {count} tests with covariates."


def _describe_roc(findings: Findings) -> Iterator[str]:
    if len(findings.column("auc", "groups", "classifier")):
        yield "Areas under ROC curves (AUC) have 95% score intervals [@newcombe2006]."
        if has_several_lesions(findings.scans):
            yield "Those intervals took the number of subjects, not of lesions, as the sample size."
    if not len(findings.column("cutoff", "groups")):
        return
    fixed = [name for name in findings.names if findings.design.settings.find_roc_sign(name)]
    if fixed:
        scope = "each measure" if fixed == findings.names else ", ".join(fixed)
        yield f"The direction of the ROC curve was fixed by the investigator for {scope}."
    if fixed != findings.names:
        yield f"Each {'other ' if fixed else ''}measure's direction was chosen from the data."
    yield "A measure's cut-off was the one that maximised Youden's index [@youden1950]."
    if len(findings.column("sensitivity_cv", "groups")):
        yield (
            "Its sensitivity and specificity were cross-validated by leaving out one subject at a "
            "time, and have Wilson's intervals."
        )


def _describe_classifiers(findings: Findings) -> Iterator[str]:
    if findings.classifications:
        first = findings.classifications[0]
        counts = sorted({len(each.classifier.measures) for each in findings.classifications})
        count = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        covariates = ", ".join(each.name for each in first.classifier.covariates)
        predictors = f"{count} measure{'s' * (count != '1')}"
        predictors += f" and {covariates}" if covariates else ""
        if first.validation == HELD_OUT:
            yield f"A logistic classifier trained earlier on {predictors} was applied unchanged."
        else:
            yield (
                f"A classifier combined {predictors} by logistic regression with an L2 penalty. "
                "Predictors were standardised, and any missing value was replaced by the median. "
                f"The penalty minimised the log loss of an inner {FOLDS}-fold cross-validation, "
                "whose predictions also calibrated the model by Platt scaling [@platt1999]. All "
                f"these steps were repeated within each training set of {_CROSS_VALIDATION}. Each "
                "case's held-out log odds were brought to a common scale and averaged over the "
                "repeats, and the interval of their AUC was widened for the variation between the "
                "folds' models. The coefficients are those of a model trained on all cases."
            )
    if "classifier" in findings.tables:
        yield (
            "The classifier's sensitivity and specificity were taken at a probability equal to the "
            "prevalence in training, and its calibration was assessed by the Brier score and the "
            "calibration intercept and slope."
        )
        yield from _describe_rivals(findings)
    scores = set(findings.column("score", "combination"))
    if "rmse" in scores:
        yield (
            "To predict the reference, standardised measures were combined by ridge regression, in "
            f"{_CROSS_VALIDATION}."
        )
    if scores:
        yield (
            "Each combination was compared with the best single measure, chosen within the "
            "training sets, with an interval corrected for the overlap of folds [@nadeau2003]."
        )


def _describe_rivals(findings: Findings) -> Iterator[str]:
    compared = findings.tables["classifier"].dropna(subset="p")["model"].unique()
    rivals = [
        "a model of the covariates alone" if name == COVARIATES_ALONE else f"the {name} score"
        for name in compared
        if name != CLASSIFIER
    ]
    if rivals:
        clustered = ", extended to several lesions in one subject [@obuchowski1997]"
        yield (
            f"Its AUC was compared with that of {' and of '.join(rivals)} by DeLong's test "
            f"[@delong1988]{clustered if has_several_lesions(findings.scans) else ''}, without "
            "adjustment for multiple comparisons."
        )


def _describe_precision(findings: Findings) -> Iterator[str]:
    if len(findings.column("icc", "repeatability")):
        yield (
            "Repeatability was described by the one-way ICC(1, 1), the within-subject standard "
            "deviation and the repeatability coefficient (2.77 such deviations)."
        )
    if len(findings.column("bias", "agreement")):
        yield (
            "Agreement between operators was described, from each one's first scan of a subject, "
            "by the two-way ICC(2, 1) of absolute agreement [@mcgraw1996] and by 95% limits of "
            "agreement [@bland1986]."
        )
