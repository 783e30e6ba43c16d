"""Settings that are declared once, for Python, the commands, TOML files and the viewer."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

from specklestat.core.errors import InputError

Given = dict[str, Any]  # the options that a user gave, by name


@dataclass(frozen=True)
class Option:
    """How a setting is offered to users."""

    help: str
    metavar: str | None = None
    type: type = str  # what its text is read as
    default: object = None
    adds: bool = False  # it is a list, so on a command line it may be given several times
    heading: str | None = None  # in --help, in place of that of its group


def setting(default: Any, help: str, metavar: str | None = None, type: type = str) -> Any:
    """A field of a settings class that users can give by name. A list has the default ()."""
    option = Option(help, metavar, type, default, adds=default == ())
    return field(default=default, metadata={Option: option})


@dataclass(kw_only=True)
class Settings:
    """The base of a settings class. Its `__post_init__` checks the values."""

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """The settings that users can give."""
        return {each.name: each.metadata[Option] for each in fields(cls) if each.metadata}

    @classmethod
    @cache
    def _field_names(cls) -> set[str]:
        return {each.name for each in fields(cls)}

    @classmethod
    def given(cls, **values: object) -> Self:
        """From what a user gave, where None stands for the default."""
        values = {name: value for name, value in values.items() if value is not None}
        if unknown := sorted(values.keys() - cls._field_names()):
            raise InputError(
                f"`{unknown[0]}=` is no option here. There are: {', '.join(cls.options())}."
            )
        for name, text in values.items():
            option = cls.options().get(name)
            if isinstance(text, str) and option and option.type in (int, float):
                try:
                    values[name] = option.type(text)
                except ValueError:
                    raise InputError(f"`{name}=` must be a number; got {text!r}.") from None
        return cls(**values)


def pair_of(name: str, value: Any, separator: str = ",") -> tuple[float, float]:
    """Two numbers, from a pair or from text such as "3,4"."""
    try:
        parts = value.lower().split(separator) if isinstance(value, str) else value
        first, second = map(float, parts)
    except (TypeError, ValueError):
        raise InputError(
            f"`{name}=` is two numbers, such as 8{separator}2; got {value!r}."
        ) from None
    return first, second


def names_in(value: str | Iterable[object] | None) -> list[str]:
    """Each name once, from a list or from text such as "a,b"."""
    parts = [value] if isinstance(value, str) else value or ()
    return list(dict.fromkeys(" ".join(map(str, parts)).replace(",", " ").split()))
