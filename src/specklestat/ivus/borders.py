"""Where a network sees the lumen's border and the wall, and contours that are steady along them.

The network was trained on simulated arteries alone, by training/ivus.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.networks import session

# Radii are shares of the field of view here. Without any evidence a border's spread is 0.34.
_SPREAD_LEVELS = np.array([0.16, 0.5, 0.84])  # a median, and a standard deviation to each side
_LEAST_SPREAD = 0.002
_UNSURE = 0.03  # 0.15 mm in the usual field of 5 mm
_LOST = 0.08  # the median spread of a border that is not there
_RIM = 0.97  # beyond it a border is out of view
_MOST_OUT_OF_VIEW, _LEAST_SEEN, _MOST_INFERRED_LUMEN = 0.25, 1 / 6, 0.75  # of a contour's lines
_CRAMPED, _MOST_INFERRED_CRAMPED = 0.5, 0.4  # a lumen's radius, and a share of the wall's lines
_DESPIKING = (1, 5)  # a median over five lines
_HARMONICS = (14, 9)  # at which the lumen and the wall are smoothed to half


@dataclass(frozen=True)
class Sighting:
    """One frame's borders as (lumen or wall, angle)."""

    radii: Array
    spread: Array  # a standard deviation
    hidden: Array  # by a shadow or a branch, or out of view
    calcium: Array  # for each angle

    @property
    def inferred(self) -> Array:
        """Where a border is continued rather than seen."""
        unsure = ndimage.median_filter(self.spread, _DESPIKING, mode="wrap") > _UNSURE
        return self.hidden | unsure

    @property
    def found(self) -> Array:
        """For each border, whether enough of it shows to give an area."""
        out_of_view = np.mean(self.radii + self.spread > _RIM, axis=1) > _MOST_OUT_OF_VIEW
        lost = np.median(self.spread, axis=1) > _LOST
        inferred = self.inferred.mean(axis=1)
        found = ~out_of_view & ~lost & (np.mean(~self.hidden, axis=1) >= _LEAST_SEEN)
        lumen = found[0] and inferred[0] <= _MOST_INFERRED_LUMEN
        # With little room beyond the lumen, a wall that does not show may well lie out of view.
        cramped = np.median(self.radii[0]) > _CRAMPED and inferred[1] > _MOST_INFERRED_CRAMPED
        return np.array([lumen, lumen and found[1] and not cramped])


def sighted(picture: Array) -> Sighting:
    """The borders in an unwrapped picture, from the network's answers to it and its mirror."""
    network = session(__package__, "borders")
    first, mirrored = (
        network.run(None, {"planes": np.ascontiguousarray(picture[None, None, :, ::way])})[0][0]
        for way in (1, -1)
    )
    logits = np.array([first, mirrored[..., ::-1]])
    chances = special.softmax(logits[:, :2], axis=2).mean(axis=0)
    # Each row adds the part of itself that lies under a level of the cumulative probability.
    under = _SPREAD_LEVELS.reshape(-1, 1, 1, 1).astype(np.float32) - chances.cumsum(axis=1)
    low, radii, high = np.clip(under / (chances + np.float32(1e-9)) + 1, 0, 1).mean(axis=2)
    marks = ndimage.uniform_filter1d(logits[:, 2:].mean(axis=(0, 2)), 3, mode="wrap") > 0
    return Sighting(radii, np.maximum((high - low) / 2, _LEAST_SPREAD), marks[:2], marks[2])


def steadied(radii: Array, spread: Array) -> Array:
    """One border of consecutive frames, as (frame, angle), with each leaning on its neighbours.

    This is a Kalman smoother of a random walk. The size of each step is measured where both
    frames are sure, so a border that shows stays where it is, however fast the vessel changes,
    and one in a shadow follows the frames in which it shows.
    """
    variance = spread**2
    weight = 1 / (variance[1:] + variance[:-1])
    steps = (weight * np.diff(radii, axis=0) ** 2).sum(axis=1) / weight.sum(axis=1)
    radii, variance = radii.copy(), variance.copy()
    for at, step in enumerate(steps):
        gain = variance[at + 1] / (variance[at + 1] + variance[at] + step)
        radii[at + 1] += gain * (radii[at] - radii[at + 1])
        variance[at + 1] *= 1 - gain
    for at in reversed(range(len(steps))):
        radii[at] += variance[at] / (variance[at] + steps[at]) * (radii[at + 1] - radii[at])
    return radii


def rounded(radii: Array, border: int) -> Array:
    """Contours, as (frame, angle), without spikes and ripples."""
    radii = ndimage.median_filter(radii, _DESPIKING, mode="wrap")
    spectrum = np.fft.rfft(radii)
    return np.fft.irfft(spectrum / (1 + (np.arange(spectrum.shape[1]) / _HARMONICS[border]) ** 4))
