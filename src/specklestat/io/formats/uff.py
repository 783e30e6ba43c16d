"""The Ultrasound File Format of USTB: which way its pixels run, and where they lie."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from specklestat.core.arrays import Array
from specklestat.io.candidates import Candidate, Values, per_frame
from specklestat.io.coordinates import any_grid, linear_grid
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.model import DEPTH, FRAME, LINE

_MM = 1e3  # in a metre


def beamformed(name: str, values: Values, arrays: Mapping[str, Values]) -> Candidate:
    """Data are (frame, wave, channel, pixel), but leading axes may be missing."""
    prefix = f"{name}/scan/"
    scan = {
        key.removeprefix(prefix): np.ravel(each[...]).astype(float)
        for key, each in arrays.items()
        if key.startswith(prefix) and each.dtype.kind in "iuf"
    }
    if "x_axis" in scan:
        along, across = scan["z_axis"], scan["x_axis"]
        stated = linear_grid(_MM * along, _MM * across)
    elif "azimuth_axis" in scan:
        along, across = scan["depth_axis"], scan["azimuth_axis"]
        stated = _sector(scan)
    else:
        return Candidate(name, values, refusal="has a scan that is neither linear nor a sector.")
    stated = replace(stated, focal_depths=_focal_depths(name, arrays))
    if values.shape[-1] != len(along) * len(across):  # some writers keep MATLAB's order
        values = values[...].T
    if math.prod(values.shape[-3:-1]) > 1:
        refusal = "holds an image for each wave or channel. Compound them first."
        return Candidate(name, values, refusal=refusal)
    if len(values.shape) == 1:
        values = values[...][None]
    grid, axes = (len(across), len(along)), (FRAME, LINE, DEPTH)
    if _lines_run_fastest(scan, len(along), len(across)):
        grid, axes = (len(along), len(across)), (FRAME, DEPTH, LINE)
    return Candidate(name, per_frame(values, lambda frame: frame.reshape(grid)), None, axes, stated)


def _focal_depths(name: str, arrays: Mapping[str, Values]) -> tuple[float, ...]:
    """The distance to the source of the central wave. That of a plane wave is infinite."""
    distances = [
        float(np.ravel(each[...])[0])
        for key, each in arrays.items()
        if key.startswith(f"{name}/sequence/") and key.endswith("/source/distance")
    ]
    nearest = min(distances, default=math.inf)
    return (round(_MM * nearest, 2),) if 0 < nearest < math.inf else ()


def _lines_run_fastest(scan: Mapping[str, Array], samples: int, lines: int) -> bool:
    """USTB lists one line after another. Other writers differ, as the pixels' places show."""
    if "x" not in scan or "z" not in scan or len(scan["x"]) != samples * lines:
        return False
    places = scan["x"] + 1j * scan["z"]

    def crookedness(by_line: Array) -> float:
        """In the right order, each line is straight, evenly sampled and as long as its axis."""
        length = np.ptp(scan["z_axis" if "x_axis" in scan else "depth_axis"])
        straight = np.linspace(by_line[:, 0], by_line[:, -1], samples, axis=1)
        spans = by_line[:, -1] - by_line[:, 0]
        sideways = np.abs(spans.real).max() if "x_axis" in scan else 0
        return np.abs(by_line - straight).max() + np.abs(np.abs(spans) - length).max() + sideways

    by_line, by_depth = places.reshape(lines, samples), places.reshape(samples, lines).T
    return crookedness(by_depth) < crookedness(by_line)


def _sector(scan: Mapping[str, Array]) -> Acquisition:
    """Lines start at one point, or each at its own, as on the face of a convex probe."""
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
    return any_grid(left + depths * np.sin(angles), top + depths * np.cos(angles), radius)
