"""The columns of a manifest or a user's table: their roles, and their cells as names or numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from specklestat.core.errors import InputError
from specklestat.io.numerals import normalise_numbers
from specklestat.io.tables import normalise_heading
from specklestat.study.levels import Levels, rank_grades
from specklestat.study.visits import says_before_and_after

_NUMBER = "(id|identifier|code|no|nr|num|number)"
_SUBJECT_WORDS = "subject subj patient pat pt participant volunteer animal mouse rat"
_RADS = "(acr)?(?P<organ>bi|ti|li|o)rads(category|score|assessment)?"


def _with_endings(words: str) -> list[str]:
    return [f"{word}({_NUMBER}|name)?" for word in words.split()]


# The headings that give a column its role, the likeliest first. They are matched without spaces and
# punctuation, and "#" reads as "no".
_HEADINGS = {
    "subject": [
        *(f"{_NUMBER}?{word}{_NUMBER}{{0,2}}" for word in _SUBJECT_WORDS.split()),
        f"case{_NUMBER}|mrn",
        *_with_endings(_SUBJECT_WORDS),
    ],
    "lesion": [*_with_endings("lesion nodule"), f"(tumou?r|mass){_NUMBER}"],
    "group": _with_endings("group grade (steatosis|fibrosis)(grade|stage) stage arm"),
    "visit": _with_endings("visit timepoint condition"),
    "operator": _with_endings("operator observer rater reader sonographer"),
    "reference": ["(reference|(mri?)?(pdff|fatfraction))(percent|pct)?"],
    "repeat": [
        f"{word}{_NUMBER}?"
        for word in ("repeat", "rep(etition|licate)?", "acquisition", "scan", "trial")
    ],
    "reader_score": ["readerscore", _RADS],
}
ROLES = tuple(_HEADINGS)
COVARIATE_PREFIX = "covariate "  # It keeps a covariate apart from a measure of the same name.
_BLANKS = ("", "na", "n/a", "nan")
_NOT_RECORDED = ("-", "?", ".", "#n/a", "unknown", "missing", "not available", "not applicable")
_MAX_CATEGORIES = 12


@dataclass(frozen=True)
class Covariate:
    """A clinical variable, such as age or sex."""

    name: str
    categories: tuple[str, ...] = ()  # Empty for a number. The first is the reference category.

    @classmethod
    def infer(cls, cells: pd.Series) -> Self:
        """Take a column for a number if all its cells are numbers, and otherwise for categories."""
        recorded = drop_unrecorded(cells)
        if recorded.empty:
            raise InputError(f"The covariate {cells.name} is blank in every row.")
        if is_numeric(recorded).all():
            return cls(str(cells.name))
        categories = Levels.of_groups(recorded)
        # A stray word among ages must not turn every age into a category.
        if is_numeric(recorded).mean() > 0.5 and not categories.grades:
            parse_numbers(cells)
        if len(categories.names) > _MAX_CATEGORIES:
            raise InputError(
                f"The covariate {cells.name} holds text such as "
                f"{min(recorded[~is_numeric(recorded)])!r}, and has too many different values "
                f"({len(categories.names)}) to be a set of categories.",
                "Write every value as a number.",
                f"Merge the values into at most {_MAX_CATEGORIES} categories.",
            )
        return cls(str(cells.name), tuple(categories.names))

    @property
    def column(self) -> str:
        """The name of its column among a study's labels."""
        return COVARIATE_PREFIX + self.name

    @property
    def terms(self) -> list[str]:
        """Its numeric columns in a model: itself, or an indicator of each later category."""
        if not self.categories:
            return [self.column]
        return [f"{self.column}: {category}" for category in self.categories[1:]]

    def encode(self, cells: pd.Series) -> pd.DataFrame:
        """Return its `column` and its `terms`. A category that it does not know is missing."""
        if not self.categories:
            return pd.DataFrame({self.column: parse_numbers(cells)})
        spellings = {category.casefold(): category for category in self.categories}
        known = cells.str.casefold().map(spellings)
        indicators = {
            term: (known == category).astype(float).where(known.notna())
            for term, category in zip(self.terms, self.categories[1:], strict=True)
        }
        return pd.DataFrame({self.column: known} | indicators)


def clean_cells(rows: Iterable[Mapping[str, str]]) -> pd.DataFrame:
    """Return the cells as names that match whatever their spaces, letter case and Unicode form.

    A blank cell is missing. A name has its commonest spelling.
    """
    columns = {}
    for heading, cells in pd.DataFrame(list(rows)).items():
        names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells]
        commonest_last = sorted((count, name) for name, count in Counter(names).items())
        spellings = {name.casefold(): name for _, name in commonest_last} | dict.fromkeys(_BLANKS)
        columns[heading] = pd.Series([spellings[name.casefold()] for name in names], dtype=object)
    return pd.DataFrame(columns)


def find_column(cells: pd.DataFrame, name: str) -> str:
    """Return the heading that the user means by a name, in whatever letter case."""
    headings = {normalise_heading(heading): heading for heading in cells}
    if normalise_heading(name) not in headings:
        raise InputError(f"The table has no column {name!r}. It has: {', '.join(cells)}.")
    return headings[normalise_heading(name)]


def find_roles(
    cells: pd.DataFrame, candidates: Sequence[str], named: Mapping[str, str]
) -> dict[str, str]:
    """Return the heading of each role. A role that is not `named` goes by its usual headings."""
    roles = {role: find_column(cells, name) for role, name in named.items()}
    for role, patterns in _HEADINGS.items():
        free = [each for each in candidates if each not in roles.values() and cells[each].count()]
        found = [each for usual in patterns for each in free if _matches(each, usual)]
        if role == "visit":
            found += [each for each in free if _holds_visits(cells, each, roles)]
        if role == "reference":
            found = [each for each in found if cells[each].str.match(r"[-+.,]?\d", na=False).any()]
        if found:
            roles.setdefault(role, found[0])
    return roles


def has_role(heading: str) -> bool:
    """Return whether this is the usual heading of some role."""
    return any(_matches(heading, usual) for each in _HEADINGS.values() for usual in each)


def spell_score(heading: str) -> str:
    """Return the name of a reader's score as a paper writes it, such as BI-RADS for birads."""
    system = re.fullmatch(_RADS, _keep_letters(heading))
    return f"{system['organ'].upper()}-RADS" if system else heading


def drop_unrecorded(cells: pd.Series) -> pd.Series:
    """Leave out the cells that are blank, or that say that the value was not recorded."""
    cells = cells.dropna()
    return cells[~cells.str.casefold().isin(_NOT_RECORDED)]


def blank_unrecorded(cells: pd.Series) -> pd.Series:
    """Blank the names that are only placeholders. Beside "+", a "-" means negative."""
    is_negative = (cells == "-") & (cells == "+").any()
    return cells.where(cells.index.isin(drop_unrecorded(cells).index) | is_negative)


def is_numeric(cells: pd.Series) -> pd.Series:
    """Return which of these cells look like numbers, in any spreadsheet's convention."""
    return cells.str.fullmatch(r"[-+\u2212]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)? ?%?").astype(bool)


def parse_numbers(cells: pd.Series, *fixes: str) -> pd.Series:
    """Return a column of small numbers, such as ages. In these, 12.345 has three decimals."""
    return parse_number_columns(cells.to_frame(), *fixes, largest=0).iloc[:, 0]


def parse_number_columns(cells: pd.DataFrame, *fixes: str, largest: float) -> pd.DataFrame:
    """Return columns that share one decimal mark as numbers. None of them can exceed `largest`."""
    given = pd.concat({name: drop_unrecorded(column) for name, column in cells.items()})
    texts = [cell.removesuffix("%").strip() for cell in given]
    try:
        plain = normalise_numbers("\t".join(texts), largest).split("\t")[: len(given)]
    except InputError as error:
        raise InputError(f"The table cannot be read: {error.cause}", *error.fixes) from None
    numbers = pd.to_numeric(pd.Series(plain, given.index), errors="coerce").astype(float)
    if len(wrong := given[~np.isfinite(numbers)].sort_values()):
        raise InputError(
            f"The column {wrong.index[0][0]} holds {wrong.iloc[0]!r}, which is not a number.",
            "Write a number, or leave the cell blank.",
            *fixes,
        )
    return numbers.unstack(0).reindex(index=cells.index, columns=cells.columns).astype(float)


def parse_reader_scores(cells: pd.Series) -> pd.Series:
    """Return a reader's scores as numbers that keep their order, with categories such as 4a.

    In BI-RADS, 0 means an incomplete assessment and 6 a known cancer. Neither is a level of
    suspicion, so both are missing.
    """
    given = drop_unrecorded(cells)
    if re.search("birads", _keep_letters(str(cells.name))):
        given = given[~given.str.fullmatch(r"\D*[06]").astype(bool)]
    if is_numeric(given).all():
        return parse_numbers(given).reindex(cells.index)
    names = sorted(set(given))
    ranks = rank_grades(names, "score")
    divided = {name[:-1].strip().casefold() for name in names if re.search(r"\d ?[a-eA-E]$", name)}
    if not ranks or divided & {name.casefold() for name in names}:
        raise InputError(
            f"The scores under {cells.name} have no clear order: {', '.join(names)}.",
            "Write them as categories such as 3, 4a and 5, with a letter on every 4 or on none.",
        )
    return given.map(ranks).astype(float).reindex(cells.index)


def _matches(heading: str, pattern: str) -> bool:
    return re.fullmatch(pattern, _keep_letters(heading)) is not None


def _keep_letters(heading: str) -> str:
    """Return a heading's letters and digits, without a unit or a remark in brackets at its end."""
    text = unicodedata.normalize("NFKC", heading).casefold()
    text = text.replace("#", "no").replace("\u00b0", "o")
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)[(\[].*", "", text))


def _holds_visits(cells: pd.DataFrame, heading: str, roles: Mapping[str, str]) -> bool:
    """Beside groups, "pre" and "post" may describe the subject, as they do for the menopause."""
    if not says_before_and_after(cells[heading]):
        return False
    if "subject" in roles and "group" in roles:
        return bool((cells.groupby(roles["subject"])[heading].nunique() > 1).any())
    return True
