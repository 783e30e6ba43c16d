"""The further analyses of one scan, each into a folder of its own."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from specklestat.cohort.settings import ANALYSES, Settings
from specklestat.compiled import Array
from specklestat.io.folder import output_folder
from specklestat.maps.fit_quality import BINS
from specklestat.signal.analysis import Envelopes
from specklestat.signal.ivus import as_ivus
from specklestat.tissue.plaque_model import PlaqueModel
from specklestat.tissue.vessel import vessel_analysis
from specklestat.workflows import filtering, fitting, locating, mapping, vessels
from specklestat.workflows.recording import Recording, silent

_FILES = {
    "map": mapping.FILES,
    "locate": locating.FILES,
    "fit": fitting.FILES,
    "ivus": vessels.MAP_FILES,
    "despeckle": filtering.FILES,
}


def run_analyses(
    scan: xr.DataArray, frames: Envelopes, labels: Array | None, settings: Settings, folder: Path
) -> dict[str, Any]:
    """Write what each analysis's own command would, and return the rows of their tables."""
    tables = {}
    for name in settings.analyses:
        with output_folder(folder / name, _FILES[name], overwrite=True) as scratch:
            table = _run(name, Recording(scan, frames, scratch), labels, settings)
        if title := ANALYSES[name]:
            tables[title] = {
                "columns": list(table.columns),
                "rows": table.to_numpy(object).tolist(),
            }
    return tables


def _run(name: str, recording: Recording, labels: Array | None, settings: Settings) -> pd.DataFrame:
    scan, folder = recording.scan, recording.folder
    if name == "map":
        return mapping.map_recording(recording, settings.map_analysis(), labels)
    if name == "locate":
        return locating.locate_recording(recording, search=labels)
    if name == "fit":
        ranking = fitting.fit_scan(scan, recording.frames, labels, folder, "11x11", BINS)
        return ranking.table.assign(speckle_class=ranking.speckle_class)
    if name == "despeckle":
        return filtering.despeckle_scan(scan, folder, silent, labels, method=settings.filter)
    scan = as_ivus(scan)
    frames, analysis = vessel_analysis(
        scan, settings.classifier and PlaqueModel.load(settings.classifier)
    )
    return vessels.map_vessel(Recording(scan, frames, folder), analysis)
