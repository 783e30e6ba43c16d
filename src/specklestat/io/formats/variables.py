"""Files of named variables: their candidate arrays, and the settings stored beside them."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.candidates import CHANNEL_DATA, SMALLEST_SIDE, Candidate, Values, join_complex
from specklestat.io.coordinates import describe_grid, describe_linear_grid, measure_even_step
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE
from specklestat.scan.units import QUANTITIES, to_hertz

# These are the usual names of each setting, as `normalise_name` spells them.
_NAMES = {
    "fs": ("fs", "samplingfrequency", "samplingrate", "samplerate", "samplingfreq"),
    "center_frequency": ("fc", "f0", "centerfrequency", "centrefrequency"),
    "sound_speed": ("c", "c0", "soundspeed", "speedofsound"),
    "pitch": ("pitch",),
    "probe_radius": ("proberadius", "radiusofcurvature", "convexradius", "curvatureradius", "roc"),
    "radius": ("radius",),  # This is the probe's radius only if its pitch is stored too.
    "sector_angle": ("sectorangle", "scanangle", "openingangle"),
    "focus": (
        *("focus", "txfocus", "zfocus", "focusdepth", "focaldepth", "focaldepths"),
        *("focusdistance", "focusdistances", "focaldistance"),
    ),
    "elements": ("nelements", "numelements", "nelem", "nel"),
    "delays": ("txdelay",),
    "angles": ("theta", "angles", "angle", "azimuth", "azimuthaxis", "lineangles", "beamangles"),
    "x": ("x", "xi", "xx", "xaxis", "xgrid", "xvec", "xmm", "xcm", "lateral", "lat"),
    "z": ("z", "zi", "zz", "zaxis", "zgrid", "zvec", "zmm", "zcm", "axial", "depth", "depthaxis"),
}
_MEANINGS = {word: meaning for meaning, words in _NAMES.items() for word in words}
# Each pattern marks a real part, and its replacement names the imaginary part, as in IData and
# QData.
_PAIRS = (
    (r"(?<![a-z])i(?=data|(?![a-z]))|(?<=data)i$|(?<=rf)i$", "q"),
    (r"(?<![a-z])real(?![a-z])", "imag"),
    (r"(?<![a-z])re(?![a-z])", "im"),
)
_ORDERS: dict[int, list[tuple[str, ...]]] = {
    2: list(permutations((DEPTH, LINE))),
    3: list(permutations((DEPTH, LINE, FRAME))),
}
_CHANNEL_NAMES = {"rcvdata", "channeldata", "chandata", "rfchannel"}
# A variable named c is a sound speed only if it lies in this range of m/s.
_TISSUE_SPEEDS = 1300, 1800
_SAME_SPACING = 0.1  # A grid's step may differ by this fraction from the step that fs implies.
_DEEPEST_METRES, _DEEPEST_CENTIMETRES = 0.4, 25  # A depth under each limit may be in that unit.


def list_candidates(variables: Mapping[str, Values], *, frames_last: bool) -> list[Candidate]:
    """Return one candidate for each array. Members of groups and structs have dotted names."""
    by_entry: dict[str, dict[str, Values]] = defaultdict(dict)
    for name, values in variables.items():
        if normalise_name(name) in _MEANINGS and values.dtype.kind in "iuf":
            by_entry[_find_entry(name)][name] = values
    everywhere = _Settings({k: v for entry in by_entry.values() for k, v in entry.items()})
    found = []
    for name, values in _join_pairs(variables).items():
        if values.dtype.kind not in "biufc" or sum(length > 1 for length in values.shape) < 2:
            continue
        candidate = Candidate(name, values, frames_last=frames_last)
        if _MEANINGS.get(normalise_name(name)) in ("x", "z") and _is_grid(values):
            found.append(replace(candidate, hidden=True))
        elif _find_entry(name) and _find_entry(name) in by_entry:
            own = _Settings(by_entry.get("", {}) | by_entry[_find_entry(name)])
            found.append(own.describe(candidate))
        else:
            found.append(everywhere.describe(candidate))
    return found


def focal_depths(variables: Mapping[str, Values], scale: float | None = None) -> tuple[float, ...]:
    """Return the distinct transmit foci in mm.

    Without `scale`, small numbers are taken as metres.
    """
    stated = [
        np.ravel(values[...]).astype(float)
        for name, values in variables.items()
        if _MEANINGS.get(normalise_name(name)) == "focus" and values.dtype.kind in "iuf"
    ]
    depths = np.concatenate([[], *stated])
    depths = depths[np.isfinite(depths) & (depths != 0)]  # Plane waves have no focus.
    scale = scale or (1e3 if np.all(np.abs(depths) < _DEEPEST_METRES) else 1.0)
    return tuple(np.unique(np.round(scale * depths, 2)).tolist())


def normalise_name(name: str) -> str:
    """Return the last part of a dotted name, without case, underscores or an index."""
    return re.sub(r"\[\d+\]|[_\s]", "", re.split(r"[./]", name)[-1]).lower()


def _find_entry(name: str) -> str:
    """Return the entry of a struct array that a variable belongs to, such as ``data[3]``."""
    return name[: name.find("].") + 1]


def _is_grid(values: Values) -> bool:
    """Tell whether values are monotonic along an axis, as positions are and echoes are not."""
    if values.dtype.kind not in "iuf" or sum(length > 1 for length in values.shape) != 2:
        return False
    plane = np.squeeze(values[...]).astype(float)
    middles = plane[len(plane) // 2], plane[:, plane.shape[1] // 2]
    return any(abs(np.sign(np.diff(middle)).sum()) == len(middle) - 1 for middle in middles)


def _join_pairs(variables: Mapping[str, Values]) -> dict[str, Values]:
    """Join each two arrays that are named as I and Q, or as real and imaginary parts."""
    joined, by_lower = dict(variables), {name.lower(): name for name in variables}
    for name, values in variables.items():
        for pattern, partner in _PAIRS:
            other = by_lower.get(re.sub(pattern, partner, name.lower(), count=1), name)
            alike = variables[other].shape == values.shape and values.dtype.kind in "if"
            if other != name and alike and name in joined and other in joined:
                joined[f"{name}+{re.split('[./]', other)[-1]}"] = join_complex(
                    joined.pop(name), joined.pop(other)
                )
    return joined


class _Settings:
    """The settings, recognised by their usual names, that are stored beside an array."""

    def __init__(self, variables: Mapping[str, Values]) -> None:
        self.focal_depths = focal_depths(variables)
        self.scalars: dict[str, set[float]] = defaultdict(set)
        self.arrays: dict[str, dict[tuple[int, ...], tuple[str, Values]]] = defaultdict(dict)
        for name, values in variables.items():
            meaning = _MEANINGS[normalise_name(name)]
            if math.prod(values.shape) == 1:
                self.scalars[meaning].add(float(np.ravel(values[...])[0]))
            else:
                self.arrays[meaning][_squeeze_shape(values)] = name, values

    def number(self, meaning: str) -> float | None:
        """Return a scalar setting, or None if it is missing or several variables disagree."""
        found = self.scalars[meaning]
        return next(iter(found)) if len(found) == 1 else None

    def describe(self, candidate: Candidate) -> Candidate:
        """Add these settings to a candidate."""
        shape, stated = _squeeze_shape(candidate.values), self._read_settings()
        if normalise_name(candidate.name) in _CHANNEL_NAMES:
            return replace(candidate, refusal=CHANNEL_DATA)
        if placed := self._place_on_grid(candidate, stated):
            return placed
        # Channel data have one column for each element, as the transmit delays do.
        elements = [max(lengths, default=0) for lengths in self.arrays["delays"]]
        if shape[1] in elements and shape[1] > SMALLEST_SIDE:
            return replace(candidate, refusal=CHANNEL_DATA)
        if self.number("elements") not in (None, *shape):
            # The lines are not the elements, and only RF is likely to have kept its sampling rate.
            is_real = candidate.values.dtype.kind != "c"
            stated = replace(stated, pitch=None, fs=stated.fs if is_real else None)
        if stated.sector_angle is None:
            stated = replace(stated, sector_angle=self._read_sector_angle(shape))
        return replace(candidate, stated=stated)

    def _read_settings(self) -> Acquisition:
        fs, frequency = self.number("fs"), self.number("center_frequency")
        speed, pitch = self.number("sound_speed"), self.number("pitch")
        radius = self.number("probe_radius") or (pitch and self.number("radius"))
        if pitch and pitch < QUANTITIES["pitch"].least:
            pitch *= 1e3  # The pitch was in metres.
        if radius and radius < QUANTITIES["probe_radius"].least_positive:
            radius *= 1e3
        angle = self.number("sector_angle")
        return Acquisition(
            fs=fs and to_hertz(fs),
            center_frequency=frequency and to_hertz(frequency),
            sound_speed=speed if _TISSUE_SPEEDS[0] < (speed or 0) < _TISSUE_SPEEDS[1] else None,
            pitch=pitch,
            # MUST gives a linear probe an infinite radius.
            probe_radius=radius if radius and math.isfinite(radius) else None,
            sector_angle=angle and _convert_to_degrees(angle),
            focal_depths=self.focal_depths,
        )

    def _read_sector_angle(self, shape: tuple[int, ...]) -> float | None:
        """Derive the sector from one angle per line.

        One angle per frame would describe plane waves.
        """
        for length in shape[:2] if len(shape) == 2 else shape[1:2]:
            if (length,) in self.arrays["angles"] and length >= SMALLEST_SIDE:
                angles = np.ravel(self.arrays["angles"][length,][1][...]).astype(float)
                span = _convert_to_degrees(float(np.ptp(angles)))
                return span if measure_even_step(angles) and span < 180 else None
        return None

    def _place_on_grid(self, candidate: Candidate, stated: Acquisition) -> Candidate | None:
        """Use an image's own grid, which overrides the channels' sampling rate and pitch."""
        shape = _squeeze_shape(candidate.values)
        for axes in _ORDERS.get(len(shape), ()):
            if found := self._read_positions(dict(zip(axes, shape, strict=True))):
                x, z, name = found
                scale = _infer_mm_per_unit(name, z, stated)
                if scale is None:
                    grid = Acquisition()
                elif z.ndim == 1:
                    grid = describe_linear_grid(scale * z, scale * x)
                else:
                    grid = describe_grid(scale * x, scale * z, stated.probe_radius)
                grid = replace(
                    grid,
                    center_frequency=stated.center_frequency,
                    sound_speed=stated.sound_speed,
                    focal_depths=stated.focal_depths,
                )
                # The lengths identify the axes only if they differ, or if z is a matrix.
                is_clear = len(set(shape)) == len(shape) or z.ndim == len(shape) == 2
                return replace(candidate, axes=axes if is_clear else None, stated=grid)
        return None

    def _read_positions(self, lengths: Mapping[str, int]) -> tuple[Array, Array, str] | None:
        """Return x and z, as two vectors or as (depth, line), and the name of z."""
        plane = [axis for axis in lengths if axis != FRAME]
        whole = tuple(lengths[axis] for axis in plane)
        for of_x, of_z in ((whole, whole), ((lengths[LINE],), (lengths[DEPTH],))):
            if of_x not in self.arrays["x"] or of_z not in self.arrays["z"]:
                continue
            (_, across), (name, down) = self.arrays["x"][of_x], self.arrays["z"][of_z]
            x, z = (np.squeeze(each[...]).astype(float) for each in (across, down))
            if plane[0] == LINE:
                x, z = x.T, z.T
            depths = z if z.ndim == 1 else z[:, z.shape[1] // 2]
            steps = np.diff(depths)
            if np.all(steps > 0) and not np.all(steps == 1):  # Steps of 1 only number the samples.
                return x, z, name
        return None


def _squeeze_shape(values: Values) -> tuple[int, ...]:
    return tuple(length for length in values.shape if length > 1)


def _convert_to_degrees(angle: float) -> float:
    return math.degrees(angle) if angle < QUANTITIES["sector_angle"].least else angle


def _infer_mm_per_unit(name: str, z: Array, stated: Acquisition) -> float | None:
    """Infer the unit from the name or the size of the depths. Only fs can tell mm from cm."""
    if named := {"zmm": 1.0, "zcm": 10.0}.get(normalise_name(name)):
        return named
    if z.max() < _DEEPEST_METRES:
        return 1e3
    if z.max() > _DEEPEST_CENTIMETRES:
        return 1.0
    step = np.ptp(z) / (len(z) - 1)
    for scale in (1.0, 10.0):
        if stated.spacing and abs(scale * step / stated.spacing - 1) < _SAME_SPACING:
            return scale
    return None
