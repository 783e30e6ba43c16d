"""B-mode IVUS pullbacks of one artery at several visits, with a heartbeat and a guide catheter."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import ndimage

from specklestat.core.arrays import Array, Seed
from specklestat.scan.acquisition import amend_facts
from specklestat.scan.model import FRAME, as_scan
from specklestat.simulate.speckle import require_frames

_FIELD_RADIUS, _CATHETER_RADIUS = 5.0, 0.5  # mm
_ROWS, _LINES = 160, 256
_RADIUS = ((np.arange(_ROWS) + 0.5) * _FIELD_RADIUS / _ROWS)[:, None]
_ANGLE = np.arange(_LINES) * 2 * np.pi / _LINES
_SAMPLES = _RADIUS * np.exp(1j * _ANGLE)  # x + iy, in mm from the catheter
_WAVES = 12  # sinusoids in each random function of the position along the artery
_MEDIA_THICKNESS, _CALCIUM_THICKNESS = 0.16, 0.18  # mm
_GUIDE_RADIUS, _GUIDE_WALL = 0.9, 0.12  # mm; the inner radius is that of a 6 French catheter
_WIRE_RADIUS = 0.14  # mm
# Echo levels in dB against the adventitia.
_PLAQUE_DB, _MEDIA_DB, _REFLECTOR_DB, _SHADOW_DB, _NOISE_DB = -6.0, -16.0, 10.0, -28.0, -34.0
_WHITE_DB, _DYNAMIC_RANGE = 12.0, 46.0
# The displacement of the artery at times after end diastole, in seconds.
_CYCLE_TIMES, _CYCLE_DISPLACEMENT = (0, 0.06, 0.26, 0.34, 0.5, 0.62), (0, 0.15, 1, 0.95, 0.15, 0)
_PREMATURE_BEATS = 0.06  # the share of beats that come early and are followed by a pause


def pullback(
    frames: int = 60,
    *,
    frame_spacing: float = 0.5,
    visit: int = 0,
    start: float = 0.0,
    stretch: float = 1.0,
    rotation: float = 0.0,
    twist: float = 0.0,
    growth: float = 0.0,
    heart_rate: float | None = None,
    frame_rate: float = 30.0,
    blood: float = -20.0,
    wire: bool = False,
    guide_frames: int = 0,
    size: int = 320,
    rng: Seed = None,
) -> tuple[xr.DataArray, xr.Dataset]:
    """Simulate an IVUS pullback as 8-bit Cartesian B-mode, with a field of view of 10 mm.

    Parameters
    ----------
    frames : int
    frame_spacing : float
        In mm.
    visit : int
        Visits with the same `rng` show the same artery, with new speckle and a new catheter path.
    start : float
        The position of the first frame along the artery, in mm.
    stretch : float
        The length of artery that passes for each millimetre of the pullback.
    rotation, twist : float
        The clockwise rotation of the first frame in degrees, and its change in degrees a mm.
    growth : float
        The thickness in mm that the plaque has gained, at the lumen's expense.
    heart_rate : float, optional
        In beats a minute. The beats are uneven, and some are premature. By default the artery
        does not move.
    frame_rate : float
        In Hz. It is used only with a heart rate.
    blood : float
        The echo of blood, in dB against the adventitia. That of plaque is about -6.
    wire : bool
        Add a guide wire and its shadow.
    guide_frames : int
        How many of the last frames lie inside the guide catheter.
    size : int
        The side of an image, in pixels.
    rng : int or numpy.random.Generator, optional
        The seed of the artery.

    Returns
    -------
    scan : xarray.DataArray
    truth : xarray.Dataset
        For each frame: `lumen_area` and `vessel_area` in square mm, `artery_position_mm`, and the
        `phase` of the cardiac cycle, which runs from 0 to 1 between end diastoles.

    Examples
    --------
    >>> scan, truth = pullback(4, rng=0)
    >>> scan.shape, scan.kind
    ((4, 320, 320), 'bmode')
    """
    require_frames(frames)
    seed = int(np.random.default_rng(rng).integers(2**32))
    artery = _Artery.draw(np.random.default_rng(seed))
    rng = np.random.default_rng([seed, visit + 1])
    phase, displacement = _simulate_heartbeat(frames, frame_rate, heart_rate, rng)
    travelled = np.arange(frames) * frame_spacing
    positions = start + stretch * travelled + rng.uniform(0.3, 0.9) * displacement
    drift_x, drift_y, wire_drift = (_RandomCurve.draw(rng, 25) for _ in range(3))
    swing, wire_angle = 0.3 * np.exp(2j * np.pi * rng.random()), 2 * np.pi * rng.random()
    images, areas = np.empty((frames, size, size), np.uint8), np.empty((2, frames))
    pixels = _locate_pixels(size)
    for index, position in enumerate(positions):
        turn = np.radians(rotation + twist * travelled[index])
        section = artery.cut(position, turn, growth, 1 + 0.025 * displacement[index])
        areas[:, index] = np.pi * np.mean([section.lumen**2, section.wall**2], axis=1)
        catheter = 0.25 * (drift_x(position) + 1j * drift_y(position)) + swing * displacement[index]
        room = max(section.lumen.min() - _CATHETER_RADIUS, 0)
        decibels = section.paint(catheter * min(1, room / abs(catheter)), blood)
        if index >= frames - guide_frames:
            decibels = _add_guide_catheter(decibels, swing, blood)
        elif wire:
            decibels = _add_guide_wire(decibels, wire_angle + wire_drift(position))
        images[index] = ndimage.map_coordinates(_form_image(decibels, rng), pixels, order=1)
    pixel = 2 * _FIELD_RADIUS / size
    facts = {"sample_spacing": pixel, "pitch": pixel, "frame_spacing": frame_spacing}
    scan = as_scan(images, kind="bmode", frame_rate=frame_rate if heart_rate else None, **facts)
    scan = amend_facts(scan, simulated=True)
    columns = {"lumen_area": areas[0], "vessel_area": areas[1], "phase": phase}
    columns["artery_position_mm"] = positions
    truth = {name: (FRAME, values) for name, values in columns.items()}
    return scan, xr.Dataset(truth, {FRAME: scan[FRAME]}, scan.attrs)


@dataclass(frozen=True)
class _RandomCurve:
    """A smooth random function of the position along the artery, with unit variance."""

    frequencies: Array
    phases: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, wavelength: float) -> "_RandomCurve":
        return cls(rng.normal(0, 2 * np.pi / wavelength, _WAVES), rng.uniform(0, 2 * np.pi, _WAVES))

    def __call__(self, position: float) -> float:
        return float(np.cos(self.frequencies * position + self.phases).sum() / np.sqrt(_WAVES / 2))


@dataclass(frozen=True)
class _RandomSurface:
    """A smooth random function of the position and the angle, as a Fourier series in the angle."""

    amplitudes: Array  # of each harmonic, from 0
    curves: list[tuple[_RandomCurve, _RandomCurve]]

    @classmethod
    def draw(cls, rng: np.random.Generator, wavelength: float, *sizes: float) -> "_RandomSurface":
        curves = [
            (_RandomCurve.draw(rng, wavelength), _RandomCurve.draw(rng, wavelength)) for _ in sizes
        ]
        return cls(np.array(sizes), curves)

    def __call__(self, position: float, angle: Array) -> Array:
        terms = self.amplitudes * [
            real(position) + 1j * imag(position) for real, imag in self.curves
        ]
        return (np.exp(1j * np.outer(angle, np.arange(len(terms)))) @ terms).real


@dataclass(frozen=True)
class _CrossSection:
    """The anatomy at each angle about the centre of the vessel."""

    lumen: Array
    wall: Array
    calcified: Array
    plaque_db: Array

    def paint(self, catheter: complex, blood: float) -> Array:
        """Return the echo level of each polar sample, for a catheter at this x + iy."""
        places = _SAMPLES + catheter
        radius = np.abs(places)
        line = np.rint(np.angle(places) / _ANGLE[1]).astype(int) % _LINES
        lumen, wall = self.lumen[line], self.wall[line]
        layers = [radius < lumen, radius < wall - _MEDIA_THICKNESS, radius < wall]
        decibels = np.select(layers, [blood, self.plaque_db[line], _MEDIA_DB], 5 * (wall - radius))
        calcium = self.calcified[line] & (radius > lumen) & (radius < lumen + _CALCIUM_THICKNESS)
        return _add_reflector(decibels, calcium)


@dataclass(frozen=True)
class _Artery:
    """An artery of any length."""

    radius: float
    thickness: float
    wall: _RandomSurface
    plaque: _RandomSurface
    calcium: _RandomSurface
    echo: _RandomSurface

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Artery":
        return cls(
            rng.uniform(1.9, 2.4),
            rng.uniform(0.45, 0.65),
            _RandomSurface.draw(rng, 25, 0.12, 0, 0.05, 0.015),
            _RandomSurface.draw(rng, 18, 0.14, 0.17, 0.06, 0.02),
            _RandomSurface.draw(rng, 9, 0.5, 0.5, 0.5, 0.4, 0.3),
            _RandomSurface.draw(rng, 12, 1, 1, 1),
        )

    def cut(self, position: float, turn: float, growth: float, dilation: float) -> _CrossSection:
        """Return the cross-section at a position, turned clockwise by `turn` radians."""
        angle = _ANGLE - turn
        wall = dilation * (self.radius + self.wall(position, angle))
        thickness = np.clip(self.thickness + self.plaque(position, angle), 0.26, wall - 0.8)
        calcified = (self.calcium(position, angle) > 1.4) & (thickness > 0.5)
        plaque_db = _PLAQUE_DB + self.echo(position, angle)
        return _CrossSection(wall - thickness - growth, wall, calcified, plaque_db)


def _simulate_heartbeat(
    frames: int, frame_rate: float, heart_rate: float | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each frame's phase in the cardiac cycle, and its displacement from 0 to 1."""
    if not heart_rate:
        return np.zeros(frames), np.zeros(frames)
    usual = 60 / heart_rate
    intervals = usual * rng.normal(1, 0.05, frames + 2)
    premature = rng.random(len(intervals)) < _PREMATURE_BEATS
    intervals *= np.where(premature, 0.7, np.where(np.roll(premature, 1), 1.4, 1))
    beats = np.r_[0, np.cumsum(intervals)] - rng.random() * intervals[0]
    times = np.arange(frames) / frame_rate
    beat = np.searchsorted(beats, times, side="right") - 1
    elapsed = times - beats[beat]
    # Systole shortens with the square root of the interval between beats.
    displacement = np.interp(elapsed / np.sqrt(usual), _CYCLE_TIMES, _CYCLE_DISPLACEMENT)
    return elapsed / intervals[beat], displacement


def _add_reflector(decibels: Array, reflector: Array) -> Array:
    behind = np.logical_or.accumulate(reflector, axis=0)
    return np.where(reflector, _REFLECTOR_DB, decibels + _SHADOW_DB * behind)


def _add_guide_wire(decibels: Array, angle: float) -> Array:
    centre = (_CATHETER_RADIUS + 2 * _WIRE_RADIUS) * np.exp(1j * angle)
    return _add_reflector(decibels, np.abs(_SAMPLES - centre) < _WIRE_RADIUS)


def _add_guide_catheter(decibels: Array, offset: complex, blood: float) -> Array:
    """Add the bright wall of a guide catheter and its reverberation, which dim the artery."""
    beyond = np.abs(_SAMPLES - offset) - _GUIDE_RADIUS
    reverberation = -6 - 60 * np.abs(beyond - _GUIDE_RADIUS)
    outside = np.maximum(decibels - 12, reverberation)
    return np.select([beyond < 0, beyond < _GUIDE_WALL], [blood, _REFLECTOR_DB - 2], outside)


def _form_image(decibels: Array, rng: np.random.Generator) -> Array:
    """Return polar grey levels with speckle and noise. The first line is repeated at the end."""
    amplitude = np.hypot(10 ** (decibels / 20), 10 ** (_NOISE_DB / 20))
    scatterers = rng.standard_normal((2, _ROWS, _LINES), np.float32) * amplitude
    sigma = (0.7, 1.5)
    echo = ndimage.gaussian_filter(scatterers, (0, *sigma), mode=("nearest", "nearest", "wrap"))
    intensity = (echo**2).sum(axis=0) * 2 * np.pi * np.prod(sigma)
    grey = np.clip(1 + (10 * np.log10(intensity + 1e-9) - _WHITE_DB) / _DYNAMIC_RANGE, 0, 1)
    grey = 255 * grey * (_RADIUS > _CATHETER_RADIUS)
    return np.c_[grey, grey[:, :1]]


def _locate_pixels(size: int) -> Array:
    """Return the polar (row, line) of every pixel of a square image."""
    y, x = (np.indices((size, size)) - (size - 1) / 2) * 2 / size
    return np.array([np.hypot(x, y) * _ROWS - 0.5, np.arctan2(y, x) % (2 * np.pi) / _ANGLE[1]])
