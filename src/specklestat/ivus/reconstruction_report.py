"""The folder of results of the reconstruction chain."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import xarray as xr

from specklestat.core.errors import InputError
from specklestat.core.settings import setting
from specklestat.engine.analysis import Analysis, Fields, Output, Scale
from specklestat.engine.folder import REPORT
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.ivus import chain
from specklestat.ivus.pullback import Pullback
from specklestat.report import facts, methods
from specklestat.report.panels import Panels
from specklestat.report.recording import Progress, Recording

RECONSTRUCTION_FILES = ("polar.nc", "reconstruction.png", REPORT)
_GREY = Scale("grey level", 0, 1, "gray")


@dataclass(kw_only=True)
class Reconstruction(Analysis):
    """The settings of the chain. It runs on the reconstructed envelope, and adds its B-mode."""

    NAME = "ivus"
    OUTPUTS: ClassVar = {
        "envelope": Output("polar envelope", is_scan=True),
        "bmode": Output("developed grey level"),
    }
    tgc: str | None = setting(
        None, "Time gain: chapter (dims the ring-down; for RF), attenuation or none.", "MODE"
    )
    band: str | None = setting(None, "The band-pass; 20-60MHz for a 40 MHz catheter.", "LOW-HIGH")

    def run(self, frame: Frame) -> Fields:
        return {
            "envelope": frame.values,
            "bmode": chain.develop(chain.log_compress(frame.values)).values,
        }


class _Unwrapping(Analysis):
    NAME = "ivus"
    OUTPUTS: ClassVar = {"bmode": Output("grey level from 0 to 1", is_scan=True)}

    def run(self, frame: Frame) -> Fields:
        return {"bmode": frame.values}


def reconstruct(scan: xr.DataArray, folder: Path, progress: Progress, how: Reconstruction) -> None:
    """Write the polar envelope and its developed B-mode. A B-mode scan is only unwrapped."""
    if not (pullback := Pullback.of(scan)).is_raw:
        return _unwrap(pullback, folder, progress, how)
    envelope = chain.reconstruct(scan, tgc=how.tgc, band=how.band)
    recording = Recording(Frames.of(envelope, downsampled=True, exclude=False), folder, progress)
    for _ in recording.stream(how, "polar.nc"):
        pass
    panels = Panels(recording.frames.geometry, 3, polar=True)
    panels.bmode("Polar envelope", recording.shown.values)
    for polar, title in ((True, "Compressed and developed"), (False, "Cartesian")):
        panels.use_polar(polar)
        panels.map(title, recording.result["bmode"].values, _GREY)
    report = facts.start_report("IVUS reconstruction", scan)
    caption = "The first frame. The catheter's ring-down is left out."
    report.figure(panels.figure, caption, folder / "reconstruction.png")
    facts.end_report(report, facts.list_settings(recording.result), scan)
    report.methods(*methods.describe_result(scan, recording.result))
    report.save(folder / REPORT)


def _unwrap(pullback: Pullback, folder: Path, progress: Progress, how: Reconstruction) -> None:
    if how.tgc or how.band:
        raise InputError(
            "Time gain and the band-pass apply to RF, but this scan is B-mode.",
            "Leave out `tgc=` and `band=`.",
        )
    recording = Recording(Frames.of(pullback.as_polar(), accept_images=True), folder, progress)
    for _ in recording.stream(_Unwrapping(), "polar.nc"):
        pass
    panels = Panels(recording.frames.geometry, 2, polar=True)
    for polar, title in ((True, "Unwrapped"), (False, "Cartesian")):
        panels.use_polar(polar)
        panels.map(title, recording.shown.values, _GREY)
    report = recording.report("IVUS reconstruction")
    caption = "B-mode has already been through the chain, so it is only unwrapped."
    report.figure(panels.figure, caption, folder / "reconstruction.png")
    recording.finish(report)
