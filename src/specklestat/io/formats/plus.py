"""PLUS sequences, which are MetaImage or NRRD files with two more fields."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate, complex_of, per_frame, taken
from specklestat.io.coordinates import frame_rate_from_times
from specklestat.scan.model import DEPTH, FRAME, LINE

_KINDS = {
    "BRIGHTNESS": "bmode",
    "RGB_COLOR": "bmode",
    "RF_REAL": "rf",
    "RF_IQ_LINE": "iq",
    "RF_I_LINE_Q_LINE": "iq",
}
# The directions of the fastest two axes: far or near, and to the marked or the unmarked side.
_ORIENTATIONS = ("FM", "FU", "NM", "NU", "MF", "UF", "MN", "UN")
_ONE_SIDED = 0.3  # of the weaker side between pairs; real RF has as much within them
# The share of power under a third of the median frequency: 0.18 in Gaussian baseband, and 0.005
# in PLUS's sample of Ultrasonix RF.
_PASSBAND = 0.07


def sequence(image: Candidate, layout: str, orientation: str) -> list[Candidate]:
    """The frames of a sequence. In a sequence of volumes, each volume is a stack of slices."""
    if layout not in _KINDS or orientation[:2] not in _ORIENTATIONS:
        raise InputError(
            f"its PLUS image type and orientation, {layout} {orientation}, are unknown."
        )
    shape = image.values.shape
    if len(shape) == 2:
        stacks = [_as_stack(image)]
    elif len(shape) == 3:
        stacks = [image]
    elif 1 in shape[:2]:
        stacks = [image.part(shape.index(1), 0)]
    else:
        stacks = [replace(image.part(0, at), name=f"volume[{at}]") for at in range(shape[0])]
    return [_oriented(stack, layout, orientation[:2]) for stack in stacks]


def frame_rate(fields: Mapping[str, str], image: Candidate) -> float | None:
    """Return the rate of the frames' time stamps. The names of `fields` are in lower case."""
    shape = image.values.shape
    if len(shape) == 4 and shape[1] > 1:  # These time stamps belong to whole volumes.
        return None
    times = []
    for number in range(shape[0]):
        try:
            times.append(float(fields[f"seq_frame{number:04}_timestamp"]))
        except (KeyError, ValueError):
            return None
    return frame_rate_from_times(np.array(times))


def _as_stack(image: Candidate) -> Candidate:
    return replace(
        image,
        values=image.values[...][None],
        spacings=(np.nan, *(image.spacings or ())),
        placement=image.placement and image.placement.of_axes([None, 0, 1]),
    )


def _oriented(stack: Candidate, layout: str, orientation: str) -> Candidate:
    """With depth running away from the probe, lines towards its mark, and I joined to Q."""
    axes = (FRAME, LINE, DEPTH) if orientation[0] in "FN" else (FRAME, DEPTH, LINE)
    depth, line = axes.index(DEPTH), axes.index(LINE)
    if layout == "RF_I_LINE_Q_LINE":
        middle = taken(stack.values, 0, stack.values.shape[0] // 2)[...]
        layout = "RF_REAL" if _is_real_rf(middle.T if depth == 2 else middle) else layout
    paired = {"RF_IQ_LINE": depth, "RF_I_LINE_Q_LINE": line}.get(layout)
    mirrored = "N" in orientation, "U" in orientation
    flips = [axis for axis, flip in zip((depth, line), mirrored, strict=True) if flip]

    def oriented(frame: Array) -> Array:
        if paired is not None:
            pairs = np.moveaxis(frame, paired - 1, 0)
            frame = np.moveaxis(complex_of(pairs[0::2], pairs[1::2])[...], 0, paired - 1)
        return np.flip(frame, tuple(axis - 1 for axis in flips))

    values, placement = per_frame(stack.values, oriented), stack.placement
    if placement and paired is not None:
        placement = placement.along(paired, 0.5, 2)
    for axis in flips:
        placement = placement and placement.along(axis, values.shape[axis] - 1, -1)
    return Candidate(
        stack.name,
        values,
        _KINDS[layout],
        axes,
        replace(stack.stated, mirrored=tuple(map(int, mirrored)) if flips else ()),
        # Interleaving leaves it unclear what a spacing is the spacing of.
        spacings=stack.spacings if paired is None else None,
        placement=placement,
    )


def _is_real_rf(frame: Array) -> bool:
    """PLUS tags Ultrasonix's RF as lines of I and Q too.

    True I and Q have no carrier or, if they have one, are a quarter of a period apart. Their
    spectrum then has one side only, unlike that of a Q and the next line's I.
    """
    if frame.shape[1] % 2:
        return True
    within = _spectrum(frame[:, 0::2], frame[:, 1::2])
    between = _spectrum(frame[:, 1:-1:2], frame[:, 2::2])
    if within.sum(axis=1).min() <= _ONE_SIDED * between.sum(axis=1).min():
        return False
    below = np.cumsum(within.sum(axis=0))
    return bool(below[np.searchsorted(below, below[-1] / 2) // 3] < _PASSBAND * below[-1])


def _spectrum(real: Array, imaginary: Array) -> Array:
    """The mean power of complex lines, at positive frequencies and at negative ones."""
    lines = complex_of(real, imaginary)[...]
    power = (np.abs(np.fft.fft(lines - lines.mean(axis=0), axis=0)) ** 2).mean(axis=1)
    half = len(power) // 2
    return np.array([power[1:half], power[:-half:-1]])
