"""Signs in a frame's values of what has been done to them.

All are free of gain. Their thresholds, in `guess`, lie between what real and simulated envelopes
gave and what the same envelopes gave once squared, rectified, interpolated or compressed.
"""

from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array

_TILE = (48, 12)  # samples by lines: several cells of usual speckle, and little anatomy
_TILES_A_SIDE = 9
_BRIGHT = 0.6  # the quantile of tiles above which noise and a picture's black matter little
_SMOOTHNESS_ORDER = 6
_MOST_GREY_LEVELS = 256
_OFTEN = 0.15  # a fifth of Rayleigh speckle doubles, and under a tenth of its decibels
_PADDED = 0.25  # the share of a tile at its lowest value from which it holds padding
_VARIED_BRIGHTNESS = 0.45  # the spread of tiles' log levels from which growth can be fitted
_OVERVIEW = 64  # rows or columns that are enough to judge a frame by
_BEAT_COLUMNS, _BEAT_OVER_CHANCE = 24, 10  # the fewest, and the peak over the median beat
_FAN_SPAN = 0.7  # the least share of rows and of columns that a fan or a disc reaches
_FAN_TOP, _FAN_FILL = 0.8, 0.9  # the most of its widest row that its top fills, and of its box


def some_rows(frame: Array, most: int = _OVERVIEW) -> Array:
    """Rows from all over a frame."""
    return frame[:: 1 + len(frame) // most]


def overview(frame: Array) -> Array:
    """Samples from all over a frame."""
    return some_rows(some_rows(frame).T).T


def finite_reals(values: Array) -> Array:
    """As floats, in single precision if that holds them. Complex values give their magnitudes."""
    if values.dtype.kind in "fc":
        values = np.nan_to_num(np.abs(values) if values.dtype.kind == "c" else values)
    return values.astype(np.result_type(values, np.float32), order="C")


def medians(values: Array) -> Array:
    """Along the last axis, which is kept. Sorting is vectorised, and quicker than `np.median`."""
    length = values.shape[-1]
    return np.sort(values)[..., (length - 1) // 2 : length // 2 + 1].mean(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Tiles:
    """Small tiles from all over a frame, without those that hold padding."""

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
        return cls(tiles[_means(tiles == tiles.min(axis=(1, 2), keepdims=True)) < _PADDED])

    @property
    def brighter(self) -> "Tiles":
        """The brighter tiles."""
        level = _means(self.values)
        return Tiles(self.values[level >= np.quantile(level, _BRIGHT)])

    @property
    def contrast(self) -> float:
        """The standard deviation over the mean: 0.52 in Rayleigh speckle."""
        spread = self.values.std(axis=(1, 2))
        return float(np.median(spread / np.maximum(np.abs(_means(self.values)), 1e-9 * spread)))

    @property
    def skew(self) -> float:
        """0.63 in Rayleigh speckle, and -1.14 in its logarithm."""
        centred = self.values - self.values.mean(axis=(1, 2), keepdims=True)
        scaled = centred / np.abs(centred).max(axis=(1, 2), keepdims=True)
        return float(np.median(_means(scaled**2 * scaled) / _means(scaled**2) ** 1.5))

    @property
    def _relative(self) -> Array:
        return np.maximum(self.values / self.values.mean(axis=(1, 2), keepdims=True), 1e-4)

    @property
    def gap(self) -> float:
        """The log-moment gap of the squares: 0.58 for an m of 1, and 1.9 for its intensity."""
        x = self._relative
        return float(np.median(np.log(_means(x**2)) - 2 * _means(np.log(x))))

    @property
    def roughening(self) -> float:
        """How much rougher along depth the squares are than the values.

        Intensity is band-limited, and an envelope is not: it has a corner at each null. So
        squaring makes an envelope smoother, whatever its m, and makes an intensity rougher.
        """

        def roughness(x: Array) -> Array:
            return _means(np.diff(x, _SMOOTHNESS_ORDER, axis=1) ** 2) / (
                _means(np.diff(x, axis=1) ** 2) + 1e-30
            )

        if self.values.shape[1] <= _SMOOTHNESS_ORDER:
            return 1.0
        x = self._relative
        return float(np.median(roughness(x**2) / (roughness(x) + 1e-30)))

    @property
    def ripple(self) -> float:
        """The share of the variation along depth that lies in a hump of its spectrum.

        An envelope's spectrum only falls. Rectified RF has a hump at twice the carrier.
        """
        roots = np.sqrt(self._relative)
        roots = (roots - roots.mean(axis=1, keepdims=True)) * np.hanning(roots.shape[1])[:, None]
        power = (np.abs(np.fft.rfft(roots, axis=1)) ** 2).mean(axis=2)
        shares = (power / (power.sum(axis=1, keepdims=True) + 1e-30)).mean(axis=0)[2:]
        chance = 3 * shares / np.sqrt(len(roots) * roots.shape[2])
        return float(np.maximum(shares - chance - np.minimum.accumulate(shares + chance), 0).sum())

    @property
    def growth(self) -> float:
        """The power of the brightness by which the speckle's swing grows.

        It is 1 in linear data and 0 in decibels; also 1 if brightness varies too little to tell.
        """
        level = np.log(_means(self.values))
        if min(self.values.shape[1:]) < 2 or level.std() < _VARIED_BRIGHTNESS:
            return 1.0
        swing = sum(_means(np.abs(np.diff(self.values, axis=axis))) for axis in (1, 2))
        return float(np.polyfit(level, np.log(swing), 1)[0])

    @property
    def are_grey_levels(self) -> bool:
        """Whether they take no more values than 8 bits hold, however those were rescaled."""
        values = self.values
        if values.max() < _MOST_GREY_LEVELS and np.all(values == np.rint(values)):
            return True
        return len(np.unique(values)) <= min(_MOST_GREY_LEVELS, values.size / 8)


def _means(tiles: Array) -> Array:
    return tiles.mean(axis=(1, 2))


def resampling_beat(frame: Array) -> float:
    """How deeply the curvature across columns beats, if it does so beyond chance.

    Interpolated columns are flatter between the original ones than on them.
    """
    rows = np.nan_to_num(some_rows(frame, 2 * _OVERVIEW).astype(float))
    if rows.shape[1] < _BEAT_COLUMNS:
        return 0.0
    total = rows[:, 2:] + rows[:, 1:-1] + rows[:, :-2]
    curvature = (np.abs(np.diff(rows, 2, axis=1)) / np.where(total > 0, total, np.inf)).mean(axis=0)
    taper = np.hanning(len(curvature))
    relative = (curvature / (curvature.mean() or 1) - 1) * taper
    spectrum = 2 * np.abs(np.fft.rfft(relative, 4 * len(taper))) / taper.sum()
    beats = spectrum[len(spectrum) // 5 :]  # slower changes are anatomy
    return float(beats.max()) if beats.max() > _BEAT_OVER_CHANCE * np.median(beats) else 0.0


def has_surround(frame: Array) -> bool:
    """Whether the values fill a fan or a disc, with blank corners above, as a picture's do."""
    small = overview(frame)
    filled = np.isfinite(small) & (small != small[0, 0])
    rows, columns = filled.any(axis=1), filled.any(axis=0)
    has_top_corners = filled[:2, [0, -1]].any()
    if has_top_corners or min(rows.mean(), columns.mean()) < _FAN_SPAN:
        return False
    box = filled[rows][:, columns]
    narrows_upwards = box[: len(box) // 4].mean() < _FAN_TOP * box.mean(axis=1).max()
    return bool(narrows_upwards and box.mean() < _FAN_FILL)


def _cells_apart(frame: Array) -> Array:
    rows, columns = frame.shape
    return frame[:: max(1, min(rows // 16, 23)), :: max(1, columns // 24)]


def often_doubles(frame: Array) -> bool:
    """A quick look for a high `log_contrast`: whether samples often double a few cells on."""
    grid = _cells_apart(frame).astype(float)
    doubled = np.count_nonzero((grid[1:] > 2 * grid[:-1]) & (grid[:-1] > 0))
    return bool(doubled > _OFTEN * grid.size)


def log_contrast(frame: Array) -> float:
    """The mean difference in log magnitude between samples a few cells apart: 0.69 in speckle.

    Gain leaves it alone, a power multiplies it, and a logarithm all but removes it.
    """
    grid = _cells_apart(frame)
    grid = np.abs(grid) if grid.dtype.kind == "c" else grid
    with np.errstate(all="ignore"):
        steps = np.abs(
            np.log(np.abs(np.divide(grid[1:], grid[:-1], dtype=float)).astype(np.float32))
        )
    steps = steps[(steps > 0) & (steps < np.inf)]
    return round(float(steps.sum()) / max(len(steps), 1), 4)
