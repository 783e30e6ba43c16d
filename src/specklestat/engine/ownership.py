"""Which files in an output folder are ours to replace."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from specklestat.core.inputs import noted_inputs
from specklestat.io.dispatch import files_of

LEDGER = ".specklestat.json"
_FORMAT_VERSION = 1
_FIRST_RELEASE = b"Made with specklestat 0.1.0"  # in the footer of its reports


class Ledger:
    """The digests of the files that we wrote in a folder. One that was edited is the user's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digests: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, KeyError):  # then nothing is ours
            self.digests = json.loads((folder / LEDGER).read_bytes())["files"]

    def wrote(self, name: str) -> bool:
        """Whether this file is there, and still as we wrote it."""
        path = self.folder / name
        return name in self.digests and path.is_file() and digest(path) in self.digests[name]

    def add(self, files: dict[str, Path], scratch: Path) -> None:
        """Enter files that are about to move in. Those that they replace stay ours meanwhile."""
        for name, path in files.items():
            replaced = [digest(self.folder / name)] if self.wrote(name) else []
            self.digests[name] = [digest(path), *replaced]
        text = json.dumps({"format_version": _FORMAT_VERSION, "files": self.digests})
        (scratch / LEDGER).write_text(text, encoding="utf-8")
        (scratch / LEDGER).replace(self.folder / LEDGER)


def digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_of_first_release(folder: Path) -> bool:
    """Whether a folder holds results of release 0.1.0, which kept no ledger."""
    report = folder / "report.html"
    return report.is_file() and _FIRST_RELEASE in report.read_bytes()


def is_input(path: Path) -> bool:
    """Whether the present run reads this file, under any name, or as a sidecar."""
    if not path.exists():
        return False
    for given in noted_inputs():
        with suppress(OSError, ValueError):  # an input that is missing, or that no file could be
            if any(path.samefile(each) for each in files_of(given)):
                return True
    return False
