"""Features of each sample's surroundings, and the small network that classifies plaque by them."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous, f32, kernel, u64
from specklestat.core.kernels.smoothing import TINY
from specklestat.ivus.polar import Polar

# Stored models depend on the order and meaning of the features, so a change needs a new format.
_SCALES = (1.0, 2.2, 5.0)  # The standard deviations of the blurs for the speckle features, in rows.
_RADIAL_STEPS = (-14, -7, -3, 3, 7, 14)  # The offsets at which the brightness is also read.
_ANGULAR_STEPS = (5, 14)
_SIGNAL_RANGE = 9.0  # Log intensities are clipped to this distance from that of the wall.
_LOG_SPECKLE_RANGE, _MIN_ROUGHNESS = (-6, 4), 0.02
_DIM, _BRIGHT = -2.0, -1.0  # Thresholds of log intensity, relative to the wall.
_BLOOD_ROWS = 8  # The ring-down is filled with the darkest of this many rows just beyond it.
_BEYOND_ROWS = 24  # The echo from beyond a sample starts this many rows deeper.
_RADIUS_UNIT, _LINE_BLUR = 64, 4  # Both are in rows.


def compute_features(polar: Polar, step: int = 1) -> Array:
    """Compute the features at every `step`-th row and line, shaped (feature, radius, angle)."""
    level = np.clip(polar.level - f32(polar.reference), -_SIGNAL_RANGE, _SIGNAL_RANGE)
    brightness = np.clip(polar.brightness - f32(polar.reference), -_SIGNAL_RANGE, _SIGNAL_RANGE)
    (count, width), kept = brightness.shape, np.s_[..., ::step, ::step]
    channels = [
        brightness[kept],
        1 - polar.present[kept],
        *_compute_speckle_features(polar, level, brightness, step),
    ]
    rows, lines = np.arange(0, count, step), np.arange(0, width, step)
    for offset in _RADIAL_STEPS:
        channels.append(brightness[np.clip(rows + offset, polar.ring_down_rows, count - 1), ::step])
    for offset in _ANGULAR_STEPS:
        sides = [
            brightness[::step].take(lines + direction * offset, 1, mode="wrap")
            for direction in (1, -1)
        ]
        channels += [np.minimum(*sides), np.maximum(*sides)]
    return np.array([*channels, *_compute_line_features(polar, brightness, step)], np.float32)


def _compute_speckle_features(
    polar: Polar, level: Array, brightness: Array, step: int
) -> list[Array]:
    """Compute the log of the mean intensity, the mean log intensity and the speckle's roughness.

    Each is computed at several scales.
    """
    channels, weight = [], polar.present + f32(1e-3)
    log_speckle = np.clip(level - brightness, *_LOG_SPECKLE_RANGE)
    fields = (
        np.array([np.exp(level), level, np.exp(log_speckle) - log_speckle, np.ones_like(level)])
        * weight
    )
    for sigma in _SCALES:
        *sums, fraction = polar.blur(fields, sigma)[:, ::step, ::step]
        power, mean_level, roughness = np.array(sums) / (fraction + TINY)
        channels += [
            np.log(power),
            mean_level,
            np.log(np.maximum(roughness - 1, f32(_MIN_ROUGHNESS))),
        ]
    return channels


def _compute_line_features(polar: Polar, brightness: Array, step: int) -> list[Array]:
    """Compute features of the echo in front of and beyond each sample on its line.

    They show whether the pulse has passed through a wall, and whether a shadow follows.
    """
    level = brightness.copy()
    level[: polar.ring_down_rows] = brightness[
        polar.ring_down_rows : polar.ring_down_rows + _BLOOD_ROWS
    ].min(axis=0)
    brightest_before, brightest_beyond, mean_beyond, dim, bright = _accumulate_along_lines(level)
    rows, shape = np.arange(0, len(level), step), level[::step, ::step].shape
    later, depth = np.minimum(rows + _BEYOND_ROWS, len(level) - 1), np.log1p(dim)
    # This is the median of each row, taken over every fourth line.
    row_medians = np.sort(level[::step, ::4], axis=1)[:, [level.shape[1] // 8]]
    return [
        np.broadcast_to(rows[:, None].astype(f32) / _RADIUS_UNIT, shape),
        brightest_before[::step, ::step],
        brightest_beyond[later, ::step],
        mean_beyond[later, ::step],
        np.broadcast_to(row_medians, shape),
        depth[::step, ::step],
        np.log1p(bright[::step, ::step]),
        *polar.blur(np.array([depth, brightest_before]), _LINE_BLUR)[:, ::step, ::step],
    ]


@kernel
def _accumulate_along_lines(level: Array) -> Array:
    """Compute five running statistics along each line, shaped (statistic, radius, angle).

    They are the maximum down to this row, the maximum and the mean from this row on, and the
    numbers of rows so far that exceed `_DIM` and `_BRIGHT`.
    """
    count, lines = level.shape
    out = np.zeros((5, count, lines), np.float32)
    out[0, 0], out[1, -1] = level[0], level[-1]
    for row in range(count):
        before, back = max(row - 1, 0), count - 1 - row
        beyond, fraction = min(back + 1, count - 1), f32(1 / (row + 1))
        for j in range(lines):
            out[0, row, j] = max(out[0, before, j], level[row, j])
            out[1, back, j] = max(out[1, beyond, j], level[back, j])
            out[2, back, j] = out[2, beyond, j] + fraction * (level[back, j] - out[2, beyond, j])
            out[3, row, j] = out[3, before, j] + f32(level[row, j] > _DIM)
            out[4, row, j] = out[4, before, j] + f32(level[row, j] > _BRIGHT)
    return out


_HIDDEN = (48, 24)  # The number of units in each hidden layer.
_EPOCHS, _RATE = 12, 3e-3
_FINE_TUNING_EPOCHS, _FINE_TUNING_RATE = 3, 3e-4
# This is added to each feature's standard deviation, so that standardising does not magnify a
# nearly constant feature.
_MIN_DEVIATION = 0.05
_BATCH = 512  # This many samples fit in the processor's cache.


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron.

    Each layer is a matrix of weights, shaped (outputs, inputs + 1), whose last column is the bias.
    """

    layers: list[Array]

    @classmethod
    def train(cls, samples: Array, classes: Array, seed: int) -> "Network":
        """Train on samples shaped (feature, sample), whose classes are numbered from 0."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        mean, deviation = samples.mean(axis=1), samples.std(axis=1) + np.float32(_MIN_DEVIATION)
        perceptron = MLPClassifier(
            _HIDDEN,
            alpha=0.02,
            batch_size=min(256, len(classes)),
            learning_rate_init=_RATE,
            max_iter=_EPOCHS,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Training stops early on purpose.
            perceptron.fit((samples.T - mean) / deviation, classes)
            perceptron.set_params(
                learning_rate_init=_FINE_TUNING_RATE, warm_start=True, max_iter=_FINE_TUNING_EPOCHS
            )
            perceptron.fit((samples.T - mean) / deviation, classes)
        layers = [
            np.c_[w.T, b] for w, b in zip(perceptron.coefs_, perceptron.intercepts_, strict=True)
        ]
        layers[0][:, :-1] /= deviation
        layers[0][:, -1] -= layers[0][:, :-1] @ mean
        if len(layers[-1]) == 1:  # For two classes, scikit-learn gives only one output.
            layers[-1] = np.r_[-layers[-1], layers[-1]] / 2
        return cls([layer.astype(np.float32) for layer in layers])

    def compute_logits(self, samples: Array) -> Array:
        """Return the network's outputs, shaped (class, sample)."""
        values = contiguous(samples)
        for layer in self.layers:
            values = _apply_dense_layer(layer, values, -np.inf if layer is self.layers[-1] else 0.0)
        return values


@kernel
def _apply_dense_layer(layer: Array, inputs: Array, floor: float) -> Array:
    """Apply one fully connected layer, and clip its outputs from below at `floor`.

    A matrix product would start BLAS threads, which busy-wait and slow down our own threads.
    """
    out, last = np.empty((len(layer), inputs.shape[1]), np.float32), len(inputs) - 1
    for start in range(0, inputs.shape[1], _BATCH):
        at, count = u64(start), u64(min(_BATCH, inputs.shape[1] - start))
        for unit in range(len(layer)):
            for j in range(count):
                out[unit, at + j] = layer[unit, -1]
            # Each pass adds three inputs. Those beyond the last input have a weight of 0.
            for i in range(0, len(inputs), 3):
                k, n = min(i + 1, last), min(i + 2, last)
                a, b, c = layer[unit, i], layer[unit, k] * f32(k > i), layer[unit, n] * f32(n > k)
                for j in range(count):
                    out[unit, at + j] += (
                        a * inputs[i, at + j] + b * inputs[k, at + j] + c * inputs[n, at + j]
                    )
            for j in range(count):
                out[unit, at + j] = max(out[unit, at + j], f32(floor))
    return out


def fit_calibration(logits: Array, classes: Array) -> Array:
    """Calibrate held-out logits by maximum likelihood.

    Returns the factor by which to multiply the logits, followed by the offset of each class.
    """
    truth = np.arange(len(logits))[:, None] == classes
    fraction = 1 / len(classes)

    def compute_loss(fit: Array) -> tuple[float, Array]:
        logs = special.log_softmax(fit[0] * logits + fit[1:, None], axis=0)
        error = (np.exp(logs) - truth) * fraction
        return -np.sum(logs * truth) * fraction, np.r_[np.sum(error * logits), error.sum(axis=1)]

    start = np.r_[1.0, np.log(truth.mean(axis=1) + 1e-9)]
    bounds = [(0.05, 3), *[(-20, 20)] * len(logits)]
    return optimize.minimize(compute_loss, start, jac=True, bounds=bounds).x
