"""The measures that follow from the fitted spectrum, with their units and colour scales."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from specklestat.core.arrays import Array
from specklestat.engine.analysis import Output, Scale
from specklestat.scan.acquisition import SOFT_TISSUE_SOUND_SPEED
from specklestat.spectra.fit import (
    ATTENUATION,
    ATTENUATION_EXPONENT,
    BACKSCATTER,
    BACKSCATTER_EXPONENT,
    CURVATURE,
)
from specklestat.spectra.phantom import PhantomSpectra
from specklestat.spectra.ratio import DB, curvature_term, exponent_term

# The CF conventions take their units from UDUNITS, which has no decibel. So a decibel counts as the
# pure number that it is, and the long name of the variable says that it is meant.
ATTENUATION_ERROR = Output("Standard error of attenuation (dB/cm/MHz)", units="cm-1 MHz-1")
_FORM_FACTOR = 0.827  # Gaussian: backscatter follows f^4 exp(-0.827 k^2 a^2) (Insana et al., 1990)
_RAYLEIGH_EXPONENT = 4
_EXPONENTS = np.linspace(-12, 12, 49)  # the backscatter exponents at which the H-scan is tabulated
_RED, _MATCHED, _BLUE = 2, 4, 8  # the orders of the H-scan's Hermite filters (Parker, 2016)

ATTENUATION_UNIT = "dB/cm/MHz"
RELATIVE = "_relative"  # ends a measure's name if the phantom's backscatter is unknown
_HSCAN = "(blue \u2212 red) / (blue + red)"
_OF_SPECTRUM = {
    "backscatter_exponent": Scale("power of frequency"),
    "spectral_slope": Scale("dB/MHz"),
    "spectral_intercept": Scale("dB", colours="magma"),
    "midband_fit": Scale("dB", colours="magma"),
    "hscan": Scale(_HSCAN, -0.3, 0.3, "RdBu", extend="both"),
}
SCALES = {
    "attenuation": Scale(ATTENUATION_UNIT, 0.2, 1.4, extend="both"),
    "attenuation_exponent": Scale("power of frequency", 0.8, 1.6, extend="both"),
    "attenuation_se": Scale(ATTENUATION_UNIT, 0, 0.2, "inferno", extend="max"),
    "backscatter": Scale("dB over the phantom", colours="magma"),
    "backscatter_coefficient": Scale("1/(cm sr)", colours="magma", log=True),
    "scatterer_diameter": Scale("\u00b5m"),
    **_OF_SPECTRUM,
    **{name + RELATIVE: scale for name, scale in _OF_SPECTRUM.items()},
    "mean_frequency_scanner": Scale("MHz"),
    "hscan_scanner": Scale(_HSCAN, -0.6, 0.6, "RdBu", extend="both"),
}


def list_outputs() -> dict[str, Output]:
    """List every map that a spectral analysis can give."""
    return {name: Output(name.replace("_", " "), scale) for name, scale in SCALES.items()}


@dataclass(frozen=True)
class SpectralMeasure:
    """A weighted sum of the fitted parameters and a constant, passed through a monotonic function.

    The mean over a region and the ends of its interval are found before that function is applied.
    """

    output: Output
    weights: Mapping[int, float]  # by the position of the parameter in `SpectralFit.maps`
    constant: float = 0.0
    transform: Callable[[Array], Array] = np.asarray

    def linear(self, parameters: Array) -> Array:
        """Return the measure before its `transform`."""
        return self.change(parameters) + self.constant

    def change(self, errors: Array) -> Array:
        """Return what errors of the parameters add to `linear`."""
        return np.tensordot(list(self.weights.values()), errors[list(self.weights)], 1)


def attenuation_measures(frequency: float, with_exponent: bool) -> dict[str, SpectralMeasure]:
    """Return the attenuation at a frequency in MHz, and its exponent if that is estimated."""
    output = Output(f"Attenuation at {frequency:.3g} MHz (dB/cm/MHz)", units="cm-1 MHz-1")
    measures = {"attenuation": SpectralMeasure(output, {ATTENUATION: 1})}
    if with_exponent:
        output = Output("Attenuation exponent")
        measures["attenuation_exponent"] = SpectralMeasure(output, {ATTENUATION_EXPONENT: 1})
    return measures


def backscatter_measures(
    phantom: PhantomSpectra, frequency: float, coefficient: float | None
) -> dict[str, SpectralMeasure]:
    """Return the measures at a frequency in MHz, where the phantom's `coefficient` may be known."""
    relative, at = np.array(frequency / phantom.centre), f"at {frequency:.3g} MHz"
    level = {
        BACKSCATTER: 1.0,
        BACKSCATTER_EXPONENT: float(exponent_term(relative)),
        CURVATURE: float(curvature_term(relative)),
    }
    measures = {"backscatter": SpectralMeasure(Output(f"Backscatter {at} (dB)"), level)}
    known = 0.0 if coefficient is None else DB * np.log(coefficient)
    suffix, note = (RELATIVE, ", relative to the phantom") if coefficient is None else ("", "")
    exponent = SpectralMeasure(
        Output(f"Backscatter exponent{note}"),
        {BACKSCATTER_EXPONENT: 1, CURVATURE: float(relative**2 - 1)},
    )
    shapes = {"backscatter_exponent": exponent}
    shapes |= _lizzi_feleppa(phantom, known, note) | {"hscan": _hscan(note)}
    if coefficient is not None:
        output = Output(f"Backscatter coefficient {at}", units="cm-1 sr-1")
        measures["backscatter_coefficient"] = SpectralMeasure(
            output, level, known, lambda decibels: np.exp(decibels / DB)
        )
        shapes["scatterer_diameter"] = _scatterer_diameter(phantom)
    return measures | {name + suffix: each for name, each in shapes.items()}


def _lizzi_feleppa(phantom: PhantomSpectra, known: float, note: str) -> dict[str, SpectralMeasure]:
    """Return the line through the fitted spectrum in dB, over one band for all depths and scans."""
    band = np.linspace(*phantom.typical_band, 32)
    terms = [term(band / phantom.centre) for term in (exponent_term, curvature_term)]
    slope, intercept = np.polyfit(band, np.transpose(terms), 1)
    midband = intercept + slope * band.mean()

    def measure(name: str, level: float, factors: Array, units: str = "1") -> SpectralMeasure:
        weights = {BACKSCATTER: level, BACKSCATTER_EXPONENT: factors[0], CURVATURE: factors[1]}
        return SpectralMeasure(Output(name + note, units=units), weights, level * known)

    return {
        "spectral_slope": measure("Spectral slope (dB/MHz)", 0, slope, "MHz-1"),
        "spectral_intercept": measure("Spectral intercept (dB)", 1, intercept),
        "midband_fit": measure("Midband fit (dB)", 1, midband),
    }


def _hscan(note: str) -> SpectralMeasure:
    """Return the colour of the tissue without attenuation, under a pulse of order 4."""
    relative = np.linspace(0.2, 2.5, 64)
    pulse = relative**8 * np.exp(-4 * relative**2)
    colours = hscan_colour(pulse * relative ** _EXPONENTS[:, None], relative)
    colours -= np.interp(0, _EXPONENTS, colours)
    return SpectralMeasure(
        Output(f"H-scan{note}"),
        {BACKSCATTER_EXPONENT: 1},
        transform=lambda exponent: np.interp(exponent, _EXPONENTS, colours),
    )


def _scatterer_diameter(phantom: PhantomSpectra) -> SpectralMeasure:
    """Return that of the Gaussian form factor with the fitted exponent at the centre frequency."""
    speed = phantom.gates.sampling.facts.sound_speed or SOFT_TISSUE_SOUND_SPEED
    wavenumber = 2 * np.pi * phantom.centre / speed  # per micrometre

    def diameter(exponent: Array) -> Array:
        shortfall = np.maximum(_RAYLEIGH_EXPONENT - exponent, 0)
        return 2 * np.sqrt(shortfall / (2 * _FORM_FACTOR)) / wavenumber

    output = Output("Effective scatterer diameter", units="um")
    return SpectralMeasure(output, {BACKSCATTER_EXPONENT: 1}, transform=diameter)


def hscan_colour(power: Array, relative: Array) -> Array:
    """Return (blue - red) / (blue + red) for the amplitudes of the H-scan's filters, from -1 to 1.

    The last axis of `power` is frequency. `relative` gives those frequencies over the one at which
    the Gaussian-weighted Hermite function of order 4 peaks.
    """
    red, blue = (np.sqrt(power @ _hermite_response(order, relative)) for order in (_RED, _BLUE))
    return (blue - red) / np.where(blue + red > 0, blue + red, np.nan)


def _hermite_response(order: int, relative: Array) -> Array:
    """Return the power response of a filter, scaled to the same energy for every order."""
    square = _MATCHED * relative**2
    return square**order * np.exp(-square) / math.gamma(order + 0.5)
