"""How a subject takes part in a study: its settings, its work on each scan, and its measures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from specklestat.core.arrays import Row
from specklestat.core.settings import Given, Settings
from specklestat.engine.folder import output_folder
from specklestat.engine.frames import Frames
from specklestat.engine.roi import Roi
from specklestat.io.manifest import Entry
from specklestat.io.masks import Regions
from specklestat.report.document import Report
from specklestat.report.recording import Recording

# A measure's name with one of these endings is a column that gives its uncertainty.
UNCERTAINTY_ENDINGS = ("_low", "_high", "_se")


@dataclass(frozen=True)
class Measure:
    """A numeric column of results.csv."""

    name: str
    title: str
    unit: str = ""
    tested: bool = True  # A study tests it by default. `measures=` can name any other.
    # Whether it has a true zero, so that a coefficient of variation makes sense.
    has_zero: bool = True

    @classmethod
    def named(cls, name: str, *, tested: bool = True) -> Self:
        """Create a measure of which only the name of its column is known."""
        return cls(name, name.replace("_", " "), tested=tested)

    @property
    def label(self) -> str:
        """The title with the unit, for an axis."""
        return f"{self.title} ({self.unit})" if self.unit else self.title


def list_untested(*names: str) -> list[Measure]:
    """Declare columns that are not tested by default, such as a count of samples."""
    return [Measure.named(name, tested=False) for name in names]


@dataclass
class StudyScan:
    """One row of a manifest, as each step receives it."""

    scan: xr.DataArray
    entry: Entry
    hints: Given  # The options with which the scan was read.
    preparation: Given  # The options of `Preparation`.
    # The row's mask file, or text that gives a box or the name of a region.
    region: Path | str | None
    folder: Path  # The folder for this scan's own reports. It exists only once a step writes there.
    is_placed: bool = False  # Whether a step has replaced its regions. That step's methods say how.

    @cached_property
    def frames(self) -> Frames:
        """The frames for speckle statistics. B-mode is refused, unless it can be decompressed."""
        return Frames.of(self.scan, **self.preparation)

    @cached_property
    def roi(self) -> Roi:
        """The regions to measure."""
        return Roi.read(self.region, self.scan, **self.preparation)

    def describe_region(self) -> str:
        """Return the sentence of the methods that says where the row's regions came from."""
        if self.region is None:
            return "The region was the whole frame."
        if isinstance(self.region, Path):
            return "Regions were supplied as masks."
        return self.roi.method or "Regions were boxes that were given in millimetres."

    def replace_regions(self, regions: Regions) -> None:
        """Make the later steps measure these regions. See `StudyStep.PLACES_REGIONS`."""
        self.roi, self.is_placed = Roi(regions), True

    @contextmanager
    def recording(
        self, name: str, files: Sequence[str], frames: Frames, roi: Roi
    ) -> Iterator[Recording]:
        """Open a folder of this name, for the files that the subject's own command would write."""
        with output_folder(self.folder / name, files, overwrite=True) as scratch:
            yield Recording(frames, scratch, roi=roi)


@dataclass
class StepResult:
    """What one step found in one scan. It is stored as JSON, so that a study can resume."""

    # Rows of results.csv. Those of different steps are joined by their "frame" and "region".
    rows: list[Row] = field(default_factory=list)
    every_row: Row = field(default_factory=dict)  # Columns that hold for all of the scan's rows.
    tables: dict[str, pd.DataFrame] = field(
        default_factory=dict
    )  # Its rows of the step's `TABLES`.
    methods: list[str] = field(default_factory=list)  # Sentences that depend on this scan.
    thumbnail: str | None = None  # A JPEG in Base64, for the report's quality control.
    details: Any = None  # Anything else that the step's own part of the report needs.


@dataclass
class StudyResults:
    """All that the steps found. Each table is indexed by the row of the manifest."""

    entries: Sequence[Entry]
    labels: pd.DataFrame  # Each row's subject, group, visit and operator.
    results: pd.DataFrame  # The rows of results.csv, on which the statistics are made.
    tables: dict[str, pd.DataFrame]  # The steps' further tables, by their names.
    details: Mapping[str, Mapping[int, Any]]  # Each `StepResult.details`, by step and then by row.
    folder: Path
    visits: Sequence[str] = ()  # The names of the visits, from first to last.

    @property
    def measured(self) -> pd.DataFrame:
        """The rows that have an estimate."""
        return self.results[self.results["status"] == "ok"]


@dataclass(kw_only=True)
class StudyStep(Settings):
    """One subject's part in a study. Its `setting` fields become options of `batch`.

    A study calls `prepare` once, and `analyse` for each scan, perhaps in another process. Then it
    calls `complete`, makes its statistics, and calls `describe_methods` and `describe`.
    """

    HEADING: ClassVar[str | None] = None  # The heading of its options in --help.
    TABLES: ClassVar[Sequence[str]] = ()  # The further CSV files that it may write, without ".csv".
    COLUMNS: ClassVar[Sequence[str]] = ()  # The columns of the manifest that it reads.
    # The columns that it reads whose cells may name files.
    FILE_COLUMNS: ClassVar[Sequence[str]] = ()
    # It can use B-mode. If any active step can, then the other steps skip a B-mode scan.
    READS_BMODE: ClassVar[bool] = False
    PLACES_REGIONS: ClassVar[bool] = False  # It may call `replace_regions`, so it runs first.
    requested: bool = False  # Whether the user named it in `analyses=`.

    def is_active(self, entries: Sequence[Entry]) -> bool:
        """Whether it runs in this study. An option or a column of the manifest may call for it."""
        return self.requested

    def is_default_for_bmode(self, entries: Sequence[Entry]) -> bool:
        """Whether it also runs if no active step can read B-mode, in case a scan is B-mode."""
        return False

    def prepare(self, entries: Sequence[Entry], hints: Given, preparation: Given) -> None:
        """Do the work that is common to all scans, such as reading a phantom.

        `hints` are the options for `read` that apply to every scan.
        """

    @property
    def stated(self) -> Given:
        """Its settings as the report lists them. A scan is analysed again if they change."""
        return {name: getattr(self, name) for name in self.options()}

    @property
    def fingerprint(self) -> object:
        """Any other data from `prepare` on which results depend.

        Files that the settings name are checked for changes in any case.
        """
        return None

    def analyse(self, scan: StudyScan) -> StepResult:
        """Analyse one scan. An `InputError` becomes the reason in that scan's row."""
        raise NotImplementedError

    def list_measures(self) -> list[Measure]:
        """Declare the numeric columns that its rows may have. An undeclared column is tested."""
        return []

    def complete(self, study: StudyResults) -> None:
        """Add results that need several scans at once, such as the match of two visits."""

    def describe_methods(self, study: StudyResults) -> list[str]:
        """Return the sentences of the methods that hold for all scans."""
        return []

    def list_warnings(self, study: StudyResults) -> list[str]:
        """List what could mislead a reader. The command prints it, and the report opens with it."""
        return []

    def describe(self, report: Report, study: StudyResults) -> None:
        """Add its own sections to the study's report."""
