"""A small neural network: trained by scikit-learn, stored and run as plain arrays."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from specklestat.core.arrays import Array
from specklestat.core.kernels.compilation import contiguous, f32, kernel, u64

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
