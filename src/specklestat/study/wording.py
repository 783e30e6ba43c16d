"""What a study's report says about its statistics."""

from specklestat.stats import combination
from specklestat.study.findings import LEVEL, Findings

NO_SUBJECTS = (
    "There is no subject column, so each scan counts as a subject. If any subject was scanned "
    "twice, the p values and intervals are too small: name its column with `subject=`."
)
UNEXPLAINED = (
    "A subject's scans differ in these columns: {names}. They are averaged in comparisons, and do "
    "not count as repeats. If one holds times, name it with `visit=`. If it holds operators, name "
    "it with `operator=`. If it only counts repeats, name it with `repeat=`."
)
GROUPS_NOTE = (
    "The difference is the first-named mean less the other, with its 95% interval (groups.csv). p "
    "is of the t test, and p_rank of the rank test. p_adjusted allows for all of the study's "
    f"tests, and a star marks those under {LEVEL}."
)
ROC_NOTE = (
    "The data chose each direction and cut-off, so the area is never under 0.5, and the apparent "
    "sensitivity and specificity are optimistic."
)
CROSS_VALIDATED_NOTE = (
    "Quote the columns that end in _cv. There, each subject is classified by a direction and a "
    "cut-off that were chosen without that subject."
)
COMBINATION_NOTE = (
    "Combinations tried: {count} (combination.csv). Both they and the choice of the best single "
    "measure are cross-validated by subject. A higher auc is better, and a lower rmse. Unless the "
    "interval of the difference excludes 0, there is no evidence that either is better."
)
REPEATS_NOTE = (
    "Only scans of one subject in one group, at one visit and by one operator count as repeats "
    "(repeatability.csv). 95% of the differences between two repeats are smaller than the "
    "repeatability coefficient."
)
AGREEMENT_NOTE = (
    "Each operator's first scan of a subject counts (agreement.csv). The bias is the first-named "
    "operator less the other. The ICC is of absolute agreement, so a bias lowers it."
)

# Sentences of the methods paragraph.
BY_SUBJECT = (
    "Measures were averaged over the frames of a scan and then over a subject's scans, so that "
    "each subject counted once in each group and visit."
)
BY_SCAN = "Measures were averaged over the frames of a scan, and each scan counted as a subject."
TESTS = {
    "independent": "Independent groups were compared by Welch's t test, and by the Mann-Whitney "
    "test.",
    "paired": "Paired measurements were compared by the paired t test, and by Wilcoxon's "
    "signed-rank test, in the subjects that had both.",
    "Spearman": "A trend over grades was tested by Spearman's rank correlation.",
    "Kruskal-Wallis": "Three groups or more were compared by the Kruskal-Wallis test.",
    "Friedman": "Three paired measurements or more were compared by Friedman's test.",
}
ROC = (
    "Areas under ROC curves have 95% score intervals [@newcombe2006]. Their direction, and the "
    "cut-off that maximised Youden's index [@youden1950], "
    "were chosen from the data."
)
CROSS_VALIDATED = (
    "Sensitivity and specificity were cross-validated by leaving out one subject at a time, and "
    "have Wilson's intervals."
)
CHANGE = "The groups were also compared by each subject's change from baseline ({first})."
RANK_METHODS: dict[tuple[str, ...], str] = {
    ("exact",): "The p values of rank tests were exact.",
    ("asymptotic",): "The p values of rank tests were asymptotic.",
    ("asymptotic", "exact"): "The p values of rank tests were exact in small samples, and "
    "asymptotic otherwise.",
}
CORRELATION = (
    "Each measure was related to the reference by Pearson's and Spearman's correlations, and by "
    "least-squares regression."
)
COMBINATION = {
    "auc": "To tell groups apart, standardised measures were combined by logistic regression with "
    "an L2 penalty (C = 1).",
    "rmse": "To predict the reference, standardised measures were combined by ridge regression.",
}
FOLDS = (
    "Each combination was compared with the best single measure, chosen within the training folds, "
    f"in {combination.REPEATS} repeats of {combination.FOLDS}-fold cross-validation by subject, "
    "with an interval corrected for the overlap of folds [@nadeau2003]."
)
REPEATABILITY = (
    "Repeatability was described by the one-way ICC(1, 1), the within-subject standard deviation "
    "and coefficient of variation, and the repeatability coefficient (2.77 such deviations)."
)
AGREEMENT = (
    "Agreement between operators was described, from each one's first scan of a subject, by the "
    "two-way ICC(2, 1) of absolute agreement [@mcgraw1996] and by 95% limits of agreement "
    "[@bland1986]."
)
ONE_TEST = "Tests were two-sided. There was one comparison, so its p value needed no adjustment."
ADJUSTMENT = (
    "Tests were two-sided. The p values of the {count} comparisons were adjusted together by "
    "Holm's method [@holm1979]; those of the accompanying rank tests were not."
)


def overview(findings: Findings) -> list[str]:
    """The design as it was understood and the count of findings, for the report and the screen."""
    columns, adjusted = findings.design.columns, findings.adjusted
    if not columns:
        return []
    roles = ", ".join(
        role if role == name.lower() else f"{name} as {role}" for role, name in columns.items()
    )
    lines = [f"Columns used: {roles}. Subjects: {findings.scans['subject'].nunique()}."]
    if not findings.design.has("subject"):
        lines.append(NO_SUBJECTS)
    if findings.design.visits_from_dates:
        lines.append(
            "The subjects have different dates, so each one's visits were numbered by date."
        )
    lines += dict.fromkeys(
        f"{columns[each.role]} ({', '.join(each.levels)}): {each.design}."
        for each in findings.splits
    )
    if any(each.paired and each.role == "group" for each in findings.splits):
        lines.append("If each group only numbers its own subjects, give `design=independent`.")
    if len(adjusted):
        lines.append(
            f"Measures: {', '.join(findings.names)}. Comparisons made: {len(adjusted)}. "
            f"Significant at {LEVEL} after Holm's adjustment: {(adjusted < LEVEL).sum()}."
        )
    return lines
