"""Finished results, each written whole under a key of everything that it depends on."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from specklestat.core.arrays import Row
from specklestat.core.version import __version__
from specklestat.io.results import whole_file

FOLDER = ".finished"
FORMAT_VERSION = 5


def key_of(described: object) -> str:
    """A digest of a description and our version."""
    text = json.dumps([__version__, FORMAT_VERSION, described], sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def recall(output: Path, key: str) -> Row | None:
    """The finished record, or None if there is none or it is damaged."""
    try:
        return json.loads((output / FOLDER / f"{key}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def keep(output: Path, key: str, record: Mapping[str, object]) -> Row:
    """Store a record, and return it as it will be recalled."""
    text = json.dumps(record, default=_plain)
    with whole_file(output / FOLDER / f"{key}.json", overwrite=True) as partial:
        partial.write_text(text, encoding="utf-8")
    return json.loads(text)


def _plain(value: object) -> object:
    return np.asarray(value).tolist()
