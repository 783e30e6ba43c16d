"""Opening a file for napari, or for the command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from specklestat.io.reader import read
from specklestat.toolkit.widgets import layers
from specklestat.toolkit.widgets.open_scan import OpenScan
from specklestat.toolkit.widgets.stage import synchronise_axes
from specklestat.viewer import stored_results


def reader(path: str | list[str]) -> Callable[[Any], list[layers.LayerData]] | None:
    """Return the function that opens a file. napari calls this hook for a dropped file."""
    return None if isinstance(path, list) or Path(path).is_dir() else _open_dropped


def _open_dropped(path: str) -> list[layers.LayerData]:
    viewer = napari.current_viewer()
    found = create_file_layers(Path(path), layers.list_open_scans(viewer) if viewer else [])
    if viewer:
        _, options, _ = found[0]
        synchronise_axes(viewer, options["metadata"][layers.OWNER])
    return found


def create_file_layers(path: Path, scans: list[OpenScan], **reading: Any) -> list[layers.LayerData]:
    """Create the layers of a scan, or of a result that may belong to one of these scans."""
    if stored_results.is_result(path):
        return stored_results.create_result_layers(path, scans)
    return layers.create_scan_layers(OpenScan(read(path, **reading), path.expanduser().resolve()))
