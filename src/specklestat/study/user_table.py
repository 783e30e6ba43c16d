"""The statistics of a study, made on a table of measures that the user already has."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home, record_inputs
from specklestat.engine.folder import REPORT, output_folder
from specklestat.io.manifest import Entry
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.tables import normalise_heading, read_table
from specklestat.report.document import Report
from specklestat.report.style import FigureStyle, FileStyle, use_style
from specklestat.study import columns
from specklestat.study.design import Design
from specklestat.study.findings import FILES, Findings
from specklestat.study.methods import describe_statistics
from specklestat.study.overview import list_warnings, summarise_findings
from specklestat.study.results import declare_measures
from specklestat.study.settings import DesignSettings, StudySettings
from specklestat.study.statistics_report import describe_findings
from specklestat.toolkit.study_step import UNCERTAINTY_ENDINGS, Measure

_IDENTIFIER = re.compile(r"(.*[\W_])?(id|no|nr|number|index|row|frame|#)\.?|unnamed.*")
_MIN_NUMERIC = 0.5  # A column is meant to be numeric if more than this share of its cells is.
_OWN_COLUMNS = ("region", "file", "scan", "key")
_MARKS_OF_BATCH = ("omega_calibration", "placed_by")  # Columns of results.csv and lesions.csv.
_LESION_SIZES = ("area_mm2", "volume_mm3")  # They are tested for lesions, and not for tissue.


@dataclass(frozen=True)
class TableStatistics:
    """The result of `table_statistics`. Index it by a table's name, as in ``result["groups"]``."""

    tables: dict[str, pd.DataFrame]
    summary: list[str]  # The design as it was understood, and the main results.
    warnings: list[str]

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]


@record_inputs()
def table_statistics(
    table: PathLike | pd.DataFrame,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: object,
) -> TableStatistics:
    """Make the statistics of `batch` for your own table of measures.

    Parameters
    ----------
    table : path or pandas.DataFrame
        A CSV or .xlsx file with a row for each measurement. Columns such as `subject`, `group` and
        `visit` give the design, as in a manifest. A column `region` divides the table.
    output : path, optional
        A folder for the tables, the figures, the methods text and report.html.
    overwrite : bool
        Replace the results of an earlier run in `output`.
    **options
        `measures` names the columns to test. By default these are all numeric columns that have no
        role and are not identifiers. `subject`, `lesion`, `group`, `visit`, `operator`, `repeat`,
        `reference`, `reader_score` and `covariates` name columns. `design`, `group_order`,
        `visit_order`, `roc_direction`, `apply`, `figure_format` and `dpi` are as for `batch`.

    Returns
    -------
    TableStatistics
        Its `tables` are described in docs/statistics.md. Read its `warnings` too.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"group": list("aaabbb"), "stiffness": [4, 5, 6, 8, 9, 13]})
    >>> table_statistics(table)["groups"].difference.item()
    5.0
    """
    style = FigureStyle.given(**{name: options.pop(name, None) for name in FileStyle.options()})
    settings = DesignSettings.given(**options)
    cells = _read_cells(table, settings)
    names = _choose_measures(cells, settings)
    own = {
        normalise_heading(name): name
        for name in cells
        if normalise_heading(name) in ("region", "file")
    }
    candidates = [name for name in cells if name not in [*names, *own.values()]]
    # Further measurements differ between a subject's rows, but do not make them different scans.
    candidates = [n for n in candidates if columns.has_role(n) or not _holds_fractions(cells[n])]
    design = Design.of_cells(cells, candidates, settings)
    if not design.has("subject", "group", "visit", "reference") and not settings.classifiers:
        raise InputError(
            "The table has no column of groups, visits, subjects or reference values.",
            "Name its columns with `group=`, `visit=`, `subject=` or `reference=`.",
        )
    scans = _collect_scans(table, cells, design, _add_predictors(names, cells, settings))
    scans = scans.assign(**{key: cells[name].fillna("") for key, name in own.items()})
    findings = Findings(scans, design, [Measure(name, name) for name in names])
    if output is not None:
        with output_folder(expand_home(output), [REPORT, *FILES], overwrite=overwrite) as scratch:
            findings.write(scratch)
            report = Report(f"Statistics of a table of {len(cells)} rows")
            report.methods(*describe_statistics(findings, from_scans=False))
            with use_style(style):
                describe_findings(report, findings)
                report.save(scratch / REPORT)
    summary = summarise_findings(findings)
    if design.unused:
        summary.append(f"These columns were not used: {', '.join(design.unused)}.")
    return TableStatistics(findings.tables, summary, list_warnings(findings))


def _read_cells(table: PathLike | pd.DataFrame, settings: DesignSettings) -> pd.DataFrame:
    if isinstance(table, str | os.PathLike):
        rows = _read_file(expand_home(table), settings)
    else:
        # pandas holds whole numbers with gaps among them as floats, which would read as 5.0.
        text = table.convert_dtypes().astype(object).where(table.notna(), "")
        rows = [{str(k): str(v) for k, v in row.items()} for row in text.to_dict("records")]
    if not rows:
        raise InputError("The table has no rows.")
    return columns.clean_cells(rows)


def _read_file(path: Path, settings: DesignSettings) -> list[dict[str, str]]:
    """Read the rows under the first line that has the heading of a role or of a measure."""
    saved = [name for each in settings.classifiers for name in each.measures]
    named = set(
        map(normalise_heading, [*settings.named_roles.values(), *settings.measures, *saved])
    )

    def is_header(keys: list[str]) -> bool:
        return sum(map(bool, keys)) > 1 and any(k in named or columns.has_role(k) for k in keys)

    with explain_read_errors(path):
        if (found := read_table(path, is_header)) is None:
            raise InputError(
                "no row of it has a heading such as subject, group or visit.",
                "Name its columns with `group=`, `visit=`, `subject=` or `reference=`.",
            )
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


def _choose_measures(cells: pd.DataFrame, settings: DesignSettings) -> list[str]:
    """Return the headings of the measures that the user named, or else of the numeric columns."""
    if settings.measures:
        names = [columns.find_column(cells, name) for name in settings.measures]
    else:
        taken = list(columns.find_roles(cells, list(cells), settings.named_roles).values())
        saved = [each.name for one in settings.classifiers for each in one.covariates]
        taken += [columns.find_column(cells, name) for name in [*settings.covariates, *saved]]
        taken += [name + ending for name in cells for ending in UNCERTAINTY_ENDINGS]
        taken += _list_untested_results(cells)
        names = [name for name in cells if name not in taken and _is_measure(cells[name])]
    if not names:
        raise InputError("The table has no column of numbers to test.")
    for name in names:
        if name in settings.named_roles.values() or name in settings.covariates:
            raise InputError(f"The column {name} cannot be a measure and have another role too.")
    return list(dict.fromkeys(names))


def _list_untested_results(cells: pd.DataFrame) -> list[str]:
    """If `batch` wrote the table, list the columns that it does not test, such as positions."""
    if not any(name in cells for name in _MARKS_OF_BATCH):
        return []
    declared = declare_measures(StudySettings.of(None, {}).steps.values())
    untested = {name for name, measure in declared.items() if not measure.tested}
    untested -= set(_LESION_SIZES) if "lesion" in cells else set()
    not_hints = Entry(dict.fromkeys(cells, ""), Path()).others()
    return [name for name in cells if name in untested or name not in not_hints]


def _is_measure(cells: pd.Series) -> bool:
    key, recorded = normalise_heading(str(cells.name)), columns.drop_unrecorded(cells)
    if key in _OWN_COLUMNS or _IDENTIFIER.fullmatch(key) or recorded.empty:
        return False
    return bool(columns.is_numeric(recorded).mean() > _MIN_NUMERIC)


def _holds_fractions(cells: pd.Series) -> bool:
    return _is_measure(cells) and bool(cells.str.contains(r"[.,]\d\d", na=False).any())


def _add_predictors(
    names: Sequence[str], cells: pd.DataFrame, settings: DesignSettings
) -> list[str]:
    """Add the measures that a saved classifier needs, if the table has them."""
    saved = [name for each in settings.classifiers for name in each.measures if name in cells]
    return list(dict.fromkeys([*names, *saved]))


def _collect_scans(
    table: PathLike | pd.DataFrame, cells: pd.DataFrame, design: Design, names: Sequence[str]
) -> pd.DataFrame:
    """Return the labels and measures of each row, as `Findings` takes them."""
    if reserved := [name for name in names if name in [*design.labels, *_OWN_COLUMNS]]:
        raise InputError(f"A measure cannot be called {reserved[0]}.", "Rename its column.")
    # A file may separate thousands, as in 1,234. That is questioned unless its other numbers show
    # which convention it follows.
    largest = math.inf if isinstance(table, str | os.PathLike) else 0
    values = columns.parse_number_columns(cells[list(names)], largest=largest)
    # Rows that agree in all their labels are sorted by their cells, and are distinct measurements.
    order = cells.fillna("").sort_values(list(cells)).index
    keys = pd.Series(range(len(cells)), order)
    # A table without regions holds whichever region the saved classifiers were trained on.
    regions = {each.region for each in design.settings.classifiers}
    region = regions.pop() if len(regions) == 1 else "all"
    return design.labels.join(values).assign(region=region, scan=cells.index, key=keys)
