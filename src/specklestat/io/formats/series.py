"""A folder of images or DICOM files, read as one stack."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.candidates import Candidate, stack_frames
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DIMS

if TYPE_CHECKING:
    from pydicom import Dataset

_IMAGE_ENDINGS = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
_DICOM_ENDINGS = (".dcm", ".dicom")
_DICOM_MAGIC = slice(128, 132)
_WITHOUT_PREAMBLE = (b"DICM", b"\x02\x00\x00\x00UL", b"\x02\x00\x01\x00OB", b"\x08\x00")
_DICOM_UID_ROOT = b"1.2.840.10008"
_MOST_DIGESTS = 5000  # An attribute of a netCDF file holds 64 kB.
_NUMBER = re.compile(r"\d+")
_SEPARATE_FOLDERS = "Put each series in a folder of its own."
_AS_STUDY = "Analyse the files one by one with specklestat batch."


def is_dicom(path: Path) -> bool:
    """Recognise a DICOM file by its first bytes, whatever its name."""
    with path.open("rb") as file:
        start = file.read(512)
    lacks_preamble = start.startswith(_WITHOUT_PREAMBLE) and _DICOM_UID_ROOT in start
    return start[_DICOM_MAGIC] == b"DICM" or lacks_preamble


def list_images(folder: Path) -> list[Path]:
    """List the images and DICOM files by the numbers in their names, so that 2 precedes 10."""
    found = [
        path
        for path in folder.iterdir()
        if path.is_file() and not path.name.startswith(".")
        if path.suffix.lower() in _IMAGE_ENDINGS + _DICOM_ENDINGS or is_dicom(path)
    ]
    return sorted(found, key=lambda path: (list(map(int, _NUMBER.findall(path.name))), path.name))


def order_files(folder: Path) -> tuple[list[Path], Acquisition]:
    """Return the files of a series in order, and what their headers say of the whole series."""
    paths = list_images(folder)
    if any(path.suffix.lower() in _IMAGE_ENDINGS for path in paths):
        _require_numbered_names(paths)
        return paths, Acquisition()
    return _order_dicom_series(paths)


def read_folder(folder: Path, read_file: Callable[[Path], list[Candidate]]) -> list[Candidate]:
    """Stack one frame from each file. A file's pixels are read only when its frame is used."""
    paths, series = order_files(folder)
    if not paths:
        raise InputError("it is a folder without images or ultrasound DICOM files.", "Name a file.")
    first = read_file(paths[0])[0]
    shape, dtype = first.values.shape[-2:], first.values.dtype

    def read_frame(position: int) -> Array:
        values = read_file(paths[position])[0].values
        if values.shape not in (shape, (1, *shape)) or values.dtype != dtype:
            raise InputError(
                f"{paths[position].name} is {shape_text(values.shape)} of {values.dtype}, but each "
                f"file must hold one frame of {shape_text(shape)} of {dtype}, like the first."
            )
        return np.reshape(values[...], shape)

    stack = stack_frames(read_frame, (len(paths), *shape), dtype)
    spacing = series.frame_spacing or first.stated.frame_spacing
    stated = replace(first.stated, frame_spacing=spacing, source_digests=series.source_digests)
    return [replace(first, values=stack, axes=DIMS, stated=stated)]


def _require_numbered_names(paths: list[Path]) -> None:
    examples = {_NUMBER.sub("#", path.name.lower()): path.name for path in paths}
    if len(examples) > 1:
        raise InputError(
            "its files are not one numbered series, as they have names like "
            f"{' and '.join(list(examples.values())[:2])}.",
            _SEPARATE_FOLDERS,
        )


def _order_dicom_series(paths: list[Path]) -> tuple[list[Path], Acquisition]:
    from specklestat.io.formats import dicom, dicom_header

    datasets = ((path, dicom.open_dataset(path)) for path in paths)
    images = {path: data for path, data in datasets if _is_frame(data)}
    paths, headers = list(images), list(images.values())
    _require_one_series(paths, headers)
    sizes = [dicom_header.read_pixel_size(each) for each in headers]
    for path, size in zip(paths, sizes, strict=True):
        if not dicom_header.is_same_scale(size, sizes[0]):
            raise InputError(
                f"its files differ in scale, as they do after a zoom. {paths[0].name} has "
                f"{_describe_scale(sizes[0])}, and {path.name} has {_describe_scale(size)}.",
                "Put the files of each scale in a folder of their own.",
                _AS_STUDY,
            )
    if (order := dicom_header.order_series(headers)) is None:
        _require_numbered_names(paths)
        order = dicom_header.FrameOrder(list(range(len(paths))))
    digests = tuple(
        dicom_header.digest_uid(headers[at].get("SOPInstanceUID")) for at in order.frames
    )
    are_usable = len(set(digests)) == len(digests) <= _MOST_DIGESTS
    series = Acquisition(frame_spacing=order.spacing, source_digests=digests if are_usable else ())
    return [paths[at] for at in order.frames], series


def _is_frame(data: "Dataset") -> bool:
    """Return whether a file is a frame of the series.

    Reports and directories are skipped, but a truncated image must not leave a silent gap.
    """
    from specklestat.io.formats import dicom

    sop_class = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    return not sop_class or "Ultrasound" in sop_class.name or dicom.is_ultrasound_image(data)


def _require_one_series(paths: list[Path], headers: list["Dataset"]) -> None:
    if len({str(each.get("PatientID") or "") for each in headers} - {""}) > 1:
        raise InputError("its files belong to several patients.", _SEPARATE_FOLDERS, _AS_STUDY)
    series = Counter(each.get("SeriesInstanceUID") for each in headers)
    if len(series) > 1 and max(series.values()) > 1:
        raise InputError(f"it holds {len(series)} DICOM series.", _SEPARATE_FOLDERS, _AS_STUDY)
    if len(series) > 1:  # Some converters give every frame a series of its own.
        _require_numbered_names(paths)


def _describe_scale(size: tuple[float, ...]) -> str:
    return f"pixels of {size[0]:.4g} by {size[1]:.4g} mm" if size else "no scale"
