"""A study's results.csv, and the measures among its columns for which statistics are made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from specklestat.core.errors import InputError, as_flags
from specklestat.engine.runner import CELL
from specklestat.io.manifest import Entry
from specklestat.io.tables import normalise_heading
from specklestat.maps.regions.table import COLUMNS
from specklestat.study.records import GUESSABLE, ScanRecord, find_guesses
from specklestat.toolkit.study_step import UNCERTAINTY_ENDINGS, Measure, StudyStep, list_untested

OK, NO_ESTIMATE, ERROR = "ok", "no estimate", "error"
_FACTS = ("format", *(name + suffix for name in GUESSABLE for suffix in ("", "_source")))
_FACTS += ("clipped_fraction",)
_ROW_KEYS = ("frame", "region", "lesion", "time_s")
_OF_THE_SCAN = ("fs", "clipped_fraction", "scan_samples", "scan_lines")


def reject_minority_guesses(records: Sequence[ScanRecord]) -> list[ScanRecord]:
    """Turn a record into an error if its guesses disagree with most files of the same format."""
    checked = list(records)
    for name in ("kind", "axes", "geometry"):
        by_format: dict[str | None, dict[int, str]] = defaultdict(dict)
        for number, record in enumerate(records):
            if guess := find_guesses(record.facts).get(name):
                words = [word for word in guess.split(", ") if word != "frame"]
                by_format[record.facts["format"]][number] = ",".join(words)
        for format, by_number in by_format.items():
            counts = Counter(by_number.values())
            tally = ", ".join(f"{value} in {count}" for value, count in counts.most_common())
            for number, value in by_number.items():
                if 2 * counts[value] <= len(by_number):
                    reason = (
                        f"Its {name} was guessed as {value}, but {format} files disagree "
                        f"({tally}). State {name} in the manifest."
                    )
                    checked[number] = ScanRecord(
                        error=reason, facts=records[number].facts, recalled=records[number].recalled
                    )
    return checked


def tabulate_results(
    entries: Sequence[Entry], records: Sequence[ScanRecord], measures: Collection[str]
) -> pd.DataFrame:
    """Return a row for each file, frame and region, indexed by the row of the manifest.

    A row has an estimate if it has one of the `measures`. Of the manifest's columns, the table has
    only `file`, so that no column of the user's can be taken for a result.
    """
    rows, numbers = [], []
    for number, record in enumerate(records):
        for row in record.rows or [{}]:
            status = OK if any(pd.notna(row.get(name)) for name in measures) else NO_ESTIMATE
            status = ERROR if record.error else status
            reason = as_flags(record.error or row.get("reason", ""))
            verdict = {"status": status, "reason": reason, "folder": record.folder}
            rows.append({**row, **record.facts, **verdict})
            numbers.append(number)
    table = pd.DataFrame(rows, numbers)
    table = table.reindex(
        columns=list(dict.fromkeys(["status", "reason", *COLUMNS, *CELL, *_FACTS, *table]))
    )
    table.insert(table.columns.get_loc("omega_high") + 1, "omega_calibration", "uncalibrated")
    table["region"] = pd.array([row.get("region") for row in rows], object)
    table = table.astype(dict.fromkeys(("frame", "samples"), "Int64"))
    table.insert(0, "file", [entries[number].by_key["file"] for number in numbers])
    return table if table["folder"].notna().any() else table.drop(columns="folder")


def collect_step_tables(records: Sequence[ScanRecord]) -> dict[str, pd.DataFrame]:
    """Join each of the steps' own tables over all scans."""
    parts = defaultdict(list)
    for number, record in enumerate(records):
        for name, table in record.tables.items():
            parts[name].append(
                pd.DataFrame(table["rows"], [number] * len(table["rows"]), table["columns"])
            )
    return {
        name: pd.concat([t for t in each if len(t)] or each[:1]) for name, each in parts.items()
    }


def prepend_manifest(entries: Sequence[Entry], table: pd.DataFrame) -> pd.DataFrame:
    """Put the manifest's columns first. One that has a result's name gets the prefix manifest_."""
    table = table.drop(columns="file", errors="ignore")
    own = pd.DataFrame([entry.cells for entry in entries], dtype=object)
    own.columns = ["file" if normalise_heading(name) == "file" else name for name in own]
    own.columns = [f"manifest_{name}" if name in table else name for name in own]
    joined = pd.concat(
        [own.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1
    )
    return joined.set_axis(table.index)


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
