"""Treating a scan as polar IVUS, with the band and the time gain that suit its catheter."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from specklestat.core.arrays import Array
from specklestat.core.errors import InputError, check_option
from specklestat.engine.frame import Screening
from specklestat.engine.frames import Frames
from specklestat.scan.acquisition import Acquisition, Origin, Source
from specklestat.scan.geometry import Geometry, compute_row_rate
from specklestat.scan.model import as_scan, select_filled_frames
from specklestat.scan.units import QUANTITIES
from specklestat.signal import detection
from specklestat.signal.detection import Band, Detector

CHAPTER_FREQUENCY = 40e6
ATTENUATION = 0.8  # dB/cm/MHz
DYNAMIC_RANGE = 50.0  # dB
TGC_MODES = ("chapter", "attenuation", "none")
_CHAPTER_TOLERANCE = (0.72, 1.25)  # Attenuation lowers the echo's frequency, so this is skewed.
_MIN_SAMPLING_RATE = 125e6  # Hz; slower sampling cannot hold the chapter's band


def as_ivus(scan: ArrayLike) -> xr.DataArray:
    """Mark a scan as polar IVUS. A scan that is known to have another geometry is refused."""
    scan = as_scan(scan)
    known = Acquisition.of(scan)
    if known.geometry == "ivus":
        return scan
    if known.origin("geometry") != Origin.ASSUMED or known.pitch:
        raise InputError(
            f"This scan is {known.geometry}.", "If it is polar IVUS, give `geometry=ivus`."
        )
    source = Source(Origin.ASSUMED, "analysed as IVUS")
    return known.with_facts({"geometry": "ivus"}, source).written_to(scan)


def as_ivus_envelope(scan: ArrayLike) -> xr.DataArray:
    """Return a polar envelope. A plain array is taken to be one, and other kinds are refused."""
    scan = as_ivus(scan if isinstance(scan, xr.DataArray) else as_scan(scan, kind="envelope"))
    Acquisition.of(scan).require_linear()
    if Acquisition.of(scan).kind != "envelope":
        raise InputError(
            f"This stage takes an envelope, not {Acquisition.of(scan).kind}.",
            "Compute it with `polar_envelope` first.",
        )
    return scan


def estimate_frequency(scan: xr.DataArray) -> float:
    """Return the catheter's frequency in Hz.

    Unless the scan states it, it is the 40 MHz of the chapter by Vegas-Sanchez-Ferrero et al.
    (2014), or the centre of the RF's spectrum if that clearly lies elsewhere.
    """
    known = Acquisition.of(scan)
    fs = compute_row_rate(scan)
    if known.center_frequency or known.kind != "rf" or fs is None:
        return known.center_frequency or CHAPTER_FREQUENCY
    # One blank or noisy frame must not set the band for all.
    parts = (frame[len(frame) // 8 :, ::16] for frame in select_filled_frames(scan, 5))
    rf = np.nan_to_num(np.hstack(list(parts)).astype(float))
    measured = detection.measure_centre_frequency(rf - rf.mean(axis=0)) * fs
    low, high = _CHAPTER_TOLERANCE
    is_like = low < measured / CHAPTER_FREQUENCY < high and fs > _MIN_SAMPLING_RATE
    return CHAPTER_FREQUENCY if is_like else measured


def choose_band(scan: xr.DataArray, frequency: float | None = None) -> Band | None:
    """Return 0.5 to 1.5 times the catheter's frequency, which is the chapter's 20 to 60 MHz."""
    fs = compute_row_rate(scan)
    if Acquisition.of(scan).kind != "rf" or fs is None:
        return None
    frequency = frequency or estimate_frequency(scan)
    return frequency / 2, min(1.5 * frequency, 0.49 * fs)


def compute_radial_gain(
    scan: xr.DataArray, mode: str, attenuation: float, frequency: float | str
) -> Array:
    """Return the gain of `time_gain` at each row."""
    geometry = Geometry.of(scan)
    if geometry.spacing is None:
        raise InputError(
            "Time-gain compensation needs the radius in mm.", "Give `fs=`.", "Give `tgc=none`."
        )
    hertz = QUANTITIES["center_frequency"].parse("frequency", frequency)
    radius = np.maximum(geometry.depths(np.arange(geometry.shape[0])), 0)[:, None]
    one_way = 10 ** (attenuation * hertz / 1e6 * radius / 10 / 20)
    return (1 - 1 / one_way if mode == "chapter" else one_way**2).astype(np.float32)


def create_detector(
    scan: xr.DataArray, tgc: str | None, band: Band | None
) -> tuple[Detector, Acquisition]:
    """Return the function that computes a frame's `polar_envelope`, and that envelope's facts."""
    known, frequency = Acquisition.of(scan), estimate_frequency(scan)
    tgc = tgc or ("chapter" if known.kind != "envelope" and known.spacing else "none")
    detect, known = detection.make_detector(scan, band or choose_band(scan, frequency))
    if tgc == "none":
        return detect, replace(known, tgc=tgc)
    check_option("tgc", tgc, TGC_MODES)
    gain = compute_radial_gain(scan, tgc, ATTENUATION, frequency)
    return lambda frame: detect(frame) * gain, replace(known, tgc=tgc)


def open_raw_frames(scan: ArrayLike, band: Band | None = None) -> Frames:
    """Return the frames of polar IVUS, whose envelopes are those of `polar_envelope`."""
    scan = as_ivus(scan)
    frames = Frames.of(scan, exclude=False, screening=Screening.NOISE)
    detect, facts = create_detector(scan, None, band)
    return replace(frames, recipe=replace(frames.recipe, detect=detect), facts=facts)
