"""Reading tables as people and spreadsheets save them, and writing CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer
import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, as_flags
from specklestat.io.numerals import normalise_numbers

if TYPE_CHECKING:
    from _csv import Reader

    import pandas as pd
    from openpyxl.cell import Cell

Rows = list[list[str]]
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = "\t;,|"
_LETTERS = re.compile(r"[^\W\d]{2}")
_PERCENTAGE = re.compile(r"[0#,.]+(\\? )?%")  # A format with a quoted % does not scale its number.
_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_REASONS = ("reason", "spectral_reason")  # These columns hold our own messages.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows-1252."""
    # The first encoding that fits is used. Only one character is scored, since tables are not
    # prose.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise InputError("it is not text in a known encoding.", "Save it as CSV UTF-8.")
    return str(match)


@dataclass(frozen=True)
class Table:
    """Cells as text, under their headings."""

    header: list[str]
    rows: Rows

    @property
    def keys(self) -> list[str]:
        """The normalised headings."""
        return keys(self.header)

    def column(self, key: str) -> list[str]:
        """Return the cells under one heading."""
        at = self.keys.index(key)
        return [row[at].strip() for row in self.rows]

    def numbers(self, wanted: list[str], largest: float) -> Array:
        """Parse some columns as numbers, with one row per table row. None can exceed `largest`."""
        cells = [(key, cell) for key in wanted for cell in self.column(key)]
        plain = normalise_numbers("\t".join(cell.replace("\t", "?") for _, cell in cells), largest)
        numbers = []
        for (key, cell), text in zip(cells, plain.split("\t"), strict=False):
            try:
                numbers.append(float(text))
            except ValueError:
                raise InputError(
                    f"its column {key} holds {cell!r}, which is not a number."
                ) from None
        return np.reshape(numbers, (len(wanted), -1)).T


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Read the table under the first header, without titles, blank rows or blank columns.

    `is_header` receives the normalised cells of a row. If it accepts no row, the result is None.
    """
    rows = (
        _read_sheet(path, is_header)
        if path.suffix.lower() == ".xlsx"
        else _parse_text(read_text(path), is_header)
    )
    start = next((at for at, row in enumerate(rows) if is_header(keys(row))), None)
    if start is None:
        return None
    header, *rows = rows[start:]
    rows = [row for row in rows if any(cell.strip() for cell in row) and keys(row) != keys(header)]
    width = max(map(len, [header, *rows]))
    header, *rows = (row + [""] * (width - len(row)) for row in [header, *rows])
    kept = [column for column, name in enumerate(header) if name.strip()]
    # The first column may number the rows.
    unnamed = [column for column in range(1, width) if column not in kept]
    for row in rows:
        if stray := [row[column] for column in unnamed if row[column].strip()]:
            raise InputError(
                f"the value {stray[0]!r}, in the row that starts {row[0]!r}, is under no heading.",
                "Name its column.",
                "Quote any cell that holds the delimiter.",
            )
    header = [header[column].strip() for column in kept]
    if len(set(keys(header))) < len(header):
        raise InputError(f"two of its columns have the same name: {', '.join(header)}.")
    return Table(header, [[row[column] for column in kept] for row in rows])


def normalise_heading(name: str) -> str:
    """Return a column's name in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().lower())


def keys(names: Iterable[str]) -> list[str]:
    """Normalise several headings."""
    return list(map(normalise_heading, names))


def _parse_text(text: str, is_header: Callable[[list[str]], bool]) -> Rows:
    """Split text at the delimiter that turns one of its lines into a header.

    If several do, the one that gives most columns wins. `csv.Sniffer` fails on a table with one
    column, a title or short rows, and takes decimal commas for delimiters.
    """
    lines = io.StringIO(text, newline=None).readlines()
    for start, line in enumerate(lines):
        if _LETTERS.search(line):
            readings = {mark: next(_open_csv([line], mark)) for mark in _DELIMITERS}
            if fitting := [mark for mark, cells in readings.items() if is_header(keys(cells))]:
                return _split_rows(lines, start, max(fitting, key=lambda m: len(readings[m])))
    return []


def _open_csv(lines: list[str], delimiter: str, *, strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _split_rows(lines: list[str], start: int, delimiter: str) -> Rows:
    """Parse the lines from the header on, and refuse a stray quote that would swallow rows."""
    reader, first = _open_csv(lines[start:], delimiter), start
    rows: Rows = []
    try:
        for row in reader:
            record = lines[first : start + reader.line_num]
            if len(record) > 1 or first + 1 == len(lines):
                _require_closed_quotes(record, delimiter, len(rows[0] if rows else row))
            rows.append(row)
            first += len(record)
    except csv.Error:
        raise InputError(
            f"line {first + 1} opens a quotation mark that is not closed in that row, which would "
            "swallow what follows it.",
            "Remove the quotation mark, or close it.",
        ) from None
    return rows


def _require_closed_quotes(record: list[str], delimiter: str, width: int) -> None:
    """Refuse a quotation mark that is never closed.

    A quoted cell may span several lines, unless each of those lines is a whole row.
    """
    if "".join(record).count('"') % 2 or len(record) > 1:
        next(_open_csv(record, delimiter, strict=True))
    if len(record) > 1 and all(
        line.count(delimiter) >= width - 1 for line in record if line.strip()
    ):
        raise csv.Error


def _read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> Rows:
    """Read the first sheet that has a header. Sheets of instructions often come before it."""
    import openpyxl

    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            # The declared size includes cells that are only formatted, which may lie very far out.
            sheet.reset_dimensions()
            cells = ([_format_cell(cell) for cell in _trim_row(row)] for row in sheet.iter_rows())
            rows = list(filter(None, cells))
            if any(is_header(keys(row)) for row in rows):
                return rows
        return []
    finally:
        book.close()


def _trim_row(row: "Sequence[Cell]") -> "Sequence[Cell]":
    end = len(row)
    while end and row[end - 1].value is None:
        end -= 1
    return row[:end]


def _format_cell(cell: "Cell") -> str:
    """Return a cell's text as shown on screen, so that 007 keeps its zeros and 7% is not 0.07."""
    if isinstance(cell.value, int | float) and _PERCENTAGE.fullmatch(cell.number_format):
        return f"{100 * cell.value:.12g}%"
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).removesuffix(" 00:00:00")


def reword_reasons(table: "pd.DataFrame") -> "pd.DataFrame":
    """Return a table whose reasons name options as the command line takes them."""
    reasons = [name for name in _REASONS if name in table]
    return table.assign(**{name: table[name].map(as_flags, na_action="ignore") for name in reasons})


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """Write comma-separated UTF-8. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = reword_reasons(table).rename(columns=escape_formula)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(escape_formula)
    text = safe.to_csv(index=False, float_format="%.6g")
    # Excel reads UTF-8 only after a byte order mark, which some other programs mishandle.
    path.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "replace", newline="")


def escape_formula(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value.strip())
    return f"'{value}" if runs and value not in ("-", "+") else value
