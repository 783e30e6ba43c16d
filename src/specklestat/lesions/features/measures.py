"""The titles and units of the lesion features, for a study's statistics and for the viewer."""

from specklestat.toolkit.study_step import Measure, list_untested


def _signed(name: str, title: str, unit: str = "") -> Measure:
    """Declare a measure whose zero is a convention, so that it has no coefficient of variation."""
    return Measure(name, title, unit, has_zero=False)


AXES = [
    Measure("diameter_mm", "Long axis", "mm"),
    Measure("short_axis_mm", "Short axis", "mm"),
    Measure("diameter_pixels", "Long axis", "pixels"),
    Measure("short_axis_pixels", "Short axis", "pixels"),
]
SIZE = [*AXES, Measure("area_mm2", "Area", "mm\u00b2"), Measure("volume_mm3", "Volume", "mm\u00b3")]
SHAPE = [
    Measure("depth_to_width", "Depth over width"),
    _signed("orientation_deg", "Orientation", "degrees"),
    Measure("solidity", "Solidity"),
    Measure("circularity", "Circularity"),
    Measure("lobulations", "Lobulations"),
    Measure("corners", "Corners"),
    Measure("margin_roughness", "Margin roughness"),
]
ECHO = [
    _signed("margin_sharpness", "Margin sharpness"),
    Measure("spiculation", "Spiculation"),
    _signed("echogenicity", "Echogenicity"),
    _signed("rim_echo", "Rim echo"),
    _signed("halo", "Halo"),
    _signed("posterior_echo", "Posterior echo"),
    _signed("posterior_db", "Posterior echo", "dB"),
    Measure("layering", "Layering"),
]
TEXTURE = [
    _signed("level_mean", "Mean level"),
    Measure("level_sd", "SD of levels"),
    _signed("level_skewness", "Skewness of levels"),
    _signed("level_kurtosis", "Kurtosis of levels"),
    Measure("level_entropy", "Entropy of levels", "bit"),
    Measure("glcm_contrast", "Co-occurrence contrast"),
    _signed("glcm_correlation", "Co-occurrence correlation"),
    Measure("glcm_inverse_difference", "Inverse difference"),
]
HEPATORENAL_INDEX = Measure("hepatorenal_index", "Hepatorenal index")

_ZONES = {"core_": "core", "rim_": "rim", "around_": "surroundings"}
_MAPS = [
    Measure("m", "m"),
    Measure("alpha", "Alpha"),
    Measure("kappa", "Kappa"),
    Measure("entropy", "Entropy", "bit"),
    Measure("mean_frequency_scanner", "Mean frequency", "MHz"),
    _signed("hscan_scanner", "H-scan"),
]
SPECKLE = [
    _signed("contrast_db", "Contrast", "dB"),
    Measure("m_ratio", "m over that of the surroundings"),
    *(
        Measure(prefix + each.name, f"{each.title}, {zone}", each.unit, has_zero=each.has_zero)
        for each in _MAPS
        for prefix, zone in _ZONES.items()
    ),
    *(Measure(f"{each.name}_iqr", f"{each.title}, IQR", each.unit) for each in _MAPS),
    _signed("m_fractal_dimension", "Fractal dimension of m"),
    _signed("m_lacunarity", "Lacunarity of m"),
]
# These say where a lesion is and how well it was found, or follow the scanner's gain.
UNTESTED = list_untested(
    *("lesion", "sample", "line", "x_mm", "z_mm", "score", "around_omega", "frames_without_liver"),
    *("dice", "hausdorff_95_mm", "hausdorff_95_pixels", "truth_lesion", "truth_area_mm2"),
    *("truth_diameter_mm", "truth_diameter_pixels"),
)
