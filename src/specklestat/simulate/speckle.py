"""Speckle from point scatterers, and speckle that is exactly Nakagami."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError
from specklestat.signal.cell import FWHM
from specklestat.stats.shape import shape_of_gap

CellSize = tuple[float, float]
_PULSE_REACH = 1.7  # widths at half maximum, which is four standard deviations


def backscatter(density: ArrayLike, power: ArrayLike, cell: CellSize, *, rng: Seed = None) -> Array:
    """Simulate the complex baseband echo of random point scatterers under a Gaussian pulse.

    Parameters
    ----------
    density : array_like
        The mean number of scatterers per resolution cell, as (depth, line). About 10 give Rayleigh
        speckle. Their amplitudes are Rayleigh distributed and their phases are uniform.
    power : array_like
        The mean intensity, before the pulse blurs it.
    cell : (samples, lines)
        The pulse's width at half maximum. The field is periodic across lines, but not in depth.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        The complex echo, whose modulus is the envelope.

    References
    ----------
    Wagner et al. (1983). Statistics of speckle in ultrasound B-scans. IEEE Trans Sonics Ultrason
    30:156-163. doi:10.1109/T-SU.1983.31404

    Examples
    --------
    >>> echo = backscatter(np.full((512, 128), 10), 4, (6, 2), rng=0)
    >>> round(float(np.mean(abs(echo) ** 2)))
    4
    """
    rng = np.random.default_rng(rng)
    density, power = np.broadcast_arrays(density, power)
    if np.any(density <= 0) or np.any(power < 0):
        raise InputError(
            "`density=` must be above 0, and `power=` must not be below 0.",
            "Give a power of 0 where there should be no echo.",
        )
    strength = np.sqrt(scatterer_shares(density, cell, rng) * power)
    return blurred(strength * white_noise(density.shape, rng), cell)


def scatterer_shares(density: Array, cell: CellSize, rng: np.random.Generator) -> Array:
    """Draw the number of scatterers in each sample, divided by its expected value."""
    rate = density / (cell[0] * cell[1])
    return rng.poisson(rate) / rate


def require_frames(frames: int) -> None:
    """Refuse a number of frames that is less than 1."""
    if frames < 1:
        raise InputError(f"`frames=` must be at least 1; got {frames}.")


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw complex Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def blurred(field: Array, cell: CellSize) -> Array:
    """Convolve a field with a Gaussian pulse, scaled to keep the power of white noise."""
    for axis, width in enumerate(cell):
        field = ndimage.convolve1d(field, _pulse(width), axis, mode=("constant", "wrap")[axis])
    # Fewer scatterers contribute to the first and last rows, so their power is scaled up.
    coverage = ndimage.convolve1d(np.ones(len(field)), _pulse(cell[0]) ** 2, mode="constant")
    return field / np.sqrt(coverage)[:, None]


def _pulse(width: float) -> Array:
    reach = int(_PULSE_REACH * width + 0.5)
    pulse = np.exp(-0.5 * (np.arange(-reach, reach + 1) * FWHM / width) ** 2)
    return pulse / np.linalg.norm(pulse)


def true_m(density: ArrayLike, cell: CellSize, noise: float = 0.0, kappa: float = 0.0) -> Array:
    """Compute the maximum-likelihood m of an infinite, uniform region of `backscatter`.

    Parameters
    ----------
    density : array_like
        The mean number of scatterers per resolution cell.
    cell : (samples, lines)
        The pulse's width at half maximum.
    noise, kappa : float
        The power of added Gaussian noise, and of a coherent echo, relative to the scatterers'.

    Returns
    -------
    numpy.ndarray
        The values of m, in the shape of `density`.

    Notes
    -----
    Given the scatterers' positions, the intensity is exponential with a mean W that is shot noise.
    Its Laplace transform is known, and E log W is the integral of (exp(-t) - E exp(-tW)) / t.
    A coherent echo multiplies that transform by the Bessel function J0(2 sqrt(kappa t)).

    Examples
    --------
    >>> bool(true_m(1, (6, 2)) < 0.6 < 0.9 < true_m(20, (6, 2)) < 1)
    True
    """
    values, index = np.unique(density, return_inverse=True)
    rate = values[:, None] / (cell[0] * cell[1])
    energy = np.outer(_pulse(cell[0]), _pulse(cell[1])).ravel() ** 2
    log_t, step = np.linspace(-16, 30, 921 if kappa else 185, retstep=True)
    t = np.exp(log_t)
    exponent = rate * -np.expm1(-(t / rate)[..., None] * energy).sum(axis=-1) + t * noise
    transform = special.j0(2 * np.sqrt(kappa * t)) * np.exp(-exponent)
    mean_log = step * (np.exp(-t) - transform).sum(axis=1)
    m = shape_of_gap(np.euler_gamma + np.log1p(noise + kappa) - mean_log)
    return m[index].reshape(np.shape(density))


def nakagami_speckle(m: ArrayLike, omega: ArrayLike, cell: CellSize, *, rng: Seed = None) -> Array:
    """Simulate a correlated envelope in which every sample is exactly Nakagami(m, omega).

    Rayleigh speckle under a pulse of size `cell` is transformed to that distribution by matching
    quantiles.

    Parameters
    ----------
    m, omega : array_like
        The shape and the mean intensity. Together they broadcast to (depth, line).
    cell : (samples, lines)
        The pulse's width at half maximum.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        Linear amplitude.

    Examples
    --------
    >>> speckle = nakagami_speckle(np.full((1024, 256), 0.6), 1, (6, 2), rng=0)
    >>> round(float(sst.nakagami(speckle).m.median()), 1)
    0.6
    """
    m, omega = np.broadcast_arrays(m, omega)
    if np.any(m <= 0) or np.any(omega < 0):
        raise InputError("`m=` must be above 0, and `omega=` must not be below 0.")
    speckle = blurred(white_noise(m.shape, np.random.default_rng(rng)), cell)
    intensity = special.gammainccinv(m, np.exp(-(np.abs(speckle) ** 2))) / m * omega
    return np.sqrt(intensity).astype(np.float32)


def modulated(baseband: Array, carrier: float) -> Array:
    """Convert a baseband echo to RF with the same envelope. `carrier` is in cycles per sample."""
    return (baseband * np.exp(2j * np.pi * carrier * np.arange(len(baseband)))[:, None]).real
