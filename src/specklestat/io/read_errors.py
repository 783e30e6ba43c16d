"""What to tell a user whose file could not be read."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from specklestat.core.errors import InputError
from specklestat.core.paths import note_input

_LOCKED = (errno.EAGAIN, errno.EBUSY, errno.ENOLCK)
_OF_DAMAGE = (errno.EINVAL, errno.EOVERFLOW)  # a spoilt offset gives these
_LONGEST_DETAIL = 120  # characters of a library's own message


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message that names it."""
    note_input(path)
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path.name}: {error.cause}", *error.fixes) from None
    except Exception as error:  # parsers raise every type of error on damaged input
        raise InputError(f"Cannot read {path.name}: {_cause(error, path)}") from error


def _cause(error: Exception, path: Path) -> str:
    """A file is called damaged only if neither the system nor a library's limits are to blame."""
    detail = str(error).partition("\n")[0][:_LONGEST_DETAIL]
    if isinstance(error, MemoryError):
        return "there is not enough memory. Close other programs, or save it in parts."
    if isinstance(error, FileNotFoundError):
        return f"there is no file at {error.filename or path}."
    if isinstance(error, PermissionError):
        return "permission denied. If it is open in another program, close it there."
    if isinstance(error, OSError) and (error.errno in _LOCKED or "unable to lock" in str(error)):
        return "it is locked. Close it in the program that is writing it."
    if isinstance(error, OSError) and error.errno and error.errno not in _OF_DAMAGE:
        return f"{os.strerror(error.errno).lower()}."
    if isinstance(error, ImportError):
        return f"a package that it needs is missing ({detail}). Install that."
    if isinstance(error, NotImplementedError):
        return f"it uses a feature that is not supported ({detail}). Export it in another form."
    return (
        f"it is truncated, damaged or not what its name says ({type(error).__name__}: {detail}). "
        "Copy or export it again."
    )
