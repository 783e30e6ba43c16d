"""Exclusion of regions without usable echo: noise, shadow, interference and loss of contact.

Echo is distinguished from noise by its spatial correlation, which does not depend on gain. The
pulse and the beam make neighbouring samples of echo similar, whereas those of electronic noise are
independent. Reverberation and interference have the opposite signature: they repeat from line to
line.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.smoothing import TINY, average_locally, blur, smooth
from specklestat.signal.blocks import Blocks
from specklestat.signal.cell import RAYLEIGH_DIFFERENCE, infer_correlation
from specklestat.signal.samples import Envelope

# Gaussian blurs, in blocks of two cells. A region is detected with the wide blur and delineated
# with the narrow one.
_NARROW, _WIDE = 1.2, 2.4
# Echo that is 3 dB above white noise keeps this fraction of its correlation.
_ECHO_FRACTION = 0.45
# If the frame's best echo has a lower correlation along an axis, that axis cannot distinguish it
# from noise.
_INFORMATIVE = 0.45
_DIM = math.log(10)  # 10 dB, in log intensity
_MIN_RATIO_TO_NOISE = 3.0  # the minimum ratio of total intensity to noise, which is an SNR of 3 dB
_BLOCKS_BEHIND = 5
_NOISE_ROWS = 0.15  # Noise must be visible over this fraction of the depth to be measured.
_EVEN_NOISE = 0.25  # the largest standard deviation of the noise's log intensity along a row
_MIN_BLOCKS = 36  # A smaller frame cannot provide a reference of good echo.
# If this fraction of a depth is lost in noise, the rest of it is held to a stricter limit.
_MOSTLY = 0.7

# Thresholds for the features in `_EchoFeatures`.
_SIDE_EDGE = 1.2  # the ratio of the lateral to the axial difference between distant samples
# limits of `line_change`, in general and on a line that has lost contact
_REPEATS, _RINGS = 0.6, 0.75
_NARROWER, _UNCORRELATED = 0.7, 0.25  # fractions of the echo's lateral correlation
_WIDE_BEAM, _LONG_PULSE = 0.8, 0.65  # the echo's lateral and axial correlation
# Below these values of `contrast` there is no speckle: always; next to an excluded region; and if
# the axial correlation has fallen by the same factor.
_CONSTANT, _FLAT, _STEADY = 0.15, 0.5, 0.75


@dataclass(frozen=True)
class _EchoFeatures:
    """The features of the signal in each block that distinguish speckle from artefacts."""

    axial: Array  # the correlation with a close neighbour along the beam
    lateral: Array  # the same across the beam
    contrast: Array  # the difference between distant samples, relative to Rayleigh speckle's
    line_change: Array  # the difference between distant lines, relative to distant depths
    side_edge: Array  # whether an edge runs down the lines, which also lowers `lateral`
    level: Array  # mean log intensity

    @classmethod
    def of(cls, differences: Array, moments: Array, sigma: float) -> "_EchoFeatures":
        sums = blur(differences, sigma)
        near_z, near_x, far_z, far_x = (sums[:, 0] + TINY) / (sums[:, 1] + TINY)
        far = np.minimum(far_z, far_x)  # An edge inflates only one of the two.
        axial, lateral = (infer_correlation(np.minimum(n, 2 * far), far) for n in (near_z, near_x))
        level = blur(moments[2], sigma) / (blur(moments[0], sigma) + TINY)
        line_change = far_x / np.minimum(far_z, RAYLEIGH_DIFFERENCE)
        side_edge = far_x > _SIDE_EDGE * far_z
        return cls(axial, lateral, far / RAYLEIGH_DIFFERENCE, line_change, side_edge, level)

    @property
    def repeats(self) -> Array:
        """A mask of the blocks in which distant lines are similar."""
        return self.line_change < _REPEATS

    def noise(self, axial: float, lateral: float, level: float) -> Array:
        """Find the blocks whose correlation is far below that of the frame's echo."""
        found = np.zeros(self.level.shape, bool)
        if axial > _INFORMATIVE:
            narrow_too = self.lateral < _NARROWER * lateral if lateral > _INFORMATIVE else True
            found |= (self.axial < _ECHO_FRACTION * axial) & narrow_too
        if lateral > _INFORMATIVE:
            # Filtered noise is correlated along the beam, so only the lateral correlation reveals
            # it.
            uncorrelated = ~self.side_edge & (self.lateral < _UNCORRELATED * lateral)
            if uncorrelated.any():
                found |= uncorrelated & ~self._in_focus(uncorrelated | found, lateral, level)
        return found

    def _in_focus(self, uncorrelated: Array, lateral: float, level: float) -> Array:
        """Find the blocks whose lines may be uncorrelated only because the beam is narrow.

        A focal zone is as bright as the echo behind it. If there is no echo behind it, it is
        brighter than most of the frame.
        """
        echo = (
            ~uncorrelated & ~self.repeats & (smooth(self.lateral, _WIDE) > _UNCORRELATED * lateral)
        )
        count = np.cumsum(echo[::-1], axis=0)[::-1]
        behind = np.cumsum((echo * self.level)[::-1], axis=0)[::-1] / np.maximum(count, 1)
        # Uncorrelated lines are strong evidence of noise only if the beam is wide.
        usual = level + _DIM / 10 if lateral > _WIDE_BEAM else level - _DIM
        return np.where(count >= _BLOCKS_BEHIND, self.level > behind - _DIM / 2, self.level > usual)

    def interference(self, axial: float) -> Array:
        """Find the blocks in which the signal varies too little to be speckle."""
        steady_under_noise = (self.contrast < _STEADY) & (self.axial < _STEADY * axial)
        steady_under_noise &= axial > _LONG_PULSE
        return self.repeats | steady_under_noise | (self.contrast < _CONSTANT)


def exclude_echo_free(frame: Envelope) -> Envelope:
    """Return the frame without its echo-free regions, which are recorded in `no_echo`."""
    # Exclusion uses the observed correlation, so the cell is measured without noise correction.
    measured, is_ivus = frame.noise, frame.geometry.name == "ivus"
    if measured is not None:
        frame = replace(frame, noise=None)
    blocks = Blocks.covering(frame, cells=2, fewest=48)
    moments = blocks.moments(frame)
    present = moments[0] > 0.25 * blocks.areas
    untouched = copy.copy(frame) if measured is None else replace(frame, noise=measured)
    untouched.no_echo = np.zeros(frame.shape, bool)
    if present.sum() < _MIN_BLOCKS:
        return untouched
    void, noise = _find_void_blocks(frame, blocks, moments, present)
    rings = measure_ring_down(frame) if is_ivus else 0
    if measured is not None and not is_ivus:
        void |= _find_low_snr(measured[blocks.middle_rows, None], moments, present)
    if not void.any() and not rings:
        return untouched
    no_echo = blocks.interpolate(average_locally(void, present, 0.6)[None], frame)[0] > 0.5
    no_echo[:rings] = frame.usable[:rings]
    kept = frame.within(~no_echo)
    if not kept.usable.any():
        raise NoDataError(
            "The frame holds no usable echo, only noise or interference.",
            "Give `exclude=False` to map it anyway.",
        )
    by_row = None if is_ivus else _measure_noise_by_row(moments, noise, present & ~void)
    if by_row is None:
        return replace(kept, no_echo=no_echo, noise=measured)
    # The spectrum shows only white noise, so its estimate is a lower bound.
    by_row = np.interp(np.arange(frame.shape[0]), blocks.middle_rows, by_row)
    by_row = by_row if measured is None else np.maximum(by_row, measured)
    return replace(kept, no_echo=no_echo, noise=by_row)


def _find_low_snr(noise: Array, moments: Array, present: Array) -> Array:
    """Find the blocks around which the echo is too weak relative to the measured noise."""
    count, intensity, _ = moments

    def under(ratio: float, sigma: float) -> Array:
        return present & (blur(intensity, sigma) < ratio * blur(count * noise, sigma))

    low_snr = under(_MIN_RATIO_TO_NOISE, 2 * _WIDE)
    lost = blur(low_snr, _WIDE).sum(axis=1) > _MOSTLY * blur(present, _WIDE).sum(axis=1)
    return low_snr | (lost[:, None] & under(2 * _MIN_RATIO_TO_NOISE, _WIDE))


def _find_void_blocks(
    frame: Envelope, blocks: Blocks, moments: Array, present: Array
) -> tuple[Array, Array]:
    """Return a mask of the blocks without echo, and a mask of those that contain noise."""
    axial, lateral = frame.cell.size
    # The envelope of white RF noise is itself correlated over one sample.
    near = max(1 + (axial > 3.5), round(axial / 4)), max(1, round(lateral / 4))
    far = max(math.ceil(1.5 * axial), 2), max(math.ceil(1.5 * frame.cell.lateral.max()), 2)
    differences = blocks.differences(frame, [(near[0], 0), (0, near[1]), (far[0], 0), (0, far[1])])
    narrow, wide = (_EchoFeatures.of(differences, moments, sigma) for sigma in (_NARROW, _WIDE))
    echo = _measure_best_echo(wide, present)
    noise = narrow.noise(*echo) & present
    if frame.geometry.name == "ivus":
        void = _grow_from_seeds(wide.noise(*echo) & present, noise)
        return _keep_beyond_wall(void, present), void
    interference = narrow.interference(echo[0]) & present
    seeds = (wide.noise(*echo) | wide.interference(echo[0])) & present
    seeds[0] |= interference[0]  # The ring-down of the transmit pulse is only a thin layer.
    void = _grow_from_seeds(seeds, noise | interference | (present & (narrow.contrast < _FLAT)))
    if void.any():
        void |= _find_lost_contact(void, present, narrow.line_change < _RINGS)
        void |= present & ~_grow_from_seeds(blur(present & ~void, _WIDE) > 0.4, present & ~void)
    return void, void & noise


def _measure_best_echo(features: _EchoFeatures, present: Array) -> tuple[float, float, float]:
    """Return the axial and lateral correlation and the log intensity of the frame's best echo."""
    speckle = present & ~features.repeats if (present & ~features.repeats).any() else present
    values = np.array([features.axial[speckle], features.lateral[speckle], features.level[speckle]])
    values = values[:, :: 1 + values.shape[1] // 2000]
    axial, lateral, level = np.sort(values)[:, int(0.75 * values.shape[1])]
    brightest = values[:2, np.argsort(values[2])[int(0.9 * values.shape[1]) :]].mean(axis=1)
    return max(axial, brightest[0]), max(lateral, brightest[1]), level


def _grow_from_seeds(seeds: Array, allowed: Array) -> Array:
    """Return the connected components of `allowed` that contain a seed."""
    if not (seeds & allowed).any():
        return np.zeros_like(allowed)
    labels = ndimage.label(allowed)[0]
    return np.isin(labels, labels[seeds & allowed])


def _find_lost_contact(void: Array, present: Array, repeats: Array) -> Array:
    """Find whole lines that contain the probe's reverberation and little else."""
    echo = (present & ~void).sum(axis=0)
    ringing = (present & repeats)[2 : len(void) // 2].sum(axis=0) >= 2
    lines = _grow_from_seeds(ringing[None], echo[None] < 0.5 * np.quantile(echo, 0.8))
    return present & (lines | (repeats & ndimage.binary_dilation(lines, iterations=4)))


def _keep_beyond_wall(void: Array, present: Array) -> Array:
    """Keep only the noise beyond each line's last echo, because blood may be as faint as noise."""
    echo = present & ~void
    last = len(void) - np.argmax(echo[::-1], axis=0)
    # A line without a wall, such as the guide wire's shadow, takes the wall of its neighbours.
    last = ndimage.grey_closing(last, max(3, len(last) // 6), mode="wrap")
    walled = np.any(echo[len(void) // 4 :], axis=0)
    last = np.where(walled, last, last[walled].min(initial=len(void)))
    return void & (np.arange(len(void))[:, None] >= last)


def measure_ring_down(frame: Envelope) -> int:
    """Count an IVUS frame's first rows that are ring-down, which is the same at all angles."""
    logs = frame.logs[: frame.shape[0] // 3]
    steps = np.abs(logs - np.roll(logs, max(1, frame.shape[1] // 24), axis=1))
    difference = np.nansum(steps, axis=1) / np.maximum(np.isfinite(steps).sum(axis=1), 1)
    return int(np.argmax(np.cumsum(np.r_[0, 0.6 * RAYLEIGH_DIFFERENCE - difference])))


def _measure_noise_by_row(moments: Array, noise: Array, echo: Array) -> Array | None:
    """Return the mean noise intensity in each row of blocks, or 0 where it is unreliable.

    Reverberation and clutter also lack correlation, but they are uneven and do not affect every
    line. A depth is therefore used only if its noise is even and its echo is clearly stronger.
    """
    core = ndimage.binary_erosion(noise, border_value=1)
    if core.any(axis=1).mean() < _NOISE_ROWS:
        return None
    intensity = moments[1] / np.maximum(moments[0], 1)
    level = np.log(average_locally(intensity, core, _NARROW) + TINY)
    count = np.maximum(ndimage.gaussian_filter1d(core.sum(axis=1) * 1.0, _WIDE), 1e-9)
    mean, square = (
        ndimage.gaussian_filter1d((core * level**n).sum(axis=1), _WIDE) / count for n in (1, 2)
    )
    echo_level = average_locally(intensity, echo, _WIDE)
    too_faint = (echo & (echo_level < _MIN_RATIO_TO_NOISE * np.exp(mean)[:, None])).sum(axis=1)
    is_even = (count > 1) & (square - mean**2 < _EVEN_NOISE**2)
    trusted = is_even & (too_faint <= 0.05 * echo.sum(axis=1))
    trusted = ndimage.binary_opening(trusted, np.ones(1 + int(_NOISE_ROWS * len(trusted))))
    return np.exp(mean) * trusted if trusted.any() else None
