"""Safe writing to an output folder, which gets either all of a run's files or none.

A ledger in the folder holds a digest of each file that specklestat wrote there. Only such a file is
ever replaced, and only if nobody has edited it and the present run does not read it.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from specklestat.core.errors import InputError
from specklestat.core.paths import list_recorded_inputs
from specklestat.io.dispatch import list_scan_files

REPORT = "report.html"
# These come with every report. The names of its figures are not known until it is made.
FIGURES, METHODS, BIBLIOGRAPHY = "figures", "methods.txt", "methods.bib"
SCRATCH = ".partial-specklestat"
LEDGER = ".specklestat.json"
_LEDGER_VERSION = 2  # Version 1 lacks "study", and its digests are SHA-256.
_SHA256_DIGITS = 64
_LOCK = ".specklestat.lock"
_CHOOSE_ANOTHER = "Choose another `output=`."


@dataclass(frozen=True)
class StudyIdentity:
    """The inputs that identify a study, so that it can resume without `overwrite`."""

    scans: list[str]  # The real paths of its scans.
    manifest: str  # The real path of its manifest. It is empty if the scans were listed otherwise.

    def continues(self, earlier: "StudyIdentity") -> bool:
        """Whether this is the earlier study, perhaps with rows added or removed."""
        if self.manifest != earlier.manifest or set(self.scans).isdisjoint(earlier.scans):
            return False
        # A file that does not exist, such as a misspelt one, counts for neither study.
        before, now = (set(filter(os.path.isfile, each.scans)) for each in (earlier, self))
        return before <= now or (now <= before and bool(self.manifest))


class Ledger:
    """The record of what specklestat wrote in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digests: dict[str, list[str]] = {}
        self.study: StudyIdentity | None = None  # The study that wrote the report, if one did.
        self._computed: dict[object, str] = {}
        # Without a readable ledger, no file counts as written by specklestat.
        with suppress(OSError, ValueError, KeyError):
            stored = json.loads((folder / LEDGER).read_bytes())
            self.digests = stored["files"]
            self.study = StudyIdentity(**stored["study"]) if stored.get("study") else None

    def wrote(self, name: str) -> bool:
        """Whether this file is there, and is still as specklestat wrote it."""
        return self._match_digest(name) is not None

    def read_ahead(self, names: Sequence[str]) -> None:
        """Read these files now, so that `wrote` can answer at once unless they change."""
        for name in names:
            with suppress(OSError):  # `wrote` will meet the error again, and report it.
                self._match_digest(name)

    def _match_digest(self, name: str) -> str | None:
        """Return the recorded digest that a file has. An unchanged file is read only once."""
        path = self.folder / name
        if name not in self.digests or not path.is_file():
            return None
        status = path.stat()
        for recorded in self.digests[name]:
            algorithm = hashlib.sha256 if len(recorded) == _SHA256_DIGITS else xxhash.xxh3_128
            state = name, algorithm, status.st_size, status.st_mtime_ns
            if state not in self._computed:
                self._computed[state] = _hash_file(path, algorithm)
            if self._computed[state] == recorded:
                return recorded
        return None

    def require_replaceable(self, names: Sequence[str], *, overwrite: bool) -> None:
        """Refuse to write these files if that would replace any that must stay."""
        folder = self.folder
        taken = [name for name in names if os.path.lexists(folder / name)]
        if inputs := [name for name in taken if _is_input(folder / name)]:
            raise InputError(
                f"The results would replace {folder / inputs[0]}, which this run reads.",
                _CHOOSE_ANOTHER,
            )
        if foreign := [name for name in taken if not self.wrote(name)]:
            raise InputError(
                f"{folder} already holds {', '.join(foreign)}, which specklestat has no record of "
                "writing, or which changed since. Not even `overwrite=True` replaces such a file.",
                "Move it away.",
                _CHOOSE_ANOTHER,
            )
        if taken and not overwrite:
            raise InputError(
                f"{folder} already holds {', '.join(taken)} of another study or command.",
                "Choose another folder.",
                "Replace them with `overwrite=True`.",
            )
        for name in taken:
            _move(folder / name, folder / name)  # On Windows, this fails if the file is open.

    def record(self, files: dict[str, Path], study: StudyIdentity | None, scratch: Path) -> None:
        """Record the files that are about to be moved in, and keep the entries they replace."""
        for name, path in files.items():
            replaced = self._match_digest(name)
            self.digests[name] = [compute_digest(path), *([replaced] if replaced else [])]
        if REPORT in files:
            self.study = study
        stored = {
            "format_version": _LEDGER_VERSION,
            "files": self.digests,
            "study": self.study and vars(self.study),
        }
        (scratch / LEDGER).write_text(json.dumps(stored), encoding="utf-8")
        (scratch / LEDGER).replace(self.folder / LEDGER)


@contextmanager
def output_folder(
    folder: Path,
    names: Sequence[str],
    *,
    overwrite: bool,
    certain: Sequence[str] | None = None,
    study: StudyIdentity | None = None,
) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` if the block ends without an error.

    Parameters
    ----------
    names
        All the files that the run may write. A report brings its methods and figures with it.
    overwrite
        Replace what an earlier run wrote. That run's other files among `names` are removed too,
        so that the results of two runs never mix.
    certain
        The files to check before the work begins. By default these are all `names`, or with
        `overwrite` only those that the run reads. The others are checked when they are written.
    study
        The study that is running. It may replace its own earlier results without `overwrite`.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Give a folder with `output=`.")
    if REPORT in names:
        names = [*names, METHODS, BIBLIOGRAPHY]
    # Another study may run for hours, so a study does not wait for its turn.
    with _lock_scratch(folder, wait=study is None) as scratch:
        ledger = Ledger(folder)
        overwrite = overwrite or bool(study and ledger.study and study.continues(ledger.study))
        if certain is None:
            certain = [name for name in names if not overwrite or _is_input(folder / name)]
        ledger.require_replaceable(certain, overwrite=overwrite)
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        # Earlier results can be gigabytes, so they are checked while the run works.
        checking = Thread(target=ledger.read_ahead, args=[names], daemon=True)
        checking.start()
        yield new
        checking.join()
        if REPORT in names:
            names = [*names, *_list_figures(new, ledger)]
        written = [name for name in names if (new / name).exists()]
        ledger.require_replaceable(written, overwrite=overwrite)
        leaving = [name for name in names if ledger.wrote(name) and not _is_input(folder / name)]
        ledger.require_replaceable(leaving, overwrite=overwrite)
        ledger.record({name: new / name for name in written}, study, scratch)
        _move_all(
            [(folder / name, old / name) for name in leaving]
            + [(new / name, folder / name) for name in written]
        )


def compute_digest(path: Path) -> str:
    """Compute a digest of a file's contents. xxHash is used because results can be gigabytes."""
    return _hash_file(path, xxhash.xxh3_128)


def _hash_file(path: Path, algorithm: Callable[[], Any]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _is_input(path: Path) -> bool:
    """Whether the present run reads this file, under any name, or as a sidecar."""
    if not path.exists():
        return False
    for given in list_recorded_inputs():
        with suppress(OSError, ValueError):  # The input is missing, or is no valid path.
            if any(path.samefile(each) for each in list_scan_files(given)):
                return True
    return False


def _list_figures(new: Path, ledger: Ledger) -> list[str]:
    """List the figures of this report and of the one that it replaces."""
    earlier = {Path(name).name for name in ledger.digests if name.startswith(f"{FIGURES}/")}
    present = {path.name for path in new.glob(f"{FIGURES}/*")}
    return [f"{FIGURES}/{name}" for name in sorted(earlier | present)]


@contextmanager
def _lock_scratch(folder: Path, *, wait: bool) -> Iterator[Path]:
    """Yield an empty folder for one run at a time. A run that fails leaves no new folder behind.

    The folder does not come from `tempfile`, whose folders are private: on Windows, a file that is
    moved out of one keeps those access rights.
    """
    created = [each for each in (folder, *folder.parents) if not each.exists()]
    scratch, lock = folder / SCRATCH, folder / _LOCK
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The system releases the lock when the process ends, however it ends.
        with FileLock(lock, timeout=-1 if wait else 0):
            shutil.rmtree(scratch, ignore_errors=True)  # A killed run may have left one.
            scratch.mkdir()
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}.", "Wait for it.", _CHOOSE_ANOTHER
        ) from None
    finally:
        with suppress(OSError):
            if not (folder / LEDGER).exists() and not scratch.exists():
                lock.unlink(missing_ok=True)
                for each in created:
                    each.rmdir()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            _move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:
        raise InputError(
            f"{source.name} cannot be replaced: it is open in another program, such as Excel, or "
            "is protected. No result was changed.",
            "Close it, and run this again.",
        ) from None
