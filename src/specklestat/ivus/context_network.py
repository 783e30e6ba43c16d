"""The features of each sample's context, and the small network that classifies plaque by them."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous, f32, kernel, u64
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


_HIDDEN = (48, 24)
_EPOCHS, _RATE = 12, 3e-3
_SETTLING_EPOCHS, _SETTLING_RATE = 3, 3e-4
_LEAST_SPREAD = 0.05  # or a feature that hardly varies would be magnified
_BATCH = 512  # columns at a time, which stay in the cache


@dataclass(frozen=True)
class Network:
    """Layers of (outputs, inputs + 1) weights whose last column is the bias."""

    layers: list[Array]

    @classmethod
    def trained(cls, samples: Array, classes: Array, seed: int) -> "Network":
        """Fit (feature, sample) columns to classes numbered from 0."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        mean, spread = samples.mean(axis=1), samples.std(axis=1) + np.float32(_LEAST_SPREAD)
        learner = MLPClassifier(
            _HIDDEN,
            alpha=0.02,
            batch_size=min(256, len(classes)),
            learning_rate_init=_RATE,
            max_iter=_EPOCHS,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is the plan
            learner.fit((samples.T - mean) / spread, classes)
            learner.set_params(
                learning_rate_init=_SETTLING_RATE, warm_start=True, max_iter=_SETTLING_EPOCHS
            )
            learner.fit((samples.T - mean) / spread, classes)
        layers = [np.c_[w.T, b] for w, b in zip(learner.coefs_, learner.intercepts_, strict=True)]
        layers[0][:, :-1] /= spread
        layers[0][:, -1] -= layers[0][:, :-1] @ mean
        if len(layers[-1]) == 1:  # two classes share one output
            layers[-1] = np.r_[-layers[-1], layers[-1]] / 2
        return cls([layer.astype(np.float32) for layer in layers])

    def logits(self, samples: Array) -> Array:
        """Scores as (class, sample)."""
        values = contiguous(samples)
        for layer in self.layers:
            values = _dense(layer, values, -np.inf if layer is self.layers[-1] else 0.0)
        return values


@kernel
def _dense(layer: Array, inputs: Array, floor: float) -> Array:
    """One layer. A matrix product would start BLAS threads, which spin and starve our own."""
    out, last = np.empty((len(layer), inputs.shape[1]), np.float32), len(inputs) - 1
    for start in range(0, inputs.shape[1], _BATCH):
        at, count = u64(start), u64(min(_BATCH, inputs.shape[1] - start))
        for unit in range(len(layer)):
            for j in range(count):
                out[unit, at + j] = layer[unit, -1]
            for i in range(0, len(inputs), 3):  # three inputs a pass; those past the last weigh 0
                k, n = min(i + 1, last), min(i + 2, last)
                a, b, c = layer[unit, i], layer[unit, k] * f32(k > i), layer[unit, n] * f32(n > k)
                for j in range(count):
                    out[unit, at + j] += (
                        a * inputs[i, at + j] + b * inputs[k, at + j] + c * inputs[n, at + j]
                    )
            for j in range(count):
                out[unit, at + j] = max(out[unit, at + j], f32(floor))
    return out


def calibration(logits: Array, classes: Array) -> Array:
    """The factor on held-out logits, then each class's offset, that make them likeliest."""
    truth = np.arange(len(logits))[:, None] == classes
    share = 1 / len(classes)

    def loss(fit: Array) -> tuple[float, Array]:
        logs = special.log_softmax(fit[0] * logits + fit[1:, None], axis=0)
        error = (np.exp(logs) - truth) * share
        return -np.sum(logs * truth) * share, np.r_[np.sum(error * logits), error.sum(axis=1)]

    start = np.r_[1.0, np.log(truth.mean(axis=1) + 1e-9)]
    bounds = [(0.05, 3), *[(-20, 20)] * len(logits)]
    return optimize.minimize(loss, start, jac=True, bounds=bounds).x
