"""One IVUS frame on the grid where it is analysed."""

import math
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, Margin, blur, total_variation
from specklestat.scan.stacks import blank
from specklestat.signal.exclusion import ring_down
from specklestat.signal.samples import Envelope

TISSUES = {1: "lumen", 2: "lipidic", 3: "fibrotic", 4: "calcified"}
LUMEN, LIPIDIC, CALCIFIED = 1, 2, 4
LABEL_COUNT = 1 + len(TISSUES)  # with 0, for none
_MARGIN = 16
_FEWEST_SAMPLES, _SHORTEST_SIDE = 256, 16
# Stored plaque models depend on these.
_FILLING_BLUR = 3  # rows
_FILLED_WEIGHT, _EDGE_COST, _FLATTENING_STEPS = 0.02, 2.2, 40
_WALL_QUANTILE = 0.8


def isotropic_factor(shape: tuple[int, ...]) -> int:
    """The downsampling that leaves as many radii as angles."""
    return max(1, round(shape[-2] / shape[-1]))


def row_means(frame: Array, factor: int) -> Array:
    """The mean of each `factor` rows, without their missing samples."""
    groups = frame[: len(frame) // factor * factor].reshape(-1, factor, frame.shape[1])
    count = (groups > 0).sum(axis=1, dtype=np.float32)
    return np.fmax(groups, 0).sum(axis=1) / np.where(count > 0, count, np.float32(np.nan))


@dataclass(frozen=True)
class Polar:
    """The envelope averaged down to as many radii as angles, without the ring-down."""

    frame: Envelope
    factor: int
    amplitude: Array  # at the frame's unit scale; NaN where missing
    rings: int  # rows of this grid

    @classmethod
    def of(cls, frame: Envelope, factor: int | None = None) -> "Polar":
        """The grid of a frame at its full resolution."""
        factor = factor or isotropic_factor(frame.shape)
        amplitude, rings = row_means(frame.amplitude, factor), math.ceil(ring_down(frame) / factor)
        amplitude[:rings] = np.nan
        if np.isfinite(amplitude).sum() < _FEWEST_SAMPLES or min(amplitude.shape) < _SHORTEST_SIDE:
            raise NoDataError("The frame holds too few usable samples beyond the catheter.")
        return cls(frame, factor, amplitude, rings)

    @lazy
    def present(self) -> Array:
        """1 where there is a sample, else 0."""
        return np.isfinite(self.amplitude).astype(f32)

    @lazy
    def level(self) -> Array:
        """Log intensity, with gaps filled from their surroundings."""
        level = 2 * np.log(self.amplitude)
        filled = self.mean(np.nan_to_num(level), _FILLING_BLUR, self.present)
        return np.where(self.present > 0, level, filled)

    @lazy
    def brightness(self) -> Array:
        """The level without its speckle."""
        level = self._margin.added(self.level)
        weight = self._margin.added(self.present + f32(_FILLED_WEIGHT))
        flat = total_variation(level, weight, np.full_like(level, _EDGE_COST), _FLATTENING_STEPS)
        return self._margin.removed(flat)

    @lazy
    def reference(self) -> float:
        """The level of the vessel's wall, which follows the scanner's gain."""
        return float(np.quantile(self.brightness[self.rings :: 2, ::2], _WALL_QUANTILE))

    def blurred(self, planes: Array, sigma: float) -> Array:
        """A Gaussian blur that wraps round in angle."""
        return self._margin.removed(blur(self._margin.added(planes), sigma))

    def mean(self, planes: Array, sigma: float, weight: Array) -> Array:
        """A weighted Gaussian mean that wraps round in angle."""
        return self.blurred(planes * weight, sigma) / (self.blurred(weight, sigma) + TINY)

    @property
    def _margin(self) -> Margin:
        return Margin(_MARGIN, self.frame.geometry.wraps)

    def coarse(self, labels: Array) -> Array:
        """Labels of the frame on this grid."""
        return labels[self.factor // 2 :: self.factor][: len(self.amplitude)]

    def fine(self, values: Array) -> Array:
        """Values of this grid on the frame's."""
        rows = np.minimum(np.arange(self.frame.shape[0]) // self.factor, len(self.amplitude) - 1)
        return values.take(rows, axis=-2)


@dataclass(frozen=True)
class UnwrappedPolar(Polar):
    """The grid of a picture. Its indices are flat, and one past the end stands for outside."""

    wrapping: Array  # for each pixel of the picture, its place on this grid
    samples: Array  # for each place on this grid, its pixel

    def coarse(self, labels: Array) -> Array:
        return np.append(labels.ravel(), labels.dtype.type(0))[self.samples]

    def fine(self, values: Array) -> Array:
        flat = values.reshape(*values.shape[:-2], -1)
        outside = blank((*flat.shape[:-1], 1), flat.dtype)
        return np.concatenate([flat, outside], axis=-1).take(self.wrapping, axis=-1)
