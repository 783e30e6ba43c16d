"""The work on one scan of a study, which runs on a worker."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import pandas as pd
import xarray as xr

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.engine.folder import compute_digest
from specklestat.engine.frames import add_recognised_facts
from specklestat.engine.roi import list_named_regions
from specklestat.io.dispatch import list_scan_files
from specklestat.io.manifest import Entry
from specklestat.io.masks import split_name
from specklestat.io.masks.polygons import parse_box
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.reader import read
from specklestat.report import methods
from specklestat.report.facts import hides_probe, list_unknowns
from specklestat.report.style import use_style
from specklestat.scan.acquisition import Acquisition, Origin
from specklestat.signal.clipping import measure_clipped_fraction
from specklestat.study.records import (
    GUESSABLE,
    ScanFacts,
    ScanRecord,
    StoredTable,
    compute_key,
    find_guesses,
    recall_record,
    store_record,
)
from specklestat.study.settings import StudySettings
from specklestat.toolkit.study_step import StepResult, StudyScan

SCANS = "scans"


@dataclass(frozen=True)
class Job:
    """One row of a manifest, with all that a worker needs."""

    entry: Entry
    settings: StudySettings  # It holds only the active steps.
    output: Path
    study_key: str  # See `fingerprint_study`.

    def __call__(self) -> ScanRecord:
        """Return the scan's record: recalled, computed, or with the reason why it has no result.

        A failure to write is no fault of the scan, and stops the run.
        """
        try:
            key = self._compute_key()
            record = recall_record(self.output, key)
            if record and (record.folder is None or (self.output / record.folder).is_dir()):
                return replace(record, recalled=True)
            return store_record(self.output, self._analyse(key))
        except InputError as error:
            return ScanRecord(error=str(error))
        except OSError:
            raise
        except Exception as error:  # One unusual scan must not end a run of many hours.
            return ScanRecord(error=f"Unexpected {type(error).__name__}: {error}")

    @property
    def _region(self) -> Path | str | None:
        """The row's mask; or as text, a box or the name of a region to find."""
        cell = self.entry.get("roi")
        if cell and (cell.lower() in list_named_regions() or parse_box(cell)):
            return cell.lower()
        return self.entry.path("roi") or self.settings.roi

    def _compute_key(self) -> str:
        """Compute a digest of all that the record depends on."""
        settings, file, region = self.settings, self.entry.required_path("file"), self._region
        mask, region = split_name(region) if isinstance(region, Path) else (None, region)
        further = [path for path in list_step_files(self.entry, settings) if path.exists()]
        described = {
            "study": self.study_key,
            "hints": settings.hints | self.entry.hints,
            "region": region,
            "cells": [self.entry.get(name) for name in settings.step_columns],
            # A scan's own reports carry its name. Without them, a copy of a scan is recognised.
            "name": file.name if settings.analyses else None,
            "files": [_digest_contents(path) for path in (file, mask, *further) if path],
        }
        return compute_key(described)

    def _analyse(self, key: str) -> ScanRecord:
        settings, folder = self.settings, f"{SCANS}/{key[:12]}"
        hints = settings.hints | self.entry.hints
        scan = add_recognised_facts(read(self.entry.required_path("file"), **hints))
        facts = _gather_facts(scan)
        if settings.strict and (guessed := find_guesses(facts)):
            raise InputError(
                f"`strict=True` forbids guessing its {', '.join(guessed)}.",
                "State them in the manifest.",
            )
        known, steps = Acquisition.of(scan), settings.steps
        given = StudyScan(
            scan, self.entry, hints, settings.preparation, self._region, self.output / folder
        )
        record = ScanRecord(key, facts=facts, unknowns=list_unknowns(scan))
        record.acquisition = methods.summarise_data(known)
        bmode_steps = {name: step for name, step in steps.items() if step.READS_BMODE}
        only_bmode = known.kind == "bmode" and not known.dynamic_range and bool(bmode_steps)
        steps = bmode_steps if only_bmode else steps
        order = sorted(steps, key=lambda name: not steps[name].PLACES_REGIONS)
        with use_style(settings.figures):  # A worker has none of the command's context.
            results = {name: steps[name].analyse(given) for name in order}
        if not only_bmode:
            record.steps = methods.describe_detection(known, given.frames.facts)
            record.steps += [] if given.is_placed else [given.describe_region()]
            preparation = {"cell": settings.cell_size, "exclude": settings.exclude}
            record.steps += methods.describe_preparation(preparation)
        record.folder = folder if given.folder.is_dir() else None
        _enter_results(record, {name: results[name] for name in steps})
        return record


def fingerprint_study(settings: StudySettings) -> str:
    """Compute a digest of the settings and files that every scan's results depend on."""
    steps = {}
    for name, step in settings.steps.items():
        stated = {
            option: _digest_contents(value) if isinstance(value, Path) else value
            for option, value in step.stated.items()
        }
        steps[name] = [step.requested, stated, step.fingerprint]
    shared = settings.preparation | {"strict": settings.strict}
    return compute_key([steps, shared, vars(settings.figures) if settings.analyses else None])


def list_step_files(entry: Entry, settings: StudySettings) -> list[Path]:
    """List the files that a row may name in the steps' own columns."""
    columns = [name for step in settings.steps.values() for name in step.FILE_COLUMNS]
    return [split_name(path)[0] for name in columns if (path := entry.path(name))]


def _enter_results(record: ScanRecord, results: Mapping[str, StepResult]) -> None:
    """Put what each step found into the scan's record."""
    every_row: Row = {}
    for name, result in results.items():
        record.rows = _join_rows(record.rows, result.rows)
        every_row |= result.every_row
        record.steps += result.methods
        record.thumbnail = record.thumbnail or result.thumbnail
        if result.details is not None:
            record.details[name] = result.details
        for title, table in result.tables.items():
            rows = table.to_numpy(object).tolist()
            record.tables[title] = StoredTable(columns=list(table), rows=rows)
    record.rows = [row | every_row for row in record.rows or [{}]]


def _join_rows(rows: list[Row], added: list[Row]) -> list[Row]:
    """Add columns to the rows of the same frame and region, and append the other rows.

    The row of a volume has no frame. It gets the means over its region's slices.
    """
    joined = {_identify(row): row for row in rows}
    slices = defaultdict(list)
    for row in added:
        frame, region = key = _identify(row)
        if frame is not None and key not in joined and (None, region) in joined:
            slices[region].append(row)
        elif earlier := joined.get(key):
            reason = earlier.get("reason") or row.get("reason", "")
            joined[key] = earlier | row | {"reason": reason}
        else:
            joined[key] = row
    for region, each in slices.items():
        joined[None, region] |= (
            pd.DataFrame(each).drop(columns=["frame", "region"]).mean(numeric_only=True).to_dict()
        )
    return list(joined.values())


def _identify(row: Row) -> tuple[int | None, object]:
    return None if pd.isna(row.get("frame")) else row["frame"], row.get("region")


def _digest_contents(path: Path) -> list[str]:
    """Return a file's ending, which chooses its reader, and digests of it and its sidecars."""
    with explain_read_errors(path):
        if not path.exists():
            raise InputError("there is no such file.")
        return [path.suffix.lower(), *map(compute_digest, list_scan_files(path))]


def _gather_facts(scan: xr.DataArray) -> ScanFacts:
    """Return the columns that describe the file, with the source of each fact."""
    known = Acquisition.of(scan)
    facts: dict[str, object] = {"format": known.format}
    geometry = "picture" if hides_probe(known) else known.geometry
    values = known.kind, ", ".join(known.axes), known.sampling_rate, geometry
    for name, value in zip(GUESSABLE, values, strict=True):
        unsure = known.origin(name) in (Origin.GUESSED, Origin.ASSUMED)
        source = "unknown" if value is None else "guessed" if unsure else "stated"
        facts |= {name: value, f"{name}_source": source}
    facts |= {"simulated": True} if known.simulated else {}
    facts["clipped_fraction"] = measure_clipped_fraction(scan)
    return cast(ScanFacts, facts | {"scan_samples": scan.shape[-2], "scan_lines": scan.shape[-1]})
