"""A whole study in one call."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.inputs import note_input, noting_inputs
from specklestat.core.settings import Given
from specklestat.engine.folder import output_folder
from specklestat.io.manifest import Entry, read_manifest
from specklestat.io.masks import split_name
from specklestat.io.reading import read
from specklestat.io.tables import write_table
from specklestat.report.document import Report
from specklestat.report.style import styled
from specklestat.study import tables
from specklestat.study.claiming import Identity, claimed
from specklestat.study.design import Design
from specklestat.study.findings import TABLES, Findings
from specklestat.study.measures import measures_of
from specklestat.study.records import ScanRecord, notes_on
from specklestat.study.reference import Reference
from specklestat.study.scans import Job
from specklestat.study.settings import ANALYSES, StudySettings
from specklestat.study.subjects import by_scan
from specklestat.study.summary import summarise
from specklestat.study.wording import overview
from specklestat.study.workers import finished

FILES = (
    "report.html",
    *(f"{name}.csv" for name in ("results", *TABLES, *filter(None, ANALYSES.values()))),
)


@noting_inputs()
def batch(
    manifest: PathLike | Sequence[PathLike] | pd.DataFrame,
    output: PathLike | None = None,
    *,
    settings: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], object] | None = None,
    **options: object,
) -> pd.DataFrame:
    """Analyse many scans, and return one row for each file, frame and region.

    Parameters
    ----------
    manifest : path, pattern, list of paths or pandas.DataFrame
        A table has a column `file`, and perhaps `roi` and hints such as `fs`. Its other columns
        pass through as text. A folder stands for the scans in it.
    output : path, optional
        For results.csv, the statistics and report.html. Finished scans are kept there, and a later
        run redoes only those whose file, mask or settings changed.
    settings : path, optional
        A TOML file of `options`, which those given here override.
    workers : int, optional
        Processes on this machine; by default as many as pay off.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same files.
    overwrite : bool
        Replace another study's results in `output`. The user's own files are never replaced.
    **options
        Those of `read`, of the maps and of `spectral`, and `analyses`, `percentiles`, `roi`,
        `organ`, `band`, `cell`, `exclude`, `strict`, `filter`, `classifier`, `phantom`, `measures`,
        `design`, `figure_format` and `dpi`. `subject`, `group`, `visit`, `operator`, `repeat` and
        `reference` name columns. See docs/cohorts.md.

    Returns
    -------
    pandas.DataFrame
        A file that cannot be used has the `status` "error" and a `reason`; the rest go on.

    Examples
    --------
    >>> np.save("a.npy", np.random.default_rng(0).rayleigh(size=(256, 128)))
    >>> batch(["a.npy", "missing.npy"], kind="envelope").status.tolist()
    ['ok', 'error']
    """
    study, entries = StudySettings.of(settings, options), read_manifest(manifest)
    _require_roi_column(entries)
    design = Design.of(entries, study)
    reference = None
    if study.phantom:
        phantom = read(study.phantom, **_shared_hints(entries, study))
        reference = Reference.of(study.frames(phantom), study.spectral)
    _note_inputs(entries, study)
    identity, names = Identity.of(manifest, entries), _files_to_write(study, design)
    with claimed(output, names, identity, overwrite=overwrite) as folder:
        jobs = [Job(entry, study, folder, reference) for entry in entries]
        records = tables.with_disagreements(_records(jobs, workers, scheduler, progress))
        measured = tables.results_table(entries, records)
        results = tables.with_manifest(entries, measured).reset_index(drop=True)
        written, findings = {"results": results}, None
        if output is not None:
            findings = _findings(measured, records, design, study)
            written |= findings.tables if findings else {}
            written |= tables.further_tables(entries, records)
            with styled(study.figures):
                _write(folder, written, summarise(measured, records, findings, study, reference))
            identity.keep(folder)
    results.attrs["notes"] = notes_on(records)
    results.attrs["unused_columns"] = design.unused
    results.attrs["overview"] = overview(findings) if findings else []
    results.attrs["unexplained_columns"] = design.unexplained
    results.attrs["tables"] = list(written)
    results.attrs["recalled"] = sum(record.recalled for record in records)
    return results


def _records(
    jobs: list[Job],
    workers: int | None,
    scheduler: str | None,
    progress: Callable[[int, int], object] | None,
) -> list[ScanRecord]:
    """In the order of the jobs, whichever ends first."""
    records = {}
    with closing(finished(jobs, workers, scheduler)) as arriving:
        for number, record in arriving:
            records[number] = record
            if progress:
                progress(len(records), len(jobs))
    return [records[number] for number in range(len(jobs))]


def _write(folder: Path, written: dict[str, pd.DataFrame], report: Report) -> None:
    with output_folder(folder, FILES, overwrite=True) as scratch:
        for name, table in written.items():
            write_table(table, scratch / f"{name}.csv")
        report.save(scratch / "report.html")


def _require_roi_column(entries: list[Entry]) -> None:
    """Masks under another heading would be passed over, and whole frames measured."""
    names = entries[0].by_key
    if "roi" in names:
        return
    for name in names:
        if re.match("(mask|roi|segmentation)", name) and any(
            (path := entry.path(name)) and path.suffix[1:].isalpha() for entry in entries
        ):
            raise InputError(f"The manifest's column {name} names masks. Call it roi to use them.")


def _shared_hints(entries: list[Entry], study: StudySettings) -> Given:
    """The hints that hold for every scan, and so for the phantom, which has no row."""
    shared = set.intersection(*(set(entry.hints.items()) for entry in entries))
    return study.hints | dict(sorted(shared)) | {"frames": None}


def _note_inputs(entries: list[Entry], study: StudySettings) -> None:
    """The files that workers will read."""
    named = [entry.path(column) for entry in entries for column in ("file", "roi")]
    table = study.spectral.reference_table
    named += [study.classifier, table if isinstance(table, Path) else None]
    for path in filter(None, named):
        note_input(path)
        note_input(split_name(path)[0])


def _files_to_write(study: StudySettings, design: Design) -> list[str]:
    """Those of `FILES` that this study is sure to have."""
    titles = ["results", *filter(None, (ANALYSES[name] for name in study.analyses))]
    titles += ["subjects"] if design.has("subject") else []
    titles += ["groups"] if design.has("group", "visit") else []
    return ["report.html", *(f"{title}.csv" for title in titles)]


def _findings(
    results: pd.DataFrame, records: Sequence[ScanRecord], design: Design, study: StudySettings
) -> Findings | None:
    if not (results["status"] == tables.OK).any():
        return None
    measures = measures_of(results, study)
    scans = by_scan(results, records, design, [measure.name for measure in measures])
    return Findings(scans, design, measures)
