"""Facts that were given together, but cannot all be true."""

import math
from collections.abc import Mapping

from specklestat.core.errors import InputError
from specklestat.scan.acquisition import GIVEN, Acquisition, Fact, sample_spacing

_ROUNDING = 0.05  # the share by which two ways of saying one length may differ
_FULL_TURN = 350  # degrees; IVUS's last line stops one step short of 360


def agree(first: float, second: float) -> bool:
    """Whether two values of one quantity differ by no more than their rounding."""
    return math.isclose(first, second, rel_tol=_ROUNDING)


def require_consistent(facts: Mapping[str, Fact], lines: int) -> None:
    """Refuse options of which one would silently have to give way."""
    given = Acquisition().with_facts(facts, GIVEN)
    convex = {"probe_radius": given.probe_radius, "sector_angle": given.sector_angle}
    if given.geometry == "ivus" and (given.sector_angle or 0) > _FULL_TURN:
        del convex["sector_angle"]
    for name, value in convex.items():
        if value and given.geometry in ("linear", "ivus"):
            raise InputError(
                f"`geometry={given.geometry}` contradicts `{name}=`, which describes a convex "
                "probe. Leave one of them out."
            )
    if given.fs and given.sample_spacing:
        implied = sample_spacing(given.fs, given.sound_speed)
        if not agree(implied, given.sample_spacing):
            raise InputError(
                f"`fs=` puts the samples {implied:.4g} mm apart, which contradicts "
                f"`sample_spacing={given.sample_spacing:g}`. Give only the one that is the scan's."
            )
    if given.pitch and given.probe_radius and given.sector_angle:
        implied = math.degrees(given.pitch * (lines - 1) / given.probe_radius)
        if not agree(implied, given.sector_angle):
            raise InputError(
                f"`pitch=` and `probe_radius=` spread {lines} lines over {implied:.3g} degrees, "
                f"which contradicts `sector_angle={given.sector_angle:g}`. Give two of the three. "
                "The pitch is that of the lines, not of the probe's elements."
            )
    for name in ("dynamic_range", "white_level"):
        if getattr(given, name) and given.kind not in (None, "bmode"):
            raise InputError(
                f"`{name}=` describes a log-compressed picture, which contradicts "
                f"`kind={given.kind}`. Leave one of them out."
            )
