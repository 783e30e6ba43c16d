"""The IVUS reconstruction chain of Vegas-Sanchez-Ferrero et al., stage by stage."""

from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, check_option
from specklestat.ivus.catheter import (
    ATTENUATION,
    DYNAMIC_RANGE,
    TGC_MODES,
    as_ivus,
    as_ivus_envelope,
    choose_band,
    compute_radial_gain,
    create_detector,
    estimate_frequency,
)
from specklestat.ivus.polar import average_rows, choose_isotropic_factor
from specklestat.scan.acquisition import Acquisition, amend_facts
from specklestat.scan.geometry import Geometry
from specklestat.scan.model import DEPTH
from specklestat.scan.stacks import transform_frames
from specklestat.scan.units import QUANTITIES
from specklestat.signal import detection
from specklestat.signal import validity as usable
from specklestat.signal.detection import Band
from specklestat.signal.exclusion import measure_ring_down
from specklestat.signal.samples import Envelope

_CHAPTER_BAND = (20e6, 60e6)


def time_gain(
    scan: ArrayLike,
    *,
    mode: str = "chapter",
    attenuation: float = ATTENUATION,
    frequency: float | str | None = None,
) -> xr.DataArray:
    """Scale RF or an envelope by a gain that depends on the radius r.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        Polar RF or an envelope, with a known `fs`.
    mode : {"chapter", "attenuation", "none"}
        "chapter" is 1 - 10**(-a f r / 20), which only dims the catheter's neighbourhood.
        "attenuation" is 10**(2 a f r / 20), which compensates for the two-way attenuation.
    attenuation : float
        a, in dB/cm/MHz.
    frequency : float or str, optional
        f; by default the catheter's.

    Returns
    -------
    xarray.DataArray
        Of the same kind.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> float(abs(time_gain(scan)[0]).max())
    0.0
    """
    scan = as_ivus(scan)
    if mode == "none":
        return scan
    check_option("mode", mode, TGC_MODES)
    gain = compute_radial_gain(scan, mode, attenuation, frequency or estimate_frequency(scan))
    if Acquisition.of(scan).kind == "rf":
        return transform_frames(scan, lambda rf: (rf - np.nanmean(rf, axis=0)) * gain)
    return transform_frames(scan, lambda frame: frame * gain)


def band_pass(scan: ArrayLike, band: Band | None = None) -> xr.DataArray:
    """Filter RF with a zero-phase Butterworth band-pass of order 4, by default 20 to 60 MHz.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        Polar RF, with a known `fs`.
    band : (low, high) or str, optional
        In Hz, or as text. By default half to one and a half times the catheter's frequency.

    Returns
    -------
    xarray.DataArray
        RF without its offset, NaN in padding.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> band_pass(scan, "25-55 MHz").kind
    'rf'
    """
    scan = as_ivus(scan)
    if Acquisition.of(scan).kind != "rf":
        raise InputError(f"The band-pass filters RF, but this scan is {Acquisition.of(scan).kind}.")
    edges = detection.compute_band_edges(scan, band or choose_band(scan) or _CHAPTER_BAND)
    response = partial(detection.compute_butterworth_response, band=edges)

    def filter_frame(frame: Array) -> Array:
        rf = frame.astype(np.float32, order="C")
        padding = usable.find_padding(rf)
        detection.remove_offset(rf, padding)
        return np.where(padding, np.nan, detection.filter_lines(rf, edges[0], response, np.real))

    return transform_frames(scan, filter_frame)


def polar_envelope(
    scan: ArrayLike, *, tgc: str | None = None, band: Band | None = None
) -> xr.DataArray:
    """Run the chain up to the envelope, on the scan's own grid. Use this for Nakagami maps.

    RF with a known `fs` gets the chapter's gain and band-pass by default. An envelope is taken
    as it is. The gain is applied last, which is equivalent and keeps clipping detectable.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        Polar RF or an envelope, laid out ([frame,] radius, angle).
    tgc : {"chapter", "attenuation", "none"}, optional
        A mode of `time_gain`.
    band : (low, high) or str, optional
        In Hz, or as text. By default half to one and a half times the catheter's frequency.

    Returns
    -------
    xarray.DataArray
        Linear amplitude.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> polar_envelope(scan).band
    [20000000.0, 60000000.0]
    """
    scan = as_ivus(scan)
    detect, known = create_detector(scan, tgc, band)
    return known.written_to(transform_frames(scan, detect))


def without_ring_down(envelope: ArrayLike) -> xr.DataArray:
    """Set the catheter's ring-down to NaN. It fills the first rows, alike at all angles.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        Polar linear amplitude.

    Returns
    -------
    xarray.DataArray
        In the same units.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> bool(without_ring_down(polar_envelope(scan))[:80].isnull().all())
    True
    """

    def clear_rings(frame: Array) -> Array:
        rings = measure_ring_down(Envelope.of(frame)) if np.any(frame > 0) else 0
        return np.where(np.arange(len(frame))[:, None] < rings, np.float32(np.nan), frame)

    return transform_frames(as_ivus_envelope(envelope), clear_rings)


def downsample(envelope: ArrayLike, factor: int | None = None) -> xr.DataArray:
    """Average each `factor` radii, by default down to as many radii as angles.

    This is the grid of the chapter's mixtures. Averaging raises m, so Nakagami and homodyned-K
    maps refuse the result.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        Polar linear amplitude.
    factor : int, optional

    Returns
    -------
    xarray.DataArray
        The mean amplitude, marked as downsampled.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> downsample(polar_envelope(scan)).shape
    (256, 256)
    """
    scan = as_ivus_envelope(envelope)
    factor = choose_isotropic_factor(scan.shape) if factor is None else factor
    if not (isinstance(factor, Integral) and 1 <= factor <= scan.sizes[DEPTH]):
        raise InputError(
            f"`factor=` must be a whole number from 1 to {scan.sizes[DEPTH]}; got {factor}."
        )
    if factor == 1:
        return scan
    geometry, known = Geometry.of(scan), Acquisition.of(scan)
    known = replace(known, processed="downsampled", downsampling=factor * (known.downsampling or 1))
    if geometry.spacing:
        start = float(geometry.depths((factor - 1) / 2))
        known = replace(known, fs=None, sample_spacing=geometry.spacing * factor, start_depth=start)
    return known.written_to(transform_frames(scan, partial(average_rows, factor=factor)))


def reconstruct(
    scan: ArrayLike, *, tgc: str | None = None, band: Band | None = None
) -> xr.DataArray:
    """Turn RF into the isotropic polar envelope without ring-down, to which mixtures are fitted.

    Parameters
    ----------
    scan : xarray.DataArray or array_like
        Polar RF or an envelope, laid out ([frame,] radius, angle).
    tgc : {"chapter", "attenuation", "none"}, optional
        A mode of `time_gain`.
    band : (low, high) or str, optional
        In Hz, or as text. By default half to one and a half times the catheter's frequency.

    Returns
    -------
    xarray.DataArray
        Linear amplitude, with about as many radii as angles.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> scan.shape, reconstruct(scan).shape
    ((1024, 256), (256, 256))
    """
    return downsample(without_ring_down(polar_envelope(scan, tgc=tgc, band=band)))


def log_compress(envelope: ArrayLike, dynamic_range: float = DYNAMIC_RANGE) -> xr.DataArray:
    """Compress an envelope to grey levels from 0 to 1, below each frame's brightest echo.

    Parameters
    ----------
    envelope : xarray.DataArray or array_like
        Polar linear amplitude.
    dynamic_range : float
        In dB.

    Returns
    -------
    xarray.DataArray
        B-mode.

    Examples
    --------
    >>> log_compress(np.array([[1.0, 0.1, 0.01]]), 40).values
    array([[1. , 0.5, 0. ]])
    """
    dynamic_range = QUANTITIES["dynamic_range"].parse("dynamic_range", dynamic_range)

    def compress(frame: Array) -> Array:
        peak = np.fmax.reduce(frame, axis=None, initial=0) or 1  # a blank frame stays black
        return np.clip(1 + 20 * np.log10(np.fmax(frame / peak, 1e-15)) / dynamic_range, 0, 1)

    return amend_facts(transform_frames(as_ivus_envelope(envelope), compress), kind="bmode")


def develop(
    bmode: ArrayLike, *, knee: float = 1.0, emphasis: float = 0.5, sigma: float = 1.5
) -> xr.DataArray:
    """Apply the digital development process (DDP), a non-linear gain with edge emphasis.

    The chapter gives no formula. This one is x (1 + k) / (b + k), where b is x moved by the
    fraction `emphasis` towards its Gaussian blur of `sigma` samples, and k is `knee`.

    Parameters
    ----------
    bmode : xarray.DataArray
        Grey levels from `log_compress`.
    knee, emphasis, sigma : float

    Returns
    -------
    xarray.DataArray
        Grey levels from 0 to 1.

    References
    ----------
    Vegas-Sanchez-Ferrero, Martin-Fernandez and Sanches (2014). A Gamma mixture model for IVUS
    imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis, 155-171.

    Examples
    --------
    >>> scan, truth = sst.simulate.artery(rng=0)
    >>> develop(log_compress(sst.ivus.reconstruct(scan))).kind
    'bmode'
    """
    scan = as_ivus(bmode)
    if Acquisition.of(scan).kind != "bmode":
        raise InputError("Development works on grey levels.", "Apply `log_compress` first.")
    modes = "nearest", "wrap" if Geometry.of(scan).wraps else "nearest"

    def develop_frame(x: Array) -> Array:
        background = x + emphasis * (ndimage.gaussian_filter(x, sigma, mode=modes) - x)
        return np.clip(x * (1 + knee) / (background + knee), 0, 1)

    return transform_frames(scan, develop_frame)
