"""The provenance of a result: the settings and the version that made it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from specklestat.core.version import __version__

ANALYSIS = "analysis"  # The attribute that names the analysis which made a result.
FURTHER = "further_models"  # The setting that lists the settings of a result's other models.
# Results of formats 1 and 2 do not name their analysis. The first of these variables that such a
# result has shows which it was. The table describes released files, so it never grows.
_ANALYSIS_OF_EARLIER_FORMATS = {
    "despeckled": "despeckle",
    "changed": "compare",
    "probability": "locate",
    "lumen_radius": "ivus",
    "shadow": "ivus",
    "component_1": "ivus",
}
_ENCODER = json.JSONEncoder(default=lambda value: np.asarray(value).tolist())


def make_provenance(settings: Mapping[str, object]) -> dict[str, str]:
    """Return the attributes that record these settings and the package's version."""
    return {"settings": _ENCODER.encode(settings), "specklestat_version": __version__}


def read_recorded_analysis(result: xr.Dataset) -> str | None:
    """Return the name of the analysis that made a result, if it is known."""
    earlier = (name for key, name in _ANALYSIS_OF_EARLIER_FORMATS.items() if key in result)
    return result.attrs.get(ANALYSIS) or next(earlier, None)


def read_recorded_settings(result: xr.Dataset | xr.DataArray) -> dict[str, Any]:
    """Return the settings that made a result."""
    return json.loads(result.attrs["settings"])
