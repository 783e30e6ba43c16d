"""The registry of subjects, which the command line, the viewer and studies loop over.

A subject, such as lesions or IVUS, describes all that it offers in one `Subject` record. The record
names its code by `Reference`, so that `--help` and a single command import only what they need.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, Literal, TypeAlias

# An object itself, or its place as "package.module:name", which is imported on first use.
Reference: TypeAlias = Any
Classes: TypeAlias = Mapping[int, tuple[str, str]]  # The name and the colour of each label.

ENTRY_POINT_GROUP = "specklestat.subjects"
# Each of these packages has a module `subject`. Commands and tabs appear in this order.
_BUILT_IN = (
    "maps",
    "spectra",
    "lesions",
    "changes",
    "live",
    "despeckling",
    "ivus",
    "simulate",
    "papers",
)


@dataclass(frozen=True)
class Command:
    """One command. Its function's parameters are its options; see `toolkit.options`."""

    function: Reference
    summary: str
    # The options for figures that it gets: none, those of the files, or also a map's colours.
    figures: Literal["none", "files", "map"] = "files"


@dataclass(frozen=True)
class NamedRegion:
    """A region that users can ask for by name, as in ``--roi liver``."""

    find: Reference  # A function of (scan, name, **preparation) that returns a `Roi`.
    description: str  # It completes the sentence "The region is ...".
    method: str  # How it is found, as a sentence for the methods.


@dataclass(frozen=True)
class LabelLayer:
    """A kind of labels layer in the viewer."""

    colours: Sequence[str] = ()  # The colours of its labels, which are used in turn.
    classes: Classes | None = None  # Alternatively, a fixed name and colour for each label.
    editable: bool = False  # Users paint it, so it must be saved. Other layers are only outlines.
    geometry: str | None = None  # A scan of this geometry opens with an empty layer of this kind.
    caution: str = ""  # What to add to the title of a region that is measured in it.


@dataclass(frozen=True, kw_only=True)
class Subject:
    """All that one subject adds to the product. docs/architecture.md has a complete example.

    Attributes
    ----------
    outputs
        For the `NAME` of each of its analyses, a mapping of every `Output` by its name, or a
        function that returns one.
    functions
        Functions that become ``specklestat.NAME``. Built-in ones are in ``__init__.pyi`` instead.
    commands
        Its commands, by the words that call them, such as "ivus contours".
    command_groups
        A summary for each first word that several of its commands share.
    study_steps
        Its `StudyStep` classes, by their names in ``batch --analyses``. A step holds the settings,
        the measures, the methods text and the report sections that the subject adds to a study.
    regions
        The regions that it can find, by their names.
    tissue_maps
        Maps that other subjects may summarise in regions of their own, such as a lesion's core.
        Each entry is a function of a scan's `Frames`. It returns a function from one frame to its
        maps by name, or raises `InputError` if the scan cannot give them.
    viewer_maps
        A function that returns a `MapMethod` for each entry that it adds to the viewer's tab "Map".
    recognise_bmode
        A function that adds to a B-mode scan any facts that this subject recognises in its image.
        The viewer and studies call it, because they open a scan before knowing its subject.
    widgets
        The `Section` classes of its own tabs in the viewer.
    layers
        The kinds of labels layer that it adds to the viewer, by their names.
    """

    outputs: Mapping[str, Reference] = field(default_factory=dict)
    functions: Mapping[str, Reference] = field(default_factory=dict)
    commands: Mapping[str, Command] = field(default_factory=dict)
    command_groups: Mapping[str, str] = field(default_factory=dict)
    study_steps: Mapping[str, Reference] = field(default_factory=dict)
    regions: Mapping[str, NamedRegion] = field(default_factory=dict)
    tissue_maps: Mapping[str, Reference] = field(default_factory=dict)
    viewer_maps: Reference | None = None
    recognise_bmode: Reference | None = None
    widgets: Sequence[Reference] = ()
    layers: Mapping[str, LabelLayer] = field(default_factory=dict)


def resolve(reference: Reference) -> Any:
    """Return the object that a reference stands for, importing it if need be."""
    return pkgutil.resolve_name(reference) if isinstance(reference, str) else reference


@cache
def load_subjects() -> tuple[Subject, ...]:
    """Load the built-in subjects, and then those that installed packages register."""
    built_in = [resolve(f"specklestat.{package}.subject:SUBJECT") for package in _BUILT_IN]
    installed = [entry.load() for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)]
    return (*built_in, *installed)


def collect(part: str) -> dict[str, Any]:
    """Merge one mapping, such as "commands", from the records of all subjects."""
    merged: dict[str, Any] = {}
    for subject in load_subjects():
        own = getattr(subject, part)
        if taken := merged.keys() & own.keys():
            raise RuntimeError(f"Two subjects register {min(taken)!r} among their {part}.")
        merged |= own
    return merged
