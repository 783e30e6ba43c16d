"""What is known of one scan of a study once it has been analysed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from specklestat.core.arrays import Row

JUDGED = ("kind", "axes", "fs", "geometry")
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
    """A table that keeps its columns in JSON even without a row."""

    columns: list[str]
    rows: list[list[object]]


@dataclass
class ScanRecord:
    """One scan's results, or the reason why it has none. It is stored as JSON."""

    key: str | None = None  # of all that the results depend on
    error: str | None = None
    facts: ScanFacts = field(default_factory=ScanFacts)
    rows: list[Row] = field(default_factory=list)  # one for each frame and region
    thumbnail: str | None = None  # a JPEG in Base64
    details: dict[str, object] = field(default_factory=dict)  # what each step's report needs
    folder: str | None = None  # of the further analyses, under the output folder
    tables: dict[str, StoredTable] = field(default_factory=dict)  # theirs, by name
    acquisition: str = ""  # for the methods: what the data are
    steps: list[str] = field(default_factory=list)  # how they were analysed
    unknowns: list[str] = field(default_factory=list)  # notes on guesses and a missing scale
    recalled: bool = False  # an earlier run made it


def guesses(facts: ScanFacts) -> dict[str, str]:
    """Those of the `JUDGED` facts that were only guessed."""
    return {n: str(facts.get(n)) for n in JUDGED if facts.get(f"{n}_source") == "guessed"}


def notes_on(records: Sequence[ScanRecord]) -> list[str]:
    """What was guessed or is unknown, each with the number of scans that it concerns."""
    counts = Counter(note for record in records for note in record.unknowns)
    if len(records) == 1:
        return list(counts)
    return [f"{n} of {len(records)} scans: {note}" for note, n in counts.most_common()]
