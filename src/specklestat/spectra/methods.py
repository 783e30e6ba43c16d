"""The sentences of a methods paragraph that describe a spectral analysis."""

from specklestat.report.methods import Recorded

_ATTENUATION_METHODS = {
    "joint": "one edge-preserving fit of both to the log spectra of the whole frame",
    "spectral-difference": "the spectral difference",
    "log-difference": "the spectral log difference",
    "regularised": "the spectral log difference under total variation",
}


def of_spectra(settings: Recorded) -> list[str]:
    """How attenuation and backscatter were measured, or what was without a phantom."""
    frequency = settings.get("frequency")
    at = f"{frequency / 1e6:.3g} MHz" if frequency else "the echo's centre frequency"
    if "reference_attenuation" not in settings:
        return [
            f"The mean frequency, and an H-scan about {at}, were mapped without a reference "
            "phantom, and so depend on the scanner."
        ]
    method = _ATTENUATION_METHODS[settings.get("attenuation_method", "joint")]
    if window := settings.get("attenuation_window"):
        method += f", in windows {window:g} mm deep"
    band = (
        " from {:.3g} to {:.3g} MHz".format(*settings["band_mhz"]) if "band_mhz" in settings else ""
    )
    said = [
        f"Power spectra{band} were divided by those of a reference phantom [@yao1990] with an "
        f"attenuation of {settings['reference_attenuation']:g} dB/cm/MHz.",
        f"Attenuation, and backscatter at {at}, were estimated by {method}; the spectral slope, "
        "intercept and mid-band fit [@lizzi1983] were derived from them.",
    ]
    if "reference_backscatter" in settings:
        said.append(
            f"The phantom's backscatter coefficient was {settings['reference_backscatter']:g} "
            f"1/(cm sr) there, with a frequency exponent of {settings['reference_exponent']:g}."
        )
    elif "reference_table" in settings:
        said.append("The phantom's backscatter coefficient was interpolated from its table.")
    else:
        said.append("Backscatter is relative to the phantom's.")
    if (above := settings.get("attenuation_above")) is not None:
        said.append(f"Tissue above the first echo was taken to attenuate by {above:g} dB/cm/MHz.")
    return said
