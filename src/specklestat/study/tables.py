"""A study's records as tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import pandas as pd

from specklestat.core.errors import as_flags
from specklestat.engine.runner import CELL
from specklestat.io.manifest import Entry
from specklestat.io.tables import key_of
from specklestat.maps.regions.table import COLUMNS
from specklestat.study.records import JUDGED, ScanRecord, guesses

OK, NO_ESTIMATE, ERROR = "ok", "no estimate", "error"
_FACTS = ("format", *(name + suffix for name in JUDGED for suffix in ("", "_source")))
_FACTS += ("clipped_fraction",)


def with_disagreements(records: Sequence[ScanRecord]) -> list[ScanRecord]:
    """Records in which a guess unlike most of its format's has become an error."""
    checked = list(records)
    for name in ("kind", "axes", "geometry"):
        by_format: dict[str | None, dict[int, str]] = defaultdict(dict)
        for number, record in enumerate(records):
            if guess := guesses(record.facts).get(name):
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


def results_table(
    entries: Sequence[Entry], records: Sequence[ScanRecord], measures: Collection[str]
) -> pd.DataFrame:
    """One row for each file, frame and region, indexed by the manifest's row.

    A row has an estimate if it has one of the `measures`.
    Of the manifest's columns it has only `file`, so that none of them can pass for one of ours.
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


def further_tables(records: Sequence[ScanRecord]) -> dict[str, pd.DataFrame]:
    """The tables of the further analyses, by name."""
    parts = defaultdict(list)
    for number, record in enumerate(records):
        for name, table in record.tables.items():
            parts[name].append(
                pd.DataFrame(table["rows"], [number] * len(table["rows"]), table["columns"])
            )
    return {
        name: pd.concat([t for t in each if len(t)] or each[:1]) for name, each in parts.items()
    }


def with_manifest(entries: Sequence[Entry], table: pd.DataFrame) -> pd.DataFrame:
    """The manifest's columns first. One that has the name of ours is prefixed with manifest_."""
    table = table.drop(columns="file", errors="ignore")
    own = pd.DataFrame([entry.cells for entry in entries], dtype=object)
    own.columns = ["file" if key_of(name) == "file" else name for name in own]
    own.columns = [f"manifest_{name}" if name in table else name for name in own]
    joined = pd.concat(
        [own.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1
    )
    return joined.set_axis(table.index)
