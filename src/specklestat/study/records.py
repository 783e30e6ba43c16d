"""The record of one analysed scan, and the cache of records from which a study resumes.

Each record is written whole, under a key that is a digest of everything on which it depends.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from specklestat.core.arrays import Row
from specklestat.core.version import __version__
from specklestat.io.results import write_atomically

CACHE_FOLDER = ".finished"
_CACHE_VERSION = 5
GUESSABLE = ("kind", "axes", "fs", "geometry")  # The facts that a reader may have to guess.
Certainty = Literal["stated", "guessed", "unknown"]


class ScanFacts(TypedDict, total=False):
    """The columns of results.csv that describe a file."""

    format: str | None
    kind: str | None
    kind_source: Certainty
    axes: str
    axes_source: Certainty
    fs: float | None
    fs_source: Certainty
    geometry: str | None
    geometry_source: Certainty
    simulated: bool
    clipped_fraction: float
    scan_samples: int
    scan_lines: int


class StoredTable(TypedDict):
    """A table as JSON, which keeps its columns even if it has no rows."""

    columns: list[str]
    rows: list[list[object]]


@dataclass
class ScanRecord:
    """One scan's results, or the reason why it has none. It is stored as JSON."""

    key: str | None = None  # The digest of all that the results depend on.
    error: str | None = None
    facts: ScanFacts = field(default_factory=ScanFacts)
    rows: list[Row] = field(default_factory=list)  # One for each frame and region.
    thumbnail: str | None = None  # A JPEG in Base64.
    details: dict[str, object] = field(default_factory=dict)  # What each step's report needs.
    folder: str | None = None  # The scan's own reports, relative to the output folder.
    tables: dict[str, StoredTable] = field(default_factory=dict)  # The steps' tables, by name.
    acquisition: str = ""  # What the data are, for the methods text.
    steps: list[str] = field(default_factory=list)  # How they were analysed, as sentences.
    unknowns: list[str] = field(default_factory=list)  # Notes on guesses and on a missing scale.
    recalled: bool = False  # Whether an earlier run made this record.


def compute_key(description: object) -> str:
    """Return a digest of a description and of the version of specklestat."""
    text = json.dumps([__version__, _CACHE_VERSION, description], sort_keys=True, default=_to_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def recall_record(output: Path, key: str) -> ScanRecord | None:
    """Return the cached record, or None if there is none or it is corrupt."""
    try:
        return ScanRecord(**json.loads((output / CACHE_FOLDER / f"{key}.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def store_record(output: Path, record: ScanRecord) -> ScanRecord:
    """Write a record to the cache, and return it exactly as a later run will recall it."""
    text = json.dumps(vars(record), default=_to_json)
    with write_atomically(output / CACHE_FOLDER / f"{record.key}.json", overwrite=True) as partial:
        partial.write_text(text, encoding="utf-8")
    return ScanRecord(**json.loads(text))


def find_guesses(facts: ScanFacts) -> dict[str, str]:
    """Return the facts that were only guessed."""
    return {n: str(facts.get(n)) for n in GUESSABLE if facts.get(f"{n}_source") == "guessed"}


def collect_notes(records: Sequence[ScanRecord]) -> list[str]:
    """Return what was guessed or is unknown, each with the number of scans that it concerns."""
    counts = Counter(note for record in records for note in record.unknowns)
    if len(records) == 1:
        return list(counts)
    return [f"{n} of {len(records)} scans: {note}" for note, n in counts.most_common()]


def _to_json(value: object) -> object:
    return np.asarray(value).tolist()
