"""The option --dicom, with which a command also writes its result for a PACS."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
import xarray as xr

from specklestat.core.errors import InputError
from specklestat.io.dicom_export import has_scale, require_dicom_source, write_dicom
from specklestat.scan.acquisition import Acquisition

DicomOption = Annotated[
    bool,
    typer.Option(
        "--dicom", help="Also write DICOM results, which carry the patient's identifiers."
    ),
]
LABELS_FILE, MAP_FILE = "labels.dcm", "map.dcm"
# A command always reserves these names, so that overwriting its results also removes identifiers.
DICOM_FILES = (LABELS_FILE, MAP_FILE)


@dataclass(frozen=True)
class DicomExport:
    """The DICOM files that a command will write. There are none unless the user asks."""

    source: Path
    files: tuple[str, ...] = ()

    @classmethod
    def plan(cls, wanted: bool, source: Path, scan: xr.DataArray, *files: str) -> "DicomExport":
        """Check before the analysis that these files can be written. A map needs a scale."""
        if not wanted:
            return cls(source)
        require_dicom_source(source)
        possible = tuple(name for name in files if name != MAP_FILE or has_scale(scan))
        if not possible:
            raise InputError(
                "A DICOM parametric map must state its pixel size, but this scan has no scale.",
                "Give `pitch=` and `sample_spacing=`.",
            )
        return cls(source, possible)

    def write(self, result_file: Path, variables: Mapping[str, str]) -> None:
        """Write each planned file beside a stored result, from the variable named for it."""
        if not self.files:
            return
        with xr.open_dataset(result_file, engine="h5netcdf") as result:
            for name in self.files:
                data = Acquisition.of(result).written_to(result[variables[name]])
                write_dicom(data, self.source, result_file.with_name(name))
        typer.echo(f"The patient's name and other identifiers are in {' and '.join(self.files)}.")
