"""Facts that were given together, but cannot all be true."""

import math
from collections.abc import Mapping

from specklestat.core.errors import InputError
from specklestat.scan.acquisition import GIVEN, Acquisition, Fact, sample_spacing

_RELATIVE_TOLERANCE = 0.05  # Two statements of one length may differ by this fraction.
_FULL_TURN = 350  # degrees; the last line of IVUS stops one step short of 360


def agree(first: float, second: float) -> bool:
    """Return whether two values of one quantity are equal to within rounding."""
    return math.isclose(first, second, rel_tol=_RELATIVE_TOLERANCE)


def require_consistent(facts: Mapping[str, Fact], lines: int) -> None:
    """Refuse options that contradict each other, so that none is silently ignored."""
    given = Acquisition().with_facts(facts, GIVEN)
    convex = {"probe_radius": given.probe_radius, "sector_angle": given.sector_angle}
    if given.geometry == "ivus" and (given.sector_angle or 0) > _FULL_TURN:
        del convex["sector_angle"]
    for name, value in convex.items():
        if value and given.geometry in ("linear", "ivus"):
            raise InputError(
                f"`geometry={given.geometry}` contradicts `{name}=`, which describes a convex "
                "probe.",
                "Leave one of them out.",
            )
    if given.fs and given.sample_spacing:
        implied = sample_spacing(given.fs, given.sound_speed)
        if not agree(implied, given.sample_spacing):
            raise InputError(
                f"`fs=` puts the samples {implied:.4g} mm apart, which contradicts "
                f"`sample_spacing={given.sample_spacing:g}`.",
                "Give only the one that is correct for this scan.",
            )
    if given.pitch and given.probe_radius and given.sector_angle:
        implied = math.degrees(given.pitch * (lines - 1) / given.probe_radius)
        if not agree(implied, given.sector_angle):
            raise InputError(
                f"`pitch=` and `probe_radius=` spread {lines} lines over {implied:.3g} degrees, "
                f"which contradicts `sector_angle={given.sector_angle:g}`. The pitch is that of "
                "the lines, not of the probe's elements.",
                "Give two of the three.",
            )
    for name in ("dynamic_range", "white_level"):
        if getattr(given, name) and given.kind not in (None, "bmode"):
            raise InputError(
                f"`{name}=` describes a log-compressed image, which contradicts "
                f"`kind={given.kind}`.",
                "Leave one of them out.",
            )
