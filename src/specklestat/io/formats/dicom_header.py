"""The scale, timing and order of frames that DICOM headers state.

All these attributes are optional in practice, so one that is missing, empty or malformed leaves
its quantity unknown and is never an error.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.coordinates import measure_even_step, measure_frame_rate
from specklestat.scan.acquisition import Acquisition

_TISSUE_PLANE, _CENTIMETRES = 1, 3  # codes in an ultrasound region
# A relative tolerance, because scales are rounded when they are written as text.
_SAME_SCALE = 1e-3
_TIMES = ("AcquisitionDateTime", "AcquisitionTime", "ContentTime")
# A fraction of the frame interval, because times are often rounded to milliseconds.
_EVEN_TIMING = 0.05
_BOSTON_SPEED, _BOSTON_NAMES = (0x000B, 0x1001), ("boston", "bsc", "scimed")
_MOTOR_SPEEDS = (0.1, 20.0)  # mm/s


class FrameOrder(NamedTuple):
    """The frames of one stack, in order."""

    frames: list[int]
    spacing: float | None = None  # in mm, if they are evenly spaced slices


def read_numbers(data: Dataset, keyword: str) -> Array:
    """Return the values of a numeric attribute, or an empty array if it is unusable."""
    try:
        values = np.ravel(np.array(data.get(keyword), float))
    except (TypeError, ValueError):
        return np.empty(0)
    return values if np.isfinite(values).all() else np.empty(0)


def read_number(data: Dataset, keyword: str) -> float:
    """Return the first value of a numeric attribute, or 0 if it is unusable."""
    return float(read_numbers(data, keyword)[:1].sum())


def find_functional_group(data: Dataset, keyword: str, frame: int = 0) -> Dataset:
    """Return a frame's own functional group, or else the shared one, or else an empty one."""
    own = data.get("PerFrameFunctionalGroupsSequence") or ()
    shared = data.get("SharedFunctionalGroupsSequence") or ()
    for groups in [*([own[frame]] if frame < len(own) else []), *shared]:
        if items := groups.get(keyword):
            return items[0]
    return Dataset()


def digest_uid(uid: str) -> int:
    """Return a checksum that recognises an image. The UID itself could identify the patient."""
    return zlib.crc32(str(uid).encode())


def read_acquisition(data: Dataset, video_rate: float | None = None) -> Acquisition:
    """Return the scale, the frame rate and the distance between the frames of a pullback.

    The rate of an embedded video stream serves if the header has no timing.
    """
    has_timing = any(read_numbers(data, key).any() for key in ("FrameTime", "FrameTimeVector"))
    rate = _read_frame_rate(data) if has_timing else video_rate
    return replace(
        _read_calibration(data),
        frame_rate=rate,
        frame_spacing=_read_pullback_step(data, rate),
        source_digests=(digest_uid(data.SOPInstanceUID),) if data.get("SOPInstanceUID") else (),
    )


def _read_calibration(data: Dataset) -> Acquisition:
    image = Acquisition(geometry="linear", converted=True)
    if size := read_pixel_size(data):
        return replace(image, sample_spacing=size[0], pitch=size[1])
    proportions = read_numbers(data, "PixelAspectRatio")  # height, width
    if len(proportions) == 2 and proportions.min() > 0 and np.ptp(proportions):
        return replace(image, pixel_aspect=float(proportions[1] / proportions[0]))
    return image


def read_pixel_size(data: Dataset) -> tuple[float, ...]:
    """Return a pixel's height and width in mm, or nothing if the image has no single scale."""
    regions = [
        region
        for region in data.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") in (_TISSUE_PLANE, None)
    ]
    if regions:
        sizes = [size for region in regions if (size := _read_region_scale(region, data))]
        return sizes[0] if sizes and all(is_same_scale(sizes[0], each) for each in sizes) else ()
    frames = range(len(data.get("PerFrameFunctionalGroupsSequence") or ()) or 1)
    sizes = [
        _read_pixel_spacing(find_functional_group(data, "PixelMeasuresSequence", at))
        for at in frames
    ]
    if not all(is_same_scale(sizes[0], each) for each in sizes):
        raise InputError("its frames differ in scale.", "Export each scale as a file of its own.")
    return sizes[0] or _read_pixel_spacing(data)


def is_same_scale(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """Compare two results of `read_pixel_size`."""
    return len(first) == len(second) and np.allclose(first, second, rtol=_SAME_SCALE)


def _read_region_scale(region: Dataset, data: Dataset) -> tuple[float, ...]:
    """Read the pixel size from the ultrasound regions.

    A region that overhangs the image is ignored, because the image must have been resized.
    """
    units = {region.get(f"PhysicalUnits{axis}Direction") for axis in "YX"}
    size = tuple(10 * abs(read_number(region, f"PhysicalDelta{axis}")) for axis in "YX")
    bottom, right = (read_number(region, f"RegionLocationMax{axis}1") for axis in "YX")
    fits = bottom <= data.Rows and right <= data.Columns
    return size if units == {_CENTIMETRES} and all(size) and fits else ()


def _read_pixel_spacing(data: Dataset) -> tuple[float, ...]:
    spacing = tuple(read_numbers(data, "PixelSpacing").tolist())
    return spacing if len(spacing) == 2 and min(spacing) > 0 and spacing != (1, 1) else ()


def _read_frame_times(data: Dataset) -> Array:
    """Return the time of each frame in seconds, or only 0 if the file has no such list."""
    return np.r_[0, np.cumsum(read_numbers(data, "FrameTimeVector")[1:])] / 1e3


def _read_frame_rate(data: Dataset) -> float | None:
    if (times := _read_frame_times(data)).any():
        return measure_frame_rate(times)
    interval = read_number(data, "FrameTime")
    return 1e3 / interval if interval > 0 else None


def _read_pullback_step(data: Dataset, frame_rate: float | None) -> float | None:
    """Read the distance between the frames of a pullback.

    Only a motor moves the catheter evenly, either at a fixed speed or by a step at each beat.
    """
    if data.get("IVUSAcquisition") == "GATED_PULLBACK":
        return read_number(data, "IVUSGatedRate") or None
    return _read_motor_speed(data) / frame_rate or None if frame_rate else None


def _read_motor_speed(data: Dataset) -> float:
    """Return the speed of a motorised pullback in mm/s, or 0 if there is none."""
    if not (data.get("IVUSAcquisition") or "MOTOR").startswith("MOTOR"):
        return 0.0
    return read_number(data, "IVUSPullbackRate") or _read_boston_speed(data)


def _read_boston_speed(data: Dataset) -> float:
    """Read the pullback speed from the private attribute of Boston Scientific's consoles."""
    maker = str(data.get("Manufacturer") or "").lower()
    is_boston = any(name in maker for name in _BOSTON_NAMES)
    if _BOSTON_SPEED not in data or not (is_boston or data.get("Modality") == "IVUS"):
        return 0.0
    value = data[_BOSTON_SPEED].value
    try:
        speed = float(value)
    except (TypeError, ValueError):
        # A file with implicit types leaves the bytes of a binary number undecoded.
        is_binary = isinstance(value, bytes) and len(value) in (4, 8)
        speed = float(np.frombuffer(value, f"<f{len(value)}")[0]) if is_binary else 0.0
    return speed if _MOTOR_SPEEDS[0] <= speed <= _MOTOR_SPEEDS[1] else 0.0


def read_uneven_timing(data: Dataset, count: int) -> dict[str, Array]:
    """Return each frame's `time_s`, and its `position_mm` in a pullback, if they are uneven."""
    times = _read_frame_times(data)
    if len(times) != count or count < 3 or np.any(np.diff(times) <= 0):
        return {}
    even, interval = np.linspace(0, times[-1], count, retstep=True)
    if np.abs(times - even).max() < _EVEN_TIMING * interval:
        return {}
    if not (speed := _read_motor_speed(data)):
        return {"time_s": times}
    moving = read_pullback_frames(data, count) or range(count)
    travel = np.clip(times, times[moving[0]], times[moving[-1]])
    return {"time_s": times, "position_mm": speed * travel}


def read_pullback_frames(data: Dataset, count: int) -> range | None:
    """Return the frames in which the catheter moved, if it was at rest in the others."""
    first = max(int(read_number(data, "IVUSPullbackStartFrameNumber")), 1)  # counted from 1
    last = min(int(read_number(data, "IVUSPullbackStopFrameNumber") or count), count)
    moving = range(first - 1, last)
    return moving if 1 < len(moving) < count else None


def split_volumes(data: Dataset, count: int) -> list[FrameOrder]:
    """Group the frames of an Enhanced US Volume by time, and sort each group by position.

    Frames of flow or elasticity are left out. Any other file is one stack, in its stored order.
    """
    by_time: dict[float, list[int]] = defaultdict(list)
    described = len(data.get("PerFrameFunctionalGroupsSequence") or ()) == count
    for frame in range(count if described else 0):
        data_type = find_functional_group(data, "ImageDataTypeSequence", frame).get("DataType")
        if data_type in (None, "", "TISSUE_INTENSITY"):
            content = find_functional_group(data, "FrameContentSequence", frame)
            timing = find_functional_group(data, "TemporalPositionSequence", frame)
            index = read_number(content, "TemporalPositionIndex")
            by_time[index or read_number(timing, "TemporalPositionTimeOffset")].append(frame)
    groups = [by_time[time] for time in sorted(by_time)] or [list(range(count))]
    if len(groups) > 1 and all(len(group) == 1 for group in groups):  # one plane over time
        return [FrameOrder([frame for group in groups for frame in group])]
    return [_sort_slices(data, group) for group in groups]


def _sort_slices(data: Dataset, frames: list[int]) -> FrameOrder:
    if "PerFrameFunctionalGroupsSequence" in data:
        planes = [find_functional_group(data, "PlanePositionVolumeSequence", at) for at in frames]
        if order := _order_in_space([read_numbers(each, "ImagePositionVolume") for each in planes]):
            return FrameOrder([frames[at] for at in order.frames], order.spacing)
    if not data.get("SharedFunctionalGroupsSequence"):
        return FrameOrder(frames)
    holders = find_functional_group(data, "PixelMeasuresSequence"), data
    spacings = [abs(read_number(each, "SpacingBetweenSlices")) for each in holders]
    return FrameOrder(frames, spacings[0] or spacings[1] or None)


def _order_in_space(positions: list[Array]) -> FrameOrder | None:
    """Sort distinct positions along the line that they follow.

    A list that is in order keeps its direction. Any other is sorted by rising coordinates.
    """
    if len(positions) < 2 or any(len(each) != 3 for each in positions):
        return None
    centred = np.array(positions) - np.mean(positions, axis=0)
    direction = np.linalg.svd(centred, full_matrices=False)[2][0]
    along = centred @ direction * np.sign(direction[np.abs(direction).argmax()])
    if (np.diff(along) < 0).all():
        along = -along
    if len(np.unique(along.round(4))) < len(along):
        return None
    step = measure_even_step(np.sort(along))
    is_even = step is not None and np.allclose(np.diff(np.sort(along)), step, rtol=0.25)
    return FrameOrder(np.argsort(along).tolist(), round(step, 6) if step and is_even else None)


def order_series(headers: Sequence[Dataset]) -> FrameOrder | None:
    """Sort the files of a series by position, by instance number or by time, if any differs."""
    keys = [
        [read_numbers(each, "InstanceNumber").tolist() for each in headers],
        *([_read_time_stamp(each, keyword) for each in headers] for keyword in _TIMES),
    ]
    order = None
    for key in keys:
        if all(key) and len(set(map(str, key))) == len(key):
            order = FrameOrder(sorted(range(len(key)), key=key.__getitem__))
            break
    files = order.frames if order else list(range(len(headers)))
    slices = _order_in_space([read_numbers(headers[at], "ImagePositionPatient") for at in files])
    return FrameOrder([files[at] for at in slices.frames], slices.spacing) if slices else order


def _read_time_stamp(data: Dataset, keyword: str) -> list[str]:
    """Read a file's date and time as text, which DICOM writes so that it sorts in order."""
    date = data.get(keyword.removesuffix("Time").removesuffix("Date") + "Date") or ""
    return [str(date), str(data.get(keyword))] if data.get(keyword) else []
