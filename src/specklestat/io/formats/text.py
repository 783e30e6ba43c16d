"""Matrices of numbers as text."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.contents import SMALLEST_SIDE, Candidate
from specklestat.io.numerals import with_plain_numbers
from specklestat.io.tables import text_of

ENDINGS = (".csv", ".tsv", ".txt")
_WORD = re.compile(r"\b(?!nan?\b|inf?\b)[^\W\d]|[#:/]", re.IGNORECASE)
_JUDGED_CHARACTERS = 400  # of a line, to tell numbers from a title
_CELLS_TO_A_SPOILT_ONE = 8
_ROUNDED = 0.6  # steps by which an axis may be off, once it is written with few decimals


def read(path: Path) -> list[Candidate]:
    """A matrix with any usual delimiter and decimal mark, under any title or header rows."""
    values = matrix(text_of(path))
    if min(values.shape) == 1:
        raise InputError(f"it is one list of {values.size:,} numbers. Give `shape=`.")
    return [Candidate("matrix", values)]


def matrix(text: str) -> Array:
    """The numbers, without an axis along their top or their left."""
    lines = [line for line in text.splitlines() if line.strip(' \t,;|"')]
    numeric = [_is_data(line[:_JUDGED_CHARACTERS]) for line in lines]
    if not any(numeric):
        raise InputError("it holds no rows of numbers.")
    lines = lines[numeric.index(True) : len(lines) - numeric[::-1].index(True)]
    rows = with_plain_numbers("\n".join(_with_tabs(lines))).split("\n")
    if _counts_up(rows[0].split("\t")):
        rows = rows[1:]  # column numbers
    try:
        values = np.loadtxt(rows, delimiter="\t", comments=None, ndmin=2)
    except ValueError as error:
        raise InputError(f"it is no matrix of numbers: {str(error).partition(';')[0]}") from None
    return values[:, 1:] if values.shape[1] > 1 and _counts_up(values[:, 0]) else values


def _with_tabs(lines: list[str]) -> list[str]:
    """With one tab between cells, whatever parted them, and without quotes."""
    sample = re.sub(r'"[^"]*"', "0", lines[len(lines) // 2])
    delimiter = next((mark for mark in "\t;|" if mark in sample), None)
    if delimiter is None and "," in sample and not re.search(r"\d +[-+\u2212\d]", sample):
        delimiter = ","
    if delimiter is None:
        return ["\t".join(re.split(" +", line.replace('"', "").strip())) for line in lines]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ["\t".join(row).strip() for row in rows]


def _is_data(line: str) -> bool:
    """A row with one spoilt cell is still data, and must not be dropped as a title."""
    cells = re.split(r"[\s,;|]+", line.strip())
    words = sum(bool(_WORD.search(cell)) for cell in cells)
    return not words or (
        len(cells) > _CELLS_TO_A_SPOILT_ONE * words and not _counts_up(cells[words:])
    )


def _counts_up(cells: Sequence[str] | Array) -> bool:
    """Whether these are an axis, such as line numbers, depths or times, and no samples."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        return False
    if len(numbers) < SMALLEST_SIDE or not np.isfinite(numbers).all():
        return False
    straight, step = np.linspace(numbers[0], numbers[-1], len(numbers), retstep=True)
    return bool(np.all(np.abs(numbers - straight) < _ROUNDED * step))
