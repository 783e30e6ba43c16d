"""What a study asks of each scan."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import xarray as xr

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Given, names_in, setting
from specklestat.despeckling.filters import Despeckling
from specklestat.engine.frame import Preparation
from specklestat.engine.frames import Frames
from specklestat.io.failures import reading_errors
from specklestat.io.masks.boxes import box_in
from specklestat.io.reading import READ_OPTIONS
from specklestat.lesions.locating import ORGANS
from specklestat.lesions.parenchyma import NAMED_REGIONS
from specklestat.lesions.picture import picture_frames
from specklestat.maps.models import map_analysis, map_options
from specklestat.regions.summaries import Summarising
from specklestat.scan.units import QUANTITIES
from specklestat.spectra.settings import SpectralSettings

# Beyond the region statistics, which are always made: each analysis, and the table that it adds.
ANALYSES = {
    "map": None,
    "spectral": None,
    "locate": "candidates",
    "fit": "models",
    "ivus": "vessels",
    "despeckle": "despeckling",
}
PATH_SETTINGS = ("classifier", "phantom", "reference_table")


@dataclass(kw_only=True)
class StudySettings(Summarising, Preparation):
    """Everything that bears on a scan's results, and then what bears only on the report."""

    hints: Given = field(default_factory=dict)  # the options of `read`
    mapping: Given = field(default_factory=dict)  # and of the map
    spectral: SpectralSettings = field(default_factory=SpectralSettings)
    analyses: Sequence[str] = setting((), f"Also run these: {','.join(ANALYSES)}.", "NAMES")
    roi: str | None = setting(None, "The region of rows without a mask.", "liver|liver-box|BOX")
    organ: str | None = setting(None, "Locate this organ's masses, in B-mode too.", "liver")
    strict: bool = setting(False, "Guess nothing about any file.", type=bool)
    filter: str = setting(Despeckling.method, "The method for despeckle.", "NAME")
    classifier: Path | None = setting(None, "The plaque model for ivus.", "FILE", Path)
    phantom: Path | None = setting(None, "A scan of a reference phantom.", "FILE", Path)
    subject: str | None = setting(None, "The column of subjects (subject).", "COLUMN")
    group: str | None = setting(None, "The column to compare (group or grade).", "COLUMN")
    visit: str | None = setting(None, "The column of times, such as before and after.", "COLUMN")
    operator: str | None = setting(None, "The column of operators (operator).", "COLUMN")
    repeat: str | None = setting(None, "The column that only counts repeats (repeat).", "COLUMN")
    reference: str | None = setting(None, "The column of numbers to follow (pdff).", "COLUMN")
    design: str | None = setting(
        None, "paired or independent; by default as the subjects show.", "NAME"
    )
    measures: Sequence[str] = setting((), "Test only these columns of results.csv.", "NAMES")

    @classmethod
    def of(cls, file: PathLike | None, options: Given) -> Self:
        """From a TOML file, if any, under options that override it. None means not given."""
        given = {} if file is None else _from_file(Path(file))
        given |= {name: value for name, value in options.items() if value is not None}
        known = [*cls.options(), *map_options(), *SpectralSettings.options(), *READ_OPTIONS]
        if unknown := sorted(given.keys() - set(known)):
            raise InputError(f"There is no setting {unknown[0]!r}. There are: {', '.join(known)}.")
        given |= {
            name: QUANTITIES[name].parse(name, given[name]) for name in given.keys() & QUANTITIES
        }
        given |= {
            name: Path(given[name]).absolute()
            for name in PATH_SETTINGS
            if isinstance(given.get(name), str | Path)
        }
        hints = {name: given.pop(name) for name in READ_OPTIONS if name in given}
        mapping = {name: given.pop(name) for name in map_options() if name in given}
        mapping |= {"model": names_in(mapping["model"])} if "model" in mapping else {}
        spectral = {name: given.pop(name) for name in SpectralSettings.options() if name in given}
        return cls(
            hints=hints, mapping=mapping, spectral=SpectralSettings.given(**spectral), **given
        )

    def __post_init__(self) -> None:
        Preparation.__post_init__(self)
        Summarising.__post_init__(self)
        self.analyses, self.measures = names_in(self.analyses), names_in(self.measures)
        if self.design is not None:
            check_option("design", self.design, ("paired", "independent"))
        if self.roi is not None and not box_in(str(self.roi)):
            check_option("roi", self.roi, NAMED_REGIONS)
        if self.organ is not None:
            check_option("organ", self.organ, ORGANS)
        if self.organ and "locate" not in self.analyses:
            self.analyses = [*self.analyses, "locate"]
        for name in self.analyses:
            check_option("analyses", name, ANALYSES)
        if not (isinstance(self.exclude, bool) and isinstance(self.strict, bool)):
            raise InputError("The settings exclude and strict are true or false, without quotes.")
        map_analysis(**self.mapping)
        if self.wants_spectra:
            self.spectral.require_phantom(self.phantom is not None)

    @property
    def wants_spectra(self) -> bool:
        """A phantom alone serves only for m and homodyned-K, which an envelope also has."""
        return "spectral" in self.analyses or bool(self.spectral.stated)

    @property
    def preparation(self) -> Given:
        """The options that say which samples are analysed."""
        return {"band": self.band, "cell": self.cell, "exclude": self.exclude}

    def frames(self, scan: xr.DataArray) -> Frames:
        """A scan's frames under these settings. They may be pictures if an organ is sought."""
        return (picture_frames if self.organ else Frames.of)(scan, **self.preparation)


def _from_file(path: Path) -> Given:
    with reading_errors(path):
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, FileNotFoundError) as error:
            raise InputError(f"{error}.") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    return values | {
        name: path.parent / values[name]
        for name in PATH_SETTINGS
        if isinstance(values.get(name), str)
    }
