"""Despeckling by any method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from specklestat.compiled import Array
from specklestat.despeckling.nonlocal_means import nonlocal_amplitude
from specklestat.despeckling.pictures import filtered_picture
from specklestat.despeckling.probabilistic import admss, posrad
from specklestat.despeckling.srad import oriented_srad, srad
from specklestat.errors import InputError, NoDataError, check_option, shape_text
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import as_scan, labelled
from specklestat.scan.stacks import transform_each
from specklestat.signal.analysis import checked_mask, mask_at, provenance
from specklestat.signal.detection import envelope
from specklestat.signal.frame import Frame

# Each diffusion filter, with its default steps and time step.
_DIFFUSIONS: dict[str, tuple[Callable[..., Array], int, float]] = {
    "posrad": (posrad, 30, 0.3),
    "admss": (admss, 80, 0.15),
    "srad": (srad, 100, 0.5),
    "osrad": (oriented_srad, 40, 0.5),
}
METHODS = ("nonlocal", *_DIFFUSIONS)
_STEERED = ("posrad", "admss")


def despeckle(
    scan: Any,
    *,
    method: str = "nonlocal",
    mask: Any = None,
    strength: float | None = None,
    steps: int | None = None,
    time_step: float | None = None,
    maps: Any = None,
    kind: str | None = None,
) -> xr.DataArray:
    """Remove speckle from an envelope, RF, IQ or a log B-mode picture.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        A plain array is an envelope unless `kind` says otherwise, or it is 8-bit.
    method : {"nonlocal", "posrad", "admss", "srad", "osrad"}
        "nonlocal" measures the speckle itself and estimates the root-mean-square amplitude. The
        diffusion filters keep the mean amplitude, which is 0.89 of that for Rayleigh speckle.
    mask : array_like, optional
        Only samples where it is non-zero are used; the rest come back as NaN.
    strength : float, optional
        For "nonlocal": above 1 smooths more, below 1 less.
    steps, time_step : optional
        For the diffusion filters. A step too long to be stable is split.
    maps : array_like, optional
        For "posrad" and "admss": probabilities as (class, [frame,] depth, line), blood first.
        By default they come from a Gamma mixture of the image as it evolves.

    Returns
    -------
    xarray.DataArray
        In the input's units; RF and IQ come back as an envelope. Zeros and a picture's black
        surround stay as they are. It is marked as despeckled, and speckle statistics refuse it.
    """
    check_option("method", method, METHODS)
    scan = _filterable(scan, kind)
    settings = _checked_settings(method, strength, steps, time_step, maps is not None)
    keep = None if mask is None else checked_mask(mask, scan.shape) != 0
    run = _Filter(Geometry.of(scan), settings, _checked_maps(maps, scan.shape))

    def filtered(values: Array, position: int) -> Array:
        inside = None if keep is None else mask_at(keep, position)
        try:
            if scan.attrs["kind"] == "bmode":
                result = filtered_picture(
                    values, inside, lambda linear: run(linear, None, position)
                )
            else:
                result = np.where(values == 0, 0, run(values, inside, position))
        except NoDataError:
            if scan.ndim == 2:
                raise
            result = np.full(values.shape, np.nan, np.float32)
        result = result.astype(np.result_type(scan.dtype, np.float32), copy=False)
        return result if inside is None else np.where(inside, result, np.nan)

    return transform_each(scan, filtered).assign_attrs(provenance(settings), processed="despeckled")


def _filterable(data: Any, kind: str | None) -> xr.DataArray:
    scan = labelled(data)
    if kind is None and "kind" not in scan.attrs:
        kind = "bmode" if scan.dtype == np.uint8 else "iq" if scan.dtype.kind == "c" else "envelope"
    scan = as_scan(scan, kind=kind)
    return envelope(scan) if scan.attrs["kind"] in ("rf", "iq") else scan


def _checked_settings(
    method: str, strength: float | None, steps: int | None, time_step: float | None, steered: bool
) -> dict[str, Any]:
    given = {"strength": strength, "steps": steps, "time_step": time_step, "maps": steered or None}
    defaults: dict[str, Any] = {"strength": 1.0}
    if method in _DIFFUSIONS:
        defaults = dict(zip(("steps", "time_step"), _DIFFUSIONS[method][1:], strict=True))
        defaults |= {"maps": False} if method in _STEERED else {}
    for name, value in given.items():
        if value is not None and name not in defaults:
            raise InputError(f"`{name}=` is no option of `method={method}`.")
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"`{name}=` must be above 0; got {value}.")
    return {
        "method": method,
        **{name: given[name] or default for name, default in defaults.items()},
    }


def _checked_maps(maps: Any, shape: tuple[int, ...]) -> Array | None:
    if maps is None:
        return None
    maps = np.nan_to_num(np.asarray(maps, np.float32))
    if maps.shape[1:] not in (shape, shape[-2:]) or maps.min() < 0 or maps.max() > 1.001:
        raise InputError(
            f"`maps=` holds probabilities from 0 to 1, as classes x {shape_text(shape)}; got "
            f"{shape_text(maps.shape)} from {maps.min():.3g} to {maps.max():.3g}."
        )
    return maps


@dataclass(frozen=True)
class _Filter:
    geometry: Geometry
    settings: dict[str, Any]
    maps: Array | None

    def __call__(self, amplitude: Array, keep: Array | None, position: int) -> Array:
        frame = Frame.of(amplitude, self.geometry, keep_clipped=True)
        frame, method = frame if keep is None else frame.within(keep), self.settings["method"]
        if method == "nonlocal":
            result = nonlocal_amplitude(frame, self.settings["strength"])
        else:
            own = self.maps if self.maps is None or self.maps.ndim == 3 else self.maps[:, position]
            steering = [own] * (method in _STEERED)
            result = _DIFFUSIONS[method][0](
                frame, int(self.settings["steps"]), self.settings["time_step"], *steering
            )
        return frame.rescaled(np.where(frame.usable, result, np.float32(np.nan)), 1)
