"""The columns of results.csv that a study's statistics are made for."""

import re
from dataclasses import dataclass
from typing import Self

import pandas as pd

from specklestat.core.errors import InputError
from specklestat.maps.models import map_outputs
from specklestat.maps.regions.summaries import is_percentile
from specklestat.spectra.scales import ATTENUATION_UNIT, RELATIVE
from specklestat.study.settings import StudySettings

_SPECTRAL = {  # with their units
    "attenuation": ATTENUATION_UNIT,
    "backscatter": "dB over the phantom",
    "backscatter_coefficient": "1/(cm sr)",
    "backscatter_exponent": "",
    "spectral_slope": "dB/MHz",
    "spectral_intercept": "dB",
    "midband_fit": "dB",
    "scatterer_diameter": "\u00b5m",
    "hscan": "",
    "mean_frequency_scanner": "MHz",
    "hscan_scanner": "",
}
_AGAINST_PHANTOM = ("m_relative", "inverse_alpha_difference", "kappa_difference")
# Their zero is a convention, so a coefficient of variation means nothing.
_WITHOUT_ZERO = re.compile(
    r"backscatter(?!_coefficient)|spectral_|midband|hscan|.*_difference$|.*_db$"
)
_OF_MAP = re.compile(r"(.+?)(?:_map)?_(median|p[\d.]+)")


@dataclass(frozen=True)
class Measure:
    """One such column."""

    name: str
    label: str  # for an axis, with the unit
    has_zero: bool

    @classmethod
    def named(cls, name: str) -> Self:
        """Of any column."""
        summary = _OF_MAP.fullmatch(name)
        base = summary[1] if summary else name
        label, unit = base.replace("_", " "), _SPECTRAL.get(base.removesuffix(RELATIVE), "")
        if output := map_outputs().get(base):
            label, unit = output.long_name, "" if output.units == "1" else output.units
        label += f", map's {summary[2]}" if summary else ""
        return cls(name, f"{label} ({unit})" if unit else label, not _WITHOUT_ZERO.match(name))


def measures_of(results: pd.DataFrame, settings: StudySettings) -> list[Measure]:
    """Those that the settings name; or m, and all that the run was asked to measure."""
    numeric = list(results.select_dtypes("number"))
    if unknown := [name for name in settings.measures if name not in numeric]:
        raise InputError(
            f"`measures=` names {unknown[0]!r}, which this run does not give. It gives: "
            f"{', '.join(_asked_for(numeric, settings))}. The finished scans are kept."
        )
    found = [name for name in _asked_for(numeric, settings) if results[name].notna().any()]
    return [Measure.named(name) for name in settings.measures or found]


def _asked_for(columns: list[str], settings: StudySettings) -> list[str]:
    own_map = bool(settings.mapping.keys() & {"method", "window"})
    names = ["m", "m_map_median"] if own_map else ["m"]
    for name in (name for name, output in map_outputs().items() if output.summarised):
        names += [name, f"{name}_median"] if own_map or name not in columns else [name]
    names += [name + ending for name in _SPECTRAL for ending in ("", RELATIVE)]
    percentiles = filter(is_percentile, columns)
    return [name for name in (*names, *_AGAINST_PHANTOM, *percentiles) if name in columns]
