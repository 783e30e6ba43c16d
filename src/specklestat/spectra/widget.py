"""The spectral maps in the viewer."""

from pathlib import Path

import xarray as xr

from specklestat.core.settings import Given, Option
from specklestat.io.reader import read
from specklestat.scan.acquisition import Acquisition
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.sampling import echo_frames, require_echo
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.spectral import create_analysis
from specklestat.toolkit.widgets.open_scan import (
    MapMethod,
    OpenScan,
    ShowProgress,
    collect_given_facts,
)


def list_map_methods() -> dict[str, MapMethod]:
    """List the one entry that spectra add to the tab "Map"."""
    phantom = Option("The file of a uniform phantom at the same settings.", default="none")
    return {"spectral": MapMethod({"phantom": phantom} | SpectralSettings.options(), _compute)}


def _compute(
    opened: OpenScan, position: int | None, given: Given, progress: ShowProgress
) -> xr.Dataset:
    settings = SpectralSettings.given(**{name: given[name] for name in given if name != "phantom"})
    require_echo(Acquisition.of(opened.scan), "scan")
    phantom = opened.cached(_read_phantom, given["phantom"]) if given.get("phantom") else None
    return opened.analyse(create_analysis(opened.frames, phantom, settings), position, progress)


def _read_phantom(opened: OpenScan, path: str) -> PhantomSpectra:
    """Read a phantom. The options with which the scan was read apply to it too."""
    phantom = read(Path(path).expanduser(), **collect_given_facts(Acquisition.of(opened.scan)))
    return PhantomSpectra.of(echo_frames(phantom, "phantom"))
