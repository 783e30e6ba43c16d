"""The table of formats, which chooses a file's reader and finds the files that belong with it."""

import glob
import importlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from numpy.typing import DTypeLike

from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate
from specklestat.io.formats import headerless, series


class _Format(NamedTuple):
    reader: str  # It names a function in io.formats.
    endings: tuple[str, ...]
    first_bytes: tuple[bytes, ...] = ()


_FORMATS = {
    "MATLAB": _Format("matlab.read", (".mat",), (b"MATLAB",)),
    "NumPy": _Format("numpy_files.read", (".npy", ".npz"), (b"\x93NUMPY",)),
    "MetaImage": _Format("metaimage.read", (".mha", ".mhd"), (b"ObjectType",)),
    "NRRD": _Format("volumes.read_nrrd", (".nrrd", ".nhdr"), (b"NRRD",)),
    "NIfTI": _Format("volumes.read_nifti", (".nii", ".nii.gz")),
    "Ultrasonix": _Format(
        "ultrasonix.read", (".rf", ".bpr", ".b8", ".crf", ".drf", ".mrf", ".daqrf")
    ),
    "HDF5": _Format("hdf5_layouts.read", (".h5", ".hdf5", ".hdf", ".uff", ".nc"), (b"\x89HDF",)),
    "Clarius": _Format("clarius.read", (".raw", ".lzo"), (b"\x89LZO",)),
    "Clarius archive": _Format("clarius.read_archive", (".tar",)),
    "DICOM": _Format("dicom.read", (".dcm", ".dicom")),
    "picture": _Format(
        "images.read", (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp"), (b"\x89PNG",)
    ),
    "video": _Format(
        "video.read", (".mp4", ".m4v", ".mov", ".avi", ".mpg", ".mpeg", ".wmv", ".mkv")
    ),
    "text": _Format("headerless.read", (".csv", ".tsv", ".txt")),
    "live recording": _Format("live_recording.read", (".frames",), (b"specklestat frames",)),
}
ENDINGS = tuple(ending for each in _FORMATS.values() for ending in each.endings)
# These files belong to scans but cannot be read. Each entry has the cause and the fix.
_REFUSALS = {
    (".yml", ".yaml", ".tgc"): (
        "it is a sidecar, without samples.",
        "Give the .raw or .tar beside it.",
    ),
    (".xml", ".bmode"): ("Vevo files are not read yet.", "Export the IQ or RF to .mat."),
    (".rfd",): ("Siemens .rfd is not read yet.", "Export the RF to .mat."),
}


def read_candidates(
    path: Path, shape: headerless.Shape | None = None, dtype: DTypeLike | None = None
) -> tuple[str, list[Candidate]]:
    """Return the name of a file's format, and the arrays in it."""
    if path.is_dir():
        return "folder of pictures", series.read_folder(path, lambda file: read_candidates(file)[1])
    if not path.is_file():
        raise InputError(f"there is no file at {path}.")
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise InputError("it is empty.", "Copy or export it again.")
    if shape is not None or dtype is not None:
        return "headerless", headerless.read_with_shape(path, shape, dtype)
    name = "DICOM" if series.is_dicom(path) else _identify_format(path.name.lower(), start)
    module, function = _FORMATS[name].reader.split(".")
    reader = getattr(importlib.import_module(f"specklestat.io.formats.{module}"), function)
    return name, reader(path)


def _identify_format(file_name: str, start: bytes) -> str:
    """Identify a format by the file's first bytes, or else by its ending."""
    for name, each in _FORMATS.items():
        if start.startswith(each.first_bytes):
            return name
    for name, each in _FORMATS.items():
        if file_name.endswith(each.endings):
            return name
    for endings, why in _REFUSALS.items():
        if file_name.endswith(endings):
            raise InputError(*why)
    raise InputError(
        f"its format is unknown. The supported endings are {' '.join(ENDINGS)}.",
        "For a file without a header, give `shape=` and `dtype=`.",
    )


def list_scan_files(path: Path) -> list[Path]:
    """List a scan's file and the other files that its contents depend on."""
    from specklestat.io.formats.clarius import list_sidecars

    if path.is_dir():
        return series.list_images(path)
    if path.suffix.lower() in (".raw", ".lzo"):
        return [path, *list_sidecars(path), *path.parent.glob(f"{glob.escape(path.stem)}*.mhd")]
    if path.suffix.lower() in (".mhd", ".nhdr"):
        named = re.findall(
            rb"(?im)^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", path.read_bytes()
        )
        return [path, *filter(Path.is_file, (path.parent / os.fsdecode(name) for name in named))]
    return [path]
