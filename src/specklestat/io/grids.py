"""A scan's geometry from the positions of its samples, where a file lists them."""

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.acquisition import Acquisition

_UNEVEN = 0.02  # of a grid's extent: what rounding and a rough apex may leave
_PARALLEL = 1e-3  # radians between the first line and the last


def linear_grid(depths: Array, across: Array) -> Acquisition:
    """From the depth of each sample and the position of each line, in mm."""
    return Acquisition(
        geometry="linear",
        start_depth=float(depths[0]),
        sample_spacing=even_step(depths),
        pitch=even_step(across),
    )


def sector_grid(distances: Array, angles: Array, radius: float | None) -> Acquisition:
    """From each sample's distance to the apex in mm, and each line's angle in radians."""
    step, spacing = even_step(angles), even_step(distances)
    if not step or radius is None:
        return Acquisition(geometry="convex", sample_spacing=spacing)
    return Acquisition(
        geometry="convex",
        start_depth=float(distances[0] - radius),
        sample_spacing=spacing,
        probe_radius=radius,
        sector_angle=float(np.degrees(np.ptp(angles))),
        line_offset=round(float((angles[0] + angles[-1]) / 2 / step), 3) or None,
    )


def any_grid(x: Array, z: Array, radius: float | None = None) -> Acquisition:
    """From the position in mm of every sample, as (depth, line).

    Without a `radius`, the face of a convex probe is taken to be at z = 0.
    """
    if not (np.isfinite(x).all() and np.isfinite(z).all()):
        return Acquisition()
    angles = np.unwrap(np.arctan2(x[-1] - x[0], z[-1] - z[0]))
    along = np.hypot(x[:, 0] - x[0, 0], z[:, 0] - z[0, 0])
    if np.ptp(angles) < _PARALLEL:
        return linear_grid(z[0, 0] + along, x[0] * np.cos(angles) - z[0] * np.sin(angles))
    # The first samples of a fan lie at one distance from its apex, each at its line's angle.
    starts, directions = x[0] + 1j * z[0], np.sin(angles) + 1j * np.cos(angles)
    first = float(np.abs(starts[-1] - starts[0]) / np.abs(directions[-1] - directions[0]))
    apexes = starts - first * directions
    if np.abs(apexes - apexes.mean()).max() > _UNEVEN * along[-1]:
        return sector_grid(along, angles, None)
    if radius is None:
        radius = max(0.0, round(-float(apexes.imag.mean()), 2))
    return sector_grid(first + along, angles, radius)


def even_step(positions: Array) -> float | None:
    """The distance between neighbours, or None if it varies."""
    if len(positions) < 2:
        return None
    straight, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    is_even = np.abs(positions - straight).max() <= _UNEVEN * np.ptp(positions)
    return abs(float(step)) if is_even else None


def frame_rate_from_times(times: Array) -> float | None:
    """Return the mean frame rate, unless it would misplace a frame by half an interval."""
    if len(times) < 2:
        return None
    even, interval = np.linspace(times[0], times[-1], len(times), retstep=True)
    return float(1 / interval) if np.abs(times - even).max() < interval / 2 else None
