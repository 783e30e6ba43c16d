"""The columns of results.csv for which a study makes its statistics."""

from collections.abc import Iterable, Sequence

import pandas as pd

from specklestat.core.errors import InputError
from specklestat.study.records import ScanRecord
from specklestat.toolkit.study_step import UNCERTAINTY_ENDINGS, Measure, StudyStep, list_untested

_ROW_KEYS = ("frame", "region", "time_s")
_OF_THE_SCAN = ("fs", "clipped_fraction", "scan_samples", "scan_lines")


def declare_measures(steps: Iterable[StudyStep]) -> dict[str, Measure]:
    """Collect the columns that the steps declare, and those that give their uncertainties."""
    declared = {measure.name: measure for step in steps for measure in step.list_measures()}
    uncertainties = (name + ending for name in declared for ending in UNCERTAINTY_ENDINGS)
    for measure in list_untested(*list(uncertainties), *_ROW_KEYS, *_OF_THE_SCAN):
        declared.setdefault(measure.name, measure)
    return declared


def add_undeclared(
    declared: dict[str, Measure], records: Sequence[ScanRecord]
) -> dict[str, Measure]:
    """Add the numeric columns that no step declared, so that none goes untested by mistake."""
    rows = pd.DataFrame([row for record in records for row in record.rows])
    undeclared = [name for name in rows.select_dtypes("number") if name not in declared]
    return declared | {name: Measure.named(name) for name in undeclared}


def require_known(wanted: Sequence[str], declared: dict[str, Measure]) -> None:
    """Refuse a name in `measures=` that is not one of these measures."""
    if unknown := [name for name in wanted if name not in declared]:
        usual = ", ".join(name for name, measure in declared.items() if measure.tested)
        raise InputError(
            f"`measures=` names {unknown[0]!r}, which this run does not give.",
            f"Name numeric columns of results.csv, such as: {usual or 'none has a value'}.",
        )


def choose_measures(
    results: pd.DataFrame, declared: dict[str, Measure], wanted: Sequence[str]
) -> list[Measure]:
    """Choose the measures that the user named, or else those that are tested by default."""
    numeric = results.select_dtypes("number").dropna(axis=1, how="all")
    given = {name: measure for name, measure in declared.items() if name in numeric}
    require_known(wanted, given)
    return [given[name] for name in wanted] or [each for each in given.values() if each.tested]
