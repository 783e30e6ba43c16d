"""The command for attenuation and backscatter."""

from pathlib import Path
from typing import Annotated

import typer

from specklestat.core.errors import as_flags
from specklestat.core.settings import Given
from specklestat.engine.roi import Roi
from specklestat.io.reader import read
from specklestat.spectra import report
from specklestat.spectra.figures import NO_PHANTOM, summarise_regions
from specklestat.spectra.sampling import echo_frames
from specklestat.spectra.settings import SpectralSettings
from specklestat.spectra.spectral import ReferencePhantom, create_columns
from specklestat.toolkit.options import (
    Group,
    Mask,
    OutputOptions,
    Reading,
    RoiOption,
    ScanFile,
    echo_table,
    option,
    read_optional_mask,
)

Spectral = Annotated[Given, Group(SpectralSettings.options, "Attenuation and backscatter")]


def spectral(
    file: ScanFile,
    out: OutputOptions,
    how: Spectral,
    reading: Reading,
    phantom: Annotated[
        Path | None, option("A scan of a uniform phantom at the same settings.", "FILE")
    ] = None,
    roi: RoiOption = None,
    mask: Mask = None,
) -> None:
    settings, scan, reference = SpectralSettings.given(**how), read(file, **reading), None
    settings.require_phantom(phantom is not None)
    frames, regions = echo_frames(scan, "scan", read_optional_mask(mask, scan)), Roi.read(roi, scan)
    if phantom is not None:
        reference = ReferencePhantom.of(read(phantom, **reading | {"frames": None}))
    columns = create_columns(frames, reference, settings)
    with out.recording(frames, report.FILES, regions) as recording:
        table = report.write_spectral_report(recording, columns, regions.labels)
    if phantom is None:
        typer.echo(f"Note: {as_flags(NO_PHANTOM)}", err=True)
    echo_table(summarise_regions(table))
