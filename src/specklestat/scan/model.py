"""The scan: a DataArray with dimensions ([frame,] depth, line) and acquisition attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, shape_text
from specklestat.scan.acquisition import (
    GIVEN,
    Acquisition,
    Fact,
    Labelled,
    Origin,
    Source,
    amend_facts,
    require_consistent,
)
from specklestat.scan.frame_statistics import measure_log_contrast, sample_rows
from specklestat.scan.signal_kind import guess_kind, label_holds

FRAME, DEPTH, LINE = "frame", "depth", "line"
DIMS = (FRAME, DEPTH, LINE)
# An imaginary part below this fraction of the real part is an FFT's rounding error.
_ROUNDING = 1e-5


def as_scan(array: ArrayLike, *, kind: str | None = None, **facts: Fact) -> xr.DataArray:
    """Describe an array as a scan, or add acquisition parameters to a scan.

    Parameters
    ----------
    array : array_like or xarray.DataArray
        Laid out (depth, line) or (frame, depth, line). It is not copied.
    kind : {"rf", "iq", "envelope", "bmode"}, optional
        An envelope is linear amplitude, and "bmode" is anything log-compressed. By default the kind
        is inferred from the values and recorded as a guess. It is also inferred again if arithmetic
        has changed a scan by more than a gain.
    **facts
        `geometry` ("linear", "convex" or "ivus"); `fs`, `center_frequency` and, for IQ,
        `demodulation_frequency` in Hz;
        `sound_speed` in m/s; `sample_spacing`, `pitch`, `probe_radius`, `start_depth`,
        `pulse_length` and `frame_spacing` in mm; `sector_angle` in degrees; `frame_rate`;
        `dynamic_range` in dB, to let a B-mode image be analysed approximately, and its
        `white_level`. Text with a unit, such as "40 MHz", is understood.

    Returns
    -------
    xarray.DataArray
        Dimensions ([frame,] depth, line). Its `attrs` hold the facts, and their `sources`.

    Examples
    --------
    >>> scan = as_scan(np.zeros((1024, 256)), kind="rf", fs="200 MHz", geometry="ivus")
    >>> scan.dims, scan.attrs["fs"]
    (('depth', 'line'), 200000000.0)
    """
    scan = label_axes(array)
    scan, known = determine_facts(scan, Acquisition.of(scan), kind=kind, **facts)
    return known.written_to(scan)


def determine_facts(
    scan: xr.DataArray, known: Acquisition, /, *, kind: str | None = None, **facts: Fact
) -> tuple[xr.DataArray, Acquisition]:
    """Determine a scan's facts as `as_scan` does, without writing them to its attributes.

    The scan is returned too, because complex values without an imaginary part become real.
    """
    require_consistent({"kind": kind, **facts}, known.line_count or scan.sizes[LINE])
    # Nothing of a Dask-backed scan is computed, unless its kind must be guessed.
    frame = select_typical_frame(scan) if scan.chunks is None or not (kind or known.kind) else None
    if kind is not None:
        known = replace(known, log_contrast=None)
    elif not label_holds(known, scan.dtype, frame):
        known, frame = replace(known, kind=None, log_contrast=None), select_typical_frame(scan)
    known = known.with_facts({"kind": kind, **facts}, GIVEN)
    if frame is not None and frame.dtype.kind == "c" and _is_real(frame):
        if known.kind == "iq":
            raise InputError(
                "These values are marked as IQ, but their imaginary part is zero, so they are RF "
                "or an envelope stored as complex.",
                "Say which with `kind=`.",
            )
        scan, frame = scan.real, frame.real
    if frame is not None and known.kind is None:
        guessed, reason = guess_kind(frame)
        known = known.with_facts({"kind": guessed}, Source(Origin.GUESSED, reason))
    if frame is not None and known.log_contrast is None:
        known = replace(known, log_contrast=measure_log_contrast(frame))
    if (known.kind == "iq") != (scan.dtype.kind == "c"):
        raise InputError(
            f"IQ data are complex and other kinds are real, but these {scan.dtype} values were "
            f"given as {known.kind}.",
            "Check `kind=`.",
        )
    return scan, known.with_defaults()


def _is_real(frame: Array) -> bool:
    sample = np.nan_to_num(sample_rows(frame))
    return bool(np.abs(sample.imag).max() < _ROUNDING * np.abs(sample.real).max())


def label_axes(data: ArrayLike) -> xr.DataArray:
    """Give an array the standard dimension names, and indices that locate any later crop."""
    if isinstance(data, xr.Variable):
        data = xr.DataArray(data)
    array = _order_dimensions(data) if isinstance(data, xr.DataArray) else number_axes(data)
    if Acquisition.of(array).line_count:
        return array
    return amend_facts(array, **count_samples(array))


def number_axes(data: ArrayLike) -> xr.DataArray:
    """Wrap values laid out as ([frame,] depth, line), numbering each axis from 0."""
    values = data if isinstance(data, xr.Variable) else to_plain_array(data)
    check_layout(values)
    dims = DIMS[-values.ndim :]
    numbers = {dim: np.arange(length) for dim, length in zip(dims, values.shape, strict=True)}
    array = xr.DataArray(values, numbers, dims)
    array.encoding = getattr(values, "encoding", {})
    return array


def _order_dimensions(array: xr.DataArray) -> xr.DataArray:
    """Transpose standard dimension names into order. Other names are taken to be in order."""
    check_layout(array)
    dims = DIMS[-array.ndim :]
    if set(array.dims) != set(dims):
        array = xr.DataArray(array.variable, dims=dims, attrs=array.attrs)
    elif array.dims != dims:
        array = array.transpose(*dims)
    numbers = {dim: np.arange(array.sizes[dim]) for dim in dims if dim not in array.coords}
    known = Acquisition.of(array)
    for dim, count in ((DEPTH, known.sample_count), (LINE, known.line_count)):
        if dim in numbers and count not in (None, array.sizes[dim]):
            raise InputError(
                f"The scan had {count} samples along {dim} and now has {array.sizes[dim]}, but it "
                "has lost the coordinates that would show whether it was cropped or resampled.",
                "Slice the original scan, keeping its coordinates.",
                "Describe the new grid with sst.as_scan(scan.values, ...), giving its spacings.",
            )
    return array.assign_coords(numbers) if numbers else array


def count_samples(scan: xr.DataArray) -> dict[str, Any]:
    """Return the fields of an `Acquisition` that record a scan's size before any cropping."""
    counts = {"sample_count": scan.sizes[DEPTH], "line_count": scan.sizes[LINE]}
    return counts | {"frames_in_file": scan.sizes.get(FRAME)}


def to_plain_array(array: ArrayLike) -> Array:
    """Convert to a NumPy array. The masked entries of a masked array become NaN."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    return np.asarray(array)


def check_layout(array: Array | xr.DataArray | xr.Variable) -> None:
    """Refuse an array that cannot be a frame or a stack of frames."""
    if array.dtype.kind not in "biufc":
        raise InputError(f"A scan holds numbers; got values of type {array.dtype}.")
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            "A scan is laid out (depth, line) or (frame, depth, line); got an array of shape "
            f"{shape_text(array.shape) or '()'}."
        )


def count_frames(scan: xr.DataArray | xr.Dataset) -> int:
    """Return the number of frames. A two-dimensional scan has one."""
    return scan.sizes.get(FRAME, 1)


def frame_at(scan: Labelled, position: int) -> Labelled:
    """Return one frame of a stack. A two-dimensional scan is returned unchanged."""
    return scan.isel({FRAME: position}) if FRAME in scan.dims else scan


def select_typical_frame(scan: xr.DataArray) -> Array:
    """Return the values of the middle frame or, if it is blank, of the first that is not."""
    middle = frame_at(scan, count_frames(scan) // 2).values
    return middle if scan.ndim == 2 or _varies(middle) else select_filled_frames(scan, 1)[0]


def select_filled_frames(scan: xr.DataArray, most: int) -> list[Array]:
    """Return up to `most` frames that are not blank, spread evenly over the scan.

    If every frame is blank, the first is returned.
    """
    count = count_frames(scan)
    spread = dict.fromkeys(np.linspace(0, count - 1, most).astype(int).tolist())
    found = [values for at in spread if _varies(values := frame_at(scan, at).values)]
    others = (frame_at(scan, at).values for at in range(count) if at not in spread)
    return found or [next(filter(_varies, others), frame_at(scan, 0).values)]


def _varies(frame: Array) -> bool:
    sample = sample_rows(frame)
    sample = sample[np.isfinite(sample)]
    return bool(np.any(sample != sample[:1]))
