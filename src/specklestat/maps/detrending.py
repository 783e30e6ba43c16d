"""Detrending: the local mean intensity of a frame, and the speckle's deviation from it.

The frame is divided into blocks of about one resolution cell. Isolated reflectors, such as wires,
bubbles and portal tracts, are removed first, because they are not speckle. Omega is then estimated
without crossing edges, and each block's log-moment gap is computed relative to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.caching import lazy
from specklestat.core.kernels.compilation import f32
from specklestat.core.kernels.smoothing import (
    TINY,
    Margin,
    average_locally,
    blur,
    compute_level_variance,
    denoise_total_variation,
    gate,
    measure_step_height,
    sum_under_guides,
)
from specklestat.engine.analysis import Output
from specklestat.signal.blocks import Blocks
from specklestat.signal.samples import Envelope
from specklestat.stats.noise import (
    DARK_LEVEL,
    MAX_NOISE_FRACTION,
    LowerTail,
    fit_lower_tail,
    predict_dark_fractions,
)
from specklestat.stats.shape import approximate_shapes

# scripts/calibrate.py shows the effect of each tuned constant on simulated scans. Omega is smoothed
# with a standard deviation of 4.6 blocks, so finer texture counts towards m.
BRIGHTNESS_LEVEL = 3
_EDGE_STEP = 0.5  # In log intensity. A step of 2.2 dB halves a block's weight.
_SAME_BRIGHTNESS = 0.9  # Blocks that differ by more than this (3.9 dB) are not averaged together.
_BRIGHT_BLOCK = 40  # A block 16 dB above its surroundings is not speckle, and counts as an edge.
# The cost of an edge grows with the roughness, which is clipped to the first two values and raised
# to the power of the third.
_EDGE_COST = (0.5, 2.2, 1.2)
_BROAD = 3  # the blur of an unguided local mean, in blocks
# the lag of the depth gradient and the length of its median filter, in blocks
_TREND_LAG, _TREND_ROWS = 4, 31
_STEEP = 0.1  # in log intensity per block; attenuation of half this does no harm
_BLOCK_GAP = 0.4  # the approximate log-moment gap within one block of Rayleigh speckle
# The side of a frame fades if its log intensity falls by this much per block, and by 3 dB in total.
_FADE_SLOPE, _FADE_TOTAL = 0.05, 0.7
_FADE_BLUR, _MIN_FADE_ROWS = 1.5, 20  # blocks
_WRAP_MARGIN = 24
_TILE = 4  # blocks; sums over tiles this wide are nearly independent
_TAIL_BLUR = 2  # tiles
_TAIL_BLOCKS = 8000
_TOTAL_VARIATION_STEPS = 45
_SMOOTHER_FREEDOM = 2.06  # the degrees of freedom per kernel area, for two passes of smoothing
_RAYLEIGH_ROUGHNESS = 0.52  # the log-moment gap of Rayleigh speckle under a blur of one block

REFLECTOR = {"reflector": Output("isolated reflector, left out of the estimates", dtype=bool)}
# A peak's surroundings lie between these distances from it, in blocks.
_OUTER_RADIUS, _INNER_RADIUS = 7, 2.5
# A reflector is at least 11.5 dB above their median, which one Rayleigh block in a million reaches.
_MIN_RISE = np.log(14)
_UPPER_QUANTILE = 0.8  # Their roughness is the rise of this quantile above their median.
_RISE_PER_ROUGHNESS = 4.4  # This gives `_MIN_RISE` in Rayleigh speckle, and 18 dB where m is 0.5.
_SIDE_LOBE_RISE = np.log(3)  # Blocks that adjoin a peak and rise this far are its side lobes.
_MIN_SURROUNDING_BLOCKS = 40
# A reflector's echo may be wide, but it is about one pulse long, and a little more if it rings. An
# echo that is spread over more rows of blocks comes from bright tissue.
_MAX_REFLECTOR_ROWS = 3.5
_STEPS = np.arange(-_OUTER_RADIUS, _OUTER_RADIUS + 1)
_DISTANCE = np.hypot(*np.meshgrid(_STEPS, _STEPS))
_AROUND = (_DISTANCE > _INNER_RADIUS) & (_DISTANCE <= _OUTER_RADIUS)
_IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class BlockStatistics:
    """Statistics of blocks of about one resolution cell, with margins if the lines wrap around."""

    blocks: Blocks
    count: Array  # the number of usable samples
    intensity: Array  # their mean intensity
    spread: Array  # their log-moment gap
    per_omega: Array  # for each row, the samples per independent sample for omega
    per_gap: Array  # the same for the gap
    noise: Array  # for each row, the mean noise intensity, or 0 where none was measured
    reflectors: Array  # the blocks that were left out because they contain a reflector
    dark: Array | None  # the dark fraction, if noise was measured

    @classmethod
    def of(cls, frame: Envelope, blocks: Blocks | None = None) -> "BlockStatistics":
        """Compute a frame's block statistics. Empty blocks are filled in, and have no weight."""
        blocks = blocks or cls.blocks_of(frame)
        count, total, logs = Margin(_WRAP_MARGIN, blocks.wraps).added(blocks.moments(frame))
        divisor = np.maximum(count, 1)
        intensity, mean_log = total / divisor, logs / divisor
        reflectors = find_reflectors(np.log(intensity + TINY), total > 0)
        filled = (total > 0) & ~reflectors
        count = count * filled
        if not filled.all():
            mean_log = np.where(filled, mean_log, average_locally(mean_log, count, _BROAD))
            # Speckle's mean exceeds its geometric mean, and a filled block must not look darker.
            intensity = np.where(filled, intensity, np.exp(mean_log + f32(_BLOCK_GAP) * reflectors))
        noise = np.zeros(frame.shape[0]) if frame.noise is None else frame.noise
        per_omega, per_gap, noise = (
            each[blocks.middle_rows, None].astype(f32) for each in (*frame.cell.redundancy(), noise)
        )
        spread = np.log(intensity) - mean_log
        dark = None
        if frame.noise is not None:
            sums = blocks.dark_sums(frame, DARK_LEVEL * frame.noise)
            dark = Margin(_WRAP_MARGIN, blocks.wraps).added(sums) / divisor
        return cls(blocks, count, intensity, spread, per_omega, per_gap, noise, reflectors, dark)

    @staticmethod
    def blocks_of(frame: Envelope) -> Blocks:
        """Cover a frame with blocks of one resolution cell."""
        return Blocks.covering(frame, cells=1, fewest=9)

    def reflector_samples(self, frame: Envelope) -> Array:
        """Return a mask of the samples that isolated reflectors cover."""
        if not self.reflectors.any():
            return np.zeros(frame.shape, bool)
        return self.blocks.repeat(self.margin.removed(self.reflectors)) & frame.usable

    @property
    def margin(self) -> Margin:
        """The wrap-around margin that this grid adds to its blocks."""
        return Margin(_WRAP_MARGIN, self.blocks.wraps)

    def on_samples(self, planes: Sequence[Array] | Array, frame: Envelope) -> Array:
        """Interpolate channels of block values onto the frame's grid."""
        return self.blocks.interpolate(self.margin.removed(np.array(planes)), frame)

    @lazy
    def mean_log(self) -> Array:
        """Each block's mean log intensity."""
        return np.log(self.intensity) - self.spread

    def flattened(self, values: Array, weights: Array, redundancy: Array, cost: Array) -> Array:
        """Denoise block values by total variation, which preserves edges.

        `cost` is in standard deviations of one independent sample.
        """
        typical, usual = self.blocks.areas.mean(), redundancy.mean()
        fidelity = weights / typical * np.sqrt(usual / redundancy) + f32(1e-3)
        return denoise_total_variation(
            values, fidelity, cost * np.sqrt(usual / typical), _TOTAL_VARIATION_STEPS
        )


@dataclass(frozen=True)
class DetrendedSpeckle:
    """The block statistics relative to the local mean intensity, omega."""

    cells: BlockStatistics
    brightness: Array  # the denoised log intensity
    off_edge: Array  # 1, falling to 0 on brightness edges
    omega: Array
    gap: Array  # each block's mean of I / omega - 1 - log(I / omega)
    weight: Array  # the number of independent samples in each block
    broad_gap: Array  # the unguided local mean of the gap
    slices: Array | float = 1.0  # the number of independent slices that the gap averages

    @classmethod
    def of_frame(cls, frame: Envelope) -> "DetrendedSpeckle":
        """Detrend a frame, or return the cached result that its map and its regions share."""
        if cls not in frame.derived:
            frame.derived[cls] = cls.of(BlockStatistics.of(frame))
        return frame.derived[cls]

    @classmethod
    def of(cls, cells: BlockStatistics) -> "DetrendedSpeckle":
        """Estimate omega without crossing edges, and compare every block with it."""
        whole, trend_gain = cells, np.exp(_estimate_depth_trend(cells) + _estimate_side_fade(cells))
        cells = replace(cells, intensity=cells.intensity / trend_gain)
        roughness = _measure_roughness(cells)
        # Heterogeneous tissue has bright spots that are not structure, so edges cost more there.
        cost = np.clip(roughness, *_EDGE_COST[:2]) ** f32(_EDGE_COST[2])
        brightness = cells.flattened(np.log(cells.intensity), cells.count, cells.per_omega, cost)
        off_edge = f32(1.0001) - gate(measure_step_height(brightness, 0.8) / f32(_EDGE_STEP))
        brightest = f32(_BRIGHT_BLOCK) * np.maximum(roughness, 1) ** 2 * np.exp(brightness)
        reflectors = cells.intensity > brightest
        if reflectors.any():
            off_edge[blur(reflectors, 0.7) > 0.02] = 1e-6
        omega, support = _estimate_omega(cells, brightness, cells.count * off_edge)
        ratio = cells.intensity / omega
        gap = ratio - 1 - np.log(ratio) + cells.spread
        weight = cells.count * off_edge / cells.per_gap
        broad = np.maximum(average_locally(gap, weight, _BROAD), f32(1e-3))
        # A fitted omega absorbs half a unit of deviance for each degree of freedom, which is added
        # back.
        freedom = _SMOOTHER_FREEDOM / (2 * math.pi * compute_level_variance(BRIGHTNESS_LEVEL))
        least = 0.1 * cells.blocks.areas.mean()
        gap += (
            freedom * cells.per_omega / np.maximum(support, least) / (2 * approximate_shapes(broad))
        )
        return cls(
            whole, brightness + np.log(trend_gain), off_edge, omega * trend_gain, gap, weight, broad
        )

    @property
    def noise_share(self) -> Array:
        """The fraction of each block's omega that is measured noise."""
        return np.minimum(self.cells.noise / self.omega, f32(MAX_NOISE_FRACTION))

    @lazy
    def lower_tail(self) -> LowerTail:
        """The shape of the echo's lower tail, on which the noise correction depends."""
        cells = self.cells
        if cells.dark is None:
            return LowerTail()
        ratio = cells.intensity / self.omega
        # The gap as it was observed about the fitted omega, like the dark fraction.
        gap = ratio - 1 - np.log(ratio) + cells.spread
        weight = cells.count * self.off_edge * (cells.noise > 0)
        planes = cells.margin.removed(np.array([weight, gap, ratio, cells.dark, self.noise_share]))
        step = 1 + gap.size // _TAIL_BLOCKS  # A large frame needs only some of its rows.
        weight, gap, ratio, dark, fraction = planes[:, ::step]
        tile_weight = sum_tiles(weight)
        local_gap = average_locally(
            sum_tiles(weight * gap) / (tile_weight + TINY), tile_weight, _TAIL_BLUR
        )
        local_gap = local_gap.repeat(_TILE, 0).repeat(_TILE, 1)[: len(gap), : gap.shape[1]]
        nakagami, k = predict_dark_fractions(np.log(np.maximum(local_gap, 1e-3)), fraction)
        residuals = [dark - nakagami, nakagami * (gap - local_gap), nakagami * (ratio - 1)]
        excess, *covariates = sum_tiles(weight * residuals)[:, tile_weight > 0]
        return fit_lower_tail(excess, np.transpose(covariates), np.sum(weight * (k - nakagami)))


def sum_tiles(values: Array) -> Array:
    """Sum over tiles of blocks that are wide enough to be nearly independent."""
    for axis in (-2, -1):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], _TILE), axis)
    return values


def _estimate_depth_trend(cells: BlockStatistics) -> Array:
    """Estimate the smooth trend of log intensity with depth. Its median slope ignores steps.

    If steep attenuation were left in, total variation would turn it into a staircase, and omega
    would follow the speckle within each step.
    """
    level, filled = cells.mean_log, cells.count > 0
    pairs = filled[_TREND_LAG:] & filled[:-_TREND_LAG]
    if len(pairs) < _TREND_ROWS // 2:
        return np.zeros((len(level), 1), f32)
    rises = (level[_TREND_LAG:] - level[:-_TREND_LAG]) * pairs
    rises = rises.sum(axis=1) / np.maximum(pairs.sum(axis=1), 1)
    slopes = ndimage.median_filter(rises / _TREND_LAG, _TREND_ROWS)
    slopes = ndimage.gaussian_filter1d(np.pad(slopes, _TREND_LAG // 2, "edge"), _TREND_ROWS / 5)
    trend = np.cumsum(slopes * np.clip(2 * np.abs(slopes) / _STEEP - 1, 0, 1))
    return (trend - trend.mean())[:, None].astype(f32)


def _estimate_side_fade(cells: BlockStatistics) -> Array:
    """Estimate the fall of log intensity towards each side of the frame, by column.

    A linear probe's aperture is truncated at its ends, where the gain can fall by 10 dB within a
    few resolution cells. That is too fast for the local mean to follow, so it would lower m.
    """
    level, filled = cells.mean_log, cells.count > 0
    if cells.blocks.wraps or level.shape[1] < 2:
        return np.zeros(level.shape[1], f32)
    pairs = filled[:, 1:] & filled[:, :-1]
    rows = pairs.sum(axis=0)
    rises = (np.diff(level, axis=1) * pairs).sum(axis=0) / np.maximum(rows, 1)
    slopes = ndimage.gaussian_filter1d(rises, _FADE_BLUR) * (rows >= _MIN_FADE_ROWS)
    kept = np.zeros_like(slopes)
    for inwards in (1, -1):
        rising = inwards * slopes[::inwards]
        from_side = rising * np.cumprod(rising > _FADE_SLOPE)
        if from_side.sum() > _FADE_TOTAL:
            kept[::inwards] += inwards * from_side
    return np.r_[0, np.cumsum(kept)].astype(f32)


def _measure_roughness(cells: BlockStatistics) -> Array:
    """Return the gap within about one block, relative to that of Rayleigh speckle."""
    moments = np.array([cells.intensity, cells.mean_log])
    mean, mean_log = average_locally(moments, cells.count, 1)
    rough = np.log(np.maximum(np.log(mean + TINY) - mean_log, f32(1e-3)))
    return np.exp(average_locally(rough, cells.count, 2.5)) / f32(_RAYLEIGH_ROUGHNESS)


def _estimate_omega(
    cells: BlockStatistics, brightness: Array, weight: Array
) -> tuple[Array, Array]:
    """Return the local mean intensity, and the number of samples per block that support it.

    A second pass smooths the residual of the first, which corrects steep gain near a border.
    """
    guides = np.array([brightness / f32(_SAME_BRIGHTNESS), np.zeros_like(brightness)])
    omega = np.ones_like(brightness)
    for _ in range(2):
        residual = cells.intensity / omega
        *_, (total, support) = sum_under_guides(residual, weight, guides, BRIGHTNESS_LEVEL)
        omega = np.where(total > TINY, omega * total / (support + TINY), np.exp(brightness))
    return omega, support


def find_reflectors(level: Array, present: Array) -> Array:
    """Find the blocks that isolated reflectors cover, given each block's log intensity.

    A reflector is far brighter than the surrounding speckle could be. Sparse scatterers and texture
    also have bright spots, so a peak is judged against the roughness of its surroundings.
    """
    found = np.zeros(np.add(level.shape, 2 * _OUTER_RADIUS), bool)
    may_be_one = level > average_locally(level, present, 4) + 0.8 * _MIN_RISE
    rows, columns = np.nonzero(present & may_be_one)
    if not len(rows):
        return np.zeros_like(present)
    padded = np.pad(np.where(present, level, np.nan), _OUTER_RADIUS, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, _DISTANCE.shape)
    near = windows[
        rows, columns, _OUTER_RADIUS - 1 : _OUTER_RADIUS + 2, _OUTER_RADIUS - 1 : _OUTER_RADIUS + 2
    ]
    is_peak = ~np.any(near > level[rows, columns, None, None], axis=(1, 2))
    rows, columns = rows[is_peak], columns[is_peak]
    around = np.sort(windows[rows, columns][:, _AROUND], axis=1)  # NaN goes last
    counts, each = np.isfinite(around).sum(axis=1), np.arange(len(rows))
    median, upper = (
        around[each, (quantile * counts).astype(int)] for quantile in (0.5, _UPPER_QUANTILE)
    )
    needed = np.maximum(_MIN_RISE, _RISE_PER_ROUGHNESS * (upper - median))
    isolated = (counts >= _MIN_SURROUNDING_BLOCKS) & (level[rows, columns] > median + needed)
    if isolated.any():
        rows, columns = rows[isolated], columns[isolated]
        raised = windows[rows, columns] > median[isolated, None, None] + _SIDE_LOBE_RISE
        parts = ndimage.label(raised, _IN_PLANE)[0]
        own = parts == parts[:, _OUTER_RADIUS, _OUTER_RADIUS, None, None]
        own &= _measure_extent(windows[rows, columns], own) <= _MAX_REFLECTOR_ROWS
        which, down, across = np.nonzero(own)
        found[rows[which] + down, columns[which] + across] = True
        # Include the side lobes that are too faint to detect.
        found = ndimage.binary_dilation(found)
    return found[_OUTER_RADIUS:-_OUTER_RADIUS, _OUTER_RADIUS:-_OUTER_RADIUS] & present


def _measure_extent(levels: Array, inside: Array) -> Array:
    """Count the equally bright rows over which each patch's echo would be spread as widely.

    The spread is measured along each line, so that a thin sheet counts as thin at any slope.
    """
    levels = np.where(inside, levels, -np.inf)
    echo = np.exp(levels - levels.max(axis=(1, 2), keepdims=True))
    lines = np.square(echo.sum(axis=1, keepdims=True)).sum(axis=2, keepdims=True)
    return lines / np.square(echo).sum(axis=(1, 2), keepdims=True)
