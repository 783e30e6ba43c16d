"""The sentences of a methods paragraph that describe a spectral analysis."""

import pandas as pd

from specklestat.report.methods import Recorded
from specklestat.spectra.measures import RELATIVE
from specklestat.spectra.settings import JOINT, LOG, REGULARISED, SPECTRAL

_ESTIMATORS = {
    JOINT: "a joint, edge-preserving fit to the spectra of the whole frame",
    SPECTRAL: "the spectral difference method",
    LOG: "the spectral log difference method",
    REGULARISED: "the spectral log difference method with total variation regularisation",
}


def describe_spectra(settings: Recorded, table: pd.DataFrame) -> list[str]:
    """Describe how the spectral columns of a region table were measured.

    A measure is mentioned only if some region has a value for it.
    """
    measured = {name.removesuffix(RELATIVE) for name in table.dropna(axis=1, how="all")}
    frequency = settings.get("frequency")
    at = f"{frequency / 1e6:.3g} MHz" if frequency else "the centre frequency"
    sentences = []
    if "mean_frequency_scanner" in measured:
        sentences.append(
            f"The mean frequency, and an H-scan centred on {at}, were measured without a reference "
            "phantom, and therefore depend on the scanner."
        )
    if measured & {"attenuation", "backscatter"}:
        sentences += _describe_phantom(settings)
        sentences += _describe_attenuation(settings, at)
    if "backscatter" in measured:
        sentences += _describe_backscatter(settings, at)
    if "kappa_difference" in measured:
        sentences.append(
            "Each region's m was divided by that of a reference phantom at the same depths, and "
            "the phantom's homodyned-K parameters 1/alpha and kappa, from the XU estimator "
            "[@destrempes2013], were subtracted from the region's."
        )
    return sentences


def _describe_phantom(settings: Recorded) -> list[str]:
    exponent = settings.get("reference_attenuation_exponent", 1)
    unit = "dB/cm/MHz" if exponent == 1 else f"dB/cm/MHz^{exponent:g}"
    low, high = settings["band_mhz"]
    sentences = [
        "Power spectra of Hann gates of 8 wavelengths were divided by those of a reference phantom "
        f"[@yao1990] with an attenuation of {settings['reference_attenuation']:g} {unit}.",
        "At each depth, the noise floor was subtracted and only frequencies above it were used; "
        f"the phantom's usable band was {low:.3g} to {high:.3g} MHz.",
    ]
    if settings.get("sides_left_out"):
        sentences.append(
            "Lines at the sides of the frame, where the phantom showed a truncated aperture, were "
            "excluded."
        )
    return sentences


def _describe_attenuation(settings: Recorded, at: str) -> list[str]:
    method = settings.get("attenuation_method", JOINT)
    estimator = _ESTIMATORS[method]
    if window := settings.get("attenuation_window"):
        estimator += f", in windows {window:g} mm deep"
    if exponent := settings.get("attenuation_exponent"):
        model = f"to follow a power of frequency, with the exponent fixed at {exponent:g}"
    elif method == JOINT:
        model = (
            "to follow a power of frequency, whose exponent was estimated in each frame, "
            "separately for any superficial layer and for the tissue below it"
        )
    else:
        model = "to be proportional to frequency"
    return [f"Attenuation at {at} was estimated by {estimator}.", f"It was taken {model}."]


def _describe_backscatter(settings: Recorded, at: str) -> list[str]:
    above = settings.get("attenuation_above")
    sentences = [
        f"Backscatter at {at} and its frequency exponent were corrected for the fitted attenuation "
        "of all overlying tissue"
        + ("." if above is None else f", with {above:g} dB/cm/MHz assumed above the first echo."),
        "The spectral slope, intercept and midband fit [@lizzi1983] and the H-scan colour were "
        "derived from the fitted spectrum.",
    ]
    if "reference_backscatter" in settings:
        sentences.append(
            f"The phantom's backscatter coefficient was {settings['reference_backscatter']:g} "
            f"1/(cm sr) at {at}, with a frequency exponent of {settings['reference_exponent']:g}."
        )
    elif "reference_table" in settings:
        sentences.append("The phantom's backscatter coefficient was interpolated from its table.")
    else:
        return [*sentences, "These measures are relative to the phantom's backscatter."]
    return [
        *sentences,
        "The effective scatterer diameter was that of the Gaussian form factor [@insana1990] with "
        "the fitted exponent at the centre frequency.",
    ]
