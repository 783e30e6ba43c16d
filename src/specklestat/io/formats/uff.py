"""The Ultrasound File Format of USTB: the order and the positions of its pixels."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.candidates import Candidate, Values, map_frames
from specklestat.io.coordinates import describe_grid, describe_linear_grid
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE

_MM = 1e3  # Positions are stored in metres.


def describe_beamformed(name: str, values: Values, arrays: Mapping[str, Values]) -> Candidate:
    """Describe beamformed data of (frame, wave, channel, pixel). Leading axes may be missing."""
    prefix = f"{name}/scan/"
    scan = {
        key.removeprefix(prefix): np.ravel(each[...]).astype(float)
        for key, each in arrays.items()
        if key.startswith(prefix) and each.dtype.kind in "iuf"
    }
    if "x_axis" in scan:
        along, across = scan["z_axis"], scan["x_axis"]
        stated = describe_linear_grid(_MM * along, _MM * across)
    elif "azimuth_axis" in scan:
        along, across = scan["depth_axis"], scan["azimuth_axis"]
        stated = _describe_sector(scan)
    else:
        return Candidate(name, values, refusal=("has a scan that is neither linear nor a sector.",))
    stated = replace(stated, focal_depths=_read_focal_depths(name, arrays))
    if values.shape[-1] != len(along) * len(across):  # Some writers keep MATLAB's order of axes.
        values = values[...].T
    if math.prod(values.shape[-3:-1]) > 1:
        refusal = "holds an image for each wave or channel.", "Compound them first."
        return Candidate(name, values, refusal=refusal)
    if len(values.shape) == 1:
        values = values[...][None]
    grid, axes = (len(across), len(along)), (FRAME, LINE, DEPTH)
    if _lines_run_fastest(scan, len(along), len(across)):
        grid, axes = (len(along), len(across)), (FRAME, DEPTH, LINE)
    return Candidate(
        name, map_frames(values, lambda frame: frame.reshape(grid)), None, axes, stated
    )


def _read_focal_depths(name: str, arrays: Mapping[str, Values]) -> tuple[float, ...]:
    """Return the distance to the source of the central wave, which is infinite for a plane wave."""
    distances = [
        float(np.ravel(each[...])[0])
        for key, each in arrays.items()
        if key.startswith(f"{name}/sequence/") and key.endswith("/source/distance")
    ]
    nearest = min(distances, default=math.inf)
    return (round(_MM * nearest, 2),) if 0 < nearest < math.inf else ()


def _lines_run_fastest(scan: Mapping[str, Array], samples: int, lines: int) -> bool:
    """Find the order of the pixels from their positions.

    USTB lists whole lines, but others do not.
    """
    if "x" not in scan or "z" not in scan or len(scan["x"]) != samples * lines:
        return False
    places = scan["x"] + 1j * scan["z"]

    def measure_distortion(by_line: Array) -> float:
        """Measure how far the lines are from being straight, even and of the right length."""
        length = np.ptp(scan["z_axis" if "x_axis" in scan else "depth_axis"])
        straight = np.linspace(by_line[:, 0], by_line[:, -1], samples, axis=1)
        spans = by_line[:, -1] - by_line[:, 0]
        sideways = np.abs(spans.real).max() if "x_axis" in scan else 0
        return np.abs(by_line - straight).max() + np.abs(np.abs(spans) - length).max() + sideways

    by_line, by_depth = places.reshape(lines, samples), places.reshape(samples, lines).T
    return measure_distortion(by_depth) < measure_distortion(by_line)


def _describe_sector(scan: Mapping[str, Array]) -> Acquisition:
    """Describe a sector whose lines start at one apex, or on the face of a convex probe."""
    points = [key.removesuffix("distance") for key in sorted(scan) if key.endswith("/distance")]
    points = [point for point in points if point.startswith(("origin/", "apex/"))]
    distance, azimuth = (
        np.concatenate([scan.get(point + part, np.zeros(1)) for point in points] or [np.zeros(1)])
        for part in ("distance", "azimuth")
    )
    left, top = _MM * distance * np.sin(azimuth), _MM * distance * np.cos(azimuth)
    depths, angles = _MM * scan["depth_axis"][:, None], scan["azimuth_axis"]
    if len(left) not in (1, len(angles)):
        return Acquisition(geometry="convex")
    radius = None
    if np.ptp(left) and np.ptp(angles):
        chord = math.hypot(left[-1] - left[0], top[-1] - top[0])
        radius = chord / (2 * math.sin(np.ptp(angles) / 2))
    return describe_grid(left + depths * np.sin(angles), top + depths * np.cos(angles), radius)
