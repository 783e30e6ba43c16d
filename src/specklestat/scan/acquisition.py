"""The acquisition parameters of a scan, and the source of each one.

Users see these parameters, called facts here, as a scan's ``attrs``. Only this module reads or
writes them there.
"""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Self, TypeVar

import numpy as np
import xarray as xr

from specklestat.core.errors import InputError, check_option
from specklestat.scan.units import QUANTITIES

KINDS = ("rf", "iq", "envelope", "bmode")
GEOMETRIES = ("linear", "convex", "ivus")
SOFT_TISSUE_SOUND_SPEED = 1540.0  # m/s
Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)
Fact = float | str | tuple[str, ...] | None

_RELATIVE_TOLERANCE = 0.05  # Two statements of one length may differ by this fraction.
_FULL_TURN = 350  # In degrees. The last line of IVUS stops one step short of 360.


class Origin(StrEnum):
    """The ways in which a fact can become known."""

    GIVEN = "given"
    STATED = "stated in the file"
    GUESSED = "guessed"
    ASSUMED = "assumed"


@dataclass(frozen=True)
class Source:
    """The origin of a fact, with an explanation that is only ever shown to the user."""

    origin: Origin
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.origin}: {self.reason}" if self.reason else str(self.origin)

    @classmethod
    def parse(cls, stored: str) -> Self:
        """Parse the text that `str` gives. Files of format 1 have a comma before the reason."""
        origin, *reason = re.split("[:,] ", stored, maxsplit=1)
        return cls(Origin(origin), *reason)


GIVEN, STATED = Source(Origin.GIVEN), Source(Origin.STATED)


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """The facts of a scan. None means unknown, and `QUANTITIES` gives the units."""

    kind: str | None = None  # one of KINDS
    geometry: str | None = None  # one of GEOMETRIES
    axes: tuple[str, ...] = ()  # in the order of the scan's file
    sources: Mapping[str, Source] = field(default_factory=dict)

    fs: float | None = None
    center_frequency: float | None = None
    demodulation_frequency: float | None = None
    sound_speed: float | None = None
    sample_spacing: float | None = None
    pitch: float | None = None
    probe_radius: float | None = None
    sector_angle: float | None = None
    start_depth: float | None = None
    pulse_length: float | None = None
    frame_spacing: float | None = None
    frame_rate: float | None = None
    dynamic_range: float | None = None
    white_level: float | None = None

    focal_depths: tuple[float, ...] = ()  # of the transmit foci in mm, if the file states them
    line_count: int | None = None  # before any cropping
    sample_count: int | None = None  # before any cropping
    # The distance in lines from the middle of the probe to the middle line.
    line_offset: float | None = None
    converted: bool = False  # a scan-converted image; its pixels are square by default
    pixel_aspect: float | None = None  # a pixel's width divided by its height
    simulated: bool = False

    # The processing that the values have undergone.
    log_contrast: float | None = None  # Its value when the kind was determined. See `label_holds`.
    approximate: bool = False  # the log compression of a B-mode image was inverted
    processed: str | None = None  # a step that changed the speckle, such as "despeckled"
    downsampling: int | None = None  # rows that were averaged into one
    band: tuple[float, ...] = ()  # the edges of a band-pass, in Hz
    tgc: str | None = None  # the time gain compensation of the IVUS processing chain

    # The file that the scan came from.
    file: str | None = None
    format: str | None = None
    variable: str | None = None
    # The number of frames in the file or the array, before any were selected.
    frames_in_file: int | None = None
    place: tuple[float, ...] = ()  # a volume's axis vectors and origin, flattened
    # The mm per pixel that an image's dpi implies. It is not the anatomical scale.
    print_spacing: tuple[float, ...] = ()
    source_digests: tuple[int, ...] = ()  # a checksum of each DICOM file's UID, to match masks
    stored_frames: tuple[int, ...] = ()  # each frame's index in the file, if they were sorted
    # For depth and for line, 1 if the file stores that axis reversed.
    mirrored: tuple[int, ...] = ()
    full_view: tuple[float, ...] = ()  # where the samples lie in the scanner's whole view

    @classmethod
    def of(cls, data: object) -> Self:
        """Parse the facts of a scan or a result. A plain array has none."""
        attrs = getattr(data, "attrs", {})
        return cls(
            **{name: _parse_attribute(name, attrs[name]) for name in attrs if name in _DEFAULTS}
        )

    @property
    def attrs(self) -> dict[str, object]:
        """The known facts, converted to types that netCDF can store."""
        known = {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}
        return {name: _to_attribute(name, value) for name, value in known.items()}

    def written_to(self, data: Labelled) -> Labelled:
        """Return a shallow copy of `data` with these facts, keeping its other attributes."""
        copy = data.copy(deep=False)
        copy.attrs = {k: v for k, v in data.attrs.items() if k not in _DEFAULTS} | self.attrs
        return copy

    def origin(self, name: str) -> Origin | None:
        """Return the origin of a fact, or None if it has no recorded source."""
        return self.sources[name].origin if name in self.sources else None

    def with_facts(self, facts: Mapping[str, Fact], source: Source) -> Self:
        """Validate and add facts, and drop any old ones that would override them."""
        new = {
            name: _validate_fact(name, value) for name, value in facts.items() if value is not None
        }
        stale = set()
        if "fs" in new or ("sound_speed" in new and self.fs):
            stale.add("sample_spacing")
        if "pitch" in new and (self.probe_radius is not None or "probe_radius" in new):
            stale.add("sector_angle")
        if ("sector_angle" in new or "probe_radius" in new) and self.geometry == "linear":
            stale.add("geometry")
        sources = {name: each for name, each in self.sources.items() if name not in stale}
        changes: dict[str, Any] = dict.fromkeys(stale) | new
        return replace(self, **changes, sources=sources | dict.fromkeys(new, source))

    def with_defaults(self) -> Self:
        """Fill in the default geometry and sound speed where they are unknown."""
        known = self
        if self.geometry is None:
            name, source = "linear", Source(Origin.ASSUMED, "nothing says otherwise")
            if self.probe_radius is not None or self.sector_angle:
                origin = self.origin("probe_radius") or self.origin("sector_angle") or Origin.GIVEN
                name, source = "convex", Source(origin, "by its radius or angle")
            known = known.with_facts({"geometry": name}, source)
        if self.fs and not (self.sound_speed or self.sample_spacing):
            assumed = Source(Origin.ASSUMED, "soft tissue")
            known = known.with_facts({"sound_speed": SOFT_TISSUE_SOUND_SPEED}, assumed)
        return known

    @property
    def spacing(self) -> float | None:
        """The distance between samples in mm, as stated or as the sampling rate implies."""
        if self.sample_spacing or not self.fs:
            return self.sample_spacing
        return sample_spacing(self.fs, self.sound_speed)

    @property
    def sampling_rate(self) -> float | None:
        """The sampling rate in Hz, as stated or as the sample spacing implies."""
        if self.fs or not self.sample_spacing:
            return self.fs
        return (self.sound_speed or SOFT_TISSUE_SOUND_SPEED) / (2e-3 * self.sample_spacing)

    @property
    def placing_attrs(self) -> dict[str, object]:
        """The attributes that locate a sample in the body, and the flag for approximate results."""
        return {name: value for name, value in self.attrs.items() if name in _PLACING}

    @property
    def map_attrs(self) -> dict[str, object]:
        """The attributes of a map of this scan, which can be scan-converted but not analysed."""
        return self.placing_attrs | {"processed": "a map of estimates"}

    def require_linear(self) -> None:
        """Refuse a log-compressed scan."""
        if self.kind == "bmode":
            raise InputError(
                "This is a log-compressed B-mode image. Speckle statistics need the raw echo, "
                "because the scanner's processing changes them. A B-mode image can still be "
                "segmented, measured and despeckled.",
                "Export RF, IQ or the linear envelope from the scanner.",
                "Give `kind=envelope` if the values are in fact linear amplitudes.",
            )

    def require_unprocessed(self, *, downsampled: bool = False) -> None:
        """Refuse a scan whose speckle was altered. `downsampled` allows averaged rows."""
        if self.processed and not (downsampled and self.processed == "downsampled"):
            raise InputError(
                f"This image is {self.processed}, which changes its speckle statistics.",
                "Analyse the original scan.",
            )


def sample_spacing(fs: float, sound_speed: float | None) -> float:
    """Return the sample spacing in mm at `fs` Hz. The default sound speed is soft tissue's."""
    return 500 * (sound_speed or SOFT_TISSUE_SOUND_SPEED) / fs


def amend_facts(data: Labelled, **changes: Any) -> Labelled:
    """Return a shallow copy of a scan or result with some fields of its `Acquisition` replaced."""
    return replace(Acquisition.of(data), **changes).written_to(data)


_DEFAULTS = {each.name: getattr(Acquisition(), each.name) for each in fields(Acquisition)}
_PLACING = (
    *("geometry", "axes", "line_count", "sample_count", "line_offset", "converted", "approximate"),
    *("fs", "sound_speed", "sample_spacing", "start_depth", "pitch", "probe_radius"),
    *("sector_angle", "frame_spacing", "pixel_aspect", "place", "mirrored"),
    *("source_digests", "stored_frames"),
)


def _parse_attribute(name: str, stored: Any) -> Any:
    if name == "sources":
        return {fact: Source.parse(text) for fact, text in json.loads(stored).items()}
    if name == "axes":
        return tuple(stored.split(", "))
    if _DEFAULTS[name] == ():
        return tuple(np.ravel(stored).tolist())
    if _DEFAULTS[name] is False:
        return bool(stored)
    return stored.item() if isinstance(stored, np.generic | np.ndarray) else stored


def _to_attribute(name: str, value: Any) -> object:
    if name == "sources":
        return json.dumps({fact: str(source) for fact, source in value.items()})
    if name == "axes":
        return ", ".join(value)
    if value is True:  # netCDF has no booleans
        return "yes"
    return list(value) if isinstance(value, tuple) else value


def _validate_fact(name: str, value: Any) -> Fact:
    if name in QUANTITIES:
        return QUANTITIES[name].parse(name, value)
    if name in ("kind", "geometry"):
        value = str(value).lower()
        check_option(name, value, KINDS if name == "kind" else GEOMETRIES)
    elif name != "axes" or not isinstance(value, tuple):
        valid = ", ".join(["kind", "geometry", *QUANTITIES])
        raise InputError(f"A scan has no setting {name!r}. Its settings are: {valid}.")
    return value


def is_grey_image(known: Acquisition) -> bool:
    """Whether a scan holds grey levels from which the envelope cannot be recovered."""
    return known.kind == "bmode" and not (known.dynamic_range and not known.processed)


def agree(first: float, second: float) -> bool:
    """Return whether two values of one quantity are equal to within rounding."""
    return math.isclose(first, second, rel_tol=_RELATIVE_TOLERANCE)


def require_consistent(facts: Mapping[str, Fact], lines: int) -> None:
    """Refuse options that contradict each other, so that none is silently ignored."""
    given = Acquisition().with_facts(facts, GIVEN)
    convex = {"probe_radius": given.probe_radius, "sector_angle": given.sector_angle}
    if given.geometry == "ivus" and (given.sector_angle or 0) > _FULL_TURN:
        del convex["sector_angle"]
    for name, value in convex.items():
        if value and given.geometry in ("linear", "ivus"):
            raise InputError(
                f"`geometry={given.geometry}` contradicts `{name}=`, which describes a convex "
                "probe.",
                "Leave one of them out.",
            )
    if given.fs and given.sample_spacing:
        implied = sample_spacing(given.fs, given.sound_speed)
        if not agree(implied, given.sample_spacing):
            raise InputError(
                f"`fs=` puts the samples {implied:.4g} mm apart, which contradicts "
                f"`sample_spacing={given.sample_spacing:g}`.",
                "Give only the one that is correct for this scan.",
            )
    if given.pitch and given.probe_radius and given.sector_angle:
        implied = math.degrees(given.pitch * (lines - 1) / given.probe_radius)
        if not agree(implied, given.sector_angle):
            raise InputError(
                f"`pitch=` and `probe_radius=` spread {lines} lines over {implied:.3g} degrees, "
                f"which contradicts `sector_angle={given.sector_angle:g}`. The pitch is that of "
                "the lines, not of the probe's elements.",
                "Give two of the three.",
            )
    for name in ("dynamic_range", "white_level"):
        if getattr(given, name) and given.kind not in (None, "bmode"):
            raise InputError(
                f"`{name}=` describes a log-compressed image, which contradicts "
                f"`kind={given.kind}`.",
                "Leave one of them out.",
            )
