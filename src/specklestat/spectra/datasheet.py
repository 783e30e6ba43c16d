"""A phantom's backscatter as its data sheet tabulates it, in the units that the headings state."""

import re
import unicodedata
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.tables import Table, read_table

FREQUENCY_LIMITS = np.array([0.1, 1000.0])  # MHz
BACKSCATTER_LIMITS = 1e-9, 1.0  # 1/(cm sr); no phantom lies outside them
_IN_MEGAHERTZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
_IN_CENTIMETRES = {"mm": 0.1, "cm": 1.0, "m": 100.0}
_FREQUENCY = re.compile(r"^f(?![a-z])|freq|(?<![a-z/])[kmg]?hz(?![a-z])")
_BACKSCATTER = re.compile(r"back_?scat|bsc|(?<![a-z])(bs|bc|sr|eta|sigma)(?![a-z])|[\u03b7\u03c3]")
_UNCERTAINTY = re.compile(r"(?<![a-z])(sd|se|std|stdev|dev\w*|err\w*|uncert\w*)(?![a-z])|\u00b1")
# A scale such as 1e-4, 10^-4 or 10**(-4). A bare 10-4 is what is left of a superscript.
_POWER_OF_TEN = re.compile(
    r"(?<![\d.])(?:(?:1(?:\.0*)?|(?<![a-z]))e|10\s*(?:\^|\*\*|(?=-)))\s*[({]?\s*([-+]?\d+)"
)
_FACTOR = re.compile(r"(?<![\d.])(?:0\.0*1|10+)(?![\d.])")
_INVERSE = re.compile(r"(?<=[a-z)\]])\s*(?:\^|\*\*)?\s*[({]?-\s*1(?!\d)|(?<![\d.])1(?![\d.])")
_NUMBER = re.compile(r"\s*[\d.,]+([eE][-+]?\d+)?\s*")
_STERADIAN = re.compile(r"steradians?|ster|str|sr")


def read_backscatter(table: PathLike | ArrayLike) -> Array:
    """Return the frequencies in MHz above the backscatter coefficients in 1/(cm sr).

    `table` is a file, a pandas DataFrame, or rows of two numbers in those units.
    """
    if isinstance(table, str | Path):
        with explain_read_errors(Path(table)):
            found = read_table(Path(table), _is_header)
        table = _convert(found) if found else []
    elif (headings := getattr(table, "columns", None)) is not None:
        cells = Table(list(map(str, headings)), np.asarray(table, str).tolist())
        table = _convert(cells) if _is_header(cells.keys) else table
    try:
        frequencies, values = np.array(table, float).T
        is_valid = len(np.unique(frequencies)) == len(values) > 1 and np.isfinite(values).all()
    except (TypeError, ValueError):
        is_valid = False
    if not (is_valid and np.all(np.clip(frequencies, *FREQUENCY_LIMITS) == frequencies)):
        raise InputError(
            "`reference_table=` must have columns of numbers headed frequency (MHz) and "
            "backscatter (1/(cm sr)), and one row for each of at least two frequencies.",
            "State any other unit in the column's heading.",
        )
    require_plausible(values)
    return np.array([frequencies, values])[:, np.argsort(frequencies)]


def require_plausible(coefficients: ArrayLike) -> None:
    """Refuse backscatter coefficients that cannot be in 1/(cm sr)."""
    for value in np.ravel(coefficients):
        if not BACKSCATTER_LIMITS[0] <= value <= BACKSCATTER_LIMITS[1]:
            raise InputError(
                f"No phantom has a backscatter coefficient of {value:g} in 1/(cm sr).",
                "Give it in that unit, such as 0.001, and not in dB.",
                "State the unit in the table's heading, such as 'backscatter (1e-4 /cm/sr)'.",
            )


def _is_header(keys: list[str]) -> bool:
    return len(keys) > 1 and any(map(_FREQUENCY.search, keys))


def _convert(table: Table) -> Array | list[float]:
    """Return rows of a frequency in MHz and a coefficient in 1/(cm sr), or none if unreadable."""
    headings, rows = table.header, table.rows
    if rows and not any(map(_NUMBER.fullmatch, rows[0])):  # the units have a row of their own
        headings, rows = [" ".join(pair) for pair in zip(headings, rows[0], strict=True)], rows[1:]
    headings = [_normalise(heading) for heading in headings]
    frequency, backscatter = _find_columns(headings)
    try:
        columns = [[row[at].replace(",", ".") for row in rows] for at in (frequency, backscatter)]
        frequencies, values = np.array([list(map(_normalise, each)) for each in columns], float)
    except ValueError:
        return []
    unit = re.search(r"(?<![a-z])[kmg]?hz|[kmg]hz", headings[frequency])
    frequencies *= _IN_MEGAHERTZ[unit[0]] if unit else 1
    return np.column_stack([frequencies, _to_coefficients(values, headings[backscatter])])


def _normalise(text: str) -> str:
    """Write superscripts as plain digits, and every kind of minus sign as a hyphen."""
    text = re.sub(r"(?<=\d)(?=[\u00b2\u00b3\u00b9\u2074-\u2079])", "^", text)
    return re.sub(r"[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text)).lower()


def _find_columns(headings: list[str]) -> tuple[int, int]:
    """Return the positions of the frequency and of the backscatter."""
    frequency = next(at for at, text in enumerate(headings) if _FREQUENCY.search(text))
    others = [at for at, text in enumerate(headings) if at != frequency and "atten" not in text]
    if len(others) > 1:
        others = [at for at in others if _BACKSCATTER.search(headings[at])]
        others = [at for at in others if not _UNCERTAINTY.search(headings[at])]
    if len(others) != 1:
        raise InputError(
            f"It is unclear which column of `reference_table=` holds the backscatter: "
            f"{', '.join(headings)}.",
            "Keep one column of frequencies and one headed backscatter.",
        )
    return frequency, others[0]


def _to_coefficients(values: Array, heading: str) -> Array:
    """Convert a column to 1/(cm sr). A unit that is not understood is refused, not ignored."""
    # Both "BSC x 10^4" and "BSC (10^-4 /cm/sr)" mean that the table's numbers are too large by 1e4,
    # since no backscatter coefficient is as large as the other reading would make it.
    powers = [int(power) for power in _POWER_OF_TEN.findall(heading)]
    rest = _POWER_OF_TEN.sub(" ", heading)
    powers += [round(np.log10(float(factor))) for factor in _FACTOR.findall(rest)]
    rest = _INVERSE.sub(" ", _FACTOR.sub(" ", rest))
    words = re.findall(r"[^\W\d_]+", _STERADIAN.sub(" ", re.sub("(?<=[a-z]{3})str", "", rest)))
    lengths = [_IN_CENTIMETRES[word] for word in words if word in _IN_CENTIMETRES]
    is_unknown = re.search(r"\d|%|hz|\u03bcm|(?<![a-z])(um|dm|in(ch)?\W*$|np)|met(re|er)", rest)
    if is_unknown or len(powers) > 1 or len(lengths) > 1:
        raise InputError(
            f"The unit in the heading {heading!r} of `reference_table=` is not understood.",
            "Give the backscatter in 1/(cm sr), under the heading backscatter.",
        )
    if "db" in words:
        values = 10 ** (values / 10)
    elif any(word.startswith(("log", "lg", "ln")) for word in words):
        raise InputError(
            f"The column {heading!r} of `reference_table=` holds logarithms.",
            "Give the backscatter in 1/(cm sr), or in dB.",
        )
    return values * 10.0 ** -abs(sum(powers)) / (lengths[0] if lengths else 1)
