"""The chronological order of a study's visits, read from their names.

A visit may be named by a date, by a duration ("2 weeks", "M6"), by a number ("T1", "second visit")
or by a word ("baseline", "postablation"). The order of the manifest's rows is never used.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

import pandas as pd

from specklestat.core.errors import InputError
from specklestat.study.levels import is_control, natural_key

_SCREENING = re.compile(r"\bscreening")
_BEFORE = re.compile(r"\b(before|prior|base[ -]?line|bl\b|initial|rest\b|pre(?!sen|ss|dn))")
_DURING = re.compile(r"\b(during|intra|mid)")
_AFTER = re.compile(r"\b(after|post(?!erior|ur))")
_FOLLOW_UP = re.compile(r"\b(follow|fu(?![a-z]))")
_FINAL = re.compile(r"\b(final|last|end\b|eot\b|eos\b)")
_NUMBER_WORDS = {
    word: str(number)
    for words in (
        "one two three four five six seven eight nine ten eleven twelve",
        "first second third fourth fifth sixth",
        "1st 2nd 3rd 4th 5th 6th 7th 8th 9th",
        "i ii iii iv",
    )
    for number, word in enumerate(words.split(), 1)
}
_HOURS_IN = {
    "secs?|seconds|s": 1 / 3600,
    "min(?:ute)?s?": 1 / 60,
    "h|hrs?|hours?": 1,
    "d|days?": 24,
    "w|wks?|weeks?": 24 * 7,
    "m|mos?|mths?|months?": 24 * 365.25 / 12,
    "y|yrs?|years?": 24 * 365.25,
}
_UNIT, _NUMBER = "|".join(_HOURS_IN), r"\d+(?:[.,]\d+)?"
_DURATION = re.compile(
    rf"(?P<count>(?:(?<!\w)-)?{_NUMBER})[ -]?(?P<unit>{_UNIT})(?![a-z]| ?-?\d+$)"
    rf"|(?<![a-z])(?P<unit_first>{_UNIT}) ?\+?(?P<count_last>-?{_NUMBER})"
)
_DATE_AND_TIME = re.compile(r"(.*?)(?:[ t](\d\d?):(\d\d)(?::[\d.]+)? ?([ap]m)?)?")
_CLEAR_DATE_FORMATS = [
    "%Y %m %d",
    "%d %b %Y",
    "%b %d %Y",
    "%Y %b %d",
    "%d %b %y",
    "%b %Y",
    "%Y %m",
    "%m %Y",
]
_DATE_CONVENTIONS = (["%d %m %Y", "%d %m %y"], ["%m %d %Y", "%m %d %y"], ["%y %m %d"])


class Phase(IntEnum):
    """The part of a study to which a visit belongs."""

    SCREENING = 0
    BASELINE = 1
    LATER = 2
    FINAL = 3


class VisitTime(NamedTuple):
    """When a visit took place. Positions can be compared only within one phase and scale."""

    phase: Phase
    scale: str
    position: tuple[float, ...]


def order_visits(names: Iterable[str]) -> list[str] | None:
    """Return the visits in chronological order, or None if the names do not show the first one.

    Every visit is compared with the first, so the order of the others affects only the figures.
    """
    names = sorted(set(names), key=natural_key)
    if len(names) < 2:
        return names
    if readings := _read_dates(names):
        orders = {tuple(sorted(names, key=dates.__getitem__)) for dates in readings}
        return list(orders.pop()) if len(orders) == 1 else None
    times = dict(zip(names, map(_parse_time, _normalise(names)), strict=True))
    first, *later = sorted(names, key=times.__getitem__)
    rivals = [times[name] for name in later if times[name].phase == times[first].phase]
    if any(time.scale != times[first].scale or time == times[first] for time in rivals):
        return None
    return [first, *later]


def says_before_and_after(labels: pd.Series) -> bool:
    """Return whether some of these labels mean "before" and others mean "after"."""
    texts = _normalise(list(labels.dropna().unique()))
    has_later = any(_AFTER.search(text) or _FOLLOW_UP.search(text) for text in texts)
    return has_later and any(map(_BEFORE.search, texts))


def names_times(labels: pd.Series) -> bool:
    """Return whether these labels are points in time, and not merely numbered."""
    names = list(labels.dropna().unique())
    if says_before_and_after(labels) or _read_dates(names):
        return True
    # With a unit of one letter, D1 and D2 may as well be two diets.
    texts = [text for text in _normalise(names) if not re.fullmatch(r"[a-z] ?\d+", text)]
    return any(_DURATION.search(text) or text == "baseline" for text in texts)


def number_individual_dates(visits: pd.Series, subjects: pd.Series) -> pd.Series | None:
    """Turn each subject's own dates into "visit 1", "visit 2" and so on.

    Return None if the visits are not dates, or if the subjects share one schedule of dates.
    """
    known = visits.notna() & subjects.notna()
    numberings = []
    for dates in _read_dates(list(visits[known].unique())):
        times = pd.to_datetime(visits[known].map(dates))
        days = times.dt.normalize()
        times = days if days.groupby(subjects).nunique().max() > 1 else times
        numbers = times.groupby(subjects).rank(method="dense").astype(int)
        if not 1 < numbers.max() < visits[known].nunique():
            return None
        numberings.append(numbers)
    if not numberings:
        return None
    if not all(numbers.equals(numberings[0]) for numbers in numberings):
        raise InputError(
            f"The order of the visits depends on whether dates such as {min(visits[known])!r} "
            "start with the day, the month or the year.",
            "Write the dates in the form 2026-01-31.",
        )
    return numberings[0].map("visit {}".format).astype(object).reindex(visits.index)


def _normalise(names: Sequence[str]) -> list[str]:
    """Write the names in lower case, with digits for numbers and a hyphen only as a minus sign."""
    texts = [name.casefold().replace("_", " ").replace("\u2212", "-") for name in names]
    texts = [re.sub(r"\w+", lambda word: _NUMBER_WORDS.get(word[0], word[0]), t) for t in texts]
    # The hyphen of "week-2" is a separator if every number has one, unlike in "day-1" and "day7".
    numbered = [text for text in texts if re.search(r"\d", text)]
    if all(re.search(r"[a-z]-\d", text) for text in numbered):
        texts = [re.sub(r"(?<=[a-z])-(?=\d)", " ", text) for text in texts]
    # The unit "m" means minutes beside hours, and months beside longer units.
    units = {m["unit"] or m["unit_first"] for text in texts for m in _DURATION.finditer(text)}
    lengths = [_hours_in(unit) for unit in units - {"m"}]
    if lengths and min(lengths) <= 1:
        meaning = "min" if max(lengths) <= 1 else "unclear"
        texts = [re.sub(r"(?<![a-z])m(?![a-z])", meaning, text) for text in texts]
    return texts


def _parse_time(text: str) -> VisitTime:
    is_before, is_after = bool(_BEFORE.search(text)), bool(_AFTER.search(text))
    durations = [
        _number(match["count"] or match["count_last"])
        * _hours_in(match["unit"] or match["unit_first"])
        for match in _DURATION.finditer(text)
    ]
    hours, rest = sum(durations), _DURATION.sub("", text)
    counts = [_number(count) for count in re.findall(rf"(?:(?<!\d)-)?{_NUMBER}", rest)]
    if _SCREENING.search(text):
        phase = Phase.SCREENING
    elif (is_before and not is_after) or hours < 0 or is_control(text):
        phase, hours = Phase.BASELINE, -abs(hours)
    else:
        phase = Phase.FINAL if _FINAL.search(text) else Phase.LATER
    if text == "0":  # Zero needs no unit.
        return VisitTime(Phase.BASELINE, "duration", (0,))
    if len(counts) == 1:
        pattern = re.sub(rf"-?{_NUMBER}", "#", rest)
        return VisitTime(phase, "number " + re.sub(r"[^\w#]", "", pattern), (counts[0], hours))
    if not counts and (durations or phase == Phase.BASELINE):
        return VisitTime(phase, "duration", (hours,))
    for position, word in enumerate((_DURING, _AFTER, _FOLLOW_UP)):
        if not counts and not is_before and word.search(text):
            return VisitTime(phase, "word", (position,))
    return VisitTime(phase, "unknown", ())


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _hours_in(unit: str) -> float:
    return next(hours for pattern, hours in _HOURS_IN.items() if re.fullmatch(pattern, unit))


def _read_dates(names: Sequence[str]) -> list[dict[str, datetime]]:
    """Return the dates under each convention, such as day first, that can read all the names."""
    readings = []
    for convention in _DATE_CONVENTIONS if names else ():
        with suppress(ValueError):
            formats = [*_CLEAR_DATE_FORMATS, *convention]
            readings.append({name: _parse_date(name, formats) for name in names})
    return readings


def _parse_date(name: str, formats: Sequence[str]) -> datetime:
    """Parse a date that has any separators, and perhaps a time of day."""
    if match := _DATE_AND_TIME.fullmatch(name.casefold()):
        date, hour, minute, half_day = match.groups()
        date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
        fields = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", date))
        text = " ".join(field if field.isdigit() else field[:3] for field in fields)
        hours = int(hour) % 12 + 12 * (half_day == "pm") if half_day else int(hour or 0)
        for format in formats:
            with suppress(ValueError):
                return datetime.strptime(text, format).replace(hour=hours, minute=int(minute or 0))
    raise ValueError(f"{name!r} is not a date.")
