"""File paths as users write them, and the record of the files that a run reads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from specklestat.core.arrays import PathLike


def expand_home(path: PathLike) -> Path:
    """Replace a leading ~ by the home folder.

    `Path.expanduser` would fail on a name such as ~scan.npy.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


_inputs: ContextVar[set[Path]] = ContextVar("inputs")


@contextmanager
def record_inputs() -> Iterator[None]:
    """Record the files that are read inside this block, so that no result replaces them."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def record_input(path: Path) -> None:
    """Record that the present run, if there is one, reads this file."""
    list_recorded_inputs().add(path)


def list_recorded_inputs() -> set[Path]:
    """Return the files that the present run has read so far."""
    return _inputs.get(set())
