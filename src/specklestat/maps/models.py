"""The table of speckle models, and results that combine several of them.

Python, the commands, `batch` and the viewer offer every model in `MODELS`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Pair, Row
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Option, parse_names
from specklestat.engine.analysis import Analysis, Fields, Output, Pass
from specklestat.engine.frame import Frame
from specklestat.engine.frames import Frames
from specklestat.maps.detrending import REFLECTOR
from specklestat.maps.entropy import Entropy
from specklestat.maps.gamma import Gamma
from specklestat.maps.goodness_of_fit import GoodnessOfFit
from specklestat.maps.homodyned import HomodynedK
from specklestat.maps.nakagami import Nakagami
from specklestat.scan.acquisition import Acquisition
from specklestat.scan.history import FURTHER, make_provenance, read_recorded_settings
from specklestat.signal.detection import Band
from specklestat.signal.samples import Envelope

MODELS: dict[str, type[Analysis]] = {
    "nakagami": Nakagami,
    "homodyned-k": HomodynedK,
    "gamma": Gamma,
    "entropy": Entropy,
    "fit": GoodnessOfFit,
}
DEFAULT_MODEL = "nakagami"


def speckle_map(
    envelope: ArrayLike,
    model: str | Sequence[str] = DEFAULT_MODEL,
    *,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    band: Band | None = None,
    exclude: bool = True,
    **options: object,
) -> xr.Dataset:
    """Map any model by its name, as ``specklestat map`` does.

    Parameters
    ----------
    envelope, mask, cell, band, exclude
        As for `nakagami`.
    model : {"nakagami", "homodyned-k", "gamma", "entropy", "fit"}, or a list of them
        Several models give one combined result, as `merge` would.
    **options
        The options of the model's own function, such as `window`.

    Returns
    -------
    xarray.Dataset
        The same result that the model's own function gives.

    Examples
    --------
    >>> scan, _ = sst.simulate.liver(rng=0)
    >>> speckle_map(scan, "entropy", window="3 mm").entropy.units
    'bit'
    """
    analysis = create_map_analysis(model, **options)
    # The functions of these models also accept downsampled scans.
    downsampled = isinstance(analysis, Gamma | GoodnessOfFit)
    frames = Frames.of(
        envelope, mask, cell=cell, band=band, exclude=exclude, downsampled=downsampled
    )
    return frames.analysed(analysis)


def create_map_analysis(model: str | Sequence[str] | None = None, **options: object) -> Analysis:
    """Create the analysis for one or more models. Each model takes the options that it has.

    Options that are None are left at their defaults.
    """
    names = parse_names(
        [each.lower().replace("_", "-") for each in parse_names(model)] or DEFAULT_MODEL
    )
    for name in names:
        check_option("model", name, MODELS)
    models = [MODELS[name] for name in names]
    for name, value in options.items():
        if value is not None and not any(name in each.options() for each in models):
            raise InputError(f"`{name}=` is not an option of `model={','.join(names)}`.")
    parts = [
        each.given(**{name: options[name] for name in options.keys() & each.options()})
        for each in models
    ]
    return parts[0] if len(parts) == 1 else CombinedMaps(parts=parts)


def list_map_options() -> dict[str, Option]:
    """Return the option that chooses a model and the options of all models, with their defaults."""
    choice = f"Any of {', '.join(MODELS)}. Repeat it for several."
    options = {"model": Option(choice, "NAME", default=DEFAULT_MODEL, adds=True)}
    for name in dict.fromkeys(name for model in MODELS.values() for name in model.options()):
        having = {
            key: model.options()[name] for key, model in MODELS.items() if name in model.options()
        }
        first = next(iter(having.values()))
        text = f"{first.help} With the model {_join_alternatives(having)}."
        if defaults := [
            f"{each.default} for {key}" for key, each in having.items() if each.default
        ]:
            text += f" Default: {', '.join(defaults)}."
        options[name] = replace(first, help=text, default=None)
    return options


def _join_alternatives(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def map_outputs() -> dict[str, Output]:
    """Return every variable that any model produces."""
    return {name: each for model in MODELS.values() for name, each in model.OUTPUTS.items()}


@dataclass(kw_only=True)
class CombinedMaps(Analysis):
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
    merged, settings = results[0].copy(), read_recorded_settings(results[0])
    for number, result in enumerate(results[1:], 2):
        _require_one_scan(results[0], result)
        own = read_recorded_settings(result)
        further = own.pop(FURTHER, [])
        settings[FURTHER] = [*settings.get(FURTHER, []), own, *further]
        for name, values in result.items():
            if name in merged and not merged[name].variable.equals(values.variable):
                name = _add_prefix(own.get("model", "result"), name)
                name = f"{name}_{number}" if name in merged else name
            merged[name] = values.variable
    return merged.assign_attrs(make_provenance(settings))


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
