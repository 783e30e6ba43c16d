"""Points that users give in millimetres."""

from typing import TypeVar

import numpy as np

from specklestat.core.errors import InputError
from specklestat.scan.geometry import Geometry
from specklestat.scan.units import Quantity

Given = TypeVar("Given")
_POSITION = Quantity("position", "mm", -1000, 1000, "From the middle of the probe's face.")
_SIDE_POINTS = 33  # along each side of a box, to find the samples that it reaches


def in_samples(name: str, given: Given, geometry: Geometry) -> Given | str:
    """Points (x, z) with units, such as "5mm,52mm", as text of (sample, line). Others stay.

    Several are joined by ";". The corners of a "box" become those of the samples that hold it.
    """
    if given is None:
        return given
    text = given if isinstance(given, str) else ",".join(map(str, np.array(given, object).ravel()))
    numbers = [part.strip() for part in text.replace(";", ",").split(",")]
    has_unit = [number.lower().endswith("m") for number in numbers]
    if not any(has_unit):
        return given
    if not all(has_unit) or len(numbers) % 2:
        raise InputError(
            f"`{name}=` takes x and z, each with its unit, such as 5mm,52mm; got {given!r}."
        )
    if not geometry.calibrated:
        raise InputError(
            f"`{name}=` is in millimetres, but the scan's scale is unknown. Give "
            f"{geometry.lacking}, or give the point as a sample and a line."
        )
    x, z = np.reshape([_POSITION.parse(name, number) for number in numbers], (-1, 2)).T
    points = np.rint(np.column_stack(geometry.indices(x, z)))
    if ((points < 0) | (points >= geometry.shape)).any():
        raise InputError(
            f"`{name}={text}` lies outside the scan. x runs from the middle of the probe, and z "
            "from its face, as on the axes of a report's figure."
        )
    if name == "box" and len(points) == 2:  # under a convex probe its sides cross the lines
        mesh = np.meshgrid(*(np.linspace(ends[0], ends[1], _SIDE_POINTS) for ends in (x, z)))
        held = np.reshape(geometry.indices(*mesh), (2, -1))
        points = np.rint([held.min(axis=1), held.max(axis=1)]).clip(
            0, np.subtract(geometry.shape, 1)
        )
    return ";".join(f"{row},{column}" for row, column in points.astype(int))
