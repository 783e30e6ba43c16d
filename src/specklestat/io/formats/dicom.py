"""Ultrasound and IVUS DICOM.

Only the pixels and their calibration are read, so nothing else in a header can reach an output.
"""

import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.colours import echo_of, in_8_bits
from specklestat.io.contents import (
    EAGER_BYTES,
    Candidate,
    Stored,
    frame_by_frame,
    require_bytes,
    require_room,
)
from specklestat.io.formats.pictures import GREATEST_RATIO
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DIMS

_TISSUE_PLANE, _CENTIMETRES = 1, 3
# By whether the types of values are left implicit, and whether they are little-endian.
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read(path: Path) -> list[Candidate]:
    """Every frame of an ultrasound or IVUS image, in grey."""
    with warnings.catch_warnings(action="ignore"):
        data = pydicom.dcmread(path, defer_size="1 KB", force=True)  # the preamble may be missing
        if data.get("Modality") not in (None, "", "US", "IVUS", "OT"):
            raise InputError("it is not an ultrasound image.")
        if "PixelData" not in data:
            raise InputError("it holds no DICOM picture. If it should, export it again.")
        frames = _frames(data, path)
        rate = _frame_rate(data)
        stated = replace(
            _calibration(data), frame_rate=rate, frame_spacing=_pullback_step(data, rate)
        )
        # 16 may only be the size of the container, which says nothing of the levels in it.
        if frames.dtype == np.uint16 and data.BitsStored < 16:
            stated = replace(stated, white_level=2**data.BitsStored - 1)
        sweep = _pullback_frames(data, frames.shape[0])
    return [Candidate("picture", frames, "bmode", DIMS, stated, sweep=sweep)]


def _frames(data: Dataset, path: Path) -> Array | Stored:
    implicit, little = data.original_encoding
    plain = _PLAIN_SYNTAXES[bool(implicit), bool(little)]
    syntax = data.file_meta.setdefault("TransferSyntaxUID", plain).value
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(
            f"its compression, {syntax.name}, is not supported. Export it as single frames or as "
            "a JPEG or uncompressed cine, not as video."
        ) from None
    size = int(data.get("NumberOfFrames") or 1) * int(data.Rows) * int(data.Columns)
    packed = syntax.is_compressed or syntax.is_deflated
    require_bytes(size // GREATEST_RATIO if packed else size, path.stat().st_size)
    if not decoder.is_available:
        raise InputError("its compression needs another decoder: pip install python-gdcm.")
    try:
        if size > EAGER_BYTES and not syntax.is_deflated:
            return _on_disk(data, path, decoder)
        require_room(3 * size)
        decoded = decoder.iter_array(data, raw=True, **as_pixel_options(data))
        frames = np.array(
            [_grey(frame, str(held["photometric_interpretation"]), data) for frame, held in decoded]
        )
    except RuntimeError:  # Pillow fails alike on spoilt JPEG and on kinds that it lacks
        raise InputError(
            "its pixels could not be unpacked. Try another decoder (pip install python-gdcm), or "
            "export it again."
        ) from None
    require_bytes(size, frames.size)
    return frames


def _on_disk(data: Dataset, path: Path, decoder: Decoder) -> Stored:
    """A long cine, decoded a frame at a time."""
    pixels = data.get_item("PixelData", keep_deferred=True)
    assert isinstance(pixels, RawDataElement)
    options = as_pixel_options(data, pixel_keyword="PixelData", pixel_vr=pixels.VR)

    def frame(position: int) -> Array:
        with path.open("rb") as file:
            file.seek(pixels.value_tell)
            values, held = decoder.as_array(file, index=position, raw=True, **options)
        return _grey(values, str(held["photometric_interpretation"]), data)

    last = frame(options["number_of_frames"] - 1)  # which a truncated file lacks
    return frame_by_frame(frame, (options["number_of_frames"], *last.shape), last.dtype)


def _grey(frame: Array, colour_space: str, data: Dataset) -> Array:
    white = 2**data.BitsStored - 1
    if colour_space == "PALETTE COLOR":
        return echo_of(in_8_bits(apply_color_lut(frame, data)))
    if colour_space == "MONOCHROME1":
        return (white - frame).astype(frame.dtype)
    if frame.ndim == 2:
        return frame
    levels = frame if white == 255 else frame * np.float32(255 / white)
    return echo_of(levels, luminance_first=colour_space.startswith(("YBR_FULL", "YBR_PARTIAL")))


def _calibration(data: Dataset) -> Acquisition:
    """A region whose box overhangs the picture is stale: the picture was resized after it."""
    regions = [
        region
        for region in data.get("SequenceOfUltrasoundRegions", ())
        if region.get("RegionSpatialFormat") == _TISSUE_PLANE
    ]
    steps = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in regions
        if region.PhysicalUnitsXDirection == region.PhysicalUnitsYDirection == _CENTIMETRES
        and region.RegionLocationMaxX1 <= data.Columns
        and region.RegionLocationMaxY1 <= data.Rows
    }
    if not regions and data.get("PixelSpacing") and list(data.PixelSpacing) != [1, 1]:
        steps = {(float(data.PixelSpacing[0]), float(data.PixelSpacing[1]))}
    picture = Acquisition(geometry="linear", converted=True)
    if len(steps) == 1:
        down, across = steps.pop()
        return replace(picture, sample_spacing=down, pitch=across)
    proportions = np.ravel(data.get("PixelAspectRatio") or 1).astype(float)  # height, width
    if len(proportions) == 2 and proportions.min() > 0 and np.ptp(proportions):
        return replace(picture, pixel_aspect=float(proportions[1] / proportions[0]))
    return picture


def _frame_rate(data: Dataset) -> float | None:
    """A cine has no frame rate if that would misplace any frame by half an interval."""
    interval = float(data.get("FrameTime") or 0)
    times = np.cumsum(np.ravel(data.get("FrameTimeVector") or 0)[1:], dtype=float)
    if times.any():
        interval = times[-1] / len(times)
        if np.abs(times - interval * np.arange(1, len(times) + 1)).max() > interval / 2:
            return None
    return 1e3 / interval if interval and math.isfinite(interval) else None


def _pullback_step(data: Dataset, frame_rate: float | None) -> float | None:
    """In mm. Only a motor moves the catheter evenly: at a speed, or by a step at each beat."""
    acquisition = data.get("IVUSAcquisition") or "MOTOR_PULLBACK"
    if acquisition == "GATED_PULLBACK":
        return float(data.get("IVUSGatedRate") or 0) or None
    if acquisition.startswith("MOTOR") and frame_rate:
        return float(data.get("IVUSPullbackRate") or 0) / frame_rate or None
    return None


def _pullback_frames(data: Dataset, count: int) -> range | None:
    """The frames in which the catheter moved, if it rested in others. DICOM counts from 1."""
    first = max(int(data.get("IVUSPullbackStartFrameNumber") or 1), 1)
    last = min(int(data.get("IVUSPullbackStopFrameNumber") or count), count)
    moving = range(first - 1, last)
    return moving if 1 < len(moving) < count else None
