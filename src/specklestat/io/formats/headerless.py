"""Files without a header: matrices of numbers as text, and binary files of a given shape."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.candidates import SMALLEST_SIDE, Candidate, count_bytes, read_raw_array
from specklestat.io.numerals import normalise_numbers
from specklestat.io.tables import read_text

ENDINGS = (".csv", ".tsv", ".txt")
_WORD = re.compile(r"\b(?!nan?\b|inf?\b)[^\W\d]|[#:/]", re.IGNORECASE)
_JUDGED_CHARACTERS = 400  # This much of a line is used to tell numbers from a title.
_CELLS_PER_CORRUPT_CELL = 8
_AXIS_TOLERANCE = 0.6  # Rounding may move the values of an axis by this fraction of a step.

Shape: TypeAlias = str | Sequence[int]  # A shape may also be text, such as "256x2048".
_FEWEST_JUDGED, _MOST_JUDGED = 1000, 2**16  # The data type is checked on this many values.


def read(path: Path) -> list[Candidate]:
    """Read a matrix with any usual delimiter and decimal mark, and skip any title rows."""
    values = parse_matrix(read_text(path))
    if min(values.shape) == 1:
        raise InputError(f"it is a single list of {values.size:,} numbers.", "Give `shape=`.")
    return [Candidate("matrix", values)]


def parse_matrix(text: str) -> Array:
    """Parse a matrix, and drop a first row or column that is only an axis."""
    lines = [line for line in text.splitlines() if line.strip(' \t,;|"')]
    numeric = [_is_data(line[:_JUDGED_CHARACTERS]) for line in lines]
    if not any(numeric):
        raise InputError("it holds no rows of numbers.")
    lines = lines[numeric.index(True) : len(lines) - numeric[::-1].index(True)]
    rows = normalise_numbers("\n".join(_delimit_with_tabs(lines))).split("\n")
    if _rises_evenly(rows[0].split("\t")):
        rows = rows[1:]  # The first row holds column numbers.
    try:
        values = np.loadtxt(rows, delimiter="\t", comments=None, ndmin=2)
    except ValueError as error:
        raise InputError(f"it is not a matrix of numbers: {str(error).partition(';')[0]}") from None
    return values[:, 1:] if values.shape[1] > 1 and _rises_evenly(values[:, 0]) else values


def _delimit_with_tabs(lines: list[str]) -> list[str]:
    """Replace the delimiter with a single tab, and remove any quotes."""
    sample = re.sub(r'"[^"]*"', "0", lines[len(lines) // 2])
    delimiter = next((mark for mark in "\t;|" if mark in sample), None)
    if delimiter is None and "," in sample and not re.search(r"\d +[-+\u2212\d]", sample):
        delimiter = ","
    if delimiter is None:
        return ["\t".join(re.split(" +", line.replace('"', "").strip())) for line in lines]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ["\t".join(row).strip() for row in rows]


def _is_data(line: str) -> bool:
    """Distinguish a row of data from a title.

    A row with one corrupt cell is still data, and must not be dropped.
    """
    cells = re.split(r"[\s,;|]+", line.strip())
    words = sum(bool(_WORD.search(cell)) for cell in cells)
    return not words or (
        len(cells) > _CELLS_PER_CORRUPT_CELL * words and not _rises_evenly(cells[words:])
    )


def _rises_evenly(cells: Sequence[str] | Array) -> bool:
    """Tell whether these cells rise evenly, as the values of an axis do."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        return False
    if len(numbers) < SMALLEST_SIDE or not np.isfinite(numbers).all():
        return False
    straight, step = np.linspace(numbers[0], numbers[-1], len(numbers), retstep=True)
    return bool(np.all(np.abs(numbers - straight) < _AXIS_TOLERANCE * step))


def read_with_shape(path: Path, shape: Shape | None, dtype: DTypeLike | None) -> list[Candidate]:
    """Read values in C order, in which the last axis of `shape` varies fastest.

    If the file holds several frames of that shape, they are returned as a stack.
    """
    try:
        lengths = re.split(r"[x,\u00d7]", shape.lower()) if isinstance(shape, str) else shape
        sizes, kind = tuple(int(length) for length in lengths or ()), np.dtype(dtype or "f8")
    except (TypeError, ValueError):
        sizes, kind = (), np.dtype("O")
    is_text = path.suffix.lower() in ENDINGS
    if len(sizes) < 2 or min(sizes) < 1 or kind.kind not in "iufc" or not (dtype or is_text):
        raise InputError(
            "a file without a header needs a valid shape and data type.",
            "Give both `shape=`, such as 256x2048, and `dtype=`, such as int16 or '>f4'.",
        )
    numbers = parse_matrix(read_text(path)) if is_text else None
    held = path.stat().st_size if numbers is None else numbers.size
    frames, rest = divmod(held, count_bytes(sizes, kind) if numbers is None else math.prod(sizes))
    if rest or (frames > 1 and len(sizes) > 2):
        unit = "bytes" if numbers is None else "numbers"
        raise InputError(
            f"its {held:,} {unit} are not a whole number of frames of {shape_text(sizes)} {kind}.",
            "Check `shape=` and `dtype=`.",
        )
    sizes = (frames, *sizes) if frames > 1 else sizes
    if numbers is not None:
        return [Candidate("array", numbers.reshape(sizes))]
    middle = held // 2 // kind.itemsize * kind.itemsize
    _require_type(np.fromfile(path, kind, _MOST_JUDGED, offset=middle))
    return [Candidate("array", read_raw_array(path, kind, sizes))]


def _require_type(values: Array) -> None:
    """Refuse a byte order or a signedness under which the values are clearly scrambled."""
    if len(values) < _FEWEST_JUDGED or values.dtype.kind == "c":
        return
    octets = values.astype(values.dtype.newbyteorder("<")).view(np.uint8).reshape(len(values), -1)
    low, high = (np.bincount(octets[:, end], minlength=256) / len(values) for end in (0, -1))
    is_whole = values.dtype.kind in "iu"
    if _are_swapped(low, high, is_whole):
        raise InputError(
            "its bytes seem to be in the other order.",
            "Give the order with the type: `dtype='>i2'` is big-endian int16, and `dtype='<i2'` "
            "is little-endian.",
        )
    if is_whole and _has_wrong_sign(np.roll(high, 128) if values.dtype.kind == "i" else high):
        raise InputError(
            "its values wrap around, so signed and unsigned types seem to be confused.",
            "Change `dtype=` between signed and unsigned.",
        )


def _are_swapped(low: Array, high: Array, is_whole: bool) -> bool:
    """Detect a wrong byte order from the histograms of the lowest and the highest byte.

    The lowest byte varies more than the highest, unless it is only padding, which is never odd.
    """
    high_is_padding = is_whole and not high[1::2].any() and high.max() < 0.9
    low_varies_less = np.sum(low**2) > 1.5 * np.sum(high**2)
    low_is_often_odd = 0.2 < low[1::2].sum() < 0.8
    return bool((high_is_padding or low_varies_less) and low_is_often_odd)


def _has_wrong_sign(fractions: Array) -> bool:
    """Detect a wrong sign, which puts the values around zero at both ends of the type's range."""
    lowest, lower, higher, highest = fractions.reshape(4, -1).sum(axis=1)
    return bool(min(lowest, highest) > 2 * (lower + higher) + 0.1)
