"""Speckle whose statistics follow any image, and generated textures to use as such images."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage, spatial

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError, check_option
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.model import DEPTH, LINE, as_scan
from specklestat.simulate.speckle import CellSize, backscatter, modulated, true_m

DENSITIES = {"dense": (3.0, 20.0), "sparse": (0.6, 6.0)}  # scatterers per cell, for black and white
ARRANGEMENTS = {"random": 0.0, "periodic": 1.5}  # the ratio of coherent to diffuse power
_LEVELS = 32
_CLUTTER = 1e-3


def random_walk(
    picture: ArrayLike, *, scatterers: int = 50, coherent: float = 0.0, rng: Seed = None
) -> Array:
    """Simulate an envelope of independent samples, each the length of a planar random walk.

    The steps have equal lengths and random directions, so no distribution is assumed.

    Parameters
    ----------
    picture : array_like
        An image of the RMS amplitude of the walk.
    scatterers : int
        The number of steps in each walk.
    coherent : float
        The amplitude of an added coherent echo, relative to that RMS amplitude.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray
        Linear amplitude.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> round(float(np.mean(random_walk(np.full((100, 100), 2.0), rng=0) ** 2)))
    4
    """
    rng, picture = np.random.default_rng(rng), np.asarray(picture, float)
    if scatterers < 1:
        raise InputError(f"`scatterers=` must be at least 1; got {scatterers}.")
    steps = (np.exp(2j * np.pi * rng.random(picture.shape, np.float32)) for _ in range(scatterers))
    return picture * np.abs(coherent + sum(steps) / np.sqrt(scatterers))


def from_texture(
    picture: ArrayLike,
    *,
    density: str = "dense",
    arrangement: str = "random",
    cell: CellSize = (6.0, 2.0),
    rng: Seed = None,
) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate RF from scatterers of equal mean strength, denser where an image is brighter.

    Parameters
    ----------
    picture : array_like
        Any two-dimensional image. It sets the scan's grid.
    density : {"dense", "sparse"}
        These give 3 to 20 scatterers per resolution cell, or 0.6 to 6.
    arrangement : {"random", "periodic"}
        "periodic" adds the coherent echo of a lattice that is finer than the pulse and in phase.
    cell : (samples, lines)
        The pulse's width at half maximum.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    scan : xarray.DataArray
    truth : xarray.Dataset
        The `m` and `omega` that a uniform region of each sample's tissue would have.

    References
    ----------
    Al-Kadi. Multiscale Nakagami parametric imaging for improved liver tumor localization.
    arXiv:1906.04333

    Examples
    --------
    >>> scan, truth = from_texture(texture("rings", (300, 100)), density="sparse", rng=0)
    >>> scan.kind, truth["m"].shape
    ('rf', (300, 100))
    """
    check_option("density", density, DENSITIES)
    check_option("arrangement", arrangement, ARRANGEMENTS)
    picture, rng = np.asarray(picture, float), np.random.default_rng(rng)
    if picture.ndim != 2 or not np.isfinite(picture).all():
        raise InputError("A texture must be a single greyscale image without missing values.")
    grey = np.rint((picture - picture.min()) / (np.ptp(picture) or 1) * _LEVELS) / _LEVELS
    (low, high), kappa = DENSITIES[density], ARRANGEMENTS[arrangement]
    count = low * (high / low) ** grey
    clutter = backscatter(1e3, _CLUTTER * count, cell, rng=rng)
    echo = backscatter(count, count, cell, rng=rng) + np.sqrt(kappa * count) + clutter
    scan = amend_facts(as_scan(modulated(echo, 0.25).astype(np.float32), kind="rf"), simulated=True)
    maps = {"m": true_m(count, cell, _CLUTTER, kappa), "omega": count * (1 + kappa + _CLUTTER)}
    return scan, xr.Dataset(
        {name: ((DEPTH, LINE), values) for name, values in maps.items()}, scan.coords
    )


def _noise(z: Array, width: float, rng: np.random.Generator) -> Array:
    return ndimage.gaussian_filter(
        rng.standard_normal(z.shape), np.multiply(z.shape, width), mode="wrap"
    )


def _mosaic(z: Array, x: Array, rng: np.random.Generator) -> Array:
    nearest = spatial.KDTree(rng.random((14, 2))).query(np.stack([z, x], axis=-1))[1]
    return rng.random(14)[nearest]


_TEXTURES: dict[str, Callable[[Array, Array, np.random.Generator], Array]] = {
    "fine": lambda z, x, rng: _noise(z, 0.006, rng),
    "clouds": lambda z, x, rng: _noise(z, 0.07, rng),
    "islands": lambda z, x, rng: _noise(z, 0.06, rng) > 0,
    "mosaic": _mosaic,
    "stripes": lambda z, x, rng: np.sin(20 * z + 8 * x) > 0,
    "waves": lambda z, x, rng: np.sin(14 * z + 2 * np.sin(7 * x)),
    "checks": lambda z, x, rng: (z * 4 // 1 + x * 4 // 1) % 2,
    "bricks": lambda z, x, rng: (z * 5 % 1 > 0.2) & ((x * 3 + z * 5 // 1 / 2) % 1 > 0.12),
    "rings": lambda z, x, rng: np.cos(24 * np.hypot(z - 0.5, x - 0.5)),
    "spots": lambda z, x, rng: np.hypot(z * 3 % 1 - 0.5, x * 3 % 1 - 0.5) > 0.3,
    "ramp": lambda z, x, rng: z + x,
}
TEXTURES = tuple(_TEXTURES)


def texture(name: str, shape: tuple[int, int] = (900, 300), *, rng: Seed = None) -> Array:
    """Generate one of `TEXTURES`, as an image with values from 0 to 1.

    Parameters
    ----------
    name : str
    shape : (rows, columns)
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    numpy.ndarray

    Examples
    --------
    >>> texture("ramp", (2, 2))
    array([[0. , 0.5],
           [0.5, 1. ]])
    """
    check_option("texture", name, TEXTURES)
    z, x = np.meshgrid(*(np.arange(length) / length for length in shape), indexing="ij")
    image = _TEXTURES[name](z, x, np.random.default_rng(rng)).astype(float)
    return (image - image.min()) / np.ptp(image)
