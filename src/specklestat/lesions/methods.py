"""The sentences of a methods paragraph that describe how lesions were found and measured."""

from typing import TYPE_CHECKING

import pandas as pd

from specklestat.lesions.organs import load_shipped_organs
from specklestat.report.methods import Recorded

if TYPE_CHECKING:
    from specklestat.lesions.placement import LesionPlacement

_SIMULATED = "neural networks trained on simulations and on public annotated images"
# Each of these sentences is used if a study has the feature that is its key.
_FEATURES = {
    "solidity": "The size and shape of each lesion (axes, orientation, solidity, circularity, "
    "lobulations, corners and roughness) were measured on its outline, in true proportions.",
    "echogenicity": "The image was resampled to 64 pixels per equivalent diameter of the lesion. "
    "Margin sharpness, spiculation and layering were derived from its gradients. Echogenicity, rim "
    "echo, halo and posterior echo were differences from the neighbouring tissue, divided by the "
    "standard deviation of the levels in and around the lesion.",
    "posterior_db": "For raw echo, the levels were those of the envelope in decibels.",
    "core_m": "Nakagami m, the homodyned-K parameters and entropy were estimated in each lesion "
    "without a margin of one resolution cell, in the inner and outer halves of that area (core and "
    "rim), and in a ring 1 to 7 cells outside it. Heterogeneity was the interquartile range of "
    "each map.",
    "m_fractal_dimension": "The fractal dimension (from mean absolute differences over 1 to 8 "
    "cells) and the gliding-box lacunarity (4 by 4 cells) were taken from the moment map of m in "
    "windows of three pulse lengths.",
    "core_mean_frequency_scanner": "The mean frequency and the H-scan value of each zone were not "
    "calibrated against a phantom.",
    "hepatorenal_index": "The hepatorenal index was the mean grey level of the liver region over "
    "that of the kidney region in the same image.",
}
_TEXTURE = (
    "First-order and co-occurrence texture followed the Image Biomarker Standardisation Initiative "
    "[@zwanenburg2020], {grid}, with 32 bins and one matrix merged over four directions at a "
    "distance of one pixel."
)
_ANNOTATIONS = "Calipers and colour Doppler were detected automatically and left out."
_AGREEMENT = (
    "Outlines were paired one to one with the reference lesions, and compared by the Dice "
    "coefficient, the 95th percentile Hausdorff distance, and Bland-Altman analysis of size "
    "[@bland1986]. A reference lesion was missed if outlines covered less than half of it, and an "
    "outline was a false positive if less than half of it lay in reference lesions."
)


def describe_search(settings: Recorded, *, has_liver: bool = False) -> str:
    """Describe how lesions were searched for, or how a user's own was outlined."""
    organs, name = load_shipped_organs(), str(settings.get("organ") or "")
    is_prompted = settings.get("seed") or settings.get("box")
    # The prompt network, which also refines every organ's outlines, was trained on all the images.
    keys = dict.fromkeys(key for organ in organs.values() for key in organ.citations)
    networks = " ".join([_SIMULATED, *(f"[@{key}]" for key in keys)])
    uses_speckle = "model" in settings and (
        is_prompted or name not in organs or organs[name].has_mask
    )
    how = networks + (", together with the speckle statistics" if uses_speckle else "")
    if given := " and a ".join(option for option in ("seed", "box") if settings.get(option)):
        tracked = ""
        if ":" in str(is_prompted):
            tracked = " It was followed through the other frames by template matching."
        return (
            f"The user placed a region by a {given}, and its border was drawn by {how}.{tracked} "
            "The networks did not judge whether it was a lesion."
        )
    within = " within a supplied search mask" if settings["search"] else ""
    if digest := settings.get("trained_model_sha256"):
        return (
            f"Candidate regions were searched for{within} by a model that was trained on the "
            "user's own images, on features of the frozen encoder DINOv2 [@oquab2023]. The SHA-256 "
            f"of its network begins with {str(digest)[:12]}."
        )
    if name not in organs:
        return f"Candidate lesions were searched for{within} by {how}."
    if not organs[name].has_mask:
        return f"Candidate {name} lesions were searched for{within} in the B-mode image by {how}."
    if has_liver:
        return f"The {name} was segmented, and searched for candidate masses{within}, by {how}."
    return f"No {name} was found by {networks}, so no mass was looked for."


def describe_placement(placement: "LesionPlacement") -> list[str]:
    """Describe how the outlines of one scan of a study were obtained."""
    if placement.settings is None:
        has_lesions = placement.select_lesions(placement.regions.labels).any()
        return ["Lesions were outlined by supplied masks."] if has_lesions else []
    return [describe_search(placement.settings, has_liver=True)]


def describe_agreement(lesions: pd.DataFrame) -> list[str]:
    """Describe how a table of lesions was scored, and what became of its errors."""
    if "dice" not in lesions:
        return []
    sentences = [_AGREEMENT]
    if (lesions["missed"].eq(True) & lesions["lesion"].isna()).any():
        sentences.append("Missed lesions that had no outline were left out of the statistics.")
    if lesions["false_positive"].eq(True).any():
        sentences.append("False positives were kept in the statistics.")
    return sentences


def describe_features(results: pd.DataFrame, texture_spacing: float) -> list[str]:
    """Describe those features that a table has. Its column `kind` holds each scan's kind."""

    def has(name: str) -> bool:
        return name in results and bool(results[name].notna().any())

    sentences = [sentence for name, sentence in _FEATURES.items() if has(name)]
    if has("level_mean"):
        has_scale = results.loc[results["level_mean"].notna(), "area_mm2"].notna()
        grids = [f"after resampling to {texture_spacing:g} mm pixels"] if has_scale.any() else []
        grids += [] if has_scale.all() else ["on an image's own pixels if its scale was unknown"]
        sentences.append(_TEXTURE.format(grid=", or ".join(grids)))
        if (results["kind"] == "bmode").any():
            sentences.append(_ANNOTATIONS)
    return sentences
