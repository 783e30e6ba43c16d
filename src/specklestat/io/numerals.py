"""Parsing numbers with a decimal point or comma, and with or without thousands separators."""

import math
import re
import unicodedata

from specklestat.core.errors import InputError

_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u2009\u2019\u202f](?=\d{3}(?!\d))")
_CELL = re.compile(r"[\d.,]+(?:[eE][-+]?\d+)?")
# This matches the first row and the first column.
_AXES = re.compile(r"\A.*\n|^[^\t\n]*\t", re.MULTILINE)
# A format that drops trailing zeros would not give three decimals to this many numbers.
_MANY = 100


def normalise_numbers(text: str, largest: float = math.inf) -> str:
    """Rewrite tab-separated cells with decimal points and without thousands separators.

    A table uses one convention throughout, so all its numbers are examined together. No number can
    exceed `largest`.
    """
    text = unicodedata.normalize("NFKC", text)  # Some Asian keyboards type full-width digits.
    text = _SPACES.sub("", text.replace("\u2212", "-"))
    marks = [mark for mark in ".," if mark in text]
    grouping = [mark for mark in marks if _may_group(text, mark)]
    if len(marks) == 2:
        if len(grouping) != 1:
            raise InputError(
                "its numbers hold both points and commas.",
                "Save it with one decimal mark, and without thousands separators.",
            )
    elif grouping and not _does_group(text, grouping[0], largest):
        grouping = []
    return (text.replace(grouping[0], "") if grouping else text).replace(",", ".")


def _may_group(text: str, mark: str) -> bool:
    """Tell whether the mark always stands before three digits, in the integer part of a number."""
    other = "." if mark == "," else ","
    grouped = re.compile(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?")
    return all(grouped.fullmatch(cell[0]) for cell in _CELL.finditer(text) if mark in cell[0])


def _does_group(text: str, mark: str, largest: float) -> bool:
    """Decide whether 1,200 or 1.200 is over a thousand, in a table that has no other mark."""
    marked = [cell for cell in _CELL.findall(text) if mark in cell]
    if any(cell.count(mark) > 1 for cell in marked):
        return True
    cells = _CELL.findall(_AXES.sub("", text))
    wholes = [cell for cell in cells if cell.isdigit() and int(cell)]
    if max(int(cell.replace(mark, "")) for cell in marked) > largest:
        return False
    if any(len(cell) > 3 for cell in wholes):
        return False  # These numbers would have had separators too.
    if len(marked) >= _MANY:
        return bool(wholes)  # A format with three decimals gives them to every number.
    raise InputError(
        f"its number {marked[0]} may have decimals or a thousands separator.",
        "Save it without thousands separators, and with more or fewer than three decimals.",
    )
