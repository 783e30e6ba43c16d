"""The sections of a study's report that show its statistics, and their sentences of method."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from specklestat.report import charts
from specklestat.report.document import Report, cell_text
from specklestat.stats.cutoffs import direction
from specklestat.study import figures, wording
from specklestat.study.findings import LEVEL, Findings
from specklestat.study.repeats import Stratum
from specklestat.study.splits import MOST_GROUPS, Split
from specklestat.study.subjects import confounders
from specklestat.toolkit.study_step import Measure

_MOST_PLOTTED = 12  # parts of a study, in each section; the tables have them all


def describe_findings(report: Report, findings: Findings) -> None:
    """Every section that the study has."""
    if findings.design.has("subject", "group", "visit", "reference"):
        _design(report, findings)
    sections = {
        "groups": _groups,
        "correlation": _correlation,
        "combination": _combination,
        "repeatability": _repeatability,
        "agreement": _agreement,
    }
    for name, section in sections.items():
        if len(table := findings.tables.get(name, ())):
            section(report, findings, table)
    used = {method for table in findings.tests.values() for method in table["rank_method"].dropna()}
    report.methods(wording.RANK_METHODS.get(tuple(sorted(used)), ""))
    if count := len(findings.adjusted):
        report.methods(wording.ADJUSTMENT.format(count=count) if count > 1 else wording.ONE_TEST)
    if "subjects" in findings.tables:
        report.heading("Subjects")
        table = findings.tables["subjects"]
        report.frame(table.loc[:, (table.notna() & (table != "")).any()])


def _design(report: Report, findings: Findings) -> None:
    design, scans = findings.design, findings.scans
    report.heading("Design")
    for line in wording.overview(findings):
        (report.warning if line == wording.NO_SUBJECTS else report.text)(line)
    report.methods(wording.BY_SUBJECT if design.has("subject") else wording.BY_SCAN)
    for role in ("subject", "group", "visit", "operator", "reference"):
        if blank := scans.loc[scans[role].isna(), "scan"].nunique():
            report.warning(f"Scans that have no {role}, and are left out where it counts: {blank}.")
    if left_out := max((split.left_out for split in findings.splits), default=0):
        report.warning(
            f"Subjects that are in two groups or visits, unlike most, and are left out: "
            f"{left_out}. To compare those alone, give `design=paired`."
        )
    if design.unexplained:
        report.warning(wording.UNEXPLAINED.format(names=", ".join(design.unexplained)))
    for role in filter(design.has, ("group", "visit")):
        if not any(split.role == role for split in findings.splits):
            most = f"2 to {MOST_GROUPS}" if role == "group" else "2 or more"
            report.warning(
                f"The column {design.columns[role]} has {scans[role].nunique()} values, but a "
                f"comparison needs {most} in one region. For numbers on a scale, give `reference=`."
            )
        for confounder in confounders(scans.dropna(subset=role), role):
            report.warning(f"The {role}s differ in {confounder}. That alone can move a measure.")


def _groups(report: Report, findings: Findings, table: pd.DataFrame) -> None:
    report.heading("Groups and visits")
    report.text(wording.GROUPS_NOTE)
    tested = table.dropna(subset="p")
    report.methods(*(wording.TESTS[design] for design in tested["design"].unique()))
    if any(split.is_change and split.within in set(tested["within"]) for split in findings.splits):
        report.methods(wording.CHANGE.format(first=findings.design.visits.names[0]))
    _show(report, table, "comparison measure design subjects difference p p_adjusted p_rank")
    if (overall := findings.tables.get("overall")) is not None:
        report.text("Across all levels at once (overall.csv):")
        report.methods(
            *(wording.TESTS[test] for test in overall.dropna(subset="p")["test"].unique())
        )
        _show(report, overall, "levels measure subjects test spearman p p_adjusted")
    for split in findings.splits[:_MOST_PLOTTED]:
        boxes = f"Groups of {figures.FEWEST_BOXED} or more have a box of their quartiles."
        joined = "A line joins its values." if split.paired else boxes
        caption = f"Each dot is a subject. {joined}"
        _plot(report, findings, split, f"{split.role}s", partial(_boxes, split), caption)
    if len(areas := table.dropna(subset="auc")):
        report.heading("ROC curves and cut-offs")
        report.text(wording.ROC_NOTE)
        report.methods(wording.ROC)
        if areas["sensitivity_cv"].notna().any():
            report.text(wording.CROSS_VALIDATED_NOTE)
            report.methods(wording.CROSS_VALIDATED)
        columns = "comparison positive_if auc cutoff sensitivity_apparent specificity_apparent"
        _show(report, areas, f"{columns} sensitivity_cv specificity_cv")
        for split in [each for each in findings.splits if not each.paired][:_MOST_PLOTTED]:
            caption = "The data chose whether higher or lower values count as positive."
            _plot(report, findings, split, "roc", partial(_curves, split), caption)


def _boxes(split: Split, axes: Axes, measure: Measure) -> pd.DataFrame:
    axes.set_ylabel(charts.literal(measure.label))
    axes.set_title(charts.literal(split.within), fontsize=10)  # it may be a change of the measure
    return figures.levels(axes, split.table(measure.name), split.paired)


def _curves(split: Split, axes: Axes, measure: Measure) -> pd.DataFrame:
    curves = {}
    for contrast in split.contrasts:
        negative, positive = split.sides(contrast, measure.name)
        if len(negative) and len(positive):
            sign = direction(negative, positive)
            title = f"{contrast.title}, if {'higher' if sign > 0 else 'lower'}"
            curves[title] = sign * negative, sign * positive
    axes.set_title(charts.literal(measure.label), fontsize=10)
    return figures.roc_curves(axes, curves)


def _correlation(report: Report, findings: Findings, table: pd.DataFrame) -> None:
    reference = findings.design.columns["reference"]

    def draw(stratum: Stratum, axes: Axes, measure: Measure) -> pd.DataFrame:
        axes.set(xlabel=charts.literal(reference), ylabel=charts.literal(measure.label))
        fit = _rows_of(table, stratum, measure).iloc[0]
        subjects = stratum.scans
        return figures.regression(axes, subjects["reference"], subjects[measure.name], fit)

    report.heading(f"Against {reference}")
    report.text("The line is of the measure on the reference (correlation.csv).")
    if table["p"].notna().any():
        report.methods(wording.CORRELATION)
    _show(report, table, "measure subjects pearson p p_adjusted spearman slope intercept")
    for stratum in findings.referenced[:_MOST_PLOTTED]:
        caption = "Each dot is a subject, and the line is by least squares."
        _plot(report, findings, stratum, "correlation", partial(draw, stratum), caption)


def _combination(report: Report, findings: Findings, table: pd.DataFrame) -> None:
    report.heading("Measures combined")
    report.text(wording.COMBINATION_NOTE.format(count=len(table)))
    report.methods(
        *(wording.COMBINATION[score] for score in table["score"].unique()), wording.FOLDS
    )
    _show(report, table, "target subjects score combined best_single most_often_best difference")


def _repeatability(report: Report, findings: Findings, table: pd.DataFrame) -> None:
    def draw(stratum: Stratum, axes: Axes, measure: Measure) -> pd.DataFrame:
        axes.set_xlabel(charts.literal(f"mean {measure.label}"))
        return figures.repeats(axes, stratum.scans["subject"], stratum.scans[measure.name])

    report.heading("Repeatability")
    report.text(wording.REPEATS_NOTE)
    if table["icc"].notna().any():
        report.methods(wording.REPEATABILITY)
    if any(each.scans.duplicated(["subject", "file"]).any() for each in findings.repeated):
        report.warning("Some repeats come from one file, so they show less than a new scan would.")
    columns = "measure subjects scans icc within_sd within_cv_percent repeatability_coefficient"
    _show(report, table, columns)
    for stratum in findings.repeated[:_MOST_PLOTTED]:
        caption = "Each dot is a scan. If the spread grows to the right, quote the CV, not the SD."
        _plot(report, findings, stratum, "repeatability", partial(draw, stratum), caption)


def _agreement(report: Report, findings: Findings, table: pd.DataFrame) -> None:
    def draw(stratum: Stratum, title: str, axes: Axes, measure: Measure) -> pd.DataFrame:
        axes.set_xlabel(charts.literal(f"mean {measure.label}"))
        fits = _rows_of(table[table["operators"] == title], stratum, measure)
        pair = stratum.ratings(measure.name)[stratum.pairs[title]]
        return figures.bland_altman(axes, pair, fits.iloc[0]) if len(fits) else pd.DataFrame()

    report.heading("Agreement between operators")
    report.text(wording.AGREEMENT_NOTE)
    if table["bias"].notna().any():
        report.methods(wording.AGREEMENT)
    columns = "icc within_cv_percent reproducibility_coefficient bias lower_limit upper_limit"
    _show(report, table, f"operators measure subjects {columns}")
    pairs = [(stratum, title) for stratum in findings.shared for title in stratum.pairs]
    for stratum, title in pairs[:_MOST_PLOTTED]:
        caption = f"{title}: the bias and the limits of agreement, with their 95% intervals shaded."
        _plot(report, findings, stratum, "bland-altman", partial(draw, stratum, title), caption)


def _rows_of(table: pd.DataFrame, part: Stratum, measure: Measure) -> pd.DataFrame:
    wanted = pd.Series(part.place | {"measure": measure.name})
    return table[(table[wanted.index] == wanted).all(axis=1)]


def _plot(
    report: Report,
    findings: Findings,
    part: Split | Stratum,
    name: str,
    draw: Callable[[Axes, Measure], pd.DataFrame],
    caption: str,
) -> None:
    """One figure, with a panel for each measure."""
    figure, panels = figures.panels(len(findings.measures))
    drawn = [
        draw(axes, measure).assign(measure=measure.name, **part.place)
        for axes, measure in zip(panels, findings.measures, strict=True)
    ]
    place = ", ".join(filter(None, [f"Region {part.region}", part.within]))
    several = findings.scans["region"].nunique() > 1
    name = f"{name} {part.region if several else ''} {part.within}"
    report.figure(figure, f"{place}. {caption}", name=name, numbers=pd.concat(drawn))


def _show(report: Report, table: pd.DataFrame, columns: str) -> None:
    """Some columns of a table, each with its interval in brackets."""
    shown = table[[name for name in ("region", "within") if table[name].map(str).any()]].copy()
    for name in columns.split():
        values = table[name]
        if f"{name}_low" in table:
            ends = table[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
            values = [_with_interval(*each) for each in ends]
        elif name == "p_adjusted":
            values = [f"{cell_text(p)} *" if p < LEVEL else cell_text(p) for p in values]
        shown[name] = values
    report.frame(shown)


def _with_interval(value: float, low: float, high: float) -> str:
    interval = f" ({cell_text(low)} to {cell_text(high)})" if pd.notna(low) else ""
    return cell_text(value) + interval
