"""What a study asks of each scan."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from specklestat.errors import InputError, check_option
from specklestat.io.manifest import HINTS
from specklestat.io.reading import blaming
from specklestat.maps.models import map_analysis
from specklestat.scan.units import QUANTITIES
from specklestat.signal.analysis import Analysis

# Beyond the region statistics, which are always made: each analysis, and the table that it adds.
ANALYSES = {
    "map": None,
    "locate": "candidates",
    "fit": "models",
    "ivus": "vessels",
    "despeckle": "despeckling",
}
_MAP_OPTIONS = ("model", "method", "window", "estimator", "bandwidth", "bins", "limits")
PATH_SETTINGS = ("classifier", "phantom")


@dataclass(frozen=True)
class Settings:
    """Everything that bears on a scan's results, and then what bears only on the report."""

    analyses: tuple[str, ...] = ()
    hints: dict[str, Any] = field(default_factory=dict)
    mapping: dict[str, Any] = field(default_factory=dict)
    band: Any = None
    cell: Any = None
    exclude: bool = True
    strict: bool = False
    filter: str = "nonlocal"
    classifier: Path | None = None
    phantom: Path | None = None
    subject: str | None = None
    group: str | None = None

    @classmethod
    def of(cls, file: Any, options: dict[str, Any]) -> "Settings":
        """From a TOML file, if any, under options that override it. None means not given."""
        given = ({} if file is None else _from_file(Path(file))) | {
            k: v for k, v in options.items() if v is not None
        }
        own = [each.name for each in fields(cls) if each.name not in ("hints", "mapping")]
        if unknown := sorted(given.keys() - {*own, *HINTS, *_MAP_OPTIONS}):
            raise InputError(
                f"There is no setting {unknown[0]!r}. There are: "
                f"{', '.join([*own, *_MAP_OPTIONS, *HINTS])}."
            )
        analyses = given.get("analyses", ())
        given["analyses"] = tuple(
            analyses.replace(",", " ").split() if isinstance(analyses, str) else analyses
        )
        for name in given["analyses"]:
            check_option("analyses", name, ANALYSES)
        if not all(isinstance(given.get(name, True), bool) for name in ("exclude", "strict")):
            raise InputError("The settings exclude and strict are true or false, without quotes.")
        given |= {name: Path(given[name]).absolute() for name in PATH_SETTINGS if name in given}
        hints = {
            k: QUANTITIES[k].parse(k, v) if k in QUANTITIES else v
            for k, v in given.items()
            if k in HINTS
        }
        mapping = {name: given[name] for name in _MAP_OPTIONS if name in given}
        settings = cls(
            hints=hints, mapping=mapping, **{name: given[name] for name in own if name in given}
        )
        settings.map_analysis()
        return settings

    def map_analysis(self) -> Analysis:
        """The map whose median is reported for each region."""
        return map_analysis(**self.mapping)


def _from_file(path: Path) -> dict[str, Any]:
    with blaming(path):
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, FileNotFoundError) as error:
            raise InputError(f"{error}.") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    return values | {name: path.parent / values[name] for name in PATH_SETTINGS if name in values}
