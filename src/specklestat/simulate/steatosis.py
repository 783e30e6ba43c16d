"""A liver whose attenuation and backscatter are known, and a phantom at the same settings."""

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, LINE
from specklestat.simulate.abdomen import (
    CARRIER,
    CELL,
    FS,
    PARENCHYMA,
    SHAPE,
    WALL_DEPTH,
    add_anatomy,
    convex_scan,
    rib_shadow,
)
from specklestat.simulate.propagation import Beam, pulse_echo
from specklestat.simulate.speckle import require_frames, scatterer_shares

REFERENCE_FRAMES = 4
# Attenuation is in dB/cm/MHz, and backscatter in 1/(cm sr) at the carrier frequency.
_PHANTOM = {"attenuation": 0.5, "backscatter_coefficient": 1e-3, "backscatter_exponent": 3.5}
_WALL_ATTENUATION, _WALL_BACKSCATTER, _WALL_EXPONENT = 1.0, 2e-3, 1.5
_MAX_ATTENUATION_EXPONENT = 2  # that of water
_PHANTOM_DENSITY = 40.0  # scatterers in a cell
_NOISE_DB = -70.0  # relative to scatterers of the phantom's strength at the skin
_TIME_GAIN = 0.3  # dB/mm
# The standard measurement box is 3 cm deep, starts 2 cm below the capsule, and avoids the vessels.
_BOX_DEPTHS, _BOX_LINES = (WALL_DEPTH + 20, WALL_DEPTH + 50), (110, 200)


def fatty_liver(
    attenuation: float = 0.8,
    backscatter: float = 4e-3,
    exponent: float = 1.5,
    *,
    attenuation_exponent: float = 1.0,
    density: float = PARENCHYMA,
    focus: float = 60.0,
    anatomy: bool = True,
    rng: Seed = None,
) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate the RF of a liver under a focused beam, with frequency-dependent attenuation.

    The probe and the anatomy are those of `liver`, and `reference_phantom` matches it.

    Parameters
    ----------
    attenuation : float
        The parenchyma's one-way attenuation at 3 MHz, in dB/cm/MHz. The wall has 1.
    backscatter, exponent : float
        Its backscatter coefficient at 3 MHz in 1/(cm sr), and its frequency exponent.
    attenuation_exponent : float
        The power of frequency that the parenchyma's attenuation follows. Liver has about 1.1 to
        1.3, which rises with fat. The wall has 1.
    density : float
        Its number of scatterers per resolution cell at the focus.
    focus : float
        The focal depth in mm.
    anatomy : bool
        Add an abdominal wall, vessels with bright walls, a specular line and a rib's shadow.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    scan : xarray.DataArray
    truth : xarray.Dataset
        `attenuation`, `attenuation_exponent`, `backscatter_coefficient` and
        `backscatter_exponent`. `labels` marks a box 3 cm deep, from 2 cm under the capsule.

    Examples
    --------
    >>> scan, truth = fatty_liver(attenuation=0.9, rng=0)
    >>> float(truth.attenuation[800, 128])
    0.9
    """
    if not (attenuation >= 0 and backscatter > 0 and density > 0):
        raise InputError(
            "`backscatter=` and `density=` must be above 0, and `attenuation=` must not be below 0."
        )
    if not 0 < attenuation_exponent <= _MAX_ATTENUATION_EXPONENT:
        raise InputError(
            f"`attenuation_exponent=` must be above 0 and at most {_MAX_ATTENUATION_EXPONENT}; "
            f"got {attenuation_exponent}."
        )
    rng, geometry = np.random.default_rng(rng), Geometry.of(convex_scan(np.zeros(SHAPE)))
    rows, columns = np.ogrid[: SHAPE[0], : SHAPE[1]]
    depth = geometry.depths(rows)
    densities, decibels = np.full(SHAPE, float(density)), np.zeros(SHAPE)
    wall, shadow = np.zeros(SHAPE, bool), np.zeros(SHAPE)
    if anatomy:
        is_anatomy = add_anatomy(
            densities, decibels, *geometry.positions(rows, columns), depth, rng
        )
        wall, shadow = (
            is_anatomy & (depth < 1.5 * WALL_DEPTH),
            rib_shadow(depth, columns / SHAPE[1]),
        )
    attenuations = np.where(wall, _WALL_ATTENUATION, attenuation)
    strengths = np.where(wall, _WALL_BACKSCATTER, backscatter) * 10 ** (decibels / 10)
    exponents = np.where(wall, _WALL_EXPONENT, exponent)
    powers, shadowed = np.where(wall, 1.0, attenuation_exponent), strengths * 10 ** (-shadow / 10)
    rf = _record_frame(attenuations, powers, shadowed, exponents, densities, focus, rng)
    scan = amend_facts(convex_scan(rf), simulated=True)
    box = (depth > _BOX_DEPTHS[0]) & (depth < _BOX_DEPTHS[1])
    box = box & (columns >= _BOX_LINES[0]) & (columns < _BOX_LINES[1])
    maps = dict(
        zip(_PHANTOM, (attenuations, strengths, exponents), strict=True), labels=box.astype("u1")
    )
    maps["attenuation_exponent"] = powers
    truth = {name: ((DEPTH, LINE), values) for name, values in maps.items()}
    return scan, xr.Dataset(truth, scan.coords, scan.attrs)


def reference_phantom(
    frames: int = REFERENCE_FRAMES, *, focus: float = 60.0, rng: Seed = None
) -> xr.DataArray:
    """Simulate a uniform phantom at the settings of `fatty_liver`.

    Its attenuation is 0.5 dB/cm/MHz. Its backscatter coefficient is 0.001 /(cm sr) at 3 MHz, and
    follows frequency to the power of 3.5.

    Parameters
    ----------
    frames : int
        The number of frames, each with independent scatterers.
    focus : float
        The focal depth in mm.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    xarray.DataArray
        RF, as (frame, depth, line).

    Examples
    --------
    >>> reference_phantom(2, rng=0).shape
    (2, 1700, 256)
    """
    require_frames(frames)
    rng = np.random.default_rng(rng)
    attenuation, strength, exponent, density = (
        np.full(SHAPE, value) for value in (*_PHANTOM.values(), _PHANTOM_DENSITY)
    )
    rf = [
        _record_frame(attenuation, 1.0, strength, exponent, density, focus, rng)
        for _ in range(frames)
    ]
    return amend_facts(convex_scan(np.array(rf)), simulated=True)


def reference_truth(scan: xr.DataArray) -> xr.Dataset:
    """Return what a data sheet would say of `reference_phantom`."""
    return xr.Dataset(_PHANTOM, attrs=scan.attrs)


def _record_frame(
    attenuation: Array,
    attenuation_exponent: Array | float,
    strength: Array,
    exponent: Array,
    density: Array,
    focus: float,
    rng: np.random.Generator,
) -> Array:
    """Simulate one frame, with noise and a time gain that is the same for every medium."""
    power = scatterer_shares(density, CELL, rng) * strength / _PHANTOM["backscatter_coefficient"]
    beam = Beam(fs=FS, frequency=CARRIER, focus=focus, width=CELL[1])
    rf = pulse_echo(
        np.sqrt(power) * rng.standard_normal(SHAPE),
        attenuation,
        exponent,
        beam,
        attenuation_exponent,
    )
    rf += 10 ** (_NOISE_DB / 20) * rng.standard_normal(SHAPE)
    depth = Geometry.of(convex_scan(rf)).depths(np.arange(SHAPE[0]))[:, None]
    return (rf * 10 ** (_TIME_GAIN * depth / 20)).astype(np.float32)
