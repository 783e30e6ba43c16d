"""How the spectral maps are coloured, by their names."""

from specklestat.engine.analysis import Output, Scale

ATTENUATION_UNIT = "dB/cm/MHz"
RELATIVE = "_relative"  # ends the name of what is against a phantom of unknown backscatter
_HSCAN = "(blue \u2212 red) / (blue + red)"
_OF_SPECTRUM = {
    "backscatter_exponent": Scale("power of frequency", colours="cividis"),
    "spectral_slope": Scale("dB/MHz", colours="cividis"),
    "spectral_intercept": Scale("dB", colours="magma"),
    "midband_fit": Scale("dB", colours="magma"),
    "hscan": Scale(_HSCAN, -0.3, 0.3, "RdBu", extend="both"),
}
SCALES = {
    "attenuation": Scale(ATTENUATION_UNIT, 0.2, 1.4, extend="both"),
    "attenuation_exponent": Scale("power of frequency", 0.8, 1.6, "cividis", extend="both"),
    "attenuation_se": Scale(ATTENUATION_UNIT, 0, 0.2, "inferno", extend="max"),
    "backscatter": Scale("dB over the phantom", colours="magma"),
    "backscatter_coefficient": Scale("1/(cm sr)", colours="magma", log=True),
    "scatterer_diameter": Scale("\u00b5m", colours="cividis"),
    **_OF_SPECTRUM,
    **{name + RELATIVE: scale for name, scale in _OF_SPECTRUM.items()},
    "mean_frequency_scanner": Scale("MHz", colours="cividis"),
    "hscan_scanner": Scale(_HSCAN, -0.6, 0.6, "RdBu", extend="both"),
}


def list_outputs() -> dict[str, Output]:
    """List every map that a spectral analysis can give."""
    return {name: Output(name.replace("_", " "), scale) for name, scale in SCALES.items()}
