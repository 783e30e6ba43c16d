"""The weighted sum of independent Rayleigh amplitudes, which models interpolated speckle."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError


@dataclass(frozen=True)
class RayleighSum:
    """The distribution of sum(weights * X), where each X is Rayleigh with scale `sigma`.

    Parameters
    ----------
    weights : array_like
        The weights, which must not be negative.
    sigma : float
        The Rayleigh scale, in units of amplitude.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> round(RayleighSum([0.25] * 4).gamma.args[0], 2)
    14.64
    """

    weights: ArrayLike
    sigma: float = 1.0

    def __post_init__(self) -> None:
        if self._scales.ndim != 1 or self._scales.min(initial=0) < 0 or not self._scales.any():
            raise InputError("Weights are a list of numbers, none negative, and sigma is positive.")

    @property
    def _scales(self) -> Array:
        return self.sigma * np.asarray(self.weights, float)

    @property
    def mean(self) -> float:
        """The mean."""
        return float(self._scales.sum() * math.sqrt(math.pi / 2))

    @property
    def variance(self) -> float:
        """The variance."""
        return float((self._scales**2).sum() * (2 - math.pi / 2))

    @property
    def gamma(self) -> Any:
        """The SciPy Gamma distribution with the same mean and variance."""
        return stats.gamma(self.mean**2 / self.variance, scale=self.variance / self.mean)

    @property
    def normal(self) -> Any:
        """The SciPy normal distribution with the same mean and variance."""
        return stats.norm(self.mean, math.sqrt(self.variance))

    def characteristic(self, t: ArrayLike, approximation: str | None = None) -> Array:
        """Return the characteristic function, or its "gamma" or "normal" approximation."""
        t = np.asarray(t, float)
        if approximation == "gamma":
            return (1 - 1j * t * self.variance / self.mean) ** (-(self.mean**2) / self.variance)
        if approximation == "normal":
            return np.exp(1j * t * self.mean - self.variance * t**2 / 2)
        z = t[..., None] * self._scales / math.sqrt(2)
        return np.prod(
            1 - 2 * z * special.dawsn(z) + 1j * math.sqrt(math.pi) * z * np.exp(-(z**2)), axis=-1
        )

    def pdf(self, y: ArrayLike) -> Array:
        """Return the density, by inverting the characteristic function with the midpoint rule."""
        y, spread = np.asarray(y, float), math.sqrt(self.variance)
        # The midpoint rule aliases the density at twice this distance.
        reach = self.mean + 12 * spread
        t = np.arange(0.5, 300 * reach / spread / math.pi) * math.pi / reach
        values = self.characteristic(t)
        density = [(values * np.exp(-1j * t * point)).real.sum() / reach for point in y.ravel()]
        return np.where((y > 0) & (y < reach), np.maximum(density, 0).reshape(y.shape), 0)

    def error(self, approximation: str) -> float:
        """Return the largest error of an approximation to the characteristic function."""
        t = np.linspace(0, 12 / math.sqrt(self.variance), 1200)
        return float(np.abs(self.characteristic(t) - self.characteristic(t, approximation)).max())
