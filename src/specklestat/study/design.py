"""A study's design, as its manifest gives it: who was scanned, in which group, when and by whom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from specklestat.core.errors import InputError
from specklestat.io.manifest import Entry
from specklestat.io.tables import normalise_heading
from specklestat.study.columns import (
    ROLES,
    Covariate,
    blank_unrecorded,
    clean_cells,
    find_column,
    find_roles,
    parse_numbers,
    parse_reader_scores,
)
from specklestat.study.levels import Levels, match_stated_order, natural_key
from specklestat.study.settings import DesignSettings
from specklestat.study.visits import (
    names_times,
    number_individual_dates,
    order_visits,
    says_before_and_after,
)

_DATE_HEADING = re.compile(r"(.*_)?date(_.*)?")


@dataclass
class Design:
    """The manifest's columns, by their roles.

    Attributes
    ----------
    columns
        The heading of each role that the manifest has.
    labels
        The manifest's rows, with a column for each role and covariate. A role that the manifest
        lacks is "" throughout, or NaN if it is numeric. A blank cell is missing. The column
        `setting` joins the `unexplained` columns, and `reader_rank` orders `reader_score`.
    unused
        The columns that have no role.
    unexplained
        Those of them, such as a dose, that tell apart scans which would otherwise count as repeats.
    notes
        What the user should know about how the columns were read.
    """

    settings: DesignSettings
    columns: dict[str, str]
    labels: pd.DataFrame
    groups: Levels = field(default_factory=lambda: Levels([]))
    visits: Levels = field(default_factory=lambda: Levels([]))
    covariates: list[Covariate] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    unexplained: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, entries: Sequence[Entry], settings: DesignSettings) -> Self:
        """Read the design of a manifest."""
        candidates = entries[0].others("file", "roi", *settings.step_columns)
        return cls.of_cells(clean_cells(entry.cells for entry in entries), candidates, settings)

    @classmethod
    def of_cells(
        cls, cells: pd.DataFrame, candidates: Sequence[str], settings: DesignSettings
    ) -> Self:
        """Read the design of a table of text. Only the `candidates` get a role by their heading."""
        columns = find_roles(cells, candidates, settings.named_roles)
        by_role = dict.fromkeys(ROLES, "") | {
            role: blank_unrecorded(cells[heading]) for role, heading in columns.items()
        }
        design = cls(settings, columns, pd.DataFrame(by_role, cells.index))
        design._identify_subjects(cells)
        design._order_levels()
        design._read_numbers(cells)
        design._read_covariates(cells)
        design._find_unexplained(cells, candidates)
        return design

    def has(self, *roles: str) -> bool:
        """Return whether the manifest has any of these roles."""
        return any(role in self.columns for role in roles)

    @property
    def covariate_terms(self) -> list[str]:
        """The columns of `labels` by which the covariates enter a model."""
        return [term for covariate in self.covariates for term in covariate.terms]

    def _identify_subjects(self, cells: pd.DataFrame) -> None:
        labels, stated = self.labels, self.settings.design
        labels["lesion"] = labels["lesion"].fillna("")
        if not self.has("subject"):
            labels["subject"] = _name_rows(cells)
        varying = [role for role in ("group", "visit") if varies_within(labels, role, "subject")]
        if not stated and _may_number_by_group(labels):
            raise InputError(
                f"The same numbers stand under {self.columns['subject']} in more than one "
                f"{self.columns['group']}.",
                "Give `design=independent` if each group numbers its own subjects.",
                "Give `design=paired` if they are the same subjects.",
            )
        if stated == "independent" and varying:  # Subject 1 of each group is a different subject.
            labels["subject"] = labels["subject"].str.cat(labels[varying[0]], sep=" of ")
        if stated == "paired" and not varying:
            raise InputError(
                "`design=paired` needs a subject in two groups or visits, and there is none.",
                "Name the columns with `subject=` and `visit=`.",
            )

    def _order_levels(self) -> None:
        labels, settings = self.labels, self.settings
        self.groups = _order_groups(labels["group"], self.columns.get("group", ""), settings)
        if not settings.visit_order:
            numbered = number_individual_dates(labels["visit"], labels["subject"])
            if numbered is not None:
                labels["visit"] = numbered
                self.notes.append(
                    "The subjects have different dates, so each one's visits were numbered by date."
                )
        self.visits = _order_visits(labels["visit"], settings.visit_order)

    def _read_numbers(self, cells: pd.DataFrame) -> None:
        self.labels[["reference", "reader_rank"]] = np.nan
        if heading := self.columns.get("reference"):
            fix = "Name the column with `group=` if it holds grades."
            self.labels["reference"] = parse_numbers(cells[heading], fix)
        if heading := self.columns.get("reader_score"):
            try:
                self.labels["reader_rank"] = parse_reader_scores(cells[heading])
            except InputError as error:
                if self.settings.reader_score:
                    raise
                del self.columns["reader_score"]  # Nobody asked for it, so the study goes on.
                self.notes.append(str(error))

    def _read_covariates(self, cells: pd.DataFrame) -> None:
        headings = dict.fromkeys(find_column(cells, name) for name in self.settings.covariates)
        for role in ("subject", "group", "reference"):
            if self.columns.get(role) in headings:
                raise InputError(
                    f"The column {self.columns[role]} is the {role}, so it cannot be a covariate.",
                    "Leave it out of `covariates=`.",
                )
        self.covariates = [Covariate.infer(cells[heading]) for heading in headings]
        saved = [covariate for each in self.settings.classifiers for covariate in each.covariates]
        for covariate in [*saved, *self.covariates]:
            encoded = covariate.encode(cells[find_column(cells, covariate.name)])
            self.labels[encoded.columns] = encoded

    def _find_unexplained(self, cells: pd.DataFrame, candidates: Sequence[str]) -> None:
        free = [name for name in candidates if name not in self.columns.values()]
        self.unused = [name for name in free if Covariate(name).column not in self.labels]
        self.unexplained = [name for name in free if _divides_repeats(cells[name], self.labels)]
        self.labels["setting"] = [
            ", ".join(f"{name} {cells.at[row, name] or 'blank'}" for name in self.unexplained)
            for row in cells.index
        ]


def varies_within(rows: pd.DataFrame, column: str, *keys: str) -> bool:
    """Return whether some rows that agree in the `keys` have two values of the column."""
    return bool((rows.groupby(list(keys))[column].nunique() > 1).any())


def _name_rows(cells: pd.DataFrame) -> pd.Series:
    """Name each row by its file. Rows that share a file are numbered by their other cells."""
    text = cells.fillna("")
    files = next((text[name] for name in text if normalise_heading(name) == "file"), None)
    files = pd.Series("row", cells.index) if files is None else files
    ordered = files.loc[text.sort_values(list(text)).index]
    numbers = ordered.groupby(ordered).cumcount().sort_index() + 1
    return files.where(~files.duplicated(keep=False), files + numbers.map(" ({})".format))


def _order_groups(labels: pd.Series, heading: str, settings: DesignSettings) -> Levels:
    """Groups that are points in time, such as "2 weeks" and "6 months", are ordered as visits."""
    levels = Levels.of_groups(labels.dropna(), heading, settings.group_order)
    if settings.group_order or levels.grades or not names_times(labels):
        return levels
    return Levels(order_visits(levels.names) or levels.names)


def _order_visits(labels: pd.Series, stated: Sequence[str]) -> Levels:
    names = sorted(set(labels.dropna()), key=natural_key)
    if stated:
        return Levels(match_stated_order(names, stated, "visit_order"))
    if (ordered := order_visits(names)) is None:
        raise InputError(
            f"The names of the visits do not show which came first: {', '.join(names)}.",
            "List them from first to last with `visit_order=`, separated by commas.",
            "Name them by numbers, by durations such as 2 weeks, or by dates such as 2026-01-31.",
        )
    return Levels(ordered)


def _may_number_by_group(labels: pd.DataFrame) -> bool:
    """Return whether subject 1 of two groups may be two subjects, or one that was scanned twice."""
    rows = labels.dropna(subset=["subject", "group"])
    if says_before_and_after(rows["group"]) or not all(map(str.isdecimal, rows["subject"])):
        return False
    numbers = rows["subject"].map(int).groupby(rows["group"])
    groups_at_once = rows.groupby(["subject", "lesion", "visit"])["group"].nunique()
    recurring = (groups_at_once > 1).groupby("subject").any().sum()
    return bool((numbers.min() <= 1).sum() > 1 and recurring > numbers.nunique().min() / 2)


def _divides_repeats(column: pd.Series, labels: pd.DataFrame) -> bool:
    """Return whether a column, such as a dose, separates scans that would count as repeats.

    A scan's identifier or a stray remark does not, because subjects do not share its values.
    """
    rows = labels.assign(other=column)
    shared_values = (rows.groupby("other")["subject"].nunique() > 1).sum()
    is_date = _DATE_HEADING.fullmatch(normalise_heading(str(column.name))) is not None
    keys = ("subject", "lesion", "group", "visit", "operator")
    return (shared_values > 1 or is_date) and varies_within(rows, "other", *keys)
