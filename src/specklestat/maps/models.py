"""The table of speckle models, and results that combine several of them.

Python, the commands, `batch` and the viewer offer every model in `MODELS`.
"""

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
from specklestat.signal.detection import Band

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
    analysis = map_analysis(model, **options)
    downsampled = isinstance(analysis, Gamma | FitQuality)  # as their own functions accept
    frames = Frames.of(
        envelope, mask, cell=cell, band=band, exclude=exclude, downsampled=downsampled
    )
    return frames.analysed(analysis)


def map_analysis(model: str | Sequence[str] | None = None, **options: object) -> Analysis:
    """Create the analysis for one or more models. Each model takes the options that it has.

    Options that are None are left at their defaults.
    """
    names = names_in([each.lower().replace("_", "-") for each in names_in(model)] or DEFAULT_MODEL)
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
    return parts[0] if len(parts) == 1 else Several(parts=parts)


def map_options() -> dict[str, Option]:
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
