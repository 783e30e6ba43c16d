"""Simulated polar RF of a diseased artery, with lipidic, fibrotic and calcified plaque."""

import numpy as np
import xarray as xr
from scipy import ndimage

from specklestat.core.arrays import Array, Seed
from specklestat.scan.acquisition import amend_facts, sample_spacing
from specklestat.scan.model import DIMS, FRAME, LINE, as_scan
from specklestat.simulate.speckle import backscatter, modulated, require_frames

_SHAPE, _FS, _CARRIER = (1024, 256), 200e6, 40e6
_CELL = (11.0, 2.6)
_CATHETER = 0.42  # mm
_MEDIA_THICKNESS = 0.17  # mm
_RADIUS = np.arange(_SHAPE[0])[:, None] * sample_spacing(_FS, None)  # mm
_SHADOW_DB, _LOSS_DB_A_MM = 27, 4
_LUMEN, _LIPIDIC, _FIBROTIC, _CALCIFIED, _MEDIA, _ADVENTITIA = range(1, 7)
# Each tissue's echo in dB, its spread between arteries, and its scatterers in a resolution cell.
_TISSUES = {
    _LUMEN: (-18, 2, 25),
    _LIPIDIC: (-9, 1.5, 2),
    _FIBROTIC: (0, 1.2, 5),
    _CALCIFIED: (12, 2, 1.2),
    _MEDIA: (-11, 1, 8),
    _ADVENTITIA: (3, 1, 3),
}


def artery(frames: int | None = None, *, rng: Seed = None) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate 12-bit polar RF of one artery, at 200 MHz sampling with a 40 MHz pulse.

    The catheter lies off centre in an oval lumen. The plaque is fibrotic, with a lipid pool and a
    calcified arc that casts a shadow. Gain and each tissue's brightness differ between arteries.

    Parameters
    ----------
    frames : int, optional
        Frames 0.5 mm apart, along which the shapes drift. By default there is one frame.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    scan : xarray.DataArray
    truth : xarray.Dataset
        `labels` (1 lumen, 2 lipidic, 3 fibrotic, 4 calcified, 0 anything else or in shadow), and
        the radii `lumen_radius` and `wall_radius` of each line, in mm.

    Examples
    --------
    >>> artery(frames=2, rng=0)[0].shape
    (2, 1024, 256)
    """
    if frames is not None:
        require_frames(frames)
    rng = np.random.default_rng(rng)
    phases, speeds = rng.uniform(0, 2 * np.pi, 12), rng.uniform(0.05, 0.2, 12)
    levels = np.array([0, *(rng.normal(level, spread) for level, spread, _ in _TISSUES.values())])
    gain, turn = 110 * 10 ** (rng.uniform(-4, 4) / 20), rng.uniform(0, 2 * np.pi)
    made = []
    for position in range(frames or 1):
        tissue, lumen, wall = _draw_anatomy(np.sin(phases + speeds * position), turn)
        rf, labels = _simulate_echo(tissue, levels, rng)
        digitised = np.clip(np.rint(gain * rf), -2048, 2047).astype(np.int16)
        made.append((digitised, labels, lumen, wall))
    rf, labels, lumen, wall = (np.array(part) for part in zip(*made, strict=True))
    scan = amend_facts(
        as_scan(rf, kind="rf", geometry="ivus", fs=_FS, frame_spacing=0.5), simulated=True
    )
    radii = {"lumen_radius": ((FRAME, LINE), lumen), "wall_radius": ((FRAME, LINE), wall)}
    truth = xr.Dataset({"labels": (DIMS, labels), **radii}, scan.coords, scan.attrs)
    if frames is None:
        return scan.squeeze(FRAME, drop=True), truth.squeeze(FRAME, drop=True)
    return scan, truth


def _draw_anatomy(drift: Array, turn: float) -> tuple[Array, Array, Array]:
    """Return the tissues and both borders' radii, given twelve shape parameters in -1 to 1."""
    angle = np.linspace(0, 2 * np.pi, _SHAPE[1], endpoint=False) - turn
    lumen = (
        1.25
        + 0.15 * drift[0]
        + 0.3 * np.cos(angle - 3 * drift[1])
        + 0.1 * drift[2] * np.cos(2 * angle)
    )
    thickness = 1.0 + 0.15 * drift[3] + 0.35 * np.cos(angle + 0.5 * drift[4])
    wall, into = lumen + thickness + _MEDIA_THICKNESS, (_RADIUS - lumen) / thickness
    tissue = np.select(
        [into < 0, into < 1, wall > _RADIUS], [_LUMEN, _FIBROTIC, _MEDIA], _ADVENTITIA
    )

    def add_pool(
        label: int, centre: float, half_arc: float, depth: float, half_depth: float
    ) -> None:
        """Angles are in radians, and depths in fractions of the plaque's thickness."""
        aside = np.angle(np.exp(1j * (angle - centre))) / half_arc
        inside = aside**4 + ((into - depth) / half_depth) ** 2 < 1
        tissue[inside & (tissue == _FIBROTIC)] = label

    add_pool(
        _LIPIDIC,
        centre=0.4 * drift[5],
        half_arc=0.7 + 0.25 * drift[6],
        depth=0.55,
        half_depth=0.27 + 0.05 * drift[7],
    )
    add_pool(
        _CALCIFIED,
        centre=2.4 + 0.5 * drift[8],
        half_arc=0.55 + 0.25 * drift[9],
        depth=0.3 + 0.08 * drift[10],
        half_depth=0.2 + 0.04 * drift[11],
    )
    return tissue, lumen, wall


def _simulate_echo(tissue: Array, levels: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a frame's RF and its labels."""
    shadow = (np.cumsum(tissue == _CALCIFIED, axis=0) > 0) & (tissue != _CALCIFIED)
    texture = ndimage.gaussian_filter(rng.standard_normal(_SHAPE), (20, 3), mode="wrap")
    decibels = levels[tissue] + 2 * texture / texture.std() * (tissue != _LUMEN)
    decibels = decibels - _SHADOW_DB * shadow - _LOSS_DB_A_MM * _RADIUS
    density = np.array([1, *(each[2] for each in _TISSUES.values())])[tissue]
    in_catheter = _RADIUS < _CATHETER
    echo = backscatter(density, 10 ** (decibels / 10) * ~in_catheter, _CELL, rng=rng)
    echo += in_catheter * (2.2 + 1.5 * np.cos(55 * _RADIUS)) * np.exp(-2 * _RADIUS)  # ring-down
    rf = modulated(echo, _CARRIER / _FS) + 0.025 * rng.standard_normal(_SHAPE)
    return rf, np.where(shadow | (tissue > _CALCIFIED) | in_catheter, 0, tissue).astype(np.uint8)
