"""The error that users can act on, and the way in which messages name options.

A message writes an option in backticks, as `name=` or `name=value`, which is how Python takes it.
The other front ends translate that markup: the command line shows ``--name value``, and the viewer
shows the caption of a control.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

_command_flags: ContextVar[Collection[str] | None] = ContextVar("flags", default=None)


class OptionMention(NamedTuple):
    """An option that a message names, with the value that it suggests, if any."""

    name: str
    value: str


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the fixes.

    Parameters
    ----------
    cause : str
        What is wrong, in one or more sentences.
    *fixes : str
        The alternative ways to put it right, each as an imperative sentence. The command line and
        the viewer leave out a fix that needs an option which they do not offer.

    Examples
    --------
    >>> try:
    ...     sst.as_scan(np.ones((64, 64)), kind="image")
    ... except InputError as error:
    ...     print(error)
    `kind=` must be one of rf, iq, envelope, bmode; got 'image'.
    """

    def __init__(self, cause: str, *fixes: str) -> None:
        super().__init__(cause, *fixes)
        self.cause, self.fixes = cause, fixes

    def __str__(self) -> str:
        alternatives = [f"Or {fix[0].lower()}{fix[1:]}" for fix in self.fixes[1:]]
        return " ".join([self.cause, *self.fixes[:1], *alternatives])

    def with_usable_fixes(self, is_offered: Callable[[OptionMention], bool]) -> Self:
        """Return the same error without the fixes that name only options which are not offered."""
        usable = [
            fix
            for fix in self.fixes
            if not (options := find_options(fix)) or any(map(is_offered, options))
        ]
        return type(self)(self.cause, *usable)


class NoDataError(InputError):
    """The error for a frame or a region that holds too few usable samples to analyse."""


def check_option(name: str, value: object, valid: Collection[str]) -> None:
    """Refuse a value that is not one of `valid`."""
    if value not in tuple(valid):
        raise InputError(f"`{name}=` must be one of {', '.join(valid)}; got {value!r}.")


def shape_text(shape: tuple[int, ...]) -> str:
    """Format a shape for a message, such as 1024 x 256."""
    return " x ".join(map(str, shape))


def find_options(message: str) -> list[OptionMention]:
    """List the options that a message names."""
    return [part for part in _parse_markup(message) if isinstance(part, OptionMention)]


def spell_options(message: str, spell: Callable[[OptionMention], str]) -> str:
    """Rewrite the options in a message in the syntax of one front end."""
    parts = _parse_markup(message)
    return "".join(spell(part) if isinstance(part, OptionMention) else part for part in parts)


def _parse_markup(message: str) -> Iterator[str | OptionMention]:
    """Split a message into its plain text and its options."""
    while True:
        text, opening, rest = message.partition("`")
        quoted, closing, after = rest.partition("`")
        name, equals, value = quoted.partition("=")
        if closing and equals and name.isidentifier():
            yield from (text, OptionMention(name, value))
            message = after
        elif opening:
            yield text + opening
            message = rest
        else:
            yield text
            return


@contextmanager
def offer_flags(flags: Collection[str]) -> Iterator[None]:
    """Declare the flags of the command that runs inside this block."""
    token = _command_flags.set(flags)
    try:
        yield
    finally:
        _command_flags.reset(token)


def as_flags(message: str | InputError) -> str:
    """Format a message or an error for the command line.

    An option that the running command lacks is written as plain words.
    """
    if isinstance(message, InputError):
        message = str(message.with_usable_fixes(_is_flag_offered))
    return spell_options(message, _spell_as_flag)


def _name_flag(option: OptionMention) -> str:
    return ("--no-" if option.value == "False" else "--") + option.name.replace("_", "-")


def _is_flag_offered(option: OptionMention) -> bool:
    offered = _command_flags.get()
    return offered is None or _name_flag(option) in offered


def _spell_as_flag(option: OptionMention) -> str:
    name = _name_flag(option) if _is_flag_offered(option) else option.name.replace("_", " ")
    return name if option.value in ("", "True", "False") else f"{name} {option.value}"
