"""Settings that are declared once, for Python, the commands, TOML files and the viewer."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

from specklestat.core.errors import InputError

Given = dict[str, Any]  # The options that a user gave, by their names.


@dataclass(frozen=True)
class Option:
    """The description of a setting, from which each front end builds its option or control."""

    help: str
    metavar: str | None = None
    type: type = str  # The type to which its text is converted.
    default: object = None
    adds: bool = False  # Whether it is a list, which a command line may give several times.
    heading: str | None = None  # Its heading in --help, if not that of its group.


def setting(default: Any, help: str, metavar: str | None = None, type: type = str) -> Any:
    """Declare a field of a settings class that users can give by name.

    A list has the default ().
    """
    option = Option(help, metavar, type, default, adds=default == ())
    return field(default=default, metadata={Option: option})


@dataclass(kw_only=True)
class Settings:
    """The base of every settings class. A subclass checks its values in `__post_init__`."""

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """List the settings that users can give, by their names."""
        return {each.name: each.metadata[Option] for each in fields(cls) if each.metadata}

    @classmethod
    @cache
    def _field_names(cls) -> set[str]:
        return {each.name for each in fields(cls)}

    @classmethod
    def given(cls, **values: object) -> Self:
        """Create the settings from a user's options. A value of None selects the default."""
        values = {name: value for name, value in values.items() if value is not None}
        if unknown := sorted(values.keys() - cls._field_names()):
            raise InputError(
                f"`{unknown[0]}=` is not an option here. The options are: "
                f"{', '.join(cls.options())}."
            )
        for name, text in values.items():
            option = cls.options().get(name)
            if isinstance(text, str) and option and option.type in (int, float):
                try:
                    values[name] = option.type(text)
                except ValueError:
                    raise InputError(f"`{name}=` must be a number; got {text!r}.") from None
        return cls(**values)


def parse_pair(name: str, value: Any, separator: str = ",") -> tuple[float, float]:
    """Parse two numbers, from a pair or from text such as "3,4"."""
    try:
        parts = value.lower().split(separator) if isinstance(value, str) else value
        first, second = map(float, parts)
    except (TypeError, ValueError):
        raise InputError(
            f"`{name}=` is two numbers, such as 8{separator}2; got {value!r}."
        ) from None
    return first, second


def parse_names(value: str | Iterable[object] | None) -> list[str]:
    """Parse a list of names, or text such as "a,b", and drop any repeated name."""
    parts = [value] if isinstance(value, str) else value or ()
    return list(dict.fromkeys(" ".join(map(str, parts)).replace(",", " ").split()))
