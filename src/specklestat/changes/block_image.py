"""A frame reduced to blocks of one resolution cell, which is the form in which scans are compared.

Brightness is the natural logarithm of intensity throughout this package, so that a change of gain
is an additive term.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage, special

from specklestat.core.arrays import Array
from specklestat.core.errors import NoDataError
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import TINY, average_locally, blur
from specklestat.engine.frame import Frame
from specklestat.maps.adaptive import pool_gap
from specklestat.maps.detrending import BlockStatistics, DetrendedSpeckle
from specklestat.signal.annotations import find_scanned_pixels
from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope
from specklestat.stats.shape import approximate_shapes, log_gap_variances

DECIBELS = 10 / math.log(10)  # The decibels in one unit of brightness.
# Anatomy lies between these two Gaussian blurs, in blocks. Speckle is finer, and gain is coarser.
FINE_BLUR, _COARSE_BLUR = 2.0, 10.0
_BAND_VARIANCE = (
    0.75  # The share of the speckle's variance under the fine blur that is in the band.
)
# A B-mode does not state its dynamic range. This nominal value only sets the smallest change that
# is reported, and results are given in grey levels.
_NOMINAL_RANGE = 55 / DECIBELS
_BYTE_WHITE = 255
_BORDER = 0.02  # As a share of the image's longer side.
# The sides of a sector run along this share of its height, and diverge by this much in each row.
_LEAST_SECTOR_SIDE, _LEAST_WIDENING = 0.3, 0.4
_BMODE_BLOCKS = 110  # Along each side of the field of view.
_GREATEST_BMODE_M = 4.0  # Flat areas of a B-mode would otherwise seem to be known exactly.
_NEARLY_BLACK = 0.02  # As a share of the grey scale.
_BRIGHTNESSES = ("brightness", "mean_brightness", "anatomy")
_WEIGHTS = ("gap_weight", "brightness_weight", "seen")


@dataclass(frozen=True)
class GreyRange:
    """The black level, white level and field of view of a B-mode baseline."""

    black: float
    white: float
    field_of_view: Array

    @classmethod
    def of(cls, grey: Array) -> Self:
        """Bytes span 0 to 255. Other grey levels are assumed to span the whole scale."""
        known = grey[np.isfinite(grey)]
        if not known.size or known.min() == known.max():
            raise NoDataError("The image is blank.")
        is_bytes = grey.dtype == np.uint8
        black, white = (0, _BYTE_WHITE) if is_bytes else (float(known.min()), float(known.max()))
        # The border of the field of view stays still when the tissue moves, so it is left out.
        border = 2 * round(_BORDER * max(grey.shape)) + 1
        return cls(black, white, ndimage.minimum_filter(find_scanned_pixels(grey), border))

    @property
    def levels_per_unit(self) -> float:
        """The grey levels in one unit of brightness."""
        return (self.white - self.black) / _NOMINAL_RANGE

    @property
    def limits(self) -> tuple[float, float]:
        """The brightness below which the image counts as black, and the brightness of white."""
        return _NEARLY_BLACK * _NOMINAL_RANGE, _NOMINAL_RANGE

    @property
    def block_size(self) -> tuple[float, float]:
        """The size of a block in pixels. A scanner's filters hide the true resolution cell."""
        rows, columns = (self.field_of_view.any(axis=axis).sum() for axis in (1, 0))
        return max(rows / _BMODE_BLOCKS, 2), max(columns / _BMODE_BLOCKS, 2)

    def locate_apex(self) -> tuple[float, float] | None:
        """The row and column at which the sides of a sector meet, or None for a rectangle."""
        widths = self.field_of_view.sum(axis=1)
        top, widest = np.flatnonzero(widths)[0], widths.argmax()
        rows = np.arange(top, widest)[(widest - top) // 5 :]  # The top corners are often cut off.
        if len(rows) < _LEAST_SECTOR_SIDE * np.count_nonzero(widths):
            return None
        left = self.field_of_view[rows].argmax(axis=1)
        sides = np.transpose([widths[rows], left + widths[rows] / 2])
        (widening, drift), (width, middle) = np.polyfit(rows, sides, 1)
        if widening < _LEAST_WIDENING:
            return None
        return -width / widening, middle - drift * width / widening

    def measure_depths(self, blocks: Blocks) -> Array | None:
        """The depth of each block of a sector along its beam, in rows of blocks."""
        if (apex := self.locate_apex()) is None:
            return None
        rows, columns = (np.indices(blocks.shape) + 0.5) * np.reshape(blocks.size, (2, 1, 1))
        return np.hypot(rows - apex[0], columns - apex[1]) / blocks.size[0]

    def decompress(self, frame: Frame) -> Envelope:
        """An envelope whose log intensity is proportional to the grey level."""
        brightness = (frame.values.astype(f32) - self.black) / self.levels_per_unit
        inside = self.field_of_view[np.minimum(np.arange(len(brightness)), self._last_row)]
        known = brightness[inside & np.isfinite(brightness)]
        if not known.size or known.min() == known.max():
            raise NoDataError("The image is blank.")
        amplitude = np.where(inside, np.exp(brightness.clip(0, 2 * _NOMINAL_RANGE) / 2), 0)
        cell = frame.recipe.preparation.cell_size or self.block_size
        return Envelope.of(amplitude.astype(f32), frame.geometry, cell, clean=False)

    @property
    def _last_row(self) -> int:
        return len(self.field_of_view) - 1


@dataclass(frozen=True)
class BlockImage:
    """The brightness and the log-moment gap of each block of one frame."""

    brightness: Array
    mean_brightness: Array  # The logarithm of omega, which is a local mean that respects edges.
    anatomy: Array  # The brightness after total-variation denoising, which has sharper edges.
    brightness_weight: Array  # The inverse of the variance that speckle gives the brightness.
    intensity: Array  # The block's mean intensity over omega.
    gap: Array
    mean_gap: Array  # The gap of the adaptive Nakagami map.
    gap_weight: Array  # The number of independent samples, which is zero in a B-mode.
    off_edge: Array  # 1 in uniform tissue, falling to 0 on edges of the brightness.
    seen: Array  # The share of the block that holds echo.
    landmarks: Array  # Band-passed brightness and gap, in standard deviations of speckle.

    @classmethod
    def of(cls, envelope: Envelope, blocks: Blocks, is_bmode: bool = False) -> Self:
        """Summarise an envelope. That of a B-mode contributes its brightness alone."""
        speckle = DetrendedSpeckle.of(BlockStatistics.of(envelope, blocks))
        cells = speckle.cells
        mean_gap, gap_weight = speckle.broad_gap, np.zeros_like(speckle.weight)
        if not is_bmode:
            # The gap of layered or textured tissue is overdispersed, so its samples count for less.
            pooled = pool_gap(speckle)
            mean_gap, gap_weight = np.exp(pooled.log_gap), speckle.weight / pooled.excess
        m = np.minimum(approximate_shapes(mean_gap), _GREATEST_BMODE_M if is_bmode else np.inf)

        # These moments include lone reflectors, which are good landmarks and may be gas bubbles.
        count, total, logs = blocks.moments(envelope)
        log_variance = special.polygamma(1, np.median(m[count > 0]))
        landmarks = [
            band_pass(logs / np.maximum(count, 1), count / cells.per_omega, log_variance),
            band_pass(
                speckle.gap / np.median(mean_gap),
                gap_weight,
                np.median(log_gap_variances(mean_gap)),
            ),
        ]

        # A block's mean intensity is close to Gamma distributed with this shape. The variance of
        # its logarithm is close to 1 / shape + 1 / (2 shape^2).
        shape = m * np.maximum(count / cells.per_omega, 1)
        bias = special.digamma(shape) - np.log(shape)
        weight = shape**2 / (shape + 0.5) * np.minimum(count / cells.per_omega, 1)
        intensity = np.where(total > 0, total / np.maximum(count, 1), cells.intensity)
        offset = f32(2 * math.log(envelope.scale))
        return cls(
            brightness=np.log(intensity) - bias + offset,
            mean_brightness=np.log(speckle.omega) + offset,
            anatomy=speckle.brightness + offset,
            brightness_weight=weight,
            intensity=cells.intensity / speckle.omega,
            gap=speckle.gap,
            mean_gap=mean_gap,
            gap_weight=gap_weight,
            off_edge=np.where(cells.reflectors, f32(0), speckle.off_edge),
            seen=count / blocks.areas,
            landmarks=np.array(landmarks[:1] if is_bmode else landmarks, f32),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of blocks along and across the beam."""
        return self.gap.shape

    def warp(self, displacement: Array) -> Self:
        """The image after the tissue has moved. What enters the frame has no weight."""
        warped = {
            each.name: warp(getattr(self, each.name), displacement, each.name in _WEIGHTS)
            for each in fields(self)
        }
        return type(self)(**warped)

    def amplify(self, gain: Array) -> Self:
        """The image at another gain."""
        return replace(self, **{name: getattr(self, name) + gain for name in _BRIGHTNESSES})

    def clip(self, low: Array, high: Array) -> Self:
        """The image as a display shows it that saturates at these levels of brightness."""
        return replace(self, **{n: np.clip(getattr(self, n), low, high) for n in _BRIGHTNESSES})

    @classmethod
    def average(cls, images: Sequence[Self]) -> Self:
        """The mean of registered images.

        Their weights are averaged and not added, because frames of one recording may share their
        speckle.
        """
        seen = np.array([image.seen for image in images]) + f32(1e-6)
        shares = seen / seen.sum(axis=0)
        means: dict[str, Any] = {
            each.name: sum(
                getattr(image, each.name) * share
                for image, share in zip(images, shares, strict=True)
            )
            for each in fields(cls)
        }
        return cls(**means)


def warp(values: Array, displacement: Array, zero_outside: bool = False) -> Array:
    """Move channels of blocks. `displacement` gives how far each block of the result has come."""
    origins = np.indices(values.shape[-2:]) - displacement
    mode = "grid-constant" if zero_outside else "nearest"
    channels = values.reshape(-1, *values.shape[-2:])
    warped = [ndimage.map_coordinates(each, origins, f32, order=1, mode=mode) for each in channels]
    return np.reshape(warped, values.shape)


def combine_weights(first: Array, second: Array) -> Array:
    """The inverse variance of a difference, given those of its two terms."""
    return first * second / (first + second + TINY)


def band_pass(values: Array, samples: Array, variance: float = 1.0) -> Array:
    """The scales at which anatomy lies. `variance` is that of one independent sample."""
    band = average_locally(values, samples, FINE_BLUR) - average_locally(
        values, samples, _COARSE_BLUR
    )
    pooled = blur(samples, FINE_BLUR) * 4 * np.pi * FINE_BLUR**2
    return band * np.sqrt(pooled / (_BAND_VARIANCE * variance)) * (samples > 0)
