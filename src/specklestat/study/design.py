"""A study's design, as its manifest tells it: who was scanned, in which group, when and by whom."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from specklestat.core.errors import InputError
from specklestat.io.manifest import Entry
from specklestat.io.numerals import with_plain_numbers
from specklestat.io.tables import key_of
from specklestat.study.levels import Levels, match_stated_order, natural_key
from specklestat.study.settings import DesignSettings
from specklestat.study.visits import (
    names_times,
    number_individual_dates,
    order_visits,
    says_before_and_after,
)

# The headings that give a column its role, the likeliest first. They are matched without spaces
# and punctuation, and "#" reads as "no".
_NUMBER = "(id|identifier|code|no|nr|num|number)"
_SUBJECTS = ("subject", "subj", "patient", "pat", "pt", "participant", "volunteer", "animal")
_HEADINGS = {
    "subject": [
        *(f"{_NUMBER}?{word}{_NUMBER}{{0,2}}" for word in (*_SUBJECTS, "mouse", "rat")),
        f"case{_NUMBER}|mrn",
        f"({'|'.join(_SUBJECTS)})name",
    ],
    "group": [
        f"{word}({_NUMBER}|name)?"
        for word in ("group", "grade", "(steatosis|fibrosis)(grade|stage)", "stage", "arm")
    ],
    "visit": [*(f"{word}({_NUMBER}|name)?" for word in ("visit", "timepoint")), "condition"],
    "operator": [
        f"{word}({_NUMBER}|name)?"
        for word in ("operator", "observer", "rater", "reader", "sonographer")
    ],
    "reference": [r"(reference|(mri?)?(pdff|fatfraction))(percent|pct)?"],
    "repeat": [
        f"{word}{_NUMBER}?"
        for word in ("repeat", "rep(etition|licate)?", "acquisition", "scan", "trial")
    ],
}
_BLANKS = ("", "na", "n/a", "nan")
_DATE = re.compile(r"(.*_)?date(_.*)?")


@dataclass(frozen=True)
class Design:
    """The manifest's columns, by their roles."""

    columns: dict[str, str]  # the heading of each role that the manifest has
    # A row for each scan, and a column for each role. A role that is lacking is "" throughout, and
    # a blank cell is missing. `setting` joins the `unexplained` columns.
    labels: pd.DataFrame
    unexplained: list[str]  # other columns that tell a subject's scans apart
    unused: list[str]  # all that only pass through
    said_paired: bool
    groups: Levels
    visits: Levels
    visits_from_dates: bool  # whether each subject's own dates were numbered

    @classmethod
    def of(cls, entries: Sequence[Entry], settings: DesignSettings) -> Self:
        """Roles are those that the settings name, and otherwise go by the usual headings."""
        cells = {heading: _names(entries, heading) for heading in entries[0].cells}
        free = entries[0].others("file", "roi", *settings.step_columns)
        columns = _roles(cells, free, settings)
        labels = pd.DataFrame(
            {role: cells[columns[role]] if role in columns else "" for role in _HEADINGS},
            range(len(entries)),
        )
        if "subject" not in columns:
            labels["subject"] = _name_scans(entries)
        numbered = None
        if not settings.visit_order:
            numbered = number_individual_dates(labels["visit"], labels["subject"])
        if numbered is not None:
            labels["visit"] = numbered
        varying = [role for role in ("group", "visit") if varies_within(labels, role)]
        if not settings.design and _may_number_by_group(labels):
            raise InputError(
                f"The same numbers stand under {columns['subject']} in more than one "
                f"{columns['group']}. If each numbers its own subjects, give `design=independent`. "
                "If they are the same subjects, give `design=paired`."
            )
        if settings.design == "independent" and varying:  # subject 1 of each is another subject
            labels["subject"] = labels["subject"].str.cat(labels[varying[0]], sep=" of ")
        if settings.design == "paired" and not varying:
            raise InputError(
                "`design=paired` needs a subject in two groups or visits, and the manifest has "
                "none. Name the columns with `subject=` and `visit=`."
            )
        if "reference" in columns:
            labels["reference"] = _numbers(labels["reference"], columns["reference"])
        unused = [heading for heading in free if heading not in columns.values()]
        unexplained = [name for name in unused if _divides(cells[name].rename(name), labels)]
        labels["setting"] = [
            ", ".join(f"{name} {cells[name][row] or 'blank'}" for name in unexplained)
            for row in labels.index
        ]
        groups = _order_groups(labels["group"], columns.get("group", ""), settings.group_order)
        visits = _order_visits(labels["visit"], settings.visit_order)
        paired = settings.design == "paired"
        return cls(
            columns, labels, unexplained, unused, paired, groups, visits, numbered is not None
        )

    def has(self, *roles: str) -> bool:
        """Whether the manifest has any of these."""
        return any(role in self.columns for role in roles)


def varies_within(rows: pd.DataFrame, column: str, *others: str) -> bool:
    """Whether some subject has two values of a column, with the `others` the same."""
    return bool((rows.groupby(["subject", *others])[column].nunique() > 1).any())


def _name_scans(entries: Sequence[Entry]) -> pd.Series:
    """Name each row by its file. Rows that share a file are numbered by their other cells."""
    files = pd.Series([entry.by_key["file"] for entry in entries], dtype=object)
    ordered = files.loc[sorted(files.index, key=lambda row: list(entries[row].cells.values()))]
    numbers = ordered.groupby(ordered).cumcount().sort_index() + 1
    return files.where(~files.duplicated(keep=False), files + numbers.map(" ({})".format))


def _order_groups(labels: pd.Series, heading: str, stated: Sequence[str]) -> Levels:
    """Groups that are points in time, such as "2 weeks" and "6 months", are ordered as visits."""
    levels = Levels.of_groups(labels.dropna(), heading, stated)
    if stated or levels.grades or not names_times(labels):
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
    """Whether subject 1 of two groups may as well be two subjects as one that was scanned twice."""
    rows = labels.dropna(subset=["subject", "group"])
    if says_before_and_after(rows["group"]) or not all(
        name.isdecimal() for name in rows["subject"]
    ):
        return False
    numbers = rows["subject"].map(int).groupby(rows["group"])
    groups_at_once = rows.groupby(["subject", "visit"])["group"].nunique()
    recurring = (groups_at_once > 1).groupby("subject").any().sum()
    return bool((numbers.min() <= 1).sum() > 1 and recurring > numbers.nunique().min() / 2)


def _roles(
    cells: dict[str, pd.Series], free: list[str], settings: DesignSettings
) -> dict[str, str]:
    headings = {key_of(heading): heading for heading in cells}
    columns = {}
    for role in _HEADINGS:
        if name := getattr(settings, role):
            if key_of(name) not in headings:
                raise InputError(
                    f"The manifest has no column {name!r}. It has: {', '.join(cells)}."
                )
            columns[role] = headings[key_of(name)]

    def untaken() -> list[str]:
        return [name for name in free if name not in columns.values() and cells[name].notna().any()]

    for role, patterns in _HEADINGS.items():
        found = [
            name for usual in patterns for name in untaken() if re.fullmatch(usual, _letters(name))
        ]
        if role == "visit":
            found += [name for name in untaken() if _holds_visits(cells[name], cells, columns)]
        if role == "reference":
            found = [name for name in found if cells[name].str.match(r"[-+.,]?\d", na=False).any()]
        if found:
            columns.setdefault(role, found[0])
    return columns


def _letters(heading: str) -> str:
    """Return a heading's letters and digits, without a unit or remark in brackets at its end."""
    text = (
        unicodedata.normalize("NFKC", heading).casefold().replace("#", "no").replace("\u00b0", "o")
    )
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)[(\[].*", "", text))


def _holds_visits(column: pd.Series, cells: dict[str, pd.Series], roles: dict[str, str]) -> bool:
    """Beside groups, "pre" and "post" may describe the subject, as for the menopause."""
    if "subject" in roles and "group" in roles:
        changes = (column.groupby(cells[roles["subject"]]).nunique() > 1).any()
        return bool(changes) and says_before_and_after(column)
    return says_before_and_after(column)


def _names(entries: Sequence[Entry], heading: str) -> pd.Series:
    """Names are the same whichever spaces, accents' encoding and letter case they were typed in."""
    cells = (" ".join(entry.cells[heading].split()) for entry in entries)
    names = [unicodedata.normalize("NFC", cell) for cell in cells]
    commonest_last = sorted((count, name) for name, count in Counter(names).items())
    spellings = {name.casefold(): name for _, name in commonest_last} | dict.fromkeys(_BLANKS)
    return pd.Series([spellings[name.casefold()] for name in names], dtype=object)


def _numbers(cells: pd.Series, heading: str) -> pd.Series:
    given = cells[cells.notna() & (cells != "-")].str.removesuffix("%").str.strip()
    # A reference is a small number, so 12.345 has decimals, and no thousands separator.
    plain = pd.Series(with_plain_numbers("\t".join(given), largest=0).split("\t")[: len(given)])
    numbers = pd.to_numeric(plain, errors="coerce").set_axis(given.index).astype(float)
    if len(wrong := given[~np.isfinite(numbers)]):
        raise InputError(
            f"The manifest's column {heading} holds {wrong.iloc[0]!r}, which is no number. Give a "
            "number or leave the cell blank. If these are grades, name the column with `group=`."
        )
    return numbers.reindex(cells.index)


def _divides(column: pd.Series, labels: pd.DataFrame) -> bool:
    """Whether a column, such as a dose or a probe, parts scans that would count as repeats.

    A scan's identifier or a stray remark does not, since subjects do not share its values.
    """
    rows = labels.assign(other=column)
    shared = (rows.groupby("other")["subject"].nunique() > 1).sum()
    is_date = _DATE.fullmatch(key_of(str(column.name))) is not None
    return (shared > 1 or is_date) and varies_within(rows, "other", "group", "visit", "operator")
