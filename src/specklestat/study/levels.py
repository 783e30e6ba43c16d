"""The order of a study's groups and visits."""

import re
from collections.abc import Sequence

import pandas as pd

_NUMBERED = re.compile(r"([a-z]*)[\s_]*(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_SEVERITY = {"none": 0, "normal": 0, "absent": 0, "mild": 1, "moderate": 2, "severe": 3}
_EARLIER = re.compile(r"(before|baseline)\b|pre([\s_-].*|op\w*|treatment)?$", re.IGNORECASE)
_CONTROL = re.compile(r"(controls?|healthy|normal|sham|placebo|vehicle|benign)$", re.IGNORECASE)
_LATER = re.compile(r"after\b|post|follow", re.IGNORECASE)


def grades(names: Sequence[str]) -> list[float] | None:
    """The numbers of grades such as 0, 1, 2, or F0, F1, F2, or mild, moderate, severe.

    Two letters are two scales, and "site 1" and "site 2" are no scale at all.
    """
    if all(name.casefold() in _SEVERITY for name in names):
        return [_SEVERITY[name.casefold()] for name in names]
    prefix, numbers = _numbers(names)
    return numbers if len(prefix) < 2 or prefix in ("grade", "stage") else None


def ordered_groups(labels: pd.Series) -> list[str]:
    """Grades by their number; others alphabetically, after any control."""
    return _ordered(sorted(set(labels.dropna())))


def ordered_visits(labels: pd.Series) -> list[str]:
    """By their number if they count one thing, and otherwise as listed, after any baseline."""
    return _ordered(list(labels.dropna().unique()))


def tells_time(labels: pd.Series) -> bool:
    """Whether these say before and after."""
    names = labels.dropna().unique()
    return any(map(_EARLIER.match, names)) and any(map(_LATER.match, names))


def _ordered(names: list[str]) -> list[str]:
    if numbers := grades(names) or _numbers(names)[1]:
        return [name for _, name in sorted(zip(numbers, names, strict=True))]
    return sorted(names, key=lambda name: not (_EARLIER.match(name) or _CONTROL.match(name)))


def _numbers(names: Sequence[str]) -> tuple[str, list[float] | None]:
    """The word that all names share, and the number after it in each."""
    found = [each for name in names if (each := _NUMBERED.fullmatch(name))]
    prefixes = {each[1].casefold() for each in found}
    if len(found) < len(names) or len(prefixes) != 1:
        return "", None
    return prefixes.pop(), [float(each[2].replace(",", ".")) for each in found]
