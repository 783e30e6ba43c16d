"""The pixels of ultrasound and IVUS DICOM files.

Only the pixels and their calibration are read, so no identifier in a header can reach a result.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_fragments
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import (
    EAGER_BYTES,
    Candidate,
    Stored,
    Values,
    require_bytes,
    require_room,
    stack_frames,
    take_index,
)
from specklestat.io.colours import convert_to_grey, scale_to_8_bits
from specklestat.io.formats import dicom_header, jpeg_ls, video
from specklestat.io.formats.images import GREATEST_RATIO
from specklestat.scan.model import DIMS

_MODALITIES = (None, "", "US", "IVUS", "OT")
# The transfer syntax of a file that states none, by (implicit value types, little-endian).
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_OTHER_DECODER = "Install another decoder with pip install python-gdcm."


def open_dataset(path: Path) -> Dataset:
    """Parse a DICOM file, which may lack its preamble. The pixels stay on disk until needed."""
    with warnings.catch_warnings(action="ignore"):
        return pydicom.dcmread(path, defer_size="1 KB", force=True)


def is_ultrasound_image(data: Dataset) -> bool:
    """Tell an ultrasound image from a report, a directory or an image of another modality."""
    return data.get("Modality") in _MODALITIES and "PixelData" in data


def read(path: Path) -> list[Candidate]:
    """Read the frames of an ultrasound or IVUS image as grey levels."""
    data = open_dataset(path)
    with warnings.catch_warnings(action="ignore"):
        if data.get("Modality") not in _MODALITIES:
            raise InputError("it is not an ultrasound image.")
        if "PixelData" not in data:
            raise InputError("it holds no DICOM image.", "If it should, export it again.")
        _supply_defaults(data)
        if data.file_meta.get("TransferSyntaxUID") in uid.MPEGTransferSyntaxes:
            frames, rate = _read_video(data)
        else:
            frames, rate = _read_frames(data, path), None
        stated = dicom_header.read_acquisition(data, rate)
        # A value of 16 may only be the size of the container, and then gives no white level.
        if frames.dtype == np.uint16 and data.BitsStored < 16:
            stated = replace(stated, white_level=2**data.BitsStored - 1)
        count = frames.shape[0]
        sweep = dicom_header.read_pullback_frames(data, count)
        volumes = dicom_header.split_volumes(data, count)
        in_order = volumes[0].frames == list(range(count))
        timing = dicom_header.read_uneven_timing(data, count) if in_order else {}
    image = Candidate("picture", frames, "bmode", DIMS, stated, sweep=sweep, timing=timing)
    if len(volumes) == 1:
        return [_select_frames(image, volumes[0])]
    return [
        replace(_select_frames(image, volume), name=f"volume[{number}]")
        for number, volume in enumerate(volumes)
    ]


def _select_frames(image: Candidate, order: dicom_header.FrameOrder) -> Candidate:
    frames, indices = image.values, order.frames
    stated = replace(image.stated, frame_spacing=order.spacing or image.stated.frame_spacing)
    if indices == list(range(frames.shape[0])):
        return replace(image, stated=stated)
    shape = (len(indices), *frames.shape[1:])
    values = stack_frames(lambda at: take_index(frames, 0, indices[at])[...], shape, frames.dtype)
    return replace(image, values=values, stated=replace(stated, stored_frames=tuple(indices)))


def _supply_defaults(data: Dataset) -> None:
    """Fill in the descriptions of the pixels that converters and anonymisers often drop."""
    is_colour = data.get("SamplesPerPixel") == 3
    defaults = {
        "NumberOfFrames": 1,
        "SamplesPerPixel": 1,
        "PlanarConfiguration": 0,
        "PixelRepresentation": 0,
        "BitsStored": data.get("BitsAllocated"),
        "PhotometricInterpretation": "RGB" if is_colour else "MONOCHROME2",
    }
    for keyword, value in defaults.items():
        if not data.get(keyword):
            setattr(data, keyword, value)


def _read_video(data: Dataset) -> tuple[Values, float | None]:
    """Return the frames and rate of an MPEG stream, which follows a table of offsets."""
    _, *fragments = generate_fragments(data.PixelData)
    stream = video.read_video(b"".join(fragments))
    count, rows, columns = stream.values.shape
    if (rows, columns) != (data.Rows, data.Columns) or count < int(data.NumberOfFrames):
        raise InputError(
            f"its header declares {data.NumberOfFrames} frames of {data.Rows} x {data.Columns}, "
            f"but its video has {count} of {rows} x {columns}.",
            "Export it again.",
        )
    return stream.values, stream.stated.frame_rate


def _read_frames(data: Dataset, path: Path) -> Values:
    implicit, little = data.original_encoding
    plain = _PLAIN_SYNTAXES[bool(implicit), bool(little)]
    syntax = data.file_meta.setdefault("TransferSyntaxUID", plain).value
    try:
        is_jpeg_ls = syntax in uid.JPEGLSTransferSyntaxes
        decoder = jpeg_ls.make_decoder(syntax) if is_jpeg_ls else get_decoder(syntax)
    except NotImplementedError:
        raise InputError(
            f"its compression, {syntax.name}, is not supported.",
            "Export it uncompressed or as JPEG.",
        ) from None
    size = int(data.NumberOfFrames) * int(data.Rows) * int(data.Columns)
    is_compressed = syntax.is_compressed or syntax.is_deflated
    require_bytes(size // GREATEST_RATIO if is_compressed else size, path.stat().st_size)
    if not decoder.is_available:
        raise InputError(f"no installed decoder reads {syntax.name}.", _OTHER_DECODER)
    try:
        if size > EAGER_BYTES and not syntax.is_deflated:
            return _stream_frames(data, path, decoder)
        require_room(3 * size)
        decoded = decoder.iter_array(data, raw=True, **as_pixel_options(data))
        frames = np.array([_convert_to_grey(frame, layout, data) for frame, layout in decoded])
    except RuntimeError:  # Pillow raises this both for corrupt JPEG and for unsupported variants.
        raise InputError(
            "its pixels could not be decompressed.", _OTHER_DECODER, "Export it again."
        ) from None
    require_bytes(size, frames.size)
    return frames


def _stream_frames(data: Dataset, path: Path, decoder: Decoder) -> Stored:
    """Return a long cine loop whose frames are decoded one at a time."""
    pixels = data.get_item("PixelData", keep_deferred=True)
    assert isinstance(pixels, RawDataElement)
    options = as_pixel_options(data, pixel_keyword="PixelData", pixel_vr=pixels.VR)

    def read_frame(position: int) -> Array:
        with path.open("rb") as file:
            file.seek(pixels.value_tell)
            values, layout = decoder.as_array(file, index=position, raw=True, **options)
        return _convert_to_grey(values, layout, data)

    last = read_frame(options["number_of_frames"] - 1)  # This fails now if the file is truncated.
    return stack_frames(read_frame, (options["number_of_frames"], *last.shape), last.dtype)


def _convert_to_grey(frame: Array, layout: dict[str, str | int], data: Dataset) -> Array:
    """Convert a decoded frame to grey levels.

    `layout` is the decoder's description of the frame, which can differ from the header's.
    """
    white, colour_space = 2**data.BitsStored - 1, str(layout["photometric_interpretation"])
    if colour_space == "PALETTE COLOR":
        return convert_to_grey(scale_to_8_bits(apply_color_lut(frame, data)))
    if colour_space == "MONOCHROME1":
        return (white - frame).astype(frame.dtype)
    if frame.ndim == 2:
        return frame
    levels = frame if white == 255 else frame * np.float32(255 / white)
    return convert_to_grey(
        levels, luminance_first=colour_space.startswith(("YBR_FULL", "YBR_PARTIAL"))
    )
