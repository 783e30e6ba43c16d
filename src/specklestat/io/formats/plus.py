"""PLUS sequences, which are MetaImage or NRRD files with an image type and an orientation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.io.candidates import Candidate, join_complex, map_frames, take_index
from specklestat.io.coordinates import measure_frame_rate
from specklestat.scan.model import DEPTH, FRAME, LINE

_KINDS = {
    "BRIGHTNESS": "bmode",
    "RGB_COLOR": "bmode",
    "RF_REAL": "rf",
    "RF_IQ_LINE": "iq",
    "RF_I_LINE_Q_LINE": "iq",
}
# The letters give the directions of the two fastest axes: far or near, and towards the marked or
# the unmarked side of the probe.
_ORIENTATIONS = ("FM", "FU", "NM", "NU", "MF", "UF", "MN", "UN")
# In true IQ, the weaker sideband within a pair of lines is under this fraction of that between
# pairs.
_ONE_SIDED = 0.3
# This limits the fraction of the power below a third of the median frequency. That fraction is 0.18
# in Gaussian baseband, and 0.005 in PLUS's sample of Ultrasonix RF.
_PASSBAND = 0.07


def split_sequence(image: Candidate, layout: str, orientation: str) -> list[Candidate]:
    """Return the frames of a sequence.

    In a sequence of volumes, each volume is a separate stack.
    """
    if layout not in _KINDS or orientation[:2] not in _ORIENTATIONS:
        raise InputError(
            f"its PLUS image type and orientation, {layout} {orientation}, are unknown."
        )
    shape = image.values.shape
    if len(shape) == 2:
        stacks = [_add_frame_axis(image)]
    elif len(shape) == 3:
        stacks = [image]
    elif 1 in shape[:2]:
        stacks = [image.part(shape.index(1), 0)]
    else:
        stacks = [replace(image.part(0, at), name=f"volume[{at}]") for at in range(shape[0])]
    return [_orient_stack(stack, layout, orientation[:2]) for stack in stacks]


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
    return measure_frame_rate(np.array(times))


def _add_frame_axis(image: Candidate) -> Candidate:
    return replace(
        image,
        values=image.values[...][None],
        spacings=(np.nan, *(image.spacings or ())),
        placement=image.placement and image.placement.of_axes([None, 0, 1]),
    )


def _orient_stack(stack: Candidate, layout: str, orientation: str) -> Candidate:
    """Flip a stack so that depth runs away from the probe and lines towards its mark.

    Join I and Q.
    """
    axes = (FRAME, LINE, DEPTH) if orientation[0] in "FN" else (FRAME, DEPTH, LINE)
    depth, line = axes.index(DEPTH), axes.index(LINE)
    if layout == "RF_I_LINE_Q_LINE":
        middle = take_index(stack.values, 0, stack.values.shape[0] // 2)[...]
        layout = "RF_REAL" if _is_real_rf(middle.T if depth == 2 else middle) else layout
    paired = {"RF_IQ_LINE": depth, "RF_I_LINE_Q_LINE": line}.get(layout)
    mirrored = "N" in orientation, "U" in orientation
    flips = [axis for axis, flip in zip((depth, line), mirrored, strict=True) if flip]

    def orient_frame(frame: Array) -> Array:
        if paired is not None:
            pairs = np.moveaxis(frame, paired - 1, 0)
            frame = np.moveaxis(join_complex(pairs[0::2], pairs[1::2])[...], 0, paired - 1)
        return np.flip(frame, tuple(axis - 1 for axis in flips))

    values, placement = map_frames(stack.values, orient_frame), stack.placement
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
        # With interleaved I and Q, it is unclear whether a spacing counts values or pairs.
        spacings=stack.spacings if paired is None else None,
        placement=placement,
    )


def _is_real_rf(frame: Array) -> bool:
    """Detect the real RF of Ultrasonix, which PLUS also tags as alternating lines of I and Q.

    True I and Q either have no carrier or are a quarter of a period apart. In the second case their
    spectrum is one-sided, unlike that of a Q line paired with the next I line.
    """
    if frame.shape[1] % 2:
        return True
    within = _compute_spectrum(frame[:, 0::2], frame[:, 1::2])
    between = _compute_spectrum(frame[:, 1:-1:2], frame[:, 2::2])
    if within.sum(axis=1).min() <= _ONE_SIDED * between.sum(axis=1).min():
        return False
    below = np.cumsum(within.sum(axis=0))
    return bool(below[np.searchsorted(below, below[-1] / 2) // 3] < _PASSBAND * below[-1])


def _compute_spectrum(real: Array, imaginary: Array) -> Array:
    """Return the mean power spectrum of complex lines, at positive and at negative frequencies."""
    lines = join_complex(real, imaginary)[...]
    power = (np.abs(np.fft.fft(lines - lines.mean(axis=0), axis=0)) ** 2).mean(axis=1)
    half = len(power) // 2
    return np.array([power[1:half], power[:-half:-1]])
