"""Results as MATLAB files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.io import savemat

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, FRAME, LINE

_LARGEST_VARIABLE = 2**31  # bytes; MATLAB reads no more from a file of version 5
_LONGEST_NAME = 63  # MATLAB's namelengthmax


def write_matlab(result: xr.Dataset, path: Path) -> None:
    """Each variable and coordinate by its name, laid out (depth, line, frame), and `attributes`."""
    if large := [name for name, each in result.items() if each.nbytes >= _LARGEST_VARIABLE]:
        raise InputError(
            f"A .mat file holds 2 GB in one variable, and {large[0]} is larger. Save fewer "
            "frames, or save as .nc, which MATLAB reads with ncread."
        )
    arrays = {name: _as_matlab_has_it(each) for name, each in result.variables.items()}
    if {DEPTH, LINE} <= set(result.dims) and (geometry := Geometry.of(result)).calibrated:
        arrays["grid_x_mm"], arrays["grid_z_mm"] = geometry.positions(*np.indices(geometry.shape))
    units = {name: each.attrs["units"] for name, each in result.items() if "units" in each.attrs}
    attributes = {
        name: np.asarray(value, float) if np.asarray(value).dtype.kind in "iu" else value
        for name, value in result.attrs.items()
    }
    described = {"attributes": _renamed(attributes), "units": _renamed(units)}
    with path.open("wb") as file:
        savemat(file, _renamed(described, arrays), long_field_names=True, oned_as="column")


def _as_matlab_has_it(variable: xr.Variable) -> Array:
    """Frames come last, and texts are a cell array, whose entries are not padded."""
    values = variable.transpose(DEPTH, LINE, ..., FRAME, missing_dims="ignore").values
    # MATLAB rounds all arithmetic on integers, so indices and counts are doubles there.
    if values.dtype.kind in "iu" and not {DEPTH, LINE} <= set(variable.dims):
        return values.astype(float)
    return values.astype(object) if values.dtype.kind == "U" else values


def _renamed(*tables: Mapping[Any, object]) -> dict[str, object]:
    """Their entries, under distinct names that MATLAB allows."""
    entries: dict[str, object] = {}
    for name, value in (entry for table in tables for entry in table.items()):
        allowed = re.sub(r"\W", "_", str(name), flags=re.ASCII)
        allowed = (allowed if allowed[:1].isalpha() else f"x{allowed}")[:_LONGEST_NAME]
        if allowed in entries:
            raise InputError(f"MATLAB would call two things {allowed}. Rename {name!r}.")
        entries[allowed] = value
    return entries
