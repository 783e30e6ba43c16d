"""The speckle maps that the viewer offers."""

from functools import partial

import xarray as xr

from specklestat.core.settings import Given
from specklestat.maps.models import MODELS, create_map_analysis
from specklestat.maps.nakagami import METHODS
from specklestat.toolkit.widgets.open_scan import (
    MapMethod,
    OpenScan,
    ShowProgress,
    list_used_options,
)

_WITH_ONE_ESTIMATOR = ("adaptive", "gkf")


def list_map_methods() -> dict[str, MapMethod]:
    """List an entry for each method of Nakagami imaging, and one for each other model."""
    choices: dict[str, Given] = {
        f"nakagami, {method}": {"model": "nakagami", "method": method} for method in METHODS
    }
    choices |= {model: {"model": model} for model in MODELS if model != "nakagami"}
    return {name: _offer(fixed) for name, fixed in choices.items()}


def _offer(fixed: Given) -> MapMethod:
    """Offer the options that remain open once the `fixed` ones are chosen."""
    settled = [*fixed, "estimator"] if fixed.get("method") in _WITH_ONE_ESTIMATOR else [*fixed]
    options = list_used_options(create_map_analysis(**fixed))
    remaining = {name: option for name, option in options.items() if name not in settled}
    return MapMethod(remaining, partial(_compute, fixed))


def _compute(
    fixed: Given, opened: OpenScan, position: int | None, given: Given, progress: ShowProgress
) -> xr.Dataset:
    return opened.analyse(create_map_analysis(**fixed, **given), position, progress)
