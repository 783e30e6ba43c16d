"""Points that users give in millimetres."""

from typing import TypeVar

import numpy as np

from specklestat.core.errors import InputError
from specklestat.scan.geometry import Geometry
from specklestat.scan.units import Quantity

Given = TypeVar("Given")
_POSITION = Quantity("position", "mm", -1000, 1000, "From the middle of the probe's face.")
_SIDE_POINTS = 33  # points tested along each side of a box


def in_samples(name: str, given: Given, geometry: Geometry) -> Given | str:
    """Convert points in millimetres, such as "5mm,52mm", to text of the form "sample,line".

    Several points are separated by ";". Points without a unit are returned unchanged. For the
    option named "box", the result is the smallest box of samples that contains the given one.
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
            f"`{name}=` is in millimetres, but the scan's scale is unknown.",
            f"Give {geometry.lacking}.",
            "Give the point as a sample and a line.",
        )
    x, z = np.reshape([_POSITION.parse(name, number) for number in numbers], (-1, 2)).T
    points = np.rint(np.column_stack(geometry.indices(x, z)))
    if ((points < 0) | (points >= geometry.shape)).any():
        raise InputError(
            f"`{name}={text}` lies outside the scan. x is measured from the middle of the probe "
            "and z from its face, as on the axes of a report's figure."
        )
    # Under a convex probe, the sides of a box cross the lines.
    if name == "box" and len(points) == 2:
        mesh = np.meshgrid(*(np.linspace(ends[0], ends[1], _SIDE_POINTS) for ends in (x, z)))
        held = np.reshape(geometry.indices(*mesh), (2, -1))
        points = np.rint([held.min(axis=1), held.max(axis=1)]).clip(
            0, np.subtract(geometry.shape, 1)
        )
    return ";".join(f"{row},{column}" for row, column in points.astype(int))
