"""A convex-probe scan of a liver, with tumours and the structures that mimic them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from specklestat.core.arrays import Array, Seed
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, LINE, as_scan
from specklestat.simulate.speckle import backscatter, blurred, modulated, true_m, white_noise

SHAPE = (1700, 256)
FS, CARRIER = 12e6, 3e6
CELL = (7.5, 2.0)
PARENCHYMA = 12.0  # scatterers in a cell
WALL_DEPTH = 18.0  # mm
_ATTENUATION = 0.5 * 2 * CARRIER / 1e7  # dB/mm on the round trip, from 0.5 dB/cm/MHz
_COMPENSATED = 0.7  # the fraction of that attenuation which the time gain compensates
_NOISE_DB = -52.0  # relative to parenchyma at the skin
_CLUTTER_DB = -30.0  # relative to parenchyma at the same depth
_PEAK = 30_000  # the largest value among the 16-bit samples
# Each vessel has an x, a z and a radius in mm, and a ratio of its length to its width.
_VESSELS = ((-24, 52, 5, 1.0), (-8, 86, 2.5, 5.0))
_VESSEL_WALL_DB, _BLOOD_DB, _SPECULAR_DB = 7, -40, 15


@dataclass(frozen=True)
class Tumour:
    """A lobulated lesion. Lengths are in mm, from the middle of the probe's face.

    Parameters
    ----------
    x, z, radius : float
        The position of its centre, and its mean radius, in mm.
    density : float
        The number of scatterers per resolution cell. The parenchyma has 12.
    contrast : float
        Its mean intensity in dB, relative to the parenchyma.

    Examples
    --------
    >>> scan, truth = liver([Tumour(radius=8, contrast=6)], rng=0)
    """

    x: float = 12.0
    z: float = 58.0
    radius: float = 15.0
    density: float = 1.0  # scatterers in a resolution cell
    contrast: float = -1.5  # dB relative to the parenchyma


def liver(
    tumours: Sequence[Tumour] = (Tumour(),), *, anatomy: bool = True, rng: Seed = None
) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate 16-bit RF from point scatterers, with attenuation, time-gain control and noise.

    Parameters
    ----------
    tumours : sequence of Tumour
        By default there is one of low contrast, with sparser scatterers than the liver's.
    anatomy : bool
        Add an abdominal wall, vessels with bright walls, a specular line and a rib's shadow.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    scan : xarray.DataArray
    truth : xarray.Dataset
        `labels` numbers the tumours. `m` is that of the parenchyma and of each tumour, and is NaN
        in the other anatomy.

    Examples
    --------
    >>> scan, truth = liver(rng=0)
    >>> scan.kind, scan.shape, int(truth["labels"].max())
    ('rf', (1700, 256), 1)
    """
    rng = np.random.default_rng(rng)
    scan = convex_scan(np.zeros(SHAPE, np.int16))
    geometry = Geometry.of(scan)
    rows, columns = np.ogrid[: SHAPE[0], : SHAPE[1]]
    (x, z), depth = geometry.positions(rows, columns), geometry.depths(rows)
    density, decibels = np.full(SHAPE, PARENCHYMA), np.zeros(SHAPE)
    labels = np.zeros(SHAPE, np.uint8)
    for number, tumour in enumerate(tumours, 1):
        inside = _draw_lobulated_mask(x - tumour.x, z - tumour.z, tumour.radius, rng)
        density[inside], decibels[inside], labels[inside] = tumour.density, tumour.contrast, number
    m = np.empty(SHAPE)
    # The clutter is the same everywhere, so it raises the m of dark tissue more.
    for level in np.unique(decibels):
        own = decibels == level
        m[own] = true_m(density[own], CELL, noise=10 ** ((_CLUTTER_DB - level) / 10))
    shadow = rib_shadow(depth, columns / SHAPE[1]) if anatomy else np.zeros(SHAPE)
    if anatomy:
        m[add_anatomy(density, decibels, x, z, depth, rng) | (shadow > 0.5)] = np.nan
    loss = _ATTENUATION * depth + shadow
    echo = backscatter(density, 10 ** ((decibels - loss) / 10), CELL, rng=rng)
    # Side lobes leave a floor of clutter between sparse scatterers, and inside vessels.
    echo += blurred(white_noise(SHAPE, rng), CELL) * 10 ** ((_CLUTTER_DB - loss) / 20)
    rf = modulated(echo, CARRIER / FS) + 10 ** (_NOISE_DB / 20) * rng.standard_normal(SHAPE) / 2
    rf *= 10 ** (_COMPENSATED * _ATTENUATION * depth / 20)
    scan.values[:] = np.rint(rf * _PEAK / np.abs(rf).max())
    truth = {"labels": ((DEPTH, LINE), labels), "m": ((DEPTH, LINE), m)}
    return amend_facts(scan, simulated=True), xr.Dataset(truth, scan.coords, scan.attrs)


def convex_scan(rf: Array) -> xr.DataArray:
    """Label RF with the geometry of the simulated abdominal probe."""
    probe = {"fs": FS, "center_frequency": CARRIER, "probe_radius": 50, "sector_angle": 60}
    return as_scan(rf, kind="rf", geometry="convex", **probe)


def _draw_lobulated_mask(x: Array, z: Array, radius: float, rng: np.random.Generator) -> Array:
    angle = np.arctan2(z, x)
    edge = 1 + sum(0.15 / k * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 5))
    return np.hypot(x, z) < radius * edge


def add_anatomy(
    density: Array, decibels: Array, x: Array, z: Array, depth: Array, rng: np.random.Generator
) -> Array:
    """Add the wall, vessels and a specular line to `density` and `decibels`; return their mask."""
    before = decibels.copy()
    layered = depth + 1.2 * np.sin(x / 14 + rng.uniform(0, 2 * np.pi))
    wall = layered < WALL_DEPTH
    density[wall] = 2.0
    decibels[wall] = (-4 + 14 * np.cos(np.pi * layered / 6) ** 8)[wall]
    for centre_x, centre_z, radius, stretch in _VESSELS:
        across, down = x - centre_x - rng.uniform(-2, 2), z - centre_z - rng.uniform(-2, 2)
        distance = np.hypot(across / stretch, down - 0.3 * across * (stretch > 1))
        decibels[distance < radius + 0.6] = _VESSEL_WALL_DB
        decibels[distance < radius] = _BLOOD_DB
    slanting_line = (np.abs(z - 92 + 0.45 * (x - 38)) < 0.4) & (np.abs(x - 38) < 14)
    decibels[slanting_line] = _SPECULAR_DB
    return wall | (decibels != before)


def rib_shadow(depth: Array, line: Array) -> Array:
    """Return the attenuation in dB behind a rib that covers the first lines."""
    return 50 / (1 + ((line - 0.07) / 0.04) ** 6) * (depth > 0.7 * WALL_DEPTH)
