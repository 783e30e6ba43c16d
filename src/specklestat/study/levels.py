"""The order of a study's groups, and the ranks of grades such as F0-1, F2 and F3-4.

The order depends only on the names, and never on the order of the manifest's rows.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from specklestat.core.errors import InputError

_ROMAN = {
    numeral: number
    for number, numeral in enumerate(("i", "ii", "iii", "iv", "v", "vi", "vii", "viii"), 1)
}
_SEVERITY = {
    **dict.fromkeys(("none", "normal", "healthy", "absent", "no", "nil"), 0),
    **dict.fromkeys(("minimal", "trace"), 0.5),
    **dict.fromkeys(("mild", "low", "slight", "well"), 1),
    **dict.fromkeys(("moderate", "moderately", "intermediate", "medium"), 2),
    **dict.fromkeys(("severe", "high", "marked", "poor", "poorly"), 3),
}
_SCALE_WORD = (
    r"grade|stage|class|category|score|metavir|ishak|child(?:[ -]?pugh)?|[a-z]{1,2}[ -]?rads"
)
_SCALE_NAME = re.compile(rf"\b({_SCALE_WORD})(?![a-z])[ :]*")
_RANGE_MARK = re.compile(r"\s*(?:-to-|[-/\u2013\u2014]|\bto\b|\bor\b)\s*")
_SEVERITY_WORD = "(?:{})".format("|".join(_SEVERITY))
_SEVERITY_OF = re.compile(
    rf"(?P<grade>{_SEVERITY_WORD}(?:{_RANGE_MARK.pattern}{_SEVERITY_WORD})?)"
    r"(?:[ -]+(?P<quantity>[a-z ]+))?"
)
_NUMERAL = re.compile(
    r"(?:(?P<roman>iv|vi{0,3}|i{1,3})|(?P<letter>[a-z]?) ?(?P<number>\d+(?:[.,]\d+)?))"
    r" ?(?P<subgrade>[a-e]?)"
)
_BOUND = re.compile(r"(?P<sign>[<>]=?|[\u2264\u2265])? ?(?P<grade>.*?) ?%?(?P<plus>\+?)")
# An open-ended grade sorts just below or above its bound.
_BOUND_OFFSETS = {"<": -2, "<=": -1, "\u2264": -1, ">=": 1, "\u2265": 1, "+": 1, ">": 2}
# The groups that others are compared against. A healthy group comes before a benign one.
_CONTROLS = (
    re.compile(
        r"(healthy|normal)( .*)?|(.* )?(controls?|ctrl)|sham|placebo|vehicle|untreated|wild.?type"
        r"|none|no|false|absent|negative|neg|(non|no |not |without ).+"
    ),
    re.compile(r"benign( .*)?"),
)

GradeKey = tuple[float, ...]


@dataclass(frozen=True)
class Levels:
    """The values of a column in their order."""

    names: list[str]
    # The rank of each name, if the names are grades on one scale. Synonyms share a rank.
    grades: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_groups(cls, names: Iterable[str], heading: str = "", stated: Sequence[str] = ()) -> Self:
        """Order grades by their rank, and other groups alphabetically after any control group.

        The `stated` order wins. It makes the groups grades if the `heading` names a scale.
        """
        names = sorted(set(names), key=natural_key)
        grades = rank_grades(names, heading)
        if stated:
            names = match_stated_order(names, stated, "group_order")
            is_graded = bool(grades) or _names_scale(heading)
            return cls(names, {name: rank for rank, name in enumerate(names) if is_graded})
        return cls(sorted(names, key=grades.__getitem__ if grades else _control_rank), grades)

    def among(self, labels: Iterable[object]) -> list[str]:
        """Return, in order, the names that occur in `labels`."""
        present = set(labels)
        return [name for name in self.names if name in present]


def natural_key(name: object) -> tuple[list[str | int], str]:
    """Return a sort key that ignores letter case, and puts "site 2" before "site 10"."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def match_stated_order(names: Sequence[str], stated: Sequence[str], option: str) -> list[str]:
    """Return the names in the order that the user gave, which must include them all."""
    positions = {" ".join(name.casefold().split()): index for index, name in enumerate(stated)}
    if missing := [name for name in names if name.casefold() not in positions]:
        raise InputError(
            f"`{option}=` does not include {missing[0]!r}.",
            f"List all of these, separated by commas: {', '.join(names)}.",
        )
    return sorted(names, key=lambda name: positions[name.casefold()])


def rank_grades(names: Sequence[str], heading: str = "") -> dict[str, int]:
    """Return the rank of each name if all are grades on one scale, and otherwise nothing.

    Grades are numbers, Roman numerals, words of severity, or ranges of these. They may have a
    letter in front (F2) or behind (4a). Names with different letters in front, such as C1 and T1,
    are on different scales, and "site 1" is on no scale at all.
    """
    texts = [_SCALE_NAME.sub("", name.casefold().replace("_", " ")).strip() for name in names]
    texts = _remove_graded_quantity(texts)
    is_scale = _names_scale(heading) or all(map(_names_scale, names))
    if is_scale and all(re.fullmatch("[a-e]", text) for text in texts):
        texts = [str(ord(text)) for text in texts]
    parsed = [grade for text in texts if (grade := _parse_grade(text))]
    # A grade of zero is often written without the scale's letter, or as a word.
    scales = {scale for scale, key in parsed if key[0] != 0 or scale not in ("", "severity")}
    if len(parsed) < len(names) or len(scales) > 1:
        return {}
    keys = sorted({key for _, key in parsed})
    return {name: keys.index(key) for name, (_, key) in zip(names, parsed, strict=True)}


def _remove_graded_quantity(texts: Sequence[str]) -> list[str]:
    """Remove what words of severity describe, as in "mild steatosis", if all describe the same."""
    matches = [_SEVERITY_OF.fullmatch(text) for text in texts]
    if len({match["quantity"] for match in matches if match} - {None}) != 1:
        return list(texts)
    return [match["grade"] if match else text for match, text in zip(matches, texts, strict=True)]


def _names_scale(text: str) -> bool:
    return _SCALE_NAME.search(text.casefold().replace("_", " ")) is not None


def _parse_grade(text: str) -> tuple[str, GradeKey] | None:
    """Return the scale of a grade or a range of grades, and a key that sorts it."""
    bound = _BOUND.fullmatch(text)
    if bound is None:
        return None
    parts = _RANGE_MARK.split(bound["grade"])
    ends = [end for part in parts if (end := _parse_single_grade(part.removesuffix("%")))]
    if len(ends) < len(parts):
        return None
    (scale, lowest), (last_scale, highest) = ends[0], ends[-1]
    if last_scale not in ("", scale) or highest < lowest:
        return None
    return scale, (*lowest, _BOUND_OFFSETS.get(bound["sign"] or bound["plus"], 0), *highest)


def _parse_single_grade(text: str) -> tuple[str, GradeKey] | None:
    if text in _SEVERITY:
        return "severity", (_SEVERITY[text], 0)
    if (numeral := _NUMERAL.fullmatch(text)) is None:
        return None
    number = _ROMAN.get(numeral["roman"]) or float(numeral["number"].replace(",", "."))
    return numeral["letter"] or "", (number, ord(numeral["subgrade"] or "\0"))


def _control_rank(name: str) -> int:
    """Return a sort key that puts control groups first."""
    matches = [pattern.fullmatch(name.casefold()) is not None for pattern in _CONTROLS]
    return [*matches, True].index(True)


def is_control(name: str) -> bool:
    """Return whether a name is one that control groups usually have."""
    return _control_rank(name) < len(_CONTROLS)


def split_list(value: str | Iterable[object]) -> list[str]:
    """Return the names in a list, or in text that separates them by commas."""
    parts = [value] if isinstance(value, str) else map(str, value)
    return [name.strip() for part in parts for name in part.split(",") if name.strip()]
