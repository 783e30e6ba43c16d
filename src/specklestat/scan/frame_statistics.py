"""Statistics of a frame's values that reveal how they have been processed.

None of them depends on gain. They are used to infer a frame's kind of signal.
"""

from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array

# A tile's (samples, lines). It holds several resolution cells, but little anatomy.
_TILE = (48, 12)
_TILES_A_SIDE = 9
# Tiles above this quantile of brightness are hardly affected by noise or a black background.
_BRIGHT = 0.6
_SMOOTHNESS_ORDER = 6
_MAX_GREY_LEVELS = 256
# In Rayleigh speckle, a fifth of the amplitudes exceed twice an unrelated one. For their decibels,
# that fraction is under a tenth.
_DOUBLING_FRACTION = 0.15
_PADDED = 0.25  # A tile is padding if this fraction of it is at its lowest value.
# `Tiles.growth` needs this standard deviation of the tiles' log brightness.
_VARIED_BRIGHTNESS = 0.45
_OVERVIEW = 64  # This many rows or columns are enough to represent a frame.
# Detecting interpolation needs this many columns, and a spectral peak of this many times the
# median.
_BEAT_COLUMNS, _SIGNIFICANT_BEAT = 24, 10
_FAN_SPAN = 0.7  # A sector or a disc spans at least this fraction of the rows and columns.
# A sector fills at most these fractions of its widest row at the top, and of its bounding box.
_FAN_TOP, _FAN_FILL = 0.8, 0.9


def sample_rows(frame: Array, most: int = _OVERVIEW) -> Array:
    """Return about `most` rows, spread evenly over a frame."""
    return frame[:: 1 + len(frame) // most]


def sample_grid(frame: Array) -> Array:
    """Return a small grid of samples, spread evenly over a frame."""
    return sample_rows(sample_rows(frame).T).T


def to_finite_reals(values: Array) -> Array:
    """Convert to finite floats, of single precision if possible. Complex values give magnitudes."""
    if values.dtype.kind in "fc":
        values = np.nan_to_num(np.abs(values) if values.dtype.kind == "c" else values)
    return values.astype(np.result_type(values, np.float32), order="C")


@dataclass(frozen=True)
class Tiles:
    """Small tiles spread over a frame, excluding any that contain padding."""

    values: Array  # (tile, depth, line)

    @classmethod
    def of(cls, frame: Array) -> "Tiles":
        size = [
            min(side, max(1, length // 2)) for side, length in zip(_TILE, frame.shape, strict=True)
        ]
        steps = [
            max(side, length // _TILES_A_SIDE)
            for side, length in zip(size, frame.shape, strict=True)
        ]
        windows = np.lib.stride_tricks.sliding_window_view(frame, size)
        tiles = windows[:: steps[0], :: steps[1]].reshape(-1, *size).astype(float)
        tiles = tiles[np.isfinite(tiles).all(axis=(1, 2))]
        return cls(tiles[_average_tiles(tiles == tiles.min(axis=(1, 2), keepdims=True)) < _PADDED])

    @property
    def brighter(self) -> "Tiles":
        """The tiles above the quantile `_BRIGHT` of brightness."""
        level = _average_tiles(self.values)
        return Tiles(self.values[level >= np.quantile(level, _BRIGHT)])

    @property
    def contrast(self) -> float:
        """The standard deviation divided by the mean, which is 0.52 in Rayleigh speckle."""
        spread = self.values.std(axis=(1, 2))
        return float(
            np.median(spread / np.maximum(np.abs(_average_tiles(self.values)), 1e-9 * spread))
        )

    @property
    def skew(self) -> float:
        """The skewness, which is 0.63 in Rayleigh speckle and -1.14 in its logarithm."""
        centred = self.values - self.values.mean(axis=(1, 2), keepdims=True)
        scaled = centred / np.abs(centred).max(axis=(1, 2), keepdims=True)
        return float(
            np.median(_average_tiles(scaled**2 * scaled) / _average_tiles(scaled**2) ** 1.5)
        )

    @property
    def _relative(self) -> Array:
        return np.maximum(self.values / self.values.mean(axis=(1, 2), keepdims=True), 1e-4)

    @property
    def gap(self) -> float:
        """The log-moment gap of the squares: 0.58 for Rayleigh amplitude, 1.9 for intensity."""
        x = self._relative
        return float(np.median(np.log(_average_tiles(x**2)) - 2 * _average_tiles(np.log(x))))

    @property
    def roughening(self) -> float:
        """The roughness along depth of the squared values, relative to that of the values.

        Intensity is band-limited, whereas an envelope has a corner at each null. Squaring therefore
        makes an envelope smoother, whatever its m, and makes an intensity rougher.
        """

        def roughness(x: Array) -> Array:
            return _average_tiles(np.diff(x, _SMOOTHNESS_ORDER, axis=1) ** 2) / (
                _average_tiles(np.diff(x, axis=1) ** 2) + 1e-30
            )

        if self.values.shape[1] <= _SMOOTHNESS_ORDER:
            return 1.0
        x = self._relative
        return float(np.median(roughness(x**2) / (roughness(x) + 1e-30)))

    @property
    def ripple(self) -> float:
        """The fraction of the variance along depth that lies in a secondary spectral peak.

        The spectrum of an envelope falls monotonically. That of rectified RF has a peak at twice
        the carrier frequency.
        """
        roots = np.sqrt(self._relative)
        roots = (roots - roots.mean(axis=1, keepdims=True)) * np.hanning(roots.shape[1])[:, None]
        power = (np.abs(np.fft.rfft(roots, axis=1)) ** 2).mean(axis=2)
        fractions = (power / (power.sum(axis=1, keepdims=True) + 1e-30)).mean(axis=0)[2:]
        sampling_error = 3 * fractions / np.sqrt(len(roots) * roots.shape[2])
        return float(
            np.maximum(
                fractions - sampling_error - np.minimum.accumulate(fractions + sampling_error), 0
            ).sum()
        )

    @property
    def growth(self) -> float:
        """The exponent with which the speckle's variation grows with brightness.

        It is 1 in linear data and 0 in decibels. If the brightness varies too little to fit it, it
        is taken as 1.
        """
        level = np.log(_average_tiles(self.values))
        if min(self.values.shape[1:]) < 2 or level.std() < _VARIED_BRIGHTNESS:
            return 1.0
        variation = sum(_average_tiles(np.abs(np.diff(self.values, axis=axis))) for axis in (1, 2))
        return float(np.polyfit(level, np.log(variation), 1)[0])

    @property
    def are_grey_levels(self) -> bool:
        """Whether there are no more distinct values than 8 bits can hold, at any scale."""
        values = self.values
        if values.max() < _MAX_GREY_LEVELS and np.all(values == np.rint(values)):
            return True
        return len(np.unique(values)) <= min(_MAX_GREY_LEVELS, values.size / 8)


def _average_tiles(tiles: Array) -> Array:
    return tiles.mean(axis=(1, 2))


def measure_resampling_beat(frame: Array) -> float:
    """Return the amplitude of any periodic modulation of the curvature across columns, or else 0.

    Interpolation causes such a modulation, because interpolated columns are less curved than the
    original ones.
    """
    rows = np.nan_to_num(sample_rows(frame, 2 * _OVERVIEW).astype(float))
    if rows.shape[1] < _BEAT_COLUMNS:
        return 0.0
    total = rows[:, 2:] + rows[:, 1:-1] + rows[:, :-2]
    curvature = (np.abs(np.diff(rows, 2, axis=1)) / np.where(total > 0, total, np.inf)).mean(axis=0)
    taper = np.hanning(len(curvature))
    relative = (curvature / (curvature.mean() or 1) - 1) * taper
    spectrum = 2 * np.abs(np.fft.rfft(relative, 4 * len(taper))) / taper.sum()
    beats = spectrum[len(spectrum) // 5 :]  # Lower frequencies are anatomy.
    return float(beats.max()) if beats.max() > _SIGNIFICANT_BEAT * np.median(beats) else 0.0


def has_surround(frame: Array) -> bool:
    """Return whether the values fill a sector or a disc, as in a scan-converted image."""
    small = sample_grid(frame)
    filled = np.isfinite(small) & (small != small[0, 0])
    rows, columns = filled.any(axis=1), filled.any(axis=0)
    has_top_corners = filled[:2, [0, -1]].any()
    if has_top_corners or min(rows.mean(), columns.mean()) < _FAN_SPAN:
        return False
    box = filled[rows][:, columns]
    narrows_upwards = box[: len(box) // 4].mean() < _FAN_TOP * box.mean(axis=1).max()
    return bool(narrows_upwards and box.mean() < _FAN_FILL)


def _sample_sparsely(frame: Array) -> Array:
    rows, columns = frame.shape
    return frame[:: max(1, min(rows // 16, 23)), :: max(1, columns // 24)]


def often_doubles(frame: Array) -> bool:
    """Test quickly for a high log contrast, by how often a sample is twice an earlier one."""
    grid = _sample_sparsely(frame).astype(float)
    doubled = np.count_nonzero((grid[1:] > 2 * grid[:-1]) & (grid[:-1] > 0))
    return bool(doubled > _DOUBLING_FRACTION * grid.size)


def measure_log_contrast(frame: Array) -> float:
    """Return the mean absolute difference in log magnitude between distant samples.

    It is 0.69 in Rayleigh speckle. Gain does not change it, a power multiplies it, and log
    compression brings it close to zero.
    """
    grid = _sample_sparsely(frame)
    grid = np.abs(grid) if grid.dtype.kind == "c" else grid
    with np.errstate(all="ignore"):
        steps = np.abs(
            np.log(np.abs(np.divide(grid[1:], grid[:-1], dtype=float)).astype(np.float32))
        )
    steps = steps[(steps > 0) & (steps < np.inf)]
    return round(float(steps.sum()) / max(len(steps), 1), 4)
