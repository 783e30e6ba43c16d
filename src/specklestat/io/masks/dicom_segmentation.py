"""Reading a DICOM Segmentation onto the frames of the scan that it refers to."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from pydicom import Dataset

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import Segment, require_room
from specklestat.io.formats.dicom import open_dataset
from specklestat.io.formats.dicom_header import digest_uid, find_functional_group, read_numbers
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import count_frames

_AS_LABEL_MAP = "Export it as a NRRD or NIfTI label map."


def read_segments(path: Path, recording: xr.DataArray) -> tuple[Segment, ...]:
    """Return the segments of a binary, fractional or label-map segmentation.

    `recording` has all the frames of the scan's file. Any other DICOM file has no segments.
    """
    data = open_dataset(path)
    if data.get("Modality") != "SEG":
        return ()
    known, count = Acquisition.of(recording), count_frames(recording)
    _require_same_source(data, known)
    require_room(max(int(data.get("NumberOfFrames") or 1), count) * data.Rows * data.Columns)
    planes = data.pixel_array.reshape(-1, data.Rows, data.Columns)
    is_label_map = data.SegmentationType == "LABELMAP"
    # The planes of each segment, each with the scan's frames that it lies on.
    placements: dict[int | None, list[tuple[int, list[int]]]] = defaultdict(list)
    for at in range(len(planes)):
        identification = find_functional_group(data, "SegmentIdentificationSequence", at)
        number = None if is_label_map else identification.get("ReferencedSegmentNumber", 1)
        placements[number].append((at, _find_frames(data, at, known, count)))
    threshold = (data.get("MaximumFractionalValue") or 1) / 2

    def read_mask(number: int) -> Array:
        mask = np.zeros((count, data.Rows, data.Columns), bool)
        for at, frames in placements[None if is_label_map else number]:
            mask[frames] |= planes[at] == number if is_label_map else planes[at] >= threshold
        return mask

    background = data.get("PixelPaddingValue", 0) if is_label_map else 0
    return tuple(
        Segment(number, str(each.get("SegmentLabel") or ""), partial(read_mask, number))
        for each in data.SegmentSequence
        if (number := int(each.SegmentNumber)) not in (0, background)
    )


def _list_source_images(data: Dataset, plane: int) -> list[Dataset]:
    derivation = find_functional_group(data, "DerivationImageSequence", plane)
    return list(derivation.get("SourceImageSequence") or ())


def _list_referenced_uids(data: Dataset) -> Iterator[str]:
    for series in data.get("ReferencedSeriesSequence") or ():
        for image in series.get("ReferencedInstanceSequence") or ():
            yield image.ReferencedSOPInstanceUID
    for plane in range(int(data.get("NumberOfFrames") or 1)):
        yield from (image.ReferencedSOPInstanceUID for image in _list_source_images(data, plane))


def _require_same_source(data: Dataset, known: Acquisition) -> None:
    referenced = set(map(digest_uid, _list_referenced_uids(data)))
    if referenced and known.source_digests and referenced.isdisjoint(known.source_digests):
        raise InputError(
            "it is a segmentation of another DICOM image than this scan.",
            "Pair it with the scan that it was drawn on.",
            "If the two were anonymised separately, anonymise them again together.",
        )


def _find_frames(data: Dataset, plane: int, known: Acquisition, count: int) -> list[int]:
    """Return the scan's frames that one plane of the segmentation lies on."""
    images, digests = _list_source_images(data, plane), known.source_digests
    if any(image.get("SpatialLocationsPreserved", "YES") != "YES" for image in images):
        raise InputError("its pixels do not coincide with those of its source.", _AS_LABEL_MAP)
    if not images and count == 1:
        return [0]
    if not images or (not digests and len(set(_list_referenced_uids(data))) > 1):
        raise InputError("it does not show which frames of this scan it lies on.", _AS_LABEL_MAP)
    if digests:
        images = [each for each in images if digest_uid(each.ReferencedSOPInstanceUID) in digests]
    if len(digests) > 1:  # The scan is a series of files, with one frame in each.
        return [digests.index(digest_uid(each.ReferencedSOPInstanceUID)) for each in images]
    stored = known.stored_frames or range(count)
    frames = []
    for image in images:
        indices = (read_numbers(image, "ReferencedFrameNumber").astype(int) - 1).tolist()
        if not known.stored_frames and any(index not in stored for index in indices):
            raise InputError(f"it refers to frame {max(indices) + 1}, but the scan has {count}.")
        frames += [stored.index(index) for index in indices or stored if index in stored]
    return frames
