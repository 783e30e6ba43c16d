"""The geometry and timing of a scan, derived from the coordinates that its file lists."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from specklestat.core.arrays import Array
from specklestat.scan.acquisition import Acquisition

_UNEVEN = 0.02  # Rounding may move a position by this fraction of the grid's extent.
_PARALLEL = 1e-3  # Lines are parallel if the first and the last differ by fewer radians than this.

_SAME = 1e-3  # Headers round their numbers to about six digits.
_SAME_CORNER = 0.25  # This tolerance is a fraction of a sample.


@dataclass(frozen=True, eq=False)
class Placement:
    """An array's position and orientation in ITK's left-posterior-superior space, in mm."""

    steps: Array  # It has one vector for each axis of the array, the slowest first.
    origin: Array  # It is the centre of the first sample.

    @classmethod
    def of_header(cls, steps: Array, origin: Array) -> Self:
        """Build from a header's vectors, the fastest axis first. NaN marks a non-spatial axis."""
        rows = np.pad(np.vstack([steps[::-1], origin]).astype(float), [(0, 0), (0, 2)])[:, :3]
        return cls(rows[:-1], rows[-1])

    @classmethod
    def upright(cls, spacings: list[float]) -> Self:
        """Build an axis-aligned placement that starts at the origin."""
        return cls.of_header(np.diag(spacings[::-1]), np.zeros(3))

    @classmethod
    def parse(cls, place: tuple[float, ...]) -> Self | None:
        """Restore a placement from its `flat` form."""
        if len(place) != 12:
            return None
        rows = np.reshape(place, (4, 3))
        return cls.of_header(rows[:3], rows[3])

    @property
    def flat(self) -> tuple[float, ...]:
        """The twelve numbers that `Acquisition.place` stores."""
        return tuple(np.r_[self.steps[::-1].ravel(), self.origin].tolist())

    @property
    def spacings(self) -> Array:
        """The length of each step."""
        return np.linalg.norm(self.steps, axis=1)

    @property
    def is_placeholder(self) -> bool:
        """Whether this is the identity that ITK and NIfTI writers use for an unknown placement."""
        unit = np.eye(3)[::-1]
        return not self.origin.any() and any(
            np.allclose(self.steps * signs, unit) for signs in ((1, 1, 1), (-1, -1, 1))
        )

    def of_axes(self, axes: list[int | None]) -> Self | None:
        """Return the placement of three of the axes, or None if they span no volume.

        If the first axis is None or non-spatial, it is taken as perpendicular to the other two.
        """
        steps = np.array([np.full(3, np.nan) if at is None else self.steps[at] for at in axes])
        if not (np.isfinite(steps[0]).all() and steps[0].any()):
            normal = np.cross(steps[2], steps[1])
            normal *= -1 if normal[2] < 0 else 1
            steps[0] = normal / (np.linalg.norm(normal) or 1)
        if not (np.isfinite([*steps, self.origin]).all() and np.linalg.det(steps)):
            return None
        return type(self)(steps, self.origin)

    def along(self, axis: int, first: float, stride: float) -> Self:
        """Return the placement of every `stride`-th sample of an axis, from `first` on."""
        steps = self.steps.copy()
        steps[axis] *= stride
        moved = np.nan_to_num(first * self.steps[axis])
        return type(self)(steps, self.origin + moved)

    def indices_in(self, other: "Placement") -> tuple[Array, Array]:
        """Return the matrix and offset that convert this array's indices into another array's."""
        inverse = np.linalg.inv(other.steps)
        return (self.steps @ inverse).T, (self.origin - other.origin) @ inverse

    def fills(self, shape: tuple[int, ...], other: "Placement", theirs: tuple[int, ...]) -> bool:
        """Tell whether two arrays cover the same voxels, however their axes are oriented."""
        matrix, offset = self.indices_in(other)
        ends = np.array([offset, offset + matrix @ (np.array(shape) - 1)])
        box = [np.zeros(3), np.array(theirs) - 1]
        turned = np.abs(matrix[:, np.array(shape) > 1]).sum(axis=0)
        return bool(
            np.allclose(turned, 1, atol=_SAME)
            and np.allclose(np.sort(ends, axis=0), box, atol=_SAME_CORNER)
        )


def describe_linear_grid(depths: Array, across: Array) -> Acquisition:
    """Describe a linear scan from the depth of each sample and the position of each line, in mm."""
    return Acquisition(
        geometry="linear",
        start_depth=float(depths[0]),
        sample_spacing=measure_even_step(depths),
        pitch=measure_even_step(across),
    )


def describe_sector_grid(distances: Array, angles: Array, radius: float | None) -> Acquisition:
    """Describe a sector from the distances to its apex in mm and the line angles in radians."""
    step, spacing = measure_even_step(angles), measure_even_step(distances)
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


def describe_grid(x: Array, z: Array, radius: float | None = None) -> Acquisition:
    """Describe a scan from the position in mm of every sample, given as (depth, line).

    Without a `radius`, the face of a convex probe is taken to be at z = 0.
    """
    if not (np.isfinite(x).all() and np.isfinite(z).all()):
        return Acquisition()
    angles = np.unwrap(np.arctan2(x[-1] - x[0], z[-1] - z[0]))
    along = np.hypot(x[:, 0] - x[0, 0], z[:, 0] - z[0, 0])
    if np.ptp(angles) < _PARALLEL:
        return describe_linear_grid(z[0, 0] + along, x[0] * np.cos(angles) - z[0] * np.sin(angles))
    # The first samples of a sector are equally far from its apex, each at its line's angle.
    starts, directions = x[0] + 1j * z[0], np.sin(angles) + 1j * np.cos(angles)
    first = float(np.abs(starts[-1] - starts[0]) / np.abs(directions[-1] - directions[0]))
    apexes = starts - first * directions
    if np.abs(apexes - apexes.mean()).max() > _UNEVEN * along[-1]:
        return describe_sector_grid(along, angles, None)
    if radius is None:
        radius = max(0.0, round(-float(apexes.imag.mean()), 2))
    return describe_sector_grid(first + along, angles, radius)


def measure_even_step(positions: Array) -> float | None:
    """Return the distance between neighbours, or None if it varies."""
    if len(positions) < 2:
        return None
    straight, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    is_even = np.abs(positions - straight).max() <= _UNEVEN * np.ptp(positions)
    return abs(float(step)) if is_even else None


def measure_frame_rate(times: Array) -> float | None:
    """Return the mean frame rate, unless it would misplace a frame by half an interval."""
    if len(times) < 2:
        return None
    even, interval = np.linspace(times[0], times[-1], len(times), retstep=True)
    return float(1 / interval) if np.abs(times - even).max() < interval / 2 else None
