"""Turning any failure to read a file into a message with its cause and its fix."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from specklestat.core.errors import InputError
from specklestat.core.paths import record_input

_LOCKED = (errno.EAGAIN, errno.EBUSY, errno.ENOLCK)
_CORRUPT_OFFSET = (errno.EINVAL, errno.EOVERFLOW)  # A corrupt offset causes these errors.
_LONGEST_DETAIL = 120  # A library's own message is cut to this many characters.


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message that names it."""
    record_input(path)
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path.name}: {error.cause}", *error.fixes) from None
    except Exception as error:  # Parsers raise every type of error on corrupt input.
        cause, *fixes = _explain(error, path)
        raise InputError(f"Cannot read {path.name}: {cause}", *fixes) from error


def _explain(error: Exception, path: Path) -> tuple[str, ...]:
    """Return a cause and its fixes.

    A file is called damaged only if nothing else explains the error.
    """
    detail = str(error).partition("\n")[0][:_LONGEST_DETAIL]
    if isinstance(error, MemoryError):
        return "there is not enough memory.", "Close other programs.", "Save it in parts."
    if isinstance(error, FileNotFoundError):
        return (f"there is no file at {error.filename or path}.",)
    if isinstance(error, PermissionError):
        return "permission denied.", "If it is open in another program, close it there."
    if isinstance(error, OSError) and (error.errno in _LOCKED or "unable to lock" in str(error)):
        return "it is locked.", "Close it in the program that is writing it."
    if isinstance(error, OSError) and error.errno and error.errno not in _CORRUPT_OFFSET:
        return (f"{os.strerror(error.errno).lower()}.",)
    if isinstance(error, ImportError):
        return f"a package that it needs is missing ({detail}).", "Install that package."
    if isinstance(error, NotImplementedError):
        return f"it uses a feature that is not supported ({detail}).", "Export it in another form."
    return (
        f"it is truncated, damaged or not what its name says ({type(error).__name__}: {detail}).",
        "Copy or export it again.",
    )
