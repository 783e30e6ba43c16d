"""Manifests, which have one row for each scan with its masks, read options and other columns."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home
from specklestat.io.dispatch import ENDINGS
from specklestat.io.formats.series import is_dicom
from specklestat.io.numerals import normalise_numbers
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.reader import READ_OPTIONS
from specklestat.io.tables import TABLE_ENDINGS, keys, normalise_heading, read_table
from specklestat.scan.units import QUANTITIES

if TYPE_CHECKING:
    import pandas as pd

_WITH_UNIT = re.compile(rf"({'|'.join(QUANTITIES)})(?:_?[(\[](.+)[)\]]|_([kmg]?hz|[cmu]m|deg|db))")
_NAME_COLUMN = "Name the column of scans with `columns=file=HEADING`."
_BLANK = ("", "na", "n/a", "nan", "none", "null", "-")


@dataclass(frozen=True)
class Entry:
    """One row of a manifest. Its cells are kept as text, exactly as they were written."""

    cells: dict[str, str]
    folder: Path

    @property
    def by_key(self) -> dict[str, str]:
        """The cells by their normalised headings."""
        return {normalise_heading(heading): cell for heading, cell in self.cells.items()}

    def get(self, key: str) -> str | None:
        """Return the cell under a normalised heading, or None if it is blank."""
        value = self.by_key.get(key, "").strip()
        return None if value.lower() in _BLANK else value

    def path(self, key: str) -> Path | None:
        """Return a cell as a path relative to the manifest. Windows' backslashes are understood."""
        value = self.get(key)
        return None if value is None else self.folder / expand_home(value.replace("\\", "/"))

    def required_path(self, key: str) -> Path:
        """Return a cell as a path, and refuse a blank one."""
        if (path := self.path(key)) is None:
            raise InputError(f"A row of the manifest has nothing under {key}.")
        return path

    @property
    def hints(self) -> dict[str, Any]:
        """The row's options for `read`."""
        given = {}
        for key in self.by_key:
            name, unit = _split_unit(key)
            if name in READ_OPTIONS and (value := self.get(key)) is not None:
                if name == "shape" and not re.search(r"\d", value):
                    continue  # A word such as "oval" describes a lesion, and not an array.
                unit = unit if value[-1].isdigit() else ""
                given[name] = _normalise_number(value) + unit if name in QUANTITIES else value
        return given

    def others(self, *used: str) -> list[str]:
        """List the columns that are neither options for `read` nor among these."""
        known = {*used, *READ_OPTIONS}
        return [name for name in self.cells if _split_unit(normalise_heading(name))[0] not in known]


def _split_unit(key: str) -> tuple[str, str]:
    """Split a heading such as "fs (MHz)" or "pitch_mm" into a quantity and its unit."""
    written = _WITH_UNIT.fullmatch(key)
    return (written[1], written[2] or written[3]) if written else (key, "")


def _normalise_number(value: str) -> str:
    """Normalise a number. An ambiguous one, such as 1,540, is left for the quantity's own check."""
    try:
        return normalise_numbers(value)
    except InputError:
        return value


def read_manifest(
    source: "PathLike | Sequence[PathLike] | pd.DataFrame", columns: Mapping[str, str] | None = None
) -> list[Entry]:
    """Return the rows of a manifest or a data frame, or a row for each scan in a folder or a glob.

    `columns` gives the user's heading for any of our columns, as in ``{"file": "Image"}``.
    """
    columns = columns or {}
    if isinstance(source, str | os.PathLike):
        entries = _read_path(expand_home(source), columns)
    elif isinstance(source, Sequence):
        entries = [Entry({"file": str(path)}, Path.cwd()) for path in source]
    else:
        entries = _read_data_frame(source, columns)
    if not entries:
        raise InputError(f"{source} lists no scans.", "Give a manifest, a folder or a pattern.")
    return entries


def _rename(header: list[str], columns: Mapping[str, str]) -> list[str]:
    """Give the user's columns our names, in place of any columns that already had those names."""
    renamed = {normalise_heading(ours): f"manifest_{ours}" for ours in columns}
    for ours, theirs in columns.items():
        if normalise_heading(theirs) not in keys(header):
            raise InputError(f"there is no column {theirs!r}. There are: {', '.join(header)}.")
        renamed[normalise_heading(theirs)] = ours
    return [renamed.get(normalise_heading(name), name) for name in header]


def _read_data_frame(table: "pd.DataFrame", columns: Mapping[str, str]) -> list[Entry]:
    table = table.set_axis(_rename(list(map(str, table.columns)), columns), axis=1)
    if "file" not in keys(table.columns):
        raise InputError(
            "The manifest has no column file.", "Give its column of scans that name.", _NAME_COLUMN
        )
    # pandas stores whole numbers as floats if some are missing, which would turn 5 into "5.0".
    rows = table.convert_dtypes().astype(object).where(table.notna(), "").to_dict("records")
    return [Entry({str(k): str(v) for k, v in row.items()}, Path.cwd()) for row in rows]


def _read_path(path: Path, columns: Mapping[str, str]) -> list[Entry]:
    if path.is_file() and path.suffix.lower() in TABLE_ENDINGS:
        with explain_read_errors(path):
            heading = {normalise_heading(ours): theirs for ours, theirs in columns.items()}.get(
                "file", "file"
            )
            table = read_table(path, lambda names: normalise_heading(heading) in names)
            if table is None:
                raise InputError(
                    f"no row of it names the column {heading}.",
                    "Add a header with that column.",
                    _NAME_COLUMN,
                )
            folder, header = path.absolute().parent, _rename(table.header, columns)
            entries = [Entry(dict(zip(header, row, strict=True)), folder) for row in table.rows]
            if entries and _holds_units(entries[0]):
                raise InputError(
                    "its second row holds units.", 'Put them in the headings, as in "fs (MHz)".'
                )
        return entries
    if path.is_dir():
        endings = tuple(ending for ending in ENDINGS if ending not in TABLE_ENDINGS)
        files = [each for each in path.iterdir() if each.is_file() and _is_scan(each, endings)]
        return [Entry({"file": each.name}, path.absolute()) for each in _select_scans(files)]
    matches = [str(path)] if path.is_file() else glob.glob(os.fspath(path), recursive=True)  # noqa: PTH207
    return [Entry({"file": str(each)}, Path.cwd()) for each in _select_scans(map(Path, matches))]


def _is_scan(path: Path, endings: tuple[str, ...]) -> bool:
    """Return whether a file may be a scan.

    DICOM files often have no ending. DICOMDIR is their index, and holds no image.
    """
    return path.name.lower().endswith(endings) or (path.name != "DICOMDIR" and is_dicom(path))


def _holds_units(entry: Entry) -> bool:
    quantities = [value for name, value in entry.hints.items() if name in QUANTITIES]
    return entry.get("file") is None and any(not re.search(r"\d", value) for value in quantities)


def _select_scans(paths: Iterable[Path]) -> list[Path]:
    """Leave out hidden files, and the .raw data files of any headers in the list."""
    files = sorted(path for path in paths if path.is_file() and not path.name.startswith("."))

    def stem(path: Path) -> Path:
        return path.with_name(path.name.partition(".")[0])

    headed = {stem(path) for path in files if path.suffix.lower() in (".mhd", ".nhdr")}
    return [path for path in files if not (path.suffix.lower() == ".raw" and stem(path) in headed)]
