"""Writing labels as a DICOM Segmentation and maps as a DICOM Parametric Map, with highdicom.

These files refer to the source images and copy their patient and study, as a PACS requires. They
are the only outputs that identify a patient.
"""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, PathLike
from specklestat.core.errors import InputError, shape_text
from specklestat.core.paths import expand_home
from specklestat.core.version import __version__
from specklestat.io.formats.series import is_dicom, order_files
from specklestat.io.read_errors import explain_read_errors
from specklestat.io.results import write_atomically
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.labels import validate_labels
from specklestat.scan.model import FRAME, label_axes

if TYPE_CHECKING:
    from pydicom import Dataset

_PRODUCT = "specklestat"
_SERIES_NUMBER = 900  # This lists our series after those of the scanner.
_LONGEST_TEXT, _LONGEST_LABEL = 64, 16  # characters in DICOM's long and short strings
_UCUM_UNITS = {"": "1", "1": "1", "dB": "dB", "mm": "mm"}
# highdicom reads these from the source, where DICOM lets them be empty and anonymisers drop them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_REQUIRED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


class _SourceFrame(NamedTuple):
    image: "Dataset"
    number: int | None  # counted from 1, in a multi-frame image


def write_dicom(
    data: xr.DataArray,
    source: PathLike,
    path: PathLike,
    *,
    names: Mapping[int, str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write labels as a DICOM Segmentation, or a map as a DICOM Parametric Map.

    The file refers to the source images and **carries the patient's identifiers**, so that a PACS
    files it with the study. It needs the extra ``specklestat[dicom]``.

    Parameters
    ----------
    data : xarray.DataArray
        A variable of a result. Whole numbers or booleans give a segmentation. Floating-point
        values give a parametric map, for which the scan must have a scale.
    source : path
        The DICOM file, or the folder of DICOM files, that the scan was read from.
    path : path
        The file to write.
    names : dict, optional
        A name for each label. By default they are called Segment 1, Segment 2 and so on.
    overwrite : bool
        Replace an existing file.

    Examples
    --------
    >>> found = sst.locate(sst.read("scan.dcm"), organ="liver")  # doctest: +SKIP
    >>> sst.write_dicom(found["labels"], "scan.dcm", "labels.dcm")  # doctest: +SKIP
    """
    data = label_axes(data)
    frames = _match_source_frames(data, expand_home(source))
    stack, known = data.values.reshape(-1, *data.shape[-2:]), Acquisition.of(data)
    # highdicom warns about values that are copied from the source.
    with warnings.catch_warnings(action="ignore"):
        if stack.dtype.kind == "f":
            dataset = _make_parametric_map(stack, data, _make_stand_ins(frames, known))
            dataset.Laterality = frames[0].image.get("Laterality")
        else:
            labels = validate_labels(stack, stack.shape, allow_empty=True)
            dataset = _make_segmentation(labels, names or {}, _make_stand_ins(frames, known))
            _remove_geometry(dataset, keep_scale=has_scale(data))
        _refer_to_sources(dataset, frames)
        with write_atomically(path, overwrite=overwrite) as partial:
            dataset.save_as(partial, enforce_file_format=True)


def has_scale(data: xr.DataArray) -> bool:
    """Tell whether the pixel size is known, which a parametric map must state."""
    known = Acquisition.of(data)
    return bool(known.spacing and known.pitch)


def require_dicom_source(source: Path) -> list["Dataset"]:
    """Return the headers of a scan's files in the order of its frames, or refuse the export."""
    from specklestat.io.formats.dicom import open_dataset

    try:
        import highdicom  # noqa: F401
    except ImportError:
        raise InputError(
            "Writing DICOM needs highdicom.", "Install it with pip install 'specklestat[dicom]'."
        ) from None
    with explain_read_errors(source):
        paths = order_files(source)[0] if source.is_dir() else [source]
        headers = [open_dataset(path) for path in paths if is_dicom(path)]
    if not headers:
        raise InputError(f"DICOM results must refer to a DICOM scan, and {source.name} is not one.")
    if missing := [key for key in _REQUIRED if not all(each.get(key) for each in headers)]:
        raise InputError(f"{source.name} has no {missing[0]}, so no result can refer to it.")
    return headers


def _match_source_frames(data: xr.DataArray, source: Path) -> list[_SourceFrame]:
    from specklestat.io.formats.dicom_header import digest_uid

    headers, known = require_dicom_source(source), Acquisition.of(data)
    first, digests = headers[0], tuple(digest_uid(each.SOPInstanceUID) for each in headers)
    if data.shape[-2:] != (first.Rows, first.Columns):
        raise InputError(
            f"The data are {shape_text(data.shape[-2:])}, but the images of {source.name} are "
            f"{first.Rows} x {first.Columns}.",
            "Analyse the scan without cropping or turning it.",
        )
    frames = [_SourceFrame(each, None) for each in headers]
    if (count := int(first.get("NumberOfFrames") or 1)) > 1:
        frames = [_SourceFrame(first, index + 1) for index in known.stored_frames or range(count)]
    numbers = np.ravel(data[FRAME]).tolist() if FRAME in data.coords else [0]
    if known.source_digests not in ((), digests) or max(numbers) >= len(frames):
        raise InputError(f"These data were not made from {source.name}.")
    if FRAME not in data.coords and len(frames) > 1:
        raise InputError(f"These data do not say which frame of {source.name} they belong to.")
    return [frames[number] for number in numbers]


def _make_stand_ins(frames: list[_SourceFrame], known: Acquisition) -> list["Dataset"]:
    """Describe each frame as an image of its own, in a nominal frame of reference.

    highdicom accepts several frames only if each has a position in space, and ultrasound frames
    rarely have one. The stand-ins are numbered from 1, in the last part of their UIDs.
    """
    from pydicom import Dataset, uid

    template = Dataset()
    for tag in frames[0].image.keys():  # noqa: SIM118 (iterating would also read the pixels)
        if tag.group in (0x0008, 0x0010, 0x0012, 0x0020, 0x0032) and not tag.is_private:
            template[tag] = deepcopy(frames[0].image[tag])
    for keyword in _MAY_BE_EMPTY:
        template.setdefault(keyword, None)
    for keyword in ("Rows", "Columns", "LossyImageCompression"):
        setattr(template, keyword, frames[0].image.get(keyword) or "00")
    template.SOPClassUID, template.FrameOfReferenceUID = (
        uid.UltrasoundImageStorage,
        uid.generate_uid(),
    )
    template.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    template.PixelSpacing = [f"{step or 1:.8g}" for step in (known.spacing, known.pitch)]
    template.SliceThickness = f"{known.frame_spacing or 1:.8g}"
    stand_ins = []
    for at, frame in enumerate(frames):
        image = deepcopy(template)
        image.SOPInstanceUID = f"2.25.{at + 1}"
        position = (frame.number - 1 if frame.number else at) * (known.frame_spacing or 1)
        image.ImagePositionPatient = [0, 0, f"{position:.8g}"]
        stand_ins.append(image)
    return stand_ins


def _describe_new_series(description: str) -> dict[str, Any]:
    from pydicom.uid import generate_uid

    return {
        "series_instance_uid": generate_uid(),
        "series_number": _SERIES_NUMBER,
        "series_description": f"{_PRODUCT}: {description}"[:_LONGEST_TEXT],
        "sop_instance_uid": generate_uid(),
        "instance_number": 1,
        "manufacturer": _PRODUCT,
        "manufacturer_model_name": _PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "0",
        "specific_character_set": "ISO_IR 192",  # UTF-8
        "content_description": "For research only, not for diagnosis",
    }


def _make_segmentation(labels: Array, names: Mapping[int, str], images: list["Dataset"]) -> Any:
    import highdicom as hd
    from pydicom.sr.codedict import codes

    found = np.unique(labels[labels > 0]).tolist() or [1]  # It must have at least one segment.
    algorithm = hd.AlgorithmIdentificationSequence(
        _PRODUCT, codes.DCM.ArtificialIntelligence, __version__
    )
    descriptions = [
        hd.seg.SegmentDescription(
            number,
            names.get(label, f"Segment {label}")[:_LONGEST_TEXT],
            segmented_property_category=codes.SCT.Tissue,
            segmented_property_type=codes.SCT.Tissue,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
        )
        for number, label in enumerate(found, start=1)
    ]
    consecutive = np.zeros(found[-1] + 1, np.min_scalar_type(len(found)))
    consecutive[found] = np.arange(1, len(found) + 1)
    return hd.seg.Segmentation(
        images, consecutive[labels], "BINARY", descriptions, **_describe_new_series("segmentation")
    )


def _make_parametric_map(stack: Array, data: xr.DataArray, images: list["Dataset"]) -> Any:
    """Create a parametric map. Missing values stay NaN, which its float pixels can hold."""
    import highdicom as hd
    from pydicom.sr.coding import Code

    if not has_scale(data):
        raise InputError(
            "A DICOM parametric map must state its pixel size, but this scan has no scale.",
            "Give `pitch=` and `sample_spacing=`.",
        )
    values = stack.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    name, unit = str(data.name or "map"), str(data.attrs.get("units", ""))
    meaning = str(data.attrs.get("long_name", name))
    if Acquisition.of(data).approximate:
        meaning = f"approximate {meaning}"
    mapping = hd.pm.RealWorldValueMapping(
        name[:_LONGEST_LABEL],
        meaning[:_LONGEST_TEXT],
        Code(_UCUM_UNITS.get(unit, "[arb'U]"), "UCUM", "no units" if unit in ("", "1") else unit),
        (low, high),
        slope=1,
        intercept=0,
    )
    darkest, brightest = np.quantile(finite, [0.01, 0.99]).tolist() if finite.size else (low, high)
    window = hd.VOILUTTransformation(
        (darkest + brightest) / 2, brightest - darkest or 1.0, voi_lut_function="LINEAR_EXACT"
    )
    return hd.pm.ParametricMap(
        images,
        values,
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[window],
        **_describe_new_series(meaning),
    )


def _remove_geometry(dataset: "Dataset", *, keep_scale: bool) -> None:
    """Remove the nominal positions from a segmentation, whose source images alone place it."""
    from pydicom.tag import Tag

    for keyword in (
        "FrameOfReferenceUID",
        "PositionReferenceIndicator",
        "DimensionOrganizationType",
    ):
        dataset.pop(keyword, None)
    dataset.PatientOrientation = None  # This is required of an image that has no plane.
    shared = dataset.SharedFunctionalGroupsSequence[0]
    del shared.PlaneOrientationSequence
    shared.PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    if not keep_scale:
        del shared.PixelMeasuresSequence
    index = dataset.DimensionIndexSequence[-1]
    index.DimensionIndexPointer = Tag("InStackPositionNumber")
    index.FunctionalGroupPointer = Tag("FrameContentSequence")
    index.DimensionDescriptionLabel = "Frame"
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        del groups.PlanePositionSequence
        content = groups.FrameContentSequence[0]
        content.StackID, content.InStackPositionNumber = "1", content.DimensionIndexValues[-1]


def _refer_to_sources(dataset: "Dataset", frames: list[_SourceFrame]) -> None:
    """Replace each reference to a stand-in with one to the real image and frame."""
    from pydicom import Dataset

    def refer(item: Dataset, image: Dataset) -> Dataset:
        item.ReferencedSOPClassUID = image.SOPClassUID
        item.ReferencedSOPInstanceUID = image.SOPInstanceUID
        return item

    for groups in dataset.PerFrameFunctionalGroupsSequence:
        # Segments on the same frame share this item, and each must find the stand-in in it.
        groups.DerivationImageSequence = deepcopy(groups.DerivationImageSequence)
        [item] = groups.DerivationImageSequence[0].SourceImageSequence
        frame = frames[int(item.ReferencedSOPInstanceUID.rpartition(".")[2]) - 1]
        refer(item, frame.image)
        if frame.number:
            item.ReferencedFrameNumber = frame.number
    images = {frame.image.SOPInstanceUID: frame.image for frame in frames}.values()
    dataset.SourceImageSequence = [refer(Dataset(), image) for image in images]
    by_series: dict[str, Dataset] = {}
    for image in images:
        series = by_series.setdefault(image.SeriesInstanceUID, Dataset())
        series.SeriesInstanceUID = image.SeriesInstanceUID
        series.setdefault("ReferencedInstanceSequence", []).value.append(refer(Dataset(), image))
    dataset.ReferencedSeriesSequence = list(by_series.values())
