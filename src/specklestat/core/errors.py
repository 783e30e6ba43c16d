"""The error that users can act on."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OPTION = re.compile(r"`(\w+)=([^`]*)`")
_flags: ContextVar[Collection[str] | None] = ContextVar("flags", default=None)


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the fix.

    Messages write an option as `name=` or `name=value`, in backticks; the command line
    shows that as ``--name value``.

    Examples
    --------
    >>> try:
    ...     sst.as_scan(np.ones((64, 64)), kind="picture")
    ... except InputError as error:
    ...     print(error)
    `kind=` must be one of rf, iq, envelope, bmode; got 'picture'.
    """

    def __init__(self, cause: str, *fixes: str) -> None:
        super().__init__(cause, *fixes)
        self.cause, self.fixes = cause, fixes

    def __str__(self) -> str:
        alternatives = [f"Or {fix[0].lower()}{fix[1:]}" for fix in self.fixes[1:]]
        return " ".join([self.cause, *self.fixes[:1], *alternatives])


class NoDataError(InputError):
    """A frame holds too little to analyse. In a stack, that frame alone is left missing."""


def check_option(name: str, value: object, valid: Collection[str]) -> None:
    """Refuse a value that is not one of `valid`."""
    if value not in tuple(valid):
        raise InputError(f"`{name}=` must be one of {', '.join(valid)}; got {value!r}.")


def shape_text(shape: tuple[int, ...]) -> str:
    """A shape as people write it: 1024 x 256."""
    return " x ".join(map(str, shape))


@contextmanager
def offering(flags: Collection[str]) -> Iterator[None]:
    """The span of a command that has only these flags."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def as_flags(message: str) -> str:
    """A message's `usable_advice`, with its options written as the command line takes them.

    Where an option that the running command lacks cannot be left out, it is a plain word.
    """
    return OPTION.sub(_as_flag, usable_advice(message))


def usable_advice(message: str) -> str:
    """A message without advice that rests on an option which is not on offer.

    That is a later sentence, or an alternative after ", or".
    """
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z`])", message)
    usable = filter(_can_be_followed, map(_usable_alternatives, advice))
    return " ".join([cause, *usable])


def _usable_alternatives(sentence: str) -> str:
    alternatives = sentence.removesuffix(".").split(", or ")
    usable = list(filter(_can_be_followed, alternatives))
    if usable == alternatives or not usable:
        return sentence
    text = ", or ".join(usable) + "." * sentence.endswith(".")
    return text if usable[0] == alternatives[0] else text[0].upper() + text[1:]


def _can_be_followed(advice: str) -> bool:
    options = list(OPTION.finditer(advice))
    return not options or any(map(_flag_of, options))


def _flag_of(option: re.Match[str]) -> str | None:
    """None if the running command lacks it."""
    flag = ("--no-" if option[2] == "False" else "--") + option[1].replace("_", "-")
    offered = _flags.get()
    return flag if offered is None or flag in offered else None


def _as_flag(option: re.Match[str]) -> str:
    name = _flag_of(option) or option[1].replace("_", " ")
    return name if option[2] in ("", "True", "False") else f"{name} {option[2]}"
