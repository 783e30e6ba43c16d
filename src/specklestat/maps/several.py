"""Several models in one run, and results that were made apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from specklestat.core.arrays import Row
from specklestat.core.errors import InputError
from specklestat.engine.analysis import Analysis, Fields, Output, Pass
from specklestat.engine.frame import Frame
from specklestat.maps.reflectors import REFLECTOR
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.history import FURTHER, provenance, recorded_settings
from specklestat.signal.samples import Envelope


@dataclass(kw_only=True)
class Several(Analysis):
    """Several models in one run. A repeated name, such as omega, is prefixed with its model's."""

    NAME = "map"
    parts: Sequence[Analysis]

    def __post_init__(self) -> None:
        self._names: list[dict[str, str]] = []  # each part's output names in the combined result
        taken: set[str] = set()
        for part in self.parts:
            model = part.recorded["model"]
            self._names.append(
                {n: _add_prefix(model, n) if n in taken else n for n in part.outputs}
            )
            # Reflectors are the same for all models.
            taken |= part.outputs.keys() - REFLECTOR.keys()

    @property
    def outputs(self) -> Mapping[str, Output]:
        return {
            names[name]: output
            for part, names in zip(self.parts, self._names, strict=True)
            for name, output in part.outputs.items()
        }

    @property
    def reach(self) -> int:
        return max(part.reach for part in self.parts)

    @property
    def pools_slices(self) -> bool:
        return any(part.pools_slices for part in self.parts)

    @property
    def uses_cell(self) -> bool:
        return any(part.uses_cell for part in self.parts)

    @property
    def recorded(self) -> dict[str, object]:
        first, *others = (part.recorded for part in self.parts)
        return first | {FURTHER: others}

    def passes(self) -> Sequence[Pass]:
        return [each for part in self.parts for each in part.passes()]

    def run(self, frame: Frame) -> Fields:
        fields: Fields = {}
        for part, names in zip(self.parts, self._names, strict=True):
            fields = {names[name]: field for name, field in part.run(frame).items()} | fields
        return fields

    def region_measures(self, region: Envelope) -> Row:
        return {n: v for part in self.parts for n, v in part.region_measures(region).items()}


def merge(*results: xr.Dataset) -> xr.Dataset:
    """Combine separate results for one scan into one result, keeping the settings of each.

    Parameters
    ----------
    *results : xarray.Dataset
        Results on the same grid, for example from `nakagami`, `homodyned_k` or `spectral`.

    Returns
    -------
    xarray.Dataset
        If an earlier result has a variable of the same name with other values, the later one is
        prefixed with its model's name, as in `homodyned_k_omega`.

    Examples
    --------
    >>> scan, _ = sst.simulate.liver(rng=0)
    >>> both = merge(sst.nakagami(scan), sst.homodyned_k(scan, window=(129, 33)))
    >>> {"m", "omega", "alpha", "homodyned_k_omega"} <= set(both)
    True
    """
    if not results or not all(isinstance(each, xr.Dataset) for each in results):
        raise InputError(
            "Only whole results can be merged.",
            "Give datasets, as in merge(first, second).",
        )
    merged, settings = results[0].copy(), recorded_settings(results[0])
    for number, result in enumerate(results[1:], 2):
        _require_one_scan(results[0], result)
        own = recorded_settings(result)
        further = own.pop(FURTHER, [])
        settings[FURTHER] = [*settings.get(FURTHER, []), own, *further]
        for name, values in result.items():
            if name in merged and not merged[name].variable.equals(values.variable):
                name = _add_prefix(own.get("model", "result"), name)
                name = f"{name}_{number}" if name in merged else name
            merged[name] = values.variable
    return merged.assign_attrs(provenance(settings))


def _require_one_scan(first: xr.Dataset, other: xr.Dataset) -> None:
    files = {Acquisition.of(each).file for each in (first, other)} - {None}
    if len(files) > 1:
        raise InputError(f"These results are of different scans: {', '.join(map(str, files))}.")
    try:
        xr.align(first, other, join="exact", copy=False)
    except ValueError:
        raise InputError(
            "These results lie on different grids.",
            "Crop the scan alike for each of them.",
        ) from None


def _add_prefix(model: object, name: object) -> str:
    return f"{model}_{name}".replace("-", "_")
