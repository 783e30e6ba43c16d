"""The settings of a study: those of its statistics, and those of the work on each scan."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError, check_option
from specklestat.core.paths import expand_home
from specklestat.core.settings import Given, Option, Settings, parse_names, setting
from specklestat.engine import registry
from specklestat.engine.frame import Preparation
from specklestat.engine.roi import list_named_regions
from specklestat.io.masks.polygons import parse_box
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.reader import READ_OPTIONS
from specklestat.io.tables import normalise_heading
from specklestat.report.style import FigureStyle, FileStyle
from specklestat.scan.units import QUANTITIES
from specklestat.stats.roc import DIRECTIONS
from specklestat.study.classifier_file import read_classifiers
from specklestat.study.columns import ROLES
from specklestat.study.levels import split_list
from specklestat.toolkit.study_step import StudyStep


@dataclass(kw_only=True)
class DesignSettings(Settings):
    """The settings of a study's statistics. Changing them never has a scan analysed again."""

    subject: str | None = setting(None, "Who was scanned; by default the column subject.", "COLUMN")
    lesion: str | None = setting(None, "Which of a subject's lesions; by default lesion.", "COLUMN")
    group: str | None = setting(None, "What is compared; by default group or grade.", "COLUMN")
    visit: str | None = setting(None, "When, such as before and after; by default visit.", "COLUMN")
    operator: str | None = setting(None, "Who scanned; by default operator.", "COLUMN")
    repeat: str | None = setting(None, "What only counts repeats; by default repeat.", "COLUMN")
    reference: str | None = setting(None, "Numbers to correlate with; by default pdff.", "COLUMN")
    reader_score: str | None = setting(
        None, "A score to compare the classifier with; by default BI-RADS.", "COLUMN"
    )
    covariates: Sequence[str] = setting(
        (), "Columns such as age, to adjust the tests for and to give the classifier.", "NAMES"
    )
    design: str | None = setting(
        None, "paired or independent; by default as the subjects show.", "NAME"
    )
    group_order: Sequence[str] = setting((), "The groups, control or lowest first.", "NAMES")
    visit_order: Sequence[str] = setting((), "The visits, from first to last.", "NAMES")
    measures: Sequence[str] = setting((), "Test and combine only these numeric columns.", "NAMES")
    roc_direction: Sequence[str] = setting(
        (),
        "Whether higher or lower values mean positive: one word for all measures, or pairs such as "
        "m=lower. By default the data choose.",
        "WORDS",
    )
    apply: Path | None = setting(
        None, "Apply this saved classifier.json instead of training a classifier.", "FILE", Path
    )

    def __post_init__(self) -> None:
        for name in ("covariates", "group_order", "visit_order", "measures"):
            setattr(self, name, split_list(getattr(self, name)))
        if self.design is not None:
            check_option("design", self.design, ("paired", "independent"))
        self.roc_direction = _list_pairs(self.roc_direction)
        self.roc_signs = {}  # By the key of each measure, and under "" for all the others.
        for pair in self.roc_direction:
            measure, _, direction = (part.strip() for part in pair.rpartition("="))
            check_option("roc_direction", direction.lower(), DIRECTIONS)
            self.roc_signs[normalise_heading(measure)] = DIRECTIONS[direction.lower()]
        self.classifiers = [] if self.apply is None else read_classifiers(expand_home(self.apply))

    @property
    def named_roles(self) -> dict[str, str]:
        """The column that the user named for each role."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role)}

    def find_roc_sign(self, measure: str) -> int | None:
        """Return 1 if higher values were said to mean positive, -1 if lower, and otherwise None."""
        return self.roc_signs.get(normalise_heading(measure), self.roc_signs.get(""))

    @property
    def step_columns(self) -> list[str]:
        """The columns of the manifest that the analyses read, and that so have no other role."""
        return []


def load_step_classes() -> dict[str, type[StudyStep]]:
    """Load every registered step, by its name in `analyses=`."""
    return {name: registry.resolve(each) for name, each in registry.collect("study_steps").items()}


@dataclass(kw_only=True)
class StudySettings(DesignSettings, Preparation):
    """All that a study was asked for."""

    hints: Given = field(default_factory=dict)  # The options of `read`.
    figures: FigureStyle = field(default_factory=FigureStyle)
    steps: dict[str, StudyStep] = field(default_factory=dict)
    analyses: Sequence[str] = setting((), "Also run these analyses.", "NAMES")
    roi: str | None = setting(
        None, "For rows without a roi: a named region, or x=-9..9mm,z=30..60mm.", "REGION"
    )
    columns: Sequence[str] = setting(
        (), "Your headings for file, roi and the like, as in file=Image,roi=Mask.", "PAIRS"
    )
    strict: bool = setting(False, "Guess nothing about any file.", type=bool)

    @classmethod
    def of(cls, file: PathLike | None, options: Given) -> Self:
        """Read a TOML file, if there is one, and override it with the options that are not None."""
        classes = load_step_classes()
        known = cls.options() | FileStyle.options() | READ_OPTIONS
        known |= {name: each for step in classes.values() for name, each in step.options().items()}
        paths = [name for name, each in known.items() if each.type is Path]
        given = {} if file is None else _read_toml(expand_home(file), paths)
        given |= {name: value for name, value in options.items() if value is not None}
        _check(given, known)
        for name, value in given.items():
            if name in QUANTITIES:
                given[name] = QUANTITIES[name].parse(name, value)
            elif name in paths and isinstance(value, str | os.PathLike):
                given[name] = expand_home(value).absolute()

        def select(names: Iterable[str]) -> Given:
            return {name: given[name] for name in names if name in given}

        requested = parse_names(given.get("analyses"))
        for name in requested:
            check_option("analyses", name, classes)
        steps = {
            name: step.given(requested=name in requested, **select(step.options()))
            for name, step in classes.items()
        }
        figures = FigureStyle.given(**select(FileStyle.options()))
        return cls(
            hints=select(READ_OPTIONS), figures=figures, steps=steps, **select(cls.options())
        )

    def __post_init__(self) -> None:
        Preparation.__post_init__(self)
        DesignSettings.__post_init__(self)
        self.analyses, self.measures = parse_names(self.analyses), parse_names(self.measures)
        self.columns = _list_pairs(self.columns)
        pairs = [pair.partition("=") for pair in self.columns]
        self.column_names = {ours.strip(): theirs.strip() for ours, _, theirs in pairs}
        if not all(ours and theirs for ours, theirs in self.column_names.items()):
            raise InputError(
                f"`columns=` takes pairs such as file=Image; got {','.join(self.columns)!r}."
            )
        named = list_named_regions()
        if self.roi is not None and self.roi not in named and not parse_box(str(self.roi)):
            raise InputError(
                f"`roi=` must be one of {', '.join(named)}, or a box in millimetres; got "
                f"{self.roi!r}.",
                "Put masks in the manifest's column roi.",
            )

    @property
    def preparation(self) -> Given:
        """The options that say which samples are analysed."""
        return {name: getattr(self, name) for name in Preparation.options()}

    @property
    def step_columns(self) -> list[str]:
        return [
            name for step in self.steps.values() for name in (*step.COLUMNS, *step.FILE_COLUMNS)
        ]


def _check(given: Given, options: Mapping[str, Option]) -> None:
    """Check the types, because TOML and Python allow any, and the text "false" is true."""
    for name, value in given.items():
        if name not in options:
            raise InputError(f"There is no setting {name!r}. There are: {', '.join(options)}.")
        if options[name].type is bool and not isinstance(value, bool):
            raise InputError(f"The setting {name} is true or false, without quotes; got {value!r}.")
        is_text = options[name].type is Path or options[name].metavar == "COLUMN"
        if is_text and isinstance(value, int | float):
            raise InputError(f"The setting {name} is text, in quotes; got {value!r}.")


def _read_toml(path: Path, paths: Iterable[str]) -> Given:
    """Read a file of settings. Those that are `paths` are relative to it."""
    with explain_read_errors(path):
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"it is not valid TOML: {error}.") from None
        except UnicodeDecodeError:
            raise InputError("it is not in UTF-8, as TOML must be.", "Save it as UTF-8.") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    return values | {
        name: path.parent / expand_home(values[name])
        for name in paths
        if isinstance(values.get(name), str)
    }


def _list_pairs(value: str | Iterable[str] | Mapping[str, str]) -> list[str]:
    """Return items such as "m=lower", from text, from a list or from a dictionary."""
    if isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    return split_list(value)
