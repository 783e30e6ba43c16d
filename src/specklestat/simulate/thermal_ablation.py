"""A recording of a thermal ablation in a liver that moves with breathing."""

import numpy as np
import xarray as xr
from scipy import ndimage

from specklestat.core.arrays import Array, Seed
from specklestat.core.errors import InputError
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE, as_scan
from specklestat.simulate.abdomen import CARRIER, CELL, FS, PARENCHYMA, WALL_DEPTH, add_anatomy
from specklestat.simulate.speckle import backscatter, modulated, require_frames

ABLATION_FRAMES = 12
_SHAPE = (1400, 192)
_PROBE = {"fs": FS, "center_frequency": CARRIER, "probe_radius": 50, "sector_angle": 50}
_FRAME_RATE, _BREATH_PERIOD = 1.0, 4.3  # In Hz and in seconds.
_CENTRE = (4.0, 48.0)  # The x and z of the tumour and of the zone at rest, in mm.
_TUMOUR_RADIUS, _TUMOUR_DB = 7.0, -4.0
_FINAL_SEMI_AXES = (15.0, 12.0)  # Of the zone, along x and z, in mm.
_BUBBLE_DENSITY = 1.5  # The few bubbles in a resolution cell outweigh the tissue's scatterers.
_TEXTURE_DB, _TEXTURE_BLUR = 2.0, (30, 6)  # The liver's large-scale texture; samples and lines.
_SLIDING_LAYER = 15.0  # The depth in mm over which the motion builds up below the abdominal wall.
_LATERAL_SHARE = 0.5  # The lateral motion over the axial motion.
_NOISE_DB = -35.0  # Against the parenchyma.
_AMPLITUDE = 800  # Of the parenchyma, in 16-bit counts.


def ablation(
    frames: int = ABLATION_FRAMES,
    *,
    baseline: int = 3,
    contrast: float = 8.0,
    shadow: float = 10.0,
    breathing: float = 4.0,
    rng: Seed = None,
) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate RF of an ablation zone that grows around a tumour and casts a shadow.

    Parameters
    ----------
    frames : int
        The number of frames, at one frame a second.
    baseline : int
        The number of frames before the heating starts. The zone's area then grows linearly, to an
        ellipse of 30 x 24 mm around a tumour of 14 mm.
    contrast : float
        How much the gas bubbles brighten the zone, in dB. They also lower m.
    shadow : float
        The attenuation behind the zone, in dB.
    breathing : float
        The greatest axial movement of the liver, in mm. The abdominal wall stays still, so the
        tissue deforms.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    scan : xarray.DataArray
        16-bit RF from a convex probe. Each frame has independent speckle.
    truth : xarray.Dataset
        The masks `zone`, `shadow` and `tumour` of each frame.

    Examples
    --------
    >>> scan, truth = ablation(frames=3, baseline=2, rng=0)
    >>> truth.zone.any(["depth", "line"]).values.tolist()
    [False, False, True]
    """
    require_frames(frames)
    if not 0 <= baseline <= frames:
        raise InputError(f"`baseline=` must be from 0 to the {frames} frames; got {baseline}.")
    rng = np.random.default_rng(rng)
    rf = np.zeros((frames, *_SHAPE), np.int16)
    scan = as_scan(rf, kind="rf", geometry="convex", frame_rate=_FRAME_RATE, **_PROBE)
    geometry = Geometry.of(scan)
    rows, columns = np.ogrid[: _SHAPE[0], : _SHAPE[1]]
    (x, z), depth = geometry.positions(rows, columns), geometry.depths(rows)
    at_rest = _paint_tissue(x, z, depth, rng)
    mobility = np.clip((depth - WALL_DEPTH) / _SLIDING_LAYER, 0, 1)
    masks = np.zeros((3, *rf.shape), bool)
    for number in range(frames):
        motion = breathing * mobility * np.sin(np.pi * number / _FRAME_RATE / _BREATH_PERIOD) ** 2
        rest_x, rest_z = x - _LATERAL_SHARE * motion, z - motion
        origins = geometry.indices(rest_x, rest_z)
        density, decibels = (
            ndimage.map_coordinates(each, origins, order=1, mode="nearest") for each in at_rest
        )
        offsets = rest_x - _CENTRE[0], rest_z - _CENTRE[1]
        grown = max(number + 1 - baseline, 0) / max(frames - baseline, 1)
        zone = sum((d / a) ** 2 for d, a in zip(offsets, _FINAL_SEMI_AXES, strict=True)) < grown
        behind = (np.cumsum(zone, axis=0) > 0) & ~zone
        power = 10 ** ((decibels + contrast * zone - shadow * behind) / 10)
        echo = backscatter(np.where(zone, _BUBBLE_DENSITY, density), power, CELL, rng=rng)
        noise = 10 ** (_NOISE_DB / 20) * rng.standard_normal(_SHAPE)
        counts = np.rint(_AMPLITUDE * (modulated(echo, CARRIER / FS) + noise))
        scan.values[number] = counts.clip(-(2**15), 2**15 - 1)
        masks[:, number] = zone, behind, np.hypot(*offsets) < _TUMOUR_RADIUS
    names = ("zone", "shadow", "tumour")
    truth = {name: ((FRAME, DEPTH, LINE), mask) for name, mask in zip(names, masks, strict=True)}
    return amend_facts(scan, simulated=True), xr.Dataset(truth, scan.coords, scan.attrs)


def _paint_tissue(x: Array, z: Array, depth: Array, rng: np.random.Generator) -> list[Array]:
    """The density of scatterers and the echogenicity in dB, before the treatment and at rest."""
    density, decibels = np.full(_SHAPE, PARENCHYMA), np.zeros(_SHAPE)
    add_anatomy(density, decibels, x, z, depth, rng)
    texture = ndimage.gaussian_filter(rng.standard_normal(_SHAPE), _TEXTURE_BLUR)
    decibels += _TEXTURE_DB * texture / texture.std()
    decibels[np.hypot(x - _CENTRE[0], z - _CENTRE[1]) < _TUMOUR_RADIUS] += _TUMOUR_DB
    return [density, decibels]
