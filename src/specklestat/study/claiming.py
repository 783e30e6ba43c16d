"""Whether a study may write to a folder."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from filelock import FileLock, Timeout

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expanded
from specklestat.engine.folder import SCRATCH, require_free
from specklestat.engine.ownership import digest
from specklestat.io.manifest import Entry
from specklestat.io.tables import TABLE_ENDINGS
from specklestat.report.recording import REPORT
from specklestat.study import store
from specklestat.study.scans import SCANS

_STUDY = "study"  # the key of the `Identity` in the store


@dataclass(frozen=True)
class Identity:
    """What tells one study from another."""

    scans: list[str]
    manifest: str | None = None  # empty if the scans were listed otherwise; 0.1.0 did not say
    report: str | None = None  # its digest, which shows if another command has written there since

    @classmethod
    def of(cls, manifest: object, entries: Sequence[Entry]) -> Self:
        """From what `batch` was given."""
        scans = {os.path.realpath(path) for entry in entries if (path := entry.path("file"))}
        named = os.fspath(manifest) if isinstance(manifest, str | os.PathLike) else ""
        is_table = named.lower().endswith(TABLE_ENDINGS)
        return cls(sorted(scans), os.path.realpath(expanded(named)) if is_table else "")

    def continues(self, folder: Path) -> bool:
        """Whether a folder's tables are of this study, before it grew or its manifest was cut."""
        earlier = Identity(**store.recall(folder, _STUDY) or {"scans": []})
        if earlier.manifest not in (None, self.manifest):
            return False
        report = folder / REPORT
        if earlier.report and report.exists() and digest(report) != earlier.report:
            return False
        if set(self.scans).isdisjoint(earlier.scans):
            return False
        # A file that is not there, such as a misspelt one, counts for neither.
        before, now = (set(filter(os.path.isfile, each.scans)) for each in (earlier, self))
        return before <= now or (now <= before and bool(earlier.manifest))

    def keep(self, folder: Path) -> None:
        """Record that the folder's tables are of this study."""
        store.keep(folder, _STUDY, vars(self) | {"report": digest(folder / REPORT)})


@contextmanager
def claimed(
    output: PathLike | None, names: Sequence[str], study: Identity, *, overwrite: bool
) -> Iterator[Path]:
    """The output folder, for this run alone. The lock goes with the process, however it ends."""
    if output is None:
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    folder = expanded(output).absolute()
    require_free(folder, names, overwrite=True)
    (folder / store.FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / store.FOLDER / "lock", timeout=0):
            taken = [name for name in names if (folder / name).exists()]
            if taken and not overwrite and not study.continues(folder):
                raise InputError(
                    f"{folder} already holds {', '.join(taken)} of another study or command. "
                    "Choose another folder, or replace them with `overwrite=True`."
                )
            _remove_unfinished(folder)
            yield folder
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another `output=`."
        ) from None


def _remove_unfinished(folder: Path) -> None:
    """What a killed run left."""
    for left in (folder / store.FOLDER).glob(".partial-*"):
        left.unlink(missing_ok=True)
    for left in list(folder.glob(f"{SCANS}/*/*/{SCRATCH}")):
        shutil.rmtree(left, ignore_errors=True)
