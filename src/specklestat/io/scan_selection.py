"""Selecting the array that is the scan, among those that a file holds."""

from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.io.axis_order import Axes, find_layout
from specklestat.io.candidates import (
    MAX_FRAMES,
    SMALLEST_SIDE,
    Candidate,
    Values,
    join_complex,
    take_index,
)
from specklestat.io.colours import are_channels, convert_candidate_to_grey
from specklestat.scan.signal_kind import guess_kind, is_baseband

_MOST_LISTED = 12


def match_candidates(found: list[Candidate], variable: str) -> list[Candidate]:
    """Return the array of this name, or else those whose names end with it."""
    wanted = variable.strip("/")
    return [c for c in found if c.name == wanted] or [
        c for c in found if c.name.removesuffix("/values").endswith((f".{wanted}", f"/{wanted}"))
    ]


def find_candidate(found: list[Candidate], variable: str) -> Candidate:
    """Return the array of this name. The last part of a name is enough if it is unique."""
    matches = match_candidates(found, variable)
    if len(matches) != 1:
        raise InputError(
            f"`variable={variable}` does not name exactly one array. "
            f"It holds {format_candidates(found)}."
        )
    return matches[0]


def format_candidates(found: list[Candidate]) -> str:
    """List arrays by name, shape and type, for a message."""
    rows = [f"{c.name} ({shape_text(c.values.shape)} {c.values.dtype})" for c in found]
    if len(rows) > _MOST_LISTED:
        rows[_MOST_LISTED:] = [f"and {len(rows) - _MOST_LISTED} more"]
    return ", ".join(rows) or "no two-dimensional array"


def choose_scan(
    found: list[Candidate], variable: str | None, axes: Axes | None, kind: str | None
) -> Candidate:
    """Return the named array, or the only one that can be the scan."""
    if variable is not None:
        images = [find_candidate(found, variable)]
    else:
        images = [c for c in found if not c.hidden and (c.refusal or _is_image(c.values))]
    if not images:
        raise InputError(
            f"it holds {format_candidates(found)}, and so no array that can be a scan.",
            "Save one as samples x lines.",
        )
    images = [_limit_frames(each) for each in images]
    if not axes:
        images = [
            c if c.refusal or c.axes else _join_iq(_merge_channels(c, kind), kind) for c in images
        ]
    if len(images) > 1:
        images = _keep_likeliest(images, axes)
    if len(images) > 1:
        raise InputError(
            f"it holds several arrays that could be the scan: {format_candidates(images)}.",
            "Choose one with `variable=`.",
        )
    if images[0].refusal:
        cause, *fixes = images[0].refusal
        raise InputError(f"it {cause}", *fixes)
    return images[0]


def _limit_frames(candidate: Candidate) -> Candidate:
    """Refuse a stack whose header declares so many frames that reading it would never end."""
    lengths = [length for length in candidate.values.shape if length > 1]
    if len(lengths) < 3 or max(lengths) <= MAX_FRAMES:
        return candidate
    refusal = (
        f"declares an array of {shape_text(candidate.values.shape)}, but the limit is "
        f"{MAX_FRAMES:,} frames.",
        "Save it in parts.",
    )
    return replace(candidate, refusal=candidate.refusal or refusal)


def _keep_likeliest(images: list[Candidate], axes: Axes | None) -> list[Candidate]:
    usable = [c for c in images if not c.refusal]
    if speckled := [c for c in usable if _holds_speckle(c, axes)]:
        return [c for c in speckled if c.preferred] or speckled
    if bmodes := [c for c in usable if c.kind]:
        return bmodes
    # Beside channel data, a small table without speckle must not be mistaken for the scan.
    return [c for c in images if c.refusal][:1] or images


def _is_image(values: Values) -> bool:
    return values.dtype.kind in "iufc" and sum(n >= SMALLEST_SIDE for n in values.shape) >= 2


def _holds_speckle(candidate: Candidate, axes: Axes | None) -> bool:
    if candidate.kind or candidate.preferred:
        return candidate.kind != "bmode"
    try:
        frame = find_layout(candidate, axes).middle(candidate.values)
    except InputError:  # A stack whose axes are ambiguous may still be the scan.
        return sum(length > 1 for length in candidate.values.shape) == 3
    return _try_guess_kind(frame) not in (None, "bmode")


def _try_guess_kind(frame: Array) -> str | None:
    try:
        return guess_kind(frame)[0]
    except InputError:
        return None


def _merge_channels(candidate: Candidate, kind: str | None) -> Candidate:
    """Convert an axis of length 3 or 4 to grey B-mode, if it holds the channels of one image."""
    shape = candidate.values.shape
    may_be_bmode = (kind or candidate.kind) in (None, "bmode")
    if len(shape) not in (3, 4) or candidate.values.dtype.kind == "c" or not may_be_bmode:
        return candidate
    # Channels come third in MATLAB, last in NumPy, and before the rows in PyTorch.
    for axis in (2, 0) if len(shape) == 3 else (2, 3, 1):
        if shape[axis] in (3, 4) and _holds_colours(candidate, axis, kind):
            return convert_candidate_to_grey(candidate, axis)
    return candidate


def _holds_colours(candidate: Candidate, axis: int, kind: str | None) -> bool:
    image, shape = candidate.values, candidate.values.shape
    if len(shape) == 4:
        frames = 3 if axis == 2 else 0
        middle = take_index(image, frames, shape[frames] // 2)[...]
        planes = np.moveaxis(middle, 0 if axis == 1 else -1, -1)
    else:
        planes = np.moveaxis(image[...], axis, -1)
    if min(planes.shape[:2]) < SMALLEST_SIDE or not np.all(planes >= 0) or not are_channels(planes):
        return False
    if axis == 0 and (candidate.in_slices or np.all(planes == planes[..., :1])):
        return False  # These are three frames of a frozen image.
    return planes.dtype == np.uint8 or (kind or _try_guess_kind(planes[..., 0])) == "bmode"


def _join_iq(candidate: Candidate, kind: str | None) -> Candidate:
    """Join a first or last axis of length 2 as I and Q, if the signal is given or seen as IQ."""
    shape = candidate.values.shape
    ends = [end for end in (len(shape) - 1, 0) if shape[end] == 2]
    if candidate.kind or candidate.values.dtype.kind not in "if" or len(shape) < 3 or not ends:
        return candidate
    real, imaginary = (candidate.part(ends[0], index) for index in (0, 1))
    if sum(length > 1 for length in real.values.shape) not in (2, 3):
        return candidate
    if kind == "iq" or (kind is None and is_baseband(find_layout(real).middle(real.values))):
        return replace(real, values=join_complex(real.values, imaginary.values))
    return candidate
