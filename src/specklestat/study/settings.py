"""What a study asks of each scan."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import xarray as xr

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError, check_option
from specklestat.core.paths import expanded
from specklestat.core.settings import Given, Option, Settings, names_in, setting
from specklestat.despeckling.filters import METHODS, Despeckling
from specklestat.engine.frame import Preparation
from specklestat.engine.frames import Frames
from specklestat.io.failures import reading_errors
from specklestat.io.masks.boxes import box_in
from specklestat.io.reading import READ_OPTIONS
from specklestat.lesions.locating import ORGANS
from specklestat.lesions.parenchyma import NAMED_REGIONS
from specklestat.lesions.picture import picture_frames
from specklestat.maps.models import map_analysis, map_options
from specklestat.maps.regions.summaries import Summarising
from specklestat.report.style import FigureStyle, FileStyle
from specklestat.scan.units import QUANTITIES
from specklestat.spectra.settings import SpectralSettings
from specklestat.study.levels import split_list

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
class DesignSettings(Settings):
    """What bears only on the statistics, and so never has a scan analysed again."""

    subject: str | None = setting(None, "Who was scanned; by default the column subject.", "COLUMN")
    group: str | None = setting(None, "What is compared; by default group or grade.", "COLUMN")
    visit: str | None = setting(None, "When, such as before and after; by default visit.", "COLUMN")
    operator: str | None = setting(None, "Who scanned; by default operator.", "COLUMN")
    repeat: str | None = setting(None, "What only counts repeats; by default repeat.", "COLUMN")
    reference: str | None = setting(None, "Numbers to correlate with; by default pdff.", "COLUMN")
    design: str | None = setting(
        None, "paired or independent; by default as the subjects show.", "NAME"
    )
    group_order: Sequence[str] = setting((), "The groups, control or lowest first.", "NAMES")
    visit_order: Sequence[str] = setting((), "The visits, from first to last.", "NAMES")
    measures: Sequence[str] = setting((), "Test only these columns of results.csv.", "NAMES")

    def __post_init__(self) -> None:
        self.measures = names_in(self.measures)
        self.group_order, self.visit_order = map(split_list, (self.group_order, self.visit_order))
        if self.design is not None:
            check_option("design", self.design, ("paired", "independent"))


@dataclass(kw_only=True)
class StudySettings(DesignSettings, Summarising, Preparation):
    """All that a study was asked for."""

    hints: Given = field(default_factory=dict)  # the options of `read`
    mapping: Given = field(default_factory=dict)  # and of the map
    spectral: SpectralSettings = field(default_factory=SpectralSettings)
    figures: FigureStyle = field(default_factory=FigureStyle)
    analyses: Sequence[str] = setting((), f"Also run any of {', '.join(ANALYSES)}.", "NAMES")
    roi: str | None = setting(
        None, "For rows without a roi: liver, liver-box, or x=-9..9mm,z=30..60mm.", "REGION"
    )
    organ: str | None = setting(None, "Locate this organ's masses, in B-mode too.", "liver")
    strict: bool = setting(False, "Guess nothing about any file.", type=bool)
    filter: str = setting(Despeckling.method, "The method of the analysis despeckle.", "NAME")
    classifier: Path | None = setting(None, "The plaque model of the analysis ivus.", "FILE", Path)
    phantom: Path | None = setting(None, "A scan of a reference phantom.", "FILE", Path)

    @classmethod
    def of(cls, file: PathLike | None, options: Given) -> Self:
        """From a TOML file, if any, under options that override it. None means not given."""
        given = {} if file is None else _from_file(expanded(file))
        given |= {name: value for name, value in options.items() if value is not None}
        of_spectra, of_figures = SpectralSettings.options(), FileStyle.options()
        _check(given, cls.options() | map_options() | of_spectra | of_figures | READ_OPTIONS)
        for name, value in given.items():
            if name in QUANTITIES:
                given[name] = QUANTITIES[name].parse(name, value)
            elif name in PATH_SETTINGS and isinstance(value, str | os.PathLike):
                given[name] = expanded(value).absolute()
            elif name == "model":
                given[name] = names_in(value)

        def taken(names: Iterable[str]) -> Given:
            return {name: given.pop(name) for name in names if name in given}

        hints, mapping = taken(READ_OPTIONS), taken(map_options())
        spectral = SpectralSettings.given(**taken(of_spectra))
        figures = FigureStyle.given(**taken(of_figures))
        return cls(hints=hints, mapping=mapping, spectral=spectral, figures=figures, **given)

    def __post_init__(self) -> None:
        Preparation.__post_init__(self)
        Summarising.__post_init__(self)
        DesignSettings.__post_init__(self)
        if self.roi is not None and self.roi not in NAMED_REGIONS and not box_in(str(self.roi)):
            raise InputError(
                f"`roi=` must be one of {', '.join(NAMED_REGIONS)}, or a box in millimetres; got "
                f"{self.roi!r}. Masks go in the manifest's column roi."
            )
        self.analyses = names_in(self.analyses)
        if self.organ is not None:
            check_option("organ", self.organ, ORGANS)
            self.analyses = names_in([*self.analyses, "locate"])
        for name in self.analyses:
            check_option("analyses", name, ANALYSES)
        check_option("filter", self.filter, METHODS)
        map_analysis(**self.mapping)  # to refuse wrong options once, and not for every scan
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

    @property
    def of_each_scan(self) -> Given:
        """All that bears on what a scan gives, but for the hints and files that rows also name."""
        names = "analyses", "mapping", "percentiles", "organ", "strict", "filter"
        own = {name: getattr(self, name) for name in names}
        figures = vars(self.figures) if self.analyses else None
        return own | self.preparation | {"spectral": self.spectral.stated, "figures": figures}

    def frames(self, scan: xr.DataArray) -> Frames:
        """A scan's frames under these settings. They may be pictures if an organ is sought."""
        return (picture_frames if self.organ else Frames.of)(scan, **self.preparation)


def _check(given: Given, options: Mapping[str, Option]) -> None:
    """TOML and Python take values of any type, and the text "false" would count as true."""
    for name, value in given.items():
        if name not in options:
            raise InputError(f"There is no setting {name!r}. There are: {', '.join(options)}.")
        if options[name].type is bool and not isinstance(value, bool):
            raise InputError(f"The setting {name} is true or false, without quotes; got {value!r}.")
        is_text = name in PATH_SETTINGS or options[name].metavar == "COLUMN"
        if is_text and isinstance(value, int | float):
            raise InputError(f"The setting {name} is text, in quotes; got {value!r}.")


def _from_file(path: Path) -> Given:
    with reading_errors(path):
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"it is not valid TOML: {error}.") from None
        except UnicodeDecodeError:
            raise InputError("it is not in UTF-8, as TOML must be. Save it so.") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    return values | {
        name: path.parent / expanded(values[name])
        for name in PATH_SETTINGS
        if isinstance(values.get(name), str)
    }
