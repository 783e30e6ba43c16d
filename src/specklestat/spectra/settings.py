"""The settings of a spectral analysis, and what the user knows of the phantom."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array, PathLike
from specklestat.core.caching import lazy
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Settings, setting
from specklestat.io.read_errors import reading_errors
from specklestat.io.tables import table_in
from specklestat.scan.units import QUANTITIES

JOINT, SPECTRAL, LOG, REGULARISED = "joint", "spectral-difference", "log-difference", "regularised"
METHODS = (JOINT, SPECTRAL, LOG, REGULARISED)
_MOST_ATTENUATION = 5.0  # dB/cm/MHz; more than any soft tissue or phantom
_MOST_BACKSCATTER = 10.0  # 1/(cm sr); likewise
_MOST_EXPONENT = 6  # Rayleigh scattering, the steepest, has 4
_ANY_FREQUENCY = np.array([0.1, 1000.0])  # MHz


@dataclass(kw_only=True)
class SpectralSettings(Settings):
    """The settings of `spectral`."""

    reference_attenuation: float | None = setting(
        None, "The phantom's attenuation, in dB/cm/MHz one way.", "VALUE", float
    )
    reference_backscatter: float | None = setting(
        None, "Its backscatter coefficient at --frequency, in 1/(cm sr).", "VALUE", float
    )
    reference_exponent: float | None = setting(
        None, "The power of frequency that its backscatter follows.", "N", float
    )
    reference_table: PathLike | ArrayLike | None = setting(
        None, "Or its backscatter as a table of two columns: MHz and 1/(cm sr).", "FILE", Path
    )
    frequency: float | str | None = setting(
        None, "Give backscatter at this frequency; by default the echo's centre.", "HZ"
    )
    attenuation_method: str = setting(JOINT, f"One of {', '.join(METHODS)}.", "NAME")
    attenuation_window: float | None = setting(
        None, "Depth of the window, for methods other than joint.", "MM", float
    )
    attenuation_above: float | None = setting(
        None, "Attenuation of tissue above the first echo, in dB/cm/MHz.", "VALUE", float
    )

    def __post_init__(self) -> None:
        check_option("attenuation_method", self.attenuation_method, METHODS)
        for name in ("reference_attenuation", "attenuation_above"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= _MOST_ATTENUATION:
                raise InputError(
                    f"`{name}=` is in dB/cm/MHz one way, from 0 to {_MOST_ATTENUATION:g}; got "
                    f"{value:g}."
                )
        if self.attenuation_window is not None:
            if self.attenuation_method == JOINT:
                raise InputError("The joint fit has no window. Leave out `attenuation_window=`.")
            if not 0 < self.attenuation_window < np.inf:
                raise InputError("`attenuation_window=` is a depth in mm, above 0.")
        if self.frequency is not None:
            self.frequency = QUANTITIES["center_frequency"].parse("frequency", self.frequency)
        if self.known_backscatter is not None and not self.known_backscatter[1].min() > 0:
            raise InputError("The phantom's backscatter is in 1/(cm sr), above 0, and not in dB.")

    @property
    def megahertz(self) -> float | None:
        """The stated frequency."""
        return None if self.frequency is None else float(self.frequency) / 1e6

    @lazy
    def known_backscatter(self) -> Array | None:
        """The phantom's: frequencies in MHz, over coefficients in 1/(cm sr)."""
        value, exponent = self.reference_backscatter, self.reference_exponent
        if self.reference_table is not None:
            if value is not None or exponent is not None:
                raise InputError("Give `reference_table=` or `reference_backscatter=`, not both.")
            return _checked_table(self.reference_table)
        if value is None and exponent is None:
            return None
        if value is None or exponent is None or self.megahertz is None:
            raise InputError(
                "The phantom's backscatter takes three numbers: `reference_backscatter=`, the "
                "`frequency=` at which it holds, and `reference_exponent=`."
            )
        if not (value <= _MOST_BACKSCATTER and abs(exponent) <= _MOST_EXPONENT):
            raise InputError(
                "`reference_backscatter=` is in 1/(cm sr), such as 0.001, and "
                f"`reference_exponent=` is at most about 4; got {value:g} and {exponent:g}."
            )
        return np.array([_ANY_FREQUENCY, value * (_ANY_FREQUENCY / self.megahertz) ** exponent])

    def phantom_backscatter(self, frequencies: ArrayLike) -> Array:
        """At frequencies in MHz: NaN beyond its table, and 1 if it is not known."""
        if self.known_backscatter is None:
            return np.ones_like(frequencies, float)
        known, values = np.log(self.known_backscatter)
        return np.exp(np.interp(np.log(frequencies), known, values, np.nan, np.nan))

    def require_phantom(self, given: bool) -> None:
        """Refuse a phantom without its attenuation, and its properties without a phantom."""
        if given and self.reference_attenuation is None:
            raise InputError(
                "The phantom's attenuation is needed. Give `reference_attenuation=` in dB/cm/MHz, "
                "from its data sheet."
            )
        if not given and (needless := [name for name in self.stated if name != "frequency"]):
            raise InputError(f"`{needless[0]}=` needs a scan of a reference phantom. Give one.")

    @property
    def stated(self) -> dict[str, object]:
        """The settings that are not at their defaults. A table is given by its numbers."""
        values = {name: getattr(self, name) for name in self.options()}
        if self.reference_table is not None and self.known_backscatter is not None:
            values["reference_table"] = self.known_backscatter.T.tolist()
        return {name: each for name, each in values.items() if each != self.options()[name].default}


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 1 and (cells[0].startswith("f") or "mhz" in cells[0])


def _checked_table(table: PathLike | ArrayLike) -> Array:
    if isinstance(table, str | Path):
        with reading_errors(Path(table)):
            found = table_in(Path(table), _is_header)
        table = [[cell.replace(",", ".") for cell in row] for row in (found.rows if found else [])]
    try:
        frequencies, values = np.array(table, float).T
        valid = len(np.unique(frequencies)) == len(values) > 1 and np.isfinite(values).all()
    except (TypeError, ValueError):
        valid = False
    if not (
        valid and _ANY_FREQUENCY[0] <= frequencies.min() <= frequencies.max() <= _ANY_FREQUENCY[1]
    ):
        raise InputError(
            "`reference_table=` has two columns of numbers, headed frequency (in MHz) and "
            "backscatter (in 1/(cm sr)), and a row for each of two frequencies or more."
        )
    return np.array([frequencies, values])[:, np.argsort(frequencies)]
