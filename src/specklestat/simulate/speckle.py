"""Speckle from point scatterers, and speckle that is exactly Nakagami."""

from typing import Any

import numpy as np
from scipy import ndimage, special

from specklestat.compiled import Array
from specklestat.distributions.shape import shape_of_gap
from specklestat.signal.cell import FWHM

CellSize = tuple[float, float]


def backscatter(density: Any, power: Any, cell: CellSize, *, rng: Any = None) -> Array:
    """The complex baseband echo of randomly placed point scatterers under a Gaussian pulse.

    Parameters
    ----------
    density : array_like
        Mean scatterers in a resolution cell, as (depth, line). About 10 gives Rayleigh speckle.
        Their strengths are Rayleigh distributed and their phases uniform.
    power : array_like
        Mean intensity, before the pulse blurs it.
    cell : (samples, lines)
        The pulse's width at half maximum. Lines wrap round; depth does not.
    rng : int or numpy.random.Generator, optional
    """
    rng = np.random.default_rng(rng)
    density, power = np.broadcast_arrays(density, power)
    rate = density / (cell[0] * cell[1])
    return blurred(np.sqrt(rng.poisson(rate) / rate * power) * white_noise(rate.shape, rng), cell)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Complex Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def blurred(field: Array, cell: CellSize) -> Array:
    """A field under a pulse that keeps the power of white noise."""
    for axis, width in enumerate(cell):
        field = ndimage.convolve1d(field, _pulse(width), axis, mode=("constant", "wrap")[axis])
    # The first and last rows hear fewer scatterers, so their power is made up.
    heard = ndimage.convolve1d(np.ones(len(field)), _pulse(cell[0]) ** 2, mode="constant")
    return field / np.sqrt(heard)[:, None]


def _pulse(width: float) -> Array:
    reach = int(1.7 * width + 0.5)
    pulse = np.exp(-0.5 * (np.arange(-reach, reach + 1) * FWHM / width) ** 2)
    return pulse / np.linalg.norm(pulse)


def true_m(density: Any, cell: CellSize, noise: float = 0.0, kappa: float = 0.0) -> Array:
    """The maximum-likelihood m of an endless uniform block of `backscatter`.

    `noise` is the power of any Gaussian noise added and `kappa` that of any steady echo,
    both relative to the scatterers'.

    Notes
    -----
    Given the scatterers' places, the intensity is exponential with a mean W that is shot noise.
    Its Laplace transform is known, and E log W is the integral of (exp(-t) - E exp(-tW)) / t.
    A steady echo multiplies that transform by the Bessel function J0(2 sqrt(kappa t)).
    """
    values, index = np.unique(density, return_inverse=True)
    rate = values[:, None] / (cell[0] * cell[1])
    energy = np.outer(_pulse(cell[0]), _pulse(cell[1])).ravel() ** 2
    log_t, step = np.linspace(-16, 30, 921 if kappa else 185, retstep=True)
    t = np.exp(log_t)
    exponent = rate * -np.expm1(-(t / rate)[..., None] * energy).sum(axis=-1) + t * noise
    mean_log = step * (np.exp(-t) - special.j0(2 * np.sqrt(kappa * t)) * np.exp(-exponent)).sum(
        axis=1
    )
    return shape_of_gap(np.euler_gamma + np.log1p(noise + kappa) - mean_log)[index].reshape(
        np.shape(density)
    )


def nakagami_speckle(m: Any, omega: Any, cell: CellSize, *, rng: Any = None) -> Array:
    """A correlated envelope whose every sample is exactly Nakagami(m, omega).

    Rayleigh speckle under a pulse of size `cell` is mapped onto the wanted law, rank for rank.
    """
    m, omega = np.broadcast_arrays(m, omega)
    speckle = blurred(white_noise(m.shape, np.random.default_rng(rng)), cell)
    intensity = special.gammainccinv(m, np.exp(-(np.abs(speckle) ** 2))) / m * omega
    return np.sqrt(intensity).astype(np.float32)


def modulated(baseband: Array, carrier: float) -> Array:
    """RF from baseband echo, with the same envelope. `carrier` is in cycles per sample."""
    return (baseband * np.exp(2j * np.pi * carrier * np.arange(len(baseband)))[:, None]).real
