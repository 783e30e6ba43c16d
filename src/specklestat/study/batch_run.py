"""A whole study in one call."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from specklestat.core.arrays import PathLike
from specklestat.core.errors import InputError
from specklestat.core.paths import expand_home, record_input, record_inputs
from specklestat.core.settings import Given
from specklestat.engine.folder import REPORT, SCRATCH, StudyIdentity, output_folder
from specklestat.io.manifest import Entry, read_manifest
from specklestat.io.masks import split_name
from specklestat.io.tables import TABLE_ENDINGS, write_table
from specklestat.report.style import use_style
from specklestat.study.design import Design
from specklestat.study.findings import FILES, Findings
from specklestat.study.observations import average_frames
from specklestat.study.overview import list_warnings, summarise_findings
from specklestat.study.records import CACHE_FOLDER, ScanRecord, collect_notes
from specklestat.study.report import build_report
from specklestat.study.results import (
    add_undeclared,
    choose_measures,
    collect_step_tables,
    declare_measures,
    prepend_manifest,
    reject_minority_guesses,
    require_known,
    tabulate_results,
)
from specklestat.study.scans import SCANS, Job, fingerprint_study, list_step_files
from specklestat.study.settings import StudySettings, load_step_classes
from specklestat.study.workers import run_jobs
from specklestat.toolkit.study_step import (
    Measure,
    StudyResults,
    StudyStep,
)


@record_inputs()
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
        `design`, `group_order`, `visit_order`, `roc_direction`, `apply`, `figure_format` and `dpi`.
        `subject`, `lesion`, `group`, `visit`, `operator`, `repeat`, `reference`, `reader_score`,
        `covariates` and `columns` name columns of the manifest. See docs/cohorts.md.

    Returns
    -------
    pandas.DataFrame
        A file that cannot be used has the `status` "error" and a `reason`; the rest go on.
        ``attrs["warnings"]`` lists what the statistics left out or could not do.

    Examples
    --------
    >>> np.save("a.npy", np.random.default_rng(0).rayleigh(size=(256, 128)))
    >>> batch(["a.npy", "missing.npy"], kind="envelope").status.tolist()
    ['ok', 'error']
    """
    study = StudySettings.of(settings, options)
    entries = read_manifest(manifest, study.column_names)
    _require_roi_column(entries)
    study.steps = _choose_steps(study.steps, entries)
    design, declared = Design.of(entries, study), declare_measures(study.steps.values())
    require_known(study.measures, declared)
    for step in study.steps.values():
        step.prepare(entries, _find_shared_hints(entries, study), study.preparation)
    _note_inputs(entries, study)
    study_key, identity = fingerprint_study(study), _identify_study(manifest, entries)
    certain = _list_certain_files(study, design)
    with _open_folder(output, certain, identity, overwrite=overwrite) as (folder, scratch):
        jobs = [Job(entry, study, folder, study_key) for entry in entries]
        records = reject_minority_guesses(_collect_records(jobs, workers, scheduler, progress))
        declared = add_undeclared(declared, records)
        found = _gather(entries, records, design, declared, folder, study)
        declared |= declare_measures(study.steps.values())  # A step now knows what it found.
        written = {
            name: prepend_manifest(entries, table)
            for name, table in ({"results": found.results} | found.tables).items()
        }
        results, findings = written["results"].reset_index(drop=True), None
        files = [f"{name}.csv" for name in written]
        if output is not None:
            findings = _make_statistics(found, records, design, declared, study)
            for name, table in written.items():
                write_table(table, scratch / f"{name}.csv")
            files += findings.write(scratch) if findings else []
            with use_style(study.figures):
                build_report(found, records, findings, study).save(scratch / REPORT)
    results.attrs["notes"] = collect_notes(records)
    results.attrs["unused_columns"] = design.unused
    results.attrs["overview"] = summarise_findings(findings) if findings else []
    results.attrs["warnings"] = list_warnings(findings) if findings else []
    for step in study.steps.values():
        results.attrs["warnings"] += step.list_warnings(found)
    results.attrs["files"] = files
    results.attrs["recalled"] = sum(record.recalled for record in records)
    return results


def _choose_steps(steps: dict[str, StudyStep], entries: Sequence[Entry]) -> dict[str, StudyStep]:
    """Keep the active steps. If none of them reads B-mode, add any that does so by default."""
    active = {name for name, step in steps.items() if step.is_active(entries)}
    if not any(steps[name].READS_BMODE for name in active):
        active |= {name for name, step in steps.items() if step.is_default_for_bmode(entries)}
    return {name: step for name, step in steps.items() if name in active}


def _collect_records(
    jobs: list[Job],
    workers: int | None,
    scheduler: str | None,
    progress: Callable[[int, int], object] | None,
) -> list[ScanRecord]:
    """Run the jobs, and return their records in the order of the jobs."""
    records = {}
    with closing(run_jobs(jobs, workers, scheduler)) as arriving:
        for number, record in arriving:
            records[number] = record
            if progress:
                progress(len(records), len(jobs))
    return [records[number] for number in range(len(jobs))]


def _gather(
    entries: Sequence[Entry],
    records: Sequence[ScanRecord],
    design: Design,
    declared: dict[str, Measure],
    folder: Path,
    study: StudySettings,
) -> StudyResults:
    """Join the scans' records into tables, and let each step complete them."""
    tested = [name for name, measure in declared.items() if measure.tested]
    results = tabulate_results(entries, records, tested)
    details = {
        name: {row: each.details[name] for row, each in enumerate(records) if name in each.details}
        for name in study.steps
    }
    found = StudyResults(
        entries,
        design.labels,
        results,
        collect_step_tables(records),
        details,
        folder,
        design.visits.names,
    )
    for step in study.steps.values():
        step.complete(found)
    return found


def _identify_study(manifest: object, entries: Sequence[Entry]) -> StudyIdentity:
    scans = {os.path.realpath(path) for entry in entries if (path := entry.path("file"))}
    named = os.fspath(manifest) if isinstance(manifest, str | os.PathLike) else ""
    is_table = named.lower().endswith(TABLE_ENDINGS)
    return StudyIdentity(sorted(scans), os.path.realpath(expand_home(named)) if is_table else "")


@contextmanager
def _open_folder(
    output: PathLike | None, certain: Sequence[str], identity: StudyIdentity, *, overwrite: bool
) -> Iterator[tuple[Path, Path]]:
    """Yield the folder that keeps finished scans, and a scratch folder for the study's tables."""
    if output is None:
        with TemporaryDirectory() as temporary:
            yield Path(temporary), Path(temporary)
        return
    folder = expand_home(output).absolute()
    of_steps = dict.fromkeys(
        title for step in load_step_classes().values() for title in step.TABLES
    )
    names = [REPORT, *FILES, *(f"{title}.csv" for title in ("results", *of_steps))]
    with output_folder(
        folder, names, overwrite=overwrite, certain=certain, study=identity
    ) as scratch:
        (folder / CACHE_FOLDER).mkdir(exist_ok=True)
        for left in (folder / CACHE_FOLDER).glob(".partial-*"):  # A killed run left these.
            left.unlink(missing_ok=True)
        for left in list(folder.glob(f"{SCANS}/*/*/{SCRATCH}")):
            shutil.rmtree(left, ignore_errors=True)
        yield folder, scratch


def _require_roi_column(entries: list[Entry]) -> None:
    """Refuse masks under another heading, or whole frames would be measured by mistake."""
    names = entries[0].by_key
    if "roi" in names:
        return
    for name in names:
        if re.match("(mask|roi|segmentation)", name) and any(
            (path := entry.path(name)) and path.suffix[1:].isalpha() for entry in entries
        ):
            raise InputError(
                f"The manifest's column {name} names masks.",
                "Call it roi to use them.",
                f"Give `columns=roi={name}`.",
            )


def _find_shared_hints(entries: list[Entry], study: StudySettings) -> Given:
    """Return the hints that hold for every scan, and so for a file that has no row."""
    shared = set.intersection(*(set(entry.hints.items()) for entry in entries))
    return study.hints | dict(sorted(shared))


def _note_inputs(entries: list[Entry], study: StudySettings) -> None:
    """Record the files that workers will read, so that no result can replace them."""
    named = [entry.path(column) for entry in entries for column in ("file", "roi")]
    named += [path for entry in entries for path in list_step_files(entry, study)]
    for step in study.steps.values():
        named += [value for value in step.stated.values() if isinstance(value, Path)]
    for path in filter(None, named):
        record_input(path)
        record_input(split_name(path)[0])


def _list_certain_files(study: StudySettings, design: Design) -> list[str]:
    """List the files that this study is sure to write."""
    titles = ["results", *(title for step in study.steps.values() for title in step.TABLES)]
    titles += ["subjects"] if design.has("subject") else []
    titles += ["groups"] if design.has("group", "visit") else []
    return ["report.html", *(f"{title}.csv" for title in titles)]


def _make_statistics(
    found: StudyResults,
    records: Sequence[ScanRecord],
    design: Design,
    declared: dict[str, Measure],
    study: StudySettings,
) -> Findings | None:
    results = found.results
    measures = choose_measures(results, declared, study.measures)
    if found.measured.empty:
        return None
    needed = [name for each in study.classifiers for name in each.measures if name in results]
    names = [*(measure.name for measure in measures), *needed]
    scans = average_frames(found.measured, [record.key for record in records], design, names)
    return Findings(scans, design, measures)
