"""The table of maps. Python, the commands, `batch` and the viewer offer whatever is in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Pair
from specklestat.core.errors import InputError, check_option
from specklestat.core.settings import Option, names_in
from specklestat.engine.analysis import Analysis, Output
from specklestat.engine.frames import Frames
from specklestat.maps.entropy import Entropy
from specklestat.maps.fit_quality import FitQuality
from specklestat.maps.gamma import Gamma
from specklestat.maps.homodyned import HomodynedK
from specklestat.maps.nakagami import Nakagami
from specklestat.maps.several import Several

MODELS: dict[str, type[Analysis]] = {
    "nakagami": Nakagami,
    "homodyned-k": HomodynedK,
    "gamma": Gamma,
    "entropy": Entropy,
    "fit": FitQuality,
}
DEFAULT_MODEL = "nakagami"


def speckle_map(
    envelope: ArrayLike,
    model: str | Sequence[str] = DEFAULT_MODEL,
    *,
    mask: ArrayLike | None = None,
    cell: Pair | None = None,
    exclude: bool = True,
    **options: object,
) -> xr.Dataset:
    """The maps of any model, by its name, as ``specklestat map`` makes them.

    Parameters
    ----------
    envelope, mask, cell, exclude
        As for `nakagami`.
    model : {"nakagami", "homodyned-k", "gamma", "entropy", "fit"}, or a list of them
        Several give one result, as `merge` would.
    **options
        Those of the model's own function, such as `window`.

    Returns
    -------
    xarray.Dataset
        As the model's own function gives it.

    Examples
    --------
    >>> scan, _ = sst.simulate.liver(rng=0)
    >>> speckle_map(scan, "entropy", window="3 mm").entropy.units
    'bit'
    """
    analysis = map_analysis(model, **options)
    downsampled = isinstance(analysis, Gamma | FitQuality)  # as their own functions accept
    frames = Frames.of(envelope, mask, cell=cell, exclude=exclude, downsampled=downsampled)
    return frames.analysed(analysis)


def map_analysis(model: str | Sequence[str] | None = None, **options: object) -> Analysis:
    """The settings of one model or several, by name. Each takes those options that it has.

    Options that are None are left at their defaults.
    """
    names = names_in([each.lower().replace("_", "-") for each in names_in(model)] or DEFAULT_MODEL)
    for name in names:
        check_option("model", name, MODELS)
    models = [MODELS[name] for name in names]
    for name, value in options.items():
        if value is not None and not any(name in each.options() for each in models):
            raise InputError(f"`{name}=` is no option of `model={','.join(names)}`.")
    parts = [
        each.given(**{name: options[name] for name in options.keys() & each.options()})
        for each in models
    ]
    return parts[0] if len(parts) == 1 else Several(parts=parts)


def map_options() -> dict[str, Option]:
    """The choice of a model, and the options of all, each with its default in every model."""
    choice = f"Any of {', '.join(MODELS)}. Repeat it for several."
    options = {"model": Option(choice, "NAME", default=DEFAULT_MODEL, adds=True)}
    for name in dict.fromkeys(name for model in MODELS.values() for name in model.options()):
        having = {
            key: model.options()[name] for key, model in MODELS.items() if name in model.options()
        }
        first = next(iter(having.values()))
        text = f"{first.help} With the model {_either(having)}."
        if defaults := [
            f"{each.default} for {key}" for key, each in having.items() if each.default
        ]:
            text += f" Default: {', '.join(defaults)}."
        options[name] = replace(first, help=text, default=None)
    return options


def _either(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def map_outputs() -> dict[str, Output]:
    """Every variable that some model gives."""
    return {name: each for model in MODELS.values() for name, each in model.OUTPUTS.items()}
