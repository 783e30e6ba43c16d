"""Intravascular ultrasound: the reconstruction chain, probability maps and measurements."""

from specklestat.signal.ivus import (
    band_pass,
    develop,
    downsample,
    log_compress,
    polar_envelope,
    reconstruct,
    time_gain,
    without_ring_down,
)
from specklestat.tissue.burden import measure
from specklestat.tissue.polar import TISSUES
from specklestat.tissue.vessel import probability_maps

__all__ = [
    "TISSUES",
    "band_pass",
    "develop",
    "downsample",
    "log_compress",
    "measure",
    "polar_envelope",
    "probability_maps",
    "reconstruct",
    "time_gain",
    "without_ring_down",
]
