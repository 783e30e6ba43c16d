"""The further analyses of one scan, each into a folder of its own."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from specklestat.core.arrays import Array
from specklestat.despeckling import report as despeckling
from specklestat.despeckling.filters import Despeckling, despeckling_frames
from specklestat.engine.analysis import Fields
from specklestat.engine.folder import output_folder
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.ivus import report as pullbacks
from specklestat.ivus.contouring import outlined
from specklestat.ivus.model import PlaqueModel
from specklestat.ivus.pullback import Pullback
from specklestat.ivus.vessel import vessel_maps
from specklestat.lesions import report as locating
from specklestat.lesions.parenchyma import Roi
from specklestat.maps import fit_report as fitting
from specklestat.maps import report as mapping
from specklestat.maps.fit_quality import FitQuality
from specklestat.maps.models import map_analysis
from specklestat.report.recording import Recording
from specklestat.spectra import report as spectra
from specklestat.spectra.table import SpectralColumns
from specklestat.study.records import StoredTable
from specklestat.study.settings import ANALYSES, StudySettings

_FILES = {
    "map": mapping.FILES,
    "spectral": spectra.FILES,
    "locate": locating.FILES,
    "fit": fitting.FILES,
    "ivus": pullbacks.MAP_FILES,
    "despeckle": despeckling.FILES,
}


def run_analyses(
    frames: Frames,
    roi: Roi,
    settings: StudySettings,
    folder: Path,
    watch_map: Callable[[Frame, Fields], None],
    spectral: SpectralColumns,
) -> dict[str, pd.DataFrame]:
    """Write what each analysis's own command would, and return their tables."""
    tables = {}
    for name in settings.analyses:
        with output_folder(folder / name, _FILES[name], overwrite=True) as scratch:
            watch = watch_map if name == "map" else None
            recording = Recording(frames, scratch, watch=watch, roi=roi)
            if name == "spectral":
                tables[name] = spectra.spectral_recording(recording, spectral, roi.labels)
            else:
                tables[name] = _run(name, recording, roi.labels, settings)
    return tables


def stored_tables(tables: dict[str, pd.DataFrame]) -> dict[str, StoredTable]:
    """Those that the study gathers into tables of its own, by their titles."""
    return {
        title: StoredTable(columns=list(table), rows=table.to_numpy(object).tolist())
        for name, table in tables.items()
        if (title := ANALYSES[name])
    }


def _run(
    name: str, recording: Recording, labels: Array | None, settings: StudySettings
) -> pd.DataFrame:
    if name == "map":
        maps = map_analysis(**settings.mapping)
        return mapping.map_recording(recording, maps, labels, percentiles=settings.percentiles)
    if name == "locate":
        if recording.roi.name:  # the parenchyma leaves masses out, so it is no place to search
            recording.roi = Roi()
            return locating.locate_recording(recording, {"organ": "liver"})
        return locating.locate_recording(recording, {"organ": settings.organ}, labels)
    if name == "fit":
        ranking = fitting.fit_scan(recording, labels, FitQuality())
        return ranking.table.assign(speckle_class=ranking.speckle_class)
    if name == "despeckle":
        recording.frames = despeckling_frames(recording.scan, band=settings.band)
        return despeckling.despeckle_recording(
            recording, Despeckling(method=settings.filter), labels
        )
    pullback = Pullback.of(recording.scan, settings.band)
    recording.frames = pullback.frames
    model = PlaqueModel.load(settings.classifier) if settings.classifier else None
    analysis = vessel_maps(pullback, outlined(pullback), model)
    return pullbacks.analyse_pullback(recording, pullback, analysis).frames
