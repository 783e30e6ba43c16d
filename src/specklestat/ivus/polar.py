"""One IVUS frame on the coarse polar grid on which its tissues are classified."""

import math
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, Margin, blur, denoise_total_variation
from specklestat.scan.stacks import blank
from specklestat.signal.exclusion import measure_ring_down
from specklestat.signal.samples import Envelope

TISSUES = {1: "lumen", 2: "lipidic", 3: "fibrotic", 4: "calcified"}
LUMEN, LIPIDIC, CALCIFIED = 1, 2, 4
LABEL_COUNT = 1 + len(TISSUES)  # This includes the label 0, which means no tissue.
_MARGIN = 16  # Filters wrap around the catheter by this many lines.
_MIN_SAMPLES, _MIN_SIDE = 256, 16
# Stored plaque models depend on the values below.
_FILLING_BLUR = 3  # Missing samples are filled by a blur of this many rows.
# These set the total variation denoising that removes the speckle.
_FILLED_WEIGHT, _EDGE_COST, _DENOISING_STEPS = 0.02, 2.2, 40
_WALL_QUANTILE = 0.8


def choose_isotropic_factor(shape: tuple[int, ...]) -> int:
    """Return the factor of downsampling in depth that leaves about as many radii as angles."""
    return max(1, round(shape[-2] / shape[-1]))


def average_rows(frame: Array, factor: int) -> Array:
    """Average each group of `factor` rows, ignoring missing samples."""
    groups = frame[: len(frame) // factor * factor].reshape(-1, factor, frame.shape[1])
    count = (groups > 0).sum(axis=1, dtype=np.float32)
    return np.fmax(groups, 0).sum(axis=1) / np.where(count > 0, count, np.float32(np.nan))


@dataclass(frozen=True)
class Polar:
    """An envelope without its ring-down, downsampled to about as many radii as angles."""

    frame: Envelope
    factor: int  # The number of the frame's rows that are averaged into one.
    amplitude: Array  # It is divided by `frame.scale`, and is NaN where samples are missing.
    ring_down_rows: int  # The number of this grid's rows that are ring-down.

    @classmethod
    def of(cls, frame: Envelope, factor: int | None = None) -> "Polar":
        """Create the grid from a frame at its full resolution."""
        factor = factor or choose_isotropic_factor(frame.shape)
        amplitude, ring_down_rows = (
            average_rows(frame.amplitude, factor),
            math.ceil(measure_ring_down(frame) / factor),
        )
        amplitude[:ring_down_rows] = np.nan
        if np.isfinite(amplitude).sum() < _MIN_SAMPLES or min(amplitude.shape) < _MIN_SIDE:
            raise NoDataError("The frame holds too few usable samples beyond the catheter.")
        return cls(frame, factor, amplitude, ring_down_rows)

    @lazy
    def present(self) -> Array:
        """An array that is 1 where there is a sample, and 0 where it is missing."""
        return np.isfinite(self.amplitude).astype(f32)

    @lazy
    def level(self) -> Array:
        """The log intensity, with missing samples filled from their surroundings."""
        level = 2 * np.log(self.amplitude)
        filled = self.average(np.nan_to_num(level), _FILLING_BLUR, self.present)
        return np.where(self.present > 0, level, filled)

    @lazy
    def brightness(self) -> Array:
        """The log intensity, with its speckle removed by total variation denoising."""
        level = self._margin.added(self.level)
        weight = self._margin.added(self.present + f32(_FILLED_WEIGHT))
        flat = denoise_total_variation(
            level, weight, np.full_like(level, _EDGE_COST), _DENOISING_STEPS
        )
        return self._margin.removed(flat)

    @lazy
    def reference(self) -> float:
        """The log intensity of the vessel wall. Features relative to it do not depend on gain."""
        return float(np.quantile(self.brightness[self.ring_down_rows :: 2, ::2], _WALL_QUANTILE))

    def blur(self, channels: Array, sigma: float) -> Array:
        """Apply a Gaussian blur that wraps around in angle."""
        return self._margin.removed(blur(self._margin.added(channels), sigma))

    def average(self, channels: Array, sigma: float, weight: Array) -> Array:
        """Return a weighted Gaussian local mean that wraps around in angle."""
        return self.blur(channels * weight, sigma) / (self.blur(weight, sigma) + TINY)

    @property
    def _margin(self) -> Margin:
        return Margin(_MARGIN, self.frame.geometry.wraps)

    def to_polar_grid(self, labels: Array) -> Array:
        """Convert labels from the frame's grid to this grid."""
        return labels[self.factor // 2 :: self.factor][: len(self.amplitude)]

    def to_frame_grid(self, values: Array) -> Array:
        """Convert values from this grid to the frame's grid."""
        rows = np.minimum(np.arange(self.frame.shape[0]) // self.factor, len(self.amplitude) - 1)
        return values.take(rows, axis=-2)


@dataclass(frozen=True)
class UnwrappedPolar(Polar):
    """The polar grid of a Cartesian image.

    Its two look-up tables hold flat indices. An index one past the end marks a point that lies
    outside the other grid.
    """

    wrapping: Array  # For each pixel of the image, the index of its sample on this grid.
    samples: Array  # For each sample of this grid, the index of its pixel in the image.

    def to_polar_grid(self, labels: Array) -> Array:
        return np.append(labels.ravel(), labels.dtype.type(0))[self.samples]

    def to_frame_grid(self, values: Array) -> Array:
        flat = values.reshape(*values.shape[:-2], -1)
        outside = blank((*flat.shape[:-1], 1), flat.dtype)
        return np.concatenate([flat, outside], axis=-1).take(self.wrapping, axis=-1)
