"""The work on one scan of a study, which runs on a worker."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from specklestat.core.arrays import Array, Row
from specklestat.core.errors import InputError
from specklestat.engine.analysis import Fields
from specklestat.engine.frame import Frame
from specklestat.engine.frames import CELL, Frames
from specklestat.engine.ownership import digest
from specklestat.io.dispatch import files_of
from specklestat.io.failures import reading_errors
from specklestat.io.manifest import Entry
from specklestat.io.masks import split_name
from specklestat.io.masks.boxes import box_in
from specklestat.io.reading import read
from specklestat.lesions.parenchyma import NAMED_REGIONS, Roi
from specklestat.maps.models import map_analysis
from specklestat.maps.regions.table import region_rows, region_table
from specklestat.report import methods
from specklestat.report.facts import hides_probe, unknowns
from specklestat.report.sequences import jpeg
from specklestat.report.style import styled
from specklestat.scan.acquisition import Acquisition, Origin, is_picture
from specklestat.scan.labels import mask_at
from specklestat.signal.clipping import first_clipped_share
from specklestat.spectra.spectral import spectral_analysis
from specklestat.spectra.table import SpectralColumns
from specklestat.study import store
from specklestat.study.records import JUDGED, ScanFacts, ScanRecord, guesses
from specklestat.study.reference import Reference, depth_profile
from specklestat.study.settings import StudySettings

SCANS = "scans"
_THUMBNAIL = 112  # pixels a side
_THUMBNAIL_DECADES = 3  # of amplitude, from black to white
_PURPLE_TINT, _GREEN = (70, 30, 100), (25, 230, 90)
_ON_PICTURES = ("locate", "despeckle")
_NO_STATISTICS = "A B-mode picture has no speckle statistics. Its masses are in candidates.csv."


@dataclass
class _Extras:
    """What a study takes from each frame and its maps, beyond the region statistics."""

    record: ScanRecord  # it gets what the report shows of the first usable frame
    roi: Roi
    spectral: SpectralColumns
    columns: dict[tuple[int, int | str], Row] = field(default_factory=dict)  # by frame and region

    def add(self, frame: Frame, fields: Fields) -> None:
        envelope, labels = frame.envelope, self.roi.labels
        regions = None if labels is None else mask_at(labels, frame.position)
        cell = dict(zip(CELL, envelope.cell.size, strict=True))
        for name, row in self.spectral.of_regions(frame, labels).items():
            self.columns[frame.number, self.roi.name_of(name)] = cell | row
        if self.record.thumbnail is None:
            self.record.thumbnail = _thumbnail(frame.amplitude, envelope.no_echo, regions)
            if self.spectral.phantom and "m" in fields:
                self.record.m_by_depth = depth_profile(fields["m"]).tolist()

    def of(self, row: Row) -> Row:
        """The columns for a row of region statistics. A volume's has the means over its slices."""
        if pd.notna(row["frame"]):
            return self.columns.get((row["frame"], row["region"]), {})
        slices = [each for (_, region), each in self.columns.items() if region == row["region"]]
        return pd.DataFrame(slices).mean(numeric_only=True).to_dict()


@dataclass(frozen=True)
class Job:
    """One row of a manifest, with all that a worker needs."""

    entry: Entry
    settings: StudySettings
    output: Path
    reference: Reference | None

    def __call__(self) -> ScanRecord:
        """The scan's record: recalled, computed, or holding the reason why it has none.

        A failure to write is no fault of the scan's, and stops the run.
        """
        try:
            key = self._key()
            if stored := store.recall(self.output, key):
                record = ScanRecord(**stored)
                if record.folder is None or (self.output / record.folder).is_dir():
                    return replace(record, recalled=True)
            return ScanRecord(**store.keep(self.output, key, vars(self._computed(key))))
        except InputError as error:
            return ScanRecord(error=str(error))
        except OSError:
            raise
        except Exception as error:  # one odd scan must not end a night's run
            return ScanRecord(error=f"Unexpected {type(error).__name__}: {error}")

    @property
    def _roi(self) -> Path | str | None:
        """The row's mask; or as text, a box or the name of a region to find."""
        cell = self.entry.get("roi")
        if cell and (cell.lower() in NAMED_REGIONS or box_in(cell)):
            return cell.lower()
        return self.entry.path("roi") or self.settings.roi

    def _key(self) -> str:
        """A digest of all that the record depends on."""
        settings, file = self.settings, self.entry.required_path("file")
        mask, region = split_name(self._roi) if isinstance(self._roi, Path) else (None, self._roi)
        described = settings.of_each_scan | {
            "hints": settings.hints | self.entry.hints,
            "region": region,
            "name": file.name if settings.analyses else None,  # their reports carry it
            "phantom": self.reference and self.reference.fingerprint,
            "files": [_contents(path) for path in (file, mask, settings.classifier) if path],
        }
        return store.key_of(described)

    def _computed(self, key: str) -> ScanRecord:
        settings = self.settings
        scan = read(self.entry.required_path("file"), **settings.hints | self.entry.hints)
        facts = _facts(scan)
        if settings.strict and (guessed := guesses(facts)):
            raise InputError(
                f"`strict=True` forbids guessing its {', '.join(guessed)}. State them in the "
                "manifest."
            )
        frames, named = settings.frames(scan), self._roi
        if only_picture := is_picture(frames.recipe.acquisition):
            analyses = [name for name in settings.analyses if name in _ON_PICTURES]
            settings = replace(settings, analyses=analyses)
            named = None if named in NAMED_REGIONS else named
        roi = Roi.read(named, scan, **settings.preparation)
        if self.reference:
            self.reference.require_like(frames)
        record = ScanRecord(key, facts=facts, unknowns=unknowns(scan))
        record.acquisition = methods.data_text(frames.recipe.acquisition)
        record.steps = methods.of_detection(frames.recipe.acquisition, frames.facts)
        record.steps.append(_region_method(named))
        spectral = SpectralColumns(None, None) if only_picture else self._spectral(frames)
        extras, regions, notes = _Extras(record, roi, spectral), None, Row()
        if settings.analyses:
            from specklestat.study.analyses import run_analyses, stored_tables

            record.folder = f"{SCANS}/{key[:12]}"
            folder = self.output / record.folder
            with styled(settings.figures):  # a worker has none of the command's context
                tables = run_analyses(frames, roi, settings, folder, extras.add, spectral)
            record.tables, regions = stored_tables(tables), tables.get("map")
            if settings.organ:
                notes["frames_without_liver"] = tables["locate"].attrs["without_liver"]
        if only_picture:
            return replace(record, rows=[{"reason": _NO_STATISTICS} | notes])
        if regions is None:
            regions = roi.completed(self._regions(frames, roi.labels, extras))
        record.rows = [row | notes | extras.of(row) for row in regions.to_dict("records")]
        return record

    def _spectral(self, frames: Frames) -> SpectralColumns:
        reference, analysis = self.reference, None
        if self.settings.wants_spectra:
            spectra = reference.spectra if reference else None
            analysis = spectral_analysis(frames, spectra, self.settings.spectral)
        speckle = reference.speckle if reference else None
        return SpectralColumns(analysis, speckle, self.settings.percentiles)

    def _regions(self, frames: Frames, labels: Array | None, extras: _Extras) -> pd.DataFrame:
        """The table that the analysis "map" would give, without its files."""

        def measure(frame: Frame, fields: Fields) -> list[Row]:
            extras.add(frame, fields)
            return region_rows(frame, labels, fields, analysis, self.settings.percentiles)

        analysis = map_analysis(**self.settings.mapping)
        rows = (each.then(measure) for each in frames.outcomes(analysis))
        return region_table(frames, labels, rows, volume=analysis.pools_slices)


def _contents(path: Path) -> list[str]:
    """A file's ending, which chooses its reader, and the digests of all that belongs to it."""
    with reading_errors(path):
        if not path.exists():
            raise InputError("there is no such file.")
        return [path.suffix.lower(), *map(digest, files_of(path))]


def _region_method(roi: Path | str | None) -> str:
    if not isinstance(roi, str):
        return "Regions were supplied as masks." if roi else "The region was the whole frame."
    if roi in NAMED_REGIONS:
        return f"The region, found by a network, was {NAMED_REGIONS[roi]}."
    return "Regions were boxes that were given in millimetres."


def _facts(scan: xr.DataArray) -> ScanFacts:
    known = Acquisition.of(scan)
    facts: dict[str, object] = {"format": known.format}
    geometry = "picture" if hides_probe(known) else known.geometry
    values = known.kind, ", ".join(known.axes), known.sampling_rate, geometry
    for name, value in zip(JUDGED, values, strict=True):
        unsure = known.origin(name) in (Origin.GUESSED, Origin.ASSUMED)
        source = "unknown" if value is None else "guessed" if unsure else "stated"
        facts |= {name: value, f"{name}_source": source}
    facts |= {"simulated": True} if known.simulated else {}
    facts["clipped_fraction"] = first_clipped_share(scan)
    return cast(ScanFacts, facts | {"scan_samples": scan.shape[-2], "scan_lines": scan.shape[-1]})


def _thumbnail(amplitude: Array, no_echo: Array | None, regions: Array | None) -> str:
    """A small B-mode in samples and lines: purple where there is no echo, regions in green."""
    picks = np.ix_(*(np.linspace(0, n - 1, _THUMBNAIL).astype(int) for n in amplitude.shape))
    small = np.nan_to_num(amplitude[picks])
    white = np.quantile(small, 0.999) or 1
    decades = np.log10(np.clip(small / white, 10**-_THUMBNAIL_DECADES, 1))
    grey = 255 * np.maximum(1 + decades / _THUMBNAIL_DECADES, 0)
    picture = np.repeat(grey[..., None], 3, axis=2)
    if no_echo is not None:
        picture[no_echo[picks]] = picture[no_echo[picks]] / 2 + _PURPLE_TINT
    if regions is not None:
        marks = np.pad(regions[picks], 1)
        edges = (marks[:-2, 1:-1] != marks[2:, 1:-1]) | (marks[1:-1, :-2] != marks[1:-1, 2:])
        picture[edges] = _GREEN
    return jpeg(picture)
