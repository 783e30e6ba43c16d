"""The IVUS reconstruction chain of Vegas-Sanchez-Ferrero et al., stage by stage."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from specklestat.compiled import Array
from specklestat.errors import InputError, check_option
from specklestat.scan import model
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH, as_scan
from specklestat.scan.stacks import transform_frames
from specklestat.scan.units import QUANTITIES
from specklestat.signal import detection, usable
from specklestat.signal.detection import Band
from specklestat.signal.echo import ring_down
from specklestat.signal.frame import Frame

CHAPTER_FREQUENCY = 40e6
ATTENUATION = 0.8  # dB/cm/MHz
TGC_MODES = ("chapter", "attenuation", "none")
DYNAMIC_RANGE = 50.0
AS_IVUS = "analysed as IVUS"


def as_ivus(scan: Any) -> xr.DataArray:
    """A scan as polar IVUS. One that is known to have another geometry is refused."""
    scan = as_scan(scan)
    if scan.attrs["geometry"] == "ivus":
        return scan
    if not model.sources(scan)["geometry"].startswith(model.ASSUMED) or "pitch" in scan.attrs:
        raise InputError(
            f"This scan is {scan.geometry}. If it is polar IVUS, give `geometry=ivus`."
        )
    return model.with_facts(scan, {"geometry": "ivus"}, f"{model.ASSUMED}: {AS_IVUS}")


def catheter_frequency(scan: xr.DataArray) -> float:
    """In Hz: as stated, else the chapter's 40 MHz unless the RF is clearly centred elsewhere."""
    fs = model.sampling_rate(scan.attrs)
    if "center_frequency" in scan.attrs or scan.attrs["kind"] != "rf" or fs is None:
        return scan.attrs.get("center_frequency", CHAPTER_FREQUENCY)
    # One blank or noisy frame must not set the band for all.
    parts = (frame[len(frame) // 8 :, ::16] for frame in model.filled_frames(scan, 5))
    rf = np.nan_to_num(np.hstack(list(parts)).astype(float))
    measured = detection.centre_frequency(rf - rf.mean(axis=0)) * fs
    return (
        CHAPTER_FREQUENCY if 0.72 < measured / CHAPTER_FREQUENCY < 1.25 and fs > 125e6 else measured
    )


def time_gain(
    scan: Any, *, mode: str = "chapter", attenuation: float = ATTENUATION, frequency: Any = None
) -> xr.DataArray:
    """Scale RF or an envelope by a gain that depends on the radius r.

    Parameters
    ----------
    mode : {"chapter", "attenuation", "none"}
        "chapter" is 1 - 10**(-a f r / 20), which only dims the catheter's neighbourhood.
        "attenuation" is 10**(2 a f r / 20), which restores the loss there and back.
    attenuation : float
        a, in dB/cm/MHz.
    frequency : float or str, optional
        f; by default the catheter's.
    """
    check_option("tgc", mode, TGC_MODES)
    scan = as_ivus(scan)
    geometry = Geometry.of(scan)
    if mode == "none":
        return scan
    if geometry.spacing is None:
        raise InputError(
            "Time-gain compensation needs the radius in mm. Give `fs=`, or `tgc=none`."
        )
    hertz = QUANTITIES["center_frequency"].parse("frequency", frequency or catheter_frequency(scan))
    radius = np.maximum(geometry.depths(np.arange(geometry.shape[0])), 0)[:, None]
    one_way = 10 ** (attenuation * hertz / 1e6 * radius / 10 / 20)
    gain = (1 - 1 / one_way if mode == "chapter" else one_way**2).astype(np.float32)
    if scan.attrs["kind"] == "rf":
        return transform_frames(scan, lambda rf: (rf - np.nanmean(rf, axis=0)) * gain)
    return transform_frames(scan, lambda frame: frame * gain)


def _default_band(scan: xr.DataArray, frequency: float | None = None) -> Band | None:
    """Half to one and a half times the catheter's frequency: the chapter's 20 to 60 MHz."""
    fs = model.sampling_rate(scan.attrs)
    if scan.attrs["kind"] != "rf" or fs is None:
        return None
    frequency = frequency or catheter_frequency(scan)
    return frequency / 2, min(1.5 * frequency, 0.49 * fs)


def band_pass(scan: Any, band: Band | None = None) -> xr.DataArray:
    """RF through a zero-phase Butterworth filter of order 4, by default from 20 to 60 MHz."""
    scan = as_ivus(scan)
    if scan.attrs["kind"] != "rf":
        raise InputError(f"The band-pass filters RF, but this scan is {scan.kind}.")
    edges = detection.band_edges(scan, band or _default_band(scan) or (20e6, 60e6))
    response = partial(detection.butterworth_response, band=edges)

    def filtered(frame: Array) -> Array:
        rf = frame.astype(np.float32, order="C")
        padding = usable.padding(rf)
        detection.remove_offset(rf, padding)
        return np.where(padding, np.nan, detection.filtered_lines(rf, edges[0], response, np.real))

    return transform_frames(scan, filtered)


def without_ring_down(envelope: Any) -> xr.DataArray:
    """An envelope whose first rows, where the catheter rings alike at all angles, are NaN."""

    def cleared(frame: Array) -> Array:
        rings = ring_down(Frame.of(frame)) if np.any(frame > 0) else 0
        return np.where(np.arange(len(frame))[:, None] < rings, np.float32(np.nan), frame)

    return transform_frames(_envelope_only(envelope), cleared)


def isotropic_factor(shape: tuple[int, ...]) -> int:
    """The downsampling that leaves as many radii as angles."""
    return max(1, round(shape[-2] / shape[-1]))


def row_means(frame: Array, factor: int) -> Array:
    """The mean of each `factor` rows, without their missing samples."""
    groups = frame[: len(frame) // factor * factor].reshape(-1, factor, frame.shape[1])
    count = (groups > 0).sum(axis=1, dtype=np.float32)
    return np.fmax(groups, 0).sum(axis=1) / np.where(count > 0, count, np.float32(np.nan))


def downsample(envelope: Any, factor: int | None = None) -> xr.DataArray:
    """Average each `factor` radii, by default down to as many radii as angles.

    This is the grid of the chapter's mixtures. Averaging raises m, so Nakagami and homodyned-K
    maps refuse the result.
    """
    scan = _envelope_only(envelope)
    factor = isotropic_factor(scan.shape) if factor is None else factor
    if not 1 <= factor <= scan.sizes[DEPTH]:
        raise InputError(f"`factor=` lies between 1 and {scan.sizes[DEPTH]}; got {factor}.")
    if factor == 1:
        return scan
    geometry, attrs = Geometry.of(scan), scan.attrs | {"processed": "downsampled"}
    attrs["downsampling"] = factor * attrs.get("downsampling", 1)
    if geometry.spacing:
        attrs.pop("fs", None)
        attrs |= {"sample_spacing": geometry.spacing * factor}
        attrs |= {"start_depth": float(geometry.depths((factor - 1) / 2))}
    result = transform_frames(scan, partial(row_means, factor=factor))
    result.attrs = attrs
    return result


def log_compress(envelope: Any, dynamic_range: float = DYNAMIC_RANGE) -> xr.DataArray:
    """Grey levels from 0 to 1 over this many dB below each frame's brightest echo."""
    dynamic_range = QUANTITIES["dynamic_range"].parse("dynamic_range", dynamic_range)

    def compressed(frame: Array) -> Array:
        peak = np.fmax.reduce(frame, axis=None, initial=1e-300)
        return np.clip(1 + 20 * np.log10(np.fmax(frame / peak, 1e-15)) / dynamic_range, 0, 1)

    return transform_frames(_envelope_only(envelope), compressed).assign_attrs(kind="bmode")


def develop(
    bmode: Any, *, knee: float = 1.0, emphasis: float = 0.5, sigma: float = 1.5
) -> xr.DataArray:
    """The digital development process (DDP): non-linear gain with edge emphasis, for display.

    The chapter gives no formula. This one is x (1 + k) / (b + k), where b is x moved by the
    share `emphasis` towards its Gaussian blur of `sigma` samples, and k is `knee`.
    """
    scan = as_ivus(bmode)
    if scan.attrs["kind"] != "bmode":
        raise InputError("Development works on grey levels. Take log_compress first.")
    modes = "nearest", "wrap" if Geometry.of(scan).wraps else "nearest"

    def developed(x: Array) -> Array:
        background = x + emphasis * (ndimage.gaussian_filter(x, sigma, mode=modes) - x)
        return np.clip(x * (1 + knee) / (background + knee), 0, 1)

    return transform_frames(scan, developed)


def polar_envelope(scan: Any, *, tgc: str | None = None, band: Band | None = None) -> xr.DataArray:
    """The chain up to the envelope, on the scan's own grid: what Nakagami maps should use.

    RF with a known `fs` gets the chapter's gain and band-pass by default. An envelope is taken
    as it is. The gain is applied last, which is the same but lets clipping be seen first.
    """
    scan = as_ivus(scan)
    raw = scan.attrs["kind"] != "envelope" and Geometry.of(scan).spacing is not None
    tgc, frequency = tgc or ("chapter" if raw else "none"), catheter_frequency(scan)
    amplitude = detection.envelope(scan, band=band or _default_band(scan, frequency))
    return time_gain(amplitude, mode=tgc, frequency=frequency).assign_attrs(tgc=tgc)


def reconstruct(scan: Any, *, tgc: str | None = None, band: Band | None = None) -> xr.DataArray:
    """From RF to the isotropic polar envelope without ring-down, where mixtures are fitted.

    `tgc` is a mode of `time_gain`, and `band` the edges of the band-pass.
    """
    return downsample(without_ring_down(polar_envelope(scan, tgc=tgc, band=band)))


def _envelope_only(scan: Any) -> xr.DataArray:
    scan = as_ivus(scan if isinstance(scan, xr.DataArray) else as_scan(scan, kind="envelope"))
    model.require_linear(scan.attrs)
    if scan.attrs["kind"] != "envelope":
        raise InputError(
            f"This stage takes an envelope, but the scan is {scan.kind}. Take it first."
        )
    return scan
