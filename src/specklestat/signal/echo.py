"""Where a frame holds no usable echo: noise, shadow, interference, or no contact.

Echo is told from noise by its correlation, which gain does not change: the pulse and the beam
make neighbouring samples alike, and electronic noise does not. Reverberation and interference
err the other way, and repeat from line to line.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.smoothing import TINY, blur, local_mean, smooth
from specklestat.signal.blocks import Blocks
from specklestat.signal.cell import RAYLEIGH_DIFFERENCE, speckle_correlation
from specklestat.signal.samples import Envelope

# Blurs, in blocks of two cells. A region is found at the wide one and outlined at the narrow.
_NARROW, _WIDE = 1.2, 2.4
# Echo at 3 dB over white noise keeps this share of its correlation.
_ECHO_SHARE = 0.45
# Under this, the frame's best echo is too weakly correlated along an axis to tell from noise.
_INFORMATIVE = 0.45
_DIM = math.log(10)  # 10 dB, in log intensity
_OVER_NOISE = 3.0  # intensity over the noise's, under which too little of m is left: echo at 3 dB
_BLOCKS_BEHIND = 5
_NOISE_ROWS = 0.15  # the share of the depth over which noise must show, to be measured
_EVEN_NOISE = 0.25  # in log intensity: the standard deviation of noise along a row
_FEWEST_BLOCKS = 36  # that can hold a reference of good echo
_MOSTLY = 0.7  # the share of a depth that is drowned, from which the rest is there by chance

# The limits by which `_Signs` are read.
_SIDE_EDGE = 1.2  # the difference between distant lines, over that between distant depths
_REPEATS, _RINGS = 0.6, 0.75  # of `line_change`: anywhere, and on a line that has lost contact
_NARROWER, _UNRELATED = 0.7, 0.25  # shares of the echo's lateral correlation
_WIDE_BEAM, _LONG_PULSE = 0.8, 0.65  # the echo's lateral and axial correlation
# Of `contrast`: no speckle at all; none if beside a void; none if its correlation is as far down.
_CONSTANT, _FLAT, _STEADY = 0.15, 0.5, 0.75


@dataclass(frozen=True)
class _Signs:
    """What the speckle looks like in each block."""

    axial: Array  # correlation with the near neighbour along the beam
    lateral: Array  # and across it
    contrast: Array  # the difference between distant samples, against Rayleigh speckle's
    line_change: Array  # the difference between distant lines, against distant depths
    side_edge: Array  # whether an edge runs down the lines, which also lowers `lateral`
    level: Array  # mean log intensity

    @classmethod
    def of(cls, differences: Array, moments: Array, sigma: float) -> "_Signs":
        sums = blur(differences, sigma)
        near_z, near_x, far_z, far_x = (sums[:, 0] + TINY) / (sums[:, 1] + TINY)
        far = np.minimum(far_z, far_x)  # an edge inflates only one of them
        axial, lateral = (
            speckle_correlation(np.minimum(n, 2 * far), far) for n in (near_z, near_x)
        )
        level = blur(moments[2], sigma) / (blur(moments[0], sigma) + TINY)
        line_change = far_x / np.minimum(far_z, RAYLEIGH_DIFFERENCE)
        side_edge = far_x > _SIDE_EDGE * far_z
        return cls(axial, lateral, far / RAYLEIGH_DIFFERENCE, line_change, side_edge, level)

    @property
    def repeats(self) -> Array:
        """Where distant lines are alike."""
        return self.line_change < _REPEATS

    def noise(self, axial: float, lateral: float, level: float) -> Array:
        """Where the correlation is far under that of the frame's echo."""
        found = np.zeros(self.level.shape, bool)
        if axial > _INFORMATIVE:
            narrow_too = self.lateral < _NARROWER * lateral if lateral > _INFORMATIVE else True
            found |= (self.axial < _ECHO_SHARE * axial) & narrow_too
        if lateral > _INFORMATIVE:
            # Filtered noise is correlated along the beam, and only lines tell it from echo.
            unrelated = ~self.side_edge & (self.lateral < _UNRELATED * lateral)
            found |= unrelated & ~self._in_focus(unrelated | found, lateral, level)
        return found

    def _in_focus(self, unrelated: Array, lateral: float, level: float) -> Array:
        """Where lines may be unrelated only because the beam is narrow.

        A focus is as bright as the echo behind it. With none behind, it is brighter than most.
        """
        echo = ~unrelated & ~self.repeats & (smooth(self.lateral, _WIDE) > _UNRELATED * lateral)
        count = np.cumsum(echo[::-1], axis=0)[::-1]
        behind = np.cumsum((echo * self.level)[::-1], axis=0)[::-1] / np.maximum(count, 1)
        # Only a wide beam makes the sign sure.
        usual = level + _DIM / 10 if lateral > _WIDE_BEAM else level - _DIM
        return np.where(count >= _BLOCKS_BEHIND, self.level > behind - _DIM / 2, self.level > usual)

    def interference(self, axial: float) -> Array:
        """Where the signal is too steady for speckle."""
        steady_under_noise = (self.contrast < _STEADY) & (self.axial < _STEADY * axial)
        steady_under_noise &= axial > _LONG_PULSE
        return self.repeats | steady_under_noise | (self.contrast < _CONSTANT)


def with_echo_only(frame: Envelope) -> Envelope:
    """The frame without its echo-free regions, which it remembers as `no_echo`."""
    # Echo is told by the correlation as it is, with whatever noise is in it.
    measured, is_ivus = frame.noise, frame.geometry.name == "ivus"
    if measured is not None:
        frame = replace(frame, noise=None)
    blocks = Blocks.covering(frame, cells=2, fewest=48)
    moments = blocks.moments(frame)
    present = moments[0] > 0.25 * blocks.areas
    untouched = copy.copy(frame) if measured is None else replace(frame, noise=measured)
    untouched.no_echo = np.zeros(frame.shape, bool)
    if present.sum() < _FEWEST_BLOCKS:
        return untouched
    void, noise = _void_blocks(frame, blocks, moments, present)
    rings = ring_down(frame) if is_ivus else 0
    if measured is not None and not is_ivus:
        void |= _drowned(measured[blocks.middle_rows, None], moments, present)
    if not void.any() and not rings:
        return untouched
    no_echo = blocks.interpolate(local_mean(void, present, 0.6)[None], frame)[0] > 0.5
    no_echo[:rings] = frame.usable[:rings]
    kept = frame.within(~no_echo)
    if not kept.usable.any():
        raise NoDataError(
            "The frame holds no usable echo, only noise or interference. To map it anyway, give "
            "`exclude=False`."
        )
    by_row = None if is_ivus else _noise_by_row(moments, noise, present & ~void)
    if by_row is None:
        return replace(kept, no_echo=no_echo, noise=measured)
    # The spectrum shows only the noise that is white, so it can only read too low.
    by_row = np.interp(np.arange(frame.shape[0]), blocks.middle_rows, by_row)
    by_row = by_row if measured is None else np.maximum(by_row, measured)
    return replace(kept, no_echo=no_echo, noise=by_row)


def _drowned(noise: Array, moments: Array, present: Array) -> Array:
    """The blocks round which the echo is too little over the measured noise."""
    count, intensity, _ = moments

    def under(ratio: float, sigma: float) -> Array:
        return present & (blur(intensity, sigma) < ratio * blur(count * noise, sigma))

    drowned = under(_OVER_NOISE, 2 * _WIDE)
    lost = blur(drowned, _WIDE).sum(axis=1) > _MOSTLY * blur(present, _WIDE).sum(axis=1)
    return drowned | (lost[:, None] & under(2 * _OVER_NOISE, _WIDE))


def _void_blocks(
    frame: Envelope, blocks: Blocks, moments: Array, present: Array
) -> tuple[Array, Array]:
    """The blocks without echo, and those of them that hold noise."""
    axial, lateral = frame.cell.size
    # The envelope of white RF noise is itself correlated over one sample.
    near = max(1 + (axial > 3.5), round(axial / 4)), max(1, round(lateral / 4))
    far = max(math.ceil(1.5 * axial), 2), max(math.ceil(1.5 * frame.cell.lateral.max()), 2)
    differences = blocks.differences(frame, [(near[0], 0), (0, near[1]), (far[0], 0), (0, far[1])])
    narrow, wide = (_Signs.of(differences, moments, sigma) for sigma in (_NARROW, _WIDE))
    echo = _echo_reference(wide, present)
    noise = narrow.noise(*echo) & present
    if frame.geometry.name == "ivus":
        void = _grown(wide.noise(*echo) & present, noise)
        return _beyond_the_wall(void, present), void
    interference = narrow.interference(echo[0]) & present
    seeds = (wide.noise(*echo) | wide.interference(echo[0])) & present
    seeds[0] |= interference[0]  # the transmit pulse rings on in a thin layer
    void = _grown(seeds, noise | interference | (present & (narrow.contrast < _FLAT)))
    if void.any():
        void |= _out_of_contact(void, present, narrow.line_change < _RINGS)
        void |= present & ~_grown(blur(present & ~void, _WIDE) > 0.4, present & ~void)
    return void, void & noise


def _echo_reference(signs: _Signs, present: Array) -> tuple[float, float, float]:
    """The two correlations and the level of good echo, even if it fills little of the frame."""
    speckle = present & ~signs.repeats if (present & ~signs.repeats).any() else present
    values = np.array([signs.axial[speckle], signs.lateral[speckle], signs.level[speckle]])
    values = values[:, :: 1 + values.shape[1] // 2000]
    axial, lateral, level = np.sort(values)[:, int(0.75 * values.shape[1])]
    brightest = values[:2, np.argsort(values[2])[int(0.9 * values.shape[1]) :]].mean(axis=1)
    return max(axial, brightest[0]), max(lateral, brightest[1]), level


def _grown(seeds: Array, allowed: Array) -> Array:
    """The connected parts of `allowed` that hold a seed."""
    if not (seeds & allowed).any():
        return np.zeros_like(allowed)
    labels = ndimage.label(allowed)[0]
    return np.isin(labels, labels[seeds & allowed])


def _out_of_contact(void: Array, present: Array, repeats: Array) -> Array:
    """Whole lines on which the probe rings and little else returns."""
    echo = (present & ~void).sum(axis=0)
    ringing = (present & repeats)[2 : len(void) // 2].sum(axis=0) >= 2
    lines = _grown(ringing[None], echo[None] < 0.5 * np.quantile(echo, 0.8))
    return present & (lines | (repeats & ndimage.binary_dilation(lines, iterations=4)))


def _beyond_the_wall(void: Array, present: Array) -> Array:
    """Only the noise that no echo follows on its line, since blood may be as faint as noise."""
    echo = present & ~void
    last = len(void) - np.argmax(echo[::-1], axis=0)
    # A line without a wall, such as the guide wire's shadow, takes the wall of its neighbours.
    last = ndimage.grey_closing(last, max(3, len(last) // 6), mode="wrap")
    walled = np.any(echo[len(void) // 4 :], axis=0)
    last = np.where(walled, last, last[walled].min(initial=len(void)))
    return void & (np.arange(len(void))[:, None] >= last)


def ring_down(frame: Envelope) -> int:
    """How many of the first rows of an IVUS frame are the catheter's, and alike at all angles."""
    logs = frame.logs[: frame.shape[0] // 3]
    steps = np.abs(logs - np.roll(logs, max(1, frame.shape[1] // 24), axis=1))
    difference = np.nansum(steps, axis=1) / np.maximum(np.isfinite(steps).sum(axis=1), 1)
    return int(np.argmax(np.cumsum(np.r_[0, 0.6 * RAYLEIGH_DIFFERENCE - difference])))


def _noise_by_row(moments: Array, noise: Array, echo: Array) -> Array | None:
    """The noise's mean intensity at each row of blocks, or 0 where that cannot be trusted.

    Ringing and clutter lack correlation too, but they are uneven, and are not on every line: so
    there may be echo at their depth that is no stronger than they are.
    """
    core = ndimage.binary_erosion(noise, border_value=1)
    if core.any(axis=1).mean() < _NOISE_ROWS:
        return None
    intensity = moments[1] / np.maximum(moments[0], 1)
    level = np.log(local_mean(intensity, core, _NARROW) + TINY)
    count = np.maximum(ndimage.gaussian_filter1d(core.sum(axis=1) * 1.0, _WIDE), 1e-9)
    mean, square = (
        ndimage.gaussian_filter1d((core * level**n).sum(axis=1), _WIDE) / count for n in (1, 2)
    )
    echo_level = local_mean(intensity, echo, _WIDE)
    too_faint = (echo & (echo_level < _OVER_NOISE * np.exp(mean)[:, None])).sum(axis=1)
    is_even = (count > 1) & (square - mean**2 < _EVEN_NOISE**2)
    trusted = is_even & (too_faint <= 0.05 * echo.sum(axis=1))
    trusted = ndimage.binary_opening(trusted, np.ones(1 + int(_NOISE_ROWS * len(trusted))))
    return np.exp(mean) * trusted if trusted.any() else None
