"""The sections of a study's report that show its statistics."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from specklestat.core.arrays import Row
from specklestat.report import charts
from specklestat.report.document import Report, format_cell, format_interval
from specklestat.stats.roc import choose_direction
from specklestat.study import figures
from specklestat.study.classification import CLASSIFIER, HELD_OUT, Classification
from specklestat.study.comparisons import GroupComparison
from specklestat.study.findings import SIGNIFICANCE_LEVEL, Findings
from specklestat.study.observations import has_lesions
from specklestat.study.overview import list_warnings, summarise_findings
from specklestat.study.repeatability import Stratum
from specklestat.toolkit.study_step import Measure

_MAX_PLOTTED = 12  # Each section draws this many parts of a study. The tables have them all.


def describe_findings(report: Report, findings: Findings) -> None:
    """Add every section for which the study has a table."""
    summary, warnings = summarise_findings(findings), list_warnings(findings)
    if summary or warnings:
        report.heading("Design and main results")
    for line in summary:
        report.text(line)
    for line in warnings:
        report.warning(line)
    sections = _Sections(report, findings)
    for name, add_section in {
        "characteristics": sections.add_characteristics,
        "groups": sections.add_groups,
        "correlation": sections.add_correlation,
        "adjusted": sections.add_adjusted,
        "predictions": sections.add_classifiers,
        "combination": sections.add_combination,
        "repeatability": sections.add_repeatability,
        "agreement": sections.add_agreement,
        "subjects": sections.add_subjects,
    }.items():
        if len(table := findings.tables.get(name, ())):
            add_section(table)


class _Sections:
    """Each method that starts with `add_` writes the section of one table."""

    def __init__(self, report: Report, findings: Findings) -> None:
        self.report, self.findings = report, findings
        self.unit = "lesion" if has_lesions(findings.scans) else "subject"
        self.labels = {measure.name: measure.label for measure in findings.measures}
        self.has_regions = findings.scans["region"].nunique() > 1

    def add_characteristics(self, table: pd.DataFrame) -> None:
        def summarise(row: pd.Series) -> str:
            if pd.notna(row["mean"]):
                return _with_sd(row["mean"], row["sd"])
            share = f" ({row['percent']:.0f}%)" if pd.notna(row["percent"]) else ""
            return f"{row['count']}{share}"

        self.report.heading("Characteristics")
        self.report.text(f"Each {self.unit} counts once (characteristics.csv).")
        names = (
            table["characteristic"] + " " + table["category"].astype("string").fillna("")
        ).str.strip()
        cells = table.assign(name=names, cell=table.apply(summarise, axis=1))
        wide = cells.pivot(index="name", columns="group", values="cell")
        wide = wide.loc[names.unique(), table["group"].unique()]
        self.report.table(wide.itertuples(), ["", *wide.columns])

    def add_groups(self, table: pd.DataFrame) -> None:
        report, findings = self.report, self.findings
        report.heading("Groups and visits")
        report.text(
            "The difference is the mean of the first-named side minus that of the other, with its "
            "95% interval and its p value (groups.csv). p_adjusted allows for all of the study's "
            f"tests, and a star marks those under {SIGNIFICANCE_LEVEL}."
            + " p_rank belongs to the rank test."
            * bool(table["p_rank"].notna().any())
        )
        sides = {}
        for title, side in (("first", "positive"), ("other", "negative")):
            columns = table[[f"{side}_mean", f"{side}_sd", f"{side}s"]].itertuples(index=False)
            sides[title] = [f"{_with_sd(mean, sd)}, n = {n}" for mean, sd, n in columns]
        shown = "comparison measure first other difference test p p_adjusted p_rank"
        self._show(table.assign(**sides), shown)
        if (overall := findings.tables.get("overall")) is not None:
            report.text("These tests are across all levels at once (overall.csv).")
            self._show(overall, "levels measure subjects test spearman p p_adjusted")
        for each in findings.comparisons[:_MAX_PLOTTED]:
            boxes = f"Groups of {figures.MIN_BOXED} or more have a box of their quartiles."
            joined = "A line joins its values." if each.paired else boxes
            caption = f"Each dot is a {self.unit}. {joined}"
            self._plot_measures(each.place, f"{each.role}s", partial(_draw_levels, each), caption)
        if len(areas := table.dropna(subset="auc")):
            self._add_roc(areas)

    def _add_roc(self, areas: pd.DataFrame) -> None:
        report, findings = self.report, self.findings
        report.heading("ROC curves and cut-offs")
        if not all(map(findings.design.settings.find_roc_sign, findings.names)):
            report.text(
                "Where the data chose the direction, the AUC cannot be under 0.5, and so is "
                "optimistic for a weak measure. Fix the direction with `roc_direction=`."
            )
        report.text(
            "The data chose each cut-off, so apparent sensitivity and specificity are optimistic."
        )
        if areas["sensitivity_cv"].notna().any():
            report.text(
                "Quote the columns that end in _cv. There, each subject is classified by a cut-off "
                "that was chosen without that subject."
            )
        areas = areas.assign(positive_if=areas["positive_if"].str.partition(" ")[0])
        columns = "comparison measure positive_if auc cutoff sensitivity_apparent"
        self._show(areas, f"{columns} specificity_apparent sensitivity_cv specificity_cv")
        for each in [each for each in findings.comparisons if not each.paired][:_MAX_PLOTTED]:
            if len(findings.measures) <= figures.MAX_LARGE_PANELS:
                caption = "The legend says whether higher or lower values count as positive."
                self._plot_measures(each.place, "roc", partial(self._draw_roc, each), caption)
                continue
            for title, rows in _select(areas, each.place).groupby("comparison", sort=False):
                rows = rows.sort_values("auc", ascending=False, kind="stable")
                drawn = rows[["measure", "positive_if", "auc", "auc_low", "auc_high"]]
                labels = drawn["measure"].map(self.labels) + ", " + drawn["positive_if"]
                figure = figures.plot_forest(labels, drawn.iloc[:, 2:], "AUC", 0.5)
                caption = f"Each measure's AUC for {title}, with its 95% interval."
                self._add_figure(figure, each.place, "roc", caption, drawn)

    def _draw_roc(self, comparison: GroupComparison, axes: Axes, measure: Measure) -> pd.DataFrame:
        curves, fixed = {}, self.findings.design.settings.find_roc_sign(measure.name)
        for contrast in comparison.contrasts:
            rows, outcomes = comparison.select(contrast, measure.name)
            negative, positive = outcomes.split(rows[measure.name].to_numpy(float))
            if len(negative) and len(positive):
                sign = fixed or choose_direction(negative, positive)
                title = f"{contrast.title}, if {'higher' if sign > 0 else 'lower'}"
                curves[title] = sign * negative, sign * positive
        axes.set_title(charts.escape_label(measure.label), fontsize=10)
        return figures.draw_roc_curves(axes, curves)

    def add_correlation(self, table: pd.DataFrame) -> None:
        reference = self.findings.design.columns["reference"]

        def draw(stratum: Stratum, axes: Axes, measure: Measure) -> pd.DataFrame:
            axes.set(
                xlabel=charts.escape_label(reference), ylabel=figures.wrap_label(measure.label)
            )
            fit = _select(table, stratum.place | {"measure": measure.name}).iloc[0]
            subjects = stratum.scans
            return figures.draw_regression(axes, subjects["reference"], subjects[measure.name], fit)

        self.report.heading(f"Against {reference}")
        self.report.text("The line is of the measure on the reference (correlation.csv).")
        self._show(table, "measure subjects pearson p p_adjusted spearman slope intercept")
        for stratum in self.findings.references[:_MAX_PLOTTED]:
            caption = "Each dot is a subject, and the line is fitted by least squares."
            self._plot_measures(stratum.place, "correlation", partial(draw, stratum), caption)

    def add_adjusted(self, table: pd.DataFrame) -> None:
        self.report.heading(f"Adjusted for {table['covariates'].iloc[0]}")
        self.report.text(
            "The estimate is the difference or the slope at equal values of the covariates, with "
            "its 95% interval (adjusted.csv). p_adjusted allows for all the tests in this table."
        )
        self._show(table, "comparison measure test subjects estimate p p_adjusted")

    def add_classifiers(self, predictions: pd.DataFrame) -> None:
        report, findings = self.report, self.findings
        report.heading("Classifier")
        if predictions["validation"].iloc[0] == HELD_OUT:
            report.text(
                "A saved classifier was applied unchanged (predictions.csv). This is a fair test "
                "only if none of these subjects was used to train it."
            )
            self._show(predictions, "target subject lesion group probability predicted")
        else:
            report.text(
                "Each probability comes from models that were trained without that subject "
                "(predictions.csv). The probabilities assume this study's prevalence."
            )
        if (table := findings.tables.get("classifier")) is not None:
            report.text(
                "A case is called positive if its probability is over the threshold. Well "
                "calibrated probabilities have an intercept of 0 and a slope of 1 (classifier.csv)."
            )
            is_ours = table["model"] == CLASSIFIER
            columns = "target subjects positives negatives auc threshold sensitivity specificity"
            self._show(table[is_ours], f"{columns} brier calibration_intercept calibration_slope")
            if not is_ours.all():
                report.text(
                    "The difference is the classifier's AUC minus the other model's in the same "
                    "cases, and p is that of DeLong's test. A large p does not show equivalence."
                )
                self._show(table[~is_ours], "target model subjects auc classifier_auc difference p")
        for each in findings.classifications[:_MAX_PLOTTED]:
            self._plot_performance(each)
            if each.fold_models:
                self._plot_coefficients(each)

    def _plot_performance(self, result: Classification) -> None:
        if (scored := result.select_scored(result.log_odds)) is None:
            return
        curves = {
            name: known[1].split(scores[known[0]])
            for name, scores in ({CLASSIFIER: result.log_odds} | result.rivals).items()
            if (known := result.select_scored(scores))
        }
        figure, (left, right) = figures.create_panels(2)
        roc = figures.draw_roc_curves(left, curves)
        bins = figures.draw_calibration(right, result.log_odds[scored[0]], scored[1].is_positive)
        caption = (
            f"{result.classifier.target}, {result.validation}. Left: ROC curves. Right: "
            "calibration in bins of equal size, with 95% intervals. The diagonal is ideal."
        )
        drawn = pd.concat([roc, bins.assign(curve="calibration")])
        self._add_figure(figure, result.place, "classifier", caption, drawn)

    def _plot_coefficients(self, result: Classification) -> None:
        rows = _select(self.findings.tables["coefficients"], result.place).dropna(subset="sd")
        drawn = rows[["predictor", "coefficient", "lowest_in_folds", "highest_in_folds"]]
        title = "log odds ratio per standard deviation"
        labels = drawn["predictor"].replace(self.labels)
        figure = figures.plot_forest(labels, drawn.iloc[:, 1:], title, 0)
        caption = (
            f"The coefficients for {result.classifier.target} (coefficients.csv). A bar is the "
            "range over the folds, not a confidence interval. Correlated predictors share their "
            "weight, so a small coefficient does not show that a predictor is useless."
        )
        self._add_figure(figure, result.place, "coefficients", caption, drawn)

    def add_combination(self, table: pd.DataFrame) -> None:
        self.report.heading("Combined measures against the best single measure")
        self.report.text(
            "Both scores are means over the folds (combination.csv), so an AUC here can differ a "
            "little from that of the pooled predictions. A higher auc is better, and a lower rmse. "
            "Unless the interval of the difference excludes 0, there is no evidence that either "
            "is better."
        )
        self._show(table, "target subjects score combined best_single most_often_best difference")

    def add_repeatability(self, table: pd.DataFrame) -> None:
        def draw(stratum: Stratum, axes: Axes, measure: Measure) -> pd.DataFrame:
            axes.set_xlabel(figures.wrap_label(f"mean {measure.label}"))
            return figures.draw_repeats(axes, stratum.units, stratum.scans[measure.name])

        report, strata = self.report, self.findings.repeats
        report.heading("Repeatability")
        report.text(
            f"Only scans of one {self.unit} in one group, at one visit and by one operator count "
            "as repeats (repeatability.csv). 95% of differences between two repeats are smaller "
            "than the repeatability coefficient."
        )
        of_files = [each.scans for each in strata if "file" in each.scans]
        if any(scans.duplicated(["subject", "lesion", "file"]).any() for scans in of_files):
            report.warning(
                "Some repeats come from one file, so they vary less than new scans would."
            )
        columns = "measure subjects scans icc within_sd within_cv_percent repeatability_coefficient"
        self._show(table, columns)
        caption = "Each dot is a scan. If the spread grows to the right, quote the CV, not the SD."
        for stratum in strata[:_MAX_PLOTTED]:
            self._plot_measures(stratum.place, "repeatability", partial(draw, stratum), caption)

    def add_agreement(self, table: pd.DataFrame) -> None:
        def draw(stratum: Stratum, title: str, axes: Axes, measure: Measure) -> pd.DataFrame:
            axes.set_xlabel(figures.wrap_label(f"mean {measure.label}"))
            fits = _select(table, stratum.place | {"operators": title, "measure": measure.name})
            if fits.empty:
                return pd.DataFrame()
            pair = stratum.tabulate_ratings(measure.name)[stratum.operator_pairs[title]]
            return charts.draw_bland_altman(axes, pair, fits.iloc[0])

        self.report.heading("Agreement between operators")
        self.report.text(
            f"Each operator's first scan of a {self.unit} counts (agreement.csv). The bias is the "
            "first-named operator minus the other. The ICC is of absolute agreement, so a bias "
            "lowers it."
        )
        columns = "icc within_cv_percent reproducibility_coefficient bias lower_limit upper_limit"
        self._show(table, f"operators measure subjects {columns}")
        strata = self.findings.operator_strata
        pairs = [(stratum, title) for stratum in strata for title in stratum.operator_pairs]
        for stratum, title in pairs[:_MAX_PLOTTED]:
            caption = f"{title}: the bias and the limits of agreement, with 95% intervals shaded."
            draw_pair = partial(draw, stratum, title)
            self._plot_measures(stratum.place, "bland-altman", draw_pair, caption)

    def add_subjects(self, table: pd.DataFrame) -> None:
        if len(self.findings.measures) <= figures.MAX_LARGE_PANELS:  # More would not fit the page.
            self.report.heading("Subjects")
            self.report.text(f"These are the means of each {self.unit} (subjects.csv).")
            self.report.frame(table.loc[:, (table.notna() & (table != "")).any()])

    def _plot_measures(
        self, place: Row, name: str, draw: Callable[[Axes, Measure], pd.DataFrame], caption: str
    ) -> None:
        """Add one figure, with a panel for each measure."""
        figure, panels = figures.create_panels(len(self.findings.measures))
        drawn = [
            draw(axes, measure).assign(measure=measure.name)
            for axes, measure in zip(panels, self.findings.measures, strict=True)
        ]
        self._add_figure(figure, place, name, caption, pd.concat(drawn))

    def _add_figure(
        self, figure: figures.Figure, place: Row, name: str, caption: str, numbers: pd.DataFrame
    ) -> None:
        region = f"Region {place['region']}" if self.has_regions else ""
        where = ", ".join(filter(None, [region, place["within"]]))
        name = f"{name} {place['region'] if self.has_regions else ''} {place['within']}"
        caption = f"{where}. {caption}" if where else caption
        self.report.figure(figure, caption, name=name, numbers=numbers.assign(**place))

    def _show(self, table: pd.DataFrame, columns: str) -> None:
        """Add some columns of a table, each with its interval in brackets. Omit blank columns."""
        shown = {}
        for name in [*(["region"] if self.has_regions else []), "within", *columns.split()]:
            values = table[name]
            if not (values.notna() & (values != "")).any():
                continue
            if f"{name}_low" in table:
                values = list(
                    map(format_interval, values, table[f"{name}_low"], table[f"{name}_high"])
                )
            elif name in ("measure", "most_often_best"):
                values = values.replace(self.labels)
            elif name == "p_adjusted":
                values = [format_cell(p) + " *" * (p < SIGNIFICANCE_LEVEL) for p in values]
            shown[name] = list(values)
        self.report.frame(pd.DataFrame(shown))


def _draw_levels(comparison: GroupComparison, axes: Axes, measure: Measure) -> pd.DataFrame:
    axes.set_ylabel(figures.wrap_label(measure.label))
    if comparison.within:  # The values may be changes of the measure.
        axes.set_title(figures.wrap_label(comparison.within), fontsize=10)
    return figures.draw_levels(axes, comparison.tabulate(measure.name), comparison.paired)


def _with_sd(mean: float, sd: float) -> str:
    return format_cell(mean) + (f" (SD {format_cell(sd)})" if pd.notna(sd) else "")


def _select(table: pd.DataFrame, wanted: Row) -> pd.DataFrame:
    """Return the rows that have these values."""
    return table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)]
