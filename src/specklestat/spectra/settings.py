"""The settings of a spectral analysis, and what the user knows of the phantom."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Settings, setting
from specklestat.scan.units import QUANTITIES
from specklestat.spectra.datasheet import FREQUENCY_LIMITS, read_backscatter, require_plausible

JOINT, SPECTRAL, LOG, REGULARISED = "joint", "spectral-difference", "log-difference", "regularised"
METHODS = (JOINT, SPECTRAL, LOG, REGULARISED)
_MAX_ATTENUATION = 5.0  # dB/cm/MHz, which is more than any soft tissue or phantom has
_ATTENUATION_EXPONENTS = 0.5, 2.5  # soft tissue lies near 1, and water has 2
_MAX_BACKSCATTER_EXPONENT = 6  # Rayleigh scattering, the steepest, has 4


@dataclass(kw_only=True)
class SpectralSettings(Settings):
    """The settings of `spectral`."""

    reference_attenuation: float | None = setting(
        None, "The phantom's one-way attenuation, in dB/cm/MHz.", "VALUE", float
    )
    reference_attenuation_exponent: float | None = setting(
        None,
        "The power of frequency that the phantom's attenuation follows, if it is not 1. "
        "Its attenuation is then in dB/cm/MHz^P.",
        "P",
        float,
    )
    reference_backscatter: float | None = setting(
        None, "The phantom's backscatter coefficient at --frequency, in 1/(cm sr).", "VALUE", float
    )
    reference_exponent: float | None = setting(
        None, "The power of frequency that the phantom's backscatter follows.", "N", float
    )
    reference_table: PathLike | ArrayLike | None = setting(
        None, "A table of the phantom's backscatter by frequency, with its units.", "FILE", Path
    )
    frequency: float | str | None = setting(
        None, "Report results at this frequency; by default the echo's centre frequency.", "HZ"
    )
    attenuation_exponent: float | None = setting(
        None,
        "Fix the power of frequency that the tissue's attenuation follows. "
        "By default the joint fit estimates it.",
        "P",
        float,
    )
    attenuation_method: str = setting(JOINT, f"One of {', '.join(METHODS)}.", "NAME")
    attenuation_window: float | None = setting(
        None, "The depth of the window, for methods other than joint.", "MM", float
    )
    attenuation_above: float | None = setting(
        None, "The attenuation of the tissue above the first echo, in dB/cm/MHz.", "VALUE", float
    )

    def __post_init__(self) -> None:
        check_option("attenuation_method", self.attenuation_method, METHODS)
        for name in ("reference_attenuation", "attenuation_above"):
            self._require_between(name, 0, _MAX_ATTENUATION, "one-way, in dB/cm/MHz")
        for name in ("reference_attenuation_exponent", "attenuation_exponent"):
            self._require_between(name, *_ATTENUATION_EXPONENTS, "a power of frequency")
        limit = _MAX_BACKSCATTER_EXPONENT
        self._require_between("reference_exponent", -limit, limit, "a power of frequency")
        if self.attenuation_window is not None:
            if self.attenuation_method == JOINT:
                raise InputError("The joint fit has no window.", "Leave out `attenuation_window=`.")
            if not 0 < self.attenuation_window < np.inf:
                raise InputError("`attenuation_window=` must be a depth in mm, above 0.")
        if self.frequency is not None:
            self.frequency = QUANTITIES["center_frequency"].parse("frequency", self.frequency)
        _ = self.known_backscatter  # a faulty table is refused now, before any scan is analysed

    def _require_between(self, name: str, low: float, high: float, meaning: str) -> None:
        if (value := getattr(self, name)) is not None and not low <= value <= high:
            raise InputError(
                f"`{name}=` is {meaning}, and must lie between {low:g} and {high:g}; got {value:g}."
            )

    @property
    def megahertz(self) -> float | None:
        """The stated frequency in MHz."""
        return None if self.frequency is None else float(self.frequency) / 1e6

    @lazy
    def known_backscatter(self) -> Array | None:
        """The phantom's backscatter: frequencies in MHz above coefficients in 1/(cm sr)."""
        value, exponent = self.reference_backscatter, self.reference_exponent
        if self.reference_table is not None:
            if value is not None or exponent is not None:
                raise InputError(
                    "The phantom's backscatter is given twice.",
                    "Give either `reference_table=` or `reference_backscatter=`.",
                )
            return read_backscatter(self.reference_table)
        if value is None and exponent is None:
            return None
        if value is None or exponent is None or self.megahertz is None:
            raise InputError(
                "The phantom's backscatter takes three numbers.",
                "Give `reference_backscatter=`, the `frequency=` at which it holds, and "
                "`reference_exponent=`.",
            )
        require_plausible(value)
        return np.array([FREQUENCY_LIMITS, value * (FREQUENCY_LIMITS / self.megahertz) ** exponent])

    def phantom_attenuation(self, frequencies: Array) -> Array:
        """Return the phantom's one-way attenuation in dB/cm, at frequencies in MHz."""
        exponent = self.reference_attenuation_exponent or 1.0
        return (self.reference_attenuation or 0.0) * frequencies**exponent

    def phantom_backscatter(self, frequencies: ArrayLike) -> Array:
        """Return it at frequencies in MHz: NaN beyond its table, and 1 if it is not known."""
        if self.known_backscatter is None:
            return np.ones_like(frequencies, float)
        known, values = np.log(self.known_backscatter)
        return np.exp(np.interp(np.log(frequencies), known, values, np.nan, np.nan))

    def require_phantom(self, given: bool) -> None:
        """Refuse a phantom without its attenuation, and its properties without a phantom."""
        if given and self.reference_attenuation is None:
            raise InputError(
                "The phantom's attenuation is needed.",
                "Give `reference_attenuation=` in dB/cm/MHz, from its data sheet.",
            )
        if not given and (needless := [name for name in self.stated if name != "frequency"]):
            raise InputError(f"`{needless[0]}=` needs a scan of a reference phantom.", "Give one.")

    @property
    def stated(self) -> dict[str, object]:
        """The settings that are not at their defaults. A table is given by its numbers."""
        values = {name: getattr(self, name) for name in self.options()}
        if self.reference_table is not None and self.known_backscatter is not None:
            values["reference_table"] = self.known_backscatter.T.tolist()
        return {name: each for name, each in values.items() if each != self.options()[name].default}
