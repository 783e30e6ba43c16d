"""What the plaque classifier knows about a place: brightness, texture and context, free of gain."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import f32, kernel
from specklestat.core.kernels.smoothing import TINY
from specklestat.ivus.polar import Polar

# Stored models depend on the order and meaning of the features, so a change needs a new format.
_SCALES = (1.0, 2.2, 5.0)
_RADIAL_STEPS = (-14, -7, -3, 3, 7, 14)
_ANGULAR_STEPS = (5, 14)
_SIGNAL_RANGE = 9.0  # in log intensity, about the reference
_RELIEF_RANGE, _LEAST_ROUGHNESS = (-6, 4), 0.02
_DIM, _BRIGHT = -2.0, -1.0
_BLOOD_ROWS = 8  # just beyond the ring-down, whose darkest level stands in for it
_BEYOND_ROWS = 24  # from a place to what counts as beyond it
_RADIUS_UNIT, _LINE_BLUR = 64, 4  # rows


def features(polar: Polar, step: int = 1) -> Array:
    """Planes on every `step`-th row and line of the polar grid, as (feature, radius, angle)."""
    level = np.clip(polar.level - f32(polar.reference), -_SIGNAL_RANGE, _SIGNAL_RANGE)
    brightness = np.clip(polar.brightness - f32(polar.reference), -_SIGNAL_RANGE, _SIGNAL_RANGE)
    (count, width), kept = brightness.shape, np.s_[..., ::step, ::step]
    planes = [brightness[kept], 1 - polar.present[kept], *_speckle(polar, level, brightness, step)]
    rows, lines = np.arange(0, count, step), np.arange(0, width, step)
    for apart in _RADIAL_STEPS:
        planes.append(brightness[np.clip(rows + apart, polar.rings, count - 1), ::step])
    for apart in _ANGULAR_STEPS:
        sides = [brightness[::step].take(lines + way * apart, 1, mode="wrap") for way in (1, -1)]
        planes += [np.minimum(*sides), np.maximum(*sides)]
    return np.array([*planes, *_along_the_line(polar, brightness, step)], np.float32)


def _speckle(polar: Polar, level: Array, brightness: Array, step: int) -> list[Array]:
    """Mean intensity and roughness at several scales."""
    planes, weight = [], polar.present + f32(1e-3)
    relief = np.clip(level - brightness, *_RELIEF_RANGE)
    fields = np.array([np.exp(level), level, np.exp(relief) - relief, np.ones_like(level)]) * weight
    for sigma in _SCALES:
        *sums, share = polar.blurred(fields, sigma)[:, ::step, ::step]
        power, mean_level, roughness = np.array(sums) / (share + TINY)
        planes += [
            np.log(power),
            mean_level,
            np.log(np.maximum(roughness - 1, f32(_LEAST_ROUGHNESS))),
        ]
    return planes


def _along_the_line(polar: Polar, brightness: Array, step: int) -> list[Array]:
    """What the pulse has passed through, and what returns from beyond: walls and shadows."""
    level = brightness.copy()
    level[: polar.rings] = brightness[polar.rings : polar.rings + _BLOOD_ROWS].min(axis=0)
    brightest_before, brightest_beyond, mean_beyond, dim, bright = _accumulated(level)
    rows, shape = np.arange(0, len(level), step), level[::step, ::step].shape
    later, depth = np.minimum(rows + _BEYOND_ROWS, len(level) - 1), np.log1p(dim)
    # The median of every fourth line.
    typical = np.sort(level[::step, ::4], axis=1)[:, [level.shape[1] // 8]]
    return [
        np.broadcast_to(rows[:, None].astype(f32) / _RADIUS_UNIT, shape),
        brightest_before[::step, ::step],
        brightest_beyond[later, ::step],
        mean_beyond[later, ::step],
        np.broadcast_to(typical, shape),
        depth[::step, ::step],
        np.log1p(bright[::step, ::step]),
        *polar.blurred(np.array([depth, brightest_before]), _LINE_BLUR)[:, ::step, ::step],
    ]


@kernel
def _accumulated(level: Array) -> Array:
    """Along each line: five running values, as (value, radius, angle).

    They are the greatest level so far, the greatest and the mean from here on, and the rows so far
    that are above a dim and a bright level.
    """
    count, lines = level.shape
    out = np.zeros((5, count, lines), np.float32)
    out[0, 0], out[1, -1] = level[0], level[-1]
    for row in range(count):
        before, back = max(row - 1, 0), count - 1 - row
        beyond, share = min(back + 1, count - 1), f32(1 / (row + 1))
        for j in range(lines):
            out[0, row, j] = max(out[0, before, j], level[row, j])
            out[1, back, j] = max(out[1, beyond, j], level[back, j])
            out[2, back, j] = out[2, beyond, j] + share * (level[back, j] - out[2, beyond, j])
            out[3, row, j] = out[3, before, j] + f32(level[row, j] > _DIM)
            out[4, row, j] = out[4, before, j] + f32(level[row, j] > _BRIGHT)
    return out
