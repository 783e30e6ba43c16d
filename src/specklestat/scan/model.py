"""A scan: a DataArray with dimensions ([frame,] depth, line) that knows how it was acquired."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from specklestat.errors import InputError, check_option, shape_text
from specklestat.scan.guess import guess_kind
from specklestat.scan.units import QUANTITIES

FRAME, DEPTH, LINE = "frame", "depth", "line"
DIMS = (FRAME, DEPTH, LINE)
KINDS = ("rf", "iq", "envelope", "bmode")
GEOMETRIES = ("linear", "convex", "ivus")
SOFT_TISSUE_SOUND_SPEED = 1540.0

# Where a fact came from. A guess or an assumption is followed by its reason.
GIVEN, STATED, GUESSED, ASSUMED = "given", "stated in the file", "guessed", "assumed"


def as_scan(array: Any, *, kind: str | None = None, **facts: Any) -> xr.DataArray:
    """Describe an array as a scan, or add to what a scan knows.

    Parameters
    ----------
    array : array_like or xarray.DataArray
        Laid out (depth, line) or (frame, depth, line). It is not copied.
    kind : {"rf", "iq", "envelope", "bmode"}, optional
        An envelope is linear amplitude; "bmode" is anything log-compressed. If left out, it
        is judged from the values and recorded as a guess.
    **facts
        `geometry` ("linear", "convex" or "ivus"); `fs` and `center_frequency` in Hz;
        `sound_speed` in m/s; `sample_spacing`, `pitch`, `probe_radius`, `start_depth`,
        `pulse_length` and `frame_spacing` in mm; `sector_angle` in degrees; `frame_rate`;
        `dynamic_range` in dB, to let a picture be analysed approximately, and its `white_level`.
        Text with a unit, such as "40 MHz", is understood.

    Examples
    --------
    >>> scan = as_scan(np.zeros((1024, 256)), kind="rf", fs="200 MHz", geometry="ivus")
    >>> scan.dims, scan.attrs["fs"]
    (('depth', 'line'), 200000000.0)
    """
    scan = with_facts(labelled(array), {"kind": kind, **facts}, GIVEN)
    if "kind" not in scan.attrs:
        guessed, reason = guess_kind(filled_frames(scan, 3)[:2][-1])
        scan = with_facts(scan, {"kind": guessed}, f"{GUESSED}: {reason}")
    if (scan.attrs["kind"] == "iq") != (scan.dtype.kind == "c"):
        raise InputError(
            f"IQ data are complex and other kinds are real, but these {scan.dtype} values were "
            f"given as {scan.attrs['kind']}. Check `kind=`."
        )
    return with_default_geometry(scan)


def labelled(array: Any) -> xr.DataArray:
    """The array under our dimension names, numbered so that a crop remembers its place."""
    if not isinstance(array, xr.DataArray):
        array = xr.DataArray(array if isinstance(array, xr.Variable) else plain_array(array))
    check_layout(array)
    dims = DIMS[-array.ndim :]
    if set(array.dims) == set(dims):
        array = array.transpose(*dims)
    else:
        array = xr.DataArray(xr.Variable(dims, array.variable._data), attrs=array.attrs)
    numbers = {dim: np.arange(array.sizes[dim]) for dim in dims if dim not in array.coords}
    array = array.assign_coords(numbers) if numbers else array
    return array.assign_attrs({"line_count": array.sizes[LINE], **array.attrs})


def plain_array(array: Any) -> Any:
    """A NumPy array, in which the masked entries of a masked array are missing."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    return np.asarray(array)


def check_layout(array: Any) -> None:
    """Refuse what cannot be a frame or a stack of frames."""
    if array.dtype.kind not in "biufc":
        raise InputError(f"A scan holds numbers; got values of type {array.dtype}.")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            "A scan is laid out (depth, line) or (frame, depth, line); got an array of shape "
            f"{shape_text(array.shape) or '()'}."
        )


def with_facts(scan: xr.DataArray, facts: Mapping[str, Any], source: str) -> xr.DataArray:
    """The scan with these facts checked and recorded. None means unknown."""
    known = {name: _checked(name, value) for name, value in facts.items() if value is not None}
    if not known:
        return scan
    origins = sources(scan) | dict.fromkeys(known, source)
    attrs = scan.attrs | known
    for name in _superseded(known, scan.attrs):
        attrs.pop(name, None)
        origins.pop(name, None)
    scan = scan.copy(deep=False)
    scan.attrs = attrs | {"sources": json.dumps(origins)}
    return scan


def _superseded(new: Mapping[str, Any], old: Mapping[str, Any]) -> set[str]:
    """Earlier facts that would otherwise win over the new ones."""
    stale = set()
    if "fs" in new or ("sound_speed" in new and "fs" in old):
        stale.add("sample_spacing")
    if "pitch" in new and "probe_radius" in old:
        stale.add("sector_angle")
    if ("sector_angle" in new or "probe_radius" in new) and old.get("geometry") == "linear":
        stale.add("geometry")
    return stale - set(new)


def _checked(name: str, value: Any) -> Any:
    if name in QUANTITIES:
        return QUANTITIES[name].parse(name, value)
    if name in ("kind", "geometry"):
        value = str(value).lower()
        check_option(name, value, KINDS if name == "kind" else GEOMETRIES)
    elif name != "axes":
        valid = ", ".join(["kind", "geometry", *QUANTITIES])
        raise InputError(f"A scan has no setting {name!r}. It has: {valid}.")
    return value


def with_default_geometry(scan: xr.DataArray) -> xr.DataArray:
    """Record the geometry and sound speed that hold when nothing says otherwise."""
    attrs = scan.attrs
    if "geometry" not in attrs:
        if curved := sorted(attrs.keys() & {"sector_angle", "probe_radius"}):
            source = f"{sources(scan).get(curved[0], GIVEN)}, by its radius or angle"
            scan = with_facts(scan, {"geometry": "convex"}, source)
        else:
            scan = with_facts(scan, {"geometry": "linear"}, f"{ASSUMED}: nothing says otherwise")
    if "fs" in attrs and not attrs.keys() & {"sound_speed", "sample_spacing"}:
        speed = {"sound_speed": SOFT_TISSUE_SOUND_SPEED}
        scan = with_facts(scan, speed, f"{ASSUMED}: soft tissue")
    return scan


def sources(scan: xr.DataArray | xr.Dataset) -> dict[str, str]:
    """For each fact, whether it was given, stated in the file, guessed or assumed."""
    return json.loads(scan.attrs.get("sources", "{}"))


def sample_spacing(fs: float, sound_speed: float | None) -> float:
    """In mm, of echoes sampled at `fs` Hz; in soft tissue unless the speed is known."""
    return 500 * (sound_speed or SOFT_TISSUE_SOUND_SPEED) / fs


def sampling_rate(attrs: Mapping[Any, Any]) -> float | None:
    """The sampling rate in Hz, as stated or as the sample spacing implies."""
    if "fs" in attrs or "sample_spacing" not in attrs:
        return attrs.get("fs")
    return attrs.get("sound_speed", SOFT_TISSUE_SOUND_SPEED) / (2e-3 * attrs["sample_spacing"])


def frame_count(scan: xr.DataArray | xr.Dataset) -> int:
    """The number of frames; a lone frame counts as one."""
    return scan.sizes.get(FRAME, 1)


def frame_at(scan: Any, position: int) -> Any:
    """One frame of a stack, or the lone frame itself."""
    return scan.isel({FRAME: position}) if FRAME in scan.dims else scan


def filled_frames(scan: xr.DataArray, most: int) -> list[Any]:
    """The values of some frames that are not blank, spread over the scan; else of the first."""
    count = frame_count(scan)
    spread = dict.fromkeys(np.linspace(0, count - 1, most).astype(int).tolist())
    found = [values for at in spread if _varies(values := frame_at(scan, at).values)]
    others = (frame_at(scan, at).values for at in range(count) if at not in spread)
    return found or [next(filter(_varies, others), frame_at(scan, 0).values)]


def _varies(frame: Any) -> bool:
    sample = frame[:: 1 + len(frame) // 64]
    sample = sample[np.isfinite(sample)]
    return bool(np.any(sample != sample[:1]))


def require_linear(attrs: Mapping[Any, Any]) -> None:
    """Refuse a log-compressed scan."""
    if attrs.get("kind") == "bmode":
        raise InputError(
            "This is a log-compressed B-mode picture, and its statistics are not the speckle's. "
            "Export RF, IQ or the linear envelope; or, for approximate results, undo the "
            "compression with `dynamic_range=` in dB. If it is linear after all, give "
            "`kind=envelope`."
        )


def require_speckle(attrs: Mapping[Any, Any], *, downsampled: bool = False) -> None:
    """Refuse a scan whose speckle has been changed by compression or filtering."""
    processed = attrs.get("processed")
    if processed and not (downsampled and processed == "downsampled"):
        raise InputError(
            f"This image is {processed}, which changes its speckle statistics. Analyse the "
            "original scan."
        )
    require_linear(attrs)
